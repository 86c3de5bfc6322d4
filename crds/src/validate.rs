//! The validation that the API server applies, for manifests that are read from files.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use kube::{CustomResourceExt, Resource, core::cel};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Why the API server would refuse an object: one `path: cause` for each fault.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("; "))]
pub struct Invalid(pub Vec<String>);

/// It is made when it is first asked for, since that takes longer than most checks do.
fn schema_of<K: CustomResourceExt>() -> Option<Arc<Value>> {
    static SCHEMAS: Mutex<BTreeMap<&str, Option<Arc<Value>>>> = Mutex::new(BTreeMap::new());
    let make = || {
        let schema = crate::manifests::manifest::<K>().spec.versions.pop()?.schema?.open_api_v3_schema?;
        serde_json::to_value(schema).ok().map(Arc::new)
    };
    SCHEMAS.lock().unwrap_or_else(PoisonError::into_inner).entry(K::crd_name()).or_insert_with(make).clone()
}

/// Applies defaults, checks fields, schema and CEL rules, and decodes. Like the API server, it drops a `status`.
pub fn admit<K: Resource<DynamicType = ()> + CustomResourceExt + DeserializeOwned>(
    mut object: Value,
) -> Result<K, Invalid> {
    let api_version = K::api_version(&());
    let kind = K::kind(&());
    let schema = schema_of::<K>().filter(|_| object["apiVersion"] == *api_version && object["kind"] == *kind);
    let (Some(schema), Some(fields)) = (schema.as_deref(), object.as_object_mut()) else {
        return Err(Invalid(vec![format!("expected apiVersion {api_version} and kind {kind}")]));
    };
    fields.remove("status");

    let mut faults = Vec::new();
    prune("", schema, &mut object, &mut faults);
    let object = cel::apply_defaults(schema, &object);
    let validator = jsonschema::draft4::new(schema).map_err(|error| Invalid(vec![error.to_string()]))?;
    faults.extend(
        validator
            .iter_errors(&object)
            .map(|error| format!("{}: {}", dotted(error.instance_path().as_str()), error.masked_with("the value"))),
    );
    // Rules assume the types and bounds that the schema gives.
    if faults.is_empty()
        && let Err(errors) = cel::Validator::new().validate(schema, &object, None)
    {
        faults.extend(errors.into_vec().into_iter().map(|error| format!("{}: {}", error.field_path, error.message)));
    }
    if !faults.is_empty() {
        return Err(Invalid(faults));
    }
    serde_path_to_error::deserialize(object).map_err(|error| Invalid(vec![error.to_string()]))
}

/// Drops nulls, and finds what Kubernetes checks beyond JSON Schema: unknown fields and repeated list keys.
fn prune(pointer: &str, schema: &Value, value: &mut Value, faults: &mut Vec<String>) {
    match value {
        Value::Object(fields) if schema["type"] == "object" => {
            fields.retain(|_, field| !field.is_null());
            for (name, field) in fields {
                let inner = format!("{pointer}/{name}");
                match schema["properties"].get(name).or(schema.get("additionalProperties")) {
                    Some(schema) => prune(&inner, schema, field, faults),
                    None if matches!(&*inner, "/apiVersion" | "/kind" | "/metadata") => {}
                    None => faults.push(format!("{}: unknown field", dotted(&inner))),
                }
            }
        }
        Value::Array(items) => {
            let mut seen = std::collections::HashSet::new();
            for (index, item) in items.iter_mut().enumerate() {
                let inner = format!("{pointer}/{index}");
                if let Some(key) = list_key(schema, item).filter(|key| !seen.insert(key.clone())) {
                    faults.push(format!("{}: duplicate value {key}", dotted(&inner)));
                }
                prune(&inner, &schema["items"], item, faults);
            }
        }
        _ => {}
    }
}

fn list_key(schema: &Value, item: &Value) -> Option<String> {
    match schema["x-kubernetes-list-type"].as_str()? {
        "set" => Some(item.to_string()),
        "map" => {
            let keys = schema["x-kubernetes-list-map-keys"].as_array()?.iter().filter_map(Value::as_str);
            Some(keys.map(|key| item[key].to_string()).collect::<Vec<String>>().join(", "))
        }
        _ => None,
    }
}

/// `/spec/budgets/0/min` as Kubernetes writes it: `spec.budgets[0].min`.
fn dotted(pointer: &str) -> String {
    let part = |part: &str| if part.parse::<usize>().is_ok() { format!("[{part}]") } else { format!(".{part}") };
    let path: String = pointer.split('/').skip(1).map(part).collect();
    path.strip_prefix('.').unwrap_or("the object").to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BenchmarkRun, yaml};

    fn run(spec: &str) -> Result<BenchmarkRun, Invalid> {
        let text =
            format!("{{apiVersion: gpuassay.dev/v1alpha1, kind: BenchmarkRun, metadata: {{name: a}}, spec: {spec}}}");
        admit(yaml::read(text.as_bytes()).unwrap().remove(0))
    }

    #[test]
    fn a_least_run_gets_its_defaults() {
        assert_eq!(run("{nodes: {selector: {}}, budgets: null}").unwrap().spec.retries, 2);
    }

    #[test]
    fn each_kind_of_fault_is_named_with_its_path() {
        for (rest, expected) in [
            ("retrys: 1", "spec.retrys: unknown field"),
            ("retries: 99", "spec.retries: the value is greater than the maximum of 10"),
            ("timeouts: {queue: '5'}", "spec.timeouts.queue: must be a duration"),
            ("benchmarks: [{name: a}]", "spec.benchmarks[0]: set exactly one of"),
            ("benchmarks: [{name: a, gemm: {}}, {name: a, gemm: {}}]", "spec.benchmarks[1]: duplicate value"),
        ] {
            let error = run(&format!("{{nodes: {{selector: {{}}}}, {rest}}}")).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
