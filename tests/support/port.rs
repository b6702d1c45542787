//! TCP ports that a test owns, and requests to them.

use std::fmt;
use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rustix::net::{AddressFamily, SocketType};

use super::{FORKING, PATIENCE, Started, until};

/// A TCP port that this test owns. A UDP socket on the same number is the lock, across processes
/// too.
pub struct Port {
    pub number: u16,
    /// The address that requests go to.
    pub client_side: IpAddr,
    _lock: UdpSocket,
}

impl Port {
    pub fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        // Below the ephemeral range, so that no client's socket takes the port meanwhile.
        let mut numbers = (0..12_000).map(|_| {
            20_000 + (std::process::id() % 20 * 600 + NEXT.fetch_add(1, Ordering::SeqCst)) % 12_000
        });
        numbers
            .find_map(|number| Self::claim(number as u16))
            .unwrap()
    }

    pub fn claim(number: u16) -> Option<Self> {
        let port = Self {
            number,
            client_side: Ipv4Addr::LOCALHOST.into(),
            _lock: UdpSocket::bind(("127.0.0.1", number)).ok()?,
        };
        port.is_free().then_some(port)
    }

    /// Whether a new service could bind the port.
    pub fn is_free(&self) -> bool {
        let _alone = FORKING.write();
        let socket = rustix::net::socket(
            if self.client_side.is_ipv4() {
                AddressFamily::INET
            } else {
                AddressFamily::INET6
            },
            SocketType::STREAM,
            None,
        )
        .unwrap();
        rustix::net::sockopt::set_socket_reuseaddr(&socket, true).unwrap();
        rustix::net::bind(&socket, &self.address()).is_ok()
    }

    pub fn address(&self) -> SocketAddr {
        SocketAddr::new(self.client_side, self.number)
    }

    /// The stand-in's arguments to declare this port and listen on it.
    pub fn served(&self) -> String {
        format!("--server.port={self} listen={}", self.address())
    }

    /// Sends a request. The answer is read later, so it is in flight meanwhile.
    pub fn request(&self, path: &str) -> std::io::Result<Request> {
        let mut stream = TcpStream::connect_timeout(&self.address(), Duration::from_secs(2))?;
        stream.write_all(
            format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
                .as_bytes(),
        )?;
        Ok(Request(stream))
    }

    /// Sends `count` requests, and returns once the server has logged that it began on each.
    pub fn requests_in_flight(&self, server: &Started, path: &str, count: usize) -> Vec<Request> {
        let requests = (0..count).map(|_| self.request(path).unwrap()).collect();
        server.until_says("request began", count);
        requests
    }

    /// Connections that have had their answer, and stay open.
    pub fn idle_connections(&self, count: usize) -> Vec<TcpStream> {
        let open = |_| {
            let mut stream = TcpStream::connect(self.address()).unwrap();
            stream
                .write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
                .unwrap();
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            stream
        };
        (0..count).map(open).collect()
    }

    pub fn until_answering(&self) {
        until(format!("an answer on port {self}"), || {
            self.request("/")
                .is_ok_and(|request| request.status().is_some())
        });
    }
}

impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(formatter)
    }
}

pub struct Request(pub TcpStream);

impl Request {
    pub fn answer(mut self, patience: Duration) -> std::io::Result<String> {
        let mut answer = Vec::new();
        let _ = self.0.set_read_timeout(Some(patience));
        self.0.read_to_end(&mut answer)?;
        Ok(String::from_utf8_lossy(&answer).into_owned())
    }

    pub fn status(self) -> Option<u16> {
        self.answer(PATIENCE).ok()?.split(' ').nth(1)?.parse().ok()
    }
}
