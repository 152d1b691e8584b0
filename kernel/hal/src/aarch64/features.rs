//! What programs are told of the CPU: the features that need no state or set-up that the core lacks.

/// A field of an identification register, by its shift; the least value that a feature needs; and the feature's bit,
/// counted through both words of the auxiliary vector.
type Feature = (u32, u64, u32);

/// In `ID_AA64ISAR0_EL1`: AES, PMULL, SHA-1, SHA-2, SHA-512, CRC32, LSE, RDM, SHA-3, SM3, SM4, dot products, FHM, both
/// levels of flag manipulation, and random numbers.
#[rustfmt::skip]
const FIRST_INSTRUCTIONS: &[Feature] = &[
    (4, 1, 3), (4, 2, 4), (8, 1, 5), (12, 1, 6), (12, 2, 21), (16, 1, 7), (20, 2, 8), (28, 1, 12), (32, 1, 17),
    (36, 1, 18), (40, 1, 19), (44, 1, 20), (48, 1, 23), (52, 1, 27), (52, 2, 64 + 7), (60, 1, 64 + 16),
];
/// In `ID_AA64ISAR1_EL1`: both levels of cleaning to persistence, JSCVT, FCMA, both levels of RCpc, FRINT, SB, BF16, DGH
/// and I8MM.
#[rustfmt::skip]
const SECOND_INSTRUCTIONS: &[Feature] = &[
    (0, 1, 16), (0, 2, 64), (12, 1, 13), (16, 1, 14), (20, 1, 15), (20, 2, 26), (32, 1, 64 + 8), (36, 1, 29),
    (44, 1, 64 + 14), (48, 1, 64 + 15), (52, 1, 64 + 13),
];
/// In `ID_AA64PFR0_EL1`: floating point and vectors, each also in half precision.
const PROCESSOR: &[Feature] = &[(16, 0, 0), (16, 1, 9), (20, 0, 1), (20, 1, 10)];
/// Says that [`identification`] answers for the registers.
const IDENTIFICATION: u128 = 1 << 11;

/// What the CPU offers to programs, in the two words that ELF's auxiliary vector has for it.
pub fn hardware_capabilities() -> [u64; 2] {
    static BITS: spin::Once<u128> = spin::Once::new();
    let bits_of = |fields: u64, features: &[Feature]| {
        let present = features.iter().filter(|&&(shift, least, _)| fields >> shift & 0xf >= least);
        present.fold(0, |bits, &(_, _, bit)| bits | 1u128 << bit)
    };
    // A thread that was preempted in here would keep the others spinning.
    let mask = super::cpu::mask();
    let bits = *BITS.call_once(|| {
        bits_of(read_register!("id_aa64isar0_el1"), FIRST_INSTRUCTIONS)
            | bits_of(read_register!("id_aa64isar1_el1"), SECOND_INSTRUCTIONS)
            | bits_of(read_register!("id_aa64pfr0_el1"), PROCESSOR)
    });
    super::cpu::restore(mask);
    [(bits | IDENTIFICATION) as u64, (bits >> 64) as u64]
}

/// The CPU's maker, model and revision.
pub fn processor_identity() -> u64 {
    read_register!("midr_el1")
}

/// What a program should see of the identification register with this `CRm` and `op2`, which it cannot read itself.
/// Features that it may not use show as absent.
pub fn identification(group: u32, index: u32) -> Option<u64> {
    const ONLY_64_BIT_LEVELS: u64 = 0x11;
    const LEAST_DEBUG_VERSION: u64 = 6;
    const NO_WORD_ON_PAGE_SIZES: u64 = 0x111_ff00_0000;
    let visible = |fields: u64, features: &[Feature]| {
        fields & features.iter().fold(0, |mask, &(shift, _, _)| mask | 0xf << shift)
    };
    Some(match (group, index) {
        (0, 0) => processor_identity(),
        // Of the affinity, only the bit that is always set.
        (0, 5) => 1 << 31,
        (4, 0) => visible(read_register!("id_aa64pfr0_el1"), PROCESSOR) | ONLY_64_BIT_LEVELS,
        (5, 0) => LEAST_DEBUG_VERSION,
        (6, 0) => visible(read_register!("id_aa64isar0_el1"), FIRST_INSTRUCTIONS),
        (6, 1) => visible(read_register!("id_aa64isar1_el1"), SECOND_INSTRUCTIONS),
        (7, 0) => NO_WORD_ON_PAGE_SIZES,
        (0, 6) | (2..=7, _) => 0,
        _ => return None,
    })
}
