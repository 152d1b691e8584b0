//! Following paths, and finding them again.

use super::*;

#[test]
fn the_root_starts_with_the_console_alone() {
    let root = boot();
    assert_eq!((root.ls("/"), root.ls("/dev")), (". .. dev".into(), ". .. console".into()));
    let console = root.fs.open(root.origin, b"/dev/console", O_RDWR, 0).unwrap();
    assert_eq!((console.device, console.kind.into()), (device_number(5, 1), S_IFCHR));
    assert_eq!(root.fs.seek(console.handle, 0, SEEK_CUR), Err(ESPIPE));
}

#[test]
fn dots_and_slashes_lead_where_they_do_on_linux() {
    let root = boot().directories(&["a", "a/b/"]);
    root.put("a/file", "");
    for path in ["//a///b", "a/./b/.", "/../../a/b/../b//"] {
        assert_eq!(root.stat(path), root.stat("/a/b"), "{path}");
    }
    for (path, error) in [("", ENOENT), ("a/file/", ENOTDIR), ("a/file/..", ENOTDIR), ("a/no/..", ENOENT)] {
        assert_eq!(root.stat(path), Err(error), "{path}");
    }
    assert_eq!(root.at(Handle::NONE).stat("a"), Err(EBADF));
    assert_eq!(root.at(Handle::NONE).stat("/a"), root.stat("a"));
    assert_eq!(root.at(root.open("a", O_PATH).unwrap()).stat("b"), root.stat("a/b"));
    assert_eq!(root.at(root.open("a/file", O_RDONLY).unwrap()).stat("."), Err(ENOTDIR));
}

#[test]
fn names_of_every_length_are_distinct_up_to_the_limit() {
    let root = boot();
    for length in 1..=255 {
        root.put(&"n".repeat(length), &length.to_string());
    }
    root.put("Nnnnnnnnn", "capital");
    (1..=255).for_each(|length| assert_eq!(root.get(&"n".repeat(length)), length.to_string()));
    assert_eq!(root.mkdir(&"n".repeat(256)), Err(ENAMETOOLONG));
    assert_eq!(root.stat(&"./".repeat(2048)), Err(ENAMETOOLONG));
}

#[test]
fn links_are_followed_from_their_own_directory() {
    let root = boot().directories(&["a", "a/b"]);
    root.put("a/b/file", "found");
    root.symlink("b", "a/near");
    root.symlink("/a/near/../near/", "far");
    root.symlink("far/file", "last");
    root.symlink("last/", "slashed");
    assert_eq!([root.get("last"), root.get("far/file"), root.get("far/../b/file")], ["found"; 3]);
    assert_eq!(root.stat("slashed"), Err(ENOTDIR));
    let kind = |path: &[u8]| root.fs.status(root.origin, path, AT_SYMLINK_NOFOLLOW).unwrap().mode & S_IFMT;
    assert_eq!((kind(b"far"), kind(b"far/")), (S_IFLNK, S_IFDIR));
    assert_eq!(root.open("last", O_NOFOLLOW), Err(ELOOP));
    let (link, mut text) = (root.open("last", O_NOFOLLOW | O_PATH).unwrap(), [0; 3]);
    assert_eq!((root.fs.read_link(root.at(link).origin, b"", &mut text), &text), (Ok(3), b"far"));
    assert_eq!(root.fs.read_link(root.origin, b"a", &mut text), Err(EINVAL));
}

#[test]
fn a_path_may_have_forty_links_and_no_more() {
    let root = boot().directories(&["0"]);
    (1..=41).for_each(|number| root.symlink(&format!("{}/.", number - 1), &number.to_string()));
    assert_eq!((root.stat("40"), root.stat("41")), (root.stat("0"), Err(ELOOP)));
    root.symlink("loop", "loop");
    assert_eq!(root.open("loop", O_CREAT), Err(ELOOP));
}

#[test]
fn creating_goes_through_a_dangling_link_unless_exclusive() {
    let root = boot().directories(&["a"]);
    root.symlink("a/new", "link");
    assert_eq!(root.open("link", O_CREAT | O_EXCL), Err(EEXIST));
    root.put("link", "through");
    assert_eq!(root.get("a/new"), "through");
    for (path, flags, error) in [
        ("b/", O_CREAT, EISDIR),
        (".", O_CREAT, EISDIR),
        ("/", O_CREAT | O_EXCL, EEXIST),
        ("a", O_WRONLY, EISDIR),
        ("b", O_CREAT | O_DIRECTORY, EINVAL),
        ("a/new", O_DIRECTORY, ENOTDIR),
    ] {
        assert_eq!(root.open(path, flags), Err(error), "{path}");
    }
}

#[test]
fn a_path_tracks_renames_and_removal() {
    let root = boot().directories(&["a", "a/b"]);
    root.chdir("a/b").unwrap();
    let file = root.at(root.open("file", O_CREAT).unwrap());
    root.rename("/a", "/a much longer name", 0).unwrap();
    assert_eq!(root.path().unwrap(), "/a much longer name/b");
    assert_eq!(root.fs.path_of(root.origin, &mut [0; 4]), Err(ERANGE));
    root.unlink("file").and_then(|()| root.rmdir("../b")).unwrap();
    assert_eq!(file.path().unwrap(), "/a much longer name/b/file (deleted)");
    assert_eq!((root.path(), root.mkdir("new")), (Err(ENOENT), Err(ENOENT)));
    assert_eq!(root.stat(".."), root.stat("/a much longer name"));
}

#[test]
fn a_changed_root_holds_its_context_alone() {
    let root = boot().directories(&["jail", "jail/cell"]);
    let context = root.fs.copy_context(ContextId::INITIAL).unwrap();
    let jailed = User { origin: Origin { context, ..root.origin }, ..root };
    root.symlink("/cell", "jail/link");
    root.fs.change_directory(jailed.origin, b"jail", 0, true).unwrap();
    assert_eq!(jailed.path().unwrap(), "(unreachable)/");
    jailed.chdir("/../link").unwrap();
    assert_eq!((jailed.path().unwrap(), root.path().unwrap()), ("/cell".into(), "/".into()));
}
