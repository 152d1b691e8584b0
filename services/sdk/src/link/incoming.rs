//! Unpacks a call, and packs its result. Everything is inlined, so that the counting is done by the compiler.

use super::argument::{Plain, word_of, words_in};
use crate::lease::Place;
use crate::{Error, Result};
use core::slice;
use tessera_abi::call::CALLER;
use tessera_abi::rpc::{Inbox, MAX_BYTES, REGISTER_WORDS, SPILL_WORDS, Selector, Shape};

/// A call as the core delivered it.
#[derive(Debug)]
pub struct Request {
    pub(super) selector: Selector,
    pub(super) words: [u64; REGISTER_WORDS],
    pub(super) inbox: *mut Inbox,
}

impl Request {
    /// # Safety
    /// `inbox` must be the address of an inbox that belongs to this call alone, for as long as the request lives.
    #[inline(always)]
    pub unsafe fn new(selector: Selector, words: [u64; REGISTER_WORDS], inbox: usize) -> Self {
        Self { selector, words, inbox: inbox as *mut Inbox }
    }

    /// The position of the method in its interface.
    #[inline(always)]
    pub fn method(&self) -> u8 {
        self.selector.method()
    }
}

/// A call that is being taken apart. Its shape grows to the one that the method expects.
#[derive(Debug)]
pub struct Incoming<'a> {
    request: &'a Request,
    word_count: usize,
    shape: Shape,
}

impl<'a> Incoming<'a> {
    /// Starts at the first argument.
    #[inline(always)]
    pub fn new(request: &'a mut Request) -> Self {
        Self { request, word_count: 0, shape: Shape::EMPTY }
    }

    #[inline(always)]
    pub(super) fn word(&mut self) -> u64 {
        if self.word_count < REGISTER_WORDS {
            self.word_count += 1;
            return self.request.words[self.word_count - 1];
        }
        self.shape.spill += 1;
        // SAFETY: the inbox is this call's. One word too many makes the shape invalid, and `serve` refuses it.
        unsafe { (*self.request.inbox).spill[(self.shape.spill - 1) % SPILL_WORDS] }
    }

    /// The address and length of a byte string, which is handed out once if the shape stays valid.
    #[inline(always)]
    fn bytes(&self, index: usize) -> Result<(*mut u8, usize)> {
        let inbox = self.request.inbox;
        if !self.shape.is_valid() {
            return Err(Error::TOO_BIG);
        }
        // SAFETY: the inbox is this call's.
        Ok(unsafe { ((&raw mut (*inbox).bytes[index]).cast(), (*inbox).lengths[index].min(MAX_BYTES)) })
    }

    #[inline(always)]
    pub(super) fn input(&mut self) -> Result<&'a [u8]> {
        self.shape.inputs += 1;
        // SAFETY: the bytes are in the inbox, and a valid shape gives no output the same buffer.
        self.bytes(self.shape.inputs - 1).map(|(address, length)| unsafe { slice::from_raw_parts(address, length) })
    }

    #[inline(always)]
    pub(super) fn output(&mut self) -> Result<&'a mut [u8]> {
        if core::mem::replace(&mut self.shape.output, true) {
            return Err(Error::TOO_BIG);
        }
        // SAFETY: the bytes are in the inbox, and a valid shape gives no input the same buffer.
        self.bytes(1).map(|(address, length)| unsafe { slice::from_raw_parts_mut(address, length) })
    }

    #[inline(always)]
    pub(super) fn lease(&mut self) -> Result<Place> {
        self.shape.leases += 1;
        let place = Place::new(self.shape.leases - 1, 0, self.word() as usize);
        if self.shape.is_valid() { Ok(place) } else { Err(Error::TOO_BIG) }
    }

    /// Runs the method if the caller sent what it expects, so that nothing left from an earlier call is read.
    #[inline(always)]
    pub fn serve<R: Plain>(mut self, method: impl FnOnce() -> Result<R>) -> Result<u64> {
        if words_in::<R>() > 1 {
            self.shape.result = words_in::<R>();
        }
        if !self.shape.is_valid() || !self.request.selector.has_shape(self.shape) {
            return Err(Error::INVALID);
        }
        let mut result = method()?;
        result.share_with(CALLER)?;
        for index in 0..self.shape.result {
            // SAFETY: the inbox is this call's.
            unsafe { (*self.request.inbox).result[index] = word_of(&result, index) };
        }
        Ok(if words_in::<R>() == 1 { word_of(&result, 0) } else { 0 })
    }
}
