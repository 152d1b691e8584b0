//! System V IPC and POSIX message queues: what `ipc` offers besides [`Stream`](crate::Stream).

use tessera_sdk::interface;

/// Semaphore sets, message queues and shared memory, named by keys.
#[interface]
pub trait SystemV {}

/// POSIX message queues.
#[interface]
pub trait MessageQueues {}
