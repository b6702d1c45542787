//! The man page and the completion scripts.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Generator;
use clap_complete::shells::{Bash, Fish, Zsh};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::flags::{Artifact, Flags, SECTIONS, Section};

/// Writes the man page or a completion script.
pub fn generate(artifact: Artifact, out: &mut dyn Write) -> io::Result<()> {
    // clap completes the flags; each addition completes the ports and names from `gstop --list`.
    let script = match artifact {
        Artifact::Man => return man_page(out),
        Artifact::Bash => {
            let ports = include_str!("complete.bash");
            flag_completion(Bash) + &ports.replace("VALUE_FLAGS", &value_flags().join("|"))
        }
        Artifact::Zsh => flag_completion(Zsh)
            .replace(":_default'", ":_gstop_ports'")
            .replace(":NAME:'", ":NAME:_gstop_names'")
            .replacen(
                "_gstop() {",
                concat!(include_str!("complete.zsh"), "\n_gstop() {"),
                1,
            ),
        Artifact::Fish => flag_completion(Fish) + include_str!("complete.fish"),
    };
    out.write_all(script.as_bytes())
}

fn flag_completion(shell: impl Generator) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Flags::command(), "gstop", &mut script);
    String::from_utf8_lossy_owned(script)
}

fn value_flags() -> Vec<String> {
    let command = Flags::command();
    let options = command
        .get_arguments()
        .filter(|option| option.get_action().takes_values());
    options
        .flat_map(|option| {
            let short = option.get_short().map(|short| format!("-{short}"));
            short
                .into_iter()
                .chain(option.get_long().map(|long| format!("--{long}")))
        })
        .collect()
}

fn man_page(out: &mut dyn Write) -> io::Result<()> {
    Man::new(Flags::command().after_long_help(None)).render(out)?;
    let mut roff = Roff::new();
    for Section { title, terms } in SECTIONS {
        roff.control("SH", [title.to_uppercase().as_str()]);
        for &(term, meaning) in terms {
            roff.control("TP", [])
                .text([bold(term)])
                .text([roman(meaning)]);
        }
    }
    roff.to_writer(out)
}
