//! How the `java` launcher reads its arguments.

use std::path::Path;

use super::script::{Form, Script};

/// The options whose value is the next argument.
#[rustfmt::skip]
const VALUED: &[&str] = &[
    "-cp", "-classpath", "--class-path", "-p", "--module-path", "--upgrade-module-path",
    "--add-modules", "--limit-modules", "--add-reads", "--add-exports", "--add-opens",
    "--patch-module", "--enable-native-access", "--source",
];
/// The options that make the first operand the thing to run.
const LAUNCHING: &[&str] = &["-jar", "-m", "--module"];
/// How the options start that certainly leave the next argument alone.
#[rustfmt::skip]
const SELF_CONTAINED: &[&str] = &[
    "-D", "-X", "-agentlib:", "-agentpath:", "-javaagent:", "-splash:", "-verbose", "-server",
    "-client", "-d64", "-ea", "-da", "-esa", "-dsa", "-enableassertions", "-disableassertions",
    "-noverify", "-showversion", "--show-version", "--enable-preview",
];
/// The options whose value says where the classes are.
const CLASS_PATHS: &[&str] = &["-cp", "-classpath", "--class-path", "-p", "--module-path"];
const MODULE: &str = "--module=";

/// The arguments before the jar or main class.
pub fn options<'a, 'b>(arguments: &'a [&'b str]) -> &'a [&'b str] {
    let mut count = 0;
    while let Some(argument) = arguments.get(count) {
        if !argument.starts_with(['-', '@']) || argument.starts_with(MODULE) {
            break;
        }
        count += if VALUED.contains(argument) { 2 } else { 1 };
    }
    &arguments[..count.min(arguments.len())]
}

/// The jar, source file or main class, or else how many of the last arguments may be it.
pub fn main_script(arguments: &[&str]) -> Result<Script, usize> {
    let (options, rest) = arguments.split_at(options(arguments).len());
    let script = rest.first().and_then(|main| script_of(main, options));
    script.ok_or(rest.len())
}

fn script_of(main: &str, options: &[&str]) -> Option<Script> {
    let is_certain = main.starts_with(MODULE) || next_word_is_main(options);
    if options.contains(&"-jar") || main.ends_with(".java") {
        return is_certain.then(|| Script {
            text: main.to_owned(),
            form: Form::File,
            is_certain,
        });
    }
    let class = main.trim_start_matches(MODULE).rsplit('/').next()?;
    let is_name = class
        .chars()
        .all(|c| c.is_alphanumeric() || "._$".contains(c));
    let looks_like_class = class
        .rsplit_once('.')
        .is_some_and(|(_, simple)| simple.starts_with(char::is_uppercase));
    (is_name && (is_certain || looks_like_class)).then(|| Script {
        text: class.to_owned(),
        form: Form::Class,
        is_certain,
    })
}

/// The folder of the first entry of the class path or module path.
pub fn class_folder<'a>(options: &[&'a str]) -> Option<&'a Path> {
    let value = |index: usize| match options[index].split_once('=') {
        Some((name, value)) => CLASS_PATHS.contains(&name).then_some(value),
        None if CLASS_PATHS.contains(&options[index]) => options.get(index + 1).copied(),
        None => None,
    };
    let entries = (0..options.len()).rev().find_map(value)?;
    let first = entries.split(':').next()?;
    let is_folder = ![".jar", ".war", ".zip", "*"]
        .iter()
        .any(|end| first.ends_with(end));
    if is_folder {
        Some(Path::new(first))
    } else {
        Path::new(first).parent()
    }
}

/// False after an `@argfile`, which may hold the main class, or an option that may take a value.
fn next_word_is_main(options: &[&str]) -> bool {
    let mut is_certain = true;
    let mut options = options.iter().copied();
    while let Some(option) = options.next() {
        if VALUED.contains(&option) {
            options.next();
        } else if LAUNCHING.contains(&option) {
            is_certain = true;
        } else if !is_self_contained(option) {
            is_certain = false;
        }
    }
    is_certain
}

fn is_self_contained(option: &str) -> bool {
    SELF_CONTAINED.iter().any(|start| option.starts_with(start))
        || (option.starts_with("--") && option.contains('='))
}
