//! Owners of other kinds, as their sources say that they behave.

use super::*;

const ONE_GOOD: [&str; 2] = ["Met=1", "Complete=1"];

fn job_set(jobs: Value) -> Value {
    object("jobset.x-k8s.io/v1alpha2/JobSet", "set", 0, json!({"replicatedJobs": jobs}))
}

fn workers(replicas: u32) -> Value {
    json!({"name": "workers", "replicas": replicas, "template": {"spec": {"template": gpu()}}})
}

/// A Job of a JobSet, and its pod.
fn attempt(set: &Value, name: &str, created: i64) -> [Value; 2] {
    let job = owned(object("batch/v1/Job", name, created, json!({"template": gpu()})), set);
    [pod_of(&job, &format!("{name}-pod"), created), job]
}

fn keyed(pod: Value, keys: Value) -> Value {
    merged(pod, json!({"metadata": {"annotations": keys}}))
}

impl Story {
    fn see_all(&mut self, objects: impl IntoIterator<Item = Value>) -> &mut Self {
        objects.into_iter().fold(self, Self::see)
    }
}

#[test]
fn a_pod_that_got_its_gpu_at_admission_counts_by_itself() {
    let job = object("batch/v1/Job", "plain", 0, json!({"template": {"spec": {"containers": [{"name": "c"}]}}}));
    let mut story = Story::starting(0, &[]);
    story.see(job.clone()).see(owned(lone_pod("pod", 0), &job));
    assert_eq!(story.until(3600).counted(), ["Missed=1"]);
}

#[test]
fn a_job_set_that_restarts_and_then_succeeds_counts_once_even_if_it_is_seen_late() {
    let set = job_set(json!([workers(2)]));
    for seen in [0, 1] {
        let mut story = Story::starting(0, &[]);
        for round in 0..3 {
            let [pod, job] = attempt(&set, &format!("a{round}"), 10 * round);
            let other = attempt(&set, &format!("b{round}"), 10 * round);
            story.until(10 * round).see_all([pod.clone(), job.clone()]).see_all(other.clone());
            story
                .see_all((round >= seen).then(|| status(set.clone(), json!({"restarts": round}))))
                .until(10 * round + 5);
            story.delete(failed(pod, "Error")).delete(with(job, "Failed", "", 10 * round + 5));
            other.into_iter().for_each(|object| _ = story.delete(object));
        }
        assert_eq!(story.until(30).see(with(set.clone(), "Completed", "", 30)).until(200).counted(), ONE_GOOD);
        assert_eq!(story.evictions(), "/NotEvicted=1");
    }
}

#[test]
fn a_train_job_waits_in_its_queue_and_not_while_its_initializer_runs() {
    let train = object("trainer.kubeflow.org/v1alpha1/TrainJob", "t", 0, json!({}));
    let download = json!({"name": "download", "template": {"spec": {"template": template(json!({}))}}});
    let set =
        owned(job_set(json!([download, merged(workers(1), json!({"dependsOn": [{"name": "download"}]}))])), &train);
    for (resumed, wait) in [(50, "Met=1"), (59, "Missed=1")] {
        let mut story = Story::starting(0, &[suspended(train.clone()), suspended(set.clone())]);
        assert_eq!(story.until(resumed).waiting(), ["TrainJob/t 0 Suspended"]);
        story.see(train.clone()).see(with(set.clone(), "!Suspended", "", resumed));
        assert_eq!((story.until(900).counted(), story.waiting()), (vec![], vec![]));
        let [_, job] = attempt(&set, "node", 900);
        story.see(job.clone()).until(905).see(pod_of(&job, "p", 905)).until(950);
        story.see(with(job, "Complete", "", 950)).see(with(set.clone(), "Completed", "", 950));
        assert_eq!(story.see(with(train.clone(), "Complete", "", 950)).until(999).counted(), [wait, "Complete=1"]);
    }
}

#[test]
fn a_later_step_of_a_job_set_is_no_part_of_its_gang() {
    let set = job_set(json!([workers(1), merged(workers(4), json!({"dependsOn": [{"name": "workers"}]}))]));
    assert_eq!(
        Story::starting(0, std::slice::from_ref(&set)).see_all(attempt(&set, "a", 0)).until(99).counted(),
        ["Met=1"]
    );
}

#[test]
fn a_pytorch_job_waits_for_all_its_roles_and_fails_by_its_pods_cause() {
    let roles = json!({"Master": {"template": gpu()}, "Worker": {"replicas": 2, "template": gpu()}});
    let job = object("kubeflow.org/v1/PyTorchJob", "t", 0, json!({"pytorchReplicaSpecs": roles}));
    let mut story = Story::starting(0, &[job.clone(), pod_of(&job, "m", 0), pod_of(&job, "p", 0)]);
    story.until(70).see(pod_of(&job, "q", 70)).until(80).see(failed(pod_of(&job, "q", 70), "OOMKilled"));
    assert_eq!(story.see(with(job, "Failed", "PyTorchJobFailed", 80)).until(99).counted(), ["Missed=1", "OOM=1"]);
    assert_eq!(notes(&story.shown().misses[1]), ["PyTorchJob/t 80 OOM"]);
}

fn ray_job(replicas: u32) -> [Value; 2] {
    let workers = json!([{"replicas": replicas, "numOfHosts": 2, "template": gpu()}]);
    let job = object("ray.io/v1/RayJob", "r", 0, json!({"rayClusterSpec": {"workerGroupSpecs": workers}}));
    [owned(object("ray.io/v1/RayCluster", "c", 0, json!({})), &job), job]
}

#[test]
fn a_ray_job_ends_as_its_job_does() {
    let [cluster, job] = ray_job(1);
    for (deployment, state, reason, outcome) in [
        ("Complete", "SUCCEEDED", "", Some("Complete=1")),
        ("Complete", "STOPPED", "", None),
        ("Failed", "FAILED", "AppFailed", Some("Other=1")),
        ("Failed", "RUNNING", "DeadlineExceeded", Some("Deadline=1")),
    ] {
        let mut story = Story::starting(0, &[pod_of(&cluster, "p", 0), cluster.clone(), job.clone()]);
        assert_eq!(story.until(10).counted(), NOTHING);
        let end = json!({"jobDeploymentStatus": deployment, "jobStatus": state, "reason": reason, "endTime": at(20)});
        story.see(pod_of(&cluster, "q", 10)).until(20).see(status(job.clone(), end));
        assert_eq!(story.until(99).counted(), Vec::from_iter(["Met=1"].into_iter().chain(outcome)));
    }
}

#[test]
fn a_ray_job_that_scales_from_nothing_waits_from_its_first_pod() {
    let [cluster, job] = ray_job(0);
    let mut story = Story::starting(0, &[cluster.clone(), job]);
    assert_eq!(story.until(500).see(pod_of(&cluster, "p", 500)).until(600).counted(), ["Met=1"]);
}

#[test]
fn the_pods_of_a_ray_cluster_with_no_job_each_wait_alone() {
    let cluster = object("ray.io/v1/RayCluster", "c", 0, json!({}));
    let objects = [pod_of(&cluster, "p", 0), pod_of(&cluster, "q", 0), cluster];
    assert_eq!(Story::starting(0, &objects).until(99).counted(), ["Met=2"]);
}

#[test]
fn each_group_of_a_leader_worker_set_waits_once_and_not_while_its_leader_starts() {
    let member = |group: &str, index: u32, created: i64| {
        let key = |name: &str| format!("leaderworkerset.sigs.k8s.io/{name}");
        let keys = json!({
            key("name"): "llm", key("group-key"): group, key("group-index"): group,
            key("worker-index"): index.to_string(), key("size"): "2",
        });
        keyed(lone_pod(&format!("{group}-{index}"), created), keys)
    };
    let mut story =
        Story::starting(0, &[scheduled(member("0", 0, 0), 0), scheduled(member("1", 0, 0), 0), member("1", 1, 0)]);
    assert_eq!(story.until(300).waiting(), ["LeaderWorkerSet/llm-1 0 Pending"]);
    assert_eq!(story.see(scheduled(member("0", 1, 300), 300)).until(400).counted(), ["Met=1", "Missed=1"]);
}

#[test]
fn a_volcano_job_waits_with_no_pods_until_enough_are_placed() {
    let tasks = json!([{"replicas": 1, "template": template(json!({}))}, {"replicas": 3, "template": gpu()}]);
    let job = object("batch.volcano.sh/v1alpha1/Job", "v", 0, json!({"minAvailable": 3, "tasks": tasks}));
    let group = object("scheduling.volcano.sh/v1beta1/PodGroup", "g", 0, json!({"minMember": 3}));
    for (phase, outcome) in [("Completed", Some("Complete=1")), ("Failed", Some("Other=1")), ("Aborted", None)] {
        let held = with(owned(group.clone(), &job), "Unschedulable", "NotEnoughResources", 0);
        let mut story = Story::starting(0, &[held, job.clone()]);
        assert_eq!(story.until(30).waiting(), ["Job/v 0 NotEnoughResources"]);
        story.see_all([pod_of(&job, "p", 30), pod_of(&job, "q", 30)]).until(40);
        story.see(status(job.clone(), json!({"state": {"phase": phase, "lastTransitionTime": at(40)}})));
        assert_eq!(story.until(99).counted(), Vec::from_iter(["Met=1"].into_iter().chain(outcome)));
    }
}

#[test]
fn pods_wait_together_if_their_schedulers_group_is_a_gang() {
    for (kind, key) in [
        ("scheduling.volcano.sh/v1beta1/PodGroup", "scheduling.k8s.io/group-name"),
        ("scheduling.run.ai/v2alpha2/PodGroup", "pod-group-name"),
    ] {
        for (least, expected) in [(1, &["Met=1", "Missed=1"][..]), (3, &ONE_MISS[..])] {
            let pod = |name: &str| keyed(lone_pod(name, 0), json!({key: "g"}));
            let mut story =
                Story::starting(0, &[object(kind, "g", 0, json!({"minMember": least})), pod("p"), pod("q")]);
            story.until(10).see(scheduled(pod("p"), 10)).until(70).see(scheduled(pod("q"), 70));
            assert_eq!(
                (story.until(99).counted(), story.waiting().len()),
                (expected.iter().map(|it| it.to_string()).collect(), 0)
            );
        }
    }
}
