//! What the API server refuses, and that `render` agrees with it.

use anyhow::Result;
use assay_crds::{tenant_slo::TenantSLO, validate, yaml};
use assay_e2e::{Needs, Run, Test, binary, tool};
use serde_json::{Value, json};

use super::{condition, manifest};

#[tokio::test]
async fn bad_specs_are_refused_with_a_useful_message_there_and_locally() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let objective = |fields: &str| format!("{{name: o, target: 99, {fields}}}");
    for (objectives, words) in [
        (objective(""), "set exactly one of: gpuUtilization, inferenceAvailability"),
        (objective("jobCompletion: {}, queueTime: {threshold: 5m}"), "set exactly one of"),
        (objective("jobCompletion: {}").replace("99", "100"), "at 100 there would be no error budget"),
        (objective("jobCompletion: {}").replace("99", "0.999"), "must be a percentage"),
        (objective("jobCompletion: {}").replace("name: o", "name: TTFT"), "lower-case letters"),
        (objective("jobCompletion: {}, window: 1h"), "from 1d to 90d"),
        (objective("queueTime: {threshold: '300'}"), "a duration with its unit"),
        (objective("ratio: {bad: a, good: b, total: c}"), "set exactly one of: bad, good"),
        (objective("inferenceLatency: {server: TGI, threshold: 1s}"), "only for the signal EndToEnd"),
        (objective("inferenceLatency: {threshold: 1s}"), "set exactly one of: histogram, server"),
        (objective("inferenceAvailability: {server: vllm}"), "vLLM"),
        (objective("gpuUtilization: {activeHours: {from: 8am}}"), "a time of day"),
        (format!("{0}, {0}", objective("jobCompletion: {}")), "duplicate"),
        (String::new(), "objectives"),
    ] {
        let manifest = manifest(&objectives);
        let there = test.apply(&manifest).expect_err(&objectives).to_string();
        let here = validate::admit::<TenantSLO>(yaml::read(manifest.as_bytes())?.remove(0))
            .expect_err(&objectives)
            .to_string();
        assert!(there.contains(words) && here.contains(words), "{objectives}\n{there}\n{here}");
    }
    Ok(())
}

#[tokio::test]
async fn render_prints_what_the_operator_applies_and_kubectl_reads_it_back_unchanged() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let awkward =
        json!({"on": "no", "y": "1e3", "octal": "012", "time": "12:30", "text": " a: b # c\n\t{{ é }}\u{85} "});
    let objectives = format!(
        "{{name: 'no', target: 99.9, inferenceLatency: {{server: vLLM, threshold: 200ms}}, alerting: {{annotations: {}}}}}",
        awkward.to_string().replace('\u{85}', "\\N")
    );
    test.apply(&manifest(&objectives))?;
    condition(&test, "chat", "Ready=True RuleApplied").await?;
    let applied: Value = serde_json::from_str(&test.kubectl(&["get", "prometheusrules", "-o=json"])?)?;

    let saved = test.kubectl(&["get", "tenantslos", "-o=yaml"])?;
    let rendered = tool(binary("kubectl-assay")?).args(["render", "-f", "-"]).run_with(&saved)?;
    let read: Value = serde_json::from_str(&test.kubectl_on(&["create", "--dry-run=client", "-o=json"], &rendered)?)?;
    assert_eq!(read["spec"], applied["items"][0]["spec"]);
    assert_eq!(read["metadata"]["name"], applied["items"][0]["metadata"]["name"]);
    Ok(())
}
