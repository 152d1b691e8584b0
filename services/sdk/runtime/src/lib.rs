//! The back end of the SDK in an IC1 or IC2 domain: its entry point, gate, heap, log and panic handler.
#![no_std]
#![cfg(target_os = "none")]

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;

use core::alloc::{GlobalAlloc, Layout};
use core::fmt::{self, Write};
use core::ptr::{NonNull, null_mut};
use tessera_abi::call::Call;
use tessera_abi::layout::{INBOX_OFFSET, INFO, REGION_SIZE, STACK_SLOT};
use tessera_abi::rpc::{Inbox, Parcel, REGISTER_WORDS, Selector, Shape};
use tessera_abi::{Reply, info::Info};
use tessera_heap::Heap;
use tessera_sdk::sync::Mutex;

/// The gate of a domain: a call into the core.
#[derive(Debug)]
pub struct Trap;

impl tessera_sdk::link::Gate for Trap {
    #[inline(always)]
    unsafe fn call(selector: Selector, [a, b, c, d]: [u64; REGISTER_WORDS], parcel: Parcel) -> Reply {
        let parcel = if selector.has_shape(Shape::EMPTY) { 0 } else { &raw const parcel as u64 };
        // SAFETY: the caller's promise.
        unsafe { arch::call(selector.0, a, b, c, d, parcel) }
    }
}

/// Makes the function that `entry!` defined the domain's entry point.
#[macro_export]
macro_rules! domain {
    ($entry:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn tessera_domain_entry(
            s: u64,
            a: u64,
            b: u64,
            c: u64,
            d: u64,
            i: usize,
        ) -> $crate::DomainReply {
            // SAFETY: `_start` passes on what the core gave it.
            unsafe { $entry(s, a, b, c, d, i) }
        }
    };
}

#[doc(hidden)]
pub type DomainReply = Reply;

mod backend {
    pub(crate) use super::arch::call;
    use super::*;

    #[inline(always)]
    pub(crate) fn wake_later(token: u64, offset: usize) {
        let inbox = ((arch::stack_pointer() & !(STACK_SLOT - 1)) + INBOX_OFFSET) as *mut Inbox;
        // SAFETY: every stack has its call's inbox there, and nothing borrows these two fields.
        unsafe {
            if (*inbox).wake_token == 0 {
                (&raw mut (*inbox).wake_offset).write_volatile(offset);
                (&raw mut (*inbox).wake_token).write_volatile(token);
            } else {
                call(Call::TokenWake as u64, token, offset as u64, 0, 0, 0);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn info() -> &'static Info {
        // SAFETY: the stack is in the domain's region, where the core maps this page for good.
        unsafe { &*(((arch::stack_pointer() & !(REGION_SIZE - 1)) + INFO) as *const Info) }
    }
}

tessera_sdk::backend!(backend);

struct Allocator(Mutex<Heap>);

#[global_allocator]
static ALLOCATOR: Allocator = Allocator(Mutex::new(Heap::empty()));

// SAFETY: `Heap` hands out each block once, with the size and alignment asked for.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        fn grow(bytes: usize) -> Option<NonNull<u8>> {
            // SAFETY: the call names no memory.
            let reply = unsafe { arch::call(Call::HeapGrow as u64, bytes as u64, 0, 0, 0, 0) };
            NonNull::new(reply.result().ok()? as *mut u8)
        }
        // SAFETY: the core gives each extent directly after the last, and only this heap asks for any.
        unsafe { self.0.lock().allocate(layout, grow) }.map_or(null_mut(), NonNull::as_ptr)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller passes a block that `alloc` gave for this layout.
        unsafe { self.0.lock().free(NonNull::new_unchecked(block), layout) }
    }
}

/// A line of the log, cut off where it is full. It needs no heap, so it can report that the heap is broken.
struct Line([u8; 256], usize);

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = &mut self.0[self.1..];
        let length = room.len().min(text.len());
        room[..length].copy_from_slice(&text.as_bytes()[..length]);
        self.1 += length;
        Ok(())
    }
}

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let mut line = Line([0; 256], 0);
        let _ = line.write_fmt(*record.args());
        // SAFETY: the core only reads the line.
        unsafe { arch::call(Call::Log as u64, record.level() as u64, line.0.as_ptr() as u64, line.1 as u64, 0, 0) };
    }

    fn flush(&self) {}
}

/// Sends the `log` macros to the core, which filters by level. A link crate calls it before it starts a service.
pub fn start_log() {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    log::error!("{panic}");
    loop {
        // SAFETY: the core checks the frames that it reads, and never returns.
        unsafe { arch::call(Call::Abort as u64, arch::frame_pointer() as u64, 0, 0, 0, 0) };
    }
}
