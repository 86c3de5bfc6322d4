//! One test, as one of its members runs it: in a child process, to a deadline.

use std::{
    collections::BTreeMap,
    sync::mpsc::RecvTimeoutError,
    time::{Duration, Instant},
};

use assay_report::{
    Cause, Finite, Measured, Problem,
    fabric::{AllToAllTest, Entry, PairTest},
    plan::{Network, SOCKET},
};

use super::{
    link::Link,
    protocol::{Assignment, Order, Reply, time_limit},
};
use crate::{
    Result,
    backend::Target,
    group::NcclLog,
    supervisor::Child,
    worker_protocol::{Event, FabricTest, RailEvent, Request},
};

const POLL: Duration = Duration::from_millis(10);
/// How long work goes on after another member's has failed, in which the other rails may still end.
const GRACE: Duration = Duration::from_secs(2);

/// How far one rail has come.
#[derive(Clone, Default)]
struct Rail {
    /// By the peer's place: GB/s, and the percentage of the time without a processor.
    timed: BTreeMap<usize, (Finite, u8)>,
    peer: Option<usize>,
}

/// Adds the test to `seen`, or else why the member is unfit for any. Fails if the coordinator is lost.
pub fn run(
    link: &Link,
    assignment: &Assignment,
    targets: &[Target],
    network: Option<&Network>,
    seen: &mut Entry,
) -> Result<Option<Child>> {
    let (mut child, log) = match start(assignment, targets, network) {
        Ok(started) => started,
        Err(problem) => {
            seen.problem = Some(problem);
            return Ok(None);
        }
    };
    let mut rails = vec![Rail::default(); targets.len().max(1)];
    let mut measured = Measured { problem: follow(link, assignment, &mut child, &mut rails)?, ..Measured::default() };
    log.add_to(&mut measured, &Default::default());
    let took_tcp = measured.execution.iter().flat_map(|it| &it.transports).any(|it| **it == format!("NET/{SOCKET}"));
    match measured.problem {
        _ if took_tcp && !network.is_some_and(Network::is_tcp) => {
            let message = "its GPUs talked over TCP. Name the RDMA network or transport, or TCP if that is meant.";
            seen.problem = Some(Problem::new(Cause::WrongTransport, message));
        }
        Some(own) if matches!(own.cause, Cause::MissingLibrary | Cause::DriverMismatch | Cause::SetupError) => {
            seen.problem = Some(own);
        }
        failure if assignment.members.len() == 2 => seen.pairs.push(of_pair(assignment, &rails, failure)),
        failure => seen.all_to_all.push(of_all_to_all(assignment, &rails, failure)),
    }
    Ok(Some(child))
}

fn start(assignment: &Assignment, targets: &[Target], network: Option<&Network>) -> Result<(Child, NcclLog)> {
    let interface = crate::group::interface_of(assignment.members[assignment.place].address)?;
    let unfit = |error: std::io::Error| Problem::new(Cause::SetupError, format!("cannot start a test: {error}"));
    let log = NcclLog::new().map_err(unfit)?;
    let mut variables = log.worker_variables(network, &interface);
    // Within an NVLink domain NCCL would leave the network out.
    variables.push(("NCCL_MNNVL_ENABLE".to_owned(), "0".to_owned()));
    let mut child = Child::spawn(targets, &variables).map_err(unfit)?;
    let test = FabricTest { targets: targets.to_vec(), members: assignment.members.clone(), place: assignment.place };
    child.send(&Request::Test(test.into()));
    Ok((child, log))
}

/// Gives the first thing that went wrong.
fn follow(link: &Link, assignment: &Assignment, child: &mut Child, rails: &mut [Rail]) -> Result<Option<Problem>> {
    let limit = time_limit(&assignment.settings, assignment.members.len());
    let mut deadline = Instant::now() + limit;
    let mut failure = None;
    let mut is_stopped = false;
    while Instant::now() < deadline {
        match link.next(Duration::ZERO)? {
            Some(Order::Gathered(rail, values)) => child.send(&Request::GatheredOnRail(rail, values)),
            Some(Order::Stop) => {
                is_stopped |= Instant::now() + GRACE < deadline;
                deadline = deadline.min(Instant::now() + GRACE);
            }
            _ => {}
        }
        match child.next_event(POLL) {
            Ok(Event::Rail(rail, RailEvent::Gives(value))) => link.send(&Reply::Gives(rail, value)),
            Ok(Event::Rail(rail, RailEvent::Turned(peer))) => rails[rail].peer = Some(peer),
            Ok(Event::Rail(rail, RailEvent::Timed(peer, bandwidth, waited))) => {
                rails[rail].timed.insert(peer, (bandwidth, waited));
            }
            Ok(Event::Rail(_, RailEvent::Failed(problem))) => failure = failure.or(Some(problem)),
            Ok(Event::Done) => return Ok(failure),
            Ok(_) | Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                let message = format!("the measuring process ended with {}", child.exit_status());
                return Ok(failure.or(Some(Problem::new(Cause::BenchmarkCrashed, message))));
            }
        }
    }
    let message = if is_stopped {
        "it did not end, and was stopped once another member had failed".to_owned()
    } else {
        format!("it hung, and was stopped within {}", assay_report::Duration::from(limit))
    };
    Ok(failure.or(Some(Problem::new(Cause::BenchmarkTimedOut, message))))
}

fn of_pair(assignment: &Assignment, rails: &[Rail], failure: Option<Problem>) -> PairTest {
    let timed = || rails.iter().map(|rail| rail.timed.values().next());
    PairTest {
        round: assignment.round,
        peer: assignment.members[1 - assignment.place].node.clone(),
        rails: timed().map(|timed| timed.map(|(bandwidth, _)| *bandwidth)).collect(),
        waited_percent: timed().flatten().map(|(_, waited)| *waited).max().unwrap_or(0),
        failure: failure.map(|problem| (*problem.message).into()),
    }
}

/// A peer's figure is that of its slowest rail. One that a wait for a processor may have slowed is no suspect.
fn of_all_to_all(assignment: &Assignment, rails: &[Rail], failure: Option<Problem>) -> AllToAllTest {
    let Assignment { round, members, settings, .. } = assignment;
    let name = |place: usize| members[place].node.clone();
    let figure = |peer: usize| {
        let (bandwidth, waited) = rails.iter().map(|rail| rail.timed.get(&peer)).min().flatten()?;
        Some((peer, *bandwidth)).filter(|_| 2.0 * f64::from(*waited) < settings.max_deviation.get())
    };
    let (slow, fastest) = assay_fabric::slow_peers(settings, (0..members.len()).filter_map(figure).collect());
    let stuck_on = rails.iter().find_map(|rail| rail.peer.filter(|peer| !rail.timed.contains_key(peer)));
    AllToAllTest {
        round: *round,
        first: name(0),
        size: members.len() as u16,
        fastest: fastest.map(name),
        slow: slow.into_iter().map(name).collect(),
        stuck_on: stuck_on.map(name),
        failure: failure.map(|problem| (*problem.message).into()),
    }
}
