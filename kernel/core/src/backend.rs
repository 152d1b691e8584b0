//! The SDK's back end for services in the kernel image: the same calls, without a gate.

use crate::{calls, clock, domain, rpc};
use tessera_abi::Reply;
use tessera_abi::call::Call;
use tessera_abi::info::Info;
use tessera_abi::rpc::{Parcel, Selector};

/// Makes a call to the core.
///
/// # Safety
/// Memory that the arguments name must be valid for what the call does with it.
#[inline(always)]
pub unsafe fn call(call: u64, a: u64, b: u64, c: u64, d: u64, e: u64) -> Reply {
    if call as u8 == Call::Rpc as u8 {
        // SAFETY: the caller's promise covers the parcel, and all that it names.
        return unsafe { rpc::call_from_kernel(Selector(call), [a, b, c, d], (e as *const Parcel).read()) };
    }
    calls::serve(domain::kernel(), call, [a, b, c, d, e])
}

/// Wakes the waiters on a word of a token. There is no crossing to ride on, so it happens at once.
#[inline]
pub fn wake_later(token: u64, offset: usize) {
    calls::serve(domain::kernel(), Call::TokenWake as u64, [token, offset as u64, 0, 0, 0]);
}

/// The clock page.
#[inline(always)]
pub fn info() -> &'static Info {
    &clock::INFO
}
