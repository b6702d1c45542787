//! The command line, its help, and the generated files.

use std::os::unix::ffi::OsStrExt;

use crate::support::*;

#[test]
fn bad_usage_names_the_cause_shows_an_example_and_signals_nothing() {
    let port = Port::new();
    let service = standin(port.served());
    for (arguments, cause) in [
        ("''", "empty"),
        ("0", "1 to 65535"),
        ("-9", "'-9' is not a port"),
        ("http", "'http' is not a port"),
        ("90-80", "does not rise"),
        ("-t 1M", "over 24 hours"),
        ("-t -5", "negative"),
        ("-t soon", "--timeout"),
        ("-t", "a value is required"),
        ("--interval 0", "above zero"),
        ("--settle x", "--settle"),
        ("-s BOGUS", "not a signal"),
        ("-s 9 --no-kill", "contradicts"),
        ("--dump ''", "--dump"),
        ("53/udp", "not TCP"),
        ("--list --dump d", "cannot be used with"),
        ("--list -t 5", "cannot be used with"),
        ("--list -n", "cannot be used with"),
        ("--no-kill --fail-on-kill", "cannot be used with"),
        ("-s 0 --fail-on-kill", "never kills"),
        ("--name /tmp", "is a folder"),
        ("--dir /srv", "--name"),
        ("--name a --dir ''", "empty"),
        ("--pid 0", "not a PID"),
        ("--pid -1", "not a PID"),
        ("--pid ''", "empty"),
        ("--pid 7 --pid 8", "twice"),
        ("--pid 7 --pidfile f", "cannot be used with"),
        ("orders.jar", "did you mean --name orders.jar?"),
        ("--name java", "--name orders.jar"),
        ("--name '*.jar'", "cannot start with *"),
        ("--name a --name b", "twice"),
        ("--timeot 5", "--timeout"),
        ("--generate man", "cannot be used"),
        (&"9".repeat(100_000), "not a port"),
    ] {
        let run = gstop(format!("{port} {arguments}"))
            .exits(2)
            .says(cause)
            .says("Example: gstop");
        assert!(run.stdout.is_empty() && run.stderr.len() < 400, "{run}");
    }
    gstop("").exits(2).says("no port");
    gstop("--any --name no-such-program")
        .exits(2)
        .says("add the port");
    run(command(GSTOP, &port).env("GSTOP_TIMEOUT", "soon"))
        .exits(2)
        .says("GSTOP_TIMEOUT");
    run(command(GSTOP, &port).arg(std::ffi::OsStr::from_bytes(b"\xff")))
        .exits(2)
        .says("UTF-8");
    service.assert_untouched();
}

#[test]
fn a_port_from_a_windows_env_file_is_the_same_port() {
    let port = Port::new();
    let service = standin(port.served());
    gstop(format!("' :{port}/tcp\r'")).exits(0);
    service.assert_stopped_gracefully();
}

#[test]
fn nothing_running_is_exit_1_and_mentions_if_running() {
    gstop(Port::new())
        .exits(1)
        .says("nothing runs")
        .says("--if-running");
}

#[test]
fn if_running_twice_under_set_e() {
    let port = Port::new();
    let service = standin(port.served());
    run(&mut bash(format!(
        "set -e; gstop --if-running {port}; gstop --if-running {port}; echo after"
    )))
    .exits(0)
    .prints("after");
    service.assert_stopped_gracefully();
}

#[test]
fn committed_man_page_and_completions_are_current() {
    for (what, path) in [
        ("man", "man/gstop.1"),
        ("bash", "completions/gstop.bash"),
        ("zsh", "completions/_gstop"),
        ("fish", "completions/gstop.fish"),
    ] {
        let committed = std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
        let generated = gstop(format!("--generate {what}")).exits(0).stdout;
        assert!(
            generated == committed,
            "out of date; run: cargo run -- --generate {what} > {path}"
        );
    }
}

#[test]
fn help_and_man_page_give_statuses_environment_and_examples() {
    gstop("--help")
        .exits(0)
        .prints("Exit status:")
        .prints("GSTOP_TIMEOUT")
        .prints("Examples:");
    gstop("--generate man")
        .prints("EXIT STATUS")
        .prints("ENVIRONMENT")
        .prints("EXAMPLES");
}
