//! The GIC, in version 2 or 3, and the virtual timer.

use super::device_tree::board;
use crate::kernel_map::map_device;
use crate::trap::{Event, Pending};
use core::arch::asm;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use tessera_abi::MAX_CPUS;

const KICK: u32 = 0;
const FIRST_SHARED: u32 = 32;
const FIRST_SPECIAL: u32 = 1020;
const PRIORITY: u8 = 0xa0;

// The distributor. A redistributor's second frame has the same layout for a CPU's own lines.
const CONTROL: usize = 0;
const TYPE: usize = 0x004;
const GROUP: usize = 0x080;
const SET_ENABLE: usize = 0x100;
const CLEAR_ENABLE: usize = 0x180;
const PRIORITIES: usize = 0x400;
const TARGETS: usize = 0x800;
const SOFTWARE_INTERRUPT: usize = 0xf00;
const ROUTES: usize = 0x6000;
// The CPU interface of version 2.
const PRIORITY_MASK: usize = 0x04;
const ACKNOWLEDGE: usize = 0x0c;
const END: usize = 0x10;
// A redistributor of version 3.
const REDISTRIBUTOR_TYPE: usize = 0x08;
const WAKER: usize = 0x14;
const FRAME: usize = 0x1_0000;

/// Mapped registers.
#[derive(Clone, Copy)]
struct Block(usize);

impl Block {
    fn read<T>(self, offset: usize) -> T {
        // SAFETY: the offsets in this file are registers of the mapped block, accessed at a width that they allow.
        unsafe { ((self.0 + offset) as *const T).read_volatile() }
    }

    fn write<T>(self, offset: usize, value: T) {
        // SAFETY: as for `read`.
        unsafe { ((self.0 + offset) as *mut T).write_volatile(value) };
    }

    /// Writes a line's bit in an array of registers where zeros do nothing.
    fn strobe(self, array: usize, line: u32) {
        self.write(array + line as usize / 32 * 4, 1u32 << (line % 32));
    }

    fn enable(self, line: u32) {
        self.write(PRIORITIES + line as usize, PRIORITY);
        self.strobe(SET_ENABLE, line);
    }

    fn wait_until_clear(self, offset: usize, bit: u32) {
        while self.read::<u32>(offset) & 1 << bit != 0 {
            core::hint::spin_loop();
        }
    }
}

struct Gic {
    is_v3: bool,
    distributor: Block,
    /// The CPU interface, or the first redistributor.
    local: Block,
    timer_line: u32,
    /// In version 2, each CPU's bit in a list of targets.
    targets: [AtomicU32; MAX_CPUS],
}

static GIC: spin::Once<Gic> = spin::Once::new();

#[inline(always)]
fn gic() -> &'static Gic {
    GIC.get().expect("the GIC is mapped before the core runs")
}

pub(super) fn map_controller() {
    let board = board();
    let [distributor, local] = board.gic.clone().map(|registers| {
        let needed = registers.len().min(MAX_CPUS * 4 * FRAME);
        Block(map_device(registers.start..registers.start + needed))
    });
    let targets = [const { AtomicU32::new(0) }; MAX_CPUS];
    GIC.call_once(|| Gic { is_v3: board.gic_is_v3, distributor, local, timer_line: board.timer_line, targets });
}

impl Gic {
    fn start_distributor(&self) {
        const AFFINITY_ROUTING_AND_GROUP_1: u32 = 0b1_0011;
        // Routing may be turned on only while the groups are off.
        self.distributor.write(CONTROL, self.distributor.read::<u32>(CONTROL) & !0b11);
        self.distributor.wait_until_clear(CONTROL, 31);
        for word in 1..=self.distributor.read::<u32>(TYPE) as usize & 31 {
            self.distributor.write(CLEAR_ENABLE + 4 * word, u32::MAX);
            if self.is_v3 {
                self.distributor.write(GROUP + 4 * word, u32::MAX);
            }
        }
        self.distributor.write(CONTROL, if self.is_v3 { AFFINITY_ROUTING_AND_GROUP_1 } else { 1 });
        self.distributor.wait_until_clear(CONTROL, 31);
    }

    /// Wakes a CPU's redistributor and interface, and returns the registers of its own lines.
    fn start_v3(&self, affinity: u64) -> Block {
        const VIRTUAL_FRAMES: u64 = 1 << 1;
        const LAST: u64 = 1 << 4;
        let mut block = self.local;
        loop {
            let kind = block.read::<u64>(REDISTRIBUTOR_TYPE);
            if kind >> 32 == affinity & 0xff_ffff | affinity >> 32 << 24 {
                break;
            }
            assert!(kind & LAST == 0, "a CPU has no redistributor");
            block.0 += if kind & VIRTUAL_FRAMES != 0 { 4 * FRAME } else { 2 * FRAME };
        }
        block.write(WAKER, block.read::<u32>(WAKER) & !(1 << 1));
        block.wait_until_clear(WAKER, 2);
        // SAFETY: interrupts are masked while the interface is set up.
        unsafe {
            asm!("msr icc_sre_el1, {}", "isb", in(reg) 0b111u64, options(nostack));
            write_register!("icc_pmr_el1", 0xff);
            write_register!("icc_ctlr_el1", 0);
            write_register!("icc_igrpen1_el1", 1);
        }
        let own_lines = Block(block.0 + FRAME);
        own_lines.write(GROUP, u32::MAX);
        own_lines
    }
}

pub(super) fn start_local(index: usize) {
    let gic = gic();
    if index == 0 {
        gic.start_distributor();
    }
    let own_lines = if gic.is_v3 {
        gic.start_v3(board().cpus[index].affinity)
    } else {
        // A GIC with one CPU reads zero here, and ignores targets.
        gic.targets[index].store(gic.distributor.read::<u8>(TARGETS).max(1).into(), Relaxed);
        gic.local.write(PRIORITY_MASK, 0xffu32);
        gic.local.write(CONTROL, 1u32);
        gic.distributor
    };
    stop_timer();
    own_lines.write(CLEAR_ENABLE, u32::MAX);
    own_lines.enable(KICK);
    own_lines.enable(gic.timer_line);
}

/// Interrupts a CPU, which may be this one, with [`Event::Kick`].
pub fn kick(cpu: usize) {
    let gic = gic();
    // SAFETY: the barrier lets the target see what was written before; the rest only raises an interrupt.
    unsafe {
        asm!("dsb ishst", options(nostack));
        if gic.is_v3 {
            let level = |number: u32| board().cpus[cpu].affinity >> number & 0xff;
            let target =
                level(32) << 48 | (level(0) / 16) << 44 | level(16) << 32 | level(8) << 16 | 1 << (level(0) % 16);
            asm!("msr icc_sgi1r_el1, {}", "isb", in(reg) target | u64::from(KICK) << 24, options(nostack));
        } else {
            gic.distributor.write(SOFTWARE_INTERRUPT, gic.targets[cpu].load(Relaxed) << 16 | KICK);
        }
    }
}

fn stop_timer() {
    // SAFETY: the timer is the core's.
    unsafe { asm!("msr cntv_ctl_el0, xzr", "isb", options(nostack)) };
}

/// Makes this CPU's timer expire once, after about this long. It may be early if that is many seconds.
pub fn set_timer(nanoseconds: u64) {
    const LONGEST: u64 = 4_000_000_000;
    let ticks = nanoseconds.min(LONGEST) * read_register!("cntfrq_el0") / 1_000_000_000;
    // SAFETY: the timer is the core's.
    unsafe {
        write_register!("cntv_cval_el0", tessera_abi::info::counter() + ticks + 1);
        write_register!("cntv_ctl_el0", 1);
    }
}

/// Sends a device's line to the boot CPU, until it next fires.
pub fn unmask(line: u32) {
    let gic = gic();
    if gic.is_v3 {
        gic.distributor.write(ROUTES + 8 * line as usize, board().cpus[0].affinity);
    } else {
        gic.distributor.write(TARGETS + line as usize, gic.targets[0].load(Relaxed) as u8);
    }
    gic.distributor.enable(line);
}

/// Acknowledges an interrupt, and says what it was if the core must know.
#[inline]
pub fn serve(_pending: Pending) -> Option<Event> {
    let gic = gic();
    let receipt = if gic.is_v3 { read_register!("icc_iar1_el1") as u32 } else { gic.local.read(ACKNOWLEDGE) };
    // SAFETY: the barrier orders the acknowledgement before whatever the handler reads.
    unsafe { asm!("dsb sy", options(nostack)) };
    let event = match receipt & 0x3ff {
        FIRST_SPECIAL.. => return None,
        line @ FIRST_SHARED.. => {
            gic.distributor.strobe(CLEAR_ENABLE, line);
            Event::Line(line)
        }
        line if line == gic.timer_line => {
            stop_timer();
            Event::Timer
        }
        _ => Event::Kick,
    };
    if gic.is_v3 {
        // SAFETY: it ends the interrupt that was just acknowledged.
        unsafe { write_register!("icc_eoir1_el1", u64::from(receipt)) };
    } else {
        gic.local.write(END, receipt);
    }
    Some(event)
}
