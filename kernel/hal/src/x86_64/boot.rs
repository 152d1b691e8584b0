//! Boots by the PVH protocol, and starts the other CPUs.
#![cfg_attr(not(target_os = "none"), allow(dead_code, reason = "only the boot assembly calls in"))]

use super::{acpi, interrupt, local, paging, platform};
use crate::kernel_map;
use crate::machine::{Machine, Ranges};
use crate::table::PhysAddr;
use crate::trap::{tessera_boot, tessera_boot_secondary};
use arrayvec::ArrayVec;
use core::ffi::CStr;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use x86_64::instructions::random::RdRand;

/// Where the other CPUs start. The first MiB is left to the firmware and to this.
const TRAMPOLINE: usize = 0x8000;
const LOW_MEMORY: usize = 1 << 20;

static SECONDARY_STACK: AtomicUsize = AtomicUsize::new(0);
static SECONDARY_ROOT: AtomicUsize = AtomicUsize::new(0);
static SECONDARY_INDEX: AtomicUsize = AtomicUsize::new(0);

#[cfg(target_os = "none")]
core::arch::global_asm!(
    include_str!("boot.S"),
    window = const crate::layout::WINDOW as isize,
    stack_size = const crate::layout::STACK_SLOT,
    primary = sym primary,
    secondary = sym secondary,
    secondary_stack = sym SECONDARY_STACK,
    secondary_root = sym SECONDARY_ROOT,
    options(att_syntax),
);

// SAFETY: `boot.S` defines these, and only their addresses are used.
unsafe extern "C" {
    safe static trampoline_start: u8;
    safe static trampoline_end: u8;
}

#[repr(C)]
struct StartInfo {
    magic: u32,
    version: u32,
    flags: u32,
    module_count: u32,
    modules: usize,
    command_line: usize,
    rsdp: usize,
    memory_map: usize,
    memory_map_length: u32,
}

#[repr(C)]
struct MemoryMapEntry {
    start: usize,
    length: usize,
    kind: u32,
    reserved: u32,
}

/// # Safety
/// Only `boot.S` calls it, once, with the address of the start information.
unsafe extern "C" fn primary(start_info: usize) -> ! {
    const RAM: u32 = 1;
    platform::start_log();
    let at = |address| paging::direct(PhysAddr(address));
    let (mut memory, mut arguments, mut boot_file) = (Ranges::default(), ArrayVec::new(), 0..0);
    // SAFETY: the protocol puts these structures in the first 4 GiB, all of which the boot tables map.
    let firmware = unsafe {
        let info = &*at(start_info).cast::<StartInfo>();
        assert!(info.magic == 0x336e_c578 && info.version >= 1, "the boot loader does not speak PVH");
        let map =
            core::slice::from_raw_parts(at(info.memory_map).cast::<MemoryMapEntry>(), info.memory_map_length as _);
        map.iter()
            .filter(|entry| entry.kind == RAM)
            .for_each(|entry| memory.add(entry.start..entry.start + entry.length));
        if info.command_line != 0 {
            let text = CStr::from_ptr(at(info.command_line).cast()).to_bytes();
            arguments.try_extend_from_slice(text).expect("the boot arguments are longer than 1024 bytes");
        }
        if info.module_count > 0 {
            let [start, length] = at(info.modules).cast::<[usize; 2]>().read();
            boot_file = start..start + length;
        }
        acpi::read(info.rsdp)
    };

    let mut free = memory.clone();
    free.remove(0..LOW_MEMORY);
    free.remove(boot_file.clone());
    kernel_map::map_image_and_memory(&memory, &mut free, paging::largest_block_level());
    local::publish_tables();
    let controllers = interrupt::map_controllers(firmware);
    // SAFETY: this is the boot CPU, and the kernel's tables now map all that it uses.
    unsafe { local::start(0) };
    let counter_frequency = controllers.start();

    let random = RdRand::new().into_iter().flat_map(|source| (0..32).filter_map(move |_| source.get_u64()));
    let seed = random.take(8).flat_map(u64::to_ne_bytes).collect();
    let (cpu_count, console) = (firmware.cpus.len(), platform::console());
    tessera_boot(&Machine { memory, free, boot_file, arguments, seed, cpu_count, counter_frequency, console })
}

/// # Safety
/// Only `boot.S` calls it, on the CPU that `start_cpu` started.
unsafe extern "C" fn secondary() -> ! {
    let index = SECONDARY_INDEX.load(SeqCst);
    // SAFETY: no other CPU has this index, and the kernel's tables are complete.
    unsafe { local::start(index) };
    interrupt::start_local();
    tessera_boot_secondary(index)
}

/// Starts a CPU on a stack. One must have come up before the next is started.
///
/// # Safety
/// The stack must be mapped, and be the CPU's own for good.
pub unsafe fn start_cpu(index: usize, stack_top: usize) {
    SECONDARY_STACK.store(stack_top, SeqCst);
    SECONDARY_ROOT.store(kernel_map::kernel_root().frame().0, SeqCst);
    SECONDARY_INDEX.store(index, SeqCst);
    let length = &raw const trampoline_end as usize - &raw const trampoline_start as usize;
    // SAFETY: the page is RAM that is kept out of the free memory.
    unsafe { paging::direct(PhysAddr(TRAMPOLINE)).copy_from_nonoverlapping(&raw const trampoline_start, length) };
    interrupt::send_startup(index, TRAMPOLINE);
}
