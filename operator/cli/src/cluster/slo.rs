//! `slo`: a TenantSLO's budgets, and the workloads behind them. All of it is in the status, which any tenant may read.

use anyhow::{Context, Result, ensure};
use assay_crds::{
    conditions::READY,
    outcome::Verdict,
    tenant_slo::{ObjectiveStatus, Queue, RULES_LOADED, SloStatus, State, TenantSLO, WORKLOADS_WATCHED, WorkloadNote},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use serde_json::json;

use super::{is_object_name, request};
use crate::{
    Answer, exit,
    output::{
        TextFormat, json,
        sections::{Row, Section},
        table,
        words::{age, list, or_dash},
    },
};

/// Show a TenantSLO's budgets, and the workloads that wait now or lately missed, with the reasons
#[derive(clap::Args, Debug)]
#[command(after_help = "\
Examples:
  kubectl assay slo training
  kubectl assay slo training -n team-a -o json

Exit status: 0 every objective is met or had nothing to judge, 1 one is missed, 2 otherwise.")]
pub struct Args {
    /// The TenantSLO
    #[arg(value_parser = name)]
    name: String,
    /// The output format
    #[arg(short, long, value_enum, default_value_t = TextFormat::Text, value_name = "FORMAT")]
    output: TextFormat,
    #[command(flatten)]
    cluster: super::Options,
}

/// Also as kubectl prints it: `tenantslo.gpuassay.dev/NAME`.
fn name(text: &str) -> Result<String> {
    let name = text.split_once('/').filter(|(kind, _)| kind.starts_with("tenantslo") || *kind == "tslo");
    let name = name.map_or(text, |(_, name)| name);
    ensure!(is_object_name(name), "it is not a TenantSLO's name");
    Ok(name.to_owned())
}

pub async fn run(args: &Args) -> Result<Answer> {
    let connection = args.cluster.connect(None).await?;
    let slo = request(connection.slos().get_opt(&args.name)).await?;
    let slo = slo.with_context(|| format!("the namespace {} has no TenantSLO {}", connection.namespace, args.name))?;
    let status = slo.status.clone().unwrap_or_default();
    let verdict = verdict(&slo, &status);
    let text = match args.output {
        TextFormat::Text => text(&slo, &status, Timestamp::now()),
        TextFormat::Json => {
            json(&json!({"namespace": slo.namespace(), "name": slo.name_any(), "verdict": verdict, "status": status}))?
        }
    };
    Ok(Answer { text, exit_code: exit::code(verdict) })
}

fn is_current(slo: &TenantSLO, status: &SloStatus) -> bool {
    slo.metadata.generation == Some(status.observed_generation)
}

fn tone(state: State) -> Verdict {
    match state {
        State::Missed => Verdict::Fail,
        State::Met | State::NoEvents => Verdict::Pass,
        State::NoData | State::Unresolved | State::Unknown | State::Provisional => Verdict::NoVerdict,
    }
}

/// The operator lists a miss minutes before Prometheus has it in a figure.
fn state(objective: &ObjectiveStatus) -> State {
    let is_behind = objective.state == State::NoEvents && !objective.misses.is_empty();
    if is_behind { State::Unknown } else { objective.state }
}

fn verdict(slo: &TenantSLO, status: &SloStatus) -> Verdict {
    let worst = status.objectives.iter().map(state).min();
    worst.filter(|_| is_current(slo, status)).map_or(Verdict::NoVerdict, tone)
}

fn text(slo: &TenantSLO, status: &SloStatus, now: Timestamp) -> String {
    let mut parts =
        vec![format!("{}/{}: {}\n", slo.namespace().unwrap_or_default(), slo.name_any(), headline(slo, status))];
    let sections = [objectives(slo, status), waiting(status.queue.as_ref(), now), misses(status, now)];
    parts.extend(sections.into_iter().filter(|section| !section.rows.is_empty()).map(table::section));
    let is_trouble = |condition: &&Condition| {
        [READY, RULES_LOADED, WORKLOADS_WATCHED].contains(&&*condition.type_) && condition.status != "True"
    };
    let troubles: Vec<&Condition> = status.conditions.iter().filter(is_trouble).collect();
    let own = status.objectives.iter().filter_map(|objective| {
        let message = objective.message.as_ref().filter(|own| troubles.iter().all(|it| it.message != ***own))?;
        Some(format!("{}: {message}\n", objective.name))
    });
    let notes: String = troubles.iter().map(|it| format!("{}: {}\n", it.reason, it.message)).chain(own).collect();
    parts.extend((!notes.is_empty()).then_some(notes));
    parts.join("\n")
}

fn headline(slo: &TenantSLO, status: &SloStatus) -> String {
    if !is_current(slo, status) {
        return "the operator has not seen its present spec yet.".to_owned();
    }
    let count = |verdict: Verdict| status.objectives.iter().filter(|it| tone(state(it)) == verdict).count();
    let all = slo.spec.objectives.len();
    let judged = match verdict(slo, status) {
        Verdict::Pass => "no objective is missed".to_owned(),
        Verdict::Fail => format!("{} of {all} objectives missed", count(Verdict::Fail)),
        Verdict::NoVerdict => format!("{} of {all} objectives cannot be judged", all - count(Verdict::Pass)),
    };
    match &status.queue {
        Some(Queue { waiting: 1, .. }) => format!("{judged}, and 1 workload waits."),
        Some(Queue { waiting, longest }) if longest.len() < *waiting as usize => {
            format!("{judged}, and {waiting} workloads wait. The longest {} are listed.", longest.len())
        }
        Some(Queue { waiting, .. }) => format!("{judged}, and {waiting} workloads wait."),
        None => format!("{judged}."),
    }
}

fn objectives(slo: &TenantSLO, status: &SloStatus) -> Section {
    let header = ["objective", "state", "target", "attained", "budget left", "coverage", "alerts"];
    let shown = |figure: &Option<assay_report::Label>| or_dash(figure.as_ref(), ToString::to_string);
    let rows = |objective: &ObjectiveStatus| {
        let spec = slo.spec.objectives.iter().find(|spec| objective.name == spec.name.as_str());
        let target = or_dash(spec, |spec| format!("{}% over {}", spec.target, spec.window));
        let alerts = or_dash(Some(&objective.alerts).filter(|alerts| !alerts.is_empty()), list);
        let own =
            [target, shown(&objective.sli), shown(&objective.budget_remaining), shown(&objective.coverage), alerts];
        let groups = objective.groups.iter().map(|group| {
            let figures =
                [String::new(), shown(&group.sli), shown(&group.budget_remaining), String::new(), String::new()];
            (format!("  {}", group.name), group.state, figures)
        });
        let row = |(name, state, figures): (String, State, [String; 5])| Row {
            tone: Some(tone(state)),
            cells: [name, format!("{state:?}")].into_iter().chain(figures).collect(),
        };
        [(objective.name.to_string(), state(objective), own)].into_iter().chain(groups).map(row).collect::<Vec<Row>>()
    };
    Section::whole("Objectives", &header, status.objectives.iter().flat_map(rows))
}

fn waiting(queue: Option<&Queue>, now: Timestamp) -> Section {
    let rows = queue.iter().flat_map(|queue| &queue.longest).map(|note| Row { tone: None, cells: cells(note, now) });
    Section::whole("Waiting now", &["workload", "for", "reason", "message"], rows)
}

fn misses(status: &SloStatus, now: Timestamp) -> Section {
    let rows = status.objectives.iter().flat_map(|objective| {
        let row = |note| Row { tone: None, cells: [vec![objective.name.to_string()], cells(note, now)].concat() };
        objective.misses.iter().map(row)
    });
    Section::whole("Last misses", &["objective", "workload", "ago", "reason", "message"], rows)
}

fn cells(note: &WorkloadNote, now: Timestamp) -> Vec<String> {
    vec![note.workload.to_string(), age(note.at.0, now), note.reason.to_string(), note.message.replace('\n', " ")]
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn judged(generation: i64, states: &[&str]) -> (Verdict, String) {
        let spec: Vec<Value> =
            states.iter().map(|name| json!({"name": name, "target": 95, "preemption": {}})).collect();
        let lines: Vec<Value> = states.iter().map(|state| json!({"name": state, "state": state})).collect();
        let slo = json!({"metadata": {"generation": generation}, "spec": {"objectives": spec}});
        let slo: TenantSLO = serde_json::from_value(slo).unwrap();
        let status = serde_json::from_value(json!({"observedGeneration": 1, "objectives": lines})).unwrap();
        (verdict(&slo, &status), headline(&slo, &status))
    }

    #[test]
    fn only_a_current_status_with_nothing_in_doubt_passes() {
        assert_eq!(judged(1, &["Met", "NoEvents"]), (Verdict::Pass, "no objective is missed.".into()));
        assert_eq!(judged(1, &["NoData", "Missed"]), (Verdict::Fail, "1 of 2 objectives missed.".into()));
        assert_eq!(
            judged(1, &["Met", "Provisional"]),
            (Verdict::NoVerdict, "1 of 2 objectives cannot be judged.".into())
        );
        assert_eq!([judged(2, &["Met"]).0, judged(1, &[]).0], [Verdict::NoVerdict; 2]);
    }

    #[test]
    fn a_miss_that_is_in_no_figure_yet_is_not_nothing_to_judge() {
        let miss = json!({"workload": "Job/a", "at": Timestamp::UNIX_EPOCH, "reason": "Pending", "message": ""});
        let objective = serde_json::from_value(json!({"name": "a", "state": "NoEvents", "misses": [miss]})).unwrap();
        assert_eq!(tone(state(&objective)), Verdict::NoVerdict);
    }
}
