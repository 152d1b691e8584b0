//! Either end of a timed call. The benchmark's profile places it twice in each class.
#![no_std]
#![forbid(unsafe_code)]

use core::hint::black_box;
use tessera_bench_api::Peer;
use tessera_sdk::{Error, Result, Service, time};

const CALLS: usize = 1000;
/// The fastest batch counts, which leaves out the first one's set-up and any batch that was interrupted.
const BATCHES: usize = 6;

/// The callee in each class.
pub struct Needs {
    /// In the kernel image.
    pub ic0: &'static dyn Peer,
    /// In kernel space.
    pub ic1: &'static dyn Peer,
    /// In user mode.
    pub ic2: &'static dyn Peer,
}

/// The service.
pub struct Stopwatch([&'static dyn Peer; 3]);

impl Service for Stopwatch {
    type Needs = Needs;

    fn new(Needs { ic0, ic1, ic2 }: Needs) -> Result<Self> {
        Ok(Self([ic0, ic1, ic2]))
    }
}

impl Peer for Stopwatch {
    fn empty(&self) -> Result<()> {
        Ok(())
    }

    fn measure(&self, class: usize) -> Result<u64> {
        // Hidden from the optimiser, which could otherwise remove the calls to a callee in the same image.
        let callee = black_box(*self.0.get(class).ok_or(Error::INVALID)?);
        (0..BATCHES).try_fold(u64::MAX, |fastest, _| {
            let start = time::monotonic();
            (0..CALLS).try_for_each(|_| callee.empty())?;
            Ok(fastest.min(time::monotonic() - start))
        })
    }
}
