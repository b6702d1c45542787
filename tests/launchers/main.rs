//! Every way of starting, crossed with every shell and kind of app, and stopped by its saved PID:
//! `cargo test --test launchers -- --ignored`.
//!
//! Each case has a private host. The oracle is the app's own log.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod ways;

use std::sync::Mutex;
use std::{fs, thread};

use support::*;
use ways::{WAYS, Way, When};

const SHELLS: [&str; 3] = ["bash", "dash", "busybox sh"];
const APPS: [&str; 6] = [
    "java port",
    "java",
    "node port",
    "node",
    "node port stays",
    "node port metrics",
];
const PICKS: [&str; 5] = [
    "--pidfile pid",
    "--pid $(cat pid)",
    "--pidfile pid 8080",
    "--name start.sh",
    "--tree --pidfile pid",
];
/// The cases mostly wait, so there are more at once than cores.
const AT_ONCE: usize = 10;
// The marks of case.sh's timeout of 30 s, in milliseconds.
const REACTION: u64 = 200;
const TENTH: u64 = 3000;
const LAST_CALL: u64 = 27_000;

#[derive(Debug)]
struct Case {
    way: &'static Way,
    shell: &'static str,
    app: &'static str,
    pick: &'static str,
}

fn cases() -> Vec<Case> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut cases = Vec::new();
    for way in WAYS {
        for (shell, app) in SHELLS.iter().flat_map(|shell| APPS.map(|app| (shell, app))) {
            let has_port = app.contains("port");
            let picks = PICKS.into_iter().filter(|pick| {
                (has_port || !pick.contains("8080"))
                    && (way.start == ways::SCRIPT || !pick.contains("start.sh"))
            });
            let pick = random.choice(Vec::from_iter(picks)).unwrap();
            if has_port || !way.needs_port {
                cases.push(Case {
                    way,
                    shell,
                    app,
                    pick,
                });
            }
        }
    }
    cases
}

impl Case {
    /// When the app should have its signal, by the table in docs/rules.md.
    fn expected(&self) -> std::ops::Range<u64> {
        let has_trap = self.way.when == When::AfterTrap
            || (self.way.when == When::AfterExitTrap && self.shell == "bash");
        match self.way.when {
            When::AtOnce => 0..TENTH,
            When::LastCall => LAST_CALL..LAST_CALL + TENTH,
            _ if has_trap && !self.app.starts_with("java") => TENTH..LAST_CALL,
            _ => REACTION..TENTH,
        }
    }

    /// What went wrong, if anything.
    fn run(&self, classes: &Folder) -> Option<String> {
        let folder = Folder::new();
        let (language, arguments) = self.app.split_once(' ').unwrap_or((self.app, ""));
        let program = succeed(&mut bash(format!("command -v {language}")));
        let app = match language {
            "java" => format!(
                "-XX:-UsePerfData -XX:TieredStopAtLevel=1 -cp {} App",
                classes.path("")
            ),
            _ => classes.path("app.js"),
        };
        let app = format!("{} {app} {arguments}", program.trim());
        for (name, text) in self.way.files {
            folder.write(name, &text.replace("$APP", &app).replace("$SH", self.shell));
        }
        let run = run(private_host()
            .args(["bash", &format!("{ROOT}/tests/launchers/case.sh")])
            .current_dir(folder.path(""))
            .env("PATH", path_with_gstop())
            .env("HOME", folder.path(""))
            .envs([("APP", self.app), ("SH", self.shell), ("PICK", self.pick)])
            .env(
                "START",
                self.way
                    .start
                    .replace("$APP", &app)
                    .replace("$SH", self.shell),
            ));
        let read = |name: &str| fs::read_to_string(folder.path(name)).unwrap_or_default();
        let fault = self.judge(&run, read)?;
        Some(format!(
            "{fault}: {self:?}\n{}{}{}",
            run.stderr,
            read("log"),
            read("left")
        ))
    }

    fn judge(&self, run: &Run, read: impl Fn(&str) -> String) -> Option<String> {
        let log = read("log-at-exit");
        let signalled = log.lines().find_map(|line| line.strip_prefix("signalled "));
        let after = signalled.map(|time| {
            time.parse::<u64>().unwrap() - read("asked").trim().parse::<u64>().unwrap()
        });
        let fault = if !run.status.success() || read("report").contains("SIGKILL") {
            "no clean stop".to_owned()
        } else if !log.contains("finished\nlast line\n") {
            "work or log lines were lost".to_owned()
        } else if self.app.contains("port") && read("answer") != "answer" {
            "the request was lost".to_owned()
        } else if !after.is_some_and(|after| self.expected().contains(&after)) {
            format!("signalled after {after:?} ms, not in {:?}", self.expected())
        } else if log.contains("too early") {
            "the order was wrong".to_owned()
        } else if !read("left").is_empty() {
            "a process was left".to_owned()
        } else {
            return None;
        };
        Some(fault)
    }
}

#[test]
#[ignore = "needs root, Java, Node, BusyBox, make and uv"]
fn an_app_stops_cleanly_by_any_saved_pid() {
    let classes = Folder::new();
    classes.copy(&format!("{ROOT}/tests/launchers/app.js"), "app.js");
    let source = format!("{ROOT}/tests/launchers/App.java");
    succeed(&mut command(
        "javac",
        format!("-d {} {source}", classes.path("")),
    ));

    let (queue, faults) = (Mutex::new(cases()), Mutex::new(Vec::new()));
    let count = queue.lock().unwrap().len();
    let next = || queue.lock().unwrap().pop();
    thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(case) = next() {
                    let fault = case.run(&classes);
                    faults.lock().unwrap().extend(fault);
                }
            });
        }
    });
    let faults = faults.into_inner().unwrap();
    assert!(
        faults.is_empty(),
        "{}\n{} of {count} cases failed",
        faults.join("\n"),
        faults.len()
    );
    println!("seen: {count} cases");
}
