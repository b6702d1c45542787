//! A real Spring Boot app, on each of its servers and started in each common way.

use std::process::Command;

use crate::app::{App, REFUSED};
use crate::support::*;

/// gstop as `cargo install` builds it.
fn installed_gstop() -> String {
    let root = format!("{}/installed", env!("CARGO_TARGET_TMPDIR"));
    succeed(Command::new(env!("CARGO")).args([
        "install", "--locked", "--force", "--path", ROOT, "--root", &root,
    ]));
    format!("{root}/bin/gstop")
}

fn loses_no_request(server: &str, boot: &str, name: &str, newcomer: &str) {
    let script = format!("exec java -jar {} --server.port=$P", jar(server, boot));
    let app = App::new(&script);
    assert!(
        app.process
            .stdout()
            .contains(&format!("{name} started on port"))
            && app.process.stdout().contains(boot)
    );
    app.drain_answering(&app.port.to_string(), newcomer);

    // The control: the same requests are lost when the app is given no time.
    let app = App::new(&script);
    let requests = app.slow_requests(50);
    gstop(format!("--timeout 0 {}", app.port))
        .exits(0)
        .says("SIGKILL")
        .says("50 requests were dropped")
        .says("raise --timeout");
    app.folder.write("release", "");
    assert!(
        requests
            .into_iter()
            .all(|request| request.status() != Some(200))
    );
    assert!(!app.process.stdout().contains("hook finished"));
}

#[test]
#[ignore = "needs Java and Maven"]
fn tomcat() {
    loses_no_request("tomcat", BOOT_3, "Tomcat", REFUSED);
}

#[test]
#[ignore = "needs Java and Maven"]
fn jetty() {
    loses_no_request("jetty", BOOT_3, "Jetty", REFUSED);
}

#[test]
#[ignore = "needs Java and Maven"]
fn reactor_netty() {
    loses_no_request("netty", BOOT_3, "Netty", REFUSED);
}

#[test]
#[ignore = "needs Java and Maven"]
fn undertow() {
    loses_no_request(
        "undertow",
        BOOT_3,
        "Undertow",
        "HTTP/1.1 503 Service Unavailable",
    );
}

#[test]
#[ignore = "needs Java and Maven"]
fn tomcat_on_boot_4() {
    loses_no_request("tomcat", BOOT_4, "Tomcat", REFUSED);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_deploy_script_restarts_the_app_with_the_installed_gstop() {
    let app = App::new(&format!(
        "set -e
        nohup java -jar $JAR --server.port=$P &
        until [ -e deploy ]; do sleep 0.05; done
        {} $P
        nohup java -jar $JAR --server.port=$P &",
        installed_gstop()
    ));
    let request = app.slow_requests(1).remove(0);
    app.folder.write("deploy", "");
    app.process.until_says("Commencing graceful shutdown", 1);
    app.folder.write("release", "");
    assert_eq!(request.status(), Some(200));
    let log = app.process.finish().exits(0).stdout;
    assert!(log.find("hook finished").unwrap() < log.find("stopped java app.jar").unwrap());
    app.process.until_says("Started App", 2);
    assert_eq!(app.port.request("/").unwrap().status(), Some(200));
}

#[test]
#[ignore = "needs Java and Maven"]
fn sigint_with_and_without_nohup() {
    App::new("exec java -jar $JAR --server.port=$P")
        .drain("-s INT")
        .says("sent SIGINT");
    App::new("nohup java -jar $JAR --server.port=$P &")
        .drain("-s INT")
        .says("ignores SIGINT; sent SIGTERM instead");
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_blue_and_a_green_copy_with_their_ports_in_application_yml_are_stopped_by_name() {
    let [blue, green] =
        [(); 2].map(|()| App::new("echo server.port: $P > application.yml; exec java -jar $JAR"));
    assert_eq!(
        gstop(&blue.port).exits(3).advice(),
        format!("gstop --name app.jar {}", blue.port)
    );
    blue.drain("--name app.jar").prints("stopped java app.jar");
    green.drain("--any");
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_management_port_is_not_the_services_port() {
    let management = Port::new();
    let app = App::new(&format!(
        "exec java -jar $JAR --server.port=$P --management.server.port={management}"
    ));
    gstop(&management).exits(3).says("--any");
    app.drain(&management.to_string());
    assert!(management.is_free());
}

#[test]
#[ignore = "needs Java and Maven"]
fn under_maven_only_the_app_is_signalled() {
    let app = App::new(
        "cp -a $PROJECT project; exec mvn -B -f project spring-boot:run \
        -Dspring-boot.run.workingDirectory=$PWD -Dspring-boot.run.arguments=--server.port=$P",
    );
    assert_eq!(
        app.drain("")
            .prints("stopped java App")
            .stdout
            .lines()
            .count(),
        1
    );
    app.process.finish().prints("BUILD");
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_hung_pre_destroy_is_named() {
    let app = App::new("exec java -jar $JAR --server.port=$P --hold=destroy");
    let run = gstop(format!("-t 6 {}", app.port))
        .exits(0)
        .says("\"SpringApplicationShutdownHook\" was in the destroy method shop.App.closeLedger");
    println!("{}", run.says("at shop.App.awaitFile").stderr);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_timeout_shorter_than_a_request_is_explained() {
    let app = App::new("exec java -jar $JAR --server.port=$P");
    let _request = app.slow_requests(1);
    println!(
        "{}",
        gstop(format!("-t 6 {}", app.port))
            .exits(0)
            .says("was waiting for requests")
            .says("1 request in flight")
            .stderr
    );
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_dump_without_a_kill_shows_the_stuck_requests_and_who_holds_their_lock() {
    let app = App::new("exec java -jar $JAR --server.port=$P");
    let requests = [(); 4].map(|()| app.port.request("/ledger").unwrap());
    app.process.until_says("request began", 4);
    let run = gstop(format!(
        "--no-kill -t 4 --dump {} {}",
        app.folder.path("dumps"),
        app.port
    ))
    .exits(3);
    let run = run
        .says("and 2 more were in the application's code")
        .says("held the ReentrantLock")
        .says("at shop.App.awaitFile");
    println!("{}", run.says("the whole dump is in").stderr);
    app.folder.write("release", "");
    assert_eq!(requests.map(Request::status), [Some(200); 4]);
}
