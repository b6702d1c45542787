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
        for declaration in ["--server.port=8080", ""] {
            let folder = fixtures();
            let socket = folder.path("socket");
            let settings = format!(
                "[supervisord]\n[unix_http_server]\nfile={socket}\n[supervisorctl]\nserverurl=unix://{socket}\n\
                [rpcinterface:supervisor]\nsupervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n\
                [group:shop]\nprograms=orders\n[program:orders]\ncommand=node plain.js {declaration}\n\
                autorestart=true\nstartsecs=0\n"
            );
            folder.write("my.conf", &settings);
            let server = Server::start_in(folder, "exec supervisord -n -c my.conf");
            if !declaration.is_empty() {
                gstop("8080").says("may restart").says("stop shop:orders");
                server.port.until_answering();
            }
            assert_advice_works(gstop("--settle 1m 8080").exits(3).says("supervisorctl"));
        }
    });
}

#[test]
#[ignore = "needs root and pm2"]
fn pm2() {
    on_private_host(|| {
        for (options, flags) in [
            ("-- --server.port=8080", "--settle 1m"),
            ("", ""),
            ("", "--any --settle 1m"),
            ("-i 2", "--any"),
        ] {
            let server = Server::start(format!("pm2 start plain.js --name orders {options}"));
            server.process.finish().exits(0);
            server
                .run(format!("gstop {flags} 8080"))
                .exits(3)
                .says("`pm2 stop orders`");
            server.port.until_answering();
            assert_advice_works(gstop(format!("{flags} 8080")).exits(3));
            server.run("pm2 kill").exits(0);
        }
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

#[test]
#[ignore = "needs root, Node and runit"]
fn runit() {
    on_private_host(|| {
        let folder = fixtures();
        folder.write(
            "orders/run",
            "#!/bin/sh\nexec node ../plain.js --server.port=8080",
        );
        let _server = Server::start_in(folder, "chmod +x orders/run; exec runsv orders");
        assert_advice_works(
            gstop("--settle 1m 8080")
                .exits(3)
                .says("may restart")
                .says("sv stop"),
        );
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
            assert_advice_works(refusal.says(format!(
                "loop.sh (PID {}) started the service",
                server.process.pid()
            )));
        }
    });
}

#[test]
#[ignore = "needs root and nodemon"]
fn nodemon() {
    on_private_host(|| {
        let server = Server::start("exec nodemon --no-update-notifier plain.js");
        let run = gstop("--json --any 8080")
            .exits(0)
            .says("may restart")
            .prints(r#""may_restart":true"#);
        assert_advice_works(run);
        server.process.finish();
    });
}

#[test]
#[ignore = "needs root, sudo and systemd"]
fn a_users_systemd_is_addressed_as_that_user_and_an_orphan_is_not_taken_for_a_unit() {
    on_private_host(|| {
        let folder = Folder::new();
        let standin = folder.copy(&STANDIN, "standin");
        let unit = |name: &str, text: &str| {
            folder.write(
                &format!(".config/systemd/user/{name}"),
                &format!("[Unit]\nDefaultDependencies=no\n{text}"),
            )
        };
        unit(
            "orders.service",
            &format!(
                "[Service]\nRestart=always\nExecStart={standin} --server.port=8080 listen=0.0.0.0:8080"
            ),
        );
        unit(
            "forking.service",
            &format!(
                "[Service]\nType=forking\nExecStart=/bin/sh -c '{standin} listen=0.0.0.0:8081 &'"
            ),
        );
        // Its first run leaves a job behind, which is older than the daemon once that has
        // restarted.
        let job = format!(
            "mkdir {} && (env -i {standin} listen=0.0.0.0:8082 &) && sleep 0.1 && exit 1",
            folder.path("ran")
        );
        unit(
            "cron.service",
            &format!(
                "[Service]\nKillMode=process\nRestart=always\nExecStart=/bin/sh -c '{job}; touch {}; exec sleep 600'",
                folder.path("restarted")
            ),
        );
        unit(
            "test.target",
            "Wants=orders.service forking.service cron.service",
        );

        // A user manager of its own, in a control group of its own, under mounts that only this
        // host sees.
        let group = format!(
            "/sys/fs/cgroup/{}",
            folder.path("").split('/').nth(2).unwrap()
        );
        succeed(&mut bash(format!(
            "mount -t cgroup2 none /sys/fs/cgroup && mount -t tmpfs none /run
            mkdir -p /run/systemd/system /run/user {group} && chown -R nobody /run/user {group}"
        )));
        let start = format!(
            "echo $$ > {group}/cgroup.procs && exec {AS_NOBODY} /lib/systemd/systemd --user --unit=test.target"
        );
        let manager = Started::new(
            shell_in(&folder, start)
                .env("XDG_RUNTIME_DIR", "/run/user")
                .env_remove("XDG_CONFIG_HOME"),
        );
        let ports = [8080, 8081, 8082];
        until("the services", || {
            assert!(manager.is_running(), "{}", manager.output());
            std::fs::exists(folder.path("restarted")).unwrap()
                && ports
                    .iter()
                    .all(|port| std::net::TcpStream::connect(("127.0.0.1", *port)).is_ok())
        });

        let [refusal, forking, orphan] = ports.map(|port| gstop(format!("--settle 1m {port}")));
        let (advised, afterwards) = (run(&mut bash(refusal.advice())), gstop("--settle 1 8080"));
        succeed(&mut bash(format!("echo 1 > {group}/cgroup.kill")));
        until("an empty group", || {
            run(&mut bash(format!("find {group} -depth -type d -delete")))
                .status
                .success()
        });
        orphan.exits(3).says("gstop --any").never_says("systemctl");
        forking
            .exits(3)
            .says("systemctl --user stop forking.service");
        refusal.exits(3).says("may restart").says(
            "`sudo -u nobody env XDG_RUNTIME_DIR=/run/user systemctl --user stop orders.service`",
        );
        advised.exits(0);
        afterwards.exits(1);
    });
}
