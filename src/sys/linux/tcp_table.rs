//! The tables in `/proc/net`. They are slow to read, and lack the sockets that are only bound.

use std::net::SocketAddr;

use procfs::net::{TcpNetEntry, tcp, tcp6};
use procfs::{ProcError, ProcResult};

use super::tcp_row::Row;
use crate::model::Uid;

/// Lists the sockets whose state has its bit in `states`, and keeps what `keep` makes of them.
pub fn read<T>(states: u32, keep: impl Fn(Row) -> Option<T>) -> ProcResult<Vec<T>> {
    let ipv6 = match tcp6() {
        Err(ProcError::NotFound(_)) => Vec::new(),
        table => table?,
    };
    let rows = tcp()?.into_iter().chain(ipv6).map(to_row);
    let wanted = rows.filter(|row| states >> row.state & 1 == 1);
    Ok(wanted.filter_map(keep).collect())
}

fn to_row(entry: TcpNetEntry) -> Row {
    let canonical = |end: SocketAddr| SocketAddr::new(end.ip().to_canonical(), end.port());
    Row {
        state: entry.state.to_u8(),
        local: canonical(entry.local_address),
        remote: canonical(entry.remote_address),
        user: Uid::from_raw(entry.uid),
        inode: entry.inode,
        cookie: 0,
        exchange: None,
    }
}
