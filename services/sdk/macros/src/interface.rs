//! Generates an interface's stub, its forwarder and its dispatcher.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Error, FnArg, ItemTrait, PatType, Result, ReturnType, Signature, TraitItem, TraitItemFn, parse_quote};

/// The last number is the core's `DESCRIBE`.
const MOST_METHODS: usize = 255;
const TOO_MUCH: &str = "a call carries at most 35 words, two leases, and two byte strings of which one may be `&mut`: \
    pass the rest through a `Lease`";

pub struct Method<'a> {
    pub original: &'a TraitItemFn,
    /// With arguments that are named by position, so that none collides with a generated name.
    pub signature: Signature,
    pub arguments: Vec<Ident>,
    /// The arguments as they are written.
    pub declared: Vec<&'a PatType>,
}

/// Source text, with a space only between two words.
fn compact(tokens: impl ToTokens) -> String {
    tokens.to_token_stream().to_string().replace(' ', "").replace("&mut", "&mut ").replace("<'_>", "")
}

impl<'a> Method<'a> {
    fn parse(item: &'a TraitItem) -> Result<Self> {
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
        if !compact(&signature.output).contains("Result<") {
            return Err(Error::new_spanned(signature, "return a `Result`: any call fails if its service has died"));
        }
        if !signature.generics.params.is_empty() || signature.asyncness.is_some() {
            return Err(Error::new_spanned(signature, "a method of an interface can be neither generic nor `async`"));
        }
        let declared = function.sig.inputs.iter().filter_map(|input| match input {
            FnArg::Typed(typed) => Some(typed),
            FnArg::Receiver(_) => None,
        });
        let mut arguments = Vec::new();
        for input in &mut signature.inputs {
            if let FnArg::Typed(typed) = input {
                let name = format_ident!("argument_{}", arguments.len());
                *typed.pat = parse_quote!(#name);
                arguments.push(name);
            }
        }
        Ok(Self { original: function, signature, arguments, declared: declared.collect() })
    }

    /// Its line of the description, such as `add(amount: u64) -> u64`.
    fn describe(&self) -> String {
        let arguments = self.declared.iter().map(|typed| format!("{}: {}", compact(&typed.pat), compact(&typed.ty)));
        let result =
            if let ReturnType::Type(_, result) = &self.signature.output { compact(result) } else { String::new() };
        let value = result.split_once('<').and_then(|(_, rest)| rest.strip_suffix('>')).unwrap_or_default();
        format!("{}({}) -> {value}", self.signature.ident, arguments.collect::<Vec<_>>().join(", "))
    }

    /// Refuses, at the method itself, arguments that no call can carry.
    fn check(&self) -> TokenStream {
        let types = self.declared.iter().map(|typed| &typed.ty);
        let rooms = quote!(&[#(<#types as ::tessera_sdk::link::Argument>::ROOM),*]);
        quote_spanned!(self.signature.ident.span()=> const _: () = assert!(::tessera_sdk::link::fits(#rooms), #TOO_MUCH);)
    }
}

pub fn expand(mut item: ItemTrait) -> Result<TokenStream> {
    item.supertraits.push(parse_quote!(Sync));
    let methods = item.items.iter().map(Method::parse).collect::<Result<Vec<_>>>()?;
    if methods.len() > MOST_METHODS {
        return Err(Error::new_spanned(&item.ident, "an interface has at most 255 methods: split it"));
    }
    let (name, link) = (&item.ident, quote!(::tessera_sdk::link));
    let (mut stubs, mut forwarders, mut handlers) = (Vec::new(), Vec::new(), Vec::new());
    for (number, Method { signature, arguments, .. }) in (0..=u8::MAX).zip(&methods) {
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
    let description = [name.to_string()].into_iter().chain(methods.iter().map(Method::describe));
    let description = description.collect::<Vec<_>>().join("\n");
    let (checks, fake) = (methods.iter().map(Method::check), crate::fake::expand(&item, &methods));
    Ok(quote! {
        #item
        #(#checks)*
        #fake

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
                    _ => #link::describe(#description, request),
                }
            }
        }
    })
}
