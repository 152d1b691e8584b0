//! What `tessera run` promises to scripts: streams, exit status, arguments and files.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;

use crate::machine::{Arch, Machine};
use crate::process::{Finish, tessera};
use crate::programs::{compile, placed, source};

pub fn on_either_kernel(machine: Machine) -> [Trial; 4] {
    [
        machine.trial("run/streams_are_separate_and_exact", streams_are_separate_and_exact),
        machine.trial("run/arguments_and_signals_pass_through", arguments_and_signals_pass_through),
        machine.trial("run/added_files_keep_modes_and_links", added_files_keep_modes_and_links),
        machine.trial("run/packages_come_before_busybox", packages_come_before_busybox),
    ]
}

pub fn on_tessera(machine: Machine) -> [Trial; 9] {
    [
        machine.trial("run/a_timeout_gives_124", a_timeout_gives_124),
        machine.trial("run/a_host_program_is_copied_in", a_host_program_is_copied_in),
        machine.trial("run/a_foreign_program_names_the_flag", a_foreign_program_names_the_flag),
        machine.trial("run/a_package_diverts_the_file_of_another", a_package_diverts_the_file_of_another),
        machine.trial("run/a_dynamic_program_needs_its_libraries", a_dynamic_program_needs_its_libraries),
        machine.trial("run/wrong_packages_and_sizes_are_refused", wrong_packages_and_sizes_are_refused),
        machine.trial("run/two_runs_at_once_stay_apart", two_runs_at_once_stay_apart),
        machine.trial("run/two_boots_draw_different_random_bytes", two_boots_draw_different_random_bytes),
        machine.trial("run/a_panic_gives_a_backtrace_and_125", a_panic_gives_a_backtrace_and_125),
    ]
}

fn streams_are_separate_and_exact(machine: Machine) -> Result<()> {
    let input: Vec<u8> = (0..300 * 1024_usize).map(|index| (index + index / 256) as u8).collect();
    let script = "cat >/tmp/input; printf out; cat /tmp/input; { printf error; cat /tmp/input; } >&2; exit 42";
    let finished = machine.shell(script).finish_with_input(&input)?;
    finished.exits(42)?.prints([b"out", &input[..]].concat())?;
    // Build progress may come first.
    finished.check(finished.output.stderr.ends_with(&[b"error", &input[..]].concat()), "stderr was altered")?;
    Ok(())
}

fn arguments_and_signals_pass_through(machine: Machine) -> Result<()> {
    let long = [b'x'; 20_000];
    let arguments: [&[u8]; 9] =
        [b"", b" a  b ", b"'\"\\", b"$HOME;*`id`", b"one\ntwo", b"--", b"--linux,a=b", b"\xff\x01", &long];
    let mut command = machine.shell(r#"printf '[%s]' "$@"; kill -TERM $$"#);
    command.arg("sh").args(arguments.map(OsStr::from_bytes));
    command.finish()?.exits(128 + 15)?.prints(arguments.map(|argument| [b"[", argument, b"]"].concat()).concat())?;
    Ok(())
}

fn added_files_keep_modes_and_links(machine: Machine) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let root = folder.path();
    fs::create_dir(root.join("inner"))?;
    fs::write(root.join("inner/a file"), "data\n")?;
    fs::write(root.join("script"), "#!/bin/sh\necho ran\n")?;
    for (name, mode) in [("inner", 0o710), ("inner/a file", 0o604), ("script", 0o751)] {
        fs::set_permissions(root.join(name), Permissions::from_mode(mode))?;
    }
    symlink("inner/a file", root.join("link"))?;
    symlink("/nowhere", root.join("dangling"))?;
    let script = "cd /opt/added; stat -c %a inner inner/* script; readlink link; readlink dangling; cat link; ./script";
    let finished =
        machine.run().arg("--add").arg(placed(root, "/opt/added")).args(["--", "sh", "-c", script]).finish()?;
    finished.exits(0)?.prints("710\n604\n751\ninner/a file\n/nowhere\ndata\nran\n")?;
    Ok(())
}

fn packages_come_before_busybox(machine: Machine) -> Result<()> {
    let script = "for name in sh awk ls vi; do realpath $(which $name); done; hostname -f; find /usr/share/man -type f";
    let finished = machine.run().args(["--with", "libc6", "--", "sh", "-c", script]).finish()?;
    finished.exits(0)?.prints("/usr/bin/dash\n/usr/bin/mawk\n/usr/bin/ls\n/usr/bin/busybox\nlocalhost\n")?;
    Ok(())
}

fn a_package_diverts_the_file_of_another(machine: Machine) -> Result<()> {
    let script = "for name in zcat zcat.gzip; do $name --version | sed -n '1s/ [0-9.]*$//p'; done";
    let finished = machine.run().args(["--with", "zutils", "--", "sh", "-c", script]).finish()?;
    finished.exits(0)?.prints("zcat (zutils)\nzcat (gzip)\n")?;
    Ok(())
}

fn a_dynamic_program_needs_its_libraries(machine: Machine) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (program, sources) = (folder.path().join("primes"), source("applications/make"));
    let mut cc = tessera();
    cc.current_dir(sources).args(["cc", "--arch", machine.arch.name(), "--", "main.c", "sieve.c", "-o"]).arg(&program);
    cc.finish()?.exits(0)?;
    machine.run().arg("--").arg(&program).finish()?.exits(125)?.complains("--with libc6")?;
    machine.run().args(["--with", "libc6", "--"]).arg(&program).finish()?.exits(0)?.prints("primes: 9592\n")?;
    Ok(())
}

fn wrong_packages_and_sizes_are_refused(machine: Machine) -> Result<()> {
    let refuses = |machine: Machine, packages, cause| {
        machine.run().args(["--with", packages, "--", "true"]).finish()?.exits(125)?.complains(cause).map(drop)
    };
    refuses(machine, "bash,pyhton3", "did you mean python3?")?;
    refuses(machine, "bash-", "no package bash-")?;
    refuses(machine, "bash;id", "a package's name")?;
    refuses(machine.with_memory("64M"), "libc6", "leave out --mem")
}

fn a_timeout_gives_124(machine: Machine) -> Result<()> {
    machine.with_timeout(3).shell("sleep 1000").finish()?.exits(124)?.prints("")?;
    Ok(())
}

fn a_host_program_is_copied_in(machine: Machine) -> Result<()> {
    let program = compile(machine.arch, "abi")?;
    machine.run().arg("--").arg(program).args(["--helper=print", "copied"]).finish()?.exits(0)?.prints("[copied]")?;
    Ok(())
}

fn a_foreign_program_names_the_flag(machine: Machine) -> Result<()> {
    let other = Arch::ALL.into_iter().find(|&arch| arch != machine.arch).context("no other architecture")?;
    let finished = machine.run().arg("--").arg(compile(other, "abi")?).finish()?;
    finished.exits(125)?.prints("")?.complains(&format!("--arch {}", other.name()))?;
    Ok(())
}

fn two_runs_at_once_stay_apart(machine: Machine) -> Result<()> {
    let mut command = machine.shell("echo first >/tmp/name; printf up; read -r line; cat /tmp/name");
    let mut first = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let started = first.stdout.as_mut().context("standard output is not a pipe")?.read_exact(&mut [0; 2]);
    // The first guest is now up, and waits for its line.
    let second = machine.shell("echo second >>/tmp/name; cat /tmp/name").finish();
    let released = first.stdin.as_mut().context("standard input is not a pipe")?.write_all(b"\n");
    let first = first.wait_with_output()?;
    started.and(released).with_context(|| format!("the first run ended early: {first:?}"))?;
    second?.exits(0)?.prints("second\n")?;
    ensure!(first.status.success() && first.stdout == b"first\n", "the first run was disturbed: {first:?}");
    Ok(())
}

fn two_boots_draw_different_random_bytes(machine: Machine) -> Result<()> {
    let draw = || machine.shell("head -c 32 /dev/urandom").finish();
    let (first, second) = (draw()?, draw()?);
    first.exits(0)?.check(!first.stderr().contains("no random seed"), "the machine supplied no seed")?;
    second.exits(0)?.check(first.output.stdout != second.output.stdout, "both boots drew the same bytes")?;
    Ok(())
}

fn a_panic_gives_a_backtrace_and_125(machine: Machine) -> Result<()> {
    let finished = machine.run().args(["--boot-arg", "panic", "--", "/bin/true"]).finish()?;
    let stderr = finished.exits(125)?.prints("")?.complains("panic")?.stderr();
    let named_frames = stderr.lines().filter(|line| line.contains("tessera_") && line.contains("::")).count();
    finished.check(named_frames >= 2, "expected a backtrace that names the kernel's functions")?;
    Ok(())
}
