//! The interface tests of the Open POSIX Test Suite.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Wanted, compile_each, copy_script, extract, place};
use crate::arch::Arch;
use crate::cache::{self, Entry};
use crate::command::Run;
use crate::setup::apt::Apt;
use crate::setup::compiler;

/// The tests find their helpers by this path, so the build keeps it.
const INTERFACES: &str = "conformance/interfaces";
/// Static programs would take a gigabyte in all, so the tests bring their libraries along, to `/suite` in the guest.
const FLAGS: &str = "-O0 -w -s -pipe -pthread -std=gnu99 -D_POSIX_C_SOURCE=200112L -D_XOPEN_SOURCE=600 \
                     -Wl,--dynamic-linker=/suite/ld.so,-rpath=/suite,--disable-new-dtags";
/// What `aio.h` brought in when the tests that include it were written.
const AIO_FLAGS: &str = "-include fcntl.h -include signal.h -include sys/resource.h -include sys/stat.h";
/// Files that are named like tests, but have no `main`.
const NO_PROGRAMS: [&str; 3] = ["pthread_once/4-1.c", "sched_setparam/25-3.c", "sched_setparam/25-4.c"];
/// Marks a program that is not a test, but may be run by one.
const HELPER: &str = "buildonly";

/// A folder with `conformance/interfaces/FUNCTION/N-N.test` for each test, and the helpers of those.
pub fn tests(arch: Arch, wanted: Wanted<'_>) -> Result<PathBuf> {
    let name = format!("posix-{arch}-{}", cache::digest((FLAGS, AIO_FLAGS, wanted)));
    Entry::new(name, format!("the Open POSIX tests for {arch}")).get(|folder| {
        copy_libraries(arch, folder)?;
        let source = source()?;
        let mut files = Vec::new();
        for function in fs::read_dir(source.join(INTERFACES))? {
            let function = function?;
            for file in fs::read_dir(function.path())? {
                files.push(Path::new(&function.file_name()).join(file?.file_name()));
            }
        }
        files.retain(|file| is_test(file) && wanted.needs(&file.with_extension("")));
        compile_each(&files, |file| build(arch, &source, file, &folder.join(INTERFACES)))
    })
}

fn copy_libraries(arch: Arch, folder: &Path) -> Result<()> {
    let loader = match arch {
        Arch::X86_64 => "ld-linux-x86-64.so.2",
        Arch::Aarch64 => "ld-linux-aarch64.so.1",
    };
    let sysroot = compiler::command(arch)?.arg("-print-sysroot").capture()?;
    let libraries = Path::new(sysroot.trim_end()).join("lib").join(arch.gnu_triple());
    // The C library loads GCC's to cancel a thread.
    for (library, name) in [(loader, "ld.so"), ("libc.so.6", "libc.so.6"), ("libgcc_s.so.1", "libgcc_s.so.1")] {
        fs::copy(libraries.join(library), folder.join(name))?;
    }
    Ok(())
}

/// Whether a file is a test or a helper. Those are named like `1-2.c` or `1-core-buildonly.c`.
fn is_test(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.split_once('-').is_some_and(|(number, _)| number.parse::<u32>().is_ok())
        && !NO_PROGRAMS.map(Path::new).contains(&file)
}

fn build(arch: Arch, source: &Path, file: &Path, output: &Path) -> Result<()> {
    let (input, program) = (source.join(INTERFACES).join(file), place(output, file.with_extension("test"))?);
    let text = String::from_utf8_lossy(&fs::read(&input)?).into_owned();
    if file.extension().is_some_and(|extension| extension == "sh") {
        // The other scripts only say that some other test covers their point, and succeed.
        if text.contains(HELPER) {
            copy_script(&input, &program)?;
        }
        return Ok(());
    }
    let mut gcc = compiler::command(arch)?;
    gcc.args(FLAGS.split(' ')).arg("-I").arg(source.join("include")).arg(input).arg("-o").arg(program);
    if text.contains("<aio.h>") {
        gcc.args(AIO_FLAGS.split(' '));
    }
    gcc.capture().map(drop)
}

fn source() -> Result<PathBuf> {
    Entry::new("posix-source", "the Open POSIX Test Suite (Debian's source of posixtestsuite)").get(|folder| {
        let archive = folder.join("archive");
        Apt::open()?.download_upstream_source("posixtestsuite", &archive)?;
        extract(&archive, folder, &[])
    })
}
