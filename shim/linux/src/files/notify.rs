//! Signals for a description's owner: `SIGIO` with `O_ASYNC`, and a socket's `SIGURG`.

use super::description::{Description, Direction};
use super::watchers::{Change, Subscription};
use crate::process::Process;
use crate::signal::{Info, SIGNAL_COUNT};
use crate::user::UserPtr;
use crate::{Shim, Task};
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::*;
use linux_raw_sys::ioctl::TIOCGPGRP;
use tessera_api::errno::{EINVAL, ESRCH};
use tessera_api::readiness::{INPUT, OUTPUT, READABLE, URGENT, WRITABLE};
use tessera_api::{CredentialId, Pid};
use tessera_core::sync::SpinLock;
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, try_arc, try_box};
use zerocopy::IntoBytes;

/// Who gets the signals.
#[derive(Clone, Default)]
struct Recipient {
    /// `F_OWNER_*`.
    kind: u32,
    /// The thread, process or group, or zero for no one.
    id: Pid,
    /// The process, or the thread's. Holding it keeps signals from a stranger who is later given its number.
    process: Option<Arc<Process>>,
    /// The real and effective user who named it, on whose authority they are sent.
    users: [u32; 2],
}

impl Recipient {
    fn send(&self, shim: &Shim, info: &Info) {
        let send = |process: &Process| {
            let user = process.state.lock().first_member().map(|member| member.credentials.user);
            let is_own = |id| self.users.contains(&id);
            if !user.is_some_and(|user| self.users[1] == 0 || is_own(user.real) || is_own(user.saved)) {
                return;
            }
            let send = |info| {
                if self.kind == F_OWNER_TID { process.signal_thread(self.id, info) } else { process.signal(info) }
            };
            // A plain `SIGIO` tells the program that its queue has overflowed.
            let overflow = Info::at(SIGIO, SI_KERNEL, 0);
            let _ = send(info).or_else(|_| send(&overflow));
        };
        if let Some(process) = &self.process {
            send(process);
        } else if self.kind == F_OWNER_PGRP && self.id != Pid(0) {
            let all = shim.registry.all().unwrap_or_default();
            all.iter()
                .filter(|process| process.identity.group.load(Relaxed) == self.id.0)
                .for_each(|process| send(process));
        }
    }
}

#[derive(Clone, Default)]
struct Settings {
    recipient: Recipient,
    /// What `F_SETSIG` chose in place of a plain `SIGIO`, or zero.
    signal: u32,
    /// The number through which `O_ASYNC` was turned on, while it is.
    descriptor: Option<i32>,
    /// Whether a write has found no room since the last signal for room.
    is_starved: bool,
}

impl Settings {
    /// The `POLL_*` reason for which a change is signalled, on a file of some kind.
    fn reason(&mut self, kind: u32, Change { events, news }: Change) -> Option<u32> {
        let (is_input, is_output) = (news & INPUT != 0, news & OUTPUT != 0);
        let is_new_state = kind == S_IFSOCK && is_input && is_output;
        if is_new_state && events & (POLLERR | POLLHUP) != 0 {
            Some(if events & POLLHUP != 0 { POLL_HUP } else { POLL_ERR })
        } else if news & URGENT != 0 {
            Some(POLL_PRI)
        } else if is_input && events & (POLLIN | POLLHUP) != 0 {
            Some(POLL_IN)
        } else if is_output && events & (POLLOUT | POLLERR) != 0 {
            (core::mem::take(&mut self.is_starved) || is_new_state || kind == S_IFIFO).then_some(POLL_OUT)
        } else {
            None
        }
    }

    fn info(&self, reason: u32, descriptor: i32) -> Info {
        let code = match self.signal {
            0 => return Info::at(SIGIO, SI_KERNEL, 0),
            // These have codes of their own, for which a reason would be mistaken.
            SIGILL | SIGFPE | SIGSEGV | SIGBUS | SIGTRAP | SIGCHLD | SIGSYS => SI_SIGIO as u32,
            _ => reason,
        };
        let band = match reason {
            POLL_IN => READABLE,
            POLL_OUT => WRITABLE | POLLWRBAND,
            POLL_PRI => POLLPRI | POLLRDBAND,
            POLL_HUP => POLLHUP | POLLERR,
            _ => POLLERR,
        };
        let mut info = Info::at(self.signal, code, band.into());
        info.fields[1] = descriptor as u64;
        info
    }
}

/// A description's owner, and its watch for what the owner is to hear of.
pub struct Notifier {
    settings: Arc<SpinLock<Settings>>,
    _subscription: Option<Subscription>,
}

impl Notifier {
    fn new(shim: &'static Shim, description: &Description) -> Result<Self> {
        let settings = try_arc(SpinLock::new(Settings::default()))?;
        let (shared, kind) = (settings.clone(), description.kind);
        let hear = move |change: Change| {
            let mut settings = shared.lock();
            let info = settings.descriptor.and_then(|descriptor| {
                let reason = settings.reason(kind, change)?;
                Some(settings.info(reason, descriptor))
            });
            let recipient = settings.recipient.clone();
            drop(settings);
            let urgent = (change.news & URGENT != 0).then(|| Info::at(SIGURG, SI_KERNEL, 0));
            urgent.iter().chain(&info).for_each(|info| recipient.send(shim, info));
            false
        };
        let slot = description.slot().filter(|_| description.can_signal());
        Ok(Self { settings, _subscription: slot.map(|slot| Subscription::new(slot, false, hear)).transpose()? })
    }
}

impl Description {
    /// Whether `O_ASYNC` means anything for it.
    pub(super) fn can_signal(&self) -> bool {
        self.slot().is_some() && (self.any_object().is_none() || self.kind == S_IFSOCK)
    }

    /// Notes that a transfer gave `EAGAIN`. After a write, the owner is to be told when there is room.
    #[inline]
    pub(super) fn note_blocked(&self, direction: Direction) {
        if direction == Direction::Write
            && self.flags() & FASYNC != 0
            && let Some(settings) = self.existing_settings()
        {
            settings.lock().is_starved = true;
        }
    }

    fn existing_settings(&self) -> Option<Arc<SpinLock<Settings>>> {
        self.observers.lock().notifier.as_ref().map(|notifier| notifier.settings.clone())
    }

    fn settings(&self) -> Settings {
        self.existing_settings().map(|settings| settings.lock().clone()).unwrap_or_default()
    }

    fn change_settings<T>(&self, task: &Task, change: impl FnOnce(&mut Settings) -> T) -> Result<T> {
        let mut observers = self.observers.lock();
        let notifier = match &mut observers.notifier {
            Some(notifier) => notifier,
            none => none.insert(try_box(Notifier::new(task.shim, self)?)?),
        };
        Ok(change(&mut notifier.settings.lock()))
    }
}

/// The process that a thread is part of, or `ESRCH`.
fn process_of(task: &Task, thread: Pid) -> Result<Pid> {
    task.shim.processes.may_signal(task.pid(), CredentialId::ROOT, thread, 0)
}

fn group_exists(task: &Task, group: Pid) -> bool {
    task.shim.processes.session_of_group(group).is_ok()
}

fn set_recipient(task: &Task, description: &Description, kind: u32, id: Pid) -> Result<()> {
    let process = match process_of(task, id) {
        _ if id == Pid(0) => None,
        Ok(owner) if kind == F_OWNER_TID || (kind == F_OWNER_PID && owner == id) => task.shim.registry.find(owner).ok(),
        Err(_) if !group_exists(task, id) => return Err(ESRCH),
        _ => None,
    };
    let user = task.credentials.user;
    let recipient = Recipient { kind, id, process, users: [user.real, user.effective] };
    description.change_settings(task, |settings| core::mem::replace(&mut settings.recipient, recipient)).map(drop)
}

/// The `F_OWNER_*` kind of the owner, and its number, which is zero once it has gone.
fn recipient(task: &Task, description: &Description) -> [u32; 2] {
    let Recipient { kind, id, process, .. } = description.settings().recipient;
    let exists = match process {
        Some(process) => process_of(task, id) == Ok(process.pid),
        None => kind == F_OWNER_PGRP && id != Pid(0) && group_exists(task, id),
    };
    [kind, if exists { id.0 } else { 0 }]
}

/// `F_SETOWN`: a negative number names a group.
pub fn set_owner(task: &Task, description: &Description, owner: i32) -> Result<()> {
    let id = Pid(owner.checked_abs().ok_or(EINVAL)? as u32);
    set_recipient(task, description, if owner < 0 { F_OWNER_PGRP } else { F_OWNER_PID }, id)
}

/// `F_GETOWN`.
pub fn owner(task: &Task, description: &Description) -> i32 {
    match recipient(task, description) {
        [F_OWNER_PGRP, group] => -(group as i32),
        [_, id] => id as i32,
    }
}

/// The commands of `fcntl` about the owner and its signal. Any other is `EINVAL`.
pub fn control(task: &Task, description: &Description, command: u32, argument: usize) -> Result<u64> {
    let (number, pair) = (argument as u32, UserPtr::<[u32; 2]>::new(argument));
    match command {
        F_GETOWN => return Ok(owner(task, description) as u64),
        F_GETSIG => return Ok(description.settings().signal.into()),
        F_SETOWN => set_owner(task, description, number as i32),
        F_GETOWN_EX => pair.write(task, &recipient(task, description)),
        F_SETOWN_EX => match pair.read(task)? {
            [kind @ (F_OWNER_TID | F_OWNER_PID | F_OWNER_PGRP), id] => set_recipient(task, description, kind, Pid(id)),
            _ => Err(EINVAL),
        },
        F_GETOWNER_UIDS => pair.write(task, &description.settings().recipient.users),
        F_SETSIG if number <= SIGNAL_COUNT => description.change_settings(task, |settings| settings.signal = number),
        _ => Err(EINVAL),
    }
    .map(|()| 0)
}

/// Turns `O_ASYNC` on or off, for a description that [can signal](Description::can_signal).
pub fn set_asynchronous(task: &Task, description: &Description, descriptor: i32, is_on: bool) -> Result<()> {
    if is_on && description.terminal_handle().is_some() && description.settings().recipient.id == Pid(0) {
        // A terminal's signals go to its foreground group, or failing that to the caller.
        let mut group = 0i32;
        let (transfer, into) = (super::transfer(task, description), group.as_mut_bytes().into());
        let has_group = description.stream.control(transfer, TIOCGPGRP, 0, [].as_slice().into(), into).is_ok();
        if !has_group || group <= 0 || set_owner(task, description, -group).is_err() {
            set_recipient(task, description, F_OWNER_PID, task.pid())?;
        }
    }
    description.change_settings(task, |settings| {
        settings.descriptor = is_on.then_some(descriptor);
        description.set_flags(FASYNC, if is_on { FASYNC } else { 0 });
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_signalled_on_a_pipe_always_and_on_a_socket_once_after_a_write_found_none() {
        let room = Change { events: WRITABLE, news: OUTPUT };
        let mut settings = Settings { is_starved: true, ..Settings::default() };
        let reasons = [S_IFSOCK, S_IFSOCK, S_IFIFO].map(|kind| settings.reason(kind, room));
        assert_eq!(reasons, [Some(POLL_OUT), None, Some(POLL_OUT)]);
    }

    #[test]
    fn a_hang_up_is_input_on_a_pipe_and_itself_on_a_socket() {
        let end = Change { events: POLLHUP, news: INPUT | OUTPUT };
        assert_eq!(
            [S_IFIFO, S_IFSOCK].map(|kind| Settings::default().reason(kind, end)),
            [Some(POLL_IN), Some(POLL_HUP)]
        );
    }
}
