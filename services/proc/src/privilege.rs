//! Linux's rules for how credentials change.

use linux_raw_sys::general::*;
use linux_raw_sys::prctl::*;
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

/// The secure bits that each make the one below unchangeable.
const LOCKS: u16 = 0xaa;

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

/// `capset`.
pub fn set_capabilities(own: &mut Credentials, sets: [u64; 3]) -> Result<()> {
    let ([effective, permitted, inheritable], old) = (sets.map(|set| set & Capabilities::ALL), own.capabilities);
    let addable = old.bounding & if own.can(CAP_SETPCAP) { Capabilities::ALL } else { old.permitted };
    if inheritable & !(old.inheritable | addable) | permitted & !old.permitted | effective & !permitted != 0 {
        return Err(EPERM);
    }
    let ambient = old.ambient & permitted & inheritable;
    own.capabilities = Capabilities { effective, permitted, inheritable, ambient, ..old };
    Ok(())
}

/// An option of `prctl`.
pub fn adjust(own: &mut Credentials, option: u32, [first, second]: [u64; 2]) -> Result<()> {
    let bit = |capability: u64| if capability <= CAP_LAST_CAP.into() { Ok(1u64 << capability) } else { Err(EINVAL) };
    let (may_restrict, bits) = (own.require(CAP_SETPCAP), own.secure_bits);
    let Capabilities { permitted, inheritable, bounding, ambient, .. } = &mut own.capabilities;
    match (option, u32::try_from(first).unwrap_or(u32::MAX)) {
        (PR_SET_NO_NEW_PRIVS, 1) => own.no_new_privileges = 1,
        (PR_CAPBSET_DROP, _) => *bounding &= !may_restrict.and(bit(first))?,
        (PR_SET_KEEPCAPS, 0 | 1) if bits & Credentials::KEEP_CAPABILITIES << 1 != 0 => return Err(EPERM),
        (PR_SET_KEEPCAPS, 0) => own.secure_bits &= !Credentials::KEEP_CAPABILITIES,
        (PR_SET_KEEPCAPS, 1) => own.secure_bits |= Credentials::KEEP_CAPABILITIES,
        (PR_SET_SECUREBITS, _) => {
            let (new, locks) = (may_restrict.and(u8::try_from(first).map_err(|_| EPERM))?.into(), bits & LOCKS);
            own.secure_bits = if (bits ^ new) & (locks | locks >> 1) == 0 { new } else { return Err(EPERM) };
        }
        (PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL) if second == 0 => *ambient = 0,
        (PR_CAP_AMBIENT, PR_CAP_AMBIENT_LOWER) => *ambient &= !bit(second)?,
        (PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE) => match bit(second)? & *permitted & *inheritable {
            raised @ 1.. if bits & Credentials::NO_AMBIENT_RAISE == 0 => *ambient |= raised,
            _ => return Err(EPERM),
        },
        _ => return Err(EINVAL),
    }
    Ok(())
}

/// What a program's file gives.
#[derive(Clone, Copy)]
struct Endowment {
    /// The permitted set.
    permitted: u64,
    /// What the file names but cannot give.
    withheld: u64,
    /// Whether the program starts with them effective, since it knows nothing of capabilities.
    effective: bool,
}

impl Endowment {
    fn of(file: &Executable, own: &Capabilities) -> Option<Self> {
        let [header, permitted, inheritable, more_permitted, more_inheritable] = file.capabilities;
        let join = |low: u32, high: u32| (u64::from(high) << 32 | u64::from(low)) & Capabilities::ALL;
        let named = join(permitted, more_permitted);
        let permitted = named & own.bounding | join(inheritable, more_inheritable) & own.inheritable;
        let effective = header & VFS_CAP_FLAGS_EFFECTIVE != 0;
        (header != 0).then_some(Self { permitted, withheld: named & !permitted, effective })
    }
}

/// Refuses a program that would run without capabilities that it takes for granted.
pub fn check_program(own: &Credentials, file: &Executable) -> Result<()> {
    let crippled = Endowment::of(file, &own.capabilities).is_some_and(|given| given.effective && given.withheld != 0);
    if crippled { Err(EPERM) } else { Ok(()) }
}

/// Whether the effective ids are the real ones.
pub fn is_itself(own: &Credentials) -> bool {
    own.user.effective == own.user.real && own.group.effective == own.group.real
}

/// Starts a program, and says whether it must distrust its environment.
pub fn start_program(own: &mut Credentials, file: &Executable, influence: bool) -> bool {
    let (old, confined) = (own.capabilities, own.no_new_privileges != 0);
    let sets = |bits: u32| !confined && file.mode & bits == bits;
    if sets(S_ISUID) {
        own.user.effective = file.user;
    }
    if sets(S_ISGID | S_IXGRP) {
        own.group.effective = file.group;
    }
    let given = Endowment::of(file, &old);
    let (mut permitted, mut effective) = given.map_or((0, false), |given| (given.permitted, given.effective));
    // A set-user-id program of root's gets no more than the capabilities that its file names.
    if own.secure_bits & Credentials::NO_ROOT == 0 && (own.user.real == 0 || own.user.effective == 0 && given.is_none())
    {
        permitted = old.bounding | old.inheritable;
        effective |= own.user.effective == 0;
    }
    let set_id = !is_itself(own);
    if (confined || influence) && (set_id || permitted & !old.permitted != 0) {
        if confined || !own.can(CAP_SETUID) {
            (own.user.effective, own.group.effective) = (own.user.real, own.group.real);
        }
        permitted &= old.permitted;
    }
    for ids in [&mut own.user, &mut own.group] {
        (ids.saved, ids.files) = (ids.effective, ids.effective);
    }
    let ambient = if set_id || given.is_some() { 0 } else { old.ambient };
    permitted |= ambient;
    own.capabilities =
        Capabilities { effective: if effective { permitted } else { ambient }, permitted, ambient, ..old };
    own.secure_bits &= !Credentials::KEEP_CAPABILITIES;
    set_id || own.user.real != 0 && (effective || permitted != ambient)
}
