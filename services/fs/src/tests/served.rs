//! The trees of other services, including ones that answer wrongly.

use super::*;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Mutex;
use tessera_sdk::{Error, testing::peer};

/// Root, with a tree on `/mnt`. Its service has two device files, and is the second that has any.
fn with_tree(tree: FakeGenerated) -> User {
    let (nodes, device) = (&[("a", 0o600), ("b", 0o600)][..], peer(FakeDevice::default()) as &dyn Device);
    let devices = peer(["other", "fake"].map(|service| Provider { service, nodes, peer: device }));
    let trees = peer([Provider { service: "fake", nodes, peer: peer(tree) as &dyn Generated }]);
    let root = boot_with(trees, devices).directories(&["mnt"]);
    root.mount("fake", "mnt", "", 0).unwrap();
    root
}

/// A tree in which every name is this file.
fn only(node: GeneratedNode) -> FakeGenerated {
    FakeGenerated::default().on_look_up(move |_, _, _| Ok(node))
}

fn file() -> GeneratedNode {
    GeneratedNode::file(2, 0o644)
}

#[test]
fn a_tree_with_two_methods_can_be_listed_and_read_but_not_changed() {
    let name = |index: u64| format!("{index:0255}");
    let tree = FakeGenerated::default().on_contents(|_, node, into| copy_out(node.id.to_string().as_bytes(), into));
    let root = with_tree(tree.on_entry(move |_, _, at| match at {
        ..40 => GeneratedEntry::new(name(at).as_bytes(), GeneratedNode::file(at + 2, 0o644), at + 1),
        _ => Err(ENOENT),
    }));
    let (directory, path) = (root.open("mnt", O_RDONLY).unwrap(), format!("mnt/{}", name(39)));
    let batches = core::iter::from_fn(|| root.names(directory, 5000).ok().filter(|names| !names.is_empty()));
    assert!(batches.flatten().skip(2).eq((0..40).map(name)));
    assert_eq!((root.get(&path), root.stat("mnt/none")), ("41".into(), Err(ENOENT)));
    assert_eq!([root.mkdir("mnt/new"), root.unlink(&path), root.rename(&path, "mnt/new", 0)], [Err(EPERM); 3]);
    let opened = root.open(&path, O_WRONLY | O_TRUNC).unwrap();
    assert_eq!((root.write(opened, b"x"), root.truncate(&path, 0)), (Err(EACCES), Err(EOPNOTSUPP)));
    assert_eq!(root.fs.lock_whole(opened, Pid(7), LOCK_EX), Err(ENOLCK));
    assert_eq!(GeneratedEntry::new(&[b'x'; 256], file(), 1), Err(ENAMETOOLONG));
}

#[test]
fn changes_reach_the_tree_once_and_only_if_the_modes_allow_them() {
    let log = peer(Mutex::new(Vec::new()));
    let tree = FakeGenerated::default()
        .on_root(|| Ok(GeneratedNode::directory(GENERATED_ROOT, 0o1777)))
        .on_look_up(|_, _, name| match name {
            b"closed" => Ok(GeneratedNode::directory(2, 0o755)),
            b"mine" => Ok(GeneratedNode { user: 5, ..GeneratedNode::directory(3, 0o755) }),
            _ => Err(ENOENT),
        })
        .on_create_entry(|_, directory, name, new| {
            log.lock().unwrap().push(format!("{}/{} {:o} {}", directory.id, name.escape_ascii(), new.mode, new.user));
            Ok(GeneratedNode { id: 9, ..new })
        })
        .on_remove_entry(|_, directory, name, id| {
            log.lock().unwrap().push(format!("{}/{} is not {id}", directory.id, name.escape_ascii()));
            Ok(())
        });
    let root = with_tree(tree);
    let user = root.as_user(5);
    assert_eq!([user.mkdir("mnt/closed/a"), user.rmdir("mnt/closed/mine")], [Err(EACCES); 2]);
    assert_eq!([user.rmdir("mnt/closed"), user.unlink("mnt/mine")], [Err(EPERM), Err(EISDIR)]);
    assert_eq!(root.fs.make_node(root.origin, b"mnt/null", S_IFCHR, device_number(1, 3)), Err(EPERM));
    assert_eq!([user.mkdir("mnt/mine/a"), user.rmdir("mnt/mine")], [Ok(()); 2]);
    user.close(user.fs.open(user.origin, b"mnt/b", O_CREAT | O_WRONLY, 0o4666).unwrap().handle);
    assert_eq!(*log.lock().unwrap(), ["3/a 40755 5", "1/mine is not 3", "1/b 100644 5"]);
    assert_eq!(root.fs.unmount(root.origin, b"mnt", 0), Ok(()));
}

#[test]
fn a_file_that_someone_else_makes_first_is_checked_like_any_other() {
    let lookups = AtomicU64::new(0);
    let tree = FakeGenerated::default()
        .on_root(|| Ok(GeneratedNode::directory(GENERATED_ROOT, 0o777)))
        .on_look_up(move |_, _, _| if lookups.fetch_add(1, Relaxed) & 1 == 0 { Err(ENOENT) } else { Ok(file()) })
        .on_create_entry(|_, _, _, _| Err(EEXIST));
    let user = with_tree(tree).as_user(5);
    let outcomes = [O_RDONLY, O_WRONLY, O_EXCL].map(|flags| user.open("mnt/a", O_CREAT | flags).map(drop));
    assert_eq!(outcomes, [Ok(()), Err(EACCES), Err(EEXIST)]);
}

#[test]
fn a_device_can_only_be_one_of_the_services_own() {
    let open = |node| {
        let root = with_tree(only(GeneratedNode::device(2, 0o666, node)));
        root.fs.open(root.origin, b"mnt/a", O_RDONLY, 0).map(|opened| opened.device)
    };
    assert_eq!([open(1), open(2)], [Ok(service_device(1, 1)), Err(EIO)]);
}

#[test]
fn a_file_that_cannot_be_is_an_error_and_set_id_bits_are_dropped() {
    let kinds = [0, S_IFBLK, S_IFIFO, S_IFSOCK].map(|mode| GeneratedNode { mode, ..file() });
    let direct = GeneratedNode { direct: 1, ..GeneratedNode::link(2) };
    let others = [direct, GeneratedNode { id: 0, ..file() }, GeneratedNode { size: u64::MAX, ..file() }];
    for node in kinds.into_iter().chain(others) {
        assert_eq!(with_tree(only(node)).stat("mnt/a"), Err(EIO), "{node:?}");
    }
    let root = with_tree(only(GeneratedNode::file(2, 0xffff_0000 | 0o6755)));
    assert_eq!(root.stat("mnt/a").unwrap().mode, S_IFREG | 0o755);
    assert_eq!(root.fs.open_executable(root.origin, b"mnt/a", 0), Err(EACCES));
    // The shim takes the inode numbers under this magic number for processes.
    assert_ne!(root.volume("mnt").magic, PROC_SUPER_MAGIC.into());

    let tree = FakeGenerated::default().on_look_up(|_, _, _| Err(ENOENT));
    let root = with_tree(tree.on_create_entry(|_, _, _, _| Ok(GeneratedNode::device(2, 0, 0))));
    assert_eq!(root.open("mnt/a", O_CREAT), Err(EIO));
}

#[test]
fn a_wrong_name_position_or_length_is_an_error() {
    let list = |tree| {
        let root = with_tree(tree);
        root.names(root.open("mnt", O_RDONLY).unwrap(), 4096)
    };
    for (name, next) in [("", 1), ("..", 1), ("a/b", 1), ("a\0", 1), ("a", 0), ("a", u64::MAX)] {
        let entry = GeneratedEntry::new(name.as_bytes(), file(), next);
        let tree = FakeGenerated::default().on_entry(move |_, _, at| if at == 0 { entry } else { Err(ENOENT) });
        assert_eq!(list(tree), Err(EIO), "{name} {next}");
    }
    for length in [1, usize::MAX] {
        assert_eq!(list(FakeGenerated::default().on_entries(move |_, _, _, _| Ok(length))), Err(EIO));
    }

    let root = with_tree(only(file()).on_contents(|_, _, into| Ok(into.len() + 1)).on_write(|_, _, _, _| Ok(2)));
    let opened = root.open("mnt/a", O_RDWR).unwrap();
    assert_eq!((root.read(opened, 1), root.write(opened, b"x")), (Err(EFBIG), Err(EIO)));
    let tree = only(file()).on_open(|_, node, _| Ok(OpenGenerated { node: node.id, unbuffered: 1 }));
    let root = with_tree(tree.on_read(|_, _, _, _| Ok(2)));
    let opened = root.open("mnt/a", O_RDONLY).unwrap();
    assert_eq!([root.read(opened, 2), root.read(opened, 1)], [Ok(vec![0; 2]), Err(EIO)]);
    let root = with_tree(only(GeneratedNode::link(2)).on_contents(|_, _, into| copy_out(b"/\0", into)));
    assert_eq!(root.stat("mnt/a"), Err(EIO));
}

#[test]
fn an_error_that_would_steer_this_service_or_the_shim_becomes_eio() {
    for error in [crate::inquiry::ASK, Error::RETRY, Error::DEAD, Error::new(512), EPIPE] {
        let root = with_tree(FakeGenerated::default().on_look_up(move |_, _, _| Err(error)));
        assert_eq!((root.stat("mnt/a"), root.fs.unmount(root.origin, b"mnt", 0)), (Err(EIO), Ok(())));
    }
}

#[test]
fn a_file_keeps_the_life_in_which_it_was_found() {
    let life = peer(AtomicU64::new(1));
    let tree = FakeGenerated::default()
        .on_life(|| Ok(life.load(Relaxed)))
        .on_look_up(|_, _, name| Ok(if name == b"dir" { GeneratedNode::directory(3, 0o755) } else { file() }))
        .on_contents(|_, node, into| copy_out(node.life.to_string().as_bytes(), into));
    let root = with_tree(tree);
    let [opened, directory] = ["mnt/a", "mnt/dir"].map(|path| root.open(path, O_RDONLY).unwrap());
    life.store(2, Relaxed);
    assert_eq!(root.read(opened, 9).unwrap(), b"1");
    assert_eq!([root.at(directory).get("a"), root.get("mnt/dir/a")], ["1", "2"]);
}
