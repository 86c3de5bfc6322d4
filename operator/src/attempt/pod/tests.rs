use assay_report::{Sharing, plan::Allocation};

use super::*;
use crate::{
    attempt::{network::Network, plan},
    testing::{at, node, run},
};

fn built_with(spec: Value, settings: &Settings, allocation: Allocation) -> Value {
    let run = run(spec);
    let plan = plan::resolve(&run.spec, settings.network_of(&run.spec).unwrap(), allocation).unwrap();
    json!(
        build(&run, settings, &Launch::new(&run.spec, vec![node("n", |_| ())], plan.into(), "p", None, at(0)), 0)
            .unwrap()
    )
}

fn built(spec: Value, count: u16) -> Value {
    built_with(spec, &Settings::default(), Allocation { count, ..Allocation::default() })
}

#[test]
fn every_step_holds_the_gpus_and_commands_run_under_the_copied_agent() {
    let command = |name| {
        let mounts = json!([{"path": "/data", "claim": "weights"}]);
        json!({"name": name, "command": {"image": "own", "args": ["a"], "format": "NcclTests", "mounts": mounts}})
    };
    let spec = &built(json!({"suite": "Quick", "benchmarks": [command("a"), command("b")]}), 8)["spec"];
    let containers: Vec<&Value> =
        ["initContainers", "containers"].iter().flat_map(|list| spec[list].as_array().unwrap()).collect();
    let each = |pointer| json!(containers.iter().map(|container| container.pointer(pointer)).collect::<Vec<_>>());
    assert_eq!(each("/name"), json!(["install", "step-1", "step-2", "step-3"]));
    assert_eq!(each("/resources/limits/nvidia.com~1gpu"), json!([null, "8", "8", "8"]));
    assert_eq!(each("/command/0"), json!([null, null, "/gpu-assay/bench-agent", "/gpu-assay/bench-agent"]));
    assert_eq!(spec["volumes"].to_string().matches("claimName").count(), 1);
}

#[test]
fn a_pod_gets_what_its_run_and_the_operator_ask_for_and_no_sidecar() {
    let labels = json!({"sidecar.istio.io/inject": "true"});
    let spec = json!({"pod": {"labels": labels, "sharedMemory": "8Gi", "imagePullSecrets": [{"name": "own"}]}});
    let settings = Settings {
        agent_runtime_class: Some("nvidia".into()),
        agent_image_pull_secrets: vec!["agent".into()],
        ..Settings::default()
    };
    let pod = built_with(spec, &settings, Allocation { count: 1, ..Allocation::default() });
    assert_eq!(pod["metadata"]["labels"]["sidecar.istio.io/inject"], "false");
    assert_eq!(pod["metadata"]["annotations"]["linkerd.io/inject"], "disabled");
    assert_eq!(pod["spec"]["runtimeClassName"], "nvidia");
    assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "own"}, {"name": "agent"}]));
    assert_eq!(pod["spec"]["volumes"][0], json!({"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "8Gi"}}));
}

#[test]
fn every_step_of_a_group_gets_its_network_and_only_the_first_is_told_so() {
    let network = json!({
        "transport": "IB",
        "resources": {"rdma/ib": 1},
        "annotations": {"k8s.v1.cni.cncf.io/networks": "sriov"},
        "claims": [{"name": "nics", "resourceClaimTemplateName": "all-nics"}],
        "env": {"A": "$(network)", "B": "network"},
        "privileges": {"hostPaths": {"/usr/local/gib": "/home/gib"}, "capabilities": ["IPC_LOCK"], "runAsRoot": true},
    });
    let settings =
        Settings { networks: vec![Network::parse(&format!("ib={network}")).unwrap()], ..Settings::default() };
    let compare = json!({"repeats": 3, "candidate": {"env": [{"name": "B", "value": "own"}]}});
    let spec = json!({"groups": {"size": 2}, "network": "ib", "compare": compare});
    let pod = built_with(spec, &settings, Allocation { count: 8, ..Allocation::default() });
    assert_eq!(pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"], "sriov");
    let spec = &pod["spec"];
    assert_eq!([&spec["securityContext"]["runAsUser"], &spec["resourceClaims"]], [&json!(0), &network["claims"]]);
    let [enrol, first, second] = [0, 1, 2].map(|index| &spec["initContainers"][index]);
    let last = &spec["containers"][0];
    let args = json!([&enrol["args"], &first["args"], &second["args"], &last["args"]]);
    assert_eq!(args, json!([["enrol", "/gpu-assay"], ["step", "--first"], ["step"], ["step"]]));
    assert!(enrol["resources"]["limits"].is_null() && enrol["securityContext"]["capabilities"]["add"].is_null());
    for (step, b) in [(first, "network"), (second, "own"), (last, "own")] {
        let values = |name| {
            json!(Vec::from_iter(
                step["env"].as_array().unwrap().iter().filter(|it| it["name"] == name).map(|it| &it["value"])
            ))
        };
        assert_eq!([values("A"), values("B")], [json!(["$$(network)"]), json!([b])]);
        assert_eq!(step["resources"]["limits"], json!({"nvidia.com/gpu": "8", "rdma/ib": "1"}));
        assert_eq!(step["resources"]["claims"], json!([{"name": "nics"}]));
        assert_eq!(step["securityContext"]["capabilities"]["add"], json!(["IPC_LOCK"]));
        assert!(step["volumeMounts"].to_string().contains("/usr/local/gib"));
    }
}

#[test]
fn under_mps_nothing_is_mounted_over_the_device_plugins_shared_memory() {
    let mounts_shm = |sharing| {
        built_with(json!({}), &Settings::default(), Allocation { count: 1, sharing }).to_string().contains("shm")
    };
    assert_eq!([Sharing::TimeSlicing, Sharing::Mps].map(mounts_shm), [true, false]);
}

#[test]
fn a_pod_with_no_gpu_sees_none_and_users_cannot_replace_its_labels() {
    let pod = built(json!({"pod": {"labels": {"team": "a", "app.kubernetes.io/managed-by": "me"}}}), 0);
    assert_eq!(pod["spec"]["containers"][0]["env"][1], json!({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}));
    assert_eq!(
        [&pod["metadata"]["labels"]["team"], &pod["metadata"]["labels"][names::MANAGED_BY.0]],
        ["a", "gpu-assay"]
    );
}
