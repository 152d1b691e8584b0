//! Typed pointers into a program's memory.

use crate::Task;
use crate::dispatch::Argument;
use core::marker::PhantomData;
use tessera_sdk::Result;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Checks at compile time that a struct has the size of one of Linux's, and that the paired fields line up:
/// `same_layout!(Timespec, __kernel_timespec, seconds: tv_sec, nanoseconds: tv_nsec)`.
macro_rules! same_layout {
    ($ours:ty, $linux:ty $(, $field:ident: $linux_field:ident)* $(,)?) => {
        const _: () = {
            assert!(size_of::<$ours>() == size_of::<$linux>());
            $(assert!(core::mem::offset_of!($ours, $field) == core::mem::offset_of!($linux, $linux_field));)*
        };
    };
}

/// The address of a `T` in a program's memory. A bad one gives errors that reach the program as `EFAULT`.
pub struct UserPtr<T>(usize, PhantomData<fn() -> T>);

impl<T> Clone for UserPtr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for UserPtr<T> {}

impl<T> Default for UserPtr<T> {
    fn default() -> Self {
        Self::NULL
    }
}

impl<T> Argument for UserPtr<T> {
    #[inline(always)]
    fn from_register(value: u64) -> Self {
        Self::new(value as usize)
    }
}

impl<T> UserPtr<T> {
    /// The null pointer.
    pub const NULL: Self = Self::new(0);

    /// Points at `address`.
    pub const fn new(address: usize) -> Self {
        Self(address, PhantomData)
    }

    /// Where it points.
    pub const fn address(self) -> usize {
        self.0
    }

    /// Whether it is null.
    pub const fn is_null(self) -> bool {
        self.0 == 0
    }

    /// Points `count` items further on.
    pub const fn add(self, count: usize) -> Self {
        Self::new(self.0.wrapping_add(count.wrapping_mul(size_of::<T>())))
    }
}

impl<T: FromBytes + IntoBytes> UserPtr<T> {
    /// Copies the value in.
    #[inline]
    pub fn read(self, task: &Task) -> Result<T> {
        let mut value = T::new_zeroed();
        task.memory().read(self.0, value.as_mut_bytes()).map(|()| value)
    }

    /// Copies the value in, unless the pointer is null.
    #[inline]
    pub fn read_optional(self, task: &Task) -> Result<Option<T>> {
        if self.is_null() { Ok(None) } else { self.read(task).map(Some) }
    }

    /// Copies an array in.
    #[inline]
    pub fn read_slice(self, task: &Task, into: &mut [T]) -> Result<()> {
        task.memory().read(self.0, into.as_mut_bytes())
    }
}

impl<T: IntoBytes + Immutable> UserPtr<T> {
    /// Copies a value out.
    #[inline]
    pub fn write(self, task: &Task, value: &T) -> Result<()> {
        task.memory().write(self.0, value.as_bytes())
    }

    /// Copies a value out, unless the pointer is null.
    #[inline]
    pub fn write_optional(self, task: &Task, value: &T) -> Result<()> {
        if self.is_null() { Ok(()) } else { self.write(task, value) }
    }

    /// Copies an array out.
    #[inline]
    pub fn write_slice(self, task: &Task, values: &[T]) -> Result<()> {
        task.memory().write(self.0, values.as_bytes())
    }
}
