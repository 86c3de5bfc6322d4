//! How the members of a group learn of each other, and how a step says that its group broke up.
//!
//! ```text
//! enrol ── public key, as its termination message ──> operator ── Roster, as an annotation ──> step
//! ```
//!
//! All of it may be read by anyone. The private keys never leave their pods.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Problem, Text};

/// The variable that holds a member's own address.
pub const ADDRESS_VARIABLE: &str = "ASSAY_ADDRESS";
/// The variable that names the folder of a member's key.
pub const KEY_FOLDER_VARIABLE: &str = "ASSAY_KEY_FOLDER";
/// The variable that names the file in which the roster appears.
pub const ROSTER_VARIABLE: &str = "ASSAY_ROSTER";
/// Where the first member listens.
pub const PORT: u16 = 7400;
/// The exit code of a step whose group cannot go on. Its termination message is a [`Problem`].
pub const BROKE_UP: u8 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// When it was handed out.
    pub at: Timestamp,
    /// The first one leads.
    pub members: Vec<Member>,
    /// In a fabric check the members are only its coordinator. That one is also given the [`fingerprint`] of every key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub admitted: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub node: Text<253>,
    pub address: IpAddr,
    /// Its SubjectPublicKeyInfo, in hexadecimal.
    pub key: String,
}

/// Half of a key's SHA-256, so that those of 5,000 nodes fit in a pod's annotations.
pub fn fingerprint(key: &str) -> String {
    hex::encode(&Sha256::digest(key)[..16])
}

/// Why a step's group broke up, if that is how the step ended.
pub fn break_up(exit_code: i32, termination_message: &str) -> Option<Problem> {
    serde_json::from_str(termination_message).ok().filter(|_| exit_code == i32::from(BROKE_UP))
}
