//! Packs a call. Everything is inlined, so that the counting is done by the compiler.

use super::Gate;
use super::argument::{Plain, from_words, words_in};
use crate::{Error, Result};
use core::mem::MaybeUninit;
use tessera_abi::rpc::{Loan, MAX_BYTES, Parcel, REGISTER_WORDS, RESULT_WORDS, SPILL_WORDS, Selector, Shape, Span};

/// Room for the argument words that do not fit registers.
pub type Spill = MaybeUninit<[u64; SPILL_WORDS]>;

/// Room for a result, in whole words.
#[repr(C, align(8))]
struct Words<T>(MaybeUninit<T>);

/// A call that is being put together. It borrows its byte strings and leases for `'a`.
#[derive(Debug)]
pub struct Outgoing<'a> {
    endpoint: u8,
    words: [u64; REGISTER_WORDS],
    word_count: usize,
    spill: &'a mut Spill,
    shape: Shape,
    parcel: Parcel,
}

impl<'a> Outgoing<'a> {
    /// A call with no arguments yet.
    #[inline(always)]
    pub fn new(endpoint: u8, spill: &'a mut Spill) -> Self {
        let (words, parcel) = Default::default();
        Self { endpoint, words, word_count: 0, spill, shape: Shape::EMPTY, parcel }
    }

    #[inline(always)]
    pub(super) fn endpoint(&self) -> u8 {
        self.endpoint
    }

    #[inline(always)]
    pub(super) fn word(&mut self, word: u64) -> Result<()> {
        if self.word_count < REGISTER_WORDS {
            self.words[self.word_count] = word;
            self.word_count += 1;
        } else if self.shape.spill < SPILL_WORDS {
            // SAFETY: the index is within the array.
            unsafe { self.spill.as_mut_ptr().cast::<u64>().add(self.shape.spill).write(word) };
            self.shape.spill += 1;
        } else {
            return Err(Error::TOO_BIG);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn input(&mut self, bytes: &'a [u8]) -> Result<()> {
        let span = self.parcel.bytes.get_mut(self.shape.inputs).ok_or(Error::TOO_BIG)?;
        *span = Span { address: bytes.as_ptr() as usize, length: bytes.len() };
        self.shape.inputs += 1;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn output(&mut self, bytes: &'a mut [u8]) -> Result<()> {
        self.parcel.bytes[1] = Span { address: bytes.as_mut_ptr() as usize, length: bytes.len().min(MAX_BYTES) };
        if core::mem::replace(&mut self.shape.output, true) { Err(Error::TOO_BIG) } else { Ok(()) }
    }

    #[inline(always)]
    pub(super) fn lend(&mut self, loan: Loan) -> Result<()> {
        *self.parcel.loans.get_mut(self.shape.leases).ok_or(Error::TOO_BIG)? = loan;
        self.shape.leases += 1;
        self.word(loan.length as u64)
    }

    /// Makes the call.
    #[inline(always)]
    pub fn finish<G: Gate, R: Plain>(mut self, method: u8) -> Result<R> {
        const { assert!(words_in::<R>() <= RESULT_WORDS, "the result is too large: return it through a lease") };
        let mut result = Words(MaybeUninit::<R>::uninit());
        if words_in::<R>() > 1 {
            self.shape.result = words_in::<R>();
            self.parcel.result = (&raw mut result) as usize;
        }
        if self.shape.spill > 0 {
            self.parcel.spill = self.spill.as_ptr() as usize;
        }
        if !self.shape.is_valid() {
            return Err(Error::TOO_BIG);
        }
        // SAFETY: all that the parcel names is borrowed for `'a`, or is a local.
        let value = unsafe { G::call(Selector::new(self.endpoint, method, self.shape), self.words, self.parcel) };
        let value = value.result()?;
        // SAFETY: a call that succeeds has filled a result of this shape, and any bytes are an `R`.
        Ok(if words_in::<R>() > 1 { unsafe { result.0.assume_init() } } else { from_words(|| value) })
    }
}
