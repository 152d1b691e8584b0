//! What the policy asks of page tables, as a trait so that it also runs on the host against a model.

use tessera_sdk::paging::{Access, AddressSpace, Census};
use tessera_sdk::{Result, Shared};

macro_rules! pages {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        /// The methods of [`AddressSpace`].
        pub trait Pages: Sized {
            fn new(slot: u32) -> Result<Self>;
            $(fn $name(&self, $($argument: $type),*) -> $result;)*
        }

        impl Pages for AddressSpace {
            #[inline]
            fn new(slot: u32) -> Result<Self> {
                AddressSpace::new(slot)
            }

            $(#[inline]
            fn $name(&self, $($argument: $type),*) -> $result {
                AddressSpace::$name(self, $($argument),*)
            })*
        }
    };
}

pages! {
    fn shared() -> Shared<AddressSpace>;
    fn unmap(start: u64, length: u64) -> Result<()>;
    fn restrict(start: u64, length: u64, access: Access) -> Result<()>;
    fn share(with: &Self, start: u64, length: u64) -> Result<()>;
    fn relocate(from: u64, to: u64, length: u64) -> Result<()>;
    fn write(address: u64, bytes: &[u8]) -> Result<()>;
    fn census(start: u64, length: u64) -> Result<Census>;
}
