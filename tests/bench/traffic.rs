//! A stop among 100,000 sockets while connections come in, beside the kernel's own time for the lists.

use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Instant;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType, netlink};

use crate::host::Host;
use crate::jobs::{PORT, added_time};
use crate::support::*;
use crate::timing::Bench;

const NLMSG_DONE: u8 = 3;

pub fn stopping(bench: &mut Bench, host: &Host) {
    let is_over = AtomicBool::new(false);
    let [own, daemon, lists] = thread::scope(|scope| {
        scope.spawn(|| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            while !is_over.load(SeqCst) {
                let _client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
                listener.accept().unwrap();
                hold_on(5);
            }
        });
        let lines = [
            format!("gstop {PORT}"),
            format!(
                "start-stop-daemon --stop --exec {} --retry TERM/90/KILL/5",
                host.service
            ),
            String::new(),
        ];
        let medians = bench.medians(lines, |bench, line| match line {
            "" => time_of_list() + time_of_list(),
            line => added_time(bench, host, line, |_| {}),
        });
        is_over.store(true, SeqCst);
        medians
    });
    bench.faster(
        "added to a stop, with traffic",
        own,
        &[("start-stop-daemon", daemon)],
        None,
    );
    let measure = format!("the same, beyond the kernel's {lists:.1} ms for two lists");
    bench.under(&measure, own - lists, 5.0, "ms");
}

/// Milliseconds for one sock_diag list of the port's connections, after a pause as long as a drain.
fn time_of_list() -> f64 {
    // A netlink header for a dump by TCPDIAG_GETSOCK, the local port, and the states of connections.
    let mut request = [0; 76];
    request[..8].copy_from_slice(&[76, 0, 0, 0, 18, 0, 1, 3]);
    request[20..22].copy_from_slice(&PORT.to_be_bytes());
    request[68..72].copy_from_slice(&0b1011_0111_0010_u32.to_ne_bytes());
    hold_on(70);
    let began = Instant::now();
    let channel = net::socket(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        Some(netlink::SOCK_DIAG),
    )
    .unwrap();
    net::send(&channel, &request, SendFlags::empty()).unwrap();
    let mut answer = [0; 4096];
    net::recv(&channel, &mut answer, RecvFlags::empty()).unwrap();
    assert_eq!(answer[4], NLMSG_DONE, "the port has no connection");
    began.elapsed().as_secs_f64() * 1000.0
}
