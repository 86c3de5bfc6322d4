use assay_crds::{conditions::is_true, tenant_slo::AlertName, validate};
use serde_json::json;

use super::*;
use crate::slo::live::{Attained, Figures, Snapshot};

fn slo() -> TenantSLO {
    let objectives = json!([
        {"name": "jobs", "target": 95, "window": "7d", "jobCompletion": {}},
        {"name": "ttft", "target": 99.9, "inferenceLatency": {"server": "vLLM", "threshold": "200ms"}},
    ]);
    let metadata = json!({"name": "s", "namespace": "a", "generation": 3});
    let object = json!({"apiVersion": "gpuassay.dev/v1alpha1", "kind": "TenantSLO", "metadata": metadata, "spec": {"objectives": objectives}});
    validate::admit(object).unwrap()
}

fn applied() -> Outcome {
    let mut objectives = assay_rules::render(&slo(), &Default::default(), Timestamp::UNIX_EPOCH).unwrap().objectives;
    objectives.iter_mut().for_each(|objective| objective.revision = "current".into());
    Outcome::Applied { rule: "a/rule".into(), objectives }
}

fn measured(sli: f64) -> Figures {
    Figures { whole: Attained { sli: Some(sli), ..idle().whole }, ..idle() }
}

fn idle() -> Figures {
    let whole = Attained { coverage: Some(0.339), ..Attained::default() };
    Figures { observed: [("current".into(), true)].into(), whole, ..Figures::default() }
}

fn answer(jobs: Figures, ttft: Figures) -> Answer {
    let objectives = [("jobs".into(), jobs), ("ttft".into(), ttft)].into();
    let retention = Some(std::time::Duration::from_hours(240));
    Answer::Figures(Snapshot { slos: [(("a".into(), "s".into()), objectives)].into(), retention })
}

/// Decides, and checks what must hold for every status.
fn status(outcome: &Outcome, answer: &Answer) -> SloStatus {
    let mut slo = slo();
    let status = decide(&slo, outcome, answer, &Shown::default(), Timestamp::UNIX_EPOCH);
    let holding = [READY, RECONCILING, STALLED].into_iter().filter(|type_| is_true(&status.conditions, type_));
    assert_eq!((holding.count(), status.observed_generation), (1, 3));
    assert!(status.objectives.iter().all(|objective| objective.state != State::Met || objective.sli.is_some()));
    // What the API server gives back must compare equal to the next decision, or every pass would write.
    slo.status = Some(serde_json::from_value(json!(status)).unwrap());
    assert_eq!(slo.status, Some(decide(&slo, outcome, answer, &Shown::default(), Timestamp::now())));
    status
}

fn condition(status: &SloStatus, type_: &str) -> String {
    let found = status.conditions.iter().find(|condition| condition.type_ == type_).unwrap();
    format!("{} {}: {}", found.status, found.reason, found.message)
}

#[test]
fn without_an_answer_from_the_current_rules_nothing_is_claimed() {
    let old = || Figures { observed: [("old".into(), true)].into(), ..measured(1.0) };
    for (answer, expected) in [
        (Answer::NotConfigured, "Unknown PrometheusNotConfigured"),
        (Answer::Unavailable("it is down".into()), "Unknown PrometheusUnavailable: No figures: it is down"),
        (Answer::Figures(Snapshot::default()), "False NotLoaded"),
        (answer(old(), old()), "False Outdated"),
    ] {
        let status = status(&applied(), &answer);
        assert!(condition(&status, RULES_LOADED).starts_with(expected), "{status:?}");
        assert_eq!((&status.worst, status.firing_alerts), (&None, None));
        assert!(status.objectives.iter().all(|objective| objective.state == State::Unknown && objective.sli.is_none()));
        assert!(status.objectives[1].message.as_ref().unwrap().contains("edges 100ms and 250ms"));
    }
}

#[test]
fn figures_are_rounded_down_and_the_least_budget_is_the_worst() {
    let status = status(&applied(), &answer(measured(0.97), measured(0.999_999)));
    let expected = json!([
        {"name": "jobs", "state": "Met", "sli": "97%", "budgetRemaining": "40%", "coverage": "33%"},
        {"name": "ttft", "state": "Met", "sli": "99.99%", "budgetRemaining": "99%", "coverage": "33%"},
    ]);
    assert_eq!((json!(status.objectives), json!(status.worst)), (expected.clone(), expected[0].clone()));
    assert_eq!(status.firing_alerts, Some(0));
    assert!(condition(&status, RULES_LOADED).starts_with("True Loaded"));
    assert!(
        condition(&status, RETENTION_SUFFICIENT)
            .contains("False RetentionTooShort: Prometheus keeps samples for 10d, but the longest window is 30d")
    );
}

#[test]
fn only_what_is_measured_and_decided_is_met() {
    let gone = Figures { observed: [("current".into(), false)].into(), ..measured(1.0) };
    let between = |share| Figures {
        whole: Attained { undecided: Some(share), ..measured(0.9995).whole },
        edges: Some(("0.1".into(), "0.25".into())),
        ..idle()
    };
    let covered = |coverage| Figures { whole: Attained { coverage, ..measured(1.0).whole }, ..idle() };
    for (ttft, state, worst) in [
        (measured(0.998), State::Missed, "ttft"),
        (gone, State::NoData, "ttft"),
        (Figures { alerts: [AlertName::NoData].into(), ..measured(1.0) }, State::NoData, "ttft"),
        (between(0.0006), State::Unresolved, "ttft"),
        (Figures { is_in_doubt: true, ..measured(1.0) }, State::Unresolved, "ttft"),
        (Figures { is_in_doubt: true, ..idle() }, State::Unresolved, "ttft"),
        (Figures { whole: Attained::default(), ..idle() }, State::Unknown, "ttft"),
        (covered(None), State::Provisional, "ttft"),
        (covered(Some(0.009)), State::Provisional, "ttft"),
        (covered(Some(0.01)), State::Met, "jobs"),
        (Figures { alerts: [AlertName::Stalled].into(), ..measured(1.0) }, State::Met, "ttft"),
        (between(0.0004), State::Met, "jobs"),
        (idle(), State::NoEvents, "jobs"),
    ] {
        let status = status(&applied(), &answer(measured(0.96), ttft));
        assert_eq!((status.objectives[1].state, &*status.worst.unwrap().name), (state, worst));
    }
    let message = status(&applied(), &answer(idle(), between(0.5))).worst.unwrap().message.unwrap();
    assert!(message.contains("edges 0.1 and 0.25") && message.contains("--custom-histogram-buckets"), "{message}");
}

#[test]
fn each_group_has_its_state_and_those_left_out_are_named() {
    let mut slo = slo();
    slo.spec.objectives[1].group_by = serde_json::from_value(json!({"label": "model_name"})).unwrap();
    let ttft = Figures {
        groups: [("a".into(), measured(1.0).whole), ("b".into(), measured(0.99).whole)].into(),
        left_out: ["c".into(), "d".into()].into(),
        left_out_count: 12,
        is_in_maintenance: true,
        ..measured(0.99)
    };
    let status = decide(&slo, &applied(), &answer(idle(), ttft), &Shown::default(), Timestamp::UNIX_EPOCH);
    let groups = json!([
        {"name": "b", "state": "Missed", "sli": "99%", "budgetRemaining": "-900%"},
        {"name": "a", "state": "Met", "sli": "100%", "budgetRemaining": "100%"},
    ]);
    assert_eq!(json!(status.objectives[1].groups), groups);
    let message = status.worst.unwrap().message.unwrap();
    assert!(message.starts_with("A maintenance window") && message.contains("12 groups") && message.ends_with("c, d."));
}

#[test]
fn a_refused_spec_stalls_and_an_obstacle_does_not() {
    let refusal = assay_rules::Identity::new("a", "").unwrap_err();
    let refused = status(&Outcome::Refused { refusal, earlier: Some("a/rule".into()) }, &answer(idle(), idle()));
    assert!(condition(&refused, STALLED).contains("The earlier rules stay in place"));
    assert!(condition(&refused, RULES_LOADED).starts_with("False NoRule"));
    let blocked = status(
        &Outcome::Blocked(Obstacle { reason: Reason::RuleCrdMissing, message: "".into() }),
        &Answer::NotConfigured,
    );
    assert!(condition(&blocked, RECONCILING).starts_with("True PrometheusRuleCRDMissing"));
}

#[test]
fn a_new_target_is_held_against_the_sli_at_once() {
    for (target, sli, state, left) in [
        (95.0, 0.97, State::Met, "40%"),
        (97.0, 0.97, State::Met, "0%"),
        (99.0, 0.97, State::Missed, "-200%"),
        (99.9999, 0.999_999, State::Met, "0%"),
    ] {
        let mut slo = slo();
        slo.spec.objectives[0].target = target;
        let jobs = decide(&slo, &applied(), &answer(measured(sli), idle()), &Shown::default(), Timestamp::UNIX_EPOCH)
            .objectives
            .remove(0);
        assert_eq!((jobs.state, jobs.budget_remaining.as_deref()), (state, Some(left)), "{target}");
    }
}

#[test]
fn while_a_kind_is_unwatched_only_the_objectives_about_workloads_are_unresolved() {
    let shown = Shown { unwatched: Some(("Forbidden".into(), "RayJobs cannot be listed.".into())), ..Shown::default() };
    for indicator in ["jobCompletion", "nodeHealth"] {
        let mut slo = slo();
        slo.spec.objectives[0].indicator = serde_json::from_value(json!({indicator: {}})).unwrap();
        let status = decide(&slo, &applied(), &answer(measured(1.0), measured(1.0)), &shown, Timestamp::UNIX_EPOCH);
        let states: Vec<State> = status.objectives.iter().map(|objective| objective.state).collect();
        assert!(states[0] == State::Unresolved && states[1] != State::Unresolved, "{indicator}: {states:?}");
    }
}
