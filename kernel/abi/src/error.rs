//! Errors, and how a result travels in two registers.

use core::fmt;
use core::num::NonZeroU64;

/// Why a call failed. Codes below [`Error::FIRST_NATIVE`] belong to the interfaces between services.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Error(NonZeroU64);

/// The result of any call.
pub type Result<T> = core::result::Result<T, Error>;

macro_rules! native_errors {
    ($($(#[$doc:meta])* $name:ident = $index:literal,)*) => {
        impl Error {
            $($(#[$doc])* pub const $name: Self = Self::new(Self::FIRST_NATIVE + $index);)*
        }

        impl fmt::Debug for Error {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$name => formatter.write_str(stringify!($name)),)*
                    _ => write!(formatter, "error {}", self.0),
                }
            }
        }
    };
}

native_errors! {
    /// An argument makes no sense.
    INVALID = 0,
    /// Memory, or a table with a fixed limit, is used up.
    NO_MEMORY = 1,
    /// The caller lacks the right or the grant.
    DENIED = 2,
    /// The handle names nothing that the caller holds, or something of another kind.
    BAD_HANDLE = 3,
    /// The callee's domain is dead, or its service has not started.
    DEAD = 4,
    /// A lent page is absent. Return this before committing anything: the lender brings the page in and calls again.
    RETRY = 5,
    /// Nothing is mapped at the address.
    UNMAPPED = 6,
    /// The mapping does not allow the access.
    PROTECTED = 7,
    /// The address is mapped past the end of its memory object.
    PAST_END = 8,
    /// The wait was interrupted, and the thread must return outward.
    INTERRUPTED = 9,
    /// The deadline passed.
    TIMED_OUT = 10,
    /// The word did not hold the expected value, so there was no wait.
    CHANGED = 11,
    /// A byte string is longer than a call can carry, or calls are nested too deeply.
    TOO_BIG = 12,
}

impl Error {
    /// The lowest code that the core defines.
    pub const FIRST_NATIVE: u64 = 4096;

    /// The error with this code, which must not be zero. For defining constants.
    pub const fn new(code: u64) -> Self {
        Self(NonZeroU64::new(code).expect("zero means success"))
    }

    /// The number that travels between domains.
    pub const fn code(self) -> u64 {
        self.0.get()
    }
}

/// A result as it crosses a gate.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Reply {
    /// Zero, or the code of an error.
    pub status: u64,
    /// The result, if the status is zero.
    pub value: u64,
}

impl Reply {
    /// The result that the registers stand for.
    #[inline(always)]
    pub fn result(self) -> Result<u64> {
        NonZeroU64::new(self.status).map_or(Ok(self.value), |code| Err(Error(code)))
    }
}

impl From<Result<u64>> for Reply {
    #[inline(always)]
    fn from(result: Result<u64>) -> Self {
        match result {
            Ok(value) => Self { status: 0, value },
            Err(error) => Self { status: error.code(), value: 0 },
        }
    }
}
