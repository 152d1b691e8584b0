//! The places from which paths start: those of contexts and of open handles.

use super::mount::NamespaceId;
use super::{Place, Tree};
use crate::inode::Inode;
use tessera_api::errno::EBADF;
use tessera_api::{ContextId, CredentialId, Handle};
use tessera_sdk::{Error, Result, fallible::Arc};

/// What a process's paths depend on. It pins its two places.
#[derive(Clone, Copy)]
pub struct Context {
    pub root: Place,
    pub working_directory: Place,
    pub umask: u32,
    pub namespace: NamespaceId,
}

/// What a handle is for, as far as that is in the way of a lease or keeps its mount from becoming read-only.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Naming,
    Reading,
    /// Of a regular file.
    Writing,
}

/// The place that a handle pins.
pub struct OpenPlace {
    pub place: Place,
    pub usage: Use,
    pub opener: CredentialId,
}

impl Tree {
    #[inline(always)]
    pub fn context(&self, id: ContextId) -> Result<&Context> {
        self.contexts.get(id.0).ok_or(Error::BAD_HANDLE)
    }

    pub fn context_mut(&mut self, id: ContextId) -> Result<&mut Context> {
        self.contexts.get_mut(id.0).ok_or(Error::BAD_HANDLE)
    }

    pub fn add_context(&mut self, context: Context) -> Result<ContextId> {
        let id = self.contexts.try_insert(context)?;
        self.pin(context.root);
        self.pin(context.working_directory);
        Ok(ContextId(id))
    }

    pub fn remove_context(&mut self, id: ContextId) -> Result<()> {
        let context = self.contexts.remove(id.0).ok_or(Error::BAD_HANDLE)?;
        self.unpin(context.root);
        self.unpin(context.working_directory);
        Ok(())
    }

    /// The handle that [`add_handle`](Self::add_handle) gives next.
    #[inline]
    pub fn next_handle(&self) -> Handle {
        Handle(self.open.next_index())
    }

    #[inline(always)]
    pub fn add_handle(&mut self, open: OpenPlace) -> Result<Handle> {
        let (place, handle) = (open.place, self.open.try_insert(open)?);
        self.pin(place);
        Ok(Handle(handle))
    }

    /// Frees a handle's number, with the result of [`release`](Self::release).
    #[inline]
    pub fn remove_handle(&mut self, handle: Handle) -> Option<Arc<Inode>> {
        let open = self.open.remove(handle.0)?;
        self.unpin(open.place)
    }

    pub fn open_places(&self) -> impl Iterator<Item = (Handle, &OpenPlace)> {
        self.open.iter().map(|(handle, open)| (Handle(handle), open))
    }

    #[inline]
    pub fn place_of(&self, handle: Handle) -> Result<Place> {
        self.open.get(handle.0).map(|open| open.place).ok_or(EBADF)
    }

    pub fn opener_of(&self, handle: Handle) -> Result<CredentialId> {
        self.open.get(handle.0).map(|open| open.opener).ok_or(EBADF)
    }

    /// The place of a handle, or of the context's working directory.
    #[inline]
    pub fn start(&self, context: ContextId, at: Handle) -> Result<Place> {
        if at == Handle::WORKING_DIRECTORY { Ok(self.context(context)?.working_directory) } else { self.place_of(at) }
    }
}
