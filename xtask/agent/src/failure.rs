//! Errors that remember what the agent was trying to do.

use tessera_linux::Errno;

/// A system call that failed.
pub struct Failure {
    /// Words that complete "cannot ...".
    pub action: &'static str,
    pub error: Errno,
}

pub type Result<T> = core::result::Result<T, Failure>;

/// Turns an error number into a [`Failure`].
pub trait TryingTo<T> {
    fn trying_to(self, action: &'static str) -> Result<T>;
}

impl<T> TryingTo<T> for tessera_linux::Result<T> {
    fn trying_to(self, action: &'static str) -> Result<T> {
        self.map_err(|error| Failure { action, error })
    }
}

/// Treats the error `harmless` as success.
pub fn allow(harmless: Errno, result: tessera_linux::Result<()>) -> tessera_linux::Result<()> {
    if result == Err(harmless) { Ok(()) } else { result }
}
