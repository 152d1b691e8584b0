//! `tessera run`: boots a kernel with a root made for the occasion, and runs one program in it.

mod agent;
mod archive;
mod backtrace;
mod cpio;
pub mod debian;
mod debugger;
mod emulator;
mod flamegraph;
mod input;
mod kernel;
mod machine;
mod memory;
mod options;
mod program;
mod pumps;
mod root;
mod session;
mod terminal;
mod tree;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufWriter};
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use rustix::fs::MemfdFlags;
use tessera_wire::Settings;

use self::kernel::Kernel;
pub use self::machine::INSTRUCTION_SHIFT;
use self::machine::Machine;
pub use self::options::Options;
use self::session::Outcome;
use self::terminal::Streams;
use self::tree::Tree;
use crate::setup;

// The statuses of `timeout` and of the shell.
const TIMED_OUT: u8 = 124;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;
const KILLED_BY_SIGNAL: u8 = 128;

/// Runs the program, and returns the command's exit status.
pub fn run(options: &Options) -> Result<u8> {
    let machine = options.machine()?;
    if let Some(program) = Kernel::check(&machine, options)? {
        options.require_native(&program)?;
        return boot(&machine, options, root::with_additions(Tree::new(), options)?, program.as_ref(), |_, _| Ok(()));
    }
    let arguments = if options.command.is_empty() { vec![OsString::from("sh")] } else { options.command.clone() };
    let [agent, svc] = agent::build(machine.arch)?;
    let mut tree = root::populate(machine.arch, &svc, options)?;
    let Some(path) = program::locate(&mut tree, &arguments[0], machine.arch)? else {
        eprintln!("tessera: {}: no such program, in the guest or on the host", arguments[0].display());
        return Ok(NOT_FOUND);
    };
    boot(&machine, options, tree, &arguments[0], |tree, Streams { on_terminal, no_input }| {
        let (keep_tmp, sample) = (tree.has_files_in("/tmp"), options.flamegraph.is_some());
        let settings = Settings { on_terminal, no_input, window: terminal::window_size(), keep_tmp, sample };
        root::add_agent(tree, &agent, settings, &path, &arguments)
    })
}

/// Runs the program called `name`. `finish` completes the root once nothing is left to build.
fn boot(
    machine: &Machine,
    options: &Options,
    mut tree: Tree,
    name: &OsStr,
    finish: impl FnOnce(&mut Tree, Streams) -> Result<()>,
) -> Result<u8> {
    let mebibytes = memory::choose(options.mem, tree.footprint()?, options.linux)?;
    let kernel = Kernel::prepare(machine, options)?;
    let mut qemu = setup::qemu::command(machine.arch)?;
    if options.prepare_only {
        return Ok(0);
    }

    let streams = Streams::inspect(options.terminal());
    finish(&mut tree, streams)?;
    let initrd = write_initrd(&kernel, &tree)?;

    machine.describe(mebibytes, &mut qemu);
    qemu.arg("-kernel").arg(&kernel.image);
    qemu.args(["-initrd", &format!("/proc/self/fd/{}", initrd.as_raw_fd())]);
    qemu.args(["-append", &kernel.arguments.join(" ")]);
    let _debugger = options.gdb.then(|| debugger::prepare(&mut qemu, &kernel.symbols)).transpose()?;

    let outcome = session::run(qemu, streams, kernel.symbols.clone(), options.timeout)?;
    match (&options.flamegraph, &outcome) {
        (Some(path), Outcome::Exited(_, samples)) => {
            flamegraph::write(path, samples, kernel.symbols, &options.command)?
        }
        (Some(path), _) => {
            eprintln!("tessera: {} is not written, since the program did not run to its end", path.display())
        }
        (None, _) => {}
    }
    Ok(match outcome {
        Outcome::Exited(status, _) => status,
        Outcome::Interrupted(signal) => KILLED_BY_SIGNAL + signal as u8,
        Outcome::TimedOut => {
            eprintln!("tessera: timed out");
            TIMED_OUT
        }
        Outcome::Refused(error) => {
            eprintln!("tessera: cannot run {}: {error}", name.display());
            if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_EXECUTE }
        }
    })
}

/// The initial RAM disk, as a file with no name that QEMU inherits: runs cannot collide, and leave nothing behind.
fn write_initrd(kernel: &Kernel, tree: &Tree) -> Result<File> {
    let mut initrd = File::from(rustix::fs::memfd_create("initrd", MemfdFlags::empty())?);
    if let Some(path) = &kernel.boot_image {
        io::copy(&mut File::open(path).with_context(|| format!("cannot read {}", path.display()))?, &mut initrd)?;
    }
    tree.write(BufWriter::with_capacity(1 << 16, &initrd))?;
    Ok(initrd)
}
