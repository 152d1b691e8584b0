//! What generated code uses: the stubs of `#[interface]`, and the link crates that bind services together.

mod argument;
mod incoming;
mod outgoing;

use crate::{Error, Result, Service};
use alloc::boxed::Box;
pub use argument::{Argument, Plain, Room, fits};
use core::marker::PhantomData;
pub use incoming::{Incoming, Request};
pub use outgoing::{Outgoing, Spill};
pub use tessera_abi::Reply;
pub use tessera_abi::info::Info;
use tessera_abi::rpc::Inbox;
pub use tessera_abi::rpc::{Parcel, REGISTER_WORDS, START, Selector, THREAD};

/// How calls leave an image.
pub trait Gate: 'static {
    /// Makes a call.
    ///
    /// # Safety
    /// Whatever the selector's shape names in the parcel must be valid for the whole call.
    unsafe fn call(selector: Selector, words: [u64; REGISTER_WORDS], parcel: Parcel) -> Reply;
}

/// A peer in another domain.
#[derive(Debug)]
pub struct Remote<G, const ENDPOINT: u8>(PhantomData<fn(G)>);

impl<G, const ENDPOINT: u8> Remote<G, ENDPOINT> {
    /// The stub.
    pub const STUB: Self = Self(PhantomData);
}

/// One of all the services that provide an interface, as a need such as `"*.Device"` lists them.
#[derive(Debug)]
pub struct Provider<T: ?Sized + 'static> {
    /// Its name in the profile.
    pub service: &'static str,
    /// The names and permissions under `dev` in its manifest.
    pub nodes: &'static [(&'static str, u32)],
    /// The way to call it.
    pub peer: &'static T,
}

/// A service of this image, which peers can refer to before it exists.
#[derive(Debug)]
pub struct Late<T>(spin::Once<T>);

impl<T> Late<T> {
    /// A place for a service.
    pub const fn empty() -> Self {
        Self(spin::Once::new())
    }

    /// The service, once it is built.
    #[inline(always)]
    pub fn get(&self) -> Result<&T> {
        self.0.get().ok_or(Error::DEAD)
    }
}

/// Builds and starts a service. As a method, it would hide the compiler's advice about a type that is not one.
#[inline(never)]
pub fn start<T: Service>(place: &'static Late<T>, needs: T::Needs) -> Result<u64> {
    let service = T::new(needs)?;
    place.0.call_once(|| service).start().map(|()| 0)
}

/// Packs a method's outcome. A handler that returns a reply can be jumped to, where one with a result must be called.
#[inline(always)]
pub fn reply(method: impl FnOnce() -> Result<u64>) -> Reply {
    method().into()
}

/// Serves [`DESCRIBE`](tessera_abi::rpc::DESCRIBE) from an interface's lines, and refuses any other method.
#[inline(always)]
pub fn describe(lines: &'static str, request: Request) -> Reply {
    serve_description(lines, request.selector, request.words[0], request.inbox)
}

/// It takes the request in parts: whole, that would have to be put in memory at the start of every call.
#[cold]
#[inline(never)]
fn serve_description(lines: &'static str, selector: Selector, number: u64, inbox: *mut Inbox) -> Reply {
    let mut request = Request { selector, words: [number, 0, 0, 0], inbox };
    reply(|| {
        let is_asked = request.method() == tessera_abi::rpc::DESCRIBE;
        let mut call = Incoming::new(&mut request);
        let (number, room): (usize, &mut [u8]) = (Argument::receive(&mut call)?, Argument::receive(&mut call)?);
        call.serve(|| {
            let line = is_asked.then(|| lines.split('\n').nth(number).unwrap_or_default()).ok_or(Error::INVALID)?;
            room.get_mut(..line.len()).ok_or(Error::TOO_BIG)?.copy_from_slice(line.as_bytes());
            Ok(line.len())
        })
    })
}

/// Runs the work of a thread that `thread::spawn` started.
///
/// # Safety
/// `argument` must be the first word of a [`THREAD`] entry, and is used once.
pub unsafe fn run_thread(argument: u64) {
    // SAFETY: `spawn` gave up this box to the thread.
    unsafe { Box::from_raw(argument as *mut crate::thread::Work)() }
}

/// Supplies the SDK's back end from a module that has the functions `call`, `wake_later` and `info`.
#[macro_export]
macro_rules! backend {
    ($($module:ident)::+) => {
        #[unsafe(no_mangle)]
        unsafe fn tessera_backend_call(call: u64, a: u64, b: u64, c: u64, d: u64, e: u64) -> $crate::link::Reply {
            // SAFETY: the SDK passes only memory that is valid for the call.
            unsafe { $($module)::+::call(call, a, b, c, d, e) }
        }

        #[unsafe(no_mangle)]
        fn tessera_backend_wake_later(token: u64, offset: usize) {
            $($module)::+::wake_later(token, offset);
        }

        #[unsafe(no_mangle)]
        fn tessera_backend_info() -> &'static $crate::link::Info {
            $($module)::+::info()
        }
    };
}

/// Defines the function at which the core enters an image, from its services and endpoints, each by its number.
///
/// ```text
/// entry! {
///     fn enter;
///     services { 2 => start(&FS, tessera_fs::Needs { processes: &PROC }), }
///     endpoints { 5 => FS as tessera_api::Files, }
/// }
/// ```
#[macro_export]
macro_rules! entry {
    (
        fn $name:ident;
        services { $($number:literal => $start:expr,)* }
        endpoints { $($endpoint:literal => $service:ident as $interface:path,)* }
    ) => {
        /// # Safety
        /// Only the core may call it, with the inbox of the call.
        unsafe extern "C" fn $name(selector: u64, a: u64, b: u64, c: u64, d: u64, inbox: usize) -> $crate::link::Reply {
            #[cold]
            #[inline(never)]
            fn control(selector: $crate::link::Selector, argument: u64) -> $crate::link::Reply {
                $crate::link::reply(|| match (selector, argument) {
                    $(($crate::link::START, $number) => $start,)*
                    ($crate::link::THREAD, _) => {
                        // SAFETY: only the core sends this selector, once for each spawned thread.
                        unsafe { $crate::link::run_thread(argument) };
                        Ok(0)
                    }
                    _ => Err($crate::Error::INVALID),
                })
            }
            let selector = $crate::link::Selector(selector);
            // SAFETY: the caller's promise.
            let _request = unsafe { $crate::link::Request::new(selector, [a, b, c, d], inbox) };
            match selector.endpoint() {
                $($endpoint => match $service.get() {
                    Ok(service) => <dyn $interface>::dispatch(service, _request),
                    Err(error) => Err(error).into(),
                },)*
                _ => control(selector, a),
            }
        }
    };
}
