//! Which of a schedule's finished runs can go.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use assay_crds::{benchmark_schedule::BenchmarkScheduleSpec, criteria::Source, outcome::Verdict};
use jiff::Timestamp;

use super::idle::REST;
use crate::{
    cache::{ReportView, RunView},
    runtime::after,
};

/// What may still need a run.
#[derive(Default)]
pub struct Needs {
    /// The baselines and calibrations of the namespace's schedules and unfinished runs.
    pub sources: Vec<Source>,
    /// The reports of the schedule's runs, for the nodes that still exist or have a record.
    pub reports: Vec<Arc<ReportView>>,
    /// The names of the runs that a node's verdict rests on.
    pub cited: HashSet<String>,
    /// The run of an idle node stays while the node rests from it.
    pub now: Option<Timestamp>,
}

pub fn surplus<'a>(spec: &BenchmarkScheduleSpec, own: &'a [Arc<RunView>], needs: &Needs) -> Vec<&'a Arc<RunView>> {
    let mut finished: Vec<&Arc<RunView>> = own.iter().filter(|run| run.end.is_some() && !run.deleting).collect();
    finished.sort_by_key(|run| Reverse((run.end.as_ref().map(|end| end.finished_at.0), run.created_at, &run.name)));
    let calibration = finished.iter().find(|run| run.has_calibration).map(|run| run.name.as_str());
    let by_schedule =
        |source: &Source| matches!(source, Source::Schedule(_)) && own.iter().any(|run| run.is_from(source));
    let baselines =
        if needs.sources.iter().any(by_schedule) { latest_passes(&needs.reports, &finished) } else { HashSet::new() };
    let last_of_idle: HashMap<&String, &String> =
        finished.iter().rev().filter_map(|run| Some((run.idle_node.as_ref()?, &run.name))).collect();
    let last_of_idle: HashSet<&String> = last_of_idle.into_values().collect();
    let is_needed = |run: &RunView| {
        let rests_until =
            run.end.as_ref().filter(|_| run.idle_node.is_some()).map(|end| after(end.finished_at.0, REST));
        calibration == Some(&run.name)
            || (last_of_idle.contains(&run.name) && needs.now.is_some_and(|now| Some(now) < rests_until))
            || baselines.contains(run.name.as_str())
            || needs.cited.contains(&run.name)
            || needs.sources.contains(&Source::Run(run.name.clone()))
    };

    let (passed, failed): (Vec<&Arc<RunView>>, Vec<&Arc<RunView>>) =
        finished.iter().partition(|run| run.end.as_ref().is_some_and(|end| end.verdict == Verdict::Pass));
    let old = passed.into_iter().skip(spec.successful_runs_history_limit.into());
    old.chain(failed.into_iter().skip(spec.failed_runs_history_limit.into())).filter(|run| !is_needed(run)).collect()
}

/// The finished runs that hold some node's latest Pass.
fn latest_passes<'a>(reports: &'a [Arc<ReportView>], finished: &[&Arc<RunView>]) -> HashSet<&'a str> {
    let finished: HashSet<&str> = finished.iter().map(|run| run.name.as_str()).collect();
    let mut passes: Vec<&Arc<ReportView>> =
        reports.iter().filter(|stored| stored.is_baseline() && finished.contains(&*stored.record.run)).collect();
    passes.sort_by_key(|stored| stored.recency());
    let latest: HashMap<&str, &str> =
        passes.into_iter().map(|stored| (&*stored.record.node, &*stored.record.run)).collect();
    latest.into_values().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        schedule::testing::{ended, schedule},
        testing::{at, concluded, report},
    };

    fn pruned(change: impl FnOnce(&mut [RunView], &mut Needs)) -> String {
        let verdicts = ["Pass", "Fail", "Pass", "NoVerdict", "Pass"];
        let mut own: Vec<RunView> =
            (1..).zip(verdicts).map(|(second, verdict)| ended(&format!("r{second}"), verdict, second)).collect();
        own.push(RunView { name: "active".into(), ..RunView::default() });
        let mut needs = Needs::default();
        change(&mut own, &mut needs);
        let spec =
            schedule(json!({"schedule": "@daily", "successfulRunsHistoryLimit": 1, "failedRunsHistoryLimit": 1})).spec;
        let own: Vec<Arc<RunView>> = own.into_iter().map(Arc::new).collect();
        surplus(&spec, &own, &needs).iter().map(|run| run.name.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_limit_keeps_the_newest_of_its_kind() {
        assert_eq!(pruned(|_, _| ()), "r3 r1 r2");
    }

    #[test]
    fn what_is_still_needed_stays() {
        assert_eq!(pruned(|_, needs| needs.sources = vec![Source::Run("r1".into())]), "r3 r2");
        assert_eq!(pruned(|_, needs| needs.cited = ["r2".into()].into()), "r3 r1");
        let resting = |second| {
            pruned(|own, needs| {
                own[..2].iter_mut().for_each(|run| run.idle_node = Some("n".into()));
                needs.now = Some(at(second));
            })
        };
        assert_eq!([resting(3601), resting(3602)], ["r3 r1", "r3 r1 r2"]);
        assert_eq!(pruned(|own, _| (own[0].has_calibration, own[2].has_calibration) = (true, true)), "r1 r2");
    }

    #[test]
    fn each_nodes_last_pass_stays_while_a_baseline_names_the_schedule() {
        let pass = |node: &str, second: i64| {
            let mut record = concluded("Pass", "Passed");
            record["finishedAt"] = json!(at(second));
            let mut stored = report(node, record);
            Arc::make_mut(&mut stored).record.run = format!("r{second}").into();
            stored
        };
        let with = |source: &str| {
            pruned(|_, needs| {
                needs.sources = vec![Source::Schedule(source.into())];
                needs.reports = vec![pass("a", 5), pass("a", 1), pass("b", 1), pass("b", 2)];
            })
        };
        assert_eq!([with("s"), with("other")], ["r3 r1", "r3 r1 r2"]);
    }
}
