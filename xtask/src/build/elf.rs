//! Reducing a linked ELF file to what its loader reads.

use anyhow::{Context, Result, ensure};
use elf::ElfBytes;
use elf::abi::PT_LOAD;
use elf::endian::LittleEndian;
use elf::file::Elf64_Ehdr;
use std::mem::offset_of;

/// The file without its sections: the headers and the segments, at the same offsets.
pub fn strip(file: &[u8]) -> Result<Vec<u8>> {
    let elf = ElfBytes::<LittleEndian>::minimal_parse(file)?;
    let segments = elf.segments().context("it has no segments")?;
    let headers_end = elf.ehdr.e_phoff + u64::from(elf.ehdr.e_phnum) * u64::from(elf.ehdr.e_phentsize);
    let end = segments.iter().map(|segment| segment.p_offset + segment.p_filesz).fold(headers_end, u64::max);
    let mut image = file.get(..end as usize).context("it is cut short")?.to_vec();
    image[offset_of!(Elf64_Ehdr, e_shoff)..offset_of!(Elf64_Ehdr, e_flags)].fill(0);
    image[offset_of!(Elf64_Ehdr, e_shnum)..size_of::<Elf64_Ehdr>()].fill(0);
    Ok(image)
}

/// The loadable segments as they lie in physical memory, from the first byte that the file supplies to the last.
pub fn flatten(file: &[u8]) -> Result<Vec<u8>> {
    let elf = ElfBytes::<LittleEndian>::minimal_parse(file)?;
    let loaded = || elf.segments().into_iter().flatten().filter(|it| it.p_type == PT_LOAD && it.p_filesz > 0);
    let base = loaded().map(|segment| segment.p_paddr).min().context("it has no segments")?;
    let mut image = Vec::new();
    for segment in loaded() {
        let (start, bytes) = ((segment.p_paddr - base) as usize, elf.segment_data(&segment)?);
        ensure!(start < 1 << 30, "its segments are far apart in physical memory; check the linker script");
        image.resize(image.len().max(start + bytes.len()), 0);
        image[start..][..bytes.len()].copy_from_slice(bytes);
    }
    Ok(image)
}
