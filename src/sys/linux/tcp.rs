//! The TCP sockets of this network namespace: from sock_diag, or from `/proc/net` where it is refused.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use rustix::buffer::spare_capacity;
use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send, socket_with,
};

use crate::model::snapshot::{Socket, Uid};
use crate::sys::Side;

// From linux/netlink.h, linux/sock_diag.h and net/tcp_states.h.
const HEADER_SIZE: usize = 16;
const REQUEST_SIZE: usize = HEADER_SIZE + 56;
const NLMSG_ERROR: u16 = 2;
const NLMSG_DONE: u16 = 3;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST_DUMP: u16 = 0x301;
const IPPROTO_TCP: u8 = 6;
const ESTABLISHED: u32 = 1 << 1;
const CLOSE_WAIT: u32 = 1 << 8;
const LISTEN: u32 = 1 << 10;

struct Query<'a> {
    side: Side,
    /// Empty for every port.
    ports: &'a BTreeSet<u16>,
}

impl Query<'_> {
    fn states(&self) -> u32 {
        if self.side == Side::Listening {
            LISTEN
        } else {
            ESTABLISHED | CLOSE_WAIT
        }
    }

    fn wants(&self, socket: &Socket) -> bool {
        let end = if self.side == Side::Calling {
            socket.remote
        } else {
            socket.local
        };
        self.ports.is_empty() || self.ports.contains(&end.port())
    }
}

/// No ports means every port.
pub fn sockets(side: Side, ports: &BTreeSet<u16>) -> Result<Vec<Socket>> {
    let query = Query { side, ports };
    let mut sockets: Vec<Socket> = Vec::new();
    for (family, table) in [
        (AddressFamily::INET, "/proc/net/tcp"),
        (AddressFamily::INET6, "/proc/net/tcp6"),
    ] {
        match from_sock_diag(&query, family).or_else(|_| from_table(&query, table)) {
            Err(error)
                if family == AddressFamily::INET6 && error.kind() == io::ErrorKind::NotFound => {}
            found => {
                sockets.extend(found.with_context(|| {
                    format!("cannot list sockets, by sock_diag or from {table}")
                })?)
            }
        }
    }
    Ok(sockets)
}

fn from_sock_diag(query: &Query<'_>, family: AddressFamily) -> io::Result<Vec<Socket>> {
    let channel = socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )?;
    send(&channel, &request(query, family), SendFlags::empty())?;
    let mut sockets: Vec<Socket> = Vec::new();
    let mut buffer = Vec::with_capacity(32 * 1024);
    loop {
        buffer.clear();
        recv(&channel, spare_capacity(&mut buffer), RecvFlags::empty())?;
        let mut messages: &[u8] = &buffer;
        while !messages.is_empty() {
            let length = u32::from_ne_bytes(field(messages, 0)?) as usize;
            let body: &[u8] = messages
                .get(HEADER_SIZE..length)
                .ok_or(io::ErrorKind::InvalidData)?;
            match u16::from_ne_bytes(field(messages, 4)?) {
                // A kernel without the TCP module for sock_diag says so here, not by an error message.
                NLMSG_DONE if i32::from_ne_bytes(field(body, 0)?) == 0 => return Ok(sockets),
                NLMSG_DONE | NLMSG_ERROR => return Err(io::ErrorKind::Unsupported.into()),
                _ => sockets.extend(
                    Some(parse_message(body, family)?).filter(|socket| query.wants(socket)),
                ),
            }
            messages = messages
                .get(length.next_multiple_of(4)..)
                .unwrap_or_default();
        }
    }
}

/// An `nlmsghdr`, then an `inet_diag_req_v2`.
fn request(query: &Query<'_>, family: AddressFamily) -> [u8; REQUEST_SIZE] {
    let mut request = [0; REQUEST_SIZE];
    let mut put =
        |offset: usize, bytes: &[u8]| request[offset..offset + bytes.len()].copy_from_slice(bytes);
    put(0, &(REQUEST_SIZE as u32).to_ne_bytes());
    put(4, &SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    put(6, &NLM_F_REQUEST_DUMP.to_ne_bytes());
    put(16, &[family.as_raw() as u8, IPPROTO_TCP]);
    put(20, &query.states().to_ne_bytes());
    // The kernel can filter by one port, which matters on a host with very many connections.
    if let (Some(port), 1) = (query.ports.first(), query.ports.len()) {
        put(
            if query.side == Side::Calling { 26 } else { 24 },
            &port.to_be_bytes(),
        );
    }
    request
}

/// An `inet_diag_msg`.
fn parse_message(body: &[u8], family: AddressFamily) -> io::Result<Socket> {
    let end = |address: usize, port: usize| -> io::Result<SocketAddr> {
        let address: IpAddr = match family {
            AddressFamily::INET => field::<4>(body, address)?.into(),
            _ => field::<16>(body, address)?.into(),
        };
        Ok(SocketAddr::new(
            address.to_canonical(),
            u16::from_be_bytes(field(body, port)?),
        ))
    };
    Ok(Socket {
        id: u32::from_ne_bytes(field(body, 68)?).into(),
        local: end(8, 4)?,
        remote: end(24, 6)?,
        user: Some(Uid::from_raw(u32::from_ne_bytes(field(body, 64)?))),
    })
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> io::Result<[u8; N]> {
    bytes
        .get(offset..)
        .and_then(<[u8]>::first_chunk)
        .copied()
        .ok_or(io::ErrorKind::InvalidData.into())
}

fn from_table(query: &Query<'_>, path: &str) -> io::Result<Vec<Socket>> {
    let mut sockets: Vec<Socket> = Vec::new();
    for line in BufReader::new(File::open(path)?).lines() {
        sockets.extend(parse_row(&line?, query.states()).filter(|socket| query.wants(socket)));
    }
    Ok(sockets)
}

fn parse_row(row: &str, states: u32) -> Option<Socket> {
    let columns: Vec<&str> = row.split_whitespace().collect();
    let [_, local, remote, state, _, _, _, user, _, inode, ..] = columns[..] else {
        return None;
    };
    if states.checked_shr(u32::from_str_radix(state, 16).ok()?)? & 1 == 0 {
        return None;
    }
    Some(Socket {
        id: inode.parse().ok()?,
        local: parse_end(local)?,
        remote: parse_end(remote)?,
        user: Some(Uid::from_raw(user.parse().ok()?)),
    })
}

/// The address is printed as 32-bit words in the host's byte order.
fn parse_end(text: &str) -> Option<SocketAddr> {
    let (hex, port) = text.split_once(':')?;
    let mut bytes: Vec<u8> = Vec::new();
    for start in (0..hex.len()).step_by(8) {
        bytes.extend(
            u32::from_str_radix(hex.get(start..start + 8)?, 16)
                .ok()?
                .to_ne_bytes(),
        );
    }
    let address = field::<16>(&bytes, 0)
        .map(IpAddr::from)
        .or_else(|_| field::<4>(&bytes, 0).map(IpAddr::from))
        .ok()?;
    Some(SocketAddr::new(
        address.to_canonical(),
        u16::from_str_radix(port, 16).ok()?,
    ))
}
