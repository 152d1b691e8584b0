//! The types that can cross between domains.

use super::{Incoming, Outgoing};
use crate::{Error, Lease, LeaseMut, Result};
use core::marker::PhantomData;
use core::ptr::copy_nonoverlapping;
use tessera_abi::rpc::{MAX_LEASES, REGISTER_WORDS, SPILL_WORDS};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Data without pointers or padding, of which any bytes are a value. Give a struct `#[plain]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not plain data",
    note = "use integers, arrays, a `Label` for text, or a `#[plain]` struct"
)]
pub trait Plain: FromBytes + IntoBytes + Immutable + Copy {
    /// Replaces each capability inside by one that the receiver holds.
    #[doc(hidden)]
    #[inline(always)]
    fn share_with(&mut self, _receiver: u64) -> Result<()> {
        Ok(())
    }
}

macro_rules! plain_numbers {
    ($($number:ty),*) => { $(impl Plain for $number {})* };
}

plain_numbers!((), u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

impl<T: Plain, const N: usize> Plain for [T; N] {
    #[inline(always)]
    fn share_with(&mut self, receiver: u64) -> Result<()> {
        self.iter_mut().try_for_each(|item| item.share_with(receiver))
    }
}

/// The number of words that a `T` takes.
pub(super) const fn words_in<T>() -> usize {
    size_of::<T>().div_ceil(8)
}

/// One word of a value, padded with zeros.
#[inline(always)]
pub(super) fn word_of<T: Plain>(value: &T, index: usize) -> u64 {
    let (bytes, mut word) = (&value.as_bytes()[index * 8..], 0u64);
    // SAFETY: the length is within both.
    unsafe { copy_nonoverlapping(bytes.as_ptr(), (&raw mut word).cast(), bytes.len().min(8)) };
    word
}

/// A value from its words.
#[inline(always)]
pub(super) fn from_words<T: Plain>(mut next: impl FnMut() -> u64) -> T {
    let mut value = T::new_zeroed();
    for index in 0..words_in::<T>() {
        let (bytes, word) = (&mut value.as_mut_bytes()[index * 8..], next());
        // SAFETY: the length is within both.
        unsafe { copy_nonoverlapping((&raw const word).cast(), bytes.as_mut_ptr(), bytes.len().min(8)) };
    }
    value
}

/// What an argument takes of a call.
#[derive(Clone, Copy, Debug)]
pub enum Room {
    /// So many words.
    Words(usize),
    /// A byte string that is sent.
    Input,
    /// One that comes back.
    Output,
    /// A lease, and a word for its length.
    Lease,
}

/// Whether one call can carry all of these.
pub const fn fits(mut arguments: &[Room]) -> bool {
    let (mut words, mut inputs, mut outputs, mut leases) = (0, 0, 0, 0);
    while let [first, others @ ..] = arguments {
        match first {
            Room::Words(count) => words += *count,
            Room::Input => inputs += 1,
            Room::Output => outputs += 1,
            Room::Lease => leases += 1,
        }
        arguments = others;
    }
    words + leases <= REGISTER_WORDS + SPILL_WORDS && inputs + outputs <= 2 && outputs <= 1 && leases <= MAX_LEASES
}

/// What an interface's method can take.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot cross between domains",
    note = "use plain data, `bool`, `&str`, `&[u8]`, `&mut [u8]`, `Lease` or `LeaseMut`"
)]
pub trait Argument<'a>: Sized {
    /// What it takes of a call.
    const ROOM: Room;
    /// Adds it to a call.
    fn send(self, call: &mut Outgoing<'a>) -> Result<()>;
    /// Takes it from a call.
    fn receive(call: &mut Incoming<'a>) -> Result<Self>;
}

impl<'a, T: Plain> Argument<'a> for T {
    const ROOM: Room = Room::Words(words_in::<T>());

    #[inline(always)]
    fn send(mut self, call: &mut Outgoing<'a>) -> Result<()> {
        self.share_with(call.endpoint().into())?;
        (0..words_in::<T>()).try_for_each(|index| call.word(word_of(&self, index)))
    }

    #[inline(always)]
    fn receive(call: &mut Incoming<'a>) -> Result<Self> {
        Ok(from_words(|| call.word()))
    }
}

impl<'a> Argument<'a> for bool {
    const ROOM: Room = Room::Words(1);

    #[inline(always)]
    fn send(self, call: &mut Outgoing<'a>) -> Result<()> {
        call.word(self.into())
    }

    #[inline(always)]
    fn receive(call: &mut Incoming<'a>) -> Result<Self> {
        Ok(call.word() != 0)
    }
}

impl<'a> Argument<'a> for &'a [u8] {
    const ROOM: Room = Room::Input;

    #[inline(always)]
    fn send(self, call: &mut Outgoing<'a>) -> Result<()> {
        call.input(self)
    }

    #[inline(always)]
    fn receive(call: &mut Incoming<'a>) -> Result<Self> {
        call.input()
    }
}

impl<'a> Argument<'a> for &'a str {
    const ROOM: Room = Room::Input;

    #[inline(always)]
    fn send(self, call: &mut Outgoing<'a>) -> Result<()> {
        call.input(self.as_bytes())
    }

    #[inline(always)]
    fn receive(call: &mut Incoming<'a>) -> Result<Self> {
        str::from_utf8(call.input()?).map_err(|_| Error::INVALID)
    }
}

impl<'a> Argument<'a> for &'a mut [u8] {
    const ROOM: Room = Room::Output;

    #[inline(always)]
    fn send(self, call: &mut Outgoing<'a>) -> Result<()> {
        call.output(self)
    }

    #[inline(always)]
    fn receive(call: &mut Incoming<'a>) -> Result<Self> {
        call.output()
    }
}

impl<'a> Argument<'a> for Lease<'a> {
    const ROOM: Room = Room::Lease;

    #[inline(always)]
    fn send(self, call: &mut Outgoing<'a>) -> Result<()> {
        call.lend(self.0.loan(false))
    }

    #[inline(always)]
    fn receive(call: &mut Incoming<'a>) -> Result<Self> {
        call.lease().map(|place| Self(place, PhantomData))
    }
}

impl<'a> Argument<'a> for LeaseMut<'a> {
    const ROOM: Room = Room::Lease;

    #[inline(always)]
    fn send(self, call: &mut Outgoing<'a>) -> Result<()> {
        call.lend(self.0.loan(true))
    }

    #[inline(always)]
    fn receive(call: &mut Incoming<'a>) -> Result<Self> {
        call.lease().map(|place| Self(place, PhantomData))
    }
}
