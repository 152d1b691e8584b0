//! Who may do what.

use super::peers::{ELEVATED, STAFF};
use super::*;
use core::sync::atomic::Ordering::Relaxed;

/// Root and two users, in a directory that is open to all.
fn shared(mode: u32) -> [User; 3] {
    let root = boot().directories(&["shared"]);
    root.chmod("shared", mode).and_then(|()| root.chdir("shared")).unwrap();
    [root, root.as_user(1000), root.as_user(1001)]
}

#[test]
fn the_first_class_that_matches_decides() {
    let [root, owner, other] = shared(0o777);
    owner.put("f", "");
    assert_eq!(root.stat("f").map(|file| (file.mode, file.user, file.group)), Ok((S_IFREG | 0o644, 1000, 1000)));
    owner.chmod("f", 0o062).unwrap();
    let opens = |user: User, flags| user.open("f", flags).map(drop);
    assert_eq!([root, owner, other].map(|user| opens(user, O_RDWR)), [Ok(()), Err(EACCES), Err(EACCES)]);
    assert_eq!((opens(other, O_WRONLY), opens(owner, O_PATH)), (Ok(()), Ok(())));
    owner.chown("f", u32::MAX, STAFF).unwrap();
    assert_eq!(opens(other, O_RDWR), Ok(()));
    assert_eq!(root.proc.credential_calls.load(Relaxed), 2);
}

#[test]
fn directories_guard_searching_and_changing() {
    let [root, user, _] = shared(0o755);
    root.directories(&["closed"]).chmod("closed", 0o744).unwrap();
    assert_eq!((user.stat("closed/no"), user.stat("closed/.")), (Err(EACCES), Err(EACCES)));
    assert_eq!((user.ls("closed"), user.chdir("closed")), (". ..".into(), Err(EACCES)));
    assert_eq!([user.mkdir("new"), user.mkdir("closed"), user.rmdir("closed")], [EACCES, EEXIST, EACCES].map(Err));
}

#[test]
fn a_new_file_opens_whatever_its_mode() {
    let [_, user, _] = shared(0o777);
    let file = user.fs.open(user.origin, b"f", O_CREAT | O_RDWR, 0).unwrap().handle;
    assert_eq!((user.write(file, b"x"), user.open("f", O_CREAT | O_RDWR)), (Ok(1), Err(EACCES)));
}

#[test]
fn a_sticky_directory_protects_files_from_strangers() {
    let [_, owner, other] = shared(0o1777);
    owner.put("f", "");
    other.put("g", "");
    owner.symlink("g", "planted");
    assert_eq!([other.unlink("f"), other.rename("f", "h", 0), other.rename("g", "f", 0)], [Err(EPERM); 3]);
    assert_eq!((other.stat("planted"), other.link("f", "h", 0)), (Err(EACCES), Err(EPERM)));
    assert_eq!((owner.stat("planted"), owner.unlink("f")), (owner.stat("g"), Ok(())));
}

#[test]
fn a_set_group_directory_passes_its_group_on() {
    let [root, user, _] = shared(0o2777);
    root.chown(".", 0, 77).unwrap();
    user.mkdir("d").and_then(|()| user.fs.make_node(user.origin, b"f", 0o2755, 0)).unwrap();
    let made = ["d", "f"].map(|path| root.stat(path).map(|file| (file.mode & 0o7777, file.group)));
    assert_eq!(made, [Ok((0o2755, 77)), Ok((0o755, 77))]);
}

#[test]
fn only_the_owner_changes_attributes_and_only_root_gives_files_away() {
    let [root, owner, other] = shared(0o777);
    owner.put("f", "");
    let refused =
        [other.chmod("f", 0), owner.chown("f", 1001, 1000), owner.chown("f", 1000, 77), other.chown("f", 1000, 50)];
    assert_eq!(refused, [Err(EPERM); 4]);
    let touch = |nanoseconds: u32| {
        root.fs.set_times(other.origin, b"f", 0, [Timestamp { seconds: 0, nanoseconds: nanoseconds.into() }; 2])
    };
    assert_eq!((touch(UTIME_NOW), touch(0)), (Err(EACCES), Err(EPERM)));
    assert_eq!(root.fs.make_node(owner.origin, b"null", S_IFCHR, device_number(1, 3)), Err(EPERM));
    assert_eq!(owner.mount("tmpfs", ".", "", 0), Err(EPERM));
}

#[test]
fn set_id_bits_go_with_a_change_of_owner_or_an_unprivileged_write() {
    let [root, user, _] = shared(0o777);
    root.put("f", "");
    let mode_after = |change: &dyn Fn()| {
        root.chmod("f", 0o6777).unwrap();
        change();
        root.stat("f").unwrap().mode & 0o7777
    };
    assert_eq!(mode_after(&|| root.put("f", "x")), 0o6777);
    assert_eq!(mode_after(&|| assert_eq!(user.write(user.open("f", O_WRONLY).unwrap(), b"x"), Ok(1))), 0o777);
    assert_eq!(mode_after(&|| user.truncate("f", 0).unwrap()), 0o777);
    assert_eq!(mode_after(&|| root.chown("f", 5, 5).unwrap()), 0o777);
}

#[test]
fn access_goes_by_the_real_ids_unless_told_otherwise() {
    let [root, ..] = shared(0o755);
    root.put("f", "");
    let access = |mode, flags| root.fs.access(root.as_user(ELEVATED).origin, b"f", mode, flags);
    assert_eq!([access(R_OK, 0), access(W_OK, 0), access(W_OK, AT_EACCESS)], [Ok(()), Err(EACCES), Ok(())]);
    assert_eq!([access(X_OK, AT_EACCESS), access(8, 0)], [Err(EACCES), Err(EINVAL)]);
}
