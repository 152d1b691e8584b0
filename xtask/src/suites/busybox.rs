//! BusyBox's own tests, for the build that every guest has.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::{compile_each, extract};
use crate::arch::Arch;
use crate::cache::Entry;
use crate::command::Run;
use crate::setup::apt::Apt;
use crate::setup::compiler;

/// The programs that the shell's tests use.
const HELPERS: [&str; 3] = ["printenv", "recho", "zecho"];

/// A folder with the tests of the `applets` and of `ash`, and the `.config` that tells them what was built.
pub fn tests(arch: Arch) -> Result<PathBuf> {
    Entry::new(format!("busybox-tests-{arch}"), format!("BusyBox's tests for {arch} (from its source)")).get(|folder| {
        let (source, archive) = (folder.join("source"), folder.join("archive"));
        fs::create_dir(&source)?;
        let apt = Apt::open()?;
        apt.download_upstream_source("busybox", &archive)?;
        extract(&archive, &source, &[])?;
        apt.download_debian_source("busybox", &archive)?;
        extract(&archive, &source, &["debian/config".into()])?;
        drop(apt);
        for (part, name) in [("testsuite", "applets"), ("shell/ash_test", "ash"), ("config/pkg/static", ".config")] {
            fs::rename(source.join(part), folder.join(name))?;
        }
        compile_each(&HELPERS, |helper| {
            let mut gcc = compiler::command(arch)?;
            gcc.current_dir(folder.join("ash")).args(["-static", "-s", "-w", "-o", helper]).arg(format!("{helper}.c"));
            gcc.capture().map(drop)
        })?;
        Ok(fs::remove_dir_all(source)?)
    })
}
