//! The signals that a thread brings on itself, and cannot pass over.

use super::Info;
use super::action::Effect;
use crate::{Task, arch};
use core::ops::ControlFlow;
use linux_raw_sys::general::*;
use tessera_core::user::Fault;
use tessera_sdk::{Error, log};

impl Task {
    /// Turns a fault into its signal, and acts on that.
    #[cold]
    pub fn fault(&mut self, fault: Fault) -> ControlFlow<()> {
        let info = match fault {
            Fault::Memory { address, access, error: Error::NO_MEMORY } => {
                // Any other error comes again when the program repeats the access.
                let _ = self.memory().persist(|tables| tables.fault(address, access));
                None
            }
            Fault::Memory { address, error, .. } => Some(match error {
                Error::UNMAPPED => Info::at(SIGSEGV, SEGV_MAPERR, address as u64),
                Error::PROTECTED => Info::at(SIGSEGV, SEGV_ACCERR, address as u64),
                _ => Info::at(SIGBUS, BUS_ADRERR, address as u64),
            }),
            Fault::Exception(exception) => arch::explain(self, exception),
        };
        if let Some(info) = info {
            self.signals.last_fault.record(fault, &self.registers);
            self.force(&info);
        }
        self.attend(None)
    }

    /// Sends this thread a signal. Unless a handler takes it now, it kills the process.
    #[cold]
    pub fn force(&self, info: &Info) {
        let signal = info.signal;
        let mut state = self.process.state.lock();
        let caught = state.actions.get(signal).effect(signal, false) == Effect::Handle;
        let member = state.member(self.slot);
        let (caught, traced) = (caught && !member.blocked.contains(signal), member.is_traced() && signal != SIGKILL);
        let handled = caught || traced;
        if handled {
            member.pending.add(info);
            member.blocked = member.blocked & !super::SignalSet::only(signal);
        }
        // A tracer sees the signal first. If it passes it on, it kills.
        if traced && !caught {
            state.actions.reset(signal);
        }
        drop(state);
        if !handled {
            let (pid, here, address) = (self.pid().0, arch::program_counter(&self.registers), info.fields[0]);
            log::info!("process {pid} dies of signal {signal} at {here:#x}, address {address:#x}");
            self.end_process(signal);
        }
        self.thread.interrupt();
    }
}
