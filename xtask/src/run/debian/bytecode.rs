//! Compiling a system's Python files on the host. An emulated guest would take seconds over it, in every run.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use crate::run::tree::{Content, Node, Tree};
use crate::setup::python;
use crate::{command, progress};

/// Adds the byte code of the modules in `tree`, if that has Python. The files that it adds are in `scratch`.
pub fn compile(tree: &mut Tree, scratch: &Path) -> Result<()> {
    if tree.find(&Path::new("/usr/bin").join(python::NAME)).is_none() {
        return Ok(());
    }
    let mut folders = BTreeSet::new();
    let is_module =
        |path: &&Path| path.starts_with("/usr") && path.extension().is_some_and(|extension| extension == "py");
    for path in tree.files().map(|(path, _)| path).filter(is_module) {
        let node = tree.resolve(path).ok().and_then(|target| tree.node(&target));
        if let (Some(node @ Node { content: Content::Part(..), .. }), Some(folder)) = (node, path.parent()) {
            fs::create_dir_all(scratch.join(folder.strip_prefix("/")?))?;
            let mut copy = File::create(scratch.join(path.strip_prefix("/")?))?;
            copy.write_all(&node.content.bytes()?)?;
            // Byte code is valid for a source of one date.
            copy.set_modified(UNIX_EPOCH + Duration::from_secs(node.modified.into()))?;
            folders.insert(folder.join("__pycache__"));
        }
    }
    let mut compiler = python::command()?;
    progress::say("Compiling", "Python's modules");
    compiler.args(["-m", "compileall", "-qq", "--invalidation-mode=timestamp", "-d", "/usr"]).arg(scratch.join("usr"));
    let output = compiler.output().with_context(|| command::cannot_start(&compiler))?;
    let mut is_compiled = false;
    for folder in folders {
        let compiled = scratch.join(folder.strip_prefix("/")?);
        if compiled.exists() {
            tree.copy(&compiled, &folder)?;
            is_compiled = true;
        }
    }
    // The status tells nothing, since some packages have files that are wrong on purpose.
    ensure!(is_compiled, "Python compiled nothing:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
