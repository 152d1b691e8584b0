//! inotify's limits, and that nothing is left of a watch however it ends.

use super::*;
use core::sync::atomic::Ordering::Relaxed;

impl User {
    fn watcher(self) -> Result<Handle> {
        self.fs.open_watcher(self.origin.credential).map(|opened| opened.handle)
    }

    fn watch(self, watcher: Handle, path: &str, mask: u32) -> Result<u32> {
        self.fs.add_watch(watcher, self.origin, path.as_bytes(), mask)
    }
}

#[test]
fn each_user_has_a_limit_of_instances_and_of_watches() {
    let root = boot().directories(&["a", "b"]);
    root.fs.tunables.watchers.store(2, Relaxed);
    root.fs.tunables.watches.store(1, Relaxed);
    let (user, [first, second]) = (root.as_user(1000), [(); 2].map(|()| root.watcher().unwrap()));
    assert_eq!(root.watcher(), Err(EMFILE));
    assert_eq!([root.watch(first, "a", IN_OPEN), root.watch(second, "b", IN_OPEN)], [Ok(1), Err(ENOSPC)]);
    assert_eq!(user.watch(user.watcher().unwrap(), "b", IN_OPEN), Ok(1));
    root.close(first);
    assert_eq!(root.watch(root.watcher().unwrap(), "b", IN_OPEN), Ok(1));
}

#[test]
fn a_file_system_is_unwatched_again_however_a_watch_ends() {
    let endings: [fn(User, Handle); 4] = [
        |root, watcher| root.close(watcher),
        |root, watcher| root.fs.remove_watch(watcher, 1).unwrap(),
        |root, _| root.chmod("a", 0).unwrap(),
        |root, _| root.rmdir("a").unwrap(),
    ];
    for end in endings {
        let root = boot().directories(&["a"]);
        let (watcher, top) = (root.watcher().unwrap(), root.fs.standard.root.entry);
        let is_watched = || root.fs.tree.lock()[top].inode.may_be_watched();
        root.watch(watcher, "a", IN_ATTRIB | IN_ONESHOT).unwrap();
        assert!(is_watched());
        end(root, watcher);
        assert!(!is_watched() && root.fs.tree.lock().watches.is_empty());
    }
}
