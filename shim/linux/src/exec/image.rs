//! A program that is loaded and ready to take the place of the one that a thread runs.

use super::strings::{FIRST_ARGUMENT, NAME, Strings};
use super::{script, stack};
use crate::files::PathBuffer;
use crate::identity::Preferences;
use crate::process::{Layout, Space};
use crate::{Shim, Task, arch, futex, scheduling, signal};
use alloc::vec::Vec;
use core::mem::ManuallyDrop;
use linux_raw_sys::auxvec::*;
use linux_raw_sys::general::{MINSIGSTKSZ, RLIMIT_STACK, S_ISGID, S_ISUID, S_IXGRP};
use tessera_api::errno::{E2BIG, ELOOP, ENOENT, ENOEXEC, ENOMEM};
use tessera_api::{Credentials, Executable, Handle, Launch, Origin, Program, Transfer, USUAL_STACK};
use tessera_core::user::{self, Registers};
use tessera_sdk::fallible::{Arc, try_arc, try_to_vec};
use tessera_sdk::{Error, PAGE_SIZE, Result};
use zerocopy::IntoBytes;

/// How many scripts may lead to a program.
const MOST_SCRIPTS: usize = 5;
const PROGRAM_HEADER_SIZE: u64 = 56;

/// A file that is open for running, and is closed when dropped.
pub struct ProgramFile(&'static Shim, Executable);

impl ProgramFile {
    /// Opens it, if the caller may run it.
    pub fn open(shim: &'static Shim, origin: Origin, path: &[u8], flags: u32) -> Result<Self> {
        shim.files.open_executable(origin, path, flags).map(|file| Self(shim, file))
    }

    /// Whether it has a set-id bit or capabilities.
    fn gives_privilege(&self) -> bool {
        self.1.mode & S_ISUID != 0
            || self.1.mode & (S_ISGID | S_IXGRP) == S_ISGID | S_IXGRP
            || self.1.capabilities[0] != 0
    }

    #[cold]
    fn path(&self, origin: Origin) -> Result<Vec<u8>> {
        let mut buffer = PathBuffer::new();
        let path = buffer.fetch(|room| self.0.files.path_of(Origin { at: self.1.handle, ..origin }, room))?;
        try_to_vec(path.strip_suffix(b" (deleted)").unwrap_or(path))
    }

    /// Opens the interpreter that this script names, and puts it and its argument before the other arguments.
    #[cold]
    fn interpreter(&self, origin: Origin, strings: &mut Strings, name_lasts: bool) -> Result<Self> {
        let Origin { process, credential, .. } = origin;
        let mut start = [0; script::LONGEST_LINE];
        self.0.file_stream.read_small(
            Transfer { handle: self.1.handle, flags: 0, process, credential },
            0,
            &mut start,
        )?;
        let (interpreter, argument) = script::parse(&start)?;
        if !name_lasts {
            return Err(ENOENT);
        }
        argument.into_iter().chain([interpreter]).try_for_each(|word| strings.insert_argument(word))?;
        Self::open(self.0, Origin { at: Handle::WORKING_DIRECTORY, ..origin }, interpreter, 0)
    }
}

impl Drop for ProgramFile {
    fn drop(&mut self) {
        // It fails only if `fs` is dead, and then nothing is left to close.
        let _ = self.0.file_stream.close(self.1.handle);
    }
}

/// What a program is loaded under.
#[derive(Clone, Copy)]
pub struct Setting {
    /// Who loads it.
    pub origin: Origin,
    /// The limit on its stack.
    pub stack_limit: u64,
    /// What it would inherit.
    pub preferences: Preferences,
}

/// What the name among the strings is good for.
#[derive(Clone, Copy)]
pub struct Naming {
    /// Whether an interpreter could open it.
    pub lasts: bool,
    /// Whether it is only a descriptor's number, so that the process is better named after the file.
    pub by_file: bool,
}

/// A new address space with a program in it, and the strings on its stack.
pub struct Image {
    /// The space.
    pub space: Arc<Space>,
    program: Program,
    file: ProgramFile,
    strings: Strings,
    random: [u64; 2],
    preferences: Preferences,
    /// The file's path, if the process is named after that.
    path: Option<Vec<u8>>,
}

impl Image {
    /// Loads a program, or the interpreter of a script.
    pub fn load(
        shim: &'static Shim,
        Setting { origin, stack_limit, preferences }: Setting,
        mut file: ProgramFile,
        mut strings: Strings,
        naming: Naming,
    ) -> Result<Self> {
        let mut scripts = 0;
        let (program, preferences) = loop {
            let preferences = if file.gives_privilege() { preferences.for_privileged_program() } else { preferences };
            match shim.memory.load_program(Origin { at: file.1.handle, ..origin }, stack_limit, preferences.personality)
            {
                Err(ENOEXEC) => {}
                loaded => break (loaded?, preferences),
            }
            if scripts == 0 {
                strings.replace(FIRST_ARGUMENT, &try_to_vec(strings.get(NAME))?)?;
            }
            file = file.interpreter(origin, &mut strings, naming.lasts)?;
            scripts += 1;
            if scripts > MOST_SCRIPTS {
                return Err(ELOOP);
            }
        };
        let space = Space::adopt(shim, program.space)?;
        let written = space.tables.write(stack::strings_address(&strings, program.stack_top as usize), strings.bytes());
        written.map_err(|error| if error == Error::NO_MEMORY { ENOMEM } else { E2BIG })?;
        let mut random = [0; 2];
        shim.files.random(random.as_mut_bytes())?;
        let path = naming.by_file.then(|| file.path(origin).ok()).flatten();
        Ok(Self { space, program, file, strings, random, preferences, path })
    }

    /// Asks `proc` whether the thread may run it, in the rare cases in which it may not.
    pub fn check(&self, task: &Task) -> Result<()> {
        let doubtful = task.has_changed_user || self.file.gives_privilege();
        if doubtful { task.shim.control.may_exec(task.tid, self.file.1) } else { Ok(()) }
    }

    /// Makes the calling thread, which is its process's only one, start the program when it next runs.
    pub fn enter(self, task: &mut Task) -> Result<()> {
        let Self { space, program, file, strings, random, preferences, path } = self;
        let (pid, influence) = (task.pid(), task.files.shares_context());
        let name = path.as_deref().unwrap_or(strings.get(NAME)).rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let launch = task.shim.control.exec(task.tid, ManuallyDrop::new(file).1, space.id(), influence, name)?;
        task.depart();
        (task.tid, task.credentials, task.has_changed_user) = (pid, launch.credentials, false);
        (task.preferences, task.scheduling, task.resume) = (preferences, scheduling::Private::default(), None);
        task.process.timers.on_exec(&task.process);

        let (layout, table) =
            stack::table(&strings, program.stack_top as usize, facts(&program, &launch), random, arch::MACHINE)?;
        let stack_pointer = layout.landmarks.stack as usize;
        task.move_to(space, try_arc(layout)?)?;
        task.memory().write(stack_pointer, table.as_bytes())?;
        task.registers = Registers::new(program.start as usize, stack_pointer);
        task.signals = signal::Private::new(program.vdso + task.shim.signal_return);
        user::reset();

        task.files.on_exec()?;
        let view = task.files.view();
        let mut state = task.process.state.lock();
        (state.member(task.slot).files, state.survivor) = (view, None);
        drop(state);
        if launch.secure != 0 && task.limit(RLIMIT_STACK) > USUAL_STACK {
            task.set_own_soft_limit(RLIMIT_STACK, USUAL_STACK)?;
        }
        Ok(())
    }
}

impl Task {
    /// Leaves the old program's space and handlers, and shows the other threads' view of this one what it has become.
    fn move_to(&mut self, space: Arc<Space>, layout: Arc<Layout>) -> Result<()> {
        (self.space, self.tables) = (space.id(), space.tables.clone());
        user::set_space(Some(space.tables.clone()));
        let mut state = self.process.state.lock();
        let member = state.member(self.slot);
        (member.tid, member.credentials, member.futexes) = (self.tid, self.credentials, futex::Holder::default());
        let (old_space, _old_layout) = (state.space.replace(space), state.layout.replace(layout));
        state.past_usage = old_space.as_ref().map_or(state.past_usage, |space| space.usage().and(state.past_usage));
        let unshared = state.actions.unshare().map(|()| state.actions.drop_handlers());
        // Dropping the old space calls `mm`.
        drop(state);
        unshared
    }
}

/// The auxiliary vector, but for the entries that point into the stack.
fn facts(program: &Program, launch: &Launch) -> [(u32, u64); stack::FACT_COUNT] {
    let Credentials { user, group, .. } = launch.credentials;
    let [capabilities, more_capabilities] = user::hardware_capabilities();
    [
        (AT_SYSINFO_EHDR, program.vdso),
        (AT_MINSIGSTKSZ, MINSIGSTKSZ.into()),
        (AT_HWCAP, capabilities),
        (AT_HWCAP2, more_capabilities),
        (AT_PAGESZ, PAGE_SIZE as u64),
        (AT_CLKTCK, crate::time::TICKS_PER_SECOND),
        (AT_PHDR, program.headers),
        (AT_PHENT, PROGRAM_HEADER_SIZE),
        (AT_PHNUM, program.header_count),
        (AT_BASE, program.interpreter_base),
        (AT_FLAGS, 0),
        (AT_ENTRY, program.entry),
        scheduling::FACTS[0],
        scheduling::FACTS[1],
        (AT_UID, user.real.into()),
        (AT_EUID, user.effective.into()),
        (AT_GID, group.real.into()),
        (AT_EGID, group.effective.into()),
        (AT_SECURE, launch.secure),
    ]
}
