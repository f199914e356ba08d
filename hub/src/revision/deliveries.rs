//! The content that one Bundle gives each cluster: the one that it has, one that it had before, or a new render.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use fairlead_shared::{
    api::{BundleSpec, Listing, Work, WorkSpec},
    content::{Digest, Rendered},
    facts::Facts,
    history::{History, Revision},
    kube::{ApiError, Typed},
    name::ClusterName,
    object::ObjectId,
    schedule::Pair,
};
use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{
    Holdup, Renders, RevisionError, Snapshot,
    remembered::{Remembered, Render},
    renders::{Request, is_stored},
    snapshot::present,
    undecided::{self, Objects},
};
use crate::{app::Hub, index::BundleKey};

/// Of the renders whose lists of objects are kept at hand. Clusters that share a render ask for it one after another.
const OBJECT_LISTS: usize = 8;
/// A trial may fail because the member or the store did not answer. Only this many failures in a row are the chart's own.
const TRIAL_TRIES: u32 = 3;

/// What a Work is to carry.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    pub content: Digest,
    pub inputs: Option<Digest>,
    pub undecided: Listing<ObjectId>,
    pub by_member: bool,
}

/// What the leader keeps at hand for one Bundle's deliveries. All of it can be loaded again.
#[derive(Default)]
pub struct Deliveries {
    /// By revision, for those that differ between clusters.
    renders: tokio::sync::Mutex<HashMap<u32, Arc<Renders>>>,
    /// By revision. Only their policies are of interest, so they have no inline manifests.
    specs: tokio::sync::Mutex<HashMap<u32, Arc<BundleSpec>>>,
    /// The clusters that have a [`Remembered`], so that none is asked for in vain.
    remembering: OnceCell<Mutex<HashSet<ClusterName>>>,
    objects: Mutex<HashMap<Digest, Arc<Objects>>>,
    failed_trials: Mutex<HashMap<ClusterName, u32>>,
}

/// One Bundle on one cluster.
#[derive(Clone, Copy)]
pub struct Recipient<'a> {
    pub hub: &'a Hub,
    pub bundle: &'a BundleKey,
    pub history: &'a History,
    pub pair: &'a Pair<'a>,
    pub work: Option<&'a Work>,
}

/// The last content that a cluster was given.
struct Earlier {
    render: Render,
    facts: Facts,
    undecided: Listing<ObjectId>,
}

impl Deliveries {
    pub async fn renders(
        &self,
        hub: &Hub,
        key: &BundleKey,
        revision: &Revision,
    ) -> Result<Arc<Renders>, RevisionError> {
        let mut loaded = self.renders.lock().await;
        if let Some(renders) = loaded.get(&revision.number) {
            return Ok(renders.clone());
        }
        let renders = Renders::load(hub, key, revision).await?;
        Ok(loaded.entry(revision.number).or_insert(renders.into()).clone())
    }

    /// The spec that a revision was made from, less its inline manifests.
    pub async fn spec(
        &self,
        hub: &Hub,
        key: &BundleKey,
        revision: &Revision,
    ) -> Result<Arc<BundleSpec>, RevisionError> {
        let mut loaded = self.specs.lock().await;
        if let Some(spec) = loaded.get(&revision.number) {
            return Ok(spec.clone());
        }
        let mut spec = Snapshot::load(hub, &key.workspace, revision.snapshot).await?.spec;
        spec.resources = Vec::new();
        spec.components.iter_mut().for_each(|component| component.resources = Vec::new());
        Ok(loaded.entry(revision.number).or_insert(spec.into()).clone())
    }

    /// Lets go of what this history has no use for. After a retry, no failed render waits out its time.
    pub fn follow(&mut self, history: &History, is_retry: bool) {
        let in_use = [history.current(), history.fallback()].map(|revision| revision.map(|it| it.number));
        self.renders.get_mut().retain(|number, _| !is_retry && in_use.contains(&Some(*number)));
        self.specs.get_mut().retain(|number, _| history.get(*number).is_some());
        self.objects.get_mut().clear();
    }

    /// `None` if the cluster has this revision and needs a new render of it, which `may_rerender` does not allow yet.
    pub async fn deliver(
        &self,
        to: Recipient<'_>,
        revision: &Revision,
        may_rerender: bool,
    ) -> Result<Option<Delivery>, Holdup> {
        let deployed = to.work.filter(|work| work.spec.removal.is_none());
        let Some(content) = revision.content else {
            return self.deliver_own(to, deployed, revision, may_rerender).await;
        };
        let render = Render { revision: revision.number, inputs: None, content };
        match deployed.filter(|work| Render::of(work) == render) {
            Some(work) => Ok(Some(Delivery::standing(work))),
            None => self.succeed(to, self.recall(to).await?, render, false).await.map(Some),
        }
    }

    /// For a revision that differs between clusters.
    async fn deliver_own(
        &self,
        to: Recipient<'_>,
        deployed: Option<&Work>,
        revision: &Revision,
        may_rerender: bool,
    ) -> Result<Option<Delivery>, Holdup> {
        let (hub, cluster) = (to.hub, to.bundle.beside(to.pair.cluster_name));
        let renders = self.renders(hub, to.bundle, revision).await.map_err(Holdup::unreadable)?;
        let request = renders.request(hub, &cluster, to.pair.cluster, to.pair.facts).await?;
        let (inputs, is_memorable) = (request.inputs, renders.is_memorable(&request));
        let has_revision = deployed.is_some_and(|work| work.spec.revision == revision.number);
        let outdated = deployed.filter(|work| work.answer().is_some_and(|report| report.outdated));
        let same_inputs = deployed.filter(|work| work.spec.inputs == Some(inputs) && outdated.is_none());

        let mut content = None;
        if let Some(work) = same_inputs {
            if !work.lacks_content() || is_stored(hub, &cluster, work.spec.content).await? {
                content = Some(work.spec.content);
            } else {
                renders.forget(&request);
            }
            // The Works of a hub that remembered nothing are entered when they are first looked at.
            if content.is_some() && has_revision && (!is_memorable || self.is_remembering(to).await?) {
                return Ok(Some(Delivery::standing(work)));
            }
        } else if has_revision && !may_rerender {
            return Ok(None);
        }

        let remembered = self.recall(to).await?;
        let known = remembered.as_ref().and_then(|it| it.find(revision.number, inputs));
        if let Some(known) = known.filter(|known| outdated.is_none_or(|work| work.spec.content != *known))
            && content.is_none()
            && is_stored(hub, &cluster, known).await?
        {
            content = Some(known);
        }
        let content = match content {
            Some(content) => content,
            None => renders.render(hub, &cluster, to.pair.cluster, request, deployed).await?,
        };
        let render = Render { revision: revision.number, inputs: Some(inputs), content };
        self.succeed(to, remembered, render, is_memorable).await.map(Some)
    }

    /// Works out what the cluster would lose by this render, and remembers it before any order follows from it.
    async fn succeed(
        &self,
        to: Recipient<'_>,
        remembered: Option<Remembered>,
        render: Render,
        is_memorable: bool,
    ) -> Result<Delivery, Holdup> {
        let (undecided, by_member) = match Earlier::of(to, remembered.as_ref()) {
            Some(earlier) => {
                (self.undecided(to, &earlier, render.content).await?, self.is_by_member(to, &earlier, render).await?)
            }
            None => (Listing::default(), false),
        };
        if is_memorable || remembered.is_some() || !undecided.is_empty() {
            let mut next = remembered.clone().unwrap_or_else(|| Remembered::new(to.pair.cluster.spec.id.clone()));
            let is_kept = |number| to.history.get(number).is_some();
            if let Some(work) = to.work.filter(|work| remembered.is_none() && work.spec.removal.is_none()) {
                next.push(Render::of(work), to.pair.facts, is_kept);
            }
            next.push(render, to.pair.facts, is_kept);
            next.undecided = undecided.clone();
            if Some(&next) != remembered.as_ref() {
                self.remember(to, &next).await?;
            }
        }
        Ok(Delivery { content: render.content, inputs: render.inputs, undecided, by_member })
    }

    /// Whether the cluster would need this new render even if no person had changed the Bundle or the Cluster.
    async fn is_by_member(&self, to: Recipient<'_>, earlier: &Earlier, render: Render) -> Result<bool, Holdup> {
        let is_again = earlier.render.revision == render.revision && earlier.render.content != render.content;
        let Some(revision) = to.history.get(render.revision).filter(|it| is_again && !it.charts.is_empty()) else {
            return Ok(false);
        };
        let renders = self.renders(to.hub, to.bundle, revision).await.map_err(Holdup::unreadable)?;
        let cluster = to.bundle.beside(to.pair.cluster_name);
        let unchanged = renders.request(to.hub, &cluster, to.pair.cluster, &earlier.facts).await;
        Ok(unchanged.is_ok_and(|request| Some(request.inputs) == render.inputs))
    }

    async fn undecided(&self, to: Recipient<'_>, earlier: &Earlier, new: Digest) -> Result<Listing<ObjectId>, Holdup> {
        let revision = to.history.get(earlier.render.revision);
        let had_chart = earlier.render.inputs.is_some() && revision.is_none_or(|it| !it.charts.is_empty());
        if earlier.render.content == new || !had_chart && earlier.undecided.is_empty() {
            return Ok(earlier.undecided.clone());
        }
        let new = self.objects(to, new).await?.unwrap_or_default();
        let mut dropped = Vec::new();
        if had_chart
            && let Some(had) = self.objects(to, earlier.render.content).await?
            && !new.has_all_of(&had)
        {
            // With no trial, nothing shows that an author has dropped them.
            let trial = self.trial(to, earlier, revision).await?.unwrap_or_default();
            dropped = undecided::dropped_by_member(&had, &trial, &new);
        }
        Ok(undecided::term(&earlier.undecided, dropped, &new))
    }

    /// What the earlier spec gives with the member's present answers. `None` if it can no longer be rendered.
    async fn trial(
        &self,
        to: Recipient<'_>,
        earlier: &Earlier,
        revision: Option<&Revision>,
    ) -> Result<Option<Arc<Objects>>, Holdup> {
        let (hub, cluster) = (to.hub, to.bundle.beside(to.pair.cluster_name));
        let Some(revision) = revision else { return Ok(None) };
        let Some(renders) = present(self.renders(hub, to.bundle, revision).await).map_err(Holdup::passing)? else {
            return Ok(None);
        };
        let attempt = async {
            let request: Request = renders.request(hub, &cluster, to.pair.cluster, &earlier.facts).await?;
            if Some(request.inputs) == earlier.render.inputs && !request.reads_member() {
                return Ok(earlier.render.content);
            }
            renders.forget_failure(&request);
            renders.render(hub, &cluster, to.pair.cluster, request, None).await
        };
        match attempt.await {
            Ok(content) => {
                self.failed_trials.lock().remove(to.pair.cluster_name);
                self.objects(to, content).await
            }
            Err(holdup) if !holdup.is_failure() => Err(holdup),
            Err(holdup) if holdup.retry.is_some() && self.may_try_again(to.pair.cluster_name) => {
                Err(Holdup::passing(holdup.message))
            }
            Err(_) => Ok(None),
        }
    }

    /// Counts a trial that has failed.
    fn may_try_again(&self, cluster: &ClusterName) -> bool {
        let mut failed = self.failed_trials.lock();
        let count = failed.remove(cluster).unwrap_or(0) + 1;
        if count < TRIAL_TRIES {
            failed.insert(cluster.clone(), count);
        }
        count < TRIAL_TRIES
    }

    /// `None` for content that has been lost from the store.
    async fn objects(&self, to: Recipient<'_>, content: Digest) -> Result<Option<Arc<Objects>>, Holdup> {
        if let Some(objects) = self.objects.lock().get(&content) {
            return Ok(Some(objects.clone()));
        }
        let load = async { Ok(Rendered::decode(&to.hub.contents.get(&to.bundle.workspace, content).await?.blob)?) };
        let Some(rendered) = present(load.await).map_err(Holdup::passing)? else { return Ok(None) };
        let objects = Arc::new(Objects::of(&rendered));
        let mut known = self.objects.lock();
        if known.len() >= OBJECT_LISTS {
            known.clear();
        }
        known.insert(content, objects.clone());
        Ok(Some(objects))
    }

    async fn remembering(&self, hub: &Hub, bundle: &BundleKey) -> Result<&Mutex<HashSet<ClusterName>>, ApiError> {
        let list = async || {
            let stored = hub.kube.list_metadata(&Remembered::of_bundle(&bundle.workspace, &bundle.name)).await?;
            Ok(Mutex::new(stored.iter().filter_map(Remembered::subject).map(|(_, cluster)| cluster).collect()))
        };
        self.remembering.get_or_try_init(list).await
    }

    async fn is_remembering(&self, to: Recipient<'_>) -> Result<bool, Holdup> {
        let clusters = self.remembering(to.hub, to.bundle).await.map_err(Holdup::passing)?;
        Ok(clusters.lock().contains(to.pair.cluster_name))
    }

    async fn recall(&self, to: Recipient<'_>) -> Result<Option<Remembered>, Holdup> {
        let has_had_charts = to.history.revisions.iter().any(|revision| !revision.charts.is_empty());
        let has_undecided = to.work.is_some_and(|work| !work.spec.terms.undecided.is_empty());
        if !(has_had_charts || has_undecided) || !self.is_remembering(to).await? {
            return Ok(None);
        }
        let name = Remembered::name(to.pair.name, to.pair.cluster_name);
        let stored = to.hub.kube.get::<ConfigMap>(&to.bundle.workspace, &name).await.map_err(Holdup::passing)?;
        let Some(stored) = stored else { return Ok(None) };
        let remembered = Remembered::read(&stored)
            .map_err(|error| Holdup::unreadable(format!("cannot read ConfigMap {name}: {error}")))?;
        if remembered.cluster_id == to.pair.cluster.spec.id {
            return Ok(Some(remembered));
        }
        let blank = Remembered::new(to.pair.cluster.spec.id.clone());
        Ok(Some(blank.in_place_of(&remembered)))
    }

    async fn remember(&self, to: Recipient<'_>, remembered: &Remembered) -> Result<(), Holdup> {
        let (kube, cluster) = (&to.hub.kube, to.pair.cluster_name);
        let map = remembered.to_config_map(&to.bundle.workspace, to.pair.name, cluster);
        let clusters = self.remembering(to.hub, to.bundle).await.map_err(Holdup::passing)?;
        let stored = if remembered.resource_version.is_some() { kube.put(&map).await } else { kube.create(&map).await };
        if stored.as_ref().err().is_none_or(ApiError::is_conflict) {
            clusters.lock().insert(cluster.clone());
        }
        stored.map(drop).map_err(Holdup::passing)
    }

    /// For a cluster that loses the Bundle. If it gets it again, that is a new install.
    pub async fn forget(&self, hub: &Hub, bundle: &BundleKey, cluster: &ClusterName) -> Result<(), ApiError> {
        let clusters = self.remembering(hub, bundle).await?;
        if clusters.lock().contains(cluster) {
            let path = ConfigMap::collection(&bundle.workspace).join(&Remembered::name(&bundle.name, cluster));
            hub.kube.delete(&path, &serde_json::json!({})).await?;
            clusters.lock().remove(cluster);
        }
        Ok(())
    }
}

impl Delivery {
    fn standing(work: &Work) -> Self {
        let WorkSpec { content, inputs, terms, .. } = &work.spec;
        Self { content: *content, inputs: *inputs, undecided: terms.undecided.clone(), by_member: terms.by_member }
    }
}

impl Earlier {
    /// What is remembered is stored before the Work, so it is the later of the two if it knows the Work's content.
    fn of(to: Recipient<'_>, remembered: Option<&Remembered>) -> Option<Self> {
        // Someone had decided that all of it should go.
        if to.work.is_some_and(|work| work.spec.removal.is_some()) {
            return None;
        }
        let knows = |it: &Remembered, work: &Work| it.renders.iter().any(|render| render.content == work.spec.content);
        let remembered = remembered.filter(|it| to.work.is_none_or(|work| knows(it, work)));
        let mut earlier = match remembered {
            Some(it) => {
                Self { render: *it.renders.last()?, facts: it.facts(to.pair.facts), undecided: it.undecided.clone() }
            }
            None => {
                let work = to.work?;
                let undecided = work.spec.terms.undecided.clone();
                // A render is remembered unless a cluster with no labels or values would have got the same.
                Self { render: Render::of(work), facts: Facts::default(), undecided }
            }
        };
        let is_approved = |work: &Work| work.spec.terms.prune_now && work.spec.content == earlier.render.content;
        if to.work.is_some_and(is_approved) {
            earlier.undecided = Listing::default();
        }
        Some(earlier)
    }
}
