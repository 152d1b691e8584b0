//! Telling the user, on standard error, what the tool is busy with.

use std::fmt::Display;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Prints a line in Cargo's layout, such as `  Installing QEMU`.
pub fn say(verb: &str, object: impl Display) {
    eprintln!("{verb:>12} {object}");
}

/// A bar of `steps` steps. It is drawn only on a terminal, and vanishes when dropped.
pub fn bar(verb: &'static str, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:>12} [{bar:30}] {percent:>3}% {wide_msg}")
        .expect("the template is valid")
        .progress_chars("=> ");
    ProgressBar::new(steps).with_style(style).with_prefix(verb).with_finish(ProgressFinish::AndClear)
}
