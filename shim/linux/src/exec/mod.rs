//! Replacing a process's program, and starting the first process.
//!
//! Everything that can be refused is done first, into an [`Image`], while the caller is still whole.

mod image;
mod script;
mod stack;
mod strings;

use crate::dispatch::{Handler, RESTART_ALWAYS};
use crate::files::Files;
use crate::process::{Departure, FIRST_PROCESS, Member, Process};
use crate::signal::{self, Actions, Info};
use crate::user::UserPtr;
use crate::{Shim, Task, scheduling};
use image::{Image, ProgramFile};
use linux_raw_sys::general::*;
use strings::{NAME, Strings};
use tessera_api::errno::{E2BIG, EINVAL, ENAMETOOLONG, ENOENT};
use tessera_api::{CredentialId, Credentials, Handle, Origin, Pid};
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
    let image = prepare(task, directory, path, [arguments, environment], flags)?;
    task.end_other_threads()?;
    enter(task, image)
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
    let mut name_lasts = true;
    if directory != AT_FDCWD && !path.starts_with(b"/") {
        let mut name = Text::default();
        write!(name, "/dev/fd/{directory}{}", if path.is_empty() { "" } else { "/" })?;
        name.0.try_extend(path)?;
        strings.replace(NAME, &name.0)?;
        name_lasts = task.files.view().descriptor(directory as u32)?.flags & O_CLOEXEC == 0;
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
    Image::load(task.shim, origin, file, strings, stack_limit, name_lasts)
}

/// Runs the image. There is no way back, so a failure kills the process.
fn enter(task: &mut Task, image: Image) -> Result<()> {
    image.enter(task).map_err(|_| {
        task.process.state.lock().actions.drop_handlers();
        task.force(&Info::at(SIGSEGV, SI_KERNEL, 0));
        RESTART_ALWAYS
    })
}

/// Makes the first process, and starts it in the program at `path`.
pub fn start_first(shim: &'static Shim, path: &[u8]) -> Result<()> {
    let pid = shim.processes.create(Pid(0), CredentialId::ROOT, 0)?;
    start(shim, path).inspect_err(|_| _ = shim.processes.abandon(pid))
}

fn start(shim: &'static Shim, path: &[u8]) -> Result<()> {
    let (pid, credential) = (FIRST_PROCESS, CredentialId::ROOT);
    let birth = shim.registry.begin_birth();
    let limits = shim.processes.limits(credential, pid)?;
    let stack_limit = limits[RLIMIT_STACK as usize].soft;
    let mut strings = Strings::new(stack_limit)?;
    [path, path].into_iter().try_for_each(|text| strings.push(text))?;
    strings.end_arguments()?;
    [&b"HOME=/"[..], b"TERM=linux"].into_iter().try_for_each(|text| strings.push(text))?;

    let files = Files::first(shim)?;
    let origin = Origin { context: files.context(), at: Handle::WORKING_DIRECTORY, process: pid, credential };
    let image = Image::load(shim, origin, ProgramFile::open(shim, origin, path, 0)?, strings, stack_limit, true)?;
    let thread = Thread::new()?;
    let member = Member::new(thread.clone(), files.view());
    let process = Process::new(shim, pid, member, Actions::new()?, image.space.clone(), |index| limits[index].soft)?;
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
        name: None,
        no_new_privileges: false,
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
