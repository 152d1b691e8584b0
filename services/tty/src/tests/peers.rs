//! Stands in for the serial line, `proc`, the shim and `fs`.

use super::*;

/// Methods that the service has no reason to call.
macro_rules! unused {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        $(fn $name(&self $(, _: $argument)*) -> Result<unused!(@or_nothing $($result)?)> {
            std::panic!(concat!(stringify!($name), " was called"))
        })*
    };
    (@or_nothing) => { () };
    (@or_nothing $result:ty) => { $result };
}

/// Each process is a group of its own, in the session that its tens name: 10 leads 11 and 12.
#[derive(Default)]
pub struct Peers {
    /// Each session's terminal.
    pub terminals: Mutex<HashMap<Pid, u32>>,
    /// The group or process, and the signal.
    pub signals: Mutex<Vec<(u32, u32)>>,
    pub ignored: Mutex<u64>,
    pub names: Mutex<Vec<u32>>,
    /// Whether the node that is being opened has been removed.
    pub is_unnamed: AtomicBool,
    /// How many handles have been chosen.
    pub handles: AtomicU32,
    /// What was sent on the line, which comes straight back.
    line: Mutex<VecDeque<u8>>,
    line_changed: Condvar,
}

pub const LEADER: Pid = Pid(10);
pub const MEMBER: Pid = Pid(11);
pub const ORPHAN: Pid = Pid(12);
pub const STRANGER: Pid = Pid(20);

impl Serial for Peers {
    fn receive(&self, into: &mut [u8]) -> Result<usize> {
        let mut line = self.line.lock();
        while line.is_empty() {
            line = self.line_changed.wait(line, FOREVER).0;
        }
        Ok(std::io::Read::read(&mut *line, into).unwrap())
    }

    fn send(&self, bytes: &[u8]) -> Result<()> {
        self.line.lock().extend(bytes);
        self.line_changed.notify_all();
        Ok(())
    }

    unused! {}
}

impl Processes for Peers {
    fn job(&self, process: Pid) -> Result<Job> {
        let session = self.session_of_group(process)?;
        let terminal = self.terminals.lock().get(&session).copied().unwrap_or(0);
        Ok(Job { group: process, session, terminal, orphaned: (process == ORPHAN).into() })
    }

    fn session_of_group(&self, group: Pid) -> Result<Pid> {
        Ok(Pid(group.0 / 10 * 10))
    }

    fn set_terminal(&self, session: Pid, terminal: u32, _: Pid) -> Result<()> {
        self.terminals.lock().insert(session, terminal);
        Ok(())
    }

    fn signal_group(&self, group: Pid, signal: u32) -> Result<()> {
        self.signals.lock().push((group.0, signal));
        Ok(())
    }

    fn credentials(&self, _: CredentialId) -> Result<Credentials> {
        Ok(Credentials::ROOT)
    }

    unused! {
        kill(Pid, CredentialId, i32, SignalInfo); may_signal(Pid, CredentialId, Pid, u32) -> Pid; leave_terminal(Pid);
        groups(CredentialId, LeaseMut<'_>) -> usize; limits(CredentialId, Pid) -> [Limit; LIMIT_COUNT];
        children_usage(Pid) -> Usage; addressee(Pid, CredentialId) -> Addressee;
        signal_addressee(Addressee, SignalInfo); hang_up_all();
    }
}

impl Tasks for Peers {
    fn signal(&self, process: Pid, signal: SignalInfo) -> Result<()> {
        self.signal_group(process, signal.signal)
    }

    fn inspect(&self, _: Pid) -> Result<TaskSnapshot> {
        Ok(TaskSnapshot { ignored: *self.ignored.lock(), ..TaskSnapshot::default() })
    }

    unused! {
        start_first(&[u8]); signal_about_child(Pid, SignalInfo, [u64; 2]);
    }
}

impl DeviceNames for Peers {
    fn add_pseudo_terminal(&self, number: u32, _: CredentialId) -> Result<()> {
        self.names.lock().push(number);
        Ok(())
    }

    fn remove_pseudo_terminal(&self, number: u32) -> Result<()> {
        self.names.lock().retain(|&name| name != number);
        Ok(())
    }

    fn check_named(&self, _: Handle) -> Result<()> {
        if self.is_unnamed.load(Relaxed) { Err(EIO) } else { Ok(()) }
    }

    unused! {
        add_device(&[u8], u32, u32); clear_pseudo_terminals(u32);
    }
}
