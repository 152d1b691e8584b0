//! Builds the address space of a program: its segments, its interpreter's, the stack and the vDSO.

use crate::elf::{Header, Plan, Segment};
use crate::layout::{Bases, LOWEST_FIXED, PAGE, USER_END, page_down, page_up, user_end};
use crate::map::file_mapping;
use crate::mapping::{Flags, Mapping};
use crate::pages::Pages;
use crate::space::Space;
use crate::spaces::Spaces;
use alloc::{borrow::Cow, vec::Vec};
use core::ops::Range;
use linux_raw_sys::general::{PROT_EXEC, PROT_READ, PROT_WRITE};
use tessera_api::errno::{EINVAL, ELIBBAD, ENODEV, ENOEXEC};
use tessera_api::{Handle, Origin, Program, Stream, Transfer};
use tessera_sdk::fallible::{TryGrow, try_to_vec};
use tessera_sdk::{MemoryObject, PAGE_SIZE, Result, Shared};

/// The first read, which nearly always holds every header and the interpreter's path.
const FIRST_READ: usize = 896;
/// The mappings of a usual static program, which are reserved together.
const USUAL_MAPPINGS: u32 = 8;
const ZEROS: &[u8] = &[0; PAGE_SIZE];

/// The object that every program maps: a page of clock data, then an ELF image.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Vdso {
    object: Shared<MemoryObject>,
    length: u64,
}

impl Vdso {
    pub fn new(object: Shared<MemoryObject>, bytes: u64) -> Result<Self> {
        let is_valid = object.handle() != 0 && (PAGE + 1..USER_END).contains(&bytes);
        if is_valid { Ok(Self { object, length: page_up(bytes) }) } else { Err(EINVAL) }
    }

    /// Maps it, and returns the address of the image.
    fn map<P: Pages>(self, space: &mut Space<P>) -> Result<u64> {
        let start = space.choose_address(0, self.length, 0)?;
        let flags = Flags::READ | Flags::AROUND | Flags::VDSO | Flags::NEVER_WRITE;
        let whole = Mapping { object: self.object, ..Mapping::anonymous(start, start + self.length, flags) };
        let mut edit = space.tree.edit(2)?;
        edit.insert(&Mapping { flags: flags | Flags::NEVER_EXECUTE, ..whole.between(start, start + PAGE) });
        edit.insert(&Mapping { flags: flags | Flags::EXECUTE, ..whole.between(start + PAGE, whole.end) });
        Ok(start + PAGE)
    }
}

/// An ELF file that is mapped.
struct Image {
    /// How far it is from where it was linked for.
    bias: u64,
    entry: u64,
    end: u64,
    code: [u64; 2],
    data: [u64; 2],
    headers: u64,
    header_count: u64,
    has_executable_stack: bool,
    interpreter: Option<Vec<u8>>,
}

pub struct Loader<'a, P> {
    pub spaces: &'a Spaces<P>,
    pub stream: &'a dyn Stream,
    /// Who loads, and in `at`, what.
    pub origin: Origin,
    pub vdso: Option<Vdso>,
}

impl<P: Pages> Loader<'_, P> {
    /// `open` opens an interpreter by its path.
    pub fn load(&self, bases: Bases, stack_limit: u64, open: impl FnOnce(&[u8]) -> Result<Handle>) -> Result<Program> {
        let (space, program) = self.spaces.create(|space| {
            space.lay_out(bases, stack_limit);
            space.tree.reserve(USUAL_MAPPINGS)?;
            let image = self.map_image(space, self.origin.at, Some(bases.program))?;
            let heap = user_end(image.end, bases.heap_gap).unwrap_or(image.end);
            (space.traits.heap, space.traits.code, space.traits.data) = (heap..heap, image.code, image.data);
            let (mut start, mut interpreter_base) = (image.entry, 0);
            if let Some(path) = &image.interpreter {
                let file = open(path)?;
                let interpreter = self.map_image(space, file, None);
                self.stream.close(file)?;
                let interpreter = interpreter.map_err(|error| if error == ENOEXEC { ELIBBAD } else { error })?;
                (start, interpreter_base) = (interpreter.entry, interpreter.bias);
            }
            let stack_top = space.map_stack(image.has_executable_stack)?;
            let vdso = self.vdso.map_or(Ok(0), |vdso| vdso.map(space))?;
            let Image { entry, headers, header_count, .. } = image;
            Ok(Program { start, entry, headers, header_count, interpreter_base, stack_top, vdso, ..Program::default() })
        })?;
        Ok(Program { space, ..program })
    }

    /// Maps a file's segments: where they were linked for, or if they can move, at `base` or else wherever is free.
    fn map_image(&self, space: &mut Space<P>, file: Handle, base: Option<u64>) -> Result<Image> {
        let opened = self.spaces.store.open_file(file, false);
        let (held, pages) = opened.map_err(|error| if error == ENODEV { ENOEXEC } else { error })?;
        let Origin { process, credential, .. } = self.origin;
        let (transfer, mut first) = (Transfer { handle: file, flags: 0, process, credential }, [0; FIRST_READ]);
        let length = self.stream.read_small(transfer, 0, &mut first)?;
        let first = &first[..length.min(FIRST_READ)];

        let header = Header::parse(first, pages.size)?;
        let table = self.read(transfer, first, &header.table)?;
        let plan = Plan::new(&header, &table, pages.size)?;
        let bias = if header.is_movable { choose_bias(space, &plan, base)? } else { 0 };
        let entry = Some(header.entry.wrapping_add(bias)).filter(|&entry| entry < USER_END).ok_or(ENOEXEC)?;
        let whole = file_mapping(&held, &pages, false);
        let (mut code, mut data) = (None, [0; 2]);
        for segment in plan.segments() {
            let start = segment.address.wrapping_add(bias);
            map_segment(space, &whole, &Segment { address: start, ..segment })?;
            // As Linux has it, the data are the highest segment.
            data = data.max([start, start + segment.file_bytes]);
            if segment.protection & PROT_EXEC != 0 {
                let [lowest, highest] = code.unwrap_or([start; 2]);
                code = Some([lowest.min(start), highest.max(start + segment.file_bytes)]);
            }
        }
        Ok(Image {
            bias,
            entry,
            end: plan.span.end.wrapping_add(bias),
            code: code.unwrap_or_default(),
            data,
            headers: plan.table_address.unwrap_or(0).wrapping_add(bias),
            header_count: header.header_count,
            has_executable_stack: plan.has_executable_stack,
            interpreter: plan.interpreter.map(|path| path_in(&self.read(transfer, first, &path)?)).transpose()?,
        })
    }

    /// Bytes of the file, which are read only if the first read did not get them.
    fn read<'a>(&self, transfer: Transfer, first: &'a [u8], range: &Range<u64>) -> Result<Cow<'a, [u8]>> {
        if let Some(bytes) = first.get(range.start as usize..range.end as usize) {
            return Ok(Cow::Borrowed(bytes));
        }
        let mut bytes = Vec::new();
        bytes.try_resize_with((range.end - range.start) as usize, || 0)?;
        let length = self.stream.read(transfer, range.start, bytes.as_mut_slice().into())?;
        if length == bytes.len() { Ok(Cow::Owned(bytes)) } else { Err(ENOEXEC) }
    }
}

fn path_in(bytes: &[u8]) -> Result<Vec<u8>> {
    let length = bytes.iter().position(|&byte| byte == 0).filter(|_| bytes.ends_with(&[0])).ok_or(ENOEXEC)?;
    try_to_vec(&bytes[..length])
}

/// How far to move an image.
fn choose_bias<P: Pages>(space: &Space<P>, plan: &Plan<'_>, base: Option<u64>) -> Result<u64> {
    let (length, slack) = (plan.span.end - plan.span.start, plan.alignment - PAGE);
    let highest = match base {
        Some(base) => base,
        None => space.choose_address(0, user_end(length, slack).ok_or(ENOEXEC)?, 0)? + slack,
    };
    let bias = highest.wrapping_sub(plan.span.start) & !(plan.alignment - 1);
    let start = plan.span.start.wrapping_add(bias);
    if start >= LOWEST_FIXED && user_end(start, length).is_some() { Ok(bias) } else { Err(ENOEXEC) }
}

fn map_segment<P: Pages>(space: &mut Space<P>, file: &Mapping, segment: &Segment) -> Result<()> {
    let (mut start, end) = (page_down(segment.address), page_up(segment.address + segment.memory_bytes));
    if segment.file_bytes > 0 {
        let (data_end, flags) = (segment.address + segment.file_bytes, file.flags.with_protection(segment.protection));
        space.replace(&Mapping { start, end: page_up(data_end), offset: page_down(segment.offset), flags, ..*file })?;
        start = page_up(data_end);
        // The rest of the last page shows more of the file. Linux too leaves it there if the segment is read-only.
        if segment.memory_bytes > segment.file_bytes && data_end < start && segment.protection & PROT_WRITE != 0 {
            space.pages.write(data_end, &ZEROS[..(start - data_end) as usize])?;
        }
    }
    if start < end {
        let flags = Flags::empty().with_protection(segment.protection | PROT_READ | PROT_WRITE);
        space.replace(&Mapping::anonymous(start, end, flags))?;
    }
    Ok(())
}
