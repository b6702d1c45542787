//! What is measured. Every answer is checked.

use std::fs::File;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::Goals;
use crate::host::{Host, compile};
use crate::support::*;
use crate::timing::{Bench, timed};

pub const PORT: u16 = 8080;
const UNDECLARED: u16 = 9000;

/// The goals are for idle cores. gstop uses two, so other work costs it more than it does a peer.
pub fn other_work(bench: &mut Bench) {
    let mut system = sysinfo::System::new().unwrap();
    system.refresh_cpu_usage();
    hold_on(3000);
    system.refresh_cpu_usage();
    let used = system.cpus().iter().map(|cpu| f64::from(cpu.usage()));
    bench.under("other work on the machine", used.sum(), 10.0, "% of a core");
}

pub fn stopping(bench: &mut Bench, host: &Host) {
    let lines = [
        format!("gstop {PORT}"),
        format!(
            "start-stop-daemon --stop --exec {} --retry TERM/90/KILL/5",
            host.service
        ),
        format!("proc stop :{PORT} --yes --timeout 90"),
        format!("sh {ROOT}/tests/bench/stop.sh {PORT}"),
    ];
    let [own, daemon, proc, script] =
        bench.medians(lines, |bench, line| added_time(bench, host, line, |_| {}));
    // Out of reach on two hosts. At 20,000 processes a bare read of every command line takes nearly as long,
    // and among 100,000 sockets the list before the signal does.
    bench.faster(
        "added to a stop",
        own,
        &[("start-stop-daemon", daemon)],
        Some(2.0),
    );
    bench.faster("added to a stop", own, &[("proc-cli", proc)], Some(10.0));
    bench.faster("added to a stop", own, &[("script", script)], None);
}

/// Returns gstop's time, which should not depend on the size of the host.
pub fn stopping_by_pid_file(bench: &mut Bench, host: &Host) -> f64 {
    let folder = Folder::new();
    let path = folder.path("service.pid");
    let bare = compile(&folder, "bare", "-O2");
    let lines = [
        format!("gstop --pidfile {path}"),
        format!("start-stop-daemon --stop --pidfile {path} --retry TERM/90/KILL/5"),
        format!("{bare} {path}"),
    ];
    let [own, daemon, floor] = bench.medians(lines, |bench, line| {
        added_time(bench, host, line, |pid| {
            _ = folder.write("service.pid", &pid.to_string())
        })
    });
    bench.faster(
        "added to a stop by PID file",
        own,
        &[("start-stop-daemon", daemon)],
        Some(4.0),
    );
    bench.faster(
        "added to a stop by PID file",
        own,
        &[("floor", floor)],
        None,
    );
    own
}

/// When a server below a script with no trap has its signal, with a thousand connections open.
pub fn below_a_launcher(bench: &mut Bench) {
    let (folder, port) = (Folder::new(), Port::claim(PORT).unwrap());
    bench.rounds = 9;
    let [time] = bench.medians([format!("--pidfile {}", folder.path("pid"))], |_, pick| {
        let script = Started::new(&mut bash(format!(
            "$STANDIN {} connections=1000 hang; exit",
            port.served()
        )))
        .ready(1);
        folder.write("pid", &script.pid().to_string());
        let (began, stopping) = (Instant::now(), Started::new(&mut command("gstop", pick)));
        while !script.stdout().contains("got SIGTERM") {
            hold_on(1);
        }
        let time = began.elapsed().as_secs_f64() * 1000.0;
        send(script.children()[0], Signal::SIGUSR1);
        stopping.finish().exits(0);
        time
    });
    bench.under("below a launcher: the server's signal", time, 300.0, "ms");
}

/// The time that `line` takes to stop a new service, less the service's own drain.
pub fn added_time(bench: &mut Bench, host: &Host, line: &str, prepare: impl Fn(u32)) -> f64 {
    let drain = bench.random.u32(20..=120);
    let service = host.start(PORT, &format!("drain-ms={drain}"));
    prepare(service.pid);
    let (time, _) = timed(line);
    let has_drained = !is_alive(service.pid as i32) && service.log.join().unwrap().contains("done");
    assert!(has_drained, "{line} did not wait for the drain");
    time - f64::from(drain)
}

pub fn finding(bench: &mut Bench, host: &Host, goals: Goals) {
    let service = host.start(PORT, &format!("listen=0.0.0.0:{UNDECLARED}"));
    let lines = [
        format!("gstop -n --any {UNDECLARED}"),
        format!("gstop -n {PORT}"),
        format!("gstop -n --name service --dir {}", host.folder.path("")),
        format!("pgrep -f -- --server.port={PORT}"),
        format!("gstop -n --any {PORT}"),
        format!("ss -ltnp sport = :{PORT}"),
        format!("fuser {PORT}/tcp"),
        format!("killport --dry-run --mode process {PORT}"),
    ];
    let [undeclared, own, by_name, pgrep, any, ss, fuser, killport] =
        bench.medians(lines, |_, line| {
            let (time, text) = timed(line);
            assert!(
                text.contains(&service.pid.to_string()) || text.contains("Would kill"),
                "{line} missed the service: {text}"
            );
            time
        });
    bench.faster("`-n`", own, &[("pgrep", pgrep)], Some(goals.find));
    bench.faster(
        "`-n --name --dir`",
        by_name,
        &[("pgrep", pgrep)],
        goals.find_by_name,
    );
    let peers = [("ss", ss), ("fuser", fuser), ("killport", killport)];
    bench.faster("`-n --any`", any, &peers, Some(goals.find_any));
    bench.faster("`-n --any`, undeclared", undeclared, &peers, None);
}

pub fn many_ports(bench: &mut Bench, host: &Host) {
    for port in PORT + 1..PORT + 100 {
        host.start(port, "");
    }
    let tab = |words: &str| {
        format!(
            "bash -c '. {ROOT}/completions/gstop.bash; COMP_WORDS=({words}); COMP_CWORD=2; _gstop_live; echo ${{COMPREPLY[@]}}'"
        )
    };
    let lines = [
        format!("gstop -n {PORT}"),
        format!("gstop -n {PORT}-{}", PORT + 99),
        "gstop --list".to_owned(),
        tab("gstop -q 8"),
        tab("gstop --name serv"),
    ];
    let [one, hundred, list, ports, names] = bench.medians(lines, |_, line| {
        let (time, text) = timed(line);
        let found = if line.contains("-q 8") {
            text.split_whitespace().count()
        } else {
            text.matches("service").count()
        };
        assert_eq!(
            found,
            if line.ends_with("8080") { 1 } else { 100 },
            "{text}"
        );
        time
    });
    bench.scales("`-n`, 100 services", hundred, ("one port", one), 1.75);
    // A list also reads every environment, since a service may have its port only there.
    bench.scales("`--list`, 100 services", list, ("one port", one), 2.5);
    bench.under("Tab for a port, with bash's start", ports, 100.0, "ms");
    bench.under("Tab for a name, with bash's start", names, 100.0, "ms");
}

/// "Nothing runs", among 50 idle JVMs that are set to other ports.
pub fn nothing_runs(bench: &mut Bench) {
    let folder = plain_class();
    let start = |port: u16| {
        let options = format!("-Dserver.port={port}");
        with_variable(
            command("java", format!("-Xmx16m -cp {} Plain", folder.path(""))),
            "JAVA_TOOL_OPTIONS",
            options,
        )
    };
    let _jvms = Vec::from_iter((PORT + 1..=PORT + 50).map(start));
    // pgrep has to find something to succeed, and reads every process either way.
    let lines = [
        format!("gstop --if-running {PORT}"),
        "pgrep -f Plain".to_owned(),
    ];
    let [own, pgrep] = bench.medians(lines, |_, line| {
        let (time, text) = timed(line);
        assert!(
            text.contains("nothing runs") || text.lines().count() == 50,
            "{text}"
        );
        time
    });
    bench.faster(
        "nothing runs, among 50 JVMs",
        own,
        &[("pgrep", pgrep)],
        None,
    );
}

/// What the dump at 5 s costs a healthy drain of 6.5 s, in a JVM with 200 threads.
pub fn early_dumps(bench: &mut Bench) {
    let (folder, port) = (plain_class(), Port::claim(PORT).unwrap());
    bench.rounds = 3;
    for java in javas() {
        let lines = ["kill", "gstop"].map(str::to_owned);
        let [alone, dumped] = bench.medians(lines, |_, line| {
            let arguments = format!("-Dserver.port={PORT} -cp {} Plain slow", folder.path(""));
            let jvm = Started::new(&mut command(&java, arguments)).ready(1);
            let request = port.requests_in_flight(&jvm, "/", 1).remove(0);
            if line == "kill" {
                jvm.signal(Signal::SIGTERM);
            } else {
                assert!(timed(&format!("gstop --json {PORT}")).1.contains("SIGQUIT"));
            }
            assert_eq!(request.status(), Some(200));
            let log = jvm.finish().stdout;
            let pause = log
                .split_once("longest pause ")
                .unwrap()
                .1
                .split(' ')
                .next()
                .unwrap();
            pause.parse::<f64>().unwrap() / 1000.0
        });
        let measure = format!(
            "JDK {}: longest pause, against {alone:.1} ms after `kill`",
            major_version(&java)
        );
        bench.under(&measure, dumped, 100.0, "ms");
    }
}

fn plain_class() -> Folder {
    let folder = Folder::new();
    succeed(&mut command(
        "javac",
        format!(
            "--release 8 -d {} {ROOT}/tests/spring/Plain.java",
            folder.path("")
        ),
    ));
    folder
}

pub fn memory(bench: &mut Bench, measure: &str) -> String {
    let (_, text) = timed(&format!("time -f %M gstop -q --any {PORT}"));
    bench.under(
        measure,
        text.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0,
        10.0,
        "MB",
    );
    text
}

pub fn memory_with_requests(bench: &mut Bench) {
    let port = Port::claim(PORT).unwrap();
    let node = Started::new(bash("exec node $FIXTURES/plain.js").env("PORT", PORT.to_string()));
    port.until_answering();
    let _requests = port.requests_in_flight(&node, "/slow", 10_000);
    hold_on(500);
    let text = memory(bench, "peak memory with 10,000 requests");
    assert!(text.contains("10000 requests"), "{text}");
}

/// The default timeout, in real time, against a service that ignores SIGTERM.
pub fn waiting(bench: &mut Bench, host: &Host) {
    for place in ["log", "terminal"] {
        let service = host.start(PORT, "ignore=SIGTERM");
        let terminal = nix::pty::openpty(None, None).unwrap();
        let stderr = if place == "log" {
            Stdio::null()
        } else {
            terminal.slave.into()
        };
        std::thread::spawn(|| {
            std::io::copy(&mut File::from(terminal.master), &mut std::io::sink())
        });
        let (before, began) = (children_cpu_ms(), Instant::now());
        let status = command("gstop", PORT)
            .env("TERM", "xterm")
            .stdout(Stdio::null())
            .stderr(stderr)
            .status();
        let (late, used) = (
            began.elapsed() - Duration::from_secs(90),
            children_cpu_ms() - before,
        );
        assert!(status.unwrap().success() && !service.log.join().unwrap().contains("done"));
        bench.under(
            &format!("CPU for a 90 s wait, in a {place}"),
            used,
            50.0,
            "ms",
        );
        bench.under(
            "whole run less the 90 s",
            late.as_secs_f64() * 1000.0,
            100.0,
            "ms",
        );
    }
}

/// How long after the deadline the last target has died of SIGKILL.
pub fn deadline(bench: &mut Bench, host: &Host) {
    let kill = |bench: &mut Bench, what: &str, ports: &str, count: usize| {
        let (_, text) = timed(&format!("time -f %M gstop --json -q -t 5 {ports}"));
        let document =
            serde_json::from_str::<serde_json::Value>(text.lines().next().unwrap()).unwrap();
        let entries = document["ports"].as_array().unwrap().iter();
        let processes =
            Vec::from_iter(entries.flat_map(|entry| entry["processes"].as_array().unwrap()));
        assert!(
            processes.len() == count
                && processes
                    .iter()
                    .all(|process| process["outcome"] == "killed")
        );
        let last = processes
            .iter()
            .map(|process| process["seconds"].as_f64().unwrap())
            .fold(0.0, f64::max);
        bench.under(
            &format!("{what}: the last death, after the deadline"),
            (last - 5.0) * 1000.0,
            100.0,
            "ms",
        );
        text.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0
    };
    let start = || {
        Vec::from_iter((PORT..PORT + 1000).map(|port| {
            Started::new(&mut command(
                &host.service,
                format!("--server.port={port} listen=0.0.0.0:{port} hang"),
            ))
            .ready(1)
        }))
    };
    // On two cores the kernel needs nearly the whole goal to take the processes apart. gstop adds its
    // look for new workers, which comes first and may take 40 ms.
    let (services, began) = (start(), Instant::now());
    services
        .iter()
        .for_each(|service| send(service.pid(), Signal::SIGKILL));
    for service in &services {
        until("its death", || !is_alive(service.pid()));
    }
    let floor = began.elapsed().as_secs_f64() * 1000.0;
    bench.under(
        "1,000 services: the floor, a bare loop of SIGKILL",
        floor,
        100.0,
        "ms",
    );
    drop(services);
    let _services = start();
    kill(
        bench,
        "1,000 services",
        &format!("{PORT}-{}", PORT + 999),
        1000,
    );

    let arguments = String::from_iter((0..9000).map(|number| format!(" item-{number:06}")));
    let _workers = standin(format!("--server.port={PORT} hang workers=100{arguments}")).ready(101);
    let what = "100 workers of 9,000 arguments";
    let memory = kill(bench, what, &PORT.to_string(), 101);
    bench.under(&format!("{what}: peak memory"), memory, 30.0, "MB");
}

fn children_cpu_ms() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1000.0
}
