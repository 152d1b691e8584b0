//! Descriptors, and the system calls that take a descriptor or a path.

mod arch;
mod attributes;
mod buffer;
mod channel;
mod control;
mod counter;
mod description;
mod descriptors;
mod devices;
mod epoll;
mod extras;
mod locks;
mod names;
mod notify;
mod numbers;
mod object;
mod parts;
mod path;
mod poll;
mod probe;
mod readiness;
mod select;
mod signal_queue;
mod slots;
mod splice;
mod status;
mod table;
mod timer;
mod transfer;
mod vectors;
mod volumes;
mod watch;
mod watchers;

pub use buffer::Buffer;
pub use channel::{check_range, lend, transfer};
pub use description::{Description, Direction, Endpoint, Streams};
pub use numbers::{Number, Numbers};
pub use object::{Object, Request};
pub use parts::{Part, Parts, Sink, Source, Vector};
pub use path::{PathBuffer, UserPath, check_flags, with_path};
pub use readiness::{Beacon, Slot, SlotTable};
pub use table::Open;

use crate::dispatch::Handler;
use crate::{Shim, Task};
use linux_raw_sys::general::{AT_FDCWD, CLONE_FILES, CLONE_FS, O_CLOEXEC, O_LARGEFILE, O_NOCTTY, O_RDWR};
use table::{Descriptors, Table};
use tessera_api::errno::{ENOENT, ESRCH};
use tessera_api::{ContextId, CredentialId, Descriptor, Handle, Origin, Pid};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, try_arc};

/// The calls.
pub const CALLS: &[(u32, Handler)] = join_calls![
    arch::CALLS,
    attributes::CALLS,
    control::CALLS,
    counter::CALLS,
    descriptors::CALLS,
    epoll::CALLS,
    extras::CALLS,
    locks::CALLS,
    names::CALLS,
    poll::CALLS,
    select::CALLS,
    signal_queue::CALLS,
    splice::CALLS,
    status::CALLS,
    timer::CALLS,
    transfer::CALLS,
    vectors::CALLS,
    volumes::CALLS,
];

/// A root, working directory and umask in `fs`, given up with its last user.
struct Context {
    shim: &'static Shim,
    id: ContextId,
}

impl Context {
    fn copy(shim: &'static Shim, from: ContextId) -> Result<Arc<Self>> {
        try_arc(Self { shim, id: shim.files.copy_context(from)? })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // It fails only if `fs` is dead, and then nothing is left to give up.
        let _ = self.shim.files.drop_context(self.id);
    }
}

/// One thread's share of a descriptor table and of a file system context. Dropping it calls services.
pub struct Files {
    descriptors: Descriptors,
    context_id: ContextId,
    /// Keeps `context_id` good until the share is released.
    context: Option<Arc<Context>>,
}

impl Files {
    fn new(descriptors: Descriptors, context: Arc<Context>) -> Self {
        Self { descriptors, context_id: context.id, context: Some(context) }
    }

    /// The first process's: at the root, with the console as its three streams.
    pub fn first(shim: &'static Shim) -> Result<Self> {
        let mut files = Self::new(Descriptors::new()?, Context::copy(shim, ContextId::INITIAL)?);
        let origin =
            Origin { context: files.context_id, at: Handle::NONE, process: Pid(1), credential: CredentialId::ROOT };
        let console = Description::open(shim, origin, b"/dev/console", O_RDWR | O_NOCTTY | O_LARGEFILE, 0)?;
        for _ in 0..3 {
            files.descriptors.install(&console, 0, usize::MAX, false)?;
        }
        Ok(files)
    }

    /// The share of a thread that `clone` makes with these flags.
    pub fn for_clone(&mut self, clone_flags: u64) -> Result<Self> {
        let context = self.context.as_ref().ok_or(ESRCH)?;
        let context = match clone_flags & u64::from(CLONE_FS) {
            0 => Context::copy(context.shim, context.id)?,
            _ => context.clone(),
        };
        let descriptors = match clone_flags & u64::from(CLONE_FILES) {
            0 => self.descriptors.copy()?,
            _ => self.descriptors.share(),
        };
        Ok(Self::new(descriptors, context))
    }

    /// Takes its own table and context, as far as the `CLONE_*` flags say, or changes nothing. Returns the old context,
    /// to be dropped once no [`View`] names it.
    pub fn unshare(&mut self, flags: u64) -> Result<impl Sized + use<>> {
        let old = self.context.clone().ok_or(ESRCH)?;
        let context = if flags & u64::from(CLONE_FS) == 0 { old.clone() } else { Context::copy(old.shim, old.id)? };
        if flags & u64::from(CLONE_FILES) != 0 {
            self.descriptors.unshare()?;
        }
        (self.context_id, self.context) = (context.id, Some(context));
        Ok(old)
    }

    /// Lets go at exit, closing whatever had no other user. No system call may use the share afterwards.
    pub fn release(&mut self) {
        self.descriptors.leave();
        self.context = None;
    }

    /// Takes a table of its own, and closes the descriptors marked `FD_CLOEXEC`. Call it once the process's other
    /// threads have released theirs, so that record locks survive, and take a new [`View`] afterwards.
    pub fn on_exec(&mut self) -> Result<()> {
        self.descriptors.unshare()?;
        self.descriptors.close_marked();
        Ok(())
    }

    /// Where a path relative to `directory` starts, with a guard that keeps the handle open. A bad descriptor is not
    /// an error yet, because an absolute path ignores it.
    #[inline(always)]
    pub fn origin(task: &Task, directory: i32) -> (Option<Open<'_>>, Origin) {
        if directory == AT_FDCWD {
            return (None, Self::origin_at(task, Handle::WORKING_DIRECTORY));
        }
        let open = task.files.descriptors.get_any(directory).ok();
        let at = open.as_ref().map_or(Handle::NONE, |open| open.handle());
        (open, Self::origin_at(task, at))
    }

    #[inline(always)]
    fn origin_at(task: &Task, at: Handle) -> Origin {
        Origin { context: task.files.context_id, at, process: task.pid(), credential: task.credential() }
    }

    /// The file system context.
    pub fn context(&self) -> ContextId {
        self.context_id
    }

    /// Whether another thread has the same context.
    pub fn shares_context(&self) -> bool {
        self.context.as_ref().is_some_and(|context| !context.is_unique())
    }

    /// What other threads may see of this share.
    pub fn view(&self) -> View {
        View { table: self.descriptors.table(), context: Some(self.context_id) }
    }
}

/// A look at a thread's files from outside. It keeps nothing open, and neither using nor dropping it calls a service.
#[derive(Clone)]
pub struct View {
    table: Arc<Table>,
    context: Option<ContextId>,
}

impl View {
    /// The file system context, unless the thread is giving it up.
    pub fn context(&self) -> Option<ContextId> {
        self.context
    }

    /// Stops naming the context. Call it before [`Files::release`], after which the number may be a stranger's.
    pub fn forget_context(&mut self) {
        self.context = None;
    }

    /// A descriptor's description, and whether it closes on `exec`. Dropping this one may call services.
    pub fn description(&self, number: u32) -> Option<(Arc<Description>, bool)> {
        self.table.inspect(|slots| Some((slots.get(number as usize)?.clone(), slots.closes_on_exec(number as usize))))
    }

    /// Tells tables apart.
    pub fn table_address(&self) -> usize {
        Arc::as_ptr(&self.table) as usize
    }

    /// How many numbers the table has room for.
    pub fn capacity(&self) -> u32 {
        self.table.inspect(|slots| slots.span()) as u32
    }

    /// The first open descriptor numbered `from` or higher, or `ENOENT`.
    pub fn descriptor(&self, from: u32) -> Result<Descriptor> {
        self.table.inspect(|slots| {
            let number = slots.next_used(from as usize).ok_or(ENOENT)?;
            let description = slots.get(number).ok_or(ENOENT)?;
            let flags = description.flags() | if slots.closes_on_exec(number) { O_CLOEXEC } else { 0 };
            Ok(Descriptor { number: number as u32, handle: description.handle(), flags })
        })
    }
}
