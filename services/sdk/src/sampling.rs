//! Counting where the ticks find threads, on the whole machine. All of it needs the `supervise` grant.

use crate::{Result, backend};
use tessera_abi::call::Call;
pub use tessera_abi::sample::Sample;
use zerocopy::FromZeros;

/// Starts afresh. `CHANGED` if it has started already.
pub fn start() -> Result<()> {
    backend::call(Call::SamplingStart, []).map(drop)
}

/// Stops, and returns how many ticks the core had no room to count. `CHANGED` if it has not started.
pub fn stop() -> Result<u64> {
    backend::call(Call::SamplingStop, [])
}

/// Takes one of the samples, once it has stopped.
pub fn take() -> Result<Option<Sample>> {
    let mut sample = Sample::new_zeroed();
    // SAFETY: the core writes one `Sample`, of which any bytes are a value.
    let found = unsafe { backend::call_with_memory(Call::SampleTake, [&raw mut sample as u64]) }?;
    Ok((found != 0).then_some(sample))
}
