//! Each suite's way of saying how its cases went.

use std::collections::HashMap;

use super::Verdict::{self, Fail, Pass, Skip};
use super::transcript::Transcript;
use super::{Case, is_in};

/// Gives the cases of a job, from its name and its transcript.
pub type Format = fn(&str, &Transcript) -> Vec<Case>;

/// The cases of one job, as they are found.
struct Reader<'a> {
    job: &'a str,
    cases: Vec<Case>,
    uses: HashMap<String, usize>,
    /// What was printed since the last case.
    output: String,
}

impl<'a> Reader<'a> {
    /// Asks `case_at` of each line whether it ends a case, and for that case's name and verdict.
    fn new(job: &'a str, transcript: &Transcript, mut case_at: impl FnMut(&str) -> Option<(String, Verdict)>) -> Self {
        let mut reader = Self { job, cases: Vec::new(), uses: HashMap::new(), output: String::new() };
        for line in transcript.output.lines().filter(|line| !line.is_empty()) {
            reader.output.extend([line, "\n"]);
            if let Some((name, verdict)) = case_at(line) {
                reader.add(Some(&name), verdict);
            }
        }
        reader.output.extend([&transcript.last_line, "\n"]);
        reader
    }

    fn add(&mut self, name: Option<&str>, verdict: Verdict) {
        let mut name = name.map_or(self.job.to_owned(), |name| format!("{}/{name}", self.job));
        let uses = self.uses.entry(name.clone()).and_modify(|uses| *uses += 1).or_insert(1);
        if *uses > 1 {
            name = format!("{name}#{uses}");
        }
        self.cases.push(Case { name, verdict, output: std::mem::take(&mut self.output) });
    }

    /// The job is a case itself if it had no others, or went wrong in a way that none of them accounts for.
    fn finish(mut self, verdict: Verdict) -> Vec<Case> {
        let unexplained = verdict == Fail && self.cases.iter().all(|case| case.verdict != Fail);
        if self.cases.is_empty() || unexplained || verdict.is_fatal() {
            self.add(None, verdict);
        }
        self.cases
    }
}

/// The exit status is the verdict: 4 is "unsupported" and 5 "untested".
pub fn posix(job: &str, transcript: &Transcript) -> Vec<Case> {
    Reader::new(job, transcript, |_| None).finish(transcript.ending.verdict(&[4, 5]))
}

/// The exit status, unless a stressor says that it failed or did not run: it may exit with 0 all the same.
pub fn stress_ng(job: &str, transcript: &Transcript) -> Vec<Case> {
    let says = |words| transcript.output.contains(words);
    Reader::new(job, transcript, |_| None).finish(match transcript.ending.verdict(&[3, 4]) {
        Pass if says(": fail: ") || !says("] successful run completed") => Fail,
        Pass if says("skip") => Skip,
        verdict => verdict,
    })
}

/// The Test Anything Protocol. A case goes by its number, since its description may hold what it measured.
///
/// A program that bails out has failed in the case that was next.
pub fn tap(job: &str, transcript: &Transcript) -> Vec<Case> {
    let mut number = 0u32;
    let case_at = |line: &str| {
        if line.starts_with("Bail out!") {
            return Some(((number + 1).to_string(), Fail));
        }
        let (rest, verdict) = line
            .strip_prefix("ok ")
            .map(|rest| (rest, Pass))
            .or(line.strip_prefix("not ok ").map(|rest| (rest, Fail)))?;
        number = rest.split(' ').next()?.parse().ok()?;
        Some((number.to_string(), if rest.contains("# SKIP") || rest.contains("# XFAIL") { Skip } else { verdict }))
    };
    Reader::new(job, transcript, case_at).finish(transcript.ending.verdict(&[4]))
}

/// `PASS: NAME` and the like from a `.tests` file of an applet. Any other test's exit status is its verdict.
pub fn busybox(job: &str, transcript: &Transcript) -> Vec<Case> {
    let has_cases = is_in(job, "applets") && job.ends_with(".tests");
    let case_at = |line: &str| {
        let (word, name) = line.split_once(": ").filter(|_| has_cases)?;
        let (_, verdict) = [("PASS", Pass), ("FAIL", Fail), ("SKIPPED", Skip)].into_iter().find(|it| it.0 == word)?;
        Some((name.replace(|it: char| it == '/' || it.is_whitespace(), "_"), verdict))
    };
    let reader = Reader::new(job, transcript, case_at);
    match transcript.ending.verdict(&[]) {
        Pass if has_cases => reader.finish(Skip),
        verdict => reader.finish(verdict),
    }
}

/// `Running test 'GROUP'` headings, and lines such as `NUMBER NAME ... [OK]`.
pub fn nolibc(job: &str, transcript: &Transcript) -> Vec<Case> {
    let mut group = String::new();
    let case_at = |line: &str| {
        let (name, verdict) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Running", "test", name] => {
                name.trim_matches('\'').clone_into(&mut group);
                return None;
            }
            [_, name, .., "[OK]"] => (name, Pass),
            [_, name, .., "[FAIL]"] => (name, Fail),
            [_, name, .., "[SKIPPED]"] => (name, Skip),
            _ => return None,
        };
        Some((format!("{group}/{name}"), verdict))
    };
    Reader::new(job, transcript, case_at).finish(transcript.ending.verdict(&[]))
}

/// What `guest/suites/cpython.py` prints. A method that the process did not outlive takes the blame for that.
pub fn cpython(job: &str, transcript: &Transcript) -> Vec<Case> {
    let mut running = None;
    let case_at = |line: &str| {
        if let Some(name) = line.strip_prefix("@ ") {
            running = Some(name.to_owned());
        }
        let word = line.strip_prefix("@= ")?;
        Some((running.take()?, [Pass, Skip, Fail].into_iter().find(|verdict| verdict.to_string() == word)?))
    };
    let mut reader = Reader::new(job, transcript, case_at);
    match (running, transcript.ending.verdict(&[])) {
        (None, Pass) => reader.cases,
        (None, verdict) => reader.finish(verdict),
        (Some(name), verdict) => {
            reader.add(Some(&name), if verdict.is_fatal() { verdict } else { Fail });
            reader.cases
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(format: Format, job: &str, text: &str) -> String {
        let cases = format(job, &Transcript::parse(&format!("{text}\n")).unwrap());
        cases.iter().map(|case| format!("{} {}", case.name, case.verdict)).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn each_tap_line_is_a_case_and_a_skip_is_no_pass() {
        let text = "1..3\nok 1 a\n# ok 9\nok 2 b # SKIP why\nnot ok 3 c\nexit 1";
        assert_eq!(read(tap, "t", text), "t/1 pass, t/2 skip, t/3 fail");
        assert_eq!(read(tap, "t", "no lines\nexit 4"), "t skip");
    }

    #[test]
    fn a_job_that_goes_wrong_after_its_cases_is_a_case() {
        assert_eq!(read(tap, "t", "ok 1\nsignal 11"), "t/1 pass, t fail");
        assert_eq!(read(tap, "t", "not ok 1\nhung"), "t/1 fail, t hang");
    }

    #[test]
    fn bailing_out_fails_the_next_case() {
        assert_eq!(read(tap, "t", "1..3\nok 1\nBail out! why\nexit 1"), "t/1 pass, t/2 fail");
    }

    #[test]
    fn busybox_names_are_single_distinct_words() {
        let text = "PASS: a b/c\nFAIL: a b/c\nexit 1";
        assert_eq!(read(busybox, "applets/x.tests", text), "applets/x.tests/a_b_c pass, applets/x.tests/a_b_c#2 fail");
        assert_eq!(read(busybox, "applets/x.tests", "\nexit 0"), "applets/x.tests skip");
        assert_eq!(read(busybox, "ash/x.tests", "FAIL: printed\nexit 0"), "ash/x.tests pass");
    }

    #[test]
    fn a_python_method_that_never_ends_is_blamed() {
        let text = "@ A/one\n@= pass\n@ A/two";
        assert_eq!(read(cpython, "m", &format!("{text}\nhung")), "m/A/one pass, m/A/two hang");
        assert_eq!(read(cpython, "m", &format!("{text}\nexit 0")), "m/A/one pass, m/A/two fail");
        assert_eq!(read(cpython, "m", "ImportError\nexit 1"), "m fail");
    }

    #[test]
    fn a_stressor_passes_only_if_it_ran() {
        let end = "stress-ng: info:  [9] successful run completed\nexit 0";
        assert_eq!(read(stress_ng, "s", end), "s pass");
        assert_eq!(read(stress_ng, "s", &format!("s: not implemented, skipping stressor\n{end}")), "s skip");
        assert_eq!(read(stress_ng, "s", &format!("stress-ng: fail:  [9] s: wrong\n{end}")), "s fail");
        assert_eq!(read(stress_ng, "s", "\nexit 0"), "s fail");
    }
}
