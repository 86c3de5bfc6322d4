//! What a failed test of DCGM means. It says Fail for a setting, for an error of its own and for a broken GPU alike.

use super::shape::Error;
use crate::hardware::FaultKind::{self, *};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    WrongResult,
    Fault(FaultKind),
    Setting,
    /// The hardware may be the cause, and so may another process or DCGM itself.
    Unclear,
}

/// Each meaning with its codes in `dcgm_errors.h`, and parts of their messages for versions that print no code.
const ERRORS: [(Meaning, &[u32], &[&str]); 12] = [
    (
        Meaning::WrongResult,
        &[52, 58, 79, 86, 87, 111, 113, 114, 115, 116],
        &["faulty memory elements", "memory mismatch", "miscompare", "in a peer-to-peer test", "nan-value"],
    ),
    (Meaning::Fault(EccErrors), &[4, 57, 103, 106], &["double-bit", "ecc_dbe"]),
    (Meaning::Fault(RowRemap), &[80, 84, 85], &["row remapping", "rows were remapped"]),
    (Meaning::Fault(MemoryRepair), &[6, 7, 8, 83], &["retired page", "pending page retirements"]),
    (Meaning::Fault(FatalXid), &[81], &["uncontained error"]),
    (Meaning::Fault(NvLinkDown), &[14, 88, 99, 100], &["is currently down", "nvlinks are up"]),
    (Meaning::Fault(NvLinkErrors), &[13, 70, 71], &["nvlink errors"]),
    (Meaning::Fault(NvLinkFabricUnhealthy), &[15, 17, 109, 112], &["detected fatal"]),
    (Meaning::Fault(LinkDegraded), &[45, 46], &["is running at pci link"]),
    (Meaning::Fault(PcieReplays), &[3, 98, 104, 107], &["pcie replay", "pcie_replay"]),
    // The InfoROM, heat, speeds under DCGM's own thresholds, single-bit errors past its threshold, and the EUD.
    (
        Meaning::Fault(TestFailed),
        &[9, 10, 30, 31, 40, 41, 42, 43, 50, 62, 95, 102, 105, 110],
        &[
            "corrupt inforom",
            "thermal violation",
            "allowed temperature",
            "clocks are being throttled",
            "minimum required bandwidth",
            "maximum allowed latency",
            "desired stress level",
            "only achieved a memory bandwidth",
        ],
    ),
    (
        Meaning::Setting,
        &[18, 20, 21, 22, 23, 24, 25, 26, 28, 29, 48, 55, 56, 60, 61, 68, 72, 73, 74, 78, 82, 89, 90, 91, 96, 108],
        &["cannot open library", "persistence mode", "allocate", "enforced power limit", "permissions", "ecc is not"],
    ),
];

/// A later code is known only by its category.
const LAST_KNOWN_CODE: u32 = 116;

pub fn meaning(error: &Error, test: &str, is_deployment: bool) -> Meaning {
    let found = match error {
        Error::Coded { error_id: Some(code), error_category, .. } if *code > LAST_KNOWN_CODE => match error_category {
            Some(9..=15) => Some(Meaning::Fault(TestFailed)),
            Some(3 | 4) => Some(Meaning::Setting),
            _ => None,
        },
        Error::Coded { error_id: Some(code), .. } => {
            ERRORS.iter().find(|(_, codes, _)| codes.contains(code)).map(|it| it.0)
        }
        _ => {
            let words = error.words().to_lowercase();
            let known = ERRORS.iter().find(|(.., parts)| parts.iter().any(|part| words.contains(part)));
            known.map(|it| it.0).or(Some(of_test(test, is_deployment)).filter(|it| *it == Meaning::Setting))
        }
    };
    found.unwrap_or(Meaning::Unclear)
}

/// What it means that this test failed and gave no cause. Version 4 has all checks of a deployment in `software`.
pub fn of_test(test: &str, is_deployment: bool) -> Meaning {
    match test {
        "Page Retirement/Row Remap" | "Page Retirement" | "Inforom" => Meaning::Fault(TestFailed),
        "software" => Meaning::Unclear,
        _ if is_deployment => Meaning::Setting,
        _ => Meaning::Fault(TestFailed),
    }
}
