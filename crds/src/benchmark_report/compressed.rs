//! Evidence as one string. The API server decodes, checks and encodes each JSON value of an object several times for
//! one write, and evidence has thousands.

use std::io;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Evidence, MAX_REPORT_BYTES};
use crate::gzip;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct CompressedEvidence(#[schemars(length(max = MAX_REPORT_BYTES))] String);

/// Why compressed evidence cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("compressedEvidence is damaged: {0}")]
pub struct DamagedEvidence(String);

impl CompressedEvidence {
    /// Fails if the evidence is too large to be stored as it is, since it could then not be opened again.
    pub fn new(evidence: &Evidence) -> io::Result<Self> {
        gzip::encode(&gzip::within(serde_json::to_vec(evidence)?, MAX_REPORT_BYTES)?).map(Self)
    }

    pub fn open(&self) -> Result<Evidence, DamagedEvidence> {
        let evidence = gzip::decode(&self.0, MAX_REPORT_BYTES).and_then(|json| Ok(serde_json::from_slice(&json)?));
        evidence.map_err(|cause| DamagedEvidence(cause.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::benchmark_report::NodeRecord;

    fn evidence() -> Evidence {
        Evidence { pod_uid: "u".into(), warnings: vec!["warm".into(); 9], ..Evidence::default() }
    }

    #[test]
    fn a_record_gives_the_same_evidence_in_either_form() {
        let compressed_evidence = Some(CompressedEvidence::new(&evidence()).unwrap());
        let plain = NodeRecord { evidence: Some(evidence()), ..NodeRecord::default() };
        for mut record in [plain, NodeRecord { compressed_evidence, ..NodeRecord::default() }] {
            assert_eq!(record.take_evidence().unwrap(), Some(evidence()));
            assert_eq!(record, NodeRecord::default());
        }
    }

    #[test]
    fn no_change_of_one_character_gives_other_evidence() {
        let whole = CompressedEvidence::new(&evidence()).unwrap().0;
        for index in 0..whole.len() {
            let mut changed = whole.clone();
            changed.replace_range(index..=index, if &whole[index..=index] == "A" { "B" } else { "A" });
            assert!(CompressedEvidence(changed).open().ok().is_none_or(|opened| opened == evidence()), "{index}");
            assert!(CompressedEvidence(whole[..index].to_owned()).open().is_err(), "{index}");
        }
    }

    #[test]
    fn what_unfolds_past_the_limit_is_refused() {
        let mut json = serde_json::to_vec(&evidence()).unwrap();
        json.resize(MAX_REPORT_BYTES, b' ');
        assert!(CompressedEvidence(gzip::encode(&json).unwrap()).open().is_ok());
        json.push(b' ');
        let refusal = CompressedEvidence(gzip::encode(&json).unwrap()).open().unwrap_err();
        assert_eq!(refusal.to_string(), "compressedEvidence is damaged: it holds more than 256 KiB");
    }
}
