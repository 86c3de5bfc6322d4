//! The life of the PrometheusRule.

use anyhow::{Result, ensure};
use assay_crds::outcome::Verdict;
use assay_e2e::runs::{run_to_end, short};
use assay_e2e::{Monitoring, NODE_IP, Needs, OPERATOR_NAMESPACE, Test};
use serde_json::{Value, json};

use super::{SAMPLE, condition, manifest, status};

const JOBS: &str = "{name: jobs, target: 95, jobCompletion: {}}";

/// The rules made for the test's namespace, wherever they are.
fn rules(test: &Test) -> Result<Vec<Value>> {
    let selector = format!("--selector=gpuassay.dev/tenant-namespace={}", test.namespace);
    let mut list: Value =
        serde_json::from_str(&test.kubectl(&["get", "prometheusrules", "-A", &selector, "-o=json"])?)?;
    Ok(serde_json::from_value(list["items"].take())?)
}

/// Waits until the test has one rule in each of these namespaces, and no other.
async fn rules_are_in(test: &Test, namespaces: &[&str]) -> Result<()> {
    test.eventually("the rules to be in place", async || {
        let found: Vec<Value> = rules(test)?.iter().map(|rule| rule["metadata"]["namespace"].clone()).collect();
        ensure!(found == namespaces, "they are in {found:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn drift_is_put_back_and_the_rule_goes_with_its_owner() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let name = format!("{}.{}", "a".repeat(200), "b".repeat(52));
    test.apply(&SAMPLE.replace("name: chat", &format!("name: {name}")))?;
    test.kubectl(&["wait", "tenantslo", &name, "--for=condition=Ready", "--timeout=2m"])?;
    let original = rules(&test)?.remove(0);
    let rule = format!("prometheusrule/{}", original["metadata"]["name"].as_str().unwrap_or_default());
    test.kubectl(&["annotate", &rule, "prometheus-operator-validated=true"])?;

    let patch = |patch: Value| vec!["patch".to_owned(), "--type=json".into(), format!("--patch=[{patch}]")];
    for drift in [
        patch(json!({"op": "replace", "path": "/spec/groups/0/rules/0/expr", "value": "vector(0)"})),
        patch(json!({"op": "add", "path": "/spec/groups/-", "value": {"name": "added", "rules": []}})),
        patch(json!({"op": "remove", "path": "/metadata/labels"})),
        patch(json!({"op": "remove", "path": "/metadata/ownerReferences"})),
        vec!["delete".to_owned()],
    ] {
        test.kubectl(&drift.iter().map(String::as_str).chain([rule.as_str()]).collect::<Vec<_>>())?;
        let what = drift.join(" ");
        let restored = test.eventually(&what, async || {
            let now = rules(&test)?.pop().unwrap_or_default();
            let same = |path: &&str| now.pointer(path) == original.pointer(path);
            ensure!(["/spec", "/metadata/labels", "/metadata/ownerReferences"].iter().all(same), "{}", now["metadata"]);
            Ok(now)
        });
        let kept = restored.await?["metadata"]["annotations"]["prometheus-operator-validated"] == "true";
        assert_eq!(kept, drift[0] != "delete", "another's annotation is no drift");
    }
    test.kubectl(&["delete", "tenantslo", &name])?;
    rules_are_in(&test, &[]).await
}

#[tokio::test]
async fn a_refused_spec_says_why_keeps_the_earlier_rules_and_hides_no_other_object() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    test.apply(&manifest(JOBS))?;
    condition(&test, "chat", "Ready=True RuleApplied").await?;
    let earlier = rules(&test)?;
    let notes: Value = (0..16).map(|n| (format!("note{n}"), "x".repeat(2048))).collect();
    let wordy = |n| format!("{{name: o{n}, target: 95, jobCompletion: {{}}, alerting: {{annotations: {notes}}}}}");
    for (objectives, reason, words) in [
        (
            "{name: o, target: 99, ratio: {bad: 'a{namespace=\"b\"}', total: a}}".into(),
            "InvalidSelector",
            "only its own namespace",
        ),
        (JOBS.replace("{}", "{}, alerting: {labels: {namespace: b}}"), "InvalidLabel", "\"namespace\" is reserved"),
        (JOBS.replace("{}", "{}, alerting: {labels: {receiver: b}}"), "InvalidLabel", "allowed labels [team]"),
        ((0..4).map(wordy).collect::<Vec<_>>().join(","), "RuleTooLarge", "at most 512 KiB"),
    ] {
        test.apply(&manifest(&objectives))?;
        let message = condition(&test, "chat", &format!("Stalled=True {reason}")).await?;
        assert!(message.contains(words) && message.contains("earlier rules stay"), "{message}");
    }
    assert_eq!(rules(&test)?, earlier);
    test.apply(&manifest(JOBS).replace("name: chat", "name: other"))?;
    condition(&test, "other", "Ready=True RuleApplied").await?;
    test.eventually("a warning event", async || {
        let events = test.kubectl(&["get", "events", "--field-selector=type=Warning"])?;
        ensure!(events.contains("InvalidSelector"), "{events}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_namespaces_rules_stay_under_its_cap_and_one_that_waits_gets_the_room_that_is_freed() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let objective = |n| format!("{{name: o{n}, target: 99, inferenceLatency: {{server: vLLM, threshold: 250ms}}}}");
    let large = manifest(&(0..12).map(objective).collect::<Vec<_>>().join(","));
    let named = |name: &str| large.replace("name: chat", &format!("name: {name}"));
    for name in ["first", "second"] {
        test.apply(&named(name))?;
        condition(&test, name, "Ready=True RuleApplied").await?;
    }
    test.apply(&named("third"))?;
    assert!(condition(&test, "third", "Stalled=True LimitExceeded").await?.contains("limit of 512 KiB"));
    test.kubectl(&["delete", "tenantslo", "first"])?;
    condition(&test, "third", "Ready=True RuleApplied").await.map(drop)
}

#[tokio::test]
async fn a_rule_that_the_api_server_refuses_is_a_condition_with_its_words_that_heals() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    test.limit("count/prometheusrules.monitoring.coreos.com", 0)?;
    test.apply(&manifest(JOBS))?;
    let message = condition(&test, "chat", "Ready=False RuleRejected").await?;
    assert!(message.contains("exceeded quota"), "{message}");

    test.kubectl(&["delete", "quota", "quota"])?;
    condition(&test, "chat", "Ready=True RuleApplied").await?;
    rules_are_in(&test, &[&test.namespace]).await
}

#[tokio::test]
async fn a_missing_crd_is_a_condition_that_heals_and_does_not_stop_benchmarks() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    test.kubectl(&["delete", "crd", "prometheusrules.monitoring.coreos.com"])?;
    // An operator that starts without the CRD must become ready too. This one also has no Prometheus to ask.
    test.cluster.install_chart(&json!({"slo": {"prometheus": {"url": ""}}}))?;
    test.apply(&manifest(JOBS))?;
    let message = condition(&test, "chat", "Ready=False PrometheusRuleCRDMissing").await?;
    assert!(message.contains("Install the Prometheus Operator"), "{message}");

    assert_eq!(run_to_end(&test, "meanwhile", short(&test, json!({}))).await?.verdict, Some(Verdict::Pass));

    test.cluster.install_rule_crd()?;
    condition(&test, "chat", "Ready=True RuleApplied").await?;
    condition(&test, "chat", "RulesLoaded=Unknown PrometheusNotConfigured").await?;
    rules_are_in(&test, &[&test.namespace]).await
}

#[tokio::test]
async fn rules_move_to_a_central_namespace_and_status_says_when_prometheus_lacks_them_or_is_down() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    Monitoring::start(test.cluster).await?;
    test.apply(&manifest(JOBS))?;
    condition(&test, "chat", "RulesLoaded=True Loaded").await?;

    let labels = json!({"labels": {"release": "another"}});
    let mut values = json!({"prometheusRules": labels, "slo": {"ruleNamespace": OPERATOR_NAMESPACE}});
    test.cluster.install_chart(&values)?;
    rules_are_in(&test, &[OPERATOR_NAMESPACE]).await?;
    assert!(condition(&test, "chat", "RulesLoaded=False NotLoaded").await?.contains("ruleSelector"));

    let closed = test.cluster.listen()?.local_addr()?.port();
    values["slo"]["prometheus"] = json!({"url": format!("http://{NODE_IP}:{closed}")});
    test.cluster.install_chart(&values)?;
    let message = condition(&test, "chat", "RulesLoaded=Unknown PrometheusUnavailable").await?;
    assert!(message.contains("cannot be reached"), "{message}");
    assert_eq!(status(&test, "chat").await?.worst, None);

    test.kubectl(&["delete", "tenantslo", "chat"])?;
    rules_are_in(&test, &[]).await
}
