//! Deletes stored content that nothing has referred to for an hour, the histories and remembered renders of Bundles
//! and clusters that are gone, and
//! expired tokens.
//!
//! Whoever reuses a Secret changes it first. That restarts its hour, and fails the precondition of a deletion that is
//! already under way.

use std::{
    collections::{HashMap, HashSet},
    ops::Deref,
    time::Duration,
};

use fairlead_shared::{
    api::{Bundle, Cluster, Work},
    content::{Digest, Keeper, Store},
    history::History,
    kube::{ApiError, Kube, place},
    token::Grant,
};
use k8s_openapi::{
    api::core::v1::{ConfigMap, Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use tokio::time::{Instant, sleep};

use crate::{app::Hub, revision::Remembered};

const GRACE: Duration = Duration::from_secs(3600);
const EVERY: Duration = Duration::from_secs(600);

pub(crate) async fn collect(hub: &Hub) {
    let mut collector = Collector::default();
    loop {
        sleep(EVERY).await;
        let roots = {
            let fleet = hub.index.fleet();
            Roots::of(
                fleet.bundles.all().map(Deref::deref),
                fleet.clusters.all().map(Deref::deref),
                fleet.works.all().map(Deref::deref),
            )
        };
        if let Err(error) = collector.sweep(&hub.kube, roots, Instant::now()).await {
            tracing::warn!(%error, "cannot collect unused content");
        }
    }
}

/// What our own kinds refer to.
pub struct Roots {
    secrets: HashSet<Place>,
    bundles: HashSet<Place>,
    clusters: HashSet<Place>,
}

/// A namespace and a name.
type Place = (String, String);

impl Roots {
    pub fn of<'a>(
        bundles: impl Iterator<Item = &'a Bundle>,
        clusters: impl Iterator<Item = &'a Cluster>,
        works: impl Iterator<Item = &'a Work>,
    ) -> Self {
        let mut roots = Self { secrets: HashSet::new(), bundles: HashSet::new(), clusters: HashSet::new() };
        for bundle in bundles {
            roots.add(&bundle.metadata, bundle.spec.source.as_ref().map(|source| source.digest));
            roots.bundles.insert((place(&bundle.metadata).0.into(), place(&bundle.metadata).1.into()));
        }
        for cluster in clusters {
            roots.add(&cluster.metadata, cluster.status.as_ref().and_then(|status| status.platform));
            roots.clusters.insert((place(&cluster.metadata).0.into(), place(&cluster.metadata).1.into()));
        }
        works.for_each(|work| roots.add(&work.metadata, work.spec.previous.into_iter().chain([work.spec.content])));
        roots
    }

    fn add(&mut self, referrer: &ObjectMeta, digests: impl IntoIterator<Item = Digest>) {
        self.secrets.extend(digests.into_iter().map(|digest| (place(referrer).0.into(), Store::head_name(digest))));
    }
}

#[derive(Default)]
pub struct Collector {
    secrets: Unused,
    histories: Unused,
    renders: Unused,
    tokens: Unused,
}

impl Collector {
    pub async fn sweep(&mut self, kube: &Kube, mut roots: Roots, now: Instant) -> Result<(), ApiError> {
        let stored = kube.list_metadata(&Keeper::Hub.secrets("")).await?;
        let maps: Vec<ConfigMap> = kube.list(&History::all()).await?;
        // A history that we cannot read may refer to anything in its workspace.
        let mut unknown = HashSet::new();
        for map in &maps {
            match History::read(map) {
                Ok(history) => roots.add(&map.metadata, history.digests()),
                Err(_) => _ = unknown.insert(place(&map.metadata).0),
            }
        }
        let renders: Vec<ConfigMap> = kube.list(&Remembered::all()).await?;
        for map in &renders {
            match Remembered::read(map) {
                Ok(remembered) => roots.add(&map.metadata, remembered.renders.iter().map(|render| render.content)),
                Err(_) => _ = unknown.insert(place(&map.metadata).0),
            }
        }
        let unneeded = unneeded(&stored, roots.secrets).filter(|secret| !unknown.contains(place(secret).0));
        for secret in self.secrets.expired(unneeded, now) {
            tolerate_reuse(kube.delete_unchanged::<Secret>(secret).await)?;
        }
        let has_bundle =
            |map: &ObjectMeta| roots.bundles.contains(&(place(map).0.into(), History::bundle_of(map).into()));
        for map in self.histories.expired(maps.iter().map(|map| &map.metadata).filter(|map| !has_bundle(map)), now) {
            tolerate_reuse(kube.delete_unchanged::<ConfigMap>(map).await)?;
        }
        let is_abandoned = |map: &&ObjectMeta| {
            let at = |name: &str| (place(map).0.to_owned(), name.to_owned());
            Remembered::subject(map).is_some_and(|(bundle, cluster)| {
                !roots.bundles.contains(&at(&bundle)) || !roots.clusters.contains(&at(&cluster))
            })
        };
        for map in self.renders.expired(renders.iter().map(|map| &map.metadata).filter(is_abandoned), now) {
            tolerate_reuse(kube.delete_unchanged::<ConfigMap>(map).await)?;
        }
        let tokens: Vec<Secret> = kube.list(&Grant::secrets("")).await?;
        let expired = tokens.iter().filter(|it| Grant::of(it).is_some_and(|it| it.expires < jiff::Timestamp::now()));
        for token in self.tokens.expired(expired.map(|token| &token.metadata), now) {
            tolerate_reuse(kube.delete_unchanged::<Secret>(token).await)?;
        }
        Ok(())
    }
}

fn tolerate_reuse(deletion: Result<bool, ApiError>) -> Result<(), ApiError> {
    deletion.map(drop).or_else(|error| if error.is_conflict() { Ok(()) } else { Err(error) })
}

/// A base or piece stays while any head that needs it exists, wanted or not, so every head that exists can be reused.
fn unneeded(stored: &[ObjectMeta], mut needed: HashSet<Place>) -> impl Iterator<Item = &ObjectMeta> {
    for secret in stored {
        needed.extend(Store::needs(secret).map(|name| (place(secret).0.to_owned(), name)));
    }
    stored.iter().filter(move |secret| !needed.contains(&(place(secret).0.into(), place(secret).1.into())))
}

/// Since when each object, by UID and version, has been unused at every sweep.
#[derive(Default)]
struct Unused(HashMap<(Option<String>, Option<String>), Instant>);

impl Unused {
    fn expired<'a>(&mut self, unused: impl Iterator<Item = &'a ObjectMeta>, now: Instant) -> Vec<&'a ObjectMeta> {
        let earlier = std::mem::take(&mut self.0);
        let is_expired = |object: &&ObjectMeta| {
            let version = (object.uid.clone(), object.resource_version.clone());
            let since = earlier.get(&version).copied().unwrap_or(now);
            self.0.insert(version, since);
            now - since >= GRACE
        };
        unused.filter(is_expired).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fairlead_shared::kube::labelled;

    fn head(namespace: &str, content: &str, base: Option<&str>) -> ObjectMeta {
        let mut metadata = labelled(namespace, &Store::head_name(Digest::of(content.as_bytes())), []);
        metadata.annotations =
            base.map(|base| [("fairlead.dev/base".into(), Digest::of(base.as_bytes()).into())].into());
        metadata
    }

    #[test]
    fn a_base_outlives_every_difference_from_it_and_workspaces_do_not_root_each_other() {
        let stored =
            [head("a", "base", None), head("a", "old", Some("base")), head("a", "new", None), head("b", "new", None)];
        let roots = [("a".to_owned(), Store::head_name(Digest::of(b"new")))].into();
        assert_eq!(unneeded(&stored, roots).collect::<Vec<_>>(), [&stored[1], &stored[3]]);
    }

    #[test]
    fn the_grace_starts_over_when_content_is_used_or_marked_for_reuse() {
        let at = |version: &str| ObjectMeta { resource_version: Some(version.into()), ..Default::default() };
        let (mut unused, start) = (Unused::default(), Instant::now());
        let mut sweep = |objects: &[ObjectMeta], hours| unused.expired(objects.iter(), start + GRACE * hours).len();
        assert_eq!(sweep(&[at("1")], 0), 0);
        assert_eq!(sweep(&[], 1), 0);
        assert_eq!(sweep(&[at("1")], 2), 0);
        assert_eq!(sweep(&[at("2")], 3), 0);
        assert_eq!(sweep(&[at("2")], 4), 1);
    }
}
