//! How much memory processes take.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::model::Process;

/// Fills in the resident size of each process that still runs.
pub fn measure_memory(processes: &mut [Process]) {
    let Ok(mut system) = System::new() else {
        return;
    };
    let key = |process: &Process| sysinfo::Pid::from(process.id.pid.as_raw() as usize);
    let keys = Vec::from_iter(processes.iter().map(key));
    let details = ProcessRefreshKind::nothing().with_memory().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&keys), false, details);
    for process in processes {
        process.memory = system.process(key(process)).map(sysinfo::Process::memory);
    }
}
