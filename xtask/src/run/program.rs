//! Finding the program to run, in the guest or else on the host, and explaining why one cannot run.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use object::elf::{EM_AARCH64, EM_X86_64, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache};

use super::root::{self, MOUNT_POINTS, PATH};
use super::tree::{Content, Tree};
use crate::arch::Arch;

/// The guest's path for the program `name`, which is copied in if only the host has it. `None` if neither has.
pub fn locate(tree: &mut Tree, name: &OsStr, arch: Arch) -> Result<Option<PathBuf>> {
    let has_folder = name.as_bytes().contains(&b'/');
    let (candidates, host_folders) = if has_folder {
        (vec![PathBuf::from(name)], Vec::new())
    } else {
        let host_path = std::env::var_os("PATH").unwrap_or_default();
        (PATH.map(|folder| Path::new(folder).join(name)).into(), std::env::split_paths(&host_path).collect())
    };
    let path = if let Some(path) = candidates.iter().find(|path| tree.find(path).is_some()) {
        path.clone()
    } else if MOUNT_POINTS.iter().any(|folder| Path::new(name).starts_with(folder)) && !is_host_file(name.as_ref()) {
        // Only the running guest knows what is there.
        name.into()
    } else {
        let mut host_files = [PathBuf::new()].into_iter().chain(host_folders).map(|folder| folder.join(name));
        let Some(host_file) = host_files.find(|file| file.is_file()) else { return Ok(None) };
        let mut path = tree.resolve(&candidates[0])?;
        if path == Path::new("/init") || MOUNT_POINTS.iter().any(|folder| path.starts_with(folder)) {
            path = Path::new(PATH[0]).join(path.file_name().unwrap_or(name));
        }
        root::add(tree, &host_file, &path)?;
        path
    };
    if let Some(Content::HostFile(file)) = tree.find(&path) {
        check(tree, file, arch)?;
    }
    Ok(Some(path))
}

/// Whether `path` is one of the host's own files, as in `/dev/shm`, rather than its kernel's view of this process.
fn is_host_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
}

/// Refuses a sound ELF file that this guest cannot run. Anything else is for the guest's kernel to judge.
fn check(tree: &Tree, file: &Path, arch: Arch) -> Result<()> {
    let Ok(data) = File::open(file).map(ReadCache::new) else { return Ok(()) };
    let Ok(header) = FileHeader64::<LittleEndian>::parse(&data) else { return Ok(()) };
    let built_for = match header.e_machine(LittleEndian) {
        EM_X86_64 => Arch::X86_64,
        EM_AARCH64 => Arch::Aarch64,
        _ => return Ok(()),
    };
    if built_for != arch {
        bail!("{} is built for {built_for}, but the guest is {arch}; use `--arch {built_for}`", file.display());
    }
    let segments = header.program_headers(LittleEndian, &data).unwrap_or_default();
    let loader = segments.iter().find_map(|segment| segment.interpreter(LittleEndian, &data).ok()?);
    match loader.map(|loader| Path::new(OsStr::from_bytes(loader))) {
        Some(loader) if tree.find(loader).is_none() => bail!(
            "{} is linked dynamically, and the guest has no {}; use `--with` to add its Debian package, \
             or `--with libc6` and the packages of its other libraries, or link it with -static",
            file.display(),
            loader.display()
        ),
        _ => Ok(()),
    }
}
