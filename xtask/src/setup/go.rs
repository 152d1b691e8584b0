//! Debian's Go, for building guest programs in Go.

use std::process::Command;

use anyhow::Result;

use super::apt::Apt;
use crate::arch::Arch;
use crate::cache::{self, Entry};

const VERSION: &str = "1.19";

/// The cached compiler, which serves both architectures.
pub fn entry() -> Entry {
    Entry::new(format!("go-{VERSION}"), format!("a Go compiler (Debian's golang-{VERSION}-go)"))
}

/// The `go` command for static programs of `arch`. It takes no settings from the host, and downloads nothing.
pub fn command(arch: Arch) -> Result<Command> {
    let tree = entry().get(|tree| {
        Apt::open()?
            .download_with_dependencies(&format!("golang-{VERSION}-go"), None)?
            .unpack(tree, &[super::HOST_C_LIBRARY])
    })?;
    let (root, work) = (tree.join(format!("usr/lib/go-{VERSION}")), cache::root()?.join("go-work"));
    let mut go = Command::new(root.join("bin/go"));
    go.env_clear().env("GOROOT", root).env("GOCACHE", work.join("build")).env("GOPATH", work.join("path"));
    go.envs([("GOARCH", arch.debian()), ("CGO_ENABLED", "0"), ("GOENV", "off"), ("GOPROXY", "off")]);
    Ok(go)
}
