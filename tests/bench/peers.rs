//! Times the shipped binary beside its peers: `cargo bench`, as root. docs/performance.md has the
//! method.

#[path = "../support/mod.rs"]
mod support;

mod host;
mod jobs;
#[cfg(target_os = "linux")]
mod servers;
mod timing;
#[cfg(target_os = "linux")]
mod traffic;

use std::env;
use std::process::ExitCode;

use host::{Host, Shape};
use support::*;
use timing::Bench;

/// How many times faster than the fastest peer each job should be. A stop's goal is always 2.
#[derive(Clone, Copy)]
struct Goals {
    find: f64,
    find_any: f64,
    find_by_name: Option<f64>,
}

const HOSTS: [(Shape, Goals); 4] = [
    (
        Shape {
            name: "quiet",
            sleepers: 16,
            hogs: 0,
        },
        Goals {
            find: 1.5,
            find_any: 1.0,
            find_by_name: None,
        },
    ),
    (
        Shape {
            name: "2,000",
            sleepers: 2000,
            hogs: 0,
        },
        Goals {
            find: 8.0,
            find_any: 2.0,
            find_by_name: Some(5.0),
        },
    ),
    (
        Shape {
            name: "sockets",
            sleepers: 6,
            hogs: 10,
        },
        // To list /proc the kernel steps over all 4,000 threads, for gstop as for its peers.
        Goals {
            find: 2.0,
            find_any: 2.0,
            find_by_name: None,
        },
    ),
    (
        Shape {
            name: "20,000",
            sleepers: 20_000,
            hogs: 0,
        },
        Goals {
            find: 6.0,
            find_any: 2.0,
            find_by_name: None,
        },
    ),
];
/// The parts that run on the quiet host, and have it to themselves.
const EXTRAS: [&str; 7] = [
    "launcher", "jvms", "requests", "wait", "servers", "deadline", "dumps",
];

fn main() -> ExitCode {
    // Words after `cargo bench --` choose hosts and extras.
    let chosen = Vec::from_iter(env::args().skip(1).filter(|word| !word.starts_with('-')));
    let has_missed = if is_on_private_host() {
        measure(&chosen[0])
    } else {
        measure_all(&chosen)
    };
    ExitCode::from(u8::from(has_missed))
}

fn measure_all(chosen: &[String]) -> bool {
    let (scratch, architecture) = (env!("CARGO_TARGET_TMPDIR"), env::consts::ARCH);
    succeed(&mut command(
        env!("CARGO"),
        format!("install --locked --root {scratch}/peers proc-cli@2.2.0 killport@2.0.2"),
    ));
    succeed(&mut command(
        &format!("{ROOT}/dist/build"),
        format!("--no-packages {architecture}"),
    ));
    let _built_while_there_is_a_network = jar("tomcat,launch-script", BOOT_3);
    let path = format!(
        "{scratch}/../dist/{architecture}:{scratch}/peers/bin:{}",
        env::var("PATH").unwrap()
    );

    println!(
        "| Host | Measure | gstop | Against | Ratio | Goal | |\n|---|---|--:|---|--:|--:|---|"
    );
    let mut has_missed = false;
    for name in HOSTS.iter().map(|(shape, _)| shape.name).chain(EXTRAS) {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            let mut host = private_host();
            host.arg(env::current_exe().unwrap())
                .arg(name)
                .env("PATH", &path)
                .env_remove("LD_LIBRARY_PATH");
            has_missed |= !host.status().unwrap().success();
        }
    }
    has_missed
}

fn measure(name: &str) -> bool {
    allow_many_files();
    let (shape, goals) = HOSTS
        .into_iter()
        .find(|(shape, _)| shape.name == name)
        .unwrap_or(HOSTS[0]);
    let mut bench = Bench::new(name, if shape.sleepers > 2000 { 15 } else { 31 });
    let before_filling = (name == "20,000").then(|| {
        jobs::stopping_by_pid_file(
            &mut Bench::new("quiet, before 20,000", 31),
            &Host::new(HOSTS[0].0),
        )
    });
    let host = Host::new(shape);
    match name {
        "launcher" => jobs::below_a_launcher(&mut bench),
        "jvms" => jobs::nothing_runs(&mut bench),
        "requests" => jobs::memory_with_requests(&mut bench),
        #[cfg(target_os = "linux")]
        "servers" => servers::beside_their_own_stop(&mut bench),
        "dumps" => jobs::early_dumps(&mut bench),
        "deadline" => jobs::deadline(&mut bench, &host),
        "wait" => jobs::waiting(&mut bench, &host),
        _ => {
            jobs::other_work(&mut bench);
            jobs::stopping(&mut bench, &host);
            #[cfg(target_os = "linux")]
            if shape.hogs > 0 {
                traffic::stopping(&mut bench, &host);
            }
            let by_pid_file = jobs::stopping_by_pid_file(&mut bench, &host);
            if let Some(quiet) = before_filling {
                bench.scales("stop by PID file", by_pid_file, ("quiet", quiet), 1.5);
            }
            jobs::finding(&mut bench, &host, goals);
        }
    }
    match name {
        "2,000" => jobs::many_ports(&mut bench, &host),
        "20,000" => _ = jobs::memory(&mut bench, "peak memory of a stop"),
        _ => {}
    }
    bench.has_missed
}
