//! Reads and writes NodeVerdicts. Runs, releases and upkeep all change them, each from the version that it has just read.

use assay_crds::{NodeVerdict, node_verdict::NodeHealth};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Preconditions},
    core::Request,
};

use crate::{
    cache::{Caches, StoredVerdict},
    runtime::{Error, Operator, write},
};

/// How often a change that another one overtook is made again at once.
const TRIES: usize = 4;

pub struct Store<'a> {
    api: Api<NodeVerdict>,
    caches: &'a Caches,
}

impl<'a> Store<'a> {
    pub fn new(operator: &Operator, caches: &'a Caches) -> Self {
        Self { api: Api::namespaced(operator.client.clone(), &operator.namespace), caches }
    }

    pub async fn read(&self, node: &str) -> Result<Option<NodeHealth>, Error> {
        Ok(self.api.get_opt(node).await?.map(|stored| stored.spec))
    }

    /// Stores what `change` makes of the node's record, unless that is nothing.
    pub async fn change(
        &self,
        node: &str,
        change: impl Fn(Option<NodeHealth>) -> Option<NodeHealth>,
    ) -> Result<(), Error> {
        for _ in 1..TRIES {
            match self.change_once(node, &change).await {
                Err(error) if error.code() == Some(409) => {}
                ended => return ended,
            }
        }
        self.change_once(node, &change).await
    }

    async fn change_once(
        &self,
        node: &str,
        change: impl Fn(Option<NodeHealth>) -> Option<NodeHealth>,
    ) -> Result<(), Error> {
        let stored = self.api.get_opt(node).await?;
        let Some(health) = change(stored.as_ref().map(|stored| stored.spec.clone())) else { return Ok(()) };
        let mut verdict = NodeVerdict::new(node, health);
        let request = Request::new(self.api.resource_url());
        let request = match stored {
            Some(stored) => {
                let is_owned = stored.owner_references().iter().any(|owner| owner.kind == "Node");
                if stored.spec == verdict.spec && !is_owned {
                    return Ok(());
                }
                verdict.metadata = stored.metadata;
                // It must outlive its Node. It has one writer, so who owns which field would only make it larger.
                verdict.owner_references_mut().retain(|owner| owner.kind != "Node");
                verdict.metadata.managed_fields = Some(vec![Default::default()]);
                request.replace(node, &write::create_params(), serde_json::to_vec(&verdict)?)
            }
            None => request.create(&write::create_params(), serde_json::to_vec(&verdict)?),
        };
        let client = self.api.clone().into_client();
        self.caches
            .verdicts
            .insert(client.request::<StoredVerdict>(request.map_err(kube::Error::BuildRequest)?).await?);
        Ok(())
    }

    pub async fn delete_if(&self, node: &str, is_due: impl Fn(&NodeHealth) -> bool) -> Result<(), Error> {
        if let Some(stored) = self.api.get_opt(node).await?.filter(|stored| is_due(&stored.spec)) {
            let preconditions = Preconditions { uid: stored.uid(), resource_version: stored.resource_version() };
            self.api.delete(node, &DeleteParams::default().preconditions(preconditions)).await?;
        }
        Ok(())
    }
}
