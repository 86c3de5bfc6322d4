//! One member's share in a group, for one step.
//!
//! ```text
//! identity, roster ── meeting ──> bus (a thread) <──> Group: gather values, stop together, settle the blame
//! ```
//!
//! Nothing is taken from anyone who has not proved, by TLS, to hold the key of a member.

mod blame;
mod bus;
pub mod checks;
mod identity;
mod meeting;
mod nccl_log;
pub mod wire;

use std::{
    collections::VecDeque,
    fs,
    net::{IpAddr, TcpListener},
    path::Path,
    sync::mpsc::{self, Receiver},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use assay_report::{
    Cause, Problem,
    roster::{Member, PORT, Roster},
};
pub use blame::Blame;
use bus::{Bus, Message, Sent};
pub use identity::Identity;
use meeting::Meeting;
pub use meeting::{OPEN_THE_POLICY, unusable};
pub use nccl_log::NcclLog;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::Result;

const ROSTER_POLL: Duration = Duration::from_millis(50);
/// How long a member may take over what comes between benchmarks, such as reading its GPUs' state.
const PATIENCE: Duration = Duration::from_mins(2);
/// How long work goes on after another member's has failed, in which a failure of its own may still show.
const GRACE: Duration = Duration::from_secs(2);

pub struct Group {
    place: usize,
    members: Vec<Member>,
    outbox: Option<UnboundedSender<Message>>,
    inbox: Receiver<Sent>,
    bus: Option<JoinHandle<()>>,
    /// Each member's values that have yet to be gathered.
    values: Vec<VecDeque<Value>>,
    /// How each has ended the current benchmark.
    ends: Vec<Option<Blame>>,
    first_failure: Option<Instant>,
    script: Option<String>,
    broken: Option<Problem>,
}

impl Group {
    /// Waits for the roster, for as long as the operator lets the pod live, and then for every member.
    pub fn meet(identity: Identity, address: IpAddr, roster: &Path, is_first: bool, silence: Duration) -> Result<Self> {
        // Before the roster says who leads, so that nobody dials too early.
        let listener = TcpListener::bind((address, PORT))
            .map_err(|error| unusable(format!("cannot listen at {address}, port {PORT}: {error}")))?;
        let members = wait_for_roster(roster).members;
        let key = identity.public_key();
        let place = members.iter().position(|member| member.key == key);
        let place = place.ok_or_else(|| Problem::new(Cause::SetupError, "the roster lacks this pod's key"))?;

        let (outbox, outgoing) = unbounded_channel();
        let (incoming, inbox) = mpsc::channel();
        let (meeting_went, met) = mpsc::channel();
        let bus = Bus { outbox: outgoing, inbox: incoming, silence };
        let meeting = Meeting { identity, members: members.clone(), place, is_first };
        let group = Self {
            place,
            outbox: Some(outbox),
            inbox,
            bus: Some(thread::spawn(move || bus.serve(meeting, listener, meeting_went))),
            values: vec![VecDeque::new(); members.len()],
            ends: vec![None; members.len()],
            first_failure: None,
            script: None,
            broken: None,
            members,
        };
        met.recv().map_err(unusable)?.map(|()| group)
    }

    pub fn place(&self) -> usize {
        self.place
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn own(&self) -> &Member {
        &self.members[self.place]
    }

    /// Takes in one message, if any comes in time.
    pub fn listen(&mut self, within: Duration) {
        let Ok((from, message)) = self.inbox.recv_timeout(within) else { return };
        match message {
            Message::Value(value) => self.values[from].push_back(value),
            Message::Run(place, script) if from == 0 && place == self.place => self.script = Some(script),
            Message::Run(..) => {}
            Message::Ended(blame) => {
                self.ends[from] = Some(blame);
                self.first_failure = self.first_failure.or_else(|| (blame != Blame::None).then(Instant::now));
            }
            Message::BrokenUp(problem) => self.broken = self.broken.take().or(Some(problem)),
        }
    }

    /// Gives this member's part of the next gathering.
    pub fn give(&self, value: Value) {
        self.send(Message::Value(value));
    }

    /// Every member's part, once all have given theirs.
    pub fn gathered(&mut self) -> Option<Vec<Value>> {
        let is_whole = self.values.iter().all(|values| !values.is_empty());
        is_whole.then(|| self.values.iter_mut().filter_map(VecDeque::pop_front).collect())
    }

    pub fn gather<T: Serialize + DeserializeOwned>(&mut self, own: T) -> Result<Vec<T>> {
        self.give(json!(own));
        self.wait_for_all(PATIENCE, |group, place| !group.values[place].is_empty())?;
        serde_json::from_value(json!(self.gathered())).map_err(unusable)
    }

    /// Fails on every member if it does on any, and names those.
    pub fn agree(&mut self, own: Result<()>) -> Result<()> {
        let problems = self.gather(own.err())?;
        let blames: Vec<Blame> =
            problems.iter().map(|it| if it.is_some() { Blame::Own } else { Blame::None }).collect();
        let first = problems.into_iter().enumerate().find_map(|(place, problem)| Some((place, problem?)));
        first.map_or(Ok(()), |(place, problem)| Err(blame::settle(problem, place, &blames, &self.members)))
    }

    /// Has the member at this address run a shell command. Only the leader is obeyed.
    pub fn run_on(&self, address: IpAddr, script: String) {
        if let Some(place) = self.members.iter().position(|member| member.address == address) {
            self.send(Message::Run(place, script));
        }
    }

    pub fn take_script(&mut self) -> Option<String> {
        self.script.take()
    }

    pub fn has_leader_ended(&self) -> bool {
        self.ends[0].is_some()
    }

    /// Whether the benchmark is lost, since another member has failed or gone.
    pub fn must_stop(&self) -> bool {
        self.broken.is_some() || self.first_failure.is_some_and(|since| since.elapsed() >= GRACE)
    }

    /// Waits until every member has ended the benchmark, which the others may take `time_left` for. Gives what becomes
    /// of this member's problem.
    pub fn end(&mut self, problem: Option<Problem>, blame: Blame, time_left: Duration) -> Result<Option<Problem>> {
        self.send(Message::Ended(blame));
        self.wait_for_all(time_left + PATIENCE, |group, place| group.ends[place].is_some())?;
        let blames: Vec<Blame> = self.ends.iter_mut().filter_map(Option::take).collect();
        self.values.iter_mut().for_each(VecDeque::clear);
        self.first_failure = None;
        self.script = None;
        Ok(problem.map(|own| blame::settle(own, self.place, &blames, &self.members)))
    }

    /// It reads no further than it must, since what follows belongs to the next benchmark.
    fn wait_for_all(&mut self, patience: Duration, has_answered: fn(&Self, usize) -> bool) -> Result<()> {
        let deadline = Instant::now() + patience;
        loop {
            let awaited: Vec<usize> = (0..self.members.len()).filter(|place| !has_answered(self, *place)).collect();
            match (&self.broken, deadline.checked_duration_since(Instant::now())) {
                (Some(problem), _) => return Err(problem.clone()),
                _ if awaited.is_empty() => return Ok(()),
                (_, Some(left)) => self.listen(left),
                (_, None) => {
                    let message = format!(
                        "the agent hangs on {}: look for the GPU driver's errors in the kernel log",
                        names(&self.members, awaited)
                    );
                    let problem = Problem::new(Cause::MemberLost, message);
                    self.send(Message::BrokenUp(problem.clone()));
                    return Err(problem);
                }
            }
        }
    }

    fn send(&self, message: Message) {
        self.outbox.iter().for_each(|outbox| drop(outbox.send(message.clone())));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.outbox = None;
        self.bus.take().map(JoinHandle::join);
    }
}

pub fn wait_for_roster(file: &Path) -> Roster {
    loop {
        match fs::read(file).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
            Some(roster) => return roster,
            None => thread::sleep(ROSTER_POLL),
        }
    }
}

/// The nodes at these places, as a message lists them.
fn names(members: &[Member], places: impl IntoIterator<Item = usize>) -> String {
    assay_report::first_few(4, places.into_iter().map(|place| &members[place].node))
}

pub fn interface_of(address: std::net::IpAddr) -> Result<String> {
    crate::host::interface_of(address).ok_or_else(|| unusable(format!("no interface has {address}")))
}
