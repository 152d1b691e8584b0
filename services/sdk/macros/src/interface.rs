//! Generates an interface's stub, its forwarder and its dispatcher.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::{Error, FnArg, ItemTrait, Result, Signature, TraitItem, parse_quote};

/// A method's signature with arguments that are named by position, so that none collides with a generated name.
struct Method {
    signature: Signature,
    arguments: Vec<Ident>,
}

impl Method {
    fn parse(item: &TraitItem) -> Result<Self> {
        let TraitItem::Fn(function) = item else {
            return Err(Error::new_spanned(item, "an interface holds only methods"));
        };
        let mut signature = function.sig.clone();
        if !signature.receiver().is_some_and(|receiver| receiver.reference.is_some() && receiver.mutability.is_none()) {
            return Err(Error::new_spanned(
                signature,
                "take `&self`: calls are concurrent, so keep state in a `Mutex`",
            ));
        }
        let mut arguments = Vec::new();
        for input in &mut signature.inputs {
            if let FnArg::Typed(typed) = input {
                let name = format_ident!("argument_{}", arguments.len());
                *typed.pat = parse_quote!(#name);
                arguments.push(name);
            }
        }
        Ok(Self { signature, arguments })
    }
}

pub fn expand(mut item: ItemTrait) -> Result<TokenStream> {
    let methods = item.items.iter().map(Method::parse).collect::<Result<Vec<_>>>()?;
    if methods.len() > 256 {
        return Err(Error::new_spanned(item.ident, "an interface has at most 256 methods: split it"));
    }
    item.supertraits.push(parse_quote!(Sync));
    let (name, link) = (&item.ident, quote!(::tessera_sdk::link));
    let (mut stubs, mut forwarders, mut handlers) = (Vec::new(), Vec::new(), Vec::new());
    for (number, Method { signature, arguments }) in (0..=u8::MAX).zip(&methods) {
        let method = &signature.ident;
        stubs.push(quote! {
            #signature {
                let mut spill = #link::Spill::uninit();
                #[allow(unused_mut)]
                let mut call = #link::Outgoing::new(ENDPOINT, &mut spill);
                #(#link::Argument::send(#arguments, &mut call)?;)*
                call.finish::<G, _>(#number)
            }
        });
        forwarders.push(quote! {
            #[inline]
            #signature {
                <T as #name>::#method(self.get()?, #(#arguments),*)
            }
        });
        handlers.push(quote! {
            #number => {
                // Out of line, so that a short method does not pay for the registers and stack of a long one.
                #[inline(never)]
                fn #method<T: #name>(service: &T, mut request: #link::Request) -> #link::Reply {
                    #link::reply(|| {
                        #[allow(unused_mut)]
                        let mut call = #link::Incoming::new(&mut request);
                        #(let #arguments = #link::Argument::receive(&mut call)?;)*
                        call.serve(move || <T as #name>::#method(service, #(#arguments),*))
                    })
                }
                #method(service, request)
            }
        });
    }
    Ok(quote! {
        #item

        impl<G: #link::Gate, const ENDPOINT: u8> #name for #link::Remote<G, ENDPOINT> {
            #(#stubs)*
        }

        impl<T: #name + Send> #name for #link::Late<T> {
            #(#forwarders)*
        }

        impl dyn #name {
            /// Serves a call from another domain. Link crates call it.
            #[doc(hidden)]
            #[inline(always)]
            pub fn dispatch<T: #name>(service: &T, request: #link::Request) -> #link::Reply {
                match request.method() {
                    #(#handlers)*
                    _ => Err(::tessera_sdk::Error::INVALID).into(),
                }
            }
        }
    })
}
