//! Where the paths on the command line lead.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::values;
use crate::model::text::printable_path;
use crate::model::{Name, Place};

/// The place of a path. It need not exist, since a deploy may have removed it.
pub fn of(path: &Path) -> Result<Place> {
    let place = Place::new(working_folder().as_deref(), path)
        .context("the working folder has gone; give an absolute path")?;
    let resolved = path.canonicalize().ok().or_else(|| {
        let existing = place.written.ancestors().find(|above| above.exists())?;
        Some(
            existing
                .canonicalize()
                .ok()?
                .join(place.written.strip_prefix(existing).ok()?),
        )
    });
    Ok(Place {
        resolved: resolved.map_or_default(Into::into),
        ..place
    })
}

/// The name, with its place if it is a path.
pub fn locate(mut name: Name) -> Result<Name> {
    if let Some(path) = name.path() {
        let path = values::path(&path.to_string_lossy())?;
        ensure!(
            !path.is_dir(),
            "'{}' is a folder; give it to --dir, and the jar or script to --name",
            printable_path(&path)
        );
        name.locate(of(path.parent().unwrap_or(&path))?, of(&path)?);
    }
    Ok(name)
}

/// As the shell has it, with its links: a script that is in `/srv/current` means that path.
fn working_folder() -> Option<PathBuf> {
    let real = env::current_dir().ok()?;
    let logical = env::var_os("PWD").map(PathBuf::from);
    let is_current =
        |path: &PathBuf| path.is_absolute() && path.canonicalize().is_ok_and(|path| path == real);
    Some(logical.filter(is_current).unwrap_or(real))
}
