use serde_json::json;

use super::*;

fn dry_run(folder: &Folder, flags: &str) -> Value {
    assay_crds::yaml::read(folder.run(&format!("run --dry-run {flags}")).expect(0, "BenchmarkRun").out.as_bytes())
        .unwrap()
        .remove(0)
}

#[test]
fn a_resource_on_the_command_line_takes_the_place_of_the_manifests_class() {
    let folder = Folder::new();
    folder.write("run.yaml", manifest("gpus: {deviceClassName: gpu.nvidia.com}"));
    let made = dry_run(&folder, "-f run.yaml --gpu-resource amd.com/gpu");
    assert_eq!(made["spec"]["gpus"], json!({"resource": "amd.com/gpu"}));
}

#[test]
fn flags_make_a_run_or_override_a_manifest() {
    let folder = Folder::new();
    let made = dry_run(
        &folder,
        "--all-nodes --suite standard -n given --max-concurrent 25% --skip-busy --budget submit.latency.P99<=50us",
    );
    let budgets = json!([{"benchmark": "submit", "metric": "latency", "statistic": "P99", "max": "50us"}]);
    let nodes = json!({"selector": {}, "maxConcurrent": "25%", "whenBusy": "Skip"});
    assert_eq!(made["spec"], json!({"nodes": nodes, "suite": "Standard", "budgets": budgets}));
    assert_eq!(made["metadata"], json!({"generateName": "run-", "namespace": "given"}));

    folder.write("run.yaml", manifest(AT_LEAST_90).replace("name: a", "name: a, uid: old, namespace: own"));
    let changed =
        dry_run(&folder, "again -f run.yaml --nodes x,y --max-concurrent 1 --budget gemm.throughput>=1TFLOP/s");
    assert_eq!(changed["metadata"], json!({"name": "again", "namespace": "own"}));
    assert_eq!(changed["spec"]["nodes"], json!({"names": ["x", "y"], "maxConcurrent": 1}));
    assert_eq!(changed["spec"]["budgets"].as_array().unwrap().len(), 2);
}

#[test]
fn what_cannot_run_is_refused_before_any_cluster_is_asked() {
    let folder = Folder::new();
    folder
        .write("own.yaml", manifest("retries: 1").replace("name: a", "name: a, namespace: own"))
        .write("none.yaml", "kind: Pod");
    for (line, words) in [
        ("run", "--all-nodes"),
        ("run --all-nodes --nodes a", "cannot be used with"),
        ("run --all-nodes --budget gemm.throughput", "it needs >= or <="),
        ("run --all-nodes --budget gemm.throughput>=fast", "must be a number with its unit"),
        ("run -f own.yaml -n other", "the manifest's namespace is own"),
        ("run -f none.yaml", "none.yaml: it holds 0 BenchmarkRuns"),
        ("report a", "no cluster is configured"),
        ("release a", "--reason"),
        ("history ../a", "is not a node's name"),
        ("fleet --stale-after soon", "with its unit"),
    ] {
        folder.run(line).expect(2, words);
    }
}

#[test]
fn completes_for_kubectl_under_its_other_name() {
    let folder = Folder::new();
    let link = folder.0.path().join("kubectl_complete-assay");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_kubectl-assay"), &link).unwrap();
    for (words, expected) in [
        (&["c"][..], "check compare calibrate :4"),
        (&["run", "--al"], "--all-nodes --allow-fallback :4"),
        (&["check", "-o", "j"], "json junit :4"),
        (&["run", "-f", ""], ":0"),
        (&["check", ""], ":0"),
        (&["report", ""], ":4"),
        (&["re"], "report recheck release render :4"),
        (&["history", ""], ":4"),
        (&["fleet", "-o", ""], "table json html :4"),
    ] {
        assert_eq!(folder.run_program(&link, words).out.lines().collect::<Vec<&str>>().join(" "), expected);
    }
}
