//! Calls between domains, on the caller's own thread.
//!
//! A call takes one of the callee's stacks, copies the small parts of the message to its inbox, and enters its gate,
//! which returns when the callee does, or dies. The stacks that a thread holds are linked, innermost first, and are its
//! invocation stack. The scheduler is not involved. Interrupts are masked in here, and on in the callee.

use crate::domain::{self, Account, Class, Domain, Stack};
use crate::lease::Place;
use crate::thread::{self, Thread};
use core::mem::MaybeUninit;
use tessera_abi::rpc::{MAX_BYTES, MAX_ENDPOINTS, Parcel, REGISTER_WORDS, Selector, Shape};
use tessera_abi::{Error, Reply, Result};
use tessera_hal::layout::{STACK_GUARD, STACK_SLOT};
use tessera_hal::{context, copy, cpu};
use zerocopy::IntoBytes;

/// The kernel stack that a domain must have left to make a call. It bounds how deeply calls nest.
const STACK_NEEDED: usize = 8 * 1024;

type Words = [u64; REGISTER_WORDS];

/// Runs a stack's domain on it.
///
/// A gate destroys nearly every register, so the thread and the stack are found again and returned, which is cheaper
/// than saving them. A domain that has just died is entered all the same: nothing of it is reclaimed while the stack is
/// held, and its next trap ends the call. The usual call from the kernel image is to IC1; with `compact`, only that is inlined.
///
/// # Safety
/// Interrupts must be masked, and the stack must be the running thread's.
#[inline(always)]
pub(crate) unsafe fn enter(
    thread: &Thread,
    stack: &'static Stack,
    selector: Selector,
    [a, b, c, d]: Words,
    compact: bool,
) -> (&'static Thread, &'static Stack, Reply) {
    let callee = stack.domain;
    stack.outer.set(thread.serving.replace(Some(stack)));
    // SAFETY: the thread's record says where it is, and an IC1 domain may see the program that it serves.
    unsafe {
        let reply = if callee.class == Class::Ic1 && thread.loaded_space.get() == thread.user_space.get() {
            callee.gate.prepare(&thread.cpu().hardware);
            callee.gate.enter_ic1([selector.0, a, b, c, d, stack.top as u64])
        } else if compact {
            enter_out_of_line(selector.0, a, b, c, d, stack)
        } else {
            enter_otherwise(thread, callee, [selector.0, a, b, c, d, stack.top as u64])
        };
        let thread = thread::current();
        let stack = thread.serving.get().unwrap_unchecked();
        thread.serving.set(stack.outer.get());
        (thread, stack, reply)
    }
}

/// # Safety
/// As for `enter_otherwise`.
#[inline(never)]
unsafe extern "C" fn enter_out_of_line(selector: u64, a: u64, b: u64, c: u64, d: u64, stack: &Stack) -> Reply {
    // SAFETY: the caller's promise.
    unsafe { enter_otherwise(thread::current(), stack.domain, [selector, a, b, c, d, stack.top as u64]) }
}

/// Enters a domain where that takes more than its gate.
///
/// # Safety
/// As for `enter`, and the domain must be that of the thread's innermost stack.
#[inline(always)]
unsafe fn enter_otherwise(thread: &Thread, callee: &Domain, words: [u64; 6]) -> Reply {
    let before = thread.loaded_space.get();
    // SAFETY: the caller's promise. A domain's space lasts for good, and the one before is kept by an outer frame.
    unsafe {
        let reply = match callee.class {
            Class::Ic2 if thread.user_state_live.get() => {
                hide_user_state(thread);
                thread.load_space(callee.own_space());
                let reply = callee.gate.enter_ic2(words);
                reveal_user_state(thread::current());
                reply
            }
            Class::Ic2 => {
                thread.load_space(callee.own_space());
                callee.gate.enter_ic2(words)
            }
            Class::Ic1 => {
                // Its caller is in IC2, and must not be seen.
                thread.load_space(core::ptr::null());
                callee.gate.prepare(&thread.cpu().hardware);
                callee.gate.enter_ic1(words)
            }
            Class::Ic0 => {
                let [selector, a, b, c, d, inbox] = words;
                cpu::enable_interrupts();
                let reply = domain::kernel_entry()(selector, a, b, c, d, inbox as usize);
                cpu::disable_interrupts();
                return reply;
            }
        };
        thread::current().load_space(before);
        reply
    }
}

/// Keeps the program's FPU state and thread pointer from an IC2 domain.
#[inline(always)]
fn hide_user_state(thread: &Thread) {
    thread.user_state_live.set(false);
    thread.thread_pointer.set(context::thread_pointer(thread.thread_pointer.get()));
    context::hide_thread_pointer();
    context::set_fpu_enabled(false);
}

#[inline(always)]
fn reveal_user_state(thread: &Thread) {
    thread.user_state_live.set(true);
    context::set_fpu_enabled(true);
    context::set_thread_pointer(thread.thread_pointer.get());
}

/// Who makes a call, and so how far its pointers are trusted.
trait Caller: Copy {
    /// Whether each call has its own copy of the way in, which must then be small.
    const HAS_STUBS: bool;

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
    const HAS_STUBS: bool = true;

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
    const HAS_STUBS: bool = false;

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
unsafe fn send(thread: &Thread, caller: impl Caller, stack: &Stack, shape: Shape, parcel: &Parcel) -> Result<()> {
    let inbox = stack.inbox;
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
    for (place, &loan) in stack.leases.iter().zip(&parcel.loans).take(shape.leases) {
        place.set(MaybeUninit::new(Place::check(thread, caller.domain(), loan)?));
    }
    if shape.leases > 0 {
        stack.lease_count.set(shape.leases);
    }
    Ok(())
}

/// Copies the results of a call that succeeded out.
///
/// # Safety
/// As for `send`.
#[inline(always)]
unsafe fn receive(caller: impl Caller, stack: &Stack, shape: Shape, parcel: &Parcel, value: u64) -> Result<()> {
    let (inbox, output) = (stack.inbox, parcel.bytes[1]);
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
unsafe fn call<C: Caller>(
    thread: &Thread,
    caller: C,
    selector: Selector,
    shape: Shape,
    words: Words,
    parcel: &Parcel,
) -> Reply {
    let (cpu, endpoint) = (thread.cpu(), selector.endpoint());
    cpu.counters.calls[usize::from(endpoint) % MAX_ENDPOINTS].add(1);
    let stack = match Stack::take(cpu, endpoint) {
        Ok(stack) => stack,
        Err(error) => return Err(error).into(),
    };
    stack.open_account(Account(endpoint));
    // SAFETY: the caller's promise, and the stack is this call's.
    unsafe {
        if let Err(error) = send(thread, caller, stack, shape, parcel) {
            return stack.finish(thread.cpu(), endpoint, Err(error).into());
        }
        let (thread, stack, mut reply) = enter(thread, stack, selector, words, C::HAS_STUBS);
        if reply.status == 0
            && let Err(error) = receive(caller, stack, shape, parcel, reply.value)
        {
            reply.status = error.code();
        }
        if shape.leases > 0 {
            stack.lease_count.set(0);
        }
        stack.finish(thread.cpu(), endpoint, reply)
    }
}

/// Calls an endpoint from the kernel image. It is inlined in each stub, where the shape is a constant.
///
/// # Safety
/// The shape must be valid, and whatever it names in the parcel must be valid for the whole call. Interrupts must be on.
#[inline(always)]
pub unsafe fn call_from_kernel(selector: Selector, words: Words, parcel: Parcel) -> Reply {
    cpu::disable_interrupts();
    // SAFETY: the caller's promise.
    let reply = unsafe { call(thread::current(), Trusted, selector, selector.shape(), words, &parcel) };
    cpu::enable_interrupts();
    reply
}

/// Enters a domain with one of the core's own selectors, on a stack that the caller has taken. Interrupts are on.
pub(crate) fn control(stack: &'static Stack, account: Account, selector: Selector, argument: u64) -> Result<u64> {
    if stack.domain.is_dead() {
        return Err(Error::DEAD);
    }
    stack.open_account(account);
    cpu::disable_interrupts();
    // SAFETY: the stack is this call's.
    let (_, _, reply) = unsafe { enter(thread::current(), stack, selector, [argument, 0, 0, 0], true) };
    cpu::enable_interrupts();
    stack.deliver_wake();
    reply.result()
}

/// Serves a domain's call to an endpoint. Interrupts are masked.
#[inline(always)]
pub(crate) fn call_from_domain(caller: &'static Domain, selector: Selector, words: Words, parcel: usize) -> Reply {
    if !caller.may_call(selector.endpoint()) {
        return Err(Error::DENIED).into();
    } else if cpu::frame_pointer() % STACK_SLOT < STACK_GUARD + STACK_NEEDED {
        return Err(Error::TOO_BIG).into();
    } else if selector.has_shape(Shape::EMPTY) {
        // SAFETY: the call has nothing but its words.
        return unsafe { call(thread::current(), caller, selector, Shape::EMPTY, words, &Parcel::default()) };
    }
    let [a, b, c, d] = words;
    call_with_parcel(selector, a, b, c, d, parcel)
}

#[inline(never)]
fn call_with_parcel(selector: Selector, a: u64, b: u64, c: u64, d: u64, address: usize) -> Reply {
    let (caller, shape, mut parcel) = (thread::current().domain(), selector.shape(), Parcel::default());
    if !shape.is_valid() || caller.read(address, parcel.as_mut_bytes()).is_err() {
        return Err(Error::INVALID).into();
    }
    // SAFETY: the shape is valid, and a domain's pointers are checked as they are used.
    unsafe { call(thread::current(), caller, selector, shape, [a, b, c, d], &parcel) }
}
