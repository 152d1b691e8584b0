//! Mounting and unmounting.

use super::*;

fn unmount(user: User, path: &str, flags: u32) -> Result<()> {
    user.fs.unmount(user.origin, path.as_bytes(), flags)
}

fn table(user: User) -> String {
    let mut text = [0; 1024];
    let length = user.fs.mount_table(text.as_mut_slice().into()).unwrap();
    String::from_utf8(text[..length].to_vec()).unwrap()
}

#[test]
fn mounts_stack_and_hide_what_is_under_them() {
    let root = boot().directories(&["m", "m/under"]);
    root.mount("tmpfs", "m", "mode=700", 0).unwrap();
    root.directories(&["m/first", "m/first/deep"]).mount("tmpfs", "m", "", 0).unwrap();
    assert_eq!((root.ls("m"), root.stat("m/.."), root.rmdir("m")), (". ..".into(), root.stat("/"), Err(EBUSY)));
    unmount(root, "m", 0).unwrap();
    assert_eq!((root.ls("m"), root.stat("m").unwrap().mode), (". .. first".into(), S_IFDIR | 0o700));
    unmount(root, "m", 0).unwrap();
    assert_eq!((root.ls("m"), unmount(root, "m", 0)), (". .. under".into(), Err(EINVAL)));
}

#[test]
fn a_busy_mount_can_only_be_detached_and_lasts_for_its_users() {
    let root = boot().directories(&["m"]);
    root.mount("tmpfs", "m", "", 0).unwrap();
    root.directories(&["m/inner"]).mount("tmpfs", "m/inner", "", 0).unwrap();
    root.put("m/inner/f", "still here");
    let file = root.open("m/inner/f", O_RDONLY).unwrap();
    assert_eq!((unmount(root, "m", 0), unmount(root, "m/inner", 0)), (Err(EBUSY), Err(EBUSY)));
    unmount(root, "m", MNT_DETACH).unwrap();
    assert_eq!((table(root).lines().count(), root.read(file, 99).unwrap()), (1, b"still here".into()));
    root.close(file);
    assert_eq!(root.rmdir("m"), Ok(()));
}

#[test]
fn the_flags_of_a_mount_are_enforced() {
    let root = boot().directories(&["m"]);
    root.mount("tmpfs", "m", "", MS_NOSUID | MS_NODEV).unwrap();
    root.fs.make_node(root.origin, b"m/null", S_IFCHR | 0o666, device_number(1, 3)).unwrap();
    root.fs.make_node(root.origin, b"m/program", 0o4755, 0).unwrap();
    let run = || root.fs.open_executable(root.origin, b"m/program", 0).map(|program| program.mode);
    assert_eq!((root.open("m/null", O_RDONLY), run()), (Err(EACCES), Ok(S_IFREG | 0o755)));

    let remount = || root.mount("", "m", "", MS_REMOUNT | MS_RDONLY | MS_NOEXEC);
    let writer = root.open("m/f", O_CREAT | O_RDWR).unwrap();
    assert_eq!(remount(), Err(EBUSY));
    root.close(writer);
    remount().unwrap();
    let changes = [root.mkdir("m/d"), root.unlink("m/f"), root.chmod("m/f", 0), root.open("m/f", O_RDWR).map(drop)];
    assert_eq!((changes, run()), ([Err(EROFS); 4], Err(EACCES)));
    assert_eq!(root.fs.acquire(root.open("m/f", O_RDONLY).unwrap(), true).unwrap().allowed, PROT_READ.into());
    assert!(root.open("m/null", O_WRONLY).is_ok());
}

#[test]
fn a_bad_request_mounts_nothing() {
    let root = boot();
    for (kind, path, options, flags, error) in [
        ("nfs", "/dev", "", 0, ENODEV),
        ("tmpfs", "/dev", "", MS_BIND, EINVAL),
        ("tmpfs", "/dev", "size=lots", 0, EINVAL),
        ("proc", "/dev", "hidepid=2", 0, EINVAL),
        ("tmpfs", "/dev/console", "", 0, ENOTDIR),
    ] {
        assert_eq!(root.mount(kind, path, options, flags), Err(error), "{kind} {options}");
    }
    assert_eq!(table(root), "rootfs / tmpfs rw,relatime,size=8192k,nr_inodes=4096,mode=755 0 0\n");
}

#[test]
fn the_system_fills_dev_and_sys() {
    let root = boot().directories(&["my sys"]);
    root.mount("devtmpfs", "/dev", "", 0).and_then(|()| root.mount("devpts", "/dev/pts", "", 0)).unwrap();
    root.mount("sysfs", "my sys", "", MS_NOEXEC).unwrap();
    assert_eq!(root.ls("/dev"), ". .. console full null ptmx pts random shm tty urandom zero");
    assert_eq!(root.get("my sys/devices/system/cpu/online"), "0-3\n");
    assert_eq!(
        (root.mkdir("my sys/new"), root.truncate("my sys/devices/system/cpu/online", 0)),
        (Err(EPERM), Err(EACCES))
    );
    assert!(table(root).ends_with("sysfs /my\\040sys sysfs rw,noexec,relatime 0 0\n"));

    root.fs.add_pseudo_terminal(12, CredentialId(1000)).unwrap();
    let opened = root.fs.open(root.as_user(1000).origin, b"/dev/pts/12", O_RDWR, 0).unwrap();
    assert_eq!(opened.device, device_number(PSEUDO_TERMINAL_MAJOR, 12));
    root.fs.remove_pseudo_terminal(12).unwrap();
    assert_eq!(root.ls("/dev/pts"), ". .. ptmx");
}
