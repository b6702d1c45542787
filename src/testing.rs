//! Made-up inputs for the unit tests.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::cli::Settings;
use crate::model::{
    Command, Environment, Identity, Pid, Process, Snapshot, Socket, SocketState, Uid, User,
};
use crate::plan::Plan;

pub const PORT: u16 = 8080;
pub const GSTOP: i32 = 999;

/// A host where PID 1 started a shell, PID 2, which runs gstop. A process's start tick is its PID.
pub struct Host {
    pub snapshot: Snapshot,
}

impl Host {
    pub fn new() -> Self {
        let mut host = Self {
            snapshot: Snapshot::new(Pid::from_raw(GSTOP)),
        };
        host.add(1, 0, "init")
            .add(2, 1, "bash")
            .add(GSTOP, 2, "gstop|8080");
        host
    }

    /// `line` has `|` between the arguments, and may have variables and ` ; ` before them.
    pub fn add(&mut self, pid: i32, parent: i32, line: &str) -> &mut Self {
        self.add_with(pid, parent, line, |_| {})
    }

    pub fn add_with(
        &mut self,
        pid: i32,
        parent: i32,
        line: &str,
        change: impl FnOnce(&mut Process),
    ) -> &mut Self {
        let (variables, line) = line.split_once(" ; ").unwrap_or(("", line));
        let (command, environment) = (command(line), environment(variables));
        let mut process = Process::new(
            identity(pid),
            Pid::from_raw(parent),
            Uid::from_raw(0),
            command,
            environment,
            Some("/srv".into()),
        );
        process.user = user(0);
        process.stat.uptime = Duration::from_secs(3600);
        change(&mut process);
        self.snapshot
            .processes
            .insert(process.id.pid, Arc::new(process));
        self
    }

    /// Changes a process that has been added.
    pub fn change(&mut self, pid: i32, change: impl FnOnce(&mut Process)) -> &mut Self {
        change(
            Arc::get_mut(
                self.snapshot
                    .processes
                    .get_mut(&Pid::from_raw(pid))
                    .unwrap(),
            )
            .unwrap(),
        );
        self
    }

    pub fn age(&mut self, pid: i32, milliseconds: u64) -> &mut Self {
        self.change(pid, |process| {
            process.stat.uptime = Duration::from_millis(milliseconds)
        })
    }

    pub fn listen(&mut self, pid: i32) -> &mut Self {
        self.hold(pid, SocketState::Listening, "0.0.0.0:8080")
    }

    /// Gives the process a socket of its own. One of a process that was never added has no holder.
    pub fn hold(&mut self, pid: i32, state: SocketState, address: &str) -> &mut Self {
        let local = address.parse::<SocketAddr>().unwrap();
        let id = pid as u64 * 100_000 + u64::from(local.port());
        self.snapshot.sockets.push(Socket {
            id,
            state,
            local,
            remote: local,
            user: Some(Uid::from_raw(0)),
            cookie: id,
            exchange: None,
        });
        self.snapshot.holdings.insert((id, Pid::from_raw(pid)));
        self
    }

    /// Gives the process the listener that `opener` got by `listen`.
    pub fn share(&mut self, opener: i32, pid: i32) -> &mut Self {
        let id = opener as u64 * 100_000 + u64::from(PORT);
        self.snapshot.holdings.insert((id, Pid::from_raw(pid)));
        self
    }

    pub fn call(&mut self, pid: i32) -> &mut Self {
        self.snapshot.clients.insert((PORT, Pid::from_raw(pid)));
        self
    }

    pub fn get(&self, pid: i32) -> &Arc<Process> {
        &self.snapshot.processes[&Pid::from_raw(pid)]
    }

    /// The plan for gstop's arguments.
    pub fn plan(&self, arguments: &str) -> Plan {
        let mut query = settings(arguments).query;
        if let Some(choice) = &mut query.pid {
            choice.id = choice.pid.map(|pid| identity(pid.as_raw()));
        }
        Plan::for_each_selector(&self.snapshot, &query).remove(0)
    }
}

pub fn settings(arguments: &str) -> Settings {
    Settings::of(&format!("gstop {arguments}"))
}

pub fn user(id: u32) -> User {
    User {
        id: Uid::from_raw(id),
        name: if id == 0 { "root" } else { "shop" }.to_owned(),
    }
}

pub fn identity(pid: i32) -> Identity {
    Identity {
        pid: Pid::from_raw(pid),
        started: pid as u64,
    }
}

/// A command from its arguments, with `|` between them.
pub fn command(line: &str) -> Command {
    let first = line.split('|').next().unwrap().split(" -").next().unwrap();
    let name = first.rsplit('/').next().unwrap().split(' ').next().unwrap();
    command_of(&format!("/usr/bin/{name}"), line)
}

/// The same with a given executable, which is unreadable if it is empty.
pub fn command_of(executable: &str, line: &str) -> Command {
    let executable = (!executable.is_empty()).then(|| executable.into());
    Command::parse(executable, "", line.replace('|', "\0").as_bytes())
}

/// An environment from its entries, with `|` between them.
pub fn environment(entries: &str) -> Environment {
    Environment::parse(entries.replace('|', "\0").as_bytes())
}

/// Random bytes mixed with `pieces`, which lead a parser deeper than chance would.
pub fn noise(seed: u64, pieces: &[&str]) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = Vec::new();
    for _ in 0..random.usize(0..10) {
        match random.u8(0..8) {
            0 => bytes.push(random.u8(..)),
            _ => bytes.extend(random.choice(pieces).unwrap().as_bytes()),
        }
    }
    bytes
}

/// Each program with real options of it that take a value, made-up ones, and ways to name a script.
#[rustfmt::skip]
const OPTIONS: &[(&str, &str, &str)] = &[
    ("java", "-cp --add-opens --source -p -Z --new --describe-module", "-jar|a.jar a.Main @file -jar|@file"),
    ("python3", "-c -W -X -uX -Z --check-hash-based-pycs --new", "a.py -m|a -ma -"),
    ("node", "-e -p -r -C -Z --eval --env-file --title --run --inspect-port --new", "a.js -"),
    ("ruby", "-e -I -r -C -E -F -Z --encoding --new", "a.rb"),
    ("perl", "-e -le -E -I -M -F -Z --new", "a.pl"),
    ("php", "-r -d -c -S -B -R -z --define --run --process-code --new", "a.php -f|a.php --file=a.php --"),
    ("bash", "-c -lc -o -euo -O -Z --rcfile --new", "a.sh -s -|a.sh"),
    ("fish", "-c -C -d -f --command --init-command --features --new", "a.fish"),
];

/// Command lines with `SECRET` in the value of each option, and in each argument of the script.
pub fn lines_with_a_secret(count: u64) -> impl Iterator<Item = String> {
    (0..count).map(|seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let &(program, options, scripts) = random.choice(OPTIONS).unwrap();
        let (options, scripts) = (
            options.split(' ').collect::<Vec<_>>(),
            scripts.split(' ').collect::<Vec<_>>(),
        );
        let mut line = program.to_owned();
        for _ in 0..random.usize(0..3) {
            let option = random.choice(&options).unwrap();
            let value = random
                .choice([
                    "SECRET",
                    "k=SECRET",
                    "a/SECRET.js",
                    "my.SECRET",
                    "db://SECRET",
                ])
                .unwrap();
            let joiner = random
                .choice(["|", if option.starts_with("--") { "=" } else { "" }])
                .unwrap();
            line += &format!("|{option}{joiner}{value}");
        }
        line += &format!(
            "|{}{}",
            random.choice(&scripts).unwrap(),
            random
                .choice(["", "|SECRET", "|--password|SECRET"])
                .unwrap()
        );
        // Now and then the whole line is one rewritten title.
        if random.u8(..8) == 0 {
            line.replace('|', " ")
        } else {
            line
        }
    })
}
