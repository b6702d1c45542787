//! Which signal a real server gets, and when.

use serde_json::json;

use crate::support::*;
use crate::{AS_NOBODY, Server, shell_in};

#[test]
#[ignore = "needs root and Node"]
fn a_worker_that_its_master_has_told_gets_no_second_signal() {
    on_private_host(|| {
        let server = Server::start("exec node forwarding.js --server.port=8080");
        assert_eq!(
            gstop("--json 8080").exits(0).signalled(),
            [server.process.pid()]
        );
        assert!(server.process.stdout().contains("flushed"));
    });
}

#[test]
#[ignore = "needs root, Node and nginx"]
fn a_given_signal_is_the_only_one_before_sigkill() {
    on_private_host(|| {
        for (flags, status, signals) in [
            ("-s QUIT", 4, json!(["SIGQUIT", "SIGKILL"])),
            ("", 0, json!(["SIGQUIT", "SIGTERM"])),
        ] {
            let server = Server::start(
                "(PORT=8081 node plain.js &); exec nginx -e stderr -p $PWD -c nginx.conf -g 'daemon off;'",
            );
            let _stuck = server.slow_requests(1);
            let run = gstop(format!("--json --any {flags} --fail-on-kill -t 4 8080")).exits(status);
            assert_eq!(run.entry()["processes"][0]["signals"], signals);
            drop(server);
            until("a free port", || Port::claim(8081).is_some());
        }
    });
}

#[test]
#[ignore = "needs root and BusyBox"]
fn busyboxs_httpd_is_not_apache_even_in_a_file_of_that_name() {
    on_private_host(|| {
        let _server = Server::start(
            "echo up > index.html; cp /usr/bin/busybox httpd; exec ./httpd -f -p 8080",
        );
        gstop("--any 8080").exits(0).says("sent SIGTERM");
    });
}

#[test]
#[ignore = "needs root, Node and HAProxy"]
fn the_copy_that_a_reload_leaves_with_a_request_is_exit_3() {
    on_private_host(|| {
        let server =
            Server::start("(PORT=8081 node plain.js &); haproxy -D -p old.pid -f haproxy.cfg");
        let request = server.slow_requests(1).remove(0);
        // The daemon may serve before its PID is written, and before it has left the process group.
        until("the PID file", || {
            server.run("test -s old.pid").status.success()
        });
        server
            .run("setsid -w haproxy -D -f haproxy.cfg -sf $(cat old.pid)")
            .exits(0);
        until("the old listener to close", || {
            gstop("-l --any 8080").stdout.lines().count() == 2
        });
        let advice = gstop("--any 8080")
            .exits(3)
            .prints("stopped haproxy")
            .says("another copy")
            .advice();
        let waiting = Started::new(&mut bash(format!("{advice} -v")));
        waiting.until_says("will wait for", 1);
        server.release();
        assert_eq!(request.status(), Some(200));
        waiting.finish().exits(0);
    });
}

#[test]
#[ignore = "needs root and PostgreSQL"]
fn postgresql_finishes_a_query_and_is_not_killed_for_an_idle_client() {
    on_private_host(|| {
        let folder = Folder::new();
        let shell = |script: &str| {
            let script =
                format!("PATH=$(echo /usr/lib/postgresql/*/bin):$PATH; exec {AS_NOBODY} {script}");
            Started::new(
                shell_in(&folder, script)
                    .env("PGHOST", "127.0.0.1")
                    .env("PGDATABASE", "postgres")
                    .env("LC_ALL", "C"),
            )
        };
        shell("initdb -N -D data").finish().exits(0);
        // A plain kill and its own smart stop wait for the idle client.
        for stop in [
            "kill $(head -1 data/postmaster.pid)",
            &format!("{AS_NOBODY} /usr/lib/postgresql/*/bin/pg_ctl stop -W -m smart -D data"),
            "gstop --json -t 5 --pidfile data/postmaster.pid 5432",
        ] {
            let server = shell("postgres -D data -k ''");
            server.until_says("ready to accept", 1);
            let idle = shell(r"psql -c 'select 7' -c '\! sleep 600'");
            let busy = shell(r"psql -c '\echo began' -c 'select pg_sleep(1), 42'");
            idle.until_says("7", 1);
            busy.until_says("began", 1);
            let run = run(shell_in(&folder, stop).env("LC_ALL", "C")).exits(0);
            busy.finish().exits(0).prints("42");
            if stop.starts_with("gstop") {
                assert_eq!(
                    run.entry()["processes"][0]["signals"],
                    json!(["SIGTERM", "SIGINT"]),
                    "{run}"
                );
            } else {
                assert!(server.is_running());
            }
            drop(idle);
            server
                .finish()
                .exits(0)
                .says("database system is shut down");
        }
    });
}

#[test]
#[ignore = "needs root and uWSGI"]
fn a_uwsgi_that_reloads_on_sigterm_gets_sigint_at_once() {
    on_private_host(|| {
        for (start, flags) in [
            ("exec #", "-t 1h"),
            ("exec #", "--no-kill"),
            ("# & wait", "-t 1h"),
        ] {
            let server = Server::start(start.replace(
                '#',
                "uwsgi_python3 --master -p 4 --http-socket :8080 -w shop:wsgi",
            ));
            let run = gstop(format!("--json --any {flags} 8080")).exits(0);
            let signals = &run.entry()["processes"][0]["signals"];
            assert!(signals[0] == "SIGTERM" && signals[1] == "SIGINT", "{run}");
            assert!(server.port.is_free());
        }
    });
}

#[test]
#[ignore = "needs root, Java, gunicorn and JPype"]
fn a_program_that_embeds_a_jvm_gets_no_sigquit_unless_sigkill_follows() {
    on_private_host(|| {
        let folder = crate::fixtures();
        folder.write("embedded.py", "import jpype, signal\nhandlers = [(it, signal.getsignal(it)) for it in (signal.SIGQUIT, signal.SIGTERM)]\njpype.startJVM()\nfor it in handlers: signal.signal(*it)\nfrom shop import wsgi");
        let server = Server::start_in(folder, "exec gunicorn -b :8080 embedded:wsgi");
        let request = server.slow_requests(1).remove(0);
        let examined = server
            .run("gstop --json --any --signal 0 -t 1 --dump dumps 8080")
            .exits(3);
        assert!(examined.says("no thread dump").signalled().is_empty());
        let stopping = start_gstop("--json --any 8080");
        stopping.until_says("s used", 2);
        server.release();
        assert_eq!(request.status(), Some(200));
        stopping.finish().exits(0).never_says("SIGQUIT");
    });
}
