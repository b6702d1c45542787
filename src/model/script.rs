//! What runs a program, and the script or jar that it is given.

use super::text::file_name;

/// What kind of executable runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Jvm,
    Shell,
    /// Python, Node, Bun, Deno, .NET, Ruby, Perl or PHP.
    Interpreter,
    /// Anything else, and whatever has given itself a name of its own in its title.
    Native,
}

impl Kind {
    /// Whether it is a shell or another interpreter.
    pub fn runs_scripts(self) -> bool {
        matches!(self, Self::Shell | Self::Interpreter)
    }
}

/// How a command line names what it runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    File,
    Class,
    /// As in `python -m`.
    Module,
}

/// The script, module, jar or main class that an interpreter or a JVM runs.
#[derive(Debug)]
pub struct Script {
    /// As the command line has it: a path, or a qualified class.
    pub text: String,
    pub form: Form,
    /// False if the word might be something else, such as a password. It is then never shown.
    pub is_certain: bool,
}

impl Script {
    /// The file's name, or the class's simple name.
    pub fn name(&self) -> &str {
        match self.text.rsplit_once('.') {
            Some((_, class)) if self.form == Form::Class => class,
            _ => file_name(&self.text),
        }
    }
}

/// The arguments that are no options.
pub fn operands<'a>(arguments: &[&'a str]) -> impl Iterator<Item = &'a str> {
    let words = arguments.iter().copied();
    words.filter(|argument| !argument.starts_with('-'))
}
