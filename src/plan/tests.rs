use super::*;
use crate::testing::{Host, PORT};
use crate::verify::verdict::{self, Failure};

const DEFAULT: Reach = Reach {
    any: false,
    tree: false,
};
const WIDEST: Reach = Reach {
    any: true,
    tree: true,
};
const APP: &str = "java|-jar|app.jar|--server.port=8080";

fn targets(plan: &Plan) -> Vec<i32> {
    plan.targets.keys().map(|id| id.pid.as_raw()).collect()
}

fn spared(plan: &Plan) -> Vec<(i32, Reason)> {
    plan.spared
        .iter()
        .map(|(id, spared)| (id.pid.as_raw(), spared.reason))
        .collect()
}

#[test]
fn a_declarer_is_a_target_even_with_no_socket() {
    let mut host = Host::new();
    host.add(10, 1, "python|app.py|--server.port=8080");
    host.add(11, 1, "python|app.py|--server.port=18080");
    assert_eq!(targets(&host.plan(DEFAULT)), [10]);
}

#[test]
fn programs_that_pass_the_argument_on_are_spared() {
    let mut host = Host::new();
    host.add(10, 1, "npm start --server.port=8080");
    host.add(11, 10, "node|app.js|--server.port=8080")
        .listen(11, "0.0.0.0");
    host.add(12, 1, "ssh|host|--server.port=8080");
    host.add(13, 1, "node|report.js|--server.port=8080");
    host.add(14, 1, "node|app.js|--server.port=8080");
    host.add(15, 11, "helper|--server.port=8080");
    let plan = host.plan(DEFAULT);
    assert_eq!(targets(&plan), [11, 14, 15]);
    assert_eq!(
        spared(&plan),
        [
            (10, Reason::Wrapper),
            (12, Reason::Carrier),
            (13, Reason::Bystander)
        ]
    );
}

#[test]
fn any_leaves_pid_1_and_managers_alone() {
    for (pid, line) in [
        (1, "app"),
        (10, "docker-proxy|-host-port|8080"),
        (10, "PM2 v6.0.0: God Daemon (/root/.pm2)"),
        (10, "systemd|--user"),
        (10, "python3|/usr/bin/supervisord"),
    ] {
        let mut host = Host::new();
        host.add(pid, 0, line).listen(pid, "0.0.0.0");
        assert_eq!(
            spared(&host.plan(WIDEST)),
            [(pid, Reason::Manager)],
            "{line}"
        );
    }
}

#[test]
fn a_script_of_the_same_name_elsewhere_is_no_caller() {
    let mut host = Host::new();
    host.add(2, 1, "node|/runner/index.js")
        .add(10, 1, "node|index.js|--server.port=8080");
    assert_eq!(spared(&host.plan(DEFAULT)), [(10, Reason::Caller)]);
    for (pid, file) in [(2, "/runner/index.js"), (10, "/srv/index.js")] {
        host.snapshot
            .script_files
            .insert(crate::model::snapshot::Pid::from_raw(pid), file.into());
    }
    assert_eq!(targets(&host.plan(DEFAULT)), [10]);
}

#[test]
fn only_the_tree_reaches_jobs_and_other_services_that_a_service_started() {
    let mut host = Host::new();
    host.add(10, 1, APP).listen(10, "0.0.0.0");
    host.add(11, 10, "java|-jar|app.jar|--export").add(
        12,
        10,
        "java|-jar|app.jar|--server.port=9090",
    );
    assert_eq!(targets(&host.plan(DEFAULT)), [10]);
    assert_eq!(targets(&host.plan(WIDEST)), [10, 11, 12]);
}

#[test]
fn a_listener_is_in_the_way_only_where_it_overlaps() {
    for (service, other, is_in_the_way) in [
        (Some("127.0.0.1"), "127.0.0.2", false),
        (Some("127.0.0.1"), "::1", false),
        (Some("::ffff:127.0.0.1"), "127.0.0.1", true),
        (Some("127.0.0.1"), "::", true),
        (Some("0.0.0.0"), "127.0.0.2", true),
        (None, "127.0.0.2", true),
    ] {
        let (mut before, mut after) = (Host::new(), Host::new());
        for host in [&mut before, &mut after] {
            host.add(20, 1, "nginx").listen(20, other);
        }
        before.add(10, 1, APP);
        if let Some(address) = service {
            before.listen(10, address);
        }
        let failures = verdict::obstacles(&before.plan(DEFAULT), &after.snapshot);
        assert_eq!(
            matches!(failures[..], [Failure::Held { .. }]),
            is_in_the_way,
            "{service:?} {other}"
        );
    }
}

#[test]
fn what_was_spared_has_not_come_back_unless_it_has_become_the_service() {
    let mut before = Host::new();
    before
        .add(10, 1, "bash|start.sh|--server.port=8080")
        .add(11, 10, "app|--server.port=8080")
        .listen(11, "::");
    before.add_with(12, 1, "app|--server.port=8080", |process| {
        process.in_other_network = true
    });
    for (pid, line, is_back) in [
        (10, "bash|start.sh|--server.port=8080", false),
        (20, "bash|start.sh|--server.port=8080", false),
        (10, APP, true),
        (20, "app|--server.port=8080", true),
    ] {
        let mut after = Host::new();
        after.add(pid, 1, line);
        let failures = verdict::obstacles(&before.plan(DEFAULT), &after.snapshot);
        assert_eq!(
            matches!(failures[..], [Failure::CameBack { .. }]),
            is_back,
            "{pid} {line}"
        );
    }
}

#[test]
fn the_script_to_end_is_the_loop_and_not_one_that_it_started_again() {
    let (mut before, mut after) = (Host::new(), Host::new());
    before
        .add(10, 1, "bash|loop.sh")
        .add(11, 10, "bash|inner.sh")
        .add(12, 11, APP);
    // The new inner script is as old as gstop, as when both start within one clock tick.
    after
        .add(10, 1, "bash|loop.sh")
        .add_with(1000, 10, "bash|inner.sh", |script| script.id.started = 999);
    after.add(1001, 1000, APP);
    let failures = verdict::obstacles(&before.plan(DEFAULT), &after.snapshot);
    let [
        Failure::CameBack {
            restarter: Some(restarter),
            ..
        },
    ] = &failures[..]
    else {
        panic!("{failures:?}")
    };
    assert_eq!(restarter.command, "kill 10 && gstop --if-running 8080");
}

#[test]
fn over_random_tables_only_what_matches_is_planned_and_nothing_spared_is() {
    let lines = [
        APP,
        "java|-Dserver.port=8080|Main",
        "java|-jar|app.jar|--server.port=80|--peer.server.port=8080",
        "node|app.js|--server.port=8080",
        "node|app.js",
        "bash|deploy.sh|--server.port=8080",
        "sh|-c|app --server.port=8080",
        "grep|--server.port=8080",
        "docker-proxy",
        "sleep",
    ];
    let mut planned = 0;
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut host = Host::new();
        host.add(2, 1, "bash|deploy.sh|--server.port=8080");
        // What each process is, recorded apart from the code under test.
        let mut facts = BTreeMap::from([
            (1, (0, "init", false, false)),
            (2, (1, lines[5], false, false)),
        ]);
        for pid in 3..random.i32(4..25) {
            let (parent, line) = (random.i32(1..pid), random.choice(lines).unwrap());
            let (listens, is_foreign) = (random.u8(..5) == 0, random.u8(..8) == 0);
            host.add_with(pid, parent, line, |process| {
                process.in_other_network = is_foreign
            });
            if listens {
                host.listen(pid, "0.0.0.0");
            }
            facts.insert(pid, (parent, line, listens, is_foreign));
        }
        let reach = Reach {
            any: random.bool(),
            tree: random.bool(),
        };
        let plan = host.plan(reach);
        let chosen = targets(&plan);
        assert!(
            plan.spared.keys().all(|id| !plan.targets.contains_key(id)),
            "seed {seed}"
        );
        assert!(
            !chosen.contains(&host.snapshot.own_pid.as_raw()),
            "seed {seed}"
        );
        for (pid, &(parent, line, listens, is_foreign)) in &facts {
            let declares =
                line.ends_with(&format!("|--server.port={PORT}")) || line.contains("-Dserver");
            let above = std::iter::successors(Some(parent), |pid| Some(facts.get(pid)?.0));
            let chosen_above: Vec<_> = above
                .filter(|pid| chosen.contains(pid))
                .map(|pid| facts[&pid])
                .collect();
            let descends = !chosen_above.is_empty();
            let is_worker = chosen_above
                .iter()
                .any(|&(_, master, listens, _)| listens && master.starts_with(line));
            let may = declares
                || (listens && reach.any)
                || (descends && (listens || reach.tree || is_worker));
            let must_not = *pid <= 2
                || is_foreign
                || line == "docker-proxy"
                || (!listens && (line == lines[5] || line == lines[7]));
            let must = declares && !is_foreign && (listens || line.starts_with("java"));
            let is_chosen = chosen.contains(pid);
            assert!(
                if is_chosen { may && !must_not } else { !must },
                "seed {seed}, PID {pid}: {facts:#?}"
            );
        }
        planned += chosen.len();
    }
    assert!(planned > 3000);
}
