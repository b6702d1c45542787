//! The forms in which macOS answers.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::model::{Pid, SocketId, SocketState};

/// Splits the answer to `KERN_PROCARGS2` into the arguments and the environment.
///
/// It holds the number of arguments, the executable's path, padding, and then the strings.
pub fn split_arguments(area: &[u8]) -> Option<(&[u8], &[u8])> {
    const POINTER_SIZE: usize = 8;
    let (count, rest) = area.split_first_chunk()?;
    // The padding is counted, not skipped, since the first argument may be empty too.
    let strings = rest.get((memchr::memchr(0, rest)? + 1).next_multiple_of(POINTER_SIZE)..)?;
    let last = usize::try_from(i32::from_ne_bytes(*count))
        .ok()?
        .checked_sub(1)?;
    let end = memchr::memchr_iter(0, strings).nth(last)?;
    Some(strings.split_at(end + 1))
}

/// The listeners in the output of `netstat -anl -p tcp`.
pub fn netstat_listeners(table: &str) -> Vec<SocketAddr> {
    table.lines().filter_map(netstat_listener).collect()
}

fn netstat_listener(row: &str) -> Option<SocketAddr> {
    let [protocol, _, _, local, _, "LISTEN", ..] = row.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (host, port) = local.rsplit_once('.')?;
    let wildcard = if protocol == "tcp4" {
        IpAddr::from(Ipv4Addr::UNSPECIFIED)
    } else {
        IpAddr::from(Ipv6Addr::UNSPECIFIED)
    };
    // `*` is the wildcard, and an address that cannot be read may be in anyone's way too.
    Some(SocketAddr::new(
        host.parse().unwrap_or(wildcard),
        port.parse().ok()?,
    ))
}

/// Names a socket by its holder as well as its address, so that a restarted listener is a new one.
pub fn socket_id(state: SocketState, address: SocketAddr, holder: Option<Pid>) -> SocketId {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((state as u8, address, holder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_arguments_never_let_the_environment_pass_for_one() {
        for arguments in [&b"java\0-cp\0\0Main\0"[..], b"\0a\0b\0\0"] {
            let area = [
                &4i32.to_ne_bytes()[..],
                b"/bin/java\0\0\0\0\0\0\0",
                arguments,
                b"KEY=secret\0",
            ]
            .concat();
            assert_eq!(
                split_arguments(&area),
                Some((arguments, &b"KEY=secret\0"[..]))
            );
        }
        assert_eq!(split_arguments(&[]), None);
    }

    #[test]
    fn netstat_gives_each_listener() {
        let table = "Active Internet connections (including servers)
            Proto Recv-Q Send-Q  Local Address    Foreign Address  (state)
            tcp4       0      0  127.0.0.1.80     127.0.0.1.50000  ESTABLISHED
            tcp4       0      0  127.0.0.1.81     *.*              LISTEN
            tcp4       0      0  *.82             *.*              LISTEN
            tcp46      0      0  *.83             *.*              LISTEN
            tcp6       0      0  ::1.84           *.*              LISTEN";
        let found = netstat_listeners(table)
            .iter()
            .map(SocketAddr::to_string)
            .collect::<Vec<_>>();
        assert_eq!(found, ["127.0.0.1:81", "0.0.0.0:82", "[::]:83", "[::1]:84"]);
    }

    #[test]
    fn a_restarted_listener_is_a_new_socket() {
        let id = |pid| {
            socket_id(
                SocketState::Listening,
                ([0; 4], 80).into(),
                Some(Pid::from_raw(pid)),
            )
        };
        assert!(id(7) == id(7) && id(7) != id(8));
    }
}
