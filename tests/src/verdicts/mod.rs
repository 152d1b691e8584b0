//! What came of an outside suite's cases: reading it from their output, and judging it against Linux.

pub mod formats;
pub mod judge;
pub mod list;
pub mod transcript;

use std::fmt;
use std::path::Path;

/// What came of one case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It ran, and all was well.
    Pass,
    /// It declined to run. That is not a pass.
    Skip,
    /// It found something wrong.
    Fail,
    /// The watchdog ended it.
    Hang,
    /// The kernel or a service ended while it ran.
    Stop,
}

impl Verdict {
    /// Whether the case never came to an end of its own.
    pub fn is_fatal(self) -> bool {
        matches!(self, Self::Hang | Self::Stop)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Pass => "pass",
            Self::Skip => "skip",
            Self::Fail => "fail",
            Self::Hang => "hang",
            Self::Stop => "stop",
        })
    }
}

/// One case, as one kernel ran it.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// A path, which starts with the name of the job that ran the case.
    pub name: String,
    /// What came of it.
    pub verdict: Verdict,
    /// What it printed.
    pub output: String,
}

/// Whether `name` is `group`, or lies below it.
pub fn is_in(name: &str, group: &str) -> bool {
    Path::new(name).starts_with(group)
}
