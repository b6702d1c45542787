//! Which port a process declares, by Spring Boot's own precedence.

use crate::model::command::{Command, Kind};

const KEY: &[u8] = b"server.port";
pub const PORT_VARIABLE: &str = "SERVER_PORT";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Argument,
    Property,
    /// Counts only while the process listens on the port, since children inherit variables.
    Environment,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claim {
    pub port: u16,
    pub source: Source,
}

/// The first source that is present decides, even if its value (`0`, `${PORT}`) names no port.
pub fn claim(command: &Command, variable: Option<&str>) -> Option<Claim> {
    let (value, source) = (argument(command).map(|value| (value, Source::Argument)))
        .or_else(|| property(command).map(|value| (value, Source::Property)))
        .or_else(|| variable.map(|value| (value, Source::Environment)))?;
    Some(Claim {
        port: number(value)?,
        source,
    })
}

fn argument(command: &Command) -> Option<&str> {
    let is_flag = |name: &str| -> bool { name.eq_ignore_ascii_case("--server.port") };
    let arguments: &[String] = command.arguments();
    arguments
        .iter()
        .enumerate()
        .rev()
        .find_map(|(index, argument)| {
            match argument.split_once('=') {
                Some((name, value)) => is_flag(name).then_some(value),
                // Streamlit takes the value after a space; Spring does not.
                None if is_flag(argument) && command.kind != Kind::Jvm => {
                    arguments.get(index + 1).map(String::as_str)
                }
                None => None,
            }
        })
}

fn property(command: &Command) -> Option<&str> {
    let options: &[String] = if command.kind == Kind::Jvm {
        command.jvm_options()
    } else {
        &[]
    };
    options
        .iter()
        .rev()
        .find_map(|option| option.strip_prefix("-Dserver.port="))
}

/// Reads a number as Spring does: `08080`, `+8080` and `0x1F90` are all 8080.
fn number(text: &str) -> Option<u16> {
    let text = text.trim_ascii();
    let hex = ["0x", "0X", "#"]
        .iter()
        .find_map(|prefix| text.strip_prefix(prefix));
    u16::from_str_radix(hex.unwrap_or(text), if hex.is_some() { 16 } else { 10 })
        .ok()
        .filter(|&port| port != 0)
}

/// Every port that a raw command line could declare. This cheap test picks the processes worth describing.
pub fn mentions(command_line: &[u8]) -> impl Iterator<Item = u16> {
    let keys = command_line
        .windows(KEY.len())
        .enumerate()
        .filter(|(_, window)| window.eq_ignore_ascii_case(KEY));
    keys.filter_map(|(start, _)| {
        let is_part = |byte: &u8| -> bool { byte.is_ascii_alphanumeric() || b"+#".contains(byte) };
        let mut values = command_line[start + KEY.len()..].split(|byte| !is_part(byte));
        number(str::from_utf8(values.find(|value| !value.is_empty())?).ok()?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{command, noise};

    fn port(line: &str) -> Option<u16> {
        claim(&command(line), None).map(|claim| claim.port)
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
            "java|-jar|-Dserver.port=8080|a.jar",
            "java|-cp|lib|--add-opens|a/b=c|@options|-Dserver.port=8080|Main",
            "/opt/my jdk/bin/java|-Dserver.port=8080|Main",
            "python|streamlit|run|--server.port|8080",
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
            "java|-jar|a.jar|--management.server.port=8080",
            "java|-jar|a.jar|-Dserver.port=8080",
            "java|-m|shop/Main|-Dserver.port=8080",
            "java|-Dserver.port=8080|-jar|a.jar|--server.port=0",
            "java|-jar|a.jar|--server.port=73616",
            "java|Maven|-Dspring-boot.run.arguments=--server.port=8080",
            "mvn|-Dserver.port=8080",
            "sh|-c|java --server.port=8080",
            "app|--server.port=8080 --debug",
            "app|--server.port",
        ] {
            assert_eq!(port(line), None, "{line}");
        }
    }

    #[test]
    fn the_variable_comes_last() {
        let claimed =
            |line| claim(&command(line), Some("7")).map(|claim| (claim.port, claim.source));
        assert_eq!(claimed("app"), Some((7, Source::Environment)));
        assert_eq!(
            claimed("java|-Dserver.port=8|Main"),
            Some((8, Source::Property))
        );
        assert_eq!(claimed("app|--server.port=9"), Some((9, Source::Argument)));
    }

    #[test]
    fn on_any_bytes_the_thin_test_finds_every_claim_and_the_name_is_printable() {
        let pieces = [
            "\0",
            "\0",
            " ",
            "java\0",
            "sh\0",
            "python\0",
            "-o",
            "-",
            "\0-cp\0",
            "\0-Dserver.port=",
            "\0--SERVER.port",
            "\0--server.port=",
            "80\0",
            "80",
            "0x",
            "+",
            "\r",
            "é",
        ];
        let mut claims = 0;
        for seed in 0..20_000 {
            let bytes = noise(seed, &pieces);
            let words = String::from_utf8_lossy(&bytes)
                .split('\0')
                .map(str::to_owned)
                .collect();
            let command = Command::new(None, "app", words);
            assert!(
                !command.short_name().contains(char::is_control),
                "{command:?}"
            );
            if let Some(claim) = claim(&command, None) {
                assert!(
                    mentions(&bytes).any(|port| port == claim.port),
                    "{command:?}"
                );
                claims += 1;
            }
        }
        assert!(claims > 100, "only {claims} inputs declared a port");
    }
}
