//! The child process that measures. It serves benchmark after benchmark, since starting CUDA takes seconds.

mod rails;

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Sender},
    },
    thread,
    time::Instant,
};

use nix::sys::signal::{Signal, raise};
use serde_json::Value;

use crate::{
    backend::{Membership, fallback::Cpu},
    bench::{self, Job, Reporter},
    vendor::nvidia::compute::Cuda,
    worker_protocol::{Event, Request, Work},
};

struct Line {
    events: Mutex<File>,
    link_read: AtomicBool,
}

impl Reporter for Line {
    fn send(&self, event: Event) {
        let line = serde_json::to_string(&event).unwrap_or_default() + "\n";
        if self.events.lock().unwrap_or_else(PoisonError::into_inner).write_all(line.as_bytes()).is_err() {
            kill_self();
        }
    }

    fn link_was_read(&self) -> bool {
        self.link_read.swap(false, Ordering::Relaxed)
    }
}

pub fn serve() -> anyhow::Result<()> {
    // Libraries print to standard output, so events keep its descriptor and the rest goes to standard error.
    let events = Mutex::new(io::stdout().as_fd().try_clone_to_owned()?.into());
    nix::unistd::dup2_stdout(io::stderr())?;
    let line = Arc::new(Line { events, link_read: false.into() });
    let (work_sender, works) = mpsc::channel();
    let (gathering_sender, gatherings) = mpsc::channel();
    let listener = line.clone();
    thread::spawn(move || listen(&listener, &work_sender, &gathering_sender));
    let gather = |own: Value| {
        line.send(Event::Gives(own));
        gatherings.recv().unwrap_or_default()
    };

    let mut cuda = None;
    for Work { kind, sampling, targets, elapsed, membership } in works {
        let epoch = Instant::now().checked_sub(elapsed).unwrap_or_else(Instant::now);
        let job = Job { kind: &kind, sampling, targets: &targets, epoch, reporter: &*line };
        let membership =
            membership.as_ref().map(|(place, members)| Membership { members, place: *place, gather: &gather });
        let cuda = (!targets.is_empty()).then(|| &*cuda.get_or_insert_with(|| Cuda::start(&targets)));
        match (cuda, &membership) {
            (None, None) => bench::run(&Cpu, &job),
            (None, Some(membership)) => bench::run_in_company(&Cpu, &job, membership),
            (Some(Ok(cuda)), None) => bench::run_on_fabric(cuda, &job),
            (Some(Ok(cuda)), Some(membership)) => bench::run_in_company(cuda, &job, membership),
            (Some(Err(problem)), _) => job.fail(problem.clone()),
        }
        line.send(Event::Done);
    }
    Ok(())
}

fn listen(line: &Arc<Line>, works: &Sender<Work>, gatherings: &Sender<Vec<Value>>) {
    let mut rails = Vec::new();
    for request in serde_json::Deserializer::from_reader(io::stdin().lock()).into_iter().map_while(Result::ok) {
        match request {
            Request::Run(work) => drop(works.send(*work)),
            Request::LinkRead => line.link_read.store(true, Ordering::Relaxed),
            Request::Gathered(values) => drop(gatherings.send(values)),
            Request::Test(test) => rails = rails::start(*test, line.clone()),
            Request::GatheredOnRail(rail, values) => drop(rails.get(rail).map(|rail| rail.send(values))),
        }
    }
    kill_self();
}

/// For when the supervisor is gone. A signal frees the GPUs even where exit handlers would wait for a hung kernel.
fn kill_self() {
    let _ = raise(Signal::SIGKILL);
}
