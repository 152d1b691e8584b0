//! The tree that `proc` makes up.

use super::*;
use core::sync::atomic::Ordering::Relaxed;

fn with_proc() -> User {
    let root = boot().directories(&["proc"]);
    root.mount("proc", "proc", "", 0).unwrap();
    root
}

#[test]
fn an_open_file_keeps_its_text_until_it_is_read_from_the_start() {
    let root = with_proc();
    let file = root.open("/proc/self/count", O_RDONLY).unwrap();
    assert_eq!((root.read(file, 4).unwrap(), root.get("/proc/7/count")), (b"made".into(), "made 2".into()));
    assert_eq!([root.read(file, 9).unwrap(), root.read(file, 9).unwrap()], [&b" 1"[..], b""]);
    root.fs.seek(file, 0, SEEK_SET).unwrap();
    assert_eq!((root.read(file, 9).unwrap(), root.get("/proc/7/large").len()), (b"made 3".into(), 10_000));
}

#[test]
fn directories_can_be_listed_entered_and_left() {
    let root = with_proc();
    root.chdir("/proc/self").unwrap();
    assert_eq!((root.ls(".."), root.path().unwrap()), (". .. 7 self".into(), "/proc/7".into()));
    let directory = root.open(".", O_RDONLY).unwrap();
    let names: Vec<_> = core::iter::from_fn(|| root.names(directory, 32).unwrap().pop()).collect();
    assert_eq!((names.join(" "), root.read(directory, 1)), (". .. count large fd offset".into(), Err(EISDIR)));
    assert_eq!(root.stat("../.."), root.stat("/"));
}

#[test]
fn a_direct_link_reaches_a_file_that_has_no_name() {
    let root = with_proc();
    root.put("gone", "by handle");
    let file = root.open("gone", O_PATH).unwrap();
    root.unlink("gone").unwrap();
    root.proc.descriptor.store(file.0, Relaxed);
    let mut text = [0; 9];
    assert_eq!((root.fs.read_link(root.origin, b"/proc/self/fd", &mut text), &text), (Ok(9), b"elsewhere"));
    assert_eq!(root.get("/proc/self/fd"), "by handle");

    let [reader, writer] = root.fs.pipe(CredentialId::ROOT).unwrap().map(|end| end.handle);
    root.proc.descriptor.store(writer.0, Relaxed);
    root.put("/proc/self/fd", "piped");
    assert_eq!(root.read(reader, 9).unwrap(), b"piped");
    root.close(writer);
    assert_eq!(root.stat("/proc/self/fd"), Err(ENOENT));
}

#[test]
fn refused_requests_leave_nothing_pinned() {
    let root = with_proc();
    assert_eq!([root.mkdir("/proc/7/new"), root.unlink("/proc/self")], [Err(ENOENT), Err(EPERM)]);
    assert_eq!([root.chmod("/proc/7", 0), root.mount("tmpfs", "/proc/7", "", 0)], [Err(EPERM), Err(EINVAL)]);
    assert_eq!([root.open("/proc/7/count", O_RDWR), root.as_user(5).open("/proc/7/large", 0)], [Err(EACCES); 2]);
    assert_eq!(root.fs.unmount(root.origin, b"/proc", 0), Ok(()));
}

#[test]
fn an_unbuffered_file_passes_each_transfer_on_with_its_position() {
    let root = with_proc();
    let file = root.open("/proc/7/offset", O_RDWR | O_CREAT | O_TRUNC).unwrap();
    assert_eq!([root.write(file, b"abc"), root.write(file, b"de")], [Ok(3), Ok(2)]);
    assert_eq!(*root.proc.written.lock().unwrap(), [(0, 3), (3, 2)]);
    assert_eq!([root.read(file, 9), root.read(file, 9)], [Ok(vec![5]), Ok(vec![6])]);
}
