//! An app that is starting, draining or closing is never "nothing runs", wherever its port is set.

use crate::app::App;
use crate::support::*;

macro_rules! sources {
    ($($name:ident: $script:expr, $flags:expr;)*) => {$(
        #[test]
        #[ignore = "needs Java and Maven"]
        fn $name() {
            is_found_in_every_state($script, $flags);
        }
    )*};
}

sources! {
    argument: "exec java -jar $JAR --server.port=$P", "";
    application_json: r#"SPRING_APPLICATION_JSON="{\"server\":{\"port\":$P}}" exec java -Dserver.port=1 -jar $JAR"#, "";
    java_options: "_JAVA_OPTIONS=-Dserver.port=$P exec java -Dserver.port=1 -jar $JAR", "";
    property: "exec java -Dserver.PORT=$P -jar $JAR", "";
    jdk_java_options: "JDK_JAVA_OPTIONS=-Dserver.port=$P exec java -jar $JAR", "";
    java_tool_options: "JAVA_TOOL_OPTIONS+=' '-Dserver.port=$P exec java -jar $JAR", "";
    variable: "SERVER_PORT=$P exec java -jar $JAR", "";
    variable_in_lower_case_beside_jmx: "server_port=$P exec java -Dcom.sun.management.jmxremote -jar $JAR", "";
    application_yml: "echo server.port: $P > application.yml; cp $JAR app$P.jar; exec java -jar app$P.jar", "--name app$P.jar";
    jpackage: "mkdir in && cp $JAR in && jpackage -t app-image -n Shop -i in --main-jar app.jar \
        --runtime-image $(dirname $(dirname $(readlink -f $(command -v java)))) && SERVER_PORT=$P exec Shop/bin/Shop", "";
    maven: "cp -a $PROJECT project; exec mvn -B -f project spring-boot:run -Dspring-boot.run.workingDirectory=$PWD \
        -Dspring-boot.run.arguments=--server.port=$P", "";
}

fn is_found_in_every_state(script: &str, flags: &str) {
    let stop = |app: &App, more: &str| {
        Started::new(bash(format!("exec gstop {flags} {more} $P")).env("P", app.port.to_string()))
    };

    let app = App::launch(&format!("export HOLD=start; {script}"));
    app.process.until_says("holding", 1);
    let stopping = stop(&app, "");
    stopping.until_says(" (PID ", 1);
    app.folder.write("go", "");
    stopping
        .finish()
        .exits(0)
        .prints("stopped ")
        .never_says("warning");
    app.process.finish().prints("hook finished");

    let app = App::new(&format!("export HOLD=destroy; {script}"));
    let request = app.slow_requests(1).remove(0);
    stop(&app, "--no-kill -t 0").finish().exits(3);
    until("the listener to close", || app.port.request("/").is_err());
    stop(&app, "--no-kill -t 0.5")
        .finish()
        .exits(3)
        .says("already draining");
    app.folder.write("release", "");
    assert_eq!(request.status(), Some(200));

    app.process.until_says("holding", 1);
    let stopping = stop(&app, "");
    stopping.until_says(" (PID ", 1);
    assert!(stopping.is_running());
    app.folder.write("go", "");
    stopping.finish().exits(0).prints("stopped ");
    assert!(app.process.stdout().contains("hook finished"));
}

#[test]
#[ignore = "needs Java and Maven"]
fn maven_is_waited_for_until_its_app_appears() {
    let app = App::launch(
        "cp -a $PROJECT project; mvn -B -f project spring-boot:run -Dspring-boot.run.arguments=--server.port=$P & sleep 1
        gstop $P && wait",
    );
    app.process
        .finish()
        .prints("stopped java App")
        .says("for java Launcher");
}

#[test]
#[ignore = "needs Java and Maven"]
fn of_two_deploys_in_a_row_the_second_serves() {
    let app = App::new(
        r#"echo 'set -e; gstop --if-running $P; SERVER_PORT=$P nohup java -jar $JAR > $1 &' > deploy.sh
        bash deploy.sh old.log && bash deploy.sh new.log && tail -F new.log"#,
    );
    assert!(
        std::fs::read_to_string(app.folder.path("old.log"))
            .unwrap()
            .contains("hook finished")
    );
    assert_eq!(app.port.request("/").unwrap().status(), Some(200));
}

#[test]
#[ignore = "needs root, Java and Maven"]
fn a_queue_consumer_stops_by_name_and_what_only_mentions_its_jar_lives() {
    let jar = jar("tomcat", BOOT_3);
    on_private_host(|| {
        let consumer = App::new(
            "exec java -jar $JAR --spring.main.web-application-type=none --spring.main.keep-alive=true",
        );
        let other = App::new(
            "exec java -cp $JAR org.springframework.boot.loader.launch.JarLauncher --server.port=$P",
        );
        let tail = Started::new(&mut command("tail", format!("-c 0 -f {jar}")));
        assert_eq!(
            gstop("--json --name app.jar").exits(0).signalled(),
            [consumer.process.pid()]
        );
        assert!(
            consumer.process.stdout().contains("hook finished")
                && other.process.is_running()
                && tail.is_running()
        );
    });
}
