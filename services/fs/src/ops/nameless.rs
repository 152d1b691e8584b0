//! Opening what has no name: pipes, files in memory, inotify instances, and the nodes that stand for others' objects.

use super::{open::Reserved, open_flags::Flags};
use crate::FileService;
use crate::caller::Caller;
use crate::data::events::EventQueue;
use crate::handles::{Description, Target};
use crate::inode::{Body, Inode, Template, now};
use crate::tree::name::Name;
use crate::tree::walk::require_known;
use crate::tree::{Place, context::Use};
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::*;
use tessera_api::errno::EINVAL;
use tessera_api::readiness::ALWAYS_READY;
use tessera_api::{CredentialId, Opened, Viewer};
use tessera_sdk::Result;
use tessera_sdk::fallible::{TryGrow, try_arc, try_to_vec};

fn owned_by(caller: &Caller, mode: u32) -> Template {
    Template { mode, user: caller.user, group: caller.group, ..Template::default() }
}

impl Reserved<'_> {
    /// Fills the slot with a description that reads and writes.
    fn fill(self, target: Target, readiness: u32) -> Opened {
        let opened = Opened { handle: self.handle, readiness, kind: self.inode.kind as u16, is_cut: 0, device: 0 };
        let mut description = Description::new(self.inode, self.mount_flags);
        (description.target, description.readable, description.writable) = (target, true, true);
        self.slot.fill(description);
        opened
    }
}

impl FileService {
    /// Makes a file that is not listed in `home`, and reserves `N` handles for it, each of which may fail.
    fn reserve_new<const N: usize>(
        &self,
        opener: CredentialId,
        home: Place,
        name: &[u8],
        template: Template,
        body: Body,
    ) -> Result<[Result<Reserved<'_>>; N]> {
        let (name, mut tree) = (Name::new(name).to_stored()?, self.tree.lock());
        let inode = Inode::new(&tree[home.entry].inode.file_system, template, body, now())?;
        let place = Place { entry: tree.make_entry(Some(home.entry), name, inode)?, ..home };
        let reserved = core::array::from_fn(|_| self.reserve(&mut tree, place, Use::Reading, opener));
        tree.release(place.entry);
        Ok(reserved)
    }

    pub(crate) fn open_node(&self, credential: CredentialId, mode: u32, label: &[u8]) -> Result<Opened> {
        let home = if mode & S_IFMT == S_IFSOCK { self.standard.sockets } else { self.standard.anonymous };
        // Those of no kind are all one node on Linux, which is root's.
        let owner = self.credentials.caller(if mode & S_IFMT == 0 { CredentialId::ROOT } else { credential })?;
        let [reserved] = self.reserve_new(credential, home, label, owned_by(&owner, mode), Body::Nothing)?;
        Ok(reserved?.fill(Target::Elsewhere, ALWAYS_READY))
    }

    pub(crate) fn open_event_queue(&self, credential: CredentialId) -> Result<Opened> {
        let user = self.credentials.caller(credential)?.effective_user();
        let template = Template { mode: 0o600, ..Template::default() };
        let [reserved] =
            self.reserve_new(credential, self.standard.anonymous, b"anon_inode:inotify", template, Body::Nothing)?;
        let (reserved, limits) = (reserved?, &self.tunables);
        let handle = reserved.handle;
        let register = || {
            let queue = try_arc(EventQueue::new(&self.readiness, handle, limits.queued_events.load(Relaxed))?)?;
            self.tree.lock().watches.add_watcher(handle, queue.clone(), user, limits.watchers.load(Relaxed))?;
            Ok(queue)
        };
        let queue = register().inspect_err(|_| self.free_handle(handle))?;
        Ok(reserved.fill(Target::Watcher(queue), handle.0))
    }

    /// It takes no claim as a writer, so that the file can be run while it is open.
    pub(crate) fn open_memory_file(&self, credential: CredentialId, label: &[u8], flags: u32) -> Result<Opened> {
        require_known(flags, MFD_ALLOW_SEALING | MFD_NOEXEC_SEAL | MFD_EXEC)?;
        let (mut name, runs) = (try_to_vec(b"memfd:")?, flags & MFD_NOEXEC_SEAL == 0);
        name.try_extend(label)?;
        if name.len() > NAME_MAX as usize || !runs && flags & MFD_EXEC != 0 {
            return Err(EINVAL);
        }
        let template = owned_by(&self.credentials.caller(credential)?, S_IFREG | if runs { 0o777 } else { 0o666 });
        let [reserved] = self.reserve_new(credential, self.standard.memory, &name, template, Body::empty(S_IFREG)?)?;
        let reserved = reserved?;
        reserved.inode.attributes.lock().links = 0;
        if flags & (MFD_ALLOW_SEALING | MFD_NOEXEC_SEAL) != 0 {
            reserved.inode.unseal(!runs);
        }
        Ok(reserved.fill(Target::File, ALWAYS_READY))
    }

    pub(crate) fn open_pipe(&self, credential: CredentialId) -> Result<[Opened; 2]> {
        let caller = self.credentials.caller(credential)?;
        let [reader, writer] = self.reserve_new(
            credential,
            self.standard.pipes,
            b"",
            owned_by(&caller, S_IFIFO | 0o600),
            Body::empty(S_IFIFO)?,
        )?;
        let ends = [(reader, O_RDONLY), (writer, O_WRONLY)];
        match ends.map(|(reserved, flags)| self.complete(reserved?, Flags(flags), &caller, Viewer::default())) {
            [Ok(reader), Ok(writer)] => Ok([reader, writer]),
            [Ok(end), Err(error)] | [Err(error), Ok(end)] => self.let_go(end.handle).and(Err(error)),
            [Err(error), Err(_)] => Err(error),
        }
    }
}
