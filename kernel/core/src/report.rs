//! The serial log, backtraces and panics.

use crate::domain::Domain;
use crate::journal::{self, ERROR, INFORMATION, WARNING};
use crate::sync::SpinLock;
use core::fmt::{self, Write};
use core::panic::PanicInfo;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
use tessera_hal::trap::Position;
use tessera_hal::{copy, cpu, interrupt, layout, platform};

const MOST_FRAMES: usize = 32;

/// Keeps lines whole.
static LINE: SpinLock<()> = SpinLock::new(());
static PANICKING: AtomicBool = AtomicBool::new(false);

/// Writes only printable ASCII and newlines, since the line also carries programs' streams in the other bytes.
struct Serial;

impl Write for Serial {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            match byte {
                b'\n' => b"\r\n".iter().copied().for_each(platform::log_byte),
                b' '..=b'~' => platform::log_byte(byte),
                _ => byte.escape_ascii().for_each(platform::log_byte),
            }
        }
        Ok(())
    }
}

fn print_line(line: fmt::Arguments<'_>) {
    // Whoever panicked may hold the lock.
    let _line = (!PANICKING.load(SeqCst)).then(|| LINE.lock());
    let _ = writeln!(Serial, "{line}");
}

/// Keeps a line of a domain, or of the core, and writes it if its level is shown.
pub(crate) fn log(level: u64, source: &str, text: fmt::Arguments<'_>) {
    let severity = match level {
        _ if level <= log::Level::Error as u64 => ERROR,
        _ if level == log::Level::Warn as u64 => WARNING,
        _ => INFORMATION,
    };
    let line = format_args!("{source}: {text}");
    if journal::record(severity, line) {
        print_line(line);
    }
}

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        log(record.level() as u64, "kernel", *record.args());
    }

    fn flush(&self) {}
}

pub(crate) fn start(verbose: bool) {
    log::set_logger(&Logger).expect("the log starts once");
    log::set_max_level(log::LevelFilter::Info);
    if verbose {
        journal::show_below(INFORMATION + 1);
    }
}

/// Follows frame pointers within `stack`, and prints each address less `base`. The host adds the symbols.
fn backtrace(image: &str, base: usize, stack: core::ops::Range<usize>, position: Position) {
    let print = |address: usize| print_line(format_args!("  at {image}+{:#x}", address.wrapping_sub(base)));
    if position.instruction != 0 {
        print(position.instruction);
    }
    let mut frame = position.frame;
    for _ in 0..MOST_FRAMES {
        let mut record = [0usize; 2];
        let within = frame >= stack.start && frame <= stack.end - size_of_val(&record);
        // SAFETY: the record is a local, and the range holds nothing that reading disturbs.
        let read =
            within && unsafe { copy::copy(record.as_mut_ptr().cast(), frame as _, size_of_val(&record)) }.is_ok();
        if !read || record[1] == 0 {
            return;
        }
        // The call is just before where it returns to.
        print(record[1] - 1);
        frame = record[0];
    }
}

/// Prints where the running thread is in a domain.
pub(crate) fn domain_backtrace(domain: &Domain, position: Position) {
    backtrace(domain.name, domain.base, domain.region(), position);
}

/// Stops this CPU if another has panicked.
#[inline]
pub(crate) fn stop_if_panicking() {
    while PANICKING.load(SeqCst) {
        cpu::halt();
    }
}

/// Reports a failure of the kernel image, and turns the machine off.
pub(crate) fn die(cause: fmt::Arguments<'_>, position: Position) -> ! {
    halt_all(|| {
        print_line(format_args!("kernel panic: {cause}"));
        backtrace("kernel", 0, layout::WINDOW..layout::STACKS.end, position);
    })
}

/// Says why the system cannot go on, where the kernel image is not at fault, and turns the machine off.
pub(crate) fn stop(cause: fmt::Arguments<'_>) -> ! {
    halt_all(|| print_line(format_args!("kernel: {cause}")))
}

fn halt_all(report: impl FnOnce()) -> ! {
    cpu::disable_interrupts();
    if !PANICKING.swap(true, SeqCst) {
        crate::cpu::all().iter().for_each(|cpu| interrupt::kick(cpu.index));
        report();
        platform::power_off(false);
    }
    loop {
        cpu::halt();
    }
}

/// The panic handler of the kernel image.
pub fn panic(panic: &PanicInfo<'_>) -> ! {
    die(format_args!("{panic}"), Position { instruction: 0, frame: cpu::frame_pointer() })
}
