//! The `Generated` interface: finding and listing the files of `/proc`, and who may see them.

mod catalog;
mod layout;
mod load;
mod machine;
mod memory;
mod portrait;
mod process;
mod processors;

pub use catalog::Catalog;
pub use load::Averages;

use crate::access::Judged;
use crate::process::{Life, Name};
use crate::{ProcessManager, State};
use catalog::{NETWORK, ROOT};
use layout::{File, NUMBER_LIMIT, Node, OPEN_DIRECTORY, Subject};
use linux_raw_sys::general::{O_ACCMODE, O_RDONLY, O_WRONLY, S_IFLNK, S_IFMT, S_IWUSR};
use tessera_api::errno::{EACCES, EBADF, EINVAL, ENOENT, EOVERFLOW, EPERM, ESRCH};
use tessera_api::{
    CredentialId, Descriptor, Generated, GeneratedEntry, GeneratedNode, Inspected, LinkTarget, NodeId, OpenGenerated,
    Pid, Processes, Publisher, Viewer,
};
use tessera_sdk::fallible::Text;
use tessera_sdk::{Error, Lease, LeaseMut, Result};

/// The position of a directory's first numbered file. Named files come before it.
const NUMBERED: u32 = NUMBER_LIMIT;
/// How much of one write to a file of text is looked at.
const LONGEST_SETTING: usize = 256;

type FileName = Name<32>;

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

impl State {
    fn directory_of(&self, task: Pid, as_thread: bool) -> Result<Node> {
        let generation = self.namespace.number(task)?.generation;
        Ok(Node::Process(Subject::new(task, generation, as_thread), File::Directory, 0))
    }

    /// The process that a subject is part of, unless its number has passed on.
    fn process_of(&self, subject: Subject) -> Result<Pid> {
        let now = Subject::new(subject.task, self.namespace.number(subject.task)?.generation, subject.as_thread);
        if now.generation == subject.generation { self.namespace.owner(subject.task) } else { Err(ESRCH) }
    }

    /// The task whose `/proc/N` has this id.
    pub fn task_of_directory(&self, id: u64) -> Result<Pid> {
        match Node::from_id(id) {
            Ok(Node::Process(subject, File::Directory, _)) if !subject.as_thread => {
                self.process_of(subject).map(|_| subject.task)
            }
            _ => Err(EBADF),
        }
    }

    /// `EACCES` unless the viewer may see a subject's memory and files.
    fn open_to(&self, viewer: Viewer, subject: Subject) -> Result<Inspected> {
        self.process_of(subject)?;
        self.may_inspect(viewer, Judged::ByFileIds, subject.task)
            .map_err(|error| if error == EPERM { EACCES } else { error })
    }

    /// The user and group that own a process's file.
    fn owner_of(&self, viewer: Viewer, subject: Subject, file: File) -> Result<(u32, u32)> {
        let pid = self.process_of(subject)?;
        let (process, ids) = (self.namespace.process(pid)?, self.credentials_of(subject.task)?);
        Ok(if file.mode() == OPEN_DIRECTORY || process.dumpable && process.life != Life::Zombie {
            (ids.user.effective, ids.group.effective)
        } else if pid == viewer.process && (file == File::Descriptors || file == File::Name && subject.as_thread) {
            // A process may always list its descriptors and name its threads, and `fs` decides by the owner.
            (self.credentials.get(viewer.credential)?.user.files, 0)
        } else {
            (0, 0)
        })
    }
}

impl ProcessManager {
    /// A subject's first open descriptor numbered `from` or higher.
    fn next_descriptor(&self, subject: Subject, from: u32) -> Result<Descriptor> {
        let pid = self.state.lock().process_of(subject)?;
        self.needs.inspection.descriptor(pid, subject.task, from).map_err(gone)
    }

    fn descriptor(&self, subject: Subject, number: u32) -> Result<Descriptor> {
        Some(self.next_descriptor(subject, number)?).filter(|found| found.number == number).ok_or(ENOENT)
    }

    /// A file's attributes, if it exists.
    fn describe(&self, viewer: Viewer, node: Node) -> Result<GeneratedNode> {
        let (subject, file, number) = match node {
            Node::Machine(index) => {
                return Ok(GeneratedNode {
                    id: node.id(),
                    mode: self.catalog.lock().mode(index)?,
                    ..Default::default()
                });
            }
            Node::Process(subject, file, number) => (subject, file, number),
        };
        let (user, group) = self.state.lock().owner_of(viewer, subject, file)?;
        let mode = file.mode()
            | match file {
                File::Description => self.descriptor(subject, number).map(|_| 0)?,
                File::Descriptor => match self.descriptor(subject, number)?.flags & O_ACCMODE {
                    O_RDONLY => 0o500,
                    O_WRONLY => 0o300,
                    _ => 0o700,
                },
                _ => 0,
            };
        let direct = (mode & S_IFMT == S_IFLNK).into();
        Ok(GeneratedNode { id: node.id(), mode, user, group, direct, ..Default::default() })
    }

    /// The kind of file that a directory has for each descriptor.
    fn kind_in(&self, viewer: Viewer, subject: Subject, directory: File) -> Result<File> {
        match directory {
            File::Descriptors => Ok(File::Descriptor),
            File::Descriptions => self.state.lock().open_to(viewer, subject).map(|_| File::Description),
            _ => Err(ENOENT),
        }
    }

    /// What a name in a directory would be, if it exists.
    fn find(&self, viewer: Viewer, directory: Node, name: &[u8]) -> Result<Node> {
        match (directory, parse_number(name)) {
            (Node::Machine(ROOT), Ok(task)) => self.state.lock().directory_of(Pid(task), false),
            (Node::Machine(index), _) => self.find_in_catalog(index, name).map(Node::Machine),
            (Node::Process(_, File::Network, _), _) => self.find_in_catalog(NETWORK, name).map(Node::Machine),
            (Node::Process(subject, File::Directory, _), _) => {
                subject.files().find(|(_, known, _)| known.as_bytes() == name).map(|(.., node)| node).ok_or(ENOENT)
            }
            (Node::Process(subject, File::Threads, _), thread) => {
                let (state, thread) = (self.state.lock(), Pid(thread?));
                let belongs = state.namespace.owner(thread)? == state.process_of(subject)?;
                if belongs { state.directory_of(thread, true) } else { Err(ENOENT) }
            }
            (Node::Process(subject, directory, _), number) => {
                Ok(Node::Process(subject, self.kind_in(viewer, subject, directory)?, number?))
            }
        }
    }

    /// A directory's first named file at or after a position.
    fn next_named(&self, directory: Node, from: u32) -> Result<Option<(u32, FileName, Node)>> {
        let index = match directory {
            Node::Machine(index) => index,
            Node::Process(_, File::Network, _) => NETWORK,
            Node::Process(subject, File::Directory, _) => {
                let found = subject.files().find(|&(at, ..)| at >= from);
                return Ok(found.map(|(at, name, node)| (at, Name::new(name.as_bytes()), node)));
            }
            Node::Process(..) => return Ok(None),
        };
        Ok(self.whole_catalog()?.children(index, from).next().map(|(at, name)| (at, *name, Node::Machine(at))))
    }

    /// The same for its numbered files.
    fn next_numbered(&self, viewer: Viewer, directory: Node, position: u32) -> Result<(u32, FileName, Node)> {
        let from = position.saturating_sub(NUMBERED);
        let (number, node) = match directory {
            Node::Machine(ROOT) => {
                let state = self.state.lock();
                let pid = state.namespace.processes(from).next().ok_or(ENOENT)?.0;
                (pid.0, state.directory_of(pid, false)?)
            }
            Node::Machine(_) => return Err(ENOENT),
            Node::Process(subject, File::Threads, _) => {
                let state = self.state.lock();
                let threads = state.namespace.process(state.process_of(subject)?)?.all_threads();
                let tid = threads.map(|thread| thread.tid.0).filter(|&tid| tid >= from).min().ok_or(ENOENT)?;
                (tid, state.directory_of(Pid(tid), true)?)
            }
            Node::Process(subject, directory, _) => {
                let kind = self.kind_in(viewer, subject, directory)?;
                let number = self.next_descriptor(subject, from)?.number;
                (number, Node::Process(subject, kind, number))
            }
        };
        let mut name = Text::default();
        write!(name, "{number}")?;
        Ok((NUMBERED + number, Name::new(&name.0), node))
    }

    /// `EACCES` unless a file about the machine is a tunable, and the writer is root. No capability stands in for that.
    fn check_tuner(&self, writer: CredentialId, index: u32) -> Result<()> {
        let tunable = self.catalog.lock().mode(index)? & S_IWUSR != 0;
        if tunable && self.credentials(writer)?.user.effective == 0 { Ok(()) } else { Err(EACCES) }
    }
}

impl Generated for ProcessManager {
    fn look_up(&self, viewer: Viewer, directory: NodeId, name: &[u8]) -> Result<GeneratedNode> {
        self.find(viewer, Node::from_id(directory.id)?, name).and_then(|node| self.describe(viewer, node)).map_err(gone)
    }

    fn entry(&self, viewer: Viewer, directory: NodeId, position: u64) -> Result<GeneratedEntry> {
        let (directory, mut position) = (Node::from_id(directory.id)?, u32::try_from(position).map_err(|_| ENOENT)?);
        loop {
            let named = self.next_named(directory, position)?;
            let (at, name, node) =
                named.map_or_else(|| self.next_numbered(viewer, directory, position), Ok).map_err(gone)?;
            position = at + 1;
            match self.describe(viewer, node) {
                // It went away a moment ago, which must not end the listing.
                Err(ENOENT | ESRCH) => {}
                node => return GeneratedEntry::new(name.text(), node?, position.into()),
            }
        }
    }

    fn open(&self, viewer: Viewer, NodeId { id, .. }: NodeId, flags: u32) -> Result<OpenGenerated> {
        match Node::from_id(id)? {
            Node::Machine(index) if flags & O_ACCMODE != O_RDONLY => self.check_tuner(viewer.credential, index)?,
            Node::Process(subject, file, _) if file.shows_space() => {
                let state = self.state.lock();
                let execs = state.namespace.process(state.open_to(viewer, subject)?.process)?.execs;
                let node =
                    if execs < NUMBER_LIMIT { Node::Process(subject, file, execs) } else { return Err(EOVERFLOW) };
                return Ok(OpenGenerated { node: node.id(), unbuffered: (file == File::Memory).into() });
            }
            _ => {}
        }
        Ok(OpenGenerated { node: id, unbuffered: 0 })
    }

    fn contents(&self, viewer: Viewer, node: NodeId, into: LeaseMut<'_>) -> Result<usize> {
        match Node::from_id(node.id)? {
            Node::Machine(index) => self.machine_contents(viewer, index, into),
            Node::Process(subject, file, execs) if file.shows_space() => {
                self.with_space(viewer, subject, execs, |target| self.space_contents(target, file, into))
            }
            Node::Process(subject, file, number) => self.process_contents(viewer, subject, file, number, into),
        }
    }

    fn read(&self, viewer: Viewer, node: NodeId, offset: u64, into: LeaseMut<'_>) -> Result<usize> {
        let Node::Process(subject, File::Memory, execs) = Node::from_id(node.id)? else { return Err(EINVAL) };
        self.with_space(viewer, subject, execs, |target| self.read_memory(target, offset, into))
    }

    fn write(&self, viewer: Viewer, node: NodeId, offset: u64, from: Lease<'_>) -> Result<usize> {
        let node = Node::from_id(node.id)?;
        if let Node::Process(subject, File::Memory, execs) = node {
            return self.with_space(viewer, subject, execs, |target| self.write_memory(target, offset, from));
        }
        let mut buffer = [0; LONGEST_SETTING];
        let text = &mut buffer[..from.len().min(LONGEST_SETTING)];
        from.read(0, text)?;
        match node {
            // As on Linux, a tunable takes its value from the start of the file and ignores what comes later.
            Node::Machine(_) if offset != 0 || text.is_empty() => Ok(()),
            Node::Machine(index) => {
                self.check_tuner(viewer.credential, index).and_then(|()| self.tune_machine(index, text))
            }
            Node::Process(subject, file, _) => self.state.lock().write_setting(viewer, subject, file, text),
        }?;
        Ok(from.len())
    }

    fn follow(&self, viewer: Viewer, node: NodeId) -> Result<LinkTarget> {
        let Node::Process(subject, file, number) = Node::from_id(node.id)? else { return Err(EINVAL) };
        self.link_target(viewer, subject, file, number).map_err(gone)
    }
}

impl Publisher for ProcessManager {
    fn publish(&self, name: &[u8], text: &[u8]) -> Result<()> {
        self.add_published(name, text)
    }
}
