//! All the kinds that the member serves, from its aggregated discovery.

use std::{collections::HashSet, time::Duration};

use fairlead_shared::{
    content::Api,
    json::{self, items, text},
    kube::{ApiError, Kube, Path},
    object::group_of,
    retry::Retry,
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::time::Instant;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const CATCHING_UP: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Served {
    /// Within a group, the preferred version first. Each says whether its objects can be listed and deleted.
    apis: Vec<(Api, bool)>,
    /// The API versions that are registered and whose servers do not answer. What they serve is not known.
    pub unavailable: Vec<String>,
    /// Each API version that discovery has, under the name of its APIService.
    listed: HashSet<String>,
}

pub fn api_services() -> Path {
    Path::collection("apiregistration.k8s.io/v1", "apiservices", "")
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

    /// As [`Served::discover`], after a short wait for whatever is registered and not listed yet.
    pub async fn discover_all(kube: &Kube) -> Result<Self, ApiError> {
        let mut retry = Retry::default();
        let deadline = Instant::now() + CATCHING_UP;
        loop {
            let registered: Vec<_> = match kube.list_metadata(&api_services()).await {
                Err(error) if error.code() == Some(403) => Vec::new(),
                listed => listed?.into_iter().filter_map(|metadata| metadata.name).collect(),
            };
            let mut served = Self::discover(kube).await?;
            if !served.note_unlisted(&registered) || Instant::now() > deadline {
                return Ok(served);
            }
            retry.wait().await;
        }
    }

    /// An API server that has just started answers before its discovery is complete. So an API version that has one of
    /// these APIServices and is not listed counts as unavailable. Returns whether there is any.
    pub fn note_unlisted<'a>(&mut self, api_services: impl IntoIterator<Item = &'a String>) -> bool {
        let before = self.unavailable.len();
        for name in api_services.into_iter().filter(|name| !self.listed.contains(*name)) {
            let (version, group) = name.split_once('.').unwrap_or((name, ""));
            self.unavailable.push([group, version].join("/").trim_start_matches('/').into());
        }
        self.unavailable.len() > before
    }

    fn add(&mut self, group: &str, version: &Value) {
        self.listed.insert(format!("{}.{group}", text(&version["version"])));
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

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn an_api_that_is_registered_and_not_yet_in_discovery_is_unavailable() {
        let mut served = Served::default();
        served.add("", &json!({"version": "v1"}));
        served.add("empty.test", &json!({"version": "v1beta1"}));
        let mut registered = vec!["v1.".to_owned(), "v1beta1.empty.test".into()];
        assert!(!served.note_unlisted(&registered));
        registered.push("v2.late.example.com".into());
        assert!(served.note_unlisted(&registered));
        assert_eq!(served.unavailable, ["late.example.com/v2"]);
    }
}
