//! Reserved room, holes, seals, extended attributes and leases.

use super::*;
use crate::data::random::add_jitter;
use core::sync::atomic::Ordering::Relaxed;

const PAGE: u64 = 4096;

#[test]
fn a_hole_anywhere_clears_its_bytes_and_frees_only_whole_pages() {
    let (root, size) = (boot(), 2 * PAGE + 100);
    let edges = [0, 1, PAGE - 1, PAGE, PAGE + 1, 2 * PAGE, size, 3 * PAGE, 1 << 62];
    for (start, end) in edges.iter().flat_map(|&start| edges.map(|end| (start, end))).filter(|(start, end)| start < end)
    {
        root.put("file", &"x".repeat(size as usize));
        let file = root.open("file", O_RDWR).unwrap();
        root.fs.allocate(root.transfer(file), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, end - start).unwrap();
        let expected: Vec<_> = (0..size).map(|at| if (start..end).contains(&at) { 0 } else { b'x' }).collect();
        assert!(root.read(file, 1 << 16).unwrap() == expected, "{start}..{end}");
        let kept = (0..3).filter(|page| page * PAGE < start || (page + 1) * PAGE > end).count() as u64;
        assert_eq!(root.stat("file").unwrap().blocks, kept * 8, "{start}..{end}");
        root.close(file);
    }
}

#[test]
fn reserved_room_comes_back_with_the_file() {
    let root = boot();
    let (free, file) = (root.volume("/").free_blocks, root.open("file", O_CREAT | O_RDWR).unwrap());
    assert_eq!(root.fs.allocate(root.transfer(file), 0, 0, 1 << 62), Err(ENOSPC));
    root.fs.allocate(root.transfer(file), FALLOC_FL_KEEP_SIZE, 60 * PAGE, 10 * PAGE).unwrap();
    assert_eq!(root.volume("/").free_blocks, free - 10);
    root.unlink("file").unwrap();
    root.close(file);
    assert_eq!(root.volume("/").free_blocks, free);
}

#[test]
fn only_a_mapping_that_can_store_delays_the_write_seal() {
    let root = boot();
    let file = root.fs.open_memory(CredentialId::ROOT, b"name", MFD_ALLOW_SEALING).unwrap().handle;
    let [private, shared] = [false, true].map(|shared| root.fs.acquire(file, shared).unwrap().pin);
    root.fs.release_pages(private, false).unwrap();
    assert_eq!(root.fs.add_seals(file, F_SEAL_WRITE), Err(EBUSY));
    root.fs.release_pages(shared, true).unwrap();
    root.fs.add_seals(file, F_SEAL_WRITE).unwrap();
    assert_eq!(root.fs.acquire(file, true).unwrap().allowed & (WRITE_SEALED | u64::from(PROT_WRITE)), WRITE_SEALED);
}

#[test]
fn extended_attributes_fill_their_room_and_give_it_back() {
    let (root, value) = (boot(), vec![0; 1 << 16]);
    let fill = || {
        root.put("file", "");
        let set = |index| {
            root.fs.set_attribute(root.origin, b"file", 0, format!("user.{index}").as_bytes(), value[..].into(), 0)
        };
        let full = (0..).find_map(|index| set(index).err().map(|error| (index, error)));
        root.unlink("file").unwrap();
        full
    };
    assert_eq!([fill(), fill()], [Some((511, ENOSPC)); 2]);
}

#[test]
fn a_holder_that_does_not_give_way_loses_its_lease() {
    let root = boot();
    root.put("file", "");
    let holder = root.open("file", O_RDONLY).unwrap();
    root.fs.tunables.lease_seconds.store(1, Relaxed);
    root.fs.set_lease(root.transfer(holder), F_WRLCK).unwrap();
    assert_eq!(root.open("file", O_WRONLY | O_NONBLOCK), Err(EAGAIN));
    root.open("file", O_WRONLY).unwrap();
    assert_eq!(*root.proc.signalled.lock().unwrap(), [root.origin.process]);
    assert_eq!(root.fs.set_lease(root.transfer(holder), F_UNLCK), Err(EAGAIN));
}

#[test]
fn timing_alone_gives_different_seeds() {
    let [first, second] = [(); 2].map(|()| {
        let mut seed = Vec::new();
        add_jitter(&mut seed).map(|()| seed).unwrap()
    });
    assert!(first != second);
}
