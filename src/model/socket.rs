//! TCP sockets.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use super::Uid;

/// The number by which a process's descriptors refer to a socket.
pub type SocketId = u64;

/// The states of a socket, as far as gstop tells them apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SocketState {
    Listening,
    Established,
    /// Bound to an address, and neither listening nor connected.
    Bound,
    /// The client has closed its side, and the server has not.
    HalfClosed,
    /// The server has closed its side.
    Closed,
    /// What remains for a minute of a connection that the server closed first. A busy port has thousands.
    TimeWait,
}

/// The states of a connection that the server has not closed. A list of them has their byte counts.
pub const OPEN_STATES: &[SocketState] = &[SocketState::Established, SocketState::HalfClosed];

/// A socket, as the kernel lists it.
#[derive(Clone, Debug)]
pub struct Socket {
    /// Zero before `accept` and after `close`.
    pub id: SocketId,
    /// Names a connection from the first list that shows it to its close event.
    pub cookie: u64,
    pub state: SocketState,
    pub local: SocketAddr,
    /// Its port is zero once the server has reset the connection.
    pub remote: SocketAddr,
    pub user: Option<Uid>,
    /// Absent unless the list was of connections, and where the kernel does not tell.
    pub exchange: Option<Exchange>,
}

impl Socket {
    /// Whether it takes new connections.
    pub fn listens(&self) -> bool {
        self.state == SocketState::Listening
    }

    /// Whether it is a connection that the server has not closed.
    pub fn is_open(&self) -> bool {
        OPEN_STATES.contains(&self.state)
    }

    /// Whether a process can hold it. A connection that waits to be accepted has no ID yet.
    pub fn has_id(&self) -> bool {
        self.id != 0
    }
}

/// What has passed over a connection so far.
#[derive(Clone, Copy, Debug)]
pub struct Exchange {
    /// Whether the server has reset the connection, which clears all but `since_sent`.
    pub is_reset: bool,
    pub bytes_sent: u64,
    pub bytes_received: u64,
    pub since_sent: Duration,
    pub since_received: Duration,
}

impl Exchange {
    /// Whether the client has spoken last. Within one tick the order is unknown, and this says no.
    pub fn awaits_answer(self) -> bool {
        // The client's FIN counts as one byte.
        self.bytes_received > 1 && (self.bytes_sent == 0 || self.since_received < self.since_sent)
    }
}

/// Whether two sockets compete for one address. A wildcard competes with every address.
pub fn overlaps(one: SocketAddr, other: SocketAddr) -> bool {
    let (own, others) = (one.ip().to_canonical(), other.ip().to_canonical());
    one.port() == other.port() && (own == others || own.is_unspecified() || others.is_unspecified())
}

/// The IDs of those sockets that a process can hold.
pub fn socket_ids<'a>(sockets: impl IntoIterator<Item = &'a Socket>) -> BTreeSet<SocketId> {
    sockets
        .into_iter()
        .filter(|socket| socket.has_id())
        .map(|socket| socket.id)
        .collect()
}
