//! Follows a test's runs through every version, to show that no result is lost, doubled or changed.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use assay_crds::benchmark_report::NodeRecord;
use assay_crds::benchmark_run::{Phase, RunStatus};
use assay_crds::outcome::{Reason, Verdict};
use assay_crds::{BenchmarkReport, BenchmarkRun};
use futures::StreamExt;
use k8s_openapi::api::events::v1::Event;
use kube::api::{ListParams, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::Test;
use crate::objects::merge;
use crate::runs::{finished, in_groups, manifest, no_pod_is_left, of_fabric, short, too_slow};
use crate::wait::INTERVAL;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expected {
    Pass,
    /// By a budget that nothing meets, so that any Pass is a false one.
    Fail,
    /// It has that budget too, but is never judged.
    NoVerdict(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Nodes,
    Groups,
    Fabric,
}

/// Each version that was seen, by UID.
type History<K> = Arc<Mutex<HashMap<String, Vec<K>>>>;

pub struct Ledger<'a> {
    test: &'a Test,
    expected: BTreeMap<String, Expected>,
    /// Runs whose pod the test took away, so that they have to measure again.
    robbed: Vec<String>,
    runs: History<BenchmarkRun>,
    reports: History<BenchmarkReport>,
}

impl<'a> Ledger<'a> {
    pub fn open(test: &'a Test) -> Self {
        let (runs, reports) = (follow(test.api()), follow(test.api()));
        Self { test, expected: BTreeMap::new(), robbed: Vec::new(), runs, reports }
    }

    /// Creates a short run on the test's nodes, with `changes` merged in.
    pub async fn start(&mut self, name: &str, expected: Expected, changes: Value) -> Result<()> {
        self.start_as(Form::Nodes, name, expected, changes).await
    }

    pub async fn start_as(&mut self, form: Form, name: &str, expected: Expected, changes: Value) -> Result<()> {
        let (mut spec, unmet) = match form {
            Form::Nodes => (short(self.test, changes), json!({"budgets": too_slow()})),
            Form::Groups => {
                let budgets = json!([{"benchmark": "across", "metric": "busBandwidth", "min": "1000 GB/s"}]);
                (in_groups(self.test, 2, changes), json!({"budgets": budgets}))
            }
            Form::Fabric => {
                let mut spec = of_fabric(self.test, changes);
                // The pods' network is as fast as the cores that they get.
                merge(&mut spec, json!({"fabric": {"maxDeviation": "95%", "testTimeout": "60s"}}));
                (spec, json!({"fabric": {"minBandwidth": "1000 GB/s"}}))
            }
        };
        if expected != Expected::Pass {
            merge(&mut spec, unmet);
        }
        let run: BenchmarkRun = serde_json::from_str(&manifest(name, spec))?;
        self.test.api().create(&PostParams::default(), &run).await?;
        self.expected.insert(name.to_owned(), expected);
        Ok(())
    }

    pub fn allow_lost_pod(&mut self, run: &str) {
        self.robbed.push(run.to_owned());
    }

    pub async fn unfinished(&self) -> Result<usize> {
        let runs = self.test.api::<BenchmarkRun>().list(&ListParams::default()).await?;
        Ok(runs.iter().filter(|run| run.status.as_ref().is_none_or(|status| status.phase != Phase::Finished)).count())
    }

    /// Waits until every run has finished and every pod has gone, then checks all that happened.
    pub async fn settle(&self) -> Result<()> {
        for name in self.expected.keys() {
            finished(self.test, name).await?;
        }
        no_pod_is_left(self.test).await?;
        let reports = self.test.api::<BenchmarkReport>().list(&ListParams::default()).await?;
        let events = self.test.api::<Event>().list(&ListParams::default()).await?;
        for (name, expected) in &self.expected {
            let status = finished(self.test, name).await?;
            let records: Vec<_> =
                reports.iter().map(|report| &report.spec).filter(|record| record.run == &**name).collect();
            check_run(&status, &records, *expected, self.robbed.contains(name))
                .and_then(|()| check_events(name, &events.items))
                .with_context(|| format!("run {name}: {status:#?}"))?;
        }
        self.test.eventually("the watches to catch up", async || self.has_seen(&reports.items)).await?;
        check_history(&self.runs, keeps_its_verdict)?;
        check_history(&self.reports, keeps_its_past)
    }

    fn has_seen(&self, reports: &[BenchmarkReport]) -> Result<()> {
        let seen = self.reports.lock().unwrap();
        for report in reports {
            let last = seen.get(&report.uid().unwrap_or_default()).and_then(|versions| versions.last());
            ensure!(last.is_some_and(|last| last.spec == report.spec), "{} is behind", report.name_any());
        }
        Ok(())
    }
}

fn follow<K>(api: Api<K>) -> History<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + Send + serde::de::DeserializeOwned + 'static,
{
    let history = History::<K>::default();
    let (versions, writer) = (watcher(api, Default::default()).applied_objects(), Arc::clone(&history));
    tokio::spawn(async move {
        let mut versions = pin!(versions);
        while let Some(version) = versions.next().await {
            match version {
                Ok(object) => writer.lock().unwrap().entry(object.uid().unwrap_or_default()).or_default().push(object),
                // A growing backoff would miss the versions of up to two minutes after an outage.
                Err(_) => tokio::time::sleep(INTERVAL).await,
            }
        }
    });
    history
}

fn check_run(status: &RunStatus, records: &[&NodeRecord], expected: Expected, robbed: bool) -> Result<()> {
    let verdict = match expected {
        Expected::Pass => Verdict::Pass,
        Expected::Fail => Verdict::Fail,
        Expected::NoVerdict(reason) => {
            ensure!(status.reason == Some(reason), "the reason is not {reason}");
            Verdict::NoVerdict
        }
    };
    ensure!(status.verdict == Some(verdict), "the verdict is not {verdict}");
    ensure!(records.len() == status.counts.total as usize && !records.is_empty(), "{} reports", records.len());
    // A fabric that is slow everywhere is no node's fault.
    let of_each = if status.reason == Some(Reason::FabricFault) { Verdict::NoVerdict } else { verdict };
    for record in records {
        ensure!(record.outcome.as_ref().map(|outcome| outcome.verdict) == Some(of_each), "{record:#?}");
        if verdict != Verdict::NoVerdict {
            check_measured_once(record, robbed).with_context(|| format!("{:#?}", record.attempts))?;
        }
    }
    Ok(())
}

fn check_measured_once(record: &NodeRecord, robbed: bool) -> Result<()> {
    let (last, earlier) = record.attempts.split_last().context("no attempt")?;
    let evidence = record.evidence.as_ref().context("no evidence")?;
    ensure!(Some(&evidence.pod_uid) == last.pod_uid.as_ref() && !evidence.steps.is_empty(), "another pod's evidence");
    // An attempt with no pod is a name that an unrecorded pod held too long, and lost no result.
    let with_a_pod = earlier.iter().filter(|attempt| attempt.pod_uid.is_some()).count();
    ensure!(with_a_pod == usize::from(robbed), "{with_a_pod} earlier pods gave no result");
    Ok(())
}

/// A killed operator may lose an event, but must not repeat one.
fn check_events(run: &str, events: &[Event]) -> Result<()> {
    let about_it = |event: &&Event| event.regarding.as_ref().is_some_and(|object| object.name.as_deref() == Some(run));
    for reasons in [&["Started"][..], &["Passed", "Failed", "NoVerdict"]] {
        let told =
            events.iter().filter(about_it).filter(|event| reasons.contains(&event.reason.as_deref().unwrap_or("")));
        ensure!(told.count() <= 1, "more than one event of {reasons:?}");
    }
    Ok(())
}

fn check_history<K: Debug>(history: &History<K>, may_follow: fn(&K, &K) -> bool) -> Result<()> {
    for pair in history.lock().unwrap().values().flat_map(|versions| versions.windows(2)) {
        ensure!(may_follow(&pair[0], &pair[1]), "a result was changed, from and to: {pair:#?}");
    }
    Ok(())
}

fn keeps_its_verdict(old: &BenchmarkRun, new: &BenchmarkRun) -> bool {
    old.status.as_ref().is_none_or(|status| status.phase != Phase::Finished) || old.status == new.status
}

fn keeps_its_past(old: &BenchmarkReport, new: &BenchmarkReport) -> bool {
    let old = &old.spec;
    let new = &new.spec;
    let attempts_kept = old.attempts.iter().enumerate().all(|(index, was)| match new.attempts.get(index) {
        Some(is) => is.pod_uid == was.pod_uid && (was.end.is_none() || is.end == was.end),
        // A pod that gives way to an older run before it has measured costs no attempt.
        None => was.end.is_none() && new.waits.iter().any(|wait| wait.reason == Reason::Queued),
    });
    // A member of a fabric check has this one until all are judged together.
    let is_provisional = old.outcome.as_ref().is_none_or(|outcome| outcome.reason == Reason::NothingJudged);
    attempts_kept && (is_provisional || old.outcome == new.outcome)
}
