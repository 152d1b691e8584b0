//! Calls between domains, on the caller's own thread.
//!
//! A call takes one of the callee's stacks, copies the small parts of the message to its inbox, and enters its gate.
//! The invocation stack is the thread's kernel stack: the gate returns when the callee does, or dies. The scheduler is
//! not involved. Interrupts are masked in here, and on in the callee.

use crate::domain::{self, Class, Domain, Stack};
use crate::lease::Place;
use crate::thread::{self, Thread};
use core::mem::MaybeUninit;
use tessera_abi::call::Rights;
use tessera_abi::rpc::{MAX_BYTES, MAX_LEASES, Parcel, REGISTER_WORDS, Selector, Shape};
use tessera_abi::{Error, Reply, Result};
use tessera_hal::layout::{STACK_GUARD, STACK_SLOT};
use tessera_hal::{context, copy, cpu};
use zerocopy::IntoBytes;

/// The kernel stack that a domain must have left to make a call. It bounds how deeply calls nest.
const STACK_NEEDED: usize = 8 * 1024;

/// A call that a thread is in.
pub(crate) struct Invocation {
    pub callee: &'static Domain,
    pub stack: &'static Stack,
    /// The call that the caller is serving, or null if the caller is the kernel image.
    pub outer: *const Self,
    lease_count: usize,
    leases: [MaybeUninit<Place>; MAX_LEASES],
}

impl Invocation {
    #[inline(always)]
    pub(crate) fn new(thread: &Thread, callee: &'static Domain, stack: &'static Stack) -> Self {
        Self { callee, stack, outer: thread.invocation.get(), lease_count: 0, leases: [MaybeUninit::uninit(); _] }
    }

    #[inline(always)]
    pub(crate) fn lease(&self, number: usize) -> Option<&Place> {
        // SAFETY: that many were written.
        self.leases.get(number).filter(|_| number < self.lease_count).map(|place| unsafe { place.assume_init_ref() })
    }

    pub(crate) fn caller(&self) -> &'static Domain {
        // SAFETY: the outer call encloses this one.
        unsafe { self.outer.as_ref() }.map_or_else(domain::kernel, |outer| outer.callee)
    }

    /// Delivers the wake-up that the callee left in its inbox, if any.
    #[inline(always)]
    pub(crate) fn deliver_wake(&self) {
        // SAFETY: the inbox is mapped for good. The domain can write it, so each field is read once and checked.
        if unsafe { (&raw const (*self.stack.inbox).wake_token).read_volatile() } != 0 {
            self.deliver_pending_wake();
        }
    }

    #[inline(never)]
    fn deliver_pending_wake(&self) {
        // SAFETY: as above.
        let (handle, offset) = unsafe {
            let inbox = self.stack.inbox;
            ((&raw mut (*inbox).wake_token).replace(0), (&raw const (*inbox).wake_offset).read_volatile())
        };
        if let Ok(token) = self.callee.capabilities.token(handle, Rights::WRITE) {
            token.wake(offset);
        }
    }

    /// Runs the callee.
    ///
    /// # Safety
    /// Interrupts must be masked, and the invocation must be the running thread's, with its stack to itself.
    #[inline(always)]
    pub(crate) unsafe fn enter(
        &self,
        thread: &Thread,
        selector: Selector,
        [a, b, c, d]: [u64; REGISTER_WORDS],
    ) -> Reply {
        let (callee, words) = (self.callee, [selector.0, a, b, c, d, self.stack.top as u64]);
        thread.invocation.set(self);
        // SAFETY: the thread's record says where it is, and each class is entered with the address space that it needs.
        let reply = unsafe {
            if callee.class == Class::Ic1 && thread.loaded_space.get() == thread.user_space.get() {
                callee.gate.prepare(&thread.cpu().hardware);
                callee.gate.enter_ic1(words)
            } else {
                enter_otherwise(words[0], a, b, c, d, words[5])
            }
        };
        thread.invocation.set(self.outer);
        reply
    }
}

/// Enters the callee of the thread's innermost call, where that takes more than the gate.
///
/// # Safety
/// As for `Invocation::enter`.
#[inline(never)]
unsafe fn enter_otherwise(selector: u64, a: u64, b: u64, c: u64, d: u64, top: u64) -> Reply {
    let (thread, words) = (thread::current(), [selector, a, b, c, d, top]);
    let (callee, before) = (thread.domain(), thread.loaded_space.get());
    // SAFETY: the caller's promise. A domain's space lasts for good, and the one before is kept by an outer frame.
    unsafe {
        if callee.class == Class::Ic0 {
            cpu::enable_interrupts();
            let reply = domain::kernel_entry()(selector, a, b, c, d, top as usize);
            cpu::disable_interrupts();
            return reply;
        }
        // The callee must not see a caller that is in IC2; nor, if it is in IC2 itself, anything of the program.
        let hidden = callee.class == Class::Ic2 && thread.user_state_live.get();
        if hidden {
            thread.user_state_live.set(false);
            thread.thread_pointer.set(context::thread_pointer(thread.thread_pointer.get()));
            context::hide_thread_pointer();
            context::set_fpu_enabled(false);
        }
        thread.load_space(callee.space());
        let reply = if callee.class == Class::Ic2 {
            callee.gate.enter_ic2(words)
        } else {
            callee.gate.prepare(&thread.cpu().hardware);
            callee.gate.enter_ic1(words)
        };
        thread.load_space(before);
        if hidden {
            thread.user_state_live.set(true);
            context::set_fpu_enabled(true);
            context::set_thread_pointer(thread.thread_pointer.get());
        }
        reply
    }
}

/// Who makes a call, and so how far its pointers are trusted.
trait Caller: Copy {
    fn domain(self) -> &'static Domain;

    /// Copies between the caller's memory at `address` and an inbox.
    ///
    /// # Safety
    /// The inbox's side must be valid for the length.
    unsafe fn copy(self, address: usize, inbox: *mut u8, length: usize, to_inbox: bool) -> Result<()>;

    /// The same for whole words, of which the count is known when a stub is compiled.
    ///
    /// # Safety
    /// As for `copy`.
    #[inline(always)]
    unsafe fn copy_words(self, address: usize, inbox: *mut u64, count: usize, to_inbox: bool) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(address, inbox.cast(), count * 8, to_inbox) }
    }
}

/// The kernel image, whose stubs pass only what they have borrowed.
#[derive(Clone, Copy)]
struct Trusted;

impl Caller for Trusted {
    #[inline(always)]
    fn domain(self) -> &'static Domain {
        domain::kernel()
    }

    #[inline(always)]
    unsafe fn copy(self, address: usize, inbox: *mut u8, length: usize, to_inbox: bool) -> Result<()> {
        let (to, from) = if to_inbox { (inbox, address as *mut u8) } else { (address as *mut u8, inbox) };
        // SAFETY: the stub answers for its side, and the caller for the other.
        unsafe { copy::copy(to, from, length) }.map_err(|_| Error::INVALID)
    }

    #[inline(always)]
    unsafe fn copy_words(self, address: usize, inbox: *mut u64, count: usize, to_inbox: bool) -> Result<()> {
        let (to, from) = if to_inbox { (inbox, address as *mut u64) } else { (address as *mut u64, inbox) };
        // SAFETY: as for `copy`; a stub's words are aligned.
        unsafe { to.copy_from_nonoverlapping(from, count) };
        Ok(())
    }
}

impl Caller for &'static Domain {
    #[inline(always)]
    fn domain(self) -> &'static Domain {
        self
    }

    #[inline(always)]
    unsafe fn copy(self, address: usize, inbox: *mut u8, length: usize, to_inbox: bool) -> Result<()> {
        // SAFETY: the domain's side is checked to be its own, and the caller answers for the other.
        unsafe { Trusted.copy(self.buffer(address, length)? as usize, inbox, length, to_inbox) }
    }
}

/// Copies the message in, and records the leases.
///
/// # Safety
/// The shape must be valid, and the parcel's pointers as good as the caller's kind promises.
#[inline(always)]
unsafe fn send(
    thread: &Thread,
    caller: impl Caller,
    call: &mut Invocation,
    shape: Shape,
    parcel: &Parcel,
) -> Result<()> {
    let inbox = call.stack.inbox;
    // SAFETY: the inbox is this call's, and every length is checked against its part.
    unsafe {
        if shape.spill > 0 {
            caller.copy_words(parcel.spill, (&raw mut (*inbox).spill).cast(), shape.spill, true)?;
        }
        for (index, span) in parcel.bytes.iter().enumerate().take(shape.inputs) {
            if span.length > MAX_BYTES {
                return Err(Error::TOO_BIG);
            }
            (*inbox).lengths[index] = span.length;
            caller.copy(span.address, (&raw mut (*inbox).bytes[index]).cast(), span.length, true)?;
        }
        if shape.output {
            (*inbox).lengths[1] = parcel.bytes[1].length.min(MAX_BYTES);
        }
    }
    for (place, &loan) in call.leases.iter_mut().zip(&parcel.loans).take(shape.leases) {
        place.write(Place::check(thread, caller.domain(), loan)?);
    }
    call.lease_count = shape.leases;
    Ok(())
}

/// Copies the results of a call that succeeded out.
///
/// # Safety
/// As for `send`.
#[inline(always)]
unsafe fn receive(caller: impl Caller, call: &Invocation, shape: Shape, parcel: &Parcel, value: u64) -> Result<()> {
    let (inbox, output) = (call.stack.inbox, parcel.bytes[1]);
    // SAFETY: the inbox is this call's, and every length is checked against its part and the caller's buffer.
    unsafe {
        if shape.result > 0 {
            caller.copy_words(parcel.result, (&raw mut (*inbox).result).cast(), shape.result, false)?;
        }
        if shape.output {
            if value as usize > output.length.min(MAX_BYTES) {
                return Err(Error::INVALID);
            }
            caller.copy(output.address, (&raw mut (*inbox).bytes[1]).cast(), value as usize, false)?;
        }
    }
    Ok(())
}

/// # Safety
/// Interrupts must be masked, and the rest is as for `send`.
#[inline(always)]
unsafe fn call(
    caller: impl Caller,
    callee: &'static Domain,
    selector: Selector,
    shape: Shape,
    words: [u64; REGISTER_WORDS],
    parcel: &Parcel,
) -> Reply {
    let thread = thread::current();
    let cpu = thread.cpu();
    cpu.counters.rpc_calls.add(1);
    let stack = match callee.take_stack(cpu) {
        Ok(stack) => stack,
        Err(error) => return Err(error).into(),
    };
    let mut call = Invocation::new(thread, callee, stack);
    // SAFETY: the caller's promise, and the stack is this call's.
    let reply = unsafe {
        match send(thread, caller, &mut call, shape, parcel) {
            Err(error) => Err(error).into(),
            Ok(()) => {
                let mut reply = call.enter(thread, selector, words);
                call.deliver_wake();
                if reply.status == 0
                    && let Err(error) = receive(caller, &call, shape, parcel, reply.value)
                {
                    reply.status = error.code();
                }
                reply
            }
        }
    };
    callee.return_stack(thread.cpu(), stack);
    reply
}

/// Calls an endpoint from the kernel image. It is inlined in each stub, where the shape is a constant.
///
/// # Safety
/// The shape must be valid, and whatever it names in the parcel must be valid for the whole call. Interrupts must be on.
#[inline(always)]
pub unsafe fn call_from_kernel(selector: Selector, words: [u64; REGISTER_WORDS], parcel: Parcel) -> Reply {
    let Some(callee) = domain::serving(selector.endpoint()) else { return Err(Error::DEAD).into() };
    cpu::disable_interrupts();
    // SAFETY: the caller's promise.
    let reply = unsafe { call(Trusted, callee, selector, selector.shape(), words, &parcel) };
    cpu::enable_interrupts();
    reply
}

/// Enters a domain with one of the core's own selectors. Interrupts are on.
pub(crate) fn control(callee: &'static Domain, selector: Selector, argument: u64) -> Result<u64> {
    cpu::disable_interrupts();
    // SAFETY: the call has nothing but its words.
    let reply = unsafe { call(Trusted, callee, selector, Shape::EMPTY, [argument, 0, 0, 0], &Parcel::default()) };
    cpu::enable_interrupts();
    reply.result()
}

/// Serves a domain's call to an endpoint. Interrupts are masked.
#[inline(always)]
pub(crate) fn call_from_domain(
    caller: &'static Domain,
    selector: Selector,
    words: [u64; REGISTER_WORDS],
    parcel: usize,
) -> Reply {
    let Some(callee) = caller.peer(selector.endpoint()) else { return Err(Error::DENIED).into() };
    if cpu::frame_pointer() % STACK_SLOT < STACK_GUARD + STACK_NEEDED {
        return Err(Error::TOO_BIG).into();
    }
    if selector.has_shape(Shape::EMPTY) {
        // SAFETY: the call has nothing but its words.
        return unsafe { call(caller, callee, selector, Shape::EMPTY, words, &Parcel::default()) };
    }
    call_with_parcel(caller, callee, selector, &words, parcel)
}

#[inline(never)]
fn call_with_parcel(
    caller: &'static Domain,
    callee: &'static Domain,
    selector: Selector,
    words: &[u64; REGISTER_WORDS],
    address: usize,
) -> Reply {
    let (shape, mut parcel) = (selector.shape(), Parcel::default());
    if !shape.is_valid() || caller.read(address, parcel.as_mut_bytes()).is_err() {
        return Err(Error::INVALID).into();
    }
    // SAFETY: the shape is valid, and a domain's pointers are checked as they are used.
    unsafe { call(caller, callee, selector, shape, *words, &parcel) }
}
