//! The `greeter` service. Try it: `cargo xtask run -- svc call greeter ping`.
#![no_std]
#![forbid(unsafe_code)]

use tessera_sdk::{Label, Result, interface, service};

/// What other services, and `svc call`, can ask of it.
#[interface]
pub trait Greeter {
    /// Answers `pong`.
    fn ping(&self) -> Result<Label>;
}

/// Its state. Calls are concurrent, so keep whatever changes in a `tessera_sdk::sync::Mutex`.
#[derive(Default)]
pub struct GreeterService {}

#[service]
impl Greeter for GreeterService {
    fn ping(&self) -> Result<Label> {
        Label::new("pong")
    }
}

#[test]
fn ping_answers_pong() -> Result<()> {
    let service: &GreeterService = tessera_sdk::testing::start(Needs {})?;
    assert_eq!(service.ping()?, "pong");
    Ok(())
}
