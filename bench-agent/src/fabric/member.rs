//! One node's part in a fabric check: it does as the coordinator says, and keeps its own account.

use std::{path::Path, time::Duration};

use assay_report::{
    Report,
    fabric::{CPU_HARDWARE, Entry},
    plan::{Network, Plan},
};

use super::{
    link::{Destination, Link},
    ports::Ports,
    protocol::{Hello, Order, Reply, VERSION},
    test,
};
use crate::{
    Result,
    backend::Target,
    group::{Identity, checks},
    supervisor::{self, Scope},
};

const PORTS_FOLDER: &str = "/sys/class/infiniband";
const IDLE_POLL: Duration = Duration::from_secs(60);

pub struct Member {
    report: Report,
    entry: Entry,
    targets: Vec<Target>,
    network: Option<Network>,
    ports: Ports,
}

impl Member {
    /// `entry` has its name and its switch.
    pub fn new(plan: &Plan, scope: &Scope, mut entry: Entry) -> Self {
        let (report, targets) = supervisor::look_over(plan, scope);
        let network = plan.fabric.as_ref().and_then(|fabric| fabric.network.clone());
        let gpus = &report.environment.gpus;
        let hardware =
            gpus.first().map_or(CPU_HARDWARE.to_owned(), |first| format!("{} x {}", gpus.len(), first.model));
        entry.hardware = Some(hardware.into());
        entry.problem = report.problem.clone().or_else(|| network.iter().try_for_each(checks::verbs).err());
        Self { report, entry, targets, network, ports: Ports::read(Path::new(PORTS_FOLDER)) }
    }

    /// One that is unfit joins all the same, to say so, and nobody waits for it.
    pub fn take_part(&mut self, identity: Identity, destination: Destination) -> Result<()> {
        let link = Link::open(&identity, destination)?;
        let dialled = link.dialled;
        link.send(&Hello { version: VERSION.to_owned(), address: link.address, dialled, entry: self.entry.clone() });
        // A peer may still be reading from the last test's worker, so that lives until the next order.
        let mut _worker = None;
        loop {
            let mut seen = Entry::of(&self.entry.node);
            match link.next(IDLE_POLL)? {
                Some(Order::Run(assignment)) => {
                    _worker = None;
                    let peers = assignment.members.iter().map(|member| &member.node).filter(|it| **it != seen.node);
                    eprintln!("round {}: with {}", assignment.round, assay_fabric::listed(peers));
                    _worker = test::run(&link, &assignment, &self.targets, self.network.as_ref(), &mut seen)?;
                }
                Some(Order::Finish) => {
                    seen.ports = Ports::read(Path::new(PORTS_FOLDER)).since(&self.ports);
                    seen.finished = true;
                }
                _ => continue,
            }
            link.send(&Reply::Saw(seen.clone().into()));
            self.entry.add(seen);
            if self.entry.finished {
                link.close();
                return Ok(());
            }
        }
    }

    /// Its report, with why its part ended early, if it did.
    pub fn end(mut self, end: Result<()>) -> Report {
        self.entry.problem = self.entry.problem.take().or(end.err());
        Report { fabric: Some(self.entry.into()), ..self.report }
    }
}
