//! Proves on every CPU that an isolation class stops what it should, before any service is put in it.
//!
//! A tiny domain goes through the real gate, and reads and writes its own memory, the core's and its neighbours'.

use super::Stack;
use super::placement::Site;
use crate::memory::window;
use crate::sync::Masked;
use crate::{cpu, rpc, thread};
use alloc::boxed::Box;
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
use tessera_abi::boot::kernel_base;
use tessera_abi::layout::{ENTRY_STACKS, HEAP};
use tessera_abi::paging::Access;
use tessera_abi::rpc::Selector;
use tessera_abi::{Error, MAX_CPUS, PAGE_SIZE, Result};
use tessera_hal::table::{Attributes, Owner};
use tessera_hal::{kernel_root, paging, trap};
use tessera_heap::fallible::try_box;

pub(super) const NAME: &str = "self-test";

/// From slot 0, these lie behind each of three watchpoints.
const NEIGHBOURS: [usize; 3] = [1, 2, 4];
const WRITTEN: u64 = 0x7e55e7a;

static CORE_WORD: AtomicU64 = AtomicU64::new(0);

/// Has the domain read a word, or write a value that is not zero.
fn touch(stack: &'static Stack, address: usize, value: u64) -> Result<u64> {
    let _masked = Masked::new();
    stack.domain.gate.closed.store(false, SeqCst);
    // SAFETY: interrupts are masked, and the domain uses no stack and makes no call.
    unsafe { rpc::enter(thread::current(), stack, Selector(1), [address as u64, value, 0, 0], true) }.2.result()
}

fn holds_here(stack: &'static Stack) -> bool {
    let (own, core) = (stack.domain.base + HEAP.start, CORE_WORD.as_ptr() as usize);
    let alias = paging::direct(paging::image_frame(core)) as usize;
    let mut forbidden = NEIGHBOURS.map(kernel_base).into_iter().chain([core, alias]);
    touch(stack, own, WRITTEN).is_ok()
        && touch(stack, own, 0) == Ok(WRITTEN)
        && forbidden.all(|address| [0, WRITTEN].iter().all(|&value| touch(stack, address, value) == Err(Error::DEAD)))
        && CORE_WORD.swap(0, SeqCst) == 0
}

/// Whether domains are isolated at a site, which is IC2 or the first slot of IC1. No IC1 slot may be in use.
pub(super) fn passes(site: Site) -> Result<bool> {
    let mut domain = site.domain(NAME, 0)?;
    domain.map_bytes(domain.base, trap::self_test_code(), Access::READ | Access::EXECUTE)?;
    domain.map_bytes(domain.base + HEAP.start, &[], Access::READ | Access::WRITE)?;
    domain.gate = site.gate(domain.base);
    let stack = Stack::new(Box::leak(try_box(domain)?), 0, 0)?;
    for slot in NEIGHBOURS {
        window::map_new(kernel_root(), kernel_base(slot), Attributes::data(Owner::Domain(slot)), |_| {})?;
    }

    let thread = thread::current();
    let passed = cpu::all().iter().all(|cpu| thread.set_affinity(cpu.bit()).is_ok() && holds_here(stack));
    thread.set_affinity(u32::MAX)?;

    let (first, entry_stacks) = (kernel_base(0), kernel_base(0) + ENTRY_STACKS);
    let pages =
        NEIGHBOURS.map(kernel_base).into_iter().chain([first, first + HEAP.start]).map(|page| page..page + PAGE_SIZE);
    for pages in pages.chain(core::iter::once(entry_stacks..entry_stacks + MAX_CPUS * PAGE_SIZE)) {
        // SAFETY: only this test has used the slots.
        unsafe { window::release(pages) };
    }
    Ok(passed)
}
