//! What the pods of a group mean for its attempt, together. A fault is put down to the member that has it.

use assay_crds::outcome::{Outcome, Reason};
use assay_pods::{NodeView, plan::PodPlan};
use assay_report::roster::{Member, Roster};
use jiff::Timestamp;

use super::watch::{self, Stage};
use crate::{cache::AgentPod, runtime::after};

/// The stage of an attempt with these pods on these nodes, and the place of the member that it comes from.
pub fn stage(members: &[(&AgentPod, &NodeView)], plan: &PodPlan, now: Timestamp) -> (Stage, usize) {
    if let [(pod, node)] = members {
        return (watch::stage(pod, plan, node, now), 0);
    }
    // A member that is ready only waits for the others, and must not run out of time in their place.
    let own = |(pod, node): &(&AgentPod, &NodeView)| match pod.is_ready_to_meet() {
        true => watch::stage_with_no_deadline(pod, plan, node, now),
        false => watch::stage(pod, plan, node, now),
    };
    let first = members.iter().map(own).enumerate().min_by_key(|(_, stage)| urgency(stage));
    let Some((place, stage)) = first else { return (Stage::Succeeded, 0) };
    let node = &members[place].1.name;
    let stage = match stage {
        Stage::Altered(fault) => Stage::Altered(fault.about(node)),
        Stage::Failed(fault) => Stage::Failed(fault.about(node)),
        Stage::Stuck(fault, patience) => Stage::Stuck(fault.about(node), patience),
        Stage::Unscheduled(why) => Stage::Unscheduled(format!("{node}: {why}").into()),
        Stage::Working(until) => working(members, plan, until, now),
        unnamed @ (Stage::BrokenUp(_) | Stage::Assembled(_) | Stage::Succeeded) => unnamed,
    };
    (stage, place)
}

/// A member's own failure comes before what the others make of it.
fn urgency(stage: &Stage) -> (u8, Option<Timestamp>) {
    match stage {
        Stage::Altered(_) => (0, None),
        Stage::Failed(_) => (1, None),
        Stage::BrokenUp(_) => (2, None),
        Stage::Stuck(..) => (3, None),
        Stage::Unscheduled(_) => (4, None),
        Stage::Working(until) => (5, Some(*until)),
        Stage::Assembled(_) | Stage::Succeeded => (6, None),
    }
}

fn working(members: &[(&AgentPod, &NodeView)], plan: &PodPlan, until: Timestamp, now: Timestamp) -> Stage {
    let introductions: Option<Vec<Timestamp>> = members.iter().map(|(pod, _)| pod.introduced_at).collect();
    let Some(introduced_at) = introductions.and_then(|times| times.into_iter().max()) else {
        return roster(members, now).map_or(Stage::Working(until), Stage::Assembled);
    };
    let deadline = after(introduced_at, plan.deadline);
    if now < deadline {
        return Stage::Working(until.min(deadline));
    }
    let progress = |pod: &AgentPod| (pod.finished_steps.len(), pod.is_measuring());
    let furthest = members.iter().map(|(pod, _)| progress(pod)).max();
    let behind = members.iter().filter(|(pod, _)| Some(progress(pod)) < furthest).map(|(_, node)| &*node.name);
    let cause = match behind.collect::<Vec<&str>>().join(", ") {
        none if none.is_empty() => "No member is behind the others".to_owned(),
        names => format!("The others were waiting for {names}"),
    };
    Stage::Failed(Outcome::no_verdict(Reason::PodTimedOut, format!("the group reached timeouts.perNode. {cause}.")))
}

/// Once every member listens, so that a connection that fails is known to be the network's doing.
fn roster(members: &[(&AgentPod, &NodeView)], now: Timestamp) -> Option<Roster> {
    let member = |(pod, node): &(&AgentPod, &NodeView)| {
        let enrolment = pod.enrolment.as_ref().filter(|_| pod.is_ready_to_meet())?;
        Some(Member { node: node.name.as_str().into(), address: enrolment.address, key: enrolment.key.clone() })
    };
    Some(Roster { at: now, members: members.iter().map(member).collect::<Option<_>>()?, admitted: Vec::new() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        cache::{Enrolment, FinishedStep, PodState},
        testing::{at, node, run},
    };
    use assay_pods::plan;

    /// The stage at this second of three pods that run their step, once `change` has befallen each by its place.
    fn stage_at(second: i64, change: impl Fn(usize, &mut AgentPod)) -> String {
        let spec = run(json!({"groups": {"size": 3}, "timeouts": {"perNode": "10m"}})).spec;
        let plan = plan::resolve(&spec, None, Default::default()).unwrap();
        let nodes = ["a", "b", "c"].map(|name| node(name, |_| ()));
        let pods = [0, 1, 2].map(|place| {
            let mut pod = AgentPod {
                state: PodState::Placed { since: at(0) },
                step_count: 1,
                current_container: Some("step-1".into()),
                enrolment: Some(Box::new(Enrolment {
                    address: [10, 0, 0, place as u8].into(),
                    key: place.to_string(),
                })),
                ..AgentPod::default()
            };
            change(place, &mut pod);
            pod
        });
        let members: Vec<_> = pods.iter().zip(&nodes).map(|(pod, node)| (pod, &**node)).collect();
        match stage(&members, &plan, at(second)).0 {
            Stage::Failed(fault) | Stage::BrokenUp(fault) => format!("{}: {}", fault.reason, fault.message),
            Stage::Assembled(roster) => roster.members.iter().map(|it| format!("{}={} ", it.node, it.key)).collect(),
            Stage::Working(until) => format!("until {}", until.as_second()),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn the_roster_goes_out_once_every_member_runs_and_until_all_have_it() {
        assert_eq!(stage_at(1, |_, _| ()), "a=0 b=1 c=2 ");
        assert_eq!(stage_at(1, |place, pod| pod.introduced_at = (place < 2).then(|| at(1))), "a=0 b=1 c=2 ");
        assert_eq!(stage_at(1, |place, pod| drop(pod.current_container.take_if(|_| place == 1))), "until 720");
        assert_eq!(stage_at(5000, |_, pod| pod.introduced_at = Some(at(4999))), "until 5599");
    }

    #[test]
    fn a_member_that_starts_late_or_never_is_named_and_not_those_that_waited_for_it() {
        let late = |place, pod: &mut AgentPod| {
            if place == 2 {
                pod.state = PodState::Placed { since: at(500) };
                pod.current_container = None;
            }
        };
        assert_eq!(stage_at(1219, late), "until 1220");
        assert!(stage_at(1220, late).starts_with("PodTimedOut: c: "));

        let behind = |place, pod: &mut AgentPod| {
            pod.introduced_at = Some(at(0));
            pod.finished_steps = (place != 1).then(FinishedStep::default).into_iter().collect();
        };
        assert!(stage_at(600, behind).ends_with("The others were waiting for b."));
    }

    #[test]
    fn a_members_own_failure_comes_before_its_peers_word_of_it() {
        let died = |place, pod: &mut AgentPod| {
            pod.state = match place {
                2 => PodState::Broken(Outcome::no_verdict(Reason::PodLost, "evicted")),
                _ => PodState::BrokenUp(Outcome::no_verdict(Reason::MemberLost, "c left")),
            }
        };
        assert_eq!(stage_at(1, died), "PodLost: c: evicted");
        assert_eq!(
            stage_at(1, |place, pod| if place == 0 {
                died(place, pod)
            }),
            "MemberLost: c left"
        );
    }
}
