//! POSIX message queues, which are open descriptions.

use super::{await_outcome, caller, lend_all, receive};
use crate::Task;
use crate::dispatch::Handler;
use crate::files::{Description, Direction, Endpoint, Files, Object, Open, PathBuffer, Request, Sink, UserPath};
use crate::signal::SIGNAL_COUNT;
use crate::time::Timespec;
use crate::user::UserPtr;
use linux_raw_sys::general::*;
use tessera_api::errno::{EBADF, EINVAL};
use tessera_api::{Notification, PARKED, PRIORITY_LIMIT, QueueAttributes, QueueRequest};
use tessera_sdk::fallible::{TryGrow, try_to_vec};
use tessera_sdk::time::FOREVER;
use tessera_sdk::{Lease, LeaseMut, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    // Lacks: the `mqueue` file system; `fchmod` and `fchown` change only what `fstat` shows of one description.
    __NR_mq_open => open,
    __NR_mq_unlink => |task: &mut Task, name: UserPath| {
        task.shim.ipc.queues.unlink_queue(task.credential(), PathBuffer::new().read(task, name, 0)?)
    },
    // Lacks: a nice value gives a waiting thread no precedence.
    __NR_mq_timedsend => send,
    // Lacks: a nice value gives a waiting thread no precedence.
    __NR_mq_timedreceive => fetch,
    // Lacks: `SIGEV_THREAD`, which needs netlink; a request ends only at its description's last close.
    __NR_mq_notify => notify,
    __NR_mq_getsetattr => exchange_attributes,
};

struct Queue;

impl Object for Queue {
    fn read(&self, request: &Request<'_>, into: &mut Sink<'_>) -> Result<usize> {
        request.read_once(into, usize::MAX)
    }
}

/// `struct mq_attr`.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Attributes(QueueAttributes, [u64; 4]);

/// `struct sigevent`.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Event {
    value: u64,
    signal: u32,
    method: u32,
    unused: [u64; 6],
}

same_layout!(Event, sigevent, signal: sigev_signo, method: sigev_notify);

fn get(task: &Task, descriptor: i32, direction: Option<Direction>) -> Result<Open<'_>> {
    let open = Files::get(task, descriptor)?;
    let suits = open.object::<Queue>().is_some() && direction.is_none_or(|direction| open.allows(direction));
    if suits { Ok(open) } else { Err(EBADF) }
}

fn open(task: &mut Task, name: UserPath, flags: u32, mode: u32, attributes: UserPtr<Attributes>) -> Result<usize> {
    let (shim, attributes) = (task.shim, attributes.read_optional(task)?);
    let request = QueueRequest {
        flags,
        mode: if flags & O_CREAT == 0 { 0 } else { mode & !shim.files.umask(task.files.context())? },
        has_attributes: attributes.is_some().into(),
        attributes: attributes.map(|attributes| attributes.0).unwrap_or_default(),
        limit: task.limit(RLIMIT_MSGQUEUE),
    };
    let mut buffer = PathBuffer::new();
    let name = buffer.read(task, name, 0)?;
    Files::check_room(task)?;
    let mut label = try_to_vec(b"/")?;
    label.try_extend(name)?;
    let (ipc, number) = (&shim.ipc, shim.ipc.numbers.choose()?);
    let handle = number.handle();
    let queue = ipc.queues.open_queue(handle, task.credential(), name, request)?;
    let node = shim.files.open_anonymous(queue.creator, S_IFREG | queue.mode, &label);
    let endpoint = Endpoint { stream: ipc.stream, handle, slot: ipc.slots.slot(handle.0), number: Some(number) };
    let description = Description::of_stream(shim, node, flags & (O_ACCMODE | O_NONBLOCK), endpoint, Queue)?;
    Files::install(task, &description, true)
}

fn read_date(task: &Task, date: UserPtr<Timespec>) -> Result<Option<u64>> {
    date.read_optional(task)?.map(Timespec::to_nanoseconds).transpose()
}

fn await_queue(task: &Task, queue: &Description, date: Option<u64>) -> Result<()> {
    let withdraw = || task.shim.ipc.queues.withdraw(queue.stream_handle(), task.tid);
    let Some(date) = date else { return await_outcome(task, FOREVER, withdraw) };
    let mut has_waited = false;
    let outcome = task.until_date(date, |deadline| {
        has_waited = true;
        await_outcome(task, deadline, withdraw)
    });
    // There was no memory to watch the date with, and the request must not stay behind.
    if has_waited { outcome } else { await_outcome(task, 0, withdraw).or(outcome) }
}

fn send(task: &mut Task, queue: i32, text: usize, length: usize, priority: u32, date: UserPtr<Timespec>) -> Result<()> {
    let date = read_date(task, date)?;
    if priority >= PRIORITY_LIMIT {
        return Err(EINVAL);
    }
    let (queue, text) = (get(task, queue, Some(Direction::Write))?, Lease::user(text, length));
    let (handle, may_wait) = (queue.stream_handle(), queue.flags() & O_NONBLOCK == 0);
    match lend_all(task, || task.shim.ipc.queues.post(caller(task), handle, priority, may_wait, text)) {
        Err(PARKED) => await_queue(task, &queue, date),
        outcome => outcome,
    }
}

fn fetch(
    task: &mut Task,
    queue: i32,
    text: usize,
    room: usize,
    priority: UserPtr<u32>,
    date: UserPtr<Timespec>,
) -> Result<usize> {
    let (date, queue) = (read_date(task, date)?, get(task, queue, Some(Direction::Read))?);
    let (handle, may_wait) = (queue.stream_handle(), queue.flags() & O_NONBLOCK == 0);
    let call = |into: LeaseMut<'_>| task.shim.ipc.queues.fetch(caller(task), handle, may_wait, into);
    let received = receive(task, (text, room), call, || await_queue(task, &queue, date))?;
    priority.write_optional(task, &(received.rank as u32)).map(|()| received.length)
}

fn notify(task: &mut Task, queue: i32, event: UserPtr<Event>) -> Result<()> {
    let (service, process) = (task.shim.ipc.queues, task.pid());
    let Some(Event { value, signal, method, .. }) = event.read_optional(task)? else {
        return service.stop_notifying(get(task, queue, None)?.stream_handle(), process);
    };
    let signal = match method {
        SIGEV_NONE => 0,
        SIGEV_SIGNAL if signal <= SIGNAL_COUNT => signal,
        _ => return Err(EINVAL),
    };
    service.notify(caller(task), get(task, queue, None)?.stream_handle(), Notification { method, signal, value })
}

fn exchange_attributes(task: &mut Task, queue: i32, new: UserPtr<Attributes>, old: UserPtr<Attributes>) -> Result<()> {
    let new_flags = new.read_optional(task)?.map(|attributes| attributes.0.flags);
    if new_flags.is_some_and(|flags| flags & !i64::from(O_NONBLOCK) != 0) {
        return Err(EINVAL);
    }
    let queue = get(task, queue, None)?;
    let attributes = task.shim.ipc.queues.attributes(queue.stream_handle())?;
    let attributes = QueueAttributes { flags: (queue.flags() & O_NONBLOCK).into(), ..attributes };
    new_flags.inspect(|&flags| queue.set_flags(O_NONBLOCK, flags as u32));
    old.write_optional(task, &Attributes(attributes, [0; 4]))
}
