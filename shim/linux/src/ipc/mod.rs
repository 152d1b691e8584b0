//! The system calls of System V IPC and POSIX message queues. `ipc` decides; the shim sleeps for it.

mod queues;
mod semaphores;
mod system_v;

pub use semaphores::Undo;

use crate::Task;
use crate::dispatch::Handler;
use crate::files::{Numbers, SlotTable};
use core::sync::atomic::Ordering::Acquire;
use core::sync::atomic::{AtomicU32, AtomicU64};
use tessera_api::errno::{EFAULT, EIO};
use tessera_api::{IpcCaller, MessageQueues, PARKED, PENDING, Received, Stream, SystemV, word_outcome};
use tessera_core::token::Token;
use tessera_core::wait;
use tessera_sdk::{Error, LeaseMut, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = join_calls![queues::CALLS, semaphores::CALLS, system_v::CALLS];

/// The `ipc` service.
pub struct Ipc {
    system_v: &'static dyn SystemV,
    queues: &'static dyn MessageQueues,
    stream: &'static dyn Stream,
    slots: SlotTable,
    numbers: Numbers,
    /// A word for each thread that the service has parked.
    outcomes: &'static Token,
    /// How many lists of semaphores' adjustments have been numbered.
    undo_lists: AtomicU64,
}

impl Ipc {
    /// Connects to `ipc`.
    pub fn new(
        system_v: &'static dyn SystemV,
        queues: &'static dyn MessageQueues,
        stream: &'static dyn Stream,
    ) -> Result<Self> {
        let (slots, outcomes) = (SlotTable::of(stream)?, Token::from_handle(system_v.outcomes()?.handle())?);
        Ok(Self {
            system_v,
            queues,
            stream,
            slots,
            numbers: Numbers::default(),
            outcomes,
            undo_lists: AtomicU64::new(0),
        })
    }
}

#[inline(always)]
fn caller(task: &Task) -> IpcCaller {
    let priority = task.thread.priority().into();
    IpcCaller { process: task.pid(), thread: task.tid, credential: task.credential(), priority }
}

/// Makes a call that lends the program's memory, until the pages that it needs are present. It never lends less.
#[inline]
fn lend_all<T>(task: &Task, mut call: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match call() {
            Err(Error::RETRY) => task.memory().repair_lease().map_err(|_| EFAULT)?,
            outcome => return outcome,
        }
    }
}

/// Sleeps until the service has settled the thread's request. At a signal or the deadline the request is withdrawn, and
/// that is the outcome unless it comes too late.
fn await_outcome(task: &Task, deadline: u64, withdraw: impl FnOnce() -> Result<()>) -> Result<()> {
    let outcomes = task.shim.ipc.outcomes;
    let word: &AtomicU32 = outcomes.slot(task.tid.0).ok_or(EIO)?;
    loop {
        let woken = wait::wait(outcomes.key(word), wait::ANY, || Ok(word.load(Acquire) == PENDING), deadline, true);
        if let Some(outcome) = word_outcome(word.load(Acquire)) {
            return outcome;
        }
        if let Err(error) = woken {
            withdraw()?;
            return word_outcome(word.load(Acquire)).unwrap_or(Err(error));
        }
    }
}

/// Receives into the program's memory, with `wait` for when the service parks the thread.
fn receive(
    task: &Task,
    (address, room): (usize, usize),
    call: impl Fn(LeaseMut<'_>) -> Result<Received>,
    wait: impl FnOnce() -> Result<()>,
) -> Result<Received> {
    match lend_all(task, || call(LeaseMut::user(address, room))) {
        Err(PARKED) => wait()?,
        outcome => return outcome,
    }
    let collect = |room| task.shim.ipc.system_v.collect(task.tid, LeaseMut::user(address, room));
    // As on Linux, a message that cannot be copied is lost.
    lend_all(task, || collect(room)).inspect_err(|_| _ = collect(0))
}
