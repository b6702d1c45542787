use super::*;
use crate::model::{StopCommand, Unit, UnitState};

fn in_unit(host: &mut Host, child: i32, main_pid: i32, restarts: bool) -> &mut Host {
    let state = Some(UnitState {
        main_pid: Some(Pid::from_raw(main_pid)),
        restart: if restarts { "always" } else { "no" }.to_owned(),
        ..UnitState::default()
    });
    let unit = Unit {
        name: "a.service".to_owned(),
        state,
    };
    host.snapshot.units.insert(Pid::from_raw(child), unit);
    host
}

#[test]
fn under_systemd_only_the_main_process_of_a_unit_that_restarts_is_supervised() {
    for (above, main_pid, restarts, expected) in [
        ("bash|start.sh", 10, true, "11:Supervised 12:Supervised"),
        ("su|shop|-c|app", 10, true, "11:Supervised 12:Supervised"),
        ("bash|start.sh", 11, true, "11:Supervised 12:Supervised"),
        ("bash|start.sh", 10, false, "11 12<11"),
        ("bash|start.sh", 77, true, "11 12<11"),
        (
            "java|-jar|jenkins.war|--server.port=9090",
            10,
            true,
            "11 12<11",
        ),
        ("bash", 10, true, "11 12<11"),
    ] {
        let mut host = Host::new();
        host.add(1, 0, "systemd")
            .add(10, 1, above)
            .add(11, 10, "app|--server.port=8080")
            .add(12, 11, "app");
        check(in_unit(&mut host, 10, main_pid, restarts), "8080", expected);
        check(&host, "--ignore-supervisor 8080", "11 12<11");
        check(&host, "--signal 0 8080", "11 12<11");
    }
}

#[test]
fn what_the_calling_script_has_started_is_not_its_supervisors() {
    let mut host = Host::new();
    host.add(3, 1, "runsv")
        .add(4, 3, "bash|agent.sh")
        .add(GSTOP, 4, "gstop")
        .add(10, 4, APP);
    check(&host, "8080", "10");
}

#[test]
fn a_supervisors_command_is_given_only_where_it_is_certain() {
    const PM2: &str = "PM2_HOME=/pm2 ; PM2 v6: God Daemon";
    const NAMED: &str = "SUPERVISOR_GROUP_NAME=all|SUPERVISOR_PROCESS_NAME=all";
    let pm2 = Some(StopCommand::Pm2 {
        id: 3,
        home: Some("/pm2".into()),
    });
    let supervisord = Some(StopCommand::Supervisord {
        name: "all:all".into(),
        config: "/a.conf".into(),
    });
    for (line, variables, expected) in [
        (PM2, "name=index|pm_id=3", pm2.clone()),
        (PM2, r#"pm2_env={"name":"index","pm_id":3}"#, pm2),
        (PM2, "", None),
        ("PM2 v6: God Daemon", "pm_id=3", None),
        ("python3|supervisord|--config|/a.conf", NAMED, supervisord),
        ("python3|supervisord|-c|/a.conf", "", None),
        ("python3|supervisord|-c|a.conf", NAMED, None),
        ("python3|supervisord", NAMED, None),
    ] {
        let mut host = Host::new();
        host.add(10, 1, line)
            .add(20, 10, &format!("{variables} ; bash|start.sh"))
            .add(21, 20, APP);
        let supervisor = host.plan("8080").spared[&identity(21)].supervisor.clone();
        assert_eq!(supervisor.unwrap().command, expected, "{line} {variables}");
    }
}

#[test]
fn an_orphan_that_supervisord_has_adopted_as_pid_1_is_not_its_program() {
    let mut host = Host::new();
    check(
        host.add(1, 0, "python3|supervisord").add(10, 1, APP),
        "8080",
        "10",
    );
    check(
        host.change(10, |program| program.stat.group = 10),
        "8080",
        "10:Supervised",
    );
}
