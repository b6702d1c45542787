use super::*;
use crate::testing::{command, command_of, lines_with_a_secret};

#[test]
fn short_names_hold_the_script_and_no_other_argument() {
    for (line, name) in [
        (
            "/usr/bin/java|-Dpass=secret|-jar|/srv/orders.jar|secret",
            "java orders.jar",
        ),
        ("java|-jar|-Xmx1g|orders.jar", "java orders.jar"),
        ("java|@options|-jar|orders.jar", "java orders.jar"),
        ("java|-cp|a.jar:b.jar|com.shop.Orders|secret", "java Orders"),
        ("java|--add-opens=a/b=c|Orders", "java Orders"),
        (
            "java|@options|--module=shop/com.shop.Orders|secret",
            "java Orders",
        ),
        ("java|Orders.java", "java Orders.java"),
        ("java|@options|my.Secret", "java"),
        ("java|-jar|@options|secret", "java"),
        ("java|--new|secret|Main", "java"),
        ("java|key=secret", "java"),
        (
            "python3.11|-X|dev|-u|/srv/app.py|secret",
            "python3.11 app.py",
        ),
        ("python|-Xdev|app.py", "python app.py"),
        ("python|-m|streamlit|run", "python streamlit"),
        ("python3|-msrv|--password|secret", "python3 srv"),
        ("python|-uc|login('secret')", "python"),
        ("python|-|secret", "python"),
        ("node|--require|tracer|app.js", "node app.js"),
        ("node|--env-file|a.env|app.js", "node app.js"),
        (
            "node|--env-file=a.env|--inspect|--max-old-space-size=9|app.js",
            "node app.js",
        ),
        ("node|--eval=1|secret", "node"),
        ("node|--new|secret", "node"),
        ("node|https://host/secret", "node"),
        ("node /srv/app.js", "node app.js"),
        ("node secret", "node"),
        ("perl|-le|secret", "perl"),
        ("php|--define|k=secret|app.php", "php app.php"),
        ("php|--file=app.php|secret", "php"),
        ("fish|--command|run secret", "fish"),
        ("bash|-euo|pipefail|./start.sh|secret", "bash start.sh"),
        ("bash|-oe|secret|./start.sh", "bash"),
        ("-bash|-lc|PASS=secret run", "bash"),
        ("sh|-s|secret", "sh"),
        ("mysql|-psecret", "mysql"),
        ("/bin/sh|-|/etc/init.d/orders|start", "sh orders"),
        ("python3.13t|app.py", "python3.13t app.py"),
        (
            "/usr/libexec/platform-python|app.py",
            "platform-python app.py",
        ),
        ("node2vec|secret", "node2vec"),
        ("bun|--hot|run|run|secret", "bun run"),
        ("deno|run|-A|--allow-net=:80|app.ts|secret", "deno app.ts"),
        ("dotnet|exec|Orders.dll|secret", "dotnet Orders.dll"),
        (
            "[celeryd: celery@host:MainProcess] -active- (secret)",
            "celeryd",
        ),
        ("nginx: master process nginx -g secret", "nginx"),
    ] {
        assert_eq!(command(line).short_name(), name, "{line}");
    }
}

#[test]
fn the_value_of_an_option_is_never_in_the_short_name() {
    let mut named = 0;
    for line in lines_with_a_secret(20_000) {
        let command = command_of("", &line);
        assert!(!command.short_name().contains("SECRET"), "{command:?}");
        named += usize::from(command.script_name().is_some());
    }
    assert!(named > 1000, "only {named} lines had a script");
}

#[test]
fn a_title_that_is_no_plain_word_gives_way_to_the_executable() {
    for title in [
        "db://user:secret@host/orders",
        "https://host/secret",
        "/bin/app token=a/secret",
        "\x1b[2J",
    ] {
        let command = command_of("/bin/app", title);
        assert_eq!(command.short_name(), "app");
    }
    let unreadable = Command::parse(None, "db://u:secret@h", b"db://u:secret@h");
    assert_eq!(unreadable.short_name(), "?");
}

#[test]
fn names_are_escaped_and_short() {
    let name = command("java|-jar|a\x1b[2J\n\u{9b}\u{202e}é.jar").short_name();
    assert_eq!(name, r"java a\u{1b}[2J\n\u{9b}\u{202e}é.jar");
    let long = command(&format!("java|-jar|{}", "x".repeat(500)));
    assert_eq!(long.short_name().len(), 300);
}

#[test]
fn an_empty_argument_is_an_argument() {
    let command = Command::parse(None, "java", b"java\0-cp\0\0Main\0");
    assert_eq!(command.short_name(), "java Main");
}

#[test]
fn a_copy_differs_in_its_version_at_most() {
    for (one, other, is_copy) in [
        (
            "java|-jar|orders-1.9.jar",
            "java|-jar|orders-1.10-SNAPSHOT.jar",
            true,
        ),
        ("python3.11|app.py", "python3.12|app.py", true),
        ("app|--old", "app|--new|x", true),
        ("python|-c|serve()", "python|-c|serve()", true),
        ("python|-c|serve()", "python|-c|report()", false),
        ("java|-jar|orders-1.jar", "java|-jar|batch-1.jar", false),
    ] {
        assert_eq!(
            command(one).is_copy_of(&command(other)),
            is_copy,
            "{one} {other}"
        );
    }
}

#[test]
fn each_language_steps_over_its_own_options_and_stops_at_inline_code() {
    for (program, options, inline) in [
        ("bash", "--norc|--rcfile|x|-e", "-c"),
        (
            "fish",
            "-l|--no-config|-C|x|--init-command|x",
            "-c --command",
        ),
        ("python", "-u|-W|x", "-c"),
        ("node", "-r|x", "-e --eval"),
        ("ruby", "-w|--yjit|-I|x", "-e"),
        ("perl", "-w|-I|x", "-e"),
        ("php", "-n|-d|x|-f", "-r --run"),
    ] {
        let known = command(&format!("{program}|{options}|/srv/app|y"));
        assert_eq!(
            (known.script_name(), known.script_file()),
            (Some("app"), Some("/srv/app")),
            "{program}"
        );
        assert_eq!(known.kind == Kind::Shell, program.ends_with("sh"));
        for option in inline.split(' ') {
            assert_eq!(
                command(&format!("{program}|{option}|code")).names().count(),
                0,
                "{program} {option}"
            );
        }
    }
}

#[test]
fn the_executable_counts_for_more_than_the_name_that_it_was_started_by() {
    let started = |executable: &str, name: &str| command_of(executable, &format!("{name}|Main"));
    assert!(!started("/r1/app", "app").same_executable(&started("/r2/app", "app")));
    assert!(started("/r1/app", "master").same_executable(&started("/r1/app", "worker")));
    assert_eq!(
        started("/lib/systemd", "/sbin/init").executable_name(),
        Some("systemd")
    );
    assert!(Command::parse(None, "app", b"app").same_executable(&started("/r1/app", "app")));
    assert_eq!(started("/jdk/java", "orders").short_name(), "java Main");
    assert_eq!(command("app|a").what_runs(), command("app|b").what_runs());
}
