//! Outside suites, with the reference kernel deciding which of their cases must pass.

use libtest_mimic::Trial;

use crate::machine::Arch;

pub fn trials(_: Arch) -> Vec<Trial> {
    Vec::new()
}
