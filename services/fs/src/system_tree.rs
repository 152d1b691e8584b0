//! The contents of `/sys`: the CPUs, each a core of its own, in one package and on one node.

use crate::file_system::Type;
use crate::inode::{Body, Template};
use crate::standard::{add, directory, make_file_system};
use crate::tree::{EntryId, Tree, name::Name};
use core::fmt::{self, Arguments, Display, Formatter};
use core::ops::Range;
use linux_raw_sys::general::S_IFREG;
use tessera_sdk::{Result, fallible::Text};

/// Some CPUs as a list.
struct List(Range<usize>);

impl Display for List {
    fn fmt(&self, text: &mut Formatter<'_>) -> fmt::Result {
        let Range { start, end } = self.0;
        if end - start > 1 { write!(text, "{start}-{}", end - 1) } else { write!(text, "{start}") }
    }
}

/// Some of so many CPUs as a mask in hexadecimal, with a comma between words.
struct Mask(Range<usize>, usize);

impl Display for Mask {
    fn fmt(&self, text: &mut Formatter<'_>) -> fmt::Result {
        (0..self.1.div_ceil(4)).rev().try_for_each(|digit| {
            let bits: u32 = (0..4).map(|bit| u32::from(self.0.contains(&(digit * 4 + bit))) << bit).sum();
            write!(text, "{bits:x}{}", if digit != 0 && digit % 8 == 0 { "," } else { "" })
        })
    }
}

struct Builder<'a> {
    tree: &'a mut Tree,
    top: EntryId,
}

impl Builder<'_> {
    /// Makes whatever is missing of a path of directories.
    fn directory(&mut self, path: Arguments<'_>) -> Result<EntryId> {
        let mut text = Text::default();
        text.write_fmt(path)?;
        text.0.split(|&byte| byte == b'/').try_fold(self.top, |parent, name| {
            self.tree.child(parent, Name::new(name)).map_or_else(|| add(self.tree, parent, name, directory(0o755)), Ok)
        })
    }

    /// Makes a directory with files of one line each.
    fn files(&mut self, path: Arguments<'_>, files: &[(&str, &dyn Display)]) -> Result<()> {
        let (parent, template) = (self.directory(path)?, Template { mode: S_IFREG | 0o444, ..Template::default() });
        files.iter().try_for_each(|(name, value)| {
            let (file, mut line) = (add(self.tree, parent, name.as_bytes(), template)?, Text::default());
            writeln!(line, "{value}")?;
            self.tree[file].inode.write(None, line.0.as_slice().into(), u64::MAX).map(drop)
        })
    }
}

/// Makes the file system, and returns its top.
pub fn build(tree: &mut Tree, cpus: usize) -> Result<EntryId> {
    let top = make_file_system(tree, Type::System, directory(0o555), Body::Nothing)?;
    let (mut builder, all, all_mask) = (Builder { tree, top }, &List(0..cpus), &Mask(0..cpus, cpus));
    for name in ["block", "bus", "class", "dev", "fs", "kernel"] {
        builder.directory(format_args!("{name}"))?;
    }
    builder.files(
        format_args!("devices/system/cpu"),
        &[("online", all), ("possible", all), ("present", all), ("offline", &""), ("isolated", &"")],
    )?;
    builder.files(
        format_args!("devices/system/node"),
        &[("online", &0), ("possible", &0), ("has_cpu", &0), ("has_memory", &0)],
    )?;
    builder.files(format_args!("devices/system/node/node0"), &[("cpulist", all), ("cpumap", all_mask)])?;
    for cpu in 0..cpus {
        let own_mask = &Mask(cpu..cpu + 1, cpus);
        builder.files(format_args!("devices/system/cpu/cpu{cpu}"), &[("online", &1)])?;
        builder.files(
            format_args!("devices/system/cpu/cpu{cpu}/topology"),
            &[
                ("core_id", &cpu),
                ("physical_package_id", &0),
                ("core_cpus", own_mask),
                ("core_cpus_list", &cpu),
                ("thread_siblings", own_mask),
                ("thread_siblings_list", &cpu),
                ("core_siblings", all_mask),
                ("core_siblings_list", all),
                ("package_cpus", all_mask),
                ("package_cpus_list", all),
            ],
        )?;
    }
    Ok(top)
}
