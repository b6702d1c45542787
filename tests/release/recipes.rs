//! The recipes for one host, as the docs print them.

use crate::support::*;

#[test]
#[ignore = "needs root"]
fn the_deploy_and_teardown_recipes_work() {
    on_private_host(|| {
        let folder = Folder::new();
        let shell = |script: String| {
            let script = script.replace("java -jar app.jar", "$STANDIN listen=0.0.0.0:8080");
            Started::new(bash(script).current_dir(folder.path("")))
        };
        let log = || std::fs::read_to_string(folder.path("app.log")).unwrap_or_default();
        let mut deploys = Vec::new();
        for count in 1..=2 {
            deploys.push(shell(recipe("A deploy script")));
            deploys[count - 1].finish().exits(0);
            until("the new instance", || {
                log().matches("ready").count() == count
            });
        }
        assert_eq!(log().matches("done").count(), 1);
        gstop("8080").exits(0);

        for status in [0, 7] {
            let tests = format!(
                "(until gstop -n --json 8080 | grep -q '\"listens\":true'; do sleep 0.01; done; exit {status})"
            );
            shell(recipe("A CI teardown").replace("./run-tests", &tests))
                .finish()
                .exits(status)
                .prints("stopped standin");
        }
        let _stranger = standin("listen=0.0.0.0:8080");
        shell(recipe("A CI teardown").replace("./run-tests", "true"))
            .finish()
            .exits(0)
            .says("error");
    });
}

#[test]
#[ignore = "needs root, Java and Maven"]
fn the_teardown_leaves_no_jvm_behind_in_a_thousand_rounds_on_a_loaded_machine() {
    let jar = jar("tomcat", BOOT_3);
    on_private_host(|| {
        let folder = Folder::new();
        folder.copy(&jar, "app.jar");
        let job = folder.write(
            "job.sh",
            &recipe("A CI teardown").replace("./run-tests", "false"),
        );
        let cores = std::thread::available_parallelism().unwrap().get();
        let _load = Vec::from_iter(
            (0..2 * cores).map(|_| Started::new(&mut bash("while true; do :; done"))),
        );
        for round in 0..1000 {
            let script =
                Started::new(bash(format!("exec bash {job}")).current_dir(folder.path("")));
            let job = script.finish().exits(1);
            let left = run(&mut command(
                "pgrep",
                format!("-a -r R,S,D -g {}", script.pid()),
            ))
            .stdout;
            assert!(left.is_empty(), "round {round} left {left}: {job}");
        }
    });
}

#[test]
#[ignore = "needs root, Java and Maven"]
fn the_service_script_starts_stops_restarts_and_tells_the_status() {
    let jar = jar("tomcat", BOOT_3);
    on_private_host(|| {
        let (folder, port) = (Folder::new(), Port::claim(8080).unwrap());
        folder.copy(&jar, "app.jar");
        let path = folder.write("service.sh", &recipe("A whole service script"));
        let mut calls = Vec::new();
        let mut call = |verb: &str| {
            calls.push(Started::new(&mut bash(format!("exec bash {path} {verb}"))));
            calls.last().unwrap().finish()
        };
        call("status").exits(3).prints("not running");
        call("stop").exits(0);
        call("start").exits(0);
        call("start").exits(0).prints("already");
        port.until_answering();
        call("restart").exits(0).prints("stopped java app.jar");
        call("status").exits(0).prints("java app.jar");
        port.until_answering();
        let copy = folder.write("copy/service.sh", &recipe("A whole service script"));
        for verb in ["stop", "start"] {
            run(&mut bash(format!("bash {copy} {verb}")))
                .exits(3)
                .says("runs from another folder");
        }
        assert_eq!(port.request("/").unwrap().status(), Some(200));
        call("stop").exits(0);
        assert_eq!(
            std::fs::read_to_string(folder.path("app.log"))
                .unwrap()
                .matches("hook finished")
                .count(),
            2
        );

        let stranger = standin("listen=0.0.0.0:8080");
        call("start").exits(3).says("standin");
        call("reload").exits(2).says("usage");
        stranger.assert_untouched();
    });
}

#[test]
#[ignore = "needs root"]
fn each_line_of_the_table_stops_its_service() {
    on_private_host(|| {
        let folder = Folder::new();
        std::fs::create_dir(folder.path("home")).unwrap();
        let table = RECIPES
            .split_once("| A stop script that |")
            .unwrap()
            .1
            .lines()
            .skip(2);
        let rows = Vec::from_iter(table.take_while(|row| row.starts_with('|')));
        assert!(rows.len() >= 5);
        for row in rows {
            let line = row
                .rsplit('`')
                .nth(1)
                .unwrap()
                .replace("sleep 30", "sleep 0");
            let home = folder.path("home");
            let what = |home: &str| match &line {
                line if line.contains("Application") => "com.shop.OrdersApplication".to_owned(),
                line if line.contains("Bootstrap") => {
                    format!("-Dcatalina.base={home} org.apache.catalina.startup.Bootstrap")
                }
                _ => format!("-jar {home}/app.jar"),
            };
            let declaration = if line.contains("--") {
                ""
            } else {
                "--server.port=8080"
            };
            let service = folder.start(
                "java",
                format!("{} {declaration} listen=0.0.0.0:8080", what(&home)),
            );
            let other_copy = line
                .contains("APP_HOME")
                .then(|| folder.start("java", what("/srv/other")));
            folder.write("app.pid", &service.pid().to_string());
            let shell = |deregister: &str| {
                run(bash(line.replace("./deregister", deregister))
                    .current_dir(folder.path(""))
                    .env("APP_HOME", &home))
            };
            if line.contains("deregister") {
                shell("false").exits(1);
                service.assert_untouched();
            }
            shell("true").exits(0);
            assert_eq!(
                std::fs::exists(folder.path("app.pid")).unwrap(),
                !line.contains("rm -f")
            );
            other_copy.inspect(|copy| copy.assert_untouched());
            service.assert_stopped_gracefully();
        }
    });
}

#[test]
#[ignore = "needs root, Java and Maven"]
fn each_release_replaces_the_last_whenever_its_link_is_switched() {
    let jar = jar("tomcat", BOOT_3);
    on_private_host(|| {
        let (folder, port) = (Folder::new(), Port::claim(8080).unwrap());
        let other = folder.start("java", "-jar /srv/other/app.jar");
        let mut deploys = Vec::new();
        for (version, before) in [
            ("1", ":"),
            ("2", ":"),
            ("3", "ln -sfn releases/3 $APP_HOME/current"),
        ] {
            folder.copy(&jar, &format!("orders/releases/{version}/app.jar"));
            let mut script = bash(format!(
                "{before}\n{}",
                recipe("Release folders with a current link")
            ));
            let deploy = Started::new(
                script
                    .env("APP_HOME", folder.path("orders"))
                    .env("VERSION", version),
            );
            let run = deploy.finish().exits(0);
            assert_eq!(
                run.stdout.contains("stopped java app.jar"),
                version != "1",
                "{run}"
            );
            port.until_answering();
            gstop("--list 8080").prints(format!("releases/{version}"));
            deploys.push(deploy);
        }
        other.assert_untouched();
    });
}

#[test]
#[ignore = "needs root, Java, Maven, Gradle and npm"]
fn a_later_step_of_ci_stops_what_an_earlier_one_started() {
    let (project, jar) = (project("tomcat", BOOT_3), jar("tomcat", BOOT_3));
    on_private_host(|| {
        let rows = RECIPES
            .split_once("| Tool | An early step |")
            .unwrap()
            .1
            .lines()
            .skip(2);
        let rows = Vec::from_iter(rows.take_while(|row| row.starts_with('|')));
        assert_eq!(rows.len(), 3);
        for row in rows {
            let (folder, port) = (Folder::new(), Port::claim(8080).unwrap());
            let step = |script: &str| {
                let mut shell = bash(script);
                Started::new(
                    shell
                        .current_dir(folder.path(""))
                        .env("PORT", "8080")
                        .env("GRADLE_USER_HOME", folder.path("home")),
                )
            };
            step(&format!("cp -aT {project} . && cp $FIXTURES/*.js ."))
                .finish()
                .exits(0);
            folder.write(".mvn/maven.config", "--offline");
            folder.write("package.json", r#"{"scripts": {"start": "node once.js"}}"#);
            // Stands for the task of Boot's plugin, which is of this type.
            folder.write(
                "build.gradle",
                &format!("tasks.register('bootRun', JavaExec) {{ classpath = files('{jar}') }}"),
            );
            let log = || std::fs::read_to_string(folder.path("app.log")).unwrap();

            let commands = Vec::from_iter(row.split('`').skip(1).step_by(2));
            let _started = step(commands[0]);
            port.until_answering();
            let request = port.request("/slow").unwrap();
            until("the request", || log().contains("request began"));
            let stopping = step(commands[1]);
            until("the listener to close", || port.request("/").is_err());
            folder.write("release", "");
            stopping.finish().exits(0).never_says("SIGKILL");
            assert!(request.status() == Some(200) && port.is_free(), "{row}");
            if row.contains("Gradle") {
                until("the build's end", || log().contains("BUILD FAILED"));
                assert!(log().contains("exit value 143"), "{}", log());
            }
            println!("seen: {}", log().trim().lines().last().unwrap());
        }
    });
}
