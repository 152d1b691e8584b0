//! What travels beside the bytes: control messages in both directions, and the sender's address.

use crate::NetworkService;
use crate::address::{Address, Endpoint, Family, join};
use linux_raw_sys::general::{CAP_SETGID, CAP_SETUID, CAP_SYS_ADMIN};
use linux_raw_sys::net::{SCM_CREDENTIALS, SCM_RIGHTS, SOL_SOCKET, sockaddr_in6};
use tessera_api::errno::{EINVAL, EPERM};
use tessera_api::{ControlHeader, Ids, Parcel, Pid, Receipt, SocketFile, Transfer, control_messages};
use tessera_sdk::{Result, plain};
use zerocopy::{FromBytes, IntoBytes};

/// `struct ucred`.
#[plain]
pub struct Sender {
    pub process: Pid,
    pub user: u32,
    pub group: u32,
}

impl Sender {
    /// Stands for the sender of a message that was sent before anyone asked who sends.
    pub const UNKNOWN: Self = Self { process: Pid(0), user: 65534, group: 65534 };
}

/// A send, apart from its bytes.
#[derive(Clone, Copy, Default)]
pub struct Letter<'a> {
    pub caller: Transfer,
    pub parcel: Parcel,
    pub file: SocketFile,
    pub address: &'a [u8],
    pub control: &'a [u8],
}

impl Letter<'_> {
    #[inline(always)]
    pub fn has(&self, flag: u32) -> bool {
        self.caller.flags & flag != 0
    }
}

/// What comes with bytes on a Unix socket.
#[derive(Clone, Copy, PartialEq)]
pub struct Enclosure {
    pub sender: Sender,
    pub parcel: Parcel,
}

impl Enclosure {
    pub const NONE: Self = Self { sender: Sender::UNKNOWN, parcel: Parcel::NONE };

    /// What a letter encloses. It names its sender if it claims one, or if `signed`.
    #[inline(always)]
    pub fn of(net: &NetworkService, letter: &Letter<'_>, signed: bool) -> Result<Self> {
        if !signed && letter.control.is_empty() {
            return Ok(Self::NONE);
        }
        let (caller, parcel) = (letter.caller, letter.parcel);
        if parcel != Parcel::NONE {
            net.lost.expect()?;
        }
        Ok(Self { sender: sender(net, caller, letter.control, signed)?, parcel })
    }
}

#[cold]
fn sender(net: &NetworkService, caller: Transfer, control: &[u8], signed: bool) -> Result<Sender> {
    let mut claim = None;
    for message in control_messages(control) {
        match message? {
            (SOL_SOCKET, SCM_CREDENTIALS, data) => {
                claim = Some(check_claim(net, caller, Sender::read_from_bytes(data).map_err(|_| EINVAL)?)?);
            }
            (SOL_SOCKET, kind, _) if kind != SCM_RIGHTS => return Err(EINVAL),
            _ => {}
        }
    }
    match claim {
        None if signed => {
            let credentials = net.credentials(caller.credential)?;
            Ok(Sender { process: caller.process, user: credentials.user.real, group: credentials.group.real })
        }
        claim => Ok(claim.unwrap_or(Sender::UNKNOWN)),
    }
}

fn check_claim(net: &NetworkService, caller: Transfer, claim: Sender) -> Result<Sender> {
    if claim.user == u32::MAX || claim.group == u32::MAX {
        return Err(EINVAL);
    }
    let credentials = net.credentials(caller.credential)?;
    let has = |ids: Ids, id| [ids.real, ids.effective, ids.saved].contains(&id);
    if !((claim.process == caller.process || credentials.can(CAP_SYS_ADMIN))
        && (has(credentials.user, claim.user) || credentials.can(CAP_SETUID))
        && (has(credentials.group, claim.group) || credentials.can(CAP_SETGID)))
    {
        return Err(EPERM);
    }
    // The process must exist.
    if claim.process == caller.process { Ok(claim) } else { net.processes.job(claim.process).map(|_| claim) }
}

/// Collects what a receive tells beside the bytes.
pub struct Notes<'a> {
    pub receipt: Receipt,
    /// Empty if the caller takes only bytes.
    room: &'a mut [u8],
    used: usize,
}

impl<'a> Notes<'a> {
    #[inline(always)]
    pub fn new(room: &'a mut [u8]) -> Self {
        Self { receipt: Receipt::default(), room, used: size_of::<Receipt>() }
    }

    #[inline(always)]
    pub fn are_wanted(&self) -> bool {
        !self.room.is_empty()
    }

    /// Names the sender. This comes before any control message.
    #[inline(always)]
    pub fn address(&mut self, family: Family, address: &Address) -> Result<()> {
        if self.are_wanted() && !address.is_unnamed() {
            let length = address.encode(family, self.room.get_mut(self.used..).ok_or(EINVAL)?)?;
            self.receipt.address_length = length as u64;
            self.used += length;
        }
        Ok(())
    }

    /// Adds a control message, whose data is the pieces.
    pub fn control(&mut self, level: u32, kind: u32, pieces: &[&[u8]]) -> Result<()> {
        if self.are_wanted() {
            let length = pieces.iter().map(|piece| piece.len()).sum();
            let room = self.room.get_mut(self.used..self.used + ControlHeader::space(length)).ok_or(EINVAL)?;
            room.fill(0);
            let header = join(room, &[ControlHeader { length: ControlHeader::SIZE + length, level, kind }.as_bytes()])?;
            join(&mut room[header..], pieces)?;
            self.used += room.len();
        }
        Ok(())
    }

    /// Adds a control message that ends with a `sockaddr`.
    pub fn endpoint(&mut self, level: u32, kind: u32, start: &[u8], family: Family, endpoint: Endpoint) -> Result<()> {
        let mut address = [0; size_of::<sockaddr_in6>()];
        let length = endpoint.encode(family, &mut address)?;
        self.control(level, kind, &[start, &address[..length]])
    }

    /// Adds `SCM_CREDENTIALS`.
    pub fn sender(&mut self, sender: Sender) -> Result<()> {
        self.control(SOL_SOCKET, SCM_CREDENTIALS, &[sender.as_bytes()])
    }

    /// Puts the receipt in front, and returns the length of it all.
    #[inline(always)]
    pub fn finish(self, length: usize) -> Result<usize> {
        Receipt { length: length as u32, ..self.receipt }.write_to_prefix(self.room).map_err(|_| EINVAL)?;
        Ok(self.used)
    }
}
