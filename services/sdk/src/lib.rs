//! What a service is written with.
//!
//! A service is a type that implements [`Service`] and one or more [`interface`] traits. Its methods run on the
//! callers' threads, concurrently. The same source runs in any isolation class, and on the host for its tests.
#![no_std]

extern crate alloc;
extern crate self as tessera_sdk;

mod backend;
mod capability;
pub mod device;
mod label;
mod lease;
pub mod link;
mod object;
pub mod paging;
mod registry;
pub mod sampling;
pub mod supervision;
pub mod sync;
pub mod system;
#[cfg(not(target_os = "none"))]
pub mod testing;
pub mod thread;
pub mod time;
mod token;

pub use capability::Shared;
pub use label::Label;
pub use lease::{Lease, LeaseMut};
pub use link::{Plain, Provider};
pub use log;
pub use object::MemoryObject;
pub use registry::{Key, Registry};
pub use tessera_abi::rpc::MAX_BYTES;
pub use tessera_abi::{Error, PAGE_SIZE, Result};
pub use tessera_heap::fallible;
pub use tessera_macros::{atomic, interface, plain, service};
pub use token::{Atomic, Table, Token, lasting};

/// The life of a service. After a crash it is built anew, with nothing of its last life but its [`Table`]s.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a service",
    note = "put `#[service]` on its `impl` of an interface, or implement `Service` if it has peers or work to start"
)]
pub trait Service: Sized + Send + Sync + 'static {
    /// A struct with one public `&'static dyn Interface` field for each entry of `needs` in the manifest.
    type Needs;

    /// Builds the service. The services in its manifest's `after` have started; calls to others may fail.
    fn new(needs: Self::Needs) -> Result<Self>;

    /// Runs once the service can be called: the place to start threads.
    fn start(&'static self) -> Result<()> {
        Ok(())
    }
}
