//! Which possible services of one port are still waited for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::model::{Identity, Selector, Snapshot};
use crate::plan::{Phase, Plan, PossibleService};
use crate::report::Notice;

/// What starts this soon after the first scan still counts as seen by it.
const FIRST_SCAN_SLACK: Duration = Duration::from_millis(100);
const FORK_PERIOD: Duration = Duration::from_millis(10);
const START_PERIOD: Duration = Duration::from_millis(100);

/// The wait on one port. Pure: time is an argument.
pub struct PortWait {
    pub selector: Selector,
    pub first_plan: Option<Plan>,
    /// Those that may yet become a match.
    pub awaited: BTreeMap<Identity, PossibleService>,
    pub closing: BTreeMap<Identity, PossibleService>,
    given_up: BTreeSet<Identity>,
}

impl PortWait {
    /// Starts from the plan of the first scan.
    pub fn new(plan: Plan) -> Self {
        Self {
            selector: plan.selector,
            first_plan: Some(plan),
            awaited: BTreeMap::new(),
            closing: BTreeMap::new(),
            given_up: BTreeSet::new(),
        }
    }

    /// Takes in the possible services of a new plan, and returns the notices for the user.
    pub fn update(
        &mut self,
        plan: &Plan,
        snapshot: &Snapshot,
        waited: Duration,
        left: Duration,
    ) -> Vec<Notice> {
        let earlier = std::mem::take(&mut self.awaited);
        let mut notices = Vec::new();
        for possible in &plan.possible_services {
            let process = &possible.process;
            let was_there = process.stat.uptime + FIRST_SCAN_SLACK >= waited;
            let mut line = std::iter::once(process).chain(snapshot.ancestors(process));
            if was_there || line.any(|process| earlier.contains_key(&process.id)) {
                let earlier_phase = earlier.get(&process.id).map(|earlier| earlier.phase);
                notices.extend(self.take_in(possible.clone(), earlier_phase, left));
            }
        }
        notices
    }

    fn take_in(
        &mut self,
        possible: PossibleService,
        earlier_phase: Option<Phase>,
        left: Duration,
    ) -> Option<Notice> {
        let (id, limit) = (possible.process.id, possible.left.min(left));
        let is_news = if possible.phase == Phase::Closing {
            self.closing.insert(id, possible.clone()).is_none()
        } else if limit.is_zero() {
            let is_news = possible.phase == Phase::Starting && self.given_up.insert(id);
            return is_news.then_some(Notice::GaveUp(possible));
        } else {
            self.awaited.insert(id, possible.clone());
            earlier_phase != Some(possible.phase)
        };
        is_news.then_some(Notice::Awaiting { possible, limit })
    }

    /// How long to wait before the next scan.
    pub fn period(&self) -> Duration {
        let has_fork = self
            .awaited
            .values()
            .any(|possible| possible.phase == Phase::Forked);
        if has_fork { FORK_PERIOD } else { START_PERIOD }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Pid;
    use crate::testing::{Host, identity};

    const HINTED: &str = "SERVER_PORT=8080 ; java|-jar|app.jar";

    /// Updates the wait `waited` seconds into a wait of 90, and returns what it tells and whom it
    /// awaits.
    fn watch(port_wait: &mut PortWait, host: &Host, waited: u64) -> (Vec<&'static str>, Vec<i32>) {
        let events = port_wait.update(
            &host.plan("8080"),
            &host.snapshot,
            Duration::from_secs(waited),
            Duration::from_secs(90 - waited),
        );
        let shown = events.iter().map(|event| {
            if matches!(event, Notice::GaveUp(_)) {
                "gave up"
            } else {
                "awaiting"
            }
        });
        (
            shown.collect(),
            port_wait.awaited.keys().map(|id| id.pid.as_raw()).collect(),
        )
    }

    #[test]
    fn a_port_wait_follows_what_it_first_saw_and_their_children_and_names_whom_it_gives_up() {
        let mut host = Host::new();
        host.add(10, 1, HINTED).age(10, 50_000);
        let mut port_wait = PortWait::new(host.plan("8080"));
        assert_eq!(
            watch(&mut port_wait, &host, 0),
            (vec!["awaiting"], vec![10])
        );
        host.add(11, 10, HINTED)
            .age(11, 0)
            .add(12, 1, HINTED)
            .age(12, 0);
        assert_eq!(
            watch(&mut port_wait, &host, 5),
            (vec!["awaiting"], vec![10, 11])
        );
        host.add(10, 1, HINTED).age(10, 60_000);
        assert_eq!(
            watch(&mut port_wait, &host, 10),
            (vec!["gave up"], vec![11])
        );
        assert_eq!(watch(&mut port_wait, &host, 11), (vec![], vec![11]));
        assert_eq!(watch(&mut port_wait, &host, 90), (vec!["gave up"], vec![]));
    }

    #[test]
    fn a_port_wait_remembers_a_closing_jvm_and_tells_of_it_once() {
        let mut host = Host::new();
        host.add(10, 1, HINTED)
            .snapshot
            .shutting_down
            .insert(Pid::from_raw(10));
        let mut port_wait = PortWait::new(host.plan("8080"));
        assert_eq!(watch(&mut port_wait, &host, 0), (vec!["awaiting"], vec![]));
        assert_eq!(watch(&mut port_wait, &host, 1), (vec![], vec![]));
        watch(&mut port_wait, &Host::new(), 2);
        assert_eq!(
            Vec::from_iter(port_wait.closing.into_keys()),
            [identity(10)]
        );
    }
}
