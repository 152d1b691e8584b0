//! The bytes of files and devices.

use super::*;

const PAGE: usize = 4096;

#[test]
fn transfers_at_an_offset_leave_the_position_and_appends_go_to_the_end() {
    let root = boot();
    let file = root.open("f", O_CREAT | O_RDWR).unwrap();
    root.write(file, b"abcd").unwrap();
    root.fs.write_small(root.transfer(file), 6, b"gh").unwrap();
    assert_eq!(root.read(file, 9).unwrap(), b"\0\0gh");
    root.fs.seek(file, 1, SEEK_SET).unwrap();
    root.fs.write_small(Transfer { flags: O_APPEND, ..root.transfer(file) }, CURRENT_POSITION, b"i").unwrap();
    assert_eq!((root.get("f"), root.fs.seek(file, 0, SEEK_CUR)), ("abcd\0\0ghi".into(), Ok(9)));
    assert_eq!(root.fs.seek(file, -10, SEEK_END), Err(EINVAL));
    assert_eq!(root.fs.write_small(root.transfer(file), i64::MAX as u64, b"x"), Err(EINVAL));
}

#[test]
fn what_is_cut_off_comes_back_as_zeros() {
    let root = boot();
    root.put("f", "abcdef");
    root.truncate("f", 2).and_then(|()| root.truncate("f", 4)).unwrap();
    assert_eq!(root.get("f"), "ab\0\0");
    let reader = root.at(root.open("f", O_RDONLY).unwrap());
    assert_eq!(root.fs.set_size(reader.origin, b"", AT_EMPTY_PATH, 0), Err(EINVAL));
    root.open("f", O_RDONLY | O_TRUNC).unwrap();
    assert_eq!((root.get("f"), root.stat("f").unwrap().blocks), (String::new(), 0));
}

#[test]
fn holes_take_no_room_and_can_be_found() {
    let (root, far) = (boot(), 1 << 40);
    let file = root.open("f", O_CREAT | O_RDWR).unwrap();
    root.fs.write_small(root.transfer(file), 63 * 4096 + 4095, b"ab").unwrap();
    root.fs.write_small(root.transfer(file), far, b"c").unwrap();
    assert_eq!(root.stat("f").map(|file| (file.size, file.blocks)), Ok((far + 1, 24)));
    let seek = |offset: u64, whence| root.fs.seek(file, offset as i64, whence);
    assert_eq!([seek(5, SEEK_HOLE), seek(5, SEEK_DATA)], [Ok(5), Ok(63 * 4096)]);
    assert_eq!([seek(63 * 4096, SEEK_HOLE), seek(65 * 4096, SEEK_DATA)], [Ok(65 * 4096), Ok(far)]);
    assert_eq!([seek(far, SEEK_HOLE), seek(far + 1, SEEK_DATA)], [Ok(far + 1), Err(ENXIO)]);
    root.truncate("f", 64 * 4096).unwrap();
    assert_eq!(root.stat("f").unwrap().blocks, 8);
}

#[test]
fn a_full_file_system_takes_what_fits_and_recovers() {
    let root = boot().directories(&["small"]);
    assert_eq!(root.volume("/").blocks, 2048);
    root.mount("tmpfs", "small", "size=12k,nr_inodes=3", 0).unwrap();
    let [file, other] = ["small/f", "small/g"].map(|path| root.open(path, O_CREAT | O_RDWR).unwrap());
    assert_eq!(root.mkdir("small/third"), Err(ENOSPC));
    root.write(file, &[1; 100]).unwrap();
    assert_eq!(root.write(file, &[1; 5 * PAGE]), Ok(3 * PAGE - 100));
    assert_eq!((root.write(file, b"x"), root.write(other, b"x")), (Err(ENOSPC), Err(ENOSPC)));
    assert_eq!(root.fs.write_small(root.transfer(file), 0, &[2; 4 * PAGE]), Ok(3 * PAGE));
    root.truncate("small/f", 1).unwrap();
    assert_eq!((root.write(other, b"x"), root.volume("small").free_blocks), (Ok(1), 1));
}

#[test]
fn writing_and_reading_move_the_times() {
    let (root, long_ago) = (boot(), Timestamp { seconds: -5, nanoseconds: 7 });
    let omit = Timestamp { seconds: 0, nanoseconds: UTIME_OMIT.into() };
    root.put("f", "");
    root.fs.set_times(root.origin, b"f", 0, [long_ago; 2]).unwrap();
    root.put("f", "new");
    assert_eq!(root.stat("f").map(|file| (file.accessed, file.modified == file.changed)), Ok((long_ago, true)));
    root.fs.set_times(root.origin, b"f", 0, [omit, long_ago]).unwrap();
    root.get("f");
    assert_eq!(root.stat("f").map(|file| (file.accessed == long_ago, file.modified)), Ok((false, long_ago)));
    let too_fine = Timestamp { seconds: 0, nanoseconds: 1_000_000_000 };
    assert_eq!(root.fs.set_times(root.origin, b"f", 0, [too_fine; 2]), Err(EINVAL));
}

#[test]
fn a_program_cannot_be_written_while_it_is_mapped_nor_run_while_it_is_written() {
    let root = boot();
    let writer = root.open("program", O_CREAT | O_WRONLY).unwrap();
    let run = || root.fs.open_executable(root.origin, b"program", 0).map(|program| program.handle);
    assert_eq!(run(), Err(EACCES));
    root.chmod("program", 0o100).unwrap();
    assert_eq!(run(), Err(ETXTBSY));
    root.close(writer);
    let program = run().unwrap();
    let pin = root.fs.acquire(program, false).unwrap().pin;
    root.close(program);
    assert_eq!((root.open("program", O_RDWR), root.truncate("program", 0)), (Err(ETXTBSY), Err(ETXTBSY)));
    assert_eq!(root.at(pin).path().unwrap(), "/program");
    root.fs.release_pages(pin, false).unwrap();
    assert_eq!(root.truncate("program", 0), Ok(()));
}

#[test]
fn a_mapping_is_limited_by_how_its_file_was_opened() {
    let root = boot();
    root.put("f", "abc");
    let map = |path, flags, shared| root.fs.acquire(root.open(path, flags)?, shared);
    let allowed = |flags, shared| map("f", flags, shared).map(|pages| (pages.size, pages.allowed as u32 & PROT_WRITE));
    assert_eq!([allowed(O_RDONLY, true), allowed(O_RDONLY, false)], [Ok((3, 0)), Ok((3, PROT_WRITE))]);
    assert_eq!([allowed(O_RDWR, true), allowed(O_WRONLY, true)], [Ok((3, PROT_WRITE)), Err(EACCES)]);
    assert_eq!([map("/", O_RDONLY, false), map("f", O_PATH, false)], [Err(ENODEV), Err(EBADF)]);
}

#[test]
fn the_memory_devices_do_what_their_names_say() {
    let root = boot();
    root.mount("devtmpfs", "/dev", "", 0).unwrap();
    let [null, zero, full, random] =
        ["null", "zero", "full", "urandom"].map(|name| root.open(&format!("/dev/{name}"), O_RDWR | O_TRUNC).unwrap());
    assert_eq!([null, zero, full].map(|device| root.write(device, b"ab")), [Ok(2), Ok(2), Err(ENOSPC)]);
    assert_eq!([null, zero, full].map(|device| root.read(device, 2).unwrap()), [&[][..], &[0; 2], &[0; 2]]);
    assert_eq!(root.read(zero, 1).unwrap(), [0]);
    let [first, second] = [(); 2].map(|()| root.read(random, PAGE + 32).unwrap());
    assert!(first[PAGE..] != second[PAGE..] && first[..32] != first[PAGE..]);
    assert_eq!(root.fs.acquire(zero, true).unwrap().object, Default::default());
    root.close(null);
    assert_eq!(root.write(null, b"ab"), Err(EBADF));
    root.fs.make_node(root.origin, b"absent", S_IFCHR | 0o600, device_number(99, 0)).unwrap();
    assert_eq!(root.open("absent", O_RDONLY), Err(ENXIO));
}
