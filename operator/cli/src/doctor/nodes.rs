//! Which nodes the run would measure, and what keeps it off the others.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use assay_crds::{
    BenchmarkRun,
    benchmark_run::{BenchmarkRunSpec, NodeChoice},
    outcome::Reason,
};
use assay_pods::{
    NodeView,
    devices::{VENDORS, Vendor},
    obstacle, permission, selection, tolerations,
};
use assay_report::plan::Kind;
use kube::ResourceExt;
use serde_json::json;

use super::{
    finding::{Finding, Level, some},
    operator::Operator,
    read::Cluster,
};
use crate::cluster::nodes::with_slices;

pub fn as_the_operator_sees_them(cluster: &Cluster, operator: &Operator<'_>) -> Vec<Arc<NodeView>> {
    let slices = cluster.slices.as_deref().ok().filter(|_| !operator.settings.no_dra);
    with_slices(cluster.nodes.clone().unwrap_or_default(), slices.unwrap_or_default())
}

pub fn check(cluster: &Cluster, operator: &Operator<'_>, run: &BenchmarkRun, nodes: &[Arc<NodeView>]) -> Vec<Finding> {
    let spec = &run.spec;
    let refusal = permission::refusal(spec, &run.namespace().unwrap_or_default(), &operator.settings);
    let mut findings = Vec::from_iter(refusal.map(|refusal| Level::Problem.of("run", refusal.message.to_string())));
    if let Err(cause) = &cluster.nodes {
        findings.push(Finding::unchecked("nodes", "their GPUs and taints", cause));
        return findings;
    }
    let targets: Vec<&NodeView> = selection::matching(spec, nodes).map(|node| &**node).collect();
    findings.extend(of_targets(operator, spec, &targets, nodes, cluster.slices.is_ok()));
    findings.extend(built_in_on_amd(spec));
    findings.extend(left_out(spec, nodes));
    findings.extend(of_dra(cluster, operator, spec, &targets));
    findings
}

fn of_targets(
    operator: &Operator<'_>,
    spec: &BenchmarkRunSpec,
    targets: &[&NodeView],
    nodes: &[Arc<NodeView>],
    knows_slices: bool,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let NodeChoice::Names(names) = &spec.nodes.choice {
        let found: BTreeSet<&String> = targets.iter().map(|node| &node.name).collect();
        let unknown: Vec<&str> = names.iter().filter(|name| !found.contains(name)).map(String::as_str).collect();
        findings.extend(
            unknown.first().map(|_| Level::Problem.of("nodes", format!("no node is named {}.", some(&unknown)))),
        );
    } else if targets.is_empty() && knows_slices {
        findings.push(Level::Problem.of("nodes", selection::why_none(spec, nodes)));
    }
    let mut blocked: BTreeMap<(Reason, String), Vec<&NodeView>> = BTreeMap::new();
    let mut ready = Vec::new();
    for node in targets {
        match obstacle::allocation(spec, &operator.settings, Some(node)) {
            Ok(allocation) => ready.push((node, allocation.count)),
            // They are awaited, as is meant; or may have their GPUs in the slices that were not read.
            Err(it) if it.outcome.reason == Reason::AwaitingLabels => {}
            Err(it) if it.outcome.reason == Reason::NoDevice && !knows_slices => {}
            Err(it) => blocked.entry((it.outcome.reason, it.outcome.message.to_string())).or_default().push(node),
        }
    }
    if !ready.is_empty() {
        let gpus: u32 = ready.iter().map(|(_, count)| u32::from(*count)).sum();
        let by_claim = ready.iter().filter(|(node, _)| node.gpus.supply(&spec.gpus).devices.is_some()).count();
        let by_claim = if by_claim > 0 { format!("; {by_claim} of them by DRA claim") } else { String::new() };
        let message = format!("{} can be measured, with {gpus} GPUs{by_claim}.", ready.len());
        findings.push(Level::Ok.of("nodes", message));
    }
    let taints =
        targets.iter().flat_map(|node| &node.taints).filter(|it| tolerations::keeps_out(spec, &operator.settings, it));
    let taints: BTreeSet<String> = taints.map(tolerations::show).collect();
    findings.extend(blocked.into_iter().map(|((reason, message), nodes)| {
        let finding = Level::Problem.of("nodes", format!("{}: {message}", names(nodes)));
        if reason == Reason::NodeTainted { finding.values(operator.tolerating(taints.clone())) } else { finding }
    }));
    findings
}

fn built_in_on_amd(spec: &BenchmarkRunSpec) -> Option<Finding> {
    let has_command = spec.benchmarks.iter().any(|benchmark| matches!(benchmark.kind, Kind::Command(_)));
    (Vendor::is_amd(&spec.gpus) && !has_command).then(|| {
        Level::Problem
            .of("run", "the built-in benchmarks and the fabric check do not apply to AMD's GPUs.")
            .fix("Give the run a command, such as rccl-tests.")
    })
}

fn left_out(spec: &BenchmarkRunSpec, nodes: &[Arc<NodeView>]) -> Vec<Finding> {
    let mut by_resource: BTreeMap<&str, Vec<&NodeView>> = BTreeMap::new();
    for node in nodes.iter().filter(|node| node.gpus.exist() && selection::is_left_out(spec, node)) {
        let resource = node.gpus.resources().next().or(node.gpus.vendor().map(|vendor| vendor.resource));
        by_resource.entry(resource.unwrap_or_default()).or_default().push(node);
    }
    let finding = |(resource, nodes)| match resource {
        "" => Level::Warning
            .of(
                "nodes",
                format!("{}: a label shows a GPU, none is offered, and the run leaves the node out.", names(nodes)),
            )
            .fix("Install its driver, and a device plugin or a DRA driver."),
        resource => Level::Warning
            .of("nodes", format!("{}: the GPUs are {resource}, and the run leaves the node out.", names(nodes)))
            .fix(format!("Measure it in a run of its own, with gpus.resource: {resource}.")),
    };
    by_resource.into_iter().map(finding).collect()
}

fn of_dra(cluster: &Cluster, operator: &Operator<'_>, spec: &BenchmarkRunSpec, targets: &[&NodeView]) -> Vec<Finding> {
    match &cluster.slices {
        Err(cause) => return vec![Finding::unchecked("dra", "the GPUs of DRA drivers", cause)],
        Ok(slices) if operator.settings.no_dra && slices.iter().any(|slice| slice.vendor.is_some()) => {
            let message = "a DRA driver offers GPUs, and the operator is told not to use it.";
            return vec![Level::Warning.of("dra", message).values(json!({"dra": {"enabled": true}}))];
        }
        Ok(_) => {}
    }
    let those = |holds: &dyn Fn(&NodeView) -> bool| {
        Some(Vec::from_iter(targets.iter().copied().filter(|node| holds(node)))).filter(|it| !it.is_empty()).map(names)
    };
    let claims_under = |node: &NodeView, runtime: &[&str]| {
        node.gpus.supply(&spec.gpus).devices.is_some() && runtime.iter().any(|start| node.runtime.starts_with(start))
    };
    let no_cdi = those(&|node| claims_under(node, &["containerd://1.5.", "containerd://1.6."])).map(|nodes| {
        let message = format!("{nodes}: containerd before 1.7 ignores CDI, so a claimed GPU never reaches the pod.");
        Level::Problem.of("dra", message).fix("Upgrade containerd.")
    });
    let perhaps_cdi = those(&|node| claims_under(node, &["containerd://1.7."])).map(|nodes| {
        Level::Warning.of(
            "dra",
            format!("{nodes}: containerd 1.7 hands over a claimed GPU only with enable_cdi, which cannot be seen."),
        )
    });
    let has_both = |node: &NodeView| {
        VENDORS.iter().any(|it| node.gpus.offered_by_plugin(it) > 0 && node.gpus.offered_by_dra(it) > 0)
    };
    let both = those(&has_both).map(|nodes| {
        let message =
            format!("{nodes}: a device plugin and a DRA driver both offer the GPUs, so two pods can get the same one.");
        Level::Warning.of("dra", message).fix("Run only one of them on a node.")
    });
    let cannot_taint = operator.flag("node-actions-device-taints").next().is_some()
        && cluster.optional_kinds.as_ref().is_ok_and(|kinds| kinds.iter().all(|kind| kind != "devicetaintrules"));
    let cannot_taint = cannot_taint.then(|| {
        let message = "nodeActions.deviceTaints is set and the cluster serves no DeviceTaintRules, so a bad GPU marks its whole node.";
        Level::Warning.of("dra", message).fix("Use Kubernetes 1.37, or turn on the feature gates and the API.")
    });
    [no_cdi, perhaps_cdi, both, cannot_taint].into_iter().flatten().chain(classes(cluster, spec, targets)).collect()
}

fn classes(cluster: &Cluster, spec: &BenchmarkRunSpec, targets: &[&NodeView]) -> Vec<Finding> {
    let claimed = targets.iter().filter_map(|node| node.gpus.supply(&spec.gpus).devices).flatten();
    let needed: BTreeSet<&str> = claimed.filter(|devices| devices.count > 0).map(|devices| devices.class).collect();
    let finding = |class: &str| match &cluster.device_classes {
        Ok(all) if all.iter().any(|it| it["metadata"]["name"] == class) => None,
        Ok(_) => Some(
            Level::Problem
                .of("dra", format!("the DeviceClass {class} does not exist."))
                .fix("Install the DRA driver's class, or name another in gpus.deviceClassName."),
        ),
        Err(cause) => Some(Finding::unchecked("dra", "the DeviceClasses", cause)),
    };
    needed.into_iter().filter_map(finding).collect()
}

fn names(nodes: Vec<&NodeView>) -> String {
    some(&Vec::from_iter(nodes.iter().map(|node| node.name.as_str())))
}

#[cfg(test)]
mod tests {
    use assay_pods::testing::{node, run, slice};
    use serde_json::Value;

    use super::*;
    use crate::doctor::operator::installed_with;

    /// What is not in order on a node that has a slice, after `change`.
    fn found(flags: &[&str], change: impl FnOnce(&mut Value)) -> Vec<String> {
        let node = node("n", |node| {
            node["status"]["allocatable"] = json!({});
            change(node)
        });
        let cluster = Cluster {
            nodes: Ok(vec![NodeView::clone(&node)]),
            slices: Ok(vec![slice("gpu.nvidia.com", &["gpu"], |_| ())]),
            device_classes: Ok(vec![json!({"metadata": {"name": "gpu.nvidia.com"}})]),
            ..installed_with(flags)
        };
        let operator = Operator::of(&cluster, "tenant");
        let findings = check(&cluster, &operator, &run(json!({})), &as_the_operator_sees_them(&cluster, &operator));
        findings.iter().filter(|it| it.level != Level::Ok).map(|it| format!("{:?} {}", it.level, it.message)).collect()
    }

    #[test]
    fn amd_nodes_need_a_run_of_their_own_with_a_command() {
        let nodes = [node("n", |node| node["status"]["allocatable"] = json!({"amd.com/gpu": "8"}))];
        assert!(left_out(&run(json!({})).spec, &nodes)[0].message.contains("the GPUs are amd.com/gpu"));
        let command = json!([{"name": "c", "command": {"image": "i", "args": ["a"], "format": "NcclTests"}}]);
        let is_refused = |benchmarks: Value| {
            built_in_on_amd(&run(json!({"gpus": {"resource": "amd.com/gpu"}, "benchmarks": benchmarks})).spec).is_some()
        };
        assert_eq!([json!([]), command].map(is_refused), [true, false]);
    }

    #[test]
    fn only_a_runtime_that_is_known_to_ignore_cdi_is_a_problem() {
        let under =
            |runtime: &str| found(&[], |node| node["status"]["nodeInfo"] = json!({"containerRuntimeVersion": runtime}));
        assert!(under("containerd://1.6.20")[0].starts_with("Problem n: containerd before 1.7"));
        assert!(under("containerd://1.7.24")[0].starts_with("Warning"));
        assert_eq!([under("containerd://2.1.4"), under("cri-o://1.34.0")], [[""; 0]; 2]);
    }

    #[test]
    fn settings_that_the_cluster_cannot_honour_and_two_supplies_on_a_node_are_said() {
        assert!(found(&["--node-actions-device-taints"], |_| ())[0].contains("serves no DeviceTaintRules"));
        assert!(found(&["--no-dra"], |_| ()).iter().any(|finding| finding.contains("told not to use it")));
        let both = found(&[], |node| node["status"]["allocatable"] = json!({"nvidia.com/gpu": "1"}));
        assert!(both[0].contains("both offer the GPUs"), "{both:?}");
    }
}
