//! Linux's rules for how credentials change.

use linux_raw_sys::general::*;
use tessera_api::errno::{EINVAL, EPERM};
use tessera_api::{Capabilities, Credentials, Executable, Ids, id_change};
use tessera_sdk::Result;

/// In place of an id: leave it as it is.
pub const KEEP: u32 = u32::MAX;

/// The capabilities that come and go with a file system user id of zero.
const OVER_FILES: u64 = 1 << CAP_CHOWN
    | 1 << CAP_DAC_OVERRIDE
    | 1 << CAP_DAC_READ_SEARCH
    | 1 << CAP_FOWNER
    | 1 << CAP_FSETID
    | 1 << CAP_LINUX_IMMUTABLE
    | 1 << CAP_MKNOD
    | 1 << CAP_MAC_OVERRIDE;

/// One of the `set*gid` calls.
pub fn set_group_ids(own: &mut Credentials, change: u32, ids: [u32; 3]) -> Result<()> {
    changed(own.group, change, ids, own.can(CAP_SETGID)).map(|new| own.group = new)
}

/// One of the `set*uid` calls, after which the capabilities follow root's ids.
pub fn set_user_ids(own: &mut Credentials, change: u32, ids: [u32; 3]) -> Result<()> {
    let (old, new) = (own.user, changed(own.user, change, ids, own.can(CAP_SETUID))?);
    own.user = new;
    if own.secure_bits & Credentials::NO_FIXUP != 0 {
        return Ok(());
    }
    let Capabilities { effective, permitted, ambient, .. } = &mut own.capabilities;
    let holds_root = |ids: Ids| [ids.real, ids.effective, ids.saved].contains(&0);
    if holds_root(old) && !holds_root(new) {
        *ambient = 0;
        if own.secure_bits & Credentials::KEEP_CAPABILITIES == 0 {
            (*effective, *permitted) = (0, 0);
        }
    }
    let (before, after, affected) = match change {
        id_change::FILES => (old.files, new.files, OVER_FILES),
        _ => (old.effective, new.effective, Capabilities::ALL),
    };
    match (before, after) {
        (0, 1..) => *effective &= !affected,
        (1.., 0) => *effective |= *permitted & affected,
        _ => {}
    }
    Ok(())
}

fn changed(old: Ids, change: u32, [first, second, third]: [u32; 3], privileged: bool) -> Result<Ids> {
    let choose = |wanted: u32, current: u32, allowed: &[u32]| match wanted {
        KEEP => Ok(current),
        _ if privileged || allowed.contains(&wanted) => Ok(wanted),
        _ => Err(EPERM),
    };
    let held = [old.real, old.effective, old.saved];
    match change {
        id_change::ONE if first == KEEP => Err(EINVAL),
        id_change::ONE if privileged => Ok(Ids { real: first, effective: first, saved: first, files: first }),
        id_change::ONE => {
            let effective = choose(first, old.effective, &[old.real, old.saved])?;
            Ok(Ids { effective, files: effective, ..old })
        }
        id_change::REAL_EFFECTIVE => {
            let real = choose(first, old.real, &[old.real, old.effective])?;
            let effective = choose(second, old.effective, &held)?;
            let saves = first != KEEP || second != KEEP && second != old.real;
            Ok(Ids { real, effective, saved: if saves { effective } else { old.saved }, files: effective })
        }
        id_change::REAL_EFFECTIVE_SAVED => {
            let (real, saved) = (choose(first, old.real, &held)?, choose(third, old.saved, &held)?);
            let effective = choose(second, old.effective, &held)?;
            let untouched = second == KEEP && (real, saved) == (old.real, old.saved);
            Ok(Ids { real, effective, saved, files: if untouched { old.files } else { effective } })
        }
        // This call has no way to fail: a refusal leaves the id as it is.
        id_change::FILES => Ok(Ids { files: choose(first, old.files, &held).unwrap_or(old.files), ..old }),
        _ => Err(EINVAL),
    }
}

/// Starts a program.
pub fn exec(own: &mut Credentials, file: &Executable) -> Result<()> {
    let run_as = |ids: Ids, bits: u32, owner: u32| {
        let effective = if file.mode & bits == bits { owner } else { ids.effective };
        Ids { real: ids.real, effective, saved: effective, files: effective }
    };
    (own.user, own.group) = (run_as(own.user, S_ISUID, file.user), run_as(own.group, S_ISGID | S_IXGRP, file.group));
    let sets = &mut own.capabilities;
    sets.permitted = if own.user.real == 0 || own.user.effective == 0 { sets.bounding | sets.inheritable } else { 0 };
    sets.effective = if own.user.effective == 0 { sets.permitted } else { 0 };
    Ok(())
}
