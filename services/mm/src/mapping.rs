//! One mapping as a value: what a node of the tree says, apart from its links.

use crate::backing::BackingId;
use crate::layout::STACK_GUARD;
use bitflags::bitflags;
use linux_raw_sys::general::{PROT_EXEC, PROT_READ, PROT_WRITE};
use linux_raw_sys::mempolicy::MPOL_MODE_FLAGS;
use tessera_api::Placed;
use tessera_sdk::paging::{AROUND_SHIFT, Access, PAGER_FLAGS_SHIFT, SHARED};
use tessera_sdk::{MemoryObject, Shared};

const POLICY_SHIFT: u32 = PAGER_FLAGS_SHIFT + 16;
/// How far a policy's flags move to lie next to its mode.
const POLICY_GAP: u32 = MPOL_MODE_FLAGS.trailing_zeros() - 3;

bitflags! {
    /// The flags word of a range. The core reads those up to `AROUND`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u32 {
        const READ = Access::READ.bits();
        const WRITE = Access::WRITE.bits();
        const EXECUTE = Access::EXECUTE.bits();
        const SHARED = SHARED;
        /// One fault maps up to 64 of the object's pages.
        const AROUND = 6 << AROUND_SHIFT;
        /// `READ` was not asked for, and comes with another access.
        const READ_IMPLIED = 1 << PAGER_FLAGS_SHIFT;
        const NEVER_WRITE = 2 << PAGER_FLAGS_SHIFT;
        const NEVER_EXECUTE = 4 << PAGER_FLAGS_SHIFT;
        const GROWS_DOWN = 8 << PAGER_FLAGS_SHIFT;
        /// Exempt from the check against the size of memory.
        const NO_RESERVE = 16 << PAGER_FLAGS_SHIFT;
        const DONT_FORK = 32 << PAGER_FLAGS_SHIFT;
        const WIPE_ON_FORK = 64 << PAGER_FLAGS_SHIFT;
        const VDSO = 128 << PAGER_FLAGS_SHIFT;
        const LOCKED = 1 << (PAGER_FLAGS_SHIFT + 8);
        const LOCK_ON_FAULT = 2 << (PAGER_FLAGS_SHIFT + 8);
        const SEALED = 4 << (PAGER_FLAGS_SHIFT + 8);
        const DONT_DUMP = 8 << (PAGER_FLAGS_SHIFT + 8);
        const SEQUENTIAL = 16 << (PAGER_FLAGS_SHIFT + 8);
        const RANDOM = 32 << (PAGER_FLAGS_SHIFT + 8);
        /// Made with `MAP_DROPPABLE`.
        const DROPPABLE = 64 << (PAGER_FLAGS_SHIFT + 8);
        /// Three bits for the mode of a NUMA policy, then three for its flags.
        const POLICY = 63 << POLICY_SHIFT;
    }
}

const _: () =
    assert!(Flags::READ.bits() == PROT_READ && Flags::WRITE.bits() == PROT_WRITE && Flags::EXECUTE.bits() == PROT_EXEC);

impl Flags {
    const ACCESS: Self = Self::READ.union(Self::WRITE).union(Self::EXECUTE);
    pub const LOCKS: Self = Self::LOCKED.union(Self::LOCK_ON_FAULT);

    /// The same, with the access of `PROT_*` bits.
    pub fn with_protection(self, protection: u32) -> Self {
        let mut access = Self::from_bits_retain(protection) & Self::ACCESS;
        if !access.is_empty() && !access.contains(Self::READ) {
            access |= Self::READ | Self::READ_IMPLIED;
        }
        (self - Self::ACCESS - Self::READ_IMPLIED) | access
    }

    /// The `PROT_*` bits that were asked for.
    pub fn protection(self) -> u32 {
        self.access().bits() & if self.contains(Self::READ_IMPLIED) { !PROT_READ } else { !0 }
    }

    /// The same, with these of [`Self::LOCKS`] if it is of a kind that can be locked.
    pub fn with_locks(self, locks: Self) -> Self {
        if self.intersects(Self::VDSO | Self::DROPPABLE) { self } else { (self - Self::LOCKS) | locks }
    }

    pub fn with_policy(self, policy: u32) -> Self {
        let packed = policy & 7 | (policy & MPOL_MODE_FLAGS) >> POLICY_GAP;
        (self - Self::POLICY) | Self::from_bits_retain(packed << POLICY_SHIFT)
    }

    pub fn policy(self) -> u32 {
        let packed = (self & Self::POLICY).bits() >> POLICY_SHIFT;
        packed & 7 | packed << POLICY_GAP & MPOL_MODE_FLAGS
    }

    pub fn access(self) -> Access {
        Access::from_bits_truncate(self.bits())
    }

    /// Whether they grant an access that they also rule out.
    pub fn is_forbidden(self) -> bool {
        self.contains(Self::WRITE | Self::NEVER_WRITE) || self.contains(Self::EXECUTE | Self::NEVER_EXECUTE)
    }

    /// Whether it counts against `RLIMIT_DATA`.
    pub fn is_data(self) -> bool {
        self & (Self::WRITE | Self::SHARED | Self::GROWS_DOWN) == Self::WRITE
    }

    /// Whether each page is a promise of a private frame.
    pub fn commits_memory(self) -> bool {
        self.is_data() && !self.contains(Self::NO_RESERVE)
    }
}

/// Page-aligned addresses that are treated alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// Names nothing for private anonymous memory.
    pub object: Shared<MemoryObject>,
    /// The offset in the object that `start` maps, and zero without an object.
    pub offset: u64,
    pub flags: Flags,
    /// What keeps the object alive.
    pub backing: Option<BackingId>,
}

impl Mapping {
    pub fn anonymous(start: u64, end: u64, flags: Flags) -> Self {
        Self { start, end, flags, ..Self::default() }
    }

    pub fn length(&self) -> u64 {
        self.end - self.start
    }

    pub fn is_anonymous(&self) -> bool {
        self.object.handle() == 0
    }

    fn offset_at(&self, address: u64) -> u64 {
        if self.is_anonymous() { 0 } else { self.offset.wrapping_add(address.wrapping_sub(self.start)) }
    }

    /// The same contents at the same addresses, between other bounds.
    pub fn between(&self, start: u64, end: u64) -> Self {
        Self { start, end, offset: self.offset_at(start), ..*self }
    }

    /// The part that is inside the bounds, which must overlap it.
    pub fn clipped(&self, start: u64, end: u64) -> Self {
        self.between(self.start.max(start), self.end.min(end))
    }

    /// The same contents, from another address.
    pub fn moved_to(&self, start: u64) -> Self {
        Self { start, end: start + self.length(), ..*self }
    }

    /// Whether one mapping could stand for both.
    pub fn continues_in(&self, next: &Self) -> bool {
        self.end == next.start
            && self.flags == next.flags
            && self.object == next.object
            && self.offset_at(self.end) == next.offset
    }

    /// The outcome of a call that has mapped this, and returns `address`.
    pub fn placed(&self, address: u64) -> Placed {
        Placed { address, locked: if self.flags.contains(Flags::LOCKED) { [self.start, self.end] } else { [0; 2] } }
    }

    /// How high a neighbour below may be placed.
    pub fn guarded_start(&self) -> u64 {
        if self.flags.contains(Flags::GROWS_DOWN) { self.start.saturating_sub(STACK_GUARD) } else { self.start }
    }
}
