//! From the hardware layer's first call to running services.

use crate::cpu::{self, CPUS};
use crate::domain::{self, KernelEntry};
use crate::memory::{self, MemoryObject, window};
use crate::sync::SpinLock;
use crate::thread::{KernelStack, Thread};
use crate::token::Token;
use crate::{clock, device, report, scheduler};
use alloc::{boxed::Box, vec::Vec};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use tessera_abi::boot::{MAGIC, Manifest};
use tessera_abi::{Error, PAGE_SIZE, Result};
use tessera_hal::machine::Machine;
use tessera_hal::paging;
use tessera_hal::table::PhysAddr;
use tessera_heap::fallible::{Arc, try_box, try_to_vec};
use zerocopy::FromBytes;

/// How long a CPU may take to start. It is generous, since a busy host can stall an emulated one.
const CPU_START_LIMIT: u64 = 20_000_000_000;

/// The boot arguments: words, and `name=value` pairs.
#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a>(&'a str);

impl<'a> Arguments<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self(core::str::from_utf8(bytes).unwrap_or_default())
    }

    fn has(self, word: &str) -> bool {
        self.0.split_ascii_whitespace().any(|given| given == word)
    }

    pub(crate) fn value(self, name: &str) -> Option<&'a str> {
        self.0.split_ascii_whitespace().rev().find_map(|given| given.strip_prefix(name)?.strip_prefix('='))
    }
}

/// What services may ask about the boot.
pub(crate) struct Facts {
    pub arguments: Vec<u8>,
    pub seed: Vec<u8>,
    /// The token of the CPUs' PCaches and OPLogs.
    pub paging: &'static Token,
    /// The archive until it is taken, and its length.
    pub archive: SpinLock<(Option<Arc<MemoryObject>>, usize)>,
}

static FACTS: spin::Once<Facts> = spin::Once::new();

pub(crate) fn facts() -> &'static Facts {
    FACTS.get().expect("the facts are known before any domain runs")
}

/// The boot CPU's way in.
pub fn primary(machine: &Machine, entry: KernelEntry) -> ! {
    // SAFETY: the hardware layer calls this once, on the first CPU, before it starts any other.
    unsafe {
        Thread::adopt(&CPUS[0]);
        clock::start(machine.counter_frequency);
        report::start(Arguments::new(&machine.arguments).has("verbose"));
        memory::start(machine);
    }
    device::set_console(machine.console);
    if let Err(error) = start_first_thread(machine, entry) {
        panic!("the core did not start: {error:?}");
    }
    scheduler::idle(&CPUS[0])
}

/// Another CPU's way in.
pub fn secondary(index: usize) -> ! {
    // SAFETY: the hardware layer calls this once on each CPU, with its index.
    unsafe { Thread::adopt(&CPUS[index]) };
    CPUS[index].go_online();
    scheduler::idle(&CPUS[index])
}

fn start_first_thread(machine: &Machine, entry: KernelEntry) -> Result<()> {
    let paging = memory::start_pcaches(machine.cpu_count)?;
    let (arguments, seed) = (try_to_vec(&machine.arguments)?, try_to_vec(&machine.seed)?);
    FACTS.call_once(|| Facts { arguments, seed, paging, archive: SpinLock::default() });
    CPUS[0].go_online();
    for cpu in &CPUS[1..machine.cpu_count] {
        let (stack, limit) = (Box::leak(try_box(KernelStack::new()?)?), clock::now() + CPU_START_LIMIT);
        // SAFETY: the stack is never freed or used for anything else.
        unsafe { tessera_hal::cpu::start_cpu(cpu.index, stack.top()) };
        while cpu::online() & cpu.bit() == 0 {
            assert!(clock::now() < limit, "CPU {} did not start", cpu.index);
            tessera_hal::cpu::relax();
        }
    }
    clock::INFO.cpu_count.store(machine.cpu_count as u64, Relaxed);
    let boot_file = machine.boot_file.clone();
    let work = move || match load(boot_file, entry) {
        Ok(()) => {
            domain::start_services();
            domain::keep()
        }
        Err(error) => panic!("the boot image could not be loaded: {error:?}"),
    };
    Thread::start(&Thread::new()?, try_box(work)?);
    Ok(())
}

/// Loads the domains from the boot loader's file, and keeps the rest of it as the archive.
fn load(file: Range<usize>, entry: KernelEntry) -> Result<()> {
    let arguments = Arguments::new(&facts().arguments);
    assert!(!arguments.has("panic"), "the boot argument `panic` asks for this");
    assert!(
        file.start.is_multiple_of(PAGE_SIZE) && file.len() >= size_of::<Manifest>(),
        "the boot loader gave no boot image"
    );
    let mapped = file.len().min(paging::direct_limit().0.saturating_sub(file.start));
    // SAFETY: that much of the file is RAM in the direct map, which nothing else uses until it is freed below.
    let bytes = unsafe { core::slice::from_raw_parts(paging::direct(PhysAddr(file.start)), mapped) };
    let copy: &'static [u8] = try_to_vec(bytes.get(..size_of::<Manifest>()).ok_or(Error::INVALID)?)?.leak();
    let manifest =
        Manifest::ref_from_bytes(copy).ok().filter(|manifest| manifest.magic == MAGIC).ok_or(Error::INVALID)?;
    let image = bytes
        .get(..manifest.length as usize)
        .filter(|image| image.len().is_multiple_of(PAGE_SIZE))
        .ok_or(Error::INVALID)?;
    let archive = file.start + image.len()..file.end;
    // SAFETY: no other thread exists yet, and the image is not used after its domains are loaded.
    unsafe {
        domain::load_all(manifest, image, arguments, entry)?;
        window::free_boot_frames(file.start..archive.start);
        *facts().archive.lock() = (Some(MemoryObject::adopt(archive.clone())?), archive.len());
    }
    Ok(())
}
