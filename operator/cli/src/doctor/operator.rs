//! The operator: how it is set up, whether it runs, and whether the user may give it work.

use assay_pods::Settings;
use clap::{Args, FromArgMatches};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::ResourceExt;
use serde_json::json;

use super::{
    finding::{Finding, Level},
    read::Cluster,
};

const OLDEST_KUBERNETES: (u32, u32) = (1, 30);
/// The chart's image repositories, until they are set.
const PLACEHOLDER: &str = "localhost/";

pub struct Operator<'a> {
    pub deployment: Option<&'a Deployment>,
    /// Its flags, as the kubelet expands them.
    arguments: Vec<String>,
    /// With no operator to read them from: the defaults, in a namespace that is trusted.
    pub settings: Settings,
}

impl<'a> Operator<'a> {
    pub fn of(cluster: &'a Cluster, namespace: &str) -> Self {
        let deployment = cluster.deployments.iter().flatten().next();
        let own = deployment.and_then(ResourceExt::namespace).unwrap_or_else(|| namespace.to_owned());
        let written = deployment.and_then(container).into_iter().flat_map(|container| container.args.iter().flatten());
        let arguments: Vec<String> =
            written.map(|it| it.replace("$(POD_NAMESPACE)", &own).replace("$$", "$")).collect();
        let mut settings = settings(&arguments);
        // The operator trusts its own namespace without being told.
        settings.trusted_namespaces.push(own);
        Self { deployment, settings, arguments }
    }

    /// Each value that a flag is given.
    pub fn flag(&self, name: &'a str) -> impl Iterator<Item = &str> {
        let rests = self.arguments.iter().filter_map(move |it| it.strip_prefix("--")?.strip_prefix(name));
        rests.filter_map(|rest| rest.strip_prefix('=').or(rest.is_empty().then_some("")))
    }

    /// The value of `agent.tolerations` that also tolerates these.
    pub fn tolerating(&self, taints: impl IntoIterator<Item = String>) -> serde_json::Value {
        let more = taints.into_iter().filter_map(|taint| taint.parse().ok());
        let all: Vec<_> = self.settings.agent_tolerations.iter().cloned().chain(more).collect();
        json!({"agent": {"tolerations": all}})
    }
}

fn container(deployment: &Deployment) -> Option<&k8s_openapi::api::core::v1::Container> {
    deployment.spec.as_ref()?.template.spec.as_ref()?.containers.first()
}

/// A flag that cannot be read keeps the operator from starting, which is found by itself.
fn settings(arguments: &[String]) -> Settings {
    let command = Settings::augment_args(clap::Command::new("operator").no_binary_name(true));
    let parse = |arguments: &[&String]| Settings::from_arg_matches(&command.clone().try_get_matches_from(arguments)?);
    let readable: Vec<&String> = arguments.iter().filter(|argument| parse(&[argument]).is_ok()).collect();
    parse(&readable).unwrap_or_default()
}

pub fn check(cluster: &Cluster, operator: &Operator<'_>, namespace: &str) -> Vec<Finding> {
    let (major, minor) = cluster.version;
    let version = match cluster.version < OLDEST_KUBERNETES {
        true => {
            Level::Problem.of("kubernetes", format!("{major}.{minor} is too old.")).fix("Upgrade to 1.30 or later.")
        }
        false => Level::Ok.of("kubernetes", format!("{major}.{minor}")),
    };
    let has_kinds = cluster.groups.iter().any(|group| group.starts_with("gpuassay.dev/"));
    let running = match (operator.deployment, &cluster.deployments) {
        (Some(_), _) if !has_kinds => {
            Level::Problem.of("operator", "its CRDs are not installed.").values(json!({"crds": {"install": true}}))
        }
        (Some(deployment), _) => running(deployment, cluster.operator_pods.as_deref().unwrap_or_default()),
        (None, Err(cause)) if has_kinds => Finding::unchecked("operator", "its pod and settings", cause)
            .fix("Name its namespace with --operator-namespace. Until then, the default settings are assumed."),
        (None, _) => Level::Problem
            .of("operator", "it is not installed. The rest is checked for the default settings.")
            .fix("Install the gpu-assay chart with Helm."),
    };
    let rights = has_kinds.then(|| rights(cluster, operator, namespace));
    [version, running].into_iter().chain(agent_image(operator)).chain(rights).collect()
}

fn running(deployment: &Deployment, pods: &[Pod]) -> Finding {
    let name = format!("{}/{}", deployment.namespace().unwrap_or_default(), deployment.name_any());
    let status = deployment.status.clone().unwrap_or_default();
    let ready = status.ready_replicas.unwrap_or_default();
    if deployment.spec.as_ref().is_some_and(|spec| spec.replicas == Some(0)) {
        return Level::Problem.of("operator", format!("{name} is scaled to 0.")).values(json!({"replicas": 2}));
    }
    let level = if ready == 0 { Level::Problem } else { Level::Warning };
    let found = |cause: &str| level.of("operator", format!("{name} has {ready} ready pods: {cause}"));
    let failure = status.conditions.iter().flatten().find(|it| it.type_ == "ReplicaFailure" && it.status == "True");
    if let Some(refusal) = failure.and_then(|failure| failure.message.as_deref()) {
        return found(refusal)
            .fix("Set the chart's resources to what its namespace allows, or exempt it from the policy.");
    }
    let is_own = |pod: &&Pod| pod.namespace() == deployment.namespace() && pod.metadata.deletion_timestamp.is_none();
    match pods.iter().filter(is_own).find_map(stuck) {
        Some((cause, fix)) => found(&cause).fix(fix),
        None if ready == 0 => found("it may still be starting.").fix("If that lasts, read its log."),
        None => Level::Ok.of("operator", format!("{name} has {ready} ready pods.")),
    }
}

/// Why one of its pods does not run, and the fix.
fn stuck(pod: &Pod) -> Option<(String, &'static str)> {
    let status = pod.status.as_ref()?;
    if let Some(refusal) =
        status.conditions.iter().flatten().find(|it| it.type_ == "PodScheduled" && it.status == "False")
    {
        return Some((refusal.message.clone()?, "Set the chart's tolerations, nodeSelector, affinity or resources."));
    }
    let container = status.container_statuses.as_ref()?.first().filter(|container| !container.ready)?;
    let now = container.state.as_ref()?;
    if let Some(end) = now.terminated.as_ref().or(container.last_state.as_ref().and_then(|it| it.terminated.as_ref())) {
        let reason = end.reason.as_deref().unwrap_or_default();
        let fix =
            if reason == "OOMKilled" { "Raise the chart's resources.limits.memory." } else { "Mend what it says." };
        let last_words = assay_report::Text::<600>::tail(end.message.as_deref().unwrap_or_default());
        return Some((format!("it exited with {} ({reason}). {last_words}", end.exit_code), fix));
    }
    let waiting = now.waiting.as_ref()?;
    let reason = waiting.reason.as_deref().filter(|reason| reason.contains("Image") || reason.contains("Error"))?;
    let cause = format!("{reason}: {}", waiting.message.as_deref().unwrap_or(&container.image));
    Some((cause, "Set the chart's image.repository and image.tag to the image that you built, and imagePullSecrets."))
}

fn agent_image(operator: &Operator<'_>) -> Option<Finding> {
    let own = container(operator.deployment?)?.image.as_deref().filter(|own| !own.starts_with(PLACEHOLDER))?;
    let agents = Some(&operator.settings.agent_image).filter(|image| image.starts_with(PLACEHOLDER))?;
    let finding = Level::Problem.of("operator", format!("the agent's image is still the placeholder {agents}."));
    let finding = finding.fix("Name the agent's image that you built.");
    Some(match own.rsplit_once("/operator") {
        Some((registry, _)) => {
            finding.values(json!({"agent": {"image": {"repository": format!("{registry}/bench-agent")}}}))
        }
        None => finding,
    })
}

fn rights(cluster: &Cluster, operator: &Operator<'_>, namespace: &str) -> Finding {
    match &cluster.may_create_runs {
        Ok(true) => Level::Ok.of("rights", format!("you may create runs in {namespace}.")),
        Ok(false) => {
            let release = operator.deployment.map_or("gpu-assay".to_owned(), ResourceExt::name_any);
            let user = cluster.user.as_deref().unwrap_or("USER").replace('\'', r"'\''");
            let role = format!("{release}-benchmarkrun-editor");
            Level::Problem
                .of("rights", format!("you may not create runs in {namespace}."))
                .fix("Have an administrator give you the role.")
                .command(format!(
                    "kubectl create rolebinding {role} -n {namespace} --clusterrole {role} --user '{user}'"
                ))
        }
        Err(cause) => Finding::unchecked("rights", "whether you may create runs", cause),
    }
}

#[cfg(test)]
pub fn installed_with(arguments: &[&str]) -> Cluster {
    let container = json!({"name": "operator", "image": "registry.example.com/team/operator:1", "args": arguments});
    let spec = json!({"selector": {}, "template": {"spec": {"containers": [container]}}});
    let deployment = json!({"metadata": {"name": "gpu-assay", "namespace": "platform"}, "spec": spec, "status": {"readyReplicas": 1}});
    Cluster {
        groups: vec!["gpuassay.dev/v1alpha1".into()],
        deployments: Ok(vec![serde_json::from_value(deployment).unwrap()]),
        ..Cluster::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_of_runs_are_read_from_among_all_the_operators_flags() {
        let cluster = installed_with(&[
            "--leader-elect",
            "--trusted-namespace=$(POD_NAMESPACE)-runs",
            "--of-a-later-release=1",
            "--agent-toleration=sku=gpu",
            "--node-actions=taint",
            "--node-actions-max-failed=1",
        ]);
        let operator = Operator::of(&cluster, "tenant");
        assert_eq!(
            (&operator.settings.trusted_namespaces[..], operator.settings.agent_tolerations.len()),
            (&["platform-runs".to_owned(), "platform".to_owned()][..], 1)
        );
        assert_eq!(Vec::from_iter(operator.flag("node-actions").chain(operator.flag("leader-elect"))), ["taint", ""]);
    }

    #[test]
    fn an_old_cluster_and_a_placeholder_image_are_problems_until_they_are_replaced() {
        let problems = |version, image: &str| {
            let cluster = Cluster { version, ..installed_with(&[&format!("--agent-image={image}")]) };
            let findings = check(&cluster, &Operator::of(&cluster, "tenant"), "tenant");
            Vec::from_iter(findings.into_iter().filter(|finding| finding.level == Level::Problem))
        };
        let [old, placeholder] = &problems((1, 29), "localhost/gpu-assay/bench-agent:1")[..] else { panic!() };
        let repository = placeholder.values.as_ref().unwrap()["agent"]["image"]["repository"].as_str().unwrap();
        assert_eq!((old.check, repository), ("kubernetes", "registry.example.com/team/bench-agent"));
        assert_eq!(problems((1, 30), repository), []);
    }
}
