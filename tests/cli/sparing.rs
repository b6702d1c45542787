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
            .any(|run| run.stderr.matches("gstop's callers").count() >= 3)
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
        echo reader $!; wait $!; cat {log} >&2"
    )))
    .ready(1);
    let reader: i32 = script
        .until_says("reader", 1)
        .stdout()
        .split_once("reader ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap()
        .parse()
        .unwrap();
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
    let start = |name| {
        Started::new(&mut command(
            &folder.copy(&STANDIN, name),
            format!("--server.port={port}"),
        ))
        .ready(1)
    };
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
