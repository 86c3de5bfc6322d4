//! Plain Jobs and pods.

use super::*;

fn rejected(pod: Value, second: i64) -> Value {
    status(
        bound(pod, second),
        json!({"phase": "Failed", "reason": "UnexpectedAdmissionError", "startTime": at(second)}),
    )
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
    assert_eq!(story.see(job_pod("q", 10)).until(11).counted(), ["Met=1"]);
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
fn a_pod_that_the_kubelet_turns_away_was_not_placed() {
    let named = merged(lone_pod("named", 0), json!({"spec": {"nodeName": "n"}}));
    let mut story = Story::starting(0, &[bound(lone_pod("p", 0), 0), named.clone(), job(0, json!({}))]);
    story.until(8).see(rejected(lone_pod("p", 0), 8)).see(rejected(named, 8));
    story.see(rejected(owned(lone_pod("q", 8), &job(0, json!({}))), 8));
    assert_eq!(story.until(99).counted(), ONE_MISS);
    assert_eq!(story.waiting(), ["Job/j 0 UnexpectedAdmissionError"]);
}

#[test]
fn a_slow_kubelet_does_not_lengthen_a_wait() {
    let mut story = Story::starting(0, &[lone_pod("p", 0), lone_pod("q", 0)]);
    story.until(59).see(bound(lone_pod("p", 0), 59)).see(bound(lone_pod("q", 0), 59));
    assert_eq!(story.until(70).see(scheduled(lone_pod("p", 0), 59)).until(71).counted(), ["Met=1"]);
    assert_eq!(story.until(80).counted(), ["Met=2"]);
}

#[test]
fn a_replica_that_is_turned_away_again_and_again_is_one_long_wait() {
    let replicas = object("apps/v1/ReplicaSet", "r", 0, json!({}));
    let mut story = Story::starting(0, &[]);
    for second in 0..90 {
        story.until(second).see(rejected(owned(lone_pod(&format!("p{second}"), second), &replicas), second));
    }
    assert_eq!(story.see(pod_of(&replicas, "last", 90)).until(120).counted(), ONE_MISS);
    assert_eq!(story.see(pod_of(&replicas, "more", 120)).until(130).counted(), ["Met=1", "Missed=1"]);
}
