//! Kueue's Workloads, in what the recordings do not show.

use super::*;

fn workload(owner: &Value, pods: u32) -> Value {
    let sets = json!([{"name": "cpu", "count": 1, "template": template(json!({}))}, {"name": "main", "count": pods, "template": gpu()}]);
    owned(object("kueue.x-k8s.io/v1beta2/Workload", "w", 0, json!({"podSets": sets})), owner)
}

fn evicted(workload: Value, reason: &str, second: i64) -> Value {
    let stats = json!({"evictions": [{"reason": reason, "underlyingCause": "", "count": 1}]});
    with(
        with(status(workload, json!({"schedulingStats": stats})), "Evicted", reason, second),
        "!QuotaReserved",
        "Pending",
        second,
    )
}

#[test]
fn a_kind_that_only_kueue_knows_is_one_workload() {
    let owner = object("kubeflow.org/v2beta1/MPIJob", "m", 0, json!({}));
    let mut story = Story::starting(0, &[with(workload(&owner, 2), "!QuotaReserved", "Pending", 0)]);
    assert_eq!(story.until(30).waiting(), ["MPIJob/m 0 Pending"]);
    assert_eq!(story.see(workload(&owner, 2)).see(pod_of(&owner, "p", 30)).until(40).counted(), NOTHING);
    story.see(pod_of(&owner, "q", 40)).until(50).see(with(workload(&owner, 2), "Finished", "Succeeded", 50));
    assert_eq!(story.until(60).delete(workload(&owner, 2)).until(200).counted(), ["Met=1", "Complete=1"]);
}

#[test]
fn an_eviction_and_the_suspension_that_carries_it_out_are_one() {
    let job = job(0, json!({}));
    let mut story = Story::starting(0, &[job.clone(), workload(&job, 1), job_pod("p", 0)]);
    story.until(10).see(evicted(workload(&job, 1), "Preempted", 10)).until(12).see(suspended(job.clone()));
    assert_eq!(story.until(20).waiting(), ["Job/j 10 Pending"]);
    story.see(job.clone()).see(job_pod("q", 20)).until(30).see(with(job, "Complete", "", 30)).until(40);
    assert_eq!(
        (story.evictions(), story.counted()),
        ("Preemption=1/Preemption=1".into(), vec!["Met=2".into(), "Complete=1".into()])
    );
}

#[test]
fn an_eviction_before_the_gang_is_placed_does_not_end_its_wait() {
    let job = job(0, json!({"parallelism": 2}));
    let mut story = Story::starting(0, &[job.clone(), workload(&job, 2), job_pod("p", 0)]);
    story.until(40).see(evicted(workload(&job, 2), "PodsReadyTimeout", 40)).until(45).see(job_pod("q", 45));
    assert_eq!(story.until(70).counted(), ONE_MISS);
}

#[test]
fn partial_admission_makes_the_gang_smaller() {
    let job = job(0, json!({"parallelism": 4}));
    let admitted =
        status(workload(&job, 4), json!({"admission": {"podSetAssignments": [{"name": "main", "count": 1}]}}));
    assert_eq!(Story::starting(0, &[job, admitted, job_pod("p", 0)]).until(99).counted(), ["Met=1"]);
}

#[test]
fn a_workload_that_runs_in_another_cluster_is_placed_when_it_is_admitted() {
    let job = job(0, json!({}));
    let admitted = with(status(workload(&job, 1), json!({"clusterName": "east"})), "Admitted", "", 59);
    assert_eq!(Story::starting(0, &[workload(&job, 1), job]).until(59).see(admitted).until(99).counted(), ["Met=1"]);
}

#[test]
fn a_workload_that_its_user_deactivates_does_not_wait_and_has_not_failed() {
    let job = suspended(job(0, json!({})));
    let mut story = Story::starting(0, &[job.clone(), workload(&job, 1)]);
    let inactive = merged(evicted(workload(&job, 1), "Deactivated", 10), json!({"spec": {"active": false}}));
    assert_eq!(story.until(10).see(inactive).until(500).counted(), NOTHING);
    assert_eq!(story.see(workload(&job, 1)).until(510).see(job_pod("p", 510)).until(600).counted(), ["Met=1"]);
}

#[test]
fn pods_that_are_labelled_into_a_group_wait_together() {
    let label = json!({"metadata": {"labels": {"kueue.x-k8s.io/pod-group-name": "w"}}});
    let group = json!({"metadata": {"annotations": {"kueue.x-k8s.io/is-group-workload": "true"}}});
    let mut story = Story::starting(0, &[lone_pod("p", 0), lone_pod("q", 0)]);
    story.until(10).see(merged(workload(&lone_pod("p", 0), 2), group));
    let pods = ["p", "q"].map(|name| merged(lone_pod(name, 0), label.clone()));
    assert_eq!(story.see(pods[0].clone()).see(pods[1].clone()).until(20).waiting(), ["Workload/w 0 Pending"]);
    pods.into_iter().for_each(|pod| _ = story.see(scheduled(pod, 20)));
    assert_eq!(story.until(99).counted(), ["Met=1"]);
}

#[test]
fn an_evicted_pod_is_a_failed_job_unless_it_is_a_service() {
    for (policy, expected) in [("Never", &["Met=1", "Preemption=1"][..]), ("Always", &["Met=1"][..])] {
        let pod = scheduled(lone_pod("p", 0), 0);
        let set = json!({"count": 1, "template": merged(gpu(), json!({"spec": {"restartPolicy": policy}}))});
        let workload = merged(workload(&pod, 1), json!({"spec": {"podSets": [set]}}));
        let mut story = Story::starting(0, &[pod.clone(), workload.clone()]);
        let lost = with(with(evicted(workload, "Preempted", 10), "!Requeued", "", 10), "Finished", "OwnerNotFound", 10);
        story.until(10).delete(lost).delete(with(pod, "TerminationTarget", "WorkloadEvictedDueToPreempted", 10));
        assert_eq!(story.until(200).counted(), expected);
        assert_eq!(story.evictions(), "Preemption=1/Preemption=1");
    }
}
