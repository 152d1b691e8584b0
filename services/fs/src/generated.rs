//! The adapter that shows a [`Generated`](tessera_api::Generated) tree as a file system.
//!
//! What a name means there depends on who asks and when, so its entries are never listed in the tree: they last for one
//! operation, or for as long as a handle or context pins them.

use crate::FileService;
use crate::handles::Target;
use crate::inode::{Body, Inode, Template, now};
use crate::tree::name::{Name, StoredName};
use crate::tree::{Place, Tree};
use alloc::{boxed::Box, vec::Vec};
use core::cell::Cell;
use linux_raw_sys::general::{S_IFMT, S_IFREG};
use tessera_api::errno::{EBADF, EINVAL, ELOOP, ENOENT};
use tessera_api::{CURRENT_POSITION, GeneratedNode, Handle, LinkTarget, OpenGenerated, Viewer};
use tessera_sdk::fallible::{TryGrow, try_box};
use tessera_sdk::{Error, LeaseMut, PAGE_SIZE, Result, sync::MutexGuard};

/// Ends an attempt at an operation that has left a question. It never leaves the service.
pub const ASK: Error = Error::new(u64::MAX);

/// The most questions in one operation, each of which starts it again.
const QUESTION_LIMIT: usize = 256;

/// What a walk wants to know of a place.
enum Question {
    Child(StoredName),
    Text,
    Target,
}

enum Answer {
    Place(Place),
    Text(Vec<u8>),
}

/// A question, and its answer once there is one. It pins the places in both.
struct Exchange {
    about: Place,
    question: Question,
    answer: Option<Answer>,
    earlier: Option<Box<Exchange>>,
}

/// What an operation has asked so far. It is two words, since most ask nothing.
#[derive(Default)]
pub struct Inquiry {
    answered: Option<Box<Exchange>>,
    pending: Cell<Option<Box<Exchange>>>,
}

impl Inquiry {
    fn exchanges(&self) -> impl Iterator<Item = &Exchange> {
        core::iter::successors(self.answered.as_deref(), |exchange| exchange.earlier.as_deref())
    }

    fn answer(&self, about: Place, asked: impl Fn(&Question) -> bool) -> Option<&Answer> {
        self.exchanges().find(|exchange| exchange.about == about && asked(&exchange.question))?.answer.as_ref()
    }

    fn leave<T>(&self, about: Place, question: Question) -> Result<T> {
        if self.exchanges().count() == QUESTION_LIMIT {
            return Err(ELOOP);
        }
        self.pending.set(Some(try_box(Exchange { about, question, answer: None, earlier: None })?));
        Err(ASK)
    }

    /// The file with this name in a generated directory.
    #[cold]
    pub fn child(&self, directory: Place, name: Name<'_>) -> Result<Place> {
        match self.answer(directory, |question| matches!(question, Question::Child(asked) if asked.is(name))) {
            Some(&Answer::Place(place)) => Ok(place),
            _ => self.leave(directory, Question::Child(name.to_stored()?)),
        }
    }

    /// The text of a generated link.
    pub fn text(&self, link: Place) -> Result<&[u8]> {
        match self.answer(link, |question| matches!(question, Question::Text)) {
            Some(Answer::Text(text)) => Ok(text),
            _ => self.leave(link, Question::Text),
        }
    }

    /// Where a direct link leads.
    pub fn target(&self, link: Place) -> Result<Place> {
        match self.answer(link, |question| matches!(question, Question::Target)) {
            Some(&Answer::Place(place)) => Ok(place),
            _ => self.leave(link, Question::Target),
        }
    }

    /// Drops the pins.
    #[inline(always)]
    pub fn finish(&mut self, tree: &mut Tree) {
        if self.answered.is_some() {
            self.forget_answers(tree);
        }
    }

    #[cold]
    fn forget_answers(&mut self, tree: &mut Tree) {
        while let Some(exchange) = self.answered.take() {
            if let Some(Answer::Place(place)) = exchange.answer {
                tree.unpin(place);
            }
            tree.unpin(exchange.about);
            self.answered = exchange.earlier;
        }
    }
}

/// A generated file or directory that is open.
pub struct GeneratedFile {
    pub node: u64,
    /// The opener, so that handing the file to a more privileged reader reveals nothing more.
    pub viewer: Viewer,
    /// Made by the first read, so that all reads see one state.
    text: Option<Vec<u8>>,
    /// Whether it has no text, so that each read goes to the service.
    unbuffered: bool,
}

/// An inode's attributes for a generated file.
pub fn template_of(node: GeneratedNode) -> Template {
    Template { mode: node.mode, user: node.user, group: node.group, ..Template::default() }
}

impl FileService {
    /// Unlocks the tree, gets the pending question answered and locks it again. An error finishes the inquiry.
    #[cold]
    pub(crate) fn ask<'a>(
        &'a self,
        mut tree: MutexGuard<'a, Tree>,
        inquiry: &mut Inquiry,
        viewer: Viewer,
    ) -> Result<MutexGuard<'a, Tree>> {
        let mut exchange = inquiry.pending.take().ok_or(Error::INVALID)?;
        let Body::Generated(node) = tree[exchange.about.entry].inode.body else {
            inquiry.finish(&mut tree);
            return Err(Error::INVALID);
        };
        tree.pin(exchange.about);
        drop(tree);
        let answer = match &exchange.question {
            Question::Child(name) => self.generate_child(viewer, exchange.about, node.id, name.as_name()),
            Question::Text => self.generate_text(viewer, node.id).map(Answer::Text),
            Question::Target => self.find_target(viewer, node.id),
        };
        let outcome = answer.map(|answer| exchange.answer = Some(answer));
        exchange.earlier = inquiry.answered.take();
        inquiry.answered = Some(exchange);
        let mut tree = self.tree.lock();
        outcome.inspect_err(|_| inquiry.finish(&mut tree)).map(|()| tree)
    }

    fn generate_child(&self, viewer: Viewer, directory: Place, node: u64, name: Name<'_>) -> Result<Answer> {
        let node = self.needs.generated.look_up(viewer, node, name.bytes)?;
        let mut tree = self.tree.lock();
        let file_system = &tree[directory.entry].inode.file_system;
        let inode = Inode::new(file_system, template_of(node), Body::Generated(node), now())?;
        let place = Place { entry: tree.make_entry(Some(directory.entry), name.to_stored()?, inode)?, ..directory };
        tree.pin(place);
        tree.release(place.entry);
        Ok(Answer::Place(place))
    }

    fn generate_text(&self, viewer: Viewer, node: u64) -> Result<Vec<u8>> {
        let (mut text, mut room) = (Vec::new(), PAGE_SIZE);
        loop {
            text.try_resize_with(room, || 0)?;
            let length = self.needs.generated.contents(viewer, node, text.as_mut_slice().into())?;
            if length <= room {
                text.truncate(length);
                return Ok(text);
            }
            room = length.saturating_add(length / 4);
        }
    }

    fn find_target(&self, viewer: Viewer, node: u64) -> Result<Answer> {
        let place_of = |tree: &Tree, target: LinkTarget| match target.handle {
            Handle::NONE => tree.context(target.context).map(|context| context.root).ok(),
            handle => tree.start(target.context, handle).ok(),
        };
        let target = self.needs.generated.follow(viewer, node)?;
        let mut tree = self.tree.lock();
        let place = place_of(&tree, target).ok_or(ENOENT)?;
        tree.pin(place);
        drop(tree);
        // The handle's holder may have closed it meanwhile, and its number gone to a stranger's file.
        let again = self.needs.generated.follow(viewer, node);
        let mut tree = self.tree.lock();
        if again.is_ok_and(|target| place_of(&tree, target) == Some(place)) {
            return Ok(Answer::Place(place));
        }
        tree.unpin(place);
        Err(ENOENT)
    }

    pub(crate) fn open_generated(&self, node: GeneratedNode, viewer: Viewer, flags: u32) -> Result<Target> {
        let OpenGenerated { node, unbuffered } = match node.mode & S_IFMT {
            S_IFREG => self.needs.generated.open(viewer, node.id, flags)?,
            _ => OpenGenerated { node: node.id, unbuffered: 0 },
        };
        try_box(GeneratedFile { node, viewer, text: None, unbuffered: unbuffered != 0 }).map(Target::Generated)
    }

    /// Moves the position past a transfer from `start` that the service made, if it was at the position.
    pub(crate) fn advance(&self, handle: Handle, offset: u64, start: u64, count: usize) -> Result<usize> {
        self.handles.with(handle, |description| {
            if offset == CURRENT_POSITION {
                description.position = start.saturating_add(count as u64);
            }
            Ok(count)
        })
    }

    /// Reads a generated file. Its text is made anew for a read at offset zero.
    pub(crate) fn read_generated(&self, handle: Handle, offset: u64, mut into: LeaseMut<'_>) -> Result<usize> {
        let mut made = None;
        loop {
            let mut slot = self.handles.lock(handle)?;
            let description = slot.as_mut().ok_or(EBADF)?;
            let start = description.start_of(offset, into.len())?;
            let Target::Generated(file) = &mut description.target else { return Err(EINVAL) };
            if made.is_some() || start == 0 {
                file.text = made.take();
            }
            if let Some(text) = &file.text {
                let rest = text.get(start as usize..).unwrap_or_default();
                let count = rest.len().min(into.len());
                into.write(0, &rest[..count])?;
                if offset == CURRENT_POSITION {
                    description.position += count as u64;
                }
                return Ok(count);
            }
            let GeneratedFile { viewer, node, unbuffered, .. } = **file;
            drop(slot);
            if unbuffered {
                return self.advance(handle, offset, start, self.needs.generated.read(viewer, node, start, into)?);
            }
            made = Some(self.generate_text(viewer, node)?);
        }
    }
}
