//! A thread's own state, and the loop in which it runs its program.

use crate::dispatch::{self, Argument, Handler, Interruption, RESUME_UNLESS_HANDLED, Table};
use crate::files::Files;
use crate::identity::Preferences;
use crate::process::{Departure, Process};
use crate::{Shim, arch, ipc, memory, scheduling, signal, trace};
use core::ops::ControlFlow::{self, Break, Continue};
use core::sync::atomic::Ordering::Relaxed;
use tessera_api::errno::EINTR;
use tessera_api::{CredentialId, Credentials, Pid, SpaceId};
use tessera_core::memory::AddressSpace;
use tessera_core::thread::Thread;
use tessera_core::user::{self, Exit, Registers};
use tessera_core::wait::{self, Key};
use tessera_sdk::fallible::Arc;
use tessera_sdk::{Error, Result};

/// Carries on with an interrupted call, whose arguments are still in place, until a deadline.
pub type Resume = fn(&mut Task, u64) -> Result<u64>;

/// One Linux thread, as only it sees itself.
pub struct Task {
    /// Its program's registers.
    pub registers: Registers,
    /// The services, and what all threads share.
    pub shim: &'static Shim,
    /// Its descriptors and directories.
    pub files: Files,
    /// Who it acts as.
    pub credentials: Credentials,
    /// Its process.
    pub process: Arc<Process>,
    /// Its index among the process's members.
    pub slot: u32,
    /// Its own number.
    pub tid: Pid,
    /// The core's thread.
    pub thread: Arc<Thread>,
    /// Its address space, which the process keeps alive.
    pub space: SpaceId,
    /// The page tables of that space.
    pub tables: Arc<AddressSpace>,
    /// The part of its signal state that no other thread needs.
    pub signals: signal::Private,
    /// The same for its scheduling.
    pub scheduling: scheduling::Private,
    /// What `restart_syscall` would do, and until when.
    pub resume: Option<(Resume, u64)>,
    /// What to do when it leaves its address space.
    pub departure: Departure,
    /// Where it wants its pages placed.
    pub memory_policy: memory::Policy,
    /// Its share of the adjustments to semaphores that are undone at the end.
    pub semaphore_undo: ipc::Undo,
    /// The system calls, or a table that stops it at each.
    pub calls: &'static Table,
    /// What it has asked of `prctl` and `personality` that only the shim acts on.
    pub preferences: Preferences,
    /// Whether its real user has changed since it began, or last ran a new program.
    pub has_changed_user: bool,
}

impl Task {
    /// Its process's number.
    #[inline(always)]
    pub fn pid(&self) -> Pid {
        self.process.pid
    }

    /// Names its credentials to a service.
    #[inline(always)]
    pub fn credential(&self) -> CredentialId {
        self.credentials.id
    }

    /// `EPERM` unless it has a `CAP_*`.
    pub fn require(&self, capability: u32) -> Result<()> {
        self.credentials.require(capability)
    }

    /// Its program's memory.
    #[inline(always)]
    pub fn memory(&self) -> memory::ProgramMemory<'_> {
        memory::ProgramMemory(self)
    }

    /// The soft limit on an `RLIMIT_*` resource.
    #[inline(always)]
    pub fn limit(&self, resource: u32) -> u64 {
        self.process.limits[resource as usize].load(Relaxed)
    }

    /// An argument of the call that it is making.
    #[inline(always)]
    pub fn argument<T: Argument>(&self, index: usize) -> T {
        T::from_register(arch::argument(&self.registers, index))
    }

    /// The error for an interrupted call that, if no handler runs, must carry on to the same deadline.
    pub fn resume_later(&mut self, deadline: u64, resume: Resume) -> Error {
        self.resume = Some((resume, deadline));
        RESUME_UNLESS_HANDLED
    }

    /// Sleeps until the deadline or an interruption, and says which.
    pub fn sleep(&self, deadline: u64) -> Error {
        loop {
            if let Err(error) = wait::wait(Key::of(self), wait::ANY, || Ok(true), deadline, true) {
                return error;
            }
        }
    }

    /// Runs the program until the thread must end, and ends it.
    pub fn run(mut self) {
        // A signal, a stop or an exit may have come since the thread became a member.
        let mut flow = self.attend(None);
        while flow.is_continue() {
            flow = match user::run(&mut self.registers) {
                Exit::SystemCall => self.call(),
                Exit::Interrupted => self.attend(None),
                Exit::Fault(fault) => self.fault(fault),
            };
        }
        self.finish();
    }

    #[inline(always)]
    fn call(&mut self) -> ControlFlow<()> {
        let handler = self.calls.get(arch::call_number(&self.registers) as usize).copied();
        match handler.unwrap_or(trace::unknown as Handler)(self) {
            Ok(value) => {
                arch::set_result(&mut self.registers, value);
                self.end_temporary_mask();
                Continue(())
            }
            Err(error) => self.fail(error),
        }
    }

    #[inline(never)]
    fn fail(&mut self, error: Error) -> ControlFlow<()> {
        if self.departure.status.is_some() {
            return Break(());
        }
        if let Some(interruption) = Interruption::of(error) {
            return self.attend(Some(interruption));
        }
        self.set_error(error);
        if error == EINTR {
            return self.attend(None);
        }
        self.end_temporary_mask();
        Continue(())
    }

    /// Makes an error the result of the call.
    pub fn set_error(&mut self, error: Error) {
        arch::set_result(&mut self.registers, dispatch::linux_error(error).code().wrapping_neg());
    }
}
