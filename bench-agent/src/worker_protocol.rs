//! What the supervisor and its worker say to each other, one line of JSON at a time.

use std::time::Duration;

use assay_report::{
    Answer, Finite, Label, Problem, Series, Text,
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
    /// A fabric test, which is a worker's only work.
    Test(Box<FabricTest>),
    /// The answer to this rail's [`RailEvent::Gives`].
    GatheredOnRail(usize, Vec<Value>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FabricTest {
    /// One for each rail. With none, the CPU stands in with one rail.
    pub targets: Vec<Target>,
    pub members: Vec<Member>,
    /// Which of them this is.
    pub place: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum RailEvent {
    /// Its part of a gathering among this rail's ends. It waits for the answer.
    Gives(Value),
    /// It has turned to the peer at this place.
    Turned(usize),
    /// The peer's place, the GB/s each way, and the percentage of that time for which an end had no processor.
    Timed(usize, Finite, u8),
    Failed(Problem),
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
    pub membership: Option<(usize, Vec<Member>)>,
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
    /// Of the rail at this place among the targets.
    Rail(usize, RailEvent),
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
