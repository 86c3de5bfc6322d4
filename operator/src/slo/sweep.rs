//! Deletes the rules that the garbage collector cannot: those in the central namespace whose TenantSLO is gone, and
//! those left behind when the placement changed. A finalizer would do the first, but hang once the operator is removed.

use std::{collections::HashSet, sync::Arc, time::Duration};

use assay_crds::tenant_slo::TenantSLO;
use assay_rules::Identity;
use kube::runtime::reflector::Store;

use super::{Context, reference, rule::Seen};
use crate::runtime::{Error, watch};

const INTERVAL: Duration = Duration::from_secs(5);
/// For how many sweeps a TenantSLO that the store leaves out is believed to exist. A tenant can have thousands.
const SWEEPS_BETWEEN_CHECKS: u64 = 12;

pub async fn run(context: Arc<Context>, slos: Store<TenantSLO>) {
    drop(slos.wait_until_ready().await);
    let mut ignored = HashSet::new();
    for round in 0.. {
        if round % SWEEPS_BETWEEN_CHECKS == 0 {
            ignored.clear();
        }
        for rule in context.rules.all() {
            if let Err(error) = sweep(&context, &slos, &rule, &mut ignored).await
                && error.code() != Some(404)
            {
                tracing::warn!(namespace = rule.namespace, name = rule.name, %error, "cannot delete a stray PrometheusRule");
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn sweep(
    context: &Context,
    slos: &Store<TenantSLO>,
    rule: &Seen,
    ignored: &mut HashSet<Identity>,
) -> Result<(), Error> {
    let Some(owner) = &rule.owner else { return Ok(()) };
    let stray = match slos.get(&reference(owner)) {
        // Only once its successor exists, so that alerts never lapse.
        Some(slo) => context
            .rules
            .of(&slo, &context.settings)
            .is_some_and(|at| at != format!("{}/{}", rule.namespace, rule.name)),
        None if ignored.contains(owner) => false,
        // The store may lag, and leaves out what it cannot decode or has no room for.
        None => {
            let exists = watch::exists::<TenantSLO>(&context.operator.client, owner.namespace(), owner.name()).await?;
            ignored.extend(exists.then(|| owner.clone()));
            !exists
        }
    };
    if stray { context.rules.delete(rule).await } else { Ok(()) }
}
