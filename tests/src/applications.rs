//! Programs that people really use, each doing a job with the same result as on Linux.

use libtest_mimic::Trial;

use crate::machine::Arch;

pub fn trials(_: Arch) -> Vec<Trial> {
    Vec::new()
}
