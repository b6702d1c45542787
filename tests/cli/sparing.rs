//! Who is left alone.

use crate::support::*;

#[test]
fn the_calling_shell_lives() {
    let port = Port::new();
    let service = standin(port.served());
    run(&mut bash(format!(
        "gstop {port}; echo --server.port={port}"
    )))
    .exits(0)
    .prints(format!("--server.port={port}"));
    service.assert_stopped_gracefully();
}

#[test]
fn a_deploy_and_the_one_queued_behind_it_live() {
    let (folder, port) = (Folder::new(), Port::new());
    let script = format!(
        "echo queued; until mkdir {lock} 2>/dev/null; do sleep 0.01; done; cd /; (gstop -v {port}; echo status $?); rmdir {lock}",
        lock = folder.path("lock")
    );
    std::fs::create_dir(folder.path("lock")).unwrap();
    let path = folder.write("deploy.sh", &script);
    let deploys = [path.as_str(), "./deploy.sh"].map(|path| {
        Started::new(
            bash(format!("exec bash {path} --server.port={port}")).current_dir(folder.path("")),
        )
    });
    for deploy in &deploys {
        deploy.until_says("queued", 1);
    }
    std::fs::remove_dir(folder.path("lock")).unwrap();
    // The first to get the lock spares itself, its subshell and the queued deploy.
    let runs = deploys
        .each_ref()
        .map(|deploy| deploy.finish().exits(0).prints("status 1"));
    assert!(
        runs.iter()
            .any(|run| run.stderr.matches("its callers").count() >= 3)
    );
}

#[test]
#[cfg(target_os = "linux")]
fn the_rest_of_the_pipeline_lives_but_not_a_service_in_the_same_group() {
    let (folder, port) = (Folder::new(), Port::new());
    let (go, log) = (folder.path("go"), folder.path("log"));
    let script = Started::new(&mut bash(format!(
        "$STANDIN --server.port={port} &
        (until [ -e {go} ]; do sleep 0.01; done; exec gstop --json {port}) | cat | $STANDIN --server.port={port} read-stdin > {log} &
        echo $! reader; wait $!; cat {log} >&2"
    )))
    .ready(1);
    let reader = script.until_says("reader", 1).logged("reader")[0];
    until("the reader", || {
        gstop(format!("-n {port}"))
            .stdout
            .contains(&format!("PID {reader}"))
    });
    folder.write("go", "");
    script.finish().exits(0).says(format!(
        r#"{{"pid":{reader},"name":"standin","reason":"caller"}}"#
    ));
    assert_eq!(script.logged("done"), script.children());
}

#[test]
fn a_service_may_restart_itself() {
    let (folder, port) = (Folder::new(), Port::new());
    let go = folder.path("go");
    let service = standin(format!(
        "{} 'run=until [ -e {go} ]; do sleep 0.01; done; {GSTOP} --tree {port}; echo status $?'",
        port.served()
    ));
    folder.write("go", "");
    assert!(
        service
            .until_says("status", 1)
            .stdout()
            .contains("status 0"),
        "{}",
        service.output()
    );
    service.assert_stopped_gracefully();
}

#[test]
fn a_client_lives() {
    let port = Port::new();
    let service = standin(port.served());
    let client = standin(format!("connect={}", port.address()));
    let run = gstop(format!("-v --any --json {port}")).exits(0);
    if cfg!(target_os = "linux") {
        run.spares(client.pid(), "client");
    }
    service.assert_stopped_gracefully();
    client.assert_untouched();
}

#[test]
#[cfg(target_os = "linux")]
fn a_client_lives_even_if_it_has_the_argument() {
    let port = Port::new();
    let _server = standin(format!("listen={}", port.address()));
    let client = standin(format!("--server.port={port} connect={}", port.address()));
    gstop(format!("--json {port}"))
        .exits(3)
        .spares(client.pid(), "client");
    client.assert_untouched();
}

#[test]
fn a_draining_service_that_calls_itself_is_no_client() {
    let port = Port::new();
    let service = standin(format!("{} connections=1 close hang", port.served()));
    service.signal(Signal::SIGTERM);
    until("the listener to close", || port.is_free());
    gstop(format!("-n {port}"))
        .exits(0)
        .prints(format!("would stop standin (PID {})", service.pid()));
}

#[test]
fn carriers_and_bystanders_live() {
    let (folder, port) = (Folder::new(), Port::new());
    let start = |name| folder.start(name, format!("--server.port={port}"));
    let carrier = start("ssh");
    gstop(format!("--json {port}"))
        .exits(1)
        .spares(carrier.pid(), "carrier");
    let (service, bystander) = (standin(port.served()), start("report"));
    gstop(format!("--json {port}"))
        .exits(0)
        .spares(bystander.pid(), "bystander");
    service.assert_stopped_gracefully();
    carrier.assert_untouched();
    bystander.assert_untouched();
}

#[test]
fn a_wrapper_is_given_time_to_finish() {
    let (folder, port) = (Folder::new(), Port::new());
    let script = folder.write("start.sh", "$STANDIN \"$@\"; sleep 0.2; echo cleaned up");
    let wrapper = Started::new(&mut bash(format!("exec bash {script} {}", port.served()))).ready(1);
    gstop(format!("--json {port}"))
        .exits(0)
        .spares(wrapper.pid(), "wrapper")
        .never_says("may restart");
    assert!(wrapper.stdout().contains("cleaned up"));
}

#[test]
fn a_wrapper_that_stays_is_a_warning() {
    let (folder, port) = (Folder::new(), Port::new());
    let script = folder.write(
        "start.sh",
        "while true; do $STANDIN \"$@\"; sleep 600; done",
    );
    let wrapper = Started::new(&mut bash(format!("exec bash {script} {}", port.served()))).ready(1);
    gstop(&port)
        .exits(0)
        .says("may restart")
        .says(format!("kill {}", wrapper.pid()));
    assert!(wrapper.is_running());
}

#[test]
fn a_dry_run_sends_nothing_and_says_why() {
    let port = Port::new();
    let service = standin(port.served());
    gstop(format!("-n {port}")).exits(0).prints(format!(
        "would stop standin (PID {}): it has --server.port",
        service.pid()
    ));
    assert_eq!(
        gstop(format!("-n --json {port}")).json()["ports"][0]["outcome"],
        "running"
    );
    gstop(format!("-n {}", Port::new())).exits(1);
    service.assert_untouched();
}

#[test]
fn a_batch_jvm_that_shares_the_property_lives_and_is_named() {
    let (folder, port) = (Folder::new(), Port::new());
    let web = folder.start(
        "java",
        format!(
            "-Dserver.port={port} -jar web.jar listen={}",
            port.address()
        ),
    );
    let batch = folder.start("java", format!("-Dserver.port={port} -jar batch.jar"));
    gstop(&port)
        .exits(0)
        .says(format!("sparing java batch.jar (PID {})", batch.pid()));
    web.assert_stopped_gracefully();
    batch.assert_untouched();
}

#[test]
fn a_test_script_beside_an_undeclared_listener_lives() {
    let (folder, port) = (Folder::new(), Port::new());
    let listener = standin(format!("listen={}", port.address()));
    let tests = folder.start("smoke-test", format!("--server.port {port}"));
    gstop(&port)
        .exits(3)
        .says(format!("standin (PID {}) listens", listener.pid()));
    [listener, tests].iter().for_each(Started::assert_untouched);
}

#[test]
fn any_spares_the_port_forwarders_of_orbstack_and_colima() {
    let folder = Folder::new();
    for (name, title) in [
        ("OrbStack Helper", None),
        ("ssh", Some("ssh: /Users/a/.colima/ssh.sock [mux]")),
    ] {
        let port = Port::new();
        let mut command = folder.program(name, "");
        if let Some(title) = title {
            std::os::unix::process::CommandExt::arg0(&mut command, title);
        }
        let forwarder = with_variable(
            command,
            "STANDIN_ARGUMENTS",
            format!("listen={}", port.address()),
        );
        gstop(format!("--json --any {port}"))
            .exits(3)
            .spares(forwarder.pid(), "manager");
        forwarder.assert_untouched();
    }
}

#[test]
fn the_logging_subshell_of_a_start_script_lives_while_the_jvm_closes() {
    let (folder, port) = (Folder::new(), Port::new());
    let java = folder.copy(&STANDIN, "java");
    let path = folder.write(
        "start.sh",
        &format!(
            "{java} -jar a.jar \"$@\" | while read -r line; do echo \"$line\"; done; echo logged"
        ),
    );
    let script = Started::new(&mut bash(format!(
        "exec bash {path} --server.port={port} drain-ms=200"
    )))
    .ready(1);
    assert_eq!(
        gstop(format!("--json {port}")).exits(0).signalled(),
        script.children()
    );
    script.finish().exits(0).prints("done\nlogged");
}

#[test]
fn a_script_that_only_has_the_file_name_of_the_caller_is_no_caller() {
    let (folder, port) = (Folder::new(), Port::new());
    folder.write(
        "service/run.sh",
        "echo 0 ready; while true; do sleep 0.1; done",
    );
    let service = Started::new(
        bash(format!("exec bash run.sh --server.port={port}")).current_dir(folder.path("service")),
    )
    .ready(1);
    // By a link it is the caller's own file, and at another path it is not.
    std::os::unix::fs::symlink(folder.path("service"), folder.path("current")).unwrap();
    let call = format!("gstop {port}; exit");
    let script = folder.write("service/run.sh.new", &call);
    std::fs::rename(script, folder.path("service/run.sh")).unwrap();
    run(&mut bash(format!(
        "exec bash {}",
        folder.path("current/run.sh")
    )))
    .exits(1)
    .says(format!("sparing bash run.sh (PID {})", service.pid()));
    run(&mut bash(format!(
        "exec bash {}",
        folder.write("runner/run.sh", &call)
    )))
    .exits(0);
    assert!(!service.is_running());
}

#[test]
#[cfg(target_os = "linux")]
fn a_client_whose_own_end_has_the_ports_number_lives() {
    let (port, remote) = (Port::new(), Port::new());
    let _server = standin(format!("listen={}", remote.address()));
    let client = standin(format!("bind={} call={}", port.address(), remote.address()));
    gstop(format!("--any {port}")).exits(1);
    client.assert_untouched();
}
