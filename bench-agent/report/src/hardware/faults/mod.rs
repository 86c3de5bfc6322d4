//! The faults that fail a node, whatever was measured.

pub(super) mod amd;
mod card;
mod links;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{GpuState, LinkFigure, Policy, Record};
use crate::{Cause, Gpu, Problem, Text, Vendor};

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

/// The faults that fail a node. A cause comes before what it leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum FaultKind {
    MissingGpus,
    EccErrors,
    RowRemap,
    MemoryRepair,
    FatalXid,
    RecoveryNeeded,
    NvLinkDown,
    NvLinkErrors,
    XgmiLinkDown,
    NvLinkFabricUnhealthy,
    LinkDegraded,
    PcieReplays,
    TestFailed,
}

impl From<LinkFigure> for FaultKind {
    fn from(figure: LinkFigure) -> Self {
        if figure == LinkFigure::ActiveNvLinks { Self::NvLinkDown } else { Self::LinkDegraded }
    }
}

/// In the order of their kinds. Of several GPUs that lack NVLinks, the one with the fewest comes first: the others
/// may only be the far ends of its links.
pub fn faults(policy: &Policy, gpus: &[Gpu], record: &Record) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (gpu, before, after) in record.states(gpus) {
        let at_either_end = |look: fn(&GpuState) -> Option<String>| look(after).or_else(|| look(before));
        let found = match gpu.vendor {
            Vendor::Amd => amd::faults(policy, gpu, record, before, after),
            Vendor::Nvidia => vec![
                (FaultKind::MissingGpus, at_either_end(card::lost)),
                (FaultKind::EccErrors, card::ecc_errors(before, after)),
                (FaultKind::RowRemap, at_either_end(card::row_remap)),
                (FaultKind::MemoryRepair, at_either_end(card::memory_repair)),
                (FaultKind::FatalXid, card::fatal_xid(after)),
                (FaultKind::RecoveryNeeded, at_either_end(card::recovery_action)),
                (FaultKind::NvLinkDown, links::nvlinks_down(gpu, gpus, record)),
                (FaultKind::NvLinkErrors, links::nvlink_errors(before, after)),
                (FaultKind::NvLinkFabricUnhealthy, at_either_end(links::fabric)),
                (FaultKind::LinkDegraded, links::pcie_degraded(policy, gpu, gpus, record)),
                (FaultKind::PcieReplays, links::pcie_replays(before, after, record.elapsed_ms())),
            ],
        };
        let active_links = record.link_figure(gpu, LinkFigure::ActiveNvLinks);
        faults.extend(found.into_iter().filter_map(|(kind, what)| {
            let fault = Fault { kind, gpu: Some(gpu.index), message: format!("{gpu} {}.", what?).into() };
            Some((active_links.filter(|_| kind == FaultKind::NvLinkDown), fault))
        }));
    }
    faults.sort_by_key(|(active_links, fault)| (fault.kind, *active_links));
    faults.into_iter().map(|(_, fault)| fault).collect()
}

/// A GPU that stopped answering may hide a fault that arose during the run, so it cannot pass.
pub fn silence(gpus: &[Gpu], record: &Record) -> Option<Problem> {
    let fault_readings = |state: &GpuState| {
        [
            state.ecc_errors.is_some(),
            state.remap_pending.is_some(),
            state.remap_failed.is_some(),
            state.retirement_pending.is_some(),
            state.recovery_action.is_some(),
            state.nvlinks.is_some(),
            state.xgmi_links.is_some(),
        ]
    };
    let (gpu, _, after) = record.states(gpus).find(|(_, before, after)| {
        let says_less = fault_readings(before).into_iter().zip(fault_readings(after)).any(|(then, now)| then && !now);
        let says_nothing = after.celsius.is_none() && after.used_mib.is_none() && after.slowdowns.is_none();
        (says_less || says_nothing) && !after.lost
    })?;
    let cause = after.unread.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
    let errors = gpu.vendor.kernel_errors();
    let message = format!("{gpu} could not be checked for faults{cause}. Look for {errors} in the kernel log");
    Some(Problem::new(Cause::DeviceError, message))
}

impl Record {
    fn elapsed_ms(&self) -> u64 {
        self.after.offset_ms.saturating_sub(self.before.offset_ms)
    }

    /// Each GPU, with its state before and after.
    pub(super) fn states<'a>(&'a self, gpus: &'a [Gpu]) -> impl Iterator<Item = (&'a Gpu, &'a GpuState, &'a GpuState)> {
        gpus.iter().filter_map(|gpu| Some((gpu, self.before.gpu(gpu.index)?, self.after.gpu(gpu.index)?)))
    }
}
