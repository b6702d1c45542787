//! What a command line says: which program runs, and under what short name.

use std::path::{Path, PathBuf};

/// How to find the script among an interpreter's arguments.
struct Language {
    kind: Kind,
    names: &'static [&'static str],
    /// Option letters that bring the code inline, so that no operand is a script.
    inline: &'static str,
    /// Option letters whose value is attached, or is the next argument.
    valued: &'static str,
}

const SHELLS: &[&str] = &[
    "sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh",
];
const LANGUAGES: &[Language] = &[
    Language {
        kind: Kind::Shell,
        names: SHELLS,
        inline: "cs",
        valued: "oO",
    },
    Language {
        kind: Kind::Interpreter,
        names: &["python", "pypy"],
        inline: "c",
        valued: "WX",
    },
    Language {
        kind: Kind::Interpreter,
        names: &["node", "nodejs"],
        inline: "ep",
        valued: "rC",
    },
    Language {
        kind: Kind::Interpreter,
        names: &["ruby", "perl"],
        inline: "eE",
        valued: "IMr",
    },
    Language {
        kind: Kind::Interpreter,
        names: &["php"],
        inline: "r",
        valued: "cdSt",
    },
];

/// Options of the `java` launcher whose value is the next argument.
#[rustfmt::skip]
const JVM_VALUE_OPTIONS: &[&str] = &[
    "-cp", "-classpath", "--class-path", "-p", "--module-path", "--upgrade-module-path", "--add-modules",
    "--limit-modules", "--add-reads", "--add-exports", "--add-opens", "--patch-module", "--enable-native-access",
    "--source",
];
const MAX_NAME_WIDTH: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Jvm,
    Shell,
    Interpreter,
    Other,
}

#[derive(Debug)]
pub struct Command {
    /// Unreadable for another user's process.
    pub executable: Option<PathBuf>,
    /// The arguments, with a rewritten title split into its words. They may hold secrets.
    pub words: Vec<String>,
    pub program: String,
    pub kind: Kind,
    /// The script, module, jar or main class that the program runs.
    pub script: Option<String>,
}

impl Command {
    pub fn new(executable: Option<PathBuf>, kernel_name: &str, mut words: Vec<String>) -> Self {
        if words.first().is_some_and(|first| is_title(first)) {
            let title = words.remove(0);
            words.splice(0..0, title.split_ascii_whitespace().map(str::to_owned));
        }
        let file = executable
            .as_deref()
            .and_then(Path::to_str)
            .map_or(kernel_name, file_name);
        let program = match words.first().and_then(|first| invoked_as(first)) {
            Some(name) if file != "java" => name.to_owned(),
            _ => file.to_owned(),
        };
        let family = program
            .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
            .to_lowercase();
        let arguments: &[String] = words.get(1..).unwrap_or_default();
        let language = LANGUAGES
            .iter()
            .find(|language| language.names.contains(&family.as_str()));
        let (kind, script) = match language {
            Some(language) => (language.kind, script(arguments, language)),
            None if program == "java" => (Kind::Jvm, jvm_main(arguments)),
            None => (Kind::Other, None),
        };
        let script = script.map(str::to_owned);
        Self {
            executable,
            words,
            program,
            kind,
            script,
        }
    }

    pub fn arguments(&self) -> &[String] {
        self.words.get(1..).unwrap_or_default()
    }

    /// The arguments that the JVM takes for itself; the rest are the application's.
    pub fn jvm_options(&self) -> &[String] {
        &self.arguments()[..jvm_option_count(self.arguments())]
    }

    pub fn script_name(&self) -> Option<&str> {
        self.script.as_deref().map(file_name)
    }

    /// Whether the program, or the script that it runs, has one of these names.
    pub fn is_one_of(&self, names: &[&str]) -> bool {
        names.contains(&self.program.as_str())
            || self.script_name().is_some_and(|name| names.contains(&name))
    }

    pub fn same_executable(&self, other: &Self) -> bool {
        match (&self.executable, &other.executable) {
            (Some(own), Some(others)) => own == others,
            _ => self.program == other.program,
        }
    }

    /// `node npm-cli.js` and `node app.js` are two programs on one executable.
    pub fn same_program(&self, other: &Self) -> bool {
        self.same_executable(other) && self.what_runs() == other.what_runs()
    }

    fn what_runs(&self) -> Option<&str> {
        match self.kind {
            _ if self.script.is_some() => self.script_name(),
            // The code itself, as in `sh -c CODE`.
            Kind::Shell | Kind::Interpreter => self
                .arguments()
                .iter()
                .map(String::as_str)
                .find(|argument| !argument.starts_with('-')),
            Kind::Jvm | Kind::Other => Some(&self.program),
        }
    }

    /// A name that is safe to print: no other arguments, which hold passwords, and no control codes.
    pub fn short_name(&self) -> String {
        let name = match self.script_name() {
            Some(script) => format!("{} {script}", self.program),
            None => self.program.clone(),
        };
        console::truncate_str(&printable(&name), MAX_NAME_WIDTH, "...").into_owned()
    }
}

/// Escapes whatever a terminal or a log viewer would act on.
pub fn printable(text: &str) -> String {
    let escape = |c: char| -> String {
        if c.is_ascii_graphic() {
            c.to_string()
        } else {
            c.escape_debug().to_string()
        }
    };
    text.chars().map(escape).collect()
}

fn file_name(path: &str) -> &str {
    path.trim_end_matches('/')
        .rsplit('/')
        .next()
        .unwrap_or(path)
}

/// An `argv[0]` with spaces is a rewritten title, unless it is just a path such as `/opt/my jdk/java`.
fn is_title(first: &str) -> bool {
    let is_path = first.starts_with(['/', '.']) && !first.contains(" --") && !first.contains(" -D");
    first.contains(' ') && !is_path
}

/// The name in `argv[0]`, without a login shell's dash or a title's colon, if it is a plain word.
fn invoked_as(first: &str) -> Option<&str> {
    let name = file_name(first)
        .trim_start_matches('-')
        .trim_end_matches(':');
    let is_plain = name
        .chars()
        .all(|c| c.is_alphanumeric() || "._-+".contains(c));
    (is_plain && !name.is_empty() && !first.contains([' ', '@', '='])).then_some(name)
}

fn jvm_option_count(arguments: &[String]) -> usize {
    let mut count = 0;
    while let Some(argument) = arguments.get(count) {
        if !argument.starts_with(['-', '@']) || argument.starts_with("--module=") {
            break;
        }
        count += if JVM_VALUE_OPTIONS.contains(&argument.as_str()) {
            2
        } else {
            1
        };
    }
    count.min(arguments.len())
}

fn jvm_main(arguments: &[String]) -> Option<&str> {
    let (options, rest) = arguments.split_at(jvm_option_count(arguments));
    let main = rest.first()?;
    if options.iter().any(|option| option == "-jar") || main.ends_with(".java") {
        return Some(main);
    }
    // An @argfile may hold the main class, and then this is one of the application's arguments.
    let is_certain = !options.iter().any(|option| option.starts_with('@'));
    main.rsplit('.').next().filter(|_| is_certain)
}

fn script<'a>(arguments: &'a [String], language: &Language) -> Option<&'a str> {
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        if argument == "-" || argument.starts_with("--eval") || argument.starts_with("--print") {
            return None;
        } else if ["--require", "--import", "--loader", "--rcfile"].contains(&argument) {
            arguments.next();
        } else if !argument.starts_with(['-', '+']) {
            return Some(argument);
        } else if !argument.starts_with("--") {
            let valued_at = argument.find(|c| language.valued.contains(c));
            if argument[..valued_at.unwrap_or(argument.len())]
                .contains(|c| language.inline.contains(c))
            {
                return None;
            }
            if valued_at == Some(argument.len() - 1) {
                arguments.next();
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use crate::testing::command;

    #[test]
    fn short_names_hold_the_script_and_no_other_argument() {
        for (line, name) in [
            (
                "/usr/bin/java|-Dpass=secret|-jar|/srv/orders.jar|secret",
                "java orders.jar",
            ),
            ("java|-jar|-Xmx1g|orders.jar", "java orders.jar"),
            ("java|-cp|a.jar:b.jar|com.shop.Orders|secret", "java Orders"),
            ("java|--module=shop/com.shop.Orders|secret", "java Orders"),
            ("java|@options|secret", "java"),
            (
                "python3.11|-X|dev|-u|/srv/app.py|secret",
                "python3.11 app.py",
            ),
            ("python|-m|streamlit|run", "python streamlit"),
            ("python|-uc|login('secret')", "python"),
            ("python|-|secret", "python"),
            ("node|--require|tracer|app.js", "node app.js"),
            ("node|--eval=1|secret", "node"),
            ("perl|-le|secret", "perl"),
            ("bash|-euo|pipefail|./start.sh|secret", "bash start.sh"),
            ("-bash|-lc|PASS=secret run", "bash"),
            ("sh|-s|secret", "sh"),
            ("mysql|-psecret", "mysql"),
            ("nginx: master process nginx -g secret", "nginx"),
        ] {
            assert_eq!(command(line).short_name(), name, "{line}");
        }
    }

    #[test]
    fn a_title_that_is_no_plain_word_gives_way_to_the_executable() {
        for title in [
            "db://user:secret@host/orders",
            "/bin/app token=a/secret",
            "\x1b[2J",
        ] {
            let command = super::Command::new(Some("/bin/app".into()), "app", vec![title.into()]);
            assert_eq!(command.short_name(), "app");
        }
    }

    #[test]
    fn names_are_escaped_and_short() {
        let name = command("java|-jar|a\x1b[2J\n\u{9b}\u{202e}é.jar").short_name();
        assert_eq!(name, r"java a\u{1b}[2J\n\u{9b}\u{202e}é.jar");
        assert_eq!(
            command(&format!("java|-jar|{}", "x".repeat(500)))
                .short_name()
                .len(),
            60
        );
    }
}
