//! Telling parents what became of their children, and the waits that take the news.

use crate::State;
use crate::namespace::{Chain, NONE};
use crate::process::{Life, Process, combined};
use linux_raw_sys::general::{
    __WALL, __WCLONE, __WNOTHREAD, CLD_CONTINUED, CLD_DUMPED, CLD_EXITED, CLD_KILLED, CLD_STOPPED, SIGCHLD, SIGCONT,
    WCONTINUED, WEXITED, WNOHANG, WNOWAIT, WSTOPPED,
};
use tessera_api::errno::{ECHILD, EINVAL, ESRCH};
use tessera_api::{ChildEvent, Pid, SignalInfo, readiness};
use tessera_sdk::Result;

/// The low byte of the status of a child that has stopped.
const STOPPED: u32 = 0x7f;
/// The status of a child that has continued.
const CONTINUED: u32 = 0xffff;
const SIGNAL_BITS: u32 = 0x7f;
const CORE_DUMPED: u32 = 0x80;
const EVENTS: u32 = WEXITED | WSTOPPED | WCONTINUED;

impl State {
    /// Replaces the event that a wait for the process would find.
    #[inline]
    pub fn set_event(&mut self, pid: Pid, event: Option<u32>) -> Result<()> {
        let process = self.namespace.process_mut(pid)?;
        match (process.parent, core::mem::replace(&mut process.event, event), event) {
            (NONE, ..) => Ok(()),
            (parent, None, Some(_)) => self.namespace.append(Chain::News, parent, pid),
            (parent, Some(_), None) => self.namespace.unlink(Chain::News, parent, pid),
            _ => Ok(()),
        }
    }

    /// Makes the threads of a process that wait for a child look again.
    #[inline]
    pub fn wake_waiters(&self, pid: Pid) {
        if let Some(identity) = self.identities.get(pid.0) {
            readiness::publish(&self.identities, &identity.children, 0);
        }
    }

    /// Signals a child's parent, then wakes it: so a wait that finds the event finds the signal pending too.
    #[inline]
    fn notify_parent(&self, pid: Pid, signal: u32, code: u32, value: u32) -> Result<()> {
        let child = self.namespace.process(pid)?;
        if signal != 0 && child.parent != NONE {
            let user = self.credentials.get(child.credential)?.user.real;
            let information = SignalInfo { signal, code: code as i32, process: pid, user, value: value.into() };
            // The event stands even if the parent is on its way out, or the signal has no valid number.
            let _ = self.tasks.signal(child.parent, information);
        }
        self.wake_waiters(child.parent);
        Ok(())
    }

    /// Tells a zombie's parent. One that ignores `SIGCHLD` is left nothing to wait for.
    pub fn report_exit(&mut self, pid: Pid, status: u32, ignored: bool) -> Result<()> {
        let child = self.namespace.process(pid)?;
        // A program that did not choose the signal is not prepared for it.
        let chosen = child.parent_execs == self.namespace.process(child.parent)?.execs;
        let signal = if chosen || child.exit_signal == 0 { child.exit_signal } else { SIGCHLD };
        let (code, value) = match status & SIGNAL_BITS {
            0 => (CLD_EXITED, status >> 8 & 0xff),
            fatal if status & CORE_DUMPED != 0 => (CLD_DUMPED, fatal),
            fatal => (CLD_KILLED, fatal),
        };
        self.notify_parent(pid, signal, code, value)?;
        if ignored && signal == SIGCHLD { self.release(pid) } else { self.set_event(pid, Some(status)) }
    }

    /// Records a stop, or with a signal of zero its end.
    pub fn stop(&mut self, pid: Pid, signal: u32) -> Result<()> {
        let (life, status, code, value) = match signal {
            0 => (Life::Alive, CONTINUED, CLD_CONTINUED, SIGCONT),
            1..=SIGNAL_BITS => (Life::Stopped, signal << 8 | STOPPED, CLD_STOPPED, signal),
            _ => return Err(EINVAL),
        };
        if self.living(pid)?.life == life {
            return Ok(());
        }
        self.namespace.process_mut(pid)?.life = life;
        self.set_event(pid, Some(status))?;
        self.notify_parent(pid, SIGCHLD, code, value)
    }

    /// Takes the earliest event of the children that `which` and `options` select.
    pub fn wait(&mut self, parent: Pid, which: i32, options: u32) -> Result<ChildEvent> {
        if options & !(EVENTS | WNOHANG | WNOWAIT | __WNOTHREAD | __WCLONE | __WALL) != 0 || options & EVENTS == 0 {
            return Err(EINVAL);
        }
        let Some(pid) = self.find_event(parent, which, options)? else { return Ok(ChildEvent::default()) };
        let child = self.namespace.process(pid)?;
        let ended = child.life == Life::Zombie;
        let own = if ended { child.usage } else { self.tasks.inspect(pid).unwrap_or_default().usage };
        let event = ChildEvent {
            process: pid,
            status: child.event.unwrap_or_default(),
            user: self.credentials.get(child.credential)?.user.real.into(),
            usage: combined(own, child.children_usage),
        };
        if options & WNOWAIT != 0 {
            return Ok(event);
        }
        if ended {
            let total = &mut self.namespace.process_mut(parent)?.children_usage;
            *total = combined(*total, event.usage);
            self.release(pid)?;
        } else {
            self.set_event(pid, None)?;
        }
        Ok(event)
    }

    /// A selected child with a wanted event; `None` if one may yet have such an event.
    #[inline]
    fn find_event(&self, parent: Pid, which: i32, options: u32) -> Result<Option<Pid>> {
        let group = match which {
            i32::MIN => return Err(ESRCH),
            -1 | 1.. => None,
            0 => Some(self.namespace.process(parent)?.group),
            _ => Some(Pid(which.unsigned_abs())),
        };
        let selected = |child: &Process| {
            (options & __WALL != 0 || (child.exit_signal != SIGCHLD) == (options & __WCLONE != 0))
                && group.is_none_or(|group| child.group == group)
                && (child.life != Life::Zombie || options & WEXITED != 0)
        };
        let wanted = |child: &Process| {
            let option = match child.life {
                Life::Alive => WCONTINUED,
                Life::Stopped => WSTOPPED,
                Life::Zombie => WEXITED,
            };
            child.event.is_some() && options & option != 0
        };
        if which > 0 {
            let pid = Pid(which.unsigned_abs());
            let child = self.namespace.process(pid).ok().filter(|child| child.parent == parent && selected(child));
            return Ok(wanted(child.ok_or(ECHILD)?).then_some(pid));
        }
        match self.namespace.walk(Chain::News, parent).find(|(_, child)| selected(child) && wanted(child)) {
            Some((pid, _)) => Ok(Some(pid)),
            None if self.namespace.walk(Chain::Children, parent).any(|(_, child)| selected(child)) => Ok(None),
            None => Err(ECHILD),
        }
    }
}
