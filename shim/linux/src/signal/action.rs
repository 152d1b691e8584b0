//! What a process has asked each signal to do.

use super::{SIGNAL_COUNT, SignalSet};
use alloc::boxed::Box;
use linux_raw_sys::general::*;
use tessera_sdk::fallible::try_to_vec;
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

    /// Makes it `SIG_DFL`.
    pub fn reset(&mut self) {
        self.handler = DEFAULT;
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

/// An action for every signal.
pub struct Actions(Box<[Action; SIGNAL_COUNT as usize]>);

impl Actions {
    /// The defaults.
    pub fn new() -> Result<Self> {
        Self::from_slice(&const { [Action::DEFAULT; SIGNAL_COUNT as usize] })
    }

    /// A copy.
    pub fn copy(&self) -> Result<Self> {
        Self::from_slice(&*self.0)
    }

    fn from_slice(actions: &[Action]) -> Result<Self> {
        try_to_vec(actions)?.try_into().map(Self).map_err(|_| Error::INVALID)
    }

    /// The action for a valid signal.
    #[inline(always)]
    pub fn of(&mut self, signal: u32) -> &mut Action {
        &mut self.0[(signal.wrapping_sub(1) % SIGNAL_COUNT) as usize]
    }

    /// Keeps only which signals are ignored, as `exec` does.
    pub fn drop_handlers(&mut self) {
        for action in self.0.iter_mut() {
            *action = Action { handler: if action.is_ignore() { IGNORE } else { DEFAULT }, ..Action::DEFAULT };
        }
    }

    /// Whether children vanish when they end, without being waited for.
    pub fn forgoes_zombies(&mut self) -> bool {
        let action = self.of(SIGCHLD);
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
        SignalSet(self.0.iter().rev().fold(0, |set, action| set << 1 | u64::from(test(action))))
    }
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
        (actions.of(SIGHUP).handler, actions.of(64).handler) = (IGNORE, 0x1000);
        assert_eq!((actions.ignored(), actions.caught()), (SignalSet::only(SIGHUP), SignalSet::only(64)));
        actions.drop_handlers();
        assert_eq!((actions.ignored(), actions.caught()), (SignalSet::only(SIGHUP), SignalSet::EMPTY));
    }
}
