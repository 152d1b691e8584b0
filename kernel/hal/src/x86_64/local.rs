//! Each CPU's descriptor tables and control registers, and the area that `gs` points to while the core runs.

use super::{context, traps};
use crate::kernel_map::{self, kernel_root};
use crate::table::index;
use core::arch::asm;
use core::arch::x86_64::{__cpuid, __cpuid_count};
use core::cell::UnsafeCell;
use core::mem::{MaybeUninit, offset_of};
use tessera_abi::{MAX_CPUS, PAGE_SIZE};
use tessera_isolation::pks;
use x86_64::VirtAddr;
use x86_64::instructions::tables::{lgdt, lidt, load_tss};
use x86_64::registers::control::{Cr4, Cr4Flags, Efer, EferFlags};
use x86_64::registers::model_specific::{GsBase, KernelGsBase, LStar, Msr, SFMask, Star};
use x86_64::registers::rflags::RFlags;
use x86_64::structures::gdt::SegmentSelector;
use x86_64::structures::{DescriptorTablePointer, tss::TaskStateSegment};

pub(super) const KERNEL_CODE: u64 = 0x08;
pub(super) const DOMAIN_CODE: u64 = 0x19;
pub(super) const DOMAIN_DATA: u64 = 0x21;
pub(super) const USER_DATA: u64 = 0x2b;
pub(super) const USER_CODE: u64 = 0x33;
const TASK_STATE: u16 = 0x38;
/// The segment whose limit is the number of the CPU, where programs can read it with `lsl`.
const CPU_NUMBER: usize = 0x7b;
/// What `rdtscp` and `rdpid` give beside the counter.
const COUNTER_TAG: u32 = 0xc000_0103;

/// What only the core may touch.
#[repr(C, align(4096))]
pub(super) struct Local {
    pub thread: usize,
    pub index: usize,
    /// The stack pointer of ring 3, while a system call looks for its stack.
    pub scratch: usize,
    /// Where an IC1 domain's calls and traps continue.
    pub kernel_stack: usize,
    /// The top of this CPU's entry stack, from the start of a domain's entry stacks.
    pub entry_offset: usize,
    pub public: Public,
}

/// What the CPU reads while a domain's keys are in force. Domains can read it too, but not write it.
#[repr(C, align(4096))]
pub(super) struct Public {
    pub task_state: TaskStateSegment,
    descriptors: [u64; 16],
    /// For `retfq`: the instruction, code segment, stack and stack segment.
    pub far_frame: [u64; 4],
    /// For `iretq`: the same, with the flags in the middle.
    pub trap_frame: [u64; 5],
    /// The addresses of the two frames.
    pub frames: [usize; 2],
}

/// The offset from `gs` of the stack on which a trap from an outer ring arrives.
#[cfg(target_os = "none")]
pub(super) const TRAP_STACK: usize =
    offset_of!(Local, public.task_state) + offset_of!(TaskStateSegment, privilege_stack_table);

#[repr(C, align(4096))]
struct Shared<T>(UnsafeCell<MaybeUninit<T>>);

// SAFETY: each is written by one CPU, before any other reads it.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    const fn zeroed() -> Self {
        Self(UnsafeCell::new(MaybeUninit::zeroed()))
    }

    fn pointer(&self) -> *mut T {
        self.0.get().cast()
    }
}

static LOCALS: [Shared<Local>; MAX_CPUS] = [const { Shared::zeroed() }; MAX_CPUS];
static GATES: Shared<[[u64; 2]; 256]> = Shared::zeroed();
/// For the traps that end in a panic, when the stack itself may be the trouble.
static LAST_STACK: Shared<[u8; 4 * PAGE_SIZE]> = Shared::zeroed();

/// Reads a word of this CPU's area in one instruction, which preemption cannot split.
#[inline(always)]
pub(super) fn read<const OFFSET: usize>() -> usize {
    let word;
    // SAFETY: `gs` points to a `Local` whenever the core runs.
    unsafe { asm!("mov {}, gs:[{}]", out(reg) word, const OFFSET, options(nostack, readonly, preserves_flags)) };
    word
}

/// Fills the interrupt table, and gives it and the public pages the key that domains can read.
pub(super) fn publish_tables() {
    for vector in 0..256 {
        let (stub, privilege) = (traps::stub(vector), if vector == traps::BREAKPOINT { 3 } else { 0 });
        let kind = 0x8e00 | privilege << 13 | u64::from(traps::FATAL.contains(&vector));
        let gate = [stub & 0xffff | KERNEL_CODE << 16 | kind << 32 | (stub >> 16 & 0xffff) << 48, stub >> 32];
        // SAFETY: no CPU uses the table yet.
        unsafe { (*GATES.pointer())[vector as usize] = gate };
    }
    let public = LOCALS.iter().map(|local| local.pointer() as usize + offset_of!(Local, public));
    for page in public.chain([GATES.pointer() as usize]) {
        let table = kernel_map::table_for(page, 0);
        table.set(index(page, 0), table.get(index(page, 0)).with_key(pks::PUBLIC_KEY));
    }
}

/// Moves this CPU to the kernel's page tables and descriptor tables, and turns its features on.
///
/// # Safety
/// Each CPU calls it once, with its own index, after `publish_tables`.
pub(super) unsafe fn start(index: usize) {
    const SMEP_AND_SMAP: u32 = 1 << 7 | 1 << 20;
    const XSAVE: u32 = 1 << 26;
    const PCID: u32 = 1 << 17;
    const RDTSCP: u32 = 1 << 27;
    let (basic, extended) = (__cpuid(1).ecx, __cpuid_count(7, 0).ebx);
    assert!(extended & SMEP_AND_SMAP == SMEP_AND_SMAP && basic & XSAVE != 0, "the CPU lacks SMEP, SMAP or XSAVE");
    let mut features = Cr4Flags::PAGE_GLOBAL | Cr4Flags::OSFXSR | Cr4Flags::OSXMMEXCPT_ENABLE | Cr4Flags::OSXSAVE;
    features |= Cr4Flags::SUPERVISOR_MODE_EXECUTION_PROTECTION | Cr4Flags::SUPERVISOR_MODE_ACCESS_PREVENTION;
    features.set(Cr4Flags::PCID, basic & PCID != 0);
    let cleared = RFlags::INTERRUPT_FLAG | RFlags::TRAP_FLAG | RFlags::DIRECTION_FLAG | RFlags::ALIGNMENT_CHECK;

    // SAFETY: the area is this CPU's alone and all zeros, which is a valid `Local`. The new tables map the running
    // code and stack where they are, and the descriptors keep the code segment's selector and meaning.
    unsafe {
        let local = &mut *LOCALS[index].pointer();
        (local.index, local.entry_offset) = (index, (index + 1) * PAGE_SIZE);
        local.public.fill(index);
        asm!("mov cr3, {}", in(reg) kernel_root().frame().0, options(nostack));
        lgdt(&pointer_to(&raw const local.public.descriptors));
        lidt(&pointer_to(GATES.pointer()));
        load_tss(SegmentSelector(TASK_STATE));
        GsBase::write(VirtAddr::from_ptr(local));
        KernelGsBase::write(VirtAddr::zero());
        Cr4::update(|flags| flags.insert(features));
        Efer::update(|flags| flags.insert(EferFlags::SYSTEM_CALL_EXTENSIONS));
        Star::write_raw(USER_CODE as u16 - 16, KERNEL_CODE as u16);
        LStar::write(VirtAddr::new(traps::system_call_entry()));
        SFMask::write(cleared | RFlags::NESTED_TASK);
        // A zero `SYSENTER_CS` makes `sysenter` fault.
        Msr::new(0x174).write(0);
        if __cpuid(0x8000_0001).edx & RDTSCP != 0 {
            Msr::new(COUNTER_TAG).write(index as u64);
        }
        context::start_fpu();
        if pks::is_present() {
            pks::enable();
        }
    }
    super::tlb::set_tagged(features.contains(Cr4Flags::PCID));
}

fn pointer_to<T>(table: *const T) -> DescriptorTablePointer {
    DescriptorTablePointer { limit: size_of::<T>() as u16 - 1, base: VirtAddr::from_ptr(table) }
}

impl Public {
    fn fill(&mut self, index: usize) {
        self.task_state = TaskStateSegment::new();
        self.task_state.interrupt_stack_table[0] = VirtAddr::from_ptr(LAST_STACK.pointer().wrapping_add(1));
        let (base, limit) = (&raw const self.task_state as u64, size_of::<TaskStateSegment>() as u64 - 1);
        // The accessed bits are set already, since the CPU cannot set them under a domain's keys.
        let code = |ring: u64| 0x00af_9b00_0000_ffff | ring << 45;
        let data = |ring: u64| 0x00cf_9300_0000_ffff | ring << 45;
        let task = limit | (base & 0xff_ffff) << 16 | 0x89 << 40 | (base >> 24 & 0xff) << 56;
        let segments = [0, code(0), data(0), code(1), data(1), data(3), code(3), task, base >> 32];
        self.descriptors[..segments.len()].copy_from_slice(&segments);
        self.descriptors[CPU_NUMBER / 8] = 0x0040_f500_0000_0000 | index as u64;
        self.far_frame = [0, DOMAIN_CODE, 0, DOMAIN_DATA];
        self.trap_frame = [0, DOMAIN_CODE, 0, 0, DOMAIN_DATA];
        self.frames = [&raw const self.far_frame as usize, &raw const self.trap_frame as usize];
    }
}
