//! The system calls of `epoll`.

use super::{ALWAYS, Epoll, Event, Probe, Target, nesting};
use crate::Task;
use crate::dispatch::Handler;
use crate::files::watch::{AT_ONCE, apply_mask, deadline, deadline_in_milliseconds};
use crate::files::{Buffer, Description, Files, Object, check_flags, check_range};
use crate::time::Timespec;
use crate::user::UserPtr;
use linux_raw_sys::general::{
    EPOLL_CLOEXEC, EPOLL_CTL_ADD, EPOLL_CTL_DEL, EPOLL_CTL_MOD, EPOLLET, EPOLLEXCLUSIVE, EPOLLIN, EPOLLOUT,
    EPOLLWAKEUP, O_RDWR,
};
use tessera_api::errno::{EFAULT, EINTR, EINVAL, EPERM};
use tessera_sdk::fallible::{Arc, Text};
use tessera_sdk::time::{FOREVER, monotonic};
use tessera_sdk::{Error, PAGE_SIZE, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    #[cfg(target_arch = "x86_64")]
    __NR_epoll_create => |task: &mut Task, size: i32| if size > 0 { create(task, 0) } else { Err(EINVAL) },
    __NR_epoll_create1 => create,
    __NR_epoll_ctl => control,
    #[cfg(target_arch = "x86_64")]
    __NR_epoll_wait => |task: &mut Task, descriptor: i32, into: Events, most: i32, timeout: i32| {
        wait(task, descriptor, into, most, deadline_in_milliseconds(timeout))
    },
    __NR_epoll_pwait => |task: &mut Task, descriptor: i32, into: Events, most: i32, timeout: i32, mask: Mask, size: usize| {
        apply_mask(task, mask, size)?;
        wait(task, descriptor, into, most, deadline_in_milliseconds(timeout))
    },
    __NR_epoll_pwait2 => wait_precisely,
};

type Events = UserPtr<Event>;
type Mask = UserPtr<u64>;

/// The description's hold on an [`Epoll`].
struct Instance(Arc<Epoll>);

impl Object for Instance {
    fn probe(&self, _: &Task) -> Result<Option<Probe>> {
        Ok(Some(Probe::Epoll(self.0.clone())))
    }

    fn control(&self, _: &Task, _: u32, _: usize) -> Option<Result<u64>> {
        Some(Err(EINVAL))
    }

    fn describe(&self, text: &mut Text) -> Result<()> {
        self.0.describe(text)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.0.close();
    }
}

fn create(task: &mut Task, flags: u32) -> Result<usize> {
    check_flags(flags, EPOLL_CLOEXEC)?;
    let description = Description::of_object(task, b"anon_inode:[eventpoll]", O_RDWR, None, Instance(Epoll::new()?))?;
    Files::install(task, &description, flags != 0)
}

fn control(task: &mut Task, own: i32, operation: u32, descriptor: i32, event: Events) -> Result<()> {
    let mut event = if operation == EPOLL_CTL_DEL { Event::default() } else { event.read(task)? };
    // It would keep the machine from suspending, which Linux too ignores where it cannot.
    event.events &= !EPOLLWAKEUP;
    let (open, watched) = (Files::get(task, own)?, Files::get(task, descriptor)?);
    let probe = watched.probe(task)?.ok_or(EPERM)?;
    let Instance(epoll) = open.object().filter(|_| !core::ptr::eq(&*open, &*watched)).ok_or(EINVAL)?;
    let inner = watched.object().map(|Instance(inner)| inner);
    if event.events & EPOLLEXCLUSIVE != 0 {
        check_flags(event.events, EPOLLIN | EPOLLOUT | ALWAYS | EPOLLET | EPOLLEXCLUSIVE)?;
        if operation == EPOLL_CTL_MOD || inner.is_some() {
            return Err(EINVAL);
        }
    }
    let interests = inner.map_or_else(|| watched.interests(), |inner| Ok(inner.parents.clone()))?;
    let target = Target { interests: &interests, descriptor };
    match operation {
        EPOLL_CTL_ADD => {
            let _changing = nesting::CHANGING.lock();
            nesting::check(epoll, inner, &interests)?;
            Epoll::add(epoll, task, target, probe, event)
        }
        EPOLL_CTL_MOD => epoll.modify(task, target, event),
        EPOLL_CTL_DEL => epoll.remove(target),
        _ => Err(EINVAL),
    }
}

fn wait_precisely(
    task: &mut Task,
    descriptor: i32,
    into: Events,
    most: i32,
    timeout: UserPtr<Timespec>,
    mask: Mask,
    mask_size: usize,
) -> Result<usize> {
    let deadline = deadline(timeout.read_optional(task)?.map(|time| time.to_nanoseconds()).transpose()?);
    apply_mask(task, mask, mask_size)?;
    wait(task, descriptor, into, most, deadline)
}

fn wait(task: &Task, descriptor: i32, into: Events, most: i32, mut deadline: u64) -> Result<usize> {
    let most = most as usize;
    if !(1..=i32::MAX as usize / size_of::<Event>()).contains(&most) {
        return Err(EINVAL);
    }
    check_range(into.address(), most * size_of::<Event>())?;
    let open = Files::get(task, descriptor)?;
    let Instance(epoll) = open.object().ok_or(EINVAL)?;
    loop {
        let queued = epoll.queued();
        if queued > 0 {
            let delivered = deliver(task, epoll, into, queued.min(most));
            epoll.pass_on();
            if delivered != Ok(0) {
                return delivered;
            }
        }
        if deadline == AT_ONCE {
            return Ok(0);
        }
        if task.thread.is_interrupted() {
            return Err(EINTR);
        }
        match epoll.sleep(deadline) {
            Err(Error::TIMED_OUT) => deadline = AT_ONCE,
            // Events that keep going to other threads must not put the deadline off.
            _ if deadline != FOREVER && monotonic() >= deadline => deadline = AT_ONCE,
            _ => {}
        }
    }
}

/// Stores up to `most` events. An edge cannot be put back, so none is taken for which the memory is bad.
fn deliver(task: &Task, epoll: &Epoll, into: Events, most: usize) -> Result<usize> {
    let (start, end) = (into.address(), into.add(most).address());
    let mut good = start;
    while good < end && task.memory().is_writable(good, 1) {
        good = (good + 1).next_multiple_of(PAGE_SIZE);
    }
    let room = most.min((good - start) / size_of::<Event>());
    if room == 0 {
        return if epoll.events(task) == 0 { Ok(0) } else { Err(EFAULT) };
    }
    let mut buffer = Buffer::<Event, 8>::new();
    let events = buffer.room(room)?;
    let count = epoll.harvest(task, events);
    into.write_slice(task, &events[..count]).map(|()| count)
}
