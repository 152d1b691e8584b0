//! The operation and the test that `FUTEX_WAKE_OP` packs into one word.

use linux_raw_sys::general::*;
use tessera_api::errno::ENOSYS;
use tessera_sdk::Result;

/// The change that a coded `FUTEX_WAKE_OP` makes. Its operands are signed, of 12 bits.
pub fn apply(code: u32, old: u32) -> Result<u32> {
    let mut operand = ((code << 8) as i32 >> 20) as u32;
    if code >> 28 & FUTEX_OP_OPARG_SHIFT != 0 {
        operand = 1u32.wrapping_shl(operand);
    }
    match code >> 28 & !FUTEX_OP_OPARG_SHIFT {
        FUTEX_OP_SET => Ok(operand),
        FUTEX_OP_ADD => Ok(old.wrapping_add(operand)),
        FUTEX_OP_OR => Ok(old | operand),
        FUTEX_OP_ANDN => Ok(old & !operand),
        FUTEX_OP_XOR => Ok(old ^ operand),
        _ => Err(ENOSYS),
    }
}

/// The test that a coded `FUTEX_WAKE_OP` makes.
pub fn compare(code: u32, old: u32) -> Result<bool> {
    let order = (old as i32).cmp(&((code << 20) as i32 >> 20));
    match code >> 24 & 0xf {
        FUTEX_OP_CMP_EQ => Ok(order.is_eq()),
        FUTEX_OP_CMP_NE => Ok(order.is_ne()),
        FUTEX_OP_CMP_LT => Ok(order.is_lt()),
        FUTEX_OP_CMP_LE => Ok(order.is_le()),
        FUTEX_OP_CMP_GT => Ok(order.is_gt()),
        FUTEX_OP_CMP_GE => Ok(order.is_ge()),
        _ => Err(ENOSYS),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_coded_operation_has_signed_operands_and_may_shift() {
        let code = |change: u32, test: u32, operand: u32, bound: u32| change << 28 | test << 24 | operand << 12 | bound;
        assert_eq!(apply(code(FUTEX_OP_ADD, 0, 0xfff, 0), 5), Ok(4));
        assert_eq!(apply(code(FUTEX_OP_OR | FUTEX_OP_OPARG_SHIFT, 0, 4, 0), 1), Ok(17));
        assert_eq!(apply(code(7, 0, 0, 0), 1), Err(ENOSYS));
        assert_eq!(compare(code(0, FUTEX_OP_CMP_GT, 0, 0xfff), 0), Ok(true));
        assert_eq!(compare(code(0, FUTEX_OP_CMP_GT, 0, 1), u32::MAX), Ok(false));
    }
}
