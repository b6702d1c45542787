//! The programs that gstop knows by name.

use super::Command;

/// Tools whose arguments are meant for another program, or are only text.
#[rustfmt::skip]
const CARRIERS: &[&str] = &[
    "grep", "egrep", "fgrep", "ugrep", "rg", "ag", "pgrep", "pkill", "awk", "gawk", "mawk", "sed",
    "xargs", "watch", "less", "tail", "tee", "echo", "vi", "vim", "nano", "git", "curl", "wget",
    "ssh", "sshpass", "autossh", "mosh", "tmux", "screen", "SCREEN", "script", "ansible", "docker",
    "docker-compose", "podman", "nerdctl", "ctr", "crictl", "kubectl", "oc", "helm", "sudo", "doas",
    "su", "runuser", "timeout", "time", "flock", "strace", "gdb", "unshare", "nsenter",
    "systemd-run", "start-stop-daemon", "pm2", "gstop",
];

/// Programs that hold a port for a container or a virtual machine.
#[rustfmt::skip]
const FORWARDERS: &[&str] = &[
    "docker-proxy", "dockerd", "rootlesskit", "com.docker.backend", "com.docker.vpnkit", "vpnkit",
    "rootlessport", "conmon", "slirp4netns", "pasta", "pasta.avx2", "gvproxy", "kube-proxy",
    "limactl", "OrbStack",
];

const MANAGERS: &[(Manager, &[&str])] = &[
    (Manager::Systemd, &["systemd"]),
    (
        Manager::Supervisord,
        &["supervisord", "supervisor.supervisord"],
    ),
    (Manager::ServiceFolder("sv stop"), &["runsv"]),
    (Manager::ServiceFolder("s6-svc -d"), &["s6-supervise"]),
    (Manager::ServiceFolder("svc -d"), &["supervise"]),
    (Manager::Pm2, &["PM2", "pm2-runtime"]),
    (Manager::Forwarder, FORWARDERS),
];

/// Programs that start one service, wait for it, and may start it again.
#[rustfmt::skip]
const LAUNCHERS: &[&str] = &[
    "npm", "yarn", "pnpm", "nodemon", "nodemon.js", "node-dev", "ts-node-dev", "forever", "air",
    "watchexec", "watchmedo", "watchfiles", "cargo-watch", "entr", "reflex", "rerun",
];

/// Programs that run one command, and exit when it does.
#[rustfmt::skip]
const RELAYS: &[&str] = &["sudo", "doas", "su", "runuser", "flock", "timeout", "tini", "dumb-init"];

/// Programs that change a setting and then turn into the command that follows.
const PREFIXES: &[&str] = &[
    "nohup", "env", "setsid", "nice", "ionice", "stdbuf", "taskset",
];

/// Terminal multiplexers, which keep the arguments of their first session and outlive it.
const MULTIPLEXERS: &[&str] = &["tmux", "screen", "SCREEN"];

/// The main classes of JVMs that stay on between builds, with the first build's environment.
const BUILD_DAEMONS: &[&str] = &[
    "GradleDaemon",
    "KotlinCompileDaemon",
    "MavenDaemon",
    "org.mvndaemon.mvnd.daemon.Server",
];

/// The threads that a JVM has only while it shuts down, by the 15 bytes that the kernel keeps.
#[rustfmt::skip]
const SHUTDOWN_THREADS: &[&str] = &[
    "SIGTERM handler", "SIGINT handler", "SIGHUP handler", "SpringApplicati", "SpringContextSh",
];

/// A program that runs other programs, or holds ports for them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manager {
    Systemd,
    Supervisord,
    /// runit, s6 or daemontools, with the command that stops the service in a folder.
    ServiceFolder(&'static str),
    Pm2,
    Forwarder,
}

/// Which manager the command is, if any.
pub fn manager(command: &Command) -> Option<Manager> {
    // Lima and Colima forward every port through one ssh connection, which has this title.
    if command.program == "ssh" && command.words().last() == Some("[mux]") {
        return Some(Manager::Forwarder);
    }
    // As PID 1 systemd calls itself /sbin/init. OrbStack's helpers add a word to its name.
    let file = command
        .executable_name()
        .and_then(|name| name.split(' ').next());
    let known = MANAGERS.iter().find(|(_, names)| {
        command.is_one_of(names) || file.is_some_and(|file| names.contains(&file))
    });
    known.map(|&(manager, _)| manager)
}

/// Whether it is a tool such as `grep` or `ssh`, whose arguments say nothing of its own port.
pub fn is_carrier(command: &Command) -> bool {
    command.is_one_of(CARRIERS)
}

/// Whether it is a tool such as `npm` or `nodemon`.
pub fn is_launcher(command: &Command) -> bool {
    command.is_one_of(LAUNCHERS)
}

/// Whether it is a tool such as `sudo`, which never starts its command again.
pub fn is_relay(command: &Command) -> bool {
    command.is_one_of(RELAYS)
}

/// Whether it is a tool such as `nohup`, on its way to becoming another program.
pub fn is_prefix(command: &Command) -> bool {
    command.is_one_of(PREFIXES)
}

/// Whether it is `tmux` or `screen`.
pub fn is_multiplexer(command: &Command) -> bool {
    command.is_one_of(MULTIPLEXERS)
}

/// Whether it is the daemon of Gradle, Kotlin or mvnd.
pub fn is_build_daemon(command: &Command) -> bool {
    command.runs_jvm() && command.is_one_of(BUILD_DAEMONS)
}

/// Whether a JVM with threads of these names is running its shutdown hooks.
pub fn is_shutting_down(threads: &[String]) -> bool {
    threads
        .iter()
        .any(|name| SHUTDOWN_THREADS.contains(&name.as_str()))
}
