//! Times an empty call between each pair of classes at start-up, and publishes `/proc/tessera/rpc-bench`.
//!
//! Each line has the caller's class, the callee's, and the nanoseconds that 1000 calls took.
#![no_std]
#![forbid(unsafe_code)]

use tessera_api::Publisher;
use tessera_bench_api::Peer;
use tessera_sdk::fallible::Text;
use tessera_sdk::{Result, Service};

/// Where to publish, and the caller in each class.
pub struct Needs {
    /// The service behind `/proc`.
    pub publisher: &'static dyn Publisher,
    /// In the kernel image, so that it calls as the shim does.
    pub ic0: &'static dyn Peer,
    /// In kernel space.
    pub ic1: &'static dyn Peer,
    /// In user mode.
    pub ic2: &'static dyn Peer,
}

/// The service, whose work is done once it has started.
pub struct Report;

impl Service for Report {
    type Needs = Needs;

    fn new(Needs { publisher, ic0, ic1, ic2 }: Needs) -> Result<Self> {
        let (callers, mut text) = ([ic0, ic1, ic2], Text::default());
        for (from, caller) in callers.iter().enumerate() {
            for to in 0..callers.len() {
                writeln!(text, "ic{from} ic{to} {}", caller.measure(to)?)?;
            }
        }
        publisher.publish(b"rpc-bench", &text.0).map(|()| Self)
    }
}
