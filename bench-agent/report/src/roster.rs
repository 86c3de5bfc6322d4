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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub node: Text<253>,
    pub address: IpAddr,
    /// Its SubjectPublicKeyInfo, in hexadecimal.
    pub key: String,
}

/// Why a step's group broke up, if that is how the step ended.
pub fn break_up(exit_code: i32, termination_message: &str) -> Option<Problem> {
    serde_json::from_str(termination_message).ok().filter(|_| exit_code == i32::from(BROKE_UP))
}
