//! The fabric protocol, as the coordinator hears it. Each line of an input is a link's number and what came on it.

use std::{
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use assay_fabric::{Evidence, diagnose};
use assay_fuzz::{Change, Seed};
use assay_report::fabric::{Entry, PairTest, Survey};
use serde_json::json;

use super::{
    check::Check,
    protocol::{Order, Reply, VERSION},
};
use crate::group::wire;

const NODES: usize = 4;

fn new_check(now: Instant) -> Check {
    Check::new(Survey { expected_nodes: NODES, ..Survey::default() }, now + Duration::from_mins(1))
}

fn hear(check: &mut Check, line: &str, now: Instant) {
    let Some((link, line)) = line.split_once(' ').and_then(|(link, line)| Some((link.parse().ok()?, line))) else {
        return;
    };
    check.hear(link, Ipv4Addr::LOCALHOST.into(), Ok(line));
    check.advance(now);
}

/// What the members say in a whole check, in which every test with the node `slow` is.
fn conversation(slow: &str) -> String {
    let now = Instant::now();
    let mut check = new_check(now);
    let hello = |link| json!({"version": VERSION, "address": "127.0.0.1", "dialled": "127.0.0.1", "entry": {"node": format!("n{link}")}});
    let mut lines: Vec<String> = (0..NODES).map(|link| format!("{link} {}", hello(link))).collect();
    let mut heard = 0;
    while heard < lines.len() {
        hear(&mut check, &lines[heard], now);
        heard += 1;
        for (link, order) in std::mem::take(&mut check.orders) {
            let mut entry = Entry { finished: order == Order::Finish, ..Entry::default() };
            match order {
                Order::Run(test) => {
                    lines.push(format!("{link} {}", json!(Reply::Gives(0, json!(link)))));
                    let speed = if test.members.iter().any(|member| member.node == slow) { 2 } else { 40 };
                    let peer = test.members[(test.place + 1) % test.members.len()].node.clone();
                    let own =
                        PairTest { round: test.round, peer, rails: vec![Some(speed.into())], ..PairTest::default() };
                    entry.pairs.extend((test.members.len() == 2).then_some(own));
                    let set = json!({"round": test.round, "first": test.members[0].node, "size": test.members.len()});
                    entry.all_to_all.extend(serde_json::from_value(set).ok().filter(|_| test.members.len() > 2));
                }
                Order::Finish => {}
                _ => continue,
            }
            lines.push(format!("{link} {}", json!(Reply::Saw(entry.into()))));
        }
    }
    lines.join("\n")
}

#[test]
fn fabric_protocol() {
    let seeds = [Seed::new("pass", conversation("")), Seed::new("fail", conversation("n2"))];
    assay_fuzz::run("fabric-protocol", &seeds, 2000, |input| {
        let now = Instant::now();
        let mut check = new_check(now);
        String::from_utf8_lossy(input.bytes).lines().for_each(|line| hear(&mut check, line, now));
        while let Some(deadline) = check.deadline() {
            check.advance(deadline);
        }
        for (_, order) in &check.orders {
            assert_eq!(&serde_json::from_str::<Order>(&wire::line(order)).unwrap(), order);
            assert!(!matches!(order, Order::Run(test) if test.place >= test.members.len()), "{order:?}");
        }
        let is_healthy = diagnose(&Evidence::of(&check.survey)).is_healthy();
        match input.change {
            Change::None => assert_eq!(is_healthy, input.seed.name == "pass"),
            Change::Damaged(_) => assert!(!is_healthy || input.seed.name == "pass"),
            Change::Edited => {}
        }
        let trouble = check.news.iter().find(|news| matches!(news, super::Progress::Trouble(_)));
        format!("{is_healthy} {}", trouble.map(ToString::to_string).unwrap_or_default())
    });
}
