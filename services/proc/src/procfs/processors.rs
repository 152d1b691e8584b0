//! What `/proc/cpuinfo` and `/proc/stat` say of each CPU.

use super::machine::TICK;
use tessera_api::{Inspection, Processor};
use tessera_sdk::fallible::{Text, TryGrow};
use tessera_sdk::{Result, system};

/// The lines of `/proc/stat` for all CPUs together, and for each.
pub fn write_times(text: &mut Text, inspection: &dyn Inspection) -> Result<()> {
    let write_line = |text: &mut Text, times: [u64; 3]| {
        let [user, system, idle] = times.map(|time| time / TICK);
        writeln!(text, " {user} 0 {system} {idle} 0 0 0 0 0 0")
    };
    let (mut lines, mut total) = (Text::default(), [0u64; 3]);
    for cpu in 0..system::cpu_count() as u32 {
        let times = inspection.processor(cpu)?.times;
        total = core::array::from_fn(|kind| total[kind].wrapping_add(times[kind]));
        write!(lines, "cpu{cpu}").and_then(|()| write_line(&mut lines, times))?;
    }
    write!(text, "cpu ").and_then(|()| write_line(text, total))?;
    text.0.try_extend(&lines.0)
}

/// `/proc/cpuinfo`.
pub fn describe(text: &mut Text, inspection: &dyn Inspection) -> Result<()> {
    (0..system::cpu_count() as u32).try_for_each(|cpu| {
        writeln!(text, "processor\t: {cpu}")?;
        write_model(text, inspection.processor(cpu)?)?;
        writeln!(text)
    })
}

/// The names of the bits that are set. `names` has one for each bit from the lowest, and `-` for a bit to leave out.
fn write_features(text: &mut Text, bits: u64, names: &str) -> Result<()> {
    let mut present = (0..).zip(names.split(' ')).filter(|&(bit, name)| bits >> bit & 1 != 0 && name != "-");
    present.try_for_each(|(_, name)| write!(text, " {name}"))
}

/// Only the features that programs may use are named.
#[cfg(target_arch = "x86_64")]
fn write_model(text: &mut Text, processor: Processor) -> Result<()> {
    use core::arch::x86_64::{__cpuid, __cpuid_count};
    use zerocopy::IntoBytes;
    const EXTENDED: u32 = 0x8000_0000;

    let (vendor, field) = (__cpuid(0), |shift: u32, mask: u64| processor.identity >> shift & mask);
    writeln!(text, "vendor_id\t: {}", [vendor.ebx, vendor.edx, vendor.ecx].as_bytes().escape_ascii())?;
    let (family, model) = (field(8, 0xf) + field(20, 0xff), field(16, 0xf) << 4 | field(4, 0xf));
    write!(text, "cpu family\t: {family}\nmodel\t\t: {model}\nmodel name\t: ")?;
    let brand = [2, 3, 4].map(|leaf| __cpuid(EXTENDED + leaf)).map(|part| [part.eax, part.ebx, part.ecx, part.edx]);
    text.0.try_extend(brand.as_bytes().split(|&byte| byte == 0).next().unwrap_or_default().trim_ascii())?;
    write!(text, "\nstepping\t: {}\nflags\t\t:", field(0, 0xf))?;
    let (basic, extended) = (__cpuid(1), __cpuid(EXTENDED + 1));
    let structured = if vendor.eax >= 7 { __cpuid_count(7, 0).ebx } else { 0 };
    for (bits, names) in [
        (basic.edx, "fpu - - - tsc - - - cx8 - - - - - - cmov - - - clflush - - - mmx fxsr sse sse2"),
        (extended.edx, "- - - - - - - - - - - syscall - - - - - - - - nx - - - - - - rdtscp - lm"),
        (
            basic.ecx,
            "pni pclmulqdq - - - - - - - ssse3 - - fma cx16 - - - - - sse4_1 sse4_2 - movbe popcnt - aes xsave",
        ),
        (basic.ecx >> 28, "avx f16c rdrand hypervisor"),
        (extended.ecx, "lahf_lm - - - - abm sse4a - 3dnowprefetch"),
        (structured, "- - - bmi1 - avx2 - - bmi2 erms - - - - - - - - rdseed adx - - - clflushopt clwb - - - - sha_ni"),
    ] {
        write_features(text, bits.into(), names)?;
    }
    writeln!(text)
}

#[cfg(target_arch = "aarch64")]
fn write_model(text: &mut Text, processor: Processor) -> Result<()> {
    const NAMES: [&str; 2] = [
        "fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm jscvt fcma lrcpc dcpop sha3 sm3 \
         sm4 asimddp sha512 sve asimdfhm dit uscat ilrcpc flagm ssbs sb paca pacg",
        "dcpodp sve2 sveaes svepmull svebitperm svesha3 svesm4 flagm2 frint svei8mm svef32mm svef64mm svebf16 i8mm bf16 \
         dgh rng bti mte",
    ];
    write!(text, "Features\t:")?;
    processor.capabilities.into_iter().zip(NAMES).try_for_each(|(bits, names)| write_features(text, bits, names))?;
    let field = |shift: u32, mask: u64| processor.identity >> shift & mask;
    writeln!(text, "\nCPU implementer\t: {:#04x}\nCPU architecture: 8", field(24, 0xff))?;
    writeln!(text, "CPU variant\t: {:#x}\nCPU part\t: {:#05x}", field(20, 0xf), field(4, 0xfff))?;
    writeln!(text, "CPU revision\t: {}", field(0, 0xf))
}
