//! The calls on POSIX message queues, and what a queue is as a stream.

use super::{Listener, Queue};
use crate::IpcService;
use crate::mailbox::{Choice, Message, Receiver};
use linux_raw_sys::general::SI_MESGQ;
use tessera_api::errno::{EBUSY, EINVAL, EMSGSIZE, ENOTTY};
use tessera_api::readiness::{EVENTS, INPUT, OUTPUT, READABLE, WRITABLE};
use tessera_api::{
    CURRENT_POSITION, CredentialId, Handle, IpcCaller, MessageQueues, Notification, OpenedQueue, Pid, QueueAttributes,
    QueueRequest, Received, SignalInfo, Stream, Transfer, copy_out,
};
use tessera_sdk::fallible::Text;
use tessera_sdk::{Lease, LeaseMut, Result, Shared, Token};

impl Queue {
    fn events(&self) -> u32 {
        let readable = if self.mailbox.count() > 0 { READABLE } else { 0 };
        readable | if self.mailbox.count() < self.mailbox.most_messages { WRITABLE } else { 0 }
    }
}

impl IpcService {
    fn publish(&self, queue: &Queue, news: u32) {
        queue.handles.iter().for_each(|handle| self.readiness.change(handle.0, EVENTS, queue.events(), news));
    }
}

impl MessageQueues for IpcService {
    fn open_queue(
        &self,
        handle: Handle,
        credential: CredentialId,
        name: &[u8],
        request: QueueRequest,
    ) -> Result<OpenedQueue> {
        let person = self.people.find(credential)?;
        let mut queues = self.queues.lock();
        self.readiness.reserve(handle.0)?;
        queues.open(handle, &person, name, &request)?;
        let queue = queues.get(handle)?;
        self.readiness.publish(handle.0, queue.events());
        Ok(OpenedQueue { mode: queue.mode, creator: queue.creator.id })
    }

    fn unlink_queue(&self, credential: CredentialId, name: &[u8]) -> Result<()> {
        let person = self.people.find(credential)?;
        self.queues.lock().unlink(&person, name)
    }

    fn post(&self, who: IpcCaller, handle: Handle, priority: u32, may_wait: bool, text: Lease<'_>) -> Result<()> {
        let person = self.people.find(who.credential)?;
        let mut queues = self.queues.lock();
        let queue = queues.get(handle)?;
        if text.len() as u64 > queue.message_size {
            return Err(EMSGSIZE);
        }
        let was_empty = queue.mailbox.count() == 0;
        queue.mailbox.send(&self.parking, who, Message::new(priority.into(), text)?, may_wait)?;
        if queue.mailbox.count() == 0 {
            return Ok(());
        }
        self.publish(queue, INPUT);
        if let Some(listener) = queue.listener.take_if(|_| was_empty) {
            let Notification { signal, value, .. } = listener.how;
            let user = person.credentials.user.real;
            let info = SignalInfo { signal, code: SI_MESGQ, process: who.process, user, value };
            // The message is sent, whether or not anyone is left to hear of it.
            let _ = self.processes.signal_addressee(listener.who, info);
        }
        Ok(())
    }

    fn fetch(&self, who: IpcCaller, handle: Handle, may_wait: bool, into: LeaseMut<'_>) -> Result<Received> {
        let mut queues = self.queues.lock();
        let queue = queues.get(handle)?;
        if (into.len() as u64) < queue.message_size {
            return Err(EMSGSIZE);
        }
        let receiver = Receiver { who, choice: Choice::Any, longest: into.len() };
        let received = queue.mailbox.receive(&self.parking, receiver, may_wait, into)?;
        self.publish(queue, OUTPUT);
        Ok(received)
    }

    fn withdraw(&self, handle: Handle, thread: Pid) -> Result<()> {
        self.queues.lock().get(handle).map(|queue| queue.mailbox.withdraw(thread))
    }

    fn notify(&self, who: IpcCaller, handle: Handle, how: Notification) -> Result<()> {
        let who = self.processes.addressee(who.process, who.credential)?;
        let mut queues = self.queues.lock();
        let queue = queues.get(handle)?;
        // The description may have outlived the process that asked through it.
        let is_there = |earlier: Listener| self.processes.signal_addressee(earlier.who, SignalInfo::default()).is_ok();
        if queue.listener.is_some_and(is_there) {
            return Err(EBUSY);
        }
        queue.listener = Some(Listener { who, how, through: handle });
        Ok(())
    }

    fn stop_notifying(&self, handle: Handle, process: Pid) -> Result<()> {
        self.queues.lock().get(handle)?.listener.take_if(|earlier| earlier.who.process == process);
        Ok(())
    }

    fn attributes(&self, handle: Handle) -> Result<QueueAttributes> {
        self.queues.lock().get(handle).map(|queue| QueueAttributes {
            flags: 0,
            capacity: queue.mailbox.most_messages as i64,
            message_size: queue.message_size as i64,
            messages: queue.mailbox.count() as i64,
        })
    }
}

impl Stream for IpcService {
    fn readiness(&self) -> Result<Shared<Token>> {
        Ok(self.readiness.shared())
    }

    /// A queue reads as one line of status.
    fn read(&self, transfer: Transfer, offset: u64, into: LeaseMut<'_>) -> Result<usize> {
        let (mut queues, mut line) = (self.queues.lock(), Text::default());
        let queue = queues.get(transfer.handle)?;
        let Listener { who, how: Notification { method, signal, .. }, .. } = queue.listener.unwrap_or_default();
        let bytes = queue.mailbox.bytes;
        writeln!(line, "QSIZE:{bytes:<10} NOTIFY:{method:<5} SIGNO:{signal:<5} NOTIFY_PID:{:<6}", who.process.0)?;
        let position = &mut queues.openings.get(transfer.handle)?.position;
        let (start, room) = (if offset == CURRENT_POSITION { *position } else { offset }, into.len());
        let count = copy_out(line.0.get(start as usize..).unwrap_or_default(), into)?.min(room);
        if offset == CURRENT_POSITION {
            *position += count as u64;
        }
        Ok(count)
    }

    fn write(&self, _: Transfer, _: u64, _: Lease<'_>) -> Result<usize> {
        Err(EINVAL)
    }

    fn control(&self, _: Transfer, _: u32, _: u64, _: Lease<'_>, _: LeaseMut<'_>) -> Result<u64> {
        Err(ENOTTY)
    }

    fn close(&self, handle: Handle) -> Result<()> {
        self.queues.lock().close(handle)
    }
}
