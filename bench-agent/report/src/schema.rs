//! Helpers that shape JSON schemas the way a Kubernetes API server wants them.

use schemars::{Schema, json_schema};
use serde_json::{Map, Value, json};

/// Adds a CEL rule to a schema.
pub fn add_rule(schema: &mut Schema, rule: &str, message: &str) {
    let rules = schema.ensure_object().entry("x-kubernetes-validations").or_insert_with(|| json!([]));
    if let Some(rules) = rules.as_array_mut() {
        rules.push(json!({"rule": rule, "message": message}));
    }
}

/// A bounded string. It is checked by CEL and not by `pattern`, so that the refusal can say what is expected.
pub fn string_matching(pattern: &str, max_length: usize, message: &str) -> Schema {
    let mut schema = json_schema!({"type": "string", "maxLength": max_length});
    add_rule(&mut schema, &format!("self.matches('{pattern}')"), message);
    schema
}

/// A schemars transform for a struct that flattens one enum, or for such an enum itself: each variant becomes an
/// optional field, and a CEL rule asks for exactly one. The API server's own message for `oneOf` names no field.
pub fn exactly_one(schema: &mut Schema) {
    let Some(Value::Array(variants)) = schema.remove("oneOf") else { return };
    let mut fields = Map::new();
    for variant in &variants {
        for (name, field) in variant["properties"].as_object().into_iter().flatten() {
            let mut field = field.clone();
            if let Some(description) = variant.get("description") {
                field["description"] = description.clone();
            }
            fields.insert(name.clone(), field);
        }
    }
    let names: Vec<&str> = fields.keys().map(String::as_str).collect();
    let count: Vec<String> = names.iter().map(|name| format!("(has(self.{name}) ? 1 : 0)")).collect();
    add_rule(schema, &format!("{} == 1", count.join(" + ")), &format!("set exactly one of: {}", names.join(", ")));
    schema.insert("type".into(), "object".into());
    if let Some(properties) = schema.ensure_object().entry("properties").or_insert_with(|| json!({})).as_object_mut() {
        properties.extend(fields);
    }
}

/// Gives a type with `FromStr` and `Display` the conversions that `#[serde(try_from, into)]` asks for, and a schema.
macro_rules! as_string {
    ($type:ty, $schema:expr) => {
        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> String {
                value.to_string()
            }
        }

        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $schema
            }
        }
    };
}
pub(crate) use as_string;
