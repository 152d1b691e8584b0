//! Credentials, and what they permit.

use super::*;
use zerocopy::IntoBytes;

#[test]
fn equal_credentials_have_one_id() {
    let system = System::new();
    assert_eq!(system.log_in(5).credential, system.log_in(5).credential);
    let with = |groups: &[u32]| system.set_groups(INIT, groups.as_bytes().into()).map(|new| new.id);
    assert_eq!((with(&[9, 3]), with(&[]), with(&[KEEP])), (with(&[3, 9]), Ok(ROOT), Err(EINVAL)));
    let mut first = [0u32];
    assert_eq!((system.groups(with(&[9, 3]).unwrap(), first.as_mut_bytes().into()), first), (Ok(2), [3]));
}

#[test]
fn a_set_user_program_can_drop_regain_and_renounce_its_privilege() {
    let system = System::new();
    let process = system.log_in(5).process;
    system.run(process, S_ISUID | 0o755);
    let change = |change, ids| {
        let user = system.set_ids(process, false, change, ids)?.user;
        Result::Ok([user.real, user.effective, user.saved, user.files])
    };
    assert_eq!(change(id_change::REAL_EFFECTIVE, [KEEP, 5, KEEP]), Ok([5, 5, 0, 5]));
    assert_eq!(change(id_change::REAL_EFFECTIVE_SAVED, [6, KEEP, KEEP]), Err(EPERM));
    assert_eq!(change(id_change::FILES, [6, KEEP, KEEP]), Ok([5, 5, 0, 5]));
    assert_eq!(change(id_change::ONE, [0, KEEP, KEEP]), Ok([5, 0, 0, 0]));
    assert_eq!(change(id_change::ONE, [5, KEEP, KEEP]), Ok([5; 4]));
    assert_eq!(change(id_change::ONE, [0, KEEP, KEEP]), Err(EPERM));
}

#[test]
fn a_user_signals_only_its_own_processes_but_continues_its_session() {
    let system = System::new();
    let [sender, own, other] = [5, 5, 6].map(|user| system.log_in(user));
    let kill = |target: i32, signal| {
        system.kill(sender.process, sender.credential, target, SignalInfo { signal, ..SignalInfo::default() })
    };
    let target = other.process.0 as i32;
    assert_eq!([SIGTERM, 65, SIGCONT].map(|signal| kill(target, signal)), [Err(EPERM), Err(EINVAL), Ok(())]);
    assert_eq!([999, -999, i32::MIN].map(|target| kill(target, 0)), [Err(ESRCH); 3]);
    assert_eq!((kill(-1, SIGHUP), kill(0, SIGINT)), (Ok(()), Ok(())));
    let reached = [(other, SIGCONT), (own, SIGHUP), (sender, SIGINT), (own, SIGINT)];
    assert_eq!(system.signals(), reached.map(|(viewer, signal)| (viewer.process, signal)));
}

#[test]
fn limits_are_inherited_and_bound_a_users_tasks() {
    let system = System::new();
    let Viewer { process, credential } = system.log_in(5);
    let set =
        |soft, hard| system.set_limit(credential, process, RLIMIT_NPROC, Limit { soft, hard }).map(|old| old.hard);
    assert_eq!([set(3, 3), set(3, 4), set(3, 2)], [Ok(2048), Err(EPERM), Err(EINVAL)]);
    let (child, thread) = (system.spawn(process, 0).unwrap(), system.spawn(process, CLONE_THREAD).unwrap());
    assert_eq!((system.spawn(child, 0), system.spawn(child, CLONE_THREAD)), (Err(EAGAIN), Err(EAGAIN)));
    system.end_thread(thread, 0).unwrap();
    assert!(system.spawn(child, 0).is_ok());
    assert_eq!(system.limits(credential, INIT), Err(EPERM));
}

#[test]
fn only_root_names_the_host() {
    let (system, mut name) = (System::new(), [0; 6]);
    assert_eq!(system.set_host_name(system.log_in(5).credential, false, b"x"), Err(EPERM));
    assert_eq!(system.set_host_name(ROOT, false, &[b'x'; 65]), Err(EINVAL));
    assert_eq!((system.host_name(false, &mut name), &name), (Ok(6), b"(none)"));
}

#[test]
fn roots_own_program_keeps_the_id_that_services_know_by_heart() {
    let system = System::new();
    assert_eq!(
        (system.credentials(ROOT), system.run(INIT, S_ISUID | 0o755)),
        (Ok(Credentials::ROOT), Credentials::ROOT)
    );
}

#[test]
fn a_set_user_file_of_roots_with_capabilities_gives_only_those() {
    let system = System::new();
    let capabilities = [VFS_CAP_REVISION_2 | VFS_CAP_FLAGS_EFFECTIVE, 1 << CAP_KILL, 0, 1, 0];
    let program = Executable { mode: S_ISUID | 0o755, capabilities, ..Executable::default() };
    let Launch { credentials, secure } =
        system.exec(system.log_in(5).process, program, SpaceId(0), false, b"").unwrap();
    assert_eq!(
        (credentials.user.effective, credentials.capabilities.effective, secure),
        (0, 1 << 32 | 1 << CAP_KILL, 1)
    );
}
