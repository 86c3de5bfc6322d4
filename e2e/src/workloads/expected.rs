//! The table of right answers that comes with Kueue's recordings, as counts.
//!
//! The operator's own tests include this file, so it uses nothing but `std`.

use std::{collections::BTreeMap, io, path::Path};

/// By a short name of the counter and its last label, such as `wait Met`. Those at 0 are left out.
pub type Counts = BTreeMap<String, u64>;

/// By the name of the recording.
pub fn expected(folder: &Path, threshold_seconds: u32) -> io::Result<BTreeMap<String, Counts>> {
    let table = std::fs::read_to_string(folder.join("EXPECTED.tsv"))?;
    let rows: Vec<Vec<&str>> = table.lines().skip(1).map(|row| row.split('\t').collect()).collect();
    let scenarios = rows.chunk_by(|a, b| a[0] == b[0]);
    Ok(scenarios.map(|rows| (rows[0][0].to_owned(), counts(rows, threshold_seconds.into()))).collect())
}

/// From the rows of one scenario.
fn counts(rows: &[Vec<&str>], threshold: f64) -> Counts {
    let mut counts = Counts::new();
    let mut count = |name: String| *counts.entry(name).or_default() += 1;
    for row in rows {
        let [_, _, _, waits, _, unfinished, _, reasons, outcome] = row[..] else { panic!("{row:?}") };
        for wait in waits.split(',').filter_map(|wait| wait.parse::<f64>().ok()) {
            count(format!("wait {}", if wait > threshold { "Missed" } else { "Met" }));
        }
        if unfinished.trim_start_matches('>').parse().is_ok_and(|wait: f64| wait > threshold) {
            count("wait Missed".into());
        }
        let eviction = (reasons != "-").then_some(if reasons == "Preempted" { "Preemption" } else { "Deactivation" });
        eviction.into_iter().for_each(|cause| count(format!("eviction {cause}")));
        let results = [
            ("succeeded", "Complete"),
            ("failed", "Other"),
            ("deactivated", "Deadline"),
            ("lost to preemption", "Preemption"),
        ];
        if let Some((_, result)) = results.iter().find(|(word, _)| *word == outcome) {
            count(format!("job {result}"));
            count(format!("end {}", eviction.unwrap_or("NotEvicted")));
        }
    }
    counts
}
