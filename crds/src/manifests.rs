//! The CustomResourceDefinitions.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;
use serde_json::json;

use crate::{BenchmarkReport, BenchmarkRun, BenchmarkSchedule, NodeRelease, NodeVerdict, tenant_slo::TenantSLO};

/// Every kind's definition, as it is installed.
pub fn manifests() -> Vec<CustomResourceDefinition> {
    vec![
        manifest::<BenchmarkRun>(),
        manifest::<BenchmarkReport>(),
        manifest::<BenchmarkSchedule>(),
        manifest::<NodeVerdict>(),
        manifest::<NodeRelease>(),
        manifest::<TenantSLO>(),
    ]
}

pub(crate) fn manifest<K: CustomResourceExt>() -> CustomResourceDefinition {
    let mut crd = K::crd();
    for version in &mut crd.spec.versions {
        let Some(root) = version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut()) else {
            continue;
        };
        visit(root, &mut tidy);
        for (name, field) in root.properties.iter_mut().flatten().filter(|(name, _)| *name != "spec") {
            visit(field, &mut written_by_the_operator);
            if name == "status" {
                // kstatus takes an object with no status for healthy.
                field.default = Some(JSON(json!({"observedGeneration": -1})));
            }
        }
    }
    crd
}

fn tidy(schema: &mut JSONSchemaProps) {
    // Without `nullable` the API server drops a null, so `field:` with nothing after it reads as left out.
    schema.nullable = None;
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    // Kubernetes knows neither schemars' unsigned formats nor the bound that one implies.
    if schema.format.take_if(|format| format.starts_with("uint")).is_some_and(|format| format == "uint32") {
        schema.maximum.get_or_insert(u32::MAX.into());
    }
    if let Some(description) = &mut schema.description {
        *description = description.split_whitespace().collect::<Vec<&str>>().join(" ");
    }
}

/// Rules and defaults are for what people write. In evidence they would cost time and change what was recorded.
fn written_by_the_operator(schema: &mut JSONSchemaProps) {
    schema.x_kubernetes_validations = None;
    schema.default = None;
}

fn visit(schema: &mut JSONSchemaProps, change: &mut impl FnMut(&mut JSONSchemaProps)) {
    change(schema);
    schema.properties.iter_mut().flatten().for_each(|(_, field)| visit(field, change));
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        visit(item, change);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(value)) = &mut schema.additional_properties {
        visit(value, change);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn faults(path: &str, schema: &Value, found: &mut Vec<String>) {
        let has = |key: &str| schema.get(key).is_some();
        let bounded = match schema["type"].as_str() {
            Some("string") => has("maxLength") || has("enum") || has("format"),
            Some("array") => has("maxItems"),
            _ => !has("additionalProperties") || has("maxProperties"),
        };
        if !bounded {
            found.push(format!("{path} has no bound"));
        }
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            if field["description"].as_str().is_none_or(str::is_empty) {
                found.push(format!("{path}.{name} has no description"));
            }
            faults(&format!("{path}.{name}"), field, found);
        }
        for inner in ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key)) {
            faults(&format!("{path}[]"), inner, found);
        }
    }

    #[test]
    fn every_field_is_described_and_bounded() {
        let mut found = Vec::new();
        for crd in manifests() {
            let schema = serde_json::to_value(&crd.spec.versions[0].schema).unwrap();
            faults(&crd.spec.names.kind, &schema["openAPIV3Schema"], &mut found);
        }
        assert_eq!(found, Vec::<String>::new());
    }
}
