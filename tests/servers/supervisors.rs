//! Under each supervisor, the command that gstop suggests really stops the service.

use crate::support::*;
use crate::{AS_NOBODY, Server, fixtures, shell_in};

/// Runs the command that gstop suggested, and checks that the service then stays away.
fn assert_advice_works(refusal: Run) {
    println!("seen: {}", refusal.stderr.lines().last().unwrap());
    run(&mut bash(refusal.advice())).exits(0);
    until("the service to go", || {
        gstop("-n 8080").status.code() == Some(1)
    });
    gstop("--if-running --settle 2 8080")
        .exits(0)
        .says("nothing runs");
}

#[test]
#[ignore = "needs root, Node and supervisord"]
fn supervisord() {
    on_private_host(|| {
        for (option, program, flags) in [
            ("-c $PWD/my.conf", "node plain.js", ""),
            (
                "--config $PWD/my.conf",
                "sh -c 'node plain.js; exit'",
                "--any",
            ),
            (
                "-c $PWD/my.conf",
                "uv run --offline --no-project node plain.js",
                "--any",
            ),
            ("-c my.conf", "node plain.js", "--any"),
        ] {
            let folder = fixtures();
            let (socket, home) = (folder.path("socket"), folder.path(""));
            let settings = format!(
                "[supervisord]\ndirectory=/\n[unix_http_server]\nfile={socket}\n[supervisorctl]\nserverurl=unix://{socket}\n\
                [rpcinterface:supervisor]\nsupervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n\
                [group:shop]\nprograms=orders\n[program:orders]\ncommand={program}\ndirectory={home}\n\
                autorestart=true\nstartsecs=0\n"
            );
            folder.write("my.conf", &settings);
            let server = Server::start_in(folder, format!("exec supervisord -n {option}"));
            let refusal = gstop(format!("{flags} 8080"))
                .exits(3)
                .says("shop:orders")
                .says("may start it again");
            // Behind uv it has been stopped, and comes back.
            server.port.until_answering();
            if !option.contains("PWD") {
                refusal.says("stop it there").never_says("supervisorctl");
            } else if program.starts_with("sh") {
                // supervisord stops only the shell, which is why gstop is to run again.
                succeed(&mut bash(refusal.advice()));
                gstop("--any 8080").exits(0).prints("stopped node");
            } else {
                assert_advice_works(refusal);
            }
        }
    });
}

#[test]
#[ignore = "needs root and pm2"]
fn pm2_is_given_the_number_of_one_of_two_apps_with_one_name() {
    on_private_host(|| {
        let server = Server::start(
            "for app in billing orders; do mkdir $app; cp answer.js $app; cp plain.js $app/index.js; done
            PORT=8081 pm2 start billing/index.js; pm2 start orders/index.js",
        );
        server.process.finish().exits(0);
        for flags in ["8080", "--any 8080", "--name orders/index.js"] {
            server
                .run(format!("gstop {flags}"))
                .exits(3)
                .says("`pm2 stop 1`");
        }
        assert_advice_works(gstop("--any 8080").exits(3));
        gstop("--any 8081").exits(3).says("pm2 stop 0");

        // In cluster mode the daemon holds the sockets of all its apps.
        server.run("pm2 start plain.js -i 1").exits(0);
        server.port.until_answering();
        server.run("gstop --any 8080").exits(3).says("`pm2 list`");
        server
            .run("gstop --name plain.js")
            .exits(3)
            .says("`pm2 stop 2`");
    });
}

#[test]
#[ignore = "needs root, sudo and pm2"]
fn a_users_pm2_is_addressed_as_that_user() {
    on_private_host(|| {
        // Puts Node and pm2 where that user and sudo find them, for this host only.
        let folder = fixtures();
        let link = "mkdir bin && cp $(command -v node) bin && ln -s $(command -v pm2) bin && mount -B bin /usr/local/sbin";
        run(&mut shell_in(&folder, link)).exits(0);
        let server = Server::start_in(
            folder,
            format!("PATH=/usr/local/sbin:/usr/bin {AS_NOBODY} pm2 start plain.js --name orders"),
        );
        server.process.finish().exits(0);
        assert_advice_works(gstop("8080").exits(3).says("`sudo -u nobody env PM2_HOME="));
    });
}

/// Node behind `launcher`, as the service `orders` of runit, s6 or daemontools.
fn start_service_folder(supervisor: &str, launcher: &str) -> Server {
    let folder = fixtures();
    folder.write(
        "orders/run",
        &format!("#!/bin/sh\nSERVER_PORT=8080 exec {launcher} node ../plain.js"),
    );
    Server::start_in(
        folder,
        format!("chmod +x orders/run; exec {supervisor} orders"),
    )
}

#[test]
#[ignore = "needs root, Node, Python, runit, s6 and daemontools"]
fn runit_s6_and_daemontools_with_and_without_an_unknown_launcher() {
    on_private_host(|| {
        for (supervisor, stop) in [
            ("runsv", "sv stop"),
            ("s6-supervise", "s6-svc -d"),
            ("supervise", "svc -d"),
        ] {
            for launcher in ["", "python3 ../launch.py"] {
                let server = start_service_folder(supervisor, launcher);
                let run = gstop("8080").exits(3).says(format!("`{stop} /"));
                assert_eq!(run.stdout.contains("stopped node"), !launcher.is_empty());
                if launcher.is_empty() {
                    gstop("--ignore-supervisor 8080").prints("stopped node");
                }
                // It does come back.
                server.port.until_answering();
                assert_advice_works(run);
            }
        }
    });
}

#[test]
#[ignore = "needs root, runit and Python"]
fn a_launcher_that_looks_asleep_at_the_exit_does_not_hide_its_supervisor() {
    on_private_host(|| {
        let statuses = ["polling", "threaded"].map(|manner| {
            let launcher = format!("python3 ../unhurried.py {manner}");
            let server = start_service_folder("runsv", &launcher);
            let run = gstop("8080").prints("stopped node");
            // It does come back.
            server.port.until_answering();
            server
                .run("sv once ./orders && gstop --ignore-supervisor 8080")
                .exits(0);
            run.status.code()
        });
        assert_eq!(statuses, [Some(3); 2]);
    });
}

#[test]
#[ignore = "needs root and Node"]
fn a_while_true_script() {
    on_private_host(|| {
        for (call, flags) in [
            ("node plain.js --server.port=8080", ""),
            ("bash inner.sh", ""),
            ("node plain.js", "--any"),
        ] {
            let folder = fixtures();
            folder.write(
                "inner.sh",
                "sleep 0.1; node plain.js --server.port=8080; exit",
            );
            folder.write("loop.sh", &format!("while true; do {call}; done"));
            let server = Server::start_in(folder, "exec bash loop.sh");
            let refusal = gstop(format!("{flags} --settle 4 8080")).exits(3);
            assert_advice_works(
                refusal.says(format!("loop.sh (PID {}) started it", server.process.pid())),
            );
        }
    });
}

#[test]
#[ignore = "needs root and nodemon"]
fn nodemon() {
    on_private_host(|| {
        let server = Server::start("exec nodemon --no-update-notifier plain.js");
        let run = gstop("-q --json --any 8080")
            .exits(0)
            .says("may restart")
            .prints(r#""may_restart":true"#);
        assert_advice_works(run);
        server.process.finish();
    });
}

#[test]
#[ignore = "needs root, Java and the Java Service Wrapper"]
fn the_java_service_wrapper_is_a_warning_only_if_it_stays() {
    on_private_host(|| {
        for (action, stays) in [("RESTART", true), ("SHUTDOWN", false)] {
            let folder = Folder::new();
            folder.write("Idle.java", "public class Idle { public static void main(String[] a) throws Exception { System.out.println(\"0 ready\"); Thread.sleep(600000); } }");
            let settings = [
                "java.command=java",
                "java.mainclass=org.tanukisoftware.wrapper.WrapperSimpleApp",
                "java.classpath.1=/usr/share/java/wrapper.jar",
                "java.classpath.2=.",
                "java.library.path.1=/usr/lib/jni",
                "java.additional.1=-Dserver.port=8080",
                "app.parameter.1=Idle",
                "console.loglevel=INFO",
                "console.flush=TRUE",
                &format!("on_exit.default={action}"),
            ];
            folder.write(
                "wrapper.conf",
                &String::from_iter(settings.map(|line| format!("wrapper.{line}\n"))),
            );
            let wrapper = Started::new(&mut shell_in(
                &folder,
                "javac Idle.java && exec wrapper $PWD/wrapper.conf wrapper.working.dir=$PWD",
            ))
            .ready(1);
            let run = gstop("-q 8080").exits(0);
            assert_eq!(
                run.stderr.contains("may restart"),
                stays,
                "{run}{}",
                wrapper.output()
            );
            if stays {
                succeed(&mut bash(run.advice()));
            }
            wrapper.finish();
        }
    });
}

#[test]
#[ignore = "needs root, Node and tmux"]
fn the_shell_of_an_editors_terminal_is_never_named() {
    on_private_host(|| {
        let _server = Server::start(
            "touch init; tmux -S socket new -d 'bash --init-file init'
            tmux -S socket send-keys 'node plain.js --server.port=8080 | cat' Enter",
        );
        gstop("8080").exits(0).never_says("bash");
    });
}
