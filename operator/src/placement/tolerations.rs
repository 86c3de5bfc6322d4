//! Which taints a run's pods tolerate.

use assay_crds::{
    benchmark_run::{BenchmarkRunSpec, Toleration, TolerationOperator},
    node_verdict::VERDICT_KEY,
};
use k8s_openapi::api::core::v1::Taint;

pub const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
/// A failed node must stay open to the run that clears it.
pub const ALWAYS_TOLERATED: [&str; 2] = ["nvidia.com/gpu", VERDICT_KEY];

pub fn of(spec: &BenchmarkRunSpec) -> Vec<Toleration> {
    let exists = |key: &str| Toleration {
        key: Some(key.to_owned()),
        operator: TolerationOperator::Exists,
        ..Default::default()
    };
    let cordon = spec.nodes.include_cordoned.then(|| exists(CORDON_TAINT));
    ALWAYS_TOLERATED.map(exists).into_iter().chain(cordon).chain(spec.nodes.tolerations.iter().cloned()).collect()
}

/// Kubernetes' own taints go by themselves, so for them the pod waits and the scheduler gives its reason.
pub fn keeps_out(spec: &BenchmarkRunSpec, taint: &Taint) -> bool {
    taint.effect != "PreferNoSchedule"
        && !taint.key.starts_with("node.kubernetes.io/")
        && !ALWAYS_TOLERATED.contains(&taint.key.as_str())
        && !spec.nodes.tolerations.iter().any(|own| tolerates(own, taint))
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    toleration.key.as_ref().is_none_or(|key| *key == taint.key)
        && toleration.effect.as_ref().is_none_or(|effect| *effect == taint.effect)
        && (toleration.operator == TolerationOperator::Exists
            || toleration.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default())
}
