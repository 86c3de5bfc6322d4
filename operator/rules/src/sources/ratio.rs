//! The share of good events, from any counters.

use std::time::Duration;

use assay_crds::tenant_slo::{Ratio, RatioPart};

use super::{Events, Measured, counters::rates, events::Bad};
use crate::{
    Refusal, alerts,
    builder::{BASE, Builder},
    promql::{Expr, Selector, any},
    series::{EVENTS, NOT_GOOD, SLI},
    window,
};

const COUNTER_ENDINGS: [&str; 4] = ["_total", "_count", "_sum", "_bucket"];
/// Series that are scraped at different moments differ both ways within this time.
const COMPARED: Duration = Duration::from_mins(30);
/// The share of the total by which `good` may exceed it, for the same reason.
const SKEW: f64 = 0.001;

pub(super) fn add(rules: &mut Builder, spec: &Ratio) -> Result<Measured, Refusal> {
    let all = rules.scope.parse("total", &spec.total)?;
    let (field, text) = match &spec.part {
        RatioPart::Bad(text) => ("bad", text),
        RatioPart::Good(text) => ("good", text),
    };
    let part = rules.scope.parse(field, text)?;
    if part == all {
        return Err(Refusal::selector(field, "selects the same series as total, so the ratio could never change"));
    }
    let mut total = rules.total(rates(rules, &all, &all, &[]));
    let counted = rules.total(rates(rules, &part, &all, &[]));
    let mut scraped = all.to_string();
    // A bucket exists whenever its histogram does, so a missing one is no count of 0.
    if part.has_matcher_on("le") {
        total = total.and(rules.exists(part.over("last_over_time", BASE)));
        scraped = format!("{all} and the bucket {part}");
    }
    let bad = match spec.part {
        RatioPart::Bad(_) => Bad::Counted(counted),
        // One expression reads one snapshot. Subtracting from the recorded total could straddle a scrape.
        RatioPart::Good(_) => Bad::NotGood(total.clone() - counted.or(rules.zero())),
    };
    let events = Events {
        total,
        bad,
        present: all.now(),
        unused: None,
        liveness: None,
        source_hint: format!("Check that Prometheus scrapes {scraped} at least every 2 minutes."),
        bad_are: "events are going bad".into(),
        look_at: format!("Compare the rate of {part} with that of {all}, by pod, and look at what changed."),
    };
    let measured = events.add(rules);

    let gauge = may_be_a_gauge(rules, &all, &part);
    let advice = gauge.as_ref().map(|(_, why)| why.clone());
    let excess = matches!(spec.part, RatioPart::Good(_)).then(|| good_exceeds_total(rules));
    let (signs, causes): (Vec<Expr>, Vec<String>) = excess.into_iter().chain(gauge).unzip();
    let doubt = (!signs.is_empty()).then(|| alerts::source_unresolved(rules, any(signs).group(), causes.join(" Or: ")));
    Ok(Measured { advice, doubt: doubt.flatten(), ..measured })
}

fn good_exceeds_total(rules: &Builder) -> (Expr, String) {
    let on_the_whole = window::sum(rules, NOT_GOOD, COMPARED).below(window::sum(rules, EVENTS, COMPARED) * -SKEW);
    let throughout = rules.recorded(NOT_GOOD).over("max_over_time", COMPARED).max().by(rules.groups()).at_most(1e-9);
    let why = "ratio.good counts more events than ratio.total, which hides the bad ones. Give it every matcher that total has.";
    (on_the_whole.and(throughout), why.into())
}

/// Prometheus keeps no type. A gauge falls again and again, or stands still for ever, and is not named as a counter is.
fn may_be_a_gauge(rules: &Builder, all: &Selector, part: &Selector) -> Option<(Expr, String)> {
    let is_suspect = |series: &&Selector| !COUNTER_ENDINGS.iter().any(|ending| series.name().ends_with(ending));
    let suspects: Vec<&Selector> = [all, part].into_iter().filter(is_suspect).collect();
    let name = suspects.first()?.name();
    let falls = suspects.iter().map(|series| series.over("resets", BASE).above(1.0));
    let has_risen = rules.recorded(EVENTS).over("max_over_time", COMPARED).above(0.0).or(rules.recorded(SLI).now());
    let never_rises = all.now().above(0.0).unless(has_risen).on(&[]);
    let why = format!("{name} may be a gauge, and a ratio needs counters. For a gauge of 0 or 1, use probe.");
    Some((any(falls.chain([never_rises])), why))
}
