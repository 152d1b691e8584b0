//! `sendto` and `recvfrom`, and their forms with a `msghdr` or an array of them.

use super::transfer::{Arrival, Extras};
use super::{Socket, addresses, open};
use crate::Task;
use crate::dispatch::Handler;
use crate::files::{Buffer, Description, Direction, Files, Part, Parts, Request, Sink, Source, Vector};
use crate::time::{Timespec, deadline_after};
use crate::user::UserPtr;
use alloc::vec::Vec;
use core::mem::offset_of;
use linux_raw_sys::general::UIO_MAXIOV;
use linux_raw_sys::net::{
    AF_UNIX, MSG_CMSG_CLOEXEC, MSG_CTRUNC, MSG_DONTWAIT, MSG_OOB, SCM_RIGHTS, SOL_SOCKET, mmsghdr, msghdr,
};
use tessera_api::errno::{EINVAL, EMSGSIZE, ENOBUFS, EOPNOTSUPP};
use tessera_api::{ADDRESS_ROOM, ControlHeader, MSG_CONTINUED, control_messages};
use tessera_sdk::fallible::{Arc, TryGrow};
use tessera_sdk::time::monotonic;
use tessera_sdk::{MAX_BYTES, Result};
use zerocopy::{FromBytes, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    // Lacks: `MSG_FASTOPEN`.
    __NR_sendto => send_to,
    __NR_recvfrom => receive_from,
    // Lacks: `MSG_FASTOPEN`, and more than 4096 bytes of control messages.
    __NR_sendmsg => |task: &mut Task, descriptor: i32, header: UserPtr<Header>, flags: u32| {
        send_message(task, &*open(task, descriptor)?, header, flags).map(|(count, _)| count)
    },
    __NR_recvmsg => |task: &mut Task, descriptor: i32, header: UserPtr<Header>, flags: u32| {
        let mut delivery = receive_message(task, &*open(task, descriptor)?, header, flags)?;
        delivery.finish(task)
    },
    __NR_sendmmsg => send_messages,
    // Lacks: keeping for the next call an error that comes after the first message.
    __NR_recvmmsg => receive_messages,
};

const MSG_WAITFORONE: u32 = 0x1_0000;
const MSG_FASTOPEN: u32 = 0x2000_0000;
/// The most descriptions in one message: Linux's `SCM_MAX_FD`.
const MOST_RIGHTS: usize = 253;

#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
struct Header {
    name: usize,
    name_length: [i32; 2],
    parts: usize,
    part_count: usize,
    control: usize,
    control_length: usize,
    flags: [u32; 2],
}

same_layout!(Header, msghdr, name_length: msg_namelen, parts: msg_iov, control_length: msg_controllen, flags: msg_flags);

impl Header {
    /// Copies one in, with a length of the name that is within bounds.
    fn read(task: &Task, pointer: UserPtr<Self>) -> Result<Self> {
        let mut header = pointer.read(task)?;
        header.name_length[0] = if header.name == 0 { 0 } else { header.name_length[0].min(ADDRESS_ROOM as i32) };
        match header {
            Self { name_length: [..0, _], .. } => Err(EINVAL),
            Self { part_count, .. } if part_count > UIO_MAXIOV as usize => Err(EMSGSIZE),
            _ => Ok(header),
        }
    }
}

fn field<T>(header: UserPtr<Header>, offset: usize) -> UserPtr<T> {
    UserPtr::new(header.address().wrapping_add(offset))
}

/// Starts a transfer with a program's flags, and gives those of them that it may pass on.
#[inline(always)]
fn begin<'a>(
    task: &'a Task,
    description: &'a Description,
    direction: Direction,
    flags: u32,
) -> Result<(Request<'a>, u32)> {
    let request = Request::new(task, description, direction);
    if flags & MSG_DONTWAIT != 0 {
        request.stop_blocking();
    }
    if flags & MSG_FASTOPEN != 0 && direction == Direction::Write {
        return Err(EOPNOTSUPP);
    }
    Ok((request, flags & !MSG_CONTINUED))
}

fn send_to(
    task: &mut Task,
    descriptor: i32,
    buffer: usize,
    size: usize,
    flags: u32,
    to: UserPtr<u8>,
    length: i32,
) -> Result<usize> {
    let mut from = Source::User(Parts::one(task, buffer, size)?);
    let open = Files::get(task, descriptor)?;
    let (socket, (request, flags)) = (Socket::of(&open)?, begin(task, &open, Direction::Write, flags)?);
    if to.is_null() {
        return socket.send_plain(&request, flags, &mut from);
    }
    let mut room = [0; _];
    let mut extras = Extras { address: addresses::take(task, to, length, &mut room)?, ..Extras::default() };
    socket.send(&request, flags, &mut extras, &mut from)
}

fn receive_from(
    task: &mut Task,
    descriptor: i32,
    buffer: usize,
    size: usize,
    flags: u32,
    sender: UserPtr<u8>,
    length: UserPtr<i32>,
) -> Result<usize> {
    let mut into = Sink::User(Parts::one(task, buffer, size)?);
    let open = Files::get(task, descriptor)?;
    let (socket, (request, flags)) = (Socket::of(&open)?, begin(task, &open, Direction::Read, flags)?);
    if sender.is_null() {
        return socket.receive_plain(&request, flags, &mut into);
    }
    let mut arrival = Arrival::new();
    let outcome = socket.receive(&request, flags, &mut into, &mut arrival);
    task.shim.network.flight.refuse(arrival.receipt.parcel, flags);
    outcome.and_then(|count| addresses::give(task, arrival.parts()?.0, sender, length).map(|()| count))
}

/// Gives the count, and whether that was all.
fn send_message(task: &Task, description: &Description, header: UserPtr<Header>, flags: u32) -> Result<(usize, bool)> {
    let (socket, header) = (Socket::of(description)?, Header::read(task, header)?);
    let (mut room, mut vector, mut buffer) = ([0; _], Vector::new(), Buffer::<u8, 64>::new());
    let address = addresses::take(task, UserPtr::new(header.name), header.name_length[0], &mut room)?;
    let mut from = Source::User(vector.read(task, UserPtr::<Part>::new(header.parts), header.part_count)?);
    if header.control_length > MAX_BYTES {
        return Err(ENOBUFS);
    }
    let control = buffer.room(header.control_length)?;
    if !control.is_empty() {
        UserPtr::new(header.control).read_slice(task, control)?;
    }
    let ((request, flags), network) = (begin(task, description, Direction::Write, flags)?, &task.shim.network);
    let rights = rights_in(task, socket, control)?;
    let mut extras = Extras { address, control, parcel: network.flight.wrap(task, rights)? };
    let outcome = socket.send(&request, flags, &mut extras, &mut from);
    network.flight.refuse(extras.parcel, 0);
    outcome.map(|count| (count, from.len() == 0))
}

/// Checks the lengths of control messages, and gives the descriptions that they name.
fn rights_in(task: &Task, socket: &Socket, control: &[u8]) -> Result<Vec<Arc<Description>>> {
    let mut rights = Vec::new();
    for message in control_messages(control) {
        if let ((SOL_SOCKET, SCM_RIGHTS, data), AF_UNIX) = (message?, socket.family()) {
            let (numbers, _) = data.as_chunks();
            if rights.len() + numbers.len() > MOST_RIGHTS {
                return Err(EINVAL);
            }
            numbers.iter().try_for_each(|&number| rights.try_push(Files::hold(task, i32::from_ne_bytes(number))?))?;
        }
    }
    Ok(rights)
}

/// A message whose bytes are in place. Its descriptions get their numbers once the socket is no longer borrowed.
struct Delivery {
    header: UserPtr<Header>,
    count: usize,
    flags: u32,
    rights: Vec<Arc<Description>>,
    /// The program's buffer for control messages, and how much of it is used.
    control: Part,
    used: usize,
}

fn receive_message(task: &Task, description: &Description, pointer: UserPtr<Header>, flags: u32) -> Result<Delivery> {
    let (socket, header) = (Socket::of(description)?, Header::read(task, pointer)?);
    let (mut vector, mut arrival) = (Vector::new(), Arrival::new());
    let mut into = Sink::User(vector.read(task, UserPtr::new(header.parts), header.part_count)?);
    let (request, flags) = begin(task, description, Direction::Read, flags)?;
    let outcome = socket.receive(&request, flags, &mut into, &mut arrival);
    let rights = task.shim.network.flight.unwrap(arrival.receipt.parcel, flags)?;
    let (count, (address, messages)) = (outcome?, arrival.parts()?);
    let control = Part { address: header.control, length: if header.control == 0 { 0 } else { header.control_length } };
    let flags = arrival.receipt.flags | flags & MSG_CMSG_CLOEXEC;
    let mut delivery = Delivery { header: pointer, count, flags, rights, control, used: 0 };
    if header.name != 0 {
        addresses::give(task, address, UserPtr::new(header.name), field(pointer, offset_of!(Header, name_length)))?;
    }
    // As on Linux, a bad buffer for these costs only them.
    control_messages(messages).flatten().for_each(|(level, kind, data)| _ = delivery.put(task, level, kind, data));
    Ok(delivery)
}

impl Delivery {
    /// The room for the data of one more control message, if there is any for its header.
    fn room(&self) -> Option<usize> {
        (self.control.length - self.used).checked_sub(ControlHeader::SIZE)
    }

    /// Adds as much of a control message as fits.
    fn put(&mut self, task: &Task, level: u32, kind: u32, data: &[u8]) -> Result<()> {
        if self.room().is_none_or(|room| room < data.len()) {
            self.flags |= MSG_CTRUNC;
        }
        let Some(room) = self.room() else { return Ok(()) };
        let (data, start) = (&data[..room.min(data.len())], self.control.address.wrapping_add(self.used));
        UserPtr::new(start).write(task, &ControlHeader { length: ControlHeader::SIZE + data.len(), level, kind })?;
        UserPtr::new(start.wrapping_add(ControlHeader::SIZE)).write_slice(task, data)?;
        self.used += ControlHeader::space(data.len()).min(ControlHeader::SIZE + room);
        Ok(())
    }

    /// Gives numbers to as many descriptions as there is room for.
    #[cold]
    fn install_rights(&mut self, task: &mut Task) {
        let (mut numbers, mut count) = ([0; MOST_RIGHTS], 0);
        let room = self.room().unwrap_or(0) / size_of::<i32>();
        for (description, number) in self.rights.iter().zip(&mut numbers).take(room) {
            let Ok(installed) = Files::install(task, description, self.flags & MSG_CMSG_CLOEXEC != 0) else { break };
            (*number, count) = (installed as i32, count + 1);
        }
        if count > 0 && self.put(task, SOL_SOCKET, SCM_RIGHTS, numbers[..count].as_bytes()).is_err() {
            numbers[..core::mem::take(&mut count)].iter().for_each(|&number| Files::withdraw(task, number as usize));
        }
        if count < self.rights.len() {
            self.flags |= MSG_CTRUNC;
        }
    }

    fn finish(&mut self, task: &mut Task) -> Result<usize> {
        if !self.rights.is_empty() {
            self.install_rights(task);
        }
        field(self.header, offset_of!(Header, flags)).write(task, &self.flags)?;
        field(self.header, offset_of!(Header, control_length)).write(task, &self.used).map(|()| self.count)
    }
}

/// Runs `transfer` on the headers of an array until it says to stop, and stores each count. Gives how many succeeded.
fn for_each_message(
    task: &mut Task,
    array: usize,
    count: u32,
    mut transfer: impl FnMut(&mut Task, UserPtr<Header>) -> Result<(usize, bool)>,
) -> Result<u32> {
    for done in 0..count {
        let header = UserPtr::new(UserPtr::<mmsghdr>::new(array).add(done as usize).address());
        let outcome = transfer(task, header).and_then(|(length, goes_on)| {
            field(header, offset_of!(mmsghdr, msg_len)).write(task, &(length as u32)).map(|()| goes_on)
        });
        match outcome {
            Ok(true) => {}
            Ok(false) => return Ok(done + 1),
            Err(error) => return if done > 0 { Ok(done) } else { Err(error) },
        }
    }
    Ok(count)
}

/// A reference to a socket that outlives changes to the table.
fn hold(task: &Task, descriptor: i32) -> Result<Arc<Description>> {
    open(task, descriptor).and_then(|_| Files::hold(task, descriptor))
}

fn send_messages(task: &mut Task, descriptor: i32, array: usize, count: u32, flags: u32) -> Result<u32> {
    let description = hold(task, descriptor)?;
    for_each_message(task, array, count.min(UIO_MAXIOV), |task, header| send_message(task, &description, header, flags))
}

/// As on Linux, the timeout is looked at only between messages.
fn receive_messages(
    task: &mut Task,
    descriptor: i32,
    array: usize,
    count: u32,
    mut flags: u32,
    timeout: UserPtr<Timespec>,
) -> Result<u32> {
    let deadline = timeout.read_optional(task)?.map(Timespec::to_nanoseconds).transpose()?.map(deadline_after);
    let (description, mut left) = (hold(task, descriptor)?, None);
    let done = for_each_message(task, array, count, |task, header| {
        let mut delivery = receive_message(task, &description, header, flags & !MSG_WAITFORONE)?;
        if flags & MSG_WAITFORONE != 0 {
            flags |= MSG_DONTWAIT;
        }
        left = deadline.map(|deadline| deadline.saturating_sub(monotonic()));
        Ok((delivery.finish(task)?, left != Some(0) && delivery.flags & MSG_OOB == 0))
    })?;
    left.map_or(Ok(()), |left| timeout.write(task, &Timespec::from_nanoseconds(left))).map(|()| done)
}
