//! Finds out whether whatever started a service is still there to start it again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::model::managers::{self, Restarter};
use crate::model::snapshot::{Identity, Snapshot};
use crate::plan::{Match, Plan};
use crate::sys::{self, Handle, Interrupts};
use crate::verify::verdict::PortReport;

const WRAPPER_GRACE: Duration = Duration::from_secs(1);
/// A parent script that does not name the port may have other work, and should not hold up the stop.
/// This is time enough for it to end, or for a loop to start the service again before the last look.
const SCRIPT_GRACE: Duration = Duration::from_millis(100);

struct Suspect {
    port: u16,
    restarter: Restarter,
    /// How long it may take to finish. A supervisor never does.
    grace: Option<Duration>,
}

/// For each service, the likeliest restarter first.
pub struct Restarters(Vec<Suspect>);

impl Restarters {
    pub fn of(plans: &[Plan], snapshot: &Snapshot) -> Self {
        let mut suspects: Vec<Suspect> = Vec::new();
        for plan in plans {
            for service in plan.services() {
                let port = plan.port;
                suspects.extend(managers::supervisor(snapshot, &service.process).map(
                    |restarter| Suspect {
                        port,
                        restarter,
                        grace: None,
                    },
                ));
                let launchers = managers::launchers(snapshot, &service.process)
                    .filter(|launcher| !plan.targets.contains_key(&launcher.id));
                suspects.extend(launchers.map(|launcher| Suspect {
                    port,
                    restarter: Restarter::script(
                        launcher,
                        port,
                        service.matched_by == Match::Listener,
                    ),
                    grace: Some(if plan.spared.contains_key(&launcher.id) {
                        WRAPPER_GRACE
                    } else {
                        SCRIPT_GRACE
                    }),
                }));
            }
        }
        Self(suspects)
    }

    /// Gives wrappers their time to finish, then returns one that stays for each stopped port.
    pub fn remaining(
        self,
        reports: &[PortReport],
        interrupts: &Interrupts,
    ) -> BTreeMap<u16, Restarter> {
        let mut suspects = self.0;
        suspects.retain(|suspect| {
            reports
                .iter()
                .any(|report| report.plan.port == suspect.port && report.failures.is_empty())
        });
        let id = |suspect: &Suspect| -> Identity { suspect.restarter.process.id };
        let mut handles: BTreeMap<Identity, Handle> = suspects
            .iter()
            .map(|suspect| (id(suspect), Handle::open(id(suspect))))
            .collect();
        let began = Instant::now();
        while let Some(left) = suspects
            .iter()
            .filter_map(|suspect| suspect.grace?.checked_sub(began.elapsed()))
            .max()
        {
            for gone in sys::wait(
                &handles.values().collect::<Vec<&Handle>>(),
                interrupts.wake(),
                left,
            ) {
                handles.remove(&gone);
            }
            if interrupts.received().is_some() {
                return BTreeMap::new();
            }
            suspects.retain(|suspect| handles.contains_key(&id(suspect)));
        }
        // In reverse, so that the likeliest overwrites the others.
        suspects
            .into_iter()
            .rev()
            .map(|suspect| (suspect.port, suspect.restarter))
            .collect()
    }
}
