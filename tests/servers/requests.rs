//! The count of unanswered requests, against what the clients got.

use crate::support::*;
use crate::{AS_NOBODY, Server};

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
                .says("20 requests went unanswered");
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
            .says("20 requests went unanswered");
    });
}

#[test]
#[ignore = "needs root and Node"]
fn ten_thousand_requests_are_all_counted() {
    on_private_host(|| {
        allow_many_files();
        let server = Server::start("exec node plain.js --server.port=8080");
        let _requests = server.slow_requests(10_000);
        hold_on(500);
        gstop("8080")
            .exits(0)
            .says("10000 requests went unanswered");
    });
}

#[test]
#[ignore = "needs root, Node and wrk"]
fn under_load_the_count_is_never_above_what_wrk_lost() {
    on_private_host(|| {
        for path in ["/", "/slow"] {
            let server = Server::start("exec node plain.js --server.port=8080");
            let lost = stop_under_load(&server.port, path, "");
            assert!(
                lost.counted <= lost.by_wrk && (path == "/" || lost.counted == 50),
                "{lost:?}"
            );
        }
    });
}

#[test]
#[ignore = "needs root, Node, nginx and wrk"]
fn a_graceful_stop_under_load_raises_no_alarm() {
    on_private_host(|| {
        let _upstream = Started::new(bash("exec node $FIXTURES/plain.js").env("PORT", "8081"));
        for script in [
            "exec node once.js",
            "exec nginx -e stderr -p $PWD -c nginx.conf -g 'daemon off;'",
        ] {
            let server = Server::start(script);
            assert_eq!(
                stop_under_load(&server.port, "/", "--any").counted,
                0,
                "{script}"
            );
        }
    });
}

#[test]
#[ignore = "needs root and Node"]
fn on_a_host_with_many_sockets_the_count_is_the_same() {
    on_private_host(|| {
        let _hogs = [(); 6].map(|()| standin("listen=127.0.0.1:0 connections=400"));
        for (script, expected) in [
            ("plain.js", "20 requests went unanswered"),
            ("once.js", "20 requests in flight got an answer"),
        ] {
            let server = Server::start(format!("exec node {script} --server.port=8080"));
            let (_idle, _requests) = (server.port.idle_connections(13), server.slow_requests(20));
            // There a request counts only if the kernel's clock has ticked since it came.
            hold_on(100);
            let stopping = start_gstop("8080");
            stopping.until_says("sent SIGTERM", 1);
            hold_on(100);
            server.release();
            stopping.finish().exits(0).says(expected);
        }
    });
}
