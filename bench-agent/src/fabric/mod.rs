//! A fabric check, in a run's pods or on bare machines.
//!
//! ```text
//! coordinator ── Order ──> member ── test ──> worker (a child process for each test)
//!      │      <─ Reply ───
//!    check: who is in, and whose turn it is; assay_fabric plans the rounds
//! ```
//!
//! Each member keeps its own account of its tests, so the coordinator's end loses none.

mod check;
pub mod coordinator;
#[cfg(test)]
mod fuzz;
mod link;
pub mod member;
mod ports;
mod protocol;
mod test;

use std::{
    net::{IpAddr, SocketAddr, TcpListener},
    thread,
    time::Duration,
};

use assay_report::{
    Cause, Problem, Report,
    fabric::{Entry, Survey},
    plan::{Fabric, Plan},
    roster::{PORT, Roster},
};
pub use check::Progress;
pub use link::Destination;

use crate::{
    group::{Identity, OPEN_THE_POLICY, unusable},
    supervisor::Scope,
};

/// Every member runs by the time of the roster, but a kubelet may take a minute to show it.
const JOIN_PATIENCE: Duration = Duration::from_mins(2);

/// A pod's part. The one that the roster names also coordinates, in a thread that uses no GPU.
pub fn in_a_pod(plan: &Plan, scope: &Scope, identity: Identity, own: (Entry, IpAddr), roster: Roster) -> Report {
    let (entry, address) = own;
    let fabric: Fabric = plan.fabric.as_deref().cloned().unwrap_or_default();
    let mut member = member::Member::new(plan, scope, entry);
    let Some(leader) = roster.members.first() else {
        return member.end(Err(Problem::new(Cause::SetupError, "the roster names no coordinator")));
    };
    let listener = (!roster.admitted.is_empty()).then(|| TcpListener::bind((address, PORT))).transpose();
    let listener = match listener {
        Ok(listener) => listener,
        Err(error) => return member.end(Err(unusable(format!("cannot listen at {address}, port {PORT}: {error}")))),
    };
    let destination = Destination {
        addresses: vec![SocketAddr::new(leader.address, PORT)],
        name: format!("the coordinator on {}", leader.node),
        key: leader.key.clone(),
        patience: JOIN_PATIENCE,
        refusal: "turned this pod away: the check began without it",
        advice: OPEN_THE_POLICY,
    };
    let survey = Survey {
        settings: fabric.settings,
        // Each run takes other paths than the last.
        seed: roster.at.subsec_nanosecond().unsigned_abs(),
        expected_nodes: roster.admitted.len(),
        entries: Vec::new(),
    };
    thread::scope(|scope| {
        if let Some(listener) = listener {
            let server = coordinator::Server { listener, identity: identity.clone(), admitted: roster.admitted };
            let tell = |_: &Survey, news: Progress| eprintln!("{news}");
            scope.spawn(move || coordinator::run(server, survey, JOIN_PATIENCE, tell).map_err(|it| eprintln!("{it}")));
        }
        let end = member.take_part(identity, destination);
        member.end(end)
    })
}
