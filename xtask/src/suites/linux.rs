//! The tests that come with Linux: that of its minimal C library, and the selftests of its system calls.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Wanted, compile_each, copy_script, extract, place};
use crate::arch::Arch;
use crate::cache::{self, Entry};
use crate::command::Run;
use crate::setup::apt::Apt;
use crate::setup::compiler;
use crate::setup::linux::SERIES;

const NOLIBC: &str = "tools/include/nolibc";
const NOLIBC_FLAGS: &str = "-Os -std=c89 -static -nostdlib -fno-ident -fno-asynchronous-unwind-tables \
                            -mstack-protector-guard=global -fstack-protector-all";

const SELFTESTS: &str = "tools/testing/selftests";
const SELFTEST_FLAGS: &str = "-O1 -w -s -pipe -pthread -D_GNU_SOURCE= -I.. -I../.. -I../include";

/// Selftests that are built alike: their folder, their names, and the compiler's further arguments.
///
/// A name that ends in `.sh` or `.py` is copied. What follows any other dot only tells builds of one file apart.
const PROGRAMS: [(&str, &str, &str); 19] = [
    ("clone3", "clone3 clone3_clear_sighand clone3_set_tid", "-static"),
    ("exec", "binfmt_script.py execveat non-regular null-argv recursion-depth", "-static"),
    ("exec", "load_address.0x1000", "-fPIE -pie -Wl,-z,max-page-size=0x1000"),
    ("exec", "load_address.0x200000", "-fPIE -pie -Wl,-z,max-page-size=0x200000"),
    ("exec", "load_address.0x1000000", "-fPIE -pie -Wl,-z,max-page-size=0x1000000,-z,noseparate-code,-z,norelro"),
    ("exec", "load_address.static.0x1000", "-fPIE -static-pie -Wl,-z,max-page-size=0x1000"),
    ("exec", "load_address.static.0x200000", "-fPIE -static-pie -Wl,-z,max-page-size=0x200000"),
    ("filesystems/epoll", "epoll_wakeup_test", "-static"),
    ("futex/functional", "futex_requeue futex_wait futex_wait_timeout futex_wait_wouldblock futex_waitv", "-static"),
    ("futex/functional", "futex_requeue_pi futex_requeue_pi_mismatched_ops futex_requeue_pi_signal_restart", "-static"),
    ("futex/functional", "futex_wait_private_mapped_file futex_wait_uninitialized_heap", "-static"),
    ("openat2", "openat2_test rename_attack_test resolve_test", "-static helpers.c"),
    ("pidfd", "pidfd_fdinfo_test pidfd_getfd_test pidfd_open_test pidfd_poll_test", "-static"),
    ("pidfd", "pidfd_setns_test pidfd_test pidfd_wait", "-static"),
    ("sigaltstack", "sas", "-static"),
    ("splice", "default_file_splice_read default_file_splice_read.sh short_splice_read.sh splice_read", "-static"),
    ("timers", TIMERS, "-static -lm"),
    ("vDSO", "vdso_test_abi vdso_test_clock_getres vdso_test_getcpu vdso_test_gettimeofday", "-static parse_vdso.c"),
    // It asks the dynamic loader for the vDSO.
    ("vDSO", "vdso_test_correctness", "-pie"),
];
const TIMERS: &str = "inconsistency-check mqueue-lat nanosleep nsleep-lat posix_timers raw_skew rtcpie set-timer-lat \
                      threadtest";

/// A folder with the static program `nolibc-test`.
pub fn nolibc(arch: Arch) -> Result<PathBuf> {
    Entry::new(format!("nolibc-test-{SERIES}-{arch}"), format!("the nolibc test for {arch}")).get(|folder| {
        let source = source()?;
        // The library's headers come before glibc's, which leaves only the kernel's own to be taken from there.
        compiler::command(arch)?
            .current_dir(source.join(SELFTESTS).join("nolibc"))
            .args(NOLIBC_FLAGS.split(' '))
            .arg("-I")
            .arg(source.join(NOLIBC))
            .args(["nolibc-test.c", "nolibc-test-linkage.c", "-lgcc", "-o"])
            .arg(folder.join("nolibc-test"))
            .show()
    })
}

/// A folder with the selftests, at the paths that they have in Linux's source.
pub fn selftests(arch: Arch, wanted: Wanted<'_>) -> Result<PathBuf> {
    let name = format!("selftests-{SERIES}-{arch}-{}", cache::digest((SELFTEST_FLAGS, PROGRAMS, wanted)));
    Entry::new(name, format!("Linux's selftests for {arch}")).get(|folder| {
        let source = source()?.join(SELFTESTS);
        let programs: Vec<_> = PROGRAMS
            .into_iter()
            .flat_map(|(area, names, arguments)| names.split(' ').map(move |name| (area, name, arguments)))
            .filter(|(area, name, _)| wanted.needs(&Path::new(area).join(name)))
            .collect();
        compile_each(&programs, |&(area, name, arguments)| {
            let (source, program) = (source.join(area), place(&folder.join(area), name)?);
            if name.ends_with(".sh") || name.ends_with(".py") {
                return copy_script(&source.join(name), &program);
            }
            let file = format!("{}.c", name.split('.').next().unwrap_or(name));
            let mut gcc = compiler::command(arch)?;
            gcc.current_dir(source).args(SELFTEST_FLAGS.split(' ')).arg(file).args(arguments.split(' '));
            gcc.arg("-o").arg(program).capture().map(drop)
        })
    })
}

/// The packages that the selftests run with. Python comes with bash, as any package does.
pub fn interpreters(wanted: Wanted<'_>) -> &'static [&'static str] {
    if wanted.needs("exec/binfmt_script.py".as_ref()) { &["python3"] } else { &["bash"] }
}

fn source() -> Result<PathBuf> {
    let package = format!("linux-source-{SERIES}");
    Entry::new(format!("linux-tests-{SERIES}"), format!("Linux's tests (from Debian's {package})")).get(|folder| {
        let tree = folder.join("package");
        Apt::open()?.download(&package)?.unpack(&tree, &[])?;
        let parts = [NOLIBC, SELFTESTS].map(|part| format!("{package}/{part}"));
        extract(&tree.join(format!("usr/src/{package}.tar.xz")), folder, &parts)?;
        Ok(fs::remove_dir_all(tree)?)
    })
}
