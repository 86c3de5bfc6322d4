//! What counts as a GPU, and the time for which pods hold them.

use super::*;

/// The GPUs that these objects hold together.
fn held(objects: &[Value]) -> u64 {
    Story::starting(0, objects).until(10).scrape().gpu_seconds.iter().map(|(_, seconds)| seconds).sum::<u64>() / 10
}

fn pod_with(name: &str, changes: Value) -> Value {
    scheduled(merged(object("v1/Pod", name, 0, json!({})), changes), 0)
}

fn devices(class: &str) -> Value {
    json!({"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": class, "count": 2}}]}})
}

#[test]
fn only_tenants_gpu_pods_count_and_an_orphan_does_not_wait_again() {
    let no_gpu = merged(
        lone_pod("cpu", 0),
        json!({"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": "0"}}}]}}),
    );
    let agent = owned(lone_pod("agent", 0), &object("gpuassay.dev/v1alpha1/BenchmarkRun", "r", 0, json!({})));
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
    story.until(1125).all(|| Change::Gap { code: None }).until(1200).list(&[long_job]).until(1200);
    let seconds: Vec<String> =
        story.scrape().gpu_seconds.iter().map(|(labels, n)| format!("{}={n}", labels[2].1)).collect();
    assert_eq!(seconds, ["Healthy=4040", "Failed=20", "Stale=10", "Untested=40"]);
}

#[test]
fn the_size_of_a_share_is_no_number_of_gpus() {
    for (changes, expected) in [
        (template(json!({"nvidia.com/gpu": "2", "nvidia.com/gpumem": "8192", "nvidia.com/gpucores": "30"})), 2),
        (template(json!({"nvidia.com/gpumem-percentage": "50"})), 1),
        (template(json!({"nvidia.com/gpu.shared": "3", "cpu": "9"})), 3),
        (json!({"metadata": {"annotations": {"gpu-memory": "2000"}}}), 1),
        (json!({"metadata": {"annotations": {"gpu-fraction": "0.5", "gpu-fraction-num-devices": "2"}}}), 2),
    ] {
        assert_eq!(held(&[pod_with("p", changes.clone())]), expected, "{changes}");
    }
}

#[test]
fn a_claim_counts_its_gpus_once_however_many_pods_share_it() {
    let user = |name: &str| pod_with(name, json!({"spec": {"resourceClaims": [{"resourceClaimName": "c"}]}}));
    let device = |request: &str, driver: &str| json!({"request": request, "driver": driver});
    let results = [device("r", "gpu.nvidia.com"), device("r", "gpu.nvidia.com"), device("nic", "dra.net")];
    for class in ["gpu.nvidia.com", "the-platforms-own"] {
        let claim = object("resource.k8s.io/v1/ResourceClaim", "c", 0, devices(class));
        let claim = status(claim, json!({"allocation": {"devices": {"results": results}}}));
        assert_eq!(held(&[user("p"), user("q"), claim]), 2);
    }
}

#[test]
fn a_suspended_job_waits_for_the_gpus_of_its_claim_template_and_not_for_other_devices() {
    let by_claim = json!({"spec": {"containers": [], "resourceClaims": [{"resourceClaimTemplateName": "t"}]}});
    for (class, expected) in [("gpu.nvidia.com", &ONE_MISS[..]), ("dra.net", &NOTHING[..])] {
        let claim = object("resource.k8s.io/v1/ResourceClaimTemplate", "t", 0, json!({"spec": devices(class)}));
        let mut story = Story::starting(0, &[suspended(job(0, json!({"template": by_claim})))]);
        assert_eq!(story.until(20).see(claim).until(99).counted(), expected);
    }
}
