//! The `ipc` service: System V IPC and POSIX message queues.
//!
//! Each of the four kinds has one lock. A caller's credentials are fetched before it is taken, and the lock of the
//! parked threads comes after it.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod mailbox;
mod messages;
mod parking;
mod people;
mod queues;
mod registry;
mod semaphore_set;
mod semaphores;
mod settings;
mod shared_memory;

use crate::messages::Messages;
use crate::parking::Parking;
use crate::people::People;
use crate::queues::Queues;
use crate::semaphores::Semaphores;
use crate::shared_memory::SharedMemory;
use tessera_api::readiness::Readiness;
use tessera_api::{IpcCaller, IpcControl, Pid, Placed, Processes, Received, Requester, Segments, SpaceId, SystemV};
use tessera_sdk::sync::Mutex;
use tessera_sdk::{Lease, LeaseMut, Result, Service, Shared, Token, time};

/// The services that `ipc` calls.
pub struct Needs {
    /// Says what credentials stand for, and sends the signals of `mq_notify`.
    pub processes: &'static dyn Processes,
    /// Keeps and maps shared memory.
    pub segments: &'static dyn Segments,
}

/// The service. A restart removes every object.
pub struct IpcService {
    processes: &'static dyn Processes,
    people: People,
    parking: Parking,
    readiness: Readiness,
    semaphores: Mutex<Semaphores>,
    messages: Mutex<Messages>,
    shared_memory: Mutex<SharedMemory>,
    queues: Mutex<Queues>,
}

/// The date in seconds.
fn now() -> u64 {
    time::wall() / 1_000_000_000
}

impl Service for IpcService {
    type Needs = Needs;

    fn new(Needs { processes, segments }: Needs) -> Result<Self> {
        Ok(Self {
            processes,
            people: People::new(processes),
            parking: Parking::new()?,
            readiness: Readiness::new()?,
            semaphores: Mutex::new(Semaphores::new()?),
            messages: Mutex::new(Messages::new()?),
            shared_memory: Mutex::new(SharedMemory::new(segments)?),
            queues: Mutex::new(Queues::new()),
        })
    }
}

impl SystemV for IpcService {
    fn outcomes(&self) -> Result<Shared<Token>> {
        Ok(self.parking.shared())
    }

    fn collect(&self, thread: Pid, into: LeaseMut<'_>) -> Result<Received> {
        self.parking.collect(thread, into)
    }

    fn get_semaphores(&self, who: IpcCaller, key: u32, count: i32, flags: u32) -> Result<u32> {
        let person = self.people.find(who.credential)?;
        self.semaphores.lock().get(&person, key, count, flags)
    }

    fn operate(&self, who: IpcCaller, id: i32, undo: u64, operations: &[u8]) -> Result<()> {
        let person = self.people.find(who.credential)?;
        self.semaphores.lock().operate(&self.parking, who, &person, id, undo, operations)
    }

    fn withdraw_operations(&self, id: i32, thread: Pid) -> Result<()> {
        self.semaphores.lock().withdraw(id, thread);
        Ok(())
    }

    fn undo(&self, list: u64, process: Pid) -> Result<()> {
        self.semaphores.lock().undo(&self.parking, list, process);
        Ok(())
    }

    fn control_semaphores(&self, who: IpcCaller, what: IpcControl, from: Lease<'_>, into: LeaseMut<'_>) -> Result<u32> {
        let person = self.people.find(who.credential)?;
        self.semaphores.lock().control(&self.parking, who.process, &person, what, from, into)
    }

    fn get_queue(&self, who: IpcCaller, key: u32, flags: u32) -> Result<u32> {
        let person = self.people.find(who.credential)?;
        self.messages.lock().get(&person, key, flags)
    }

    fn send_message(&self, who: IpcCaller, id: i32, kind: i64, flags: u32, text: Lease<'_>) -> Result<()> {
        let person = self.people.find(who.credential)?;
        self.messages.lock().send(&self.parking, who, &person, id, (kind, flags), text)
    }

    fn receive_message(&self, who: IpcCaller, id: i32, kind: i64, flags: u32, into: LeaseMut<'_>) -> Result<Received> {
        let person = self.people.find(who.credential)?;
        self.messages.lock().receive(&self.parking, who, &person, id, (kind, flags), into)
    }

    fn withdraw_message(&self, id: i32, thread: Pid) -> Result<()> {
        self.messages.lock().withdraw(id, thread);
        Ok(())
    }

    fn control_queue(&self, who: IpcCaller, what: IpcControl, from: Lease<'_>, into: LeaseMut<'_>) -> Result<u32> {
        let person = self.people.find(who.credential)?;
        self.messages.lock().control(&self.parking, &person, what, from, into)
    }

    fn get_segment(&self, who: IpcCaller, key: u32, size: u64, flags: u32) -> Result<u32> {
        let person = self.people.find(who.credential)?;
        self.shared_memory.lock().get(who.process, &person, key, size, flags)
    }

    fn attach_segment(&self, who: IpcCaller, space: Requester, id: i32, address: u64, flags: u32) -> Result<Placed> {
        let person = self.people.find(who.credential)?;
        self.shared_memory.lock().attach(who.process, &person, space, id, address, flags)
    }

    fn detach_segment(&self, process: Pid, space: SpaceId, address: u64) -> Result<()> {
        self.shared_memory.lock().detach(process, space, address)
    }

    fn control_segment(&self, who: IpcCaller, what: IpcControl, from: Lease<'_>, into: LeaseMut<'_>) -> Result<u32> {
        let person = self.people.find(who.credential)?;
        self.shared_memory.lock().control(&person, what, from, into)
    }
}
