//! One line of output, by its weight.

use std::io::{self, Write};

use console::{StyledObject, style};

use crate::cli::Verbosity;

/// A line without its prefix. Results go to stdout, and the rest to stderr.
pub enum Line {
    Result(String),
    Detail(String),
    Progress(String),
    Warning(String),
    /// A warning that `-q` does not hide, as of lost work.
    Alert(String),
    Error(String),
}

impl Line {
    /// The lowest verbosity at which it is shown.
    pub fn least_verbosity(&self) -> Verbosity {
        match self {
            Self::Error(_) | Self::Alert(_) => Verbosity::Quiet,
            Self::Result(_) | Self::Progress(_) | Self::Warning(_) => Verbosity::Normal,
            Self::Detail(_) => Verbosity::Verbose,
        }
    }

    /// The line, with the ports or the name that it is about before its text.
    pub fn about(mut self, label: &str) -> Self {
        let (Self::Result(text)
        | Self::Detail(text)
        | Self::Progress(text)
        | Self::Warning(text)
        | Self::Alert(text)
        | Self::Error(text)) = &mut self;
        *text = format!("{label}: {text}");
        self
    }

    /// Writes it in one call, so that the lines of two programs that share a log do not mix.
    pub fn write(&self) -> io::Result<()> {
        let text = match self {
            Self::Result(text) => return io::stdout().write_all(format!("{text}\n").as_bytes()),
            Self::Detail(text) | Self::Progress(text) => format!("gstop: {text}\n"),
            Self::Warning(text) | Self::Alert(text) => labelled(style("warning:").yellow(), text),
            Self::Error(text) => labelled(style("error:").red(), text),
        };
        io::stderr().write_all(text.as_bytes())
    }
}

fn labelled(label: StyledObject<&str>, text: &str) -> String {
    format!("gstop: {} {text}\n", label.bold().for_stderr())
}
