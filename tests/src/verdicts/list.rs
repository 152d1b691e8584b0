//! A suite's list, `guest/suites/NAME.toml`: what to run, and what is known not to pass.
//!
//! Wherever it names a case it may name a group, which is the start of a name up to a slash.

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::is_in;

/// A suite's list.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct List {
    /// What to run, for a suite whose files do not say.
    #[serde(default)]
    pub jobs: Vec<String>,
    /// The cases that run without `--full`.
    pub quick: Vec<String>,
    /// How many cases pass on Linux at least. Fewer means that the suite was misbuilt or misread.
    pub fewest: Fewest,
    /// Cases that are set aside until there are namespaces.
    #[serde(default)]
    pub needs_namespace: Vec<String>,
    /// Cases that are no fair test on either kernel.
    #[serde(default)]
    pub left_out: Vec<Entry>,
    /// Cases that pass on Linux, and not on Tessera.
    #[serde(default)]
    pub failing: Vec<Entry>,
}

/// A floor for each extent of a run.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fewest {
    /// Of the quick cases.
    pub quick: usize,
    /// Of all.
    pub full: usize,
}

/// Cases with one cause.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    cause: String,
    /// The only architecture that it holds for.
    arch: Option<String>,
    cases: Vec<String>,
}

impl List {
    /// Reads a list, and keeps the entries that hold for `arch`.
    pub fn parse(text: &str, arch: &str) -> Result<Self> {
        let mut list: Self = toml::from_str(text)?;
        for entries in [&mut list.left_out, &mut list.failing] {
            for Entry { cause, arch, cases } in entries.iter() {
                ensure!(!cause.trim().is_empty(), "{cases:?} have no cause");
                ensure!(matches!(arch.as_deref(), None | Some("x86_64" | "aarch64")), "{cases:?} have an unknown arch");
            }
            entries.retain(|entry| entry.arch.as_ref().is_none_or(|only| only == arch));
        }
        Ok(list)
    }

    /// The groups that do not count, on either kernel.
    pub fn set_aside(&self) -> impl Iterator<Item = &String> {
        self.left_out.iter().flat_map(|entry| &entry.cases).chain(&self.needs_namespace)
    }

    /// Whether a case is in one of those.
    pub fn sets_aside(&self, name: &str) -> bool {
        self.set_aside().any(|group| is_in(name, group))
    }

    /// The groups that are known to fail.
    pub fn known_failures(&self) -> impl Iterator<Item = &String> {
        self.failing.iter().flat_map(|entry| &entry.cases)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_list_is_well_formed() {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/guest/suites")).unwrap();
        let paths = files.map(|file| file.unwrap().path());
        let lists: Vec<_> = paths.filter(|path| path.extension().is_some_and(|it| it == "toml")).collect();
        assert!(!lists.is_empty());
        for path in lists {
            let list = List::parse(&std::fs::read_to_string(&path).unwrap(), "x86_64").unwrap();
            assert!(!list.quick.is_empty() && list.fewest.quick > 0, "{}", path.display());
        }
    }
}
