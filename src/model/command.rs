//! What a command line says: which program runs, and under what short name.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::interpreters::Language;
use super::java;
use super::script::{Form, Kind, Script, operands};
use super::text::{excerpt, file_name};

const JAVA: &str = "java";
/// The names of Commons Daemon's launcher, which mixes its own options with the JVM's.
const JSVC: &[&str] = &["jsvc", "jsvc.exec"];
/// The name of a program that has no plain one.
const UNKNOWN: &str = "?";
/// Room for any file name, so that what is shown can be given to `--name`.
const MAX_NAME_WIDTH: usize = 300;
/// In a rewritten title, only a word with one of these endings is certainly a script.
const SCRIPT_ENDINGS: &[&str] = &[
    ".jar", ".war", ".js", ".mjs", ".cjs", ".ts", ".py", ".dll", ".rb", ".pl", ".php", ".sh",
];

/// A process's command line, with what gstop has made of it.
#[derive(Debug)]
pub struct Command {
    /// Unreadable for another user's process.
    pub executable: Option<PathBuf>,
    /// The start of its file name, as the kernel keeps it. Anyone may read that.
    kernel_name: String,
    /// The words with a NUL between them, and a rewritten title split up. They may hold secrets.
    line: String,
    pub(super) has_title: bool,
    /// Whether a first word with spaces has arguments after it.
    may_have_label: bool,
    /// The name that it was started by, or else that of its executable.
    pub program: String,
    pub kind: Kind,
    script: Option<Script>,
    /// How many of the last words may each be the script, where an unknown option hides which.
    unclear_words: usize,
    /// Whether it has loaded a JVM, as the launchers of jpackage and jsvc do.
    pub embeds_jvm: bool,
}

impl Command {
    /// Reads arguments with a NUL after each.
    pub fn parse(executable: Option<PathBuf>, kernel_name: &str, command_line: &[u8]) -> Self {
        let text = command_line.to_str_lossy();
        let text = text.trim_end_matches('\0');
        let text = without_busybox(text);
        let (first, rest) = text.split_at(text.find('\0').unwrap_or(text.len()));
        let may_have_label = is_title(first) && !rest.is_empty();
        let is_java = executable
            .as_ref()
            .map_or(kernel_name == JAVA, |path| path.ends_with(JAVA));
        // A JVM rewrites no title, so such a first word is a label, as `daemon --name` gives.
        let has_title = is_title(first) && !(is_java && may_have_label);
        let line = match (has_title, may_have_label) {
            (true, _) => Vec::from_iter(first.split_ascii_whitespace()).join("\0") + rest,
            (_, true) => first.split(' ').next().unwrap_or(first).to_owned() + rest,
            _ => text.to_owned(),
        };
        let mut command = Self {
            program: program_name(executable.as_deref(), kernel_name, line.split('\0').next()),
            executable,
            kernel_name: kernel_name.to_owned(),
            line,
            has_title,
            may_have_label,
            kind: Kind::Native,
            script: None,
            unclear_words: 0,
            embeds_jvm: false,
        };
        command.find_script();
        command
    }

    /// Whether the command passes `test` with any executable that it may have.
    ///
    /// A scan reads only the command line at first, and any name may stand for a JVM.
    pub fn could_pass(mut self, test: impl Fn(&Self) -> bool) -> bool {
        if self.program == UNKNOWN || self.may_have_label || test(&self) {
            return true;
        }
        // Only its arguments mean something else to a JVM.
        if self.kind == Kind::Jvm || self.words().nth(1).is_none() {
            return false;
        }
        self.embeds_jvm = true;
        if test(&self) {
            return true;
        }
        JAVA.clone_into(&mut self.program);
        self.find_script();
        test(&self)
    }

    fn find_script(&mut self) {
        let (kind, script) = match Language::of(&self.program) {
            Some(language) => (language.kind, language.script(&self.arguments())),
            None if self.program == JAVA => (Kind::Jvm, java::main_script(&self.arguments())),
            None => (Kind::Native, Err(0)),
        };
        self.kind = kind;
        self.unclear_words = script.as_ref().err().copied().unwrap_or(0);
        self.script = script.ok().filter(|script| !script.text.contains("://"));
        if let Some(script) = self.script.as_mut().filter(|_| self.has_title) {
            script.is_certain &= SCRIPT_ENDINGS.iter().any(|end| script.text.ends_with(end));
        }
    }

    /// The program's own word, and then its arguments.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.line.split_terminator('\0')
    }

    /// The words after the program's own.
    pub fn arguments(&self) -> Vec<&str> {
        self.words().skip(1).collect()
    }

    /// Whether it is given a script, or code by `-c`.
    pub fn is_given_code(&self) -> bool {
        let is_inline = |word: &str| {
            word.strip_prefix('-')
                .is_some_and(|letters| !letters.starts_with('-') && letters.contains('c'))
        };
        self.has_script() || self.words().skip(1).any(is_inline)
    }

    /// Whether it is `java`, or another program with a JVM inside.
    pub fn runs_jvm(&self) -> bool {
        self.kind == Kind::Jvm || self.embeds_jvm
    }

    /// Whether it is a JVM that its first word gives away, which is all that a scan reads at first.
    pub fn is_started_as_java(&self) -> bool {
        self.words().next().map(file_name) == Some(JAVA)
            || (self.may_have_label && self.kind == Kind::Jvm)
    }

    /// The arguments that a JVM takes for itself; the rest are the application's.
    pub fn jvm_options(&self) -> Vec<&str> {
        match self.kind {
            Kind::Jvm => java::options(&self.arguments()).to_vec(),
            _ if JSVC.contains(&self.program.as_str()) => self.arguments(),
            _ => Vec::new(),
        }
    }

    /// Whether it runs a script, a module, a jar or a class.
    pub fn has_script(&self) -> bool {
        self.script.is_some()
    }

    /// The path of the script or jar, as the command line has it, if it certainly is one.
    pub fn script_file(&self) -> Option<&str> {
        let script = self.script.as_ref()?;
        (script.form == Form::File && script.is_certain).then_some(&script.text)
    }

    /// The name of the script, jar or main class, if it certainly is one.
    pub fn script_name(&self) -> Option<&str> {
        self.script
            .as_ref()
            .filter(|script| script.is_certain)
            .map(Script::name)
    }

    /// The arguments that may be its script or jar, or else the value of an unknown option.
    pub fn possible_scripts(&self) -> impl Iterator<Item = &str> {
        self.line.rsplit('\0').take(self.unclear_words)
    }

    /// The one of its names by which gstop would pick it.
    pub fn own_name(&self) -> &str {
        self.script_name().unwrap_or(&self.program)
    }

    /// The names that `--name` may give. An interpreter's own is not among them.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let script = self.script.as_ref();
        let class = script
            .filter(|script| script.form == Form::Class)
            .map(|class| class.text.as_str());
        let started_as = self.words().next().and_then(plain_name);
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

    /// The name of the executable's file or, if that is hidden, the kernel's name for the process.
    pub fn executable_name(&self) -> Option<&str> {
        match &self.executable {
            Some(path) => path.file_name()?.to_str(),
            None => plain_name(&self.kernel_name),
        }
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
            None => operands(&self.arguments()).map(file_name).collect(),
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

/// `busybox sh start.sh` is `sh start.sh`.
fn without_busybox(line: &str) -> &str {
    match line.split_once('\0') {
        Some((first, rest))
            if file_name(first) == "busybox"
                && rest.split('\0').next().and_then(Language::of).is_some() =>
        {
            rest
        }
        _ => line,
    }
}

/// An `argv[0]` with spaces is a rewritten title, unless it is a path such as `/opt/my jdk/java`.
fn is_title(first: &str) -> bool {
    let is_path = first.starts_with(['/', '.']) && !first.contains(" --") && !first.contains(" -D");
    first.contains(' ') && !is_path
}

fn program_name(executable: Option<&Path>, kernel_name: &str, first: Option<&str>) -> String {
    let file = match executable.and_then(Path::to_str) {
        Some(path) => file_name(path),
        // A program may set the kernel's name from its title.
        None => kernel_name
            .split(' ')
            .next()
            .and_then(plain_name)
            .unwrap_or(UNKNOWN),
    };
    match first.and_then(plain_name) {
        Some(name) if file != JAVA => name.to_owned(),
        _ => file.to_owned(),
    }
}

/// The name in a path, without a login shell's dash or a title's brackets and colon, if it is a plain word.
fn plain_name(path: &str) -> Option<&str> {
    let path = path
        .trim_start_matches(['[', '('])
        .trim_end_matches([':', ']', ')']);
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
