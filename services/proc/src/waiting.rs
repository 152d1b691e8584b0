//! Telling parents what became of their children, and the waits that take the news.

use crate::State;
use crate::namespace::{Chain, NONE};
use crate::process::{Life, Process};
use crate::tracing::Tracee;
use linux_raw_sys::general::*;
use tessera_api::child_status::{CONTINUED, SIGNAL_BITS, explain};
use tessera_api::errno::{ECHILD, EINVAL};
use tessera_api::{ChildEvent, Handle, Pid, SignalInfo, Usage, readiness};
use tessera_sdk::Result;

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

    /// What a process has used, without its children.
    #[inline]
    fn own_usage(&self, pid: Pid, process: &Process) -> Usage {
        if process.life == Life::Zombie { process.usage } else { self.tasks.inspect(pid).unwrap_or_default().usage }
    }

    /// Signals a child's parent, then wakes it: so a wait that finds the event finds the signal pending too.
    #[inline]
    fn notify_parent(&self, pid: Pid, signal: u32, status: u32) -> Result<()> {
        let child = self.namespace.process(pid)?;
        if signal != 0 && child.parent != NONE {
            let (user, (code, value)) = (self.credentials.get(child.first.credential)?.user.real, explain(status));
            let information = SignalInfo { signal, code: code as i32, process: pid, user, value: value.into() };
            let usage = self.own_usage(pid, child);
            // The event stands even if the parent is on its way out, or the signal has no valid number.
            let _ = self.tasks.signal_about_child(child.parent, information, [usage.user_time, usage.system_time]);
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
        self.notify_parent(pid, signal, status)?;
        if ignored && signal == SIGCHLD { self.release(pid) } else { self.set_event(pid, Some(status)) }
    }

    /// Records a stop, or with a signal of zero its end.
    pub fn stop(&mut self, pid: Pid, signal: u32) -> Result<()> {
        let (life, status) = match signal {
            0 => (Life::Alive, CONTINUED),
            1..=_NSIG => (Life::Stopped, signal << 8 | SIGNAL_BITS),
            _ => return Err(EINVAL),
        };
        if self.living(pid)?.life == life {
            return Ok(());
        }
        self.namespace.process_mut(pid)?.life = life;
        if signal != 0 && self.is_traced_by_parent(pid) {
            return self.set_event(pid, None);
        }
        self.set_event(pid, Some(status))?;
        self.notify_parent(pid, SIGCHLD, status)
    }

    /// Takes the earliest event of the children that a thread's `waitid` selects.
    pub fn wait(&mut self, thread: Pid, kind: u32, id: u32, options: u32) -> Result<ChildEvent> {
        if options & !(EVENTS | WNOHANG | WNOWAIT | __WNOTHREAD | __WCLONE | __WALL) != 0 || options & EVENTS == 0 {
            return Err(EINVAL);
        }
        let parent = self.namespace.owner(thread)?;
        let (only, group) = match kind {
            P_ALL => (None, None),
            P_PID => (Some(Pid(id)), None),
            P_PIDFD => (Some(self.watches.task(Handle(id)).map_err(|_| ECHILD)?), None),
            P_PGID => (None, Some(if id == 0 { self.namespace.process(parent)?.group } else { Pid(id) })),
            _ => return Err(EINVAL),
        };
        let selected = |child: &Process| {
            (options & __WALL != 0 || (child.exit_signal != SIGCHLD) == (options & __WCLONE != 0))
                && (options & __WNOTHREAD == 0 || child.creator == thread)
                && group.is_none_or(|group| child.group == group)
                && (child.life != Life::Zombie || options & WEXITED != 0)
        };
        let traced = |entry: &Tracee| {
            only.is_none_or(|tid| entry.tid == tid)
                && group.is_none_or(|group| entry.group == group)
                && (options & __WNOTHREAD == 0 || entry.tracer == thread)
        };
        let traces = self.namespace.process(parent)?.tracees.iter().any(traced);
        if traces && let Some(event) = self.take_trap(parent, options, traced)? {
            return Ok(event);
        }
        let pid = match self.find_event(parent, only, options, selected) {
            Err(ECHILD) if traces => None,
            found => found?,
        };
        let Some(pid) = pid else { return Ok(ChildEvent::default()) };
        let child = self.namespace.process(pid)?;
        let ended = child.life == Life::Zombie;
        let event = ChildEvent {
            process: pid,
            status: child.event.unwrap_or_default(),
            user: self.credentials.get(child.first.credential)?.user.real,
            trapped: 0,
            usage: self.own_usage(pid, child).and(child.children_usage),
        };
        if options & WNOWAIT != 0 {
            return Ok(event);
        }
        if ended {
            let total = &mut self.namespace.process_mut(parent)?.children_usage;
            *total = total.and(event.usage);
            self.release(pid)?;
        } else {
            self.set_event(pid, None)?;
        }
        Ok(event)
    }

    /// A selected child with a wanted event; `None` if one may yet have such an event.
    #[inline]
    fn find_event(
        &self,
        parent: Pid,
        only: Option<Pid>,
        options: u32,
        selected: impl Fn(&Process) -> bool,
    ) -> Result<Option<Pid>> {
        let wanted = |child: &Process| {
            let option = match child.life {
                Life::Alive => WCONTINUED,
                Life::Stopped => WSTOPPED,
                Life::Zombie => WEXITED,
            };
            child.event.is_some() && options & option != 0
        };
        if let Some(pid) = only {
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
