//! Debian's Python for the host, which compiles a guest's Python files: their byte code suits every architecture.

use std::process::Command;

use anyhow::Result;

use super::apt::Apt;
use crate::cache::Entry;

/// The interpreter of the Debian release.
pub const NAME: &str = "python3.11";

/// The cached interpreter.
pub fn entry() -> Entry {
    Entry::new(NAME, format!("Python for the host, to compile guests' modules (Debian's {NAME}-minimal)"))
}

/// The interpreter, untouched by the host's settings for Python.
pub fn command() -> Result<Command> {
    let tree = entry().get(|tree| {
        Apt::open()?
            .download_with_dependencies(&format!("{NAME}-minimal"), None)?
            .unpack(tree, &[super::HOST_C_LIBRARY])
    })?;
    let mut python = Command::new(tree.join("usr/bin").join(NAME));
    python.env("LD_LIBRARY_PATH", super::library_path(&tree)?).args(["-I", "-S", "-B", "-X", "utf8"]);
    Ok(python)
}
