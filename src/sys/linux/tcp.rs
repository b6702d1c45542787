//! The TCP sockets of this network: from sock_diag, or from `/proc/net` where that is refused.

use std::collections::BTreeSet;
use std::io;
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use nix::errno::Errno;

use super::tcp_row::{Filter, Row};
use super::{proc_files, sock_diag, tcp_table};
use crate::model::{Connection, Socket, SocketState};
use crate::sys::{End, TimeWait};

// The states of net/tcp_states.h.
const ESTABLISHED: u8 = 1;
const FIN_WAIT1: u8 = 4;
const FIN_WAIT2: u8 = 5;
const TIME_WAIT: u8 = 6;
const CLOSE: u8 = 7;
const CLOSE_WAIT: u8 = 8;
const LAST_ACK: u8 = 9;
const LISTEN: u8 = 10;
const CLOSING: u8 = 11;
/// Only asked for: the answers have the state `CLOSE`. Linux before 6.8 gives none.
const BOUND_INACTIVE: u8 = 13;

const DEFAULT_EPHEMERAL_PORTS: RangeInclusive<u16> = 32768..=60999;

/// The sockets in these states that have one of `ports` at that end. No ports means every port.
pub fn sockets(states: &[SocketState], end: End, ports: &BTreeSet<u16>) -> Result<Vec<Socket>> {
    let states = states.iter().map(|state| match state {
        SocketState::Listening => LISTEN,
        SocketState::Established => ESTABLISHED,
        SocketState::Bound => BOUND_INACTIVE,
    });
    let filter = Filter {
        states: mask(states),
        end,
        ports,
        wants_exchange: false,
    };
    list(&filter, to_socket)
}

/// The connections that have one of `ports` at their local end, with those that are closing.
pub fn connections(ports: &BTreeSet<u16>, time_wait: TimeWait) -> Result<Vec<Connection>> {
    let states = mask([
        ESTABLISHED,
        CLOSE_WAIT,
        FIN_WAIT1,
        FIN_WAIT2,
        LAST_ACK,
        CLOSING,
    ]);
    let filter = Filter {
        states: states | mask((time_wait == TimeWait::Include).then_some(TIME_WAIT)),
        end: End::Local,
        ports,
        wants_exchange: true,
    };
    list(&filter, |row| Some(to_connection(&row)))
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

/// How many TCP sockets the kernel has to walk for a list.
pub fn socket_count() -> Option<usize> {
    let count = proc_files::with_file(format_args!("net/sockstat"), |text| {
        let words = text.split(u8::is_ascii_whitespace).collect::<Vec<_>>();
        let value = |key: &[u8]| {
            proc_files::number::<usize>(words.windows(2).find(|pair| pair[0] == key)?[1])
        };
        Some(value(b"alloc")? + value(b"tw")?)
    });
    count.ok()?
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

/// The kernel's last word on each TCP socket that is destroyed from now on. It never blocks.
pub struct Closings {
    channel: OwnedFd,
    has_overflowed: bool,
    has_told_of_listener: bool,
}

impl Closings {
    /// Those of these ports, and perhaps of ports between them. Fails where sock_diag is refused.
    pub fn subscribe(ports: &BTreeSet<u16>) -> io::Result<Self> {
        let (&first, &last) = ports
            .first()
            .zip(ports.last())
            .ok_or(io::ErrorKind::InvalidInput)?;
        Ok(Self {
            channel: sock_diag::subscribe(first..=last)?,
            has_overflowed: false,
            has_told_of_listener: false,
        })
    }

    /// Whether word has come of a listener's end.
    pub fn has_told_of_listener(&self) -> bool {
        self.has_told_of_listener
    }

    /// Whether the kernel has dropped some, having found its queue full.
    pub fn has_overflowed(&self) -> bool {
        self.has_overflowed
    }

    /// After an overflow it tries once more, since those that were queued are still there.
    fn receive(&mut self) -> Option<Row> {
        let received = sock_diag::receive_closing(&self.channel);
        self.has_overflowed |= received
            .as_ref()
            .is_err_and(|&error| error != Errno::EAGAIN);
        match received {
            Err(Errno::ENOBUFS) => sock_diag::receive_closing(&self.channel).ok(),
            received => received.ok(),
        }
    }
}

impl AsFd for Closings {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl Iterator for Closings {
    type Item = Connection;

    fn next(&mut self) -> Option<Connection> {
        loop {
            let row = self.receive()?;
            // A listener's end is told too. It has never had a peer.
            if !row.remote.ip().is_unspecified() {
                return Some(to_connection(&Row {
                    state: CLOSE,
                    ..row
                }));
            }
            self.has_told_of_listener = true;
        }
    }
}

fn list<T>(filter: &Filter<'_>, convert: impl Fn(Row) -> Option<T>) -> Result<Vec<T>> {
    let keep = |row: Row| {
        if filter.admits(&row) {
            convert(row)
        } else {
            None
        }
    };
    sock_diag::dump(filter, keep)
        .or_else(|_| tcp_table::read(filter.states, keep))
        .context("cannot list sockets, by sock_diag or from /proc/net/tcp")
}

fn mask(states: impl IntoIterator<Item = u8>) -> u32 {
    states.into_iter().fold(0, |mask, state| mask | 1 << state)
}

fn to_socket(row: Row) -> Option<Socket> {
    let state = match row.state {
        LISTEN => SocketState::Listening,
        ESTABLISHED => SocketState::Established,
        CLOSE => SocketState::Bound,
        _ => return None,
    };
    Some(Socket {
        id: row.inode,
        state,
        local: row.local,
        remote: row.remote,
        user: Some(row.user),
    })
}

fn to_connection(row: &Row) -> Connection {
    Connection {
        cookie: row.cookie,
        id: row.inode,
        local: row.local,
        client_port: row.remote.port(),
        is_established: row.state == ESTABLISHED,
        is_closed: !matches!(row.state, ESTABLISHED | CLOSE_WAIT),
        exchange: row.exchange,
    }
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
