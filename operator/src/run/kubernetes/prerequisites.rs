//! Makes what must be there before a pod: the templates of its claims, and its NetworkPolicy.

use std::fmt::Debug;

use kube::{Api, Resource, ResourceExt};
use serde::{Serialize, de::DeserializeOwned};

use crate::runtime::{
    Error,
    read::{self, Keep},
    write,
};

/// It is looked for first, since a full quota on its kind would also refuse one that is there already.
pub async fn ensure<K>(api: &Api<K>, object: &K) -> Result<(), Error>
where
    K: Resource + Clone + Serialize + DeserializeOwned + Debug,
{
    if read::get_opt(api, &object.name_any(), Keep::Only(&[("metadata", Keep::IDENTITY)])).await?.is_some() {
        return Ok(());
    }
    match api.create(&write::create_params(), object).await.map_err(Error::from) {
        Err(error) if error.code() != Some(409) => Err(error),
        _ => Ok(()),
    }
}
