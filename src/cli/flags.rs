//! The one definition of the command line, from which help, man page and completions are made.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum, ValueHint};

use super::values::{self, PortList};
use crate::model::{Name, Pid, Polite};

/// A part of the text that ends both `--help` and the man page.
pub struct Section {
    pub title: &'static str,
    /// Terms with their meanings.
    pub terms: &'static [(&'static str, &'static str)],
}

/// The end of `--help` and of the man page.
#[rustfmt::skip]
pub const SECTIONS: [Section; 3] = [
    Section {
        title: "Exit status",
        terms: &[
            ("0", "The service has exited, perhaps by SIGKILL, and its port is free."),
            ("1", "Nothing runs. --if-running makes this 0."),
            ("2", "Bad usage. Nothing was signalled."),
            ("3", "Not stopped: supervised, in doubt, no permission, still alive, or the port is held."),
            ("4", "Killed, under --fail-on-kill. With several ports 3 wins, then 4."),
        ],
    },
    Section {
        title: "Environment",
        terms: &[
            ("GSTOP_TIMEOUT", "The default for --timeout."),
            ("NO_COLOR", "Set it to turn colour off."),
        ],
    },
    Section {
        title: "Examples",
        terms: &[
            ("gstop 8080", "Stop the service started with --server.port=8080."),
            ("gstop --if-running 8080", "The same in a deploy script, where it may not run yet."),
            ("gstop --name orders.jar 8080", "Stop an app whose port is in application.yml."),
            ("gstop --name consumer.jar", "Stop an app that has no port."),
            ("gstop --name /srv/a/app.jar", "Stop one of several copies."),
            ("gstop --pidfile app.pid", "Stop the process in a PID file."),
            ("gstop --any 80", "Stop whatever listens on port 80."),
            ("gstop -n 8080-8090", "Show what would be stopped and spared, and why."),
            ("gstop --list --any", "List every service and listener."),
        ],
    },
];

const USAGE: &str = "gstop [OPTIONS] <PORT>...
       gstop [OPTIONS] --name <NAME|PATH> [--dir <DIR>] [PORT]...
       gstop [OPTIONS] --pid <PID> | --pidfile <FILE> [--name <NAME>] [PORT]...";
/// The flags that are about a stop, and so mean nothing in a list.
#[rustfmt::skip]
const STOP_FLAGS: [&str; 11] = [
    "timeout", "interval", "signal", "no_kill", "fail_on_kill", "if_running", "dry_run", "tree",
    "settle", "dump", "ignore_supervisor",
];

/// Gracefully stop the service on a port
///
/// gstop finds the service that was started with --server.port=N, -Dserver.port=N or SERVER_PORT=N,
/// or the one that you pick by name, path or PID, as you must for one without those. It sends SIGTERM to the service's top process, so
/// that shutdown hooks run, and returns the moment that process and its workers are gone. What is
/// left at the timeout gets SIGKILL. If gstop sees requests dropped, it says about how many.
///
/// It leaves alone the script that called it, clients of the port, other containers, programs that
/// only pass the argument on, such as sudo or grep, and what a supervisor may start again.
#[derive(Parser)]
#[command(
    name = "gstop",
    version,
    args_override_self = true,
    max_term_width = 100
)]
#[command(override_usage = USAGE, after_long_help = sections())]
pub struct Flags {
    /// Ports to stop: 8080, :8080, 8080/tcp, 8080,8081 or 8080-8090
    ///
    /// From 1 to 65535, and at most 1,024 in a call. All are stopped at the same time.
    #[arg(value_name = "PORT", value_parser = values::port_list, allow_negative_numbers = true)]
    pub ports: Vec<PortList>,

    /// Stop only the program of this name or path
    ///
    /// A jar, war or script, a main class, or a native program: orders.jar or /srv/a/orders.jar.
    /// A * stands for any text, but not at the start: 'orders-*.jar'. With a port, the program need
    /// not have --server.port. Without one, a name that runs from two folders stops neither.
    #[arg(long, value_hint = ValueHint::Other)]
    pub name: Vec<Name>,

    /// With --name, only the programs in this folder or under it
    ///
    /// A program's folder is that of its jar, script or executable, or Tomcat's catalina.base.
    #[arg(long, requires = "name", value_parser = values::path, value_hint = ValueHint::DirPath)]
    pub dir: Vec<PathBuf>,

    /// Stop this process
    ///
    /// A start script or a tool such as npm takes the programs below it along.
    #[arg(long, value_parser = values::pid, conflicts_with = "pidfile")]
    #[arg(allow_negative_numbers = true, value_hint = ValueHint::Other)]
    pub pid: Vec<Pid>,

    /// Stop the process whose PID is in this file
    ///
    /// A missing or empty file is "nothing runs". One with several PIDs is exit 3, and so is one that
    /// is older than the process, unless --name confirms the program. The file is never changed.
    #[arg(long, value_name = "FILE", value_parser = values::path, value_hint = ValueHint::FilePath)]
    pub pidfile: Vec<PathBuf>,

    /// Time from the polite signal to SIGKILL [default: 90s]
    ///
    /// Write it like 90, 1.5, 1m30s, 500ms or 0; at most 24h. GSTOP_TIMEOUT changes the default.
    #[arg(short, long, value_name = "DURATION", value_parser = values::duration)]
    #[arg(allow_hyphen_values = true, value_hint = ValueHint::Other)]
    pub timeout: Option<Duration>,

    /// Longest time between two checks [default: 1s]
    ///
    /// An exit is noticed at once, whatever the interval.
    #[arg(long, value_name = "DURATION", value_parser = values::interval)]
    #[arg(allow_hyphen_values = true, value_hint = ValueHint::Other)]
    pub interval: Option<Duration>,

    /// The only signal to send before SIGKILL [default: TERM, or the server's own]
    ///
    /// By default nginx, php-fpm and unicorn get QUIT, Apache WINCH and HAProxy USR1.
    /// INT, sigint and 2 are the same. A process that ignores the signal gets TERM instead. 0 sends
    /// nothing, not even SIGKILL: gstop only waits, and exits 3 at the timeout.
    #[arg(short, long, value_parser = values::signal)]
    #[arg(allow_hyphen_values = true, value_hint = ValueHint::Other)]
    pub signal: Option<Polite>,

    /// Never send SIGKILL; exit 3 at the timeout
    ///
    /// The service goes on draining. To wait for it again, use --signal 0.
    #[arg(long, conflicts_with = "fail_on_kill")]
    pub no_kill: bool,

    /// Exit 4 when SIGKILL was needed
    ///
    /// Without it a kill is a warning, and the exit status is 0.
    #[arg(long)]
    pub fail_on_kill: bool,

    /// Exit 0 when nothing runs and the port is free
    ///
    /// A port that something else holds is still exit 3.
    #[arg(long)]
    pub if_running: bool,

    /// Show what would be stopped and spared, and why
    ///
    /// Sends nothing, and does not wait for an app that is starting. Exits 0 if there is something
    /// to stop, 1 if nothing runs, and 3 if gstop can already tell that the stop would fail.
    #[arg(short = 'n', long)]
    pub dry_run: bool,

    /// Also stop a process on the port that has no --server.port
    ///
    /// This stops whoever is there, so prefer --name. PID 1, container port forwarders and process
    /// managers are still left alone.
    #[arg(short, long)]
    pub any: bool,

    /// Also stop the processes that the service started
    ///
    /// Those that outlive the service get the polite signal then, and SIGKILL at the same timeout.
    #[arg(long)]
    pub tree: bool,

    /// Stop a service although systemd or another supervisor may restart it
    ///
    /// Without this flag gstop exits 3 and gives the supervisor's own stop command. It sends nothing
    /// if it can see the supervisor beforehand.
    #[arg(long)]
    pub ignore_supervisor: bool,

    /// After the stop, watch this long for the service to come back
    ///
    /// If it does, exit 3 and name it and its parent. Each port is watched to the end.
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    #[arg(allow_hyphen_values = true, value_hint = ValueHint::Other)]
    pub settle: Option<Duration>,

    /// Save the thread dumps that gstop shows of a slow JVM
    ///
    /// Also under --no-kill and --signal 0. Each file is readable by its owner only. The folder
    /// is made if need be.
    #[arg(long, value_name = "DIR", value_parser = values::path, value_hint = ValueHint::DirPath)]
    pub dump: Option<PathBuf>,

    /// List the services, on all ports or the given ones
    ///
    /// With --any, other listeners and JVMs too. Sends nothing, and exits 0 even if the list is empty.
    #[arg(short, long, conflicts_with_all = STOP_FLAGS)]
    pub list: bool,

    /// Print one JSON document on stdout, and nothing else there
    ///
    /// It is printed on every outcome, failures and interruption included.
    #[arg(long)]
    pub json: bool,

    /// Print only errors, and warnings of a loss, a restart or a near miss
    ///
    /// --list and --json still print their result.
    #[arg(short, long, overrides_with = "verbose")]
    pub quiet: bool,

    /// Print every decision with its reason
    ///
    /// This includes the local clients of the port, which take a longer search.
    #[arg(short, long)]
    pub verbose: bool,

    /// Print the man page or a completion script
    ///
    /// The completion scripts offer the ports and names of running services.
    #[arg(long, value_name = "WHAT", exclusive = true)]
    pub generate: Option<Artifact>,
}

/// A file that `--generate` prints.
#[derive(Clone, Copy, ValueEnum)]
pub enum Artifact {
    Man,
    Bash,
    Zsh,
    Fish,
}

fn sections() -> String {
    SECTIONS.each_ref().map(section).join("\n")
}

fn section(section: &Section) -> String {
    let terms = section.terms.iter();
    let width = terms.clone().map(|(term, _)| term.len()).max().unwrap_or(0);
    let rows = terms.map(|(term, meaning)| format!("  {term:width$}  {meaning}\n"));
    format!("{}:\n{}", section.title, String::from_iter(rows))
}
