//! Which port a process claims, by Spring Boot's own precedence.

use serde_json::Value;

use super::text::strip_prefix_ignoring_case;
use super::{Command, Environment, Kind, Variable};

const PORT_KEY: &str = "server.port";
const JSON_KEY: &str = "spring.application.json";

/// Where a process's port is set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// `--server.port=N`.
    Argument,
    /// `-Dserver.port=N` on a JVM's command line.
    Property,
    /// A variable, or application JSON.
    Environment,
}

impl Source {
    /// Whether the source is evidence by itself. Children inherit variables, so those only hint.
    pub fn declares(self) -> bool {
        self != Self::Environment
    }
}

/// The port that a process is set to use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claim {
    pub port: u16,
    pub source: Source,
}

impl Claim {
    /// The first source that is present decides, even if its value (`0`, `${PORT}`) is no port.
    pub fn of(command: &Command, environment: &Environment) -> Option<Self> {
        let in_order = [
            (Source::Argument, argument(command, PORT_KEY)),
            (Source::Environment, from_json(command, environment)),
            (
                Source::Environment,
                from_options(environment, Variable::JavaOptions),
            ),
            (Source::Property, property(command.jvm_options(), PORT_KEY)),
            (
                Source::Environment,
                from_options(environment, Variable::JdkJavaOptions),
            ),
            (
                Source::Environment,
                from_options(environment, Variable::JavaToolOptions),
            ),
            (
                Source::Environment,
                environment.get(Variable::ServerPort).map(str::to_owned),
            ),
        ];
        let (source, value) = in_order
            .into_iter()
            .find_map(|(source, value)| Some((source, value?)))?;
        Some(Self {
            port: number(&value)?,
            source,
        })
    }
}

/// The value of the last `--key=value`.
fn argument(command: &Command, key: &str) -> Option<String> {
    let arguments = command.arguments();
    arguments
        .iter()
        .enumerate()
        .rev()
        .find_map(|(index, argument)| {
            match strip_prefix_ignoring_case(argument.strip_prefix("--")?, key)? {
                // Streamlit takes the value after a space; Spring does not.
                "" if command.kind != Kind::Jvm => arguments.get(index + 1).cloned(),
                rest => rest.strip_prefix('=').map(str::to_owned),
            }
        })
}

/// The value of the last `-Dkey=value`.
fn property(options: &[String], key: &str) -> Option<String> {
    options.iter().rev().find_map(|option| {
        let rest = strip_prefix_ignoring_case(option.strip_prefix("-D")?, key)?;
        rest.strip_prefix('=').map(str::to_owned)
    })
}

fn from_options(environment: &Environment, variable: Variable) -> Option<String> {
    let options = Vec::from_iter(shlex::Shlex::new(environment.get(variable)?));
    property(&options, PORT_KEY)
}

fn from_json(command: &Command, environment: &Environment) -> Option<String> {
    let text = argument(command, JSON_KEY)
        .or_else(|| property(command.jvm_options(), JSON_KEY))
        .or_else(|| {
            environment
                .get(Variable::ApplicationJson)
                .map(str::to_owned)
        })?;
    let json = serde_json::from_str(&text).ok()?;
    match member(&json, PORT_KEY).or_else(|| member(member(&json, "server")?, "port"))? {
        Value::Null => None,
        Value::String(port) => Some(port.clone()),
        port => Some(port.to_string()),
    }
}

fn member<'a>(object: &'a Value, wanted: &str) -> Option<&'a Value> {
    let mut members = object.as_object()?.iter();
    members
        .find(|(key, _)| key.eq_ignore_ascii_case(wanted))
        .map(|(_, value)| value)
}

/// Reads a number as Spring does: `08080`, `+8080` and `0x1F90` are all 8080.
fn number(text: &str) -> Option<u16> {
    let text = text.trim_ascii();
    let port = match ["0x", "0X", "#"]
        .iter()
        .find_map(|prefix| text.strip_prefix(prefix))
    {
        Some(hex) => u16::from_str_radix(hex, 16),
        None => text.parse(),
    };
    port.ok().filter(|&port| port != 0)
}

/// Whether one of the arguments has `--server.port=N` inside it, as Maven's has for its app.
pub fn is_carried(command: &Command, port: u16) -> bool {
    command.arguments().iter().any(|argument| {
        let mut flags = argument.split("--").skip(1);
        flags.any(|flag| {
            strip_prefix_ignoring_case(flag, "server.port=")
                .and_then(|rest| next_number(rest.as_bytes()))
                == Some(port)
        })
    })
}

/// Every port that a raw command line could declare. A scan sifts the processes by this.
pub fn mentions(command_line: &[u8]) -> impl Iterator<Item = u16> {
    after_each(command_line, PORT_KEY).filter_map(next_number)
}

/// The port that a raw environment hints at, whatever the command line says.
pub fn hinted_port(environment: &[u8]) -> Option<u16> {
    if !may_hint(environment) {
        return None;
    }
    let no_command = Command::new(None, "", Vec::new());
    Some(Claim::of(&no_command, &Environment::parse(environment))?.port)
}

/// Whether a raw environment could hint at a port. This cheap test spares most of them a parse.
fn may_hint(environment: &[u8]) -> bool {
    // In JSON the word may be a key of its own.
    after_each(environment, "server").any(|rest| {
        rest.starts_with(b"\"")
            || rest
                .get(1..5)
                .is_some_and(|word| word.eq_ignore_ascii_case(b"port"))
    })
}

/// What follows each place where a key that starts with `server` stands, in any letter case.
fn after_each<'a>(bytes: &'a [u8], key: &'static str) -> impl Iterator<Item = &'a [u8]> {
    // The search is for the word's rarest letter.
    const BEFORE_V: usize = "ser".len();
    memchr::memchr2_iter(b'v', b'V', bytes).filter_map(move |at| {
        let (word, rest) = bytes[at.checked_sub(BEFORE_V)?..].split_at_checked(key.len())?;
        word.eq_ignore_ascii_case(key.as_bytes()).then_some(rest)
    })
}

fn next_number(bytes: &[u8]) -> Option<u16> {
    let mut words = bytes.split(|byte| !byte.is_ascii_alphanumeric() && !b"+#".contains(byte));
    number(str::from_utf8(words.find(|word| !word.is_empty())?).ok()?)
}

#[cfg(test)]
mod tests;
