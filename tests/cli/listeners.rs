//! Listeners that do not declare their port: exit 3, `--any` and `--list`.

use crate::support::*;

#[test]
fn an_undeclared_listener_is_named_with_a_command_that_stops_it() {
    let port = Port::new();
    let server = standin(format!("listen={}", port.address()));
    gstop(format!("-n {port}")).exits(3);
    let advice = gstop(format!("--if-running {port}"))
        .exits(3)
        .says(format!("PID {}", server.pid()))
        .advice();
    server.assert_untouched();
    assert_eq!(advice, format!("gstop --any --if-running {port}"));
    run(&mut bash(advice)).exits(0);
    server.assert_stopped_gracefully();
}

#[test]
fn an_old_instance_in_the_way_of_a_starting_service_is_exit_3() {
    let port = Port::new();
    let (old, starting) = (
        standin(format!("listen={}", port.address())),
        standin(format!("--server.port={port}")),
    );
    gstop(&port)
        .exits(3)
        .says(format!("standin (PID {}) listens", old.pid()));
    starting.assert_stopped_gracefully();
    old.assert_untouched();
}

#[test]
#[cfg(target_os = "linux")]
fn a_listener_on_another_address_is_not_in_the_way() {
    let port = Port::new();
    let (service, other) = (
        standin(port.served()),
        standin(format!("listen=127.0.0.2:{port}")),
    );
    gstop(&port).exits(0);
    service.assert_stopped_gracefully();
    other.assert_untouched();
}

#[test]
fn any_covers_ipv6_and_a_listener_behind_many_descriptors_but_not_udp() {
    // The port's lock is a UDP socket of this test, so a search that took UDP would report it.
    let port = Port::new();
    let servers = [
        standin(format!("listen=[::1]:{port}")),
        standin(format!("files=200 listen={}", port.address())),
    ];
    gstop(format!("--any --json {port}"))
        .exits(0)
        .prints(r#""spared":[]"#);
    servers.iter().for_each(Started::assert_stopped_gracefully);
}

#[test]
fn a_process_on_two_ports_gets_one_signal() {
    let (port, management) = (Port::new(), Port::new());
    for flags in ["", "--any"] {
        let service = standin(format!(
            "{} listen={} drain-ms=100",
            port.served(),
            management.address()
        ));
        gstop(format!("-n {flags} {port} {management}")).exits(0);
        assert_eq!(
            gstop(format!("{flags} {port} {management}"))
                .exits(0)
                .stdout
                .lines()
                .count(),
            1
        );
        service.assert_stopped_gracefully();
    }
}

#[test]
fn the_list_is_aligned_and_tells_what_needs_any() {
    let [serving, starting, plain, by_variable] = [(); 4].map(|()| Port::new());
    let processes = [
        standin(serving.served()),
        standin(format!("--server.port={starting}")),
        standin(format!("listen={}", plain.address())),
        with_variable(
            command(&STANDIN, format!("listen={}", by_variable.address())),
            "SERVER_PORT",
            &by_variable,
        ),
    ];
    let row = |table: &str, port: &Port| -> Option<String> {
        let row = table
            .lines()
            .find(|row| row.starts_with(&format!("{port} ")))?;
        assert_eq!(row.find("standin"), table.find("NAME"), "{table}");
        let cells = Vec::from_iter(row.split_whitespace());
        Some(format!(
            "{} {} {}",
            cells[1],
            cells[5],
            row.rsplit("  ").next()?
        ))
    };
    let table = gstop("--list").exits(0).stdout;
    assert_eq!(
        row(&table, &serving).unwrap(),
        format!("{} yes gstop {serving}", processes[0].pid())
    );
    assert_eq!(
        row(&table, &starting).unwrap(),
        format!("{} no gstop {starting}", processes[1].pid())
    );
    assert_eq!(
        row(&table, &by_variable).unwrap(),
        format!("{} yes gstop {by_variable}", processes[3].pid())
    );
    assert_eq!(row(&table, &plain), None);

    let table = gstop(format!("--list --any {plain} {starting}"))
        .exits(0)
        .stdout;
    assert_eq!(
        row(&table, &plain).unwrap(),
        format!("{} yes gstop --any {plain}", processes[2].pid())
    );
    assert_eq!(table.lines().count(), 3);
    assert_eq!(
        gstop(format!("--list --json {serving}")).json()["ports"][0]["outcome"],
        "running"
    );
    gstop(format!("--list --json {plain}"))
        .exits(0)
        .prints(r#"{"ports":[]}"#);
    processes.iter().for_each(Started::assert_untouched);
}

#[test]
fn the_list_offers_no_batch_job_that_a_stop_would_spare() {
    let (folder, port) = (Folder::new(), Port::new());
    let batch = folder.start("java", format!("-Dserver.port={port} -jar batch.jar"));
    assert_eq!(gstop("--list --json").listed(&port), [batch.pid()]);
    let _app = standin(format!("listen={}", port.address()));
    assert_eq!(gstop("--list --json").listed(&port), [0; 0]);
    gstop(format!("-n --json {port}")).spares(batch.pid(), "bystander");
}
