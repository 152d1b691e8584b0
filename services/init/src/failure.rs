//! Why the system cannot start or a command failed, in words for the user.

use core::fmt::{self, Display};
use tessera_api::errno::{
    self, EACCES, EEXIST, EISDIR, ELIBBAD, ENAMETOOLONG, ENOENT, ENOEXEC, ENOMEM, ENOSPC, ENOTDIR, EPERM,
};
use tessera_sdk::fallible::Text;
use tessera_sdk::{Error, Result};

pub type Outcome<T> = core::result::Result<T, Failure>;

#[derive(Debug)]
pub struct Failure(Text);

impl Failure {
    pub fn new(message: impl Display) -> Self {
        let mut text = Text::default();
        // With no memory for all of it, its start is still worth logging.
        let _ = write!(text, "{message}");
        Self(text)
    }
}

impl Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.0.utf8_chunks().try_for_each(|chunk| formatter.write_str(chunk.valid()))
    }
}

/// An error as source code names it.
pub struct Name(pub Error);

impl Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match errno::name(self.0) {
            Some(name) => formatter.write_str(name),
            None => write!(formatter, "{:?}", self.0),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(Name(error))
    }
}

/// Says what was being done when a call failed.
pub trait Context<T> {
    fn context(self, action: impl Display) -> Outcome<T>;
}

impl<T> Context<T> for Result<T> {
    fn context(self, action: impl Display) -> Outcome<T> {
        self.map_err(|error| {
            let cause = match error {
                ENOENT => "no such file or directory",
                ENOTDIR => "a part of the path is not a directory",
                EISDIR => "it is a directory",
                EEXIST => "it already exists",
                ENAMETOOLONG => "the name is too long",
                EACCES | EPERM => "permission denied",
                ENOEXEC => "it is not a program for this architecture",
                ELIBBAD => "its interpreter is not a program for this architecture",
                ENOMEM | ENOSPC | Error::NO_MEMORY => "out of memory; give the machine more",
                Error::DEAD => "it has died; `dmesg` says why",
                _ => return Failure::new(format_args!("{action}: {}", Name(error))),
            };
            Failure::new(format_args!("{action}: {cause}"))
        })
    }
}
