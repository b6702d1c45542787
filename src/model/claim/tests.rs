use super::*;
use crate::testing::{command, environment, noise};

fn port(line: &str) -> Option<u16> {
    command_claim(line, "").map(|claim| claim.port)
}

fn command_claim(line: &str, variables: &str) -> Option<Claim> {
    Claim::of(&command(line), &environment(variables))
}

#[test]
fn spellings_that_declare_8080() {
    for line in [
        "java|-jar|a.jar|--server.port=8080",
        "java|-jar|a.jar|--Server.Port=08080",
        "java|-jar|a.jar|--server.port=+8080",
        "java|-jar|a.jar|--server.port=0x1F90",
        "java|-jar|a.jar|--server.port=8080\r",
        "java|-jar|a.jar|--server.port=1|--server.port=8080",
        "java|-Dserver.port=1|-jar|a.jar|--server.port=8080",
        "java|-Dserver.port=1|-Dserver.port=8080|-jar|a.jar",
        "java|-jar|-Dserver.PORT=8080|a.jar",
        "java|-cp|lib|--add-opens|a/b=c|@options|-Dserver.port=8080|Main",
        "/opt/my jdk/bin/java|-Dserver.port=8080|Main",
        "python|streamlit|run|--server.port|8080",
        "perl|-e|sleep|--|--server.port=8080",
        "jsvc.exec|-user|shop|-Dserver.port=8080|Main",
        "orders: master --server.port=8080",
        "/usr/bin/java -Dserver.port=8080 -jar a.jar",
    ] {
        assert_eq!(port(line), Some(8080), "{line}");
    }
}

#[test]
fn spellings_that_declare_nothing() {
    for line in [
        "java|-jar|a.jar|--server.port|8080",
        "java|-jar|a.jar|--server-port=8080",
        "java|-jar|a.jar|--server.ports=8080",
        "java|-jar|a.jar|--management.server.port=8080",
        "java|-jar|a.jar|-Dserver.port=8080",
        "java|-DSERVER_PORT=8080|-jar|a.jar",
        "java|-m|shop/Main|-Dserver.port=8080",
        "java|--module=shop/Main|-Dserver.port=8080",
        "java|-Dserver.port=8080|-jar|a.jar|--server.port=0",
        "java|-jar|a.jar|--server.port=73616",
        "java|Maven|-Dspring-boot.run.arguments=--server.port=8080",
        "mvn|-Dserver.port=8080",
        "sh|-c|java --server.port=8080",
        "app|--server.port=8080 --debug",
        "app|--server.ports|8080",
        "app|--server.port",
        "java|-jar|a.jar|--|--server.port=8080",
    ] {
        assert_eq!(port(line), None, "{line}");
    }
}

#[test]
fn each_source_beats_those_after_it() {
    let variables = [
        "",
        r#"SPRING_APPLICATION_JSON={"server":{"port":2}}"#,
        "_JAVA_OPTIONS=-Xmx1g -Dserver.port=3",
        "",
        "JDK_JAVA_OPTIONS='-Dserver.port=5'",
        "JAVA_TOOL_OPTIONS=-Dserver.port=6",
        "SERVER_PORT=7",
    ];
    for first in 1..=7 {
        let option = if first <= 4 { "-Dserver.port=4" } else { "-Dx" };
        let argument = if first == 1 { "--server.port=1" } else { "" };
        let claim = command_claim(
            &format!("java|{option}|Main|{argument}"),
            &variables[first - 1..].join("|"),
        )
        .unwrap();
        assert_eq!(usize::from(claim.port), first);
        assert_eq!(claim.source.declares(), first == 1 || first == 4);
    }
}

#[test]
fn spellings_that_hint_at_8080() {
    for variables in [
        "server_port=8080",
        "server.port=8080",
        r#"SPRING_APPLICATION_JSON={"server.port":"8080"}"#,
        r#"SPRING_APPLICATION_JSON={"Server": {"port": 8080}}"#,
        r#"SPRING_APPLICATION_JSON={"other":1}|SERVER_PORT=8080"#,
        r#"SPRING_APPLICATION_JSON={"server":{"port":null}}|SERVER_PORT=8080"#,
        "SPRING_APPLICATION_JSON={|MY_SERVER_PORT=1|SERVER_PORT=8080",
    ] {
        let hint = Claim {
            port: 8080,
            source: Source::Environment,
        };
        assert_eq!(command_claim("app", variables), Some(hint), "{variables}");
    }

    let overridden = r#"java|-Dserver.port=1|-Dspring.application.json={"server.port":8080}|Main"#;
    assert_eq!(port(overridden), Some(8080));
}

#[test]
fn a_build_tool_carries_the_port_inside_an_argument() {
    for (argument, carries) in [
        ("-Dspring-boot.run.arguments=--server.port=8080", true),
        ("--args=--debug --server.port=8080 --x", true),
        ("--args=--server.port=80800", false),
        ("--management.server.port=8080", false),
    ] {
        assert_eq!(
            carried_ports(&command(&format!("java|Tool|{argument}"))).any(|port| port == 8080),
            carries,
            "{argument}"
        );
    }
}

#[test]
fn on_any_bytes_the_command_line_alone_shows_every_claim_and_the_name_is_printable() {
    let pieces = "\0|\0| |java\0|sh\0|python\0|-o|-|\0--\0|\0-cp\0|\0-Dserver.port=|\0--SERVER.port|\0--server.port=|80\0|80|0x|+|\r|é";
    let pieces = pieces.split('|').collect::<Vec<_>>();
    let claim = |command: &Command| Claim::of(command, &Environment::default());
    let mut claims = 0;
    for seed in 0..20_000 {
        let bytes = noise(seed, &pieces);
        let executable = ["/bin/app", "/bin/java", "/bin/sh"][seed as usize % 3];
        let mut command = Command::parse(Some(executable.into()), "app", &bytes);
        command.embeds_jvm = seed % 5 == 0;
        assert!(
            !command.short_name().contains(char::is_control),
            "{command:?}"
        );
        if let Some(real) = claim(&command) {
            let prefilter = Command::parse(None, "", &bytes);
            assert!(
                prefilter.could_pass(|guess| claim(guess) == Some(real)),
                "{command:?}"
            );
            claims += 1;
        }
    }
    assert!(claims > 100, "only {claims} inputs declared a port");
}
