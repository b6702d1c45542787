//! The count of unanswered requests, against what the clients got.

use crate::support::*;
use crate::{AS_NOBODY, Server, shell_in};

#[test]
#[ignore = "needs root and Node"]
fn node_with_no_handler_loses_its_requests_over_ipv4_and_ipv6() {
    on_private_host(|| {
        for address in ["127.0.0.1", "::1"] {
            let mut server = Server::start("exec node plain.js --server.port=8080");
            server.port.client_side = address.parse().unwrap();
            let (_idle, requests) = (server.port.idle_connections(13), server.slow_requests(20));
            let run = gstop("-q --json 8080")
                .exits(0)
                .says("20 requests were dropped");
            assert_eq!(run.entry()["unanswered_requests"], 20);
            assert!(
                requests
                    .into_iter()
                    .all(|request| request.status().is_none())
            );
        }
    });
}

#[test]
#[ignore = "needs root and Node"]
fn an_ordinary_user_gets_the_count_too() {
    on_private_host(|| {
        let server = Server::start(format!(
            "cp $(command -v node gstop) .; exec {AS_NOBODY} ./node plain.js --server.port=8080"
        ));
        let _requests = server.slow_requests(20);
        server
            .run(format!("{AS_NOBODY} ./gstop 8080"))
            .exits(0)
            .says("20 requests were dropped");
    });
}

#[test]
#[ignore = "needs root and Node"]
fn ten_thousand_requests_are_all_counted() {
    alone_on_private_host(|| {
        allow_many_files();
        let server = Server::start("exec node plain.js --server.port=8080");
        let _requests = server.slow_requests(10_000);
        hold_on(500);
        gstop("8080").exits(0).says("10000 requests were dropped");
    });
}

#[test]
#[ignore = "needs root and Node"]
fn requests_on_new_connections_that_are_cut_at_the_exit_are_all_counted() {
    on_private_host(|| {
        // gstop may hear of the exit before it hears of the connections, or after.
        for _ in 0..15 {
            let server = Server::start("exec node accepting.js --server.port=8080");
            let stopping = start_gstop("--json 8080");
            server.process.until_says("still accepting", 1);
            hold_on(50);
            let _requests = server.slow_requests(50);
            server.process.signal(Signal::SIGHUP);
            let run = stopping.finish().exits(0).says("came after the signal");
            assert_eq!(run.entry()["unanswered_requests"], 50, "{run}");
        }
    });
}

#[test]
#[ignore = "needs root, Node and wrk"]
fn under_load_the_count_is_never_0_nor_above_what_wrk_lost() {
    alone_on_private_host(|| {
        let stop = |path| {
            let server = Server::start("exec node plain.js --server.port=8080");
            stop_under_load(&server.port, path, "")
        };
        // Quick requests may all be within one tick of their last answer, and then the count is unknown.
        stop("/").assert_counts_at_least(None);

        // wrk reconnects so fast that it reuses its ports, which resets what remains of their last
        // connections. gstop then cannot tell who closed those first, and must say so.
        let lost = stop("/slow");
        lost.assert_counts_at_least(None);
        assert!(
            lost.counted
                .is_none_or(|count| count >= 50 || lost.is_partial),
            "{lost:?}"
        );

        // With this setting the host keeps those remains.
        std::fs::write("/proc/sys/net/ipv4/tcp_rfc1337", "1").unwrap();
        stop("/slow").assert_counts_at_least(Some(50));
    });
}

#[test]
#[ignore = "needs root, Node, nginx and wrk"]
fn a_graceful_stop_under_load_is_blamed_for_no_more_than_wrk_lost() {
    alone_on_private_host(|| {
        let _upstream = Started::new(bash("exec node $FIXTURES/plain.js").env("PORT", "8081"));
        for script in [
            "exec node once.js",
            "exec nginx -e stderr -p $PWD -c nginx.conf -g 'daemon off;'",
        ] {
            let server = Server::start(script);
            let lost = stop_under_load(&server.port, "/", "--any");
            lost.assert_counts_at_least(None);
        }
    });
}

#[test]
#[ignore = "needs root and Node"]
fn on_a_host_with_many_sockets_the_count_is_the_same() {
    on_private_host(|| {
        let _hogs = [(); 6].map(|()| standin("listen=127.0.0.1:0 connections=400"));
        for (script, expected) in [("plain.js", 20), ("once.js", 0)] {
            let server = Server::start(format!("exec node {script} --server.port=8080"));
            let (_idle, _requests) = (server.port.idle_connections(13), server.slow_requests(20));
            let stopping = start_gstop("--json 8080");
            stopping.until_says("sent SIGTERM", 1);
            if expected == 0 {
                server.release();
            }
            assert_eq!(
                stopping.finish().exits(0).entry()["unanswered_requests"],
                expected
            );
        }
    });
}

#[test]
#[ignore = "needs root and Node"]
fn requests_that_overflow_the_kernels_queue_or_were_never_accepted_are_never_0() {
    alone_on_private_host(|| {
        allow_many_files();
        let server = Server::start(format!(
            "cp $(command -v node gstop) .; exec {AS_NOBODY} ./node once.js --server.port=8080"
        ));
        let _requests = server.slow_requests(5000);
        // A user's queue is small, and fills while gstop does not read it.
        let stopping = Started::new(&mut shell_in(
            &server.folder,
            format!("exec {AS_NOBODY} ./gstop --json 8080"),
        ));
        stopping
            .until_says("sent SIGTERM", 1)
            .signal(Signal::SIGSTOP);
        server.process.signal(Signal::SIGKILL);
        server.process.finish();
        hold_on(500);
        stopping.signal(Signal::SIGCONT);
        let run = stopping.finish().exits(0).says("about");
        assert!(
            run.entry()["unanswered_requests"] == 5000 || run.stderr.contains("perhaps more"),
            "{run}"
        );

        let _hogs = [(); 6].map(|()| standin("listen=127.0.0.1:0 connections=400"));
        let _service = standin(server.port.served());
        let _queued = [(); 50].map(|()| server.port.request("/").unwrap());
        assert_ne!(
            gstop("--json 8080").exits(0).entry()["unanswered_requests"],
            0
        );
    });
}

#[test]
#[ignore = "needs root, nginx and wrk"]
fn a_busy_port_beside_it_does_not_hold_up_a_gstop_that_is_short_of_cpu() {
    alone_on_private_host(|| {
        let folder = Folder::new();
        folder.write(
            "nginx.conf",
            "pid pid; events {} http { access_log off; server { listen 8081; return 200; } }",
        );
        let busy = Port::claim(8081).unwrap();
        let _nginx = Started::new(&mut shell_in(
            &folder,
            "exec nginx -e stderr -p $PWD -c nginx.conf -g 'daemon off;'",
        ));
        busy.until_answering();
        let _wrk = Started::new(&mut command(
            "wrk",
            "-t 2 -c 50 -d 60s -H 'Connection: close' http://127.0.0.1:8081/",
        ));
        // The range of ports that gstop follows then has the busy one in it.
        let ports = [8080, 8082].map(|number| Port::claim(number).unwrap());
        for is_interrupted in [false, true] {
            let services = ports
                .each_ref()
                .map(|port| standin(format!("{} hang", port.served())));
            let _queued = ports[0].request("/").unwrap();
            let stopping = Started::new(&mut command("nice", format!("-n 19 {GSTOP} 8080 8082")));
            stopping.until_says("sent SIGTERM", 2);
            hold_on(2000);
            if is_interrupted {
                stopping.signal(Signal::SIGTERM);
            } else {
                services.iter().for_each(Started::release);
            }
            let run = stopping.finish();
            assert!(
                run.status.success() != is_interrupted && run.elapsed.as_secs() < 30,
                "{run}"
            );
        }
    });
}

#[test]
#[ignore = "needs root and Node"]
fn a_client_that_hangs_up_or_half_closes_makes_the_count_unknown_whatever_is_shown() {
    on_private_host(|| {
        for flags in ["-q", "-v"] {
            let server = Server::start("exec node once.js --server.port=8080");
            let mut requests = server.slow_requests(2);
            let stopping = start_gstop(format!("--json {flags} 8080"));
            server.process.until_says("draining", 1);
            drop(requests.pop());
            if flags == "-v" {
                stopping.until_says("1 request in flight", 1);
            }
            server.release();
            let run = stopping.finish().exits(0).never_says("dropped");
            assert!(run.entry()["unanswered_requests"].is_null(), "{run}");
        }

        let server = Server::start("exec python3 once.py --server.port=8080");
        let request = server.slow_requests(1).remove(0);
        request.0.shutdown(std::net::Shutdown::Write).unwrap();
        let run = gstop("--json -s HUP 8080").exits(0);
        assert!(
            request.status().is_none() && run.entry()["unanswered_requests"].is_null(),
            "{run}"
        );
    });
}

#[test]
fn sigkill_with_a_connection_open_is_never_0() {
    let port = Port::new();
    let _service = standin(format!("{} hang connections=1", port.served()));
    gstop(format!("--json -t 0.1 {port}"))
        .exits(0)
        .prints(r#""unanswered_requests":null"#);
}
