//! Services under the system's manager and under a user's.

use crate::AS_NOBODY;
use crate::support::*;
use crate::systemd_host::SystemdHost;

const APP: &str = "/srv/bin/standin --server.port=8080 listen=0.0.0.0:8080";

fn restarting(command: &str) -> String {
    format!("[Service]\nRestart=always\nRestartSec=5\nUser=nobody\nExecStart={command}")
}

#[test]
#[ignore = "needs root, systemd, D-Bus, nginx and HAProxy"]
fn a_unit_that_restarts_is_refused_and_the_command_stops_it() {
    on_private_host(|| {
        let host = SystemdHost::boot();
        host.folder.write(
            "nginx.conf",
            "pid /tmp/nginx.pid; events {} http { access_log off; server { listen 8080; } }",
        );
        host.folder
            .copy(&format!("{ROOT}/tests/fixtures/haproxy.cfg"), "haproxy.cfg");
        let nginx = "[Service]\nType=forking\nRestart=on-failure\nExecStart=/bin/sh -c 'mount -t tmpfs none /var/lib/nginx; nginx -e stderr -c /srv/nginx.conf'";
        for (unit, text, flags) in [
            ("orders.service", restarting(APP), ""),
            // As under systemd 219, which sets no variables.
            (
                "memory.service",
                restarting(&format!("/usr/bin/env -i {APP}")),
                "",
            ),
            (
                "script.service",
                restarting(&format!("/bin/bash -c '{APP}; exit'")),
                "",
            ),
            ("nginx.service", nginx.to_owned(), "--any"),
            (
                "haproxy.service",
                restarting("/usr/sbin/haproxy -W -f /srv/haproxy.cfg"),
                "--any",
            ),
        ] {
            host.start(unit, &text);
            let (before, stop) = (host.log(), format!("systemctl stop {unit}"));
            host.run(format!("gstop --list {flags}"))
                .exits(0)
                .prints(&stop);
            host.run(format!("gstop -n --json {flags} 8080"))
                .exits(3)
                .prints(r#""reason":"supervised""#);
            host.run(format!("gstop -s 0 -t 0.1 {flags} 8080"))
                .exits(3)
                .says("still runs");
            if flags.is_empty() {
                host.run(format!("{AS_NOBODY} gstop --name standin"))
                    .exits(3)
                    .says(format!("`sudo {stop}`"));
            }
            let deploy = recipe("A deploy script").replace("gstop ", &format!("gstop -q {flags} "));
            let refusal = host.run(deploy).exits(3).says("then run gstop again");
            assert!(
                !host.log()[before.len()..].contains("got SIG"),
                "{}",
                host.log()
            );
            assert_eq!(refusal.advice(), stop);
            host.run(stop).exits(0);
            host.run("gstop 8080").exits(1);
        }
        host.start("orders.service", &restarting(APP));
        host.run("gstop -q --ignore-supervisor 8080")
            .exits(0)
            .says("may restart")
            .says("systemctl stop orders.service");
    });
}

#[test]
#[ignore = "needs root, systemd and D-Bus"]
fn a_process_that_merely_lives_in_a_unit_is_an_ordinary_service() {
    on_private_host(|| {
        let host = SystemdHost::boot();
        host.folder
            .write("agent.pl", &format!("fork or exec '{APP}'; sleep 600"));
        for (unit, text) in [
            (
                "cloud-final.service",
                format!(
                    "[Service]\nType=oneshot\nKillMode=process\nExecStart=/bin/sh -c 'nohup {APP} &'"
                ),
            ),
            (
                "cron.service",
                restarting(&format!("/bin/sh -c '({APP} &); exec sleep 600'")),
            ),
            ("agent.service", restarting("/usr/bin/perl /srv/agent.pl")),
            ("once.service", format!("[Service]\nExecStart={APP}")),
        ] {
            host.start(unit, &text);
            host.run("gstop 8080")
                .exits(0)
                .prints("stopped standin")
                .never_says("warning");
        }
        // A step of a job, whose runner is a script.
        let job = format!(
            "/bin/bash -c '{APP} & until [ -e /srv/go ]; do sleep 0.05; done; gstop 8080; echo status $$?; sleep 600'"
        );
        host.start("runner.service", &restarting(&job));
        host.folder.write("go", "");
        until("the job", || host.log().contains("status"));
        assert!(host.log().contains("status 0"), "{}", host.log());
    });
}

#[test]
#[ignore = "needs root, systemd and D-Bus"]
fn a_missing_or_hung_systemctl_is_a_warning_and_none_is_run_outside_a_unit() {
    on_private_host(|| {
        let host = SystemdHost::boot();
        host.folder.write(
            "hung/systemctl",
            "#!/bin/sh\necho >> /srv/asked; exec /bin/sleep 600",
        );
        host.run("chmod +x /srv/hung/systemctl").exits(0);
        let orphan = format!("({APP} >/dev/null 2>&1 &); PATH=/srv/hung /srv/bin/gstop 8080");
        host.run(orphan).exits(0).never_says("warning");
        assert!(!std::fs::exists(host.folder.path("asked")).unwrap());

        for path in ["/srv/hung", "/nonexistent"] {
            host.start("orders.service", &restarting(APP));
            let run = host
                .run(format!("PATH={path} /srv/bin/gstop -q 8080"))
                .exits(0);
            run.says("may restart")
                .says("orders.service")
                .never_says("systemctl stop");
            host.run("systemctl stop orders.service").exits(0);
        }
        assert_eq!(
            std::fs::read_to_string(host.folder.path("asked")).unwrap(),
            "\n"
        );
    });
}

#[test]
#[ignore = "needs root, sudo, systemd and D-Bus"]
fn a_users_systemd_is_asked_and_addressed_as_that_user() {
    on_private_host(|| {
        let host = SystemdHost::boot();
        let unit =
            format!("[Unit]\nDefaultDependencies=no\n[Service]\nRestart=always\nExecStart={APP}");
        host.folder.write("user-units/orders.service", &unit);
        let manager = "[Service]\nUser=nobody\nDelegate=yes\nRuntimeDirectory=user/65534\n\
            Environment=XDG_RUNTIME_DIR=/run/user/65534 SYSTEMD_UNIT_PATH=/srv/user-units\n\
            ExecStart=/lib/systemd/systemd --user --unit=orders.service";
        let (variable, stop) = (
            "XDG_RUNTIME_DIR=/run/user/65534",
            "systemctl --user stop orders.service",
        );
        for (caller, expected) in [
            (
                String::new(),
                format!("sudo -u nobody env {variable} {stop}"),
            ),
            (AS_NOBODY.to_owned(), format!("env {variable} {stop}")),
            (format!("{variable} {AS_NOBODY}"), stop.to_owned()),
        ] {
            host.start("user@65534.service", manager);
            assert_eq!(
                host.run(format!("{caller} gstop 8080")).exits(3).advice(),
                expected
            );
            host.run(format!("{caller} {expected}")).exits(0);
            host.run("gstop 8080").exits(1);
            host.run(
                "systemctl kill -s KILL user@65534.service; systemctl stop user@65534.service",
            )
            .exits(0);
        }
    });
}

#[test]
#[ignore = "needs root, systemd, D-Bus, Java and Maven"]
fn the_recipes_unit_counts_dropped_requests_and_is_right_after_a_crash() {
    let jar = jar("tomcat", BOOT_3);
    on_private_host(|| {
        let (host, port) = (SystemdHost::boot(), Port::claim(8080).unwrap());
        host.folder.copy(&jar, "orders/app.jar");
        host.folder
            .write("orders/application.properties", "server.shutdown=immediate");
        let unit = recipe("Under systemd");
        host.start("orders.service", &unit);
        port.until_answering();
        let _requests = [(); 3].map(|()| port.request("/ledger").unwrap());
        until("the requests", || {
            host.log().matches("request began").count() == 3
        });
        host.run("gstop 8080")
            .exits(3)
            .says("Restart=on-failure")
            .never_says("would");
        host.run("systemctl stop orders; systemctl show -p ActiveState,Result orders")
            .prints("=inactive")
            .prints("=success");
        assert!(host.log().contains("3 requests"), "{}", host.log());

        // After a crash there is nothing to stop, whoever else claims the port.
        host.start("orders.service", &unit);
        let stranger = "[Service]\nUser=orders\nExecStart=/srv/bin/standin --server.port=8080";
        host.start("stranger.service", stranger);
        host.run("systemctl kill -s KILL --kill-who=main orders")
            .exits(0);
        until("the restart", || {
            host.run("systemctl show -p NRestarts orders")
                .stdout
                .contains("=1")
        });
        let log = host.log();
        assert!(
            !log.contains("got SIG") && !log.contains("gstop: error"),
            "{log}"
        );
    });
}

/// A launcher that had --server.port among its arguments would be known by that.
const HINTED: &str = "/usr/bin/env SERVER_PORT=8080 /srv/bin/standin listen=0.0.0.0:8080";
const PYTHON_LAUNCHER: &str = "/usr/bin/python3 /srv/launch.py";

fn boot_with_launchers() -> SystemdHost {
    let host = SystemdHost::boot();
    let uv = succeed(&mut bash("command -v uv"));
    host.folder.copy(uv.trim(), "bin/uv");
    host.folder.write("launch.py", "import subprocess, sys\nsys.exit(subprocess.run(sys.argv[1:], start_new_session=True).returncode)");
    host
}

/// Whether systemd has started the unit again, once it has dealt with the stop.
fn has_restarted(host: &SystemdHost, unit: &str) -> bool {
    let mut state = String::new();
    until("a restart or the unit's end", || {
        state = host
            .run(format!("systemctl show -p NRestarts,ActiveState {unit}"))
            .stdout;
        ["NRestarts=1", "=inactive", "=failed"]
            .iter()
            .any(|end| state.contains(end))
    });
    state.contains("NRestarts=1")
}

#[test]
#[ignore = "needs root, systemd, D-Bus, uv, Python and tmux"]
fn behind_an_unknown_launcher_the_status_is_3_exactly_if_systemd_restarts_the_unit() {
    on_private_host(|| {
        let host = boot_with_launchers();
        let launchers = [
            (
                "simple",
                "/srv/bin/uv run --no-cache --offline --no-project",
            ),
            ("simple", PYTHON_LAUNCHER),
            ("forking", "/usr/bin/tmux -S /tmp/tmux new -d"),
        ];
        let restarts = ["always", "on-success", "on-failure", "on-abnormal", "no"];
        let units = launchers
            .iter()
            .flat_map(|launcher| restarts.map(|restart| (launcher, restart)));
        for (number, ((kind, launcher), restart)) in units.enumerate() {
            let unit = format!("app{number}.service");
            host.start(
                &unit,
                &format!(
                    "[Service]\nType={kind}\nRestart={restart}\nExecStart={launcher} {HINTED}"
                ),
            );
            let run = host.run("gstop 8080").prints("stopped standin");
            if has_restarted(&host, &unit) {
                let advice = run
                    .exits(3)
                    .says(format!("{unit}, which has Restart={restart}"))
                    .advice();
                host.run(advice).exits(0);
            } else {
                assert!(!["always", "on-success"].contains(&restart));
                run.exits(0).never_says("warning");
            }
            host.run("gstop 8080").exits(1);
        }
        host.start(
            "orders.service",
            &restarting(&format!("{PYTHON_LAUNCHER} {HINTED}")),
        );
        host.run("gstop --ignore-supervisor 8080")
            .exits(0)
            .says("may restart");
    });
}

#[test]
#[ignore = "needs root, systemd and D-Bus"]
fn a_unit_that_restarts_only_after_a_kill_is_stopped_and_a_kill_is_exit_3() {
    on_private_host(|| {
        let host = SystemdHost::boot();
        for restart in ["on-abort", "on-abnormal"] {
            for (behaviour, status) in [("drain-ms=1", 0), ("hang", 3)] {
                let unit = format!("{restart}-{status}.service");
                host.start(
                    &unit,
                    &format!(
                        "[Service]\nRestart={restart}\nKillSignal=KILL\nExecStart={APP} {behaviour}"
                    ),
                );
                host.run("gstop -t 1 8080").exits(status);
                assert_eq!(has_restarted(&host, &unit), status == 3);
                host.run(format!("systemctl stop {unit}")).exits(0);
            }
        }
    });
}

#[test]
#[ignore = "needs root, systemd and D-Bus"]
fn a_running_unit_with_no_main_process_supervises_all_its_processes() {
    on_private_host(|| {
        let host = SystemdHost::boot();
        host.start(
            "orders.service",
            &format!(
                "[Service]\nType=forking\nRestart=always\nExecStart=/bin/sh -c '{APP} | cat &'"
            ),
        );
        let advice = host
            .run("gstop 8080")
            .exits(3)
            .says("Restart=always")
            .advice();
        assert!(!host.log().contains("got SIG"));
        host.run("gstop --ignore-supervisor 8080");
        assert!(has_restarted(&host, "orders.service"));
        host.run(advice).exits(0);
        host.run("gstop 8080").exits(1);
    });
}

#[test]
#[ignore = "needs root, systemd, D-Bus and Python"]
fn a_detached_job_that_is_older_than_its_units_main_process_is_not_supervised() {
    on_private_host(|| {
        let host = boot_with_launchers();
        let job = format!(
            "[ -e /srv/began ] || ({PYTHON_LAUNCHER} {HINTED} &); touch /srv/began; exec sleep 600"
        );
        host.start(
            "ssh.service",
            &format!("[Service]\nRestart=always\nKillMode=process\nExecStart=/bin/sh -c '{job}'"),
        );
        host.run("systemctl restart ssh").exits(0);
        host.run("gstop 8080").exits(0).never_says("warning");
    });
}

#[test]
#[ignore = "needs root, systemd, D-Bus and cron"]
fn a_job_of_the_real_cron_is_stopped_and_systemd_is_not_asked() {
    on_private_host(|| {
        let host = SystemdHost::boot();
        host.folder
            .write("crontab", &format!("@reboot root {APP} > /dev/null\n"));
        host.start("cron.service", "[Service]\nRestart=on-failure\nBindPaths=/srv/crontab:/etc/crontab\nTemporaryFileSystem=/var/spool /etc/cron.d\nExecStart=/usr/sbin/cron -f");
        // Without systemctl on the PATH, a question would end in a warning.
        host.run("PATH=/nonexistent /srv/bin/gstop 8080")
            .exits(0)
            .prints("stopped standin")
            .never_says("warning");
    });
}
