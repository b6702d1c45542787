//! Keeps a logger, such as `tee`, running for as long as the process whose output it takes.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Identity, Process};
use crate::sys;

/// Those of the processes whose standard input is a pipe from another one of them.
pub fn readers<'a>(processes: impl Iterator<Item = &'a Process>) -> BTreeSet<Identity> {
    let mut inputs = BTreeMap::new();
    let mut outputs = BTreeSet::new();
    for process in processes {
        let [input, output, errors] = sys::standard_pipes(process.live_thread);
        // On macOS all three are one stand-in, which shows no direction.
        if input != output || input != errors {
            inputs.extend(input.map(|pipe| (process.id, pipe)));
            outputs.extend(output.into_iter().chain(errors));
        }
    }
    inputs.retain(|_, pipe| outputs.contains(pipe));
    inputs.into_keys().collect()
}
