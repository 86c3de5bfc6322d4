//! Faults of the card itself. Each is worded to follow the GPU's name.

use crate::hardware::{GpuState, RecoveryAction, xid::Xid};

pub fn lost(state: &GpuState) -> Option<String> {
    state.lost.then(|| "has fallen off the bus. Look for Xid 79 in the kernel log, and reboot".into())
}

/// The count starts again when the driver loads, so any error in it has had no reset since.
pub fn ecc_errors(before: &GpuState, after: &GpuState) -> Option<String> {
    let advice = "Reset it, and replace it if they return";
    let new = before.ecc_errors.zip(after.ecc_errors).map_or(0, |(before, after)| after.saturating_sub(before));
    match before.ecc_errors.max(after.ecc_errors)? {
        0 => None,
        _ if new > 0 => Some(format!("had uncorrectable ECC errors during the run: {new}. {advice}")),
        all => Some(format!("has had uncorrectable ECC errors since the driver loaded: {all}. {advice}")),
    }
}

pub fn row_remap(state: &GpuState) -> Option<String> {
    first_set([
        (state.remap_failed, "could not remap a faulty row of memory. Replace it"),
        (state.remap_pending, "has a faulty row of memory that awaits remapping. Reset it"),
    ])
}

pub fn memory_repair(state: &GpuState) -> Option<String> {
    first_set([
        (state.unrepairable, "has faulty memory that cannot be repaired. Replace it"),
        (state.sram_limit_passed, "has had more uncorrectable SRAM errors than its maker allows. Replace it"),
        (state.retirement_pending, "has a faulty page of memory that awaits retirement. Reset it"),
        (state.repair_pending, "has a memory channel or a processor cluster that awaits repair. Reboot the node"),
    ])
}

fn first_set<const N: usize>(flags: [(Option<bool>, &str); N]) -> Option<String> {
    flags.into_iter().find(|(flag, _)| *flag == Some(true)).map(|(_, what)| what.to_owned())
}

pub fn fatal_xid(state: &GpuState) -> Option<String> {
    state.xids.iter().flatten().find_map(|number| match Xid::of(*number) {
        Xid::Fatal(what) => Some(format!("raised Xid {number} during the run: {what}")),
        Xid::OfProgram | Xid::Unclear => None,
    })
}

pub fn recovery_action(state: &GpuState) -> Option<String> {
    let action = match state.recovery_action? {
        RecoveryAction::None => return None,
        RecoveryAction::Reset => "Reset it",
        RecoveryAction::Reboot => "Reboot the node",
        RecoveryAction::DrainPeers => "End all work between it and other GPUs, and look again",
        RecoveryAction::DrainAndReset => "Drain the node, then reset it",
        RecoveryAction::Other => "Do what nvidia-smi -q gives as its GPU Recovery Action",
    };
    Some(format!("needs a recovery action, says its driver. {action}"))
}
