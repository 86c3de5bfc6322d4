//! Groups of real agents on loopback: on the fallback and on the stand-in driver.

use std::{fs, io::Write, net::TcpStream};

use assay_crds::outcome::{Outcome, Reason, Verdict};
use assay_e2e::{Background, Gang, stand_in};
use assay_report::{
    Cause, Report,
    hardware::Validity,
    plan::Plan,
    roster::{Member, PORT},
};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::machine::{plan, wait_until};

fn collective(size: usize, network: Value, mut benchmark: Value) -> Plan {
    benchmark["name"] = json!("across");
    plan(json!([benchmark]), json!({"backendPolicy": "AllowFallback", "group": {"size": size, "network": network}}))
}

fn short(size: usize) -> Plan {
    collective(size, Value::Null, json!({"collective": {"sizes": [4096]}, "timeout": "60s"}))
}

/// It would take a minute, and times out after five seconds.
fn endless(size: usize) -> Plan {
    let mut plan = collective(size, Value::Null, json!({"collective": {"sizes": [4096]}, "timeout": "5s"}));
    plan.sampling.duration = Some("60s".parse().unwrap());
    plan
}

/// Each member has the stand-in driver with its own settings.
fn on_gpus(settings: &[&str]) -> Gang {
    let gang = Gang::enrol(settings.len() as u8).unwrap();
    for (place, settings) in settings.iter().enumerate() {
        stand_in::install(&gang.folder(place), &format!("machine={place},{settings}")).unwrap();
    }
    gang
}

/// Each member has no GPU, whatever this machine has.
fn on_cpus(size: u8) -> Gang {
    on_gpus(&vec!["gpus=0"; size.into()])
}

/// The members of several tests share this machine's cores, so each may wait for one.
fn judge(mut report: Report) -> Outcome {
    for result in report.results.iter_mut().filter(|result| result.validity == Validity::Starved) {
        result.validity = Validity::Valid;
    }
    let budgets = json!({"budgets": [{"benchmark": "across", "metric": "busBandwidth", "min": "0.00001 MB/s"}]});
    assay_verdict::judge_node(&serde_json::from_value(budgets).unwrap(), [&report]).outcome
}

fn outcome(gang: &Gang, steps: Vec<Background>) -> Outcome {
    match gang.merge(steps).unwrap() {
        Ok(step) => judge(step.report),
        Err(problem) => Outcome::no_verdict(problem.cause.into(), problem.message),
    }
}

fn run(gang: &Gang, plan: &Plan) -> Outcome {
    outcome(gang, gang.start_all(plan).unwrap())
}

/// The outcome has these words, and names no member that they do not.
#[track_caller]
fn assert_blames(outcome: &Outcome, reason: Reason, words: &str) {
    let is_innocent = |node: &&str| !words.contains(node);
    let accused =
        ["node-0", "node-1", "node-2"].into_iter().filter(is_innocent).any(|node| outcome.message.contains(node));
    assert!(outcome.reason == reason && outcome.message.contains(words) && !accused, "{outcome:?}");
}

fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

/// The process that measures for a step, once it has connected to its peers.
fn worker(step: &Background) -> u32 {
    let pid = step.0.id();
    let child = || fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok()?.trim().parse::<u32>().ok();
    let sockets = |worker| {
        let open = fs::read_dir(format!("/proc/{worker}/fd")).into_iter().flatten().flatten();
        open.filter(|fd| fs::read_link(fd.path()).is_ok_and(|to| to.to_string_lossy().starts_with("socket"))).count()
    };
    // Until then it has its parent's sockets, and its parent waits for it.
    let has_started = |worker| fs::read(format!("/proc/{worker}/cmdline")).is_ok_and(|it| it.ends_with(b"worker\0"));
    // Two for its signals, its listener, and a link to each of two peers.
    wait_until("the worker to connect", || child().is_some_and(|worker| has_started(worker) && sockets(worker) >= 5));
    child().unwrap()
}

#[test]
fn every_collective_gives_the_right_values_over_tcp_and_on_the_stand_in() {
    let all = json!({"collective": {"sizes": [1024, 300_000], "dtypes": ["float", "half", "bfloat16"]}});
    for (gang, ranks, transport) in
        [(on_cpus(2), 2, "NET/Socket"), (on_cpus(5), 5, "NET/Socket"), (on_gpus(&["", "", ""]), 6, "NET/IB")]
    {
        let hosts = gang.members.len();
        let steps = gang.start_all(&collective(hosts, Value::Null, all.clone())).unwrap();
        let report = gang.merge(steps).unwrap().unwrap().report;
        let measured = &report.results[0].measured;
        let execution = measured.execution.clone().unwrap();
        assert!(measured.answers.len() >= 5 && measured.answers.iter().all(|answer| answer.is_right()), "{measured:?}");
        assert_eq!((execution.ranks, execution.hosts), (Some(ranks), Some(hosts as u32)));
        assert_eq!(
            (measured.series.len(), &measured.problem, execution.transports),
            (27, &None, vec![transport.into()])
        );
    }
}

#[test]
fn sums_of_more_ranks_than_bfloat16_holds_exactly_are_still_right() {
    let gang = on_gpus(&["gpus=60,memory_mib=1,nvlinks=1"; 3]);
    let sums = json!({"operations": ["all_reduce"], "dtypes": ["bfloat16"], "inPlace": false, "sizes": [1024]});
    let report = gang.merge(gang.start_all(&collective(3, Value::Null, json!({"collective": sums}))).unwrap());
    let measured = report.unwrap().unwrap().report.results.remove(0).measured;
    assert!(measured.answers.len() == 60 && measured.answers.iter().all(|answer| answer.is_right()), "{measured:?}");
}

#[test]
fn a_members_own_trouble_is_put_down_to_it() {
    for (settings, reason, words) in [
        ("gpu1.throttle=hardware_thermal", Reason::Throttled, "node-1: GPU 1"),
        (
            "gpu1.fault=flip,gpu1.in=collective",
            Reason::WrongResult,
            "by GPU 1 in all_reduce: its error is 1 and the limit is 0, on node-1",
        ),
        ("gpu0.fault=crash,gpu0.in=fill_share", Reason::BenchmarkCrashed, "node-1: the measuring process ended"),
        ("gpu0.context_error=999", Reason::DeviceError, "node-1: GPU 0"),
        ("gpu0.foreign_process=1", Reason::HardwareRefused, "node-1: "),
        ("gpus=1", Reason::NoDevice, "node-1: its pod sees 1 GPUs"),
    ] {
        assert_blames(&run(&on_gpus(&["", settings, ""]), &short(3)), reason, words);
    }
}

#[test]
fn a_member_whose_gpu_hangs_is_named_at_the_timeout() {
    let plan = collective(3, Value::Null, json!({"collective": {"sizes": [4096]}, "timeout": "5s"}));
    let outcome = run(&on_gpus(&["", "", "gpu0.context_waits=1"]), &plan);
    assert_blames(&outcome, Reason::BenchmarkTimedOut, "node-2: still running");
}

#[test]
fn a_member_that_dies_or_hangs_is_named_and_not_its_peers() {
    for (place, of_worker, befalls, reason, words) in [
        (1, false, Signal::SIGKILL, Reason::MemberLost, "node-1 left before the end"),
        (0, false, Signal::SIGKILL, Reason::MemberLost, "node-0 left before the end"),
        (2, false, Signal::SIGSTOP, Reason::MemberLost, "node-2 has been silent for 5s"),
        (1, true, Signal::SIGKILL, Reason::BenchmarkCrashed, "node-1: the measuring process ended"),
        (1, true, Signal::SIGSTOP, Reason::BenchmarkTimedOut, "node-1: after 5s one of its processes was stopped"),
    ] {
        let gang = on_cpus(3);
        let mut steps = gang.start_all(&endless(3)).unwrap();
        let worker = worker(&steps[place]);
        signal(if of_worker { worker } else { steps[place].0.id() }, befalls);
        if of_worker {
            assert_blames(&outcome(&gang, steps), reason, words);
            continue;
        }
        for other in (0..3).filter(|other| *other != place) {
            let problem = gang.end(other, &mut steps[other]).unwrap().unwrap_err();
            assert_blames(&Outcome::no_verdict(problem.cause.into(), problem.message), reason, words);
        }
    }
}

#[test]
fn a_member_that_fails_stops_the_others_before_it_cools_down() {
    let mut plan = collective(3, Value::Null, json!({"collective": {"sizes": [4096]}, "timeout": "1h"}));
    plan.sampling.duration = Some("30m".parse().unwrap());
    plan.sampling.cooldown = "10m".parse().unwrap();
    let gang = on_gpus(&["", "gpu0.context_error=999", "gpu0.context_waits=1"]);
    let steps = gang.start_all(&plan).unwrap();
    let pid = steps[2].0.id();
    let has_worker = || !fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap().is_empty();
    wait_until("the last member to begin", has_worker);
    wait_until("the last member to stop", || !has_worker());
    assert!(!gang.errors(2).contains("broke up"), "{}", gang.errors(2));
}

#[test]
fn tcp_in_place_of_rdma_is_never_green() {
    let on_sockets = |network: Value| {
        let plan = collective(2, network, json!({"collective": {"sizes": [4096]}}));
        run(&on_gpus(&["network=Socket"; 2]), &plan)
    };
    assert_blames(&on_sockets(Value::Null), Reason::WrongTransport, "across went over TCP. Name the RDMA network");
    assert_blames(&on_sockets(json!({"name": "tcp", "transport": "Socket"})), Reason::Passed, "");
    let lacking = on_sockets(json!({"name": "tcpxo", "transport": "FasTrak"}));
    assert_blames(&lacking, Reason::SetupError, "NCCL warned: Error: network FasTrak not found");
}

#[test]
fn a_leader_that_cannot_be_reached_is_a_fault_of_the_network() {
    let gang = on_cpus(2);
    gang.introduce(1, &gang.members).unwrap();
    let problem = gang.end(1, &mut gang.start(1, &short(2)).unwrap()).unwrap().unwrap_err();
    assert_eq!(problem.cause, Cause::NetworkUnusable);
    assert!(
        problem.message.starts_with("node-1 cannot reach node-0") && problem.message.contains("NetworkPolicy"),
        "{problem}"
    );
}

#[test]
fn an_outsider_that_has_read_the_roster_takes_no_members_place() {
    let gang = on_cpus(2);
    gang.introduce(0, &gang.members).unwrap();
    let leader = gang.start(0, &short(2)).unwrap();
    let door = (gang.members[0].address, PORT);
    wait_until("the leader to listen", || TcpStream::connect(door).is_ok());
    let idlers: Vec<TcpStream> = (0..50).map(|_| TcpStream::connect(door).unwrap()).collect();
    writeln!(&idlers[0], r#"[1, {{"Ended": "Own"}}]"#).ok();

    // It even has the member's address, and dials until it gives up.
    let mut outsider = on_cpus(2);
    outsider.members[1].address = gang.members[1].address;
    let forged: [Member; 2] = [gang.members[0].clone(), outsider.members[1].clone()];
    outsider.introduce(1, &forged).unwrap();
    let intruder = outsider.start(1, &short(2)).unwrap();
    let closed_from_it = || {
        let std::net::IpAddr::V4(address) = forged[1].address else { unreachable!() };
        let own = format!("{:08X}:", u32::from_le_bytes(address.octets()));
        fs::read_to_string("/proc/net/tcp")
            .unwrap()
            .lines()
            .filter(|line| line.contains(&own) && line.contains(" 06 "))
            .count()
    };
    wait_until("the outsider to be turned away three times", || closed_from_it() >= 3);
    assert!(!gang.errors(0).contains("measuring") && !outsider.errors(1).contains("measuring"));
    drop(intruder);

    gang.introduce(1, &gang.members).unwrap();
    let follower = gang.start(1, &short(2)).unwrap();
    assert_eq!(outcome(&gang, vec![leader, follower]).verdict, Verdict::Pass);
}
