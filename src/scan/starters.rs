//! What may be a service that is starting or closing, and so has no socket to be found by.

use std::collections::BTreeSet;

use anyhow::Result;

use super::reader::Part;
use super::{Look, Purpose};
use crate::model::{Kind, Stat, claim};
use crate::sys;

/// A script may have thousands of children, and only the last few can be young.
const YOUNGEST_CHILDREN: usize = 32;
/// The threads that a JVM has only while it shuts down, by the 15 bytes that the kernel keeps.
const SHUTDOWN_THREADS: &[&str] = &[
    "SIGTERM handler",
    "SIGINT handler",
    "SIGHUP handler",
    "SpringApplicati",
    "SpringContextSh",
];

impl Look<'_> {
    /// Adds those processes, unless every port had a listener.
    pub(super) fn add_starters(&mut self, is_first_look: bool) -> Result<()> {
        let lacks_listener = self
            .memory
            .unlistened
            .as_ref()
            .is_some_and(|ports| !ports.is_empty());
        if self.purpose == Purpose::List || !(lacks_listener || self.query.is_name_alone()) {
            return Ok(());
        }
        // The shells wait for gstop, so they start nothing more.
        if is_first_look {
            self.add_young_forks()?;
        }
        if !lacks_listener {
            return Ok(());
        }
        self.add_hinted_jvms()?;
        let starters = self.select(|process| {
            (process.command.kind == Kind::Jvm || self.query.names(process))
                && !self.snapshot.is_self_or_ancestor(process)
        });
        self.check(&starters)?;
        self.add_other_listeners(&starters)?;

        let jvms = starters
            .iter()
            .filter(|process| process.command.kind == Kind::Jvm);
        let closing =
            self.reader
                .read_each(Part::Records, jvms.map(|jvm| jvm.id.pid), |pid, _| {
                    sys::thread_names(pid)
                        .iter()
                        .any(|name| SHUTDOWN_THREADS.contains(&name.as_str()))
                        .then_some(pid)
                })?;
        self.snapshot.shutting_down.extend(closing);
        Ok(())
    }

    /// Adds the JVMs whose environment hints at one of the ports.
    fn add_hinted_jvms(&mut self) -> Result<()> {
        let query = self.query.clone();
        let hinted = self
            .reader
            .read_each(Part::Memory, self.jvms.clone(), move |pid, _| {
                let port = sys::with_environment(pid, claim::hinted_port).ok()??;
                query.covers(port).then_some(pid)
            })?;
        self.add(hinted)
    }

    /// Adds what the calling shells have just started, even if it has already left its parent.
    fn add_young_forks(&mut self) -> Result<()> {
        let shells = self
            .snapshot
            .calling_shells()
            .map(|shell| shell.id.pid)
            .collect::<BTreeSet<_>>();
        let mut suspects = BTreeSet::from_iter(self.table.neighbours());
        let mut children = self.children(shells.iter().copied().collect())?;
        // PIDs are handed out in a circle, so the youngest are those just before gstop's own.
        children.sort_by_key(|child| (self.snapshot.own_pid.as_raw() - child.as_raw()) as u32);
        suspects.extend(children.into_iter().take(YOUNGEST_CHILDREN));
        for caller in self.snapshot.self_and_ancestors() {
            suspects.remove(&caller.id.pid);
        }
        let young = self
            .reader
            .read_each(Part::Records, suspects, move |pid, _| {
                let proc_stat = sys::stat(pid).ok()??;
                // A fork may have left this run of the script, or an earlier one.
                let is_suspect = shells.contains(&proc_stat.parent)
                    || (proc_stat.stat.is_fork && !proc_stat.is_kernel_thread);
                (is_suspect && proc_stat.stat.uptime < Stat::YOUTH).then_some(proc_stat.id)
            })?;
        self.add(young.iter().map(|id| id.pid))?;
        self.memory.tracked_family.extend(young);
        self.add_descendants_of_tracked()
    }
}
