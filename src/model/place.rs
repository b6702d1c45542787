//! A file or a folder, under the two paths by which it can be meant.

use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

/// An absolute path as it was written and, once that is known, with its links resolved.
#[derive(Clone, Debug)]
pub struct Place {
    pub written: PathBuf,
    pub resolved: OnceLock<PathBuf>,
}

impl Place {
    /// The place of a path that counts from `base`. `None` if it needs a base that is unknown.
    pub fn new(base: Option<&Path>, path: &Path) -> Option<Self> {
        let mut written = if path.is_absolute() {
            PathBuf::new()
        } else {
            base?.to_owned()
        };
        for component in path.components() {
            match component {
                Component::ParentDir => _ = written.pop(),
                Component::CurDir => {}
                component => written.push(component),
            }
        }
        Some(Self {
            written,
            resolved: OnceLock::new(),
        })
    }

    /// Both paths, as far as they are known.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(&self.written)
            .chain(self.resolved.get())
            .map(PathBuf::as_path)
    }

    /// Whether this is one of its paths.
    pub fn is_at(&self, path: &Path) -> bool {
        self.paths().any(|own| own == path)
    }

    /// Whether both have a path in common.
    pub fn is(&self, other: &Self) -> bool {
        other.paths().any(|path| self.is_at(path))
    }

    /// Whether `other` is this folder or lies under it.
    pub fn contains(&self, other: &Self) -> bool {
        other
            .paths()
            .any(|path| self.paths().any(|own| path.starts_with(own)))
    }
}
