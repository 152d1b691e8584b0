//! The host name, and network interfaces.

use linux_raw_sys::general::{__NR_sethostname, __NR_socket, O_CLOEXEC};
use linux_raw_sys::ioctl::{SIOCGIFFLAGS, SIOCSIFFLAGS};

use crate::call::{Result, call};
use crate::file::File;

const AF_INET: usize = 2;
const SOCK_DGRAM: usize = 2;
const IFF_UP: u16 = 1;

/// `struct ifreq`, as the requests for flags see it.
#[repr(C, align(8))]
struct InterfaceFlags {
    name: [u8; 16],
    flags: u16,
    rest_of_union: [u8; 22],
}

/// Sets the host name.
pub fn set_host_name(name: &[u8]) -> Result<()> {
    // SAFETY: the kernel only reads the name.
    unsafe { call(__NR_sethostname, [name.as_ptr() as usize, name.len()]) }.map(drop)
}

/// Brings the loopback interface up.
pub fn raise_loopback() -> Result<()> {
    // SAFETY: creating a socket touches no memory.
    let socket = File(unsafe { call(__NR_socket, [AF_INET, SOCK_DGRAM | O_CLOEXEC as usize]) }?);
    let mut interface = InterfaceFlags { name: [0; 16], flags: 0, rest_of_union: [0; 22] };
    interface.name[..2].copy_from_slice(b"lo");
    // SAFETY: the request reads and writes one `ifreq`.
    unsafe { socket.control(SIOCGIFFLAGS, &raw mut interface as usize) }?;
    interface.flags |= IFF_UP;
    // SAFETY: the request reads one `ifreq`.
    unsafe { socket.control(SIOCSIFFLAGS, &raw mut interface as usize) }
}
