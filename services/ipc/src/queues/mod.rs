//! POSIX message queues: their names, their owners, and what they may cost.

mod calls;

use crate::mailbox::Mailbox;
use crate::people::{Person, READ, WRITE};
use alloc::vec::Vec;
use linux_raw_sys::general::*;
use tessera_api::errno::{EACCES, EBADF, EEXIST, EINVAL, EMFILE, ENAMETOOLONG, ENOENT, ENOSPC, EPERM};
use tessera_api::{Addressee, Credentials, Handle, Handles, Notification, QueueRequest};
use tessera_sdk::Result;
use tessera_sdk::fallible::{HashMap, Slab, TryGrow, TryPut, try_to_vec};

/// What no limit and no capability can go past.
pub const MOST_MESSAGES: u64 = 65536;
pub const LONGEST_MESSAGE: u64 = 16 << 20;
/// What Linux charges for each message that a queue can hold, and again for each priority that they may have.
const OVERHEAD: u64 = 48;
const PRIORITIES: u64 = tessera_api::PRIORITY_LIMIT as u64;

struct Queue {
    mailbox: Mailbox,
    message_size: u64,
    mode: u32,
    creator: Credentials,
    /// What it counts against its creator's `RLIMIT_MSGQUEUE`.
    charge: u64,
    has_name: bool,
    /// Its openings, each of which has a readiness slot.
    handles: Vec<Handle>,
    listener: Option<Listener>,
}

/// Who is to be told of a first message.
#[derive(Clone, Copy, Default)]
struct Listener {
    who: Addressee,
    how: Notification,
    /// The opening through which they asked.
    through: Handle,
}

/// One open description.
struct Opening {
    queue: u32,
    /// How much of the line of status has been read.
    position: u64,
}

pub struct Queues {
    queues: Slab<Queue>,
    names: HashMap<Vec<u8>, u32>,
    openings: Handles<Opening>,
    pub most_queues: u64,
    pub most_messages: u64,
    pub longest_message: u64,
    pub default_messages: u64,
    pub default_size: u64,
}

fn check_name(name: &[u8]) -> Result<()> {
    match name {
        b"" => Err(ENOENT),
        _ if matches!(name, b"." | b"..") || name.contains(&b'/') => Err(EACCES),
        _ if name.len() > NAME_MAX as usize => Err(ENAMETOOLONG),
        _ => Ok(()),
    }
}

impl Queues {
    /// With Linux's first limits.
    pub fn new() -> Self {
        Self {
            queues: Slab::new(),
            names: HashMap::default(),
            openings: Handles::default(),
            most_queues: 256,
            most_messages: 10,
            longest_message: 8192,
            default_messages: 10,
            default_size: 8192,
        }
    }

    /// The queue that is open by a handle.
    fn get(&mut self, handle: Handle) -> Result<&mut Queue> {
        self.queues.get_mut(self.openings.get(handle)?.queue).ok_or(EBADF)
    }

    fn open(&mut self, handle: Handle, who: &Person, name: &[u8], request: &QueueRequest) -> Result<()> {
        check_name(name)?;
        let found = self.names.get(name).copied();
        let index = match found {
            None if request.flags & O_CREAT == 0 => return Err(ENOENT),
            None => self.create(who, name, request)?,
            Some(_) if request.flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL => return Err(EEXIST),
            Some(index) => index,
        };
        let queue = self.queues.get_mut(index).ok_or(ENOENT)?;
        if found.is_some() {
            queue.check(who, request.flags)?;
        }
        queue.handles.try_make_room(1)?;
        self.openings.insert(handle, Opening { queue: index, position: 0 })?;
        queue.handles.try_push(handle)
    }

    fn create(&mut self, who: &Person, name: &[u8], request: &QueueRequest) -> Result<u32> {
        let creator = who.credentials;
        let is_exempt = creator.can(CAP_SYS_RESOURCE);
        if !is_exempt && self.queues.iter().count() as u64 >= self.most_queues {
            return Err(ENOSPC);
        }
        let (capacity, message_size) = match request.has_attributes {
            0 => (self.default_messages.min(self.most_messages), self.default_size.min(self.longest_message)),
            _ => (request.attributes.capacity as u64, request.attributes.message_size as u64),
        };
        let (most, longest) =
            if is_exempt { (MOST_MESSAGES, LONGEST_MESSAGE) } else { (self.most_messages, self.longest_message) };
        if !(1..=most).contains(&capacity) || !(1..=longest).contains(&message_size) {
            return Err(EINVAL);
        }
        let charge = capacity * (message_size + OVERHEAD) + capacity.min(PRIORITIES) * OVERHEAD;
        let earlier = self.queues.iter().filter(|(_, queue)| queue.creator.user.real == creator.user.real);
        if earlier.map(|(_, queue)| queue.charge).sum::<u64>() + charge > request.limit {
            return Err(EMFILE);
        }
        let (mailbox, mode, name) = (Mailbox::new(capacity, u64::MAX, true), request.mode & 0o7777, try_to_vec(name)?);
        let queue =
            Queue { mailbox, message_size, mode, creator, charge, has_name: true, handles: Vec::new(), listener: None };
        let index = self.queues.try_insert(queue)?;
        self.names.try_put(name, index).inspect_err(|_| drop(self.queues.remove(index))).map(|_| index)
    }

    fn unlink(&mut self, who: &Person, name: &[u8]) -> Result<()> {
        check_name(name)?;
        let index = *self.names.get(name).ok_or(ENOENT)?;
        // Linux keeps the names in a sticky directory of root's.
        let owners = [0, self.queues.get(index).ok_or(ENOENT)?.creator.user.files];
        if !owners.contains(&who.credentials.user.files) && !who.credentials.can(CAP_FOWNER) {
            return Err(EPERM);
        }
        self.names.remove(name);
        self.release(index, |queue| queue.has_name = false);
        Ok(())
    }

    fn close(&mut self, handle: Handle) -> Result<()> {
        let index = self.openings.remove(handle)?.queue;
        self.release(index, |queue| {
            queue.listener.take_if(|listener| listener.through == handle);
            queue.handles.retain(|&other| other != handle);
        });
        Ok(())
    }

    /// Has a queue lose its name or an opening. It goes with the last of them.
    fn release(&mut self, index: u32, lose: impl FnOnce(&mut Queue)) {
        let Some(queue) = self.queues.get_mut(index) else { return };
        lose(queue);
        if !queue.has_name && queue.handles.is_empty() {
            self.queues.remove(index);
        }
    }
}

impl Queue {
    /// Whether it may be opened with these flags.
    fn check(&self, who: &Person, flags: u32) -> Result<()> {
        let wanted = match flags & O_ACCMODE {
            O_RDONLY => READ,
            O_WRONLY => WRITE,
            O_RDWR => READ | WRITE,
            _ => return Err(EINVAL),
        };
        let (credentials, Credentials { user, group, .. }) = (&who.credentials, self.creator);
        let overrides = credentials.can(CAP_DAC_OVERRIDE) || wanted == READ && credentials.can(CAP_DAC_READ_SEARCH);
        let is_allowed = who.may(wanted, self.mode, credentials.user.files == user.files, &[group.files]);
        if is_allowed || overrides { Ok(()) } else { Err(EACCES) }
    }
}
