//! Running a service on the host, for its tests.
//!
//! Threads, locks, timers, leases, tokens and memory objects work there as they do on the machine. For each peer, pass
//! the real service, or the fake that [`interface`](crate::interface) makes: `FakeFiles` for `Files`.

use crate::fallible::try_box;
use crate::{Result, Service};
use alloc::boxed::Box;

/// Builds and starts a service, as the core does.
pub fn start<S: Service>(needs: S::Needs) -> Result<&'static S> {
    let service: &S = Box::leak(try_box(S::new(needs)?)?);
    service.start().map(|()| service)
}

/// Gives a fake the lifetime that a field of `Needs` asks for.
pub fn peer<T>(fake: T) -> &'static T {
    Box::leak(boxed(fake))
}

#[doc(hidden)]
pub type Boxed<T> = Box<T>;

#[doc(hidden)]
pub fn boxed<T>(value: T) -> Box<T> {
    try_box(value).expect("the host has memory")
}
