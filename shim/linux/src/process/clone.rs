//! Making processes and threads.

use super::{Departure, Member, Process, Space, pidfd};
use crate::dispatch::{Handler, RESTART_ALWAYS};
use crate::files::{Files, check_range};
use crate::signal::SIGNAL_COUNT;
use crate::user::UserPtr;
use crate::{Task, arch, ipc, scheduling};
use alloc::boxed::Box;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use linux_raw_sys::general::*;
use linux_raw_sys::ptrace::PTRACE_EVENT_VFORK_DONE;
use tessera_api::Pid;
use tessera_api::errno::{E2BIG, EINVAL, EPERM, ESRCH};
use tessera_core::thread::Thread;
use tessera_core::user;
use tessera_core::wait::{self, Key};
use tessera_sdk::fallible::{Arc, try_arc, try_box};
use tessera_sdk::time::FOREVER;
use tessera_sdk::{Error, PAGE_SIZE, Result};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

/// The calls. `clone` itself is in `arch`, since the order of its arguments differs.
pub const CALLS: &[(u32, Handler)] = calls! {
    // Lacks: namespaces and control groups.
    __NR_clone3 => clone3,
};

/// A flag about block queues, which do not exist to be shared; and one that Linux ignores.
const WITHOUT_EFFECT: u32 = CLONE_IO | CLONE_DETACHED;
const TRACING: u32 = CLONE_PTRACE | CLONE_UNTRACED;
const SHARING: u32 = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_PARENT | CLONE_SYSVSEM;
const POINTERS: u32 = CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | CLONE_PIDFD;
const SUPPORTED: u64 =
    (CSIGNAL | CLONE_VFORK | SHARING | POINTERS | TRACING | WITHOUT_EFFECT) as u64 | CLONE_CLEAR_SIGHAND;

/// What a call of the `clone` family asks for.
#[derive(Default)]
pub struct CloneRequest {
    /// `CLONE_*`, and the signal that the parent gets at the end.
    pub flags: u64,
    /// The child's stack pointer, or zero for the parent's.
    pub stack: usize,
    /// Where the parent wants the child's number.
    pub parent_tid: usize,
    /// Where the child wants it, or wants a zero when it ends.
    pub child_tid: usize,
    /// The child's thread pointer.
    pub thread_pointer: usize,
}

impl CloneRequest {
    fn has(&self, flags: u32) -> bool {
        self.flags & u64::from(flags) != 0
    }

    fn pointer_if(&self, flag: u32, address: usize) -> UserPtr<u32> {
        if self.has(flag) { UserPtr::new(address) } else { UserPtr::NULL }
    }

    fn check(&self, extras: Extras) -> Result<()> {
        let clashes =
            self.has(CLONE_DETACHED) || self.has(CLONE_PARENT_SETTID) && extras.pidfd.address() == self.parent_tid;
        if self.flags & !SUPPORTED != 0
            || self.has(CLONE_THREAD) && !self.has(CLONE_SIGHAND)
            || self.has(CLONE_SIGHAND) && (!self.has(CLONE_VM) || self.flags & CLONE_CLEAR_SIGHAND != 0)
            || self.has(CLONE_PIDFD) && clashes
        {
            return Err(EINVAL);
        }
        if self.has(CLONE_SETTLS) && !arch::is_thread_pointer(self.thread_pointer) { Err(EPERM) } else { Ok(()) }
    }
}

/// What only `clone3` has arguments of its own for.
#[derive(Clone, Copy)]
struct Extras {
    /// Where the parent wants a pidfd.
    pidfd: UserPtr<u32>,
    /// The number that the child must have, or zero.
    chosen: Pid,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct CloneArguments {
    flags: u64,
    pid_descriptor: usize,
    child_tid: usize,
    parent_tid: usize,
    exit_signal: u64,
    stack: usize,
    stack_size: usize,
    thread_pointer: usize,
    chosen_tids: usize,
    chosen_count: usize,
    control_group: u64,
}

same_layout!(CloneArguments, clone_args, exit_signal: exit_signal, thread_pointer: tls, chosen_tids: set_tid);

fn clone3(task: &mut Task, from: UserPtr<u8>, size: usize) -> Result<Pid> {
    if size > PAGE_SIZE {
        return Err(E2BIG);
    }
    if size < CLONE_ARGS_SIZE_VER0 as usize {
        return Err(EINVAL);
    }
    let known = size.min(size_of::<CloneArguments>());
    (known..size).try_for_each(|offset| if from.add(offset).read(task)? == 0 { Ok(()) } else { Err(E2BIG) })?;
    let mut arguments = CloneArguments::new_zeroed();
    from.read_slice(task, &mut arguments.as_mut_bytes()[..known])?;
    let CloneArguments { flags, child_tid, parent_tid, exit_signal, stack, stack_size, thread_pointer, .. } = arguments;
    if flags & u64::from(CSIGNAL | CLONE_DETACHED) != 0
        || exit_signal > SIGNAL_COUNT.into()
        || exit_signal != 0 && flags & u64::from(CLONE_THREAD | CLONE_PARENT) != 0
        || (stack == 0) != (stack_size == 0)
        || (arguments.chosen_tids == 0) != (arguments.chosen_count == 0)
        // There is one namespace to choose a number in.
        || arguments.chosen_count > 1
        || check_range(stack, stack_size).is_err()
    {
        return Err(EINVAL);
    }
    let chosen = match UserPtr::<i32>::new(arguments.chosen_tids).read_optional(task)? {
        Some(..=0) => return Err(EINVAL),
        chosen => Pid(chosen.unwrap_or(0) as u32),
    };
    let request =
        CloneRequest { flags: flags | exit_signal, stack: stack + stack_size, parent_tid, child_tid, thread_pointer };
    spawn(task, &request, Extras { pidfd: UserPtr::new(arguments.pid_descriptor), chosen })
}

type Work = Box<dyn FnOnce() + Send>;

/// What a child is made of, whether it is a thread or a process.
struct Parts<'a> {
    request: &'a CloneRequest,
    extras: Extras,
    thread: Arc<Thread>,
    files: Files,
    semaphore_undo: ipc::Undo,
    vfork: Option<Arc<AtomicBool>>,
}

/// Makes a process or a thread, and starts it.
pub fn clone(task: &mut Task, request: &CloneRequest) -> Result<Pid> {
    spawn(task, request, Extras { pidfd: UserPtr::new(request.parent_tid), chosen: Pid(0) })
}

fn spawn(task: &mut Task, request: &CloneRequest, extras: Extras) -> Result<Pid> {
    request.check(extras)?;
    let thread = task.with_frames(Thread::new)?;
    thread.inherit_user_state(request.has(CLONE_SETTLS).then_some(request.thread_pointer));
    let vfork = request.has(CLONE_VFORK).then(|| try_arc(AtomicBool::new(false))).transpose()?;
    let files = task.files.for_clone(request.flags)?;
    let semaphore_undo = task.semaphore_undo.for_clone(task.shim, request.flags)?;
    let parts = Parts { request, extras, thread: thread.clone(), files, semaphore_undo, vfork: vfork.clone() };
    let (tid, work) = if request.has(CLONE_THREAD) { make_thread(task, parts) } else { make_process(task, parts) }?;
    // Linux too ignores a bad pointer here: the child exists by now.
    let _ = request.pointer_if(CLONE_PARENT_SETTID, request.parent_tid).write_optional(task, &tid.0);
    let traced = task.process.state.lock().traced > 0;
    let event = traced.then(|| task.trace_child(tid, request.flags)).flatten();
    Thread::start(&thread, work);
    let call = arch::call_number(&task.registers);
    if let Some(event) = event {
        task.report_event(event, call, tid.0.into());
    }
    if let Some(released) = vfork {
        await_release(task, &released);
        if traced {
            task.report_event(PTRACE_EVENT_VFORK_DONE, call, tid.0.into());
        }
    }
    Ok(tid)
}

/// Finishes a child that has its number. If that fails, the pidfd that the parent may have asked for is taken back.
#[inline(always)]
fn with_pidfd(
    task: &mut Task,
    tid: Pid,
    parts: Parts<'_>,
    finish: impl FnOnce(&Task, Parts<'_>) -> Result<Work>,
) -> Result<Work> {
    let flags = if parts.request.has(CLONE_THREAD) { pidfd::THREAD } else { 0 };
    let number = parts.request.has(CLONE_PIDFD).then(|| pidfd::open(task, tid, flags)).transpose()?;
    let told = number.map_or(Ok(()), |number| parts.extras.pidfd.write(task, &(number as u32)));
    told.and_then(|()| finish(task, parts))
        .inspect_err(|_| number.into_iter().for_each(|number| Files::withdraw(task, number)))
}

fn make_thread(task: &mut Task, parts: Parts<'_>) -> Result<(Pid, Work)> {
    let (shim, request) = (task.shim, parts.request);
    let tid = shim.control.create(task.tid, request.flags, parts.extras.chosen, task.space)?;
    let made = with_pidfd(task, tid, parts, |task, parts| {
        let slot = join(task, Member { tid, ..Member::new(parts.thread.clone(), parts.files.view()) })?;
        let mut child = parts.task(task, task.process.clone());
        (child.slot, child.tid) = (slot, tid);
        work(child, request).inspect_err(|_| drop(task.process.leave(shim, slot, 0)))
    });
    made.map(|work| (tid, work)).inspect_err(|_| _ = shim.control.end_thread(tid, 0))
}

/// Adds a member, unless an exit or an `exec` has already called on all that there are.
fn join(task: &Task, member: Member) -> Result<u32> {
    let mut state = task.process.state.lock();
    if state.dooms(task.slot) {
        return Err(RESTART_ALWAYS);
    }
    let member = inherit(member, state.member(task.slot));
    let slot = state.members.try_insert(member)?;
    state.member_count += 1;
    Ok(slot)
}

fn make_process(task: &mut Task, parts: Parts<'_>) -> Result<(Pid, Work)> {
    let (shim, request) = (task.shim, parts.request);
    let member = Member::new(parts.thread.clone(), parts.files.view());
    let mut state = task.process.state.lock();
    let actions = if request.has(CLONE_SIGHAND) { state.actions.share() } else { state.actions.copy() };
    let (member, space, layout) = (inherit(member, state.member(task.slot)), state.space.clone(), state.layout.clone());
    drop(state);
    let (mut actions, mut space) = (actions?, space.ok_or(ESRCH)?);
    if request.flags & CLONE_CLEAR_SIGHAND != 0 {
        actions.drop_handlers();
    }
    if !request.has(CLONE_VM) {
        let barriers = space.barriers.load(Relaxed);
        space = Space::adopt(shim, task.with_frames(|| shim.memory.fork(task.space))?)?;
        space.barriers.store(barriers, Relaxed);
    }
    let birth = shim.registry.begin_birth();
    let pid = shim.control.create(task.tid, request.flags, parts.extras.chosen, space.id())?;
    let made = with_pidfd(task, pid, parts, |task, parts| {
        // A signal that ends or stops the parent's group came too early to find the child. Other signals do not start
        // the call again, or a fast timer could keep it from ever finishing.
        if task.thread.is_interrupted() && task.process.state.lock().halts(task.slot) {
            return Err(RESTART_ALWAYS);
        }
        let (id, tables) = (space.id(), space.tables.clone());
        let process = Process::new(shim, pid, member, actions, space, layout, |resource| task.limit(resource as u32))?;
        let mut child = parts.task(task, process.clone());
        (child.slot, child.tid, child.space, child.tables) = (0, pid, id, tables);
        let work = work(child, request)?;
        birth.complete(&process).map(|()| work)
    });
    made.map(|work| (pid, work)).inspect_err(|_| _ = shim.control.abandon(pid))
}

fn inherit(mut child: Member, parent: &Member) -> Member {
    (child.blocked, child.credentials) = (parent.blocked, parent.credentials);
    scheduling::inherit(&mut child, parent);
    child
}

impl Parts<'_> {
    /// The child, still with its parent's numbers and address space.
    fn task(self, parent: &Task, process: Arc<Process>) -> Task {
        let request = self.request;
        let mut registers = parent.registers.clone();
        arch::set_result(&mut registers, 0);
        if request.stack != 0 {
            arch::set_stack_pointer(&mut registers, request.stack);
        }
        let clear_tid = request.pointer_if(CLONE_CHILD_CLEARTID, request.child_tid);
        Task {
            registers,
            files: self.files,
            semaphore_undo: self.semaphore_undo,
            process,
            thread: self.thread,
            tables: parent.tables.clone(),
            signals: parent.signals.for_child(!request.has(CLONE_VM) || request.has(CLONE_VFORK)),
            scheduling: parent.scheduling.for_child(request.has(CLONE_VM)),
            resume: None,
            departure: Departure { clear_tid, vfork: self.vfork, ..Departure::default() },
            preferences: parent.preferences.for_child(),
            calls: parent.shim.calls,
            has_changed_user: false,
            ..*parent
        }
    }
}

fn work(child: Task, request: &CloneRequest) -> Result<Work> {
    let set_tid = request.pointer_if(CLONE_CHILD_SETTID, request.child_tid);
    Ok(try_box(move || {
        user::set_space(Some(child.tables.clone()));
        // As for the parent's pointer, a bad one is ignored.
        let _ = set_tid.write_optional(&child, &child.tid.0);
        child.run();
    })?)
}

/// Waits until the child of a `vfork` is done with this thread's stack, or until this thread is doomed.
fn await_release(task: &Task, released: &AtomicBool) {
    let mut interrupted = false;
    loop {
        match wait::wait(Key::of(released), wait::ANY, || Ok(!released.load(Acquire)), FOREVER, true) {
            Err(Error::INTERRUPTED) => {
                interrupted = true;
                task.thread.clear_interrupt();
                if task.process.state.lock().dooms(task.slot) {
                    break;
                }
            }
            _ if released.load(Acquire) => break,
            _ => {}
        }
    }
    if interrupted {
        task.thread.interrupt();
    }
}
