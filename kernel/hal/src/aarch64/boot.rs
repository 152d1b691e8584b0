//! Boots as a Linux arm64 Image does, and starts the other CPUs.
#![cfg_attr(not(target_os = "none"), allow(dead_code, reason = "only the boot assembly calls in"))]

use super::device_tree::{self, BOARD, Start};
use super::{context, gate, interrupt, paging, platform, tlb, traps};
use crate::kernel_map::{self, kernel_root};
use crate::machine::Machine;
use crate::table::PhysAddr;
use crate::trap::{tessera_boot, tessera_boot_secondary};
use core::arch::asm;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The root, the stack and the index of the CPU that is starting, in one cache line.
#[repr(C, align(32))]
struct SecondaryStart([AtomicUsize; 3]);

static SECONDARY_START: SecondaryStart = SecondaryStart([const { AtomicUsize::new(0) }; 3]);

#[cfg(target_os = "none")]
core::arch::global_asm!(
    include_str!("boot.S"),
    block = const paging::BOOT_BLOCK,
    stack_size = const crate::layout::STACK_SLOT,
    primary = sym primary,
    secondary = sym secondary,
    secondary_start = sym SECONDARY_START,
);

// SAFETY: `boot.S` defines these, and they are used only at their physical addresses.
unsafe extern "C" {
    safe static secondary_entry: u8;
    safe static replace_upper_half: u8;
}

/// # Safety
/// Only `boot.S` calls it, once, with the physical addresses of the device tree and the image.
unsafe extern "C" fn primary(tree: usize, image: usize) -> ! {
    paging::set_image_frame(PhysAddr(image));
    // SAFETY: the firmware put a device tree there, and the boot tables map the gigabyte.
    let found = unsafe { device_tree::read(PhysAddr(tree)) };
    let mut free = found.memory.clone();
    free.remove(found.boot_file.clone());
    kernel_map::map_image_and_memory(&found.memory, &mut free, 1);
    paging::map_slots();
    let board = BOARD.call_once(|| found.board);
    platform::map_log();
    interrupt::map_controller();
    // SAFETY: the identity map is still in force, and the new tables map the image and the stack where they are.
    unsafe {
        let replace: extern "C" fn(usize, usize) =
            core::mem::transmute(paging::image_frame(&raw const replace_upper_half as _).0);
        replace(kernel_root().frame().0, tlb::empty_root().0);
        start_local(0);
    }
    platform::start_log();
    let (cpu_count, counter_frequency) = (board.cpus.len(), read_register!("cntfrq_el0"));
    let device_tree::Found { memory, boot_file, arguments, seed, .. } = found;
    tessera_boot(&Machine {
        memory,
        free,
        boot_file,
        arguments,
        seed,
        cpu_count,
        counter_frequency,
        console: platform::console(),
    })
}

/// # Safety
/// Only `boot.S` calls it, on the CPU that `start_cpu` started.
unsafe extern "C" fn secondary(index: usize) -> ! {
    // SAFETY: this CPU has just started.
    unsafe { start_local(index) };
    tessera_boot_secondary(index)
}

/// # Safety
/// Each CPU calls it once, on the kernel's tables.
unsafe fn start_local(index: usize) {
    const COUNTER_AT_EL0: u64 = 1 << 1;
    let has_performance_counters = !matches!(read_register!("id_aa64dfr0_el1") >> 8 & 0xf, 0 | 0xf);
    let vectors = traps::vectors();
    tlb::deactivate();
    // SAFETY: nothing uses the identity map any more, and these registers affect only traps and EL0.
    unsafe {
        asm!("tlbi vmalle1", "dsb nsh", options(nostack));
        write_register!("vbar_el1", vectors);
        write_register!("cntkctl_el1", COUNTER_AT_EL0);
        write_register!("tpidrro_el0", 0);
        if has_performance_counters {
            write_register!("pmuserenr_el0", 0);
        }
        gate::enable_mechanism();
    }
    context::set_fpu_enabled(false);
    interrupt::start_local(index);
}

/// Makes a word reach a CPU whose caches are off.
fn clean<T>(word: *const T) {
    // SAFETY: cleaning a line changes no value.
    unsafe { asm!("dsb ishst", "dc civac, {}", "dsb sy", in(reg) word, options(nostack)) };
}

/// Starts a CPU on a stack. One must have come up before the next is started.
///
/// # Safety
/// The stack must be mapped, and be the CPU's own for good.
pub unsafe fn start_cpu(index: usize, stack_top: usize) {
    const CPU_ON: usize = 0xc400_0003;
    for (word, value) in SECONDARY_START.0.iter().zip([kernel_root().frame().0, stack_top, index]) {
        word.store(value, Relaxed);
    }
    clean(&raw const SECONDARY_START);
    let entry = paging::image_frame(&raw const secondary_entry as usize).0;
    let cpu = device_tree::board().cpus[index];
    match cpu.start {
        Start::Psci => platform::psci([CPU_ON, cpu.affinity as usize, entry]),
        Start::SpinTable(release) => {
            let word = kernel_map::map_device(release.0..release.0 + 8) as *mut usize;
            tlb::publish();
            // SAFETY: the device tree says that the CPU waits for an address in this word, with its caches off. The
            // word is in reserved memory, of which there is no cached alias.
            unsafe {
                word.write_volatile(entry);
                asm!("dsb sy", "sev", options(nostack));
            }
        }
    }
}
