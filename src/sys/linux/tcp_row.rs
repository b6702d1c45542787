//! What both sources of sockets are asked, and what they answer.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use crate::model::{Exchange, SocketId, Uid};
use crate::sys::End;

/// One socket, as either source gives it.
pub struct Row {
    pub state: u8,
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub user: Uid,
    /// Zero before `accept` and after `close`.
    pub inode: SocketId,
    pub cookie: u64,
    pub exchange: Option<Exchange>,
}

/// Which sockets to list.
pub struct Filter<'a> {
    /// A bit for each state.
    pub states: u32,
    pub end: End,
    /// Empty for every port.
    pub ports: &'a BTreeSet<u16>,
    pub wants_exchange: bool,
}

impl Filter<'_> {
    /// Whether the row has one of the ports.
    pub fn admits(&self, row: &Row) -> bool {
        let end = if self.end == End::Local {
            row.local
        } else {
            row.remote
        };
        self.ports.is_empty() || self.ports.contains(&end.port())
    }
}
