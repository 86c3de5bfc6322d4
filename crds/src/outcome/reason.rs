//! The reasons of runs and nodes. `docs/reasons.md` says what to do about each.

use std::fmt;

use assay_report::{Cause, hardware::FaultKind};
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

/// Why a run or a node is where it is, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "Reason", transform = open_ended)]
pub enum Reason {
    // Pass.
    Passed,
    PassedOnFallback,
    PassedWithoutSpeed,
    PassedThrottlingUnknown,

    // Fail.
    WrongResult,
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
    NetworkSlow,
    NetworkFlaky,
    FabricFault,
    BudgetMissed,
    BelowFloor,
    ScoreTooLow,
    Regression,
    Outlier,

    // Under way.
    Queued,
    Starting,
    Measuring,

    // The run as a whole.
    InvalidSpec,
    NotPermitted,
    NoTargets,
    Cancelled,
    RunTimedOut,
    StoppedEarly,

    // The node cannot take a pod.
    NodeNotFound,
    NodeNotReady,
    NodeCordoned,
    NodeTainted,
    DriverUpgrading,
    AwaitingLabels,
    TooFewGpus,
    Unschedulable,

    // The pod gave no report.
    PodRejected,
    PodAltered,
    ImageUnavailable,
    StartFailed,
    PodLost,
    EvictedByKueue,
    PodTimedOut,
    AgentFailed,
    ReportDamaged,
    ReportMissing,
    NotRecorded,

    // The agent could not measure.
    NoDevice,
    DriverMismatch,
    MissingLibrary,
    HardwareRefused,
    SharedGpu,
    SetupError,
    BenchmarkTimedOut,
    BenchmarkCrashed,
    DeviceError,
    UntrustedTiming,
    CommandFailed,
    UnreadableOutput,

    // A group could not work together.
    MemberLost,
    NetworkUnusable,
    MissingLauncher,
    WrongTransport,

    // What was measured does not support a verdict.
    Throttled,
    ThrottlingUnknown,
    CpuStarved,
    PowerLimited,
    NotMeasured,
    BudgetUnmatched,
    BudgetRequired,
    TargetUnmatched,
    NothingJudged,

    // A recorded verdict that was given up, until the node is measured again.
    Released,
    NodeRecreated,

    // Two sets of measurements cannot be compared.
    NoBaseline,
    UnfairBaseline,
    FactorUnchanged,
    IdenticalSides,
    SidesDiffer,
    ReferenceWrong,
    TooFewRepeats,
    UnequalRepeats,
    KeysDiffer,
    NothingCompared,
    Inconclusive,
    TooNoisy,
    NoCalibration,

    // Never given: a later release's reason reads as this, so that the rest of its object still can be.
    #[serde(other)]
    Unknown,
}

/// The gravest is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gravity {
    WrongResult,
    HardwareFault,
    Slowdown,
}

/// A schema that listed the reasons would refuse the writes of an operator that has one more.
fn open_ended(schema: &mut Schema) {
    let known = schema.remove("enum").unwrap_or_default();
    schema.insert("examples".to_owned(), known);
    schema.insert("maxLength".to_owned(), 64.into());
}

impl Reason {
    /// Whether the work itself broke off. That may be the hardware, so no other doubt and no second try may hide it.
    pub fn is_breakdown(self) -> bool {
        matches!(self, Self::BenchmarkCrashed | Self::BenchmarkTimedOut | Self::DeviceError | Self::CommandFailed)
    }

    /// Whether a Fail for this reason comes and goes, so that one clean run shows little.
    pub fn is_intermittent(self) -> bool {
        matches!(self, Self::WrongResult | Self::EccErrors)
    }

    /// Whether a Fail for this reason is of the node's network, which only a fabric check measures.
    pub fn is_of_fabric(self) -> bool {
        matches!(self, Self::NetworkSlow | Self::NetworkFlaky)
    }

    /// How grave a Fail for this reason is.
    pub fn gravity(self) -> Gravity {
        match self {
            Self::WrongResult => Gravity::WrongResult,
            _ if self.is_slowdown() => Gravity::Slowdown,
            _ => Gravity::HardwareFault,
        }
    }

    /// Whether a Fail for this reason is a measured slowdown, rather than a wrong result or a hardware fault.
    pub fn is_slowdown(self) -> bool {
        matches!(self, Self::BudgetMissed | Self::BelowFloor | Self::ScoreTooLow | Self::Regression | Self::Outlier)
    }
}

impl From<Cause> for Reason {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::NoDevice => Self::NoDevice,
            Cause::DriverMismatch => Self::DriverMismatch,
            Cause::MissingLibrary => Self::MissingLibrary,
            Cause::HardwareRefused => Self::HardwareRefused,
            Cause::SharedGpu => Self::SharedGpu,
            Cause::SetupError => Self::SetupError,
            Cause::BenchmarkTimedOut => Self::BenchmarkTimedOut,
            Cause::BenchmarkCrashed => Self::BenchmarkCrashed,
            Cause::DeviceError => Self::DeviceError,
            Cause::UntrustedTiming => Self::UntrustedTiming,
            Cause::CommandFailed => Self::CommandFailed,
            Cause::UnreadableOutput => Self::UnreadableOutput,
            Cause::NotMeasured => Self::NotMeasured,
            Cause::MemberLost => Self::MemberLost,
            Cause::NetworkUnusable => Self::NetworkUnusable,
            Cause::MissingLauncher => Self::MissingLauncher,
            Cause::WrongTransport => Self::WrongTransport,
        }
    }
}

impl From<FaultKind> for Reason {
    fn from(kind: FaultKind) -> Self {
        match kind {
            FaultKind::MissingGpus => Self::MissingGpus,
            FaultKind::EccErrors => Self::EccErrors,
            FaultKind::RowRemap => Self::RowRemap,
            FaultKind::MemoryRepair => Self::MemoryRepair,
            FaultKind::FatalXid => Self::FatalXid,
            FaultKind::RecoveryNeeded => Self::RecoveryNeeded,
            FaultKind::NvLinkDown => Self::NvLinkDown,
            FaultKind::NvLinkErrors => Self::NvLinkErrors,
            FaultKind::XgmiLinkDown => Self::XgmiLinkDown,
            FaultKind::NvLinkFabricUnhealthy => Self::NvLinkFabricUnhealthy,
            FaultKind::PcieReplays => Self::PcieReplays,
            FaultKind::TestFailed => Self::TestFailed,
            FaultKind::LinkDegraded => Self::LinkDegraded,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
