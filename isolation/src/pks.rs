//! Supervisor protection keys. Every kernel page has one of 16 keys, and a register says which keys are open.
//!
//! Only ring 0 can write the register, so domains run in ring 1. Key 0 is the core's, which covers the direct map,
//! the page tables and the devices: an alias under an open key would bypass the check.

/// One key for each domain, besides the core's and the public one.
pub const DOMAINS: usize = 14;
/// The key of what the CPU itself reads while a domain runs: the descriptor tables and the frame that enters it.
pub const PUBLIC_KEY: u32 = 15;
/// The model-specific register that holds the rights. The core runs with zero in it: all keys open.
pub const RIGHTS_REGISTER: u32 = 0x6e1;

const NO_ACCESS: u32 = 0b01;
const NO_WRITE: u32 = 0b10;

/// The key of the domain in a slot.
pub const fn key(slot: usize) -> u32 {
    slot as u32 + 1
}

/// The rights inside the domain in a slot: all of its own key, and reading the public one.
pub fn rights(slot: usize) -> u32 {
    let closed = (0..PUBLIC_KEY).filter(|&other| other != key(slot));
    closed.fold(NO_WRITE << (2 * PUBLIC_KEY), |rights, other| rights | NO_ACCESS << (2 * other))
}

/// Whether this CPU has the mechanism.
#[cfg(target_arch = "x86_64")]
pub fn is_present() -> bool {
    core::arch::x86_64::__cpuid_count(7, 0).ecx & 1 << 31 != 0
}

/// Turns the mechanism on for this CPU, with all keys open.
///
/// # Safety
/// The caller runs in ring 0, on a CPU that has it.
#[cfg(target_arch = "x86_64")]
pub unsafe fn enable() {
    use x86_64::registers::control::{Cr4, Cr4Flags};
    // SAFETY: with every key open, no access changes its outcome.
    unsafe {
        x86_64::registers::model_specific::Msr::new(RIGHTS_REGISTER).write(0);
        Cr4::update(|flags| flags.insert(Cr4Flags::PROTECTION_KEY_SUPERVISOR));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_can_write_only_its_own_key() {
        for slot in 0..DOMAINS {
            let of = |key: u32| rights(slot) >> (2 * key) & 3;
            assert!((0..16).filter(|&other| of(other) == 0).eq([key(slot)]));
            assert_eq!((of(0), of(PUBLIC_KEY)), (NO_ACCESS, NO_WRITE));
        }
    }
}
