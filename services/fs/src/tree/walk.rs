//! Following a path through the tree.
//!
//! A walk never leaves the tree's lock. Where it needs something that only another service knows, it leaves a question
//! in its [`Inquiry`] and fails with [`ASK`]; the question is put with the tree unlocked, and the operation starts
//! again with the answer at hand. So an operation looks up all of its paths before it changes anything.

use super::context::Context;
use super::name::{Name, skip_slashes};
use super::{Place, Tree};
use crate::inode::{Body, Inode};
use crate::inquiry::{ASK, Inquiry};
use crate::{FileService, caller::Caller};
use alloc::vec::Vec;
use linux_raw_sys::general::*;
use tessera_api::errno::*;
use tessera_api::{ContextId, Handle, Origin, Viewer};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, TryGrow};

/// The most symbolic links in one path.
const LINK_LIMIT: u32 = 40;

/// The `RESOLVE_*` flags that keep a walk below the place where it starts.
pub const SCOPED: u32 = RESOLVE_BENEATH | RESOLVE_IN_ROOT;

/// One attempt at an operation, with the tree locked.
pub struct Walk<'a> {
    pub tree: &'a mut Tree,
    pub caller: &'a Caller,
    pub context: ContextId,
    /// The `RESOLVE_*` flags that it is held to. With those that set a scope, the context's root is its top.
    pub resolve: u32,
    pub inquiry: &'a Inquiry,
}

/// A path that has been followed up to its last component.
#[derive(Clone, Copy)]
pub struct Last<'p> {
    /// A directory that the caller may search, unless the path is just slashes.
    pub directory: Place,
    pub name: Name<'p>,
    pub trailing_slash: bool,
}

/// Where a symbolic link leads.
pub enum Link<'a> {
    Text(&'a [u8]),
    Direct(Place),
}

/// How many links a path has led through.
#[derive(Default)]
pub struct LinkCount(u32);

impl FileService {
    /// Runs an operation on the tree for the caller that `origin` names.
    #[inline(always)]
    pub(crate) fn walk<T>(&self, origin: Origin, operation: impl FnMut(&mut Walk<'_>) -> Result<T>) -> Result<T> {
        self.walk_as(&self.credentials.caller(origin.credential)?, origin, operation)
    }

    /// Runs an operation on the tree, as often as it takes to answer its questions.
    #[inline(always)]
    pub(crate) fn walk_as<T>(
        &self,
        caller: &Caller,
        origin: Origin,
        mut operation: impl FnMut(&mut Walk<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut inquiry = Inquiry::default();
        let mut tree = self.tree.lock();
        loop {
            let mut walk = Walk { tree: &mut tree, caller, context: origin.context, resolve: 0, inquiry: &inquiry };
            let result = operation(&mut walk);
            if !matches!(result, Err(ASK)) {
                inquiry.finish(&mut tree);
                return result;
            }
            tree = self.ask(tree, &mut inquiry, Viewer { process: origin.process, credential: origin.credential })?;
        }
    }
}

impl Walk<'_> {
    #[inline(always)]
    pub fn inode(&self, place: Place) -> &Arc<Inode> {
        &self.tree[place.entry].inode
    }

    #[inline(always)]
    pub fn context(&self) -> Result<&Context> {
        self.tree.context(self.context)
    }

    /// The place that a path names, by `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    #[inline(never)]
    pub fn find(&self, at: Handle, path: &[u8], flags: u32) -> Result<Place> {
        self.find_in_line(at, path, flags)
    }

    /// [`find`](Self::find) without the call, for `stat` and `open`, which are most of all walks.
    #[inline(always)]
    pub fn find_in_line(&self, at: Handle, path: &[u8], flags: u32) -> Result<Place> {
        if path.is_empty() && flags & AT_EMPTY_PATH != 0 {
            return self.tree.start(self.context, at);
        }
        let mut links = LinkCount::default();
        let last = self.descend(self.first(at, path)?, path, &mut links)?;
        let mut place = self.step(last.directory, last.name)?;
        if self.tree[place.entry].kind == S_IFLNK && (last.trailing_slash || flags & AT_SYMLINK_NOFOLLOW == 0) {
            place = self.follow(last.directory, place, true, &mut links)?;
        }
        if last.trailing_slash && !self.tree[place.entry].is_directory() { Err(ENOTDIR) } else { Ok(place) }
    }

    /// Follows a path up to its last component.
    #[inline]
    pub fn find_last<'p>(&self, at: Handle, path: &'p [u8], links: &mut LinkCount) -> Result<Last<'p>> {
        self.descend(self.first(at, path)?, path, links)
    }

    /// Follows the text of a link in `directory` up to its last component.
    pub fn find_last_of_link<'p>(&self, directory: Place, text: &'p [u8], links: &mut LinkCount) -> Result<Last<'p>> {
        self.descend(self.first_of_link(directory, text)?, text, links)
    }

    #[inline(always)]
    fn first(&self, at: Handle, path: &[u8]) -> Result<Place> {
        match path {
            [] => Err(ENOENT),
            _ if path.len() >= PATH_MAX as usize => Err(ENAMETOOLONG),
            [b'/', ..] => Ok(self.context()?.root),
            _ => self.tree.start(self.context, at),
        }
    }

    fn first_of_link(&self, directory: Place, text: &[u8]) -> Result<Place> {
        match text {
            [] => Err(ENOENT),
            [b'/', ..] if self.resolve & RESOLVE_BENEATH != 0 => Err(EXDEV),
            [b'/', ..] => self.jump(directory, self.context()?.root),
            _ => Ok(directory),
        }
    }

    /// Goes to a place that may be on another mount.
    #[inline(always)]
    pub fn jump(&self, from: Place, to: Place) -> Result<Place> {
        if self.resolve & RESOLVE_NO_XDEV != 0 && from.mount != to.mount { Err(EXDEV) } else { Ok(to) }
    }

    /// Goes to what is seen at a place.
    #[inline(always)]
    pub fn enter(&self, place: Place) -> Result<Place> {
        if self.tree[place.entry].is_mount_point() { self.jump(place, self.tree.visible(place)) } else { Ok(place) }
    }

    #[inline(always)]
    fn descend<'p>(&self, mut directory: Place, path: &'p [u8], links: &mut LinkCount) -> Result<Last<'p>> {
        let mut rest = skip_slashes(path);
        if rest.is_empty() {
            return Ok(Last { directory, name: Name::new(&[]), trailing_slash: true });
        }
        loop {
            self.require_search(directory)?;
            let (name, after) = Name::split(rest);
            rest = skip_slashes(after);
            if rest.is_empty() {
                return Ok(Last { directory, name, trailing_slash: !after.is_empty() });
            }
            let place = self.step(directory, name)?;
            let is_link = self.tree[place.entry].kind == S_IFLNK;
            directory = if is_link { self.follow(directory, place, false, links)? } else { place };
        }
    }

    /// Checks that a place is a directory in which the caller may look names up.
    #[inline(always)]
    pub fn require_search(&self, place: Place) -> Result<()> {
        let entry = &self.tree[place.entry];
        match entry.kind {
            S_IFDIR if self.caller.can(CAP_DAC_READ_SEARCH) => Ok(()),
            S_IFDIR => self.caller.require(&entry.inode, X_OK),
            _ => Err(ENOTDIR),
        }
    }

    /// Where one component leads from a directory, through any mounts but not through a link.
    #[inline(always)]
    pub fn step(&self, directory: Place, name: Name<'_>) -> Result<Place> {
        match self.tree.child(directory.entry, name) {
            Some(entry) => self.enter(Place { entry, ..directory }),
            None => self.step_unlisted(directory, name),
        }
    }

    #[inline(never)]
    fn step_unlisted(&self, directory: Place, name: Name<'_>) -> Result<Place> {
        if name.is_ordinary() {
            return self.unlisted_child(directory, name)?.ok_or(ENOENT);
        }
        if name.bytes != b".." {
            return Ok(directory);
        }
        match self.tree.named_by(directory, self.context()?.root) {
            Some(named) => self.enter(self.jump(directory, self.tree.parent_of(named))?),
            None if self.resolve & RESOLVE_BENEATH != 0 => Err(EXDEV),
            None => self.enter(directory),
        }
    }

    /// The entry with an ordinary last component's name, if there is one, whatever is mounted on it.
    #[inline]
    pub fn child(&self, last: &Last<'_>) -> Result<Option<Place>> {
        match self.tree.child(last.directory.entry, last.name) {
            Some(entry) => Ok(Some(Place { entry, ..last.directory })),
            None => self.unlisted_child(last.directory, last.name),
        }
    }

    #[inline]
    fn unlisted_child(&self, directory: Place, name: Name<'_>) -> Result<Option<Place>> {
        if name.bytes.len() > NAME_MAX as usize {
            return Err(ENAMETOOLONG);
        }
        match self.inode(directory).body {
            Body::Generated { .. } => self.inquiry.child(directory, name),
            _ => Ok(None),
        }
    }

    /// The text of a symbolic link, or `EINVAL` for any other file.
    pub fn link_text(&self, link: Place) -> Result<&[u8]> {
        match &self.inode(link).body {
            Body::Link(text) => Ok(text),
            Body::Generated { .. } if self.inode(link).kind == S_IFLNK => self.inquiry.text(link),
            _ => Err(EINVAL),
        }
    }

    /// Where a link in `directory` leads, if the caller may follow it. `ends_path` says that nothing comes after it.
    pub fn read(&self, directory: Place, link: Place, ends_path: bool, links: &mut LinkCount) -> Result<Link<'_>> {
        links.0 += 1;
        let is_barred = self.resolve & RESOLVE_NO_SYMLINKS != 0 || self.tree[link.mount].flags & MS_NOSYMFOLLOW != 0;
        if links.0 > LINK_LIMIT || is_barred {
            return Err(ELOOP);
        }
        if ends_path && self.is_planted(directory, link) {
            return Err(EACCES);
        }
        match self.inode(link).body {
            Body::Generated { is_direct: true, .. } => match self.inquiry.target(link)? {
                _ if self.resolve & RESOLVE_NO_MAGICLINKS != 0 => Err(ELOOP),
                _ if self.resolve & SCOPED != 0 => Err(EXDEV),
                target => self.jump(link, target).map(Link::Direct),
            },
            _ => self.link_text(link).map(Link::Text),
        }
    }

    /// Whether a link is a stranger's in a directory such as `/tmp`, as Linux's `protected_symlinks` has it.
    fn is_planted(&self, directory: Place, link: Place) -> bool {
        let (owner, directory) = (self.inode(link).metadata().user, self.inode(directory).metadata());
        directory.mode & (S_ISVTX | S_IWOTH) == S_ISVTX | S_IWOTH
            && owner != self.caller.user
            && owner != directory.user
    }

    /// Follows a link to its end. What is left of the links on the way waits on the heap, since the stack is small.
    #[inline(never)]
    fn follow(&self, mut directory: Place, mut place: Place, ends_path: bool, links: &mut LinkCount) -> Result<Place> {
        let (mut rest, mut waiting): (&[u8], Vec<&[u8]>) = (&[], Vec::new());
        loop {
            if self.tree[place.entry].kind == S_IFLNK {
                let ends_path = ends_path && waiting.is_empty() && skip_slashes(rest).is_empty();
                place = match self.read(directory, place, ends_path, links)? {
                    Link::Direct(target) => target,
                    Link::Text(text) => {
                        if !rest.is_empty() {
                            waiting.try_push(rest)?;
                        }
                        rest = text;
                        self.first_of_link(directory, text)?
                    }
                };
            }
            while skip_slashes(rest).is_empty() {
                if !rest.is_empty() && !self.tree[place.entry].is_directory() {
                    return Err(ENOTDIR);
                }
                let Some(next) = waiting.pop() else { return Ok(place) };
                rest = next;
            }
            self.require_search(place)?;
            let (name, after) = Name::split(skip_slashes(rest));
            (directory, place, rest) = (place, self.step(place, name)?, after);
        }
    }
}

/// `EINVAL` if `flags` has any but the `known` ones.
#[inline(always)]
pub fn require_known(flags: u32, known: u32) -> Result<()> {
    if flags & !known == 0 { Ok(()) } else { Err(EINVAL) }
}
