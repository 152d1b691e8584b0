//! Parents and children, groups and sessions.

use super::*;
use core::sync::atomic::Ordering::Relaxed;

/// The count of changes among children, the parent, the group and the session.
fn identity(system: &System, pid: Pid) -> [u32; 4] {
    let state = system.state.lock();
    let slot = state.identities.get(pid.0).unwrap();
    [slot.children.load(Relaxed) >> 16, slot.parent.load(Relaxed), slot.group.load(Relaxed), slot.session.load(Relaxed)]
}

#[test]
fn a_child_is_announced_reaped_once_and_forgotten() {
    let system = System::new();
    let child = system.fork(INIT);
    assert_eq!((identity(&system, child), system.reap(INIT, -1, WEXITED)), ([0, 1, 1, 1], Ok((NONE, 0))));
    system.end(child, 7 << 8);
    let signal = SignalInfo { signal: SIGCHLD, code: CLD_EXITED as i32, process: child, user: 0, value: 7 };
    assert_eq!((system.peers.signals.lock().clone(), identity(&system, INIT)[0]), (vec![(INIT, signal)], 1));
    assert_eq!(system.reap(INIT, -1, WSTOPPED), Err(ECHILD));
    for options in [WEXITED | WNOWAIT, WEXITED] {
        assert_eq!(system.reap(INIT, child.0 as i32, options), Ok((child, 7 << 8)));
    }
    assert_eq!((identity(&system, child), system.reap(INIT, -1, WEXITED)), ([0; 4], Err(ECHILD)));
    assert_eq!((system.children_usage(INIT).unwrap().user_time, system.population()), (5, 1));
}

#[test]
fn a_wait_selects_by_group_and_by_exit_signal() {
    let system = System::new();
    let (job, clone) = (system.start_job(INIT), system.spawn(INIT, 0).unwrap());
    system.end(clone, 0);
    system.end(job, SIGKILL);
    assert_eq!((system.reap(INIT, 0, WEXITED), system.reap(INIT, -1, 0)), (Err(ECHILD), Err(EINVAL)));
    assert_eq!(system.reap(INIT, -(job.0 as i32), WEXITED | __WALL), Ok((job, SIGKILL)));
    assert_eq!(system.reap(INIT, 0, WEXITED | __WCLONE), Ok((clone, 0)));
    assert_eq!(system.signals(), [(INIT, SIGCHLD)]);
}

#[test]
fn stops_and_continuations_are_each_reported_once() {
    let system = System::new();
    let child = system.fork(INIT);
    for (signal, option, status) in [(SIGTSTP, WSTOPPED, SIGTSTP << 8 | 0x7f), (0, WCONTINUED, 0xffff)] {
        system.stop(child, signal).unwrap();
        let found = [WEXITED, option, option].map(|options| system.reap(INIT, -1, options).unwrap());
        assert_eq!(found, [(NONE, 0), (child, status), (NONE, 0)]);
    }
}

#[test]
fn no_zombie_is_left_by_an_ignored_or_abandoned_child() {
    let system = System::new();
    system.exit(system.fork(INIT), 0, true, Usage::default()).unwrap();
    system.abandon(system.fork(INIT)).unwrap();
    assert_eq!((system.reap(INIT, -1, WEXITED), identity(&system, INIT)[0]), (Err(ECHILD), 2));
}

#[test]
fn the_first_process_adopts_orphans_and_zombies() {
    let system = System::new();
    let parent = system.fork(INIT);
    let (living, dead) = (system.fork(parent), system.fork(parent));
    let sibling = system.spawn(living, CLONE_PARENT).unwrap();
    assert_eq!(identity(&system, sibling)[1], parent.0);
    system.end(dead, 0);
    system.end(parent, 0);
    assert_eq!([(); 3].map(|()| system.reap(INIT, -1, WEXITED).unwrap().0), [dead, parent, NONE]);
    assert_eq!([living, sibling].map(|pid| identity(&system, pid)[1]), [1, 1]);
}

#[test]
fn numbers_wrap_around_those_of_threads_and_of_groups_without_a_leader() {
    let system = System::new();
    system.state.lock().most_tasks = PID_LIMIT;
    while system.spawn(INIT, CLONE_THREAD).unwrap().0 < 300 {}
    let (leader, member) = (system.start_job(INIT), system.fork(INIT));
    system.set_group(INIT, member, leader).unwrap();
    system.end(leader, 0);
    system.reap(INIT, -1, WEXITED).unwrap();
    while system.spawn(INIT, CLONE_THREAD) != Err(EAGAIN) {}
    assert_eq!(system.population(), PID_LIMIT - 2);
    system.end_thread(Pid(999), 0).unwrap();
    assert_eq!((system.fork(INIT), system.end_thread(Pid(PID_LIMIT - 1), 0)), (Pid(999), Ok(())));
}

#[test]
fn a_program_is_closed_with_its_last_process_or_when_exec_fails() {
    let system = System::new();
    let parent = system.log_in(0).process;
    let child = system.fork(parent);
    system.end(parent, 0);
    assert_eq!(
        system.exec(parent, Executable { handle: Handle(99), ..Default::default() }, SpaceId(0), false, b""),
        Err(ESRCH)
    );
    system.end(child, 0);
    assert_eq!(*system.peers.closed.lock(), [Handle(99), Handle(parent.0)]);
}

#[test]
fn sessions_bound_groups() {
    let system = System::new();
    let leader = system.leader();
    let (job, child) = (system.start_job(leader), system.fork(leader));
    assert_eq!([leader, job, INIT].map(|pid| system.create_session(pid)), [Err(EPERM), Err(EPERM), Ok(INIT)]);
    assert_eq!((system.set_group(leader, NONE, job), system.set_group(child, NONE, INIT)), (Err(EPERM), Err(EPERM)));
    assert_eq!((system.set_group(job, child, job), system.set_group(leader, child, job)), (Err(ESRCH), Ok(())));
    system.run(child, 0o755);
    assert_eq!(system.set_group(leader, child, NONE), Err(EACCES));
    assert_eq!(identity(&system, child)[2..], [job.0, leader.0]);
}

#[test]
fn a_stopped_group_is_hung_up_when_it_is_orphaned() {
    let system = System::new();
    let leader = system.leader();
    let (stopped, running) = (system.start_job(leader), system.start_job(leader));
    system.stop(stopped, SIGSTOP).unwrap();
    assert_eq!((system.job(running).unwrap().orphaned, system.signals()), (0, vec![(leader, SIGCHLD)]));
    system.end(leader, 0);
    assert_eq!(system.signals(), [(stopped, SIGHUP), (stopped, SIGCONT), (INIT, SIGCHLD)]);
    assert_eq!(system.job(running).unwrap().orphaned, 1);
}

#[test]
fn a_terminal_is_inherited_and_ends_with_the_leader() {
    let system = System::new();
    let leader = system.leader();
    let early = system.fork(leader);
    system.set_terminal(leader, 77, leader).unwrap();
    let (late, leaver) = (system.fork(leader), system.fork(leader));
    system.leave_terminal(leaver).unwrap();
    assert_eq!([leader, early, late, leaver].map(|pid| system.job(pid).unwrap().terminal), [77, 0, 77, 0]);
    system.end(leader, 0);
    assert_eq!((system.peers.ended.lock().clone(), system.job(late).unwrap().terminal), (vec![77], 0));
    assert_eq!(system.set_terminal(leader, 77, leader), Err(ESRCH));
}

#[test]
fn after_a_hang_up_the_foreground_group_is_told_when_the_leader_exits() {
    let system = System::new();
    let leader = system.leader();
    let job = system.start_job(leader);
    system.set_terminal(leader, 0, job).unwrap();
    system.end(leader, 0);
    assert_eq!(system.signals(), [(job, SIGHUP), (job, SIGCONT), (INIT, SIGCHLD)]);
}

#[test]
fn a_thread_that_takes_the_first_ones_place_brings_its_user_and_its_children() {
    let system = System::new();
    let process = system.fork(INIT);
    let thread = system.spawn(process, CLONE_THREAD).unwrap();
    let (user, child) = (system.set_ids(thread, false, id_change::ONE, [5; 3]).unwrap().id, system.fork(thread));
    let count = |id| system.state.lock().credentials.task_count(id).unwrap();
    system.end_thread(process, 0).unwrap();
    assert_eq!((system.run(thread, 0o755).id, count(ROOT), count(user)), (user, 1, 2));
    assert_eq!(system.credentials_of(thread), Err(ESRCH));
    system.end(child, 0);
    assert_eq!(system.reap(process, -1, WEXITED | __WNOTHREAD), Ok((child, 0)));
}

#[test]
fn a_watch_shows_the_end_and_never_names_a_later_process() {
    let system = System::new();
    let child = system.fork(INIT);
    let (closed, watch) = (system.watch(child, false).unwrap(), system.watch(child, false).unwrap());
    system.close(closed).unwrap();
    let other = system.watch(INIT, false).unwrap();
    system.end(child, 0);
    assert_eq!(system.wait(INIT, P_PIDFD, watch.0, WEXITED).map(|event| event.process), Ok(child));
    assert_eq!(system.create(INIT, 0, child, SpaceId(0)), Ok(child));
    assert_eq!((other, system.watched(other), system.watched(watch)), (closed, Ok(INIT), Err(ESRCH)));
    assert_eq!((system.close(watch), system.close(watch)), (Ok(()), Err(EBADF)));
}
