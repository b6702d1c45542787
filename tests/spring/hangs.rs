//! Requests that hang on a dead database, which Spring gives up on long before the timeout.

use crate::app::App;
use crate::support::*;

/// Stops the app with three such requests, and checks that gstop shows the line that they hang in.
fn stop_with_stuck_requests(app: &App, flags: &str) -> Run {
    let requests = app.port.requests_in_flight(&app.process, "/orders", 3);
    let run = gstop(format!("{flags} {}", app.port)).exits(0);
    println!("{}", run.stderr);
    assert!(
        requests
            .into_iter()
            .all(|request| request.status() != Some(200))
    );
    assert!(!app.process.output().contains("Full thread dump"));
    run.says("about 3 requests were dropped")
        .says("and 2 more were in the application's code")
        .says("at shop.App.askDatabase(App.java:")
        .never_says("raise")
}

#[test]
#[ignore = "needs Java and Maven"]
fn with_all_defaults_the_line_is_shown() {
    let app = App::new("exec java -jar $JAR --server.port=$P");
    stop_with_stuck_requests(&app, "").says("25s into the stop");
}

#[test]
#[ignore = "needs Maven, and JDK 21 or later"]
fn on_virtual_threads_too() {
    let javas = Vec::from_iter(javas().into_iter().filter(|java| major_version(java) >= 21));
    assert!(!javas.is_empty(), "no JDK has virtual threads");
    for java in javas {
        let options = "--spring.threads.virtual.enabled=true --spring.lifecycle.timeout-per-shutdown-phase=8s";
        let app = App::new(&format!("exec {java} -jar $JAR --server.port=$P {options}"));
        let dumps = app.folder.path("dumps");
        stop_with_stuck_requests(&app, &format!("--dump {dumps}"))
            .says("VirtualThread")
            .says("the whole dump is in");
        let left = format!(
            "cat {dumps}/*; find /tmp -maxdepth 1 -name '.gstop_pid{}_*'",
            app.process.pid()
        );
        run(&mut bash(left))
            .exits(0)
            .prints("askDatabase")
            .never_says(".gstop_pid");
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_hung_app_is_examined_without_a_stop() {
    let app = App::new("exec java -jar $JAR --server.port=$P");
    let _requests = app.port.requests_in_flight(&app.process, "/orders", 3);
    let waited = gstop(format!("--json -s 0 -t 6 {}", app.port)).exits(3);
    assert!(waited.signalled().is_empty());
    let flags = format!("--signal 0 -t 1 --dump {}", app.folder.path("dumps"));
    gstop(format!("{flags} {}", app.port))
        .exits(3)
        .says("at shop.App.askDatabase");
    assert_eq!(app.port.request("/").unwrap().status(), Some(200));
    gstop(format!("-s KILL {}", app.port)).exits(0);
    let _ = std::fs::remove_file(format!("/tmp/.java_pid{}", app.process.pid()));
}
