//! The share of probes that succeed. Each sample of the gauge is one event.

use assay_crds::tenant_slo::Probe;

use super::{Events, Measured, events::Bad};
use crate::{
    Refusal, alerts,
    builder::{BASE, Builder},
};

pub(super) fn add(rules: &mut Builder, spec: &Probe) -> Result<Measured, Refusal> {
    let gauge = rules.scope.parse("gauge", &spec.gauge)?;
    let successes = gauge.over("sum_over_time", BASE);
    // A NaN hides the failures beside it, so those minutes count neither way. It fails every comparison.
    let probes = gauge.over("count_over_time", BASE).and(successes.clone().at_least(0.0));
    let failures = (gauge.over("count_over_time", BASE) - successes).above(0.0);
    let events = Events {
        total: rules.total(probes) / BASE.as_secs_f64(),
        bad: Bad::Counted(rules.total(failures) / BASE.as_secs_f64()),
        present: gauge.now(),
        unused: None,
        liveness: None,
        source_hint: format!(
            "Check that the prober runs, and that Prometheus scrapes {gauge} at least every 2 minutes."
        ),
        bad_are: "probes are failing".into(),
        look_at: format!("Find the series of {gauge} that are 0, and send the probe's request by hand."),
    };
    let measured = events.add(rules);
    let why = format!("{} has values other than 0 and 1. For counters, use ratio.", gauge.name());
    let doubt = alerts::source_unresolved(rules, gauge.now().differs(0.0).differs(1.0).group(), why);
    Ok(Measured { doubt, ..measured })
}
