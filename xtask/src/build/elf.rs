//! Reducing a linked ELF file to what its loader reads.

use std::mem::offset_of;

use anyhow::{Context, Result, ensure};
use elf::ElfBytes;
use elf::abi::{PT_LOAD, SHF_ALLOC};
use elf::endian::LittleEndian;
use elf::file::Elf64_Ehdr;
use elf::section::Elf64_Shdr;

/// The file without symbols or line tables. What is loaded keeps its offset and its section's header.
pub fn strip(file: &[u8]) -> Result<Vec<u8>> {
    const HEADER: usize = size_of::<Elf64_Shdr>();
    let elf = ElfBytes::<LittleEndian>::minimal_parse(file)?;
    let (segments, sections) = elf.segments().zip(elf.section_headers()).context("it is not a linked file")?;
    let end = segments.iter().map(|segment| segment.p_offset + segment.p_filesz).max().context("it has no segments")?;
    let mut image = file.get(..end as usize).context("it is cut short")?.to_vec();

    // The linker lists the loaded sections first, after the null one, so they keep their numbers.
    let kept = 1 + sections.iter().skip(1).take_while(|section| section.sh_flags & u64::from(SHF_ALLOC) != 0).count();
    let (headers, names) = (&file[elf.ehdr.e_shoff as usize..], usize::from(elf.ehdr.e_shstrndx));
    let names_offset = image.len() as u64;
    image.extend(elf.section_data(&sections.get(names)?)?.0);
    let table = image.len().next_multiple_of(align_of::<Elf64_Shdr>());
    image.resize(table, 0);
    image.extend(&headers[..kept * HEADER]);
    image.extend(&headers[names * HEADER..][..HEADER]);

    let mut set = |offset: usize, bytes: &[u8]| image[offset..][..bytes.len()].copy_from_slice(bytes);
    set(table + kept * HEADER + offset_of!(Elf64_Shdr, sh_offset), &names_offset.to_le_bytes());
    set(offset_of!(Elf64_Ehdr, e_shoff), &(table as u64).to_le_bytes());
    set(offset_of!(Elf64_Ehdr, e_shnum), &(kept as u16 + 1).to_le_bytes());
    set(offset_of!(Elf64_Ehdr, e_shstrndx), &(kept as u16).to_le_bytes());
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stripped_file_keeps_its_code_and_loses_its_symbols() {
        let file = std::fs::read(std::env::current_exe().unwrap()).unwrap();
        let stripped = strip(&file).unwrap();
        let section = |file, name| {
            let elf = ElfBytes::<LittleEndian>::minimal_parse(file).unwrap();
            elf.section_header_by_name(name).unwrap().map(|header| elf.section_data(&header).unwrap().0)
        };
        assert!(section(&file, ".text").is_some() && section(&file, ".text") == section(&stripped, ".text"));
        assert!(section(&file, ".symtab").is_some() && section(&stripped, ".symtab").is_none());
    }
}
