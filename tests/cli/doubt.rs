//! What may be the service is exit 3, and what is known to be another install is not.

use std::fs;

use crate::support::*;

/// A folder with the stand-in under the names of interpreters, and a name that is this test's own.
struct Site {
    folder: Folder,
    port: Port,
}

impl Site {
    fn new(programs: &[&str]) -> Self {
        let folder = Folder::new();
        for program in programs {
            folder.copy(&STANDIN, &format!("bin/{program}"));
        }
        Self {
            folder,
            port: Port::new(),
        }
    }

    /// `#` stands for the port.
    fn shell(&self, script: &str) -> std::process::Command {
        let script = script.replace('#', &self.port.to_string());
        let mut shell = bash(format!("PATH=$PWD/bin:$PATH; {script}"));
        shell.current_dir(self.folder.path(""));
        shell
    }

    fn start(&self, script: &str) -> Started {
        Started::new(&mut self.shell(script)).ready(1)
    }

    fn run(&self, script: &str) -> Run {
        run(&mut self.shell(script))
    }

    /// Checks that gstop refuses, and that its command stops `doubted` and nothing else.
    fn assert_doubts(&self, flags: &str, doubted: Started, other: &Started) {
        self.run(&format!("gstop -n {flags}")).exits(3);
        let refusal = self
            .run(&format!("gstop --json --if-running {flags}"))
            .exits(3);
        let refusal = refusal
            .spares(doubted.pid(), "uncertain")
            .never_says("nothing runs");
        doubted.assert_untouched();
        let mut commands = refusal.stderr.split('`').skip(1).step_by(2);
        let own = commands.find(|line| line.contains(&format!("--pid {} ", doubted.pid())));
        self.run(own.unwrap()).exits(0);
        doubted.assert_stopped_gracefully();
        other.assert_untouched();
    }
}

#[test]
fn a_switched_link_or_a_moved_folder_is_doubt() {
    for (deploy, flags) in [
        ("ln -sfn r2 current", "--name current/app#.jar"),
        ("ln -sfn r2 current", "--name app#.jar --dir current #"),
        ("mv r1 r1.bak; mkdir r1", "--name current/app#.jar"),
    ] {
        let site = Site::new(&["java"]);
        site.run("mkdir r1 r2 other; ln -s r1 current").exits(0);
        let other = site.start("cd other; exec java -jar app#.jar");
        let old = site.start("cd current; exec java -jar app#.jar");
        site.run(deploy).exits(0);
        site.assert_doubts(flags, old, &other);
    }
}

#[test]
fn a_script_that_has_left_its_folder_is_doubt_and_two_are_two_installs() {
    let site = Site::new(&["node"]);
    site.run("mkdir a b; touch {a,b}/main#.js").exits(0);
    let [a, b] =
        ["a", "b"].map(|install| site.start(&format!("cd {install}; exec node main#.js chdir=/")));
    site.run("gstop --name main#.js")
        .exits(3)
        .never_says("--name /");
    site.run("gstop --name a/main#.js")
        .exits(3)
        .says(format!("its PWD is {}", site.folder.path("b")));
    site.assert_doubts("--name a/main#.js", a, &b);
}

#[test]
fn a_name_after_an_unknown_option_is_doubt() {
    for (program, arguments) in [
        ("node", "--openssl-legacy-provider app# --port 1"),
        ("ruby", "-W0 app# -p 1"),
        ("deno", "run --unstable-kv -A app# x"),
        ("java", "--new-option value -jar app#"),
    ] {
        let site = Site::new(&[program]);
        site.run("mkdir a b c").exits(0);
        let [a, b] = ["a", "b"]
            .map(|install| site.start(&format!("cd {install}; exec {program} {arguments}")));
        site.run("gstop --name app#").exits(3);
        site.run("gstop --name c/app#").exits(1);
        site.assert_doubts("--name a/app#", a, &b);
    }
}

#[test]
fn a_pid_with_a_port_that_is_not_its_own_is_doubt() {
    let (site, own) = (Site::new(&[]), Port::new());
    let (service, other) = (standin(own.served()), standin(""));
    site.assert_doubts(&format!("--pid {} #", service.pid()), service, &other);

    // Its management port is its own.
    let service = standin(format!("{} listen={}", own.served(), site.port.address()));
    site.run(&format!("gstop --pid {} #", service.pid()))
        .exits(0);
    service.assert_stopped_gracefully();
}

#[test]
fn a_first_deploy_beside_other_installs_goes_through() {
    let (site, elsewhere) = (Site::new(&["java", "node"]), Port::new());
    site.run("mkdir r1 r2 new; ln -s r1 blue; ln -s r2 green")
        .exits(0);
    let listen = format!("listen={}", elsewhere.address());
    for (running, flags) in [
        ("cd r1; exec java -jar app#.jar", "--name new/app#.jar"),
        ("cd r1; exec node removed#.js", "--name new/removed#.js"),
        ("cd blue; exec java -jar app#.jar", "--name green/app#.jar"),
        (
            "cd blue; exec java -jar app#.jar",
            "--name app#.jar --dir r2",
        ),
        ("exec java -jar worker#1.jar", "--name worker#2.jar"),
        ("exec node -e code app#.js x", "--name app#.js"),
        (
            &format!("cd r1; exec node app#.js chdir=/ {listen}"),
            "--name new/app#.js #",
        ),
        (
            "exec node --new app#.js start --server.port=1",
            "--name app#.js #",
        ),
    ] {
        let other = site.start(running);
        site.run(&format!("gstop --if-running {flags}"))
            .exits(0)
            .says("nothing runs");
        other.assert_untouched();
    }
}

#[test]
fn another_version_is_named_with_a_pattern_that_fits() {
    for name in ["orders#-1.0.1.jar", "orders#.jar"] {
        let site = Site::new(&["java"]);
        fs::create_dir(site.folder.path("a")).unwrap();
        let old = site.start("cd a; exec java -jar orders#-1.0.0.jar");
        let run = site.run(&format!("gstop -q --name {name}")).exits(1);
        let pattern = format!("'orders{}-*.jar'", site.port);
        let advice = run.says(&pattern).advice();
        site.run(&format!("gstop -n --name {pattern}")).exits(0);
        let other = site.start("exec java -jar orders#-1.0.0.jar");
        site.run(&advice).exits(0);
        old.assert_stopped_gracefully();
        other.assert_untouched();
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root"]
fn a_path_is_the_hosts_and_a_container_with_its_own_file_is_another_install() {
    let site = Site::new(&["java"]);
    site.run("mkdir app; touch app/app#.jar").exits(0);
    let start = |mount: &str| {
        site.start(&format!(
            "exec unshare -m sh -c '{mount}; exec java -jar $PWD/app/app#.jar'"
        ))
    };
    let contained = [(); 2].map(|()| start("mount -t tmpfs none app; touch app/app#.jar"));
    // As under systemd's PrivateTmp, this one has mounts of its own and the host's file.
    let own = start("mount -B app app");
    site.run("gstop --name app#.jar").exits(3);
    site.run("gstop --name app/app#.jar").exits(0);
    own.assert_stopped_gracefully();
    let advice = site.run("gstop --name app/app#.jar").exits(1).advice();
    site.run(&advice).exits(0);
    contained[0].assert_untouched();
    contained[1].assert_stopped_gracefully();
}
