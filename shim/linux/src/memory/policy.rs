//! NUMA policies, on a machine with one node. Each is checked and remembered, and all place pages alike.

use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::CAP_SYS_NICE;
use linux_raw_sys::mempolicy::*;
use tessera_api::errno::{EFAULT, EINVAL};
use tessera_sdk::{PAGE_SIZE, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    // Lacks: a node that does not exist is left out of a static or relative mask that is read back.
    __NR_get_mempolicy => get,
    __NR_set_mempolicy => |task: &mut Task, mode: u32, nodes: UserPtr<u64>, count: usize| {
        task.memory_policy = Policy::read(task, mode, nodes, count)?;
        Ok(())
    },
    // Lacks: the policy of shared memory is the mapping's, and is not seen through other mappings.
    __NR_mbind => bind,
};

const DEFAULT: u32 = MPOL_DEFAULT as u32;
const PREFERRED: u32 = MPOL_PREFERRED as u32;
const BIND: u32 = MPOL_BIND as u32;
const INTERLEAVE: u32 = MPOL_INTERLEAVE as u32;
const LOCAL: u32 = MPOL_LOCAL as u32;
const PREFERRED_MANY: u32 = MPOL_PREFERRED_MANY as u32;
const WEIGHTED_INTERLEAVE: u32 = MPOL_WEIGHTED_INTERLEAVE as u32;

const NODE_FLAGS: u32 = MPOL_F_STATIC_NODES | MPOL_F_RELATIVE_NODES;
const WORD_BITS: usize = u64::BITS as usize;
/// The most bits in a mask.
const LONGEST_MASK: usize = 8 * PAGE_SIZE;
/// The mask of the one node.
const ALL_NODES: u64 = 1;

/// A mode and its flags. Its nodes follow from the mode.
#[derive(Clone, Copy, Default)]
pub struct Policy(u32);

impl Policy {
    /// Checks a program's mode and mask. As on Linux, the mask has one bit less than `count` says.
    fn read(task: &Task, word: u32, nodes: UserPtr<u64>, count: usize) -> Result<Self> {
        let (mode, flags) = (word & !MPOL_MODE_FLAGS, word & MPOL_MODE_FLAGS);
        let may_balance = matches!(mode, BIND | PREFERRED_MANY);
        let bits = if nodes.is_null() { 0 } else { count.wrapping_sub(1) };
        if mode > WEIGHTED_INTERLEAVE
            || flags & NODE_FLAGS == NODE_FLAGS
            || flags & MPOL_F_NUMA_BALANCING != 0 && !may_balance
            || bits > LONGEST_MASK
        {
            return Err(EINVAL);
        }
        let (mut has_any, mut has_ours) = (false, false);
        for index in 0..bits.div_ceil(WORD_BITS) {
            let word = nodes.add(index).read(task)? & u64::MAX >> ((index + 1) * WORD_BITS).saturating_sub(bits);
            has_any |= word != 0;
            has_ours |= index == 0 && word & ALL_NODES != 0;
        }
        match mode {
            DEFAULT if !has_any => Ok(Self(DEFAULT)),
            PREFERRED | LOCAL if !has_any && flags == 0 => Ok(Self(LOCAL)),
            DEFAULT | LOCAL => Err(EINVAL),
            // A relative mask is folded onto the nodes that there are.
            _ if has_ours || has_any && flags & MPOL_F_RELATIVE_NODES != 0 => Ok(Self(word)),
            _ => Err(EINVAL),
        }
    }

    fn mode(self) -> u32 {
        self.0 & !MPOL_MODE_FLAGS
    }

    fn nodes(self) -> u64 {
        if matches!(self.mode(), DEFAULT | LOCAL) { 0 } else { ALL_NODES }
    }
}

fn bind(
    task: &mut Task,
    start: u64,
    length: u64,
    mode: u32,
    nodes: UserPtr<u64>,
    count: usize,
    flags: u32,
) -> Result<()> {
    let policy = Policy::read(task, mode, nodes, count)?;
    if flags & !MPOL_MF_VALID != 0 {
        return Err(EINVAL);
    }
    if flags & MPOL_MF_MOVE_ALL != 0 {
        task.require(CAP_SYS_NICE)?;
    }
    task.shim.memory.bind(task.space, start, length, policy.0)
}

fn get(task: &mut Task, mode: UserPtr<u32>, nodes: UserPtr<u64>, count: usize, address: u64, flags: u32) -> Result<()> {
    const NODE_AT_ADDRESS: u32 = MPOL_F_NODE | MPOL_F_ADDR;
    if !nodes.is_null() && count == 0 {
        return Err(EINVAL);
    }
    let policy_there = || {
        let extent = task.shim.memory.extent(task.space, address).ok().filter(|extent| extent.start <= address);
        extent.map(|extent| Policy(extent.policy.into())).ok_or(EFAULT)
    };
    let own = task.memory_policy;
    let (value, mask) = match flags {
        MPOL_F_MEMS_ALLOWED => (0, ALL_NODES),
        MPOL_F_ADDR => policy_there().map(|policy| (policy.0, policy.nodes()))?,
        NODE_AT_ADDRESS => {
            let policy = policy_there()?;
            UserPtr::<u8>::new(address as usize).read(task).map(|_| (0, policy.nodes()))?
        }
        0 if address == 0 => (own.0, own.nodes()),
        MPOL_F_NODE if address == 0 && matches!(own.mode(), INTERLEAVE | WEIGHTED_INTERLEAVE) => (0, own.nodes()),
        _ => return Err(EINVAL),
    };
    mode.write_optional(task, &value)?;
    let bits = if nodes.is_null() { 0 } else { count - 1 };
    if bits > LONGEST_MASK {
        return Err(EINVAL);
    }
    (0..bits.div_ceil(WORD_BITS)).try_for_each(|index| nodes.add(index).write(task, &if index == 0 { mask } else { 0 }))
}
