//! Who a thread acts as, and what that lets it do.

use crate::errno::EPERM;
use linux_raw_sys::general::CAP_LAST_CAP;
use tessera_sdk::{Result, plain};

/// Names a set of credentials that never changes. Equal sets have the same id, and an id is never reused.
#[plain]
pub struct CredentialId(pub u32);

impl CredentialId {
    /// [`Credentials::ROOT`], with no supplementary groups.
    pub const ROOT: Self = Self(0);
}

/// The four user ids, or the four group ids.
#[plain]
pub struct Ids {
    /// The real one.
    pub real: u32,
    /// The effective one.
    pub effective: u32,
    /// The saved one.
    pub saved: u32,
    /// The one that files are checked against.
    pub files: u32,
}

/// Sets of capabilities, in each of which `CAP_X` is bit X.
#[plain]
pub struct Capabilities {
    /// Those that count now.
    pub effective: u64,
    /// Those that may be made effective.
    pub permitted: u64,
    /// Those that a program keeps if its file allows it.
    pub inheritable: u64,
    /// The most that a program's file can give.
    pub bounding: u64,
    /// Those that a program keeps unless its file gives privilege.
    pub ambient: u64,
}

impl Capabilities {
    /// The set of all that there are.
    pub const ALL: u64 = (1 << (CAP_LAST_CAP + 1)) - 1;
}

/// A thread's credentials, without its supplementary groups.
#[plain]
pub struct Credentials {
    /// Their id.
    pub id: CredentialId,
    /// The user ids.
    pub user: Ids,
    /// The group ids.
    pub group: Ids,
    /// Linux's `SECBIT_*`.
    pub secure_bits: u16,
    /// Non-zero if no program can give more privilege.
    pub no_new_privileges: u16,
    /// The capabilities.
    pub capabilities: Capabilities,
}

impl Credentials {
    /// Those of the first process: all ids zero, and every capability.
    pub const ROOT: Self = {
        let (ids, all) = (Ids { real: 0, effective: 0, saved: 0, files: 0 }, Capabilities::ALL);
        let capabilities = Capabilities { effective: all, permitted: all, inheritable: 0, bounding: all, ambient: 0 };
        Self { id: CredentialId::ROOT, user: ids, group: ids, secure_bits: 0, no_new_privileges: 0, capabilities }
    };

    /// The secure bit that takes their privilege from user id zero and its programs.
    pub const NO_ROOT: u16 = 1 << 0;
    /// The secure bit that keeps a change of user ids from changing the capabilities.
    pub const NO_FIXUP: u16 = 1 << 2;
    /// The secure bit that keeps the permitted set when no user id is zero any more.
    pub const KEEP_CAPABILITIES: u16 = 1 << 4;
    /// The secure bit that keeps the ambient set from growing.
    pub const NO_AMBIENT_RAISE: u16 = 1 << 6;

    /// Whether a `CAP_*` is effective.
    #[inline(always)]
    pub const fn can(&self, capability: u32) -> bool {
        self.capabilities.effective >> capability & 1 != 0
    }

    /// `EPERM` unless it is.
    #[inline]
    pub const fn require(&self, capability: u32) -> Result<()> {
        if self.can(capability) { Ok(()) } else { Err(EPERM) }
    }

    /// What `access` checks against: the real ids, and capabilities only if the real user is root.
    pub fn for_access(mut self) -> Self {
        (self.user.files, self.group.files) = (self.user.real, self.group.real);
        if self.secure_bits & Self::NO_FIXUP == 0 {
            self.capabilities.effective = if self.user.real == 0 { self.capabilities.permitted } else { 0 };
        }
        self
    }
}

/// Which of Linux's calls changes the ids, and so which rules apply.
pub mod id_change {
    /// `setuid` or `setgid`: one id.
    pub const ONE: u32 = 0;
    /// `setreuid` or `setregid`: two ids.
    pub const REAL_EFFECTIVE: u32 = 1;
    /// `setresuid` or `setresgid`: three ids.
    pub const REAL_EFFECTIVE_SAVED: u32 = 2;
    /// `setfsuid` or `setfsgid`: one id.
    pub const FILES: u32 = 3;
}
