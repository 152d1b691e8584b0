//! The attributes that the SDK exports.

mod fake;
mod interface;

use proc_macro::TokenStream;
use quote::quote;
use syn::{Error, ItemImpl, ItemStruct, ItemTrait, parse_macro_input};

/// Makes a trait callable from any domain.
///
/// Each method takes `&self` and returns `Result<T>` with a plain `T`. An argument is one of:
///
/// | Type | Travels | Limit |
/// |---|---|---|
/// | plain data, `bool` | in registers, then on the callee's stack | 35 words in all |
/// | `&[u8]`, `&str` | copied to the callee's stack | two, of 4096 bytes each |
/// | `&mut [u8]` | copied back; the method returns how many bytes it wrote | one, in place of the second `&[u8]` |
/// | `Lease`, `LeaseMut` | stays where it is until the callee copies it | two |
///
/// On the host there is also a fake for tests: `FakeCounter::default().on_add(|amount| Ok(amount))` for a `Counter`
/// with a method `add`. A call to a method that the fake was not given panics.
#[proc_macro_attribute]
pub fn interface(_: TokenStream, item: TokenStream) -> TokenStream {
    interface::expand(parse_macro_input!(item as ItemTrait)).unwrap_or_else(Error::into_compile_error).into()
}

/// Makes the type of this `impl` a service that starts as its `Default`, and defines its empty `Needs`.
///
/// A service with peers, or with work to start, implements `Service` itself.
#[proc_macro_attribute]
pub fn service(_: TokenStream, item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as ItemImpl);
    let name = &item.self_ty;
    quote! {
        #item

        /// The service calls no other.
        pub struct Needs {}

        impl ::tessera_sdk::Service for #name {
            type Needs = Needs;

            fn new(_: Needs) -> ::tessera_sdk::Result<Self> {
                Ok(<#name as ::core::default::Default>::default())
            }
        }
    }
    .into()
}

/// Makes a struct of plain fields, without padding, plain data. Its crate must depend on `zerocopy`.
#[proc_macro_attribute]
pub fn plain(_: TokenStream, item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as ItemStruct);
    let (name, members) = (&item.ident, item.fields.members());
    quote! {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[derive(::zerocopy::FromBytes, ::zerocopy::IntoBytes, ::zerocopy::Immutable)]
        #[repr(C)]
        #item

        impl ::tessera_sdk::Plain for #name {
            #[inline(always)]
            fn share_with(&mut self, receiver: u64) -> ::tessera_sdk::Result<()> {
                #(::tessera_sdk::Plain::share_with(&mut self.#members, receiver)?;)*
                Ok(())
            }
        }
    }
    .into()
}

/// Lets a struct of atomics be in a token. Its crate must depend on `zerocopy`.
#[proc_macro_attribute]
pub fn atomic(_: TokenStream, item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as ItemStruct);
    let (name, types) = (&item.ident, item.fields.iter().map(|field| &field.ty));
    quote! {
        #[derive(Debug, ::zerocopy::FromBytes)]
        #[repr(C)]
        #item

        // SAFETY: each field is made of atomics, as the bounds demand.
        unsafe impl ::tessera_sdk::Atomic for #name where #(#types: ::tessera_sdk::Atomic),* {}
    }
    .into()
}
