//! Making, listing, moving and removing names.

use super::*;

#[test]
fn a_file_lasts_until_its_last_name_and_handle_are_gone() {
    let root = boot();
    let before = root.volume("/");
    root.put("a", "kept");
    root.link("a", "b", 0).unwrap();
    let handle = root.open("a", O_RDONLY).unwrap();
    assert_eq!(root.stat("b").unwrap().links, 2);
    root.unlink("a").and_then(|()| root.unlink("b")).unwrap();
    assert_eq!((root.read(handle, 9).unwrap(), root.fs.status_of(handle).unwrap().links), (b"kept".into(), 0));
    assert_eq!(root.at(handle).link("", "c", AT_EMPTY_PATH), Err(ENOENT));
    assert_ne!(root.volume("/"), before);
    root.close(handle);
    assert_eq!((root.volume("/"), root.fs.close(handle)), (before, Err(EBADF)));
}

#[test]
fn making_and_removing_fail_as_on_linux() {
    let root = boot().directories(&["d", "d/e"]);
    root.put("f", "");
    assert_eq!(["f", "d/.", "/", "x/y"].map(|path| root.mkdir(path)), [EEXIST, EEXIST, EEXIST, ENOENT].map(Err));
    assert_eq!(["d", "f/", ".", "x"].map(|path| root.unlink(path)), [EISDIR, ENOTDIR, EISDIR, ENOENT].map(Err));
    let refused = ["d", "f", "d/e/.", "d/e/..", "/"].map(|path| root.rmdir(path));
    assert_eq!(refused, [ENOTEMPTY, ENOTDIR, EINVAL, ENOTEMPTY, EBUSY].map(Err));
    assert_eq!((root.link("d", "g", 0), root.link("f", "g/", 0)), (Err(EPERM), Err(ENOENT)));
}

#[test]
fn a_temporary_file_can_be_named_unless_it_is_exclusive() {
    let root = boot().directories(&["d"]);
    assert_eq!(root.open("d", O_TMPFILE), Err(EINVAL));
    let [file, exclusive] = [0, O_EXCL].map(|flag| root.open("d", O_TMPFILE | O_RDWR | flag).unwrap());
    root.write(file, b"late").unwrap();
    assert_eq!(root.ls("d"), ". ..");
    assert_eq!(root.at(exclusive).link("", "d/no", AT_EMPTY_PATH), Err(ENOENT));
    root.at(file).link("", "d/named", AT_EMPTY_PATH).unwrap();
    root.close(file);
    assert_eq!((root.get("d/named"), root.stat("d/named").unwrap().links), ("late".into(), 1));
}

#[test]
fn a_listing_shows_each_survivor_once_whatever_changes_meanwhile() {
    let root = boot().directories(&["d"]);
    (0..1000).for_each(|number| root.put(&format!("d/{number}"), ""));
    let directory = root.open("d", O_DIRECTORY).unwrap();
    assert_eq!(root.names(directory, 8), Err(EINVAL));
    let mut seen = root.names(directory, 24 * 7).unwrap();
    (0..1000).filter(|number| number % 10 != 0).for_each(|number| root.unlink(&format!("d/{number}")).unwrap());
    seen.clear();
    while let [name] = &root.names(directory, 24).unwrap()[..] {
        root.rename(&format!("d/{name}"), &format!("d/{name}+"), 0).unwrap();
        seen.push(name.clone());
    }
    assert_eq!(seen, (0..100).rev().map(|number| (number * 10).to_string()).collect::<Vec<_>>());
    root.fs.seek(directory, 0, SEEK_SET).unwrap();
    assert_eq!(root.names(directory, 8192).unwrap().len(), 102);
}

#[test]
fn renaming_replaces_a_file_that_stays_readable_while_open() {
    let root = boot().directories(&["d"]);
    root.put("new", "new");
    root.put("d/old", "old");
    let old = root.open("d/old", O_RDONLY).unwrap();
    root.rename("new", "d/old", 0).unwrap();
    assert_eq!((root.get("d/old"), root.stat("new")), ("new".into(), Err(ENOENT)));
    assert_eq!((root.read(old, 9).unwrap(), root.fs.status_of(old).unwrap().links), (b"old".into(), 0));
    root.link("d/old", "twin", 0).and_then(|()| root.rename("twin", "d/old", 0)).unwrap();
    assert_eq!(root.stat("twin").unwrap().links, 2);
}

#[test]
fn moving_a_directory_moves_its_link_to_its_parent() {
    let root = boot().directories(&["a", "a/moved", "b", "b/empty"]);
    root.rename("a/moved/", "b/empty/", 0).unwrap();
    assert_eq!(["a", "b"].map(|path| root.stat(path).unwrap().links), [2, 3]);
    assert_eq!(root.stat("b/empty/.."), root.stat("b"));
}

#[test]
fn renaming_fails_as_on_linux() {
    let root = boot().directories(&["d", "d/e", "empty", "mounted"]);
    root.put("f", "");
    root.mount("tmpfs", "mounted", "", 0).unwrap();
    for (from, to, flags, error) in [
        ("no", "x", 0, ENOENT),
        ("f", "empty", 0, EISDIR),
        ("empty", "f", 0, ENOTDIR),
        ("f", "x/", 0, ENOTDIR),
        ("empty", "d", 0, ENOTEMPTY),
        ("d", "d/e/x", 0, EINVAL),
        ("d/e", "d", 0, ENOTEMPTY),
        ("d/e", "d", RENAME_EXCHANGE, EINVAL),
        ("d/.", "x", 0, EBUSY),
        ("mounted", "x", 0, EBUSY),
        ("f", "mounted/f", 0, EXDEV),
        ("f", "d", RENAME_NOREPLACE, EEXIST),
        ("f", "x", RENAME_EXCHANGE, ENOENT),
        ("f", "d", RENAME_EXCHANGE | RENAME_NOREPLACE, EINVAL),
    ] {
        assert_eq!(root.rename(from, to, flags), Err(error), "{from} to {to}");
    }
    assert_eq!(root.ls("/"), ". .. d dev empty f mounted");
}

#[test]
fn exchanging_swaps_a_file_and_a_directory() {
    let root = boot().directories(&["a", "a/d", "a/d/inside", "b"]);
    root.put("b/f", "file");
    root.rename("a/d", "b/f", RENAME_EXCHANGE).unwrap();
    assert_eq!((root.get("a/d"), root.ls("b/f")), ("file".into(), ". .. inside".into()));
    assert_eq!(["a", "b"].map(|path| root.stat(path).unwrap().links), [2, 3]);
}

#[test]
fn a_whiteout_takes_the_old_name() {
    let root = boot();
    root.put("f", "file");
    root.rename("f", "g", RENAME_WHITEOUT).unwrap();
    assert_eq!((root.stat("f").unwrap().mode, root.get("g")), (S_IFCHR, "file".into()));
}

#[test]
fn threads_that_race_on_the_same_names_leak_nothing() {
    let root = boot().directories(&["a", "b"]);
    let before = root.volume("/");
    std::thread::scope(|scope| {
        for (from, to) in [("a/x", "b/x"), ("b/x", "a/x"), ("a/x", "a/y")] {
            scope.spawn(move || {
                for _ in 0..2000 {
                    root.put(from, "x");
                    assert!(matches!(root.rename(from, to, 0).and(root.unlink(to)), Ok(()) | Err(ENOENT)));
                }
            });
        }
    });
    assert_eq!((root.ls("a"), root.ls("b"), root.volume("/")), (". ..".into(), ". ..".into(), before));
}
