//! The layout of a call from one domain to another.
//!
//! Four words travel in registers. The [`Shape`] in the selector says what else does: the caller describes it in a
//! [`Parcel`], and the core copies it to and from the [`Inbox`] above the callee's stack.

use crate::call::Call;
use zerocopy::{FromBytes, IntoBytes};

/// Argument words that travel in registers.
pub const REGISTER_WORDS: usize = 4;
/// Further argument words that a call can carry.
pub const SPILL_WORDS: usize = 31;
/// The most words in a result that does not fit a register.
pub const RESULT_WORDS: usize = 63;
/// The longest byte string that a call can carry, in either direction.
pub const MAX_BYTES: usize = 4096;
/// The most leases in one call.
pub const MAX_LEASES: usize = 2;
/// The most endpoints in a system. An endpoint is one interface of one service.
pub const MAX_ENDPOINTS: usize = 64;

/// Enters a domain to construct and start the service whose number is the first word. Only the core sends it.
pub const START: Selector = Selector::new(0xfe, 0, Shape::EMPTY);
/// Enters a domain on a new thread, with the argument of `ThreadSpawn`. Only the core sends it.
pub const THREAD: Selector = Selector::new(0xff, 0, Shape::EMPTY);

/// The method by which an endpoint describes its interface. It takes a word and an output. Line 0 is the name of the
/// interface, line N + 1 the signature of method N, and any later line is empty.
pub const DESCRIBE: u8 = u8::MAX;

/// What a call carries besides its registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// Argument words past those in registers.
    pub spill: usize,
    /// Words of a result that does not fit a register.
    pub result: usize,
    /// Byte strings sent: at most two, or one if there is an output.
    pub inputs: usize,
    /// Whether a byte string comes back. The call's value is its length.
    pub output: bool,
    /// Leases.
    pub leases: usize,
}

impl Shape {
    /// Registers only.
    pub const EMPTY: Self = Self { spill: 0, result: 0, inputs: 0, output: false, leases: 0 };

    /// Whether a call can have this shape.
    #[inline(always)]
    pub const fn is_valid(self) -> bool {
        self.spill <= SPILL_WORDS
            && self.result <= RESULT_WORDS
            && self.inputs + self.output as usize <= 2
            && self.leases <= MAX_LEASES
    }

    #[inline(always)]
    const fn bits(self) -> usize {
        self.spill | self.result << 5 | self.inputs << 11 | (self.output as usize) << 13 | self.leases << 14
    }
}

/// The first word of a call: which method of which endpoint, and its shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Selector(pub u64);

impl Selector {
    /// Packs the parts. The shape must be valid.
    #[inline(always)]
    pub const fn new(endpoint: u8, method: u8, shape: Shape) -> Self {
        Self(Call::Rpc as u64 | (endpoint as u64) << 8 | (method as u64) << 16 | (shape.bits() as u64) << 24)
    }

    /// The endpoint's number.
    #[inline(always)]
    pub const fn endpoint(self) -> u8 {
        (self.0 >> 8) as u8
    }

    /// The method's position in its interface.
    #[inline(always)]
    pub const fn method(self) -> u8 {
        (self.0 >> 16) as u8
    }

    /// Whether the call has exactly this shape.
    #[inline(always)]
    pub const fn has_shape(self, shape: Shape) -> bool {
        self.0 >> 24 == shape.bits() as u64
    }

    /// The shape, which may be invalid if the selector came from a domain.
    #[inline(always)]
    pub const fn shape(self) -> Shape {
        let bits = (self.0 >> 24) as usize;
        Shape {
            spill: bits & 31,
            result: bits >> 5 & 63,
            inputs: bits >> 11 & 3,
            output: bits >> 13 & 1 != 0,
            leases: bits >> 14 & 3,
        }
    }
}

/// Bytes in the caller's memory.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Span {
    /// The first byte.
    pub address: usize,
    /// How many.
    pub length: usize,
}

/// In place of a lease's number: the position is an address in the domain's own memory.
pub const OWN_MEMORY: usize = 2;
/// In place of a lease's number, in the kernel image only: the position is an address in the thread's user space.
pub const USER_MEMORY: usize = 3;

/// A range that the caller lends.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Loan {
    /// The number of a lease that the caller holds, [`OWN_MEMORY`] or [`USER_MEMORY`].
    pub source: usize,
    /// Where in the source the range starts.
    pub position: usize,
    /// Its length.
    pub length: usize,
    /// Non-zero if the callee writes it; zero if the callee reads it.
    pub writable: usize,
}

/// Where the caller keeps the parts of a call that its shape names.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Parcel {
    /// The address of the argument words past those in registers.
    pub spill: usize,
    /// The address for a result that does not fit a register.
    pub result: usize,
    /// The byte strings. An output is the second.
    pub bytes: [Span; 2],
    /// The leases.
    pub loans: [Loan; MAX_LEASES],
}

/// The top of a callee's stack, which the core maps too. The sixth word on entry is its address.
#[repr(C, align(16))]
pub struct Inbox {
    /// If not zero, a token with a word whose waiters the core wakes when the thread next enters it.
    pub wake_token: u64,
    /// That word's offset.
    pub wake_offset: usize,
    /// The lengths of the byte strings.
    pub lengths: [usize; 2],
    /// Argument words past those in registers.
    pub spill: [u64; SPILL_WORDS],
    /// A result that does not fit a register.
    pub result: [u64; RESULT_WORDS],
    /// The byte strings. An output is the second.
    pub bytes: [[u8; MAX_BYTES]; 2],
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_keeps_the_largest_shape() {
        let shape = Shape { spill: SPILL_WORDS, result: RESULT_WORDS, inputs: 1, output: true, leases: MAX_LEASES };
        let selector = Selector::new(63, 200, shape);
        assert!(shape.is_valid() && selector.has_shape(shape));
        assert_eq!((selector.endpoint(), selector.method(), selector.shape()), (63, 200, shape));
    }

    #[test]
    fn an_output_cannot_share_its_buffer_with_a_second_input() {
        assert!(!Shape { inputs: 2, output: true, ..Shape::EMPTY }.is_valid());
    }
}
