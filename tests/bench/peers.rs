//! Times the release binary beside its peers: `cargo bench`, as root. docs/performance.md has the method.

#[path = "../support/mod.rs"]
mod support;

mod host;

use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use host::{Host, Shape};
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::time::TimeValLike;
use support::*;

/// Each host with its goals: how many times faster than start-stop-daemon, and than pgrep.
const HOSTS: [(Shape, f64, f64); 4] = [
    (
        Shape {
            name: "quiet",
            sleepers: 16,
            hogs: 0,
        },
        2.0,
        2.5,
    ),
    (
        Shape {
            name: "2,000",
            sleepers: 2000,
            hogs: 0,
        },
        2.0,
        5.0,
    ),
    (
        Shape {
            name: "sockets",
            sleepers: 6,
            hogs: 10,
        },
        2.0,
        4.0,
    ),
    (
        Shape {
            name: "20,000",
            sleepers: 20_000,
            hogs: 0,
        },
        1.5,
        5.0,
    ),
];
const PORT: u16 = 8080;

struct Bench {
    host: Host,
    name: &'static str,
    rounds: usize,
    random: fastrand::Rng,
    has_missed: bool,
}

fn main() -> ExitCode {
    // Words after `cargo bench --` choose hosts; "wait" is the 90 s wait.
    let chosen: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let has_missed = if is_on_private_host() {
        measure(&chosen[0])
    } else {
        measure_all(&chosen)
    };
    ExitCode::from(u8::from(has_missed))
}

fn measure_all(chosen: &[String]) -> bool {
    let peers = format!("{}/peers", env!("CARGO_TARGET_TMPDIR"));
    succeed(&mut command(
        env!("CARGO"),
        format!("install --locked --root {peers} proc-cli@2.2.0 killport@2.0.2"),
    ));
    succeed(&mut command(&format!("{ROOT}/dist/build"), "binary"));
    let path = format!(
        "{}/../dist:{peers}/bin:{}",
        env!("CARGO_TARGET_TMPDIR"),
        std::env::var("PATH").unwrap()
    );
    println!(
        "| Host | Measure | gstop | Against | Ratio | Goal | |\n|---|---|--:|---|--:|--:|---|"
    );
    let names = HOSTS.iter().map(|(shape, ..)| shape.name).chain(["wait"]);
    let names = names.filter(|name| chosen.is_empty() || chosen.iter().any(|word| word == name));
    let run = |name| {
        private_host()
            .arg(std::env::current_exe().unwrap())
            .arg(name)
            .env("PATH", &path)
            .env_remove("LD_LIBRARY_PATH")
            .status()
            .unwrap()
    };
    names.map(run).filter(|status| !status.success()).count() > 0
}

fn measure(name: &str) -> bool {
    let (_, limit) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, limit, limit).unwrap();
    let found = HOSTS.into_iter().find(|(shape, ..)| shape.name == name);
    let (shape, stop_goal, find_goal) = found.unwrap_or(HOSTS[0]);
    let rounds = if shape.sleepers > 2000 { 15 } else { 31 };
    let mut bench = Bench {
        host: Host::new(shape),
        name: shape.name,
        rounds,
        random: fastrand::Rng::new(),
        has_missed: false,
    };
    if found.is_none() {
        bench.waiting();
        return bench.has_missed;
    }
    bench.stopping(stop_goal);
    bench.finding(find_goal);
    match name {
        "2,000" => bench.many_ports(),
        "20,000" => bench.memory(),
        _ => {}
    }
    bench.has_missed
}

/// Milliseconds from start to exit, and what it printed. The program is looked up beforehand.
fn timed(line: &str) -> (f64, String) {
    let (program, arguments) = line.split_once(' ').unwrap();
    let path = std::env::split_paths(&std::env::var_os("PATH").unwrap())
        .map(|folder| folder.join(program))
        .find(|path| path.exists());
    let mut command = command(
        path.unwrap_or_else(|| panic!("install {program}"))
            .to_str()
            .unwrap(),
        arguments,
    );
    let began = Instant::now();
    let output = command.stdin(Stdio::null()).output().unwrap();
    let elapsed = began.elapsed().as_secs_f64() * 1000.0;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{line}: {}\n{text}", output.status);
    (elapsed, text)
}

impl Bench {
    /// Runs every contender once a round, in a new order each time, after one round to warm up.
    fn medians<const N: usize>(
        &mut self,
        lines: [String; N],
        mut sample: impl FnMut(&mut Self, &str) -> f64,
    ) -> [f64; N] {
        let mut samples = [const { Vec::new() }; N];
        for _ in 0..=self.rounds {
            let mut order: Vec<usize> = (0..N).collect();
            self.random.shuffle(&mut order);
            order
                .into_iter()
                .for_each(|index| samples[index].push(sample(self, &lines[index])));
        }
        samples.map(|mut samples| {
            samples[1..].sort_by(f64::total_cmp);
            samples[1 + self.rounds / 2]
        })
    }

    fn row(
        &mut self,
        measure: &str,
        own: String,
        against: String,
        ratio: String,
        goal: String,
        is_met: bool,
    ) {
        println!(
            "| {} | {measure} | {own} | {against} | {ratio} | {goal} | {} |",
            self.name,
            if is_met { "met" } else { "MISSED" }
        );
        self.has_missed |= !is_met;
    }

    /// Against the fastest of `peers`.
    fn faster(&mut self, measure: &str, own: f64, peers: &[(&str, f64)], goal: f64) {
        let ratio = peers
            .iter()
            .map(|(_, time)| time / own)
            .fold(f64::MAX, f64::min);
        let against: Vec<String> = peers
            .iter()
            .map(|(name, time)| format!("{name} {time:.1}"))
            .collect();
        self.row(
            measure,
            format!("{own:.1} ms"),
            against.join(", "),
            format!("{ratio:.1}x"),
            format!("{goal}x"),
            ratio >= goal,
        );
    }

    fn under(&mut self, measure: &str, own: f64, limit: f64, unit: &str) {
        self.row(
            measure,
            format!("{own:.1} {unit}"),
            String::new(),
            String::new(),
            format!("< {limit} {unit}"),
            own < limit,
        );
    }

    fn stopping(&mut self, goal: f64) {
        let lines = [
            format!("gstop {PORT}"),
            format!(
                "start-stop-daemon --stop --exec {} --retry TERM/90/KILL/5",
                self.host.service
            ),
            format!("proc stop :{PORT} --yes --timeout 90"),
            format!("sh {ROOT}/tests/bench/stop.sh {PORT}"),
        ];
        let [own, daemon, proc, script] = self.medians(lines, |bench, line| {
            let drain = bench.random.u32(50..350);
            let service = bench.host.start(PORT, &format!("drain-ms={drain}"));
            let (time, _) = timed(line);
            assert!(
                !is_alive(service.pid as i32) && service.log.join().unwrap().contains("done"),
                "{line} did not wait for the drain"
            );
            time - f64::from(drain)
        });
        self.faster(
            "added to a stop",
            own,
            &[("start-stop-daemon", daemon)],
            goal,
        );
        self.faster("added to a stop", own, &[("proc-cli", proc)], 10.0);
        println!(
            "| {} | added to a stop | {own:.1} ms | script {script:.1} | {:.1}x | | |",
            self.name,
            script / own
        );
    }

    fn finding(&mut self, goal: f64) {
        let service = self.host.start(PORT, "");
        let lines = [
            format!("gstop -n {PORT}"),
            format!("pgrep -f -- --server.port={PORT}"),
            format!("gstop -n --any {PORT}"),
            format!("ss -ltnp sport = :{PORT}"),
            format!("fuser {PORT}/tcp"),
            format!("killport --dry-run --mode process {PORT}"),
        ];
        let [own, pgrep, any, ss, fuser, killport] = self.medians(lines, |_, line| {
            let (time, text) = timed(line);
            assert!(
                text.contains(&service.pid.to_string()) || text.contains("Would kill"),
                "{line} missed the service: {text}"
            );
            time
        });
        self.faster("`-n`", own, &[("pgrep", pgrep)], goal);
        self.faster(
            "`-n --any`",
            any,
            &[("ss", ss), ("fuser", fuser), ("killport", killport)],
            2.0,
        );
    }

    fn many_ports(&mut self) {
        (PORT + 1..PORT + 100).for_each(|port| _ = self.host.start(port, ""));
        let lines = [
            format!("gstop -n {PORT}"),
            format!("gstop -n {PORT}-{}", PORT + 99),
            "gstop --list".to_owned(),
        ];
        let [one, hundred, list] = self.medians(lines, |_, line| {
            let (time, text) = timed(line);
            assert_eq!(
                text.matches("service").count(),
                if line.ends_with("8080") { 1 } else { 100 },
                "{text}"
            );
            time
        });
        for (measure, own) in [
            ("`-n`, 100 services", hundred),
            ("`--list`, 100 services", list),
        ] {
            self.row(
                measure,
                format!("{own:.1} ms"),
                format!("one port {one:.1}"),
                format!("{:.2}", own / one),
                "< 1.5".into(),
                own / one <= 1.5,
            );
        }
    }

    fn memory(&mut self) {
        let (_, text) = timed(&format!("time -f %M gstop -q --any {PORT}"));
        self.under(
            "peak memory of a stop",
            text.trim().parse::<f64>().unwrap() / 1024.0,
            10.0,
            "MB",
        );
    }

    /// The default timeout, in real time, against a service that ignores SIGTERM.
    fn waiting(&mut self) {
        let cpu = || {
            getrusage(UsageWho::RUSAGE_CHILDREN)
                .map(|usage| {
                    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1000.0
                })
                .unwrap()
        };
        for place in ["log", "terminal"] {
            let service = self.host.start(PORT, "ignore=SIGTERM");
            let terminal = nix::pty::openpty(None, None).unwrap();
            let stderr = if place == "log" {
                Stdio::null()
            } else {
                terminal.slave.into()
            };
            std::thread::spawn(|| {
                std::io::copy(
                    &mut std::fs::File::from(terminal.master),
                    &mut std::io::sink(),
                )
            });
            let (before, began) = (cpu(), Instant::now());
            assert!(
                Command::new("gstop")
                    .arg(PORT.to_string())
                    .env("TERM", "xterm")
                    .stdout(Stdio::null())
                    .stderr(stderr)
                    .status()
                    .unwrap()
                    .success()
            );
            let (late, used) = (began.elapsed() - Duration::from_secs(90), cpu() - before);
            assert!(!service.log.join().unwrap().contains("done"));
            self.under(
                &format!("CPU for a 90 s wait, in a {place}"),
                used,
                50.0,
                "ms",
            );
            self.under(
                "whole run less the 90 s",
                late.as_secs_f64() * 1000.0,
                100.0,
                "ms",
            );
        }
    }
}
