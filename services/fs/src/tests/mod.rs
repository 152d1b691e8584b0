//! Tests of the service through its interfaces, and what they share: a booted service, and users of it.
#![allow(clippy::disallowed_methods, reason = "tests may panic")]

extern crate std;

mod contents;
mod generated;
mod locks;
mod mounts;
mod names;
mod peers;
mod permissions;
mod pipes;
mod served;
mod storage;
mod walk;
mod watches;

use crate::{FileService, Machine, Needs};
use linux_raw_sys::general::*;
use peers::FakeProc;
use std::prelude::rust_2024::*;
use std::{format, vec};
use tessera_api::errno::*;
use tessera_api::*;
use tessera_sdk::{Provider, Result};

const HERE: Handle = Handle::WORKING_DIRECTORY;

/// Someone who calls the service.
#[derive(Clone, Copy)]
struct User {
    fs: &'static FileService,
    proc: &'static FakeProc,
    origin: Origin,
}

/// Root, on a service that has just started on a machine with 4 CPUs and 16 MiB.
fn boot() -> User {
    boot_with(&[], &[])
}

fn boot_with(trees: &'static [Provider<dyn Generated>], devices: &'static [Provider<dyn Device>]) -> User {
    let proc: &FakeProc = Box::leak(Box::default());
    let machine = Machine { pages: 4096, cpus: 4, seed: b"seed".to_vec() };
    let needs = Needs { processes: proc, generated: proc, trees, devices };
    let fs = Box::leak(Box::new(FileService::on(&machine, needs).unwrap()));
    proc.files.get_or_init(|| fs);
    User { fs, proc, origin: Origin { at: HERE, process: Pid(7), ..Origin::default() } }
}

impl User {
    /// The user whose user and group ids are `id`.
    fn as_user(self, id: u32) -> Self {
        Self { origin: Origin { credential: CredentialId(id), ..self.origin }, ..self }
    }

    fn at(self, at: Handle) -> Self {
        Self { origin: Origin { at, ..self.origin }, ..self }
    }

    fn open(self, path: &str, flags: u32) -> Result<Handle> {
        self.fs.open(self.origin, path.as_bytes(), flags, 0o666).map(|opened| opened.handle)
    }

    fn close(self, handle: Handle) {
        self.fs.close(handle).unwrap();
    }

    fn transfer(self, handle: Handle) -> Transfer {
        Transfer { handle, flags: 0, process: self.origin.process, credential: self.origin.credential }
    }

    fn write(self, handle: Handle, bytes: &[u8]) -> Result<usize> {
        self.fs.write_small(self.transfer(handle), CURRENT_POSITION, bytes)
    }

    fn read(self, handle: Handle, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0xaa; length];
        let count = self.fs.read_small(self.transfer(handle), CURRENT_POSITION, &mut bytes)?;
        Ok(bytes[..count].to_vec())
    }

    fn put(self, path: &str, text: &str) {
        let handle = self.open(path, O_CREAT | O_WRONLY | O_TRUNC).unwrap();
        assert_eq!(self.write(handle, text.as_bytes()), Ok(text.len()));
        self.close(handle);
    }

    fn get(self, path: &str) -> String {
        let handle = self.open(path, O_RDONLY).unwrap();
        let text = String::from_utf8(self.read(handle, 1 << 16).unwrap()).unwrap();
        self.close(handle);
        text
    }

    fn stat(self, path: &str) -> Result<Metadata> {
        self.fs.status(self.origin, path.as_bytes(), 0)
    }

    fn mkdir(self, path: &str) -> Result<()> {
        self.fs.make_node(self.origin, path.as_bytes(), S_IFDIR | 0o777, 0)
    }

    fn directories(self, paths: &[&str]) -> Self {
        paths.iter().for_each(|path| self.mkdir(path).unwrap());
        self
    }

    fn symlink(self, target: &str, path: &str) {
        self.fs.make_symlink(self.origin, path.as_bytes(), target.as_bytes()).unwrap();
    }

    fn link(self, path: &str, new: &str, flags: u32) -> Result<()> {
        self.fs.link(self.origin, path.as_bytes(), HERE, new.as_bytes(), flags)
    }

    fn rename(self, path: &str, new: &str, flags: u32) -> Result<()> {
        self.fs.rename(self.origin, path.as_bytes(), HERE, new.as_bytes(), flags)
    }

    fn unlink(self, path: &str) -> Result<()> {
        self.fs.remove(self.origin, path.as_bytes(), 0)
    }

    fn rmdir(self, path: &str) -> Result<()> {
        self.fs.remove(self.origin, path.as_bytes(), AT_REMOVEDIR)
    }

    fn chmod(self, path: &str, mode: u32) -> Result<()> {
        self.fs.set_mode(self.origin, path.as_bytes(), 0, mode)
    }

    fn chown(self, path: &str, user: u32, group: u32) -> Result<()> {
        self.fs.set_owner(self.origin, path.as_bytes(), 0, user, group)
    }

    fn truncate(self, path: &str, size: u64) -> Result<()> {
        self.fs.set_size(self.origin, path.as_bytes(), 0, size).map(drop)
    }

    fn chdir(self, path: &str) -> Result<()> {
        self.fs.change_directory(self.origin, path.as_bytes(), 0, false)
    }

    fn mount(self, kind: &str, path: &str, options: &str, flags: u32) -> Result<()> {
        self.fs.mount(self.origin, path.as_bytes(), format!("{kind}\0{kind}\0{options}").as_bytes(), flags.into())
    }

    fn volume(self, path: &str) -> Volume {
        self.fs.volume(self.origin, path.as_bytes(), 0).unwrap()
    }

    fn path(self) -> Result<String> {
        let mut path = [0; 256];
        self.fs.path_of(self.origin, &mut path).map(|length| String::from_utf8(path[..length].to_vec()).unwrap())
    }

    /// The names that one call gives in a buffer of `room` bytes.
    fn names(self, directory: Handle, room: usize) -> Result<Vec<String>> {
        let (mut buffer, mut names) = (vec![0; room], Vec::new());
        let length = self.fs.list(directory, buffer.as_mut_slice().into())?;
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            names.push(core::ffi::CStr::from_bytes_until_nul(&rest[19..]).unwrap().to_str().unwrap().into());
            rest = &rest[u16::from_ne_bytes([rest[16], rest[17]]).into()..];
        }
        Ok(names)
    }

    fn ls(self, path: &str) -> String {
        let directory = self.open(path, O_DIRECTORY).unwrap();
        let mut names = self.names(directory, 4096).unwrap();
        self.close(directory);
        names.sort();
        names.join(" ")
    }
}
