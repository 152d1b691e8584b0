//! Record locks and `flock`.

use super::*;

fn file() -> (User, Handle) {
    let root = boot();
    (root, root.open("f", O_CREAT | O_RDWR).unwrap())
}

fn record(owner: u64, kind: u32, start: i64, length: i64) -> RecordLock {
    RecordLock { owner, start, length, process: Pid(owner as u32), kind: kind as u16, whence: SEEK_SET as u16 }
}

/// The locks that a stranger finds, from the first byte on.
fn held(user: User, file: Handle) -> Vec<RecordLock> {
    let from = |start| user.fs.test_lock(file, record(99, F_WRLCK, start, 0)).ok().filter(|lock| lock.owner != 99);
    core::iter::successors(from(0), |lock| from(lock.start + lock.length).filter(|_| lock.length != 0)).collect()
}

#[test]
fn one_owners_locks_split_and_merge() {
    let (root, file) = file();
    let set = |kind, start, length| root.fs.lock(file, record(1, kind, start, length), false).unwrap();
    set(F_WRLCK, 0, 100);
    set(F_RDLCK, 40, 20);
    set(F_UNLCK, 80, -10);
    let parts = [(F_WRLCK, 0, 40), (F_RDLCK, 40, 20), (F_WRLCK, 60, 10), (F_WRLCK, 80, 20)];
    assert_eq!(held(root, file), parts.map(|(kind, start, length)| record(1, kind, start, length)));
    set(F_WRLCK, 40, 40);
    set(F_WRLCK, 100, 0);
    assert_eq!(held(root, file), [record(1, F_WRLCK, 0, 0)]);
    root.fs.unlock_all(file, 1).unwrap();
    assert_eq!(held(root, file), []);
}

#[test]
fn readers_share_and_writers_exclude() {
    let (root, file) = file();
    let set = |owner, kind, start| root.fs.lock(file, record(owner, kind, start, 10), false);
    assert_eq!([set(1, F_RDLCK, 0), set(2, F_RDLCK, 5), set(3, F_WRLCK, 15)], [Ok(()); 3]);
    assert_eq!([set(1, F_WRLCK, 0), set(1, F_RDLCK, 24), set(1, F_RDLCK, 25)], [Err(EAGAIN), Err(EAGAIN), Ok(())]);
}

#[test]
fn a_range_is_checked_and_may_count_from_the_end() {
    let (root, file) = file();
    root.write(file, &[0; 10]).unwrap();
    let set = |start, length| root.fs.lock(file, record(1, F_WRLCK, start, length), false);
    assert_eq!([set(-1, 1), set(1, -2), set(2, i64::MAX)], [EINVAL, EINVAL, EOVERFLOW].map(Err));
    assert_eq!(root.fs.lock(root.open("f", O_RDONLY).unwrap(), record(1, F_WRLCK, 0, 0), false), Err(EBADF));
    root.fs.lock(file, RecordLock { whence: SEEK_END as u16, ..record(1, F_RDLCK, -3, 2) }, false).unwrap();
    assert_eq!(held(root, file), [record(1, F_RDLCK, 7, 2)]);
}

#[test]
fn of_two_owners_that_wait_for_each_other_exactly_one_is_refused() {
    let (root, first) = file();
    let files = [first, root.open("g", O_CREAT | O_RDWR).unwrap()];
    let take = move |owner: u64, file| root.fs.lock(file, record(owner, F_WRLCK, 0, 0), true);
    take(0, files[0]).and(take(1, files[1])).unwrap();
    let threads = [0, 1].map(|owner| {
        std::thread::spawn(move || {
            let outcome = take(owner, files[1 - owner as usize]);
            files.iter().for_each(|&file| root.fs.unlock_all(file, owner).unwrap());
            outcome
        })
    });
    let outcomes = threads.map(|thread| thread.join().unwrap());
    assert!(outcomes.contains(&Ok(())) && outcomes.contains(&Err(EDEADLK)), "{outcomes:?}");
}

#[test]
fn owners_that_hand_locks_back_and_forth_are_in_no_deadlock() {
    let (root, file) = file();
    let set = move |owner, kind, byte: i64| root.fs.lock(file, record(owner, kind, byte % 3, 1), true).unwrap();
    set(0, F_WRLCK, 0);
    set(1, F_WRLCK, 1);
    let threads = [0, 1].map(|owner| {
        std::thread::spawn(move || {
            for byte in (owner as i64..).take(3000) {
                set(owner, F_WRLCK, byte + 1);
                set(owner, F_UNLCK, byte);
            }
        })
    });
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    assert_eq!(held(root, file), [record(0, F_WRLCK, 0, 1), record(1, F_WRLCK, 1, 1)]);
}

#[test]
fn a_whole_file_lock_goes_with_its_handle() {
    let (root, first) = file();
    let second = root.open("f", O_RDONLY).unwrap();
    let flock = move |handle, operation| root.fs.lock_whole(handle, Pid(7), operation);
    assert_eq!([flock(first, LOCK_SH), flock(second, LOCK_SH), flock(second, 0)], [Ok(()), Ok(()), Err(EINVAL)]);
    assert_eq!([flock(second, LOCK_EX | LOCK_NB), flock(first, LOCK_EX | LOCK_NB)], [Err(EAGAIN), Ok(())]);
    let waiter = std::thread::spawn(move || flock(second, LOCK_EX));
    root.close(first);
    assert_eq!(waiter.join().unwrap(), Ok(()));
}
