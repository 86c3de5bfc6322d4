//! The faults that fail a node, whatever was measured.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Capture, GpuState, Policy};
use crate::{Cause, Gpu, Problem, Text};

/// A fault of the hardware, which fails the node whatever was measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    /// What is wrong.
    pub kind: FaultKind,
    /// The index of the GPU, where the fault belongs to one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<u16>,
    /// The GPU, what was observed, what was expected and what to do.
    pub message: Text,
}

/// The faults that fail a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FaultKind {
    MissingGpus,
    EccErrors,
    RowRemap,
    LinkDegraded,
}

pub fn faults(policy: &Policy, gpus: &[Gpu], before: &Capture, after: &Capture) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (gpu, before, after) in pairs(gpus, before, after) {
        let found = [
            (FaultKind::MissingGpus, lost(before, after)),
            (FaultKind::EccErrors, ecc_errors(before, after)),
            (FaultKind::RowRemap, row_remap(after).or_else(|| row_remap(before))),
            (FaultKind::LinkDegraded, degraded_link(policy, gpu, after)),
        ];
        faults.extend(found.into_iter().filter_map(|(kind, what)| {
            Some(Fault {
                kind,
                gpu: Some(gpu.index),
                message: format!("GPU {} ({}) {}", gpu.index, gpu.uuid, what?).into(),
            })
        }));
    }
    faults
}

/// The faults that could not be looked for, so that their absence is not taken for health.
pub fn blind_spots(gpus: &[Gpu], before: &Capture, after: &Capture) -> Vec<Text> {
    let blind = |what: &str, is_blind: fn(&GpuState, &GpuState) -> bool| {
        let each = pairs(gpus, before, after).filter(|(_, before, after)| is_blind(before, after));
        let names: Vec<String> = each.map(|(gpu, ..)| gpu.index.to_string()).collect();
        (!names.is_empty()).then(|| format!("{what} could not be checked on GPU {}", names.join(", ")).into())
    };
    let spots = [
        blind("ECC errors", |before, after| before.ecc_errors.is_none() || after.ecc_errors.is_none()),
        blind("row remapping", |_, after| after.remap_pending.is_none() || after.remap_failed.is_none()),
    ];
    spots.into_iter().flatten().collect()
}

/// A GPU that stopped answering may hide a fault that arose during the run, so it cannot pass.
pub fn silence(gpus: &[Gpu], before: &Capture, after: &Capture) -> Option<Problem> {
    let fault_readings =
        |state: &GpuState| [state.ecc_errors.is_some(), state.remap_pending.is_some(), state.remap_failed.is_some()];
    let (gpu, _, after) = pairs(gpus, before, after).find(|(_, before, after)| {
        let says_less = fault_readings(before).into_iter().zip(fault_readings(after)).any(|(then, now)| then && !now);
        let says_nothing = after.celsius.is_none() && after.used_mib.is_none() && after.slowdowns.is_none();
        (says_less || says_nothing) && !after.lost
    })?;
    let cause = after.unread.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
    let message = format!(
        "GPU {} ({}) could not be checked for faults after the run{cause}. Look for Xid errors in the kernel log",
        gpu.index, gpu.uuid
    );
    Some(Problem::new(Cause::DeviceError, message))
}

fn pairs<'a>(
    gpus: &'a [Gpu],
    before: &'a Capture,
    after: &'a Capture,
) -> impl Iterator<Item = (&'a Gpu, &'a GpuState, &'a GpuState)> {
    gpus.iter().filter_map(|gpu| Some((gpu, before.gpu(gpu.index)?, after.gpu(gpu.index)?)))
}

fn lost(before: &GpuState, after: &GpuState) -> Option<String> {
    (before.lost || after.lost).then(|| "has fallen off the bus. Look for Xid 79 in the kernel log, and reboot".into())
}

fn ecc_errors(before: &GpuState, after: &GpuState) -> Option<String> {
    let new = after.ecc_errors?.saturating_sub(before.ecc_errors?);
    (new > 0)
        .then(|| format!("had uncorrectable ECC errors during the run: {new}. Reset it, and replace it if they return"))
}

fn row_remap(state: &GpuState) -> Option<String> {
    match (state.remap_failed, state.remap_pending) {
        (Some(true), _) => Some("could not remap a faulty row of memory. Replace it".into()),
        (_, Some(true)) => Some("has a faulty row of memory that awaits remapping. Reset it".into()),
        _ => None,
    }
}

fn degraded_link(policy: &Policy, gpu: &Gpu, after: &GpuState) -> Option<String> {
    let (link, expected) = (after.link_under_load?, policy.expected_link(gpu.max_link?));
    let advice = "Reseat the card; if the node is built that way, set linkWidth or linkGeneration";
    (!link.reaches(expected))
        .then(|| format!("has a PCIe link of {link} under load, and should have {expected}. {advice}"))
}

#[cfg(test)]
mod tests {
    use super::{
        super::{Link, capture::healthy},
        *,
    };

    fn gpus() -> [Gpu; 1] {
        [Gpu { max_link: Some(Link { generation: 5, width: 16 }), ..Gpu::default() }]
    }

    fn kinds(policy: &Policy, change: impl FnOnce(&mut GpuState)) -> Vec<FaultKind> {
        faults(policy, &gpus(), &healthy(0, |_| {}), &healthy(1, change)).iter().map(|fault| fault.kind).collect()
    }

    #[test]
    fn each_fault_is_found_and_old_ecc_errors_are_none() {
        let policy = Policy::default();
        assert_eq!(kinds(&policy, |_| {}), []);
        assert_eq!(kinds(&policy, |state| state.ecc_errors = Some(3)), [FaultKind::EccErrors]);
        assert_eq!(kinds(&policy, |state| state.remap_pending = Some(true)), [FaultKind::RowRemap]);
        assert_eq!(kinds(&policy, |state| state.remap_failed = Some(true)), [FaultKind::RowRemap]);
        assert_eq!(kinds(&policy, |state| state.lost = true), [FaultKind::MissingGpus]);
    }

    #[test]
    fn a_link_is_held_against_what_the_node_is_built_for() {
        let is_degraded = |policy: &Policy, generation: u8, width: u8| {
            kinds(policy, |state| state.link_under_load = Some(Link { generation, width })) == [FaultKind::LinkDegraded]
        };
        let (usual, narrow) = (Policy::default(), Policy { link_width: Some(8), ..Policy::default() });
        assert!(is_degraded(&usual, 5, 8) && is_degraded(&usual, 4, 16) && is_degraded(&narrow, 5, 4));
        assert!(!is_degraded(&usual, 5, 16) && !is_degraded(&narrow, 5, 8));
    }

    #[test]
    fn an_unread_count_is_not_zero() {
        let (before, after) = (healthy(0, |state| state.ecc_errors = None), healthy(1, |_| {}));
        assert_eq!(faults(&Policy::default(), &gpus(), &before, &after), []);
        assert_eq!(blind_spots(&gpus(), &before, &after), ["ECC errors could not be checked on GPU 0"]);
    }

    #[test]
    fn a_gpu_that_stops_answering_is_not_one_that_never_had_ecc() {
        let silent = |before: &Capture, after: &Capture| silence(&gpus(), before, after).is_some();
        let (whole, no_ecc) = (healthy(0, |_| {}), healthy(0, |state| state.ecc_errors = None));
        let (no_remap, mute) =
            (healthy(0, |state| state.remap_failed = None), healthy(0, |state| *state = GpuState::default()));
        assert!(silent(&whole, &no_ecc) && silent(&no_ecc, &no_remap) && silent(&mute, &mute));
        assert!(!silent(&whole, &whole) && !silent(&no_ecc, &no_ecc) && !silent(&no_ecc, &whole));
    }

    #[test]
    fn a_fault_at_the_start_stands_though_it_is_gone_at_the_end() {
        let at_first = |change: fn(&mut GpuState)| {
            faults(&Policy::default(), &gpus(), &healthy(0, change), &healthy(1, |_| {})).pop().map(|fault| fault.kind)
        };
        assert_eq!(at_first(|state| state.remap_pending = Some(true)), Some(FaultKind::RowRemap));
        assert_eq!(at_first(|state| state.lost = true), Some(FaultKind::MissingGpus));
    }

    #[test]
    fn unread_row_remapping_is_named() {
        let unread = healthy(0, |state| state.remap_failed = None);
        assert_eq!(blind_spots(&gpus(), &unread, &unread), ["row remapping could not be checked on GPU 0"]);
    }
}
