//! Profiles: each places its services as it says, and a wrong one is refused with its file, line and cause.

use std::fs;

use anyhow::{Context, Result};
use libtest_mimic::Trial;

use crate::machine::{Arch, Kernel, Machine, trial};
use crate::process::{Finish, tessera};

const BALANCED: &str = include_str!("../../isolation/profiles/balanced.toml");
const SERVICES: [&str; 8] = ["fs", "init", "ipc", "mm", "net", "proc", "tty", "uart"];

pub fn domains_are_as_placed(machine: Machine) -> Result<()> {
    let finished = machine.run().args(["--", "/bin/cat", "/proc/tessera/domains"]).finish()?;
    let stdout = finished.exits(0)?.stdout();
    let ic1 = match machine.arch {
        Arch::X86_64 => "ic1 pks",
        Arch::Aarch64 => "ic1 watchpoint",
    };
    let mut placed = Vec::new();
    for line in stdout.lines() {
        let [name, class, mechanism, services] = line.split(' ').collect::<Vec<_>>()[..] else {
            return Err(finished.failure(&format!("expected four fields in {line:?}")));
        };
        // A user may have added others.
        if !services.split(',').any(|service| SERVICES.contains(&service)) {
            continue;
        }
        let expected = match (machine.kernel, name) {
            (Kernel::Tessera("fast"), _) => "ic0 none",
            (Kernel::Tessera("balanced"), "memory" | "proc" | "tty" | "net" | "ipc") => ic1,
            _ => "ic2 address-space",
        };
        finished.check(format!("{class} {mechanism}") == expected, format!("expected {name} to be {expected}"))?;
        finished
            .check(machine.kernel != Kernel::Tessera("strict") || !services.contains(','), "services share a domain")?;
        placed.extend(services.split(','));
    }
    placed.sort_unstable();
    finished.check(placed == SERVICES, format!("expected each of {SERVICES:?} once"))?;
    if machine.kernel == Kernel::Tessera("balanced") {
        let memory = format!("memory {ic1} mm,fs");
        finished.check(stdout.lines().any(|line| line == memory), format!("expected the line {memory:?}"))?;
    }
    Ok(())
}

/// One edit that makes the balanced profile wrong.
struct Mistake {
    name: &'static str,
    right: &'static str,
    wrong: &'static str,
    /// Whether the edited line is to blame. An omission has no line of its own.
    on_its_line: bool,
    cause: &'static str,
}

const MISTAKES: [Mistake; 4] = [
    Mistake {
        name: "an_unknown_service",
        right: r#"["tty"]"#,
        wrong: r#"["tty", "teapot"]"#,
        on_its_line: true,
        cause: "teapot",
    },
    Mistake {
        name: "an_unknown_key",
        right: "[domains.tty]\n",
        wrong: "[domains.tty]\ncolour = 1\n",
        on_its_line: true,
        cause: "colour",
    },
    Mistake {
        name: "a_service_placed_twice",
        right: r#"["uart"]"#,
        wrong: r#"["uart", "proc"]"#,
        on_its_line: true,
        cause: "`proc`",
    },
    Mistake {
        name: "a_service_left_out",
        right: r#"["mm", "fs"]"#,
        wrong: r#"["mm"]"#,
        on_its_line: false,
        cause: "`fs`",
    },
];

pub fn refusals() -> impl Iterator<Item = Trial> {
    MISTAKES.iter().map(|mistake| trial(format!("profile/refuses_{}", mistake.name), || is_refused(mistake)))
}

fn is_refused(mistake: &Mistake) -> Result<()> {
    let (before, after) = BALANCED.split_once(mistake.right).context("the balanced profile lacks the text to edit")?;
    let edited = format!("{before}{}", mistake.wrong);
    let line = if mistake.on_its_line { edited.lines().count().to_string() } else { String::new() };
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("wrong.toml");
    fs::write(&path, edited + after)?;

    let finished =
        tessera().args(["run", "--timeout", "60", "--profile"]).arg(&path).args(["--", "/bin/true"]).finish()?;
    finished.exits(125)?.prints("")?.complains(&format!("wrong.toml:{line}"))?.complains(mistake.cause)?;
    Ok(())
}
