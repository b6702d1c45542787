//! Real servers and supervisors, each on a private host.

use std::io::{Read, Write};
use std::net::TcpListener;

use crate::support::*;

/// Answers `/slow` once the file `release` appears. Only the primary handles SIGTERM.
const CLUSTER: &str = r#"
const cluster = require('cluster'), fs = require('fs');
if (cluster.isPrimary) {
  for (let i = 0; i < 3; i++) cluster.fork();
  process.on('SIGTERM', () => cluster.disconnect());
} else {
  require('http').createServer((request, response) => {
    if (request.url != '/slow') return response.end('up');
    console.log('request began');
    const timer = setInterval(() => fs.existsSync('release') && (clearInterval(timer), response.end('done')), 20);
  }).listen(process.env.PORT, () => console.log('worker ready'));
}"#;

const SINGLE: &str =
    "require('http').createServer((_, response) => response.end('up')).listen(process.env.PORT)";

const WSGI: &str = r#"
import os, time
def app(environ, start):
    if environ['PATH_INFO'] == '/slow':
        print('request began', flush=True)
        while not os.path.exists('release'): time.sleep(0.02)
    start('200 OK', [])
    return [b'done']
"#;

fn serve(folder: &Folder, port: &Port, script: impl std::fmt::Display) -> Started {
    let server = Started::new(
        bash(script)
            .current_dir(folder.path(""))
            .env("PORT", port.to_string())
            .env("HOME", folder.path("")),
    );
    port.until_answering();
    server
}

fn assert_drains(server: &Started, folder: &Folder, port: &Port, count: usize, flags: &str) -> Run {
    let begin = |index: usize| {
        let request = port.request("/slow").unwrap();
        server.until_says("request began", index + 1);
        request
    };
    let requests: Vec<Request> = (0..count).map(begin).collect();
    let stopping = start_gstop(format!("{flags} {port}"));
    // The first line of progress shows that the drain has outlasted any signal sent at the start.
    stopping.until_says(&format!("{count} connections open"), 1);
    folder.write("release", "");
    assert_eq!(
        requests
            .into_iter()
            .map(Request::status)
            .collect::<Vec<_>>(),
        vec![Some(200); count]
    );
    let run = stopping.finish().exits(0).never_says("warning");
    assert!(
        port.is_free() && run.stderr.matches("sent SIG").count() == 1,
        "{run}"
    );
    run
}

/// Runs the command that gstop suggested, and checks that the service then stays away.
fn assert_advice_works(folder: &Folder, port: &Port, refusal: Run) {
    println!("seen: {}", refusal.stderr.lines().last().unwrap());
    run(bash(refusal.advice()).env("HOME", folder.path(""))).exits(0);
    until("the service to go", || {
        gstop(format!("-n {port}")).status.code() == Some(1)
    });
    gstop(format!("--if-running --settle 3 {port}"))
        .exits(0)
        .says("nothing runs");
}

#[test]
#[ignore = "needs root and Node"]
fn a_node_cluster_answers_every_request() {
    on_private_host(|| {
        for is_declared in [true, false] {
            let (folder, port) = (Folder::new(), Port::new());
            let (argument, flags) = if is_declared {
                ("--server.port=$PORT", "")
            } else {
                ("", "--any")
            };
            let server = serve(
                &folder,
                &port,
                format!("exec node {} {argument}", folder.write("app.js", CLUSTER)),
            )
            .ready(3);
            assert_eq!(
                assert_drains(&server, &folder, &port, 15, flags)
                    .stdout
                    .lines()
                    .count(),
                4
            );
        }
    });
}

#[test]
#[ignore = "needs root and Node"]
fn npm_is_a_wrapper_although_it_runs_on_node_too() {
    on_private_host(|| {
        let (folder, port) = (Folder::new(), Port::new());
        folder.write("app.js", CLUSTER);
        folder.write("package.json", r#"{"scripts": {"start": "node app.js"}}"#);
        let server = serve(
            &folder,
            &port,
            "exec npm --no-update-notifier start -- --server.port=$PORT",
        )
        .ready(3);
        assert_drains(&server, &folder, &port, 3, "");
    });
}

#[test]
#[ignore = "needs root and gunicorn"]
fn gunicorn_drains_its_own_workers() {
    on_private_host(|| {
        let (folder, port) = (Folder::new(), Port::new());
        folder.write("shop.py", WSGI);
        let server = serve(
            &folder,
            &port,
            "exec gunicorn -w 3 -b 127.0.0.1:$PORT shop:app",
        );
        server.until_says("Booting worker", 3);
        gstop(&port)
            .exits(3)
            .says(format!("gunicorn (PID {})", server.pid()));
        assert_eq!(gstop("--list --any").stdout.lines().count(), 2);
        assert_drains(&server, &folder, &port, 3, "--any");
    });
}

#[test]
#[ignore = "needs root and nginx"]
fn nginx_drains_on_quit() {
    on_private_host(|| {
        let (folder, port, upstream) = (Folder::new(), Port::new(), Port::new());
        let site = format!(
            "server {{ listen {port}; listen [::]:{port}; location /slow {{ proxy_pass http://{}; }} }}",
            upstream.address()
        );
        let settings = folder.write(
            "nginx.conf",
            &format!(
                "pid nginx.pid; worker_processes 2; events {{}} http {{ access_log off; {site} }}"
            ),
        );
        let upstream = TcpListener::bind(upstream.address()).unwrap();
        let _daemon = serve(
            &folder,
            &port,
            format!("nginx -e stderr -p $PWD -c {settings}"),
        );
        let (request, (mut relayed, _)) =
            (port.request("/slow").unwrap(), upstream.accept().unwrap());
        let advice = gstop(&port)
            .exits(3)
            .says("--any --signal SIGQUIT")
            .advice();
        let stopping = Started::new(&mut bash(advice));
        until("nginx to close its listener", || port.is_free());
        assert!(relayed.read(&mut [0; 4096]).unwrap() > 0 && stopping.is_running());
        relayed
            .write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")
            .unwrap();
        assert_eq!(request.status(), Some(200));
        let run = stopping.finish().exits(0);
        assert_eq!(
            (
                run.stdout.matches("stopped nginx").count(),
                run.stderr.lines().count()
            ),
            (3, 1),
            "{run}"
        );
    });
}

#[test]
#[ignore = "needs root and Streamlit"]
fn streamlit_declares_its_port_with_a_space() {
    on_private_host(|| {
        let (folder, port) = (Folder::new(), Port::new());
        folder.write("page.py", "");
        let options = "--server.port $PORT --server.address 127.0.0.1 --server.headless true --browser.gatherUsageStats false";
        let server = serve(
            &folder,
            &port,
            format!("exec streamlit run page.py {options}"),
        );
        gstop(&port)
            .exits(0)
            .prints("streamlit (PID")
            .never_says("SIGKILL");
        server.finish().prints("Stopping");
    });
}

#[test]
#[ignore = "needs root and supervisord"]
fn under_supervisord_the_advice_stops_it() {
    on_private_host(|| {
        for declaration in ["--server.port=%(ENV_PORT)s", ""] {
            let (folder, port) = (Folder::new(), Port::new());
            let (app, socket) = (folder.write("app.js", SINGLE), folder.path("socket"));
            folder.write(
                "my.conf",
                &format!(
                    "[supervisord]\n[unix_http_server]\nfile={socket}\n[supervisorctl]\nserverurl=unix://{socket}\n\
                    [rpcinterface:supervisor]\nsupervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n\
                    [group:shop]\nprograms=orders\n[program:orders]\ncommand=node {app} {declaration}\nautorestart=true\nstartsecs=0\n"
                ),
            );
            let _daemon = serve(&folder, &port, "exec supervisord -n -c my.conf");
            if !declaration.is_empty() {
                gstop(&port).says("may restart").says("stop shop:orders");
                port.until_answering();
            }
            assert_advice_works(
                &folder,
                &port,
                gstop(format!("--settle 1m {port}"))
                    .exits(3)
                    .says("supervisorctl"),
            );
        }
    });
}

#[test]
#[ignore = "needs root and pm2"]
fn under_pm2_the_advice_stops_it() {
    on_private_host(|| {
        for (options, flags) in [
            ("-- --server.port=$PORT", "--settle 1m"),
            ("", ""),
            ("", "--any --settle 1m"),
            ("-i 2", "--any"),
        ] {
            let (folder, port) = (Folder::new(), Port::new());
            let script = format!(
                "pm2 start {} --name orders {options}",
                folder.write("app.js", SINGLE)
            );
            serve(&folder, &port, script).finish().exits(0);
            assert_advice_works(
                &folder,
                &port,
                gstop(format!("{flags} {port}"))
                    .exits(3)
                    .says("`pm2 stop orders`"),
            );
            run(bash("pm2 kill").env("HOME", folder.path(""))).exits(0);
        }
    });
}

#[test]
#[ignore = "needs root, Node and runit"]
fn under_runit_the_advice_stops_it() {
    on_private_host(|| {
        let (folder, port) = (Folder::new(), Port::new());
        folder.write(
            "orders/run",
            &format!(
                "#!/bin/sh\nexec node {} --server.port=$PORT",
                folder.write("app.js", SINGLE)
            ),
        );
        let _daemon = serve(&folder, &port, "chmod +x orders/run; exec runsv orders");
        assert_advice_works(
            &folder,
            &port,
            gstop(format!("--settle 1m {port}"))
                .exits(3)
                .says("may restart")
                .says("sv stop"),
        );
    });
}

#[test]
#[ignore = "needs root and Node"]
fn under_a_while_true_script_the_advice_stops_it() {
    on_private_host(|| {
        for (call, flags) in [
            ("node app.js --server.port=$PORT", ""),
            ("bash inner.sh", ""),
            ("node app.js", "--any"),
        ] {
            let (folder, port) = (Folder::new(), Port::new());
            folder.write("app.js", SINGLE);
            folder.write(
                "inner.sh",
                "sleep 0.1; node app.js --server.port=$PORT; exit",
            );
            folder.write("loop.sh", &format!("while true; do {call}; done"));
            let script = serve(&folder, &port, "exec bash loop.sh");
            let refusal = gstop(format!("{flags} --settle 1m {port}"))
                .exits(3)
                .says(format!(
                    "loop.sh (PID {}) started the service",
                    script.pid()
                ));
            assert_advice_works(&folder, &port, refusal);
        }
    });
}

#[test]
#[ignore = "needs root and systemd"]
fn under_systemd_the_advice_stops_it_and_an_orphan_is_not_taken_for_a_unit() {
    on_private_host(|| {
        let (folder, port, orphans) = (Folder::new(), Port::new(), Port::new());
        let unit = |name: &str, service: String| {
            folder.write(
                &format!(".config/systemd/user/{name}.service"),
                &format!("[Unit]\nDefaultDependencies=no\n[Service]\n{service}"),
            )
        };
        unit(
            "orders",
            format!("Restart=always\nExecStart={} {}", *STANDIN, port.served()),
        );
        unit(
            "jenkins",
            format!(
                "ExecStart=/bin/sh -c 'sleep 0.1; (setsid {} {} &); exec sleep 600'",
                *STANDIN,
                orphans.served()
            ),
        );
        folder.write(
            ".config/systemd/user/test.target",
            "[Unit]\nDefaultDependencies=no\nWants=orders.service jenkins.service",
        );
        // A user manager of its own, in a control group of its own, under mounts that only this host sees.
        let group = format!(
            "/sys/fs/cgroup/{}",
            folder.path("").split('/').nth(2).unwrap()
        );
        succeed(&mut bash(format!(
            "mount -t cgroup2 none /sys/fs/cgroup && mount -t tmpfs none /run && mkdir -p /run/systemd/system /run/user {group}"
        )));
        let as_user = |script: String| {
            Started::new(
                bash(script)
                    .env("HOME", folder.path(""))
                    .env("XDG_RUNTIME_DIR", "/run/user")
                    .env_remove("XDG_CONFIG_HOME"),
            )
        };
        let manager = as_user(format!(
            "echo $$ > {group}/cgroup.procs && exec /lib/systemd/systemd --user --unit=test.target"
        ));
        until("both services", || {
            !port.is_free() && !orphans.is_free() || !manager.is_running()
        });

        let (orphan, refusal) = (gstop(&orphans), gstop(format!("--settle 1m {port}")));
        let (advised, afterwards) = (
            as_user(refusal.advice()).finish(),
            gstop(format!("--settle 1 {port}")),
        );
        as_user("systemctl --user stop jenkins".to_owned()).finish();
        drop(manager);
        succeed(&mut bash(format!("find {group} -depth -type d -delete")));
        orphan.exits(0).never_says("systemctl");
        refusal
            .exits(3)
            .says("may restart")
            .says("`systemctl --user stop orders.service`");
        advised.exits(0);
        afterwards.exits(1);
    });
}
