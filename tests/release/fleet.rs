//! The recipes for other hosts, as the docs print them.

use std::net::TcpStream;

use crate::DIST;

use crate::support::*;

/// A host with its own PIDs and network, joined to this one by a veth pair. It runs sshd and a
/// service.
fn host(folder: &Folder, number: u8, behaviour: &str) -> Started {
    let inside = format!(
        "until ip address add 10.99.{number}.2/24 dev eth0; do sleep 0.05; done; ip link set eth0 up; ip link set lo up
        $STANDIN --server.port=8080 listen=0.0.0.0:8080 {behaviour} &
        /usr/sbin/sshd -D -e -f {}; exit",
        folder.path("sshd_config")
    );
    let host = Started::new(
        bash("exec unshare -pfn --kill-child --mount-proc sh -c \"$INSIDE\"").env("INSIDE", inside),
    );
    let network = |pid: &str| std::fs::read_link(format!("/proc/{pid}/ns/net")).unwrap();
    until("its own network", || {
        network(&host.pid().to_string()) != network("self")
    });
    succeed(&mut bash(format!(
        "ip link add host{number} type veth peer name eth0 netns {} && ip address add 10.99.{number}.1/24 dev host{number} && ip link set host{number} up",
        host.pid()
    )));
    host.until_says("Server listening", 1);
    until("sshd", || {
        TcpStream::connect(format!("10.99.{number}.2:22")).is_ok()
    });
    host.ready(1)
}

/// Sets up keys for root, and returns the options with which ssh uses them.
fn keys(folder: &Folder) -> String {
    let key = folder.path("key");
    succeed(&mut bash(format!(
        "ssh-keygen -q -t ed25519 -N '' -f {key} && mount -t tmpfs none /run && mkdir /run/sshd"
    )));
    folder.write("sshd_config", &format!("HostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\nUsePAM yes\nSubsystem sftp internal-sftp\nSetEnv PATH={}/x86_64:/usr/bin:/bin\n", *DIST));
    format!("-F /dev/null -i {key} -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null")
}

#[test]
#[ignore = "needs root, Ansible and sshd"]
fn the_playbook_rolls_reports_truthfully_and_halts_at_the_hung_host() {
    let dist = &*DIST;
    on_private_host(|| {
        let folder = Folder::new();
        let options = keys(&folder);
        let hosts = [
            host(&folder, 1, "drain-ms=200"),
            host(&folder, 2, "hang"),
            host(&folder, 3, ""),
        ];
        folder.write(
            "inventory",
            &(1..=3)
                .map(|number| {
                    format!("web{number} ansible_host=10.99.{number}.2 ansible_python_interpreter=/usr/bin/python3 gstop_timeout=1\n")
                })
                .collect::<String>(),
        );
        folder.copy(&format!("{dist}/x86_64/gstop"), "gstop");
        folder.copy(&format!("{ROOT}/docs/rolling-stop.yml"), "rolling-stop.yml");
        let play = |flags: &str| -> (Option<i32>, Vec<String>) {
            let mut ansible = bash(format!(
                "{} -e gstop_folder=$PWD {flags}",
                recipe("A fleet, with Ansible").trim()
            ));
            ansible
                .current_dir(folder.path(""))
                .env("HOME", folder.path(""))
                .env("LC_ALL", "C.UTF-8");
            let run = run(ansible
                .env("ANSIBLE_SSH_ARGS", &options)
                .env("ANSIBLE_PIPELINING", "1")
                .env("ANSIBLE_REMOTE_TEMP", folder.path("remote")));
            let recap = run
                .stdout
                .split_once("PLAY RECAP")
                .unwrap_or_else(|| panic!("{run}"))
                .1
                .lines()
                .skip(1);
            let is_kept = |word: &&str| {
                ["web", "changed", "failed"]
                    .iter()
                    .any(|start| word.starts_with(start))
            };
            let recap = recap.filter(|line| !line.is_empty()).map(|line| {
                line.split_whitespace()
                    .filter(is_kept)
                    .collect::<Vec<_>>()
                    .join(" ")
            });
            println!("{run}");
            (run.status.code(), recap.collect())
        };
        let signals = || {
            hosts
                .each_ref()
                .map(|host| host.logged("got SIGTERM").len())
        };

        assert_eq!(
            play("--check"),
            (
                Some(0),
                [1, 2, 3]
                    .map(|number| format!("web{number} changed=1 failed=0"))
                    .to_vec()
            )
        );
        assert_eq!(
            play("-e gstop_name=other.jar"),
            (Some(2), vec!["web1 changed=0 failed=1".to_owned()])
        );
        let held = (Some(2), vec!["web1 changed=0 failed=1".to_owned()]);
        assert_eq!(play("-e gstop_pidfile=/run/missing.pid"), held);
        assert_eq!(play("-e gstop_pid=1"), held);
        assert_eq!(signals(), [0, 0, 0]);

        let (status, recap) = play("");
        assert_eq!(
            recap,
            ["web1 changed=1 failed=0", "web2 changed=1 failed=1"]
        );
        assert_eq!(
            (status, signals(), hosts[0].logged("done").len()),
            (Some(2), [1, 1, 0], 1)
        );

        let (status, recap) = play("-e gstop_name=standin -e gstop_dir=/ -e gstop_port=");
        assert_eq!(
            recap,
            [
                "web1 changed=0 failed=0",
                "web2 changed=0 failed=0",
                "web3 changed=1 failed=0"
            ]
        );
        assert_eq!((status, signals()), (Some(0), [1, 1, 1]));
        assert_eq!(
            succeed(&mut command(
                "find",
                format!("{} -name 'gstop.*'", folder.path(""))
            )),
            ""
        );
    });
}

#[test]
#[ignore = "needs root and sshd"]
fn the_ssh_recipe_passes_the_status_on() {
    let _ = &*DIST;
    on_private_host(|| {
        let folder = Folder::new();
        let options = keys(&folder);
        let web = host(&folder, 1, "drain-ms=200");
        let over_ssh = |line: String| {
            run(&mut bash(
                line.replace("ssh ", &format!("ssh {options} "))
                    .replace("deploy@web1", "10.99.1.2"),
            ))
        };
        over_ssh(recipe("Over ssh"))
            .exits(0)
            .prints("stopped standin");
        over_ssh(recipe("Over ssh").replace("--if-running", "")).exits(1);
        assert_eq!(web.logged("done").len(), 1);
    });
}
