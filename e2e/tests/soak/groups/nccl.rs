//! NVIDIA's own NCCL, as far as it goes with no driver.

use std::{fs, os::unix::fs::symlink};

use anyhow::Result;
use assay_crds::outcome::Reason;
use assay_e2e::{Gang, installed, stand_in};
use serde_json::json;

/// Every function is found, an id is made and shared, and the log is written and read.
#[test]
fn it_takes_the_calls_until_it_needs_a_gpu() -> Result<()> {
    let gang = Gang::enrol(2)?;
    for place in 0..2 {
        stand_in::install(&gang.folder(place), "")?;
        fs::remove_file(gang.folder(place).join("libnccl.so.2"))?;
        for library in ["libnccl.so.2", "libstdc++.so.6", "libgcc_s.so.1"] {
            symlink(installed("nvidia/nccl-2.29/lib").join(library).canonicalize()?, gang.folder(place).join(library))?;
        }
    }
    let plan = json!({"benchmarks": [{"name": "across", "collective": {"sizes": [4096]}}], "group": {"size": 2}});
    let step = gang.merge(gang.start_all(&serde_json::from_value(plan)?)?)??;
    let outcome = assay_verdict::judge_node(&Default::default(), [&step.report]).outcome;
    assert_eq!(outcome.reason, Reason::DeviceError, "{outcome:?}");
    assert!(
        outcome.message.contains("on every member: NCCL could not") && outcome.message.contains("NCCL warned: "),
        "{outcome:?}"
    );
    Ok(())
}
