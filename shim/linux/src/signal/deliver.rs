//! What a thread does about its signals before it runs its program again.

use super::action::Effect;
use super::{Action, Info, SignalSet, SignalStack};
use crate::Task;
use crate::arch::{self, Frame, LastFault};
use crate::dispatch::Interruption;
use crate::memory::Demand;
use crate::process::FIRST_PROCESS;
use alloc::boxed::Box;
use core::ops::ControlFlow::{self, Break, Continue};
use core::ops::Range;
use linux_raw_sys::general::*;
use tessera_api::errno::EINTR;
use tessera_sdk::Result;
use tessera_sdk::fallible::try_box;
use zerocopy::FromZeros;

/// The part of a thread's signal state that no other thread needs.
#[derive(Default)]
pub struct Private {
    /// Its alternate stack.
    pub(super) stack: SignalStack,
    /// What frames say of the last fault.
    pub(super) last_fault: LastFault,
    /// The call that its tracer sees it stopped in.
    pub shown_call: Option<u32>,
    /// The mask to go back to, while a call waits under another.
    saved_mask: Option<SignalSet>,
    /// Where frames are put together, so that none has to be cleared first.
    frame: Option<Box<Frame>>,
    /// Where a handler returns to if its action names no place.
    default_restorer: u64,
}

impl Private {
    /// The state at the start of a program.
    pub fn new(default_restorer: u64) -> Self {
        Self { default_restorer, ..Self::default() }
    }

    /// The state of a child, which keeps the alternate stack only if it does not run beside its parent on it.
    pub fn for_child(&self, keeps_stack: bool) -> Self {
        Self {
            stack: if keeps_stack { self.stack } else { SignalStack::default() },
            ..Self::new(self.default_restorer)
        }
    }

    #[inline(always)]
    fn frame(&mut self) -> Result<&mut Frame> {
        #[cold]
        fn allocate() -> Result<Box<Frame>> {
            try_box(Frame::new_zeroed())
        }
        match &mut self.frame {
            Some(frame) => Ok(frame),
            empty => Ok(empty.insert(allocate()?)),
        }
    }
}

/// What goes into a frame, besides the registers.
pub struct Delivery<'a> {
    /// The signal.
    pub info: &'a Info,
    /// The handler's address.
    pub handler: u64,
    /// Where it returns to.
    pub restorer: u64,
    /// The mask that its return restores.
    pub mask: SignalSet,
    /// The alternate stack that its return restores.
    pub stack: SignalStack,
    /// The last fault that the thread had a signal for.
    pub last_fault: LastFault,
    /// The frame goes at the top of this.
    pub room: Range<usize>,
}

impl Task {
    /// Acts on whatever the thread was interrupted for, and settles the call that this cut short, if any.
    /// Breaks if the thread must end.
    #[inline(never)]
    pub fn attend(&mut self, mut call: Option<Interruption>) -> ControlFlow<()> {
        if self.thread.acknowledge() {
            self.answer_recall();
        }
        if !self.registers.is_in_call() {
            self.abort_sequence();
        }
        loop {
            let mut state = self.process.state.lock();
            if state.dooms(self.slot) {
                return Break(());
            }
            if state.traced != 0 && state.member(self.slot).owes_trap() {
                drop(state);
                self.trap(&mut call);
                continue;
            }
            if state.stop_signal != 0 {
                drop(state);
                self.park();
                continue;
            }
            let mut blocked = state.member(self.slot).blocked;
            let Some(mut info) = state.take(self.slot, !blocked) else { break };
            if state.traced != 0 && info.signal != SIGKILL {
                drop(state);
                self.acknowledge(&mut info);
                let Some(passed) = self.offer_signal(info, &mut call) else { continue };
                state = self.process.state.lock();
                if state.dooms(self.slot) {
                    return Break(());
                }
                (info, blocked) = (passed, state.member(self.slot).blocked);
            }
            let (signal, action) = (info.signal, state.actions.get(info.signal));
            match action.effect(signal, self.pid() == FIRST_PROCESS) {
                Effect::Nothing => {
                    drop(state);
                    self.acknowledge(&mut info);
                }
                Effect::Kill => self.process.doom(&mut state, signal, Some(self.slot)),
                Effect::Stop => {
                    let continuations = state.continuations;
                    drop(state);
                    self.acknowledge(&mut info);
                    self.begin_stop(signal, continuations);
                }
                Effect::Handle => {
                    if action.has(SA_RESETHAND) {
                        state.actions.reset(signal);
                    }
                    let itself = if action.has(SA_NODEFER) { SignalSet::EMPTY } else { SignalSet::only(signal) };
                    let more = state.set_blocked(self.slot, blocked | action.mask | itself);
                    drop(state);
                    self.acknowledge(&mut info);
                    if let Some(call) = call.take() {
                        self.settle_for_handler(call, &action);
                    }
                    let mask = self.signals.saved_mask.take().unwrap_or(blocked);
                    match self.enter_handler(&info, &action, mask) {
                        Ok(()) if more => {}
                        Ok(()) => return Continue(()),
                        Err(_) => self.fail_delivery(signal, mask),
                    }
                }
            }
        }
        if let Some(call) = call {
            if call == Interruption::ResumeUnlessHandled {
                arch::set_call_number(&mut self.registers, __NR_restart_syscall);
            }
            arch::repeat_call(&mut self.registers);
        }
        self.end_temporary_mask();
        Continue(())
    }

    fn settle_for_handler(&mut self, call: Interruption, action: &Action) {
        match call {
            Interruption::RestartAlways => arch::repeat_call(&mut self.registers),
            Interruption::RestartIfAsked if action.has(SA_RESTART) => arch::repeat_call(&mut self.registers),
            _ => self.set_error(EINTR),
        }
    }

    #[inline(always)]
    fn enter_handler(&mut self, info: &Info, action: &Action, mask: SignalSet) -> Result<()> {
        let stack = self.signals.stack;
        let free = arch::stack_pointer(&self.registers).wrapping_sub(arch::RED_ZONE);
        let restorer = if action.has(SA_RESTORER) { action.restorer } else { self.signals.default_restorer };
        let room = stack.room(free, action.has(SA_ONSTACK));
        let last_fault = self.signals.last_fault;
        let delivery = Delivery { info, handler: action.handler, restorer, mask, stack, last_fault, room };
        let mut demand = Demand::FIRST;
        while let Err(error) = self.signals.frame()?.push(&mut self.registers, &self.tables, &delivery) {
            demand.press_or_die(self, error)?;
        }
        self.signals.stack.enter_handler();
        Ok(())
    }

    #[cold]
    fn fail_delivery(&mut self, signal: u32, mask: SignalSet) {
        self.set_blocked(if signal == SIGSEGV { mask | SignalSet::only(SIGSEGV) } else { mask });
        self.force(&Info::at(SIGSEGV, SI_KERNEL, 0));
    }

    /// `rt_sigreturn`. Its result is whatever the frame has in that register.
    pub(super) fn return_from_handler(&mut self) -> Result<u64> {
        self.resume = None;
        match self.signals.frame().and_then(|frame| frame.pop(&mut self.registers, &self.tables)) {
            Ok((mask, stack)) => {
                self.set_blocked(mask);
                // As on Linux, a stack that cannot be set stays as it is.
                let _ = self.signals.stack.replace(stack, arch::stack_pointer(&self.registers));
            }
            Err(_) => self.force(&Info::at(SIGSEGV, SI_KERNEL, 0)),
        }
        Ok(arch::result(&self.registers))
    }

    /// Changes the mask, and returns the old one.
    #[inline(always)]
    pub(super) fn change_blocked(&self, change: impl FnOnce(SignalSet) -> SignalSet) -> SignalSet {
        let mut state = self.process.state.lock();
        let old = state.member(self.slot).blocked;
        if state.set_blocked(self.slot, change(old)) {
            self.thread.interrupt();
        }
        old
    }

    /// Sets the mask, and returns the old one.
    #[inline]
    pub fn set_blocked(&self, mask: SignalSet) -> SignalSet {
        self.change_blocked(|_| mask)
    }

    /// Sets the mask until the call returns, or until the handler that interrupts it does.
    pub fn set_temporary_mask(&mut self, mask: u64) {
        let old = self.set_blocked(SignalSet(mask));
        self.signals.saved_mask.get_or_insert(old);
    }

    /// Undoes [`Self::set_temporary_mask`], if the call used it.
    #[inline(always)]
    pub fn end_temporary_mask(&mut self) {
        #[cold]
        fn restore(task: &mut Task) {
            if let Some(mask) = task.signals.saved_mask.take() {
                task.set_blocked(mask);
            }
        }
        if self.signals.saved_mask.is_some() {
            restore(self);
        }
    }
}
