//! A real Spring Boot app, on each of its servers and started in each common way.

use std::collections::BTreeSet;

use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use crate::support::*;

const BOOT_3: &str = "3.5.16";
const BOOT_4: &str = "4.2.0";
const REFUSED: &str = "connection refused";

/// The folder of the built project.
fn project(server: &str, boot: &str) -> String {
    static BUILT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let folder = format!("{}/app-{server}-{boot}", env!("CARGO_TARGET_TMPDIR"));
    // One build at a time, since Maven's local repository has no locks.
    let mut built = BUILT
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner());
    if built.insert(folder.clone()) {
        succeed(&mut command(
            "cp",
            format!("-RTu {ROOT}/tests/spring/app {folder}"),
        ));
        succeed(
            command(
                "mvn",
                format!("-B -q package -P{server} -Dboot.version={boot}"),
            )
            .current_dir(&folder),
        );
    }
    folder
}

fn jar(server: &str, boot: &str) -> String {
    format!("{}/target/app.jar", project(server, boot))
}

/// gstop as `cargo install` builds it.
fn installed_gstop() -> String {
    let root = format!("{}/installed", env!("CARGO_TARGET_TMPDIR"));
    succeed(Command::new(env!("CARGO")).args([
        "install", "--locked", "--force", "--path", ROOT, "--root", &root,
    ]));
    format!("{root}/bin/gstop")
}

struct App {
    process: Started,
    folder: Folder,
    port: Port,
}

impl App {
    /// `script` finds the port in `$P`, and the Boot 3 Tomcat jar in `$JAR`.
    fn start(script: &str, prepare: impl FnOnce(&Folder, &Port)) -> Self {
        let (folder, port) = (Folder::new(), Port::new());
        prepare(&folder, &port);
        let mut shell = bash(script);
        shell
            .current_dir(folder.path(""))
            .env("P", port.to_string())
            .env("JAR", jar("tomcat", BOOT_3));
        let process =
            Started::new(shell.env("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -Xmx200m"));
        process.until_says("Started App", 1);
        Self {
            process,
            folder,
            port,
        }
    }

    fn new(script: &str) -> Self {
        Self::start(script, |_, _| {})
    }

    fn slow_requests(&self, count: usize) -> Vec<Request> {
        let requests = (0..count)
            .map(|_| self.port.request("/slow").unwrap())
            .collect();
        self.process.until_says("request began", count);
        requests
    }

    fn drain(&self, flags: &str) -> Run {
        self.drain_answering(flags, REFUSED)
    }

    /// Stops the app with 50 requests in flight, and checks that a new request gets `newcomer` meanwhile.
    fn drain_answering(&self, flags: &str, newcomer: &str) -> Run {
        let requests = self.slow_requests(50);
        let stopping = start_gstop(format!("{flags} {}", self.port));
        self.process.until_says("Commencing graceful shutdown", 1);
        // A request that arrives just as the server turns away may get anything, so this waits that out.
        until(format!("a new request to get {newcomer}"), || {
            match self
                .port
                .request("/")
                .and_then(|request| request.answer(Duration::from_secs(2)))
            {
                Ok(answer) => answer.starts_with(newcomer),
                Err(error) => error.kind().to_string() == newcomer,
            }
        });
        assert!(stopping.is_running(), "{}", stopping.output());
        self.folder.write("release", "");
        let run = stopping.finish().exits(0).never_says("SIGKILL");
        assert!(
            self.port.is_free() && self.process.stdout().contains("hook finished"),
            "{}",
            self.process.output()
        );
        assert_eq!(
            requests
                .into_iter()
                .map(Request::status)
                .collect::<Vec<_>>(),
            [Some(200); 50]
        );
        run
    }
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
    app.drain_answering("", newcomer);

    // The control: the same requests are lost when the app is given no time.
    let app = App::new(&script);
    let requests = app.slow_requests(50);
    gstop(format!("--timeout 0 {}", app.port))
        .exits(0)
        .says("SIGKILL");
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
fn a_port_from_a_property_or_the_environment() {
    App::new("exec java -Dserver.port=$P -jar $JAR")
        .drain("--json")
        .prints(r#""matched_by":"property""#);
    App::new("SERVER_PORT=$P exec java -jar $JAR")
        .drain("--json")
        .prints(r#""matched_by":"environment""#);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_port_from_application_yml_needs_any() {
    let app = App::start("exec java -jar $JAR", |folder, port| {
        _ = folder.write("application.yml", &format!("server:\n  port: {port}\n"))
    });
    gstop(&app.port)
        .exits(3)
        .says("java app.jar")
        .says(format!("gstop --any {}", app.port));
    app.drain("--any").prints("stopped java app.jar");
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
    let pom = format!("{}/pom.xml", project("tomcat", BOOT_3));
    let app = App::new(&format!(
        "exec mvn -B -f {pom} spring-boot:run -Dspring-boot.run.workingDirectory=$PWD -Dspring-boot.run.arguments=--server.port=$P"
    ));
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
    let app = App::new("exec java -jar $JAR --server.port=$P --hang=true");
    let run = gstop(format!("-t 6 {}", app.port))
        .exits(0)
        .says("\"SpringApplicationShutdownHook\" was in the destroy method shop.App.closeLedger");
    println!("{}", run.says("at shop.App.awaitAuditor").stderr);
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
            .says("1 connection open")
            .stderr
    );
}
