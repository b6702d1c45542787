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
        host.run("gstop 8080").exits(3);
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
