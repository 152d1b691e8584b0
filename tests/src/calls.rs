//! Which system calls Tessera has, read from the shim's `calls!` tables and their `// Lacks:` comments.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const PREFIX: &str = "__NR_";
const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];

/// How much of a call there is.
#[derive(Clone, Debug, PartialEq)]
pub enum Support {
    /// All of it.
    Full,
    /// All but this.
    Partial(String),
    /// None: it gives `ENOSYS`.
    Absent,
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Every call that Linux has on an architecture, by name.
pub fn of(arch: &str) -> Result<BTreeMap<String, Support>> {
    let shim = root().join("shim/linux/src");
    let names = fs::read_to_string(shim.join("trace/names.rs"))?;
    let [common, legacy] = &bodies(&names, "= names! {").collect::<Vec<_>>()[..] else {
        anyhow::bail!("trace/names.rs should have a list of common calls, and one of those of x86-64 alone");
    };
    let names = |list: &str| -> Vec<_> { list.split_whitespace().map(|name| name.replace(PREFIX, "")).collect() };
    let (mut known, legacy) = (names(common), names(legacy));
    if arch == "x86_64" {
        known.extend_from_slice(&legacy);
    }
    let mut calls: BTreeMap<_, _> = known.into_iter().map(|name| (name, Support::Absent)).collect();

    let mut paths = vec![shim];
    while let Some(path) = paths.pop() {
        if is_for_another(arch, &path.file_name().unwrap_or_default().to_string_lossy()) {
            continue;
        }
        if path.is_dir() {
            paths.extend(fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?);
            continue;
        }
        for (name, support) in entries(&fs::read_to_string(&path)?, arch).with_context(|| path.display().to_string())? {
            match calls.get_mut(&name) {
                Some(slot) => *slot = support,
                // Its module is left out on this architecture.
                None => ensure!(legacy.contains(&name), "{name} is not in trace/names.rs"),
            }
        }
    }
    Ok(calls)
}

fn is_for_another(arch: &str, text: &str) -> bool {
    ARCHITECTURES.iter().any(|other| *other != arch && text.contains(other))
}

/// What is between the brace that ends each `opening` in `source`, and its partner.
fn bodies<'a>(source: &'a str, opening: &'a str) -> impl Iterator<Item = &'a str> {
    source.split(opening).skip(1).map(|rest| {
        let mut depth = 1;
        let is_end = |character| {
            depth += i32::from(character == '{') - i32::from(character == '}');
            depth == 0
        };
        rest.split(is_end).next().unwrap_or(rest)
    })
}

/// The calls that the tables in a file give `arch`.
fn entries(source: &str, arch: &str) -> Result<Vec<(String, Support)>> {
    let (mut entries, mut remarks) = (Vec::new(), 0);
    for table in bodies(source, "calls! {") {
        let (mut support, mut is_left_out) = (Support::Full, false);
        for line in table.lines().map(str::trim) {
            if let Some(lacks) = line.strip_prefix("// Lacks: ") {
                (support, remarks) = (Support::Partial(lacks.to_owned()), remarks + 1);
            } else if let Some(comment) = line.strip_prefix("//") {
                if let Support::Partial(lacks) = &mut support {
                    *lacks += comment;
                }
            } else if line.starts_with("#[cfg(") {
                is_left_out = is_for_another(arch, line);
            } else {
                for (name, _) in line.split(PREFIX).skip(1).filter_map(|entry| entry.split_once(" =>")) {
                    let support = std::mem::replace(&mut support, Support::Full);
                    if !std::mem::take(&mut is_left_out) {
                        entries.push((name.to_owned(), support));
                    }
                }
            }
        }
    }
    ensure!(remarks == source.matches("// Lacks:").count(), "a `// Lacks:` comment is outside the `calls!` table");
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;

    const INTRODUCTION: &str = "\
# Linux's system calls

Every system call that Linux 6.12 has on x86-64 or AArch64, and how much of it Tessera has. AArch64 never had the calls
marked `*`. An absent call gives `ENOSYS`, and the log names it once. A guest test checks that each of the others
succeeds in some case of `tests/guest/abi`, and those cases pass on Linux too.

This page is generated from the shim's `calls!` tables and their `// Lacks:` comments, by
`TESSERA_UPDATE=1 cargo test -p tessera-tests`. Without the variable, that command checks it.
";

    fn page() -> Result<String> {
        let [x86_64, aarch64] = [of("x86_64")?, of("aarch64")?];
        let mut page = format!("{INTRODUCTION}\n| | Full | Partial | Absent | All |\n|---|---|---|---|---|\n");
        for (title, calls) in [("x86-64", &x86_64), ("AArch64", &aarch64)] {
            let [full, absent] =
                [Support::Full, Support::Absent].map(|it| calls.values().filter(|&s| *s == it).count());
            writeln!(page, "| {title} | {full} | {} | {absent} | {} |", calls.len() - full - absent, calls.len())?;
        }

        let (mut full, mut partial, mut absent) = (Vec::new(), String::new(), Vec::new());
        for (name, support) in &x86_64 {
            let rows = match aarch64.get(name) {
                None => vec![(format!("`{name}`\\*"), support)],
                Some(other) if other == support => vec![(format!("`{name}`"), support)],
                Some(other) => vec![(format!("`{name}` (x86-64)"), support), (format!("`{name}` (AArch64)"), other)],
            };
            for (label, support) in rows {
                match support {
                    Support::Full => full.push(label),
                    Support::Partial(lacks) => writeln!(partial, "| {label} | {} |", lacks.replace('|', "\\|"))?,
                    Support::Absent => absent.push(label),
                }
            }
        }
        let [full, absent] = [full, absent].map(|labels| wrapped(&labels));
        write!(
            page,
            "\n## Full\n\n{full}\n\n## Partial\n\n| Call | Lacks |\n|---|---|\n{partial}\n## Absent\n\n{absent}\n"
        )?;
        Ok(page)
    }

    fn wrapped(labels: &[String]) -> String {
        let mut lines: Vec<String> = Vec::new();
        for label in labels {
            match lines.last_mut().filter(|line| line.len() + label.len() < 120) {
                Some(line) => line.extend([" ", label]),
                None => lines.push(label.clone()),
            }
        }
        lines.join("\n")
    }

    #[test]
    fn the_list_of_calls_is_up_to_date() {
        let (path, page) = (root().join("docs/linux-abi.md"), page().unwrap());
        if std::env::var_os("TESSERA_UPDATE").is_some() {
            fs::write(&path, &page).unwrap();
        }
        let is_fresh = fs::read_to_string(path).is_ok_and(|text| text == page);
        assert!(is_fresh, "docs/linux-abi.md is stale: run `TESSERA_UPDATE=1 cargo test -p tessera-tests`");
    }

    #[test]
    fn a_remark_or_a_condition_belongs_to_the_next_entry_alone() {
        let source = r#"calls! {
            // Lacks: this,
            // and that.
            #[cfg(target_arch = "x86_64")]
            __NR_a => || { 1 },
            // Another comment.
            __NR_b => b, __NR_c => c,
        }; match number { __NR_d => () }"#;
        let full = |name: &str| (name.to_owned(), Support::Full);
        let partial = ("a".to_owned(), Support::Partial("this, and that.".to_owned()));
        assert_eq!(entries(source, "x86_64").unwrap(), [partial, full("b"), full("c")]);
        assert_eq!(entries(source, "aarch64").unwrap(), [full("b"), full("c")]);
        assert!(entries("// Lacks: this.\ncalls! { __NR_a => a }", "x86_64").is_err());
    }
}
