//! Real JVMs, stopped by the saved PID of whatever started them.

use std::time::Duration;

use crate::app::App;
use crate::support::*;

const BY_PID_FILE: &str = "--pidfile pid";
/// Stands for `bootRun`, which is a task of this type, and whose plugin needs a network.
const GRADLE_BUILD: &str = r#"echo "tasks.register('bootRun', JavaExec) { classpath = files('$JAR'); args '--server.port=$P' }" > build.gradle
    export GRADLE_USER_HOME=$PWD/gradle"#;

fn on_private_host_with_jars(body: impl FnOnce()) {
    let _built = [jar("tomcat", BOOT_3), jar("tomcat,launch-script", BOOT_3)];
    on_private_host(body);
}

fn is_running(pattern: &str) -> bool {
    run(&mut command("pgrep", format!("-f -r R,S,D {pattern}")))
        .status
        .success()
}

#[test]
#[ignore = "needs root, Java and Maven"]
fn spring_boot_drains_below_a_subshell_its_launch_script_and_maven() {
    on_private_host_with_jars(|| {
        for script in [
            "cd . && nohup java -jar $JAR --server.port=$P",
            &format!(
                "cp {} .; ./app.jar --server.port=$P",
                jar("tomcat,launch-script", BOOT_3)
            ),
            "cp -a $PROJECT project; mvn -o -B -f project spring-boot:run \
                -Dspring-boot.run.workingDirectory=$PWD -Dspring-boot.run.arguments=--server.port=$P",
        ] {
            let app = App::new(&format!("{script} & echo $! > pid"));
            app.drain_by(&format!("--pidfile {}", app.folder.path("pid")));
            assert!(!is_running("java"), "{script}");
        }
    });
}

#[test]
#[ignore = "needs root, Java, Maven and wrk"]
fn under_load_and_with_a_long_poll_a_pid_file_does_what_the_port_does() {
    on_private_host_with_jars(|| {
        for pick in [BY_PID_FILE, "$P"] {
            let app = App::new(
                "echo 'java -jar $JAR --server.port=$P --spring.lifecycle.timeout-per-shutdown-phase=3s' > start.sh
                sh start.sh & echo $! > pid",
            );
            let _long_poll = app.slow_requests(1);
            let _load = Started::new(&mut command(
                "wrk",
                format!("-t 1 -c 20 -d 60s http://{}/", app.port.address()),
            ));
            until("the load", || {
                succeed(&mut command("ss", "-Htn")).lines().count() > 40
            });
            // With this timeout, any wait for the long poll or for an idle connection would outlast the test.
            let run = app.run(&format!("gstop --json -t 1h {pick}")).exits(0);
            let entry = run.entry();
            let jvm = entry["processes"].as_array().unwrap().last().unwrap();
            assert_eq!(jvm["signals"][0], "SIGTERM", "{run}");
            assert!(entry["unanswered_requests"].as_u64().unwrap() >= 1, "{run}");
            assert!(app.port.is_free() && app.process.stdout().contains("hook finished"));
        }
    });
}

#[test]
#[ignore = "needs root, Java, Maven and Gradle"]
fn gradles_app_stops_and_its_daemon_stays_whether_cold_or_warm() {
    on_private_host_with_jars(|| {
        let app = App::new(&format!(
            "{GRADLE_BUILD}\ngradle --offline bootRun & echo $! > pid"
        ));
        // The daemon passes the app's output on only while the client lives.
        let requests = app.slow_requests(4);
        let stopping = app.start(&format!("gstop {BY_PID_FILE}"));
        until("the listener to close", || app.port.request("/").is_err());
        app.folder.write("release", "");
        stopping
            .finish()
            .exits(0)
            .prints("stopped java app.jar")
            .never_says("GradleDaemon");
        assert!(
            requests
                .into_iter()
                .all(|request| request.status() == Some(200))
        );
        assert!(app.port.is_free() && is_running("GradleDaemon"));

        // Below a daemon that was running, the app is no descendant of the client.
        let client = app.start("GRADLE_USER_HOME=$PWD/gradle exec gradle --offline bootRun");
        client.until_says("Started App", 1);
        app.run("gstop $P").exits(0).prints("stopped java app.jar");
        client
            .finish()
            .exits(1)
            .prints("hook finished")
            .says("BUILD FAILED");
        assert!(is_running("GradleDaemon"));
    });
}

#[test]
#[ignore = "needs root, Java and Maven"]
fn behind_a_trap_that_cannot_run_the_progress_line_gives_the_command_for_the_jvm() {
    on_private_host_with_jars(|| {
        let app = App::new(
            r#"echo 'trap "echo bye" TERM; java -jar $JAR --server.port=$P; exit' > start.sh
            bash start.sh & echo $! > pid"#,
        );
        let stopping = app.start(&format!("gstop {BY_PID_FILE}"));
        stopping.until_says("is in charge while it runs", 1);
        assert_eq!(app.port.request("/").unwrap().status(), Some(200));
        let advice = stopping.stderr().rsplit('`').nth(1).unwrap().to_owned();
        app.run(&advice).exits(0).prints("stopped java app.jar");
        stopping.finish().exits(0).never_says("warning");
        assert!(app.process.stdout().contains("hook finished\nbye"));
    });
}

#[test]
#[ignore = "needs root and Tomcat"]
fn tomcat_finishes_a_request_below_a_script_with_and_without_a_trap() {
    on_private_host(|| {
        for (trap, signalled) in [("", 2), ("trap 'bin/shutdown.sh; wait' TERM", 1)] {
            let (folder, port) = (Folder::new(), Port::claim(8080).unwrap());
            let shell = |script: &str| Started::new(bash(script).current_dir(folder.path("base")));
            succeed(&mut command(
                "tomcat10-instance-create",
                format!("-p 8080 -c 8090 {}", folder.path("base")),
            ));
            folder.write(
                "base/webapps/ROOT/index.jsp",
                r#"<% System.out.println("request began"); Thread.sleep(1000); %>done"#,
            );
            folder.write(
                "base/start.sh",
                &format!(
                    "{trap}\nCATALINA_BASE=$PWD /usr/share/tomcat10/bin/catalina.sh run &\nwait"
                ),
            );
            let script = shell("bash start.sh & echo $! > pid");
            port.until_answering();
            let request = port.request("/").unwrap();
            script.until_says("request began", 2);
            let run = shell(&format!("gstop --json -t 1h {BY_PID_FILE}"))
                .finish()
                .exits(0);
            assert!(
                request
                    .answer(Duration::from_secs(1))
                    .unwrap()
                    .ends_with("done")
            );
            assert!(
                run.signalled().len() == signalled && !is_running("java"),
                "{run}"
            );
        }
    });
}
