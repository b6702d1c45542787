//! The ways in which people start an app in the background. `$SH` is the shell, and `$APP` the app.

pub const SCRIPT: &str = "$SH start.sh";

/// When the app is due to have its signal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    /// It is what was picked, or its launcher passes the signal on.
    AtOnce,
    /// Its launcher dies and passes nothing on.
    AfterLauncher,
    /// Its launcher catches the signal, and exits without passing it on.
    AfterTrap,
    /// The same under bash, the only one of the shells to catch SIGTERM for an EXIT trap.
    AfterExitTrap,
    /// Its launcher lives on.
    LastCall,
}

#[derive(Debug)]
pub struct Way {
    /// The command whose `$!` is saved.
    pub start: &'static str,
    pub files: &'static [(&'static str, &'static str)],
    pub when: When,
    /// Of an unknown tool's children, only those that listen are known to be its service.
    pub needs_port: bool,
}

macro_rules! way {
    ($when:ident, $start:expr $(, $name:literal: $text:expr)*) => {
        Way { start: $start, files: &[$(($name, $text)),*], when: When::$when, needs_port: false }
    };
}

const TOOL: &str = "import subprocess, sys\nsubprocess.run(sys.argv[1:])";
const SLOW_FILTER: &str = "while read -r line; do sleep 0.2; echo \"$line\"; done";
const DATABASE: &str =
    "trap 'grep -q finished log || echo too early; exit' TERM\nwhile :; do sleep 0.1; done";

#[rustfmt::skip]
pub const WAYS: &[Way] = &[
    way!(LastCall, SCRIPT, "start.sh": "trap 'echo bye' TERM\n$APP\nexit"),

    way!(AtOnce, "nohup $APP"),
    way!(AfterLauncher, "{ cd . && nohup $APP; echo ended; }"),
    way!(AfterLauncher, SCRIPT, "start.sh": "$APP\necho ended"),
    way!(AfterLauncher, SCRIPT, "start.sh": "$APP &\nwait"),
    way!(AfterLauncher, SCRIPT, "start.sh": "while :; do $APP; sleep 1; done"),
    way!(AfterLauncher, SCRIPT, "start.sh": "$SH inner.sh\nexit", "inner.sh": "(cd . && $APP; exit)\nexit"),

    way!(AfterLauncher, SCRIPT, "start.sh": "$APP 2>&1 | tee copy"),
    way!(AfterLauncher, SCRIPT, "start.sh": "$APP | while read -r line; do sleep 0.2; echo \"$line\"; done"),
    way!(AfterLauncher, SCRIPT, "start.sh": "mkfifo fifo\n$APP > fifo &\ncat fifo &\nwait"),
    way!(AfterLauncher, SCRIPT, "start.sh": "mkfifo fifo\n$SH filter.sh < fifo &\n$APP > fifo\nexit", "filter.sh": SLOW_FILTER),

    way!(AfterLauncher, SCRIPT, "start.sh": "$APP &\ntail -f /dev/null &\nwait"),
    way!(AfterLauncher, SCRIPT, "start.sh": "$APP &\nwhile :; do sleep 0.1; done"),
    way!(AfterLauncher, SCRIPT, "start.sh": "$SH database.sh &\n$APP\nexit", "database.sh": DATABASE),

    way!(AtOnce, SCRIPT, "start.sh": "trap 'kill $p; wait $p' TERM\n$APP & p=$!\nwait"),
    way!(AtOnce, SCRIPT, "start.sh": "trap 'kill $p' TERM\n$APP & p=$!\nwait"),
    way!(AtOnce, SCRIPT, "start.sh": "trap 'kill $p; wait $p' TERM\nmkfifo fifo\n$SH filter.sh < fifo &\n$APP > fifo & p=$!\nwait", "filter.sh": SLOW_FILTER),
    way!(AfterTrap, SCRIPT, "start.sh": "trap 'exit' TERM\n$APP &\nwait"),
    way!(AfterExitTrap, SCRIPT, "start.sh": "trap 'rm -f lock' EXIT\n$APP\nexit"),
    way!(AfterLauncher, SCRIPT, "start.sh": "$SH inner.sh\nexit",
        "inner.sh": "trap 'sleep 0.5; ! grep -q signalled log || echo too early; kill $p; wait $p' TERM\n$APP & p=$!\nwait"),

    way!(AtOnce, "su root -c 'exec $APP'"),
    way!(AfterLauncher, SCRIPT, "start.sh": "su root -c '$APP; exit'\nexit"),
    way!(AtOnce, "flock lock $APP"),
    way!(AfterLauncher, "npm --no-update-notifier start", "package.json": r#"{"scripts": {"start": "$APP; exit"}}"#),
    way!(AfterLauncher, SCRIPT, "start.sh": "make -s\nexit", "Makefile": "run:\n\t$APP"),
    way!(AfterLauncher, SCRIPT, "start.sh": "python3 tool.py $APP\nexit", "tool.py": TOOL),
    way!(AtOnce, "uv run --offline --no-project $APP"),
    Way { needs_port: true, ..way!(AfterLauncher, "python3 tool.py $APP", "tool.py": TOOL) },
];
