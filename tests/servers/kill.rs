//! Promise 1: whatever finishes after a plain `kill` of the top process, or after the server's own
//! stop, finishes under gstop too.

use nix::sys::signal::kill;
use nix::unistd::Pid;

use std::collections::BTreeSet;
use std::net::TcpListener;

use crate::support::*;
use crate::{Server, fixtures};

/// How long a request stays in flight after the signal.
const DRAIN_MS: u64 = 1000;

struct Program {
    /// Starts it. The last process of this script is the top one.
    script: &'static str,
    /// Runs once it answers.
    then: &'static str,
    flags: &'static str,
    /// The port to stop, if another server stands in front on 8080.
    port: u16,
    requests: usize,
    /// How many of them are answered after a plain `kill`.
    after_kill: usize,
    /// The server's own command to stop, and how many are answered after that.
    own_stop: Option<(&'static str, usize)>,
}

const USUAL: Program = Program {
    script: "",
    then: ":",
    flags: "",
    port: 8080,
    requests: 1,
    after_kill: 1,
    own_stop: None,
};
/// A server that has a signal of its own.
const PARTICULAR: Program = Program {
    flags: "--any",
    requests: 4,
    after_kill: 0,
    ..USUAL
};

macro_rules! table {
    ($($name:ident: $program:expr,)*) => {$(
        #[test]
        #[ignore = "needs root, strace and the program"]
        fn $name() {
            compare(&$program);
        }
    )*};
}

table! {
    spring_boot: Program { script: "exec $JAVA --server.port=8080", ..USUAL },
    spring_boot_under_a_script: Program {
        script: "echo '$JAVA \"$@\"; echo cleaned up' > start.sh; exec bash start.sh --server.port=8080",
        ..USUAL
    },
    spring_boot_piped_to_tee: Program {
        script: "echo '$JAVA \"$@\" | tee log' > start.sh; exec bash start.sh --server.port=8080",
        ..USUAL
    },
    gunicorn: Program { script: "exec gunicorn -w 2 -b :8080 shop:wsgi", flags: "--any", ..USUAL },
    gunicorn_with_reuse_port: Program {
        // Or setproctitle would write its title over the variable.
        script: "SPT_NOENV=1 SERVER_PORT=8080 exec gunicorn -w 2 -b :8080 --reuse-port shop:wsgi",
        ..USUAL
    },
    gunicorn_after_usr2: Program {
        script: "exec gunicorn -w 2 -b :8080 --pid pid --error-logfile log shop:wsgi",
        then: "kill -USR2 $(cat pid); until [ $(grep -c Booting log) = 4 ]; do sleep 0.05; done",
        flags: "--name gunicorn",
        ..USUAL
    },
    uvicorn_with_workers: Program {
        script: "exec uvicorn --workers 2 --port 8080 --lifespan off shop:asgi",
        flags: "--any",
        ..USUAL
    },
    node_cluster: Program { script: "exec node cluster.js --server.port=8080", ..USUAL },
    node_hand_off: Program { script: "exec node handoff.js --server.port=8080", ..USUAL },
    npm: Program {
        script: r#"echo '{"scripts": {"start": "node once.js"}}' > package.json
            exec npm --no-update-notifier start -- --server.port=8080"#,
        ..USUAL
    },
    python_forking_server: Program { script: "exec python3 forking.py --server.port=8080", ..USUAL },
    ruby_forking_server: Program { script: "exec ruby forking.rb --server.port=8080", ..USUAL },
    pyinstaller_one_file: Program {
        script: "pyinstaller --log-level WARN --onefile once.py && exec dist/once --server.port=8080",
        ..USUAL
    },
    nginx: Program {
        script: "(PORT=8081 node plain.js &); exec nginx -e stderr -p $PWD -c nginx.conf -g 'daemon off;'",
        own_stop: Some(("nginx -e stderr -p $PWD -c nginx.conf -s quit", 4)),
        ..PARTICULAR
    },
    apache: Program {
        script: "(PORT=8081 node plain.js &); exec apache2 -d $PWD -f apache.conf -D FOREGROUND",
        own_stop: Some(("apache2 -d $PWD -f apache.conf -k graceful-stop", 4)),
        ..PARTICULAR
    },
    haproxy: Program {
        script: "(PORT=8081 node plain.js &); echo $$ > server.pid; exec haproxy -f haproxy.cfg",
        own_stop: Some(("kill -USR1 $(cat server.pid)", 4)),
        ..PARTICULAR
    },
    haproxy_with_a_master: Program {
        script: "(PORT=8081 node plain.js &); exec haproxy -W -p server.pid -f haproxy.cfg",
        own_stop: Some(("kill -USR1 $(cat server.pid)", 4)),
        ..PARTICULAR
    },
    php_fpm: Program {
        script: "touch began; (tail -f began &); (nginx -e stderr -p $PWD -c fpm-nginx.conf -g 'daemon off;' &)
            exec /usr/sbin/php-fpm?.? -F -R -p $PWD -y fpm.conf",
        port: 9000,
        own_stop: Some(("kill -QUIT $(cat server.pid)", 4)),
        ..PARTICULAR
    },
    unicorn: Program {
        script: "echo 'worker_processes 4; pid \"server.pid\"' > unicorn.rb; exec unicorn -E none -c unicorn.rb shop.ru",
        own_stop: Some(("kill -QUIT $(cat server.pid)", 4)),
        ..PARTICULAR
    },
    uwsgi_set_to_drain: Program {
        script: "exec uwsgi_python3 --master -p 4 --http-socket :8080 -w shop:wsgi \
            --hook-master-start 'unix_signal:15 gracefully_kill_them_all'",
        after_kill: 4,
        ..PARTICULAR
    },
}

fn compare(program: &Program) {
    let jar = if program.script.contains("$JAVA") {
        jar("tomcat", BOOT_3)
    } else {
        String::new()
    };
    on_private_host(|| {
        let (server, requests) = start(program, &jar);
        server.process.signal(Signal::SIGTERM);
        let mut best = answered(&server, requests);
        assert_eq!(best, program.after_kill, "after kill");
        end(server);
        if let Some((own_stop, expected)) = program.own_stop {
            let (server, requests) = start(program, &jar);
            server.run(own_stop).exits(0);
            assert_eq!(answered(&server, requests), expected, "after its own stop");
            best = program.after_kill.max(expected);
            end(server);
        }

        let (server, requests) = start(program, &jar);
        let family = family_of(server.process.pid());
        // With this timeout, a wait for any part of it would outlast the test.
        let stopping = start_gstop(format!("--json -t 1h {} {}", program.flags, program.port));
        stopping.until_says("sent SIG", 1);
        assert_eq!(answered(&server, requests), best, "{}", stopping.output());
        let run = stopping.finish().exits(0).never_says("SIGKILL");
        until("the last exit", || !family.iter().copied().any(is_alive));
        assert_eq!(
            run.stderr.contains("warning"),
            best < program.requests,
            "{run}"
        );
        assert!(
            TcpListener::bind(("127.0.0.1", program.port)).is_ok(),
            "{run}"
        );
        assert_no_second_signal(&server, &run);
    });
}

/// Lets the requests finish after a while, and counts those that are answered.
fn answered(server: &Server, requests: Vec<Request>) -> usize {
    hold_on(DRAIN_MS);
    server.release();
    requests
        .into_iter()
        .filter_map(Request::status)
        .filter(|&status| status == 200)
        .count()
}

fn end(server: Server) {
    for pid in family_of(server.process.pid()) {
        let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
    }
    drop(server);
    until("free ports", || {
        [8080, 8081, 9000]
            .into_iter()
            .all(|port| Port::claim(port).is_some())
    });
}

/// Starts the program under strace, which logs the signals that it sends, with requests in flight.
fn start(program: &Program, jar: &str) -> (Server, Vec<Request>) {
    let folder = fixtures();
    folder.write(
        "run.sh",
        &format!(
            "export JAVA='java -XX:TieredStopAtLevel=1 -jar {jar}'\n{}",
            program.script
        ),
    );
    let server = Server::start_in(
        folder,
        "exec strace -D -f -qq --seccomp-bpf -e trace=kill -o signals bash run.sh",
    );
    server.run(program.then).exits(0);
    let requests = server.slow_requests(program.requests);
    (server, requests)
}

fn family_of(top: i32) -> Vec<i32> {
    let children = run(&mut command("pgrep", format!("-P {top}"))).stdout;
    std::iter::once(top)
        .chain(
            children
                .lines()
                .flat_map(|child| family_of(child.parse().unwrap())),
        )
        .collect()
}

fn assert_no_second_signal(server: &Server, run: &Run) {
    let log = std::fs::read_to_string(server.folder.path("signals")).unwrap();
    let calls = log
        .lines()
        .filter_map(|line| line.split_once("kill(")?.1.split_once(", "));
    let polite = calls.filter(|(_, signal)| {
        ["SIGTERM", "SIGQUIT", "SIGINT"]
            .iter()
            .any(|name| signal.starts_with(name))
    });
    let by_the_service = BTreeSet::from_iter(polite.map(|(pid, _)| pid.parse::<i32>().unwrap()));
    assert!(log.contains("--- SIG"), "strace saw no signal");
    assert!(
        run.signalled()
            .iter()
            .all(|pid| !by_the_service.contains(pid)),
        "{log}\n{run}"
    );
    assert_eq!(
        run.stderr.matches("sent SIG").count(),
        run.signalled().len(),
        "{run}"
    );
}
