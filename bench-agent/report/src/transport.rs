//! How a plan reaches a pod's container, and how its report comes back.
//!
//! The report is one line of the container's log, after a marker. Its SHA-256 is the termination message, which the
//! kubelet delivers by another way, so that a log that was cut, rotated or written over is noticed.

use sha2::{Digest, Sha256};

use crate::{FORMAT_VERSION, Report, plan::Plan};

/// The environment variable from which `bench-agent step` reads its plan.
pub const PLAN_VARIABLE: &str = "ASSAY_PLAN";
/// The most log that is read of one step. Logs rotate at 10 MiB.
pub const MAX_LOG_BYTES: usize = 2 << 20;
const MARKER: &str = "gpu-assay-report: ";

/// Why a report cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("the termination message holds no report digest")]
    NoDigest,
    #[error("the log holds no report in its first {} KiB", MAX_LOG_BYTES >> 10)]
    NoReport,
    #[error("the report in the log does not match its digest")]
    WrongDigest,
    #[error("the report has format version {0}, and this build reads up to {FORMAT_VERSION}")]
    UnknownVersion(u64),
    #[error("the report is malformed: {0}")]
    Malformed(String),
}

/// A report as it leaves a container.
pub struct Sealed {
    /// To print on a line of its own.
    pub log_line: String,
    pub termination_message: String,
}

/// The value of [`PLAN_VARIABLE`]. It holds no `$`, since Kubernetes would expand `$(NAME)` in it.
pub fn encode_plan(plan: &Plan) -> serde_json::Result<String> {
    Ok(serde_json::to_string(plan)?.replace('$', "\\u0024"))
}

pub fn seal(report: &Report) -> serde_json::Result<Sealed> {
    let json = serde_json::to_string(report)?;
    Ok(Sealed { termination_message: digest(json.as_bytes()), log_line: format!("{MARKER}{json}") })
}

/// Finds the report that the termination message vouches for in a container's log.
pub fn open(log: &[u8], termination_message: &str) -> Result<Report, Damage> {
    let wanted = termination_message.trim();
    if !wanted.starts_with("sha256:") {
        return Err(Damage::NoDigest);
    }
    let mut reports =
        log.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(MARKER.as_bytes())).peekable();
    reports.peek().ok_or(Damage::NoReport)?;
    decode(reports.find(|json| digest(json) == wanted).ok_or(Damage::WrongDigest)?)
}

/// Reads a report's JSON. A refusal names the version first, since a newer format may not parse at all.
pub fn decode(json: &[u8]) -> Result<Report, Damage> {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Versioned {
        format_version: u64,
    }
    let is_known = |report: &Report| (1..=FORMAT_VERSION).contains(&report.format_version);
    // Naming the field at fault doubles the work, so only a report that is refused is read again for that.
    if let Some(report) = serde_json::from_slice(json).ok().filter(is_known) {
        return Ok(report);
    }
    let Versioned { format_version } =
        serde_json::from_slice(json).map_err(|error| Damage::Malformed(error.to_string()))?;
    if !(1..=FORMAT_VERSION.into()).contains(&format_version) {
        return Err(Damage::UnknownVersion(format_version));
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json))
        .map_err(|error| Damage::Malformed(error.to_string()))
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn report() -> Report {
        let plan = json!({"benchmarks": [{"name": "$(HOME)", "gemm": {}}]});
        let report =
            json!({"formatVersion": 1, "agentVersion": "1", "startedAt": "2026-01-01T00:00:00Z", "plan": plan});
        serde_json::from_value(report).unwrap()
    }

    #[test]
    fn a_report_is_found_among_noise_and_look_alikes() {
        let sealed = seal(&report()).unwrap();
        let log = [b"\xff\xfe\n", MARKER.as_bytes(), b"{}\n", sealed.log_line.as_bytes(), b"\nbye\n"].concat();
        assert_eq!(open(&log, &sealed.termination_message).unwrap(), report());
    }

    #[test]
    fn each_damage_is_named() {
        let Sealed { log_line, termination_message } = seal(&report()).unwrap();
        assert!(matches!(open(log_line.as_bytes(), ""), Err(Damage::NoDigest)));
        assert!(matches!(open(b"hello\n", &termination_message), Err(Damage::NoReport)));
        assert!(matches!(open(&log_line.as_bytes()[..60], &termination_message), Err(Damage::WrongDigest)));
        assert!(matches!(decode(br#"{"formatVersion": 3}"#), Err(Damage::UnknownVersion(3))));
        let error = decode(br#"{"formatVersion": 1, "startedAt": 5}"#).unwrap_err();
        assert!(error.to_string().contains("startedAt"), "{error}");
    }

    #[test]
    fn an_encoded_plan_gives_kubernetes_nothing_to_expand() {
        let encoded = encode_plan(&report().plan).unwrap();
        assert!(!encoded.contains('$'));
        assert_eq!(serde_json::from_str::<Plan>(&encoded).unwrap(), report().plan);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_changed_byte_is_noticed(index in any::<prop::sample::Index>(), flip in 1..=255_u8) {
            let sealed = seal(&report()).unwrap();
            let mut log = sealed.log_line.into_bytes();
            *index.get_mut(&mut log) ^= flip;
            prop_assert!(open(&log, &sealed.termination_message).is_err());
        }
    }
}
