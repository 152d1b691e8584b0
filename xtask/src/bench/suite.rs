//! LMBench's commands, the script that runs them in a guest, and the reading of what they print.

use std::fmt::Write;

use anyhow::{Result, ensure};
use serde::Deserialize;

/// Ends the output of each command, followed by its exit status.
pub const END_MARK: &str = "@status ";

/// A row's figure, or why it has none.
pub type Figure = std::result::Result<f64, String>;

/// The content of `bench/lmbench.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    prepare: String,
    pub benchmarks: Vec<Benchmark>,
}

/// One command, which gives one row or several.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Benchmark {
    pub command: String,
    output: String,
    pub unit: Unit,
}

/// What a command's figures are in.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    Microseconds,
    PerSecond,
    MegabytesPerSecond,
}

impl Unit {
    /// The nanoseconds for one operation, or for one KiB.
    fn nanoseconds(self, figure: f64) -> f64 {
        match self {
            Self::Microseconds => figure * 1e3,
            Self::PerSecond => 1e9 / figure,
            Self::MegabytesPerSecond => 1024.0 * 1e3 / figure,
        }
    }
}

impl Suite {
    /// The commands that give the `wanted` rows, or all of them if none is named.
    pub fn select(wanted: &[String]) -> Result<Self> {
        let mut suite: Self = toml::from_str(include_str!("../../../bench/lmbench.toml"))?;
        let known: Vec<_> = suite.benchmarks.iter().flat_map(Benchmark::rows).collect();
        for row in wanted {
            ensure!(known.contains(&row.as_str()), "there is no row `{row}`; the rows are {}", known.join(", "));
        }
        let is_wanted = |row: &str| wanted.is_empty() || wanted.iter().any(|name| name == row);
        suite.benchmarks.retain(|benchmark| benchmark.rows().any(is_wanted));
        Ok(suite)
    }

    /// The guest's shell script.
    pub fn script(&self) -> String {
        let mut script = format!("set -e\ncd /tmp\n{}set +e\n", self.prepare);
        for Benchmark { command, .. } in &self.benchmarks {
            // The pause lets the last result leave the guest before the next measurement starts.
            writeln!(script, "sleep 0.1; {command} 2>&1; printf '\\n{END_MARK}%d\\n' $?").expect("a string grows");
        }
        script
    }

    /// The nanoseconds of each row, in order, from the lines that the script printed.
    pub fn read(&self, lines: &[String]) -> Vec<Figure> {
        let mut outputs = lines.split_inclusive(|line| line.starts_with(END_MARK));
        let mut figures = Vec::new();
        for benchmark in &self.benchmarks {
            let ended = outputs.next().and_then(<[_]>::split_last);
            let result = match ended.and_then(|(last, output)| Some((last.strip_prefix(END_MARK)?, output.join(" ")))) {
                None => Err("did not finish".to_owned()),
                Some(("0", output)) => benchmark.read(&output).ok_or_else(|| format!("printed {:?}", output.trim())),
                Some((status, output)) => Err(format!("exited with {status} after printing {:?}", output.trim())),
            };
            match result {
                Ok(values) => figures.extend(values.into_iter().map(Ok)),
                Err(cause) => figures.extend(benchmark.rows().map(|_| Err(format!("`{}` {cause}", benchmark.command)))),
            }
        }
        figures
    }
}

impl Benchmark {
    /// The names of the rows that the command gives.
    pub fn rows(&self) -> impl Iterator<Item = &str> {
        self.output.split_whitespace().filter_map(row_name)
    }

    /// The nanoseconds of each row, if the command printed what it should, with every figure above zero.
    fn read(&self, printed: &str) -> Option<Vec<f64>> {
        let mut words = printed.split_whitespace();
        let mut figures = Vec::new();
        for expected in self.output.split_whitespace() {
            let word = words.next()?;
            if row_name(expected).is_some() {
                let figure = word.parse().ok().filter(|figure: &f64| figure.is_finite() && *figure > 0.0)?;
                figures.push(self.unit.nanoseconds(figure));
            } else if expected != "_" && expected != word {
                return None;
            }
        }
        words.next().is_none().then_some(figures)
    }
}

fn row_name(word: &str) -> Option<&str> {
    word.strip_prefix('{')?.strip_suffix('}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(rows: &[&str], output: &str) -> Vec<Figure> {
        let suite = Suite::select(&rows.iter().map(|row| row.to_string()).collect::<Vec<_>>()).unwrap();
        suite.read(&output.lines().map(str::to_owned).collect::<Vec<_>>())
    }

    #[test]
    fn the_suite_has_24_latency_rows() {
        let suite = Suite::select(&[]).unwrap();
        let latencies = suite.benchmarks.iter().filter(|benchmark| benchmark.unit != Unit::MegabytesPerSecond);
        assert_eq!(latencies.flat_map(Benchmark::rows).count(), 24);
    }

    #[test]
    fn every_unit_becomes_nanoseconds() {
        let output = "0k\t5\t1000\t2000\n1k\t5\t1\t1\n4k\t5\t1\t1\n10k\t5\t4000\t5000\n\n@status 0\n\
                      \n\"size=16k ovr=33.87\n8 53.25\n\n@status 0\n\
                      Pipe bandwidth: 512.00 MB/sec\n\n@status 0";
        assert_eq!(read(&["create-0k", "ctx", "bw_pipe"], output), [1e6, 5e5, 2.5e5, 2e5, 53250.0, 2000.0].map(Ok));
    }

    #[test]
    fn an_error_a_zero_a_bad_status_or_no_figure_fails_the_row() {
        for output in [
            "getppid: Function not implemented\nSimple syscall: 1.0 microseconds\n@status 0",
            "Simple syscall: 1.0 microseconds\nKilled\n@status 0",
            "Simple syscall: 0.0000 microseconds\n@status 0",
            "Simple syscall: -1 microseconds\n@status 0",
            "Simple syscall: inf microseconds\n@status 0",
            "Simple syscall: 1.0 microseconds\n@status 1",
            "Simple syscall: 1.0 microseconds",
            "@status 0",
            "",
        ] {
            assert!(matches!(read(&["null"], output)[..], [Err(_)]), "{output}");
        }
    }

    #[test]
    fn a_failed_row_does_not_disturb_the_next() {
        let figures = read(&["null", "read"], "@status 139\nSimple read: 2.5 microseconds\n@status 0");
        assert!(matches!(figures[..], [Err(_), Ok(2500.0)]));
    }

    #[test]
    fn an_unknown_row_is_refused_with_the_known_ones() {
        assert!(Suite::select(&["nul".to_owned()]).err().unwrap().to_string().contains("null, read"));
    }
}
