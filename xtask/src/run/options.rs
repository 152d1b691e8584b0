//! The options of `run`, and the checks that need nothing to be fetched or built.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::machine::{Board, Clock, Machine};
use crate::arch::Arch;
use crate::mechanism::Mechanism;

const SMALLEST_MEMORY_MIB: u64 = 32;

/// What to run, on which kernel and machine.
#[derive(clap::Args)]
pub struct Options {
    /// The guest's architecture [default: the host's]
    #[arg(long)]
    arch: Option<Arch>,
    /// The machine to emulate, which implies the architecture
    #[arg(long)]
    board: Option<Board>,
    /// Where services run: balanced, strict, fast, native, or a file of your own
    #[arg(long, value_name = "NAME|FILE", default_value = "balanced")]
    pub profile: PathBuf,
    /// What protects IC1 domains
    #[arg(long, default_value = "auto")]
    pub mechanism: Mechanism,
    /// The number of CPUs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    cpus: u16,
    /// The size of memory, as in 512M or 6G [default: 512M, or more if the guest's files need it]
    #[arg(long, value_name = "SIZE", value_parser = parse_mebibytes)]
    pub mem: Option<u64>,
    /// Copy a file or folder in, keeping modes and links; GUEST defaults to the same path [repeatable]
    #[arg(long, value_name = "HOST[:GUEST]")]
    add: Vec<OsString>,
    /// Add Debian 12 packages with their dependencies; lmbench is built static instead
    #[arg(long, value_name = "NAME[,NAME...]", value_delimiter = ',', value_parser = parse_package)]
    pub with: Vec<String>,
    /// Cut the power this long after QEMU starts, and exit with 124
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<Duration>,
    /// Run on the reference Linux kernel instead
    #[arg(long)]
    pub linux: bool,
    /// Use one CPU, and count guest time in instructions (8 ns each)
    #[arg(long)]
    icount: bool,
    /// Trace system calls to standard error
    #[arg(long, conflicts_with = "linux")]
    pub strace: bool,
    /// Sample the system while the program runs, and draw a flame graph; or list stacks, if FILE ends in .folded
    #[arg(long, value_name = "FILE", value_parser = parse_output)]
    pub flamegraph: Option<PathBuf>,
    /// Wait for a debugger, with every domain's symbols ready
    #[arg(long)]
    pub gdb: bool,
    /// Put all three of the program's streams on a terminal, even if the command's own are not
    #[arg(long)]
    tty: bool,
    /// Put none of the program's streams on a terminal, even if the command's own are
    #[arg(long, conflicts_with = "tty")]
    no_tty: bool,
    /// Fetch and build what the run needs, and stop there
    #[arg(long, hide = true)]
    pub prepare_only: bool,
    /// Take the Debian system from this archive
    #[arg(long, hide = true, value_name = "FILE", conflicts_with = "with")]
    pub debian_root: Option<PathBuf>,
    /// Append to the kernel's command line
    #[arg(long, hide = true, value_name = "TEXT")]
    pub boot_arg: Vec<String>,
    /// The version of virt's interrupt controller
    #[arg(long, hide = true, value_parser = clap::value_parser!(u8).range(2..=3))]
    gic: Option<u8>,
    /// Enter the kernel at EL2
    #[arg(long, hide = true)]
    el2: bool,
    /// Use the benchmarks' machine and kernel settings, with time passing as it does on the host
    #[arg(long, hide = true, conflicts_with = "icount")]
    measure_wall: bool,
    /// The program and its arguments [default: an interactive shell]
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

impl Options {
    /// The machine that the options describe, if they agree with each other.
    pub fn machine(&self) -> Result<Machine> {
        let arch = match (self.board.map(Board::arch).transpose()?, self.arch) {
            (Some(implied), Some(given)) if implied != given => {
                bail!("that board is an {implied} machine, not {given}; leave out --arch or --board")
            }
            (Some(arch), _) | (None, Some(arch)) => arch,
            (None, None) => Arch::host()?,
        };
        self.mechanism.check(arch)?;
        ensure!(
            !self.linux || self.flamegraph.is_none(),
            "--flamegraph needs Tessera's own sampler; leave out --linux"
        );
        ensure!(!self.icount || self.cpus == 1, "--icount runs one CPU; leave out --cpus");
        ensure!(arch == Arch::Aarch64 || (self.gic.is_none() && !self.el2), "--gic and --el2 need `--arch aarch64`");
        let clock = match (self.icount, self.measure_wall) {
            (true, _) => Clock::Instructions,
            (_, true) => Clock::MeasuredWall,
            _ => Clock::Wall,
        };
        Ok(Machine { arch, cpus: self.cpus, clock, gic: self.gic.unwrap_or(3), el2: self.el2 })
    }

    /// Refuses what needs Linux's interface, for a profile that runs its own `program` instead.
    pub fn require_native(&self, program: &str) -> Result<()> {
        let profile = self.profile.display();
        let cause = format!("the profile {profile} has no Linux shim, and runs only its own program, `{program}`");
        if let Some(name) = self.command.first() {
            bail!("cannot run {}: {cause}; leave the program out, or choose another profile", name.display());
        }
        let has_packages = !self.with.is_empty() || self.debian_root.is_some();
        let others = [("--strace", self.strace), ("--tty", self.tty), ("--flamegraph", self.flamegraph.is_some())];
        for (option, is_given) in others.into_iter().chain([("--with", has_packages)]) {
            ensure!(!is_given, "{cause}; leave out {option}");
        }
        Ok(())
    }

    /// Whether the program's streams are to be on a terminal, if the user has said.
    pub fn terminal(&self) -> Option<bool> {
        (self.tty || self.no_tty).then_some(self.tty)
    }

    /// The host's path and the guest's for each `--add`.
    pub fn additions(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        self.add.iter().map(|addition| split_addition(addition, |path| path.symlink_metadata().is_ok()))
    }
}

/// Splits `HOST[:GUEST]` at its last colon, unless the whole of it names a file.
fn split_addition(addition: &OsStr, exists: impl Fn(&Path) -> bool) -> (PathBuf, PathBuf) {
    let bytes = addition.as_bytes();
    match bytes.iter().rposition(|&byte| byte == b':').filter(|_| !exists(addition.as_ref())) {
        Some(colon) => (OsStr::from_bytes(&bytes[..colon]).into(), OsStr::from_bytes(&bytes[colon + 1..]).into()),
        None => (addition.into(), addition.into()),
    }
}

fn parse_mebibytes(text: &str) -> Result<u64> {
    let (number, unit) = text.split_at(text.find(|character: char| !character.is_ascii_digit()).unwrap_or(text.len()));
    let scale = match unit.to_ascii_uppercase().as_str() {
        "" | "M" | "MB" | "MIB" => Some(1),
        "G" | "GB" | "GIB" => Some(1024),
        _ => None,
    };
    let size = scale.zip(number.parse::<u32>().ok()).map(|(scale, number)| scale * u64::from(number));
    let size = size.context("give a whole number of M or G, as in 512M or 6G")?;
    ensure!(size >= SMALLEST_MEMORY_MIB, "a guest needs at least {SMALLEST_MEMORY_MIB}M");
    Ok(size)
}

/// Debian's policy allows these names, none of which apt can take for an option, a file or a pattern.
fn parse_package(name: &str) -> Result<String> {
    let is_plain = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    ensure!(
        name.starts_with(is_plain) && name.chars().all(|character| is_plain(character) || "+-.".contains(character)),
        "a package's name starts with a small letter or a digit, and has only those and + - ."
    );
    Ok(name.to_owned())
}

/// A file that is written after the run, when a mistake in its name would have wasted that.
fn parse_output(text: &str) -> Result<PathBuf> {
    let path = std::path::absolute(text)?;
    ensure!(!path.is_dir() && !text.ends_with('/'), "give the name of a file, not of a folder");
    ensure!(path.parent().is_some_and(Path::is_dir), "its folder does not exist");
    Ok(text.into())
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).context("give a number of seconds above zero")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_in_mebibytes_or_gibibytes() {
        for (text, size) in [("512M", 512), ("6G", 6144), ("1g", 1024), ("2GiB", 2048), ("256", 256)] {
            assert_eq!(parse_mebibytes(text).unwrap(), size);
        }
    }

    #[test]
    fn malformed_tiny_and_absurd_sizes_are_refused() {
        for text in ["", "G", "-1G", "1.5G", "12X", "0M", "6", "99999999999999999999G", "512M,slots=2"] {
            assert!(parse_mebibytes(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_package_is_named_and_nothing_more() {
        assert!(["g++", "python3.11", "7zip", "stress-ng"].into_iter().all(|name| parse_package(name).is_ok()));
        for name in ["", "-oDebug::X=1", "./a.deb", "?essential", "a b", "a;b", "lib*", "git:i386", "git=1", "Git"] {
            assert!(parse_package(name).is_err(), "{name}");
        }
    }

    #[test]
    fn a_timeout_is_a_positive_number() {
        assert_eq!(parse_seconds("1.5").unwrap(), Duration::from_millis(1500));
        assert!(["0", "-1", "nan", "inf", "soon"].into_iter().all(|text| parse_seconds(text).is_err()));
    }

    #[test]
    fn a_colon_separates_the_guest_path_unless_it_is_part_of_a_name() {
        let split = |text: &str| split_addition(text.as_ref(), |path| path == Path::new("12:00.log"));
        assert_eq!(split("a/b"), ("a/b".into(), "a/b".into()));
        assert_eq!(split("12:00.log"), ("12:00.log".into(), "12:00.log".into()));
        assert_eq!(split("12:00.log:/log"), ("12:00.log".into(), "/log".into()));
    }
}
