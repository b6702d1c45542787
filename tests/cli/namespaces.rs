//! Other users, other namespaces, and faults at scale. Each runs on a private host.

use std::os::unix::process::CommandExt;

use nix::libc::ENOSYS;

use crate::faults::{PIDFD_CALLS, gstop_refused};
use crate::support::*;

fn as_nobody(
    folder: &Folder,
    program: &str,
    name: &str,
    arguments: impl std::fmt::Display,
) -> Started {
    Started::new(
        command(&folder.copy(program, name), arguments)
            .uid(NOBODY)
            .gid(NOBODY)
            .current_dir("/"),
    )
}

fn gstop_as_nobody(arguments: impl std::fmt::Display) -> Run {
    as_nobody(&Folder::new(), GSTOP, "gstop", arguments).finish()
}

#[test]
#[ignore = "needs root"]
fn services_on_909_9090_and_19090_and_the_widest_range() {
    on_private_host(|| {
        let services =
            [909, 9090, 19090].map(|number| standin(Port::claim(number).unwrap().served()));
        gstop("909").exits(0);
        services[0].assert_stopped_gracefully();
        gstop("1-1025").exits(2).says("more than 1024");
        services[1..].iter().for_each(Started::assert_untouched);
        gstop("--any 9000-10023")
            .exits(0)
            .says("nothing runs on ports 9000-9089,9091-10023");
        services[1].assert_stopped_gracefully();
        services[2].assert_untouched();
    });
}

#[test]
#[ignore = "needs root"]
fn another_network_namespace_is_another_port() {
    on_private_host(|| {
        let port = Port::new();
        let foreign = Started::new(&mut command(
            "unshare",
            format!("-n {} --server.port={port} listen=0.0.0.0:{port}", *STANDIN),
        ))
        .ready(1);
        gstop_as_nobody(format!("--json {port}"))
            .exits(1)
            .spares(foreign.pid(), "network_namespace");
        let service = standin(port.served());
        gstop(format!("--json --any --tree {port}"))
            .exits(0)
            .spares(foreign.pid(), "network_namespace");
        service.assert_stopped_gracefully();
        foreign.assert_untouched();
    });
}

#[test]
#[ignore = "needs root"]
fn another_users_service_is_exit_3_at_once() {
    on_private_host(|| {
        let (folder, port, plain, own) = (Folder::new(), Port::new(), Port::new(), Port::new());
        let (service, listener) = (
            standin(port.served()),
            standin(format!("listen={}", plain.address())),
        );
        let bystander =
            as_nobody(&folder, &STANDIN, "report", format!("--server.port={port}")).ready(1);
        let mine = as_nobody(&folder, &STANDIN, "mine", own.served()).ready(1);
        gstop_as_nobody(format!("-n {port}")).exits(3);
        gstop_as_nobody(format!("-t 1h {port} {own}"))
            .exits(3)
            .says(format!(
                "(PID {}), which belongs to user root",
                service.pid()
            ))
            .says(format!("sudo gstop --timeout 3600s {port}"));
        gstop_as_nobody(format!("--no-kill -t 10m --tree {port}"))
            .exits(3)
            .says(format!(
                "`sudo gstop --tree --timeout 600s --no-kill {port}`"
            ));
        gstop_as_nobody(format!("--any {plain}"))
            .exits(3)
            .says("socket of user root")
            .says(format!("sudo gstop --any {plain}"));
        gstop_as_nobody("--list --any")
            .exits(0)
            .prints("unreadable");
        mine.assert_stopped_gracefully();
        [service, listener, bystander]
            .iter()
            .for_each(Started::assert_untouched);
    });
}

#[test]
#[ignore = "needs root"]
fn another_users_copy_in_a_hidden_folder_is_never_nothing_runs() {
    on_private_host(|| {
        let folder = Folder::new();
        let mut java = folder.program("java", "-jar app.jar");
        let service = Started::new(java.current_dir(folder.path(""))).ready(1);
        let run =
            gstop_as_nobody(format!("--if-running --name {}", folder.path("app.jar"))).exits(3);
        service.assert_untouched();
        succeed(&mut bash(run.advice().strip_prefix("sudo ").unwrap()));
        service.assert_stopped_gracefully();
    });
}

#[test]
#[ignore = "needs root"]
fn hidepid_hides_the_process_but_not_its_listener() {
    on_private_host(|| {
        succeed(&mut command("mount", "-t proc -o hidepid=2 proc /proc"));
        let (folder, port, own) = (Folder::new(), Port::new(), Port::new());
        let (hidden, mine) = (
            standin(port.served()),
            as_nobody(&folder, &STANDIN, "mine", own.served()).ready(1),
        );
        gstop_as_nobody(format!("--if-running {port}"))
            .exits(3)
            .says("user root")
            .says("sudo");
        // The caller is hidden too, although it is this user's, as an ssh session's process is.
        let caller = format!("-c '{} {own}; exit $?'", folder.copy(GSTOP, "gstop"));
        succeed(&mut command(
            "install",
            format!("-m 711 /bin/sh {}", folder.path("unreadable")),
        ));
        run(command(&folder.path("unreadable"), caller)
            .uid(NOBODY)
            .gid(NOBODY)
            .current_dir("/"))
        .exits(0);
        mine.assert_stopped_gracefully();
        hidden.assert_untouched();
    });
}

#[test]
#[ignore = "needs root"]
fn a_missing_or_foreign_proc_is_exit_3() {
    on_private_host(|| {
        let port = Port::new();
        let service = standin(port.served());
        for flags in ["--if-running", "--list"] {
            let blind = run(&mut bash(format!(
                "unshare -m sh -c 'mount -t tmpfs none /proc && gstop --json {flags} {port}'"
            )));
            assert_eq!(
                blind
                    .exits(3)
                    .says("/proc")
                    .never_says("nothing runs")
                    .json()["ports"][0]["outcome"],
                "failed"
            );
        }
        run(&mut bash(format!("unshare -pf gstop {port}")))
            .exits(3)
            .says("another PID namespace");
        service.assert_untouched();
    });
}

#[test]
#[ignore = "needs root"]
fn a_reused_pid_is_never_signalled() {
    on_private_host(|| {
        for (calls, heir_arguments, status) in [
            (&[][..], "", 0),
            (PIDFD_CALLS, "", 0),
            (&[][..], "--server.port=8080", 3),
            (PIDFD_CALLS, "--server.port=8080", 3),
        ] {
            let service = standin("--server.port=8080 hang");
            // Far from gstop in the table, so that only the reuse can make it worth a second read.
            let _padding = standin("workers=100").ready(101);
            let (pid, waiting) = (
                service.pid(),
                Started::new(&mut gstop_refused(calls, ENOSYS, "-t 1 8080")),
            );
            waiting
                .until_says("sent SIGTERM", 1)
                .signal(Signal::SIGSTOP);
            let suspended = std::time::Instant::now();
            // gstop sleeps through the exit and the reuse, and wakes past its deadline.
            until("the deadline", || suspended.elapsed().as_millis() > 1100);
            drop(service);
            std::fs::write("/proc/sys/kernel/ns_last_pid", (pid - 1).to_string()).unwrap();
            let heir = standin(heir_arguments);
            assert_eq!(heir.pid(), pid);
            waiting.signal(Signal::SIGCONT);
            waiting.finish().exits(status).never_says("SIGKILL");
            heir.assert_untouched();
        }
    });
}

#[test]
#[ignore = "needs root"]
fn fifteen_hundred_targets_under_a_limit_of_64_descriptors() {
    on_private_host(|| {
        let services = standin("--server.port=8080 workers=1499").ready(1500);
        assert_eq!(
            run(&mut bash("ulimit -n 64; gstop 8080"))
                .exits(0)
                .stdout
                .lines()
                .count(),
            1500
        );
        assert_eq!(
            (
                services.logged("got SIGTERM").len(),
                services.logged("done").len()
            ),
            (1500, 1500)
        );
    });
}

#[test]
#[ignore = "needs root"]
fn a_service_that_is_its_containers_pid_1() {
    on_private_host(|| {
        let container = |behaviour: &str| {
            let unshare = Started::new(&mut command(
                "unshare",
                format!(
                    "-pf --kill-child --mount-proc {} --server.port=8080 listen=127.0.0.1:8080 {behaviour}",
                    *STANDIN
                ),
            ))
            .ready(1);
            let pid = gstop("-l --json 8080").json()["ports"][0]["processes"][0]["pid"].clone();
            (unshare, move |flags: &str| {
                run(&mut command(
                    "nsenter",
                    format!("-t {pid} -p -m {GSTOP} {flags} 8080"),
                ))
            })
        };
        let (_deaf, inside) = container("no-handlers");
        inside("-t 0.1")
            .exits(3)
            .says("ignores SIGTERM")
            .says("cannot be killed from inside")
            .says("docker stop");
        gstop("-t 0.1 --fail-on-kill 8080")
            .exits(4)
            .says("ignores SIGTERM");

        let (willing, inside) = container("drain-ms=200");
        inside("").says("this container ends");
        willing.finish().exits(0).prints("1 got SIGTERM\n1 done");
    });
}

#[test]
#[ignore = "needs root"]
fn a_thousand_rounds_amid_forks_signal_no_bystander_and_always_free_the_port() {
    on_private_host(|| {
        let (port, other) = (Port::new(), Port::new());
        let bystanders = standin(format!(
            "{} --peer.server.port={port} workers=5",
            other.served()
        ))
        .ready(6);
        // Each churner reports any child that a signal ended. PIDs are wound back, to be reused.
        let churn = format!(
            "while true; do sleep 0.00$((RANDOM % 9)) || echo hit; sh -c : '--server.port={port} x' || echo hit; done"
        );
        let churners = [(); 3].map(|()| Started::new(&mut bash(&churn)));
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..1000 {
            std::fs::write(
                "/proc/sys/kernel/ns_last_pid",
                random.u32(300..400).to_string(),
            )
            .unwrap();
            let shape = ["", "threads=8", "workers=2", "close"][round % 4];
            let service = standin(format!(
                "{} {shape} drain-ms={}",
                port.served(),
                random.u8(..5)
            ))
            .ready(if round % 4 == 2 { 3 } else { 1 });
            let calls = if random.u8(..4) == 0 {
                PIDFD_CALLS
            } else {
                &[]
            };
            run(&mut gstop_refused(
                calls,
                ENOSYS,
                format!("{} {port}", ["", "--any", "--tree"][round % 3]),
            ))
            .exits(0);
            assert!(port.is_free(), "round {round}");
            service.assert_stopped_gracefully();
        }
        for pid in bystanders.logged("ready") {
            bystanders.assert_spared(pid);
        }
        assert!(
            churners
                .iter()
                .all(|churner| churner.is_running() && churner.output().is_empty())
        );
    });
}

#[test]
#[ignore = "needs root"]
fn a_listener_on_this_network_is_on_it_whatever_its_link_says() {
    on_private_host(|| {
        let service = standin("--server.port=8080 listen=127.0.0.1:8080 leave-network");
        gstop("8080").exits(0);
        service.assert_stopped_gracefully();
    });
}

#[test]
#[ignore = "needs root"]
fn in_the_ephemeral_range_a_socket_that_does_not_listen_takes_a_claim() {
    on_private_host(|| {
        let stranger = standin("bind=127.0.0.1:40000");
        gstop("--any 40000").exits(1);
        stranger.assert_untouched();
        let service = with_variable(
            command(&STANDIN, "bind=127.0.0.1:40001"),
            "SERVER_PORT",
            40001,
        );
        gstop("40001").exits(0);
        service.assert_stopped_gracefully();
    });
}

#[test]
#[ignore = "needs root"]
fn a_declarer_that_double_forks_during_the_scan_is_stopped() {
    on_private_host(|| {
        let mut random = fastrand::Rng::with_seed(1);
        let _padding = standin("workers=1000").ready(1001);
        for round in 0..200 {
            let delay = random.u32(0..30_000);
            let daemon = standin(format!(
                "--server.port=8080 no-handlers daemonize-after-us={delay}"
            ));
            let run = gstop("8080").exits(0);
            let left = gstop("--list 8080").stdout;
            assert_eq!(
                left.lines().count(),
                1,
                "round {round}: {run}\n{left}\n{}",
                daemon.output()
            );
        }
    });
}

#[test]
#[ignore = "needs root"]
fn a_service_that_closes_its_listener_during_the_scan_is_found() {
    on_private_host(|| {
        let mut random = fastrand::Rng::with_seed(1);
        let _padding = standin("workers=1000").ready(1001);
        for _ in 0..100 {
            let service = with_variable(
                command(&STANDIN, "listen=127.0.0.1:8080 connections=1 close hang"),
                "SERVER_PORT",
                8080,
            );
            let looking = start_gstop("-n 8080");
            std::thread::sleep(std::time::Duration::from_micros(random.u64(0..30_000)));
            service.signal(Signal::SIGTERM);
            looking.finish().exits(0).prints("would stop");
        }
    });
}

#[test]
#[ignore = "needs root"]
fn root_that_may_not_read_another_users_descriptors_plans_what_it_then_does() {
    on_private_host(|| {
        let (folder, port) = (Folder::new(), Port::new());
        let service = as_nobody(&folder, &STANDIN, "shop", port.served()).ready(1);
        for flags in ["-n", ""] {
            let as_in_docker = format!("setpriv --bounding-set -sys_ptrace gstop {flags} {port}");
            run(&mut bash(as_in_docker)).exits(0);
        }
        service.assert_stopped_gracefully();
    });
}
