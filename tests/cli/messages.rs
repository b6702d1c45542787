//! Sentences that must be true in every case that prints them.

use crate::support::*;

#[test]
fn a_management_port_is_neither_idle_nor_the_port_of_an_app_without_server_port() {
    let (port, management) = (Port::new(), Port::new());
    let service = standin(format!("{} listen={}", port.served(), management.address()));
    gstop(&management)
        .exits(3)
        .says(format!("not started with --server.port={management};"));
    for flags in ["-n", ""] {
        gstop(format!("{flags} {port} {management}"))
            .exits(0)
            .never_says("nothing runs");
    }
    service.assert_stopped_gracefully();
}

#[test]
fn a_launch_script_with_no_port_is_not_said_to_have_passed_one_on() {
    let (folder, owned) = (Folder::new(), Port::new());
    let (jar, java) = (format!("app{owned}.jar"), folder.copy(&STANDIN, "java"));
    let path = folder.write(&jar, &format!("{java} -jar $0; exit"));
    let _script = Started::new(&mut command("bash", path)).ready(1);
    gstop(format!("-n --name {jar}"))
        .exits(0)
        .prints("only started")
        .never_says("--server.port");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root"]
fn pid_1_is_not_said_to_manage_other_programs() {
    let line = format!(
        "-pf --kill-child --mount-proc {} 'run={GSTOP} --pid 1'",
        *STANDIN
    );
    let container = Started::new(&mut command("unshare", line));
    container.until_says("it is PID 1", 1);
    assert!(!container.output().contains("manages"));
}
