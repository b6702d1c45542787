//! A real system manager, booted inside a private host.

use std::fmt::Display;

use crate::support::*;

const BUS: [(&str, &str); 2] = [
    (
        "dbus.socket",
        "[Socket]\nListenStream=/run/dbus/system_bus_socket",
    ),
    (
        "dbus.service",
        "[Service]\nExecStart=/usr/bin/dbus-daemon --system --address=systemd: --nofork --nopidfile --systemd-activation",
    ),
];

/// Its `/srv` is `folder`, and gstop and the stand-in are on its PATH.
pub struct SystemdHost {
    pub folder: Folder,
    init: String,
    group: String,
    _unshare: Started,
}

impl SystemdHost {
    pub fn boot() -> Self {
        let folder = Folder::new();
        folder.copy(GSTOP, "bin/gstop");
        folder.copy(&STANDIN, "bin/standin");
        let users = std::fs::read_to_string("/etc/passwd").unwrap();
        folder.write(
            "passwd",
            &format!("{users}orders:x:4242:65534::/srv:/bin/sh\n"),
        );
        for target in ["sysinit", "basic", "shutdown", "multi-user", "network"] {
            folder.write(
                &format!("units/{target}.target"),
                "[Unit]\nDefaultDependencies=no",
            );
        }
        for (name, text) in BUS {
            folder.write(&format!("units/{name}"), text);
        }
        folder.write(
            "units/test.target",
            "[Unit]\nWants=dbus.socket dbus.service",
        );
        // In place of the journal. JDK 17 fails on the mix of control groups that some machines have.
        folder.write(
            "units/service.d/log.conf",
            "[Service]\nStandardOutput=append:/srv/log\nStandardError=inherit\nEnvironment=JAVA_TOOL_OPTIONS=-XX:-UseContainerSupport",
        );

        let group = format!(
            "/sys/fs/cgroup/{}",
            folder.path("").split('/').nth(2).unwrap()
        );
        let unshare = Started::new(&mut bash(format!(
            "mount -t cgroup2 none /sys/fs/cgroup && mkdir {group} && echo $$ > {group}/cgroup.procs &&
            exec unshare -pfCui --kill-child --mount-proc sh $FIXTURES/boot.sh {}",
            folder.path("")
        )));
        let mut init = String::new();
        until("systemd", || {
            assert!(unshare.is_running(), "{}", unshare.output());
            init = run(&mut command(
                "pgrep",
                format!("-x systemd -P {}", unshare.pid()),
            ))
            .stdout;
            !init.is_empty()
        });
        let host = Self {
            folder,
            init: init.trim().to_owned(),
            group,
            _unshare: unshare,
        };
        until("the bus", || {
            host.run("systemctl is-active dbus.service")
                .status
                .success()
        });
        host
    }

    /// Runs a command there, outside any unit, as a login would.
    pub fn run(&self, script: impl Display) -> Run {
        let enter = format!(
            "-t {} -a env -i PATH=/usr/local/sbin:/usr/sbin:/usr/bin bash -c",
            self.init
        );
        run(command("nsenter", enter).arg(script.to_string()))
    }

    /// Installs and starts a unit, and returns once port 8080 takes connections.
    pub fn start(&self, name: &str, text: &str) {
        self.folder.write(&format!("units/{name}"), text);
        self.run(format!("systemctl daemon-reload && systemctl start {name}"))
            .exits(0);
        until(
            std::fmt::from_fn(|out| write!(out, "port 8080 after:\n{}", self.log())),
            || self.run("ss -Hltn sport = :8080").stdout.contains("8080"),
        );
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path("log")).unwrap_or_default()
    }
}

impl Drop for SystemdHost {
    fn drop(&mut self) {
        let remove = format!(
            "echo 1 > {0}/cgroup.kill; find {0} -depth -type d -delete",
            self.group
        );
        until("an empty group", || {
            run(&mut bash(&remove)).status.success()
        });
    }
}
