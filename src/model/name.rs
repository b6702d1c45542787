//! The name of a program, as `--name` takes it.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, bail, ensure};
use wildmatch::WildMatchPattern;

use super::text::{excerpt, file_name};
use super::{Command, Kind};

/// The longest file name that Linux allows, and ample for a class.
const MAX_LENGTH: usize = 255;
const MAX_SHOWN: usize = 60;
const EXAMPLE: &str = "like --name orders.jar, --name OrdersApplication or --name app.js";

/// A whole name, in which `*` stands for any text.
#[derive(Clone, Debug)]
pub struct Name {
    text: String,
    /// No argument holds a NUL, so this has no wildcard for a single character.
    pattern: WildMatchPattern<'*', '\0'>,
}

impl Name {
    /// Whether the command runs a program of this name.
    pub fn fits(&self, command: &Command) -> bool {
        command.names().any(|name| self.pattern.matches(name))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let shown = excerpt(text, MAX_SHOWN);
        ensure!(!text.is_empty(), "the name is empty; is a variable unset?");
        ensure!(
            text.len() <= MAX_LENGTH,
            "'{shown}' is too long for a name; write it {EXAMPLE}"
        );
        ensure!(
            !text.starts_with('*'),
            "a name cannot start with *; write it like --name 'orders-*.jar'"
        );

        let line = Vec::from_iter(text.split_whitespace()).join("\0");
        let command = Command::parse(None, "", line.as_bytes());
        if command.kind != Kind::Native {
            match command.names().last() {
                Some(script) => bail!(
                    "'{shown}' is a command line; write --name {}",
                    excerpt(script, MAX_SHOWN)
                ),
                None => {
                    bail!("'{shown}' runs many programs; give the jar, class or script, {EXAMPLE}")
                }
            }
        }
        ensure!(
            !text.contains('/'),
            "'{shown}' is a path; write --name {}",
            excerpt(file_name(text), MAX_SHOWN)
        );
        Ok(Self {
            text: text.to_owned(),
            pattern: WildMatchPattern::new(text),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::command;

    #[test]
    fn a_name_is_the_whole_name_of_what_runs() {
        for (name, line, fits) in [
            ("orders.jar", "java|-Xmx1g|-jar|/srv/orders.jar", true),
            (" orders.jar\r", "java|@options|-jar|orders.jar", true),
            ("my app.war", "java|-jar|my app.war", true),
            ("orders-*.jar", "java|-jar|orders-1.2.jar", true),
            ("Orders", "java|-cp|lib|com.shop.Orders", true),
            ("com.shop.Orders", "java|-m|shop/com.shop.Orders", true),
            ("Orders", "java|@options|com.shop.Orders", true),
            ("app.js", "node|--new-flag|/srv/app.js", true),
            ("uvicorn", "python3|-m|uvicorn|shop:app", true),
            ("gunicorn", "gunicorn: master [shop]", true),
            ("puma", "puma 6.4.0 (tcp://0.0.0.0:9292) [shop]", true),
            ("nginx", "/usr/sbin/nginx|-g|daemon off;", true),
            ("orders.jar", "tail|-f|orders.jar", false),
            ("orders.jar", "java|-cp|orders.jar|Other", false),
            ("orders.jar", "java|-jar|backup.jar|orders.jar", false),
            ("orders.jar", "java|@options|orders.jar", false),
            ("orders.jar", "java|-jar|old-orders.jar", false),
            ("orders", "java|-jar|orders.jar", false),
            ("orders?.jar", "java|-jar|orders2.jar", false),
            ("shop.Orders", "java|com.shop.Orders", false),
            ("app.js", "node|--new-option|app.js|other.js", false),
            ("j*", "java|-jar|orders.jar", false),
        ] {
            let name = name.parse::<Name>().unwrap();
            assert_eq!(name.fits(&command(line)), fits, "{name} {line}");
        }
    }

    #[test]
    fn a_bad_name_is_answered_with_a_good_one() {
        for (name, advice) in [
            ("/srv/orders.jar", "write --name orders.jar"),
            ("java orders.jar", "write --name orders.jar"),
            ("java -jar /srv/orders.jar", "write --name orders.jar"),
            ("java", "runs many programs"),
            ("/usr/bin/python3.11", "runs many programs"),
            ("*.jar", "cannot start with *"),
            (" ", "empty"),
            (&"a".repeat(256), "too long"),
        ] {
            let error = name.parse::<Name>().unwrap_err().to_string();
            assert!(error.contains(advice), "{name}: {error}");
        }
    }
}
