//! Tells from sightings of a service's connections what became of its requests. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use crate::model::{Connection, Exchange, overlaps};
use crate::report::{Requests, Traffic};

/// The kernel counts time in ticks of up to this length.
const TICK: Duration = Duration::from_millis(10);
/// TLS sends up to this many bytes as it closes a connection, which are no answer.
const MAX_CLOSING_BYTES: u64 = 85;

/// The account of one service's requests.
pub struct Ledger {
    addresses: BTreeSet<SocketAddr>,
    /// For each request that is not accounted for, the bytes that its connection had sent before.
    pending: BTreeMap<u64, u64>,
    /// The connections that have had their say, and must not be counted again.
    judged: BTreeSet<u64>,
    requests: Requests,
    /// Whether the address, or the counts of a connection, could not be learned.
    lacks_figures: bool,
}

impl Ledger {
    /// An empty account of the connections that arrive at these addresses.
    pub fn new(addresses: BTreeSet<SocketAddr>) -> Self {
        Self {
            lacks_figures: addresses.is_empty(),
            addresses,
            pending: BTreeMap::new(),
            judged: BTreeSet::new(),
            requests: Requests::default(),
        }
    }

    /// Opens an entry if a sighting `at` this long after the signal shows a request from before it.
    pub fn open(&mut self, connection: &Connection, at: Duration) {
        if !self.is_own(connection) {
            return;
        }
        let Some(exchange) = connection.exchange else {
            // What is left of a closed connection has no figures on any kernel.
            self.lacks_figures |= !connection.is_closed;
            return;
        };
        let is_new_request = exchange.awaits_answer()
            && exchange.since_received >= at
            && self.judged.insert(connection.cookie);
        // If only the client has closed, it had given up before the stop.
        if is_new_request && (connection.is_established || connection.is_closed) {
            self.pending.insert(connection.cookie, exchange.bytes_sent);
        }
    }

    /// The connections of the requests that are not accounted for.
    pub fn pending(&self) -> impl Iterator<Item = u64> {
        self.pending.keys().copied()
    }

    /// The count, given the connections that are still open. `None` if it would say too little.
    pub fn total(&self, open: &BTreeSet<u64>) -> Option<Requests> {
        let has_gaps = self.lacks_figures || self.pending().any(|cookie| !open.contains(&cookie));
        (self.requests.unanswered > 0 || !has_gaps).then_some(self.requests)
    }

    /// What is open now among these connections.
    pub fn traffic(&self, connections: &[Connection]) -> Option<Traffic> {
        let open = connections
            .iter()
            .filter(|connection| !connection.is_closed && self.is_own(connection))
            .collect::<Vec<_>>();
        let in_flight = open
            .iter()
            .map(|connection| Some(usize::from(connection.exchange?.awaits_answer())))
            .sum();
        (!self.addresses.is_empty()).then_some(Traffic {
            open: open.len(),
            in_flight,
        })
    }

    /// Closes the connection's entry if this sighting shows an answer, or that none will come.
    pub fn settle(&mut self, connection: &Connection, at: Duration) {
        let (Some(&sent_before), Some(exchange)) =
            (self.pending.get(&connection.cookie), connection.exchange)
        else {
            return;
        };
        if exchange.bytes_sent > sent_before + MAX_CLOSING_BYTES {
            self.requests.answered += 1;
        } else if !connection.is_closed {
            return;
        } else if has_sent_nothing(exchange, sent_before, at) {
            self.requests.unanswered += 1;
            self.requests.lost_after = at;
        }
        self.pending.remove(&connection.cookie);
    }

    fn is_own(&self, connection: &Connection) -> bool {
        self.addresses
            .iter()
            .any(|&address| overlaps(address, connection.local))
    }
}

fn has_sent_nothing(exchange: Exchange, sent_before: u64, at: Duration) -> bool {
    // The kernel clears the counts of a connection that the server aborts, but not its times.
    let was_aborted = exchange.bytes_received == 0;
    if was_aborted {
        exchange.since_sent + TICK >= at
    } else {
        exchange.bytes_sent == sent_before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A sighting: its time, its state, the bytes sent and received, and when each last grew.
    type Sighting = (i64, &'static str, (u64, i64), (u64, i64));

    fn count(sightings: &[Sighting]) -> Option<(usize, usize)> {
        let local = SocketAddr::from(([127, 0, 0, 1], 80));
        let mut ledger = Ledger::new([local].into());
        for &(at, state, (bytes_sent, sent_at), (bytes_received, received_at)) in sightings {
            let since = |time: i64| Duration::from_millis((at - time) as u64);
            let exchange = Exchange {
                bytes_sent,
                bytes_received,
                since_sent: since(sent_at),
                since_received: since(received_at),
            };
            let connection = Connection {
                cookie: 1,
                id: 0,
                local: if state == "elsewhere" {
                    ([127, 0, 0, 2], 80).into()
                } else {
                    local
                },
                is_established: state == "open",
                is_closed: state == "closed" || state == "elsewhere",
                exchange: (state != "unreadable").then_some(exchange),
            };
            ledger.open(&connection, since(0));
            ledger.settle(&connection, since(0));
        }
        ledger
            .total(&BTreeSet::new())
            .map(|requests| (requests.answered, requests.unanswered))
    }

    #[test]
    fn a_loss_is_told_even_if_other_requests_are_not_accounted_for() {
        let local = SocketAddr::from(([127, 0, 0, 1], 80));
        let exchange = |bytes_received| Exchange {
            bytes_sent: 0,
            bytes_received,
            since_sent: Duration::ZERO,
            since_received: Duration::ZERO,
        };
        let connection = |cookie, is_closed: bool, bytes| Connection {
            cookie,
            id: 0,
            local,
            is_established: !is_closed,
            is_closed,
            exchange: Some(exchange(bytes)),
        };
        let elsewhere = Connection {
            local: ([127, 0, 0, 1], 81).into(),
            ..connection(4, false, 80)
        };
        let connections = [
            connection(1, false, 80),
            connection(2, true, 80),
            connection(3, false, 0),
            elsewhere,
        ];
        let mut ledger = Ledger::new([local].into());
        for connection in &connections {
            ledger.open(connection, Duration::ZERO);
            ledger.settle(connection, Duration::ZERO);
        }
        assert_eq!(ledger.total(&BTreeSet::new()).unwrap().unanswered, 1);
        assert_eq!(
            ledger.traffic(&connections),
            Some(Traffic {
                open: 2,
                in_flight: Some(1)
            })
        );
    }

    #[test]
    fn a_request_counts_if_it_came_before_the_signal_and_nothing_followed_it() {
        let asked = (0, "open", (500, -90), (80, -50));
        let lost = (900, "closed", (500, -90), (81, -50));
        for (case, sightings, expected) in [
            ("lost", vec![asked, lost], Some((0, 1))),
            ("seen to close twice", vec![asked, lost, lost], Some((0, 1))),
            (
                "closed before the first list",
                vec![(3, "closed", (0, -50), (80, -50))],
                Some((0, 1)),
            ),
            (
                "never accepted",
                vec![
                    (0, "open", (0, -5), (80, -5)),
                    (40, "closed", (0, -5), (0, -5)),
                ],
                Some((0, 1)),
            ),
            (
                "answered",
                vec![asked, (900, "closed", (700, 800), (81, -50))],
                Some((1, 0)),
            ),
            (
                "answered and aborted",
                vec![asked, (900, "closed", (0, 800), (0, -50))],
                Some((0, 0)),
            ),
            (
                "a short answer just after the signal",
                vec![asked, (1, "closed", (520, 1), (81, -50))],
                Some((0, 0)),
            ),
            (
                "only a TLS alert",
                vec![asked, (900, "closed", (585, 900), (81, -50))],
                Some((0, 0)),
            ),
            (
                "idle",
                vec![
                    (0, "open", (500, -40), (80, -50)),
                    (900, "closed", (500, -40), (81, -50)),
                ],
                Some((0, 0)),
            ),
            (
                "in one tick",
                vec![(3, "closed", (500, -50), (80, -50))],
                Some((0, 0)),
            ),
            (
                "never used",
                vec![(3, "closed", (0, -50), (1, -50))],
                Some((0, 0)),
            ),
            (
                "asked after the signal",
                vec![(900, "closed", (500, -90), (80, 1))],
                Some((0, 0)),
            ),
            (
                "abandoned earlier",
                vec![(0, "half closed", (500, -90), (81, -50)), lost],
                Some((0, 0)),
            ),
            (
                "another service's",
                vec![(3, "elsewhere", (0, -50), (80, -50))],
                Some((0, 0)),
            ),
            ("its closing was dropped", vec![asked], None),
            (
                "an old kernel",
                vec![(0, "unreadable", (0, 0), (0, 0))],
                None,
            ),
        ] {
            assert_eq!(count(&sightings), expected, "{case}");
        }
    }
}
