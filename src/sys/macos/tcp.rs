//! TCP sockets on macOS: from the `listeners` crate, and from `netstat` for other users' listeners.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::{BorrowedFd, RawFd};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, ensure};
use listeners::Protocol;

use crate::model::{Pid, Socket, SocketId, SocketState, Uid};
use crate::sys::End;
use crate::sys::macos_formats::{netstat_listeners, socket_id};

/// The holder of each socket that has been listed. The crate gives both in one pass.
static HOLDERS: Mutex<BTreeMap<SocketId, Pid>> = Mutex::new(BTreeMap::new());

/// The sockets in these states that have one of `ports` at that end. No ports means every port.
///
/// The crate gives no remote addresses, so nothing is found by that end.
pub fn sockets(states: &[SocketState], end: End, ports: &BTreeSet<u16>) -> Result<Vec<Socket>> {
    if end == End::Remote {
        return Ok(Vec::new());
    }
    let mut sockets = readable_sockets()?;
    if states.contains(&SocketState::Listening) && !Uid::effective().is_root() {
        for address in all_listeners()? {
            if !sockets
                .iter()
                .any(|known| known.listens() && known.local.port() == address.port())
            {
                sockets.push(socket(SocketState::Listening, address, None));
            }
        }
    }
    sockets.retain(|socket| {
        states.contains(&socket.state) && (ports.is_empty() || ports.contains(&socket.local.port()))
    });
    Ok(sockets)
}

/// The `wanted` sockets that the process held when they were listed. No descriptor is known.
pub fn held_sockets(
    pid: Pid,
    wanted: &BTreeSet<SocketId>,
    _on_progress: impl Fn(),
) -> Option<BTreeMap<SocketId, RawFd>> {
    let holders = HOLDERS.lock().ok()?;
    let held = wanted
        .iter()
        .filter(|socket| holders.get(socket) == Some(&pid));
    Some(held.map(|&socket| (socket, -1)).collect())
}

/// The ports that the kernel gives to the client's end of a connection, by default.
pub fn ephemeral_ports() -> RangeInclusive<u16> {
    49152..=65535
}

/// How many connections have come in so far: not known here.
pub fn connections_so_far() -> Option<u64> {
    None
}

/// macOS has no events for sockets that close, so there is never one of these.
pub struct CloseEvents {
    never: !,
    pub has_overflowed: bool,
}

impl CloseEvents {
    /// Always fails.
    pub fn subscribe(_ports: RangeInclusive<u16>) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Cannot be called.
    pub fn take(&mut self, _limit: usize) -> Vec<Socket> {
        match self.never {}
    }

    /// Cannot be called.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        match self.never {}
    }
}

fn readable_sockets() -> Result<Vec<Socket>> {
    let all = listeners::get_all().map_err(|error| anyhow!("cannot list sockets: {error}"))?;
    let mut holders = HOLDERS.lock().map_err(|_| anyhow!("cannot list sockets"))?;
    let mut sockets = Vec::new();
    for found in all
        .into_iter()
        .filter(|found| found.protocol == Protocol::TCP)
    {
        let state = match found.state {
            listeners::SocketState::Listen => SocketState::Listening,
            listeners::SocketState::Established => SocketState::Established,
            _ => continue,
        };
        let holder = Pid::from_raw(found.process.pid as i32);
        let socket = socket(state, found.socket, Some(holder));
        holders.insert(socket.id, holder);
        sockets.push(socket);
    }
    Ok(sockets)
}

/// Only root may read other users' processes, but anyone may list their sockets.
fn all_listeners() -> Result<Vec<SocketAddr>> {
    let output = Command::new("/usr/sbin/netstat")
        .args(["-anl", "-p", "tcp"])
        .output();
    let output = output.context("cannot list other users' sockets with netstat")?;
    ensure!(
        output.status.success(),
        "cannot list other users' sockets: netstat gave {}",
        output.status
    );
    Ok(netstat_listeners(&String::from_utf8_lossy(&output.stdout)))
}

fn socket(state: SocketState, local: SocketAddr, holder: Option<Pid>) -> Socket {
    let remote = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0));
    Socket {
        id: socket_id(state, local, holder),
        cookie: 0,
        state,
        local,
        remote,
        user: None,
        exchange: None,
    }
}
