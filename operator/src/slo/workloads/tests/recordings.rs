//! What a real Kueue did, with an operator that runs throughout and with one that restarts at each second.

use std::{collections::BTreeMap, fs, path::Path};

use super::*;

#[path = "../../../../../e2e/src/workloads/expected.rs"]
mod expected;

use expected::Counts;

/// Shorter than some of the recorded waits, and longer than others.
const THRESHOLD_SECONDS: u32 = 10;

struct Line {
    second: i64,
    is_deletion: bool,
    object: Value,
}

fn lines(file: &Path) -> Vec<Line> {
    let line = |text: &str| {
        let event: Value = serde_json::from_str(text).unwrap();
        let second = event["time"].as_str().unwrap().parse::<Timestamp>().unwrap().as_second();
        let object = merged(event["object"].clone(), json!({"metadata": {"namespace": "a"}}));
        Line { second, is_deletion: event["type"] == "DELETED", object }
    };
    fs::read_to_string(file).unwrap().lines().map(line).collect()
}

/// What an operator counts that lives from the start of one second until the start of another.
fn life(lines: &[Line], from: i64, until: i64) -> Counts {
    let mut stored = BTreeMap::new();
    for line in lines.iter().filter(|line| line.second < from) {
        stored.insert(line.object["metadata"]["uid"].to_string(), (!line.is_deletion).then(|| line.object.clone()));
    }
    let objects: Vec<Value> = stored.into_values().flatten().collect();
    let mut story = Story::with_threshold(&format!("{THRESHOLD_SECONDS}s"), from, &objects);
    for line in lines.iter().filter(|line| (from..until).contains(&line.second)) {
        story.until(line.second).send(&line.object, if line.is_deletion { Event::Delete } else { Event::Apply });
    }
    let scrape = story.until(until).scrape();
    let all = [("wait", scrape.waits), ("job", scrape.jobs), ("eviction", scrape.evictions), ("end", scrape.ended)];
    let series = all.into_iter().flat_map(|(name, all)| {
        all.into_iter().map(move |(labels, count)| (format!("{name} {}", labels.last().unwrap().1), count))
    });
    series.filter(|(_, count)| *count > 0).collect()
}

#[test]
#[ignore = "needs recordings in ../kueue, from the folder that ASSAY_TOOL_OUTPUT names"]
fn each_recording_gives_its_answer_and_no_restart_adds_to_it() {
    let folder = Path::new(&std::env::var_os("ASSAY_TOOL_OUTPUT").unwrap()).join("../kueue");
    let scenarios = expected::expected(&folder, THRESHOLD_SECONDS).unwrap();
    assert!(!scenarios.is_empty());
    for (scenario, expected) in scenarios {
        let lines = lines(&folder.join(format!("{scenario}.jsonl")));
        let first = lines[0].second;
        let last = lines[lines.len() - 1].second + 30;
        let whole = life(&lines, first, last);
        assert_eq!(whole, expected, "{scenario}");
        for restart in first + 1..last - 25 {
            let mut both = life(&lines, first, restart);
            life(&lines, restart, last).into_iter().for_each(|(name, count)| *both.entry(name).or_default() += count);
            let is_within = both.iter().all(|(name, count)| Some(count) <= whole.get(name));
            assert!(is_within, "{scenario}, restarted {} s in: {both:?}, and {whole:?} without", restart - first);
        }
    }
}
