//! What the core needs from the device tree.

use super::paging::{direct, direct_limit};
use crate::machine::Ranges;
use crate::table::PhysAddr;
use arrayvec::ArrayVec;
use core::ops::Range;
use fdt::{Fdt, node::FdtNode};
use tessera_abi::MAX_CPUS;

/// The bits of `MPIDR_EL1` that name a CPU.
const AFFINITY: u64 = 0xff_00ff_ffff;

#[derive(Clone, Copy, Debug)]
pub(super) enum Start {
    Psci,
    /// The CPU waits for an entry point in this word.
    SpinTable(PhysAddr),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Cpu {
    pub affinity: u64,
    pub start: Start,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Conduit {
    Hypervisor,
    Monitor,
}

#[derive(Debug)]
pub(super) struct Board {
    /// The boot CPU is first.
    pub cpus: ArrayVec<Cpu, MAX_CPUS>,
    pub psci: Option<Conduit>,
    pub gic_is_v3: bool,
    /// The distributor; then the CPU interface of a GICv2, or the redistributors of a GICv3.
    pub gic: [Range<usize>; 2],
    pub timer_line: u32,
    pub uart: PhysAddr,
    pub uart_line: u32,
}

pub(super) static BOARD: spin::Once<Board> = spin::Once::new();

pub(super) fn board() -> &'static Board {
    BOARD.get().expect("the device tree is read first")
}

pub(super) struct Found {
    pub board: Board,
    pub memory: Ranges,
    pub boot_file: Range<usize>,
    pub arguments: ArrayVec<u8, 1024>,
    pub seed: ArrayVec<u8, 64>,
}

/// A big-endian number of any count of cells.
fn number(cells: &[u8]) -> usize {
    cells.iter().fold(0, |value, &byte| value << 8 | usize::from(byte))
}

fn property<'a>(node: FdtNode<'_, 'a>, name: &str) -> &'a [u8] {
    node.property(name).map_or(&[], |property| property.value)
}

fn regions<'a>(node: FdtNode<'_, 'a>) -> impl Iterator<Item = Range<usize>> + 'a {
    node.reg().into_iter().flatten().map(|region| {
        let start = region.starting_address as usize;
        start..start + region.size.unwrap_or(0)
    })
}

/// The GIC's number for one of a node's interrupts.
fn line(node: FdtNode<'_, '_>, index: usize) -> Option<u32> {
    let cells = property(node, "interrupts").chunks_exact(12).nth(index)?;
    Some(number(&cells[4..8]) as u32 + if number(&cells[..4]) == 0 { 32 } else { 16 })
}

/// The first enabled device of a kind, at the root or on a bus below it, with its registers at the CPU's addresses.
fn device<'b, 'a>(tree: &'b Fdt<'a>, kinds: &[&str]) -> Option<(FdtNode<'b, 'a>, ArrayVec<Range<usize>, 2>)> {
    let matches = |node: &FdtNode<'_, '_>| {
        node.compatible().is_some_and(|names| names.all().any(|name| kinds.contains(&name)))
            && matches!(property(*node, "status"), [] | b"okay\0" | b"ok\0")
    };
    let root = tree.find_node("/")?;
    core::iter::once(root).chain(root.children()).find_map(|bus| {
        let node = bus.children().find(matches)?;
        let (inner, outer) = (4 * bus.cell_sizes().address_cells, 4 * root.cell_sizes().address_cells);
        let translate = |region: Range<usize>| {
            let mut windows = property(bus, "ranges").chunks_exact(inner + outer + 4 * bus.cell_sizes().size_cells);
            let start = windows.find_map(|window| {
                let offset = region.start.checked_sub(number(&window[..inner]))?;
                (offset < number(&window[inner + outer..])).then(|| number(&window[inner..inner + outer]) + offset)
            });
            start.map_or(region.clone(), |start| start..start + region.len())
        };
        Some((node, regions(node).take(2).map(translate).collect()))
    })
}

fn cpus(tree: &Fdt<'_>) -> ArrayVec<Cpu, MAX_CPUS> {
    let boot = read_register!("mpidr_el1") & AFFINITY;
    let nodes = tree.find_node("/cpus").into_iter().flat_map(FdtNode::children);
    let others = nodes.filter_map(|node| {
        let start = match property(node, "enable-method") {
            b"psci\0" => Start::Psci,
            b"spin-table\0" => Start::SpinTable(PhysAddr(number(property(node, "cpu-release-addr")))),
            _ => return None,
        };
        Some(Cpu { affinity: number(property(node, "reg")) as u64, start }).filter(|cpu| cpu.affinity != boot)
    });
    [Cpu { affinity: boot, start: Start::Psci }].into_iter().chain(others).take(MAX_CPUS).collect()
}

fn memory(tree: &Fdt<'_>) -> Ranges {
    let mut memory = Ranges::default();
    let banks = tree.all_nodes().filter(|node| property(*node, "device_type") == b"memory\0");
    banks.flat_map(regions).for_each(|bank| memory.add(bank));
    let reserved = tree.find_node("/reserved-memory").into_iter().flat_map(FdtNode::children);
    reserved.flat_map(regions).for_each(|hole| memory.remove(hole));
    tree.memory_reservations()
        .for_each(|hole| memory.remove(hole.address() as usize..hole.address() as usize + hole.size()));
    memory
}

/// Copies out all that is needed, so that the tree's memory can be reused. No console exists yet, so a tree that
/// lacks the essentials stops the boot silently.
///
/// # Safety
/// A device tree must be at the address, and the boot tables must be in force.
pub(super) unsafe fn read(address: PhysAddr) -> Found {
    assert!(address.0 < direct_limit().0, "the device tree is not in the first gigabyte of RAM");
    // SAFETY: the caller's promise.
    let tree = unsafe { Fdt::from_ptr(direct(address)) }.expect("the firmware passed no device tree");
    let v3 = device(&tree, &["arm,gic-v3"]);
    let gic_is_v3 = v3.is_some();
    let (_, gic) = v3.or_else(|| device(&tree, &["arm,gic-400", "arm,cortex-a15-gic"])).expect("the board has no GIC");
    let (uart, uart_registers) = device(&tree, &["arm,pl011"]).expect("the board has no PL011");
    let virtual_timer = device(&tree, &["arm,armv8-timer"]).and_then(|(timer, _)| line(timer, 2));
    let psci = tree.find_node("/psci").map(|node| match property(node, "method") {
        b"hvc\0" => Conduit::Hypervisor,
        _ => Conduit::Monitor,
    });
    let board = Board {
        cpus: cpus(&tree),
        psci,
        gic_is_v3,
        gic: gic.into_inner().expect("the GIC has two sets of registers"),
        timer_line: virtual_timer.expect("the board has no timer"),
        uart: PhysAddr(uart_registers[0].start),
        uart_line: line(uart, 0).expect("the PL011 has no interrupt"),
    };
    let chosen = |name| tree.find_node("/chosen").map_or(&[][..], |node| property(node, name));
    Found {
        board,
        memory: memory(&tree),
        boot_file: number(chosen("linux,initrd-start"))..number(chosen("linux,initrd-end")),
        arguments: chosen("bootargs").iter().copied().take_while(|&byte| byte != 0).collect(),
        seed: chosen("rng-seed").iter().chain(chosen("kaslr-seed")).copied().take(64).collect(),
    }
}
