//! Decodes one object, unless that would take too much memory.

use assay_report::Text;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, api::ObjectMeta};
use serde::{Deserialize, de::DeserializeOwned};

use super::Keep;

/// The most that the needed fields of a tenant's object may come to, by [`size`].
const MAX_SIZE: usize = 4 << 20;
const MAX_OWNERS: usize = 16;

pub struct Decoded<K> {
    pub object: K,
    pub size: usize,
}

/// Its words stay the same from one version of an object to the next, since they may be written to its status.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it cannot be decoded: {0}")]
    Undecodable(Text<512>),
    #[error("the fields that are read of it would take more than {} MiB", MAX_SIZE >> 20)]
    TooLarge,
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Undecodable(error.to_string().into())
    }
}

/// `is_limited` says of a namespace whether [`MAX_SIZE`] holds there.
pub fn decode<K: Resource + DeserializeOwned>(
    json: &[u8],
    keep: Keep,
    is_limited: impl FnOnce(&str) -> bool,
) -> Result<Decoded<K>, Unreadable> {
    let kept = keep.apply(json)?;
    let size = size(&kept);
    if size > MAX_SIZE && is_limited(&identity(json)?.namespace.unwrap_or_default()) {
        return Err(Unreadable::TooLarge);
    }
    let mut object: K = serde_json::from_slice(&kept)?;
    if let Some(owners) = &mut object.meta_mut().owner_references {
        owners.retain(could_exist);
        owners.truncate(MAX_OWNERS);
        owners.shrink_to_fit();
    }
    Ok(Decoded { object, size })
}

/// About what JSON takes once decoded. By its length alone, many short values would pass for a small part of that.
fn size(json: &[u8]) -> usize {
    let count = |sign: u8| memchr::memchr_iter(sign, json).count();
    json.len() + 32 * count(b',') + 128 * count(b'{')
}

/// The API server takes any text for an owner, and views keep it.
fn could_exist(owner: &OwnerReference) -> bool {
    owner.name.len() <= 253 && owner.uid.len() <= 63
}

/// Which object this is, and which version, whatever else it holds.
pub fn identity(json: &[u8]) -> serde_json::Result<ObjectMeta> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Identity,
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Identity {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
    }

    let Identity { name, namespace, uid, resource_version } = serde_json::from_slice::<Object>(json)?.metadata;
    Ok(ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use kube::ResourceExt;
    use serde_json::{Value, json};

    use super::*;

    fn decode(pod: &Value, is_limited: bool) -> Result<Pod, Unreadable> {
        Ok(super::decode(pod.to_string().as_bytes(), Keep::OBJECT, |_| is_limited)?.object)
    }

    #[test]
    fn many_short_values_count_for_more_than_their_text() {
        let pod =
            json!({"metadata": {}, "spec": {"containers": [{"name": "a", "env": vec![json!({"name": "a"}); 30_000]}]}});
        assert!(pod.to_string().len() < MAX_SIZE / 10);
        assert!(matches!(decode(&pod, true), Err(Unreadable::TooLarge)));
        assert!(decode(&pod, false).is_ok());
    }

    #[test]
    fn a_malformed_object_keeps_its_name_and_its_error_is_short() {
        let pod = json!({"metadata": {"name": "bad"}, "spec": "x".repeat(100_000)});
        assert!(decode(&pod, true).unwrap_err().to_string().len() < 600);
        assert_eq!(identity(pod.to_string().as_bytes()).unwrap().name.as_deref(), Some("bad"));
    }

    #[test]
    fn an_owner_that_cannot_exist_is_dropped() {
        let owner = |name: &str, uid: &str| json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid});
        let long = "x".repeat(300);
        let pod = json!({"metadata": {"ownerReferences": [owner(&long, "1"), owner("b", &long), owner("c", "3")]}});
        assert_eq!(json!(decode(&pod, true).unwrap().owner_references()), json!([owner("c", "3")]));
    }
}
