//! What Spring gives up on long before the timeout. The report should make the dump needless.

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
        .says("Spring had waited for them")
}

#[test]
#[ignore = "needs Java and Maven"]
fn with_all_defaults_the_line_is_shown() {
    let app = App::new("exec java -jar $JAR --server.port=$P");
    stop_with_stuck_requests(&app, "").says("was doing after 25s");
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
        .says("at shop.App.askDatabase")
        .never_says("stuck");
    assert_eq!(app.port.request("/").unwrap().status(), Some(200));
    gstop(format!("-s KILL {}", app.port)).exits(0);
    let _ = std::fs::remove_file(format!("/tmp/.java_pid{}", app.process.pid()));
}

fn troubled(trouble: &str, phase: u32) -> App {
    App::new(&format!(
        "TROUBLE={trouble} exec java -Xmx64m -jar $JAR --server.port=$P --spring.lifecycle.timeout-per-shutdown-phase={phase}s"
    ))
}

fn stop(app: &App, flags: &str) -> Run {
    let run = gstop(format!("{flags} {}", app.port)).exits(0);
    run.stderr.lines().for_each(|line| println!("seen: {line}"));
    run
}

#[test]
#[ignore = "needs root, Java, Maven and PostgreSQL"]
fn before_a_frozen_postgresql_the_pool_is_named_even_under_quiet() {
    let _built = jar("tomcat", BOOT_3);
    on_private_host(|| {
        let app = troubled("pool", 8);
        let database = app.start(
            "PATH=$(echo /usr/lib/postgresql/*/bin):$PATH LC_ALL=C exec setpriv --reuid nobody --regid nogroup --clear-groups \
            sh -c \"initdb -N -D data && exec postgres -D data -k ''\"",
        );
        database.until_says("ready to accept", 1);
        assert_eq!(app.port.request("/stock").unwrap().status(), Some(200));
        app.run(&format!("kill -STOP {0} $(pgrep -P {0})", database.pid()))
            .exits(0);
        let _requests = [(); 40].map(|()| app.port.request("/stock").unwrap());
        app.process.until_says("request began", 41);
        stop(&app, "-q")
            .says("40 requests were dropped")
            .says("Spring had waited")
            .says("HikariPool.getConnection")
            .says("org.postgresql")
            .says("shop.Troubles.stock");
    });
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_deadlock_is_called_one_and_each_of_its_threads_is_shown_once() {
    let app = troubled("deadlock", 8);
    let _requests = [0, 1].map(|from| app.port.request(&format!("/transfer?from={from}")).unwrap());
    app.process.until_says("request began", 2);
    let run = stop(&app, "").never_says("raise");
    for text in [
        "was in a deadlock",
        "thread \"",
        "at shop.Troubles.transfer",
    ] {
        assert_eq!(run.stderr.matches(text).count(), 2, "{run}");
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_scheduled_job_that_spring_gives_up_on_is_shown_but_not_under_quiet() {
    let [app, quiet] = [(); 2].map(|()| troubled("job", 17));
    let stopping = start_gstop(format!("-q {}", quiet.port));
    stop(&app, "")
        .says("was doing after 15s")
        .says("at shop.Troubles.sendInvoices")
        .never_says("dropped");
    assert_eq!(stopping.finish().exits(0).stderr, "");
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_full_heap_gets_the_facts_and_no_cure() {
    let app = troubled("heap", 30);
    let _requests = app.port.requests_in_flight(&app.process, "/orders", 3);
    let _leak = app.port.request("/leak").unwrap();
    app.process.until_says("heap is full", 1);
    stop(&app, "-t 12").says("were dropped").never_says("raise");
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_healthy_slow_drain_stays_quiet() {
    let app = App::new("exec java -jar $JAR --server.port=$P");
    let request = app.slow_requests(1).remove(0);
    let stopping = start_gstop(format!("--json {}", app.port));
    until("the first dump", || {
        std::fs::exists(format!("/tmp/.java_pid{}", app.process.pid())).unwrap()
    });
    app.folder.write("release", "");
    stopping
        .finish()
        .exits(0)
        .prints("SIGQUIT")
        .never_says("warning");
    assert_eq!(request.status(), Some(200));
}
