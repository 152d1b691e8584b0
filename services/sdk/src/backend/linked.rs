//! The functions that a link crate supplies with [`backend!`](crate::backend).

use tessera_abi::{Reply, info::Info};

// SAFETY: `backend!` defines these symbols with these signatures, and nothing else does.
unsafe extern "Rust" {
    #[link_name = "tessera_backend_call"]
    pub(crate) unsafe fn call(call: u64, a: u64, b: u64, c: u64, d: u64, e: u64) -> Reply;
    #[link_name = "tessera_backend_wake_later"]
    pub(crate) safe fn wake_later(token: u64, offset: usize);
    #[link_name = "tessera_backend_info"]
    pub(crate) safe fn info() -> &'static Info;
}
