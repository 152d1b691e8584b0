//! The `Generated` interface: finding and listing the files of `/proc`, and who may see them.

mod layout;
mod load;
mod machine;
mod process;

use crate::credentials::is_wholly;
use crate::process::{Life, Name};
use crate::service::copy_out;
use crate::{ProcessManager, State};
use alloc::vec::Vec;
use layout::{MachineFile, Node, OPEN_DIRECTORY, ProcessFile, Subject};
use linux_raw_sys::general::{CAP_SYS_PTRACE, O_ACCMODE, O_RDONLY, O_WRONLY, S_IFLNK, S_IFMT};
use tessera_api::errno::{EACCES, EEXIST, EINVAL, ENOENT, ESRCH};
use tessera_api::{Descriptor, Generated, GeneratedEntry, GeneratedNode, LinkTarget, OpenGenerated, Pid, Viewer};
use tessera_sdk::fallible::{Text, TryGrow, try_to_vec};
use tessera_sdk::{Error, Lease, LeaseMut, Result};

/// The position of a directory's first numbered file. Fixed files come before it.
const NUMBERED: u64 = 256;

type FileName = Name<32>;

/// What `/proc` remembers between calls.
#[derive(Default)]
pub struct Records {
    published: Vec<(FileName, Vec<u8>)>,
    load: load::Averages,
    /// The user and system time last reported, which must never seem to fall.
    busy: [u64; 2],
}

/// A process that has gone takes its files with it.
fn gone(error: Error) -> Error {
    if error == ESRCH { ENOENT } else { error }
}

/// The number that a name spells, with no sign or leading zero.
fn parse_number(name: &[u8]) -> Result<u32> {
    match name {
        [b'0'] | [b'1'..=b'9', ..] => str::from_utf8(name).ok().and_then(|digits| digits.parse().ok()).ok_or(ENOENT),
        _ => Err(ENOENT),
    }
}

fn directory_of(task: Pid, as_thread: bool) -> Node {
    Node::Process(Subject { task, as_thread }, ProcessFile::Directory, 0)
}

impl State {
    /// The process that `task` is part of, if the viewer may see its memory and files.
    fn open_to(&self, viewer: Viewer, task: Pid) -> Result<Pid> {
        let pid = self.namespace.owner(task).map_err(gone)?;
        let (process, own) = (self.namespace.process(pid)?, self.credentials.get(viewer.credential)?);
        let theirs = self.credentials.get(process.credential)?;
        // An open file outlasts its opener, whose number may by now be another user's.
        let allowed = pid == viewer.process && theirs.user.real == own.user.real
            || own.can(CAP_SYS_PTRACE)
            || !process.guarded && is_wholly(theirs, own.user.files, own.group.files);
        if allowed { Ok(pid) } else { Err(EACCES) }
    }

    /// The user and group that own a process's file.
    fn owner_of(&self, viewer: Viewer, task: Pid, file: ProcessFile) -> Result<(u32, u32)> {
        let pid = self.namespace.owner(task).map_err(gone)?;
        let process = self.namespace.process(pid)?;
        let ids = self.credentials.get(process.credential)?;
        Ok(if file.mode() == OPEN_DIRECTORY || !process.guarded && process.life != Life::Zombie {
            (ids.user.effective, ids.group.effective)
        } else if file == ProcessFile::Descriptors && pid == viewer.process {
            // A process may always list its own descriptors, and `fs` decides by the owner.
            (self.credentials.get(viewer.credential)?.user.files, 0)
        } else {
            (0, 0)
        })
    }
}

impl ProcessManager {
    fn process_of(&self, task: Pid) -> Result<Pid> {
        self.state.lock().namespace.owner(task).map_err(gone)
    }

    fn descriptor(&self, process: Pid, number: u32) -> Result<Descriptor> {
        let descriptor = self.needs.tasks.descriptor(process, number).map_err(gone)?;
        if descriptor.number == number { Ok(descriptor) } else { Err(ENOENT) }
    }

    /// A file's attributes, if it exists.
    fn describe(&self, viewer: Viewer, node: Node) -> Result<GeneratedNode> {
        let (task, file, number) = match node {
            Node::Machine(file, _) => {
                return Ok(GeneratedNode { id: node.id(), mode: file.mode(), ..Default::default() });
            }
            Node::Process(subject, file, number) => (subject.task, file, number),
        };
        let (user, group) = self.state.lock().owner_of(viewer, task, file)?;
        let mut mode = file.mode();
        if file == ProcessFile::Descriptor {
            mode |= match self.descriptor(self.process_of(task)?, number)?.flags & O_ACCMODE {
                O_RDONLY => 0o500,
                O_WRONLY => 0o300,
                _ => 0o700,
            };
        }
        Ok(GeneratedNode { id: node.id(), mode, user, group, direct: (mode & S_IFMT == S_IFLNK).into() })
    }

    /// A file of a directory that is not one of its fixed ones.
    fn find_changing(&self, directory: Node, name: &[u8]) -> Result<Node> {
        match directory {
            Node::Machine(MachineFile::Root, _) => Ok(directory_of(Pid(parse_number(name)?), false)),
            Node::Machine(MachineFile::Tessera, _) => {
                let index = self.procfs.lock().published.iter().position(|(known, _)| known.text() == name);
                Ok(Node::Machine(MachineFile::Published, index.ok_or(ENOENT)? as u32))
            }
            Node::Process(subject, ProcessFile::Descriptors, _) => {
                Ok(Node::Process(subject, ProcessFile::Descriptor, parse_number(name)?))
            }
            Node::Process(subject, ProcessFile::Threads, _) => {
                let thread = Pid(parse_number(name)?);
                let belongs = self.process_of(thread)? == self.process_of(subject.task)?;
                if belongs { Ok(directory_of(thread, true)) } else { Err(ENOENT) }
            }
            _ => Err(ENOENT),
        }
    }

    /// The first such file numbered `from` or higher, with its number and name.
    fn next_changing(&self, directory: Node, from: u32) -> Result<(u32, FileName, Node)> {
        let (number, node) = match directory {
            Node::Machine(MachineFile::Root, _) => {
                let pid = self.state.lock().namespace.processes(from).next().ok_or(ENOENT)?.0;
                (pid.0, directory_of(pid, false))
            }
            Node::Machine(MachineFile::Tessera, _) => {
                let name = self.procfs.lock().published.get(from as usize).ok_or(ENOENT)?.0;
                return Ok((from, name, Node::Machine(MachineFile::Published, from)));
            }
            Node::Process(subject, ProcessFile::Descriptors, _) => {
                let number = self.needs.tasks.descriptor(self.process_of(subject.task)?, from).map_err(gone)?.number;
                (number, Node::Process(subject, ProcessFile::Descriptor, number))
            }
            Node::Process(subject, ProcessFile::Threads, _) => {
                let namespace = &self.state.lock().namespace;
                let pid = namespace.owner(subject.task).map_err(gone)?;
                let threads = namespace.process(pid)?.threads.iter().chain([&pid]);
                let number = threads.map(|thread| thread.0).filter(|&thread| thread >= from).min().ok_or(ENOENT)?;
                (number, directory_of(Pid(number), true))
            }
            _ => return Err(ENOENT),
        };
        let mut name = Text::default();
        write!(name, "{number}")?;
        Ok((number, Name::new(&name.0), node))
    }
}

impl Generated for ProcessManager {
    fn look_up(&self, viewer: Viewer, directory: u64, name: &[u8]) -> Result<GeneratedNode> {
        let directory = Node::from_id(directory)?;
        match directory.fixed_files().find(|(_, fixed, _)| fixed.as_bytes() == name) {
            Some((.., node)) => self.describe(viewer, node),
            None => self.describe(viewer, self.find_changing(directory, name)?),
        }
    }

    fn entry(&self, viewer: Viewer, directory: u64, position: u64) -> Result<GeneratedEntry> {
        let directory = Node::from_id(directory)?;
        if let Some((at, name, node)) = directory.fixed_files().find(|&(at, ..)| at >= position) {
            let name = FileName::new(name.as_bytes()).0;
            return Ok(GeneratedEntry { node: self.describe(viewer, node)?, next: at + 1, name });
        }
        let mut position = position.max(NUMBERED);
        loop {
            let from = u32::try_from(position - NUMBERED).map_err(|_| ENOENT)?;
            let (number, name, node) = self.next_changing(directory, from)?;
            position = NUMBERED + u64::from(number) + 1;
            match self.describe(viewer, node) {
                // It went away a moment ago, which must not end the listing.
                Err(ENOENT) => {}
                node => return Ok(GeneratedEntry { node: node?, next: position, name: name.0 }),
            }
        }
    }

    fn contents(&self, viewer: Viewer, node: u64, into: LeaseMut<'_>) -> Result<usize> {
        match Node::from_id(node)? {
            Node::Machine(file, number) => copy_out(&self.machine_text(viewer, file, number)?.0, into),
            Node::Process(subject, file, number) => self.process_contents(viewer, subject.task, file, number, into),
        }
    }

    fn open(&self, _: Viewer, node: u64, flags: u32) -> Result<OpenGenerated> {
        if flags & O_ACCMODE == O_RDONLY { Ok(OpenGenerated { node, unbuffered: 0 }) } else { Err(EACCES) }
    }

    fn read(&self, _: Viewer, _: u64, _: u64, _: LeaseMut<'_>) -> Result<usize> {
        Err(EINVAL)
    }

    fn write(&self, _: Viewer, _: u64, _: u64, _: Lease<'_>) -> Result<usize> {
        Err(EINVAL)
    }

    fn follow(&self, viewer: Viewer, node: u64) -> Result<LinkTarget> {
        match Node::from_id(node)? {
            Node::Process(subject, file, number) => self.link_target(viewer, subject.task, file, number),
            Node::Machine(..) => Err(EINVAL),
        }
    }

    fn publish(&self, name: &[u8], text: &[u8]) -> Result<()> {
        let stored = FileName::new(name);
        if stored.text() != name || name.contains(&b'/') || matches!(name, b"" | b"." | b"..") {
            return Err(EINVAL);
        }
        let published = &mut self.procfs.lock().published;
        if Node::Machine(MachineFile::Tessera, 0).fixed_files().any(|(_, fixed, _)| fixed.as_bytes() == name)
            || published.iter().any(|(known, _)| known.text() == name)
        {
            return Err(EEXIST);
        }
        published.try_push((stored, try_to_vec(text)?))
    }
}
