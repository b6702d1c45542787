//! What a command line says: which program runs, and under what short name.

use std::path::{Path, PathBuf};

use super::interpreters::Language;
use super::java;
use super::script::{Kind, Script, operands};
use super::text::{excerpt, file_name};

const MAX_NAME_WIDTH: usize = 60;
/// In a rewritten title, only a word with one of these endings is certainly a script.
const SCRIPT_ENDINGS: &[&str] = &[
    ".jar", ".war", ".js", ".mjs", ".cjs", ".ts", ".py", ".rb", ".pl", ".php", ".sh",
];

/// A process's command line, with what gstop has made of it.
#[derive(Debug)]
pub struct Command {
    /// Unreadable for another user's process.
    pub executable: Option<PathBuf>,
    /// The arguments, with a rewritten title split into its words. They may hold secrets.
    pub words: Vec<String>,
    /// The name that it was started by, or else that of its executable.
    pub program: String,
    pub kind: Kind,
    script: Option<Script>,
}

impl Command {
    /// Reads arguments with a NUL after each.
    pub fn parse(executable: Option<PathBuf>, kernel_name: &str, command_line: &[u8]) -> Self {
        let line = String::from_utf8_lossy(command_line);
        let words = line.trim_end_matches('\0').split_terminator('\0');
        Self::new(executable, kernel_name, words.map(str::to_owned).collect())
    }

    /// Works out the program and its script from the arguments.
    pub fn new(executable: Option<PathBuf>, kernel_name: &str, mut words: Vec<String>) -> Self {
        let has_title = words.first().is_some_and(|first| is_title(first));
        if has_title {
            let title = words.remove(0);
            words.splice(0..0, title.split_ascii_whitespace().map(str::to_owned));
        }
        let program = program_name(executable.as_deref(), kernel_name, words.first());
        let arguments = words.get(1..).unwrap_or_default();
        let (kind, script) = match Language::of(&program) {
            Some(language) => (language.kind, language.script(arguments)),
            None if program == "java" => (Kind::Jvm, java::main_script(arguments)),
            None => (Kind::Native, None),
        };
        let script = script
            .filter(|script| !script.text.contains("://"))
            .map(|mut script| {
                script.is_certain &= !has_title
                    || SCRIPT_ENDINGS
                        .iter()
                        .any(|ending| script.text.ends_with(ending));
                script
            });
        Self {
            executable,
            words,
            program,
            kind,
            script,
        }
    }

    /// The words after the program's own.
    pub fn arguments(&self) -> &[String] {
        self.words.get(1..).unwrap_or_default()
    }

    /// Whether any of the arguments is no option.
    pub fn has_operand(&self) -> bool {
        operands(self.arguments()).next().is_some()
    }

    /// The arguments that a JVM takes for itself; the rest are the application's.
    pub fn jvm_options(&self) -> &[String] {
        match self.kind {
            Kind::Jvm => java::options(self.arguments()),
            _ => &[],
        }
    }

    /// The path of the script or jar, as the command line has it.
    pub fn script_path(&self) -> Option<&str> {
        let file = self.script.as_ref().filter(|script| !script.is_class);
        file.map(|script| script.text.as_str())
    }

    /// The name of the script, jar or main class, if it certainly is one.
    pub fn script_name(&self) -> Option<&str> {
        self.script
            .as_ref()
            .filter(|script| script.is_certain)
            .map(Script::name)
    }

    /// The names that `--name` may give. An interpreter's own is not among them.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let script = self.script.as_ref();
        let class = script
            .filter(|script| script.is_class)
            .map(|class| class.text.as_str());
        let started_as = self.words.first().and_then(|first| plain_name(first));
        let own = match self.kind {
            Kind::Native => Some(self.program.as_str()),
            _ => started_as.filter(|&name| name != self.program),
        };
        script.map(Script::name).into_iter().chain(class).chain(own)
    }

    /// Whether the program, or what it runs, has one of these names.
    pub fn is_one_of(&self, names: &[&str]) -> bool {
        names.contains(&self.program.as_str()) || self.names().any(|name| names.contains(&name))
    }

    /// The name of the executable's file.
    pub fn executable_name(&self) -> Option<&str> {
        self.executable.as_deref()?.file_name()?.to_str()
    }

    /// Whether both run one executable, as far as gstop can read that.
    pub fn same_executable(&self, other: &Self) -> bool {
        match (&self.executable, &other.executable) {
            (Some(own), Some(others)) => own == others,
            _ => self.program == other.program,
        }
    }

    /// What tells this program from others on its executable, as `npm-cli.js` from `app.js`.
    pub fn what_runs(&self) -> Vec<&str> {
        match &self.script {
            Some(script) => vec![file_name(&script.text)],
            None if self.kind == Kind::Native => vec![&self.program],
            // Inline code, or a script among words that gstop cannot tell apart.
            None => operands(self.arguments()).map(file_name).collect(),
        }
    }

    /// Whether both have one short name but for version numbers, as two releases of a jar have.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        let name_says_all = self.kind == Kind::Native || self.script_name().is_some();
        without_versions(&self.short_name()) == without_versions(&other.short_name())
            && (name_says_all || self.what_runs() == other.what_runs())
    }

    /// A name that is safe to print: it has no other argument, and no control code.
    pub fn short_name(&self) -> String {
        match self.script_name() {
            Some(script) => excerpt(&format!("{} {script}", self.program), MAX_NAME_WIDTH),
            None => excerpt(&self.program, MAX_NAME_WIDTH),
        }
    }
}

/// An `argv[0]` with spaces is a rewritten title, unless it is a path such as `/opt/my jdk/java`.
fn is_title(first: &str) -> bool {
    let is_path = first.starts_with(['/', '.']) && !first.contains(" --") && !first.contains(" -D");
    first.contains(' ') && !is_path
}

fn program_name(executable: Option<&Path>, kernel_name: &str, first: Option<&String>) -> String {
    let file = match executable.and_then(Path::to_str) {
        Some(path) => file_name(path),
        // A program may set the kernel's name from its title.
        None => kernel_name
            .split(' ')
            .next()
            .and_then(plain_name)
            .unwrap_or("?"),
    };
    match first.and_then(|first| plain_name(first)) {
        Some(name) if file != "java" => name.to_owned(),
        _ => file.to_owned(),
    }
}

/// The name in a path, without a login shell's dash or a title's colon, if it is a plain word.
fn plain_name(path: &str) -> Option<&str> {
    let path = path.trim_end_matches(':');
    let name = file_name(path).trim_start_matches('-');
    let is_plain = name
        .chars()
        .all(|c| c.is_alphanumeric() || "._-+".contains(c));
    (is_plain && !name.is_empty() && !path.contains([' ', '@', '=', ':'])).then_some(name)
}

fn without_versions(name: &str) -> Vec<&str> {
    let words = name.split(|c: char| !c.is_alphabetic());
    words
        .filter(|word| !["", "v", "rc", "RC", "SNAPSHOT", "RELEASE"].contains(word))
        .collect()
}

#[cfg(test)]
mod tests;
