//! System V message queues: the calls, and their limits.

use crate::mailbox::{Choice, Mailbox, Message, Receiver};
use crate::parking::Parking;
use crate::people::{Person, READ, WRITE};
use crate::registry::{IPC_INFO, IPC_NOWAIT, IPC_RMID, IPC_SET, IPC_STAT, Permissions, Registry, answer, read};
use linux_raw_sys::general::CAP_SYS_RESOURCE;
use tessera_api::errno::{E2BIG, EAGAIN, EINVAL, ENOMSG};
use tessera_api::{IpcCaller, IpcControl, Pid, Received};
use tessera_sdk::fallible::Text;
use tessera_sdk::{Lease, LeaseMut, Result, plain};

const MSG_STAT: u32 = 11;
const MSG_INFO: u32 = 12;
const MSG_STAT_ANY: u32 = 13;
const MSG_NOERROR: u32 = 0o10000;
const MSG_EXCEPT: u32 = 0o20000;
const MSG_COPY: u32 = 0o40000;

// Linux's first values.
const MOST_QUEUES: u32 = 32000;
const LONGEST_MESSAGE: u32 = 8192;
const QUEUE_BYTES: u32 = 16384;

/// `struct msqid64_ds`.
#[plain]
struct Status {
    permissions: Permissions,
    sent: u64,
    received: u64,
    changed: u64,
    bytes: u64,
    messages: u64,
    most_bytes: u64,
    sender: Pid,
    receiver: Pid,
    unused: [u64; 2],
}

pub struct Messages {
    pub queues: Registry<Mailbox>,
    pub longest_message: u32,
    /// What a new queue holds, and the most that an ordinary user may make one hold.
    pub queue_bytes: u32,
}

impl Messages {
    pub fn new() -> Result<Self> {
        Ok(Self { queues: Registry::new(MOST_QUEUES)?, longest_message: LONGEST_MESSAGE, queue_bytes: QUEUE_BYTES })
    }

    pub fn get(&mut self, who: &Person, key: u32, flags: u32) -> Result<u32> {
        let bytes = self.queue_bytes.into();
        let found = self.queues.find(who, key, flags, |_| true)?;
        found.map_or_else(|| self.queues.create(who, key, flags, Mailbox::new(bytes, bytes, false)), Ok)
    }

    pub fn send(
        &mut self,
        parking: &Parking,
        caller: IpcCaller,
        who: &Person,
        id: i32,
        (kind, flags): (i64, u32),
        text: Lease<'_>,
    ) -> Result<()> {
        if text.len() > self.longest_message as usize || kind < 1 {
            return Err(EINVAL);
        }
        let message = Message::new(kind, text)?;
        self.queues.open(who, id, WRITE)?.object.send(parking, caller, message, flags & IPC_NOWAIT == 0)
    }

    pub fn receive(
        &mut self,
        parking: &Parking,
        caller: IpcCaller,
        who: &Person,
        id: i32,
        (kind, flags): (i64, u32),
        into: LeaseMut<'_>,
    ) -> Result<Received> {
        let has = |flag| flags & flag != 0;
        if isize::try_from(into.len()).is_err() || has(MSG_COPY) && (has(MSG_EXCEPT) || !has(IPC_NOWAIT)) {
            return Err(EINVAL);
        }
        let (queue, room) = (&mut self.queues.open(who, id, READ)?.object, into.len());
        if has(MSG_COPY) {
            return match queue.message(kind as usize).ok_or(ENOMSG)? {
                message if message.length() <= room => message.copy_to(into),
                _ => Err(if has(MSG_NOERROR) { EINVAL } else { E2BIG }),
            };
        }
        let choice = match kind {
            0 => Choice::Any,
            ..0 => Choice::AtMost(kind.saturating_neg()),
            _ if has(MSG_EXCEPT) => Choice::Other(kind),
            _ => Choice::Equal(kind),
        };
        let receiver = Receiver { who: caller, choice, longest: if has(MSG_NOERROR) { usize::MAX } else { room } };
        queue
            .receive(parking, receiver, !has(IPC_NOWAIT), into)
            .map_err(|error| if error == EAGAIN { ENOMSG } else { error })
    }

    pub fn withdraw(&mut self, id: i32, thread: Pid) {
        if let Ok(entry) = self.queues.get(id) {
            entry.object.withdraw(thread);
        }
    }

    pub fn control(
        &mut self,
        parking: &Parking,
        who: &Person,
        IpcControl { id, command, .. }: IpcControl,
        from: Lease<'_>,
        into: LeaseMut<'_>,
    ) -> Result<u32> {
        match command {
            IPC_INFO | MSG_INFO => answer(into, &self.information(command == MSG_INFO), self.queues.highest_index()),
            IPC_STAT | MSG_STAT | MSG_STAT_ANY => {
                let (entry, value) = self.queues.inspect(who, id, command, MSG_STAT_ANY)?;
                let Mailbox { sent, received, bytes, most_bytes, .. } = entry.object;
                let status = Status {
                    permissions: entry.permissions,
                    sent: sent.date,
                    received: received.date,
                    changed: entry.changed,
                    bytes,
                    messages: entry.object.count(),
                    most_bytes,
                    sender: sent.process,
                    receiver: received.process,
                    unused: [0; 2],
                };
                answer(into, &status, value)
            }
            IPC_SET => {
                let Status { permissions, most_bytes, .. } = read(from)?;
                let entry = self.queues.own(who, id)?;
                if most_bytes > self.queue_bytes.into() {
                    who.credentials.require(CAP_SYS_RESOURCE)?;
                }
                entry.set_permissions(permissions)?;
                // Empty messages must not be free.
                (entry.object.most_bytes, entry.object.most_messages) = (most_bytes, most_bytes);
                entry.object.admit_senders(parking);
                Ok(0)
            }
            IPC_RMID => {
                self.queues.own(who, id)?;
                self.queues.remove(id)?.destroy(parking);
                Ok(0)
            }
            _ => Err(EINVAL),
        }
    }

    /// `struct msginfo`, in which three fields say what is `in_use` if that is asked.
    fn information(&self, in_use: bool) -> [u32; 8] {
        const SEGMENT_SIZE: u32 = 16;
        let total = |part: fn(&Mailbox) -> u64| self.queues.entries().map(|entry| part(&entry.object) as u32).sum();
        let [queues, messages, bytes] = match in_use {
            true => [self.queues.count, total(Mailbox::count), total(|queue| queue.bytes)],
            false => [MOST_QUEUES * (QUEUE_BYTES / 1024), QUEUE_BYTES, QUEUE_BYTES],
        };
        [
            queues,
            messages,
            self.longest_message,
            self.queue_bytes,
            self.queues.limit,
            SEGMENT_SIZE,
            bytes,
            u16::MAX.into(),
        ]
    }

    /// `/proc/sysvipc/msg`.
    pub fn list(&self, text: &mut Text) -> Result<()> {
        write!(text, "       key      msqid perms      cbytes       qnum lspid lrpid")?;
        writeln!(text, "   uid   gid  cuid  cgid      stime      rtime      ctime")?;
        self.queues.entries().try_for_each(|entry| {
            let (Mailbox { sent, received, bytes, .. }, count) = (&entry.object, entry.object.count());
            write!(text, "{entry}  {bytes:10} {count:10} {:5} {:5}", sent.process.0, received.process.0)?;
            writeln!(text, " {} {:10} {:10} {:10}", entry.permissions, sent.date, received.date, entry.changed)
        })
    }
}
