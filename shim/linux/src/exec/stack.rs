//! The stack on which a program starts.
//!
//! From the stack pointer up: the count of arguments, their addresses, the environment's, the auxiliary vector, random
//! bytes, the platform's name, the strings, and a zero word.

use super::strings::Strings;
use crate::process::Layout;
use alloc::vec::Vec;
use linux_raw_sys::auxvec::{AT_EXECFN, AT_NULL, AT_PLATFORM, AT_RANDOM};
use tessera_api::Landmarks;
use tessera_sdk::Result;
use tessera_sdk::fallible::TryGrow;
use zerocopy::IntoBytes;

const WORD: usize = size_of::<u64>();
const ALIGNMENT: usize = 16;

/// How many entries of the auxiliary vector do not point into the stack.
pub const FACT_COUNT: usize = 19;

/// Keys with their values, up to and with `AT_NULL`.
pub type AuxiliaryVector = [[u64; 2]; FACT_COUNT + 4];

/// Where the strings go.
pub fn strings_address(strings: &Strings, stack_top: usize) -> usize {
    stack_top - WORD - strings.bytes().len()
}

/// Where things are, and all that lies between the stack pointer and the strings. `platform` is shorter than a word.
pub fn table(
    strings: &Strings,
    stack_top: usize,
    facts: [(u32, u64); FACT_COUNT],
    random: [u64; 2],
    platform: &[u8],
) -> Result<(Layout, Vec<u64>)> {
    let base = strings_address(strings, stack_top);
    let mut data = [random[0], random[1], 0];
    data[2].as_mut_bytes()[..platform.len()].copy_from_slice(platform);
    let (arguments, environment) = strings.sizes();
    let words = 1 + (arguments.len() + 1) + (environment.len() + 1) + size_of::<AuxiliaryVector>() / WORD;
    let stack_pointer = (base - (words + data.len()) * WORD) & !(ALIGNMENT - 1);
    let landmarks = Landmarks { stack: stack_pointer as u64, ..strings.landmarks(base) };

    let random_address = (stack_pointer + words * WORD) as u64;
    let pointers = [
        (AT_RANDOM, random_address),
        (AT_PLATFORM, random_address + size_of_val(&random) as u64),
        (AT_EXECFN, base as u64),
    ];
    let mut auxiliary: AuxiliaryVector = [[AT_NULL.into(), 0]; _];
    auxiliary
        .iter_mut()
        .zip(facts.into_iter().chain(pointers))
        .for_each(|(entry, (key, value))| *entry = [key.into(), value]);

    let mut table = Vec::new();
    table.try_make_room(words + data.len())?;
    table.try_push(arguments.len() as u64)?;
    let mut address = landmarks.arguments;
    for sizes in [arguments, environment] {
        for &size in sizes {
            table.try_push(address)?;
            address += u64::from(size);
        }
        table.try_push(0)?;
    }
    table.try_extend(auxiliary.as_flattened())?;
    table.try_extend(&data)?;
    Ok((Layout { landmarks, auxiliary }, table))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_finds_everything_from_its_aligned_stack_pointer() {
        const TOP: usize = 1024;
        for name in [&b"/a"[..], b"/bin/longer"] {
            let mut strings = Strings::new(0).unwrap();
            [name, b"zero", b""].into_iter().for_each(|text| strings.push(text).unwrap());
            strings.end_arguments().unwrap();
            strings.push(b"A=1").unwrap();
            let (layout, table) = table(&strings, TOP, [(6, 4096); _], [11, 12], b"aarch64").unwrap();
            let (pointer, own) = (layout.landmarks.stack as usize, 6 + 2 * FACT_COUNT);
            let mut memory = [0; TOP];
            memory[strings_address(&strings, TOP)..TOP - WORD].copy_from_slice(strings.bytes());
            memory[pointer..][..table.len() * WORD].copy_from_slice(table.as_bytes());
            let text = |index: usize| memory[table[index] as usize..].split(|&byte| byte == 0).next().unwrap();

            assert_eq!((pointer % 16, table[0], table[3], table[5]), (0, 2, 0, 0));
            assert_eq!([text(1), text(2), text(4)], [&b"zero"[..], b"", b"A=1"]);
            assert_eq!(
                [6, own, own + 2, own + 4, own + 6].map(|index| table[index] as u32),
                [6, AT_RANDOM, AT_PLATFORM, AT_EXECFN, 0]
            );
            assert!(memory[table[own + 1] as usize..].starts_with([11u64, 12].as_bytes()));
            assert_eq!([text(own + 3), text(own + 5)], [b"aarch64", name]);
        }
    }
}
