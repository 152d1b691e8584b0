//! Process groups, sessions and their controlling terminals.

use crate::State;
use crate::namespace::{Chain, Control, INIT, NONE};
use crate::process::{Life, Process};
use linux_raw_sys::general::{SI_KERNEL, SIGCONT, SIGHUP};
use tessera_api::errno::{EACCES, EINVAL, EPERM, ESRCH};
use tessera_api::{Job, Pid, SignalInfo};
use tessera_sdk::Result;

impl State {
    /// `setpgid`.
    pub fn set_group(&mut self, caller: Pid, target: Pid, group: Pid) -> Result<()> {
        let pid = if target == NONE { caller } else { target };
        let group = if group == NONE { pid } else { group };
        if group.0.cast_signed() < 0 || self.namespace.owner(pid)? != pid {
            return Err(EINVAL);
        }
        let (process, session) = (self.namespace.process(pid)?, self.namespace.process(caller)?.session);
        if process.parent == caller {
            if process.session != session {
                return Err(EPERM);
            }
            if process.execs != 0 {
                return Err(EACCES);
            }
        } else if pid != caller {
            return Err(ESRCH);
        }
        if process.leader || group != pid && self.first_member(group).is_none_or(|member| member.session != session) {
            return Err(EPERM);
        }
        self.move_to(pid, group, session)
    }

    /// `setsid`. The first process may call it once, as on Linux, where it starts in no group of its own.
    pub fn create_session(&mut self, pid: Pid) -> Result<Pid> {
        if self.living(pid)?.leader || pid != INIT && self.first_member(pid).is_some() {
            return Err(EPERM);
        }
        self.move_to(pid, pid, pid)?;
        let process = self.namespace.process_mut(pid)?;
        (process.leader, process.attachment) = (true, 0);
        Ok(pid)
    }

    fn move_to(&mut self, pid: Pid, group: Pid, session: Pid) -> Result<()> {
        let process = self.namespace.process_mut(pid)?;
        let (parent, old_group, old_session) = (process.parent, process.group, process.session);
        (process.group, process.session) = (group, session);
        self.namespace.unlink(Chain::Members, old_group, pid)?;
        self.namespace.append(Chain::Members, group, pid)?;
        self.namespace.number_mut(old_session)?.holds -= 1;
        self.namespace.number_mut(session)?.holds += 1;
        self.mirror(pid, parent, group, session);
        // A parent that waits for the old group may have nothing left to wait for.
        self.wake_waiters(parent);
        Ok(())
    }

    fn first_member(&self, group: Pid) -> Option<&Process> {
        self.namespace.walk(Chain::Members, group).next().map(|(_, member)| member)
    }

    /// A group's session. As on Linux, the number of a process that has not yet made its group will do.
    pub fn session_of_group(&self, group: Pid) -> Result<Pid> {
        match self.first_member(group) {
            Some(member) => Ok(member.session),
            None => Ok(self.namespace.process(self.namespace.owner(group)?)?.session),
        }
    }

    pub fn job(&self, pid: Pid) -> Result<Job> {
        let process = self.namespace.process(pid)?;
        let terminal = self.control_of(process).map_or(0, |control| control.terminal);
        let orphaned = self.is_orphaned(process.group).into();
        Ok(Job { group: process.group, session: process.session, terminal, orphaned })
    }

    /// The session's hold on a terminal, if the process shares in it.
    pub fn control_of(&self, process: &Process) -> Option<Control> {
        let control = self.namespace.number(process.session).ok()?.control;
        (control.terminal != 0 && control.attachment == process.attachment).then_some(control)
    }

    /// Records a session's terminal and foreground group. Only a session with a living leader can have one.
    pub fn set_terminal(&mut self, session: Pid, terminal: u32, foreground: Pid) -> Result<()> {
        let old = self.namespace.number(session)?.control;
        let mut new = Control { terminal, foreground, attachment: old.attachment };
        if (terminal, foreground) != (0, NONE) && self.living(session)?.session != session {
            return Err(EPERM);
        }
        // The number is held so that the terminal's signals cannot reach a later group with the same one.
        if foreground != NONE {
            self.namespace.number_mut(foreground)?.holds += 1;
        }
        if old.foreground != NONE {
            self.namespace.number_mut(old.foreground)?.holds -= 1;
        }
        if terminal != 0 && terminal != old.terminal {
            new.attachment = old.attachment.wrapping_add(1).max(1);
            self.namespace.process_mut(session)?.attachment = new.attachment;
        }
        self.namespace.number_mut(session)?.control = new;
        Ok(())
    }

    /// Ends the control of a session whose leader is exiting, and returns the terminal if it still had one.
    #[inline]
    pub fn end_control(&mut self, session: Pid) -> Result<Option<u32>> {
        let Control { terminal, foreground, .. } = self.namespace.number(session)?.control;
        match (terminal, foreground) {
            (0, NONE) => return Ok(None),
            (0, _) => self.hang_up(foreground),
            _ => {}
        }
        self.set_terminal(session, 0, NONE)?;
        Ok((terminal != 0).then_some(terminal))
    }

    /// Takes each session's terminal. Its leader is told now, and its foreground group when the leader exits.
    pub fn hang_up_all(&mut self) -> Result<()> {
        let mut from = 0;
        loop {
            let Some((pid, _)) = self.namespace.processes(from).next() else { return Ok(()) };
            let Control { terminal, foreground, .. } = self.namespace.number(pid)?.control;
            if terminal != 0 {
                self.set_terminal(pid, 0, foreground)?;
                for signal in [SIGHUP, SIGCONT] {
                    let signal = SignalInfo { signal, code: SI_KERNEL as i32, ..SignalInfo::default() };
                    // The other sessions must lose theirs, whether or not this leader hears.
                    let _ = self.deliver(pid, self.namespace.process(pid)?, signal);
                }
            }
            from = pid.0 + 1;
        }
    }

    #[cold]
    fn hang_up(&self, group: Pid) {
        for signal in [SIGHUP, SIGCONT] {
            // The exit that is under way must finish, whoever is left to hear.
            let _ = self.signal_group(group, signal);
        }
    }

    /// Whether no member has a parent that could continue it: one in another group of the same session.
    fn is_orphaned(&self, group: Pid) -> bool {
        !self.namespace.walk(Chain::Members, group).any(|(_, member)| {
            let supervises = |parent: &Process| parent.group != group && parent.session == member.session;
            member.life != Life::Zombie
                && member.parent != INIT
                && self.namespace.process(member.parent).is_ok_and(supervises)
        })
    }

    /// Follows the end of the tie between `parent` and a member of `group`. If that orphaned the group while a
    /// member is stopped, no one would ever continue it.
    #[inline]
    pub fn hang_up_if_orphaned(&self, group: Pid, session: Pid, parent: Pid) -> Result<()> {
        let parent = self.namespace.process(parent)?;
        if parent.group != group
            && parent.session == session
            && self.is_orphaned(group)
            && self.namespace.walk(Chain::Members, group).any(|(_, member)| member.life == Life::Stopped)
        {
            self.hang_up(group);
        }
        Ok(())
    }
}
