//! Logging system calls: each unknown one once, every one under the boot argument `strace`, and the first success of
//! each under `census`.

mod names;

use crate::dispatch::{self, CALL_LIMIT, Handler, Interruption, Table};
use crate::{Task, arch};
use core::fmt;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::*;
use tessera_api::errno::ENOSYS;
use tessera_sdk::log::{self, Level};
use tessera_sdk::{Error, Result};

// The tables that take the place of the real one.
static STRACE: Table = [traced as Handler; CALL_LIMIT];
static CENSUS: Table = [counted as Handler; CALL_LIMIT];

/// The table of calls that the boot arguments ask for. Tracing is another table, so it costs nothing when it is off.
pub fn table(boot_arguments: &str) -> &'static Table {
    let table = boot_arguments.split(' ').find_map(|word| match word {
        "strace" => Some(&STRACE),
        "census" => Some(&CENSUS),
        _ => None,
    });
    table.unwrap_or(&dispatch::CALLS)
}

/// Calls that C libraries and runtimes try, and do without.
const PROBED: [u32; 1] = [__NR_io_uring_setup];

/// A bit for each call that has been logged. All numbers past the table share the last.
#[derive(Default)]
pub struct Reported([AtomicU64; CALL_LIMIT / 64 + 1]);

impl Reported {
    /// Sets a call's bit, and says whether it was clear.
    fn is_first(&self, number: u32) -> bool {
        let index = (number as usize).min(CALL_LIMIT);
        let bit = 1 << (index % 64);
        self.0[index / 64].fetch_or(bit, Relaxed) & bit == 0
    }
}

struct Name(u32);

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match names::of(self.0) {
            Some(name) => formatter.write_str(name),
            None => write!(formatter, "number {}", self.0),
        }
    }
}

/// The handler of every call that has no other.
pub fn unknown(task: &mut Task) -> Result<u64> {
    let number = arch::call_number(&task.registers);
    if task.shim.unknown_calls.is_first(number) {
        let level = if PROBED.contains(&number) { Level::Info } else { Level::Warn };
        log::log!(level, "the system call {} is not implemented", Name(number));
    }
    Err(ENOSYS)
}

/// Logs the first success of each call. The first process is the agent, whose calls are no test's.
fn counted(task: &mut Task) -> Result<u64> {
    static SUCCEEDED: Reported = Reported([const { AtomicU64::new(0) }; _]);
    let number = arch::call_number(&task.registers);
    let result = dispatch::CALLS[number as usize](task);
    let never_succeeds = || matches!(names::of(number), Some("exit" | "exit_group" | "pause" | "rt_sigsuspend"));
    if (result.is_ok() || never_succeeds()) && task.pid().0 != 1 && SUCCEEDED.is_first(number) {
        log::warn!("first success of {}", Name(number));
    }
    result
}

/// Logs a call on its way in, so that one which never returns is seen too, and on its way out.
fn traced(task: &mut Task) -> Result<u64> {
    let (number, tid) = (arch::call_number(&task.registers), task.tid.0);
    let arguments: [u64; 6] = core::array::from_fn(|index| task.argument(index));
    let mut buffer = [0; 96];
    let path = names::path_argument(number).map_or(&[][..], |index| {
        match task.memory().read_string(arguments[index] as usize, &mut buffer) {
            Ok(length) => &buffer[..length],
            Err(Error::TOO_BIG) => &buffer,
            Err(_) => b"?",
        }
    });
    log::warn!("[{tid}] {} {arguments:x?} {}", Name(number), path.escape_ascii());
    let result = dispatch::CALLS[number as usize](task);
    match result {
        Ok(value) => log::warn!("[{tid}] {} = {value:#x}", Name(number)),
        Err(_) if task.departure.status.is_some() => {}
        Err(error) if Interruption::of(error).is_some() => log::warn!("[{tid}] {} interrupted", Name(number)),
        Err(error) => log::warn!("[{tid}] {} = -{}", Name(number), dispatch::linux_error(error).code()),
    }
    result
}
