//! The tables in `/proc/net`. They are slow to read, and lack the sockets that are only bound.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

use super::tcp_row::Row;
use crate::model::Uid;

const DIGITS_A_WORD: usize = 8;

/// Lists the sockets whose state has its bit in `states`, and keeps what `keep` makes of them.
pub fn read<T>(states: u32, keep: impl Fn(Row) -> Option<T>) -> io::Result<Vec<T>> {
    let mut tables = vec![File::open("/proc/net/tcp")?];
    match File::open("/proc/net/tcp6") {
        Ok(table) => tables.push(table),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    let mut kept = Vec::new();
    for line in tables
        .into_iter()
        .flat_map(|table| BufReader::new(table).lines())
    {
        kept.extend(parse_row(&line?, states).and_then(&keep));
    }
    Ok(kept)
}

fn parse_row(row: &str, states: u32) -> Option<Row> {
    let columns = row.split_whitespace().collect::<Vec<_>>();
    let [_, local, remote, state, _, _, _, user, _, inode, ..] = columns[..] else {
        return None;
    };
    let state = u8::from_str_radix(state, 16).ok()?;
    if states.checked_shr(state.into())? & 1 == 0 {
        return None;
    }
    Some(Row {
        state,
        local: parse_end(local)?,
        remote: parse_end(remote)?,
        user: Uid::from_raw(user.parse().ok()?),
        inode: inode.parse().ok()?,
        cookie: 0,
        exchange: None,
    })
}

/// The address is printed as 32-bit words in the host's byte order.
fn parse_end(text: &str) -> Option<SocketAddr> {
    let (hex, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..hex.len()).step_by(DIGITS_A_WORD) {
        bytes.extend(
            u32::from_str_radix(hex.get(start..start + DIGITS_A_WORD)?, 16)
                .ok()?
                .to_ne_bytes(),
        );
    }
    let address = match bytes.first_chunk::<16>() {
        Some(&octets) => IpAddr::from(octets),
        None => IpAddr::from(*bytes.first_chunk::<4>()?),
    };
    Some(SocketAddr::new(
        address.to_canonical(),
        u16::from_str_radix(port, 16).ok()?,
    ))
}
