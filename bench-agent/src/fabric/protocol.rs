//! What the coordinator and a member say to each other, one line of JSON at a time.

use std::{net::IpAddr, time::Duration};

use assay_report::{
    Problem,
    fabric::{Entry, Settings},
    roster::Member,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A member's first line. Every version begins with one that has `version`, and understands [`Order::Leave`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    /// Where its peers reach it.
    pub address: IpAddr,
    /// Where it reached the coordinator.
    pub dialled: IpAddr,
    pub entry: Entry,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// Its part of a gathering on a rail of its test.
    Gives(usize, Value),
    /// What it saw in its test, or at the end.
    Saw(Box<Entry>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    Run(Assignment),
    /// Every member's part of a gathering on a rail.
    Gathered(usize, Vec<Value>),
    /// Another member of the test has failed or gone.
    Stop,
    /// No round is left.
    Finish,
    /// It is refused, or takes no further part.
    Leave(Problem),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub round: u16,
    pub settings: Settings,
    /// Two for a pair, and more for all-to-all.
    pub members: Vec<Member>,
    pub place: usize,
}

/// How long a test of so many nodes may take.
pub fn time_limit(settings: &Settings, members: usize) -> Duration {
    settings.test_timeout.get() + Duration::from_secs(members.saturating_sub(2) as u64)
}
