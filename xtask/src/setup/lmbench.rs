//! LMBench, built static from its unmodified upstream source, as its licence demands of published results.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::apt::Apt;
use super::compiler;
use crate::arch::Arch;
use crate::cache::{self, Entry};
use crate::command::Run;
use crate::progress;

const FLAGS: &str = "-O -static -w -DRUSAGE -DHAVE_uint=1 -DHAVE_int64_t=1 -DHAVE_pmap_clnt_h -DHAVE_socklen_t \
                     -DHAVE_DRAND48 -DHAVE_SCHED_SETAFFINITY=1 -I=/usr/include/tirpc";
const LIBRARY: &str = "getopt lib_debug lib_mem lib_sched lib_stats lib_tcp lib_timing lib_udp lib_unix";
const PROGRAMS: &str = "bw_file_rd bw_mem bw_mmap_rd bw_pipe bw_tcp bw_unix hello lat_connect lat_ctx lat_fcntl \
                        lat_fifo lat_fs lat_mem_rd lat_mmap lat_pagefault lat_pipe lat_proc lat_select lat_sem lat_sig \
                        lat_syscall lat_tcp lat_udp lat_unix lat_unix_connect lmdd";
/// From an archive a program takes only what it uses, which matters to the cost of `fork` and `exec`.
const ARCHIVE: &str = "lmbench.a";
const PORTMAPPER: &str = include_str!("../../../bench/portmapper.c");

/// The cached programs for `arch`.
pub fn entry(arch: Arch) -> Entry {
    let recipe = cache::digest((FLAGS, LIBRARY, ARCHIVE, PROGRAMS, PORTMAPPER));
    Entry::new(format!("lmbench-{arch}-{recipe}"), format!("LMBench for {arch} (built from its upstream source)"))
}

/// A folder of LMBench's programs for `arch`.
pub fn programs(arch: Arch) -> Result<PathBuf> {
    entry(arch).get(|folder| {
        let scratch = folder.join("source");
        fs::create_dir(&scratch)?;
        let archive = scratch.join("archive");
        Apt::open()?.download_upstream_source("lmbench", &archive)?;
        Command::new("tar").current_dir(&scratch).args(["--strip-components=1", "-xf"]).arg(archive).capture()?;
        compile(arch, &scratch.join("src"), folder)?;
        Ok(fs::remove_dir_all(scratch)?)
    })
}

fn compile(arch: Arch, source: &Path, output: &Path) -> Result<()> {
    let gcc = || -> Result<Command> {
        let mut gcc = compiler::command(arch)?;
        gcc.current_dir(source).args(FLAGS.split(' '));
        Ok(gcc)
    };
    let library = |extension| LIBRARY.split(' ').chain(["portmapper"]).map(move |name| format!("{name}.{extension}"));
    fs::write(source.join("portmapper.c"), PORTMAPPER)?;
    gcc()?.arg("-c").args(library("c")).capture()?;
    compiler::tool(arch, "ar")?.current_dir(source).args(["rcs", ARCHIVE]).args(library("o")).capture()?;
    let bar = progress::bar("Compiling", PROGRAMS.split(' ').count() as u64);
    for program in bar.wrap_iter(PROGRAMS.split(' ')) {
        bar.set_message(program);
        gcc()?.arg(format!("{program}.c")).args([ARCHIVE, "-lm", "-o"]).arg(output.join(program)).capture()?;
    }
    Ok(())
}
