//! Picks the processes that are worth describing, by a glance at every command line.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};
use memchr::memmem::{self, Finder};

use super::Look;
use super::reader::Part;
use crate::model::{Pid, Query, claim};
use crate::sys;

/// What a first glance at a command line shows.
enum Glance {
    Candidate,
    Jvm,
    /// A kernel thread, a process amid `exec` or `exit`, or one whose main thread has exited.
    Blank,
}

/// The cheap tests of one query. They may let too much through, but never too little.
struct Sieve {
    query: Query,
    name: Option<Finder<'static>>,
}

impl Look<'_> {
    /// Adds gstop, the processes of the last look, and those that mention a port or the name.
    pub(super) fn add_candidates(&mut self) -> Result<()> {
        let sieve = Sieve::new(self.query);
        let pids = self.table.refresh()?;
        let glances = self
            .reader
            .read_as_listed(Part::Memory, pids, move |pid, _| {
                Some((pid, sieve.sift(pid).transpose()?))
            })?;
        for caller in &self.memory.callers {
            self.snapshot
                .processes
                .insert(caller.id.pid, Arc::clone(caller));
        }
        let mut candidates = self.memory.processes.clone();
        candidates.push(self.snapshot.own_pid);
        for (pid, glance) in glances {
            match glance.with_context(|| format!("cannot read the command line of PID {pid}"))? {
                Glance::Jvm => self.jvms.push(pid),
                Glance::Candidate | Glance::Blank => candidates.push(pid),
            }
        }
        self.add(candidates)
    }
}

impl Sieve {
    fn new(query: &Query) -> Self {
        let name = query.name.as_ref();
        Self {
            query: query.clone(),
            name: name.map(|name| Finder::new(name.fixed_start()).into_owned()),
        }
    }

    fn sift(&self, pid: Pid) -> io::Result<Option<Glance>> {
        let glance = match sys::with_command_line(pid, |line| self.glance(line))? {
            Some(Glance::Blank) => runs_a_program(pid).then_some(Glance::Blank),
            // A list of all ports searches for no holders, so this is how it finds the hints.
            None | Some(Glance::Jvm) if self.query.is_every_port() && !self.query.any => {
                sys::with_environment(pid, claim::hinted_port)?.map(|_| Glance::Candidate)
            }
            glance => glance,
        };
        Ok(glance)
    }

    fn glance(&self, line: &[u8]) -> Option<Glance> {
        let has_name = self
            .name
            .as_ref()
            .is_some_and(|name| name.find(line).is_some());
        if has_name || claim::mentions(line).any(|port| self.query.covers(port)) {
            return Some(Glance::Candidate);
        }
        if line.is_empty() {
            return Some(Glance::Blank);
        }
        // A JVM may have been given another name, as by `exec -a`.
        let program = line.split(|&byte| byte == 0).next()?;
        (program.ends_with(b"java") || memmem::find(line, b"\0-jar\0").is_some())
            .then_some(Glance::Jvm)
    }
}

fn runs_a_program(pid: Pid) -> bool {
    matches!(sys::stat(pid), Ok(Some(proc_stat)) if !proc_stat.is_kernel_thread)
}
