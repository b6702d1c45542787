//! The TCP sockets of this network: from sock_diag, or from `/proc/net` where that is refused.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::ops::RangeInclusive;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use procfs::net::{tcp, tcp6};
use procfs::{ProcError, ProcResult};

use super::{proc_files, sock_diag};
use crate::model::{Socket, SocketState, Uid};
use crate::sys::End;

const DEFAULT_EPHEMERAL_PORTS: RangeInclusive<u16> = 32768..=60999;

/// The sockets in these states that have one of `ports` at that end. No ports means every port.
pub fn sockets(states: &[SocketState], end: End, ports: &BTreeSet<u16>) -> Result<Vec<Socket>> {
    let is_wanted = |socket: &Socket| {
        let address = if end == End::Local {
            socket.local
        } else {
            socket.remote
        };
        states.contains(&socket.state) && (ports.is_empty() || ports.contains(&address.port()))
    };
    let only_port = ports.first().copied().filter(|_| ports.len() == 1);
    sock_diag::dump(states, end, only_port, is_wanted)
        .or_else(|_| read_tables().map(|all| all.filter(is_wanted).collect()))
        .context("cannot list sockets, by sock_diag or from /proc/net/tcp")
}

/// The tables in `/proc/net` are slow to read, and lack the sockets that are only bound.
fn read_tables() -> ProcResult<impl Iterator<Item = Socket>> {
    let ipv6 = match tcp6() {
        Err(ProcError::NotFound(_)) => Vec::new(),
        table => table?,
    };
    let canonical = |end: SocketAddr| SocketAddr::new(end.ip().to_canonical(), end.port());
    Ok(tcp()?.into_iter().chain(ipv6).filter_map(move |entry| {
        Some(Socket {
            id: entry.inode,
            cookie: 0,
            state: sock_diag::state_of(entry.state.to_u8())?,
            local: canonical(entry.local_address),
            remote: canonical(entry.remote_address),
            user: Some(Uid::from_raw(entry.uid)),
            exchange: None,
        })
    }))
}

/// The ports that the kernel gives to the client's end of a connection.
pub fn ephemeral_ports() -> RangeInclusive<u16> {
    let range = proc_files::with_file(format_args!("sys/net/ipv4/ip_local_port_range"), |text| {
        let mut ends = text
            .split(u8::is_ascii_whitespace)
            .filter_map(proc_files::number);
        Some(ends.next()?..=ends.next()?)
    });
    range.ok().flatten().unwrap_or(DEFAULT_EPHEMERAL_PORTS)
}

/// How many connections have come in on this network so far, to any port.
pub fn connections_so_far() -> Option<u64> {
    // A line of names, and then one of values. `procfs` fails on a kernel without UDP-Lite.
    let count = proc_files::with_file(format_args!("net/snmp"), |text| {
        let mut lines = text.lines().filter(|line| line.starts_with(b"Tcp:"));
        let column = lines
            .next()?
            .split_str(" ")
            .position(|name| name == b"PassiveOpens")?;
        proc_files::number(lines.next()?.split_str(" ").nth(column)?)
    });
    count.ok()?
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_raises_the_count_of_those_that_came_in() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let before = connections_so_far().unwrap();
        let _client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        listener.accept().unwrap();
        assert!(connections_so_far().unwrap() > before);
    }
}
