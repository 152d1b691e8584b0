//! The per-user cache of fetched tools, whose entries appear whole or not at all.

use std::env;
use std::fs::{self, File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::progress;

/// The cache's folder: `$TESSERA_CACHE`, else `tessera` in the XDG cache folder.
pub fn root() -> Result<PathBuf> {
    let setting = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = setting("TESSERA_CACHE")
        .or_else(|| Some(setting("XDG_CACHE_HOME")?.join("tessera")))
        .or_else(|| Some(env::home_dir()?.join(".cache/tessera")))
        .context("there is no home folder to keep a cache in; set TESSERA_CACHE to a folder")?;
    Ok(std::path::absolute(folder)?)
}

/// A folder of the cache that is filled on first use and never changed afterwards.
pub struct Entry {
    name: String,
    /// What the entry holds, in words for the user.
    pub description: String,
}

impl Entry {
    /// Names an entry. The name must change whenever the recipe for its content does.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self { name: name.into(), description: description.into() }
    }

    /// The entry's folder, if it has been filled.
    pub fn find(&self) -> Result<Option<PathBuf>> {
        Ok(Some(root()?.join(&self.name)).filter(|folder| folder.exists()))
    }

    /// The entry's folder. If it is missing, `fill` is given an empty folder, which is then renamed into place.
    ///
    /// `fill` may ask for other entries. Recipes form no cycle, so neither do their locks.
    pub fn get(&self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        if let Some(folder) = self.find()? {
            return Ok(folder);
        }
        let root = root()?;
        let _lock = lock(&root.join(format!("locks/{}", self.name)), &self.description)?;
        let folder = root.join(&self.name);
        if !folder.exists() {
            progress::say("Installing", format_args!("{} into {}", self.description, root.display()));
            let partial = root.join(format!("partial/{}", self.name));
            create_empty(&partial)?;
            fill(&partial).with_context(|| format!("cannot install {}", self.description))?;
            fs::rename(&partial, &folder)?;
        }
        Ok(folder)
    }
}

/// Takes the lock at `path` until the file is dropped, and says so if another run holds it for `subject`.
pub fn lock(path: &Path, subject: &str) -> Result<File> {
    let open = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        File::create(path)
    };
    let file = open().with_context(|| format!("cannot create {}; its folder must be writable", path.display()))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            progress::say("Waiting", format_args!("for another run that is preparing {subject}"));
            file.lock()?;
        }
        other => other?,
    }
    Ok(file)
}

/// Makes `folder` an empty folder, discarding what an interrupted run left there.
pub fn create_empty(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// A short digest for telling recipes apart in an entry's name.
pub fn digest(recipe: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    recipe.hash(&mut hasher);
    format!("{:08x}", hasher.finish() as u32)
}
