//! macOS: kqueue for handles, libproc for start times, and the `listeners` crate for sockets.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use anyhow::{Result, anyhow};
use listeners::{Protocol, SocketState};
use nix::errno::Errno;
use nix::libc;
use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};
use nix::sys::signal::Signal;
use nix::unistd::{getpgid, getppid};

use super::Side;
use crate::model::snapshot::{Identity, Pid, Socket, SocketId, Uid};

pub fn prepare() -> Result<()> {
    Ok(())
}

/// `None` once the process has exited, or if it is another user's and gstop is not root.
pub fn start_tick(pid: Pid) -> io::Result<Option<u64>> {
    let size = size_of::<libc::proc_bsdinfo>() as i32;
    // SAFETY: the structure is plain integers, and the call writes at most `size` bytes of it.
    let (written, info) = unsafe {
        let mut info: libc::proc_bsdinfo = std::mem::zeroed();
        (
            libc::proc_pidinfo(
                pid.as_raw(),
                libc::PROC_PIDTBSDINFO,
                0,
                (&raw mut info).cast(),
                size,
            ),
            info,
        )
    };
    if written == size {
        return Ok((info.pbi_status != libc::SZOMB)
            .then_some(info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec));
    }
    match Errno::last() {
        Errno::ESRCH | Errno::EPERM => Ok(None),
        error => Err(error.into()),
    }
}

/// A kqueue is itself readable while it has an event, as a pidfd is.
pub fn watch(pid: Pid) -> Option<OwnedFd> {
    let queue = Kqueue::new().ok()?;
    let exit = KEvent::new(
        pid.as_raw() as usize,
        EventFilter::EVFILT_PROC,
        EvFlags::EV_ADD,
        FilterFlag::NOTE_EXIT,
        0,
        0,
    );
    queue.kevent(&[exit], &mut [], None).ok()?;
    Some(queue.into())
}

/// A kqueue carries no signals.
pub fn signal_through(_watch: &OwnedFd, _signal: Signal) -> bool {
    false
}

/// macOS has no say over cores.
pub fn current_core() -> usize {
    0
}

pub fn leave_core(_core: usize) {}

/// libproc does not tell.
pub fn ignores(_pid: Pid, _signal: Signal) -> bool {
    false
}

pub fn in_other_network(_pid: Pid) -> bool {
    false
}

pub fn systemd_unit(_id: Identity) -> Option<String> {
    None
}

/// The process group stands in for the pipes, where a shell has given gstop's pipeline one of its own.
pub fn standard_pipes(pid: Pid) -> [Option<u64>; 3] {
    let group = getpgid(Some(pid))
        .ok()
        .filter(|&group| getpgid(Some(getppid())) != Ok(group));
    [group.map(|group| group.as_raw() as u64); 3]
}

pub fn act_as(_user: u32, _group: u32) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn connect_to(_folder: &OwnedFd, _name: &str, _pid: Pid) -> io::Result<UnixStream> {
    Err(io::ErrorKind::Unsupported.into())
}

/// No ports means every port. The crate gives no remote addresses, so no client is ever found.
pub fn sockets(side: Side, ports: &BTreeSet<u16>) -> Result<Vec<Socket>> {
    let open = open_sockets(side)?.into_iter().map(|(_, address)| address);
    let mut addresses: Vec<SocketAddr> = open
        .filter(|address| ports.is_empty() || ports.contains(&address.port()))
        .collect();
    if side == Side::Listening {
        let unseen = ports
            .iter()
            .filter(|&&port| addresses.iter().all(|address| address.port() != port));
        let hidden: Vec<SocketAddr> = unseen.filter_map(|&port| hidden_listener(port)).collect();
        addresses.extend(hidden);
        addresses.sort_unstable();
        addresses.dedup();
    }
    let nobody = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0));
    Ok(addresses
        .into_iter()
        .map(|local| Socket {
            id: socket_id(local),
            local,
            remote: nobody,
            user: None,
        })
        .collect())
}

pub fn held_sockets(queries: &[(Pid, &[SocketId])]) -> Vec<(Pid, Option<Vec<SocketId>>)> {
    let listeners = open_sockets(Side::Listening).unwrap_or_default();
    let held = |pid: Pid, wanted: &[SocketId]| -> Vec<SocketId> {
        let own = listeners.iter().filter(|(holder, _)| *holder == pid);
        own.map(|&(_, address)| socket_id(address))
            .filter(|socket| wanted.contains(socket))
            .collect()
    };
    queries
        .iter()
        .map(|&(pid, wanted)| (pid, Some(held(pid, wanted))))
        .collect()
}

pub fn find_holders(pids: &[Pid], wanted: &[SocketId]) -> Vec<Pid> {
    let queries: Vec<(Pid, &[SocketId])> = pids.iter().map(|&pid| (pid, wanted)).collect();
    let holders = held_sockets(&queries)
        .into_iter()
        .filter(|(_, held)| held.iter().flatten().next().is_some());
    holders.map(|(pid, _)| pid).collect()
}

fn open_sockets(side: Side) -> Result<Vec<(Pid, SocketAddr)>> {
    let all = listeners::get_all().map_err(|error| anyhow!("cannot list sockets: {error}"))?;
    let wanted = all.into_iter().filter(|socket| {
        socket.protocol == Protocol::TCP
            && matches!(
                (side, socket.state),
                (Side::Listening, SocketState::Listen)
                    | (
                        Side::Serving,
                        SocketState::Established | SocketState::CloseWait
                    )
            )
    });
    Ok(wanted
        .map(|socket| (Pid::from_raw(socket.process.pid as i32), socket.socket))
        .collect())
}

/// Only root sees other users' sockets. For anyone else, a failed bind is the one sign of them.
fn hidden_listener(port: u16) -> Option<SocketAddr> {
    if Uid::effective().is_root() {
        return None;
    }
    let usual: [IpAddr; 4] = [
        Ipv4Addr::UNSPECIFIED.into(),
        Ipv6Addr::UNSPECIFIED.into(),
        Ipv4Addr::LOCALHOST.into(),
        Ipv6Addr::LOCALHOST.into(),
    ];
    let mut addresses = usual
        .into_iter()
        .map(|address| SocketAddr::new(address, port));
    addresses.find(|address| {
        TcpListener::bind(address).is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
    })
}

/// The crate gives no handle on a socket, so its address names it.
fn socket_id(address: SocketAddr) -> SocketId {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(address)
}
