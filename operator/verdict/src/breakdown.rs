//! Which doubts are breakdowns: work that broke off in a way that may be the node's fault.

use assay_crds::{
    benchmark_report::{Breakdown, Evidence, Step},
    names,
    outcome::{Outcome, Reason, Verdict},
};
use assay_report::{Cause, Problem, Report, Sharing, Text, hardware, plan::Kind};
use serde_json::json;

/// The breakdown behind an outcome, if there is one. `baseline` is the node's evidence in an earlier run.
pub fn find(outcome: &Outcome, evidence: &Evidence, baseline: Option<&Evidence>) -> Option<Breakdown> {
    let mut steps = evidence.steps.iter().filter(|_| outcome.verdict == Verdict::NoVerdict);
    let step = steps.find(|step| broke_down(&step.report, outcome.reason))?;
    let worked = |earlier: &Step| ran_to_its_end(&earlier.report) && work(earlier) == work(step);
    Some(Breakdown {
        plan: plan_hash(step, evidence),
        worked_in_baseline: baseline.is_some_and(|baseline| baseline.steps.iter().any(worked)),
    })
}

/// The hash of each step that ran to its end, as a [`Breakdown`] has it.
pub fn completed_plans(evidence: &Evidence) -> impl Iterator<Item = Text<16>> {
    evidence.steps.iter().filter(|step| ran_to_its_end(&step.report)).map(|step| plan_hash(step, evidence))
}

/// A limit on memory or processors can break work that runs without it.
fn plan_hash(step: &Step, evidence: &Evidence) -> Text<16> {
    names::hash(&[&work(step), &json!(evidence.resources.limits).to_string()], 16).into()
}

fn work(step: &Step) -> String {
    json!([step.report.plan, step.digest()]).to_string()
}

fn ran_to_its_end(report: &Report) -> bool {
    report.problem.is_none()
        && !report.results.is_empty()
        && report.results.iter().all(|result| result.measured.problem.is_none() && !result.throttled_for_certain())
}

/// A command may crash by a fault of its own, and on a shared GPU so may a neighbour make the agent.
fn broke_down(report: &Report, reason: Reason) -> bool {
    if !report.plan.allocation.is_some_and(|it| it.count > 0 && it.sharing == Sharing::Exclusive) {
        return false;
    }
    let has = |wanted: fn(Cause) -> bool, of_commands: bool| {
        let is_command = |name: &str| {
            report.plan.benchmarks.iter().any(|one| one.name == name && matches!(one.kind, Kind::Command(_)))
        };
        let results = report.results.iter().filter(|result| of_commands || !is_command(&result.name));
        let mut problems = results.filter_map(|result| result.measured.problem.as_ref()).chain(&report.problem);
        problems.any(|Problem { cause, .. }| wanted(*cause))
    };
    match reason {
        Reason::NoDevice | Reason::DriverMismatch => {
            has(|cause| matches!(cause, Cause::NoDevice | Cause::DriverMismatch), true)
        }
        Reason::HardwareRefused => {
            report.hardware.as_ref().is_some_and(|it| hardware::is_too_hot_to_start(&report.plan.hardware, &it.before))
        }
        Reason::Throttled => report.results.iter().any(|result| result.throttled_for_certain()),
        _ if reason.is_breakdown() => {
            has(|cause| matches!(cause, Cause::DeviceError | Cause::BenchmarkCrashed | Cause::BenchmarkTimedOut), false)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{
        judge_node,
        testing::{report, step, sweep},
    };

    fn evidence(change: impl FnOnce(&mut Value)) -> Evidence {
        let report = report(|report| {
            report["plan"]["allocation"] = json!({"count": 2});
            change(report);
        });
        Evidence { steps: vec![step("agent", report)], ..Evidence::default() }
    }

    fn found(now: &Evidence, baseline: Option<&Evidence>) -> Option<Breakdown> {
        find(&judge_node(&Default::default(), now.reports()).outcome, now, baseline)
    }

    fn problem(cause: &'static str) -> impl Fn(&mut Value) {
        move |report| report["results"][0]["problem"] = json!({"cause": cause, "message": "why"})
    }

    #[test]
    fn an_error_of_set_up_or_of_a_command_is_no_breakdown() {
        for cause in ["DeviceError", "BenchmarkCrashed", "BenchmarkTimedOut", "NoDevice", "DriverMismatch"] {
            assert!(found(&evidence(problem(cause)), None).is_some(), "{cause}");
        }
        for cause in ["SetupError", "MissingLibrary", "UntrustedTiming", "HardwareRefused", "SharedGpu"] {
            assert_eq!(found(&evidence(problem(cause)), None), None, "{cause}");
        }
        let command = evidence(|report| {
            sweep(report, []);
            problem("BenchmarkTimedOut")(report);
        });
        let shared = evidence(|report| {
            report["plan"]["allocation"]["sharing"] = json!("TimeSlicing");
            problem("DeviceError")(report);
        });
        assert_eq!([found(&command, None), found(&shared, None)], [None, None]);
    }

    #[test]
    fn heat_is_a_breakdown_only_where_it_is_certain_and_the_nodes_own() {
        let refused = |state: Value| {
            evidence(|report| {
                let capture = json!({"offsetMs": 0, "gpus": [state]});
                report["hardware"] = json!({"admission": "Refuse", "before": capture, "after": capture});
                problem("HardwareRefused")(report);
            })
        };
        let hot = refused(json!({"gpu": 0, "celsius": 95, "slowdowns": ["HardwareThermal"]}));
        let in_use = refused(json!({"gpu": 0, "celsius": 95, "slowdowns": ["HardwareThermal"], "processes": 1}));
        let throttled = |is_unconfirmed: bool| {
            evidence(|report| {
                report["results"][0]["validity"] = json!("Invalid");
                report["results"][0]["heatUnconfirmed"] = json!(is_unconfirmed);
            })
        };
        let cases = [hot, in_use, throttled(false), throttled(true)];
        assert_eq!(cases.map(|now| found(&now, None).is_some()), [true, false, true, false]);
    }

    #[test]
    fn only_the_same_plan_and_agent_count_as_having_worked() {
        let crashed = evidence(problem("BenchmarkCrashed"));
        let worked = |before: &Evidence| {
            let breakdown = found(&crashed, Some(before)).unwrap();
            [breakdown.worked_in_baseline, completed_plans(before).any(|plan| plan == breakdown.plan)]
        };
        assert_eq!(worked(&evidence(|_| ())), [true; 2]);
        assert_eq!(worked(&crashed), [false; 2]);
        assert_eq!(worked(&evidence(|report| report["plan"]["benchmarks"][0]["timeout"] = json!("1h"))), [false; 2]);
        let mut older_agent = evidence(|_| ());
        older_agent.steps[0].image_id = "sha256:older".into();
        assert_eq!(worked(&older_agent), [false; 2]);
    }

    #[test]
    fn a_node_that_was_given_no_gpu_has_no_breakdown() {
        let on_the_cpu = evidence(|report| {
            report["plan"]["allocation"]["count"] = json!(0);
            problem("BenchmarkCrashed")(report);
        });
        assert_eq!(found(&on_the_cpu, None), None);
        let refused = Outcome::no_verdict(Reason::SetupError, "");
        assert_eq!(find(&refused, &evidence(problem("DeviceError")), None), None);
    }
}
