//! LMBench's results on the two kernels, as tables and as JSON.

use std::fmt;

use serde::Serialize;

use super::suite::Figure;

/// Some rows subtract a baseline and can approach zero, so no row counts for more than this in the mean.
const RATIO_CAP: f64 = 10.0;

/// All the results of one run.
#[derive(Serialize)]
pub struct Report {
    profile: String,
    unit: &'static str,
    /// For each operation.
    latency: Vec<Row>,
    /// For each KiB.
    bandwidth: Vec<Row>,
    /// Of the latency rows' capped ratios, if every one has a ratio.
    geometric_mean: Option<f64>,
}

/// One measurement on both kernels. Less is better.
#[derive(Serialize)]
pub struct Row {
    name: String,
    tessera: Option<f64>,
    linux: Option<f64>,
    /// Linux's figure divided by Tessera's.
    ratio: Option<f64>,
    failures: Vec<String>,
}

impl Row {
    /// A row from the figure of each kernel that was measured.
    pub fn new(name: &str, tessera: Option<Figure>, linux: Option<Figure>) -> Self {
        let mut failures = Vec::new();
        let [tessera, linux] = [("Tessera", tessera), ("Linux", linux)]
            .map(|(kernel, figure)| figure?.map_err(|cause| failures.push(format!("on {kernel}, {cause}"))).ok());
        let ratio = linux.zip(tessera).map(|(linux, tessera)| linux / tessera);
        Self { name: name.to_owned(), tessera, linux, ratio, failures }
    }
}

impl Report {
    /// A report of figures in `unit`.
    pub fn new(profile: String, unit: &'static str, latency: Vec<Row>, bandwidth: Vec<Row>) -> Self {
        let sum: Option<f64> = latency.iter().map(|row| Some(row.ratio?.min(RATIO_CAP).ln())).sum();
        let geometric_mean = sum.filter(|_| !latency.is_empty()).map(|sum| (sum / latency.len() as f64).exp());
        Self { profile, unit, latency, bandwidth, geometric_mean }
    }

    /// Whether any row failed on either kernel.
    pub fn has_failures(&self) -> bool {
        self.latency.iter().chain(&self.bandwidth).any(|row| !row.failures.is_empty())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cell =
            |value: Option<f64>, places: usize| value.map_or("-".to_owned(), |value| format!("{value:.places$}"));
        for (per, rows) in [("operation", &self.latency), ("KiB", &self.bandwidth)] {
            if !rows.is_empty() {
                let title = format!("{} per {per}", self.unit);
                writeln!(out, "\n{title:<28}{:>12}{:>12}{:>15}", "Tessera", "Linux", "Linux/Tessera")?;
            }
            for Row { name, tessera, linux, ratio, failures } in rows {
                writeln!(out, "{name:<28}{:>12}{:>12}{:>15}", cell(*tessera, 0), cell(*linux, 0), cell(*ratio, 2))?;
                failures.iter().try_for_each(|failure| writeln!(out, "  FAILED {failure}"))?;
            }
        }
        if let Some(mean) = self.geometric_mean {
            let (count, profile) = (self.latency.len(), &self.profile);
            writeln!(
                out,
                "\nGeometric mean of {count} latency rows on {profile}, each capped at {RATIO_CAP}: {mean:.2}"
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(tessera: f64, linux: f64) -> Row {
        Row::new("row", Some(Ok(tessera)), Some(Ok(linux)))
    }

    #[test]
    fn the_mean_caps_each_ratio_and_leaves_out_bandwidth() {
        let report =
            Report::new("fast".into(), "instructions", vec![row(1.0, 500.0), row(10.0, 4.0)], vec![row(1.0, 9.0)]);
        assert!((report.geometric_mean.unwrap() - 2.0).abs() < 1e-9);
        assert!(!report.has_failures());
    }

    #[test]
    fn a_failed_row_is_shown_and_leaves_no_mean() {
        let failed = Row::new("open", Some(Err("it printed nothing".into())), Some(Ok(5.0)));
        let report = Report::new("fast".into(), "instructions", vec![row(1.0, 2.0), failed], vec![]);
        assert!(report.has_failures() && report.geometric_mean.is_none());
        assert!(report.to_string().contains("FAILED on Tessera, it printed nothing"));
    }
}
