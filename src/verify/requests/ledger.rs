//! Estimates from sightings of a service's connections what became of its requests. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use crate::model::{Connection, Exchange, overlaps};
use crate::report::{Requests, Traffic};

/// The kernel counts time in ticks of up to this length.
const TICK: Duration = Duration::from_millis(10);
/// TLS and HTTP/2 send up to this many bytes as they close a connection, which are no answer.
const MAX_CLOSING_BYTES: u64 = 95;
/// A client's alerts and acknowledgements come to no more than this.
const MAX_CHATTER_BYTES: u64 = 40;

/// The account of one service's requests.
pub struct Ledger {
    addresses: BTreeSet<SocketAddr>,
    /// The connections that were open at the signal and are not seen to have closed, as they were.
    pending: BTreeMap<u64, Exchange>,
    /// Connections that are already counted.
    counted: BTreeSet<u64>,
    /// Connections that the first list showed, in any state.
    first_listed: BTreeSet<u64>,
    /// Connections that the last list showed open, so that no word of their end is due.
    left_open: BTreeSet<u64>,
    /// The client ports of those that closed between the first list and the last, and were in neither
    /// while open. Their cookies are no help: the kernel gives a new one to what remains.
    closed_unseen: BTreeSet<u16>,
    /// The client ports of all whose end is known.
    closed: BTreeSet<u16>,
    /// Whether a late first list showed a closed connection, which may have closed since the signal.
    pub may_have_missed: bool,
    pub requests: Requests,
}

enum Verdict {
    Fine,
    Dropped,
    Unknown,
}

impl Ledger {
    /// An empty account of the connections that arrive at these addresses.
    pub fn new(addresses: BTreeSet<SocketAddr>) -> Self {
        let requests = Requests {
            is_blind: addresses.is_empty(),
            ..Requests::default()
        };
        Self {
            addresses,
            pending: BTreeMap::new(),
            counted: BTreeSet::new(),
            first_listed: BTreeSet::new(),
            left_open: BTreeSet::new(),
            closed_unseen: BTreeSet::new(),
            closed: BTreeSet::new(),
            may_have_missed: false,
            requests,
        }
    }

    /// Takes in a connection of the first list, which was made `at` this long after the signal.
    pub fn begin(&mut self, connection: &Connection, at: Duration) {
        if !self.is_own(connection) {
            return;
        }
        self.may_have_missed |= !at.is_zero() && self.has_closed_unseen(connection);
        self.first_listed.insert(connection.cookie);
        match connection.exchange {
            Some(exchange) if connection.is_established => {
                _ = self.pending.insert(connection.cookie, exchange)
            }
            None if connection.is_established => self.requests.is_blind = true,
            _ if at.is_zero() => _ = self.counted.insert(connection.cookie),
            _ => self.listed(connection, at),
        }
    }

    /// Takes in a connection of a later list. The kernel will tell of its end once more.
    pub fn listed(&mut self, connection: &Connection, at: Duration) {
        if !connection.is_established && connection.exchange.is_some() && self.is_own(connection) {
            self.close(connection, at);
            self.counted.insert(connection.cookie);
        }
    }

    /// Counts a connection that one side has closed.
    pub fn close(&mut self, connection: &Connection, at: Duration) {
        let before = self.pending.remove(&connection.cookie);
        if !self.is_own(connection) {
            return;
        }
        self.closed.insert(connection.client_port);
        // If only the client has closed, it has given up by itself.
        if self.counted.remove(&connection.cookie) || !connection.is_closed {
            return;
        }
        self.requests.last_closed = Some(at);
        let Some(last) = connection.exchange else {
            self.requests.is_blind = true;
            return;
        };
        // One that closed before the first list, with no data since the signal, was then as it is now.
        let is_unchanged = last.since_sent >= at + TICK && last.since_received >= at;
        let before = before.or(is_unchanged.then_some(last));
        let is_first_request = before.is_some_and(|before| {
            before.awaits_answer() && (last.bytes_sent == before.bytes_sent || last.is_reset)
        });
        match judge(before, last, at) {
            Verdict::Fine => {}
            Verdict::Unknown => self.requests.is_blind = true,
            Verdict::Dropped if !is_first_request && last.since_received < at => {
                self.requests.late += 1
            }
            Verdict::Dropped => {
                (self.requests.cut, self.requests.cut_after) = (self.requests.cut + 1, at)
            }
        }
    }

    /// Takes in the last list. A closed connection stays in it, without its counts, until the client
    /// closes too, so being listed is not being open.
    pub fn end(&mut self, connections: &[Connection]) {
        self.left_open = self
            .open(connections)
            .map(|connection| connection.cookie)
            .collect();
        self.closed_unseen = connections
            .iter()
            .filter(|connection| self.has_closed_unseen(connection))
            .map(|connection| connection.client_port)
            .collect();
    }

    /// Whether a connection has closed since the first list, and the kernel has yet to tell of it.
    pub fn awaits_closing(&self) -> bool {
        self.pending
            .keys()
            .any(|cookie| !self.left_open.contains(cookie))
            || !self.closed_unseen.is_subset(&self.closed)
    }

    /// What is open now among these connections.
    pub fn traffic(&self, connections: &[Connection]) -> Option<Traffic> {
        let open = Vec::from_iter(self.open(connections));
        let in_flight = open
            .iter()
            .map(|connection| Some(usize::from(connection.exchange?.awaits_answer())));
        (!self.addresses.is_empty()).then_some(Traffic {
            open: open.len(),
            in_flight: in_flight.sum(),
        })
    }

    fn has_closed_unseen(&self, connection: &Connection) -> bool {
        connection.is_closed
            && connection.exchange.is_none()
            && !self.first_listed.contains(&connection.cookie)
            && self.is_own(connection)
    }

    fn open<'a>(&self, connections: &'a [Connection]) -> impl Iterator<Item = &'a Connection> {
        connections
            .iter()
            .filter(|connection| !connection.is_closed && self.is_own(connection))
    }

    fn is_own(&self, connection: &Connection) -> bool {
        self.addresses
            .iter()
            .any(|&address| overlaps(address, connection.local))
    }
}

/// Compares a connection at its close with what it was at the signal, if it was open then.
fn judge(before: Option<Exchange>, last: Exchange, at: Duration) -> Verdict {
    let was_waiting = before.is_some_and(Exchange::awaits_answer);
    let has_sent_since = last.since_sent + TICK < at;
    if last.is_reset {
        return if was_waiting && !has_sent_since {
            Verdict::Dropped
        } else {
            Verdict::Unknown
        };
    }
    let sent = last
        .bytes_sent
        .saturating_sub(before.map_or(0, |before| before.bytes_sent));
    let received = last
        .bytes_received
        .saturating_sub(before.map_or(0, |before| before.bytes_received));
    let has_asked = received > MAX_CHATTER_BYTES || (last.bytes_sent == 0 && last.awaits_answer());
    let had_request = was_waiting || has_asked;
    // It closed before the first list, so it is unknown how much of all that it got came last.
    let is_unmeasured = before.is_none() && last.since_received >= at && has_sent_since;
    // On a busy connection a request may have followed the last answer within one tick.
    let is_too_close = last.bytes_sent > 0
        && last.since_received == last.since_sent
        && last.since_sent < at + TICK;
    if (sent == 0 && had_request) || (has_asked && last.awaits_answer()) {
        Verdict::Dropped
    } else if is_too_close {
        Verdict::Unknown
    } else if sent == 0 || (had_request && sent > MAX_CLOSING_BYTES && !is_unmeasured) {
        Verdict::Fine
    } else {
        Verdict::Unknown
    }
}

#[cfg(test)]
mod tests;
