//! Runs all rails of a fabric test at once, each in a thread and a communicator of its own.

use std::{
    sync::{
        Arc, Condvar, Mutex, PoisonError,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::Duration,
};

use serde_json::Value;

use super::Line;
use crate::{
    backend::{Collectives, Membership, fallback::Cpu},
    bench::{Reporter, rail},
    vendor::nvidia::compute::Cuda,
    worker_protocol::{Event, FabricTest, RailEvent},
};

/// How long a rail that is connected waits for the others. A dead one must not keep the rest from being measured.
const START_PATIENCE: Duration = Duration::from_secs(5);

/// Gives the way to answer each rail's gatherings.
pub fn start(test: FabricTest, line: Arc<Line>) -> Vec<Sender<Vec<Value>>> {
    let (senders, gatherings) = (0..test.targets.len().max(1)).map(|_| mpsc::channel()).unzip();
    thread::spawn(move || {
        match (!test.targets.is_empty()).then(|| Cuda::start(&test.targets)) {
            None => run(&Cpu, &test, gatherings, &line),
            Some(Ok(cuda)) => run(&cuda, &test, gatherings, &line),
            Some(Err(problem)) => line.send(Event::Rail(0, RailEvent::Failed(problem))),
        }
        line.send(Event::Done);
    });
    senders
}

fn run(backend: &impl Collectives, test: &FabricTest, gatherings: Vec<Receiver<Vec<Value>>>, line: &Line) {
    let unready = Mutex::new(gatherings.len());
    let all_are_ready = Condvar::new();
    let start_together = || {
        let mut unready = unready.lock().unwrap_or_else(PoisonError::into_inner);
        *unready -= 1;
        all_are_ready.notify_all();
        drop(all_are_ready.wait_timeout_while(unready, START_PATIENCE, |unready| *unready > 0));
    };
    thread::scope(|scope| {
        for (number, (gpu, gatherings)) in backend.gpus().into_iter().zip(gatherings).enumerate() {
            scope.spawn(move || {
                let report = |event: RailEvent| line.send(Event::Rail(number, event));
                let gather = |own: Value| {
                    report(RailEvent::Gives(own));
                    gatherings.recv().unwrap_or_default()
                };
                let membership = Membership { members: &test.members, place: test.place, gather: &gather };
                if let Err(problem) = rail::run(backend, gpu, &membership, start_together, report) {
                    report(RailEvent::Failed(problem));
                }
            });
        }
    });
}
