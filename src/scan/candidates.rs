//! Picks the processes that are worth describing, by a glance at every command line.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::reader::Part;
use super::{Look, sys};
use crate::model::{Claim, Command, Environment, Name, Pid, Query};

/// What one look wants to know of each process.
struct Glance {
    query: Query,
    reads_environment: bool,
    /// The PIDs handed out since the first look. A fork among them may be a target's orphan.
    new_pids: BTreeSet<Pid>,
}

enum Finding {
    Candidate,
    /// Not a candidate, but a likely holder of a socket.
    Java,
}

impl Look<'_> {
    /// Adds gstop, the processes of the last look, and those that the query concerns.
    pub(super) fn add_candidates(&mut self) -> Result<()> {
        // A PID needs no search, unless the kernel has no lists of children.
        let is_by_pid =
            self.query.pid.is_some() && self.query.is_portless() && sys::has_child_lists();
        let pids = self.table.refresh(!is_by_pid)?;
        let glance = Glance {
            query: self.query.clone(),
            reads_environment: self.memory.lacked_listener || self.query.is_every_port(),
            new_pids: self.table.new_pids().clone(),
        };
        let findings = self.reader.read_each(Part::Memory, pids, move |pid, _| {
            Some((pid, glance.at(pid).transpose()?))
        })?;
        let callers = self.memory.callers.iter();
        self.snapshot
            .processes
            .extend(callers.map(|caller| (caller.id.pid, Arc::clone(caller))));
        let mut candidates = self.memory.processes.clone();
        candidates.push(self.snapshot.own_pid);
        candidates.extend(self.query.pid.as_ref().and_then(|choice| choice.pid));
        for (pid, finding) in findings {
            match finding.with_context(|| format!("cannot read the command line of PID {pid}"))? {
                Finding::Candidate => candidates.push(pid),
                Finding::Java => _ = self.memory.javas.insert(pid),
            }
        }
        self.add(candidates)
    }
}

impl Glance {
    fn at(&self, pid: Pid) -> io::Result<Option<Finding>> {
        if self.new_pids.contains(&pid) {
            match sys::stat(pid) {
                Ok(Some(new)) if new.stat.is_fork => return Ok(Some(Finding::Candidate)),
                Ok(None) => return Ok(None),
                _ => {}
            }
        }
        // A path may be the target of the link that a program was started by.
        let has_path = self.query.name.as_ref().and_then(Name::path).is_some();
        let executable = has_path
            .then(|| sys::executable_and_folder(pid).0)
            .flatten();
        let command = sys::with_command_line(pid, |line| Command::parse(executable, "", line))?;
        if command.words().next().is_none() {
            // It is amid `exec`, or its main thread has exited, unless it is the kernel's own.
            let runs_program = matches!(sys::stat(pid), Ok(Some(blank)) if !blank.is_kernel_thread);
            return Ok(runs_program.then_some(Finding::Candidate));
        }
        let environment = if self.reads_environment {
            sys::with_environment(pid, Environment::parse)?
        } else {
            Environment::default()
        };
        let is_java = command.is_started_as_java();
        let is_candidate = command.could_pass(|command| {
            self.query
                .concerns(command, Claim::of(command, &environment))
        });
        Ok(if is_candidate {
            Some(Finding::Candidate)
        } else {
            is_java.then_some(Finding::Java)
        })
    }
}
