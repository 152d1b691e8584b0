//! Making sockets, and connecting them.

use super::{Socket, addresses, caller, open};
use crate::Task;
use crate::dispatch::Handler;
use crate::files::{Direction, Files, Request, check_flags, transfer};
use crate::user::UserPtr;
use linux_raw_sys::general::{O_CLOEXEC, O_NONBLOCK};
use tessera_api::errno::{EAGAIN, EALREADY, EINPROGRESS};
use tessera_api::{Transfer, socket_name};
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    // Lacks: raw, ping and packet sockets, and any family but Unix, IPv4, IPv6 and netlink. Netlink has only
    // `NETLINK_ROUTE`, which lists links and addresses.
    __NR_socket => create,
    __NR_socketpair => create_pair,
    __NR_listen => |task: &mut Task, descriptor: i32, backlog: u32| {
        task.shim.network.sockets.listen(transfer(task, &*open(task, descriptor)?), backlog)
    },
    // Lacks: any interface but loopback. A TCP request that waits for room in a backlog never times out.
    __NR_connect => connect,
    __NR_accept => |task: &mut Task, descriptor: i32, address: UserPtr<u8>, length: UserPtr<i32>| {
        accept(task, descriptor, address, length, 0)
    },
    __NR_accept4 => accept,
    __NR_shutdown => |task: &mut Task, descriptor: i32, how: u32| {
        task.shim.network.sockets.shut_down(open(task, descriptor)?.stream_handle(), how)
    },
};

/// The bits of a type that are its `SOCK_*` kind. The rest are `O_*` flags.
const KIND: u32 = 0xf;
const FLAGS: u32 = O_CLOEXEC | O_NONBLOCK;

fn create(task: &mut Task, family: u32, kind: u32, protocol: u32) -> Result<usize> {
    check_flags(kind, KIND | FLAGS)?;
    let number = task.shim.network.numbers.choose()?;
    task.shim.network.sockets.create(number.handle(), family, kind & KIND, protocol)?;
    let description = Socket::adopt(task, number, kind)?;
    Files::install(task, &description, kind & O_CLOEXEC != 0)
}

fn create_pair(task: &mut Task, family: u32, kind: u32, protocol: u32, numbers: UserPtr<[i32; 2]>) -> Result<()> {
    check_flags(kind, KIND | FLAGS)?;
    let pair = [task.shim.network.numbers.choose()?, task.shim.network.numbers.choose()?];
    let caller = Transfer { handle: pair[0].handle(), flags: 0, process: task.pid(), credential: task.credential() };
    task.shim.network.sockets.create_pair(caller, pair[1].handle(), family, kind & KIND, protocol)?;
    // Each gets an owner before any failure can return.
    let [first, second] = pair.map(|number| Socket::adopt(task, number, kind));
    Files::install_pair(task, [&first?, &second?], kind & O_CLOEXEC != 0, numbers)
}

fn connect(task: &mut Task, descriptor: i32, address: UserPtr<u8>, length: i32) -> Result<()> {
    let (open, mut room) = (Files::get(task, descriptor)?, [0; _]);
    let address = addresses::take(task, address, length, &mut room)?;
    let (socket, request) = (Socket::of(&open)?, Request::new(task, &open, Direction::Write));
    // What to say if the wait is cut short.
    let mut progress = None;
    let outcome = request.block(|| {
        match task.shim.network.sockets.connect(caller(&request, 0), socket.locate(task, address)?, address) {
            Err(error @ (EINPROGRESS | EALREADY)) => {
                progress.get_or_insert(error);
                Err(EAGAIN)
            }
            outcome => outcome,
        }
    });
    socket.release_lost();
    outcome.map_err(|error| progress.filter(|_| error == EAGAIN).unwrap_or(error))
}

fn accept(task: &mut Task, descriptor: i32, address: UserPtr<u8>, length: UserPtr<i32>, flags: u32) -> Result<usize> {
    let number = task.shim.network.numbers.choose()?;
    let handle = number.handle();
    {
        let open = Files::get(task, descriptor)?;
        check_flags(flags, FLAGS)?;
        Socket::of(&open)?;
        let request = Request::new(task, &open, Direction::Read);
        request.block(|| {
            Files::check_room(task).and_then(|()| task.shim.network.sockets.accept(caller(&request, 0), handle))
        })?;
    }
    let description = Socket::adopt(task, number, flags)?;
    if !address.is_null() {
        addresses::give_name(task, handle, socket_name::FORMER_PEER, address, length)?;
    }
    Files::install(task, &description, flags & O_CLOEXEC != 0)
}
