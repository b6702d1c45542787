//! What is printed, and what happens when it cannot be.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::support::*;

#[test]
fn json_is_valid_on_failure_and_on_bad_usage() {
    let port = Port::new();
    let _stranger = standin(format!("listen={}", port.address()));
    let entry = &gstop(format!("--json {port}")).exits(3).json()["ports"][0];
    assert!(entry["outcome"] == "failed" && entry["error"].as_str().unwrap().contains("--any"));
    for arguments in ["--json", "--json 0", "--bogus --json"] {
        assert!(gstop(arguments).exits(2).json()["error"].is_string());
    }
}

#[test]
fn no_output_holds_a_secret_or_a_control_code() {
    let (folder, port) = (Folder::new(), Port::new());
    let mut java = folder.program(
        "java",
        format!(
            "-Dkey=hunter2 -jar 'a\x1b[2J\nb.jar' hunter2 {} hang",
            port.served()
        ),
    );
    let _service = Started::new(java.env("PASSWORD", "hunter2")).ready(1);
    for flags in [
        "-l",
        "-l --json",
        "-nv",
        "-v --json --no-kill -t 0",
        "-v -t 0.1",
    ] {
        gstop(format!("{flags} {port}"))
            .never_says("hunter2")
            .never_says("\x1b")
            .never_says("\nb.jar")
            .prints("[2J");
    }
}

#[test]
fn quiet_prints_nothing_of_a_clean_stop_and_verbose_gives_reasons() {
    let port = Port::new();
    let _first = standin(port.served());
    let run = gstop(format!("-q {port}")).exits(0);
    assert_eq!(run.stdout + &run.stderr, "");
    gstop(format!("-q {port}")).exits(1).says("nothing runs");
    let _second = standin(port.served());
    gstop(format!("-v {port}"))
        .exits(0)
        .says("it has --server.port");
}

#[test]
fn a_log_gets_a_plain_progress_line() {
    let port = Port::new();
    let service = standin(format!("{} hang", port.served()));
    let _queued = [port.request("/").unwrap(), port.request("/").unwrap()];
    let _idle = std::net::TcpStream::connect(port.address()).unwrap();
    let waiting = start_gstop(&port);
    waiting.until_says("waiting for standin", 1);
    service.release();
    let run = waiting
        .finish()
        .exits(0)
        .says("s used, ")
        .says("s left, ")
        .never_says("\x1b")
        .never_says("\r");
    if cfg!(target_os = "linux") {
        run.says("2 requests in flight, 1 idle connection");
    }
}

#[test]
fn closed_or_full_output_does_not_change_the_stop() {
    let folder = Folder::new();
    let mut redirections = vec![
        ">&- 2>&-".to_owned(),
        format!(">{} 2>&1", folder.path("log")),
    ];
    redirections.extend(cfg!(target_os = "linux").then(|| ">/dev/full 2>&1".to_owned()));
    for redirection in redirections {
        let port = Port::new();
        let service = standin(format!("{} hang", port.served()));
        run(&mut bash(format!(
            "ulimit -f 0; exec gstop -v -t 0.1 --fail-on-kill {port} {redirection}"
        )))
        .exits(4);
        assert!(!service.is_running());
    }
    let (port, (reader, writer)) = (Port::new(), std::io::pipe().unwrap());
    let service = standin(port.served());
    drop(reader);
    Started::with(&mut command(GSTOP, &port), |gstop| {
        _ = gstop.stdout(writer.try_clone().unwrap()).stderr(writer)
    })
    .finish()
    .exits(0);
    service.assert_stopped_gracefully();
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_is_the_whole_job_must_be_written() {
    for flags in ["--list", "--generate man"] {
        run(&mut bash(format!("gstop {flags} >/dev/full")))
            .exits(3)
            .says("cannot write");
    }
}

#[test]
fn a_blocked_pipe_delays_neither_sigkill_nor_an_interrupt() {
    let (port, (_reader, mut writer)) = (Port::new(), std::io::pipe().unwrap());
    fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
    while writer.write(b".").is_ok() {}
    fcntl(&writer, FcntlArg::F_SETFL(OFlag::empty())).unwrap();
    let service = standin(format!("{} hang", port.served()));
    let blocked = Started::with(&mut command(GSTOP, format!("-v -t 0.5 {port}")), |gstop| {
        _ = gstop.stdout(writer.try_clone().unwrap()).stderr(writer)
    });
    assert_eq!(
        service.finish().prints("got SIGTERM").status.signal(),
        Some(9)
    );
    blocked.signal(Signal::SIGTERM);
    assert_eq!(blocked.finish().status.signal(), Some(15));
}
