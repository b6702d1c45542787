//! Real servers: gstop beside each one's own stop, with the wait that its init script makes.

use std::fs;
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::support::*;
use crate::timing::{Bench, timed};

struct Server {
    name: &'static str,
    /// Starts it as a daemon on port 8080, with its PID in `server.pid`.
    start: &'static str,
    signal: Signal,
    own_stop: &'static str,
    rounds: usize,
}

#[rustfmt::skip]
const SERVERS: [Server; 4] = [
    Server {
        name: "nginx",
        start: "nginx -e stderr -p $PWD -c nginx.conf",
        signal: Signal::SIGQUIT,
        own_stop: "start-stop-daemon --stop --retry QUIT/5 --pidfile server.pid --name nginx",
        rounds: 31,
    },
    // Apache looks for its children's exit once a second, and so does its init script. Where Apache is
    // just ahead the script adds only some 10 ms, and the goal is missed; else it adds a second.
    Server {
        name: "Apache",
        start: "apache2 -d $PWD -f apache.conf -k start",
        signal: Signal::SIGWINCH,
        own_stop: "sh -c 'read pid < server.pid; apache2 -d $PWD -f apache.conf -k graceful-stop; while kill -0 $pid; do sleep 1; done'",
        rounds: 9,
    },
    Server {
        name: "HAProxy",
        start: "haproxy -D -p server.pid -f haproxy.cfg",
        signal: Signal::SIGUSR1,
        own_stop: "start-stop-daemon --stop --retry USR1/5 --pidfile server.pid --exec /usr/sbin/haproxy",
        rounds: 31,
    },
    Server {
        name: "Boot's launch script",
        start: "./app.jar start --server.port=8080 && cp */*.pid server.pid",
        signal: Signal::SIGTERM,
        own_stop: "bash ./app.jar stop",
        rounds: 9,
    },
];

/// What each adds to the floor, which is the server's signal and a wait on its pidfd.
pub fn beside_their_own_stop(bench: &mut Bench) {
    let (folder, port) = (Folder::new(), Port::claim(8080).unwrap());
    succeed(&mut bash(format!(
        "cp $FIXTURES/*.* {} {}",
        jar("tomcat,launch-script", BOOT_3),
        folder.path("")
    )));
    folder.write(
        "app.conf",
        "MODE=service PID_FOLDER=$PWD LOG_FOLDER=$PWD APP_NAME=app USE_START_STOP_DAEMON=false",
    );
    std::env::set_current_dir(folder.path("")).unwrap();
    for server in SERVERS {
        bench.rounds = server.rounds;
        let lines = ["", "gstop --any 8080", server.own_stop].map(str::to_owned);
        let [floor, own, peer] = bench.medians(lines, |_, line| {
            let _ = fs::remove_file("server.pid");
            let started = Started::new(&mut bash(server.start));
            started.finish().exits(0);
            port.until_answering();
            hold_on(100);
            let pid = fs::read_to_string("server.pid")
                .unwrap()
                .trim()
                .parse()
                .unwrap();
            let time = if line.is_empty() {
                bare_stop(pid, server.signal)
            } else {
                timed(line).0
            };
            assert!(!is_alive(pid), "{line} did not wait");
            until("a free port", || port.is_free());
            time
        });
        let measure = format!("added to the {floor:.0} ms of {}", server.name);
        // The server's own time varies, and can hide all of gstop's.
        bench.faster(
            &measure,
            (own - floor).max(1.0),
            &[("its own stop", peer - floor)],
            Some(2.0),
        );
    }
}

fn bare_stop(pid: i32, signal: Signal) -> f64 {
    let handle = pidfd_open(Pid::from_raw(pid).unwrap(), PidfdFlags::empty()).unwrap();
    let began = Instant::now();
    send(pid, signal);
    poll(
        &mut [PollFd::new(
            std::os::fd::AsFd::as_fd(&handle),
            PollFlags::POLLIN,
        )],
        PollTimeout::NONE,
    )
    .unwrap();
    began.elapsed().as_secs_f64() * 1000.0
}
