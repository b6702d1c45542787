//! Promise 1: whatever finishes after a plain `kill` of the top process finishes under gstop too.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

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
    /// What the request gets after a plain `kill`.
    after_kill: Option<u16>,
}

const USUAL: Program = Program {
    script: "",
    then: ":",
    flags: "",
    after_kill: Some(200),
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
        flags: "--any",
        after_kill: None,
        ..USUAL
    },
}

fn compare(program: &Program) {
    let jar = if program.script.contains("$JAVA") {
        jar("tomcat", BOOT_3)
    } else {
        String::new()
    };
    on_private_host(|| {
        let (server, request) = start(program, &jar);
        server.process.signal(Signal::SIGTERM);
        hold_on(DRAIN_MS);
        server.release();
        assert_eq!(request.status(), program.after_kill, "after kill");
        drop(server);
        until("a free port", || {
            Port::claim(8080).is_some() && Port::claim(8081).is_some()
        });

        let (server, request) = start(program, &jar);
        let family = family_of(server.process.pid());
        let stopping = start_gstop(format!("--json {} 8080", program.flags));
        stopping.until_says("sent SIG", 1);
        hold_on(DRAIN_MS);
        server.release();
        assert_eq!(request.status(), Some(200), "{}", stopping.output());
        until("the last exit", || !family.iter().copied().any(is_alive));
        let last_exit = Instant::now();
        let run = stopping.finish().exits(0).never_says("warning");
        assert!(
            last_exit.elapsed() < Duration::from_secs(1) && server.port.is_free(),
            "{run}"
        );
        assert_no_second_signal(&server, &run);
    });
}

/// Starts the program under strace, which logs the signals that it sends, with a request in flight.
fn start(program: &Program, jar: &str) -> (Server, Request) {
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
    let request = server.slow_requests(1).remove(0);
    (server, request)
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
