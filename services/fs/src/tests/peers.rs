//! A stand-in for `proc`.

use super::*;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use tessera_sdk::{Lease, LeaseMut};

/// The supplementary group of every user.
pub const STAFF: u32 = 50;
/// The credentials of user 1000 while running a program that is set-user-id root.
pub const ELEVATED: u32 = 9000;

/// Its tree has `self` → `7`; `7/count`, which says how often it was made; `7/large`; `7/fd`, a direct link; and
/// `7/offset`, which is unbuffered.
#[derive(Default)]
pub struct FakeProc {
    pub files: OnceLock<&'static FileService>,
    pub descriptor: AtomicU32,
    pub credential_calls: AtomicU32,
    /// The offset and length of each write to the tree.
    pub written: Mutex<Vec<(u64, usize)>>,
    pub signalled: Mutex<Vec<Pid>>,
    made: AtomicU32,
}

/// Each node's directory, name and mode. Its id is two more than its index.
const NODES: [(u64, &str, u32); 6] = [
    (GENERATED_ROOT, "self", S_IFLNK | 0o777),
    (GENERATED_ROOT, "7", S_IFDIR | 0o555),
    (3, "count", S_IFREG | 0o444),
    (3, "large", S_IFREG | 0o400),
    (3, "fd", S_IFLNK | 0o777),
    (3, "offset", S_IFREG | 0o644),
];

fn children(directory: u64) -> impl Iterator<Item = (&'static str, GeneratedNode)> {
    let node = |id, name, mode| GeneratedNode { id, mode, direct: u16::from(name == "fd"), ..Default::default() };
    (2..).zip(NODES).filter(move |(_, row)| row.0 == directory).map(move |(id, row)| (row.1, node(id, row.1, row.2)))
}

impl Generated for FakeProc {
    fn look_up(&self, _: Viewer, directory: NodeId, name: &[u8]) -> Result<GeneratedNode> {
        children(directory.id).find(|child| child.0.as_bytes() == name).map(|child| child.1).ok_or(ENOENT)
    }

    fn entry(&self, _: Viewer, directory: NodeId, position: u64) -> Result<GeneratedEntry> {
        let (name, node) = children(directory.id).nth(position as usize).ok_or(ENOENT)?;
        GeneratedEntry::new(name.as_bytes(), node, position + 1)
    }

    fn contents(&self, viewer: Viewer, NodeId { id: node, .. }: NodeId, mut into: LeaseMut<'_>) -> Result<usize> {
        // Like the real one it calls back, which would hang if the tree were locked.
        self.files.get().unwrap().mount_table((&mut [0; 16][..]).into())?;
        let text = match NODES[node as usize - 2].1 {
            "self" => viewer.process.0.to_string(),
            "count" => format!("made {}", self.made.fetch_add(1, Relaxed) + 1),
            "large" => "x".repeat(10_000),
            _ => "elsewhere".into(),
        };
        into.write(0, &text.as_bytes()[..text.len().min(into.len())]).map(|()| text.len())
    }

    fn open(&self, _: Viewer, NodeId { id: node, .. }: NodeId, flags: u32) -> Result<OpenGenerated> {
        match NODES[node as usize - 2].1 {
            "offset" => Ok(OpenGenerated { node, unbuffered: 1 }),
            _ if flags & O_ACCMODE != O_RDONLY => Err(EACCES),
            _ => Ok(OpenGenerated { node, unbuffered: 0 }),
        }
    }

    fn read(&self, _: Viewer, _: NodeId, offset: u64, mut into: LeaseMut<'_>) -> Result<usize> {
        into.write(0, &[offset as u8]).map(|()| 1)
    }

    fn write(&self, _: Viewer, _: NodeId, offset: u64, from: Lease<'_>) -> Result<usize> {
        self.written.lock().unwrap().push((offset, from.len()));
        Ok(from.len())
    }

    fn follow(&self, _: Viewer, _: NodeId) -> Result<LinkTarget> {
        Ok(LinkTarget { handle: Handle(self.descriptor.load(Relaxed)), context: ContextId::INITIAL })
    }
}

macro_rules! refused {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $(_: $argument),*) -> Result<$result> { Err(ENOSYS) })*
    };
}

impl Processes for FakeProc {
    fn addressee(&self, process: Pid, credential: CredentialId) -> Result<Addressee> {
        Ok(Addressee { process, generation: 0, credential })
    }

    fn signal_addressee(&self, addressee: Addressee, _: SignalInfo) -> Result<()> {
        self.signalled.lock().unwrap().push(addressee.process);
        Ok(())
    }

    fn credentials(&self, id: CredentialId) -> Result<Credentials> {
        self.credential_calls.fetch_add(1, Relaxed);
        let ids = |real, others| Ids { real, effective: others, saved: others, files: others };
        let (user, group) = if id.0 == ELEVATED { (ids(1000, 0), 1000) } else { (ids(id.0, id.0), id.0) };
        let privilege = if id.0 == ELEVATED { Credentials::ROOT } else { Credentials::default() };
        Ok(Credentials { id, user, group: ids(group, group), ..privilege })
    }

    fn groups(&self, _: CredentialId, mut into: LeaseMut<'_>) -> Result<usize> {
        into.write(0, &STAFF.to_ne_bytes()[..into.len().min(4)]).map(|()| 1)
    }

    refused! {
        kill(Pid, CredentialId, i32, SignalInfo) -> ();
        may_signal(Pid, CredentialId, Pid, u32) -> Pid;
        signal_group(Pid, u32) -> ();
        job(Pid) -> Job;
        session_of_group(Pid) -> Pid;
        set_terminal(Pid, u32, Pid) -> ();
        leave_terminal(Pid) -> ();
        hang_up_all() -> ();
        limits(CredentialId, Pid) -> [Limit; LIMIT_COUNT];
        children_usage(Pid) -> Usage;
    }
}
