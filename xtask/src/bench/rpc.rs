//! The round trip of an empty call between each pair of isolation classes, as a profile's services time it at boot.

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::Options;
use super::guest::{Guest, Kernel, NANOSECONDS_PER_INSTRUCTION};
use crate::arch::Arch;
use crate::workspace;

const RESULTS: &str = "/proc/tessera/rpc-bench";
/// How many calls each line of the results has timed.
const CALLS: f64 = 1000.0;

/// The cost of a call from one class to another, and of its return.
#[derive(Debug, PartialEq, Serialize)]
pub struct RoundTrip {
    caller: String,
    callee: String,
    instructions: f64,
}

/// Boots the benchmark's profile, and reads its results.
pub fn measure(arch: Arch, options: &Options) -> Result<Vec<RoundTrip>> {
    let profile = options.profile.clone().unwrap_or_else(|| workspace::root().join("bench/rpc.toml"));
    let guest =
        Guest { arch, kernel: Kernel::Tessera, profile: &profile, wall: false, timeout_seconds: options.timeout };
    let mut lines = Vec::new();
    let status = guest.run(&["--", "cat", RESULTS], |line| lines.push(line.to_owned()))?;
    ensure!(status.success() && !lines.is_empty(), "the profile {} gave no {RESULTS}", profile.display());
    lines.iter().map(|line| parse(line).with_context(|| format!("{RESULTS} has no figure in {line:?}"))).collect()
}

fn parse(line: &str) -> Option<RoundTrip> {
    let [caller, callee, nanoseconds] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let nanoseconds = nanoseconds.parse::<u64>().ok().filter(|&nanoseconds| nanoseconds > 0)?;
    let instructions = nanoseconds as f64 / CALLS / NANOSECONDS_PER_INSTRUCTION;
    Some(RoundTrip { caller: caller.to_owned(), callee: callee.to_owned(), instructions })
}

/// The results, one to a line under a heading.
pub fn table(round_trips: &[RoundTrip]) -> String {
    let rows =
        round_trips.iter().map(|trip| format!("{:<8}{:<8}{:>27.0}\n", trip.caller, trip.callee, trip.instructions));
    rows.fold("caller  callee  instructions per round trip\n".to_owned(), |table, row| table + &row)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nanoseconds_for_a_thousand_calls_become_instructions_for_one() {
        let expected = RoundTrip { caller: "ic0".into(), callee: "ic1".into(), instructions: 120.0 };
        assert_eq!(parse("ic0 ic1 960000"), Some(expected));
    }

    #[test]
    fn a_line_with_zero_or_no_figure_is_refused() {
        assert!(["ic0 ic1 0", "ic0 ic1", "ic0 ic1 fast", ""].into_iter().all(|line| parse(line).is_none()));
    }
}
