//! Whether a process is the one that was asked for has three answers: yes, no, and cannot tell.
//!
//! After `cd /srv/current && java -jar app.jar` and a switch of that link, the JVM runs from
//! `/srv/r1`, and only its `PWD` says `/srv/current`. `--name /srv/current/app.jar` does not pick
//! it, and must not say that nothing runs either.

use std::path::Path;

use super::{Name, Place, Process, Query, location};

/// Why gstop cannot tell whether a process is the one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    /// gstop may not read its working folder.
    HiddenFolder,
    /// It has left the folder from which its path counts.
    UnknownFolder,
    /// Its `PWD` puts it in the given folder, and it runs from another.
    MovedFolder,
    /// The name is an argument that may be the value of an unknown option.
    OptionValue,
    /// It has the PID, but declares this port and holds none of the given ones.
    OtherPort(u16),
}

impl Query {
    /// Why a process that is not picked may yet be the one that has the name.
    pub fn doubt(&self, process: &Process) -> Option<Doubt> {
        let name = self.name.as_ref()?;
        let has_other_pid = self
            .pid
            .as_ref()
            .is_some_and(|choice| choice.id != Some(process.id));
        if has_other_pid || self.picks(process) || process.is_contained() {
            return None;
        }
        let (working, starting) = (process.working_folder.as_deref(), process.starting_folder());
        let is_given = |folder: Place| self.is_given_folder(name, &folder);
        if !name.fits(&process.command) {
            let script = name.possible_script(&process.command)?;
            let folder = |base| Place::new(base, Path::new(script).parent()?);
            let may_be_there =
                folder(working).is_none_or(is_given) || folder(starting).is_some_and(is_given);
            may_be_there.then_some(Doubt::OptionValue)
        } else if process.folder.is_none() {
            Some(Doubt::HiddenFolder)
        } else if process.known_folder().is_none() {
            Some(Doubt::UnknownFolder)
        } else {
            let was_there = location::folder(&process.command, starting).is_some_and(is_given);
            was_there.then_some(Doubt::MovedFolder)
        }
    }

    fn is_given_folder(&self, name: &Name, folder: &Place) -> bool {
        name.folder().is_none_or(|given| given.is(folder))
            && self
                .folder
                .as_ref()
                .is_none_or(|given| given.contains(folder))
    }
}
