//! All the kinds that the member serves, from its aggregated discovery.

use std::collections::HashSet;

use fairlead_shared::{
    content::Api,
    json::{self, items, text},
    kube::{ApiError, Kube, Path},
    object::group_of,
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Default)]
pub struct Served {
    /// Within a group, the preferred version first. Each says whether its objects can be listed and deleted.
    apis: Vec<(Api, bool)>,
    /// The API versions that are registered and whose servers do not answer. What they serve is not known.
    pub unavailable: Vec<String>,
}

impl Served {
    pub async fn discover(kube: &Kube) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Groups<'a> {
            #[serde(borrow)]
            items: Vec<&'a RawValue>,
        }
        let mut served = Self::default();
        for root in ["api", "apis"] {
            let answer = kube.read_as(&Path::root(root), AGGREGATED).await?.unwrap_or_default();
            for group in json::parse::<Groups>(&answer)?.items {
                let group: Value = json::parse(group.get().as_bytes())?;
                items(&group["versions"])
                    .iter()
                    .for_each(|version| served.add(text(&group["metadata"]["name"]), version));
            }
        }
        Ok(served)
    }

    fn add(&mut self, group: &str, version: &Value) {
        let api_version = [group, text(&version["version"])].join("/");
        let api_version = api_version.trim_start_matches('/');
        if version["freshness"] == "Stale" {
            self.unavailable.push(api_version.into());
        }
        for resource in items(&version["resources"]).iter().filter(|it| !text(&it["responseKind"]["kind"]).is_empty()) {
            let api = Api {
                api_version: api_version.into(),
                kind: text(&resource["responseKind"]["kind"]).into(),
                plural: text(&resource["resource"]).into(),
                namespaced: resource["scope"] == "Namespaced",
            };
            let is_stored = ["list", "delete"].iter().all(|verb| items(&resource["verbs"]).iter().any(|it| it == verb));
            self.apis.push((api, is_stored));
        }
    }

    pub fn apis(&self) -> impl Iterator<Item = &Api> {
        self.apis.iter().map(|(api, _)| api)
    }

    /// Each kind that has objects which can be deleted, at one version.
    pub fn stored_kinds(&self) -> Vec<&Api> {
        let mut seen = HashSet::new();
        let stored = self.apis.iter().filter(|(_, is_stored)| *is_stored).map(|(api, _)| api);
        stored.filter(|api| seen.insert((group_of(&api.api_version), &api.kind))).collect()
    }
}
