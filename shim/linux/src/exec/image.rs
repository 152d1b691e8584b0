//! A program that is loaded and ready to take the place of the one that a thread runs.

use super::strings::{FIRST_ARGUMENT, NAME, Strings};
use super::{script, stack};
use crate::process::Space;
use crate::{Shim, Task, arch, futex, scheduling, signal};
use core::mem::ManuallyDrop;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::auxvec::*;
use linux_raw_sys::general::{MINSIGSTKSZ, S_ISGID, S_ISUID};
use tessera_api::errno::{E2BIG, ELOOP, ENOENT, ENOEXEC, ENOMEM};
use tessera_api::{Credentials, Executable, Handle, Origin, Program, Transfer};
use tessera_core::user::{self, Registers};
use tessera_sdk::fallible::{Arc, try_to_vec};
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

/// A new address space with a program in it, and the strings on its stack.
pub struct Image {
    /// The space.
    pub space: Arc<Space>,
    program: Program,
    file: ProgramFile,
    strings: Strings,
    random: [u64; 2],
}

impl Image {
    /// Loads a program, or the interpreter of a script. `name_lasts` says that an interpreter could open the name.
    pub fn load(
        shim: &'static Shim,
        origin: Origin,
        mut file: ProgramFile,
        mut strings: Strings,
        stack_limit: u64,
        name_lasts: bool,
    ) -> Result<Self> {
        let mut scripts = 0;
        let program = loop {
            match shim.memory.load(Origin { at: file.1.handle, ..origin }, stack_limit) {
                Err(ENOEXEC) => {}
                loaded => break loaded?,
            }
            if scripts == 0 {
                strings.replace(FIRST_ARGUMENT, &try_to_vec(strings.get(NAME))?)?;
            }
            file = file.interpreter(origin, &mut strings, name_lasts)?;
            scripts += 1;
            if scripts > MOST_SCRIPTS {
                return Err(ELOOP);
            }
        };
        let base = stack::strings_address(&strings, program.stack_top as usize);
        let space = Space::adopt(shim, program.space, strings.landmarks(base))?;
        let written = space.tables.write(base, strings.bytes());
        written.map_err(|error| if error == Error::NO_MEMORY { ENOMEM } else { E2BIG })?;
        let mut random = [0; 2];
        shim.files.random(random.as_mut_bytes())?;
        Ok(Self { space, program, file, strings, random })
    }

    /// Makes the calling thread, which is its process's only one, start the program when it next runs.
    pub fn enter(self, task: &mut Task) -> Result<()> {
        let Self { space, program, file, strings, random } = self;
        let (shim, pid) = (task.shim, task.pid());
        let mut executable = ManuallyDrop::new(file).1;
        if task.no_new_privileges {
            executable.mode &= !(S_ISUID | S_ISGID);
        }
        let name = strings.get(NAME).rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        task.credentials = shim.processes.exec(pid, task.credential(), executable, name)?;
        task.depart();
        task.scheduling = scheduling::Private::default();
        task.process.timers.on_exec(&task.process);
        if task.tid != pid {
            shim.processes.end_thread(core::mem::replace(&mut task.tid, pid))?;
        }

        (task.space, task.tables) = (space.id(), space.tables.clone());
        user::set_space(Some(space.tables.clone()));
        let mut state = task.process.state.lock();
        let old_space = state.space.replace(space);
        state.actions.drop_handlers();
        let member = state.member(task.slot);
        (member.tid, member.credentials, member.futexes) = (pid, task.credentials, futex::Holder::default());
        drop(state);
        let faults = old_space.map_or(0, Space::release);
        task.files.on_exec()?;
        let mut view = task.files.view();
        let mut state = task.process.state.lock();
        state.past_usage.faults += faults;
        state.member(task.slot).user = task.credentials.user.real;
        core::mem::swap(&mut state.member(task.slot).files, &mut view);
        drop(state);

        let facts = facts(&program, &task.credentials);
        let (stack_pointer, table) = stack::table(&strings, program.stack_top as usize, &facts, random, arch::MACHINE)?;
        task.memory().write(stack_pointer, table.as_bytes())?;
        task.registers = Registers::new(program.start as usize, stack_pointer);
        task.signals = signal::Private::new(program.vdso + shim.signal_return);
        (task.resume, task.name) = (None, None);
        task.process.populates.store(false, Relaxed);
        user::reset();
        Ok(())
    }
}

/// The auxiliary vector, but for the entries that point into the stack.
fn facts(program: &Program, Credentials { user, group, .. }: &Credentials) -> [(u32, u64); 19] {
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
        (AT_SECURE, (user.real != user.effective || group.real != group.effective).into()),
    ]
}
