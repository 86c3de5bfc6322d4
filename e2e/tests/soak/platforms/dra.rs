//! GPUs by claim, with the real scheduler, kubelets and CDI.

use anyhow::{Result, ensure};
use assay_crds::outcome::{Reason, Verdict};
use assay_e2e::{
    Needs, OPERATOR_NAMESPACE, RELEASE, SPARE_NODES, Test,
    doctor::Doctor,
    dra::{self, Driver},
    runs::*,
};
use serde_json::{Value, json};

use super::{assert_passes, assert_stopped, give_gpus, on_gpus};

fn on_node(test: &Test, driver: &Driver<'_>, changes: Value) -> Value {
    on_gpus(test, on(driver.node, changes))
}

async fn shows(test: &Test, args: &[&str], expected: &str) -> Result<()> {
    let check = async || {
        let shown = test.kubectl(args)?;
        ensure!(shown == expected, "{shown}");
        Ok(())
    };
    test.eventually(&format!("{args:?} to show {expected:?}"), check).await
}

#[tokio::test]
async fn nodes_of_either_supply_are_found_and_measured_alone_in_groups_and_as_a_fabric() -> Result<()> {
    let test = Test::start(Needs::FourNodes).await?;
    let drivers = Driver::on_spare_nodes(&test)?;
    give_gpus(&test.nodes[0]).await?;
    drivers.iter().try_for_each(|driver| driver.offer(2, "rail_megabytes=5"))?;
    Doctor::new(&test).finds("Ok", "3 can be measured, with 6 GPUs; 2 of them by DRA claim").await?;

    let benchmarks = json!([{"name": "gemm", "gemm": {"size": 64}}, {"name": "patterns", "memoryTest": {}}]);
    let everywhere = on_gpus(&test, json!({"nodes": {"names": null, "selector": {}}, "benchmarks": benchmarks}));
    let status = run_to_end(&test, "everywhere", everywhere).await?;
    assert_ends(&status, Verdict::Pass, Reason::Passed, "3 of 3 nodes passed");
    for (node, is_claimed) in [("node-1", false), ("node-4", true)] {
        let record = record(&test, &status, node).await?;
        assert_eq!((record.attempts[0].by_claim, record.attempts[0].gpus), (is_claimed, 2));
        assert!(serde_json::to_string(&record)?.contains("GPU-f00d0001"), "{record:?}");
    }
    shows(&test, &["get", "resourceclaims", "-o=name"], "").await?;

    let both = json!({"nodes": {"names": SPARE_NODES}, "backendPolicy": null, "network": "tcp"});
    assert_passes(&run_to_end(&test, "group", in_groups(&test, 2, both.clone())).await?);
    let mut fabric = of_fabric(&test, both);
    fabric["fabric"]["minBandwidth"] = json!("0.1 MB/s");
    assert_passes(&run_to_end(&test, "fabric", fabric).await?);

    let [driver, _] = &drivers;
    driver.offer_slices(3)?;
    let status = run_to_end(&test, "slices", on_node(&test, driver, json!({}))).await?;
    assert_passes(&status);
    assert_eq!(record(&test, &status, driver.node).await?.attempts[0].gpus, 3);

    test.kubectl(&["delete", "benchmarkruns", "--all"])?;
    shows(&test, &["get", "resourceclaimtemplates", "-o=name"], "").await
}

#[tokio::test]
async fn what_stops_a_claim_is_said_in_the_clusters_words_and_only_a_missing_gpu_is_the_nodes_fault() -> Result<()> {
    let test = Test::start(Needs::FourNodes).await?;
    let [driver, short_of_one] = &Driver::on_spare_nodes(&test)?;
    let doctor = Doctor::new(&test);
    let impatient = |seconds: u8| on_node(&test, driver, json!({"timeouts": {"queue": format!("{seconds}s")}}));
    driver.offer(2, "")?;
    short_of_one.offer(1, "")?;

    let two = json!({"gpus": {"expected": 2}, "timeouts": {"queue": "3s"}});
    let status = assay_e2e::runs::run_past_the_grace(&test, "short", on_node(&test, short_of_one, two)).await?;
    assert_ends(&status, Verdict::Fail, Reason::MissingGpus, "offers 1 of gpu.nvidia.com, and 2 are expected");

    driver.occupy("tenant", 1)?;
    let skipped = run_to_end(&test, "skips", on_node(&test, driver, json!({"nodes": {"whenBusy": "Skip"}}))).await?;
    assert_stopped(&skipped, Reason::NoTargets, &["Left out as busy: 1"]);
    let busy = run_to_end(&test, "busy", impatient(4)).await?;
    assert_stopped(&busy, Reason::Unschedulable, &["cannot allocate all claims", "Other claims may hold"]);
    assert_passes(&run_to_end(&test, "beside", on_node(&test, driver, json!({"gpus": {"count": 1}}))).await?);
    create(&test, "patient", on_node(&test, driver, json!({})))?;
    status_where(&test, "patient", "to wait", |status| status.message.contains("cannot allocate")).await?;
    test.kubectl(&["delete", "pod/tenant", "resourceclaim/tenant"])?;
    assert_passes(&finished(&test, "patient").await?);

    test.limit("gpu.nvidia.com.deviceclass.resource.k8s.io/devices", 1)?;
    let rationed = run_to_end(&test, "rationed", impatient(12)).await?;
    assert_stopped(&rationed, Reason::Unschedulable, &["exceeded quota", "Raise the quota"]);
    doctor
        .advises("Problem", "exceeded quota", "Raise the quota", async || test.kubectl(&["delete", "quota/quota"]))
        .await?;

    test.kubectl(&["delete", "deviceclass", dra::DRIVER])?;
    assert_stopped(
        &run_to_end(&test, "classless", impatient(4)).await?,
        Reason::Unschedulable,
        &["gpus.deviceClassName"],
    );
    doctor.advises("Problem", "DeviceClass gpu.nvidia.com", "Install", async || dra::install_classes(&test)).await?;

    driver.set("no-cdi", Some(""))?;
    assert_stopped(&run_to_end(&test, "no-cdi", impatient(60)).await?, Reason::NoDevice, &["CDI"]);
    driver.set("no-cdi", None)?;

    driver.set("refusal", Some("the card is on fire"))?;
    let unprepared = run_to_end(&test, "unprepared", impatient(15)).await?;
    assert_stopped(&unprepared, Reason::StartFailed, &["the card is on fire", "DRA driver"]);
    driver.set("refusal", None)
}

#[tokio::test]
async fn a_kubelet_that_restarts_takes_the_slices_along_and_fails_nothing() -> Result<()> {
    let test = Test::start(Needs::FourNodes).await?;
    let [driver, _] = &Driver::on_spare_nodes(&test)?;
    driver.offer(2, "")?;
    create(&test, "under-way", on_node(&test, driver, json!({"sampling": {"cooldown": "15s"}})))?;
    running_pod(&test).await?;
    drop(test.cluster.outage(&format!("{}/kubelet", driver.node))?);
    driver.until_registered()?;
    shows(&test, &["get", "resourceslices", "-o=name"], "").await?;
    assert_passes(&finished(&test, "under-way").await?);

    let expecting = json!({"nodes": {"names": null, "selector": {}}, "gpus": {"expected": 2}});
    create(&test, "meanwhile", on_gpus(&test, expecting))?;
    status_where(&test, "meanwhile", "to wait", |status| status.message.contains("no complete ResourceSlice")).await?;
    driver.offer(2, "")?;
    assert_passes(&finished(&test, "meanwhile").await?);
    Ok(())
}

#[tokio::test]
async fn one_bad_gpu_is_taken_out_while_its_siblings_take_work_and_returns_when_it_passes() -> Result<()> {
    let test = Test::start_trusted(Needs::FourNodes).await?;
    let [driver, _] = &Driver::on_spare_nodes(&test)?;
    let mut doctor = Doctor::new(&test);
    let may = |request: &str| {
        let operator = format!("--as=system:serviceaccount:{OPERATOR_NAMESPACE}:{RELEASE}");
        test.kubectl(&[&["auth", "can-i", &operator], &Vec::from_iter(request.split(' '))[..]].concat()).is_ok()
    };
    let rights = || ["list resourceslices", "create resourceclaimtemplates", "create devicetaintrules"].map(may);
    assert_eq!(rights(), [true, true, false]);
    driver.offer(3, "gpu0.fault=flip,gpu0.in=fill")?;
    doctor.set(json!({"dra": {"enabled": false}}))?;
    assert_eq!(rights(), [false; 3]);
    doctor.mends("Warning", "told not to use it").await?;
    doctor.set(json!({"nodeActions": {"enabled": true, "taint": true, "deviceTaints": true}}))?;

    let patterns =
        json!({"benchmarks": [{"name": "patterns", "memoryTest": {}}], "budgets": null, "recordNodeVerdict": true});
    let check = on_node(&test, driver, patterns);
    assert_ends(&run_to_end(&test, "bad", check.clone()).await?, Verdict::Fail, Reason::WrongResult, "GPU 0");
    let tainted = ["get", "devicetaintrules", "-o=jsonpath={.items[*].spec.deviceSelector.device}"];
    let marks = ["get", "node", driver.node, r"-o=jsonpath={.metadata.labels.gpuassay\.dev/verdict}{.spec.taints}"];
    shows(&test, &tainted, "gpu-0").await?;
    shows(&test, &marks, "Fail").await?;
    assert_eq!(driver.occupy("tenant", 2)?, "gpu-1 gpu-2");
    test.kubectl(&["delete", "pod/tenant", "resourceclaim/tenant"])?;

    driver.offer(3, "")?;
    assert_passes(&run_to_end(&test, "mended", check).await?);
    shows(&test, &tainted, "").await?;
    shows(&test, &marks, "Pass").await
}
