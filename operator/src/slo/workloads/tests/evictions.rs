//! Evictions where there is no Kueue.

use super::*;

fn disrupted(pod: Value, reason: &str, second: i64) -> Value {
    with(pod, "DisruptionTarget", reason, second)
}

fn complete(job: Value, second: i64) -> Value {
    with(job, "Complete", "", second)
}

#[test]
fn a_job_that_is_suspended_again_waits_again() {
    let job = job(0, json!({}));
    let mut story = Story::starting(0, &[suspended(job.clone())]);
    story.until(2).see(job.clone()).see(job_pod("p", 2)).until(10).see(suspended(job.clone()));
    assert_eq!(story.until(12).delete(job_pod("p", 2)).until(80).counted(), ["Met=1", "Missed=1"]);
    assert_eq!((story.waiting(), story.scrape().overdue[0].1), (vec!["Job/j 10 Suspended".to_owned()], 1));
    story.see(job.clone()).see(job_pod("q", 80)).until(99).see(complete(job, 99)).until(110);
    assert_eq!(story.counted(), ["Met=1", "Missed=1", "Complete=1"]);
    assert_eq!(story.evictions(), "Other=1/Other=1");
}

#[test]
fn after_a_restart_a_suspended_job_waits_from_its_last_suspension() {
    for (since, longest) in [(2, 1000), (900, 100)] {
        let job = with(suspended(job(0, json!({}))), "Suspended", "JobSuspended", since);
        let mut story = Story::starting(1000, &[job]);
        assert_eq!(story.scrape().longest_wait[0].1, longest);
        assert_eq!(story.see(job_pod("p", 1000)).until(1100).counted(), NOTHING);
    }
}

#[test]
fn a_gang_that_loses_pods_is_evicted_once_and_waits_for_their_replacements() {
    let job = job(0, json!({"parallelism": 3}));
    let mut story = Story::starting(0, &[job.clone(), job_pod("p", 0), job_pod("q", 0), job_pod("r", 0)]);
    story.until(100).see(disrupted(job_pod("p", 0), "PreemptionByScheduler", 100));
    story.until(102).see(disrupted(job_pod("q", 0), "PreemptionByScheduler", 102));
    story.until(110).see(job_pod("p2", 110)).see(with(
        owned(lone_pod("q2", 110), &job),
        "!PodScheduled",
        "Unschedulable",
        110,
    ));
    assert_eq!(story.until(120).waiting(), ["Job/j 100 Unschedulable"]);
    story.see(scheduled(owned(lone_pod("q2", 110), &job), 120)).until(200).see(complete(job, 200)).until(210);
    assert_eq!(story.counted(), ["Met=2", "Complete=1"]);
    assert_eq!(story.evictions(), "Preemption=1/Preemption=1");
    assert_eq!(story.shown().misses[3][0].message, "PreemptionByScheduler: about PreemptionByScheduler");
}

#[test]
fn a_job_near_its_end_waits_only_for_the_pods_that_it_still_needs() {
    let job = job(0, json!({"parallelism": 2, "completions": 2}));
    let mut story = Story::starting(0, &[job.clone(), job_pod("p", 0), job_pod("q", 0)]);
    story.until(50).see(status(job_pod("p", 0), json!({"phase": "Succeeded"})));
    story.until(100).see(suspended(job.clone())).delete(job_pod("q", 0));
    assert_eq!(story.until(110).see(job).see(job_pod("r", 110)).until(300).counted(), ["Met=2"]);
}

#[test]
fn a_lost_pod_that_is_not_replaced_starts_no_wait() {
    let mut story = Story::starting(0, &[job(0, json!({"parallelism": 2})), job_pod("p", 0), job_pod("q", 0)]);
    story.until(10).see(disrupted(job_pod("p", 0), "DeletionByTaintManager", 10)).until(2000);
    assert_eq!(story.see(job_pod("much later", 2000)).until(2100).counted(), ["Met=1"]);
}

#[test]
fn pods_with_no_job_count_when_they_end_and_a_drain_evicts_none_that_had_ended() {
    let pod = |name: &str| scheduled(lone_pod(name, 0), 0);
    let done = status(pod("done"), json!({"phase": "Succeeded"}));
    let mut story = Story::starting(0, &[pod("drained"), pod("deleted"), done.clone(), lone_pod("withdrawn", 0)]);
    story.until(20).delete(disrupted(pod("drained"), "EvictionByEvictionAPI", 20)).delete(pod("deleted"));
    story.delete(disrupted(done, "EvictionByEvictionAPI", 20)).delete(lone_pod("withdrawn", 0)).until(200);
    assert_eq!(story.counted(), ["Met=3"]);
    assert_eq!(story.evictions(), "Node=1/NotEvicted=2 Node=1");
}

#[test]
fn a_workload_that_may_have_been_evicted_unseen_is_not_counted_as_good() {
    for (pod_made, expected) in [(1, "/NotEvicted=1"), (500, "/")] {
        let mut story = Story::starting(1000, &[job(0, json!({})), job_pod("p", pod_made)]);
        assert_eq!(story.until(1010).see(complete(job(0, json!({})), 1010)).until(1020).evictions(), expected);
    }
    let under_kai = merged(job_pod("p", 0), json!({"metadata": {"annotations": {"pod-group-name": "g"}}}));
    let mut story = Story::starting(0, &[job(0, json!({})), under_kai.clone()]);
    story.until(10).delete(under_kai).see(job_pod("q", 10)).until(20).see(complete(job(0, json!({})), 20));
    assert_eq!(story.until(30).evictions(), "/");
}
