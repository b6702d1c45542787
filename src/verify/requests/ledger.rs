//! Estimates what became of a service's requests, from its connections' byte counts. Pure.
//!
//! The kernel gives the counts in a list before the signal, and in an event at each close:
//!
//! | In the first list | At the close | Verdict |
//! |---|---|---|
//! | 80 received, 0 sent | 80 received, 300 sent | answered |
//! | 80 received, 0 sent | 80 received, 0 sent | dropped |
//! | 80 received, 300 sent | 160 received, 300 sent | dropped, and it came after the signal |
//! | 80 received, 0 sent | 80 received, 40 sent | unknown: that may be a TLS alert |
//!
//! An event can come after the service's exit, so a last list shows which are still to come.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use crate::model::{Exchange, Socket, SocketState, overlaps};
use crate::report::{Requests, Traffic};

/// The kernel counts time in ticks of up to this length.
const TICK: Duration = Duration::from_millis(10);
/// TLS and HTTP/2 send up to this many bytes as they close a connection, which are no answer.
const MAX_CLOSING_BYTES: u64 = 95;
/// A client's alerts and acknowledgements come to no more than this.
const MAX_CHATTER_BYTES: u64 = 40;

/// An HTTP/2 client under TLS sends up to this many as it closes a connection.
const MAX_FAREWELL_BYTES: u64 = 160;
/// The kernel lists a connection for 60 s after the server has closed it, unless the client was first.
const LINGER_TIME: Duration = Duration::from_secs(55);

/// The account of one service's requests.
pub struct Ledger {
    addresses: BTreeSet<SocketAddr>,
    /// By cookie. One that came after the first list and ended well has no entry.
    connections: BTreeMap<u64, State>,
    /// The client ports of the connections that have closed since the first list: by their events, and
    /// by the last list. What remains of one there may have a new cookie.
    closed_by_event: BTreeSet<u16>,
    closed_by_list: BTreeSet<u16>,
    requests: Requests,
}

#[derive(Clone, Copy)]
enum State {
    /// The first list showed it so, and its close event is pending.
    Open {
        first: Exchange,
        is_half_closed: bool,
    },
    ClosedBeforeSignal,
    /// It ended well, or in a way that gstop cannot judge, or outlived the stop.
    Settled,
    /// It was closed with a request on it. The client's port is given if it may have left first.
    Dropped {
        at: Duration,
        is_late: bool,
        closed_from: Option<u16>,
    },
}

enum Verdict {
    Fine,
    Dropped,
    Unknown,
}

impl Ledger {
    /// The account of the connections that arrive at these addresses, from the first list on.
    pub fn new(addresses: BTreeSet<SocketAddr>, first_list: &[Socket]) -> Self {
        let mut requests = Requests {
            is_blind: addresses.is_empty(),
            ..Requests::default()
        };
        let mut connections = BTreeMap::new();
        for socket in first_list.iter().filter(|socket| is_at(&addresses, socket)) {
            let is_half_closed = socket.state == SocketState::HalfClosed;
            requests.is_blind |= socket.is_open() && socket.exchange.is_none();
            let open = socket.exchange.filter(|_| socket.is_open());
            let state = open.map(|first| State::Open {
                first,
                is_half_closed,
            });
            connections.insert(socket.cookie, state.unwrap_or(State::ClosedBeforeSignal));
        }
        Self {
            addresses,
            connections,
            closed_by_event: BTreeSet::new(),
            closed_by_list: BTreeSet::new(),
            requests,
        }
    }

    /// Judges a connection that has closed `at` this long after the signal. Zero is before it.
    pub fn close(&mut self, socket: &Socket, at: Duration) {
        let (first, is_half_closed) = match self.connections.get(&socket.cookie) {
            Some(&State::Open {
                first,
                is_half_closed,
            }) => (Some(first), is_half_closed),
            None if is_at(&self.addresses, socket) => (None, false),
            _ => return,
        };
        self.closed_by_event.insert(socket.remote.port());
        self.connections
            .entry(socket.cookie)
            .and_modify(|state| *state = State::Settled);
        if at.is_zero() {
            return;
        }
        self.requests.last_closed = Some(at);
        let Some(last) = socket.exchange else {
            self.requests.is_blind = true;
            return;
        };
        match judge(first, last, at) {
            Verdict::Fine => {}
            // A client that has closed its side may still wait for the answer, or may have gone.
            Verdict::Dropped if !is_half_closed => {
                let state = dropped(first, last, at, socket.remote.port());
                self.connections.insert(socket.cookie, state);
            }
            _ => self.requests.is_blind = true,
        }
    }

    /// Takes in the last list.
    pub fn end(&mut self, last_list: &[Socket], at: Duration) {
        for socket in last_list {
            let state = self.connections.get(&socket.cookie);
            if !is_at(&self.addresses, socket) || matches!(state, Some(State::ClosedBeforeSignal)) {
                continue;
            }
            if socket.is_open() {
                self.requests.is_any_left_open = true;
                self.connections.insert(socket.cookie, State::Settled);
                continue;
            }
            self.closed_by_list.insert(socket.remote.port());
            if socket.exchange.is_some() {
                self.close(socket, at);
                self.connections
                    .entry(socket.cookie)
                    .or_insert(State::Settled);
            }
        }
    }

    /// Whether a connection has yet to be judged by its close event.
    pub fn is_event_pending(&self) -> bool {
        let mut states = self.connections.values();
        states.any(|state| matches!(state, State::Open { .. }))
            || !self.closed_by_list.is_subset(&self.closed_by_event)
    }

    /// Whether only the last list can settle a connection of the first.
    pub fn needs_last_list(&self) -> bool {
        let mut states = self.connections.values();
        states.any(|state| matches!(state, State::Open { .. } | State::Dropped { .. }))
    }

    /// The estimate, for a last list that was made at `end`.
    pub fn total(&self, end: Duration) -> Requests {
        let mut requests = self.requests;
        requests.is_blind |= self.is_event_pending();
        for &state in self.connections.values() {
            let State::Dropped {
                at,
                is_late,
                closed_from,
            } = state
            else {
                continue;
            };
            let was_client_first =
                closed_from.is_some_and(|port| !self.closed_by_list.contains(&port));
            if was_client_first && end < at + LINGER_TIME {
                requests.is_blind = true;
            } else if is_late {
                (requests.late, requests.late_after) =
                    (requests.late + 1, requests.late_after.max(at));
            } else {
                (requests.cut, requests.cut_after) = (requests.cut + 1, requests.cut_after.max(at));
            }
        }
        requests
    }

    /// The service's share of these open connections.
    pub fn traffic(&self, open: &[Socket]) -> Option<Traffic> {
        let own = open.iter().filter(|socket| is_at(&self.addresses, socket));
        let in_flight = own
            .clone()
            .map(|socket| Some(usize::from(socket.exchange?.awaits_answer())));
        (!self.addresses.is_empty()).then_some(Traffic {
            open: own.count(),
            in_flight: in_flight.sum(),
        })
    }
}

fn is_at(addresses: &BTreeSet<SocketAddr>, socket: &Socket) -> bool {
    addresses.iter().any(|&own| overlaps(own, socket.local))
}

fn dropped(first: Option<Exchange>, last: Exchange, at: Duration, client_port: u16) -> State {
    let is_first_request = first.is_some_and(|first| {
        first.awaits_answer() && (last.bytes_sent == first.bytes_sent || last.is_reset)
    });
    // All that came may be the client's FIN, which counts as a byte, or its farewell after an answer.
    let may_have_left = first.is_some_and(|first| {
        let most = if last.bytes_sent > first.bytes_sent {
            MAX_FAREWELL_BYTES
        } else {
            1
        };
        (1..=most).contains(&last.bytes_received.saturating_sub(first.bytes_received))
    });
    State::Dropped {
        at,
        is_late: !is_first_request && last.since_received < at,
        closed_from: may_have_left.then_some(client_port),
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
    // On a busy connection a request may have followed the last answer within one tick.
    let is_too_close = last.bytes_sent > 0
        && last.since_received == last.since_sent
        && last.since_sent < at + TICK;
    if (sent == 0 && had_request) || (has_asked && last.awaits_answer()) {
        Verdict::Dropped
    } else if is_too_close {
        Verdict::Unknown
    } else if sent == 0 || (had_request && sent > MAX_CLOSING_BYTES) {
        Verdict::Fine
    } else {
        Verdict::Unknown
    }
}

#[cfg(test)]
mod tests;
