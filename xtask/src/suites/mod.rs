//! `tessera suite`: fetches and builds an outside test suite, for the guest tests to run.

mod busybox;
mod linux;
mod posix;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::thread;

use anyhow::Result;

use crate::arch::Arch;
use crate::command::Run;
use crate::run::debian;
use crate::{cache, progress, setup};

/// Which suite to prepare, and how much of it.
#[derive(clap::Args)]
pub struct Options {
    suite: Suite,
    #[arg(long)]
    arch: Arch,
    /// Build only what these cases, or groups of cases, need
    cases: Vec<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Suite {
    Busybox,
    Cpython,
    Nolibc,
    Posix,
    Selftests,
    StressNg,
}

/// The cases to build for. Their names are paths, and none means all.
#[derive(Clone, Copy, Hash)]
struct Wanted<'a>(&'a [PathBuf]);

impl Wanted<'_> {
    fn needs(self, program: &Path) -> bool {
        self.0.is_empty() || self.0.iter().any(|case| case.starts_with(program) || program.starts_with(case))
    }
}

/// Prints where the suite's `files` are, what to run it `with`, and a folder for the `verdicts` of Linux.
///
/// That folder's name changes with the files, the packages and the kernel.
pub fn run(options: &Options) -> Result<u8> {
    let (arch, wanted) = (options.arch, Wanted(&options.cases));
    let (files, packages): (_, &[&str]) = match options.suite {
        Suite::Busybox => (Some(busybox::tests(arch)?), &[]),
        Suite::Cpython => (None, &["python3", "libpython3.11-testsuite"]),
        Suite::Nolibc => (Some(linux::nolibc(arch)?), &[]),
        Suite::Posix => (Some(posix::tests(arch, wanted)?), &[]),
        Suite::Selftests => (Some(linux::selftests(arch, wanted)?), linux::interpreters(wanted)),
        Suite::StressNg => (None, &["stress-ng"]),
    };
    let mut inputs = vec![setup::linux::kernel(arch)?, setup::busybox::get(arch)?.program];
    if let Some(files) = files {
        println!("files {}", files.display());
        inputs.push(files);
    }
    if !packages.is_empty() {
        println!("with {}", packages.join(","));
        inputs.push(debian::archive(arch, packages)?);
    }
    // An entry that is fetched again may hold a newer version under the same name.
    let dates = inputs.iter().map(|input| input.metadata()?.modified()).collect::<Result<Vec<_>, _>>()?;
    let name = format!("verdicts/{arch}-{}", cache::digest((inputs, dates, packages)));
    println!("verdicts {}", cache::root()?.join(name).display());
    Ok(0)
}

/// Unpacks `parts` of an archive, or all of it, into `folder`, without the archive's own top folder.
fn extract(archive: &Path, folder: &Path, parts: &[String]) -> Result<()> {
    let mut tar = Command::new("tar");
    tar.current_dir(folder).args(["--strip-components=1", "--no-same-owner", "-xf"]).arg(archive).args(parts);
    tar.capture()?;
    Ok(fs::remove_file(archive)?)
}

/// Calls `compile` for each program, on all of the host's CPUs.
fn compile_each<T: Sync>(programs: &[T], compile: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let bar = progress::bar("Compiling", programs.len() as u64);
    let queue = Mutex::new(bar.wrap_iter(programs.iter()));
    let next = || queue.lock().ok()?.next();
    let count = thread::available_parallelism()?.get();
    thread::scope(|scope| {
        let workers: Vec<_> =
            (0..count).map(|_| scope.spawn(|| std::iter::from_fn(next).try_for_each(&compile))).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("compiling does not panic"))
    })
}

fn copy_script(script: &Path, to: &Path) -> Result<()> {
    fs::copy(script, to)?;
    Ok(fs::set_permissions(to, Permissions::from_mode(0o755))?)
}

/// Where `name` goes in `folder`, whose folders on the way there are created.
fn place(folder: &Path, name: impl AsRef<Path>) -> Result<PathBuf> {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap_or(folder))?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_needed_by_its_cases_and_its_group() {
        let cases = ["fork", "mmap/1-1", "exec/execveat/3"].map(PathBuf::from);
        let needs = |program: &str| Wanted(&cases).needs(program.as_ref());
        assert!(["fork/2-1", "mmap/1-1", "exec/execveat"].into_iter().all(needs));
        assert!(!["forks/2-1", "mmap/1-10", "exec/null-argv"].into_iter().any(needs));
        assert!(Wanted(&[]).needs("anything".as_ref()));
    }
}
