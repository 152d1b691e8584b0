//! The measure of a suite: which of the cases that pass on Linux pass on Tessera too.

use std::collections::HashMap;
use std::path::Path;

use super::list::List;
use super::{Case, Verdict, is_in};

/// The share of a whole suite that must pass, in hundredths.
const LEAST_PERCENT: usize = 98;

/// How Tessera did.
#[derive(Default)]
pub struct Judgement<'a> {
    /// The cases that pass on Linux, and those that go wrong on Tessera and that Linux does not have.
    pub required: usize,
    /// How many of them pass.
    pub passed: usize,
    /// How many fail as the list says.
    pub listed: usize,
    /// What fails the run, each with the case whose output explains it.
    pub problems: Vec<(String, Option<&'a Case>)>,
    /// Every case's name, and its verdicts on Linux and on Tessera.
    pub table: Vec<(&'a str, Option<Verdict>, Option<Verdict>)>,
}

/// Compares the same cases on the two kernels. The share, and the list as a whole, are judged only if they are `whole`.
pub fn judge<'a>(linux: &'a [Case], tessera: &'a [Case], list: &List, whole: bool) -> Judgement<'a> {
    let by_name = |cases: &'a [Case]| cases.iter().map(|case| (Path::new(&case.name), case)).collect::<HashMap<_, _>>();
    let (on_linux, on_tessera) = (by_name(linux), by_name(tessera));
    let extra = tessera.iter().filter(|case| !on_linux.contains_key(Path::new(&case.name)));
    let mut judgement = Judgement::default();
    let mut required = Vec::new();

    for name in linux.iter().chain(extra).map(|case| case.name.as_str()) {
        let [expected, got] = [&on_linux, &on_tessera].map(|cases| cases.get(Path::new(name)).map(|it| it.verdict));
        // A case that never ran is explained by its job.
        let witness = Path::new(name).ancestors().find_map(|name| on_tessera.get(name).copied());
        let mut problem = |what: &str| judgement.problems.push((format!("{name} {what}"), witness));
        let is_required = expected == Some(Verdict::Pass) || (expected.is_none() && got == Some(Verdict::Fail));
        let is_listed = list.known_failures().any(|group| is_in(name, group));
        match got {
            Some(Verdict::Stop) => problem("stopped the system"),
            Some(Verdict::Hang) if expected != got => problem("hung"),
            _ if !is_required => {}
            Some(Verdict::Pass) if is_listed => problem("passes now: take it off the list"),
            Some(Verdict::Pass) => {}
            _ if is_listed => judgement.listed += 1,
            Some(Verdict::Skip) => problem("was skipped"),
            Some(_) => problem("failed"),
            None => problem("did not run"),
        }
        if is_required {
            required.push(name);
            judgement.passed += usize::from(got == Some(Verdict::Pass));
        }
        judgement.table.push((name, expected, got));
    }

    judgement.required = required.len();
    if whole {
        for group in list.known_failures().filter(|group| !required.iter().any(|name| is_in(name, group))) {
            judgement.problems.push((format!("{group} is listed, but is no case that passes on Linux"), None));
        }
        if judgement.passed * 100 < judgement.required * LEAST_PERCENT {
            judgement.problems.push((format!("less than {LEAST_PERCENT}% of the cases pass"), None));
        }
    }
    judgement
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    fn problems(linux: &[Verdict], tessera: &[Verdict], failing: &str, whole: bool) -> Vec<String> {
        let text = format!("quick = []\nfewest = {{ quick = 1, full = 1 }}\n[[failing]]\ncause = 'x'\n{failing}");
        let [linux, tessera] = [linux, tessera].map(|verdicts| -> Vec<_> {
            let case = |(index, &verdict)| Case { name: format!("job/{index}"), verdict, output: String::new() };
            verdicts.iter().enumerate().map(case).collect()
        });
        let judgement = judge(&linux, &tessera, &List::parse(&text, "x86_64").unwrap(), whole);
        judgement.problems.into_iter().map(|(problem, _)| problem).collect()
    }

    #[test]
    fn only_a_pass_will_do_where_linux_passes() {
        let found =
            problems(&[Fail, Skip, Pass, Pass, Pass, Pass], &[Fail, Fail, Pass, Skip, Fail], "cases = []", false);
        assert_eq!(found, ["job/3 was skipped", "job/4 failed", "job/5 did not run"]);
        assert_eq!(problems(&[Pass], &[Pass, Fail], "cases = []", false), ["job/1 failed"]);
    }

    #[test]
    fn the_list_excuses_a_failure_but_no_hang_and_no_pass() {
        let found =
            problems(&[Pass, Pass, Pass, Fail, Hang], &[Fail, Hang, Pass, Stop, Hang], "cases = ['job']", false);
        assert_eq!(found, ["job/1 hung", "job/2 passes now: take it off the list", "job/3 stopped the system"]);
    }

    #[test]
    fn an_entry_holds_only_for_its_architecture() {
        assert_eq!(problems(&[Pass], &[Fail], "arch = 'aarch64'\ncases = ['job/0']", false), ["job/0 failed"]);
        assert!(problems(&[Pass], &[Fail], "arch = 'x86_64'\ncases = ['job/0']", false).is_empty());
    }

    #[test]
    fn a_whole_suite_needs_its_share_and_a_list_without_strays() {
        let mut tessera = [Pass; 100];
        tessera[..2].fill(Fail);
        assert!(problems(&[Pass; 100], &tessera, "cases = ['job/0', 'job/1']", true).is_empty());
        let found = problems(&[Pass; 99], &tessera[..99], "cases = ['job/0', 'job/1', 'gone']", true);
        assert_eq!(found, ["gone is listed, but is no case that passes on Linux", "less than 98% of the cases pass"]);
    }
}
