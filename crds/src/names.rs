//! Labels, and names that stay within Kubernetes' bounds whatever they are made from.

use sha2::{Digest, Sha256};

/// On reports and agent pods: the run's name, as [`label_value`] gives it.
pub const RUN_LABEL: &str = "gpuassay.dev/run";
/// On reports and agent pods: the run's UID.
pub const RUN_UID_LABEL: &str = "gpuassay.dev/run-uid";
/// On reports, agent pods and the runs of idle nodes: the node's name, as [`label_value`] gives it.
pub const NODE_LABEL: &str = "gpuassay.dev/node";
/// On a schedule's runs: its name, as [`label_value`] gives it.
pub const SCHEDULE_LABEL: &str = "gpuassay.dev/schedule";
/// On a schedule's runs: what made it, as a [`Trigger`](crate::benchmark_schedule::Trigger).
pub const TRIGGER_LABEL: &str = "gpuassay.dev/trigger";
/// An annotation of a group's pods, once they all run: each member's address and public key.
pub const ROSTER_ANNOTATION: &str = "gpuassay.dev/roster";
/// On everything that the operator creates.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "gpu-assay");

const LABEL_VALUE_LENGTH: usize = 63;
const HASH_LENGTH: usize = 10;

/// A name of at most `max_length` characters: as much of `readable` as fits, then a hash of `identity`.
/// `readable` is made of object names.
pub fn hashed(readable: &str, identity: &[&str], max_length: usize) -> String {
    let head: String = readable.replace('.', "-").chars().take(max_length - HASH_LENGTH - 1).collect();
    format!("{}-{}", head.trim_end_matches('-'), hash(identity, HASH_LENGTH))
}

/// So many hexadecimal digits that stand for `identity`.
pub fn hash(identity: &[&str], digits: usize) -> String {
    hex::encode(Sha256::digest(identity.join("\0"))).chars().take(digits).collect()
}

/// An object's name as a label value: itself where it fits, else shortened with a hash.
pub fn label_value(name: &str) -> String {
    if name.len() <= LABEL_VALUE_LENGTH { name.to_owned() } else { hashed(name, &[name], LABEL_VALUE_LENGTH) }
}

/// Whether it holds only what the key or value of a label or a taint may.
pub fn has_only_label_characters(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_fit_and_stay_apart() {
        let [a, b] = ["a", "b"].map(|end| label_value(&format!("{}.{}{end}", "x".repeat(51), "y".repeat(200))));
        assert_ne!(a, b);
        assert!(a.len() <= 63 && !a.contains(['.', 'y']) && !a.contains("--"), "{a}");
        assert_eq!(label_value("node-1.example.com"), "node-1.example.com");
    }

    #[test]
    fn parts_of_an_identity_do_not_run_together() {
        assert_ne!(hashed("a-b-c", &["a-b", "c"], 63), hashed("a-b-c", &["a", "b-c"], 63));
    }
}
