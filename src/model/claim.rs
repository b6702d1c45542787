//! Which port a process claims, by Spring Boot's own precedence.

use serde_json::Value;

use super::text::strip_prefix_ignoring_case;
use super::{Command, Environment, Variable};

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
        let options = command.jvm_options();
        let json = argument(command, JSON_KEY)
            .or_else(|| property(&options, JSON_KEY))
            .or_else(|| environment.get(Variable::ApplicationJson));
        let in_variable = |variable| from_options(environment.get(variable)?);
        let given = argument(command, PORT_KEY).map(str::to_owned);
        let as_property = property(&options, PORT_KEY).map(str::to_owned);
        let variable = environment.get(Variable::ServerPort).map(str::to_owned);
        let in_order = [
            (Source::Argument, given),
            (Source::Environment, json.and_then(from_json)),
            (Source::Environment, in_variable(Variable::JavaOptions)),
            (Source::Property, as_property),
            (Source::Environment, in_variable(Variable::JdkJavaOptions)),
            (Source::Environment, in_variable(Variable::JavaToolOptions)),
            (Source::Environment, variable),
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
fn argument<'a>(command: &'a Command, key: &str) -> Option<&'a str> {
    let is_jvm = command.runs_jvm();
    // Spring reads no option after `--`, where npm and Perl begin to pass them on.
    let mut words = command
        .words()
        .skip(1)
        .take_while(|&word| !is_jvm || word != "--");
    let mut value = None;
    while let Some(word) = words.next() {
        let rest = word
            .strip_prefix("--")
            .and_then(|flag| strip_prefix_ignoring_case(flag, key));
        value = match rest {
            // Streamlit takes the value after a space; Spring does not.
            Some("") if !is_jvm => words.next().or(value),
            Some(rest) => rest.strip_prefix('=').or(value),
            None => value,
        };
    }
    value
}

/// The value of the last `-Dkey=value`.
pub fn property<'a>(options: &[&'a str], key: &str) -> Option<&'a str> {
    options.iter().rev().find_map(|option| {
        strip_prefix_ignoring_case(option.strip_prefix("-D")?, key)?.strip_prefix('=')
    })
}

fn from_options(variable: &str) -> Option<String> {
    let words = Vec::from_iter(shlex::Shlex::new(variable));
    let options = Vec::from_iter(words.iter().map(String::as_str));
    property(&options, PORT_KEY).map(str::to_owned)
}

fn from_json(text: &str) -> Option<String> {
    let json = serde_json::from_str(text).ok()?;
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

/// The ports in a `--server.port=N` inside one of a JVM's arguments, as Maven has for its app.
pub fn carried_ports(command: &Command) -> impl Iterator<Item = u16> {
    let arguments = command
        .words()
        .skip(1)
        .take_while(|&word| command.runs_jvm() && word != "--");
    // A class path is long, and has no value to look at.
    let settings = arguments.filter(|argument| argument.contains('='));
    settings
        .flat_map(|setting| setting.split("--").skip(1))
        .filter_map(|flag| {
            let rest = strip_prefix_ignoring_case(flag, "server.port=")?;
            let mut words = rest.split(|c: char| !c.is_ascii_alphanumeric() && !"+#".contains(c));
            number(words.find(|word| !word.is_empty())?)
        })
}

#[cfg(test)]
mod tests;
