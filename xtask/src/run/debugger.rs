//! Making QEMU wait for gdb, with a script that connects and loads every image's symbols.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use super::kernel::{KERNEL, Symbols};
use crate::progress;

/// Sets `qemu` up to wait. The socket and the script are in the returned private folder, until it is dropped.
pub fn prepare(qemu: &mut Command, symbols: &[Symbols]) -> Result<TempDir> {
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("tessera-gdb-").permissions(permissions).tempdir()?;
    let (socket, script_path) = (folder.path().join("socket"), folder.path().join("script"));
    fs::write(&script_path, script(symbols, &socket)?)?;
    // In QEMU's options a comma is written twice.
    let device = format!("socket,id=gdb,server=on,wait=off,path={}", socket.display().to_string().replace(',', ",,"));
    qemu.args(["-S", "-chardev", &device, "-gdb", "chardev:gdb"]);
    progress::say(
        "Waiting",
        format_args!("for a debugger (gdb-multiarch for a foreign CPU): gdb -x {}", script_path.display()),
    );
    Ok(folder)
}

fn script(symbols: &[Symbols], socket: &Path) -> Result<String> {
    let mut script = String::from("set confirm off\n");
    for Symbols { name, elf, base } in symbols {
        let elf = elf.display().to_string().replace('\\', "\\\\").replace('"', "\\\"");
        match name.as_str() {
            KERNEL => writeln!(script, "file \"{elf}\"")?,
            _ => writeln!(script, "add-symbol-file \"{elf}\" -o {base:#x}")?,
        }
    }
    writeln!(script, "set confirm on\ntarget remote {}", socket.display())?;
    Ok(script)
}
