//! What gstop says beside what the clients got, for each way of reaching the app.
//!
//! docs/spring-boot.md has the table.

use std::io::{Read, Write};
use std::thread;

use crate::app::App;
use crate::support::*;

const REQUESTS: u64 = 5;
const TLS: &str = "--server.ssl.key-store=keys.p12 --server.ssl.key-store-password=secret";
const HTTP2: &str = "--server.http2.enabled=true";

fn start(shutdown: &str, options: &str) -> App {
    App::new(&format!(
        "keytool -genkeypair -keyalg EC -keystore keys.p12 -storepass secret -dname CN=localhost
        exec java -jar $JAR --server.port=$P --server.shutdown={shutdown} {options}"
    ))
}

/// Stops the app with requests in flight to `address`. Returns how many were lost, and gstop's count.
fn stop(app: &App, shutdown: &str, address: &str, curl: &str) -> (u64, Option<u64>) {
    let urls = format!("'{address}/ledger?[1-{REQUESTS}]'");
    let clients = Started::new(&mut command(
        "curl",
        format!("-sk --noproxy '*' -Z {curl} -w ' status %{{http_code}}\n' {urls}"),
    ));
    app.process.until_says("request began", REQUESTS as usize);
    hold_on(100);
    let stopping = start_gstop(format!("--json {}", app.port));
    if shutdown == "graceful" {
        app.process.until_says("Commencing graceful shutdown", 1);
        app.folder.write("release", "");
    }
    let run = stopping.finish().exits(0);
    let counted = run.entry()["unanswered_requests"].as_u64();
    assert_eq!(run.stderr.contains("dropped"), counted > Some(0), "{run}");
    (
        REQUESTS - clients.finish().stdout.matches("status 200").count() as u64,
        counted,
    )
}

#[test]
#[ignore = "needs Java, Maven and curl"]
fn under_tls_and_http2_a_loss_is_the_number_or_null_and_never_0() {
    for (name, options, scheme, curl) in [
        ("HTTP/1", String::new(), "http", "--parallel-immediate"),
        ("TLS", TLS.to_owned(), "https", "--parallel-immediate"),
        ("HTTP/2", format!("{TLS} {HTTP2}"), "https", "--http2"),
    ] {
        for (shutdown, expected) in [("graceful", 0), ("immediate", REQUESTS)] {
            let app = start(shutdown, &options);
            let (lost, counted) = stop(
                &app,
                shutdown,
                &format!("{scheme}://{}", app.port.address()),
                curl,
            );
            println!("{name}, {shutdown}: the clients lost {lost}, and gstop says {counted:?}");
            assert!(
                lost == expected
                    && (counted == Some(lost) || (scheme == "https" && counted.is_none()))
            );
        }
    }
}

#[test]
#[ignore = "needs Java, Maven, curl and nginx"]
fn behind_nginx_the_count_is_the_clients_own() {
    for (shutdown, expected) in [("graceful", 0), ("immediate", REQUESTS)] {
        let (front, app) = (Port::new(), start(shutdown, ""));
        let settings = format!(
            "pid pid; events {{}} http {{ access_log off; upstream app {{ server {}; keepalive 8; }}
            server {{ listen {}; location / {{ proxy_http_version 1.1; proxy_set_header Connection ''; proxy_pass http://app; }} }} }}",
            app.port.address(),
            front.address()
        );
        app.folder.write("nginx.conf", &settings);
        let _nginx = Started::new(
            bash("exec nginx -e stderr -p $PWD -c nginx.conf -g 'daemon off;'")
                .current_dir(app.folder.path("")),
        );
        front.until_answering();
        let outcome = stop(
            &app,
            shutdown,
            &format!("http://{}", front.address()),
            "--parallel-immediate",
        );
        assert_eq!(outcome, (expected, Some(expected)), "{shutdown}");
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn keep_alive_requests_that_come_after_the_signal_are_counted_with_their_own_cure() {
    let app = App::new("exec java -jar $JAR --server.port=$P");
    let (mut connections, _slow) = (app.port.idle_connections(60), app.slow_requests(1));
    let stopping = start_gstop(format!("--json {}", app.port));
    app.process.until_says("Commencing graceful shutdown", 1);
    until("the listener to close", || app.port.is_free());
    hold_on(100);
    let lost = thread::scope(|scope| {
        let clients = Vec::from_iter(connections[..23].iter_mut().map(|connection| {
            scope.spawn(|| {
                connection
                    .write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n")
                    .unwrap();
                connection.read(&mut [0; 4096]).unwrap_or(0) == 0
            })
        }));
        hold_on(200);
        app.folder.write("release", "");
        clients
            .into_iter()
            .filter_map(|client| client.join().unwrap().then_some(()))
            .count()
    });
    println!("keep-alive, graceful: the clients lost {lost}");
    let run = stopping
        .finish()
        .exits(0)
        .says("load balancer")
        .never_says("Spring Boot");
    assert_eq!(run.entry()["unanswered_requests"], lost);
}

#[test]
#[ignore = "needs Java and Maven"]
fn refused_uploads_and_clients_that_hang_up_are_not_blamed_on_the_app_as_a_fact() {
    let app = App::new("exec java -jar $JAR --server.port=$P");
    let _uploads = [(); 5].map(|()| {
        let mut upload = app.port.idle_connections(1).remove(0);
        upload
            .write_all(b"POST /nowhere HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n")
            .unwrap();
        assert!(upload.read(&mut [0; 4096]).unwrap() > 0);
        hold_on(50);
        upload.write_all(b"more of the body").unwrap();
        upload
    });
    let impatient = app.slow_requests(5);
    let stopping = start_gstop(&app.port);
    app.process.until_says("Commencing graceful shutdown", 1);
    drop(impatient);
    app.folder.write("release", "");
    let run = stopping.finish().exits(0);
    println!("{}", run.stderr);
    assert!(
        !run.stderr.contains("dropped")
            || (run.stderr.contains("about") && run.stderr.contains("if this is")),
        "{run}"
    );
}
