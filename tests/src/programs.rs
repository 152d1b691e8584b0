//! Compiling the C programs under `guest/`, once for each content and architecture.

use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use crate::machine::Arch;
use crate::process::{Finish, tessera};

const FLAGS: [&str; 7] = ["-static", "-pthread", "-O1", "-g", "-Wall", "-Wextra", "-Werror"];

/// Held while compiling, so that tests that need the same program wait for one build.
static COMPILING: Mutex<()> = Mutex::new(());

/// The path of a file or folder under `guest/`.
pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("guest").join(name)
}

/// The value of `--add` that copies `host` to `guest`.
pub fn placed(host: &Path, guest: &str) -> OsString {
    let mut value = host.as_os_str().to_owned();
    value.push(format!(":{guest}"));
    value
}

/// Builds `guest/NAME`, which is one C file or a folder of sources, and returns the program's path.
pub fn compile(arch: Arch, name: &str) -> Result<PathBuf> {
    compile_with(arch, name, &[])
}

/// The same, with further files under `guest/`.
pub fn compile_with(arch: Arch, name: &str, others: &[&str]) -> Result<PathBuf> {
    let (others, source) = (others.iter().map(|name| source(name)), source(name));
    let mut files = vec![source.clone()];
    if source.is_dir() {
        files = fs::read_dir(&source)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        files.sort();
    }
    files.extend(others);
    let mut hasher = DefaultHasher::new();
    FLAGS.hash(&mut hasher);
    for file in &files {
        (file, fs::read(file)?).hash(&mut hasher);
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("guest").join(arch.name());
    let program = folder.join(format!("{}-{:016x}", source.file_stem().unwrap_or_default().display(), hasher.finish()));

    let _compiling = COMPILING.lock().unwrap_or_else(PoisonError::into_inner);
    if !program.exists() {
        fs::create_dir_all(&folder)?;
        let staging = tempfile::tempdir_in(&folder)?;
        let built = staging.path().join("program");
        files.retain(|file| file.extension().is_some_and(|extension| extension != "h"));
        tessera()
            .args(["cc", "--arch", arch.name(), "--"])
            .args(FLAGS)
            .args(files)
            .arg("-o")
            .arg(&built)
            .finish()?
            .exits(0)?;
        fs::rename(built, &program)?;
    }
    Ok(program)
}
