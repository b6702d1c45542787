//! Picks the processes that are worth describing, from their command lines alone.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::reader::Part;
use super::{Scan, sys};
use crate::model::{Claim, Command, Environment, Name, Pid, Query};

/// What one scan wants to know of each process.
struct Prefilter {
    query: Query,
    reads_environment: bool,
    /// The PIDs handed out since the first scan. A fork among them may be a target's orphan.
    new_pids: BTreeSet<Pid>,
}

impl Scan<'_> {
    /// Adds gstop, the processes of the last scan, and those that the query concerns.
    pub(super) fn add_candidates(&mut self) -> Result<()> {
        // A PID needs no search, unless the kernel has no lists of children.
        let is_by_pid =
            self.query.pid.is_some() && self.query.is_portless() && sys::has_child_lists();
        let pids = self.table.refresh(!is_by_pid)?;
        let callers = self.cache.callers.iter();
        let callers = callers.map(|caller| (caller.id.pid, Arc::clone(caller)));
        self.snapshot.processes.extend(callers);
        let mut known = self.cache.processes.clone();
        known.push(self.snapshot.own_pid);
        known.extend(self.query.pid.as_ref().and_then(|choice| choice.pid));
        known.extend(self.concerned(pids)?);
        self.add(known)
    }

    /// Adds the processes that the query concerns for their environment, which is not read at first.
    pub(super) fn add_hinted(&mut self) -> Result<()> {
        let suspects = self
            .reader
            .read_each(Part::Memory, self.table.all(), |pid, _| {
                let may_set_port =
                    sys::with_environment(pid, |bytes| Environment::parse(bytes).may_set_port());
                may_set_port.unwrap_or(true).then_some(pid)
            })?;
        let hinted = self.concerned(suspects)?;
        self.add(hinted)
    }

    /// Those of the processes that the query concerns.
    fn concerned(&mut self, pids: Vec<Pid>) -> Result<Vec<Pid>> {
        let prefilter = Prefilter {
            query: self.query.clone(),
            reads_environment: self.cache.knows_hints,
            new_pids: self.table.new_pids().clone(),
        };
        let found = self.reader.read_each(Part::Memory, pids, move |pid, _| {
            let found = prefilter.is_concerned(pid).map(|yes| yes.then_some(pid));
            let context = || format!("cannot read the command line of PID {pid}");
            found.with_context(context).transpose()
        })?;
        found.into_iter().collect()
    }
}

impl Prefilter {
    fn is_concerned(&self, pid: Pid) -> io::Result<bool> {
        if self.new_pids.contains(&pid) {
            match sys::stat(pid) {
                Ok(Some(new)) if new.stat.is_fork => return Ok(true),
                Ok(None) => return Ok(false),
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
            return Ok(matches!(sys::stat(pid), Ok(Some(blank)) if !blank.is_kernel_thread));
        }
        let environment = if self.reads_environment {
            sys::with_environment(pid, Environment::parse)?
        } else {
            Environment::default()
        };
        let concerns = |command: &Command| {
            self.query
                .concerns(command, Claim::of(command, &environment))
        };
        Ok(command.could_pass(concerns))
    }
}
