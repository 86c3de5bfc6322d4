//! The TenantSLO controller.
//!
//! ```text
//! TenantSLO --render--> PrometheusRule (rule) ==> Prometheus --poll (live)--> status
//! pods, Jobs --count (workloads)--> /metrics ======^
//! ```

mod ignored;
mod live;
mod rule;
mod status;
mod sweep;
mod workloads;

use std::sync::Arc;

use anyhow::anyhow;
use assay_crds::{
    conditions::READY,
    tenant_slo::{SloStatus, TenantSLO},
};
use assay_rules::Identity;
use futures::StreamExt;
use jiff::Timestamp;
use kube::runtime::{
    controller::Action,
    reflector::{ObjectRef, Store},
};
use live::Live;
use rule::Rules;
use status::Outcome;

use crate::cache::Caches;
use crate::runtime::{Error, Operator, drive, watch, write};

#[derive(clap::Args, Debug)]
#[group(id = "slo")]
pub struct Settings {
    #[command(flatten)]
    rules: assay_rules::Settings,
    #[command(flatten)]
    workloads: workloads::Settings,
    #[command(flatten)]
    prometheus: live::Settings,
}

struct Context {
    operator: Operator,
    settings: assay_rules::Settings,
    slos: Store<TenantSLO>,
    rules: Rules,
    live: Live,
}

pub async fn run(operator: Operator, caches: Caches, settings: Settings) -> anyhow::Result<()> {
    settings.rules.check().map_err(|cause| anyhow!(cause))?;
    let controller = watch::controller::<TenantSLO>(&operator);
    let slos = controller.store();
    let rules = Rules::watching(&operator, &settings.rules);
    let room_changes = workloads::count(&operator, caches, settings.workloads, slos.clone());
    let (live, live_changes) = tokio::select! {
        started = Live::start(settings.prometheus, slos.clone()) => started?,
        () = operator.shutdown.requested() => return Ok(()),
    };
    let controller = controller
        .reconcile_on(rules.changes().map(|identity| reference(&identity)))
        .reconcile_on(live_changes)
        .reconcile_on(room_changes);

    let context =
        Arc::new(Context { operator: operator.clone(), settings: settings.rules, slos: slos.clone(), rules, live });
    let sweeping = sweep::run(Arc::clone(&context), slos);
    tokio::select! {
        () = drive(&operator, "tenantslo", controller, move |slo| reconcile(slo, Arc::clone(&context))) => {}
        () = sweeping => {}
    }
    Ok(())
}

async fn reconcile(slo: Arc<TenantSLO>, context: Arc<Context>) -> Result<Action, Error> {
    // With foreground deletion the rule goes first, and must not be put back.
    if slo.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let now = Timestamp::now();
    let rendered = match workloads::refusal(&slo, &context.slos) {
        Some(refusal) => Err(refusal),
        None => assay_rules::render(&slo, &context.settings, now),
    };
    let (outcome, retry) = match rendered {
        Err(refusal) => (Outcome::Refused { refusal, earlier: context.rules.of(&slo, &context.settings) }, None),
        Ok(rendered) => match context.rules.apply(rendered.rule).await {
            Ok(rule) => (Outcome::Applied { rule, objectives: rendered.objectives }, None),
            Err(error) => match rule::obstacle(&error) {
                Some(obstacle) => (Outcome::Blocked(obstacle), Some(error)),
                None => return Err(error),
            },
        },
    };
    let status = status::decide(&slo, &outcome, &context.live.latest(), now);
    if write::status(&context.operator.client, &*slo, slo.status.as_ref(), &status).await? {
        announce(&context.operator, &slo, &status).await;
        write::caught_up(&context.slos, &slo).await;
    }
    retry.map_or(Ok(Action::await_change()), Err)
}

/// Publishes an event when `Ready` has a new reason.
async fn announce(operator: &Operator, slo: &TenantSLO, status: &SloStatus) {
    let ready = |status: &SloStatus| status.conditions.iter().find(|condition| condition.type_ == READY).cloned();
    let before = slo.status.as_ref().and_then(ready).map(|condition| condition.reason);
    match ready(status).filter(|now| Some(&now.reason) != before.as_ref()) {
        // A new object that works is no news, and a thousand of them would be a thousand more writes.
        Some(now) if now.status == "True" && before.is_some() => {
            operator.events.normal(slo, &now.reason, &now.message).await
        }
        Some(now) if now.status != "True" => operator.events.warning(slo, &now.reason, &now.message).await,
        _ => {}
    }
}

fn reference(identity: &Identity) -> ObjectRef<TenantSLO> {
    ObjectRef::new(identity.name()).within(identity.namespace())
}
