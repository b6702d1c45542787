//! The binaries, the tarballs and the packages.

use crate::DIST;
use crate::support::*;

#[test]
#[ignore = "needs root"]
fn the_static_binary_stops_a_service_from_an_empty_chroot() {
    let binary = format!("{}/x86_64/gstop", *DIST);
    on_private_host(|| {
        assert!(std::fs::metadata(&binary).unwrap().len() < 2_500_000);
        let (root, port) = (Folder::new(), Port::new());
        root.copy(&binary, "gstop");
        let service = standin(format!("{} drain-ms=100", port.served()));
        let script = format!(
            "mkdir proc && unshare -m sh -c 'mount -t proc proc proc && chroot . /gstop --list && chroot . /gstop {port}'"
        );
        run(bash(script).current_dir(root.path("")))
            .exits(0)
            .prints("UPTIME")
            .prints("stopped standin");
        service.assert_stopped_gracefully();
        run(&mut command(&binary, format!("--list --any {port}"))).exits(0);
    });
}

#[test]
#[ignore = "needs cargo-deb"]
fn the_tarball_is_whole_and_matches_its_checksum() {
    let folder = Folder::new();
    let script = format!(
        "(cd {0} && sha256sum -c *.sha256) && tar -xvf {0}/*x86_64*.tar.gz && gstop-*/gstop --version",
        *DIST
    );
    let listing = run(bash(script).current_dir(folder.path("")))
        .exits(0)
        .prints(".tar.gz: OK")
        .prints(".deb: OK")
        .prints(".rpm: OK");
    assert_eq!(listing.stdout.matches(": OK").count(), 6);
    listing
        .prints("man/gstop.1")
        .prints("completions/_gstop")
        .prints("LICENSE-MIT")
        .prints(concat!("gstop ", env!("CARGO_PKG_VERSION")));
}

#[test]
#[ignore = "needs root, dpkg, man, bash-completion, zsh and fish"]
fn the_deb_installs_works_and_is_removed_cleanly() {
    let dist = &*DIST;
    on_private_host(|| {
        // The install lands in layers that only this host sees.
        let layers = Folder::new();
        for folder in ["/usr", "/var"] {
            let layer = layers.path(&folder[1..]);
            succeed(&mut bash(format!(
                "mkdir {layer} {layer}-work && mount -t overlay none -o lowerdir={folder},upperdir={layer},workdir={layer}-work {folder}"
            )));
        }
        let shell = |script: &str| {
            run(bash(script)
                .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
                .env("HOME", layers.path("")))
            .exits(0)
        };
        // Container images tell dpkg to leave man pages out.
        shell(&format!(
            "dpkg --path-include='/usr/share/*' -i {dist}/*amd64.deb"
        ));
        let service = standin("--server.port=8080");
        shell("man gstop").prints("EXIT STATUS");
        shell(". /usr/share/bash-completion/bash_completion; _completion_loader gstop; COMP_WORDS=(gstop '') COMP_CWORD=1; _gstop_live; echo $COMPREPLY").prints("8080");
        shell("zsh -fc 'autoload compinit; compinit -u; echo $_comps[gstop]'").prints("_gstop");
        shell("fish -c 'complete -C \"gstop \"'").prints("8080\tstandin");
        shell("gstop --list").prints("root");
        shell("gstop 8080");
        service.assert_stopped_gracefully();
        assert_eq!(
            shell("dpkg -r gstop >&2; find /usr/bin /usr/share -name '*gstop*'").stdout,
            ""
        );
        succeed(&mut command("umount", "-l /usr /var"));
    });
}

#[test]
#[ignore = "needs git, and builds twice"]
fn cargo_installs_only_gstop_from_the_crate_and_from_git() {
    let (folder, cargo, builds) = (
        Folder::new(),
        env!("CARGO"),
        concat!(env!("CARGO_TARGET_TMPDIR"), "/installs"),
    );
    let shell = |script: String| {
        succeed(
            bash(script)
                .current_dir(folder.path(""))
                .env("CARGO_TARGET_DIR", builds),
        )
    };
    shell(format!(
        "{cargo} package --locked --allow-dirty --no-verify --manifest-path {ROOT}/Cargo.toml && tar -xf {builds}/package/gstop-{}.crate",
        env!("CARGO_PKG_VERSION")
    ));
    for (root, source) in [
        ("crate", "--path gstop-*".to_owned()),
        ("git", format!("--git file://{ROOT}")),
    ] {
        assert_eq!(
            shell(format!(
                "{cargo} install --locked --root {root} {source} && ls {root}/bin"
            )),
            "gstop\n"
        );
        let port = Port::new();
        let service = standin(port.served());
        shell(format!("{root}/bin/gstop {port}"));
        service.assert_stopped_gracefully();
    }
}

#[test]
#[ignore = "needs root and rpm"]
fn the_rpm_installs_works_and_is_erased_cleanly() {
    let dist = &*DIST;
    on_private_host(|| {
        let root = Folder::new();
        let rpm = |arguments: &str| {
            succeed(&mut bash(format!(
                "rpm --root {} {arguments}",
                root.path("")
            )))
        };
        rpm(&format!("-i {dist}/*.x86_64.rpm"));
        rpm("-V gstop");
        assert!(rpm("-ql gstop").contains("/usr/share/man/man1/gstop.1"));
        let service = standin("--server.port=8080");
        run(&mut command(&root.path("usr/bin/gstop"), "8080")).exits(0);
        service.assert_stopped_gracefully();
        rpm("-e gstop");
        assert_eq!(
            succeed(&mut bash(format!(
                "find {} -name '*gstop*'",
                root.path("usr")
            ))),
            ""
        );
    });
}

#[test]
#[ignore = "needs root, rpm and qemu-user"]
fn the_aarch64_file_of_each_package_stops_a_service() {
    let dist = &*DIST;
    on_private_host(|| {
        let folder = Folder::new();
        let unpack = format!(
            "tar -xf {dist}/*aarch64*.tar.gz && dpkg -x {dist}/*arm64.deb deb
            rpm --root $PWD/rpm --ignorearch -i {dist}/*.aarch64.rpm"
        );
        succeed(bash(unpack).current_dir(folder.path("")));
        for binary in ["gstop-*/gstop", "deb/usr/bin/gstop", "rpm/usr/bin/gstop"] {
            let service = standin("--server.port=8080 listen=0.0.0.0:8080 drain-ms=100");
            run(bash(format!("qemu-aarch64 {binary} 8080")).current_dir(folder.path(""))).exits(0);
            service.assert_stopped_gracefully();
        }
    });
}

#[test]
#[ignore = "needs dpkg and rpm"]
fn each_package_has_the_licences_of_all_that_is_linked_in() {
    let (dist, folder) = (&*DIST, Folder::new());
    let shell = |script: String| succeed(bash(script).current_dir(folder.path("")));
    shell(format!(
        "tar -xf {dist}/*x86_64*.tar.gz && dpkg -x {dist}/*amd64.deb deb && rpm --root $PWD/rpm -i {dist}/*.x86_64.rpm"
    ));
    let crates = shell(format!(
        "{} tree --locked --manifest-path {ROOT}/Cargo.toml --target x86_64-unknown-linux-musl -e normal,no-proc-macro --prefix none",
        env!("CARGO")
    ));
    assert!(crates.contains("clap v"));
    for files in [
        "gstop-*/LICENSE-*",
        "deb/usr/share/doc/gstop/LICENSE-*",
        "rpm/usr/share/licenses/*",
    ] {
        let texts = shell(format!("cat {files}"));
        for line in crates.lines().skip(1) {
            let (name, version) = line.trim_end_matches(" (*)").split_once(" v").unwrap();
            assert!(
                texts.contains(&format!("{name} {version}, ")),
                "{files}: {name}"
            );
        }
        for words in [
            "Rich Felker",
            "LLVM Exceptions",
            "The Rust Standard Library",
        ] {
            assert!(texts.contains(words), "{files}: {words}");
        }
    }
}
