//! The count of unanswered requests on Spring Boot, against what the clients got.

use crate::app::App;
use crate::support::*;

/// Stops the app with 20 requests in flight beside 13 idle connections, and checks the count.
fn stop_and_count(app: &App, path: &str) -> Run {
    let _idle = app.port.idle_connections(13);
    let requests = app.port.requests_in_flight(&app.process, path, 20);
    let run = gstop(format!("-q --json {}", app.port)).exits(0);
    let lost = requests
        .into_iter()
        .map(Request::status)
        .filter(Option::is_none)
        .count();
    println!("{path}: the clients lost {lost}: {}", run.stderr);
    let counted = run.entry()["unanswered_requests"].as_u64();
    assert_eq!(counted.unwrap_or(0), lost as u64, "{run}");
    run
}

#[test]
#[ignore = "needs Java and Maven"]
fn each_server_with_an_immediate_shutdown() {
    let mut warnings = 0;
    for (server, boot) in [
        ("tomcat", BOOT_3),
        ("tomcat", BOOT_4),
        ("jetty", BOOT_3),
        ("netty", BOOT_3),
        ("undertow", BOOT_3),
    ] {
        println!("{server} {boot}");
        let app = App::new(&format!(
            "exec java -jar {} --server.port=$P --server.shutdown=immediate",
            jar(server, boot)
        ));
        let run = stop_and_count(&app, "/slow");
        assert!(
            run.stderr.is_empty() || run.stderr.contains("server.shutdown=graceful"),
            "{run}"
        );
        warnings += run.stderr.lines().count();
    }
    assert!(warnings > 0);
}

#[test]
#[ignore = "needs Java and Maven"]
fn tomcat_with_an_immediate_shutdown_over_ipv6() {
    let mut app = App::new("exec java -jar $JAR --server.port=$P --server.shutdown=immediate");
    app.port.client_side = "::1".parse().unwrap();
    stop_and_count(&app, "/ledger")
        .says("20 requests")
        .says("server.shutdown=graceful");
}

#[test]
#[ignore = "needs Java, Maven and wrk"]
fn under_load_the_count_is_never_above_what_wrk_lost() {
    let graceful = App::new("exec java -jar $JAR --server.port=$P");
    let lost = stop_under_load(&graceful.port, "/", "");
    lost.assert_counts_at_least(None);
    let immediate = App::new("exec java -jar $JAR --server.port=$P --server.shutdown=immediate");
    let lost = stop_under_load(&immediate.port, "/ledger", "");
    lost.assert_counts_at_least(Some(1));
}
