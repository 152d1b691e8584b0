//! The calls about the machine as a whole.

mod log;

pub use log::LogReaders;

use crate::dispatch::Handler;
use crate::time::SECOND;
use crate::user::UserPtr;
use crate::{Task, arch};
use linux_raw_sys::general::*;
use linux_raw_sys::system::{__NEW_UTS_LEN, new_utsname, sysinfo};
use tessera_api::errno::EINVAL;
use tessera_api::{RELEASE, VERSION};
use tessera_sdk::time::monotonic;
use tessera_sdk::{PAGE_SIZE, Result, system};
use zerocopy::{Immutable, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_uname => names,
    __NR_sethostname => set_name::<false>,
    __NR_setdomainname => set_name::<true>,
    __NR_sysinfo => summary,
    __NR_getrandom => random,
    // Lacks: Ctrl-Alt-Del, suspending, kexec, and restarting with a command.
    __NR_reboot => reboot,
    __NR_syslog => log::control,
};

const LONGEST_NAME: usize = __NEW_UTS_LEN as usize;

/// A `struct utsname`: the system, host, release, version, machine and domain.
type Names = [[u8; LONGEST_NAME + 1]; 6];

same_layout!(Names, new_utsname);

fn names(task: &mut Task, into: UserPtr<Names>) -> Result<()> {
    let mut names: Names = [[0; _]; _];
    let [system, host, release, version, machine, domain] = &mut names;
    let fixed: [&[u8]; 4] = [b"Linux", RELEASE.as_bytes(), VERSION.as_bytes(), arch::MACHINE];
    for (field, text) in [system, release, version, machine].into_iter().zip(fixed) {
        field[..text.len()].copy_from_slice(text);
    }
    task.shim.control.host_name(false, &mut host[..LONGEST_NAME])?;
    task.shim.control.host_name(true, &mut domain[..LONGEST_NAME])?;
    into.write(task, &names)
}

fn set_name<const DOMAIN: bool>(task: &mut Task, from: UserPtr<u8>, length: u32) -> Result<()> {
    task.require(CAP_SYS_ADMIN)?;
    let mut buffer = [0; LONGEST_NAME];
    let name = buffer.get_mut(..length as usize).ok_or(EINVAL)?;
    from.read_slice(task, name)?;
    task.shim.control.set_host_name(task.credential(), DOMAIN, name)
}

/// A `struct sysinfo`.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
struct Summary {
    uptime: u64,
    loads: [u64; 3],
    total: u64,
    free: u64,
    shared: u64,
    buffers_and_swap: [u64; 3],
    threads: u16,
    padding: [u16; 3],
    high: [u64; 2],
    unit: u32,
    end: u32,
}

same_layout!(Summary, sysinfo, total: totalram, shared: sharedram, threads: procs, unit: mem_unit);

fn summary(task: &mut Task, into: UserPtr<Summary>) -> Result<()> {
    let statistics = system::statistics()?;
    let bytes = |frames: u64| frames * PAGE_SIZE as u64;
    let load = task.shim.control.load()?;
    let summary = Summary {
        uptime: monotonic().div_ceil(SECOND),
        loads: load.averages,
        total: bytes(statistics.total_frames),
        free: bytes(statistics.free_frames),
        shared: bytes(statistics.object_frames),
        threads: load.threads as u16,
        unit: 1,
        ..Summary::default()
    };
    into.write(task, &summary)
}

fn random(task: &mut Task, into: UserPtr<u8>, length: usize, flags: u32) -> Result<usize> {
    /// A request of up to this many bytes is never cut short by a signal.
    const PIECE: usize = 256;
    const CONTRADICTORY: u32 = GRND_RANDOM | GRND_INSECURE;
    if flags & !(GRND_NONBLOCK | CONTRADICTORY) != 0 || flags & CONTRADICTORY == CONTRADICTORY {
        return Err(EINVAL);
    }
    let (mut buffer, mut done) = ([0; PIECE], 0);
    while done < length && (done == 0 || !task.thread.is_interrupted()) {
        let count = task.shim.files.random(&mut buffer[..PIECE.min(length - done)])?;
        match into.add(done).write_slice(task, &buffer[..count]) {
            Ok(()) => done += count,
            Err(error) if done == 0 => return Err(error),
            Err(_) => break,
        }
    }
    Ok(done)
}

fn reboot(task: &mut Task, magic: u32, second_magic: u32, command: u32) -> Result<()> {
    task.require(CAP_SYS_BOOT)?;
    let second_magics = [LINUX_REBOOT_MAGIC2, LINUX_REBOOT_MAGIC2A, LINUX_REBOOT_MAGIC2B, LINUX_REBOOT_MAGIC2C];
    match command {
        _ if magic != LINUX_REBOOT_MAGIC1 || !second_magics.contains(&second_magic) => Err(EINVAL),
        LINUX_REBOOT_CMD_POWER_OFF | LINUX_REBOOT_CMD_HALT => Err(system::power_off(false)),
        LINUX_REBOOT_CMD_RESTART => Err(system::power_off(true)),
        // Ctrl-Alt-Del never restarts the machine, which is what this asks for.
        LINUX_REBOOT_CMD_CAD_OFF => Ok(()),
        _ => Err(EINVAL),
    }
}
