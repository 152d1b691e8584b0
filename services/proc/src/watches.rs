//! Watches: names for a task that do not pass on with its number, and that say when it has ended.

use crate::namespace::{NONE, Task};
use crate::process::Life;
use crate::{ProcessManager, State};
use linux_raw_sys::general::POLLHUP;
use tessera_api::errno::{EBADF, EINVAL, ENOTTY, ESRCH};
use tessera_api::readiness::{READABLE, Readiness};
use tessera_api::{Handle, Pid, Stream, Transfer};
use tessera_sdk::fallible::{Slab, TryGrow};
use tessera_sdk::{Lease, LeaseMut, Result, Shared, Token};

struct Watch {
    /// Zero once the task is forgotten.
    task: Pid,
    /// Whether it is on a thread alone, and not on its process.
    thread: bool,
}

/// Every watch, at the index that is its handle and its slot.
pub struct Watches {
    open: Slab<Watch>,
    readiness: Readiness,
}

impl Watches {
    pub fn new() -> Result<Self> {
        Ok(Self { open: Slab::new(), readiness: Readiness::new()? })
    }

    /// The task of a watch, while it has its number.
    pub fn task(&self, watch: Handle) -> Result<Pid> {
        Some(self.open.get(watch.0).ok_or(EBADF)?.task).filter(|&task| task != NONE).ok_or(ESRCH)
    }

    /// Shows what has become of a watch's task.
    fn update(&mut self, handle: Handle, task: &Task) {
        let Some(watch) = self.open.get_mut(handle.0) else { return };
        let events = match task {
            Task::None => {
                watch.task = NONE;
                READABLE | POLLHUP
            }
            Task::Process(process) if process.life == Life::Zombie || watch.thread && process.first_ended => READABLE,
            _ => 0,
        };
        if events != self.readiness.events(handle.0) {
            self.readiness.publish(handle.0, events);
        }
    }
}

impl State {
    /// Opens a watch.
    pub fn watch(&mut self, task: Pid, thread: bool) -> Result<Handle> {
        if self.namespace.owner(task)? != task && !thread {
            return Err(EINVAL);
        }
        let (number, watches) = (self.namespace.number_mut(task)?, &mut self.watches);
        number.watches.try_make_room(1)?;
        watches.readiness.reserve(watches.open.next_index())?;
        let handle = Handle(watches.open.try_insert(Watch { task, thread })?);
        number.watches.try_push(handle)?;
        watches.update(handle, &number.task);
        Ok(handle)
    }

    /// Tells the watches on a number of a change in its task.
    #[inline]
    pub fn announce(&mut self, task: Pid) -> Result<()> {
        let number = self.namespace.number_mut(task)?;
        number.watches.iter().for_each(|&watch| self.watches.update(watch, &number.task));
        if matches!(number.task, Task::None) {
            number.watches.clear();
        }
        Ok(())
    }
}

impl Stream for ProcessManager {
    fn readiness(&self) -> Result<Shared<Token>> {
        Ok(self.state.lock().watches.readiness.shared())
    }

    fn read(&self, _: Transfer, _: u64, _: LeaseMut<'_>) -> Result<usize> {
        Err(EINVAL)
    }

    fn write(&self, _: Transfer, _: u64, _: Lease<'_>) -> Result<usize> {
        Err(EINVAL)
    }

    fn control(&self, _: Transfer, _: u32, _: u64, _: Lease<'_>, _: LeaseMut<'_>) -> Result<u64> {
        Err(ENOTTY)
    }

    fn close(&self, handle: Handle) -> Result<()> {
        let mut state = self.state.lock();
        let task = state.watches.open.remove(handle.0).ok_or(EBADF)?.task;
        state.namespace.number_mut(task).map(|number| number.watches.retain(|&watch| watch != handle))
    }
}
