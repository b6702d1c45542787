//! The scan on a made-up host, where a race can be played step by step.

mod differential;
pub mod kernel;

use kernel::{Kernel, OWN_PID};

use super::{Extras, Scanner};
use crate::model::SocketState::Listening;
use crate::model::{Query, Snapshot};
use crate::plan::Plan;
use crate::testing::settings;

const APP: &str = "app|--server.port=8080";

/// A host with a service, and enough other processes for new PIDs to be guessed.
fn busy_host() -> Kernel {
    let mut kernel = Kernel::new();
    for pid in 100..200 {
        kernel.start(pid, 1, "idle");
    }
    kernel.start(10, 1, APP);
    kernel.open(10, Listening, 8080, 0);
    kernel
}

fn targets(snapshot: &Snapshot, query: &Query) -> Vec<i32> {
    let plan = Plan::for_each_selector(snapshot, query).remove(0);
    plan.targets()
        .map(|target| target.process.id.pid.as_raw())
        .collect()
}

/// The targets at a second scan, after a change to the host.
fn after_change(kernel: Kernel, change: fn(&mut Kernel), is_full: bool) -> Vec<i32> {
    let _turn = kernel::boot(kernel);
    let query = settings("8080").query;
    let mut scanner = Scanner::new(&query, Extras::default());
    assert_eq!(targets(&scanner.scan().unwrap(), &query), [10]);
    kernel::with(change);
    let later = if is_full {
        scanner.full_scan()
    } else {
        scanner.scan()
    };
    targets(&later.unwrap(), &query)
}

#[test]
fn a_process_that_had_its_pid_but_was_not_yet_listed_is_seen_later() {
    let mut kernel = busy_host();
    kernel.last_pid = 600;
    assert_eq!(
        after_change(kernel, |kernel| _ = kernel.start(595, 1, APP), false),
        [10, 595]
    );
}

#[test]
fn a_fork_beside_gstop_that_reaches_its_exec_late_is_seen_later() {
    let mut kernel = busy_host();
    kernel.start(OWN_PID - 50, 2, "bash|deploy.sh");
    let exec = |kernel: &mut Kernel| _ = kernel.start(OWN_PID - 50, 2, APP);
    assert_eq!(after_change(kernel, exec, false), [10, OWN_PID - 50]);
}

#[test]
fn a_full_scan_sees_an_old_process_that_has_run_exec() {
    let exec = |kernel: &mut Kernel| _ = kernel.start(100, 1, APP);
    assert_eq!(after_change(busy_host(), exec, true), [10, 100]);
}

#[test]
fn a_holder_is_found_although_the_one_that_others_are_compared_with_closes_the_socket() {
    let mut kernel = Kernel::new();
    for pid in [10, 20] {
        kernel.start(pid, 1, "app");
    }
    let socket = kernel.open(20, Listening, 8080, 0);
    kernel.tasks.get_mut(&10).unwrap().sockets.push(socket);
    // The newest is read first. Its descriptor then comes to mean another socket.
    kernel.after_descriptors = Some(Box::new(|kernel, pid| {
        if pid.as_raw() == 20 {
            kernel.tasks.get_mut(&20).unwrap().sockets = vec![99];
        }
    }));
    let _turn = kernel::boot(kernel);
    let pids = [20, 10].map(crate::model::Pid::from_raw);
    let holders = super::holders::among(&mut Default::default(), pids.into(), [socket].into());
    assert_eq!(holders.unwrap(), [pids[1]].into());
}

#[test]
fn a_socket_that_a_process_gets_after_it_was_first_read_counts() {
    let mut kernel = Kernel::new();
    kernel.start(10, 1, APP);
    kernel.start(20, 1, "supervisor");
    let socket = kernel.open(20, Listening, 8080, 0);
    kernel.after_descriptors = Some(Box::new(move |kernel, pid| {
        if pid.as_raw() == 10 {
            kernel.tasks.get_mut(&10).unwrap().sockets = vec![socket];
            kernel.exit(20);
        }
    }));
    let _turn = kernel::boot(kernel);
    let query = settings("8080").query;
    let snapshot = Scanner::new(&query, Extras::default()).scan().unwrap();
    assert_eq!(snapshot.unclaimed_sockets().count(), 0);
}

#[test]
fn an_heir_of_a_socket_that_has_been_searched_for_is_seen_later() {
    let mut kernel = Kernel::new();
    kernel.start(10, 1, "app");
    let socket = kernel.open(10, Listening, 8080, 0);
    let _turn = kernel::boot(kernel);
    let query = settings("--any 8080").query;
    let mut scanner = Scanner::new(&query, Extras::default());
    scanner.scan().unwrap();
    kernel::with(|kernel| kernel.start(600, 1, "helper").sockets.push(socket));
    assert_eq!(targets(&scanner.scan().unwrap(), &query), [10, 600]);
}
