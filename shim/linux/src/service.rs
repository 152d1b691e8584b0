//! The shim as a service: what it needs, what all threads share, and what it offers to other services.

use crate::process::{Registry, State};
use crate::time::Timers;
use crate::trace::Reported;
use crate::{exec, files};
use core::sync::atomic::AtomicU32;
use tessera_api::errno::{ENOEXEC, ESRCH};
use tessera_api::{
    ContextId, Descriptor, Files, Identity, Memory, Pid, Processes, SignalInfo, Stream, TaskSnapshot, Tasks, Terminals,
};
use tessera_core::sync::SpinLock;
use tessera_core::token::Token;
use tessera_sdk::{Error, LeaseMut, PAGE_SIZE, Result, Service, Shared, system};
use zerocopy::FromBytes;

/// Where an ELF header holds the entry point.
const ENTRY_OFFSET: usize = 24;

/// What the shim is built from.
pub struct Needs {
    /// The name space of `fs`.
    pub files: &'static dyn Files,
    /// Transfers through `fs`.
    pub file_stream: &'static dyn Stream,
    /// Transfers through `tty`.
    pub terminal_stream: &'static dyn Stream,
    /// The terminals of `tty`.
    pub terminals: &'static dyn Terminals,
    /// The address spaces of `mm`.
    pub memory: &'static dyn Memory,
    /// The process tree of `proc`.
    pub processes: &'static dyn Processes,
    /// The vDSO's ELF image, whose entry point returns from a signal handler.
    pub vdso: &'static [u8],
}

/// The Linux shim.
pub struct Shim {
    pub(crate) files: &'static dyn Files,
    pub(crate) file_stream: &'static dyn Stream,
    pub(crate) terminal_stream: &'static dyn Stream,
    pub(crate) terminals: &'static dyn Terminals,
    pub(crate) memory: &'static dyn Memory,
    pub(crate) processes: &'static dyn Processes,
    pub(crate) streams: files::Streams,
    pub(crate) identities: &'static Token,
    pub(crate) registry: Registry,
    pub(crate) timers: Timers,
    /// Counts the times that the date was set, and is woken each time.
    pub(crate) date_changes: AtomicU32,
    /// Where in the vDSO the code is that returns from a signal handler.
    pub(crate) signal_return: u64,
    /// Whether every call is logged.
    pub(crate) traces: bool,
    pub(crate) unknown_calls: Reported,
    /// The shim itself, with the lifetime that threads need, once it has started.
    started: SpinLock<Option<&'static Self>>,
}

impl Service for Shim {
    type Needs = Needs;

    fn new(needs: Needs) -> Result<Self> {
        let Needs { files, file_stream, terminal_stream, terminals, memory, processes, vdso } = needs;
        let entry = vdso.get(ENTRY_OFFSET..).and_then(|bytes| u64::read_from_prefix(bytes).ok()).ok_or(ENOEXEC)?.0;
        let object = Shared::from_handle(tessera_core::memory::clock_object(vdso)?);
        memory.set_vdso(object, (PAGE_SIZE + vdso.len().next_multiple_of(PAGE_SIZE)) as u64)?;
        Ok(Self {
            files,
            file_stream,
            terminal_stream,
            terminals,
            memory,
            processes,
            streams: files::Streams::new(file_stream, terminal_stream)?,
            identities: Token::from_handle(processes.identities()?.handle())?,
            registry: Registry::new(),
            timers: Timers::default(),
            date_changes: AtomicU32::new(0),
            signal_return: entry,
            traces: system::boot_arguments()?.split(' ').any(|word| word == "strace"),
            unknown_calls: Reported::default(),
            started: SpinLock::new(None),
        })
    }

    fn start(&'static self) -> Result<()> {
        *self.started.lock() = Some(self);
        self.timers.start()
    }
}

impl Shim {
    /// What `proc` publishes about a process.
    pub(crate) fn identity(&self, process: Pid) -> Result<&'static Identity> {
        self.identities.slot(process.0).ok_or(ESRCH)
    }

    fn look_at<T>(&self, process: Pid, look: impl FnOnce(&State) -> Option<T>) -> Result<T> {
        let process = self.registry.find(process)?;
        look(&process.state.lock()).ok_or(ESRCH)
    }
}

impl Tasks for Shim {
    fn start_first(&self, path: &[u8]) -> Result<()> {
        let shim = *self.started.lock();
        exec::start_first(shim.ok_or(Error::DEAD)?, path)
    }

    fn signal(&self, process: Pid, signal: SignalInfo) -> Result<()> {
        self.registry.signal(process, signal.into())
    }

    fn inspect(&self, process: Pid) -> Result<TaskSnapshot> {
        self.look_at(process, |state| {
            let first = state.first_member()?;
            Some(TaskSnapshot {
                usage: state.usage(),
                space: state.space.as_ref()?.id(),
                pending: state.pending.signals().0,
                blocked: first.blocked.0,
                ignored: state.actions.ignored().0,
                caught: state.actions.caught().0,
                threads: state.member_count,
                running: state.members.iter().filter(|(_, member)| member.thread.is_runnable()).count() as u32,
                context: state.members.iter().find_map(|(_, member)| member.files.context()).unwrap_or(ContextId::NONE),
                nice: first.nice.into(),
            })
        })
    }

    fn descriptor(&self, process: Pid, from: u32) -> Result<Descriptor> {
        self.look_at(process, |state| Some(state.first_member()?.files.clone()))?.descriptor(from)
    }

    fn arguments(&self, process: Pid, environment: bool, mut into: LeaseMut<'_>) -> Result<usize> {
        // Only the tables are taken: to be the last holder of the space would mean calling `mm`.
        let (tables, range) = self.look_at(process, |state| {
            let space = state.space.as_ref()?;
            let range = if environment { &space.landmarks.environment } else { &space.landmarks.arguments };
            Some((space.tables.clone(), range.clone()))
        })?;
        let mut buffer = [0; 256];
        let wanted = range.len().min(into.len());
        for offset in (0..wanted).step_by(buffer.len()) {
            let piece = &mut buffer[..(wanted - offset).min(256)];
            if tables.read(range.start + offset, piece).is_err() {
                return Ok(offset);
            }
            into.write(offset, piece)?;
        }
        Ok(range.len())
    }
}
