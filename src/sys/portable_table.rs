//! The process table on any platform: a full read by `sysinfo` each time.

use anyhow::{Context, Result};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::Text;
use crate::model::snapshot::Pid;

#[derive(Default)]
pub struct Table {
    system: Option<System>,
    pub all: Vec<Pid>,
    /// The processes that a look has to read: here, all of them.
    pub fresh: Vec<Pid>,
}

impl Table {
    pub fn refresh(&mut self) -> Result<()> {
        let mut system = System::new().context("cannot read the process table")?;
        let details = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_cmd(UpdateKind::Always)
            .with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        self.all = system
            .processes()
            .keys()
            .map(|pid| Pid::from_raw(pid.as_u32() as i32))
            .collect();
        self.all.sort_unstable();
        self.fresh.clone_from(&self.all);
        self.system = Some(system);
        Ok(())
    }

    /// The processes with a wanted text, and the first such text of each.
    pub fn search(
        &self,
        pids: &[Pid],
        texts: &[Text],
        is_wanted: impl Fn(Text, &[u8]) -> bool,
    ) -> Result<Vec<(Pid, Text)>> {
        let check = |&pid: &Pid| -> Option<(Pid, Text)> {
            let process = self.process(pid)?;
            let words = |text: Text| {
                if text == Text::CommandLine {
                    process.cmd()
                } else {
                    process.environ()
                }
            };
            let text = texts.iter().find(|&&text| {
                is_wanted(text, words(text).join("\0".as_ref()).as_encoded_bytes())
            })?;
            Some((pid, *text))
        };
        Ok(pids.iter().filter_map(check).collect())
    }

    pub fn arguments(&self, pid: Pid) -> Vec<String> {
        let words = self
            .process(pid)
            .into_iter()
            .flat_map(sysinfo::Process::cmd);
        words
            .map(|word| word.to_string_lossy().into_owned())
            .collect()
    }

    pub fn parent(&self, pid: Pid) -> Option<Pid> {
        Some(Pid::from_raw(self.process(pid)?.parent()?.as_u32() as i32))
    }

    fn process(&self, pid: Pid) -> Option<&sysinfo::Process> {
        self.system
            .as_ref()?
            .process(sysinfo::Pid::from(pid.as_raw() as usize))
    }
}
