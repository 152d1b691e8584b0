//! Loading programs, sound and damaged.

use super::*;
use crate::layout::architecture::MACHINE;
use crate::load::{Loader, Vdso};
use object::elf::{ET_DYN, ET_EXEC, FileType, PT_GNU_STACK, PT_INTERP, PT_LOAD, ProgramType};
use tessera_api::errno::{EACCES, ELIBBAD, ENOENT, ENOEXEC};
use tessera_api::{Origin, Program};

const INTERPRETER: Handle = Handle(9);
const FILE_BYTES: usize = 0x2800;
const PATH_OFFSET: usize = 0x1800;

/// The kind and `PF_*` flags, then the offset, the address, and the sizes in the file and in memory.
type Entry = (ProgramType, u32, [u64; 4]);

fn executable(kind: FileType, base: u64, more: &[Entry]) -> Vec<u8> {
    let usual = [(PT_LOAD, 5, [0, base, 0x1900, 0x1900]), (PT_LOAD, 6, [0x2100, base + 0x3100, 0x700, 0x3000])];
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    file.extend([kind.0, MACHINE.0, 1, 0].iter().flat_map(|half| half.to_le_bytes()));
    file.extend([base + 0x1234, 64, 0].iter().flat_map(|word| word.to_le_bytes()));
    file.extend([0, 0, 64, 56, 2 + more.len() as u16, 0, 0, 0].iter().flat_map(|half| half.to_le_bytes()));
    for &(kind, flags, [offset, address, file_bytes, memory_bytes]) in usual.iter().chain(more) {
        let words = [u64::from(kind.0) | u64::from(flags) << 32, offset, address, 0, file_bytes, memory_bytes, PAGE];
        file.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    }
    file.resize(PATH_OFFSET, 0);
    file.extend(b"/lib/ld\0");
    file.resize(FILE_BYTES, 0xee);
    file
}

fn dynamic() -> Vec<u8> {
    executable(ET_DYN, 0, &[(PT_INTERP, 4, [PATH_OFFSET as u64, 0, 8, 8])])
}

impl System {
    fn load(&mut self, program: &[u8], interpreter: Option<Vec<u8>>) -> Result<Program> {
        let open = |path: &[u8]| {
            self.files.contents.lock().unwrap().insert(INTERPRETER.0, interpreter.ok_or(ENOENT)?);
            if path == b"/lib/ld" { Ok(INTERPRETER) } else { Err(ENOENT) }
        };
        self.files.contents.lock().unwrap().insert(FILE.0, program.to_vec());
        let (origin, vdso) = (Origin { at: FILE, ..Origin::default() }, Vdso::new(Shared::from_handle(77), 9000).ok());
        let program =
            Loader { spaces: &self.spaces, stream: self.files, origin, vdso }.load(fixed_bases(), STACK_LIMIT, open)?;
        self.switch_to(program.space.id);
        Ok(program)
    }
}

#[test]
fn a_static_program_gets_its_segments_a_heap_a_stack_and_the_vdso() {
    let mut system = System::new();
    let program = system.load(&executable(ET_EXEC, 0x40_0000, &[]), None).unwrap();
    assert_eq!([program.start, program.entry, program.headers], [0x40_1234, 0x40_1234, 0x40_0040]);
    assert_eq!([program.header_count, program.interpreter_base, program.stack_top], [2, 0, USER_END]);
    assert_eq!(system.space(|space| space.pages.written.take()), [(0x40_3800, [0; 0x800].into())]);
    assert_eq!(system.space(|space| (space.pages.calls.get(), space.set_break(0).address)), (1, 0x40_7000));
    system.space(|space| space.set_break(0x40_8000));
    system.map(0x50_0000, PAGE, PROT_WRITE, ANONYMOUS).unwrap();
    let expected = [
        r"00400000-00402000 r-xp 00000000 00:21 71                                 /file\0121",
        r"00403000-00404000 rw-p 00002000 00:21 71                                 /file\0121",
        r"00404000-00408000 rw-p 00000000 00:00 0                                  [heap]",
        r"00500000-00501000 -w-p 00000000 00:00 0 ",
        r"7ffff7ffc000-7ffff7ffd000 r--p 00000000 00:00 0                          [vvar]",
        r"7ffff7ffd000-7ffff7fff000 r-xp 00000000 00:00 0                          [vdso]",
        r"7ffffffde000-7ffffffff000 rw-p 00000000 00:00 0                          [stack]",
    ];
    assert_eq!(system.maps_text().lines().collect::<Vec<_>>(), expected);
    assert_eq!(program.vdso, 0x7fff_f7ff_d000);
    assert_eq!(system.space(|space| space.protect(program.vdso, PAGE, READ_WRITE)), Err(EACCES));
    system.finish();
}

#[test]
fn the_stack_follows_the_program_and_its_limit() {
    let mut system = System::new();
    system.load(&executable(ET_DYN, 0, &[(PT_GNU_STACK, 7, [0; 4])]), None).unwrap();
    let stack = || system.mappings().pop().unwrap();
    assert_eq!(stack().flags.access(), Access::all());
    system.space(|space| space.set_stack_limit(MIB)).unwrap();
    assert_eq!(system.space(|space| space.grow_stack(USER_END - MIB - 1)), Err(Error::UNMAPPED));
    system.space(|space| space.set_stack_limit(u64::MAX)).unwrap();
    assert_eq!(system.space(|space| space.grow_stack(USER_END - 64 * MIB)), Ok(()));
    system.space(|space| space.pages.present.borrow_mut().insert(USER_END - 64 * MIB, (1, Access::READ)));
    system.space(|space| space.set_stack_limit(MIB)).unwrap();
    assert_eq!(stack().length(), 64 * MIB);
}

#[test]
fn a_dynamic_program_starts_in_its_interpreter() {
    let mut system = System::new();
    let program = system.load(&dynamic(), Some(executable(ET_DYN, 0, &[]))).unwrap();
    assert_eq!([program.entry, program.headers], [0x5555_5555_5234, 0x5555_5555_4040]);
    assert_eq!([program.interpreter_base, program.start], [0x7fff_f7ff_8000, 0x7fff_f7ff_9234]);
    assert_eq!(system.load(&dynamic(), None), Err(ENOENT));
    assert_eq!(system.load(&dynamic(), Some(b"#!/bin/sh\n".to_vec())), Err(ELIBBAD));
    assert_eq!(*system.files.closed.lock().unwrap(), [INTERPRETER; 2]);
    system.finish();
}

#[test]
fn many_program_headers_are_read_in_full() {
    let more: Vec<_> = (0..40).map(|index| (PT_LOAD, 6, [0, 0x50_0000 + index * 2 * PAGE, 0, 1])).collect();
    let mut system = System::new();
    system.load(&executable(ET_EXEC, 0x40_0000, &more), None).unwrap();
    assert_eq!(system.mappings().len(), 46);
}

#[test]
fn a_truncated_foreign_or_corrupt_file_is_not_executable() {
    let (mut system, sound) = (System::new(), executable(ET_EXEC, 0x40_0000, &[]));
    for length in [0, 3, 63, 100, 0x1000, FILE_BYTES - 1] {
        assert_eq!(system.load(&sound[..length], None), Err(ENOEXEC), "cut at {length}");
    }
    // The magic, class, byte order, kind, machine, entry, table, and size and number of headers.
    for (position, byte) in [(1, b'e'), (4, 1), (5, 2), (16, 1), (18, 3), (31, 0xff), (39, 0x80), (54, 32), (56, 0)] {
        let mut file = sound.clone();
        file[position] = byte;
        assert_eq!(system.load(&file, None), Err(ENOEXEC), "byte {position}");
    }
    for entry in [
        (PT_LOAD, 4, [0, 0x50_0000, 2, 1]),
        (PT_LOAD, 4, [1, 0x50_0000, 1, 1]),
        (PT_LOAD, 4, [0, 0, 1, 1]),
        (PT_LOAD, 4, [0, USER_END, 1, 1]),
        (PT_LOAD, 4, [0, USER_END - PAGE, 1, 1]),
        (PT_LOAD, 4, [!0xfff, 0x50_0000, PAGE, PAGE]),
        (PT_INTERP, 4, [PATH_OFFSET as u64, 0, 7, 7]),
    ] {
        assert_eq!(system.load(&executable(ET_EXEC, 0x40_0000, &[entry]), None), Err(ENOEXEC), "{:x?}", entry.2);
    }
    system.finish();
}

#[test]
fn random_damage_to_headers_leaks_nothing() {
    let (mut system, mut random) = (System::new(), Random(3));
    for _ in 0..5000 {
        let mut files = [dynamic(), executable(ET_DYN, 0, &[])];
        for _ in 0..3 {
            files[random.below(2) as usize][16 + random.below(216) as usize] =
                random.pick(&[0, 1, 2, 0x40, 0x7f, 0xff]);
        }
        let [program, interpreter] = files;
        if system.load(&program, Some(interpreter)).is_ok() {
            assert!(system.mappings().iter().all(|mapping| mapping.start >= PAGE && mapping.end <= USER_END));
        }
    }
    system.finish();
}

#[test]
fn a_random_layout_keeps_the_stack_and_the_mappings_under_one_table() {
    let (mut random, mut varied) = (Random(5), [0; 5]);
    let places = |bases: Bases| [bases.program, bases.mappings, bases.stack, bases.stack_gap, bases.heap_gap];
    for _ in 0..1000 {
        let bits = (0..4).fold(0, |bits, _| bits << 32 | u128::from(random.below(1 << 32)));
        let bases = Bases::choose(STACK_LIMIT, bits, true);
        assert_eq!((bases.mappings - 64 * MIB) >> 30, (bases.stack - 1) >> 30);
        assert!(bases.mappings + 128 * MIB <= bases.stack && bases.stack <= USER_END);
        for (index, place) in places(bases).into_iter().enumerate() {
            varied[index] |= place ^ places(fixed_bases())[index];
        }
    }
    assert!(varied.iter().zip([28, 27, 26, 7, 13]).all(|(bits, least)| bits.count_ones() >= least), "{varied:x?}");
}
