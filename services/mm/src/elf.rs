//! Reads the headers of an ELF program, and checks all that loading it relies on.

use crate::layout::architecture::MACHINE;
use crate::layout::{LOWEST_FIXED, PAGE, is_aligned, page_down, page_up, user_end};
use core::ops::Range;
use linux_raw_sys::general::{PATH_MAX, PROT_EXEC, PROT_READ, PROT_WRITE};
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::{LittleEndian, pod};
use tessera_api::errno::ENOEXEC;
use tessera_sdk::Result;

type ProgramHeader = ProgramHeader64<LittleEndian>;

/// The largest table of program headers.
const MAX_TABLE_BYTES: u64 = 0x1_0000;

/// The bytes of a file from `offset`, if it has that many.
fn in_file(offset: u64, length: u64, file_size: u64) -> Result<Range<u64>> {
    offset.checked_add(length).filter(|&end| end <= file_size).map(|end| offset..end).ok_or(ENOEXEC)
}

/// What the file's header says.
pub struct Header {
    /// Whether the program may be loaded anywhere.
    pub is_movable: bool,
    pub entry: u64,
    /// Where in the file the program headers are.
    pub table: Range<u64>,
    pub header_count: u64,
}

impl Header {
    pub fn parse(start_of_file: &[u8], file_size: u64) -> Result<Self> {
        let (header, _) = pod::from_bytes::<FileHeader64<LittleEndian>>(start_of_file).map_err(|()| ENOEXEC)?;
        let (identity, kind) = (&header.e_ident, header.e_type.get(LittleEndian));
        let header_count = u64::from(header.e_phnum.get(LittleEndian));
        let table_bytes = header_count * size_of::<ProgramHeader>() as u64;
        if (identity.magic, identity.class, identity.data) != (elf::ELFMAG, elf::ELFCLASS64, elf::ELFDATA2LSB)
            || (kind != elf::ET_EXEC && kind != elf::ET_DYN)
            || header.e_machine.get(LittleEndian) != MACHINE
            || usize::from(header.e_phentsize.get(LittleEndian)) != size_of::<ProgramHeader>()
            || table_bytes > MAX_TABLE_BYTES
        {
            return Err(ENOEXEC);
        }
        let table = in_file(header.e_phoff.get(LittleEndian), table_bytes, file_size)?;
        Ok(Self { is_movable: kind == elf::ET_DYN, entry: header.e_entry.get(LittleEndian), table, header_count })
    }
}

/// A loadable segment, at the address that it was linked for.
pub struct Segment {
    pub address: u64,
    pub offset: u64,
    pub file_bytes: u64,
    pub memory_bytes: u64,
    /// `PROT_*`.
    pub protection: u32,
}

impl Segment {
    #[inline]
    fn of(header: &ProgramHeader) -> Self {
        let grant = |flag, protection| if has_flag(header, flag) { protection } else { 0 };
        Self {
            address: header.p_vaddr.get(LittleEndian),
            offset: header.p_offset.get(LittleEndian),
            file_bytes: header.p_filesz.get(LittleEndian),
            memory_bytes: header.p_memsz.get(LittleEndian),
            protection: grant(elf::PF_R, PROT_READ) | grant(elf::PF_W, PROT_WRITE) | grant(elf::PF_X, PROT_EXEC),
        }
    }
}

fn has_flag(header: &ProgramHeader, flag: elf::ProgramFlags) -> bool {
    header.p_flags.get(LittleEndian).0 & flag.0 != 0
}

/// A program whose segments lie inside its file and inside user space.
pub struct Plan<'a> {
    headers: &'a [ProgramHeader],
    /// The pages from the lowest segment to the highest. It is not empty.
    pub span: Range<u64>,
    /// What a movable program must be moved by a multiple of.
    pub alignment: u64,
    /// The address of the program headers, if a segment has them.
    pub table_address: Option<u64>,
    /// Where in the file the interpreter's path is, with its terminating zero.
    pub interpreter: Option<Range<u64>>,
    pub has_executable_stack: bool,
}

impl<'a> Plan<'a> {
    pub fn new(file: &Header, table: &'a [u8], file_size: u64) -> Result<Self> {
        let headers = pod::slice_from_all_bytes::<ProgramHeader>(table).map_err(|()| ENOEXEC)?;
        let span = Range { start: u64::MAX, end: 0 };
        let mut plan = Self {
            headers,
            span,
            alignment: PAGE,
            table_address: None,
            interpreter: None,
            has_executable_stack: false,
        };
        for header in headers {
            match header.p_type.get(LittleEndian) {
                elf::PT_LOAD => plan.add_segment(header, file, file_size)?,
                elf::PT_GNU_STACK => plan.has_executable_stack = has_flag(header, elf::PF_X),
                elf::PT_INTERP if plan.interpreter.is_none() => {
                    let path = Segment::of(header);
                    if !(2..=u64::from(PATH_MAX)).contains(&path.file_bytes) {
                        return Err(ENOEXEC);
                    }
                    plan.interpreter = Some(in_file(path.offset, path.file_bytes, file_size)?);
                }
                _ => {}
            }
        }
        if plan.span.is_empty() || (!file.is_movable && plan.span.start < LOWEST_FIXED) {
            Err(ENOEXEC)
        } else {
            Ok(plan)
        }
    }

    fn add_segment(&mut self, header: &ProgramHeader, file: &Header, file_size: u64) -> Result<()> {
        let segment = Segment::of(header);
        let end = user_end(segment.address, segment.memory_bytes).ok_or(ENOEXEC)?;
        if segment.file_bytes > 0 {
            let contents = in_file(segment.offset, segment.file_bytes, file_size)?;
            if segment.file_bytes > segment.memory_bytes || !is_aligned(segment.address ^ segment.offset) {
                return Err(ENOEXEC);
            }
            if contents.contains(&file.table.start) {
                self.table_address = Some(segment.address + (file.table.start - segment.offset));
            }
        }
        if segment.memory_bytes > 0 {
            self.span = self.span.start.min(page_down(segment.address))..self.span.end.max(page_up(end));
        }
        let alignment = header.p_align.get(LittleEndian);
        if alignment > self.alignment && alignment.is_power_of_two() {
            self.alignment = alignment;
        }
        Ok(())
    }

    /// The segments that are not empty, in the order in which they are mapped.
    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        let loadable = self.headers.iter().filter(|header| header.p_type.get(LittleEndian) == elf::PT_LOAD);
        loadable.map(Segment::of).filter(|segment| segment.memory_bytes > 0)
    }
}
