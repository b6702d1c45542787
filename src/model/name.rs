//! The name of a program, as `--name` takes it.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Error, bail, ensure};
use wildmatch::WildMatchPattern;

use super::text::{excerpt, file_name, printable};
use super::{Command, Kind, Place, Process};

/// The longest file name that Linux allows, and ample for a class.
const MAX_LENGTH: usize = 255;
const MAX_PATH_LENGTH: usize = 4096;
const MAX_SHOWN: usize = 60;
const EXAMPLE: &str = "like --name orders.jar, --name OrdersApplication or --name app.js";

/// No argument holds a NUL, so this has no wildcard for a single character.
type Pattern = WildMatchPattern<'*', '\0'>;

/// A whole name, in which `*` stands for any text, perhaps in a folder.
#[derive(Clone, Debug)]
pub struct Name {
    text: String,
    pattern: Pattern,
    /// The text that a near miss has in it: in lower case, and without a `*` or a version.
    stem: String,
    /// For a path: its folder, and the file that it leads to.
    places: Option<(Place, Place)>,
}

impl Name {
    /// The name of a listener's jar, class or script, if that would make it match a port.
    pub fn of_undeclared(process: &Process) -> Option<Self> {
        let name = process.command.script_name()?.parse().ok();
        name.filter(|_| process.declared_port().is_none())
    }

    /// The path that was given, if there is a folder in it.
    pub fn path(&self) -> Option<&Path> {
        self.text.contains('/').then(|| Path::new(&self.text))
    }

    /// Says where the path is.
    pub fn locate(&mut self, folder: Place, file: Place) {
        self.places = Some((folder, file));
    }

    /// The folder of the path.
    pub fn folder(&self) -> Option<&Place> {
        self.places.as_ref().map(|(folder, _)| folder)
    }

    /// The argument with this name that may be the command's script, where an option hides which is.
    pub fn possible_script<'a>(&self, command: &'a Command) -> Option<&'a str> {
        command
            .possible_scripts()
            .find(|word| self.matches(file_name(word)))
    }

    /// If the command runs another version of this name, a pattern for its versions.
    pub fn for_any_version(&self, command: &Command) -> Option<String> {
        let (own, given) = (command.own_name(), file_name(&self.text));
        let (start, end) = without_version(own);
        let dash = if own[start.len()..].starts_with('-') {
            "-"
        } else {
            ""
        };
        (own != given && (start, end) == without_version(given))
            .then(|| format!("{start}{dash}*{end}"))
    }

    /// Whether the command runs a program of this name, in whichever folder.
    pub fn fits(&self, command: &Command) -> bool {
        command.names().any(|name| self.matches(name))
    }

    /// Whether the process has the name and, for a path, runs from there.
    ///
    /// A link and its target are one program, but two links to one file are two installs.
    pub fn picks(&self, process: &Process) -> bool {
        let Some((folder, file)) = &self.places else {
            return self.fits(&process.command);
        };
        let is_given = |path: &Path| {
            self.matches(file_name(&path.to_string_lossy()))
                && path.parent().is_some_and(|parent| folder.is_at(parent))
        };
        let own_folder = process.folder.as_ref();
        let runs_target = file.resolved.get().is_some_and(|target| {
            process.command.names().any(|name| target.ends_with(name))
                && own_folder
                    .zip(target.parent())
                    .is_some_and(|(own, parent)| own.is_at(parent))
        });
        (self.fits(&process.command) && own_folder.is_some_and(|own| own.is(folder)))
            || process.file.iter().flat_map(Place::paths).any(is_given)
            || runs_target
    }

    /// Whether the command may be picked once its links are resolved, or be a near miss.
    pub fn concerns(&self, command: &Command) -> bool {
        let may_be_linked = self.places.as_ref().is_some_and(|(_, file)| {
            let is_executable =
                |name| self.matches(name) || file.paths().any(|path| path.ends_with(name));
            command.has_script() || command.executable_name().is_some_and(is_executable)
        });
        may_be_linked || self.resembles(command) || self.possible_script(command).is_some()
    }

    /// Whether one of the command's names is this one, another version of it, or has its text.
    pub fn resembles(&self, command: &Command) -> bool {
        command
            .names()
            .any(|name| self.matches(name) || name.to_lowercase().contains(&self.stem))
            || self.for_any_version(command).is_some()
    }

    fn matches(&self, name: &str) -> bool {
        // gstop shows a control code as an escape, and takes it back so.
        self.pattern.matches(name)
            || (self.text.contains('\\') && self.pattern.matches(&printable(name)))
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
        let text = without_interpreter(text.trim())?;
        let (shown, name) = (excerpt(text, MAX_SHOWN), file_name(text));
        ensure!(!text.is_empty(), "the name is empty; is a variable unset?");
        ensure!(
            name.len() <= MAX_LENGTH && text.len() <= MAX_PATH_LENGTH,
            "'{shown}' is too long for a name; write it {EXAMPLE}"
        );
        ensure!(
            !text.ends_with('/') && !matches!(name, "." | ".."),
            "'{shown}' is a folder; write it like --name orders.jar --dir /srv/orders"
        );
        ensure!(
            !name.starts_with('*') && !text[..text.len() - name.len()].contains('*'),
            "a name cannot start with *, nor its folder have one; write it like --name 'orders-*.jar'"
        );
        ensure!(
            Command::parse(None, "", name.as_bytes()).kind == Kind::Native,
            "'{shown}' runs many programs; give the jar, class or script, {EXAMPLE}"
        );
        let start = name.split('*').next().unwrap_or(name);
        let stem = start.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c));
        Ok(Self {
            text: text.to_owned(),
            pattern: Pattern::new(name),
            stem: if stem.is_empty() { start } else { stem }.to_lowercase(),
            places: None,
        })
    }
}

/// `orders` and `.jar`, for `orders-1.0.1.jar` as for `orders.jar`.
fn without_version(name: &str) -> (&str, &str) {
    let (stem, ending) = name.split_at(name.rfind('.').unwrap_or(name.len()));
    let mut dashes = stem.match_indices('-').map(|(index, _)| index);
    let version = dashes.find(|index| stem[index + 1..].starts_with(|c: char| c.is_ascii_digit()));
    (&stem[..version.unwrap_or(stem.len())], ending)
}

/// Takes `java orders.jar`, as gstop shows it, for `orders.jar`, and refuses a whole command line.
fn without_interpreter(text: &str) -> Result<&str, Error> {
    let line = Vec::from_iter(text.split_whitespace()).join("\0");
    let command = Command::parse(None, "", line.as_bytes());
    match text
        .split_once(' ')
        .filter(|_| command.kind != Kind::Native)
    {
        Some(_) if text.contains(" -") => bail!(
            "'{}' is a command line; write {}",
            excerpt(text, MAX_SHOWN),
            command
                .script_name()
                .map_or(format!("it {EXAMPLE}"), |script| format!(
                    "--name {}",
                    excerpt(script, MAX_SHOWN)
                ))
        ),
        Some((interpreter, script)) if !interpreter.contains('/') => Ok(script.trim_start()),
        _ => Ok(text),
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
            ("java my app.war", "java|-jar|my app.war", true),
            ("/opt/java apps/a.jar", "java|-jar|a.jar", true),
            (r"a\nb.jar", "java|-jar|a\nb.jar", true),
            ("app.js", "bun|run|app.js", true),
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
            ("/srv/orders/", "--dir"),
            ("/srv/*/orders.jar", "nor its folder"),
            ("bun", "runs many programs"),
            ("dotnet", "runs many programs"),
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
