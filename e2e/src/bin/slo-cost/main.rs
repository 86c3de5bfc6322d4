//! Measures what a 30-day objective costs a real Prometheus, and how close its budget is to the true count.
//!
//! Thirty days cannot be waited for. The raw series are written into the database, and each recording rule's own
//! expression is then evaluated over the past at its group's interval and written there too.

mod database;
mod traffic;

use anyhow::{Context, Result, ensure};
use assay_crds::{validate, yaml};
use assay_rules::{Group, series};
use database::{Database, Labels};
use jiff::Timestamp;

const SLO: &str = "
apiVersion: gpuassay.dev/v1alpha1
kind: TenantSLO
metadata: {name: chat, namespace: tenant}
spec:
  objectives:
    - {name: errors, target: 99.9, window: 30d, inferenceAvailability: {server: vLLM}}
    - {name: grouped, target: 99.9, window: 30d, inferenceAvailability: {server: vLLM}, groupBy: {label: handler}}";
/// The grouped objective is there for its cost, so each of these gets a copy of the other's history.
const HANDLERS: [&str; 3] = ["/v1/chat/completions", "/v1/completions", "/v1/embeddings"];
const BUDGET: f64 = 0.001;
const WINDOW: i64 = 30 * 86_400;
/// The baseline's windows: those of the four burn rates. Sloth takes its 30-day ratio from a recorded series.
const RAW_WINDOWS: [&str; 7] = ["5m", "30m", "1h", "2h", "6h", "1d", "3d"];
/// Raw series begin this long before the window, so that its first rates are whole.
const LEAD_IN: i64 = 600;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let end = Timestamp::now().as_second() / 300 * 300;
    let slo = validate::admit(yaml::read(SLO.as_bytes())?.remove(0))?;
    let groups = assay_rules::render(&slo, &Default::default(), Timestamp::now())?.rule.spec.groups;

    eprintln!("Writing 30 days of {} series", traffic::SERIES);
    let mut database = Database::new()?;
    let truth = database.import(|file| traffic::write(file, end - WINDOW - LEAD_IN, end - WINDOW, end)).await?;
    let (plain, grouped) = groups.split_at(groups.len() / 2);
    record(&mut database, plain, end).await?;
    let members = copies(&plain[0].rules[0].labels);
    database.record("tenant_slo:group:info", "vector(1)", &members, (end, end), 30).await?;

    let ours = samples_a_minute(&database, plain, end).await?;
    let by_group = samples_a_minute(&database, grouped, end).await?;
    let mut baseline = 0.0;
    for window in RAW_WINDOWS {
        let rate =
            |matchers: &str| format!(r#"sum(rate(http_requests_total{{namespace="tenant"{matchers}}}[{window}]))"#);
        baseline +=
            database.instant(&format!("{} / {}", rate(r#",status="5xx""#), rate("")), end).await?.samples_read * 2.0;
    }
    let budget = format!("{}{{objective='errors'}}", series::BUDGET_REMAINING);
    let left = database.instant(&budget, end).await?.value.context("the rules gave no budget")?;
    let true_left = 1.0 - truth.failed as f64 / truth.total as f64 / BUDGET;
    let error = ((left - true_left) / true_left.min(1.0 - true_left)).abs();

    println!(
        "samples read a minute: {ours:.0}, against {baseline:.0} for raw windows: {:.1} times fewer",
        baseline / ours
    );
    println!("in {} groups: {by_group:.0}, {:.2} times as many", HANDLERS.len(), by_group / ours);
    println!("{} of {} requests failed or went unanswered", truth.failed, truth.total);
    println!(
        "budget left: {:.3}%, against a true {:.3}%: off by {:.3}% of it",
        left * 100.0,
        true_left * 100.0,
        error * 100.0
    );
    ensure!(baseline / ours >= 100.0 && error <= 0.01, "the goal is 100 times fewer samples, and a budget within 1%");
    ensure!(by_group / ours <= HANDLERS.len() as f64, "groups may cost no more than in proportion to their number");
    Ok(())
}

async fn samples_a_minute(database: &Database, groups: &[Group], end: i64) -> Result<f64> {
    let mut samples = 0.0;
    for group in groups {
        for rule in &group.rules {
            samples += database.instant(&rule.expr, end).await?.samples_read * 60.0 / interval(group)? as f64;
        }
    }
    Ok(samples)
}

/// The labels of the same series in each group of the grouped objective.
fn copies(labels: &Labels) -> [Labels; 3] {
    HANDLERS.map(|handler| {
        let own = [(series::OBJECTIVE, "grouped"), (series::GROUP, handler)];
        labels.clone().into_iter().chain(own.map(|(name, value)| (name.to_owned(), value.to_owned()))).collect()
    })
}

/// Gives every recording rule the history that later rules read: the whole window if they range over it.
async fn record(database: &mut Database, groups: &[Group], end: i64) -> Result<()> {
    let rules = groups.iter().flat_map(|group| group.rules.iter().map(move |rule| (group, rule)));
    let mut left: Vec<_> = rules.filter_map(|(group, rule)| Some((rule.record.as_deref()?, group, rule))).collect();
    while !left.is_empty() {
        let waits = |name: &str, expr: &str| left.iter().any(|(other, ..)| *other != name && expr.contains(other));
        let next =
            left.iter().position(|(name, _, rule)| !waits(name, &rule.expr)).context("the rules read each other")?;
        let (name, group, rule) = left.remove(next);
        eprintln!("Recording {name}");
        let start = if name.ends_with("5m") || name.ends_with("bool") { end - WINDOW } else { end };
        // One that holds its own last value gets the rest of its history in a second pass.
        for _ in 0..=usize::from(name.ends_with("5m") && rule.expr.contains(name)) {
            let labels = [&[rule.labels.clone()][..], &copies(&rule.labels)].concat();
            database.record(name, &rule.expr, &labels, (start, end), interval(group)?).await?;
        }
    }
    Ok(())
}

fn interval(group: &Group) -> Result<i64> {
    let interval: assay_report::Duration = group.interval.parse().map_err(anyhow::Error::msg)?;
    Ok(interval.get().as_secs().try_into()?)
}
