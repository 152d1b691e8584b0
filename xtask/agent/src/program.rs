//! Starting the user's program, in its own session, on pipes or a pseudo-terminal.

use core::convert::Infallible;

use tessera_linux::Errno;
use tessera_linux::constants::{SIGCHLD, SIGPIPE};
use tessera_linux::file::File;
use tessera_linux::process::{self, Pid};
use tessera_linux::signal::{self, SignalSet};
use tessera_linux::terminal::{self, PseudoTerminal};
use tessera_wire::{Request, Settings};

use crate::failure::{Result, TryingTo};

/// What the agent blocks while it waits. A write to a closed pipe is to fail, and do nothing more.
pub const BLOCKED_WHILE_WAITING: SignalSet = SignalSet::EMPTY.with(SIGPIPE);

/// The running program, and the agent's ends of its streams, none of which blocks.
pub struct Program {
    /// The program's id, which is also that of its process group.
    pub id: Pid,
    /// Where its input goes, until that ends.
    pub input: Option<File>,
    /// Where its output comes from, by `Stream`, until that ends.
    pub outputs: [Option<File>; 3],
    /// The program's end of the pseudo-terminal. Holding it keeps the other end from hanging up between users.
    pub terminal: Option<File>,
}

impl Program {
    /// Starts the program. The inner error is the kernel's reason for refusing it.
    pub fn start(request: &Request<'_>) -> Result<tessera_linux::Result<Self>> {
        // `SIGCHLD` is let in only during a wait, so none can slip between a check for children and that wait.
        signal::block_only(BLOCKED_WHILE_WAITING.with(SIGCHLD))
            .and_then(|()| signal::interrupt_on(SIGCHLD))
            .trying_to("set up signals")?;
        let settings = &request.settings;
        let (master, terminal) = open_terminal(settings).trying_to("create a pseudo-terminal")?.unzip();
        let connect = |number: usize| {
            let shared = master.as_ref().zip(terminal.as_ref()).filter(|_| settings.on_terminal[number]);
            connect(number == 0, shared).trying_to("create the program's streams")
        };
        let [(mut input, stdin), (output, stdout), (error, stderr)] = [connect(0)?, connect(1)?, connect(2)?];
        input.take_if(|_| settings.no_input);

        // `execve` closes this pipe, so it ends empty unless the child reports an error.
        let (verdict, report) = File::pipe().trying_to("create a pipe")?;
        let Some(id) = process::fork().trying_to("fork")? else {
            let Err(refusal) = become_program(request, [&stdin, &stdout, &stderr], terminal.as_ref());
            let _ = report.write_all(&refusal.0.to_ne_bytes());
            process::exit(1);
        };
        drop(report);
        let mut refusal = [0; 2];
        Ok(match verdict.read(&mut refusal).trying_to("learn whether the program started")? {
            0 => Ok(Self { id, input, outputs: [output, error, master], terminal }),
            _ => Err(Errno(u16::from_ne_bytes(refusal))),
        })
    }
}

/// The master and slave ends of a pseudo-terminal, if any stream needs one.
fn open_terminal(settings: &Settings) -> tessera_linux::Result<Option<(File, File)>> {
    if !settings.on_terminal.contains(&true) {
        return Ok(None);
    }
    let PseudoTerminal { master, slave } = PseudoTerminal::open()?;
    master.set_nonblocking()?;
    terminal::resize(&slave, settings.window.rows, settings.window.columns)?;
    Ok(Some((master, slave)))
}

/// The agent's end and the program's end of one standard stream.
fn connect(is_input: bool, terminal: Option<(&File, &File)>) -> tessera_linux::Result<(Option<File>, File)> {
    if let Some((master, slave)) = terminal {
        // All that is written to the terminal is one stream, read from the master itself.
        return Ok((is_input.then(|| master.duplicate()).transpose()?, slave.duplicate()?));
    }
    let (reader, writer) = File::pipe()?;
    let (ours, theirs) = if is_input { (writer, reader) } else { (reader, writer) };
    ours.set_nonblocking()?;
    Ok((Some(ours), theirs))
}

fn become_program(
    request: &Request<'_>,
    streams: [&File; 3],
    terminal: Option<&File>,
) -> tessera_linux::Result<Infallible> {
    process::start_session()?;
    terminal.map(terminal::take_control).transpose()?;
    File::install_standard_streams(streams)?;
    signal::block_only(SignalSet::EMPTY)?;
    process::execute(request.path(), request.arguments(), request.environment())
}
