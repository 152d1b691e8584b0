//! Whom to kill when memory has run out.

use super::*;

impl System {
    fn holding(&self, pages: u64, adjustment: i16) -> Pid {
        let pid = self.create(INIT, SIGCHLD.into(), NONE, SpaceId(pages)).unwrap();
        self.state.lock().namespace.process_mut(pid).unwrap().oom_adjustment = [adjustment; 2];
        pid
    }
}

#[test]
fn each_is_killed_once_by_its_adjusted_size_but_for_the_exempt() {
    let system = System::new();
    let [small, large, offered, guarded, _exempt, zombie] =
        [(10, 0), (9000, 0), (10, 100), (60_000, -500), (70_000, -1000), (80_000, 0)]
            .map(|(pages, adjustment)| system.holding(pages, adjustment));
    system.end(zombie, 0);
    system.signals();
    for victim in [offered, large, small, guarded] {
        assert_eq!((system.sacrifice(), system.signals()), (Ok(victim), vec![(victim, SIGKILL)]));
    }
    assert_eq!((system.sacrifice(), system.signals()), (Err(ESRCH), vec![]));
}

#[test]
fn no_one_is_killed_while_a_process_is_giving_its_memory_back() {
    let system = System::new();
    let [large, leaving] = [9000, u64::MAX].map(|pages| system.holding(pages, 0));
    assert_eq!((system.sacrifice(), system.signals()), (Ok(leaving), vec![]));
    assert_eq!(system.sacrifice(), Ok(large));
}

#[test]
fn scores_are_on_the_scale_of_linux() {
    let system = System::new();
    let others = [(0, 0), (65_536, 0), (131_072, 1000), (9, -1000)].map(|(pages, bias)| system.holding(pages, bias));
    assert_eq!(others.map(|pid| system.oom_score(pid).unwrap()), [666, 1000, 2000, 0]);
    assert_eq!(system.oom_score(INIT), Ok(0));
}
