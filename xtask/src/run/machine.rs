//! The emulated machine, as arguments for QEMU. Both kernels get the same one.

use std::process::Command;
use std::time::UNIX_EPOCH;

use anyhow::{Result, bail};

use crate::arch::Arch;

/// How many nanoseconds of guest time one instruction takes under [`Clock::Instructions`], as a power of two.
pub const INSTRUCTION_SHIFT: u32 = 3;

/// What makes Linux as fast as it can be, and the same from run to run.
const LINUX_WHEN_MEASURED: &str = "mitigations=off randomize_kstack_offset=off init_on_alloc=0 hardened_usercopy=off \
                                   lsm=capability audit=0 cgroup_disable=memory nokaslr norandmaps";

/// Halves an emulated boot, by leaving out self-tests and what only modules, BPF and tracing need. A busy host must
/// not make the timer look broken.
const LINUX_OTHERWISE: &str = "no_timer_check cryptomgr.notests initcall_blacklist=jent_mod_init,trace_eval_init,\
                               init_blk_tracer,load_system_certificate_list,bpf_tcp_ca_kfunc_init,\
                               bpf_dummy_struct_ops_init";

/// The date at which the benchmarks' machine starts, as QEMU takes it and in seconds since 1970.
const DATE_WHEN_MEASURED: (&str, u64) = ("2026-01-01", 1_767_225_600);

/// A kind of machine.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Board {
    /// QEMU's PC (x86_64)
    Q35,
    /// QEMU's generic Arm machine (aarch64)
    Virt,
    /// The Raspberry Pi 4 (aarch64)
    Rpi4,
}

impl Board {
    /// The architecture of a board that can be booted.
    pub fn arch(self) -> Result<Arch> {
        match self {
            Self::Q35 => Ok(Arch::X86_64),
            Self::Virt => Ok(Arch::Aarch64),
            Self::Rpi4 => bail!("the board rpi4 is not supported yet; `--board virt` has the same CPU"),
        }
    }
}

/// How time passes in the guest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    /// As on the host.
    Wall,
    /// As on the host, on the benchmarks' machine.
    MeasuredWall,
    /// By instructions executed, on the benchmarks' machine.
    Instructions,
}

/// One machine.
pub struct Machine {
    pub arch: Arch,
    pub cpus: u16,
    pub clock: Clock,
    /// The version of the Arm interrupt controller.
    pub gic: u8,
    /// Whether an Arm kernel is entered at EL2.
    pub el2: bool,
}

impl Machine {
    /// Adds the machine, with this much memory, to QEMU's arguments. Its serial line is QEMU's standard input and output.
    pub fn describe(&self, mebibytes: u64, qemu: &mut Command) {
        qemu.args(["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-accel", "tcg"])
            .args(["-chardev", "stdio,id=line,signal=off", "-serial", "chardev:line"])
            .args(["-smp", &self.cpus.to_string(), "-m", &format!("{mebibytes}M")]);
        match self.arch {
            Arch::X86_64 => {
                // `rep movsb` counts as one instruction a byte, which would be unfair to a kernel that trusts ERMS.
                let cpu = if self.clock == Clock::Wall { "max" } else { "max,-erms,-fsrm" };
                qemu.args(["-M", "q35,sata=off", "-cpu", cpu, "-device", "isa-debug-exit,iobase=0xf4,iosize=4"])
            }
            Arch::Aarch64 => {
                let el2 = if self.el2 { "on" } else { "off" };
                qemu.args(["-M", &format!("virt,gic-version={},virtualization={el2}", self.gic), "-cpu", "cortex-a72"])
            }
        };
        if self.clock != Clock::Wall {
            qemu.args(["-seed", "1", "-rtc", &format!("base={},clock=vm", DATE_WHEN_MEASURED.0)]);
        }
        if self.clock == Clock::Instructions {
            qemu.args(["-icount", &format!("shift={INSTRUCTION_SHIFT},sleep=off")]);
        }
    }

    /// What the machine's real-time clock says at the start, in seconds since 1970.
    pub fn date(&self) -> Result<u64> {
        Ok(if self.clock == Clock::Wall { UNIX_EPOCH.elapsed()?.as_secs() } else { DATE_WHEN_MEASURED.1 })
    }

    /// Linux's command line on this machine. A panic resets the machine, which ends QEMU.
    pub fn linux_arguments(&self) -> Vec<String> {
        let console = match self.arch {
            Arch::X86_64 => "console=ttyS0",
            Arch::Aarch64 => "console=ttyAMA0",
        };
        let tuning = if self.clock == Clock::Wall { LINUX_OTHERWISE } else { LINUX_WHEN_MEASURED };
        [console, "quiet", "panic=-1", tuning].map(str::to_owned).into()
    }
}
