//! `--name`. Each name holds the number of a port that the test owns, and so is the test's own.

use crate::support::*;

#[test]
fn with_a_port_the_name_picks_one_copy_and_never_a_stranger() {
    let (folder, blue, green) = (Folder::new(), Port::new(), Port::new());
    let jar = format!("orders-{blue}.jar");
    let [first, second] = [&blue, &green]
        .map(|port| folder.start("java", format!("-jar {jar} listen={}", port.address())));
    let advice = gstop(&blue).exits(3).advice();
    assert_eq!(advice, format!("gstop --name {jar} {blue}"));
    gstop(format!("--json --any --name other.jar {blue}"))
        .exits(3)
        .spares(first.pid(), "other_name");
    run(&mut bash(format!("{advice} --json")))
        .exits(0)
        .prints(r#""matched_by":"name""#);
    first.assert_stopped_gracefully();
    run(&mut bash(advice)).exits(1).never_says("waiting");
    second.assert_untouched();
}

#[test]
fn a_named_program_in_any_language_is_waited_for_while_it_starts() {
    let (folder, port) = (Folder::new(), Port::new());
    let name = format!("orders{port}");
    let service =
        Started::new(&mut folder.program(&name, format!("start-slowly listen={}", port.address())));
    service.until_says("starting", 1);
    let gave_up = gstop(format!("-t 0.1 --name {name} {port}"))
        .exits(1)
        .says(format!("`gstop --pid {} --timeout 0.1s`", service.pid()));
    assert!(gave_up.stdout.is_empty());
    let waiting = start_gstop(format!("--name {name} {port}"));
    waiting.until_says("may be starting", 1);
    service.release();
    waiting.finish().exits(0);
    service.assert_stopped_gracefully();
}

#[test]
fn without_a_port_every_program_of_the_name_stops_and_those_that_only_mention_it_live() {
    let (folder, owned) = (Folder::new(), Port::new());
    let consumers = ["1.0", "2.0"]
        .map(|version| folder.start("java", format!("-jar /srv/queue{owned}-{version}.jar")));
    let jar = format!("queue{owned}-1.0.jar");
    let others = [
        folder.start("tail", format!("-f {jar}")),
        folder.start("java", format!("-cp {jar} Other")),
    ];
    let name = format!("--name 'queue{owned}-*.jar'");

    let table = gstop(format!("--list {name}")).exits(0).stdout;
    assert_eq!(
        table.lines().filter(|row| row.starts_with("- ")).count(),
        2,
        "{table}"
    );
    assert_eq!(
        gstop(format!("-n {name}"))
            .exits(0)
            .stdout
            .matches("would stop")
            .count(),
        2
    );
    assert_eq!(
        gstop(format!("--json {name}")).exits(0).signalled(),
        consumers.each_ref().map(Started::pid)
    );
    consumers
        .iter()
        .for_each(Started::assert_stopped_gracefully);
    gstop(&name).exits(1).says("nothing runs by the name");
    others.iter().for_each(Started::assert_untouched);
}

#[test]
#[cfg(target_os = "linux")]
fn without_a_port_the_requests_on_the_programs_own_ports_are_counted() {
    let (folder, port) = (Folder::new(), Port::new());
    let _service = folder.start(
        &format!("orders{port}"),
        format!("listen={} drain-ms=200", port.address()),
    );
    let _queued = port.request("/").unwrap();
    gstop(format!("--name orders{port}"))
        .exits(0)
        .says("1 request was dropped");
}

#[test]
fn a_program_of_the_name_that_comes_back_is_exit_3() {
    let (folder, owned) = (Folder::new(), Port::new());
    let program = folder.copy(&STANDIN, &format!("queue{owned}"));
    let _script = Started::new(&mut bash(format!("while true; do {program}; done"))).ready(1);
    gstop(format!("--settle 1m --name queue{owned}"))
        .exits(3)
        .says("taken the service's place");
}

#[test]
fn a_program_that_was_started_through_a_link_in_a_folder_with_a_space_has_its_files_name() {
    let (folder, port) = (Folder::new(), Port::new());
    let (name, link) = (format!("orders{port}"), folder.path("my apps/current"));
    std::fs::create_dir(folder.path("my apps")).unwrap();
    std::os::unix::fs::symlink(folder.copy(&STANDIN, &name), &link).unwrap();
    let service = Started::new(&mut command(&link, port.served())).ready(1);
    gstop(format!("--list {port}")).prints(&name);
    gstop(format!("--name {name}")).exits(0);
    service.assert_stopped_gracefully();
}
