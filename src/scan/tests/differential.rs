//! On random hosts, the plan from the scan is the plan from a snapshot that holds everything: every
//! process, and every holder of each socket. Children inherit sockets, and outlive their parents.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;

use super::kernel::{self, Kernel, OWN_PID, Task};
use crate::model::SocketState::{Bound, Established, Listening};
use crate::model::{Pid, Query, Snapshot, Unit};
use crate::plan::Plan;
use crate::scan::{Extras, Scanner, identify, places};
use crate::testing::settings;

const SEEDS: u64 = 100;
const PORTS: [u16; 3] = [8080, 8081, 9090];
const QUERIES: &[&str] = &[
    "8080",
    "8080 8081",
    "--any 8080",
    "--tree 8080",
    "--any --tree 8080 8081",
    "--name app.jar",
    "--name orders",
    "--name 'app*' --tree",
    "--name app.jar 8080",
    "--name orders --any 8080",
    "--name /a/app.jar",
    "--name /a/app.jar 8080",
    "--name app.js 8080",
    "--name orders --dir /opt",
    "--name start.sh",
    "--name start.sh 8080",
    "--pid 4",
    "--pid 4 8080",
    "--list",
    "--list --any",
];
/// Command lines, some with an executable that they do not show. `#` stands for a port.
const LINES: &[(&str, Option<&str>)] = &[
    ("java|-jar|app.jar|--server.port=#", None),
    ("java|-Dserver.port=#|-jar|batch.jar", None),
    ("java|-jar|app.jar", None),
    ("java|-jar|batch.jar", None),
    ("flock|lock|java|--server.port=#", None),
    ("SERVER_PORT=# ; java|-jar|app.jar", None),
    ("SERVER_PORT=# ; java|-jar|app.jar|closing", None),
    ("SERVER_PORT=# ; java|-jar|app.jar|--|--server.port=#", None),
    (
        "_JAVA_OPTIONS=-Dserver.port=# ; java|-Dserver.port=#|Main",
        None,
    ),
    (
        r#"java|-jar|app.jar|--spring.application.json={"server":{"port":#}}"#,
        None,
    ),
    (
        "java|Launcher|-Dspring-boot.run.arguments=--server.port=#",
        None,
    ),
    ("shop|-Dserver.port=#|-jar|app.jar", Some("/jdk/java")),
    ("SERVER_PORT=# ; orders|--server.port|#", Some("libjvm")),
    (
        "orders: /jdk/java|-Dserver.port=#|-jar|app.jar",
        Some("/jdk/java"),
    ),
    ("SERVER_PORT=# ; orders|closing", Some("libjvm")),
    ("/opt/my apps/current", Some("/opt/orders")),
    ("node|app.js|--server.port|#", None),
    ("SERVER_PORT=# ; node|app.js", None),
    ("SERVER_PORT=# ; php|-S|:#", None),
    ("node|app.js", None),
    ("node|--new|app.js|start", None),
    ("PWD=/a ; java|-jar|app.jar", None),
    ("orders", None),
    ("bash|start.sh|--server.port=#", None),
    ("bash|start.sh", None),
    ("bash|deploy.sh|--server.port=#", None),
    ("SERVER_PORT=# ; bash|job.sh", None),
    ("tmux|new|--server.port=#", None),
    ("docker-proxy", None),
    ("sleep", None),
    ("runsv", None),
];

fn run_program(task: &mut Task, random: &mut Rng) {
    let (line, executable) = *random.choice(LINES).unwrap();
    task.line = line.to_owned();
    while task.line.contains('#') {
        task.line = task
            .line
            .replacen('#', &random.choice(PORTS).unwrap().to_string(), 1);
    }
    task.executable = executable;
    task.working_folder = random.choice(["/a", "/a", "/a", "/b"]).unwrap();
    (task.stat.is_fork, task.stat.stack) = (false, Some(random.u64(1..)));
}

/// Any process but PID 1, gstop and its shell, which stay as they are.
fn any_process(kernel: &Kernel, random: &mut Rng) -> Option<i32> {
    let pids = kernel
        .tasks
        .iter()
        .filter(|&(&pid, task)| pid > 2 && pid != OWN_PID && task.line != "idle");
    random.choice(Vec::from_iter(pids.map(|(&pid, _)| pid)))
}

fn start_process(kernel: &mut Kernel, pid: i32, random: &mut Rng) {
    let parent = any_process(kernel, random)
        .filter(|_| random.bool())
        .unwrap_or(1);
    let inherited = kernel.tasks[&parent].clone();
    let task = kernel.start(pid, parent, &inherited.line);
    if parent != 1 && random.u8(..3) == 0 {
        (task.executable, task.stat) = (inherited.executable, inherited.stat);
        task.stat.is_fork = true;
    } else {
        run_program(task, random);
    }
    (task.is_hidden, task.is_foreign) = (random.u8(..20) == 0, random.u8(..20) == 0);
    if random.bool() {
        task.sockets = inherited.sockets;
        // A job has its parent's variables too, and may detach itself.
        if let Some((variables, _)) = inherited.line.split_once(" ; ")
            && !task.line.contains(" ; ")
        {
            task.line = format!("{variables} ; {}", task.line);
        }
        task.parent = if random.u8(..3) == 0 { 1 } else { parent };
    }
    // Most programs open the port that they are given.
    let line = &kernel.tasks[&pid].line;
    let own = PORTS
        .into_iter()
        .find(|port| line.contains(&port.to_string()));
    let port = own
        .filter(|_| random.u8(..4) > 0)
        .or(random.choice(PORTS))
        .unwrap();
    match random.u8(..12) {
        0..3 => _ = kernel.open(pid, Listening, port, 0),
        3 => _ = kernel.open(pid, Bound, port, 0),
        4 => _ = kernel.open(pid, Established, port, 40_000),
        _ => {}
    }
}

/// Lets a process that has a socket and variables start a Java job, which inherits it and may detach itself.
fn start_job_with_listener(kernel: &mut Kernel, pid: i32, random: &mut Rng) {
    let holders = kernel
        .tasks
        .iter()
        .filter(|(_, task)| !task.sockets.is_empty() && task.line.contains(" ; "));
    let Some((parent, holder)) = random.choice(Vec::from_iter(
        holders.map(|(&pid, task)| (pid, task.clone())),
    )) else {
        return start_process(kernel, pid, random);
    };
    let variables = holder.line.split_once(" ; ").unwrap_or_default().0;
    let parent = if random.bool() { parent } else { 1 };
    kernel
        .start(pid, parent, &format!("{variables} ; java|Job"))
        .sockets = holder.sockets;
}

/// Lets a process start, exit, close its sockets, or be called by a new client.
fn change(kernel: &mut Kernel, pid: i32, random: &mut Rng) {
    let Some(other) = any_process(kernel, random) else {
        return start_process(kernel, pid, random);
    };
    match random.u8(..11) {
        10 => start_job_with_listener(kernel, pid, random),
        0 | 1 => kernel.exit(other),
        2 => kernel.tasks.get_mut(&other).unwrap().sockets.clear(),
        3 => {
            let (port, own_port) = (random.choice(PORTS).unwrap(), 41_000 + pid as u16);
            kernel.open(other, Established, port, own_port);
            run_program(kernel.start(pid, 1, ""), random);
            kernel.open(pid, Established, own_port, port);
        }
        _ => start_process(kernel, pid, random),
    }
}

/// What a scan with no short cuts would give.
fn whole_snapshot() -> Snapshot {
    let (tasks, sockets) = kernel::with(|kernel| (kernel.tasks.clone(), kernel.open_sockets()));
    let mut snapshot = Snapshot::new(kernel::own_pid());
    snapshot.ephemeral_ports = kernel::ephemeral_ports();
    for socket in &sockets {
        let is_listened = sockets
            .iter()
            .any(|other| other.listens() && other.local == socket.local);
        if PORTS.contains(&socket.local.port()) && (socket.listens() || !is_listened) {
            snapshot.sockets.push(socket.clone());
        }
    }
    for (&pid, task) in &tasks {
        let pid = Pid::from_raw(pid);
        let process = kernel::describe(pid).unwrap().unwrap();
        places::resolve_places(&process);
        if let Some(name) = kernel::unit_of(pid) {
            let state = kernel::ask_systemd(&process, &[&name]).remove(&name);
            snapshot.units.insert(pid, Unit { name, state });
        }
        snapshot.processes.insert(pid, Arc::new(process));
        snapshot
            .shutting_down
            .extend(kernel::thread_names(pid).first().map(|_| pid));
        if task.is_hidden {
            snapshot.hidden_descriptors.insert(pid);
            continue;
        }
        let held = Vec::from_iter(
            sockets
                .iter()
                .filter(|socket| task.sockets.contains(&socket.id)),
        );
        snapshot
            .holdings
            .extend(held.iter().map(|socket| (socket.id, pid)));
        for call in &held {
            let is_answered = sockets
                .iter()
                .any(|end| (end.local, end.remote) == (call.remote, call.local));
            let has_own_end = held
                .iter()
                .any(|end| end.state == Established && end.local == call.remote);
            if is_answered && !has_own_end {
                snapshot.clients.insert((call.remote.port(), pid));
            }
        }
    }
    snapshot
}

/// Each decision of a plan. Possible services count only while gstop waits for a match.
fn decisions(plan: &Plan, is_waiting: bool, unnamed: &BTreeSet<Pid>) -> Vec<String> {
    let targets = plan.targets().map(|target| {
        format!(
            "{} {:?} {:?} {}",
            target.process,
            target.matched_by,
            target.role,
            target.listens()
        )
    });
    let spared = plan
        .spared
        .values()
        .filter(|spared| spared.is_refused || !unnamed.contains(&spared.process.id.pid));
    let spared = spared.map(|spared| format!("{} {:?}", spared.process, spared.reason));
    let holdings = plan.holdings.iter().map(|holding| {
        let holders = holding.holders.iter().map(|holder| holder.id.pid);
        let named = Vec::from_iter(holders.filter(|pid| !unnamed.contains(pid)));
        format!("socket {} of {named:?}", holding.socket.id)
    });
    let possible = plan.possible_services.iter().filter(|_| is_waiting);
    let possible = possible.map(|service| format!("{} {:?}", service.process, service.phase));
    let children = plan
        .other_children
        .iter()
        .map(|child| format!("leave {child}"));
    let near = plan
        .near_misses
        .iter()
        .map(|process| format!("near {process}"));
    let all = targets
        .chain(spared)
        .chain(holdings)
        .chain(possible)
        .chain(children)
        .chain(near);
    Vec::from_iter(BTreeSet::from_iter(
        all.map(|line| format!("{:?}: {line}", plan.selector)),
    ))
}

fn plans(snapshot: &Snapshot, query: &Query) -> Vec<Plan> {
    if query.is_every_port() {
        Plan::list(snapshot, query)
    } else {
        Plan::for_each_selector(snapshot, query)
    }
}

/// Plays one host, and returns how many targets its plans had.
fn compare(seed: u64, arguments: &str) -> usize {
    let mut random = Rng::with_seed(seed);
    let mut kernel = Kernel::new();
    kernel.has_child_lists = random.u8(..4) > 0;
    for pid in 3..random.i32(5..25) {
        change(&mut kernel, pid, &mut random);
    }
    // With these, new PIDs are guessed and not listed, and the others are no neighbours of gstop.
    for pid in (400..460).filter(|_| seed.is_multiple_of(3)) {
        kernel.start(pid, 1, "idle");
    }
    let _turn = kernel::boot(kernel);
    let mut query = settings(arguments).query;
    if let Some(choice) = &mut query.pid {
        identify(choice).unwrap();
    }
    let all_clients = random.bool();
    let mut scanner = Scanner::new(
        &query,
        Extras {
            all_clients,
            memory: false,
        },
    );
    // For each scan, the plans of the first scan, which take in what later scans show.
    let mut stops: Option<[Vec<Plan>; 2]> = None;
    let mut targets = 0;
    for look in 0..if query.is_every_port() { 1 } else { 3 } {
        let snapshots = [scanner.scan().unwrap(), whole_snapshot()];
        let fresh = snapshots.each_ref().map(|snapshot| plans(snapshot, &query));
        let stops = stops.get_or_insert_with(|| fresh.clone());
        let is_waiting = stops[1].iter().any(|plan| plan.holdings.is_empty());
        // Only -v names every client that is spared.
        let clients = snapshots[1].clients.iter().filter(|_| !all_clients);
        let mut unnamed = BTreeSet::from_iter(clients.map(|&(_, pid)| pid));
        // Nor need it name one that merely shares a socket, if it has found another holder of that.
        let [found, all] = snapshots.each_ref().map(|snapshot| &snapshot.holdings);
        let shared = all
            .difference(found)
            .filter(|(socket, _)| found.iter().any(|it| it.0 == *socket));
        unnamed.extend(shared.map(|&(_, pid)| pid).filter(|_| !query.any));
        let [scanned, whole] = [0, 1].map(|index| {
            let mut lines = Vec::from_iter(
                fresh[index]
                    .iter()
                    .flat_map(|plan| decisions(plan, is_waiting, &unnamed)),
            );
            for plan in &mut stops[index] {
                plan.adopt(&snapshots[index], &query);
                lines.extend(
                    plan.targets()
                        .map(|target| format!("stop {}", target.process)),
                );
            }
            lines
        });
        let host = kernel::with(|kernel| {
            let busy = kernel.tasks.iter().filter(|(_, task)| task.line != "idle");
            String::from_iter(busy.map(|(pid, task)| {
                format!(
                    "{pid}<{} {} {:?} hidden={}\n",
                    task.parent, task.line, task.sockets, task.is_hidden
                )
            }))
        });
        assert!(
            scanned == whole,
            "seed {seed}, gstop {arguments}, look {look}\nonly scanned: {:#?}\nmissed: {:#?}\n{host}",
            Vec::from_iter(scanned.iter().filter(|line| !whole.contains(line))),
            Vec::from_iter(whole.iter().filter(|line| !scanned.contains(line))),
        );
        targets += fresh[1].iter().flat_map(Plan::targets).count();
        for _ in 0..random.usize(..5) {
            kernel::with(|kernel| change(kernel, kernel.last_pid + 1, &mut random));
        }
    }
    targets
}

#[test]
fn the_scan_gives_the_plan_that_reading_everything_gives() {
    for arguments in QUERIES {
        // Whether a short cut is taken depends most on the host where only ports are given.
        let seeds = if arguments.starts_with("--") {
            SEEDS
        } else {
            4 * SEEDS
        };
        let targets = (0..seeds)
            .map(|seed| compare(seed, arguments))
            .sum::<usize>();
        assert!(targets > 5, "gstop {arguments}: only {targets} targets");
    }
}
