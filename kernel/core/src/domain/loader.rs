//! Loads a domain's position-independent ELF image.

use super::Domain;
use crate::clock;
use crate::memory::{Frame, window};
use alloc::vec::Vec;
use elf::abi::{ET_DYN, PF_W, PF_X, PT_LOAD, R_AARCH64_RELATIVE, R_X86_64_RELATIVE, SHT_RELA};
use elf::{ElfBytes, endian::LittleEndian};
use tessera_abi::layout::{ENTRY_STACKS, IMAGE, INFO};
use tessera_abi::paging::Access;
use tessera_abi::{Error, PAGE_SIZE, Result};
use tessera_hal::gate::NEEDS_ENTRY_STACKS;
use tessera_heap::fallible::{TryGrow, try_to_vec};

/// The image's bytes at their offsets in the region, relocated for `base`.
fn lay_out(file: &ElfBytes<'_, LittleEndian>, base: usize) -> Option<Vec<u8>> {
    let mut memory = Vec::new();
    for segment in file.segments()?.iter().filter(|segment| segment.p_type == PT_LOAD) {
        let start = segment.p_vaddr as usize;
        let end = start.checked_add(segment.p_memsz as usize).filter(|&end| end <= IMAGE.end)?;
        // Segments rise and share no page, so that each page has one segment's rights.
        (start >= memory.len()).then_some(())?;
        memory.try_resize_with(end.next_multiple_of(PAGE_SIZE), || 0).ok()?;
        let bytes = file.segment_data(&segment).ok()?;
        memory[start..end].get_mut(..bytes.len())?.copy_from_slice(bytes);
    }
    for section in file.section_headers()?.iter().filter(|section| section.sh_type == SHT_RELA) {
        for relocation in file.section_data_as_relas(&section).ok()? {
            matches!(relocation.r_type, R_X86_64_RELATIVE | R_AARCH64_RELATIVE).then_some(())?;
            let word = memory.get_mut(relocation.r_offset as usize..)?.first_chunk_mut()?;
            *word = base.wrapping_add(relocation.r_addend as usize).to_le_bytes();
        }
    }
    Some(memory)
}

impl Domain {
    /// Maps a page that starts with `bytes`.
    pub(super) fn map_bytes(&self, address: usize, bytes: &[u8], access: Access) -> Result<()> {
        self.map_new(address, access, |frame| {
            // SAFETY: the frame is new, and the bytes fit in it.
            frame.with_bytes(|page| unsafe {
                page.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len().min(PAGE_SIZE))
            });
            if access.contains(Access::EXECUTE) {
                frame.publish_code();
            }
        })
    }

    /// Maps the image, and returns the address of its entry point. No page is both writable and executable.
    pub(super) fn load(&mut self, image: &[u8]) -> Result<usize> {
        let file =
            ElfBytes::minimal_parse(image).ok().filter(|file| file.ehdr.e_type == ET_DYN).ok_or(Error::INVALID)?;
        let memory = lay_out(&file, self.base)
            .filter(|memory| (file.ehdr.e_entry as usize) < memory.len())
            .ok_or(Error::INVALID)?;
        for segment in file.segments().into_iter().flatten().filter(|segment| segment.p_type == PT_LOAD) {
            let access = match segment.p_flags & (PF_W | PF_X) {
                0 => Access::READ,
                PF_W => Access::READ | Access::WRITE,
                PF_X => Access::READ | Access::EXECUTE,
                _ => return Err(Error::INVALID),
            };
            let pages = segment.p_vaddr as usize & !(PAGE_SIZE - 1)..(segment.p_vaddr + segment.p_memsz) as usize;
            if self.can_restart && access.contains(Access::WRITE) {
                let bytes = try_to_vec(&memory[pages.start..pages.end.next_multiple_of(PAGE_SIZE)])?;
                self.initial_data.try_push((self.base + pages.start, bytes))?;
            }
            pages.step_by(PAGE_SIZE).try_for_each(|page| self.map_bytes(self.base + page, &memory[page..], access))?;
        }
        self.alias(self.base + INFO, &raw const clock::INFO as usize, Access::READ)?;
        Ok(self.base + file.ehdr.e_entry as usize)
    }

    /// Gives the writable pages of the image their first contents. The rest cannot have changed.
    ///
    /// # Safety
    /// No thread may be in the domain.
    pub(super) unsafe fn reset_data(&self) {
        for (start, bytes) in &self.initial_data {
            for (page, bytes) in (*start..).step_by(PAGE_SIZE).zip(bytes.chunks(PAGE_SIZE)) {
                let frame = window::frame_in(self.root(), page).expect("an image stays mapped");
                // SAFETY: the frame is the domain's, which is not using it, and the bytes fit in it.
                let copy = |page: *mut u8| unsafe { page.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
                Frame::containing(frame).with_bytes(copy);
            }
        }
    }

    /// Maps the pages on which CPUs push the trap frames of an IC1 domain, where they do that.
    pub(super) fn map_entry_stacks(&self) -> Result<()> {
        let mut cpus = crate::cpu::all().iter().filter(|_| NEEDS_ENTRY_STACKS);
        cpus.try_for_each(|cpu| {
            self.map_bytes(self.base + ENTRY_STACKS + cpu.index * PAGE_SIZE, &[], Access::READ | Access::WRITE)
        })
    }
}
