//! One copy of several: by path, folder, PID or PID file.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::time::{Duration, SystemTime};

use crate::support::*;

/// A jar's name that is this test's own.
fn jar_name(owned: &Port) -> String {
    format!("app{owned}.jar")
}

#[test]
fn a_name_that_fits_two_installs_stops_neither_and_each_command_stops_one() {
    let (folder, owned) = (Folder::new(), Port::new());
    let jar = jar_name(&owned);
    let start =
        |install: &str| folder.start("java", format!("-jar '{}/{jar}'", folder.path(install)));
    let [billing, email] = ["billing", "billing/my email"].map(start);
    gstop(format!("-n --json --name {jar}"))
        .exits(3)
        .spares(billing.pid(), "several_installs");
    let refusal = gstop(format!("-q --if-running --name {jar}")).exits(3);
    let commands = Vec::from_iter(refusal.stderr.split('`').skip(1).step_by(2));
    let table = gstop(format!("--list --name {jar}")).exits(0).stdout;
    assert!(
        commands.len() == 2 && table.lines().count() == 3,
        "{refusal}{table}"
    );
    billing.assert_untouched();
    email.assert_untouched();

    run(&mut bash(commands[0])).exits(0);
    billing.assert_stopped_gracefully();
    email.assert_untouched();
    run(&mut bash(commands[1])).exits(0);
    email.assert_stopped_gracefully();

    let both = ["billing", "email"].map(start);
    gstop(format!("--name {jar} --dir {}", folder.path(""))).exits(0);
    both.iter().for_each(Started::assert_stopped_gracefully);
}

#[test]
fn a_path_as_people_type_it() {
    let (folder, owned) = (Folder::new(), Port::new());
    let jar = jar_name(&owned);
    folder.write(&format!("a/{jar}"), "");
    symlink(folder.path("a"), folder.path("link")).unwrap();
    symlink(&jar, folder.path("a/latest.jar")).unwrap();
    // So that the links are older than any process.
    hold_on(100);
    for (started_as, arguments) in [
        (jar.as_str(), format!("--name ./{jar}")),
        (&jar, format!("--name ../link//{jar}")),
        (&jar, format!("'--name=~/a/{jar}\r'")),
        (&jar, "--name ./latest.jar".to_owned()),
        ("latest.jar", format!("--name ./{jar}")),
        (&format!("../link/{jar}"), format!("--name {jar} --dir .")),
        (&jar, format!("--name 'java {jar}' --dir=~/link/")),
        (
            &format!("removed/{jar}"),
            "--name 'removed/app*.jar'".to_owned(),
        ),
    ] {
        let mut java = folder.program("java", format!("-jar {started_as}"));
        let service = Started::new(java.current_dir(folder.path("a"))).ready(1);
        let mut stop = command(GSTOP, &arguments);
        run(stop
            .current_dir(folder.path("a"))
            .env("HOME", folder.path("")))
        .exits(0);
        service.assert_stopped_gracefully();
    }
}

#[test]
fn two_links_to_one_file_are_two_installs() {
    let (folder, owned) = (Folder::new(), Port::new());
    let (name, program) = (format!("app{owned}"), folder.copy(&STANDIN, "shared"));
    let [billing, email] = ["billing", "email"].map(|install| {
        fs::create_dir(folder.path(install)).unwrap();
        let link = folder.path(&format!("{install}/{name}"));
        symlink(&program, &link).unwrap();
        Started::new(&mut command(&link, "")).ready(1)
    });
    gstop(format!("--name {name}")).exits(3);
    gstop(format!("--name {}/{name}", folder.path("billing"))).exits(0);
    billing.assert_stopped_gracefully();
    email.assert_untouched();
    gstop(format!("--name {program}")).exits(0);
    email.assert_stopped_gracefully();
}

#[test]
fn near_misses_are_named_even_under_quiet_and_the_status_stays() {
    let (folder, owned) = (Folder::new(), Port::new());
    let service = folder.start("java", format!("-jar /srv/a/Orders{owned}x.jar"));
    let near = format!("(PID {}), which runs from /srv/a", service.pid());
    gstop(format!("-q --if-running --name orders{owned}x"))
        .exits(0)
        .says(&near);
    let run = gstop(format!("--name Orders{owned}x.jar --dir /srv/b"))
        .exits(1)
        .says(&near);
    service.assert_untouched();
    succeed(&mut bash(run.advice()));
    service.assert_stopped_gracefully();
}

#[test]
fn a_pid_is_stopped_with_its_requests_counted_and_its_port_checked() {
    let port = Port::new();
    let other = standin(format!("--server.port={port}"));
    let service = standin(format!("listen={}", port.address()));
    let _queued = port.request("/").unwrap();
    let pid = service.pid();
    let entry = gstop(format!("--json --pid ' {pid}\r'")).exits(0).entry();
    assert!(entry["port"].is_null() && entry["pid"] == pid, "{entry}");
    assert!(entry["processes"][0]["memory_bytes"].as_u64().unwrap() > 100_000);
    assert!(
        cfg!(target_os = "macos") || entry["unanswered_requests"] == 1,
        "{entry}"
    );
    service.assert_stopped_gracefully();
    gstop(format!("--pid {pid}")).exits(1).says("nothing runs");

    let (service, stranger) = (standin(""), standin(format!("listen={}", port.address())));
    gstop(format!("--pid {} {port}", service.pid()))
        .exits(3)
        .says(format!("(PID {}) listens", stranger.pid()));
    service.assert_stopped_gracefully();
    [other, stranger].iter().for_each(Started::assert_untouched);
}

#[test]
#[cfg(target_os = "linux")]
fn a_threads_id_signals_nothing_and_is_traced_to_its_process_unless_it_is_from_a_file() {
    let (folder, service) = (Folder::new(), standin("threads=2"));
    let pid = service.pid().to_string();
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let mut ids = tasks.map(|task| task.unwrap().file_name().into_string().unwrap());
    let thread = ids.find(|id| *id != pid).unwrap();
    gstop(format!("--if-running --pid {thread}"))
        .exits(3)
        .says(format!("give --pid {pid}"));
    gstop(format!("--pidfile {}", folder.write("app.pid", &thread))).exits(1);
    service.assert_untouched();
}

#[test]
fn the_pid_of_the_calling_shell_is_exit_3() {
    run(&mut bash("gstop --if-running --pid $$; echo status $?"))
        .exits(0)
        .prints("status 3")
        .says("callers");
}

#[test]
fn a_pid_file_as_programs_write_it_is_read_and_left_as_it_is() {
    let folder = Folder::new();
    for form in [
        "#",
        "#\n",
        "  # \r\n",
        "\u{feff}#\r\n",
        "#\n/var/lib/pg\n5432\n",
    ] {
        let service = standin("");
        let text = form.replace('#', &service.pid().to_string());
        let path = folder.write("app.pid", &text);
        gstop(format!("--pidfile {path}")).exits(0);
        service.assert_stopped_gracefully();
        gstop(format!("--pidfile {path}"))
            .exits(1)
            .says("nothing runs");
        assert_eq!(fs::read_to_string(path).unwrap(), text);
    }
    for path in [folder.write("empty.pid", " \n"), folder.path("missing.pid")] {
        let run = gstop(format!("--json --pidfile {path}"))
            .exits(1)
            .says("missing or empty");
        assert_eq!(run.entry().get("pid"), Some(&serde_json::Value::Null));
    }
}

#[test]
fn a_bad_pid_file_signals_nothing_and_is_never_quoted() {
    let (folder, service) = (Folder::new(), standin(""));
    let pid = service.pid();
    succeed(&mut command("mkfifo", folder.path("fifo")));
    for (path, cause) in [
        (folder.write("zero", "0"), "not a PID"),
        (folder.write("all", "-1"), "not a PID"),
        (folder.write("text", "hunter2"), "not a PID"),
        (folder.write("two", &format!("{pid} {pid}")), "several PIDs"),
        (
            folder.write("appended", &format!("4194303\n{pid}\n")),
            "several PIDs",
        ),
        (
            folder.write("wraps", &format!("{}", (1 << 32) + i64::from(pid))),
            "not a PID",
        ),
        (
            folder.write("huge", &format!("{pid}\n").repeat(100_000)),
            "too large",
        ),
        (folder.path("fifo"), "not a plain file"),
        (folder.path(""), "not a plain file"),
        ("/dev/zero".to_owned(), "not a plain file"),
    ] {
        let run = gstop(format!("--json --if-running --pidfile {path}")).exits(3);
        assert!(run.says(cause).never_says("hunter2").json()["error"].is_string());
    }
    let path = folder.write("open", &pid.to_string());
    fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
    gstop(format!("--pidfile {path}"))
        .exits(3)
        .says("anyone may write");
    service.assert_untouched();
}

#[test]
fn a_stale_pid_file_is_exit_3_and_a_name_settles_it() {
    let (folder, service) = (Folder::new(), standin(""));
    let path = folder.write("app.pid", &service.pid().to_string());
    let earlier = SystemTime::now() - Duration::from_secs(60);
    fs::File::open(&path)
        .unwrap()
        .set_modified(earlier)
        .unwrap();
    for flags in ["-n", "--if-running"] {
        gstop(format!("--json {flags} --pidfile {path}"))
            .exits(3)
            .spares(service.pid(), "untrusted_pidfile")
            .says("--name");
    }
    gstop(format!("--pidfile {path} --name other"))
        .exits(1)
        .says("standin (PID");
    service.assert_untouched();
    gstop(format!("--pidfile {path} --name standin")).exits(0);
    service.assert_stopped_gracefully();
}

#[test]
#[ignore = "needs root"]
fn another_users_pid_file_or_link_cannot_aim_root_at_a_process() {
    let (folder, service) = (Folder::new(), standin(""));
    let [theirs, roots] =
        ["theirs", "roots"].map(|name| folder.write(name, &service.pid().to_string()));
    symlink(roots, folder.path("link")).unwrap();
    for path in [theirs, folder.path("link")] {
        std::os::unix::fs::lchown(&path, Some(NOBODY), None).unwrap();
        gstop(format!("--pidfile {path} --name standin"))
            .exits(3)
            .says("neither root");
    }
    service.assert_untouched();
}

#[test]
#[ignore = "needs root"]
fn a_deploy_users_pid_file_is_trusted_for_that_user_and_for_the_sudo_that_gstop_advises() {
    let (folder, service) = (Folder::new(), standin(""));
    let path = folder.write("app.pid", &service.pid().to_string());
    std::os::unix::fs::chown(&path, Some(NOBODY), None).unwrap();
    let mut as_nobody = command(&folder.copy(GSTOP, "gstop"), format!("--pidfile {path}"));
    let advice = run(as_nobody.uid(NOBODY))
        .exits(3)
        .says("no permission")
        .advice();
    run(&mut bash(advice.replace("sudo", "SUDO_UID=7"))).exits(3);
    service.assert_untouched();
    run(&mut bash(
        advice.replace("sudo", &format!("SUDO_UID={NOBODY}")),
    ))
    .exits(0);
    service.assert_stopped_gracefully();
}

#[test]
fn a_picked_start_script_takes_its_server_along() {
    let (folder, owned) = (Folder::new(), Port::new());
    let name = format!("standalone{owned}.sh");
    let path = folder.write(&name, "$STANDIN drain-ms=100; exit");
    for flags in [format!("--name {name}"), "--pid #".to_owned()] {
        let script = Started::new(&mut bash(format!("exec sh - {path}"))).ready(1);
        gstop(flags.replace('#', &script.pid().to_string())).exits(0);
        assert!(!script.is_running() && script.logged("done") == script.children());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_picked_scripts_logger_takes_the_servers_last_line() {
    let (folder, port) = (Folder::new(), Port::new());
    let server = format!("$STANDIN {} drain-ms=1000", port.served());
    for (line, port) in [
        (format!("{server} | cat | cat"), String::new()),
        (format!("{server} | cat"), port.to_string()),
        (format!("exec > >(cat); {server}; exit"), String::new()),
        // This writer is the server's child, so neither may wait for the other.
        (
            format!("({server} < <(exec sleep 600)); exit"),
            String::new(),
        ),
    ] {
        let path = folder.write("start.sh", &line);
        let script = Started::new(&mut bash(format!("exec bash {path}"))).ready(1);
        gstop(format!("--no-kill -t 20 --pid {} {port}", script.pid())).exits(0);
        assert_eq!(script.logged("done").len(), 1, "{line}");
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root"]
fn runuser_gets_no_signal_since_it_would_kill_the_server_after_two_seconds() {
    for line in ["exec #", "#; exit"] {
        let line = line.replace('#', "runuser -u root -- $STANDIN drain-ms=2500");
        let top = Started::new(&mut bash(&line)).ready(1);
        gstop(format!("--pid {}", top.pid())).exits(0);
        assert_eq!(top.logged("done").len(), 1, "{line}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_picked_launcher_that_passes_no_signal_on_takes_a_server_with_no_port_along() {
    let folder = Folder::new();
    let line = format!("exec flock {} $STANDIN drain-ms=100", folder.path("lock"));
    let launcher = Started::new(&mut bash(line)).ready(1);
    gstop(format!("--pid {}", launcher.pid())).exits(0);
    assert_eq!(launcher.logged("done").len(), 1);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root"]
fn the_list_has_folders_and_under_any_the_jvms_with_no_port() {
    on_private_host(|| {
        gstop("--list").exits(0).never_says("--any");
        let folder = Folder::new();
        let consumer = folder.start("java", "-jar /srv/queue/consumer.jar");
        gstop("--list").exits(0).says("add --any");
        let _web = folder.start("java", "-jar /srv/web/app.jar listen=127.0.0.1:8080");
        let table = gstop("--list --any")
            .exits(0)
            .prints("/srv/web")
            .prints("/srv/queue")
            .stdout;
        assert_eq!(table.lines().count(), 3, "{table}");
        succeed(&mut bash(
            table.lines().last().unwrap().rsplit("  ").next().unwrap(),
        ));
        consumer.assert_stopped_gracefully();
    });
}
