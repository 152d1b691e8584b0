//! The shim as a service: what it needs, and what all threads share.

use crate::dispatch::Table;
use crate::ipc::Ipc;
use crate::memory::Victim;
use crate::process::Registry;
use crate::sockets::Network;
use crate::system::LogReaders;
use crate::time::Timers;
use crate::trace::{self, Reported};
use crate::{files, futex, signal};
use tessera_api::errno::{ENOEXEC, ESRCH};
use tessera_api::{
    Device, Files, Identity, Memory, MessageQueues, Pid, ProcessControl, Processes, Sockets, Stream, SystemV, Terminals,
};
use tessera_core::sync::SpinLock;
use tessera_core::token::Token;
use tessera_sdk::sync::Mutex;
use tessera_sdk::{PAGE_SIZE, Provider, Result, Service, Shared, system};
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
    /// What `proc` tells any service.
    pub processes: &'static dyn Processes,
    /// What it does for the shim alone.
    pub control: &'static dyn ProcessControl,
    /// Its watches, which are what pidfds stand for.
    pub watches: &'static dyn Stream,
    /// The sockets of `net`.
    pub sockets: &'static dyn Sockets,
    /// Transfers through `net`.
    pub socket_stream: &'static dyn Stream,
    /// System V IPC.
    pub system_v: &'static dyn SystemV,
    /// POSIX message queues.
    pub queues: &'static dyn MessageQueues,
    /// Those queues as files.
    pub queue_stream: &'static dyn Stream,
    /// The services that offer device files.
    pub devices: &'static [Provider<dyn Device>],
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
    pub(crate) control: &'static dyn ProcessControl,
    pub(crate) watches: (&'static dyn Stream, files::SlotTable),
    pub(crate) network: Network,
    pub(crate) ipc: Ipc,
    pub(crate) streams: files::Streams,
    pub(crate) identities: &'static Token,
    pub(crate) registry: Registry,
    /// Held while one is chosen, and not while it is waited for.
    pub(crate) victim: Mutex<Victim>,
    pub(crate) timers: Timers,
    pub(crate) futexes: futex::Locks,
    pub(crate) queued_signals: signal::Accounts,
    /// Where in the vDSO the code is that returns from a signal handler.
    pub(crate) signal_return: u64,
    /// The system calls, or a table that traces them.
    pub(crate) calls: &'static Table,
    pub(crate) log: LogReaders,
    pub(crate) unknown_calls: Reported,
    /// The shim itself, with the lifetime that threads need, once it has started.
    pub(crate) started: SpinLock<Option<&'static Self>>,
}

impl Service for Shim {
    type Needs = Needs;

    fn new(needs: Needs) -> Result<Self> {
        let Needs { files, file_stream, terminal_stream, terminals, memory, processes, control, vdso, .. } = needs;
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
            control,
            watches: (needs.watches, files::SlotTable::of(needs.watches)?),
            network: Network::new(needs.sockets, needs.socket_stream)?,
            ipc: Ipc::new(needs.system_v, needs.queues, needs.queue_stream)?,
            streams: files::Streams::new(file_stream, terminal_stream, needs.devices)?,
            identities: Token::from_handle(control.identities()?.handle())?,
            registry: Registry::new(),
            victim: Mutex::default(),
            timers: Timers::default(),
            futexes: futex::Locks::default(),
            queued_signals: signal::Accounts::default(),
            signal_return: entry,
            calls: trace::table(&system::boot_arguments()?),
            log: LogReaders::default(),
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
}
