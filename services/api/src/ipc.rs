//! System V IPC and POSIX message queues: what `ipc` offers besides [`Stream`](crate::Stream).
//!
//! A call that must wait leaves its request in the service and returns [`PARKED`]. Whoever makes the request possible
//! carries it out, and stores the outcome in the thread's word of a token, on which the shim sleeps. So waiters are
//! served in order, none holds a stack of the service, and only a receiver needs a second call.

use crate::errno::EINPROGRESS;
use crate::{CredentialId, Handle, Pid, Placed, Requester, SpaceId};
use tessera_sdk::{Error, Lease, LeaseMut, MAX_BYTES, Result, Shared, Token, interface, plain};

/// The caller must wait for its word to change. To stop sooner it withdraws the request, after which the word is final.
pub const PARKED: Error = EINPROGRESS;

/// What a parked thread's word holds until its request is settled.
pub const PENDING: u32 = 0;

/// The word for an outcome.
#[inline]
pub fn outcome_word(outcome: Result<()>) -> u32 {
    outcome.map_or_else(|error| error.code() as u32, |()| u32::MAX)
}

/// The outcome in a word, unless that is [`PENDING`].
#[inline]
pub fn word_outcome(word: u32) -> Option<Result<()>> {
    match word {
        PENDING => None,
        u32::MAX => Some(Ok(())),
        code => Some(Err(Error::new(code.into()))),
    }
}

/// Who calls.
#[plain]
pub struct IpcCaller {
    /// Its process.
    pub process: Pid,
    /// Its thread, whose number is also that of its word.
    pub thread: Pid,
    /// Its credentials.
    pub credential: CredentialId,
    /// Its real-time priority, or zero.
    pub priority: u32,
}

/// `struct sembuf`.
#[plain]
pub struct SemaphoreOperation {
    /// Which semaphore of the set.
    pub number: u16,
    /// What to add; or zero, to wait for zero.
    pub change: i16,
    /// `IPC_NOWAIT` and `SEM_UNDO`.
    pub flags: u16,
}

impl SemaphoreOperation {
    /// The most in one call.
    pub const MOST: usize = MAX_BYTES / size_of::<Self>();

    /// Whether it has `SEM_UNDO`.
    pub fn is_undone(&self) -> bool {
        self.flags & 0x1000 != 0
    }
}

/// What `semctl`, `msgctl` or `shmctl` asks for.
#[plain]
pub struct IpcControl {
    /// The id, or for a command that lists, the index.
    pub id: i32,
    /// The command.
    pub command: u32,
    /// Which semaphore of a set.
    pub number: i32,
    /// The value for `SETVAL`.
    pub value: i32,
    /// The caller's `RLIMIT_MEMLOCK`.
    pub lock_limit: u64,
}

/// A message that was taken.
#[plain]
pub struct Received {
    /// Its type, or its priority.
    pub rank: i64,
    /// How many bytes were copied.
    pub length: usize,
}

/// Semaphore sets, message queues and shared memory, named by keys. Arguments and errors are those of the Linux calls.
///
/// A control method gets its buffer as two leases, of which it touches only what the command defines.
#[interface]
pub trait SystemV {
    /// The words of parked threads, which [`MessageQueues`] uses too.
    fn outcomes(&self) -> Result<Shared<Token>>;
    /// Takes the message that a parked receiver of either kind was given. What does not fit is lost.
    fn collect(&self, thread: Pid, into: LeaseMut<'_>) -> Result<Received>;

    /// `semget`.
    fn get_semaphores(&self, who: IpcCaller, key: u32, count: i32, flags: u32) -> Result<u32>;
    /// `semop`, with the bytes of each [`SemaphoreOperation`]. `undo` names the caller's list of adjustments.
    fn operate(&self, who: IpcCaller, id: i32, undo: u64, operations: &[u8]) -> Result<()>;
    /// Withdraws a thread's operations, unless they have been settled.
    fn withdraw_operations(&self, id: i32, thread: Pid) -> Result<()>;
    /// Applies a list of adjustments in the name of a process, and forgets it.
    fn undo(&self, list: u64, process: Pid) -> Result<()>;
    /// `semctl`.
    fn control_semaphores(&self, who: IpcCaller, what: IpcControl, from: Lease<'_>, into: LeaseMut<'_>) -> Result<u32>;

    /// `msgget`.
    fn get_queue(&self, who: IpcCaller, key: u32, flags: u32) -> Result<u32>;
    /// `msgsnd`.
    fn send_message(&self, who: IpcCaller, id: i32, kind: i64, flags: u32, text: Lease<'_>) -> Result<()>;
    /// `msgrcv`.
    fn receive_message(&self, who: IpcCaller, id: i32, kind: i64, flags: u32, into: LeaseMut<'_>) -> Result<Received>;
    /// Withdraws a thread's wish to send or receive, unless it has been settled.
    fn withdraw_message(&self, id: i32, thread: Pid) -> Result<()>;
    /// `msgctl`.
    fn control_queue(&self, who: IpcCaller, what: IpcControl, from: Lease<'_>, into: LeaseMut<'_>) -> Result<u32>;

    /// `shmget`.
    fn get_segment(&self, who: IpcCaller, key: u32, size: u64, flags: u32) -> Result<u32>;
    /// `shmat`.
    fn attach_segment(&self, who: IpcCaller, space: Requester, id: i32, address: u64, flags: u32) -> Result<Placed>;
    /// `shmdt`.
    fn detach_segment(&self, process: Pid, space: SpaceId, address: u64) -> Result<()>;
    /// `shmctl`.
    fn control_segment(&self, who: IpcCaller, what: IpcControl, from: Lease<'_>, into: LeaseMut<'_>) -> Result<u32>;
}

/// The priorities of POSIX messages are below this.
pub const PRIORITY_LIMIT: u32 = 32768;

/// The start of `struct mq_attr`.
#[plain]
pub struct QueueAttributes {
    /// `O_NONBLOCK`, which is the description's and so is left to the shim.
    pub flags: i64,
    /// How many messages the queue can hold.
    pub capacity: i64,
    /// How long each may be.
    pub message_size: i64,
    /// How many it holds.
    pub messages: i64,
}

/// What `mq_open` asks for.
#[plain]
pub struct QueueRequest {
    /// `O_*`.
    pub flags: u32,
    /// The permissions of a new queue, after the umask.
    pub mode: u32,
    /// Non-zero if `attributes` were given.
    pub has_attributes: u64,
    /// Those of a new queue.
    pub attributes: QueueAttributes,
    /// The caller's `RLIMIT_MSGQUEUE`.
    pub limit: u64,
}

/// A queue that has been opened.
#[plain]
pub struct OpenedQueue {
    /// Its permissions.
    pub mode: u32,
    /// The credentials that it was made with.
    pub creator: CredentialId,
}

/// How a process is to hear of a message.
#[plain]
pub struct Notification {
    /// `SIGEV_SIGNAL` or `SIGEV_NONE`.
    pub method: u32,
    /// The signal, or zero for none.
    pub signal: u32,
    /// Its value.
    pub value: u64,
}

/// POSIX message queues. The shim has checked the description's access mode.
#[interface]
pub trait MessageQueues {
    /// `mq_open`. The shim has [chosen](crate::Handles) the handle, which is also the readiness slot, and closes it
    /// through the service's stream.
    fn open_queue(
        &self,
        handle: Handle,
        credential: CredentialId,
        name: &[u8],
        request: QueueRequest,
    ) -> Result<OpenedQueue>;
    /// `mq_unlink`.
    fn unlink_queue(&self, credential: CredentialId, name: &[u8]) -> Result<()>;
    /// `mq_timedsend`.
    fn post(&self, who: IpcCaller, queue: Handle, priority: u32, may_wait: bool, text: Lease<'_>) -> Result<()>;
    /// `mq_timedreceive`.
    fn fetch(&self, who: IpcCaller, queue: Handle, may_wait: bool, into: LeaseMut<'_>) -> Result<Received>;
    /// Withdraws a thread's wish to send or receive, unless it has been settled.
    fn withdraw(&self, queue: Handle, thread: Pid) -> Result<()>;
    /// Asks to hear of the next message that finds the queue empty and no receiver waiting.
    fn notify(&self, who: IpcCaller, queue: Handle, notification: Notification) -> Result<()>;
    /// Takes that back, if it was this process that asked.
    fn stop_notifying(&self, queue: Handle, process: Pid) -> Result<()>;
    /// The queue's attributes.
    fn attributes(&self, queue: Handle) -> Result<QueueAttributes>;
}
