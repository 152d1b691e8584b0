//! The core: threads and their scheduler, capabilities, address tokens, RPC between domains, and paging without policy.
//!
//! It knows nothing of files, processes or Linux. Services reach it through the calls in `calls`; the public modules are
//! for code in the kernel image that runs programs.
//!
//! Locks nest in this order: an address space or a token's views; one of a domain's; a capability table or a
//! memory object; the heap; the window; the free frames.
//! A wait bucket or a CPU's timers come before a run queue, under which nothing is taken.
#![no_std]

extern crate alloc;

pub mod backend;
mod boot;
mod calls;
mod capability;
pub mod clock;
mod cpu;
mod device;
mod domain;
mod heap;
pub mod journal;
mod lease;
pub mod memory;
mod report;
pub mod rpc;
mod sampler;
mod scheduler;
pub mod sync;
pub mod thread;
pub mod token;
mod trap;
pub mod user;
pub mod wait;

/// What [`kernel_image!`] refers to.
#[doc(hidden)]
pub mod image {
    pub use crate::boot::{primary, secondary};
    pub use crate::calls::{from_domain, rpc_from_domain};
    pub use crate::heap::Allocator;
    pub use crate::report::panic;
    pub use crate::trap::{in_domain, in_kernel, left_dead_domain};
    pub use tessera_hal::{machine::Machine, upcalls};
}

/// Makes a crate the kernel image. The argument is the function at which IC0 services are entered.
#[macro_export]
macro_rules! kernel_image {
    ($entry:path) => {
        #[global_allocator]
        static ALLOCATOR: $crate::image::Allocator = $crate::image::Allocator;

        #[panic_handler]
        fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
            $crate::image::panic(panic)
        }

        fn boot(machine: &$crate::image::Machine) -> ! {
            $crate::image::primary(machine, $entry)
        }

        $crate::image::upcalls! {
            boot: boot,
            secondary: $crate::image::secondary,
            kernel_trap: $crate::image::in_kernel,
            domain_trap: $crate::image::in_domain,
            domain_rpc: $crate::image::rpc_from_domain,
            domain_call: $crate::image::from_domain,
            domain_left: $crate::image::left_dead_domain,
        }
    };
}
