//! Which taints a run's pods tolerate.

use assay_crds::{
    benchmark_run::{BenchmarkRunSpec, Toleration, TolerationOperator},
    node_verdict::VERDICT_KEY,
};
use k8s_openapi::api::core::v1::Taint;

use crate::run::Settings;

pub const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

/// A failed node must stay open to the run that clears it.
pub fn always_tolerated(settings: &Settings) -> impl Iterator<Item = &str> {
    ["nvidia.com/gpu", VERDICT_KEY].into_iter().chain(settings.node_actions_taint_key.as_deref())
}

pub fn of(spec: &BenchmarkRunSpec, settings: &Settings) -> Vec<Toleration> {
    let exists = |key: &str| Toleration {
        key: Some(key.to_owned()),
        operator: TolerationOperator::Exists,
        ..Default::default()
    };
    let cordon = spec.nodes.include_cordoned.then(|| exists(CORDON_TAINT));
    always_tolerated(settings).map(exists).chain(cordon).chain(spec.nodes.tolerations.iter().cloned()).collect()
}

/// Kubernetes' own taints go by themselves, so for them the pod waits and the scheduler gives its reason.
pub fn keeps_out(spec: &BenchmarkRunSpec, settings: &Settings, taint: &Taint) -> bool {
    taint.effect != "PreferNoSchedule"
        && !taint.key.starts_with("node.kubernetes.io/")
        && always_tolerated(settings).all(|key| key != taint.key)
        && !cover(&spec.nodes.tolerations, taint)
}

pub fn cover(tolerations: &[Toleration], taint: &Taint) -> bool {
    tolerations.iter().any(|own| tolerates(own, taint))
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    toleration.key.as_ref().is_none_or(|key| *key == taint.key)
        && toleration.effect.as_ref().is_none_or(|effect| *effect == taint.effect)
        && (toleration.operator == TolerationOperator::Exists
            || toleration.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default())
}
