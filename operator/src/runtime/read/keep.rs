//! Cuts an object's JSON down to the fields that are needed, before anything is built from it.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// What is kept of a JSON value. On a list it applies to each item.
#[derive(Clone, Copy, Debug)]
pub enum Keep {
    All,
    Nothing,
    /// The first entry that matches a field decides, and a field with none is dropped. A name that ends in `*` matches
    /// every field that starts so.
    Only(&'static [(&'static str, Keep)]),
}

const OWN_KEYS: Keep = Keep::Only(&[("gpuassay.dev/*", Keep::All)]);

/// An object's identity, times and owners, with these of its labels and annotations.
macro_rules! metadata {
    ($labels:expr, $annotations:expr) => {
        Keep::Only(&[
            ("name", Keep::All),
            ("namespace", Keep::All),
            ("uid", Keep::All),
            ("resourceVersion", Keep::All),
            ("generation", Keep::All),
            ("creationTimestamp", Keep::All),
            ("deletionTimestamp", Keep::All),
            ("ownerReferences", Keep::All),
            ("labels", $labels),
            ("annotations", $annotations),
        ])
    };
}
pub(crate) use metadata;

impl Keep {
    /// Which object it is, and which version. It is small whatever the object holds.
    pub const IDENTITY: Self = Self::Only(&[
        ("name", Self::All),
        ("namespace", Self::All),
        ("uid", Self::All),
        ("resourceVersion", Self::All),
        ("generation", Self::All),
    ]);
    /// That, its times and owners, and the labels and annotations under `gpuassay.dev/`.
    pub const METADATA: Self = metadata!(OWN_KEYS, OWN_KEYS);
    /// The same with every label.
    pub const LABELLED_METADATA: Self = metadata!(Keep::All, OWN_KEYS);
    /// That, and all that is not metadata.
    pub const OBJECT: Self = Self::Only(&[("metadata", Self::LABELLED_METADATA), ("*", Self::All)]);

    pub(super) fn apply(self, json: &[u8]) -> serde_json::Result<Vec<u8>> {
        let mut kept = Vec::new();
        Copier { keep: self, to: &mut kept }.deserialize(&mut serde_json::Deserializer::from_slice(json))?;
        Ok(kept)
    }

    fn of_field(self, field: &str) -> Self {
        let Self::Only(entries) = self else { return self };
        let matches = |name: &str| name.strip_suffix('*').map_or(name == field, |prefix| field.starts_with(prefix));
        entries.iter().find(|(name, _)| matches(name)).map_or(Self::Nothing, |(_, keep)| *keep)
    }
}

/// Writes what is kept of one value.
struct Copier<'a> {
    keep: Keep,
    to: &'a mut Vec<u8>,
}

impl Copier<'_> {
    fn inner(&mut self, keep: Keep) -> Copier<'_> {
        Copier { keep, to: self.to }
    }

    /// Each member was followed by a comma, which JSON forbids after the last.
    fn close(self, bracket: u8) {
        self.to.pop_if(|last| *last == b',');
        self.to.push(bracket);
    }
}

impl<'de> DeserializeSeed<'de> for Copier<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        match self.keep {
            Keep::All => <&RawValue>::deserialize(value).map(|text| self.to.extend_from_slice(text.get().as_bytes())),
            Keep::Nothing | Keep::Only(_) => value.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Copier<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or a list")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.to.extend_from_slice(b"null");
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        self.to.push(b'[');
        while items.next_element_seed(self.inner(self.keep))?.is_some() {
            self.to.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        self.to.push(b'{');
        while let Some(name) = fields.next_key::<&RawValue>()? {
            let keep = self.keep.of_field(name.get().trim_matches('"'));
            if matches!(keep, Keep::Nothing) {
                fields.next_value::<IgnoredAny>()?;
                continue;
            }
            self.to.extend_from_slice(name.get().as_bytes());
            self.to.push(b':');
            fields.next_value_seed(self.inner(keep))?;
            self.to.push(b',');
        }
        self.close(b'}');
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn kept(keep: Keep, json: &str) -> Value {
        serde_json::from_slice(&keep.apply(json.as_bytes()).unwrap()).unwrap()
    }

    #[test]
    fn only_the_named_fields_stay_at_each_level_and_in_each_item() {
        const ITEM: Keep = Keep::Only(&[("name", Keep::All)]);
        let keep = Keep::Only(&[("secret", Keep::Nothing), ("s*", Keep::All), ("items", ITEM), ("unset", ITEM)]);
        let items = json!([{"name": "a,", "more": 1}, {"more": 2}, {"name": [1.5, {}]}]);
        let object = json!({"secret": 1, "s\"": {"x": "\""}, "items": items, "unset": null, "other": [{"s": 1}]});
        let expected = json!({"s\"": {"x": "\""}, "items": [{"name": "a,"}, {}, {"name": [1.5, {}]}], "unset": null});
        assert_eq!(kept(keep, &format!("{object:#}")), expected);
    }

    #[test]
    fn what_is_dropped_may_be_nested_to_any_depth() {
        let deep = format!("{}1{}", r#"{"f:a":"#.repeat(9000), "}".repeat(9000));
        let keys = r#"{"gpuassay.dev/a": "1", "b": "2"}"#;
        let object = format!(r#"{{"metadata": {{"managedFields": [{deep}], "annotations": {keys}}}, "spec": 1}}"#);
        let expected = json!({"metadata": {"annotations": {"gpuassay.dev/a": "1"}}, "spec": 1});
        assert_eq!(kept(Keep::OBJECT, &object), expected);
    }
}
