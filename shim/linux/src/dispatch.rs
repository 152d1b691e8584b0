//! The table of system calls, and how typed functions get their arguments and give their results.

use crate::{
    Task, exec, files, futex, identity, ipc, memory, process, ptrace, scheduling, signal, sockets, system, time, trace,
};
use tessera_api::{Pid, errno::*};
use tessera_sdk::{Error, Result};

/// Restarts the call unless a signal handler runs, when it fails with `EINTR`: Linux's `ERESTARTNOHAND`.
/// [`Error::INTERRUPTED`] is `ERESTARTSYS`, which also restarts after a handler with `SA_RESTART`.
pub const RESTART_UNLESS_HANDLED: Error = Error::new(514);
/// The same, but by `restart_syscall`: Linux's `ERESTART_RESTARTBLOCK`. [`Task::resume_later`] gives it.
pub const RESUME_UNLESS_HANDLED: Error = Error::new(516);
/// Restarts the call whatever happens: Linux's `ERESTARTNOINTR`.
pub const RESTART_ALWAYS: Error = Error::new(513);

/// What becomes of a call that was interrupted.
#[derive(Clone, Copy, PartialEq)]
pub enum Interruption {
    /// [`RESTART_ALWAYS`].
    RestartAlways,
    /// [`Error::INTERRUPTED`].
    RestartIfAsked,
    /// [`RESTART_UNLESS_HANDLED`].
    RestartUnlessHandled,
    /// [`RESUME_UNLESS_HANDLED`].
    ResumeUnlessHandled,
}

impl Interruption {
    /// Linux's number for it, which only a tracer sees.
    pub fn code(self) -> u64 {
        match self {
            Self::RestartAlways => RESTART_ALWAYS.code(),
            Self::RestartIfAsked => RESTART_ALWAYS.code() - 1,
            Self::RestartUnlessHandled => RESTART_UNLESS_HANDLED.code(),
            Self::ResumeUnlessHandled => RESUME_UNLESS_HANDLED.code(),
        }
    }

    /// What an error asks for, if it is one of the four.
    pub fn of(error: Error) -> Option<Self> {
        match error {
            RESTART_ALWAYS => Some(Self::RestartAlways),
            Error::INTERRUPTED => Some(Self::RestartIfAsked),
            RESTART_UNLESS_HANDLED => Some(Self::RestartUnlessHandled),
            RESUME_UNLESS_HANDLED => Some(Self::ResumeUnlessHandled),
            _ => None,
        }
    }
}

/// A system call. Its arguments are in the task's registers.
pub type Handler = fn(&mut Task) -> Result<u64>;

/// Makes a `&[(u32, Handler)]` from entries such as `__NR_read => read`, each of which may have a `#[cfg]`.
///
/// An entry names a function, or a closure with typed parameters, that takes `&mut Task` and up to six
/// [`Argument`]s, and returns a `Result` of an [`Outcome`].
macro_rules! calls {
    ($($(#[$attribute:meta])* $number:ident => $function:expr),* $(,)?) => {
        &[$($(#[$attribute])* (
            linux_raw_sys::general::$number,
            (|task| $crate::dispatch::Call::invoke($function, task)) as $crate::dispatch::Handler,
        )),*]
    };
}

/// Joins lists that `calls!` made into one.
macro_rules! join_calls {
    ($($list:expr),* $(,)?) => {
        &$crate::dispatch::join::<{ 0 $(+ $list.len())* }>(&[$($list),*])
    };
}

/// What a register can stand for.
pub trait Argument {
    /// Drops the bits that the type has no room for, as Linux does.
    fn from_register(value: u64) -> Self;
}

/// What a call can return.
pub trait Outcome {
    /// The value that the program sees.
    fn into_register(self) -> u64;
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Argument for $integer {
            #[inline(always)]
            fn from_register(value: u64) -> Self {
                value as Self
            }
        }

        impl Outcome for $integer {
            #[inline(always)]
            fn into_register(self) -> u64 {
                self as u64
            }
        }
    )*};
}

integers!(i32 u32 i64 u64 isize usize);

impl Outcome for () {
    #[inline(always)]
    fn into_register(self) -> u64 {
        0
    }
}

impl Outcome for Pid {
    #[inline(always)]
    fn into_register(self) -> u64 {
        self.0.into()
    }
}

/// A function that can serve as a system call. `Parameters` only keeps the implementations apart.
pub trait Call<Parameters> {
    /// Calls it with the arguments in the task's registers.
    fn invoke(self, task: &mut Task) -> Result<u64>;
}

macro_rules! call_with {
    ($($parameter:ident $index:tt)*) => {
        impl<Function, Value: Outcome, $($parameter: Argument),*> Call<($($parameter,)*)> for Function
        where
            Function: FnOnce(&mut Task, $($parameter),*) -> Result<Value>,
        {
            #[inline(always)]
            fn invoke(self, task: &mut Task) -> Result<u64> {
                let _arguments = ($(task.argument::<$parameter>($index),)*);
                self(task, $(_arguments.$index),*).map(Value::into_register)
            }
        }
    };
}

call_with!();
call_with!(A 0);
call_with!(A 0 B 1);
call_with!(A 0 B 1 C 2);
call_with!(A 0 B 1 C 2 D 3);
call_with!(A 0 B 1 C 2 D 3 E 4);
call_with!(A 0 B 1 C 2 D 3 E 4 F 5);

/// Call numbers are below this.
pub const CALL_LIMIT: usize = 512;

/// A handler for every number.
pub type Table = [Handler; CALL_LIMIT];

/// The calls.
pub static CALLS: Table = by_number(join_calls![
    crate::arch::CALLS,
    exec::CALLS,
    files::CALLS,
    futex::CALLS,
    identity::CALLS,
    ipc::CALLS,
    memory::CALLS,
    process::CALLS,
    ptrace::CALLS,
    scheduling::CALLS,
    signal::CALLS,
    sockets::CALLS,
    system::CALLS,
    time::CALLS,
]);

/// What `join_calls!` does. The lists have `COUNT` entries in all.
pub const fn join<const COUNT: usize>(mut lists: &[&[(u32, Handler)]]) -> [(u32, Handler); COUNT] {
    let mut joined = [(0, trace::unknown as Handler); COUNT];
    let mut count = 0;
    while let [mut list, ref other_lists @ ..] = *lists {
        while let [entry, ref others @ ..] = *list {
            joined[count] = entry;
            (list, count) = (others, count + 1);
        }
        lists = other_lists;
    }
    joined
}

const fn by_number(mut list: &[(u32, Handler)]) -> Table {
    let mut table = [trace::unknown as Handler; CALL_LIMIT];
    let mut taken = [false; CALL_LIMIT];
    while let [(number, handler), ref others @ ..] = *list {
        assert!(!taken[number as usize], "a system call has two handlers");
        (table[number as usize], taken[number as usize]) = (handler, true);
        list = others;
    }
    table
}

/// The error that a program sees for one that may be the core's.
pub fn linux_error(error: Error) -> Error {
    match error {
        _ if error.code() < RESTART_ALWAYS.code() => error,
        Error::NO_MEMORY => ENOMEM,
        Error::UNMAPPED | Error::PROTECTED | Error::PAST_END | Error::RETRY => EFAULT,
        Error::TOO_BIG => ENAMETOOLONG,
        Error::TIMED_OUT => ETIMEDOUT,
        Error::INVALID => EINVAL,
        Error::DENIED => EPERM,
        Error::CHANGED => EAGAIN,
        _ => EIO,
    }
}
