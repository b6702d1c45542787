//! Servers in the shapes and states that a simpler rule would get wrong.

use crate::support::*;
use crate::{Server, fixtures};

#[test]
#[ignore = "needs root and Node"]
fn a_node_cluster_drains_past_half_the_timeout() {
    on_private_host(|| {
        for (argument, flags) in [("--server.port=8080", ""), ("", "--any")] {
            let server = Server::start(format!("exec node cluster.js {argument}"));
            server.process.until_says("worker ready", 3);
            let requests = server.slow_requests(15);
            let stopping = start_gstop(format!("{flags} --json -t 9 8080"));
            stopping.until_says("15 requests in flight, 0 idle", 1);
            server.release();
            assert!(
                requests
                    .into_iter()
                    .all(|request| request.status() == Some(200))
            );
            let run = stopping
                .finish()
                .exits(0)
                .prints(r#""unanswered_requests":0"#);
            assert_eq!(run.signalled(), [server.process.pid()]);
        }
    });
}

#[test]
#[ignore = "needs root and Node"]
fn a_second_gstop_waits_for_a_node_server_that_is_draining() {
    on_private_host(|| {
        for (script, flags) in [
            ("exec node once.js --server.port=8080", ""),
            ("SERVER_PORT=8080 exec node once.js", ""),
            ("exec node once.js", "--any"),
            ("exec node once.js", "--name once.js"),
        ] {
            let server = Server::start(script);
            let request = server.slow_requests(1).remove(0);
            gstop(format!("{flags} --no-kill -t 0 8080")).exits(3);
            server.process.until_says("draining", 1);
            let again = start_gstop(format!("{flags} 8080"));
            again.until_says("already draining", 1);
            server.release();
            assert_eq!(request.status(), Some(200));
            again.finish().exits(0).never_says("sent SIG");
            server.process.finish().exits(0).prints("cleaned up");
        }
    });
}

#[test]
#[ignore = "needs root and Node"]
fn a_hint_in_a_busy_worker_does_not_make_its_cluster_the_service() {
    on_private_host(|| {
        let server = Server::start(r#"WORKER_ENV='{"SERVER_PORT": 8080}' exec node cluster.js"#);
        let request = server.slow_requests(1).remove(0);
        assert!(gstop("--json -t 1h 8080").exits(3).signalled().is_empty());
        server.release();
        assert_eq!(request.status(), Some(200));
    });
}

#[test]
#[ignore = "needs root and Node"]
fn an_env_file_is_not_the_script() {
    on_private_host(|| {
        let folder = fixtures();
        folder.write("a.env", "A=1");
        folder.write(
            "deploy.js",
            "require('child_process').execSync('gstop -v 8080', {stdio: 'inherit'})",
        );
        let server = Server::start_in(
            folder,
            "exec node --env-file a.env cluster.js --server.port=8080",
        );
        server.process.until_says("worker ready", 3);
        let run = server
            .run("exec node --env-file a.env deploy.js")
            .exits(0)
            .never_says("callers");
        assert_eq!(run.stdout.matches("stopped node cluster.js").count(), 4);
    });
}

#[test]
#[ignore = "needs root and Python"]
fn an_idle_pool_that_inherited_a_closed_connection_is_asked_at_once() {
    on_private_host(|| {
        let server = Server::start("exec python3 pool.py --server.port=8080");
        assert_eq!(gstop("--json -t 1h 8080").exits(0).signalled().len(), 3);
        assert!(server.port.is_free());
    });
}

#[test]
#[ignore = "needs root and gunicorn"]
fn a_master_with_no_evidence_is_never_signalled_and_its_respawn_is_exit_3() {
    on_private_host(|| {
        let server = Server::start("exec gunicorn -w 1 -b :8080 --reuse-port shop:wsgi");
        let run = gstop("--json --any --settle 1m 8080")
            .exits(3)
            .says("taken the service's place")
            .prints(r#""may_restart":true"#);
        assert!(!run.signalled().contains(&server.process.pid()) && server.process.is_running());
    });
}

#[test]
#[ignore = "needs root and uvicorn"]
fn a_reloader_that_only_keeps_the_port_bound_is_stopped() {
    on_private_host(|| {
        let folder = fixtures();
        folder.write("broken.py", "def (");
        let reloader = Started::new(&mut crate::shell_in(
            &folder,
            "exec uvicorn --reload --port 8080 broken:app",
        ));
        reloader.until_says("SyntaxError", 1);
        gstop("8080").exits(3).says("is bound to 127.0.0.1:8080");
        gstop("--any 8080")
            .exits(0)
            .prints(format!("uvicorn (PID {})", reloader.pid()));
        assert!(!reloader.is_running());
    });
}

#[test]
#[ignore = "needs root and nginx"]
fn an_nginx_daemon_that_is_already_draining_keeps_its_request() {
    on_private_host(|| {
        let server =
            Server::start("(PORT=8081 node plain.js &); nginx -e stderr -p $PWD -c nginx.conf");
        assert_eq!(gstop("--list --any 8080").stdout.lines().count(), 2);
        let request = server.slow_requests(1).remove(0);
        gstop("--any --no-kill -t 0.5 8080")
            .exits(3)
            .says("sent SIGQUIT");
        let again = start_gstop("--any 8080");
        again.until_says("already draining", 1);
        server.release();
        assert_eq!(request.status(), Some(200));
        again.finish().exits(0).never_says("warning");
    });
}

#[test]
#[ignore = "needs root and Streamlit"]
fn streamlit_declares_its_port_with_a_space() {
    on_private_host(|| {
        let options =
            "--server.address 127.0.0.1 --server.headless true --browser.gatherUsageStats false";
        let server = Server::start(format!(
            "touch page.py; exec streamlit run page.py --server.port 8080 {options}"
        ));
        gstop("8080")
            .exits(0)
            .prints("streamlit (PID")
            .never_says("SIGKILL");
        server.process.finish().prints("Stopping");
    });
}

#[test]
#[ignore = "needs root, Node and tmux"]
fn tmux_does_not_vouch_for_an_undeclared_listener() {
    on_private_host(|| {
        let _server =
            Server::start("tmux -S socket new -d sh -c 'exec node plain.js' --server.port=8080");
        let advice = gstop("8080").exits(3).says("--name plain.js 8080").advice();
        run(&mut bash(advice)).exits(0).prints("node plain.js");
    });
}

#[test]
#[ignore = "needs root, Python, PHP, fish, Java and Node"]
fn no_interpreters_secret_is_printed() {
    on_private_host(|| {
        let folder = fixtures();
        folder.write(
            "srv.py",
            "import time; print('0 ready', flush=True); time.sleep(600)",
        );
        folder.write("srv.php", "<?php echo \"0 ready\\n\"; sleep(600);");
        folder.write("Srv.java", "class Srv { public static void main(String[] a) throws Exception { System.out.println(\"0 ready\"); Thread.sleep(600000); } }");
        folder.write("options", "srv.jar");
        for script in [
            "exec python3 -msrv --password hunter2 --server.port=8080",
            "exec php --define k=hunter2 srv.php --server.port=8080",
            "exec fish --command 'echo 0 ready; sleep 600; echo hunter2' -- --server.port=8080",
            "javac Srv.java && jar cfe srv.jar Srv Srv.class && exec java -jar @options hunter2 --server.port=8080",
            "exec node -e 'process.title = \"https://host/hunter2 --server.port=8080\"; console.log(\"0 ready\"); setTimeout(() => {}, 6e5)'",
        ] {
            let process = Started::new(&mut crate::shell_in(&folder, script)).ready(1);
            for flags in ["--list", "-v --json"] {
                gstop(format!("{flags} 8080"))
                    .exits(0)
                    .prints(process.pid())
                    .never_says("hunter2");
            }
        }
    });
}

#[test]
#[ignore = "needs root and Celery"]
fn of_celery_with_its_titles_only_the_main_process_is_signalled() {
    on_private_host(|| {
        let folder = fixtures();
        let script = "python tasks.py && C_FORCE_ROOT=1 exec celery -A tasks worker -c 2";
        let worker = Started::new(&mut crate::shell_in(&folder, script));
        worker.until_says("request began", 2);
        gstop("--name celery").exits(1).says("celeryd (PID");
        let stopping = start_gstop("--json --name 'celery*'");
        worker.until_says("Warm shutdown", 1);
        folder.write("release", "");
        assert_eq!(stopping.finish().exits(0).signalled(), [worker.pid()]);
        assert_eq!(worker.output().matches("task finished").count(), 2);
    });
}

#[test]
#[ignore = "needs root, PHP and Java"]
fn php_is_the_service_although_a_java_job_has_inherited_its_listener() {
    on_private_host(|| {
        let folder = fixtures();
        folder.write("Job.java", "class Job { public static void main(String[] a) throws Exception { new java.io.File(\"began\").createNewFile(); Thread.sleep(600000); } }");
        folder.write("index.php", "<?php if (!file_exists('started')) { touch('started'); exec('java Job.java > /dev/null 2>&1 &'); }");
        let server = Server::start_in(folder, "SERVER_PORT=8080 exec php -S 127.0.0.1:8080");
        until("the job", || {
            std::fs::exists(server.folder.path("began")).unwrap()
        });
        assert!(
            gstop("--json 8080")
                .exits(0)
                .signalled()
                .contains(&server.process.pid())
        );
        assert!(server.port.is_free());
    });
}

#[test]
#[ignore = "needs root, Node and Ruby"]
fn the_script_after_an_unknown_switch_is_doubt_and_the_command_stops_it() {
    on_private_host(|| {
        for (line, name) in [
            (
                "node --openssl-legacy-provider plain.js --port 8080",
                "plain.js",
            ),
            ("ruby -W0 forking.rb -p 8080", "forking.rb"),
        ] {
            let server = Server::start(format!("exec {line}"));
            server
                .run(
                    gstop(format!("--if-running --name {name}"))
                        .exits(3)
                        .advice(),
                )
                .exits(0);
            assert!(server.port.is_free());
        }
    });
}

#[test]
#[ignore = "needs root, Java and daemon"]
fn a_jvm_that_daemon_has_labelled_is_an_ordinary_jvm() {
    on_private_host(|| {
        let folder = Folder::new();
        let start = format!(
            "javac -d . {ROOT}/tests/spring/Plain.java && jar cfe app.jar Plain Plain.class
            exec daemon --foreground --unsafe --name orders --pidfiles $PWD --chdir $PWD -- $(command -v java) -Dserver.port=8080 -jar app.jar"
        );
        let _daemon = Started::new(&mut crate::shell_in(&folder, start)).ready(1);
        for flags in ["8080", "--name app.jar", "--name orders"] {
            gstop(format!("-n {flags}"))
                .exits(0)
                .prints("would stop java app.jar");
        }
    });
}
