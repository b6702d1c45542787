//! Text that came from another process or from the user.

use std::path::Path;

/// Escapes whatever a terminal or a log viewer would act on.
pub fn printable(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_ascii_graphic() {
            escaped.push(character);
        } else {
            escaped.extend(character.escape_debug());
        }
    }
    escaped
}

/// The same for a path.
pub fn printable_path(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// Printable text of at most `width` columns.
pub fn excerpt(text: &str, width: usize) -> String {
    console::truncate_str(&printable(text), width, "...").into_owned()
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// What follows `prefix`, which may be in any letter case.
pub fn strip_prefix_ignoring_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}
