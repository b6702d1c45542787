//! Real programs below a start script, stopped by its saved PID. tests/launchers crosses the ways of starting.

use crate::support::*;
use crate::{AS_NOBODY, Server, fixtures, shell_in};

const START: &str = "bash start.sh & echo $! > pid";

fn with_script(script: &str) -> Folder {
    let folder = fixtures();
    folder.write("start.sh", script);
    folder
}

fn start_stopping(folder: &Folder) -> Started {
    Started::new(&mut shell_in(
        folder,
        "exec gstop --json -t 30 --pidfile pid",
    ))
}

#[test]
#[ignore = "needs root and Celery"]
fn celery_finishes_its_tasks_with_and_without_an_exit_trap() {
    on_private_host(|| {
        for trap in ["", "trap 'rm -f lock' EXIT"] {
            let folder = with_script(&format!(
                "{trap}\npython tasks.py\nC_FORCE_ROOT=1 celery -A tasks worker -c 2\nexit"
            ));
            let worker = Started::new(&mut shell_in(&folder, START));
            worker.until_says("request began", 2);
            let stopping = start_stopping(&folder);
            worker.until_says("Warm shutdown", 1);
            folder.write("release", "");
            assert_eq!(stopping.finish().exits(0).signalled().len(), 2);
            assert_eq!(worker.output().matches("task finished").count(), 2);
        }
    });
}

#[test]
#[ignore = "needs root, Node and PostgreSQL"]
fn postgresql_is_stopped_after_the_app_that_it_was_started_for() {
    on_private_host(|| {
        let folder = with_script(&format!(
            "export PATH=$(echo /usr/lib/postgresql/*/bin):$PATH PGHOST=127.0.0.1 PGUSER=nobody PGDATABASE=postgres LC_ALL=C
            {AS_NOBODY} initdb -N -D data
            {AS_NOBODY} postgres -D data -k '' &
            until pg_isready; do sleep 0.1; done
            node -r ./query.js once.js; exit"
        ));
        folder.write(
            "query.js",
            "process.on('exit', () => console.log('rows: ' + require('child_process').execSync('psql -Atc \"select 42\"')))",
        );
        let server = Server::start_in(folder, START);
        let order = server.run("gstop -n --pidfile pid").exits(0).stdout;
        assert!(
            order.find("then stop node").unwrap() < order.find("then stop postgres").unwrap(),
            "{order}"
        );
        let request = server.slow_requests(1).remove(0);
        let stopping = start_stopping(&server.folder);
        server.process.until_says("draining", 1);
        server.release();
        stopping.finish().exits(0);
        assert_eq!(request.status(), Some(200));
        server
            .process
            .finish()
            .prints("rows: 42")
            .says("database system is shut down");
    });
}

#[test]
#[ignore = "needs root and Go"]
fn go_run_takes_its_server_along() {
    on_private_host(|| {
        let folder = with_script("go run server.go; exit");
        folder.write(
            "server.go",
            r#"package main
            import ("context"; "net/http"; "os/signal"; "syscall")
            func main() {
                asked, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
                server := http.Server{Addr: ":8080", Handler: http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
                    if request.URL.Path == "/slow" { println("request began"); <-asked.Done() }
                })}
                go server.ListenAndServe()
                <-asked.Done()
                server.Shutdown(context.Background())
            }"#,
        );
        let server = Server::start_in(folder, START);
        let request = server.slow_requests(1).remove(0);
        server
            .run("gstop -t 1h --pidfile pid")
            .exits(0)
            .prints("stopped server");
        assert!(request.status() == Some(200) && server.port.is_free());
    });
}

#[test]
#[ignore = "needs root"]
fn four_copies_of_a_worker_are_asked_together() {
    on_private_host(|| {
        let folder = with_script("for _ in 1 2 3 4; do $STANDIN hang & done; wait");
        let workers = Started::new(&mut shell_in(&folder, START)).ready(4);
        let stopping = start_stopping(&folder);
        workers.until_says("got SIGTERM", 4);
        assert!(
            !stopping.stderr().contains("started later"),
            "{}",
            stopping.stderr()
        );
        for pid in workers.children() {
            send(pid, Signal::SIGUSR1);
        }
        stopping.finish().exits(0).never_says("SIGKILL");
    });
}

#[test]
#[ignore = "needs root and Python"]
fn a_job_that_a_trap_has_sent_int_is_given_time() {
    on_private_host(|| {
        let folder = with_script(
            "env --default-signal=INT python3 -u job.py & trap \"kill -INT $!\" TERM; wait",
        );
        folder.write(
            "job.py",
            "import time\ntry: print('0 ready'); time.sleep(600)\nexcept KeyboardInterrupt: time.sleep(1); print('saved')",
        );
        let job = Started::new(&mut shell_in(&folder, START)).ready(1);
        assert_eq!(
            start_stopping(&folder).finish().exits(0).signalled().len(),
            1
        );
        assert!(job.stdout().contains("saved"));
    });
}

#[test]
#[ignore = "needs root"]
fn a_job_of_the_server_below_the_script_is_left_running_as_by_port() {
    on_private_host(|| {
        let folder = with_script("$STANDIN listen=0.0.0.0:8080 'run=exec nohup ./job'; exit");
        folder.copy(&STANDIN, "job");
        let script = Started::new(&mut shell_in(&folder, START)).ready(2);
        let stopped = start_stopping(&folder)
            .finish()
            .exits(0)
            .never_says("warning")
            .signalled();
        let left = Vec::from_iter(
            script
                .children()
                .into_iter()
                .filter(|pid| !stopped.contains(pid)),
        );
        assert_eq!(left.len(), 1);
        script.assert_spared(left[0]);
    });
}

#[test]
#[ignore = "needs root, sudo, Node and nginx"]
fn nginxs_workers_get_no_signal_from_their_user_if_the_master_is_roots() {
    on_private_host(|| {
        let server = Server::start(
            "cp $(command -v gstop) .; (PORT=8081 node plain.js &); exec nginx -e stderr -p $PWD -c nginx.conf -g 'daemon off;'",
        );
        let workers = || server.run("pgrep -u nobody nginx").exits(0).stdout;
        let before = workers();
        server
            .run(format!("{AS_NOBODY} ./gstop -n --any 8080"))
            .exits(3);
        let refusal = server
            .run(format!("{AS_NOBODY} ./gstop --json --any 8080"))
            .exits(3);
        assert!(refusal.signalled().is_empty() && workers() == before);
        assert_eq!(refusal.advice(), "sudo gstop --any 8080");
        server.run(refusal.advice().replace("sudo ", "")).exits(0);
        assert!(server.port.is_free());
    });
}
