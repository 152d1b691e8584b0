//! `prctl`, `personality` and the priority of I/O.

use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::CAP_LAST_CAP;
use linux_raw_sys::prctl::*;
use tessera_api::errno::{EINVAL, ESRCH};
use tessera_api::{ADDR_NO_RANDOMIZE, Capabilities, Credentials};
use tessera_sdk::{Error, Result};
use zerocopy::IntoBytes;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    // Lacks: seccomp, PR_SET_MM, PR_SET_VMA, PR_SET_MDWE, system call dispatch, and the options about machine checks,
    // speculation, performance counters and features of the CPU.
    __NR_prctl => control,
    // Lacks: PER_LINUX32, UNAME26, MMAP_PAGE_ZERO, ADDR_COMPAT_LAYOUT, READ_IMPLIES_EXEC and STICKY_TIMEOUTS.
    __NR_personality => personality,
    __NR_ioprio_get => |task: &mut Task, kind: u32, id: u32| task.shim.control.io_priority(task.tid, kind, id),
    __NR_ioprio_set => |task: &mut Task, kind: u32, id: u32, priority: u32| {
        task.shim.control.set_io_priority(task.tid, kind, id, priority)
    },
};

/// Nanoseconds by which the first process's timers may be late.
const FIRST_SLACK: u64 = 50_000;

// A personality is a kind of system in its low byte, and flags. Linux acts on no others than these.
const PER_LINUX32: u8 = 8;
const UNAME26: u32 = 0x002_0000;
const MMAP_PAGE_ZERO: u32 = 0x010_0000;
const ADDR_COMPAT_LAYOUT: u32 = 0x020_0000;
const READ_IMPLIES_EXEC: u32 = 0x040_0000;
const STICKY_TIMEOUTS: u32 = 0x400_0000;

/// Options that children and new programs inherit.
#[derive(Clone, Copy)]
pub struct Preferences {
    /// Its personality.
    pub personality: u32,
    /// Nanoseconds by which its timers may be late. None is.
    timer_slack: u64,
    /// What that was when it began.
    first_slack: u64,
    /// Whether it has asked for no huge pages. It gets none either way.
    declines_huge_pages: bool,
}

impl Preferences {
    /// The first process's.
    pub const FIRST: Self =
        Self { personality: 0, timer_slack: FIRST_SLACK, first_slack: FIRST_SLACK, declines_huge_pages: false };

    /// A child's.
    pub fn for_child(self) -> Self {
        Self { first_slack: self.timer_slack, ..self }
    }

    /// Those of a program that gives privilege, whose layout its caller must not choose.
    pub fn for_privileged_program(self) -> Self {
        Self { personality: self.personality & !ADDR_NO_RANDOMIZE, ..self }
    }
}

fn personality(task: &mut Task, wanted: u32) -> Result<u32> {
    const REFUSED: u32 = UNAME26 | MMAP_PAGE_ZERO | ADDR_COMPAT_LAYOUT | READ_IMPLIES_EXEC | STICKY_TIMEOUTS;
    match wanted {
        u32::MAX => Ok(task.preferences.personality),
        _ if wanted & REFUSED != 0 || wanted as u8 == PER_LINUX32 => Err(EINVAL),
        _ => Ok(core::mem::replace(&mut task.preferences.personality, wanted)),
    }
}

fn control(task: &mut Task, option: u32, first: u64, second: u64, third: u64, fourth: u64) -> Result<u64> {
    let (control, address) = (task.shim.control, first as usize);
    let Credentials { secure_bits, no_new_privileges, capabilities: Capabilities { bounding, ambient, .. }, .. } =
        task.credentials;
    let holds =
        |set: u64, capability| if capability <= CAP_LAST_CAP.into() { Ok(set >> capability & 1) } else { Err(EINVAL) };
    // How many of the arguments are not zero, or come before one that is not.
    let given = [first, second, third, fourth].iter().rposition(|&value| value != 0).map_or(0, |last| last + 1);
    match (option, given) {
        (PR_CAPBSET_READ, _) => return holds(bounding, first),
        (PR_CAP_AMBIENT, ..=2) if first == PR_CAP_AMBIENT_IS_SET.into() => return holds(ambient, second),
        (PR_GET_KEEPCAPS, _) => return Ok((secure_bits & Credentials::KEEP_CAPABILITIES != 0).into()),
        (PR_GET_SECUREBITS, _) => return Ok(secure_bits.into()),
        (PR_GET_NO_NEW_PRIVS, 0) => return Ok(no_new_privileges.into()),
        (PR_GET_DUMPABLE, _) => return control.option(task.tid, option).map(u64::from),
        (PR_GET_TIMERSLACK, _) => return Ok(task.preferences.timer_slack),
        (PR_GET_THP_DISABLE, 0) => return Ok(task.preferences.declines_huge_pages.into()),
        (PR_GET_TIMING, _) => return Ok(PR_TIMING_STATISTICAL.into()),
        (PR_GET_AUXV, ..=2) => return auxiliary_vector(task, UserPtr::new(address), second as usize),

        (PR_GET_NAME, _) => UserPtr::new(address).write(task, &control.name(task.tid)?)?,
        (PR_GET_TID_ADDRESS, _) => UserPtr::new(address).write(task, &task.departure.clear_tid.address())?,
        (PR_GET_PDEATHSIG | PR_GET_CHILD_SUBREAPER, _) => {
            UserPtr::new(address).write(task, &control.option(task.tid, option)?)?;
        }

        (PR_CAPBSET_DROP | PR_SET_KEEPCAPS | PR_SET_SECUREBITS, _)
        | (PR_CAP_AMBIENT, ..=2)
        | (PR_SET_NO_NEW_PRIVS, 1) => {
            task.assume(control.adjust_credentials(task.tid, option, [first, second])?);
        }
        (PR_SET_PDEATHSIG | PR_SET_DUMPABLE | PR_SET_CHILD_SUBREAPER, _) => {
            control.set_option(task.tid, option, first)?
        }
        (PR_SET_NAME, _) => set_name(task, address)?,
        (PR_SET_TIMERSLACK, _) => {
            task.preferences.timer_slack = if first == 0 { task.preferences.first_slack } else { first };
        }
        (PR_SET_THP_DISABLE, ..=1) => task.preferences.declines_huge_pages = first != 0,
        (PR_SET_TIMING, _) if first == PR_TIMING_STATISTICAL.into() => {}
        _ => return Err(EINVAL),
    }
    Ok(0)
}

fn set_name(task: &Task, address: usize) -> Result<()> {
    let mut name = [0; 15];
    let length = match task.memory().read_string(address, &mut name) {
        Err(Error::TOO_BIG) => name.len(),
        length => length?,
    };
    task.shim.control.set_name(task.tid, &name[..length])
}

/// Copies as much as fits, and returns the whole length.
fn auxiliary_vector(task: &Task, into: UserPtr<u8>, room: usize) -> Result<u64> {
    let layout = task.process.state.lock().layout.clone().ok_or(ESRCH)?;
    let bytes = layout.auxiliary.as_bytes();
    into.write_slice(task, &bytes[..room.min(bytes.len())]).map(|()| bytes.len() as u64)
}
