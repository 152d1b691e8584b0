//! The few facts that the core needs from the ACPI tables.

use super::paging::direct;
use crate::table::PhysAddr;
use ::acpi::madt::{Madt, MadtEntry};
use ::acpi::{AcpiHandler, AcpiTables, PhysicalMapping, fadt::Fadt};
use arrayvec::ArrayVec;
use core::pin::Pin;
use core::ptr::NonNull;
use tessera_abi::MAX_CPUS;

/// The ISA interrupt of the first serial port.
const SERIAL_IRQ: u8 = 4;

#[derive(Debug, Default)]
pub(super) struct Firmware {
    /// The CPUs' APIC ids, the boot CPU's first.
    pub cpus: ArrayVec<u8, MAX_CPUS>,
    pub local_apic: usize,
    /// The I/O APIC that has the ISA interrupts.
    pub io_apic: usize,
    pub serial_line: u32,
    pub timer_port: u16,
    /// The port and the value that turn the machine off.
    pub power_off: Option<(u16, u16)>,
}

pub(super) static FIRMWARE: spin::Once<Firmware> = spin::Once::new();

/// Reaches the tables through the boot page tables, which map the first 4 GiB.
#[derive(Clone)]
struct BootMap;

impl AcpiHandler for BootMap {
    unsafe fn map_physical_region<T>(&self, address: usize, size: usize) -> PhysicalMapping<Self, T> {
        let start = NonNull::new(direct(PhysAddr(address)).cast()).expect("the direct map is not at zero");
        // SAFETY: the caller names a table, and all of it is mapped.
        unsafe { PhysicalMapping::new(address, start, size, size, Self) }
    }

    fn unmap_physical_region<T>(_: &PhysicalMapping<Self, T>) {}
}

/// # Safety
/// `rsdp` must be the firmware's root pointer, and the boot tables must be in force.
pub(super) unsafe fn read(rsdp: usize) -> &'static Firmware {
    let mut firmware = Firmware { serial_line: SERIAL_IRQ.into(), ..Firmware::default() };
    firmware.cpus.push((core::arch::x86_64::__cpuid(1).ebx >> 24) as u8);
    // SAFETY: the caller's promise.
    let tables = unsafe { AcpiTables::from_rsdp(BootMap, rsdp) }.expect("the machine has no ACPI tables");
    firmware.read_madt(tables.find_table::<Madt>().expect("ACPI lists no interrupt controllers").get());
    let fadt = tables.find_table::<Fadt>().expect("ACPI has no FADT");
    firmware.timer_port = fadt.pm_timer_block().ok().flatten().expect("the machine has no ACPI timer").address as u16;
    let value = tables.dsdt().ok().and_then(|dsdt| {
        // SAFETY: the table has that length.
        soft_off_value(unsafe { core::slice::from_raw_parts(direct(PhysAddr(dsdt.address)), dsdt.length as usize) })
    });
    firmware.power_off = fadt.pm1a_control_block().ok().map(|block| block.address as u16).zip(value);
    assert!(firmware.io_apic != 0, "the machine has no I/O APIC");
    FIRMWARE.call_once(|| firmware)
}

impl Firmware {
    fn read_madt(&mut self, madt: Pin<&Madt>) {
        self.local_apic = madt.local_apic_address as usize;
        for entry in madt.entries() {
            match entry {
                MadtEntry::LocalApic(cpu) if cpu.flags & 1 != 0 && !self.cpus.contains(&cpu.apic_id) => {
                    // CPUs past the limit stay off.
                    let _ = self.cpus.try_push(cpu.apic_id);
                }
                MadtEntry::IoApic(io) if io.global_system_interrupt_base == 0 => self.io_apic = io.io_apic_address as _,
                MadtEntry::InterruptSourceOverride(moved) if moved.irq == SERIAL_IRQ => {
                    self.serial_line = moved.global_system_interrupt;
                }
                _ => {}
            }
        }
    }
}

/// Finds the sleep type of state S5, which firmware defines as a package of constants, without running any AML.
fn soft_off_value(dsdt: &[u8]) -> Option<u16> {
    const SLEEP_ENABLE: u16 = 1 << 13;
    dsdt.windows(9).find_map(|window| match *window {
        [b'_', b'S', b'5', b'_', 0x12, _, _, 0x0a, kind] | [b'_', b'S', b'5', b'_', 0x12, _, _, kind @ (0 | 1), _] => {
            Some(u16::from(kind) << 10 | SLEEP_ENABLE)
        }
        _ => None,
    })
}
