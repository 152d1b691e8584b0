//! Ending and restarting domains, and calling methods by number. All of it needs the `supervise` grant.

use crate::link::{Argument, Gate, Outgoing, Parcel, REGISTER_WORDS, Reply, Selector, Spill};
use crate::{Label, Lease, LeaseMut, Plain, Result, backend};
use tessera_abi::call::Call;
use tessera_abi::rpc::DESCRIBE;

/// A domain, by the index in its services' [status](crate::system::services).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Domain(pub u8);

impl Domain {
    /// Sleeps until one has died. From the first such call on, calls to a dead domain wait for its restart.
    pub fn next_to_die() -> Result<Self> {
        backend::call(Call::DomainWatch, []).map(|index| Self(index as u8))
    }

    /// Ends it as a crash would. `DEAD` if it is dead already.
    pub fn kill(self) -> Result<()> {
        backend::call(Call::DomainEnd, [self.0.into(), 0]).map(drop)
    }

    /// The same, with no error in the log.
    pub fn stop(self) -> Result<()> {
        backend::call(Call::DomainEnd, [self.0.into(), 1]).map(drop)
    }

    /// Has it start again, no sooner than the deadline. `CHANGED` if it is not dead.
    pub fn restart_at(self, deadline: u64) -> Result<()> {
        backend::call(Call::DomainRestart, [self.0.into(), deadline]).map(drop)
    }

    /// Sleeps while it is about to come back. `DEAD` if it is not.
    pub fn await_life(self) -> Result<()> {
        backend::call(Call::DomainAwait, [self.0.into()]).map(drop)
    }
}

/// An argument whose type is known only at run time.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "a call has only a few")]
pub enum Value<'a> {
    /// An integer or a `bool`.
    Word(u64),
    /// A [`Label`].
    Label(Label),
    /// A `&[u8]` or a `&str`.
    Bytes(&'a [u8]),
    /// A `&mut [u8]`.
    Output(&'a mut [u8]),
    /// A [`Lease`].
    Lease(Lease<'a>),
    /// A [`LeaseMut`].
    LeaseMut(LeaseMut<'a>),
}

struct Backend;

impl Gate for Backend {
    unsafe fn call(selector: Selector, words: [u64; REGISTER_WORDS], parcel: Parcel) -> Reply {
        // SAFETY: the caller's promise.
        unsafe { backend::call_endpoint(selector, words, &parcel) }
    }
}

/// Calls a method of an endpoint. The callee refuses arguments of another shape than it takes.
pub fn call<'a, R: Plain>(endpoint: u8, method: u8, values: impl IntoIterator<Item = Value<'a>>) -> Result<R> {
    let mut spill = Spill::uninit();
    let mut call = Outgoing::new(endpoint, &mut spill);
    for value in values {
        match value {
            Value::Word(word) => word.send(&mut call),
            Value::Label(label) => label.send(&mut call),
            Value::Bytes(bytes) => bytes.send(&mut call),
            Value::Output(room) => room.send(&mut call),
            Value::Lease(lease) => lease.send(&mut call),
            Value::LeaseMut(lease) => lease.send(&mut call),
        }?;
    }
    call.finish::<Backend, R>(method)
}

/// The name of an endpoint's interface for `None`, or a method's signature. It is empty past the last method.
pub fn describe(endpoint: u8, method: Option<u8>, room: &mut [u8]) -> Result<&str> {
    let line = method.map_or(0, |method| u64::from(method) + 1);
    let length: usize = call(endpoint, DESCRIBE, [Value::Word(line), Value::Output(room)])?;
    str::from_utf8(&room[..length]).map_err(|_| crate::Error::INVALID)
}
