//! Stories of workloads, told to a tracker whose tenant has a 60-second threshold. Times are seconds.

use kube::runtime::watcher::Event;
use serde_json::{Value, json};

use super::{export::Scrape, *};
use crate::runtime::{read, watch::Change};

const ONE_MISS: [&str; 1] = ["Missed=1"];
const NOTHING: [&str; 0] = [];

struct Story {
    tracker: Tracker,
    slo: TenantSLO,
    verdict: Option<Recorded>,
    now: i64,
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn merged(mut object: Value, patch: Value) -> Value {
    match (&mut object, patch) {
        (Value::Object(fields), Value::Object(patch)) => {
            for (name, value) in patch {
                let old = fields.remove(&name).unwrap_or_default();
                fields.insert(name, merged(old, value));
            }
            object
        }
        (_, patch) => patch,
    }
}

fn object(uid: &str, created: i64, spec: Value) -> Value {
    json!({"metadata": {"uid": uid, "namespace": "a", "creationTimestamp": at(created)}, "spec": spec})
}

fn lone_pod(uid: &str, created: i64) -> Value {
    object(uid, created, json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": "1"}}}]}))
}

fn owned(pod: Value, api_version: &str, kind: &str) -> Value {
    merged(
        pod,
        json!({"metadata": {"ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": "j", "uid": "j"}]}}),
    )
}

/// A pod of the Job `j`, scheduled as soon as it was made.
fn job_pod(uid: &str, created: i64) -> Value {
    scheduled(owned(lone_pod(uid, created), "batch/v1", "Job"), created)
}

fn job(created: i64, spec: Value) -> Value {
    object("j", created, merged(json!({"template": {"spec": lone_pod("", 0)["spec"]}}), spec))
}

fn with(object: Value, condition: &str, reason: &str, second: i64) -> Value {
    let condition = json!({"type": condition, "status": "True", "reason": reason, "lastTransitionTime": at(second)});
    merged(object, json!({"status": {"conditions": [condition]}}))
}

fn scheduled(pod: Value, second: i64) -> Value {
    with(merged(pod, json!({"spec": {"nodeName": "n"}})), "PodScheduled", "", second)
}

fn failed(pod: Value, reason: &str) -> Value {
    merged(
        pod,
        json!({"status": {"phase": "Failed", "containerStatuses": [{"state": {"terminated": {"reason": reason}}}]}}),
    )
}

impl Story {
    /// An operator that starts at `now`, finds these objects, and has been scraped a few times.
    fn starting(now: i64, objects: &[Value]) -> Self {
        let objectives = json!([
            {"name": "queue", "target": 99, "queueTime": {"threshold": "60s"}},
            {"name": "jobs", "target": 99, "jobCompletion": {}},
            {"name": "nodes", "target": 99, "nodeHealth": {"maxAge": "100s"}},
        ]);
        let slo = json!({"metadata": {"namespace": "a"}, "spec": {"objectives": objectives}});
        let mut story =
            Self { tracker: Tracker::default(), slo: serde_json::from_value(slo).unwrap(), verdict: None, now };
        story.until(now).list(objects);
        (0..3).for_each(|_| assert_eq!(story.counted(), NOTHING));
        story
    }

    fn list(&mut self, objects: &[Value]) -> &mut Self {
        self.both(Change::Event(Event::Init), Change::Event(Event::Init));
        objects.iter().for_each(|object| _ = self.see(object.clone()));
        self.both(Change::Event(Event::InitDone), Change::Event(Event::InitDone))
    }

    fn both(&mut self, pod: Change<Pod>, job: Change<Job>) -> &mut Self {
        self.tracker.on_pod(pod, &[]);
        self.tracker.on_job(job, &[], at(self.now));
        self
    }

    fn send(&mut self, object: Value, pod: fn(Pod) -> Event<Pod>, job: fn(Job) -> Event<Job>) -> &mut Self {
        let gpus = ["nvidia.com/gpu".to_owned()];
        let json = object.to_string().into_bytes();
        if object["spec"]["template"].is_object() {
            let object = read::decode(&json, Job::FIELDS, |_| true).unwrap().object;
            self.tracker.on_job(Change::Event(job(object)), &gpus, at(self.now));
        } else {
            let object = read::decode(&json, Pod::FIELDS, |_| true).unwrap().object;
            self.tracker.on_pod(Change::Event(pod(object)), &gpus);
        }
        self
    }

    fn see(&mut self, object: Value) -> &mut Self {
        self.send(object, Event::Apply, Event::Apply)
    }

    fn delete(&mut self, object: Value) -> &mut Self {
        self.send(object, Event::Delete, Event::Delete)
    }

    fn until(&mut self, second: i64) -> &mut Self {
        for now in self.now..=second {
            self.tracker.meters.keep_for([&self.slo].into_iter(), at(now));
            self.tracker.tick(|_| self.verdict, at(now));
        }
        self.now = second;
        self
    }

    fn scrape(&mut self) -> Scrape {
        Scrape::of(&mut self.tracker, at(self.now))
    }

    /// The counters that are not 0, as `result=count`.
    fn counted(&mut self) -> Vec<String> {
        let scrape = self.scrape();
        let moved = scrape.waits.iter().chain(&scrape.jobs).filter(|(_, count)| *count > 0);
        moved.map(|(labels, count)| format!("{}={count}", labels.last().unwrap().1)).collect()
    }
}

#[test]
fn a_wait_is_bad_as_soon_as_it_passes_the_threshold_and_only_once() {
    let mut story = Story::starting(0, &[]);
    assert_eq!(story.see(job(0, json!({"suspend": true}))).until(60).counted(), NOTHING);
    assert_eq!(story.until(65).counted(), ONE_MISS);
    let scrape = story.scrape();
    assert_eq!((scrape.overdue[0].1, scrape.longest_wait[0].1), (1, 65));
    assert_eq!(story.until(500).see(job_pod("p", 500)).until(600).counted(), ONE_MISS);
    assert_eq!(story.scrape().overdue[0].1, 0);
}

#[test]
fn a_wait_is_judged_by_its_own_times_and_not_by_when_the_news_came() {
    for (placed, expected) in [(60, "Met=1"), (61, "Missed=1")] {
        let mut story = Story::starting(0, &[lone_pod("p", 0)]);
        assert_eq!(story.until(62).see(scheduled(lone_pod("p", 0), placed)).until(99).counted(), [expected]);
    }
}

#[test]
fn a_job_waits_for_its_first_full_set() {
    let mut story = Story::starting(0, &[]);
    story.see(job(0, json!({"parallelism": 8, "completions": 2}))).see(failed(job_pod("p", 1), "Error"));
    assert_eq!(story.see(job_pod("replacement", 5)).until(10).counted(), NOTHING);
    assert_eq!(story.see(job_pod("q", 10)).counted(), ["Met=1"]);
}

#[test]
fn a_job_that_succeeds_on_retry_counts_once_as_good_even_if_its_pods_are_seen_first() {
    let mut story = Story::starting(0, &[]);
    story.see(failed(job_pod("p", 1), "OOMKilled")).until(2).see(job(0, json!({}))).until(100).see(job_pod("q", 100));
    let done = with(job(0, json!({})), "Complete", "", 100);
    story.see(done.clone()).until(110).list(std::slice::from_ref(&done)).until(120).delete(done).until(130);
    assert_eq!(story.counted(), ["Met=1", "Complete=1"]);
}

#[test]
fn a_failed_job_has_the_cause_of_its_newest_pod_even_if_both_are_deleted_at_once() {
    let preempted = with(job_pod("p", 1), "DisruptionTarget", "PreemptionByScheduler", 1);
    let torn_down = merged(failed(job_pod("q", 2), "Error"), json!({"metadata": {"deletionTimestamp": at(3)}}));
    for (pods, reason, expected) in [
        (vec![failed(job_pod("p", 1), "OOMKilled"), torn_down], "BackoffLimitExceeded", "OOM=1"),
        (vec![preempted.clone(), failed(job_pod("q", 1), "Error")], "BackoffLimitExceeded", "Preemption=1"),
        (vec![failed(job_pod("q", 2), "Error"), preempted], "BackoffLimitExceeded", "Other=1"),
        (vec![job_pod("p", 1)], "DeadlineExceeded", "Deadline=1"),
    ] {
        let mut story = Story::starting(0, &[job(0, json!({})), job_pod("first", 0)]);
        story.until(5).delete(with(job(0, json!({})), "Failed", reason, 5)).until(6);
        pods.into_iter().for_each(|pod| _ = story.delete(pod));
        assert_eq!(story.until(20).counted(), ["Met=1", expected]);
    }
}

#[test]
fn what_is_withdrawn_in_time_is_neither_good_nor_bad() {
    let mut story = Story::starting(0, &[job(0, json!({})), lone_pod("p", 0), lone_pod("gone in a gap", 0)]);
    story.until(30).delete(job(0, json!({}))).delete(lone_pod("p", 0)).list(&[]);
    assert_eq!(story.until(200).counted(), NOTHING);
    assert_eq!(story.scrape().longest_wait[0].1, 0);
}

#[test]
fn a_restart_repeats_nothing_and_still_counts_a_wait_that_spans_it() {
    let retrying = merged(job(90, json!({})), json!({"status": {"failed": 1}}));
    let done = merged(with(job(0, json!({})), "Complete", "", 99), json!({"metadata": {"uid": "done"}}));
    let old = [lone_pod("overdue", 0), scheduled(lone_pod("placed", 90), 99), retrying, done];
    let mut story = Story::starting(100, &old);
    assert_eq!(story.until(200).counted(), NOTHING);
    assert_eq!(story.scrape().overdue[0].1, 1);
    assert_eq!(Story::starting(100, &[lone_pod("spans", 90)]).until(200).counted(), ONE_MISS);
}

#[test]
fn while_a_watch_is_broken_nothing_is_exported_or_presumed() {
    let mut story = Story::starting(0, &[lone_pod("p", 0)]);
    assert!(story.both(Change::Gap, Change::Gap).until(200).scrape().waits.is_empty());
    assert_eq!(story.list(&[scheduled(lone_pod("p", 0), 30)]).until(210).counted(), ["Met=1"]);
}

#[test]
fn counters_are_scraped_at_zero_before_they_move_and_go_with_their_objective() {
    let mut story = Story::starting(0, &[scheduled(lone_pod("p", 0), 0)]);
    assert_eq!(story.counted(), ["Met=1"]);
    story.slo.spec.objectives.remove(0);
    assert_eq!((story.until(1).scrape().waits.len(), story.scrape().jobs.len()), (0, 5));
}

#[test]
fn only_tenants_gpu_pods_count_and_an_orphan_does_not_wait_again() {
    let no_gpu = merged(
        lone_pod("cpu", 0),
        json!({"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": "0"}}}]}}),
    );
    let agent = owned(lone_pod("agent", 0), "gpuassay.dev/v1alpha1", "BenchmarkRun");
    let mut story = Story::starting(0, &[no_gpu, agent, job(0, json!({})), job_pod("p", 0)]);
    let orphan = merged(scheduled(lone_pod("p", 0), 0), json!({"status": {"phase": "Running"}}));
    assert_eq!(story.delete(job(0, json!({}))).see(orphan).until(100).counted(), ["Met=1"]);
    assert_eq!(story.scrape().gpu_pods[0].1, 1);
}

#[test]
fn gpu_time_is_healthy_on_a_pass_that_was_fresh_at_placement_until_the_node_fails() {
    let four = json!({"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": "4"}}}]}});
    let long_job = merged(scheduled(lone_pod("long", 100), 100), four);
    let mut story = Story::starting(100, &[long_job.clone(), lone_pod("waiting", 100)]);
    story.until(110).verdict = Some(Recorded { passed: true, measured_at: at(0) });
    story.until(1110).see(scheduled(lone_pod("late", 1110), 1110)).until(1120);
    story.see(failed(scheduled(lone_pod("late", 1110), 1110), "Error")).verdict =
        Some(Recorded { passed: false, measured_at: at(1120) });
    story.until(1125).both(Change::Gap, Change::Gap).until(1200).list(&[long_job]);
    let seconds: Vec<String> =
        story.scrape().gpu_seconds.iter().map(|(labels, n)| format!("{}={n}", labels[2].1)).collect();
    assert_eq!(seconds, ["Healthy=4040", "Failed=20", "Stale=10", "Untested=40"]);
}

#[test]
fn after_a_restart_a_suspended_job_waits_only_if_it_has_been_so_from_its_creation() {
    for (suspended, longest, counted) in [(2, 1000, 1), (900, 0, 0)] {
        let job = with(job(0, json!({"suspend": true})), "Suspended", "JobSuspended", suspended);
        let mut story = Story::starting(1000, &[job]);
        assert_eq!(story.scrape().longest_wait[0].1, longest);
        story.see(job_pod("p", 1000));
        let waits = story.tracker.meters.0.get_mut("a").unwrap().waits.values_mut().next().unwrap().scrape();
        assert_eq!(waits.ended.iter().sum::<u64>(), counted);
    }
}

#[test]
fn the_earlier_rules_keep_their_meters_until_an_edit_is_applied() {
    let mut story = Story::starting(0, &[scheduled(lone_pod("p", 0), 0)]);
    let mut thresholds_after = |generation: i64, threshold: &str, observed: i64, ready: &str| {
        let ready = json!({"type": "Ready", "status": ready, "reason": "", "message": "", "lastTransitionTime": at(0)});
        let slo = json!({
            "metadata": {"namespace": "a", "generation": generation},
            "spec": {"objectives": [{"name": "queue", "target": 99, "queueTime": {"threshold": threshold}}]},
            "status": {"observedGeneration": observed, "conditions": [ready]},
        });
        story.slo = serde_json::from_value(slo).unwrap();
        let waits = story.until(1).scrape().waits;
        let met = waits.iter().filter(|(labels, _)| labels[2].1 == "Met");
        met.map(|(labels, count)| format!("{}={count}", labels[1].1)).collect::<Vec<String>>()
    };
    assert_eq!(thresholds_after(1, "60s", 1, "True"), ["60=1"]);
    assert_eq!(thresholds_after(2, "70s", 1, "True"), ["60=1", "70=0"]);
    assert_eq!(thresholds_after(2, "70s", 2, "False"), ["60=1", "70=0"]);
    assert_eq!(thresholds_after(3, "80s", 3, "False"), ["60=1", "80=0"]);
    assert_eq!(thresholds_after(3, "80s", 3, "True"), ["80=0"]);
}

#[test]
fn a_namespace_with_more_workloads_than_are_kept_has_no_series() {
    let mut story = Story::starting(0, &[scheduled(lone_pod("p", 0), 0)]);
    for (namespace, is_complete, has_series) in [("other", false, true), ("a", false, false), ("a", true, true)] {
        story.tracker.on_pod(Change::Complete { namespace: namespace.into(), is_complete }, &[]);
        assert_eq!(!story.scrape().waits.is_empty(), has_series);
    }
}

#[test]
fn edits_that_are_refused_gather_no_thresholds() {
    let mut tracker = Tracker::default();
    let mut slos = Vec::new();
    for number in 0..10 {
        slos.push(reads::tests::slo(&number.to_string(), number * 20 + 1..=number * 20 + 20, true));
        assert!(tracker.meters.keep_for(slos.iter(), at(0)).is_empty());
        *slos.last_mut().unwrap() = reads::tests::slo(&number.to_string(), 1..=1, false);
        tracker.meters.keep_for(slos.iter(), at(0));
    }
    assert_eq!(tracker.meters.0["a"].waits.len(), 20);
}
