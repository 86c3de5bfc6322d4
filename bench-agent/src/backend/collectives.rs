//! What a backend needs for collectives, within a node or across a group.

use std::ops::Range;

use assay_report::{
    Cause, Problem,
    plan::{CollectiveType, Sweep},
    roster::Member,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Backend, BufferOf};
use crate::Result;

pub trait Collectives: Backend {
    /// Devices that take part in collectives, ranked by member and then in the order given.
    type Group;

    /// Also names the library that does the work. Every member of a membership has as many devices.
    fn join(&self, devices: &[Self::Device], membership: Option<&Membership<'_>>) -> Result<(Self::Group, String)>;
    /// Queues one collective on each of this node's ranks.
    fn exchange(&self, group: &Self::Group, sweep: Sweep, ranks: &[Rank<'_, Self>]) -> Result<()>;
    /// Queues a message to the rank at this place, and one from it, in a group with one device on each node.
    fn swap(&self, group: &Self::Group, peer: usize, rank: &Rank<'_, Self>) -> Result<()>;
    fn fill_share(&self, rank: &Rank<'_, Self>, share: &Share) -> Result<()>;
    /// Waits, and counts the words that are as [`Self::fill_share`] would write them.
    fn count_right(&self, rank: &Rank<'_, Self>, shares: &[Share]) -> Result<u64>;
}

/// The nodes that a collective spans.
pub struct Membership<'a> {
    pub members: &'a [Member],
    /// Which of them this is.
    pub place: usize,
    /// Waits until each member has given a value, and returns them all. No outsider can read or change them.
    pub gather: &'a dyn Fn(Value) -> Vec<Value>,
}

impl Membership<'_> {
    pub fn gather<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<Vec<T>> {
        let out_of_step =
            |error| Problem::new(Cause::BenchmarkCrashed, format!("the members are out of step: {error}"));
        serde_json::from_value((self.gather)(json!(own)).into()).map_err(out_of_step)
    }
}

/// One device's part in a collective. The ranges are words of its buffer, and overlap if it works in place.
pub struct Rank<'a, F: Backend + ?Sized> {
    pub device: &'a F::Device,
    pub buffer: &'a BufferOf<F>,
    pub send: Range<usize>,
    pub receive: Range<usize>,
}

/// Words of a buffer that hold the sum of some ranks' seeded inputs, from word `first` of those inputs on.
pub struct Share {
    pub words: Range<usize>,
    pub ranks: Range<usize>,
    pub first: usize,
    pub dtype: CollectiveType,
    pub seed: u32,
}
