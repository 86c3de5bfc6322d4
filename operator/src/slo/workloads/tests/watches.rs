//! Gaps, limits and the meters' own lives.

use super::*;

#[test]
fn while_a_watch_is_broken_nothing_is_exported_or_presumed() {
    let mut story = Story::starting(0, &[lone_pod("p", 0)]);
    assert!(story.all(|| Change::Gap { code: None }).until(200).scrape().waits.is_empty());
    assert_eq!(story.list(&[scheduled(lone_pod("p", 0), 30)]).until(210).counted(), ["Met=1"]);
}

#[test]
fn a_job_that_ran_in_a_gap_and_left_no_pod_has_no_known_wait() {
    let retrying = status(job(0, json!({})), json!({"failed": 1}));
    for (later, expected) in [(retrying, &NOTHING[..]), (with(job(0, json!({})), "Complete", "", 190), &["Complete=1"])]
    {
        let mut story = Story::starting(0, &[job(0, json!({}))]);
        story.until(10).all(|| Change::Gap { code: None }).until(200);
        assert_eq!(story.list(&[later]).until(300).counted(), expected);
    }
}

#[test]
fn counters_are_scraped_at_zero_before_they_move_and_go_with_their_objective() {
    let mut story = Story::starting(0, &[scheduled(lone_pod("p", 0), 0)]);
    assert_eq!(story.until(3).counted(), ["Met=1"]);
    story.slo.spec.objectives.remove(0);
    assert_eq!((story.until(4).scrape().waits.len(), story.scrape().jobs.len()), (0, 5));
}

#[test]
fn the_earlier_rules_keep_their_meters_until_an_edit_is_applied() {
    let mut story = Story::starting(0, &[scheduled(lone_pod("p", 0), 0)]);
    story.until(3);
    let mut thresholds_after = |generation: i64, threshold: &str, observed: i64, ready: &str| {
        let ready = json!({"type": "Ready", "status": ready, "reason": "", "message": "", "lastTransitionTime": at(0)});
        let slo = json!({
            "metadata": {"namespace": "a", "generation": generation},
            "spec": {"objectives": [{"name": "queue", "target": 99, "queueTime": {"threshold": threshold}}]},
            "status": {"observedGeneration": observed, "conditions": [ready]},
        });
        story.slo = serde_json::from_value(slo).unwrap();
        let waits = story.until(4).scrape().waits;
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
        story.tell(0, Change::Complete { namespace: namespace.into(), is_complete });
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
    assert_eq!(tracker.meters.tenants["a"].waits.len(), 20);
}

#[test]
fn a_kind_that_cannot_be_watched_is_said_and_halts_only_the_namespaces_that_use_it() {
    let train_job = object("trainer.kubeflow.org/v1alpha1/TrainJob", "t", 0, json!({}));
    let kind = kind_named("trainjobs.trainer.kubeflow.org");
    for (objects, has_series) in [(vec![], true), (vec![train_job], false)] {
        let mut story = Story::starting(0, &objects);
        let (reason, message) = story.tell(kind, Change::Gap { code: Some(403) }).until(5).shown().unwatched.unwrap();
        assert!(reason == "WatchForbidden" && message.contains("trainjobs.trainer.kubeflow.org"), "{message}");
        assert_eq!(!story.scrape().waits.is_empty(), has_series);
        assert_eq!(story.list(&objects).until(6).shown().unwatched, None);
        assert_eq!(story.tell(kind, Change::Gap { code: Some(500) }).until(60).shown().unwatched, None);
        assert_eq!(story.until(70).shown().unwatched.unwrap().0, "WatchFailing");
    }
}

#[test]
fn the_status_keeps_its_misses_through_a_restart_and_lists_the_newest() {
    let pods: Vec<Value> = (0..30).map(|number| lone_pod(&format!("p{number}"), number)).collect();
    let shown = Story::starting(30, &pods).until(100).shown();
    let queue = shown.queue.clone().unwrap();
    assert_eq!((queue.waiting, queue.longest.len(), &*queue.longest[0].workload), (30, 20, "Pod/p0"));
    assert_eq!(notes(&shown.misses[0])[..2], ["Pod/p29 89 Pending", "Pod/p28 88 Pending"]);

    let mut story = Story::starting(100, &pods);
    let objectives = json!([{"name": "queue", "state": "Unknown", "misses": shown.misses[0]}]);
    story.slo.status = serde_json::from_value(json!({"queue": queue, "objectives": objectives})).unwrap();
    assert_eq!(Digest::default().shown(&story.slo), shown);
    assert_eq!(story.until(110).shown(), shown);
    let misses = notes(&story.see(lone_pod("new", 110)).until(180).shown().misses[0]);
    assert_eq!((&*misses[0], &*misses[4], misses.len()), ("Pod/new 170 Pending", "Pod/p26 86 Pending", 5));
}

#[test]
fn owners_in_a_circle_and_times_at_the_end_of_time_do_no_harm() {
    let first = object("batch/v1/Job", "first", 0, json!({"template": gpu()}));
    let second = owned(job(0, json!({})), &first);
    let far = json!({"conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": Timestamp::MAX}]});
    let pod = status(scheduled(lone_pod("p", 0), 0), far);
    assert_eq!(Story::starting(0, &[owned(first, &second), second, pod]).until(99).counted(), ["Met=1"]);
}

#[test]
fn nothing_is_kept_of_what_was_deleted() {
    let objects = [
        job(0, json!({})),
        job_pod("p", 0),
        lone_pod("q", 0),
        pod_of(&object("batch/v1/Job", "x", 0, json!({})), "r", 0),
    ];
    let mut story = Story::starting(0, &objects);
    story.until(10);
    objects.into_iter().for_each(|object| _ = story.delete(object));
    assert!(story.until(80).tracker.namespaces.is_empty());
}

#[test]
fn the_chart_allows_every_kind() {
    let role = include_str!("../../../../../charts/gpu-assay/templates/operator-rbac.yaml");
    for kind in KINDS.iter().filter(|kind| !kind.group.is_empty()) {
        let mut rules = role.split("- apiGroups: ");
        assert!(
            rules.any(|rule| rule.starts_with(&format!("[{}]", kind.group)) && rule.contains(kind.plural)),
            "{}",
            kind.name()
        );
    }
}

#[test]
fn statuses_that_are_never_written_keep_no_other_tenant_waiting() {
    let slo = |(version, (namespace, deleted)): (usize, (&str, Option<&str>))| {
        let metadata =
            json!({"namespace": namespace, "resourceVersion": version.to_string(), "deletionTimestamp": deleted});
        std::sync::Arc::new(serde_json::from_value(json!({"metadata": metadata, "spec": {"objectives": []}})).unwrap())
    };
    let all = [("a", Some("2026-01-01T00:00:00Z")), ("a", None), ("a", None), ("b", None)];
    let all: Vec<_> = all.into_iter().enumerate().map(slo).collect();
    let order = super::super::in_turns(all.iter().collect()).flat_map(|slo| slo.metadata.resource_version.as_deref());
    assert_eq!(Vec::from_iter(order), ["1", "3", "2"]);
}
