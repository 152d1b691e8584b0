//! Running the packages' own scripts in a guest on the reference kernel, and bringing back what they changed.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use crate::arch::Arch;
use crate::run::archive::read_tar;
use crate::run::tree::{Content, Tree};
use crate::setup::python;
use crate::{command, progress};

/// What the guest runs.
pub const SCRIPT: &str = include_str!("configure.sh");
/// The script's reports, which come among the changed files.
const REMOVED: &str = "/tmp/removed";
const FAILED: &str = "/tmp/failed";
const TIMEOUT_SECONDS: &str = "3600";

/// Configures `packages`, which have been unpacked in `tree`.
pub fn configure(tree: &mut Tree, arch: Arch, packages: &[String], scratch: &Path) -> Result<()> {
    let root = tempfile::NamedTempFile::new_in(scratch)?;
    super::save(&with_stand_ins(tree.clone())?, root.path())?;
    let mut changes = tempfile::tempfile_in(scratch)?;
    let mut guest = Command::new(command::this_program()?);
    guest.args(["run", "--linux", "--arch", arch.name(), "--timeout", TIMEOUT_SECONDS, "--debian-root"]);
    guest.arg(root.path()).args(["--", "bash", "-c", SCRIPT, "configure"]).args(packages);
    let log = follow(guest.stdout(changes.try_clone()?), packages.len())?;

    changes.rewind()?;
    let store = Rc::new(tempfile::tempfile_in(scratch)?);
    for (path, node) in read_tar(&store, Command::new("gzip").arg("--decompress").stdin(changes))? {
        if path == Path::new(REMOVED) {
            for name in node.content.bytes()?.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
                tree.remove(OsStr::from_bytes(name).as_ref());
            }
        } else if path == Path::new(FAILED) {
            eprint!("{log}");
            progress::say(
                "Warning",
                "a package's script failed, as shown above; its files are there, but may not work",
            );
        } else {
            tree.set(path, node);
        }
    }
    Ok(())
}

/// Keeps scripts from starting servers, and from compiling Python's files, which the host does many times faster.
fn with_stand_ins(mut tree: Tree) -> Result<Tree> {
    tree.insert("/usr/sbin/policy-rc.d", 0o755, Content::Bytes(b"#!/bin/sh\nexit 101\n".into()))?;
    for compiler in ["/usr/bin/py3compile", &format!("/usr/lib/{}/py_compile.py", python::NAME)] {
        if tree.find(compiler.as_ref()).is_some() {
            tree.insert(compiler, 0o755, Content::Bytes(b"#!/bin/sh\n".into()))?;
        }
    }
    Ok(tree)
}

/// Runs the guest, shows how far it has got, and returns its log.
fn follow(guest: &mut Command, packages: usize) -> Result<String> {
    progress::say("Configuring", format_args!("{packages} packages in a guest"));
    command::bind_to_this_thread(guest).stdin(Stdio::null()).stderr(Stdio::piped());
    let mut child = guest.spawn().with_context(|| command::cannot_start(guest))?;
    let (bar, mut log) = (progress::bar("Configuring", packages as u64), String::new());
    for line in BufReader::new(child.stderr.take().context("the guest has no log")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        if let Some(package) = line.strip_prefix("Setting up ") {
            bar.inc(1);
            bar.set_message(package.to_owned());
        } else if ["Installing ", "Building ", "Waiting "].iter().any(|verb| line.starts_with(&format!("{verb:>13}"))) {
            bar.suspend(|| eprintln!("{line}"));
        }
        log += &(line + "\n");
    }
    let status = child.wait()?;
    ensure!(status.success(), "the guest that configures the packages failed ({status}):\n{}", log.trim_end());
    Ok(log)
}
