//! Generates an interface's fake, for tests on the host.

use crate::interface::Method;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ItemTrait;

pub fn expand(item: &ItemTrait, methods: &[Method<'_>]) -> TokenStream {
    let (name, visibility, testing) = (&item.ident, &item.vis, quote!(::tessera_sdk::testing));
    let (fake, about) = (format_ident!("Fake{name}"), format!("A [`{name}`] whose methods a test supplies."));
    let (mut fields, mut setters, mut bodies) = (Vec::new(), Vec::new(), Vec::new());
    for Method { original, signature, arguments, declared } in methods {
        let (method, output) = (&signature.ident, &signature.output);
        let (patterns, types): (Vec<_>, Vec<_>) = declared.iter().map(|typed| (&typed.pat, &typed.ty)).unzip();
        let behaviour = quote!(Fn(#(#types),*) #output + Send + Sync + 'static);
        let (setter, about) = (format_ident!("on_{method}"), format!("Says what `{method}` does."));
        let otherwise = match &original.default {
            Some(block) => quote!({ #(let #patterns = #arguments;)* #block }),
            None => {
                let message = format!("`{name}::{method}` was called; give the fake an `{setter}`");
                quote!(panic!(#message))
            }
        };
        fields.push(quote!(#method: Option<#testing::Boxed<dyn #behaviour>>));
        setters.push(quote! {
            #[doc = #about]
            pub fn #setter(mut self, behaviour: impl #behaviour) -> Self {
                self.#method = Some(#testing::boxed(behaviour));
                self
            }
        });
        bodies.push(quote! {
            #signature {
                match &self.#method {
                    Some(behaviour) => behaviour(#(#arguments),*),
                    None => #otherwise,
                }
            }
        });
    }
    quote! {
        #[cfg(not(target_os = "none"))]
        #[doc = #about]
        #[derive(Default)]
        #[allow(clippy::type_complexity)]
        #visibility struct #fake { #(#fields),* }

        #[cfg(not(target_os = "none"))]
        impl #fake { #(#setters)* }

        #[cfg(not(target_os = "none"))]
        impl #name for #fake { #(#bodies)* }
    }
}
