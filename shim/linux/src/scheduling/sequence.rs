//! Restartable sequences: a thread's own record of its CPU, and sections of code that it leaves if it is disturbed.
//!
//! The core recalls a thread that has moved, or was preempted in its program. A switch within a system call costs
//! nothing, since a section may make none.

use crate::dispatch::Handler;
use crate::signal::Info;
use crate::user::UserPtr;
use crate::{Task, arch};
use core::mem::offset_of;
use linux_raw_sys::auxvec::{AT_RSEQ_ALIGN, AT_RSEQ_FEATURE_SIZE};
use linux_raw_sys::general::{SI_KERNEL, SIGSEGV};
use tessera_abi::layout::USER_END;
use tessera_api::errno::{EBUSY, EINVAL, EPERM};
use tessera_core::thread;
use tessera_sdk::Result;
use zerocopy::{FromBytes, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    // Lacks: dense concurrency ids. `mm_cid` holds the number of the CPU, and is not advertised.
    __NR_rseq => register,
};

/// The entries of the auxiliary vector that describe the area.
pub const FACTS: [(u32, u64); 2] =
    [(AT_RSEQ_FEATURE_SIZE, offset_of!(Area, concurrency_id) as u64), (AT_RSEQ_ALIGN, size_of::<Area>() as u64)];

const UNREGISTER: u32 = 1;

/// A `struct rseq`.
#[repr(C, align(32))]
struct Area {
    /// The CPU as an index that is always valid, and again where it may be negative.
    cpu: [u32; 2],
    /// The address of the [`Section`] that the thread may be in, or zero.
    section: usize,
    flags: u32,
    node: u32,
    concurrency_id: u32,
}

/// A `struct rseq_cs`.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Section {
    version: u32,
    flags: u32,
    start: u64,
    length: u64,
    abort: u64,
}

impl Section {
    fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.length
    }

    fn is_valid(&self) -> bool {
        let addresses = [self.start.saturating_add(self.length), self.abort];
        self.version == 0 && addresses.iter().all(|&address| address < USER_END as u64) && !self.contains(self.abort)
    }
}

/// What a thread has registered.
#[derive(Clone, Copy)]
pub struct Registration {
    area: usize,
    length: u32,
    /// What must precede the code that a section aborts to.
    signature: u32,
    /// The CPU that the area names.
    cpu: u32,
}

impl Registration {
    fn field<T>(&self, offset: usize) -> UserPtr<T> {
        UserPtr::new(self.area.wrapping_add(offset))
    }

    fn write_cpu(&self, task: &Task, cpu: [u32; 2]) -> Result<()> {
        self.field(offset_of!(Area, cpu)).write(task, &cpu)?;
        self.field(offset_of!(Area, node)).write(task, &[0, cpu[0]])
    }

    fn leave_section(&self, task: &mut Task) -> Result<()> {
        let current = self.field::<usize>(offset_of!(Area, section));
        let Some(section) = UserPtr::<Section>::new(current.read(task)?).read_optional(task)? else { return Ok(()) };
        let signature = UserPtr::<u32>::new((section.abort as usize).wrapping_sub(size_of::<u32>()));
        if !section.is_valid() || signature.read(task)? != self.signature {
            return Err(EINVAL);
        }
        if section.contains(arch::program_counter(&task.registers)) {
            // Linux has withdrawn every flag.
            if section.flags | self.field::<u32>(offset_of!(Area, flags)).read(task)? != 0 {
                return Err(EINVAL);
            }
            arch::set_program_counter(&mut task.registers, section.abort);
        }
        current.write(task, &0)
    }
}

fn register(task: &mut Task, area: usize, length: u32, flags: u32, signature: u32) -> Result<()> {
    match (task.scheduling.sequences, flags) {
        (None, 0) if length as usize >= size_of::<Area>() && area.is_multiple_of(align_of::<Area>()) => {
            // If the thread moves after this, it is recalled.
            let new = Registration { area, length, signature, cpu: thread::cpu_index() as u32 };
            new.field(offset_of!(Area, section)).write(task, &0usize)?;
            new.write_cpu(task, [new.cpu; 2])?;
            task.scheduling.sequences = Some(new);
        }
        (Some(old), 0 | UNREGISTER) if (old.area, old.length) == (area, length) => {
            if old.signature != signature {
                return Err(EPERM);
            } else if flags != UNREGISTER {
                return Err(EBUSY);
            }
            old.write_cpu(task, [0, u32::MAX])?;
            task.scheduling.sequences = None;
        }
        _ => return Err(EINVAL),
    }
    Ok(())
}

impl Task {
    /// Keeps the area's record of the CPU true.
    pub(super) fn publish_cpu(&mut self) {
        let cpu = thread::cpu_index() as u32;
        if let Some(old) = self.scheduling.sequences.filter(|registration| registration.cpu != cpu) {
            self.scheduling.sequences = Some(Registration { cpu, ..old });
            self.insist(old.write_cpu(self, [cpu; 2]));
        }
    }

    /// Aborts the section that the thread was stopped in, if any.
    #[inline(never)]
    pub fn abort_sequence(&mut self) {
        if let Some(registration) = self.scheduling.sequences {
            let outcome = registration.leave_section(self);
            self.insist(outcome);
        }
    }

    fn insist(&self, outcome: Result<()>) {
        if outcome.is_err() {
            self.force(&Info::at(SIGSEGV, SI_KERNEL, 0));
        }
    }
}
