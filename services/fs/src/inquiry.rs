//! The questions that a walk puts to a [`Generated`](tessera_api::Generated) tree, and the changes that it asks of one.
//!
//! What a name means there depends on who asks and when, so its entries are never listed in the tree: they last for one
//! operation, or for as long as a handle or context pins them.

use crate::FileService;
use crate::generated::{Generator, template_of};
use crate::inode::{Body, Inode, now};
use crate::tree::name::{Name, StoredName};
use crate::tree::{Place, Tree};
use alloc::{boxed::Box, vec::Vec};
use core::cell::Cell;
use linux_raw_sys::general::PATH_MAX;
use tessera_api::errno::{EEXIST, EIO, ELOOP, ENOENT};
use tessera_api::{GeneratedNode, Handle, LinkTarget, NodeId, Viewer};
use tessera_sdk::fallible::try_box;
use tessera_sdk::{Error, Result, sync::MutexGuard};

/// Ends an attempt at an operation that has left a question. It never leaves the service.
pub const ASK: Error = Error::new(u64::MAX);

/// The most questions in one operation, each of which starts it again.
const QUESTION_LIMIT: usize = 256;

/// The room that is tried first for a link's text. Clearing a page for each `/proc/self` would show.
const USUAL_LINK: usize = 256;

/// What a walk wants to know of a place.
enum Question {
    Child(StoredName),
    Text,
    Target,
    Creation(StoredName, GeneratedNode),
    Removal(StoredName, NodeId),
}

enum Answer {
    Place(Place),
    Text(Vec<u8>),
    /// The name is free.
    Nothing,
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

    /// The file with this name in a generated directory, if there is one.
    #[cold]
    pub fn child(&self, directory: Place, name: Name<'_>) -> Result<Option<Place>> {
        match self.answer(directory, |question| matches!(question, Question::Child(asked) if asked.is(name))) {
            Some(&Answer::Place(place)) => Ok(Some(place)),
            Some(_) => Ok(None),
            None => self.leave(directory, Question::Child(name.to_stored()?)),
        }
    }

    /// Asks for a file to be made. The next attempt finds it in [`Self::created`].
    pub fn create<T>(&self, directory: Place, name: Name<'_>, new: GeneratedNode) -> Result<T> {
        self.leave(directory, Question::Creation(name.to_stored()?, new))
    }

    /// Asks for a file to be removed. The next attempt learns of that from [`Self::has_removed`].
    pub fn remove<T>(&self, directory: Place, name: Name<'_>, victim: NodeId) -> Result<T> {
        self.leave(directory, Question::Removal(name.to_stored()?, victim))
    }

    /// The file that it has had made. The path must not be followed again: it may lead elsewhere by now.
    #[inline(always)]
    pub fn created(&self) -> Option<Place> {
        self.exchanges().find_map(|exchange| match (&exchange.question, &exchange.answer) {
            (Question::Creation(..), &Some(Answer::Place(place))) => Some(place),
            _ => None,
        })
    }

    /// Whether it has had a file removed. The same holds.
    #[inline(always)]
    pub fn has_removed(&self) -> bool {
        self.exchanges().any(|exchange| matches!(exchange.question, Question::Removal(..)))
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
        let Some(about) = self.generator(&tree[exchange.about.entry].inode, viewer) else {
            inquiry.finish(&mut tree);
            return Err(Error::INVALID);
        };
        tree.pin(exchange.about);
        drop(tree);
        let answer = about.dated().and_then(|about| self.put_question(about, exchange.about, &mut exchange.question));
        let outcome = answer.map(|answer| exchange.answer = Some(answer));
        exchange.earlier = inquiry.answered.take();
        inquiry.answered = Some(exchange);
        let mut tree = self.tree.lock();
        outcome.inspect_err(|_| inquiry.finish(&mut tree)).map(|()| tree)
    }

    fn put_question(&self, about: Generator<'_>, place: Place, question: &mut Question) -> Result<Answer> {
        let Generator { service, viewer, node, is_served } = about;
        match question {
            Question::Child(name) => match service.look_up(viewer, node, name.as_name().bytes) {
                Err(ENOENT) if is_served => Ok(Answer::Nothing),
                child => self.adopt(place, name.as_name(), child?, node.life),
            },
            Question::Text => match about.text(USUAL_LINK)? {
                text if is_served && (text.len() >= PATH_MAX as usize || text.contains(&0)) => Err(EIO),
                text => Ok(Answer::Text(text)),
            },
            Question::Target => self.find_target(viewer, node),
            Question::Creation(name, new) => match service.create_entry(viewer, node, name.as_name().bytes, *new) {
                // Someone else was first. This answer hides the earlier one, that the name was free.
                Err(EEXIST) => {
                    *question = Question::Child(core::mem::take(name));
                    self.put_question(about, place, question)
                }
                child => self.adopt(place, name.as_name(), child?, node.life),
            },
            Question::Removal(name, victim) => {
                let directory = NodeId { life: victim.life, ..node };
                service.remove_entry(viewer, directory, name.as_name().bytes, victim.id).map(|()| Answer::Nothing)
            }
        }
    }

    /// Makes a pinned entry for a file that a service has told of.
    fn adopt(&self, directory: Place, name: Name<'_>, child: GeneratedNode, life: u64) -> Result<Answer> {
        let body = Body::Generated { node: NodeId { id: child.id, life }, is_direct: child.direct != 0 };
        let mut tree = self.tree.lock();
        let file_system = &tree[directory.entry].inode.file_system;
        let special = self.served(file_system.kind).map_or(Ok(0), |served| served.device_number(child))?;
        let inode = Inode::new(file_system, template_of(child, special), body, now())?;
        if child.size != 0 {
            inode.attributes.lock().size = child.size;
        }
        let place = Place { entry: tree.make_entry(Some(directory.entry), name.to_stored()?, inode)?, ..directory };
        tree.pin(place);
        tree.release(place.entry);
        Ok(Answer::Place(place))
    }

    fn find_target(&self, viewer: Viewer, node: NodeId) -> Result<Answer> {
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
}
