//! A finished program, and assertions on what it printed.

use std::fmt;
use std::process::ExitStatus;
use std::time::Duration;

pub struct Run {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

impl fmt::Display for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}\n--- stdout\n{}--- stderr\n{}",
            self.status, self.stdout, self.stderr
        )
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(
            self.status.code() == Some(code),
            "expected exit {code}, got {self}"
        );
        self
    }

    #[track_caller]
    pub fn prints(self, text: impl fmt::Display) -> Self {
        assert!(
            self.stdout.contains(&text.to_string()),
            "expected \"{text}\" on stdout: {self}"
        );
        self
    }

    #[track_caller]
    pub fn says(self, text: impl fmt::Display) -> Self {
        assert!(
            self.stderr.contains(&text.to_string()),
            "expected \"{text}\" on stderr: {self}"
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "did not expect {text:?}: {self}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }

    /// The first port's entry in the JSON.
    #[track_caller]
    pub fn entry(&self) -> serde_json::Value {
        self.json()["ports"][0].take()
    }

    /// The processes of the first port that got a signal.
    #[track_caller]
    pub fn signalled(&self) -> Vec<i32> {
        let processes = self.entry()["processes"].as_array().unwrap().clone();
        let signalled = processes
            .iter()
            .filter(|process| process["signals"][0].is_string());
        signalled
            .map(|process| process["pid"].as_i64().unwrap() as i32)
            .collect()
    }

    /// The processes that a list has for a port.
    #[track_caller]
    pub fn listed(&self, port: &super::Port) -> Vec<i32> {
        let entries = self.json()["ports"].as_array().unwrap().clone();
        let own = entries.iter().filter(|entry| entry["port"] == port.number);
        let processes = own.flat_map(|entry| entry["processes"].as_array().unwrap());
        processes
            .map(|process| process["pid"].as_i64().unwrap() as i32)
            .collect()
    }

    /// The reason for which the first port's plan spares `pid`.
    #[track_caller]
    pub fn spares(self, pid: i32, reason: &str) -> Self {
        let spared = self.entry()["spared"].as_array().unwrap().clone();
        assert!(
            spared
                .iter()
                .any(|entry| entry["pid"] == pid && entry["reason"] == reason),
            "expected {pid} spared as {reason}: {self}"
        );
        self
    }

    /// The last command that gstop suggested.
    pub fn advice(&self) -> String {
        self.stderr
            .rsplit('`')
            .nth(1)
            .unwrap_or_else(|| panic!("no advice: {self}"))
            .to_owned()
    }
}
