//! Replacing a process's program, and starting the first process.
//!
//! Everything that can be refused is done first, into an [`Image`], while the caller is still whole.

mod image;
mod script;
mod stack;
mod strings;

pub use stack::AuxiliaryVector;

use crate::dispatch::{Handler, RESTART_ALWAYS};
use crate::files::Files;
use crate::identity::Preferences;
use crate::process::{Departure, FIRST_PROCESS, Member, Process};
use crate::signal::{self, Actions};
use crate::user::UserPtr;
use crate::{Shim, Task, ipc, memory, scheduling};
use image::{Image, Naming, ProgramFile, Setting};
use linux_raw_sys::general::*;
use strings::{NAME, Strings};
use tessera_api::errno::{E2BIG, EINVAL, ENAMETOOLONG, ENOENT};
use tessera_api::{CredentialId, Credentials, Handle, Origin, Pid, USUAL_STACK};
use tessera_core::thread::Thread;
use tessera_core::user::Registers;
use tessera_sdk::fallible::{Text, TryGrow, try_box};
use tessera_sdk::{PAGE_SIZE, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_execve => |task: &mut Task, path: usize, arguments: List, environment: List| {
        execute(task, AT_FDCWD, path, arguments, environment, 0)
    },
    __NR_execveat => execute,
};

/// The addresses of strings, ended by zero. A null list is empty.
type List = UserPtr<usize>;

/// The longest argument or variable, with its zero.
const LONGEST_STRING: usize = 32 * PAGE_SIZE;

fn execute(task: &mut Task, directory: i32, path: usize, arguments: List, environment: List, flags: u32) -> Result<()> {
    let image = task.with_frames(|| prepare(task, directory, path, [arguments, environment], flags))?;
    let (former, traced) = (task.tid, task.end_other_threads()?);
    enter(task, image)?;
    if traced {
        task.report_exec(former);
    }
    Ok(())
}

fn prepare(task: &Task, directory: i32, path: usize, lists: [List; 2], flags: u32) -> Result<Image> {
    let stack_limit = task.limit(RLIMIT_STACK);
    let mut strings = Strings::new(stack_limit)?;
    let copy = |strings: &mut Strings, address: usize, longest: usize| {
        strings.receive(longest, |offset, room| task.memory().read_string(address.wrapping_add(offset), room))
    };
    copy(&mut strings, path, PATH_MAX as usize).map_err(|error| if error == E2BIG { ENAMETOOLONG } else { error })?;
    let path = strings.get(NAME);
    if path.is_empty() && flags & AT_EMPTY_PATH == 0 {
        return Err(ENOENT);
    }
    if flags & !(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) != 0 {
        return Err(EINVAL);
    }
    let (_open, origin) = Files::origin(task, directory);
    let file = ProgramFile::open(task.shim, origin, path, flags)?;

    // An interpreter finds its script by name, which it cannot do through a descriptor that `exec` closes.
    let mut naming = Naming { lasts: true, by_file: false };
    if directory != AT_FDCWD && !path.starts_with(b"/") {
        let mut name = Text::default();
        write!(name, "/dev/fd/{directory}{}", if path.is_empty() { "" } else { "/" })?;
        name.0.try_extend(path)?;
        let lasts = task.files.view().descriptor(directory as u32)?.flags & O_CLOEXEC == 0;
        naming = Naming { lasts, by_file: path.is_empty() };
        strings.replace(NAME, &name.0)?;
    }

    let copy_list = |strings: &mut Strings, list: List| -> Result<()> {
        let mut index = 0;
        while let Some(address @ 1..) = if list.is_null() { None } else { Some(list.add(index).read(task)?) } {
            copy(strings, address, LONGEST_STRING)?;
            index += 1;
        }
        Ok(())
    };
    copy_list(&mut strings, lists[0])?;
    strings.end_arguments()?;
    copy_list(&mut strings, lists[1])?;
    let setting = Setting { origin, stack_limit, preferences: task.preferences };
    let image = Image::load(task.shim, setting, file, strings, naming)?;
    image.check(task).map(|()| image)
}

/// Runs the image. There is no way back, so a failure kills the process.
fn enter(task: &mut Task, image: Image) -> Result<()> {
    image.enter(task).map_err(|_| {
        task.end_process(SIGSEGV);
        RESTART_ALWAYS
    })
}

/// Makes the first process, and starts it in the program at `path`.
pub fn start_first(shim: &'static Shim, path: &[u8]) -> Result<()> {
    let (pid, credential, stack_limit) = (FIRST_PROCESS, CredentialId::ROOT, USUAL_STACK);
    let mut strings = Strings::new(stack_limit)?;
    [path, path].into_iter().try_for_each(|text| strings.push(text))?;
    strings.end_arguments()?;
    [&b"HOME=/"[..], b"TERM=linux"].into_iter().try_for_each(|text| strings.push(text))?;

    let files = Files::first(shim)?;
    let origin = Origin { context: files.context(), at: Handle::WORKING_DIRECTORY, process: pid, credential };
    let setting = Setting { origin, stack_limit, preferences: Preferences::FIRST };
    let file = ProgramFile::open(shim, origin, path, 0)?;
    let image = Image::load(shim, setting, file, strings, Naming { lasts: true, by_file: false })?;
    shim.control.create(Pid(0), 0, Pid(0), image.space.id())?;
    start(shim, files, image).inspect_err(|_| _ = shim.control.abandon(pid))
}

fn start(shim: &'static Shim, files: Files, image: Image) -> Result<()> {
    let (pid, birth) = (FIRST_PROCESS, shim.registry.begin_birth());
    let limits = shim.processes.limits(CredentialId::ROOT, pid)?;
    let thread = Thread::new()?;
    let member = Member::new(thread.clone(), files.view());
    let process =
        Process::new(shim, pid, member, Actions::new()?, image.space.clone(), None, |index| limits[index].soft)?;
    let mut task = Task {
        registers: Registers::new(0, 0),
        shim,
        files,
        credentials: Credentials::ROOT,
        process: process.clone(),
        slot: 0,
        tid: pid,
        thread: thread.clone(),
        space: image.space.id(),
        tables: image.space.tables.clone(),
        signals: signal::Private::default(),
        scheduling: scheduling::Private::default(),
        resume: None,
        departure: Departure::default(),
        memory_policy: memory::Policy::default(),
        semaphore_undo: ipc::Undo::default(),
        preferences: Preferences::FIRST,
        calls: shim.calls,
        has_changed_user: false,
    };
    let work = try_box(move || {
        // After a failure the thread is doomed, which `run` finds at once.
        let _ = enter(&mut task, image);
        task.run();
    })?;
    birth.complete(&process)?;
    Thread::start(&thread, work);
    Ok(())
}
