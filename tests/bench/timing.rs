//! Times commands side by side, and prints each result beside its goal.

use std::process::Stdio;
use std::time::Instant;

use crate::support::*;

/// The measurements on one host.
pub struct Bench {
    name: String,
    pub rounds: usize,
    pub random: fastrand::Rng,
    pub has_missed: bool,
}

/// Milliseconds from start to exit, and what it printed. The program is looked up beforehand.
pub fn timed(line: &str) -> (f64, String) {
    let (program, arguments) = line.split_once(' ').unwrap();
    let folders = std::env::var_os("PATH").unwrap();
    let path = std::env::split_paths(&folders)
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
    pub fn new(name: &str, rounds: usize) -> Self {
        Self {
            name: name.to_owned(),
            rounds,
            random: fastrand::Rng::new(),
            has_missed: false,
        }
    }

    /// Runs every contender once a round, in a new order each time, after one round to warm up.
    pub fn medians<const N: usize>(
        &mut self,
        lines: [String; N],
        mut sample: impl FnMut(&mut Self, &str) -> f64,
    ) -> [f64; N] {
        let mut samples = [const { Vec::new() }; N];
        for _ in 0..=self.rounds {
            let mut order = Vec::from_iter(0..N);
            self.random.shuffle(&mut order);
            for index in order {
                samples[index].push(sample(self, &lines[index]));
            }
        }
        samples.map(|mut samples| {
            samples[1..].sort_by(f64::total_cmp);
            samples[1 + self.rounds / 2]
        })
    }

    /// Against the fastest of `peers`.
    pub fn faster(&mut self, measure: &str, own: f64, peers: &[(&str, f64)], goal: Option<f64>) {
        let ratio = peers
            .iter()
            .map(|(_, time)| time / own)
            .fold(f64::MAX, f64::min);
        let against =
            Vec::from_iter(peers.iter().map(|(name, time)| format!("{name} {time:.1}"))).join(", ");
        let goal = goal.map(|goal| (format!("{goal}x"), ratio >= goal));
        self.row(
            &format!("{measure} | {own:.1} ms | {against} | {ratio:.1}x"),
            goal,
        );
    }

    /// Against a smaller job of gstop's own.
    pub fn scales(&mut self, measure: &str, own: f64, (name, smaller): (&str, f64), limit: f64) {
        let ratio = own / smaller;
        self.row(
            &format!("{measure} | {own:.1} ms | {name} {smaller:.1} | {ratio:.2}"),
            Some((format!("< {limit}"), ratio <= limit)),
        );
    }

    pub fn under(&mut self, measure: &str, own: f64, limit: f64, unit: &str) {
        self.row(
            &format!("{measure} | {own:.1} {unit} | | "),
            Some((format!("< {limit} {unit}"), own < limit)),
        );
    }

    fn row(&mut self, cells: &str, goal: Option<(String, bool)>) {
        let (goal, verdict) = match goal {
            Some((goal, true)) => (goal, "met"),
            Some((goal, false)) => (goal, "MISSED"),
            None => (String::new(), ""),
        };
        println!("| {} | {cells} | {goal} | {verdict} |", self.name);
        self.has_missed |= verdict == "MISSED";
    }
}
