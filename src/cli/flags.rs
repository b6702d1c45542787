//! The one definition of the command line, from which help, man page and completions are made.

use std::path::PathBuf;

use clap::{Parser, ValueEnum, ValueHint};

/// Sections that end both `--help` and the man page: a title, then terms with their meaning.
pub const SECTIONS: [(&str, &[(&str, &str)]); 3] = [
    (
        "Exit status",
        &[
            (
                "0",
                "Stopped, by SIGKILL too. The service is gone and no listener is in its way.",
            ),
            ("1", "Nothing runs on any of the ports."),
            ("2", "Bad usage. Nothing was signalled."),
            (
                "3",
                "Not stopped: no permission, still alive, came back, or the port is held.",
            ),
            (
                "4",
                "Killed, under --fail-on-kill. With several ports 3 wins, then 4.",
            ),
        ],
    ),
    (
        "Environment",
        &[
            ("GSTOP_TIMEOUT", "The default for --timeout."),
            ("NO_COLOR", "Set it to turn colour off."),
        ],
    ),
    (
        "Examples",
        &[
            (
                "gstop 8080",
                "Stop the service started with --server.port=8080.",
            ),
            (
                "gstop --if-running 8080",
                "The same in a deploy script, where it may not run yet.",
            ),
            (
                "gstop -n 8080-8090",
                "Show what would be stopped and spared, and why.",
            ),
            (
                "gstop --any -s QUIT 80",
                "Drain nginx, which does not declare its port.",
            ),
            ("gstop --list --any", "List every service and listener."),
        ],
    ),
];

fn sections() -> String {
    let section = |(title, terms): (&str, &[(&str, &str)])| -> String {
        let width = terms.iter().map(|(term, _)| term.len()).max().unwrap_or(0);
        let rows = terms
            .iter()
            .map(|(term, meaning)| format!("  {term:width$}  {meaning}\n"));
        format!("{title}:\n{}", rows.collect::<String>())
    };
    SECTIONS.map(section).join("\n")
}

/// Gracefully stop the service on a port
///
/// gstop finds the processes that declare the port, by --server.port=N, by a JVM's -Dserver.port=N,
/// or by SERVER_PORT=N while they listen on it. It sends them SIGTERM, so that shutdown hooks run
/// and requests finish, and returns the moment they are gone. What is left at the timeout gets
/// SIGKILL.
///
/// It spares its own callers, clients of the port, processes in other network namespaces, and
/// programs that only pass the argument on, such as sudo, grep or a start script.
#[derive(Parser)]
#[command(
    name = "gstop",
    version,
    args_override_self = true,
    max_term_width = 100
)]
#[command(override_usage = "gstop [OPTIONS] <PORT>...", after_long_help = sections())]
pub struct Flags {
    /// Ports to stop: 8080, :8080, 8080,8081 or 8080-8090
    ///
    /// From 1 to 65535, and at most 1,024 in a call. All are stopped at the same time.
    #[arg(value_name = "PORT", allow_negative_numbers = true)]
    pub ports: Vec<String>,

    /// Time from the polite signal to SIGKILL [default: 90s]
    ///
    /// Write it like 90, 1.5, 1m30s, 500ms or 0; at most 24h. GSTOP_TIMEOUT changes the default.
    #[arg(short, long, value_name = "DURATION", allow_hyphen_values = true, value_hint = ValueHint::Other)]
    pub timeout: Option<String>,

    /// Longest time between two checks
    ///
    /// An exit is noticed at once, whatever the interval.
    #[arg(long, value_name = "DURATION", default_value = "1s", allow_hyphen_values = true, value_hint = ValueHint::Other)]
    pub interval: String,

    /// The polite signal; 0 sends nothing and only waits
    ///
    /// INT, sigint and 2 are the same. A process that ignores the signal gets TERM instead.
    #[arg(short, long, default_value = "TERM", allow_hyphen_values = true, value_hint = ValueHint::Other)]
    pub signal: String,

    /// Never send SIGKILL; exit 3 at the timeout
    ///
    /// The service goes on draining. To wait for it again, use --signal 0.
    #[arg(long)]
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
    /// Sends nothing, and exits as the real run would if every stop went well.
    #[arg(short = 'n', long)]
    pub dry_run: bool,

    /// Also stop a process that listens on the port without declaring it
    ///
    /// For a port set in application.yml, and for Node, Python or nginx. PID 1, container port
    /// forwarders and process managers are still left alone.
    #[arg(short, long)]
    pub any: bool,

    /// Also stop the processes that the service started
    ///
    /// Those that outlive the service get the polite signal then, and SIGKILL at the same timeout.
    #[arg(long)]
    pub tree: bool,

    /// After the stop, watch this long for the service to come back
    ///
    /// At the first new declarer or listener, exit 3 and name it and its parent.
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true, value_hint = ValueHint::Other)]
    pub settle: Option<String>,

    /// Save the thread dump of a JVM that has to be killed
    ///
    /// One file a JVM, readable by its owner only. The folder is made if need be.
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub dump: Option<PathBuf>,

    /// List the services, on all ports or the given ones
    ///
    /// With --any, plain listeners too. Sends nothing, and exits 0 even if the list is empty.
    #[arg(short, long)]
    pub list: bool,

    /// Print one JSON document on stdout, and nothing else there
    ///
    /// It is printed on every outcome, failures and interruption included.
    #[arg(long)]
    pub json: bool,

    /// Print errors only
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
    /// The completion scripts offer the ports of running services.
    #[arg(long, value_name = "WHAT", exclusive = true)]
    pub generate: Option<Artifact>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Artifact {
    Man,
    Bash,
    Zsh,
    Fish,
}
