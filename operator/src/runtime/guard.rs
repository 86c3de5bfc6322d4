//! Decodes a watched object so that one that is malformed does not end the watch.

use std::borrow::Cow;

use kube::{Resource, api::ObjectMeta, core::DeserializeGuard};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::value::RawValue;

/// kube's guard builds a tree of every object and copies it, whatever few fields `K` wants. This one leaves that to
/// the objects that fail.
#[derive(Clone, Debug)]
pub struct Guard<K>(pub DeserializeGuard<K>);

impl<'de, K: Resource + DeserializeOwned> Deserialize<'de> for Guard<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let whole = serde_json::from_str(text.get()).map(|object| DeserializeGuard(Ok(object)));
        whole.or_else(|_| serde_json::from_str(text.get())).map(Self).map_err(D::Error::custom)
    }
}

impl<K: Resource> Resource for Guard<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(kind: &K::DynamicType) -> Cow<'_, str> {
        K::kind(kind)
    }

    fn group(kind: &K::DynamicType) -> Cow<'_, str> {
        K::group(kind)
    }

    fn version(kind: &K::DynamicType) -> Cow<'_, str> {
        K::version(kind)
    }

    fn plural(kind: &K::DynamicType) -> Cow<'_, str> {
        K::plural(kind)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.meta_mut()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::{ResourceExt, api::ObjectList};

    use super::*;

    #[test]
    fn a_malformed_object_keeps_its_name_and_spoils_no_other() {
        let list = r#"{"items": [{"metadata": {"name": "bad"}, "data": 1}, {"metadata": {"name": "good"}}]}"#;
        let list: ObjectList<Guard<ConfigMap>> = serde_json::from_str(list).unwrap();
        let seen: Vec<_> = list.items.iter().map(|item| (item.name_any(), item.0.0.is_ok())).collect();
        assert_eq!(seen, [("bad".to_owned(), false), ("good".to_owned(), true)]);
    }
}
