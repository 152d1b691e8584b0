//! The mounts, links and network that every program may count on.

use tessera_linux::file::{ensure_folder, ensure_link, mount};
use tessera_linux::network;
use tessera_wire::Settings;

use crate::failure::{Result, TryingTo};

/// Mounts `/dev`, which holds the console.
pub fn mount_devices() -> Result<()> {
    mount(c"devtmpfs", c"/dev").trying_to("mount /dev")
}

/// Does the rest, once failures can be reported.
pub fn prepare(settings: &Settings) -> Result<()> {
    mount(c"proc", c"/proc").trying_to("mount /proc")?;
    mount(c"sysfs", c"/sys").trying_to("mount /sys")?;
    ensure_folder(c"/dev/pts").and_then(|()| mount(c"devpts", c"/dev/pts")).trying_to("mount /dev/pts")?;
    ensure_folder(c"/dev/shm").and_then(|()| mount(c"tmpfs", c"/dev/shm")).trying_to("mount /dev/shm")?;
    // The root is a tmpfs too, so the folder serves as well without a mount of its own.
    if !settings.keep_tmp {
        mount(c"tmpfs", c"/tmp").trying_to("mount /tmp")?;
    }
    for (link, target) in [
        (c"/dev/fd", c"/proc/self/fd"),
        (c"/dev/stdin", c"/proc/self/fd/0"),
        (c"/dev/stdout", c"/proc/self/fd/1"),
        (c"/dev/stderr", c"/proc/self/fd/2"),
    ] {
        ensure_link(link, target).trying_to("create the links in /dev")?;
    }
    // Linux's default, `(none)`, does not resolve.
    network::set_host_name(b"localhost").trying_to("set the host name")?;
    network::raise_loopback().trying_to("bring the loopback interface up")
}
