//! The kernel's netlink protocol for listing sockets, as in linux/inet_diag.h.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

use nix::libc::{self, BPF_ABS, BPF_H, BPF_JGE, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET};
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::netlink::{SOCK_DIAG, SocketAddrNetlink};
use rustix::net::sockopt::{set_socket_recv_buffer_size, set_socket_recv_buffer_size_force};
use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, bind, recv, send, socket_with,
};

use crate::model::{Exchange, OPEN_STATES, Socket, SocketState, Uid};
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
/// The state in which a bound socket is listed.
const CLOSE: u8 = 7;
/// The state by which it is asked for. Linux before 6.8 gives none.
const BOUND_INACTIVE: u8 = 13;

const DUMP_BUFFER_SIZE: usize = 32 * 1024;
const EVENT_BUFFER_SIZE: usize = 2048;
/// Room in the kernel for the close events of some 25,000 connections at once.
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

/// What a state of net/tcp_states.h means to gstop.
pub fn state_of(code: u8) -> Option<SocketState> {
    Some(match code {
        1 => SocketState::Established,
        // FIN_WAIT1, FIN_WAIT2, LAST_ACK and CLOSING.
        4 | 5 | 9 | 11 => SocketState::Closed,
        6 => SocketState::TimeWait,
        8 => SocketState::HalfClosed,
        10 => SocketState::Listening,
        CLOSE | BOUND_INACTIVE => SocketState::Bound,
        _ => return None,
    })
}

/// Lists the sockets in these states that are wanted. The kernel can filter by one port itself.
pub fn dump(
    states: &[SocketState],
    end: End,
    port: Option<u16>,
    is_wanted: impl Fn(&Socket) -> bool,
) -> io::Result<Vec<Socket>> {
    let channel = open()?;
    send(&channel, &encode(states, end, port), SendFlags::empty())?;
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
                _ => kept.extend(parse_socket(body).filter(&is_wanted)),
            }
        }
    }
}

/// The kernel's event for each TCP connection that is destroyed from now on. It never blocks.
pub struct CloseEvents {
    channel: OwnedFd,
    /// Whether the kernel has dropped some, having found its queue full.
    pub has_overflowed: bool,
}

impl CloseEvents {
    /// Those of the ports in this range. Fails where sock_diag is refused.
    pub fn subscribe(ports: RangeInclusive<u16>) -> io::Result<Self> {
        let channel = open()?;
        // Only root may go beyond the host's limit.
        if set_socket_recv_buffer_size_force(&channel, QUEUE_SIZE).is_err() {
            set_socket_recv_buffer_size(&channel, QUEUE_SIZE)?;
        }
        admit_only(channel.as_raw_fd(), ports);
        bind(&channel, &SocketAddrNetlink::new(0, DESTROY_GROUPS))?;
        Ok(Self {
            channel,
            has_overflowed: false,
        })
    }

    /// Takes up to `limit` events.
    pub fn take(&mut self, limit: usize) -> Vec<Socket> {
        let (mut closed, mut buffer) = (Vec::new(), [0; EVENT_BUFFER_SIZE]);
        for _ in 0..limit {
            match recv(&self.channel, &mut buffer, RecvFlags::DONTWAIT) {
                Ok((length, _)) => {
                    let message = take_message(&mut &buffer[..length]);
                    closed.extend(message.and_then(|(_, body)| parse_socket(body)));
                }
                Err(Errno::AGAIN) => break,
                // Those that were queued before an overflow are still there.
                Err(_) => self.has_overflowed = true,
            }
        }
        // A listener has an event too. It has never had a peer.
        closed.retain(|socket| !socket.remote.ip().is_unspecified());
        closed
    }

    /// What is readable once there is an event to take.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

/// Has the kernel leave out other ports, whose traffic could fill the queue. It is optional.
fn admit_only(channel: RawFd, ports: RangeInclusive<u16>) {
    let step = |code: u32, k: u32, jt: u8, jf: u8| libc::sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let port_offset = (header::SIZE + message::LOCAL_PORT) as u32;
    let mut steps = [
        step(BPF_LD | BPF_H | BPF_ABS, port_offset, 0, 0),
        step(BPF_JMP | BPF_JGE, (*ports.start()).into(), 0, 2),
        step(BPF_JMP | BPF_JGT, (*ports.end()).into(), 1, 0),
        step(BPF_RET, u32::MAX, 0, 0),
        step(BPF_RET, 0, 0, 0),
    ];
    let program = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    let (value, size) = ((&raw const program).cast(), size_of_val(&program) as u32);
    let (level, option) = (libc::SOL_SOCKET, libc::SO_ATTACH_FILTER);
    // SAFETY: the program and its steps outlive the call, which copies them.
    unsafe { libc::setsockopt(channel, level, option, value, size) };
}

fn open() -> rustix::io::Result<OwnedFd> {
    let (family, kind) = (AddressFamily::NETLINK, SocketType::DGRAM);
    socket_with(family, kind, SocketFlags::CLOEXEC, Some(SOCK_DIAG))
}

fn encode(states: &[SocketState], end: End, port: Option<u16>) -> [u8; request::SIZE] {
    let is_asked =
        |&code: &u8| code != CLOSE && state_of(code).is_some_and(|state| states.contains(&state));
    let mask: u32 = (0..=BOUND_INACTIVE)
        .filter(is_asked)
        .map(|code| 1 << code)
        .sum();
    let port_offset = match end {
        End::Local => request::LOCAL_PORT,
        End::Remote => request::REMOTE_PORT,
    };
    let mut bytes = [0; request::SIZE];
    let mut put =
        |offset: usize, value: &[u8]| bytes[offset..][..value.len()].copy_from_slice(value);
    put(header::LENGTH, &(request::SIZE as u32).to_ne_bytes());
    put(header::TYPE, &TCPDIAG_GETSOCK.to_ne_bytes());
    put(header::FLAGS, &NLM_F_REQUEST_DUMP.to_ne_bytes());
    put(request::STATES, &mask.to_ne_bytes());
    put(port_offset, &port.unwrap_or(0).to_be_bytes());
    if states.starts_with(OPEN_STATES) {
        put(request::EXTENSIONS, &[1 << (INET_DIAG_INFO - 1)]);
    }
    bytes
}

/// Splits off the first message, and returns its type and its body.
fn take_message<'a>(bytes: &mut &'a [u8]) -> Option<(u16, &'a [u8])> {
    let length = u32::from_ne_bytes(field(bytes, header::LENGTH)?) as usize;
    let kind = u16::from_ne_bytes(field(bytes, header::TYPE)?);
    let body = bytes.get(header::SIZE..length)?;
    *bytes = &bytes[length.next_multiple_of(ALIGNMENT).min(bytes.len())..];
    Some((kind, body))
}

fn parse_socket(body: &[u8]) -> Option<Socket> {
    let remote = parse_end(body, message::REMOTE_ADDRESS, message::REMOTE_PORT)?;
    Some(Socket {
        state: state_of(*body.get(message::STATE)?)?,
        local: parse_end(body, message::LOCAL_ADDRESS, message::LOCAL_PORT)?,
        remote,
        user: field(body, message::USER)
            .map(u32::from_ne_bytes)
            .map(Uid::from_raw),
        id: u32::from_ne_bytes(field(body, message::INODE)?).into(),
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
    let port = u16::from_be_bytes(field(body, port)?);
    Some(SocketAddr::new(address.to_canonical(), port))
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
        let milliseconds = u32::from_ne_bytes(field(bytes, offset)?);
        Some(Duration::from_millis(milliseconds.into()))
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
