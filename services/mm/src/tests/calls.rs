//! The errors and limits of the calls.

use super::*;
use crate::layout::STACK_GUARD;
use crate::settings::MAX_MAPPINGS;
use linux_raw_sys::general::*;
use tessera_api::errno::{EACCES, EAGAIN, EEXIST, EINVAL, ENOMEM, EOPNOTSUPP, EOVERFLOW, EPERM, ESRCH};

const AT: u64 = 0x1000_0000;
const FIXED: u32 = ANONYMOUS | MAP_FIXED;

#[test]
fn a_bad_mapping_gets_linuxs_error_and_holds_nothing() {
    let system = System::new();
    system.map(AT, PAGE, PROT_READ, FIXED).unwrap();
    for (address, length, offset, protection, flags, file, error) in [
        (0, 0, 0, PROT_READ, ANONYMOUS, FILE, EINVAL),
        (0, PAGE, 1, PROT_READ, ANONYMOUS, FILE, EINVAL),
        (0, PAGE, 0, PROT_READ, MAP_ANONYMOUS, FILE, EINVAL),
        (0, PAGE, 0, PROT_READ, MAP_PRIVATE | MAP_GROWSDOWN, FILE, EINVAL),
        (AT + 1, PAGE, 0, PROT_READ, FIXED, FILE, EINVAL),
        (0, u64::MAX, 0, PROT_READ, ANONYMOUS, FILE, ENOMEM),
        (USER_END, PAGE, 0, PROT_READ, FIXED, FILE, ENOMEM),
        (0, 2 * MEMORY, 0, READ_WRITE, MAP_PRIVATE, FILE, ENOMEM),
        (0, 2 * MEMORY, 0, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, FILE, ENOMEM),
        (0, PAGE, 0, PROT_READ, FIXED, FILE, EPERM),
        (AT - PAGE, 2 * PAGE, 0, PROT_READ, MAP_PRIVATE | MAP_FIXED_NOREPLACE, FILE, EEXIST),
        (0, PAGE, 0, PROT_READ, MAP_PRIVATE, Handle::NONE, EBADF),
        (0, PAGE, 1 << 63, PROT_READ, MAP_PRIVATE, FILE, EOVERFLOW),
        (0, PAGE, 0, PROT_READ, MAP_SHARED_VALIDATE | MAP_SYNC, FILE, EOPNOTSUPP),
        (0, PAGE, 0, READ_WRITE, MAP_SHARED, READ_ONLY_FILE, EACCES),
        (0, PAGE, 0, PROT_EXEC, MAP_PRIVATE, READ_ONLY_FILE, EPERM),
    ] {
        let request = MapRequest { address, length, offset, protection, flags };
        assert_eq!(system.request(request, file), Err(error), "{request:x?}");
    }
    assert_eq!(system.mappings().len(), 1);
    system.finish();
}

#[test]
fn reservations_are_free_until_they_are_made_writable() {
    let system = System::new();
    let start = system.map(0, 1 << 45, PROT_NONE, ANONYMOUS).unwrap();
    assert_eq!(system.map(0, 1 << 45, READ_WRITE, ANONYMOUS | MAP_NORESERVE), Ok(start - (1 << 45)));
    assert_eq!(system.space(|space| space.protect(start, 2 * MEMORY, READ_WRITE)), Err(ENOMEM));
    assert_eq!(system.space(|space| space.protect(start, MEMORY, READ_WRITE)), Ok(()));
    assert_eq!(system.space(|space| space.pages.calls.get()), 0);
    assert_eq!(system.map(PAGE, PAGE, PROT_READ, ANONYMOUS), Ok(0x1_0000));
}

#[test]
fn a_shared_mapping_of_a_read_only_file_never_becomes_writable() {
    let system = System::new();
    for (flags, expected) in [(MAP_SHARED, Err(EACCES)), (MAP_PRIVATE, Ok(()))] {
        let request = MapRequest { length: PAGE, protection: PROT_READ, flags, ..MapRequest::default() };
        let start = system.request(request, READ_ONLY_FILE).unwrap();
        assert_eq!(system.space(|space| space.protect(start, PAGE, READ_WRITE)), expected);
    }
}

#[test]
fn the_zero_device_maps_as_fresh_memory() {
    let system = System::new();
    for flags in [MAP_PRIVATE, MAP_SHARED] {
        let request = MapRequest { length: PAGE, protection: READ_WRITE, flags, ..MapRequest::default() };
        system.request(request, ZERO_DEVICE).unwrap();
    }
    assert_eq!(system.mappings().iter().map(Mapping::is_anonymous).collect::<Vec<_>>(), [false, true]);
    assert_eq!(system.files.pins.load(Relaxed), 0);
}

#[test]
fn a_full_space_refuses_to_split_and_changes_nothing() {
    let system = System::new();
    for index in 0..u64::from(MAX_MAPPINGS) {
        system.map(AT + index * 4 * PAGE, 3 * PAGE, READ_WRITE, FIXED).unwrap();
    }
    let before = system.mappings();
    assert_eq!(system.map(0, PAGE, PROT_READ, ANONYMOUS), Err(ENOMEM));
    assert_eq!(system.map(AT + PAGE, PAGE, PROT_READ, FIXED), Err(ENOMEM));
    assert_eq!(system.space(|space| space.unmap(AT + PAGE, PAGE)), Err(ENOMEM));
    assert_eq!(system.space(|space| space.protect(AT, PAGE, PROT_READ)), Err(ENOMEM));
    assert!(system.mappings() == before);
    assert_eq!(system.space(|space| space.protect(AT, 3 * PAGE, PROT_READ)), Ok(()));

    let children: Vec<_> = (0..7).map(|_| system.spaces.fork(system.id).unwrap().id).collect();
    assert_eq!(system.spaces.fork(system.id), Err(ENOMEM));
    children.into_iter().for_each(|child| assert_eq!(system.spaces.destroy(child, || ()), Ok(0)));
    assert_eq!(system.space(|space| space.unmap(AT, 2 * PAGE)), Ok(()));
    system.finish();
}

#[test]
fn a_move_or_fork_that_the_core_cannot_make_changes_nothing() {
    let system = System::new();
    system.map(AT, 3 * PAGE, READ_WRITE, MAP_PRIVATE | MAP_FIXED).unwrap();
    let before = system.mappings();
    system.space(|space| space.pages.is_out_of_memory.set(true));
    assert_eq!(system.space(|space| space.remap(AT, PAGE, 2 * PAGE, MREMAP_MAYMOVE, 0)), Err(Error::NO_MEMORY));
    assert_eq!(system.spaces.fork(system.id), Err(Error::NO_MEMORY));
    assert_eq!(system.mappings(), before);
    system.finish();
}

#[test]
fn a_fork_is_one_call_unless_pages_are_wiped() {
    let mut system = System::new();
    system.map(AT, 2 * PAGE, READ_WRITE, FIXED).unwrap();
    system.space(|space| space.pages.present.replace([AT, AT + PAGE].map(|at| (at, (1, Access::READ))).into()));
    system.spaces.fork(system.id).unwrap();
    assert_eq!(system.space(|space| space.pages.calls.get()), 1);

    system.space(|space| space.advise(AT, PAGE, MADV_WIPEONFORK)).unwrap();
    system.switch_to(system.spaces.fork(system.id).unwrap().id);
    assert_eq!(system.mappings().len(), 2);
    assert_eq!(system.space(|space| space.pages.present.take().into_keys().collect::<Vec<_>>()), [AT + PAGE]);
}

#[test]
fn the_number_of_a_destroyed_space_never_names_the_next_in_its_slot() {
    let system = System::new();
    let first = system.spaces.fork(system.id).unwrap().id;
    assert_eq!(system.spaces.destroy(first, || system.spaces.add_faults(first.0 as u32, 9)), Ok(9));
    let second = system.spaces.fork(system.id).unwrap().id;
    assert_eq!((second.0 as u32, system.spaces.faults(second)), (first.0 as u32, 0));
    assert_eq!(system.spaces.destroy(first, || ()), Err(ESRCH));
}

#[test]
fn the_break_moves_only_where_there_is_room() {
    let system = System::new();
    system.space(|space| space.traits.heap = AT..AT);
    system.map(AT + 4 * PAGE, PAGE, PROT_READ, FIXED).unwrap();
    let set = |address| system.space(|space| space.set_break(address).address);
    assert_eq!([0, AT + 1, AT + 3 * PAGE, AT + 3 * PAGE + 1].map(set), [AT, AT + 1, AT + 3 * PAGE, AT + 3 * PAGE]);
    assert_eq!([u64::MAX, AT + PAGE + 7].map(set), [AT + 3 * PAGE, AT + PAGE + 7]);
    assert_eq!((system.mappings()[0].start, system.mappings()[0].end), (AT, AT + 2 * PAGE));
    system.space(|space| space.unmap(AT + 4 * PAGE, PAGE)).unwrap();
    assert_eq!([AT + 2 * MEMORY, AT].map(set), [AT + PAGE + 7, AT]);
    assert_eq!(system.mappings(), []);
}

#[test]
fn a_stack_grows_to_its_limit_and_keeps_its_distance() {
    let system = System::new();
    let top = system.map(0, PAGE, READ_WRITE, ANONYMOUS | MAP_GROWSDOWN).unwrap() + PAGE;
    let below = system.map(0, PAGE, READ_WRITE, ANONYMOUS).unwrap();
    assert_eq!(below, top - 2 * PAGE - STACK_GUARD);
    let fault = |address| system.space(|space| space.grow_stack(address));
    assert_eq!([top - PAGE - 1, below - 1, top, below].map(|at| fault(at).is_ok()), [false, false, false, true]);
    system.space(|space| space.unmap(below, PAGE)).unwrap();
    assert_eq!([top - STACK_LIMIT - 1, top - STACK_LIMIT].map(fault), [Err(Error::UNMAPPED), Ok(())]);
    assert_eq!(system.mappings()[0].length(), STACK_LIMIT);
}

#[test]
fn advice_and_syncing_depend_on_what_is_mapped() {
    let system = System::new();
    system.map(AT, PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED).unwrap();
    system.map(AT + 2 * PAGE, PAGE, READ_WRITE, MAP_PRIVATE | MAP_FIXED).unwrap();
    let advise = |advice| system.spaces.advise(system.id, AT, PAGE, advice);
    let outcomes = [MADV_WILLNEED, MADV_FREE, MADV_WIPEONFORK, MADV_REMOVE, 77].map(advise);
    assert_eq!(outcomes, [Ok(()), Err(EINVAL), Err(EINVAL), Ok(()), Err(EINVAL)]);
    assert_eq!(*system.files.holes.lock().unwrap(), [(0, PAGE)]);

    let synced = RefCell::new(Vec::new());
    let sync_file = |file| {
        synced.borrow_mut().push(file);
        Ok(())
    };
    let sync = |length, flags| system.spaces.sync(system.id, AT, length, flags, sync_file);
    assert_eq!([sync(1, MS_ASYNC), sync(1, MS_SYNC | MS_ASYNC)], [Ok(()), Err(EINVAL)]);
    assert_eq!((sync(3 * PAGE, MS_SYNC), synced.take()), (Err(ENOMEM), [FILE].into()));
}

#[test]
fn limits_count_what_is_added_and_not_what_is_replaced() {
    let mut system = System::new();
    system.limits = MemoryLimits { address_space: 8 * PAGE, data: 4 * PAGE, locked: 2 * PAGE, may_map_low: 0 };
    let map =
        |page, pages, protection, flags| system.map(AT + page * PAGE, pages * PAGE, protection, FIXED | flags).err();
    assert_eq!(
        [map(0, 5, READ_WRITE, 0), map(0, 4, READ_WRITE, 0), map(0, 4, READ_WRITE, 0)],
        [Some(ENOMEM), None, None]
    );
    assert_eq!([map(4, 3, PROT_READ, MAP_LOCKED), map(4, 2, PROT_READ, MAP_LOCKED)], [Some(EAGAIN), None]);
    assert_eq!([map(6, 3, PROT_NONE, 0), map(5, 3, PROT_NONE, 0)], [Some(ENOMEM), None]);
    assert_eq!(system.space(|space| space.protect(AT + 4 * PAGE, PAGE, READ_WRITE)), Err(ENOMEM));
    let lock = |page, pages| system.space(|space| space.lock(AT + page * PAGE, pages * PAGE, false));
    assert_eq!([lock(0, 2), lock(3, 2)], [Err(ENOMEM), Ok(())]);
    system.switch_to(system.spaces.fork(system.id).unwrap().id);
    assert_eq!((system.mappings().len(), system.space(|space| space.tree.totals().locked)), (3, 0));
    system.finish();
}

#[test]
fn without_overcommit_every_promise_counts() {
    let system = System::new();
    system.spaces.store.settings.overcommit.store(OVERCOMMIT_NEVER.into(), Relaxed);
    system.map(AT, MEMORY / 4, READ_WRITE, FIXED | MAP_NORESERVE).unwrap();
    assert_eq!(system.map(0, MEMORY / 4, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS), Err(ENOMEM));
    assert_eq!(system.spaces.fork(system.id), Err(ENOMEM));
    system.space(|space| space.unmap(AT, MEMORY / 8)).unwrap();
    system.map(0, MEMORY / 4, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS).unwrap();
    system.finish();
}
