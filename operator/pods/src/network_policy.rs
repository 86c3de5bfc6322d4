//! Keeps all other pods from those of a group or a fabric check.
//!
//! NCCL, Open MPI and torchrun listen on ports of their own, with little or no authentication.

use assay_crds::{BenchmarkRun, names};
use k8s_openapi::{
    api::networking::v1::{NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicySpec},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::ResourceExt;

use crate::{Settings, metadata, plan::PodPlan};

/// One for the whole run, which it goes with.
pub fn of(run: &BenchmarkRun, settings: &Settings, plan: &PodPlan) -> Option<NetworkPolicy> {
    // Some plugins would take such a pod's traffic for its node's, and drop it.
    let privileges = plan.network.as_ref().and_then(|network| network.privileges.as_ref());
    if settings.no_agent_network_policy || !plan.spans_nodes() || privileges.is_some_and(|it| it.host_network) {
        return None;
    }
    let uid = run.uid().unwrap_or_default();
    let name = names::hashed(&run.name_any(), &[&uid], 63);
    let own_pods =
        LabelSelector { match_labels: Some([(names::RUN_UID_LABEL.to_owned(), uid)].into()), match_expressions: None };
    let peer = NetworkPolicyPeer { pod_selector: Some(own_pods.clone()), ..NetworkPolicyPeer::default() };
    let spec = NetworkPolicySpec {
        pod_selector: own_pods.into(),
        policy_types: Some(vec!["Ingress".to_owned()]),
        ingress: Some(vec![NetworkPolicyIngressRule { from: Some(vec![peer]), ports: None }]),
        egress: None,
    };
    Some(NetworkPolicy { metadata: metadata::owned_by(run, None, name), spec: Some(spec) })
}

#[cfg(test)]
mod tests {
    use assay_report::plan::Allocation;
    use serde_json::{Value, json};

    use super::*;
    use crate::{network::Network, plan, testing::run};

    #[test]
    fn pods_that_listen_have_one_unless_they_are_on_the_hosts_network_or_it_is_turned_off() {
        let host = Network::parse(r#"host={"transport": "IB", "privileges": {"hostNetwork": true}}"#).unwrap();
        let has_one = |spec: Value, no_agent_network_policy| {
            let settings = Settings { networks: vec![host.clone()], no_agent_network_policy, ..Settings::default() };
            let run = run(spec);
            let plan = plan::resolve(&run.spec, settings.network_of(&run.spec).unwrap(), Allocation::default());
            of(&run, &settings, &plan.unwrap()).is_some()
        };
        assert!(has_one(json!({"groups": {"size": 2}}), false) && has_one(json!({"fabric": {}}), false));
        assert!(!has_one(json!({"groups": {"size": 2}}), true));
        assert!(!has_one(json!({"groups": {"size": 2}, "network": "host"}), false));
        assert!(!has_one(json!({}), false));
    }
}
