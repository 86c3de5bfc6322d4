//! What objectives read of the operator, and how much of that one namespace may ask for.

use std::{collections::BTreeSet, time::Duration};

use assay_crds::{
    conditions::{READY, is_true},
    tenant_slo::{Indicator, Reason, TenantSLO},
};
use assay_rules::Refusal;
use kube::runtime::reflector::Store;

/// Different values of `threshold` in a namespace, and again of `maxAge`. Each is up to 20 lines of the shared `/metrics`.
const MAX_THRESHOLDS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reads {
    Waits(Duration),
    GpuTime(Duration),
    Jobs,
    Evictions,
    RunningPods,
}

impl Reads {
    pub fn by(indicator: &Indicator) -> Option<Self> {
        match indicator {
            Indicator::QueueTime(queue) => Some(Self::Waits(queue.threshold.get())),
            Indicator::NodeHealth(nodes) => Some(Self::GpuTime(nodes.max_age.get())),
            Indicator::JobCompletion(_) => Some(Self::Jobs),
            Indicator::Preemption(_) => Some(Self::Evictions),
            Indicator::GpuUtilization(_) => Some(Self::RunningPods),
            Indicator::InferenceLatency(_)
            | Indicator::InferenceAvailability(_)
            | Indicator::Ratio(_)
            | Indicator::Probe(_) => None,
        }
    }

    fn of(slo: &TenantSLO) -> Vec<Self> {
        slo.spec.objectives.iter().filter_map(|objective| Self::by(&objective.indicator)).collect()
    }
}

/// The thresholds and greatest ages that a namespace uses.
#[derive(Default)]
pub struct Thresholds(BTreeSet<Reads>);

impl Thresholds {
    /// Adds all, or none if they would pass the limit.
    pub fn add(&mut self, reads: &[Reads]) -> bool {
        let new: BTreeSet<Reads> = reads.iter().filter(|reads| !self.0.contains(reads)).copied().collect();
        let fit = |is_kind: fn(&&Reads) -> bool| self.0.iter().chain(&new).filter(is_kind).count() <= MAX_THRESHOLDS;
        let has_room = new.is_empty()
            || (fit(|reads| matches!(reads, Reads::Waits(_))) && fit(|reads| matches!(reads, Reads::GpuTime(_))));
        if has_room {
            self.0.extend(new);
        }
        has_room
    }
}

pub fn is_applied(slo: &TenantSLO) -> bool {
    slo.status.as_ref().is_some_and(|status| {
        Some(status.observed_generation) == slo.metadata.generation && is_true(&status.conditions, READY)
    })
}

/// Whether its status says that it is past a limit.
pub fn is_refused(slo: &TenantSLO) -> bool {
    let mut conditions = slo.status.iter().flat_map(|status| &status.conditions);
    conditions.any(|condition| condition.type_ == READY && condition.reason == Reason::LimitExceeded.to_string())
}

/// What each TenantSLO of one namespace reads, or `None` if there is no room for that. Those that are applied come
/// first, so that no new or edited one displaces them, and then the oldest.
pub fn admit(mut slos: Vec<&TenantSLO>) -> Vec<(&TenantSLO, Option<Vec<Reads>>)> {
    slos.sort_by_cached_key(|&slo| (!is_applied(slo), &slo.metadata.creation_timestamp, &slo.metadata.name));
    let mut thresholds = Thresholds::default();
    slos.into_iter().map(|slo| (slo, Some(Reads::of(slo)).filter(|reads| thresholds.add(reads)))).collect()
}

/// Why `slo` can have no rules beside the others of its namespace.
pub fn refusal(slo: &TenantSLO, all: &Store<TenantSLO>) -> Option<Refusal> {
    if Reads::of(slo).is_empty() {
        return None;
    }
    let neighbours = all.state_filter(|other| other.metadata.namespace == slo.metadata.namespace);
    let admission = admit(neighbours.iter().map(|other| &**other).collect());
    admission.iter().find(|(other, reads)| other.metadata.uid == slo.metadata.uid && reads.is_none())?;
    let cause = format!(
        "the TenantSLOs of a namespace may have {MAX_THRESHOLDS} different values of queueTime.threshold between them, \
         and as many of nodeHealth.maxAge; use values that the others have"
    );
    Some(Refusal::new(Reason::LimitExceeded, "spec.objectives", cause))
}

#[cfg(test)]
pub mod tests {
    use std::ops::RangeInclusive;

    use kube::ResourceExt;
    use serde_json::json;

    use super::*;

    /// With a threshold of each of these seconds.
    pub fn slo(name: &str, seconds: RangeInclusive<u32>, is_applied: bool) -> TenantSLO {
        let objective = |seconds| json!({"name": "o", "target": 99, "queueTime": {"threshold": format!("{seconds}s")}});
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2030-01-01T00:00:00Z"});
        let slo = json!({
            "metadata": {"namespace": "a", "name": name, "uid": name, "generation": 2},
            "spec": {"objectives": seconds.map(objective).collect::<Vec<_>>()},
            "status": {"observedGeneration": if is_applied { 2 } else { 1 }, "conditions": [ready]},
        });
        serde_json::from_value(slo).unwrap()
    }

    #[test]
    fn applied_thresholds_keep_their_room_and_shared_ones_take_none() {
        let slos = [slo("a", 21..=33, false), slo("b", 13..=32, false), slo("c", 1..=20, true), slo("d", 1..=9, false)];
        let admission = admit(slos.iter().collect());
        let refused = admission.iter().filter(|(_, reads)| reads.is_none()).map(|(slo, _)| slo.name_any());
        assert_eq!(refused.collect::<Vec<_>>(), ["a"]);
    }
}
