//! Knowing by the dates of files that there is nothing to build, which takes far less time than asking Cargo.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use crate::workspace;

/// A file dated when the last build began, with a line for the recipe, for the product, and for each input.
pub struct Stamp(pub PathBuf);

impl Stamp {
    /// Whether the product was built by this recipe, and no input has changed since.
    pub fn is_fresh(&self, recipe: &str) -> bool {
        let modified = |path: &Path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
        let (Some(built), Ok(text)) = (modified(&self.0), fs::read_to_string(&self.0)) else {
            return false;
        };
        let is_older = |input: &str| modified(input.as_ref()).is_some_and(|changed| changed <= built);
        let mut lines = text.lines();
        lines.next() == Some(recipe)
            && lines.next().is_some_and(|product| Path::new(product).exists())
            && lines.all(is_older)
    }

    /// Records a build that began at `started`. Its inputs are the sources in Cargo's list beside the product, and
    /// the manifests, which that list leaves out.
    pub fn record(&self, product: &Path, recipe: &str, started: SystemTime) -> Result<()> {
        let sources = prerequisites(&fs::read_to_string(product.with_extension("d"))?);
        let manifest_of = |source: &PathBuf| source.ancestors().map(|it| it.join("Cargo.toml")).find(|it| it.is_file());
        let mut inputs: BTreeSet<_> = sources.iter().filter_map(manifest_of).collect();
        inputs.extend(["Cargo.toml", "Cargo.lock", "rust-toolchain.toml"].map(|file| workspace::root().join(file)));
        inputs.extend(sources);
        let mut lines = vec![recipe.as_bytes(), product.as_os_str().as_encoded_bytes()];
        lines.extend(inputs.iter().map(|input| input.as_os_str().as_encoded_bytes()));
        replace(&self.0, &lines.join(&b'\n'), started)
    }
}

/// The files that the rule of a dep-info file depends on.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let rule = rule.lines().next().unwrap_or_default().replace("\\ ", "\0");
    rule.split(' ').skip(1).map(|path| path.replace('\0', " ").into()).collect()
}

/// Writes a file unless it already has these contents, so that its date tells when they last changed.
pub fn update(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents.as_ref()) {
        return Ok(());
    }
    replace(path, contents.as_ref(), SystemTime::now())
}

/// Replaces a file in one step, since other runs read without the lock.
fn replace(path: &Path, contents: &[u8], date: SystemTime) -> Result<()> {
    let write = || -> Result<File> {
        let folder = path.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        let scratch = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        fs::write(&scratch, contents)?;
        scratch.as_file().set_modified(date)?;
        Ok(scratch.persist(path)?)
    };
    write().map(drop).with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dep_info_paths_may_hold_spaces() {
        let expected = ["/my tree/a.rs", "/b.rs"].map(PathBuf::from);
        assert_eq!(prerequisites("/my\\ tree/out: /my\\ tree/a.rs /b.rs\n"), expected);
    }

    #[test]
    fn a_file_keeps_its_date_until_its_contents_change() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/file");
        let date = || fs::metadata(&path).unwrap().modified().unwrap();
        replace(&path, b"one", SystemTime::UNIX_EPOCH).unwrap();
        update(&path, "one").unwrap();
        assert_eq!(date(), SystemTime::UNIX_EPOCH);
        update(&path, "two").unwrap();
        assert!(date() > SystemTime::UNIX_EPOCH && fs::read(&path).unwrap() == b"two");
    }
}
