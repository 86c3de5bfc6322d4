//! The TenantSLO controller.
//!
//! ```text
//! TenantSLO --render--> PrometheusRule (rule) ==> Prometheus --poll (live)--> status
//! pods, owners --count (workloads)--> /metrics ====^
//! ```

mod ignored;
mod live;
mod room;
mod rule;
mod status;
mod sweep;
mod workloads;

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use assay_crds::{
    conditions::READY,
    tenant_slo::{Reason, SloStatus, TenantSLO},
};
use assay_rules::{Identity, Refusal, Rendered};
use futures::{Stream, StreamExt, future, stream};
use jiff::Timestamp;
use kube::runtime::{
    controller::Action,
    reflector::{ObjectRef, Store},
};
use live::Live;
use room::{Reservation, Room};
use rule::Rules;
use status::Outcome;

use crate::cache::Caches;
use crate::runtime::{Error, Operator, drive, watch, write};

/// A write that fails frees the room that it had reserved, and no rule changes to tell of it.
const ROOM_RECHECK: Duration = Duration::from_mins(5);

#[derive(clap::Args, Debug)]
#[group(id = "slo")]
pub struct Settings {
    #[command(flatten)]
    rules: assay_rules::Settings,
    /// How large the rules of one namespace may be together. Trusted namespaces have no limit.
    #[arg(long, value_name = "KIB", default_value_t = 512, help_heading = "TenantSLO rules")]
    max_rule_kib_per_namespace: u32,
    #[command(flatten)]
    gpus: workloads::Gpus,
    #[command(flatten)]
    prometheus: live::Settings,
}

struct Context {
    operator: Operator,
    settings: assay_rules::Settings,
    slos: Store<TenantSLO>,
    rules: Rules,
    room: Room,
    live: Live,
    workloads: tokio::sync::watch::Receiver<workloads::Digest>,
}

pub async fn run(operator: Operator, caches: Caches, settings: Settings) -> anyhow::Result<()> {
    settings.rules.check().map_err(|cause| anyhow!(cause))?;
    let controller = watch::controller::<TenantSLO>(&operator);
    let slos = controller.store();
    let rules = Rules::watching(&operator, &settings.rules);
    let counting = workloads::count(&operator, caches, settings.gpus, slos.clone());
    let (live, live_changes) = tokio::select! {
        (started, ()) = future::join(Live::start(settings.prometheus, slos.clone()), rules.listed()) => started?,
        () = operator.shutdown.requested() => return Ok(()),
    };
    let context = Arc::new(Context {
        operator: operator.clone(),
        settings: settings.rules.for_tenants(),
        slos: slos.clone(),
        rules,
        room: Room::new(settings.max_rule_kib_per_namespace as usize * 1024),
        live,
        workloads: counting.digest,
    });
    let controller = controller
        .reconcile_on(rule_changes(Arc::clone(&context)))
        .reconcile_on(live_changes)
        .reconcile_on(counting.outdated);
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
    let mut retry = None;
    let outcome = match rendered.and_then(|rendered| Ok((reserve(&slo, &rendered, &context)?, rendered))) {
        Err(refusal) => Outcome::Refused { refusal, earlier: context.rules.of(&slo, &context.settings) },
        Ok((_reservation, rendered)) => match context.rules.apply(rendered.rule).await {
            Ok(rule) => Outcome::Applied { rule, objectives: rendered.objectives },
            Err(error) => match rule::obstacle(&error) {
                Some(obstacle) => {
                    retry = Some(error);
                    Outcome::Blocked(obstacle)
                }
                None => return Err(error),
            },
        },
    };
    let workloads = context.workloads.borrow().shown(&slo);
    let status = status::decide(&slo, &outcome, &context.live.latest(), &workloads, now);
    if write::status(&context.operator.client, &*slo, slo.status.as_ref(), &status).await? {
        announce(&context.operator, &slo, &status).await;
        write::caught_up(&context.slos, &slo).await;
    }
    let lacks_room = matches!(&outcome, Outcome::Refused { refusal, .. } if refusal.reason == Reason::LimitExceeded);
    retry.map_or(Ok(if lacks_room { Action::requeue(ROOM_RECHECK) } else { Action::await_change() }), Err)
}

/// Room for the rule. A trusted namespace needs none.
fn reserve<'a>(slo: &TenantSLO, rendered: &Rendered, context: &'a Context) -> Result<Option<Reservation<'a>>, Refusal> {
    let identity = Identity::of(slo)?;
    let namespace = identity.namespace().to_owned();
    if context.operator.trusted_namespaces.contains(&namespace) {
        return Ok(None);
    }
    let stored = || context.rules.sizes(&namespace, &context.settings);
    context.room.claim(identity, assay_rules::size(&rendered.rule.spec), stored).map(Some)
}

/// The owner of each rule that changes, and the TenantSLOs that this makes room for.
fn rule_changes(context: Arc<Context>) -> impl Stream<Item = ObjectRef<TenantSLO>> {
    context.rules.changes().flat_map(move |owner| {
        let namespace = owner.namespace();
        let within = |name: &str| ObjectRef::new(name).within(namespace);
        let stored = || context.rules.sizes(namespace, &context.settings);
        let fitting = context.room.fitting(namespace, stored, |name| context.slos.get(&within(name)).is_some());
        stream::iter(fitting.iter().map(String::as_str).chain([owner.name()]).map(within).collect::<Vec<_>>())
    })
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
