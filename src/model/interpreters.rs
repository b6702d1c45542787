//! How to find the script among an interpreter's arguments.
//!
//! The tables list the options that are safe to step over. Any other might take the next word as
//! its value, so that word is not certainly the script.

use super::script::{Form, Kind, Script, operands};

/// What may follow the version in a file name, as in `python3.13t` and `python3-dbg`.
const BUILD_SUFFIXES: &[&str] = &["", "d", "m", "t", "td", "-dbg", "-c"];

/// One family of interpreters and its options. Single options are given by their letters.
pub struct Language {
    pub kind: Kind,
    names: &'static [&'static str],
    /// The options that take no value.
    switches: &'static str,
    long_switches: &'static [&'static str],
    /// The options that take one.
    valued: &'static str,
    long_valued: &'static [&'static str],
    /// The options that bring the code inline, so that no operand is a script.
    inline: &'static str,
    long_inline: &'static [&'static str],
    /// The options whose value is the script.
    naming: &'static str,
    named_form: Form,
    /// The words that may stand before the script, as `run` does.
    subcommands: &'static [&'static str],
    /// Whether a value may follow its letter directly, as in `-Xdev`.
    attaches_values: bool,
    /// Whether it has too many `--name=value` options to list, none of which names code.
    has_open_options: bool,
}

const NO_OPTIONS: Language = Language {
    kind: Kind::Interpreter,
    names: &[],
    switches: "",
    long_switches: &[],
    valued: "",
    long_valued: &[],
    inline: "",
    long_inline: &[],
    naming: "",
    named_form: Form::File,
    subcommands: &[],
    attaches_values: true,
    has_open_options: false,
};

#[rustfmt::skip]
const LANGUAGES: &[Language] = &[
    Language {
        kind: Kind::Shell,
        names: &["sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "csh", "tcsh"],
        switches: "aefhilmnpuvxBCEHP",
        long_switches: &["--", "--login", "--norc", "--noprofile", "--posix"],
        valued: "oO",
        long_valued: &["--rcfile", "--init-file"],
        inline: "cs",
        attaches_values: false,
        ..NO_OPTIONS
    },
    Language {
        kind: Kind::Shell,
        names: &["fish"],
        switches: "ilN",
        long_switches: &["--login", "--no-config"],
        valued: "C",
        long_valued: &["--init-command"],
        inline: "c",
        long_inline: &["--command"],
        ..NO_OPTIONS
    },
    Language {
        names: &["python", "pypy", "platform-python"],
        switches: "bBdEiIOPqRsSuv",
        valued: "WX",
        inline: "c",
        naming: "m",
        named_form: Form::Module,
        ..NO_OPTIONS
    },
    Language {
        names: &["node", "nodejs"],
        long_switches: &[
            "--inspect", "--inspect-brk", "--watch", "--enable-source-maps", "--expose-gc",
            "--no-warnings", "--no-deprecation", "--trace-warnings", "--trace-deprecation",
            "--preserve-symlinks", "--experimental-modules", "--experimental-vm-modules",
            "--experimental-strip-types", "--use-openssl-ca", "--abort-on-uncaught-exception",
        ],
        valued: "rC",
        long_valued: &[
            "--require", "--import", "--loader", "--experimental-loader", "--conditions",
            "--env-file", "--env-file-if-exists", "--title", "--watch-path",
        ],
        inline: "ep",
        long_inline: &["--eval", "--print", "--run"],
        attaches_values: false,
        has_open_options: true,
        ..NO_OPTIONS
    },
    Language {
        names: &["bun"],
        subcommands: &["run"],
        switches: "b",
        long_switches: &["--bun", "--hot", "--watch", "--smol", "--inspect", "--silent"],
        valued: "r",
        long_valued: &["--preload", "--env-file", "--port"],
        inline: "ep",
        long_inline: &["--eval", "--print"],
        attaches_values: false,
        has_open_options: true,
        ..NO_OPTIONS
    },
    Language {
        names: &["deno"],
        subcommands: &["run", "serve"],
        switches: "AENRSWq",
        long_switches: &[
            "--allow-all", "--allow-env", "--allow-ffi", "--allow-net", "--allow-read",
            "--allow-run", "--allow-sys", "--allow-write", "--cached-only", "--env-file",
            "--inspect", "--no-check", "--parallel", "--watch",
        ],
        valued: "c",
        long_valued: &["--config", "--host", "--import-map", "--port"],
        attaches_values: false,
        has_open_options: true,
        ..NO_OPTIONS
    },
    Language {
        names: &["dotnet"],
        subcommands: &["exec"],
        long_valued: &["--depsfile", "--roll-forward", "--runtimeconfig"],
        ..NO_OPTIONS
    },
    Language {
        names: &["ruby"],
        switches: "adlnpsSvw",
        long_switches: &["--yjit", "--jit", "--disable-gems"],
        valued: "CEIr",
        inline: "e",
        ..NO_OPTIONS
    },
    Language { names: &["perl"], switches: "alnpsStTwW", valued: "IMm", inline: "eE", ..NO_OPTIONS },
    Language {
        names: &["php"],
        switches: "nq",
        valued: "cdSt",
        long_valued: &["--define", "--php-ini", "--server", "--docroot"],
        inline: "BErR",
        long_inline: &["--run"],
        naming: "f",
        ..NO_OPTIONS
    },
];

/// What one option means for the search.
enum Step<'a> {
    Continue,
    SkipValue,
    /// The script is the option's value: this text, or the next word if it is empty.
    Names(&'a str),
    Inline,
    Unknown,
}

impl Language {
    /// The language of a program such as `python3.11`.
    pub fn of(program: &str) -> Option<&'static Self> {
        let is_version = |c: char| c.is_ascii_digit() || c == '.';
        let (family, rest) = program.split_at(program.find(is_version).unwrap_or(program.len()));
        if !BUILD_SUFFIXES.contains(&rest.trim_start_matches(is_version)) {
            return None;
        }
        let is_family = |name: &&str| name.eq_ignore_ascii_case(family);
        LANGUAGES
            .iter()
            .find(|language| language.names.iter().any(is_family))
    }

    /// The script or module that these arguments run, or else how many of the last ones may be it.
    pub fn script(&self, arguments: &[&str]) -> Result<Script, usize> {
        let mut rest = arguments.iter();
        let mut subcommands = self.subcommands;
        while let Some(argument) = rest.next() {
            if subcommands.contains(argument) {
                subcommands = &[];
                continue;
            }
            if !argument.starts_with(['-', '+']) {
                return Ok(script(argument, Form::File, true));
            }
            match self.step(argument) {
                Step::Continue => {}
                Step::SkipValue => _ = rest.next(),
                Step::Names("") => {
                    return Ok(script(rest.next().ok_or(0_usize)?, self.named_form, true));
                }
                Step::Names(name) => return Ok(script(name, self.named_form, true)),
                Step::Inline => break,
                Step::Unknown => return only_operand(rest.as_slice()).ok_or(rest.len()),
            }
        }
        Err(0)
    }

    fn step<'a>(&self, option: &'a str) -> Step<'a> {
        if option.starts_with("--") {
            return self.long_step(option);
        }
        let mut letters = option[1..].chars();
        let Some(letter) = letters.find(|&letter| !self.switches.contains(letter)) else {
            // A lone dash stands for code on standard input, but ends the options of a shell.
            return if option.len() == 1 && self.kind != Kind::Shell {
                Step::Inline
            } else {
                Step::Continue
            };
        };
        match letters.as_str() {
            _ if self.inline.contains(letter) => Step::Inline,
            value if self.naming.contains(letter) => Step::Names(value),
            "" if self.valued.contains(letter) => Step::SkipValue,
            _ if self.valued.contains(letter) && self.attaches_values => Step::Continue,
            _ => Step::Unknown,
        }
    }

    fn long_step<'a>(&self, option: &str) -> Step<'a> {
        let name = option.split('=').next().unwrap_or(option);
        let has_value = name != option;
        if self.long_inline.contains(&name) {
            Step::Inline
        } else if self.long_valued.contains(&name) {
            if has_value {
                Step::Continue
            } else {
                Step::SkipValue
            }
        } else if self.long_switches.contains(&name) || (has_value && self.has_open_options) {
            Step::Continue
        } else {
            Step::Unknown
        }
    }
}

fn script(text: &str, form: Form, is_certain: bool) -> Script {
    Script {
        text: text.to_owned(),
        form,
        is_certain,
    }
}

/// After an unknown option, a lone operand is the script if there is one at all.
fn only_operand(arguments: &[&str]) -> Option<Script> {
    let mut operands = operands(arguments);
    let first = operands.next()?;
    operands
        .next()
        .is_none()
        .then(|| script(first, Form::File, false))
}
