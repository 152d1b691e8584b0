//! The text of `/proc/N/maps`.

use crate::layout::USER_END;
use crate::mapping::{Flags, Mapping};
use crate::pages::Pages;
use crate::space::Space;
use crate::spaces::Spaces;
use alloc::vec::Vec;
use tessera_api::{FilePages, Handle, SpaceId, device_parts};
use tessera_sdk::fallible::{Text, TryGrow};
use tessera_sdk::{MAX_BYTES, Result};

/// The column after which a name starts.
const NAME_COLUMN: usize = 72;

impl<P: Pages> Spaces<P> {
    /// As on Linux, each line is true when it is made: the space is not locked between lines.
    pub fn describe(&self, id: SpaceId, path_of: impl Fn(Handle, &mut [u8]) -> Result<usize>) -> Result<Vec<u8>> {
        let (mut text, mut path, mut next) = (Text::default(), Vec::new(), 0);
        path.try_resize_with(MAX_BYTES, || 0)?;
        while let Some((mapping, label, held)) = self.with(id, |space| {
            Ok(space.tree.first_within(next, USER_END).map(|mapping| {
                let held = mapping.backing.map(|backing| self.store.backings.hold(backing));
                (mapping.clipped(next, USER_END), space.label(&mapping), held)
            }))
        })? {
            let file = held.as_ref().and_then(|held| held.file());
            let name = match file {
                Some(file) => path_of(file.pin, &mut path).map(|length| &path[..length.min(MAX_BYTES)])?,
                None => label.as_bytes(),
            };
            write_line(&mut text, &mapping, &file.unwrap_or_default(), name)?;
            next = mapping.end;
        }
        Ok(text.0)
    }
}

impl<P> Space<P> {
    /// The name of a mapping that is not of a file.
    fn label(&self, mapping: &Mapping) -> &'static str {
        match mapping.flags {
            flags if flags.contains(Flags::VDSO) && mapping.offset == 0 => "[vvar]",
            flags if flags.contains(Flags::VDSO) => "[vdso]",
            flags if flags.contains(Flags::SHARED) => "/dev/zero (deleted)",
            _ if mapping.start < self.heap.end && self.heap.start < mapping.end => "[heap]",
            _ if (mapping.start..mapping.end).contains(&(self.bases.stack - 1)) => "[stack]",
            _ => "",
        }
    }
}

fn write_line(text: &mut Text, mapping: &Mapping, file: &FilePages, name: &[u8]) -> Result<()> {
    let (line_start, flags) = (text.0.len(), mapping.flags);
    let letter = |is_set, letter| if is_set { letter } else { '-' };
    let read = letter(flags & (Flags::READ | Flags::READ_IMPLIED) == Flags::READ, 'r');
    let (write, execute) = (letter(flags.contains(Flags::WRITE), 'w'), letter(flags.contains(Flags::EXECUTE), 'x'));
    let sharing = if flags.contains(Flags::SHARED) { 's' } else { 'p' };
    let offset = if flags.contains(Flags::VDSO) { 0 } else { mapping.offset };
    let (major, minor) = device_parts(file.device);
    write!(text, "{:08x}-{:08x} {read}{write}{execute}{sharing} ", mapping.start, mapping.end)?;
    write!(text, "{offset:08x} {major:02x}:{minor:02x} {} ", file.inode)?;
    if !name.is_empty() {
        text.0.try_resize_with(text.0.len().max(line_start + NAME_COLUMN) + 1, || b' ')?;
    }
    for &byte in name {
        if byte == b'\n' { text.0.try_extend(br"\012") } else { text.0.try_push(byte) }?;
    }
    text.0.try_push(b'\n')
}
