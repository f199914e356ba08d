//! Where the API server serves a kind.
//!
//! Each group version is asked for when a Work first needs it, so one that is down costs nothing to the others.

mod definitions;

use std::{collections::HashMap, sync::Arc};

use fairlead_shared::{
    json::{self, items, text},
    kube::{ApiError, Kube, Path, place},
    object::{ObjectId, group_of},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};

use self::definitions::Definitions;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub api_version: String,
    pub kind: String,
    plural: String,
    pub namespaced: bool,
}

impl Resource {
    /// At the first version that is served, if any is.
    pub fn of_crd(crd: &Value) -> Option<Self> {
        let (spec, names) = (&crd["spec"], &crd["spec"]["names"]);
        let served = items(&spec["versions"]).iter().find(|version| version["served"] == true)?;
        Some(Self {
            api_version: format!("{}/{}", text(&spec["group"]), text(&served["name"])),
            kind: text(&names["kind"]).into(),
            plural: text(&names["plural"]).into(),
            namespaced: spec["scope"] == "Namespaced",
        })
    }

    pub fn collection(&self, namespace: &str) -> Path {
        Path::collection(&self.api_version, &self.plural, if self.namespaced { namespace } else { "" })
    }

    pub fn path(&self, id: &ObjectId) -> Path {
        self.collection(&id.namespace).join(&id.name)
    }
}

pub struct Discovery {
    kube: Kube,
    pub definitions: Definitions,
    versions: parking_lot::Mutex<HashMap<String, Arc<Mutex<Version>>>>,
}

#[derive(Default)]
struct Version {
    resources: Vec<Arc<Resource>>,
    /// When the last request began, and how it ended.
    asked: Option<(Instant, Result<(), ApiError>)>,
}

impl Discovery {
    pub fn new(kube: Kube) -> Self {
        Self { definitions: Definitions::new(kube.clone()), kube, versions: Default::default() }
    }

    /// `None` only if a request that began after `since` says that the kind is not served.
    pub async fn find(&self, api_version: &str, kind: &str, since: Instant) -> Result<Option<Arc<Resource>>, ApiError> {
        let version = self.versions.lock().entry(api_version.into()).or_default().clone();
        let mut version = version.lock().await;
        let known = |version: &Version| version.resources.iter().find(|resource| resource.kind == kind).cloned();
        if let Some(resource) = known(&version) {
            return Ok(Some(resource));
        }
        if version.asked.as_ref().is_none_or(|(at, _)| *at < since) {
            let began = Instant::now();
            let answer = self.fetch(api_version).await.map(|resources| version.resources = resources);
            version.asked = Some((began, answer));
        }
        version.asked.iter().try_for_each(|(_, answer)| answer.clone())?;
        Ok(known(&version))
    }

    /// Finds a kind in `api_version`, or else in any other version of its group.
    pub async fn find_in_group(
        &self,
        api_version: &str,
        kind: &str,
        since: Instant,
    ) -> Result<Option<Arc<Resource>>, ApiError> {
        let found = self.find(api_version, kind, since).await?;
        if found.is_some() || group_of(api_version).is_empty() {
            return Ok(found);
        }
        let Some(group) = self.kube.read(&Path::root("apis").join(group_of(api_version))).await? else {
            return Ok(None);
        };
        for version in json::parse::<APIGroup>(&group)?.versions {
            if let Some(resource) = self.find(&version.group_version, kind, since).await? {
                return Ok(Some(resource));
            }
        }
        self.defined(group_of(api_version), kind).await
    }

    /// The API server updates discovery one version at a time, so a kind that is moving between two may be in neither.
    /// Its CRD is never behind.
    async fn defined(&self, group: &str, kind: &str) -> Result<Option<Arc<Resource>>, ApiError> {
        let crds = Path::collection("apiextensions.k8s.io/v1", "customresourcedefinitions", "");
        for metadata in self.kube.list_metadata(&crds).await? {
            let name = place(&metadata).1;
            if name.split_once('.').is_some_and(|(_, its)| its == group)
                && let Some(crd) = self.kube.read(&crds.clone().join(name)).await?
                && let Some(resource) = Resource::of_crd(&json::parse(&crd)?).filter(|it| it.kind == kind)
            {
                return Ok(Some(resource.into()));
            }
        }
        Ok(None)
    }

    /// Makes the next [`Discovery::find`] rest on a request that began after `since`.
    pub async fn recheck(&self, api_version: &str, since: Instant) {
        let version = self.versions.lock().entry(api_version.into()).or_default().clone();
        let mut version = version.lock().await;
        if version.asked.as_ref().is_some_and(|(at, _)| *at < since) {
            *version = Version::default();
        }
    }

    async fn fetch(&self, api_version: &str) -> Result<Vec<Arc<Resource>>, ApiError> {
        let Some(answer) = self.kube.read(&Path::api(api_version)).await? else { return Ok(Vec::new()) };
        let resources = json::parse::<APIResourceList>(&answer)?.resources;
        let top_level = resources.into_iter().filter(|resource| !resource.name.contains('/'));
        let convert = top_level.map(|resource| Resource {
            api_version: api_version.into(),
            kind: resource.kind,
            plural: resource.name,
            namespaced: resource.namespaced,
        });
        Ok(convert.map(Arc::new).collect())
    }
}
