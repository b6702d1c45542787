//! The kernel's netlink protocol for listing sockets, as in linux/inet_diag.h.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc::{self, BPF_ABS, BPF_H, BPF_JGE, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET};
use rustix::buffer::spare_capacity;
use rustix::net::netlink::{SOCK_DIAG, SocketAddrNetlink};
use rustix::net::sockopt::{set_socket_recv_buffer_size, set_socket_recv_buffer_size_force};
use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, bind, recv, send, socket_with,
};

use super::proc_files::to_errno;
use super::tcp_row::{Filter, Row};
use crate::model::{Exchange, Uid};
use crate::sys::End;

const NLMSG_ERROR: u16 = 2;
const NLMSG_DONE: u16 = 3;
/// The first version of the request, which alone covers IPv4 and IPv6 in one walk of the table.
const TCPDIAG_GETSOCK: u16 = 18;
const NLM_F_REQUEST_DUMP: u16 = 0x301;
const INET_DIAG_INFO: u16 = 2;
/// `SKNLGRP_INET_TCP_DESTROY` and `SKNLGRP_INET6_TCP_DESTROY`.
const DESTROY_GROUPS: u32 = 0b101;
const ALIGNMENT: usize = 4;

const DUMP_BUFFER_SIZE: usize = 32 * 1024;
const CLOSING_BUFFER_SIZE: usize = 2048;
/// Room in the kernel for the closings of some 25,000 connections at once.
const QUEUE_SIZE: usize = 16 << 20;

/// Offsets in `nlmsghdr`.
mod header {
    pub const LENGTH: usize = 0;
    pub const TYPE: usize = 4;
    pub const FLAGS: usize = 6;
    pub const SIZE: usize = 16;
}

/// Offsets in an `nlmsghdr` with an `inet_diag_req` after it.
mod request {
    pub const EXTENSIONS: usize = 19;
    pub const LOCAL_PORT: usize = 20;
    pub const REMOTE_PORT: usize = 22;
    pub const STATES: usize = 68;
    pub const SIZE: usize = 76;
}

/// Offsets in `inet_diag_msg`.
mod message {
    pub const FAMILY: usize = 0;
    pub const STATE: usize = 1;
    pub const LOCAL_PORT: usize = 4;
    pub const REMOTE_PORT: usize = 6;
    pub const LOCAL_ADDRESS: usize = 8;
    pub const REMOTE_ADDRESS: usize = 24;
    pub const COOKIE: usize = 44;
    pub const USER: usize = 64;
    pub const INODE: usize = 68;
    pub const SIZE: usize = 72;
}

/// Offsets in `nlattr`.
mod attribute {
    pub const LENGTH: usize = 0;
    pub const TYPE: usize = 2;
    pub const SIZE: usize = 4;
}

/// Offsets in `tcp_info`. Before Linux 4.19 it ends short of the last.
mod info {
    pub const LAST_DATA_SENT: usize = 44;
    pub const LAST_DATA_RECEIVED: usize = 52;
    pub const BYTES_RECEIVED: usize = 128;
    pub const BYTES_SENT: usize = 200;
}

/// Lists sockets, and keeps what `keep` makes of them.
pub fn dump<T>(filter: &Filter<'_>, keep: impl Fn(Row) -> Option<T>) -> io::Result<Vec<T>> {
    let channel = open()?;
    send(&channel, &encode(filter), SendFlags::empty())?;
    let mut kept = Vec::new();
    let mut buffer = Vec::with_capacity(DUMP_BUFFER_SIZE);
    loop {
        buffer.clear();
        recv(&channel, spare_capacity(&mut buffer), RecvFlags::empty())?;
        let mut rest = buffer.as_slice();
        while !rest.is_empty() {
            let (kind, body) = take_message(&mut rest).ok_or(ErrorKind::InvalidData)?;
            match kind {
                // A kernel without the TCP module for sock_diag says so here, not by an error.
                NLMSG_DONE if field(body, 0) == Some([0; 4]) => return Ok(kept),
                NLMSG_DONE | NLMSG_ERROR => return Err(ErrorKind::Unsupported.into()),
                _ => kept.extend(keep(parse_row(body).ok_or(ErrorKind::InvalidData)?)),
            }
        }
    }
}

/// Opens a channel that gets a message as each TCP socket on these ports is destroyed.
pub fn subscribe(ports: RangeInclusive<u16>) -> io::Result<OwnedFd> {
    let channel = open()?;
    // Only root may go beyond the host's limit.
    if set_socket_recv_buffer_size_force(&channel, QUEUE_SIZE).is_err() {
        set_socket_recv_buffer_size(&channel, QUEUE_SIZE)?;
    }
    admit_only(&channel, ports);
    bind(&channel, &SocketAddrNetlink::new(0, DESTROY_GROUPS))?;
    Ok(channel)
}

/// Has the kernel leave out other ports, whose traffic could fill the queue. It is optional.
fn admit_only(channel: &OwnedFd, ports: RangeInclusive<u16>) {
    let step = |code: u32, k: u32, jt: u8, jf: u8| libc::sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let mut steps = [
        step(
            BPF_LD | BPF_H | BPF_ABS,
            (header::SIZE + message::LOCAL_PORT) as u32,
            0,
            0,
        ),
        step(BPF_JMP | BPF_JGE, (*ports.start()).into(), 0, 2),
        step(BPF_JMP | BPF_JGT, (*ports.end()).into(), 1, 0),
        step(BPF_RET, u32::MAX, 0, 0),
        step(BPF_RET, 0, 0, 0),
    ];
    let program = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    let (value, size) = (
        (&raw const program).cast(),
        size_of_val(&program) as libc::socklen_t,
    );
    // SAFETY: the program and its steps outlive the call, which copies them.
    unsafe {
        libc::setsockopt(
            channel.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_ATTACH_FILTER,
            value,
            size,
        )
    };
}

/// The next message on a channel from `subscribe`, or `EAGAIN`.
pub fn receive_closing(channel: &OwnedFd) -> nix::Result<Row> {
    let mut buffer = [0; CLOSING_BUFFER_SIZE];
    let (length, _) = recv(channel, &mut buffer, RecvFlags::DONTWAIT).map_err(to_errno)?;
    let message = take_message(&mut &buffer[..length]);
    message
        .and_then(|(_, body)| parse_row(body))
        .ok_or(Errno::EBADMSG)
}

fn open() -> rustix::io::Result<OwnedFd> {
    socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(SOCK_DIAG),
    )
}

fn encode(filter: &Filter<'_>) -> [u8; request::SIZE] {
    let mut bytes = [0; request::SIZE];
    put(
        &mut bytes,
        header::LENGTH,
        (request::SIZE as u32).to_ne_bytes(),
    );
    put(&mut bytes, header::TYPE, TCPDIAG_GETSOCK.to_ne_bytes());
    put(&mut bytes, header::FLAGS, NLM_F_REQUEST_DUMP.to_ne_bytes());
    put(&mut bytes, request::STATES, filter.states.to_ne_bytes());
    if filter.wants_exchange {
        bytes[request::EXTENSIONS] = 1 << (INET_DIAG_INFO - 1);
    }
    // The kernel can filter by one port, which matters on a host with very many connections.
    if let (Some(port), 1) = (filter.ports.first(), filter.ports.len()) {
        let offset = if filter.end == End::Local {
            request::LOCAL_PORT
        } else {
            request::REMOTE_PORT
        };
        put(&mut bytes, offset, port.to_be_bytes());
    }
    bytes
}

/// Splits off the first message, and returns its type and its body.
fn take_message<'a>(bytes: &mut &'a [u8]) -> Option<(u16, &'a [u8])> {
    let length = u32::from_ne_bytes(field(bytes, header::LENGTH)?) as usize;
    let message = (
        u16::from_ne_bytes(field(bytes, header::TYPE)?),
        bytes.get(header::SIZE..length)?,
    );
    *bytes = bytes
        .get(length.next_multiple_of(ALIGNMENT)..)
        .unwrap_or_default();
    Some(message)
}

fn parse_row(body: &[u8]) -> Option<Row> {
    let remote = parse_end(body, message::REMOTE_ADDRESS, message::REMOTE_PORT)?;
    Some(Row {
        state: *body.get(message::STATE)?,
        local: parse_end(body, message::LOCAL_ADDRESS, message::LOCAL_PORT)?,
        remote,
        user: Uid::from_raw(u32::from_ne_bytes(field(body, message::USER)?)),
        inode: u32::from_ne_bytes(field(body, message::INODE)?).into(),
        cookie: u64::from_ne_bytes(field(body, message::COOKIE)?),
        exchange: find_info(body.get(message::SIZE..)?)
            .and_then(|info| parse_exchange(info, remote)),
    })
}

fn parse_end(body: &[u8], address: usize, port: usize) -> Option<SocketAddr> {
    let address = if u16::from(*body.get(message::FAMILY)?) == AddressFamily::INET.as_raw() {
        IpAddr::from(field::<4>(body, address)?)
    } else {
        IpAddr::from(field::<16>(body, address)?)
    };
    Some(SocketAddr::new(
        address.to_canonical(),
        u16::from_be_bytes(field(body, port)?),
    ))
}

fn find_info(mut attributes: &[u8]) -> Option<&[u8]> {
    loop {
        let length = usize::from(u16::from_ne_bytes(field(attributes, attribute::LENGTH)?));
        let value = attributes.get(attribute::SIZE..length)?;
        if u16::from_ne_bytes(field(attributes, attribute::TYPE)?) == INET_DIAG_INFO {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(ALIGNMENT)..)?;
    }
}

fn parse_exchange(bytes: &[u8], remote: SocketAddr) -> Option<Exchange> {
    let time = |offset: usize| {
        Some(Duration::from_millis(
            u32::from_ne_bytes(field(bytes, offset)?).into(),
        ))
    };
    Some(Exchange {
        // The kernel clears the peer's port along with the counts.
        is_reset: remote.port() == 0,
        bytes_sent: u64::from_ne_bytes(field(bytes, info::BYTES_SENT)?),
        bytes_received: u64::from_ne_bytes(field(bytes, info::BYTES_RECEIVED)?),
        since_sent: time(info::LAST_DATA_SENT)?,
        since_received: time(info::LAST_DATA_RECEIVED)?,
    })
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn put<const N: usize>(bytes: &mut [u8], offset: usize, value: [u8; N]) {
    bytes[offset..offset + N].copy_from_slice(&value);
}
