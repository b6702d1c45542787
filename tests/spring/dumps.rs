//! Thread dumps, on every JDK .

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::process::{CommandExt, ExitStatusExt};

use std::process::Command;

use crate::support::*;

struct Plain {
    jvm: Started,
    folder: Folder,
    port: Port,
}

impl Plain {
    fn new(launcher: &str, options: &str) -> Self {
        Self::with(launcher, options, "", |_| {})
    }

    fn with(
        launcher: &str,
        options: &str,
        arguments: &str,
        adjust: impl FnOnce(&mut Command),
    ) -> Self {
        let (folder, port) = (Folder::new(), Port::new());
        succeed(&mut command(
            "javac",
            format!(
                "--release 8 -d {} {ROOT}/tests/spring/Plain.java",
                folder.path("")
            ),
        ));
        let mut java = command(
            "env",
            format!("{launcher} {options} -Dserver.port={port} -cp . Plain {arguments}"),
        );
        adjust(java.current_dir(folder.path("")));
        Self {
            jvm: Started::new(&mut java).ready(1),
            folder,
            port,
        }
    }

    /// With no PATH, so that no JDK tool can help.
    fn kill(&self, flags: &str) -> Run {
        let run = run(
            command(GSTOP, format!("-t 3 --fail-on-kill {flags} {}", self.port)).env("PATH", ""),
        )
        .exits(4);
        assert_eq!(
            fs::read_dir(self.folder.path("")).unwrap().count(),
            1,
            "only the class may be in the working folder"
        );
        run
    }

    /// Asks for a dump, and sends no polite signal and no SIGKILL.
    fn examine(&self) -> Run {
        let dumps = Folder::new();
        let run = gstop(format!("-s 0 -t 3 --dump {} {}", dumps.path(""), self.port)).exits(3);
        assert!(self.jvm.is_running() && !fs::exists(self.in_tmp(".attach_pid")).unwrap());
        // A JVM that lives on keeps its socket, and this one is about to be killed.
        let _ = fs::remove_file(self.in_tmp(".java_pid"));
        run
    }

    fn in_tmp(&self, prefix: &str) -> String {
        format!("/tmp/{prefix}{}", self.jvm.pid())
    }

    fn assert_left_nothing(&self) {
        assert_eq!(self.jvm.finish().status.signal(), Some(9));
        assert!(
            [".attach_pid", ".java_pid"]
                .iter()
                .all(|prefix| fs::symlink_metadata(self.in_tmp(prefix)).is_err())
        );
    }
}

#[test]
#[ignore = "needs Java"]
fn a_plain_hook_drains_and_a_stuck_one_is_named_on_every_jdk() {
    for java in javas() {
        println!("{java}");
        let app = Plain::new(&java, "");
        let request = app.port.request("/").unwrap();
        app.jvm.until_says("request began", 1);
        gstop(&app.port).exits(0).never_says("SIGKILL");
        assert!(app.jvm.stdout().contains("hook finished") && request.status() == Some(200));

        let (app, dumps) = (Plain::new(&java, ""), Folder::new());
        let run = app
            .kill(&format!("--dump {}", dumps.path("a/b")))
            .says("hook \"drainer\" was still running")
            .says("at Plain.drain");
        assert_eq!(run.stderr.matches("shutdown hook").count(), 1, "{run}");
        let files = fs::read_dir(dumps.path("a/b"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect::<Vec<_>>();
        assert_eq!(
            (files.len(), fs::metadata(&files[0]).unwrap().mode() & 0o777),
            (1, 0o600)
        );
        assert!(
            fs::read_to_string(&files[0])
                .unwrap()
                .contains("Full thread dump")
        );
        assert!(!app.jvm.stdout().contains("Full thread dump"));
        app.assert_left_nothing();
    }
}

#[test]
#[ignore = "needs Java"]
fn a_jvm_that_refuses_attaching_or_sigquit_is_not_harmed() {
    for java in javas() {
        let app = Plain::new(&java, "-XX:+DisableAttachMechanism");
        app.kill("").says("in its own log");
        assert!(app.jvm.stdout().contains("Plain.drain"), "{java}");
        app.assert_left_nothing();

        // Under -Xrs SIGTERM ends the JVM at once, so only a wait without it reaches the dump.
        for (options, finding) in [
            ("-Xrs", "no shutdown hook was running"),
            (
                "-Xrs -XX:+DisableAttachMechanism",
                "could not be sure was harmless",
            ),
        ] {
            Plain::new(&java, options).examine().says(finding);
        }
    }
}

#[test]
#[ignore = "needs Java"]
fn a_hook_stuck_after_system_exit_is_named() {
    Plain::with("java", "", "exit", |_| {})
        .examine()
        .says("at Plain.drain")
        .says("the whole dump is in");
}

#[test]
fn a_program_that_is_only_named_java_gets_no_sigquit() {
    let (folder, port) = (Folder::new(), Port::new());
    let impostor = folder.start("java", format!("{} hang", port.served()));
    gstop(format!("-t 1 --dump {} {port}", folder.path("dumps")))
        .exits(0)
        .says("no thread dump");
    assert_eq!(impostor.signals_to(impostor.pid()), ["SIGTERM"]);
}

#[test]
#[ignore = "needs Java"]
fn a_dump_that_fails_changes_nothing() {
    Plain::new("java", "")
        .kill("--dump /dev/null/dumps")
        .says("at Plain.drain")
        .says("cannot save the dump");

    for options in ["", "-XX:+DisableAttachMechanism"] {
        let frozen = Plain::new("java", options);
        frozen.jvm.signal(Signal::SIGSTOP);
        frozen.examine().says("did not answer");
    }
}

#[test]
#[ignore = "needs Java"]
fn a_jvm_that_finishes_after_the_dump_is_not_reported() {
    let (app, dumps) = (Plain::new("java", ""), Folder::new());
    let stopping = start_gstop(format!("-t 4 --dump {} {}", dumps.path("dumps"), app.port));
    until("the attach socket", || {
        fs::exists(app.in_tmp(".java_pid")).unwrap()
    });
    assert_eq!(app.port.request("/").unwrap().status(), Some(200));
    stopping
        .finish()
        .exits(0)
        .never_says("was doing")
        .never_says("SIGKILL");
    assert!(
        !fs::exists(dumps.path("dumps")).unwrap()
            && !fs::exists(app.in_tmp(".attach_pid")).unwrap()
    );
}

#[test]
#[ignore = "needs Java and root"]
fn root_dumps_another_users_jvm_and_one_in_a_container() {
    for java in javas() {
        let app = Plain::with(&java, "", "", |java| _ = java.uid(NOBODY).gid(NOBODY));
        let dumps = Folder::new();
        app.kill(&format!("--dump {}", dumps.path("d")))
            .says("at Plain.drain");
        assert_eq!(
            fs::read_dir(dumps.path("d"))
                .unwrap()
                .next()
                .unwrap()
                .unwrap()
                .metadata()
                .unwrap()
                .uid(),
            0
        );
        app.assert_left_nothing();
    }
    let container = "unshare -pf --kill-child --mount-proc sh -c 'mount -B . /mnt && cd /mnt && mount -t tmpfs none /tmp && exec \"$@\"' sh java";
    Plain::new(container, "-XX:-UsePerfData")
        .kill("")
        .says("at Plain.drain");
}

#[test]
#[ignore = "needs Java and root"]
fn root_follows_no_link_that_the_jvms_user_planted() {
    let app = Plain::with("java", "", "", |java| _ = java.uid(NOBODY).gid(NOBODY));
    let bait = Folder::new();
    let decoy = std::os::unix::net::UnixListener::bind(bait.path("socket")).unwrap();
    decoy.set_nonblocking(true).unwrap();
    succeed(&mut command(
        "chmod",
        format!("777 {}", bait.path("socket")),
    ));
    let links = [
        (bait.path("victim"), app.in_tmp(".attach_pid")),
        (bait.path("socket"), app.in_tmp(".java_pid")),
    ];
    for (target, link) in &links {
        symlink(target, link).unwrap();
        std::os::unix::fs::lchown(link, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    let run = app.kill("");
    for (_, link) in &links {
        let _ = fs::remove_file(link);
    }
    run.says("no thread dump");
    assert!(!fs::exists(bait.path("victim")).unwrap() && decoy.accept().is_err());
}

#[test]
#[ignore = "needs Java"]
fn the_owner_of_the_lock_that_a_hook_waits_for_is_shown_on_every_jdk() {
    for java in javas() {
        for (kind, class) in [("monitor", "java.lang.Object"), ("lock", "ReentrantLock")] {
            let run = Plain::with(&java, "", kind, |_| {}).kill("");
            run.says(format!("thread \"auditor\" held the {class}"))
                .says("at Plain.audit");
        }
    }
}

#[test]
#[ignore = "needs Java"]
fn a_stale_attach_file_does_not_keep_gstop_from_the_dump() {
    let app = Plain::new("java", "");
    fs::write(app.in_tmp(".attach_pid"), "").unwrap();
    let run = app.kill("");
    fs::remove_file(app.in_tmp(".attach_pid")).unwrap();
    run.says("at Plain.drain").never_says("own log");
}

#[test]
#[ignore = "needs Java"]
fn with_the_heap_exhausted_a_dump_is_said_to_be_in_the_log_only_if_it_is() {
    for java in javas() {
        for options in ["-Xmx16m", "-Xmx16m -XX:+DisableAttachMechanism"] {
            let app = Plain::with(&java, options, "exhaust", |_| {});
            let run = app.kill("");
            println!("{java} {options}: {}", run.stderr.lines().last().unwrap());
            assert_eq!(
                run.stderr.contains("look for the thread dump"),
                app.jvm.stdout().contains("Full thread dump"),
                "{java} {options}: {run}"
            );
        }
    }
}

#[test]
#[ignore = "needs Java"]
fn the_early_dump_of_a_slow_but_clean_drain_shows_only_in_the_list_of_signals() {
    let apps = Vec::from_iter(javas().iter().map(|java| {
        (
            Plain::with(java, "", "slow", |_| {}),
            ["SIGTERM", "SIGQUIT"].to_vec(),
        )
    }));
    let folder = Folder::new();
    let hidden = format!(
        "@{}",
        folder.write("options", "-XX:+DisableAttachMechanism")
    );
    let refusing = [hidden.clone(), format!("-XX:-UsePerfData {hidden}")].map(|options| {
        (
            Plain::with("java", &options, "slow", |_| {}),
            vec!["SIGTERM"],
        )
    });
    let stops = Vec::from_iter(apps.into_iter().chain(refusing).map(|(app, signals)| {
        let request = app.port.request("/").unwrap();
        app.jvm.until_says("request began", 1);
        (
            start_gstop(format!(
                "--json --dump {} {}",
                folder.path("dumps"),
                app.port
            )),
            app,
            request,
            signals,
        )
    }));
    for (stopping, app, request, signals) in stops {
        let run = stopping.finish().exits(0).never_says("warning");
        assert_eq!(
            run.entry()["processes"][0]["signals"],
            serde_json::json!(signals),
            "{run}"
        );
        assert_eq!(request.status(), Some(200));
        assert!(!app.jvm.output().contains("Full thread dump"));
        assert!(
            !fs::exists(app.in_tmp(".attach_pid")).unwrap()
                && !fs::exists(app.in_tmp(".java_pid")).unwrap()
        );
    }
    assert!(!fs::exists(folder.path("dumps")).unwrap());
}

#[test]
#[ignore = "needs Java"]
fn attaching_that_an_argfile_turns_off_is_not_taken_for_a_frozen_jvm() {
    let folder = Folder::new();
    let hidden = folder.write("options", "-XX:+DisableAttachMechanism");
    for options in ["", "-XX:-UsePerfData"] {
        let app = Plain::new("java", &format!("{options} @{hidden}"));
        let run = app
            .kill("--json")
            .says("in its own log")
            .never_says("frozen");
        assert_eq!(
            run.entry()["processes"][0]["signals"],
            serde_json::json!(["SIGTERM", "SIGQUIT", "SIGKILL"])
        );
        assert!(app.jvm.stdout().contains("Plain.drain"));
    }
}

#[test]
#[ignore = "needs root and Java"]
fn a_draining_jvm_at_its_limit_of_threads_is_not_attached_to() {
    // A user of its own, whose other threads would count too.
    let user = 50_000 + std::process::id() % 10_000;
    let app = Plain::with(
        "prlimit --nproc=60 java",
        "-Xlog:disable",
        "crowded",
        |java| _ = java.uid(user).gid(user),
    );
    let request = app.port.requests_in_flight(&app.jvm, "/", 1).remove(0);
    let run = gstop(format!("--json {}", app.port)).exits(0);
    assert_eq!(request.status(), Some(200), "{run}{}", app.jvm.output());
    assert_eq!(
        run.entry()["processes"][0]["signals"],
        serde_json::json!(["SIGTERM"])
    );
}
