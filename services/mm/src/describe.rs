//! What `/proc` shows of a space: `maps`, `smaps`, `smaps_rollup`, and its sizes.

use crate::backing::Source;
use crate::layout::{PAGE, USER_END, page_down, page_up};
use crate::mapping::{Flags, Mapping};
use crate::pages::Pages;
use crate::space::Space;
use crate::spaces::Spaces;
use alloc::vec::Vec;
use tessera_api::{Handle, SpaceId, SpaceUsage, device_number, device_parts};
use tessera_sdk::fallible::{Text, TryGrow};
use tessera_sdk::paging::Census;
use tessera_sdk::{MAX_BYTES, Result};

/// The column after which a name starts.
const NAME_COLUMN: usize = 72;
/// The device that Linux shows for shared memory.
const MEMORY_DEVICE: u32 = device_number(0, 1);

/// Which file is wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Listing {
    Mappings,
    Pages,
    Rollup,
}

/// The bytes that are present in some mappings. All count as dirty, since nothing is ever written back.
#[derive(Default)]
struct Presence {
    resident: u64,
    anonymous: u64,
    exclusive: u64,
    /// The space's share of those that are anonymous, of files, and of shared mappings.
    proportions: [u64; 3],
    locked: u64,
}

impl Presence {
    fn add(&mut self, Census { private, borrowed, .. }: Census, flags: Flags) {
        self.resident += (private.pages + borrowed.pages) * PAGE;
        self.anonymous += private.pages * PAGE;
        self.exclusive += (private.exclusive + borrowed.exclusive) * PAGE;
        self.proportions[0] += private.proportion;
        self.proportions[1 + usize::from(flags.contains(Flags::SHARED))] += borrowed.proportion;
        self.locked += if flags.contains(Flags::LOCKED) { private.proportion + borrowed.proportion } else { 0 };
    }

    fn write(&self, text: &mut Text, by_kind: bool) -> Result<()> {
        let Self { resident, anonymous, exclusive, proportions, locked } = *self;
        let proportion = proportions.iter().sum();
        write_sizes(text, [("Rss:", resident), ("Pss:", proportion), ("Pss_Dirty:", proportion)])?;
        if by_kind {
            write_sizes(text, ["Pss_Anon:", "Pss_File:", "Pss_Shmem:"].into_iter().zip(proportions))?;
        }
        write_sizes(text, [("Shared_Clean:", 0), ("Shared_Dirty:", resident - exclusive), ("Private_Clean:", 0)])?;
        write_sizes(text, [("Private_Dirty:", exclusive), ("Referenced:", resident), ("Anonymous:", anonymous)])?;
        let absent = "KSM: LazyFree: AnonHugePages: ShmemPmdMapped: FilePmdMapped: Shared_Hugetlb: Private_Hugetlb: \
                      Swap: SwapPss:";
        write_sizes(text, absent.split(' ').map(|label| (label, 0)).chain([("Locked:", locked)]))
    }
}

impl<P: Pages> Spaces<P> {
    /// As on Linux, what is said of each mapping is true when it is made: the space is not locked between them.
    pub fn describe(
        &self,
        id: SpaceId,
        listing: Listing,
        path_of: impl Fn(Handle, &mut [u8]) -> Result<usize>,
    ) -> Result<Vec<u8>> {
        let (mut text, mut total, mut whole) = (Text::default(), Presence::default(), None::<Mapping>);
        let mut path = Vec::new();
        path.try_resize_with(MAX_BYTES, || 0)?;
        while let Some((mapping, census, label, source, _held)) = self.with(id, |space| {
            space.settle_stack()?;
            let Some(mapping) = space.tree.parts(whole.map_or(0, |whole| whole.end), USER_END).next() else {
                return Ok(None);
            };
            let census = (listing != Listing::Mappings).then(|| space.pages.census(mapping.start, mapping.length()));
            let census = census.transpose()?.unwrap_or_default();
            let source = mapping.backing.map(|backing| self.store.backings.source(backing));
            let held = mapping.backing.and_then(|backing| self.store.hold_file(backing));
            Ok(Some((mapping, census, space.label(&mapping), source, held)))
        })? {
            whole = Some(Mapping::anonymous(whole.unwrap_or(mapping).start, mapping.end, Flags::empty()));
            if listing == Listing::Rollup {
                total.add(census, mapping.flags);
                continue;
            }
            match source {
                None => write_line(&mut text, &mapping, (0, 0), label.as_bytes()),
                Some(Source::File(file, _)) => {
                    let length = path_of(file.pin, &mut path)?.min(MAX_BYTES);
                    write_line(&mut text, &mapping, (file.device, file.inode), &path[..length])
                }
                Some(Source::Memory) => {
                    let number = mapping.backing.map_or(0, |id| id.get().into());
                    write_line(&mut text, &mapping, (MEMORY_DEVICE, number), b"/dev/zero (deleted)")
                }
                Some(Source::Segment { id, key, .. }) => {
                    let mut name = Text::default();
                    write!(name, "/SYSV{key:08x} (deleted)")?;
                    write_line(&mut text, &mapping, (MEMORY_DEVICE, id.into()), &name.0)
                }
            }?;
            if listing == Listing::Pages {
                write_details(&mut text, &mapping, census)?;
            }
        }
        if listing == Listing::Rollup {
            write_line(&mut text, &whole.unwrap_or_default(), (0, 0), b"[rollup]")?;
            total.write(&mut text, true)?;
        }
        Ok(text.0)
    }
}

impl<P: Pages> Space<P> {
    /// All but the count of faults.
    pub fn usage(&mut self) -> Result<SpaceUsage> {
        self.settle_stack()?;
        self.note_peak();
        let (census, totals) = (self.pages.census(0, USER_END)?, self.tree.totals());
        let (mut stack_pages, mut code_pages, mut shared_pages) = (0, 0, 0);
        for mapping in self.tree.within(0, USER_END) {
            if mapping.flags.contains(Flags::GROWS_DOWN) {
                stack_pages += mapping.length() / PAGE;
            } else if mapping.flags & (Flags::EXECUTE | Flags::WRITE) == Flags::EXECUTE {
                code_pages += mapping.length() / PAGE;
            }
            if mapping.flags.contains(Flags::SHARED) {
                shared_pages += self.pages.census(mapping.start, mapping.length())?.borrowed.pages;
            }
        }
        let code = self.traits.code;
        let program_pages = code_pages.min((page_up(code[1]) - page_down(code[0])) / PAGE);
        // The program may have touched more of them since the first count.
        let shared_pages = shared_pages.min(census.borrowed.pages);
        Ok(SpaceUsage {
            virtual_pages: totals.all / PAGE,
            peak_virtual_pages: self.peak / PAGE,
            locked_pages: totals.locked / PAGE,
            data_pages: totals.data / PAGE,
            stack_pages,
            program_pages,
            library_pages: code_pages - program_pages,
            resident_pages: census.private.pages + census.borrowed.pages,
            peak_resident_pages: census.peak,
            anonymous_pages: census.private.pages,
            file_pages: census.borrowed.pages - shared_pages,
            shared_pages,
            table_pages: census.tables,
            faults: 0,
            code,
            data: self.traits.data,
            heap_start: self.traits.heap.start,
        })
    }

    /// The name of a mapping that has no backing.
    fn label(&self, mapping: &Mapping) -> &'static str {
        let heap = &self.traits.heap;
        match mapping.flags {
            flags if flags.contains(Flags::VDSO) && mapping.offset == 0 => "[vvar]",
            flags if flags.contains(Flags::VDSO) => "[vdso]",
            _ if mapping.start < heap.end && heap.start < mapping.end => "[heap]",
            _ if (mapping.start..mapping.end).contains(&(self.traits.bases.stack - 1)) => "[stack]",
            _ => "",
        }
    }
}

fn write_line(text: &mut Text, mapping: &Mapping, (device, inode): (u32, u64), name: &[u8]) -> Result<()> {
    let (line_start, flags) = (text.0.len(), mapping.flags);
    let letter = |access: Flags, letter| if flags.protection() & access.bits() != 0 { letter } else { '-' };
    let (read, write, execute) = (letter(Flags::READ, 'r'), letter(Flags::WRITE, 'w'), letter(Flags::EXECUTE, 'x'));
    let sharing = if flags.contains(Flags::SHARED) { 's' } else { 'p' };
    let offset = if flags.contains(Flags::VDSO) { 0 } else { mapping.offset };
    let (major, minor) = device_parts(device);
    write!(text, "{:08x}-{:08x} {read}{write}{execute}{sharing} ", mapping.start, mapping.end)?;
    write!(text, "{offset:08x} {major:02x}:{minor:02x} {inode} ")?;
    if !name.is_empty() {
        text.0.try_resize_with(text.0.len().max(line_start + NAME_COLUMN) + 1, || b' ')?;
    }
    for &byte in name {
        if byte == b'\n' { text.0.try_extend(br"\012") } else { text.0.try_push(byte) }?;
    }
    text.0.try_push(b'\n')
}

fn write_sizes(text: &mut Text, sizes: impl IntoIterator<Item = (&'static str, u64)>) -> Result<()> {
    sizes.into_iter().try_for_each(|(label, bytes)| writeln!(text, "{label:<15} {:>8} kB", bytes / 1024))
}

/// What `smaps` has below a mapping's line.
fn write_details(text: &mut Text, mapping: &Mapping, census: Census) -> Result<()> {
    write_sizes(text, [("Size:", mapping.length()), ("KernelPageSize:", PAGE), ("MMUPageSize:", PAGE)])?;
    let (mut presence, has) = (Presence::default(), |flags| mapping.flags.contains(flags));
    presence.add(census, mapping.flags);
    presence.write(text, false)?;
    write!(text, "THPeligible:    {:>8}\nVmFlags: ", 0)?;
    let words = [
        ("rd", has(Flags::READ) && !has(Flags::READ_IMPLIED)),
        ("wr", has(Flags::WRITE)),
        ("ex", has(Flags::EXECUTE)),
        ("sh", has(Flags::SHARED) && !has(Flags::NEVER_WRITE)),
        ("mr", true),
        ("mw", !has(Flags::NEVER_WRITE)),
        ("me", !has(Flags::NEVER_EXECUTE)),
        ("ms", has(Flags::SHARED)),
        ("gd", has(Flags::GROWS_DOWN)),
        ("lo", has(Flags::LOCKED)),
        ("sr", has(Flags::SEQUENTIAL)),
        ("rr", has(Flags::RANDOM)),
        ("dc", has(Flags::DONT_FORK)),
        ("de", has(Flags::VDSO)),
        ("lf", has(Flags::LOCK_ON_FAULT)),
        ("ac", mapping.flags.commits_memory()),
        ("nr", has(Flags::NO_RESERVE)),
        ("wf", has(Flags::WIPE_ON_FORK)),
        ("dd", has(Flags::DONT_DUMP)),
        ("dp", has(Flags::DROPPABLE)),
        ("sl", has(Flags::SEALED)),
    ];
    words.into_iter().filter(|word| word.1).try_for_each(|(word, _)| write!(text, "{word} "))?;
    writeln!(text)
}
