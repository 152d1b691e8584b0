//! A queue of messages with those who wait to send and to receive, for System V and POSIX alike.

use crate::now;
use crate::parking::Parking;
use alloc::{collections::VecDeque, vec::Vec};
use tessera_api::errno::{E2BIG, EAGAIN, EIDRM};
use tessera_api::{IpcCaller, PARKED, Pid, Received};
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::{Lease, LeaseMut, Result};

pub struct Message {
    /// Its type, or its priority.
    rank: i64,
    text: Vec<u8>,
}

impl Message {
    pub fn new(rank: i64, from: Lease<'_>) -> Result<Self> {
        let mut text = Vec::new();
        if !from.is_empty() {
            text.try_make_room(from.len())?;
            from.append(0, from.len(), &mut text)?;
        }
        Ok(Self { rank, text })
    }

    pub fn length(&self) -> usize {
        self.text.len()
    }

    /// Copies as much as fits.
    pub fn copy_to(&self, into: LeaseMut<'_>) -> Result<Received> {
        let received = Received { rank: self.rank, length: self.text.len().min(into.len()) };
        tessera_api::copy_out(&self.text, into).map(|_| received)
    }
}

/// Which message a receiver wants: the first that fits, or with `AtMost` the first of the lowest rank.
#[derive(Clone, Copy)]
pub enum Choice {
    Any,
    Equal(i64),
    Other(i64),
    AtMost(i64),
}

impl Choice {
    fn accepts(self, message: &Message) -> bool {
        match self {
            Self::Any => true,
            Self::Equal(rank) => message.rank == rank,
            Self::Other(rank) => message.rank != rank,
            Self::AtMost(rank) => message.rank <= rank,
        }
    }
}

pub struct Receiver {
    pub who: IpcCaller,
    pub choice: Choice,
    /// It gets `E2BIG` instead of a longer message.
    pub longest: usize,
}

/// Who did something last, and at what date.
#[derive(Clone, Copy, Default)]
pub struct Use {
    pub process: Pid,
    pub date: u64,
}

impl Use {
    pub fn by(process: Pid) -> Self {
        Self { process, date: now() }
    }
}

#[derive(Default)]
pub struct Mailbox {
    messages: VecDeque<Message>,
    /// Whether a message goes before those of lower rank, and a waiter before those of lower priority.
    by_priority: bool,
    pub bytes: u64,
    pub most_messages: u64,
    pub most_bytes: u64,
    /// In the order in which they are served.
    senders: VecDeque<(IpcCaller, Message)>,
    receivers: VecDeque<Receiver>,
    pub sent: Use,
    pub received: Use,
}

impl Mailbox {
    pub fn new(most_messages: u64, most_bytes: u64, by_priority: bool) -> Self {
        Self { most_messages, most_bytes, by_priority, ..Self::default() }
    }

    pub fn count(&self) -> u64 {
        self.messages.len() as u64
    }

    pub fn message(&self, position: usize) -> Option<&Message> {
        self.messages.get(position)
    }

    fn has_room(&self, message: &Message) -> bool {
        self.count() < self.most_messages && self.bytes + message.text.len() as u64 <= self.most_bytes
    }

    fn stays_ahead(&self, earlier: &IpcCaller, later: &IpcCaller) -> bool {
        !self.by_priority || earlier.priority >= later.priority
    }

    /// Sends, parks the caller, or gives `EAGAIN`.
    pub fn send(&mut self, parking: &Parking, who: IpcCaller, message: Message, may_wait: bool) -> Result<()> {
        if self.has_room(&message) {
            return self.accept(parking, who.process, message);
        }
        if !may_wait {
            return Err(EAGAIN);
        }
        parking.park(who.thread)?;
        let position = self.senders.partition_point(|(earlier, _)| self.stays_ahead(earlier, &who));
        self.senders.try_insert_at(position, (who, message)).and(Err(PARKED))
    }

    /// Hands a message to the first receiver that can take it, or else keeps it.
    fn accept(&mut self, parking: &Parking, sender: Pid, message: Message) -> Result<()> {
        self.messages.try_make_room(1)?;
        self.sent = Use::by(sender);
        while let Some(position) = self.receivers.iter().position(|receiver| receiver.choice.accepts(&message))
            && let Some(Receiver { who, longest, .. }) = self.receivers.remove(position)
        {
            if message.text.len() <= longest {
                self.received = Use::by(who.process);
                parking.deliver(who.thread, message);
                return Ok(());
            }
            parking.settle(who.thread, Err(E2BIG));
        }
        let position = self.messages.partition_point(|earlier| !self.by_priority || earlier.rank >= message.rank);
        self.bytes += message.text.len() as u64;
        self.messages.try_insert_at(position, message)
    }

    /// Receives, parks the caller, or gives `EAGAIN`.
    pub fn receive(
        &mut self,
        parking: &Parking,
        receiver: Receiver,
        may_wait: bool,
        into: LeaseMut<'_>,
    ) -> Result<Received> {
        let mut fitting = self.messages.iter().enumerate().filter(|(_, message)| receiver.choice.accepts(message));
        let found = match receiver.choice {
            Choice::AtMost(_) => fitting.min_by_key(|(_, message)| message.rank),
            _ => fitting.next(),
        };
        let Some((position, message)) = found else {
            if !may_wait {
                return Err(EAGAIN);
            }
            parking.park_receiver(receiver.who.thread)?;
            let position = self.receivers.partition_point(|earlier| self.stays_ahead(&earlier.who, &receiver.who));
            return self.receivers.try_insert_at(position, receiver).and(Err(PARKED));
        };
        if message.text.len() > receiver.longest {
            return Err(E2BIG);
        }
        let received = message.copy_to(into)?;
        self.bytes -= message.text.len() as u64;
        self.messages.remove(position);
        self.received = Use::by(receiver.who.process);
        self.admit_senders(parking);
        Ok(received)
    }

    /// Settles the senders for whose messages there is room now.
    pub fn admit_senders(&mut self, parking: &Parking) {
        while self.count() < self.most_messages
            && let Some(position) = self.senders.iter().position(|(_, message)| self.has_room(message))
            && let Some((who, message)) = self.senders.remove(position)
        {
            parking.settle(who.thread, self.accept(parking, who.process, message));
        }
    }

    pub fn withdraw(&mut self, thread: Pid) {
        self.senders.retain(|(who, _)| who.thread != thread);
        self.receivers.retain(|receiver| receiver.who.thread != thread);
    }

    pub fn destroy(self, parking: &Parking) {
        let waiters =
            self.senders.iter().map(|(who, _)| who).chain(self.receivers.iter().map(|receiver| &receiver.who));
        waiters.for_each(|who| parking.settle(who.thread, Err(EIDRM)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Office(Mailbox, Parking);

    fn caller(thread: u32) -> IpcCaller {
        IpcCaller { thread: Pid(thread), ..IpcCaller::default() }
    }

    impl Office {
        fn send(&mut self, thread: u32, rank: i64, text: &[u8]) -> Result<()> {
            self.0.send(&self.1, caller(thread), Message::new(rank, text.into())?, true)
        }

        /// The first byte of the message.
        fn receive(&mut self, thread: u32, choice: Choice, longest: usize) -> Result<u8> {
            let (receiver, mut text) = (Receiver { who: caller(thread), choice, longest }, [0]);
            self.0.receive(&self.1, receiver, true, text.as_mut_slice().into()).map(|_| text[0])
        }
    }

    #[test]
    fn a_full_queue_takes_parked_messages_in_by_priority() {
        let mut office = Office(Mailbox::new(2, u64::MAX, true), Parking::new().unwrap());
        let sent = [(1, 1, b"a"), (2, 5, b"b"), (3, 1, b"c"), (4, 9, b"d")]
            .map(|(at, rank, text)| office.send(at, rank, text));
        assert_eq!(sent, [Ok(()), Ok(()), Err(PARKED), Err(PARKED)]);
        assert_eq!(office.receive(5, Choice::Any, 1), Ok(b'b'));
        assert_eq!([office.1.outcome(3), office.1.outcome(4)], [Some(Ok(())), None]);
        assert_eq!([(); 3].map(|()| office.receive(5, Choice::Any, 1)), b"adc".map(Ok));
    }

    #[test]
    fn a_message_goes_to_the_first_receiver_that_can_take_it() {
        let mut office = Office(Mailbox::new(9, 9, false), Parking::new().unwrap());
        for (thread, choice, longest) in [(1, Choice::Other(7), 9), (2, Choice::Any, 1), (3, Choice::AtMost(7), 9)] {
            assert_eq!(office.receive(thread, choice, longest), Err(PARKED));
        }
        assert_eq!((office.send(4, 7, b"xy"), office.0.count()), (Ok(()), 0));
        assert_eq!([1, 2, 3].map(|thread| office.1.outcome(thread)), [None, Some(Err(E2BIG)), Some(Ok(()))]);
        office.0.destroy(&office.1);
        assert_eq!(office.1.collect(Pid(3), [0; 4].as_mut_slice().into()), Ok(Received { rank: 7, length: 2 }));
        assert_eq!(office.1.outcome(1), Some(Err(EIDRM)));
    }
}
