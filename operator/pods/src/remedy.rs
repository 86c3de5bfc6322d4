//! Which setting mends what stops a pod. Kubernetes gives only words, so they are what is looked at.

use assay_report::Text;

const RESOURCES: &str = "Set pod.resources to what the namespace allows, or for every run the chart's agent.resources.";
const USER: &str = "Set the chart's agent.runAsUser to none, or to a UID that the policy allows.";

/// The first entry that has one of its words in the cluster's, in lower case, holds.
const REMEDIES: [(&[&str], &str); 14] = [
    (
        &["networkpolic"],
        "Let the operator create NetworkPolicies here; or guard runs' pods with your own, and set the chart's agent.networkPolicy to false.",
    ),
    (&["exceeded quota"], "Raise the quota, or ask for less with nodes.maxConcurrent, gpus.count or pod.resources."),
    (&["must specify limits", "must specify requests", "usage per ", "request ratio", "resources.requests"], RESOURCES),
    (&["podsecurity"], "Use a namespace whose Pod Security level allows the network's privileges."),
    (
        &["image will run as root", "non-numeric user"],
        "Give the image a numeric USER, or set the chart's agent.runAsUser to a UID.",
    ),
    (&["runasuser", "runasgroup", "security context constraint", "fixed uid"], USER),
    (&["priorityclass", "preemption policy"], "Correct the chart's agent.priorityClass."),
    (&["runtimeclass"], "Correct the chart's agent.runtimeClassName."),
    (&["device class", "deviceclass"], "Install the DRA driver's class, or correct gpus.deviceClassName."),
    (
        &["cannot allocate all claims"],
        "Other claims may hold its GPUs, a DeviceTaintRule may be on one, or the class may hold fewer: see kubectl get resourceclaims -A, and gpus.count.",
    ),
    (&["failedpreparedynamicresources"], "Read the log of the node's DRA driver."),
    (&["untolerated taint"], "Add the taint to nodes.tolerations, or for every run to the chart's agent.tolerations."),
    (
        &["kueue.x-k8s.io"],
        "Name a LocalQueue that has room as kueue.x-k8s.io/queue-name in pod.labels, raise timeouts.queue, or use a namespace that Kueue does not manage.",
    ),
    (
        &["scheduling gates", "admission webhook", "validatingadmissionpolicy"],
        "Give the pod what that wants with pod.labels or pod.annotations, or exempt pods with the label app.kubernetes.io/name=bench-agent.",
    ),
];

/// For a pod that Kueue has evicted with these words.
pub fn of_eviction(words: &str) -> &'static str {
    if words.contains("PodsReady") {
        "A pod is not Ready before its last step: raise Kueue's waitForPodsReady.timeout, or split the run."
    } else {
        "Raise retries, or name a higher kueue.x-k8s.io/priority-class in pod.labels."
    }
}

pub fn of(words: &str) -> Option<&'static str> {
    let words = words.to_lowercase();
    REMEDIES.iter().find(|(signs, _)| signs.iter().any(|sign| words.contains(sign))).map(|(_, remedy)| *remedy)
}

/// The cluster's words with their remedy. Long words are cut, so that the remedy is not.
pub fn after(words: &str) -> String {
    let Some(remedy) = of(words) else { return words.to_owned() };
    format!("{}. {remedy}", Text::<600>::from(words.trim_end_matches(['.', ' '])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_names_the_setting_that_mends_it() {
        for (words, setting) in [
            ("failed quota: q: must specify limits.cpu for: step-1; limits.memory for: step-1", "agent.resources"),
            (r#"spec.containers[0].resources.requests: Invalid value: "512Mi": must be less than"#, "pod.resources"),
            ("maximum memory usage per Container is 256Mi, but limit is 1Gi", "pod.resources"),
            ("exceeded quota: q, requested: gpu.nvidia.com.deviceclass.resource.k8s.io/devices=8", "Raise the quota"),
            ("unable to validate against any security context constraint: [provider restricted-v2", "agent.runAsUser"),
            ("networkpolicies.networking.k8s.io \"a\" is forbidden: exceeded quota: q", "agent.networkPolicy"),
            ("container has runAsNonRoot and image will run as root", "numeric USER"),
            ("request gpus: device class h100 does not exist", "gpus.deviceClassName"),
            ("scheduling gates (kueue.x-k8s.io/admission): LocalQueue main doesn't exist", "queue-name"),
            (r#"admission webhook "team.example.com" denied the request: no team label"#, "pod.labels"),
        ] {
            assert!(after(words).starts_with(words) && after(words).contains(setting), "{}", after(words));
        }
        assert_eq!(after("1 Insufficient nvidia.com/gpu."), "1 Insufficient nvidia.com/gpu.");
        assert!(Text::<1024>::from(after(&"runAsUser ".repeat(500))).ends_with(USER));
    }
}
