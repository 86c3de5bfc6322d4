//! What the supervisor and its worker say to each other, one line of JSON at a time.

use std::time::Duration;

use assay_report::{
    Answer, Label, Problem, Series, Text,
    plan::{Kind, Sampling},
    roster::Member,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backend::{Specification, Target};

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Run(Box<Work>),
    /// The answer to [`Event::LinkBusy`].
    LinkRead,
    /// The answer to [`Event::Gives`]: every member's value.
    Gathered(Vec<Value>),
}

/// One benchmark to run.
#[derive(Debug, Serialize, Deserialize)]
pub struct Work {
    pub kind: Kind,
    pub sampling: Sampling,
    /// The same for all of a worker's life. With none, the CPU stands in.
    pub targets: Vec<Target>,
    /// How long ago the report started.
    pub elapsed: Duration,
    /// In a group: this node's place, and all the members.
    pub company: Option<(usize, Vec<Member>)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// Work on a GPU began. One that never ended is where a hang or a crash happened.
    Began(u16),
    Ended(u16),
    /// The GPU's PCIe link is under load, and stays so until the supervisor has read it.
    LinkBusy(u16),
    /// CUDA has opened the GPU.
    Opened(u16, Specification),
    /// A thread that timed work by the host's clock waited for a processor for this percentage of its time.
    Starved(u8),
    /// Its part of a gathering among the members of its group. It waits for the answer.
    Gives(Value),
    Workload(Label),
    Library(Label),
    Series(Series),
    Answer(Answer),
    NotApplicable(Text),
    Warning(Text),
    Problem(Problem),
    /// The benchmark is over, and the worker awaits the next.
    Done,
}
