//! The way to the core: through the link crate on the machine, and to a model of it on the host.

#[cfg_attr(target_os = "none", path = "linked.rs")]
#[cfg_attr(not(target_os = "none"), path = "host.rs")]
mod platform;

pub(crate) use platform::{info, wake_later};
use tessera_abi::call::Call;
use tessera_abi::rpc::{Parcel, REGISTER_WORDS, Selector};
use tessera_abi::{Reply, Result};

/// Calls the core.
///
/// # Safety
/// Memory that the arguments name must be valid for what the call does with it.
#[inline(always)]
pub(crate) unsafe fn call_with_memory<const N: usize>(call: Call, arguments: [u64; N]) -> Result<u64> {
    let word = |index: usize| arguments.get(index).copied().unwrap_or(0);
    // SAFETY: the caller's promise.
    unsafe { platform::call(call as u64, word(0), word(1), word(2), word(3), word(4)) }.result()
}

/// Calls any endpoint.
///
/// # Safety
/// Whatever the selector's shape names in the parcel must be valid for the whole call.
pub(crate) unsafe fn call_endpoint(selector: Selector, [a, b, c, d]: [u64; REGISTER_WORDS], parcel: &Parcel) -> Reply {
    // SAFETY: the caller's promise.
    unsafe { platform::call(selector.0, a, b, c, d, core::ptr::from_ref(parcel) as u64) }
}

/// Makes a call whose arguments are all numbers and handles.
#[inline(always)]
pub(crate) fn call<const N: usize>(call: Call, arguments: [u64; N]) -> Result<u64> {
    // SAFETY: this module's users pass addresses only through `call_with_memory`.
    unsafe { call_with_memory(call, arguments) }
}
