//! Threads: what each carries from domain to domain, and from CPU to CPU.

mod stack;

pub use crate::scheduler::{Policy, Quota, ROUND_ROBIN_TURN, TICK, Usage, barrier, cpu_times, yield_now};
pub(crate) use stack::KernelStack;

use crate::cpu::{self, Cpu};
use crate::domain::{self, Domain, Stack};
use crate::memory::AddressSpace;
use crate::scheduler::{self, Schedule};
use crate::sync::{Counter, SpinLock};
use alloc::boxed::Box;
use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;
use core::ptr::{null, null_mut};
use core::sync::atomic::{AtomicPtr, AtomicU8, Ordering};
use tessera_abi::Result;
use tessera_abi::call::stack_tag;
use tessera_hal::context::{self, FpuState};
use tessera_heap::fallible::{Arc, try_arc};

/// A reason to leave its program that also ends a thread's interruptible waits.
const INTERRUPTED: u8 = 1;
/// One that does not.
const RECALLED: u8 = 2;
/// It may run, but only one instruction at a time.
const STEPPING: u8 = 4;

/// A flow of control with a kernel stack. It runs its program, the core and every service that it calls.
#[repr(C)]
pub struct Thread {
    /// First, so that the run queue's entity has the thread's address.
    pub(crate) schedule: Schedule,
    /// Where it runs, is queued, or last ran. Null only for an idle thread whose CPU has not started.
    cpu: AtomicPtr<Cpu>,
    /// Why it must not run its program yet.
    attention: AtomicU8,
    /// Whether the CPU holds its FPU state and thread pointer, with the FPU on, whenever it runs.
    pub(crate) user_state_live: Cell<bool>,
    /// The stack of the innermost call that it serves.
    pub(crate) serving: Cell<Option<&'static Stack>>,
    /// The address space that is loaded whenever it runs, if any: its program's or an IC2 domain's.
    pub(crate) loaded_space: Cell<*const AddressSpace>,
    /// Its program's address space, if any, of which this is a counted reference.
    pub(crate) user_space: Cell<*const AddressSpace>,
    /// The address, length and direction of the lease copy that last met an absent page of its program.
    pub(crate) lease_fault: Cell<(usize, usize, bool)>,
    pub(crate) faults: Counter,
    /// The pages that services' heaps and tokens have grown by in its calls.
    pub(crate) service_pages: Counter,
    /// The ticks that found it in a service.
    pub(crate) service_ticks: Counter,
    /// How many services' stacks it is asleep on.
    pub(crate) sleeping_stacks: AtomicU8,
    /// Whether it has been refused a frame since it last asked.
    pub(crate) lacked_frames: Cell<bool>,
    pub(crate) thread_pointer: Cell<usize>,
    /// It is loaded whenever the thread runs, and is zero for nearly all.
    pub(crate) second_pointer: Cell<usize>,
    /// Whether it has an FPU state at all.
    pub(crate) runs_program: Cell<bool>,
    stack_pointer: Cell<usize>,
    stack: Option<KernelStack>,
    work: SpinLock<Option<Box<dyn FnOnce() + Send>>>,
    fpu: UnsafeCell<MaybeUninit<FpuStorage>>,
}

/// Room for an `FpuState` at any address, so that a thread needs no more alignment than the heap's quick sizes have.
#[repr(C, align(16))]
struct FpuStorage([u8; size_of::<FpuState>() + align_of::<FpuState>() - 16]);

// SAFETY: the schedule is guarded by a run queue's lock. The other cells are touched only by the thread itself, by its
// creator before it starts, and by a CPU that switches to or from it.
unsafe impl Sync for Thread {}
// SAFETY: as above.
unsafe impl Send for Thread {}

/// The running thread. The reference is good for as long as the caller runs on it.
#[inline(always)]
pub(crate) fn current() -> &'static Thread {
    // SAFETY: each CPU names its idle thread before it does anything else, and every switch names the next.
    unsafe { &*(tessera_hal::cpu::thread() as *const Thread) }
}

/// The number of the CPU that the thread is on, for now.
pub fn cpu_index() -> usize {
    cpu::current().index
}

impl Thread {
    pub(crate) const fn idle() -> Self {
        Self {
            schedule: Schedule::new(),
            cpu: AtomicPtr::new(null_mut()),
            attention: AtomicU8::new(RECALLED),
            user_state_live: Cell::new(false),
            serving: Cell::new(None),
            loaded_space: Cell::new(null()),
            user_space: Cell::new(null()),
            lease_fault: Cell::new((0, 0, false)),
            faults: Counter::new(),
            service_pages: Counter::new(),
            service_ticks: Counter::new(),
            sleeping_stacks: AtomicU8::new(0),
            lacked_frames: Cell::new(false),
            thread_pointer: Cell::new(0),
            second_pointer: Cell::new(0),
            runs_program: Cell::new(false),
            stack_pointer: Cell::new(0),
            stack: None,
            work: SpinLock::new(None),
            fpu: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    /// Makes the calling flow the CPU's idle thread.
    ///
    /// # Safety
    /// Each CPU calls it once, with its own record.
    pub(crate) unsafe fn adopt(cpu: &'static Cpu) {
        cpu.idle.set_cpu(cpu);
        // SAFETY: the idle thread is the one that runs.
        unsafe { tessera_hal::cpu::set_thread(&raw const cpu.idle as usize) };
    }

    /// A thread that has not started, with the running one's policy and affinity.
    pub fn new() -> Result<Arc<Self>> {
        let stack = KernelStack::new()?;
        let mut thread = Self::idle();
        // SAFETY: the stack is new.
        thread.stack_pointer.set(unsafe { context::prepare(stack.top(), begin) });
        thread.stack = Some(stack);
        thread.set_cpu(cpu::current());
        thread.inherit_schedule();
        try_arc(thread)
    }

    /// Runs `work` on the thread, which ends when that returns. A thread starts once.
    pub fn start(thread: &Arc<Self>, work: Box<dyn FnOnce() + Send>) {
        *thread.work.lock() = Some(work);
        // The thread keeps itself alive until `release`.
        core::mem::forget(thread.clone());
        thread.launch();
    }

    /// # Safety
    /// The thread must have ended, and be off its stack.
    pub(crate) unsafe fn release(thread: *const Self) {
        // SAFETY: this is the reference that `start` forgot.
        drop(unsafe { Arc::from_raw(thread) });
    }

    /// Gives a thread that has not started the running one's state, but for its thread pointer if one is given.
    pub fn inherit_user_state(&self, thread_pointer: Option<usize>) {
        let thread_pointer = thread_pointer.map_or_else(crate::user::thread_pointer, context::loadable);
        self.before_start(|| {
            // SAFETY: the thread has not started, so nothing else uses its state.
            let state = unsafe {
                self.fpu().write(FpuState::INITIAL);
                &mut *self.fpu()
            };
            crate::user::save_fpu(state);
            self.thread_pointer.set(thread_pointer);
            self.second_pointer.set(crate::user::second_pointer());
            self.runs_program.set(true);
            self.user_state_live.set(true);
        });
    }

    /// Ends the thread's interruptible waits, and brings it back from its program, until it clears the flag.
    pub fn interrupt(&self) {
        self.attention.fetch_or(INTERRUPTED, Ordering::SeqCst);
        if !self.is_current() {
            self.prod();
        }
    }

    /// Clears the flag. The thread does so before it looks for the cause.
    #[inline]
    pub fn clear_interrupt(&self) {
        self.attention.fetch_and(!INTERRUPTED, Ordering::SeqCst);
    }

    /// Whether the flag is set.
    #[inline(always)]
    pub fn is_interrupted(&self) -> bool {
        self.attention.load(Ordering::Acquire) & INTERRUPTED != 0
    }

    /// Keeps a thread that is in the kernel from going straight back to its program, and leaves its waits alone.
    ///
    /// A thread is recalled when it is new, at each tick, when it has moved to another CPU, when it has lost its CPU
    /// anywhere but in a system call, and by a [`barrier`].
    #[inline]
    pub(crate) fn recall(&self) {
        self.attention.fetch_or(RECALLED, Ordering::Relaxed);
    }

    /// Clears the interrupt and the recall, and says whether it had been recalled.
    #[inline(always)]
    pub fn acknowledge(&self) -> bool {
        let before = self.attention.load(Ordering::Relaxed);
        self.attention.swap(before & STEPPING, Ordering::SeqCst) & RECALLED != 0
    }

    /// Has its program trap after each instruction, or no longer. Only the thread itself calls it.
    pub fn set_stepping(&self, stepping: bool) {
        match stepping {
            true => self.attention.fetch_or(STEPPING, Ordering::Relaxed),
            false => self.attention.fetch_and(!STEPPING, Ordering::Relaxed),
        };
    }

    /// Whether it does.
    pub fn is_stepping(&self) -> bool {
        self.attention.load(Ordering::Relaxed) & STEPPING != 0
    }

    /// Whether that is all that it needs attention for.
    #[inline(always)]
    pub(crate) fn is_only_stepping(&self) -> bool {
        self.attention.load(Ordering::Acquire) == STEPPING
    }

    #[inline(always)]
    pub(crate) fn needs_attention(&self) -> bool {
        self.attention.load(Ordering::Acquire) != 0
    }

    /// Whether it is the running thread.
    pub fn is_current(&self) -> bool {
        core::ptr::eq(self, current())
    }

    /// The number of the CPU where it runs, is queued, or last ran.
    pub fn last_cpu(&self) -> usize {
        self.home().index
    }

    /// The CPU of the running thread.
    #[inline(always)]
    pub(crate) fn cpu(&self) -> &'static Cpu {
        // SAFETY: CPUs are static, and this changes only while the thread does not run.
        unsafe { &*self.cpu.as_ptr().read() }
    }

    /// The CPU of any thread. Whoever moved it there has made its state say so first.
    #[inline(always)]
    pub(crate) fn home(&self) -> &'static Cpu {
        // SAFETY: it is set before the thread can be reached, and CPUs are static.
        unsafe { &*self.cpu.load(Ordering::Acquire) }
    }

    #[inline(always)]
    pub(crate) fn set_cpu(&self, cpu: &'static Cpu) {
        self.cpu.store(core::ptr::from_ref(cpu).cast_mut(), Ordering::Release);
    }

    /// The domain that the running thread is in.
    #[inline(always)]
    pub(crate) fn domain(&self) -> &'static Domain {
        self.serving.get().map_or_else(domain::kernel, |stack| stack.domain)
    }

    /// The stacks of the calls that it is in, from the innermost. It must be the running thread, or not run.
    pub(crate) fn stacks(&self) -> impl Iterator<Item = &'static Stack> {
        core::iter::successors(self.serving.get(), |stack| stack.outer.get())
    }

    /// A bit for each domain that the running thread is in. Its waits in services have this as their mask.
    pub(crate) fn domains(&self) -> u32 {
        self.stacks().fold(domain::kernel().bit(), |bits, stack| bits | stack.domain.bit())
    }

    /// Whether one of those has died, so that it must return.
    pub(crate) fn is_orphan(&self) -> bool {
        self.stacks().any(|stack| stack.domain.is_dead())
    }

    /// Whether a thread that is not running has a stack with this tag in the domain.
    pub(crate) fn has_stack(&self, domain: &Domain, tag: u32) -> bool {
        if domain.is_kernel() {
            return self.stack.as_ref().is_some_and(|stack| stack_tag(stack.top() - 1) == tag);
        }
        self.stacks().any(|stack| core::ptr::eq(stack.domain, domain) && stack.has_tag(tag))
    }

    #[inline(always)]
    pub(crate) fn fpu(&self) -> *mut FpuState {
        (self.fpu.get() as usize).next_multiple_of(align_of::<FpuState>()) as *mut FpuState
    }

    /// Loads an address space, or none, for the running thread.
    ///
    /// # Safety
    /// Interrupts must be masked, and the space must live until the thread loads another.
    #[inline(always)]
    pub(crate) unsafe fn load_space(&self, space: *const AddressSpace) {
        self.loaded_space.set(space);
        // SAFETY: the caller's promise.
        unsafe { AddressSpace::activate(space, self.cpu()) };
    }

    /// Switches from the running thread to another.
    ///
    /// # Safety
    /// Interrupts must be masked, and no other CPU may run or switch to either thread meanwhile.
    #[inline(always)]
    pub(crate) unsafe fn hand_over(&self, next: &Self, cpu: &Cpu) {
        if self.user_state_live.get() {
            self.thread_pointer.set(context::thread_pointer(self.thread_pointer.get()));
        }
        // SAFETY: a thread that runs a program has an FPU state, and the caller has both threads to itself.
        unsafe {
            let (was_on, stays_on) = (self.user_state_live.get(), next.user_state_live.get());
            let used = self.runs_program.get() || next.runs_program.get();
            if used && !was_on {
                context::set_fpu_enabled(true);
            }
            if self.runs_program.get() {
                (*self.fpu()).save();
            }
            if next.runs_program.get() {
                (*next.fpu()).load();
            }
            if stays_on {
                context::set_thread_pointer(next.thread_pointer.get());
            } else if used {
                context::set_fpu_enabled(false);
                context::hide_thread_pointer();
            }
            if self.second_pointer.get() != next.second_pointer.get() {
                context::set_second_pointer(next.second_pointer.get());
            }
            if self.loaded_space.get() != next.loaded_space.get() {
                AddressSpace::activate(next.loaded_space.get(), cpu);
            }
            tessera_hal::cpu::set_thread(core::ptr::from_ref(next) as usize);
            context::switch(self.stack_pointer.as_ptr(), next.stack_pointer.get());
        }
    }
}

extern "C" fn begin() -> ! {
    // SAFETY: the thread has just been switched to.
    unsafe { scheduler::finish_switch() };
    tessera_hal::cpu::enable_interrupts();
    let work = current().work.lock().take();
    if let Some(work) = work {
        work();
    }
    crate::user::set_space(None);
    tessera_hal::cpu::disable_interrupts();
    scheduler::exit()
}
