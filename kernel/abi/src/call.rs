//! The calls that a service can make to the core.
//!
//! A call is six words in and a [`Reply`](crate::Reply) out. The low byte of the first word is the [`Call`], and the
//! other five are its arguments. A domain makes one with the same instruction in every class:
//!
//! | | Instruction | Words | Reply | Preserved |
//! |---|---|---|---|---|
//! | x86-64 | `syscall` | `rdi rsi r10 r12 r8 r9` | `rdi rsi` | as across a C function |
//! | AArch64 | `svc #0` | `x0` to `x5` | `x0 x1` | as across a C function |
//!
//! The core enters a domain with six words in the same registers.

use bitflags::bitflags;
use zerocopy::{FromBytes, Immutable, IntoBytes, TryFromBytes};

/// What a call asks for. Each variant lists its arguments, and its value after an arrow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[repr(u8)]
pub enum Call {
    /// `status, value`: ends the call that the thread is serving.
    Return = 0,
    /// `word, word, word, word, parcel`: calls another domain. The first word is a [`Selector`](crate::rpc::Selector).
    Rpc,
    /// `frame pointer`: ends the domain, with a backtrace.
    Abort,
    /// `level, text, length`: writes a line to the log. Levels are those of the `log` crate.
    Log,
    /// `address, expected, deadline, WaitFlags`: sleeps while the 32-bit word holds `expected`.
    Wait,
    /// `address, count, WaitFlags` → the number woken.
    Wake,
    /// `argument`: starts a thread, which enters the domain at [`THREAD`](crate::rpc::THREAD).
    ThreadSpawn,
    /// `bytes` → the address of that many more bytes, directly after the last ones given.
    HeapGrow,
    /// `lease, position, buffer, length`: copies from a lease.
    LeaseRead,
    /// `lease, position, buffer, length`: copies to a lease.
    LeaseWrite,
    /// `handle, endpoint or CALLER, Rights` → a handle that the other domain holds until this one is deleted.
    CapabilityShare,
    /// `handle`: deletes a capability and all derived from it. Deleting the original destroys the object.
    CapabilityDelete,
    /// `capacity in bytes` → a handle to a token: an empty one, or the next that the domain had before it last died.
    TokenCreate,
    /// `handle` → the address of the token in this domain. It is writable if the capability has that right.
    TokenMap,
    /// `handle, bytes`: backs the token with zeroed memory up to that length → its length.
    TokenGrow,
    /// `handle, offset`: wakes every thread that waits on that word of the token.
    TokenWake,
    /// `size` → a handle to a memory object that reads as zeros.
    ObjectCreate,
    /// `handle, size`: sets the size. Pages cut off are unmapped everywhere and freed.
    ObjectResize,
    /// `handle, offset, length`: makes a hole of whole pages, which are unmapped everywhere and freed.
    ObjectDiscard,
    /// `handle, offset, lease, position, length`: copies from the object to a lease.
    ObjectRead,
    /// `handle, offset, lease, position, length`: copies from a lease to the object, and extends it to fit.
    ObjectWrite,
    /// `handle` → the number of pages that have frames.
    ObjectResident,
    /// `handle, page, resident` → the first page from that one on that has a frame, or that has none; or `u64::MAX`.
    ObjectFind,
    /// `handle` → the date of the latest fault for a store to it, or zero if there was none since the last such call.
    ObjectStoreTime,
    /// `spaces token, ranges token` → a read-only token of [`CpuPaging`](crate::paging::CpuPaging), one for each CPU.
    PagingAttach,
    /// `frames` → the number now in this CPU's PCache.
    PCacheRefill,
    /// `slot in the spaces token` → a handle to an empty address space.
    SpaceCreate,
    /// `handle, start, length`: drops the pages.
    SpaceUnmap,
    /// `handle, start, length, Access`: takes from present pages any access not listed. Faults give it back.
    SpaceRestrict,
    /// `from handle, to handle, start, length`: shares the private pages copy-on-write.
    SpaceShare,
    /// `handle, from, to, length`: moves the private pages to an empty range, and drops the others.
    SpaceMove,
    /// `handle, address, buffer, length`: writes to memory of the space.
    SpaceWrite,
    /// `handle, start, length, buffer`: writes a [`Census`](crate::paging::Census) of the pages present.
    SpaceCensus,
    /// `Fact, buffer, length` → the length of the whole fact, of which as much as fits is copied.
    Query,
    /// `Resource` → a handle. Needs the grant.
    Acquire,
    /// `handle` → the address of a device's registers in this domain, or zero if they are I/O ports.
    RegistersMap,
    /// `handle, offset` → the byte read from that port.
    PortRead,
    /// `handle, offset, buffer, length`: writes each byte to that port.
    PortWrite,
    /// `handle`: sleeps until the interrupt has fired since the last such call.
    InterruptWait,
    /// `nanoseconds since 1970`: sets the wall clock.
    ClockSet,
    /// Sleeps until a domain has died → its index. Each death is told once.
    DomainWatch,
    /// `index, quietly`: ends a domain as a crash would. Only a quiet end is left out of the serial log.
    DomainEnd,
    /// `index, time`: starts a dead domain again, once it has been reclaimed and that time has come.
    DomainRestart,
    /// `index`: sleeps for as long as a call to the domain would, and fails unless it then runs.
    DomainAwait,
    /// Starts to count, at each tick of a busy CPU, where its thread is. `CHANGED` if that is going on.
    SamplingStart,
    /// Stops that → the number of ticks that found no room in the table. `CHANGED` if it is not going on.
    SamplingStop,
    /// `buffer` → whether there was another [`Sample`](crate::sample::Sample) to move there, once sampling has stopped.
    SampleTake,
    /// `restart`: turns the machine off, or restarts it.
    PowerOff,
}

/// The deadline that never comes.
pub const FOREVER: u64 = u64::MAX;

/// In place of an endpoint: the domain whose call is being served.
pub const CALLER: u64 = u64::MAX;

bitflags! {
    /// How to wait or wake.
    #[derive(Clone, Copy, Debug)]
    pub struct WaitFlags: u64 {
        /// The wait ends when the thread is interrupted.
        const INTERRUPTIBLE = 1;
        /// The word is a lock that holds its owner's [`stack_tag`], and the owner inherits the waiter's priority.
        const LOCK = 2;
    }

    /// What the holder of a capability may do with the object.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Rights: u64 {
        /// Read it or map it for reading.
        const READ = 1;
        /// Change it or map it for writing.
        const WRITE = 2;
        /// Derive a capability for another domain.
        const SHARE = 4;
    }
}

/// The bit of a lock word that says a thread may be waiting.
pub const LOCK_CONTENDED: u32 = 1 << 31;

/// Names the stack that holds `address`, and so the thread that runs on it. Never zero.
#[inline(always)]
pub const fn stack_tag(address: usize) -> u32 {
    (address as u32 >> 15) + 1
}

/// What [`Call::Query`] can tell.
#[derive(Clone, Copy, Debug, TryFromBytes)]
#[repr(u8)]
pub enum Fact {
    /// The boot arguments, as text.
    BootArguments,
    /// A line for each domain: its name, class, mechanism and services.
    Domains,
    /// A [`ServiceStatus`](crate::status::ServiceStatus) for each service of the profile.
    Services,
    /// [`Statistics`].
    Statistics,
    /// The random bytes that the machine supplied at boot. Needs the entropy grant.
    Seed,
    /// One [`ConsoleKind`].
    Console,
}

/// What [`Call::Acquire`] can give.
#[derive(Clone, Copy, Debug, TryFromBytes)]
#[repr(u8)]
pub enum Resource {
    /// A memory object with what follows the boot image in the boot loader's file. It is given once.
    Archive,
    /// The registers of the console's UART.
    ConsoleRegisters,
    /// Its interrupt.
    ConsoleInterrupt,
}

/// The kind of UART that the console is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[repr(u8)]
pub enum ConsoleKind {
    /// A 16550 with byte registers.
    Ns16550,
    /// An Arm PL011.
    Pl011,
}

/// Totals for the whole machine.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Statistics {
    /// Frames that the core manages.
    pub total_frames: u64,
    /// Frames that are free, those in the CPUs' caches included.
    pub free_frames: u64,
    /// Frames held by memory objects.
    pub object_frames: u64,
    /// The length of the archive in bytes.
    pub archive_bytes: u64,
    /// Calls from one domain to another.
    pub rpc_calls: u64,
    /// Calls from a domain to the core, other than RPC.
    pub core_calls: u64,
    /// Changes of address space.
    pub space_switches: u64,
    /// Changes of thread.
    pub context_switches: u64,
    /// Faults on pageable memory.
    pub page_faults: u64,
    /// Faults that went to the pager.
    pub pager_calls: u64,
    /// Those that went to it because the PCache was empty.
    pub pcache_refills: u64,
    /// Time that the CPUs spent idle, summed.
    pub idle_nanoseconds: u64,
}
