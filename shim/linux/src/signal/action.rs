//! What a process has asked each signal to do.

use super::{SIGNAL_COUNT, SignalSet};
use alloc::boxed::Box;
use linux_raw_sys::general::*;
use tessera_core::sync::SpinLock;
use tessera_sdk::fallible::{Arc, try_arc, try_to_vec};
use tessera_sdk::{Error, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const DEFAULT: u64 = 0;
const IGNORE: u64 = 1;
const KNOWN_FLAGS: u32 = SA_NOCLDSTOP
    | SA_NOCLDWAIT
    | SA_SIGINFO
    | SA_ONSTACK
    | SA_RESTART
    | SA_NODEFER
    | SA_RESETHAND
    | SA_RESTORER
    | SA_EXPOSE_TAGBITS;

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Action {
    /// The handler's address, or `SIG_DFL` or `SIG_IGN`.
    pub handler: u64,
    flags: u64,
    /// Where the handler returns to, with `SA_RESTORER`.
    pub restorer: u64,
    /// What else is blocked while the handler runs.
    pub mask: SignalSet,
}

same_layout!(Action, kernel_sigaction, flags: sa_flags, restorer: sa_restorer, mask: sa_mask);

/// What delivering a signal does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Nothing.
    Nothing,
    /// Runs a handler.
    Handle,
    /// Stops the process.
    Stop,
    /// Ends the process.
    Kill,
}

impl Action {
    const DEFAULT: Self = Self { handler: DEFAULT, flags: 0, restorer: 0, mask: SignalSet::EMPTY };

    /// Without unknown flags, by which programs probe for them, and without signals that cannot be blocked.
    #[inline(always)]
    pub fn cleaned(self) -> Self {
        Self { flags: self.flags & u64::from(KNOWN_FLAGS), mask: self.mask & !SignalSet::UNSTOPPABLE, ..self }
    }

    /// Whether it has an `SA_*` flag.
    #[inline(always)]
    pub fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    /// Whether it is `SIG_IGN`.
    pub fn is_ignore(&self) -> bool {
        self.handler == IGNORE
    }

    /// What the signal does. A `protected` process gets only the signals that it handles.
    #[inline(always)]
    pub fn effect(&self, signal: u32, protected: bool) -> Effect {
        match self.handler {
            DEFAULT if protected || SignalSet::HARMLESS.contains(signal) => Effect::Nothing,
            DEFAULT if SignalSet::STOPPING.contains(signal) => Effect::Stop,
            DEFAULT => Effect::Kill,
            IGNORE => Effect::Nothing,
            _ => Effect::Handle,
        }
    }
}

type Table = [Action; SIGNAL_COUNT as usize];

/// An action for every signal.
pub struct Actions(Storage);

enum Storage {
    /// The lock of the process guards it.
    Own(Box<Table>),
    /// Other processes use it too. Nothing is taken under its lock.
    Shared(Arc<SpinLock<Table>>),
}

#[inline(always)]
fn index(signal: u32) -> usize {
    (signal.wrapping_sub(1) % SIGNAL_COUNT) as usize
}

impl Actions {
    /// The defaults.
    pub fn new() -> Result<Self> {
        Self::from_slice(&const { [Action::DEFAULT; SIGNAL_COUNT as usize] })
    }

    fn from_slice(actions: &[Action]) -> Result<Self> {
        try_to_vec(actions)?.try_into().map(|table| Self(Storage::Own(table))).map_err(|_| Error::INVALID)
    }

    #[inline(always)]
    fn read<T>(&self, look: impl FnOnce(&Table) -> T) -> T {
        match &self.0 {
            Storage::Own(table) => look(table),
            Storage::Shared(table) => with_shared(table, |table| look(table)),
        }
    }

    #[inline(always)]
    fn change<T>(&mut self, change: impl FnOnce(&mut Table) -> T) -> T {
        match &mut self.0 {
            Storage::Own(table) => change(table),
            Storage::Shared(table) => with_shared(table, change),
        }
    }

    /// A copy.
    pub fn copy(&self) -> Result<Self> {
        self.read(|table| Self::from_slice(table))
    }

    /// The same table, for another process.
    pub fn share(&mut self) -> Result<Self> {
        let shared = match &self.0 {
            Storage::Own(table) => try_arc(SpinLock::new(**table))?,
            Storage::Shared(table) => table.clone(),
        };
        self.0 = Storage::Shared(shared.clone());
        Ok(Self(Storage::Shared(shared)))
    }

    /// Whether another process uses the same table.
    pub fn is_shared(&self) -> bool {
        matches!(&self.0, Storage::Shared(table) if !table.is_unique())
    }

    /// Takes a copy in its place, if so.
    pub fn unshare(&mut self) -> Result<()> {
        if self.is_shared() {
            *self = self.copy()?;
        }
        Ok(())
    }

    /// A number that is the same only for those who share a table.
    pub fn identity(&self) -> usize {
        self.read(|table| table.as_ptr().addr())
    }

    /// The action for a valid signal.
    #[inline(always)]
    pub fn get(&self, signal: u32) -> Action {
        self.read(|table| table[index(signal)])
    }

    /// Sets it, and returns the old one.
    #[inline(always)]
    pub fn replace(&mut self, signal: u32, action: Action) -> Action {
        self.change(|table| core::mem::replace(&mut table[index(signal)], action))
    }

    /// Makes it `SIG_DFL`.
    pub fn reset(&mut self, signal: u32) {
        self.change(|table| table[index(signal)].handler = DEFAULT);
    }

    /// Keeps only which signals are ignored, as `exec` does.
    pub fn drop_handlers(&mut self) {
        self.change(|table| {
            for action in table {
                *action = Action { handler: if action.is_ignore() { IGNORE } else { DEFAULT }, ..Action::DEFAULT };
            }
        });
    }

    /// Whether children vanish when they end, without being waited for.
    pub fn forgoes_zombies(&self) -> bool {
        let action = self.get(SIGCHLD);
        action.is_ignore() || action.has(SA_NOCLDWAIT)
    }

    /// The signals with `SIG_IGN`.
    pub fn ignored(&self) -> SignalSet {
        self.matching(Action::is_ignore)
    }

    /// The signals with a handler.
    pub fn caught(&self) -> SignalSet {
        self.matching(|action| action.handler > IGNORE)
    }

    fn matching(&self, test: impl Fn(&Action) -> bool) -> SignalSet {
        SignalSet(self.read(|table| table.iter().rev().fold(0, |set, action| set << 1 | u64::from(test(action)))))
    }
}

#[cold]
#[inline(never)]
fn with_shared<T>(table: &SpinLock<Table>, act: impl FnOnce(&mut Table) -> T) -> T {
    act(&mut table.lock())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_effects_depend_on_the_signal_and_spare_a_protected_process() {
        let effects = [SIGTERM, SIGTSTP, SIGCHLD, 64].map(|signal| Action::DEFAULT.effect(signal, false));
        assert_eq!(effects, [Effect::Kill, Effect::Stop, Effect::Nothing, Effect::Kill]);
        assert_eq!(Action::DEFAULT.effect(SIGKILL, true), Effect::Nothing);
    }

    #[test]
    fn exec_keeps_only_what_is_ignored() {
        let mut actions = Actions::new().unwrap();
        actions.replace(SIGHUP, Action { handler: IGNORE, ..Action::DEFAULT });
        actions.replace(64, Action { handler: 0x1000, ..Action::DEFAULT });
        assert_eq!((actions.ignored(), actions.caught()), (SignalSet::only(SIGHUP), SignalSet::only(64)));
        actions.drop_handlers();
        assert_eq!((actions.ignored(), actions.caught()), (SignalSet::only(SIGHUP), SignalSet::EMPTY));
    }
}
