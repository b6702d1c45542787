//! From the command line as typed to settings that are known to be valid.

mod flags;
mod generate;
mod places;
mod settings;
mod values;

use std::env;
use std::error::Error;

use anyhow::{Result, bail};
use clap::Parser;
use clap::error::{ContextKind, ErrorKind};
pub use flags::Artifact;
use flags::Flags;
pub use generate::generate;
pub use settings::{DEFAULT_INTERVAL, DEFAULT_TIMEOUT, Job, Settings, Verbosity};

use crate::model::text::excerpt;

const MAX_CAUSE_WIDTH: usize = 200;

/// What the command line asks for.
pub enum Request {
    /// The text of `--help` or `--version`.
    Help(clap::Error),
    Generate(Artifact),
    Run(Box<Settings>),
}

/// Reads gstop's arguments and environment. An error is bad usage, and names its cause in one line.
pub fn parse() -> Result<Request> {
    match Flags::try_parse() {
        Err(error) if error.use_stderr() => bail!(cause_of(&error)),
        Err(help) => Ok(Request::Help(help)),
        Ok(Flags {
            generate: Some(artifact),
            ..
        }) => Ok(Request::Generate(artifact)),
        Ok(flags) => {
            let timeout = env::var_os("GSTOP_TIMEOUT").unwrap_or_default();
            Settings::resolve(flags, &timeout.to_string_lossy())
                .map(|settings| Request::Run(settings.into()))
        }
    }
}

/// Whether `--json` is among the arguments, even if they do not parse.
pub fn mentions_json() -> bool {
    env::args_os().any(|argument| argument == "--json")
}

fn cause_of(error: &clap::Error) -> String {
    // The value parsers quote the value themselves, cut to a sensible length.
    if let (ErrorKind::ValueValidation, Some(cause)) = (error.kind(), error.source()) {
        let argument = error.get(ContextKind::InvalidArg).map(ToString::to_string);
        return match argument.unwrap_or_default().split_once(' ') {
            Some((flag, _)) => format!("{flag}: {cause}"),
            None => cause.to_string(),
        };
    }
    let text = error.to_string();
    let lines = text
        .lines()
        .map(str::trim)
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    // clap's tip to pass an unknown flag as a value would only make a bad port of it.
    let lines = lines
        .filter(|line| !line.is_empty() && !line.starts_with("tip: to pass"))
        .collect::<Vec<_>>();
    excerpt(
        lines
            .join("; ")
            .replace(":; ", ": ")
            .trim_start_matches("error: "),
        MAX_CAUSE_WIDTH,
    )
}
