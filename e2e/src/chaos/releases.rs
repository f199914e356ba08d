//! What the fleet should hold, and the checks against what it does.
//!
//! A name that leaves a member never comes back. So an object that is wanted now has been wanted since it was first
//! seen, and must still have that UID.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use fairlead_shared::{
    api::{Bundle, Cluster, READY, Work},
    json::{self, text},
    kube::{APPLY_PATCH, Kube, Path, Typed},
};
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Dice, MEMBERS};
use crate::{ControlPlane, Workspace};

/// The first is never removed, and always has the object that the others may share.
const BUNDLES: [&str; 4] = ["base", "plain", "staged", "templated"];
const SHARED: &str = "shared";
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
struct Release {
    members: BTreeSet<usize>,
    objects: BTreeMap<String, usize>,
    shares: bool,
}

pub struct Releases<'a> {
    workspace: &'a Workspace<'a>,
    management: Kube,
    members: Vec<Kube>,
    wanted: BTreeMap<&'static str, Release>,
    /// The Bundles whose last change may not be stored.
    unsent: BTreeSet<&'static str>,
    names: usize,
    uids: HashMap<(usize, String), String>,
    comparisons: usize,
}

impl<'a> Releases<'a> {
    pub fn new(workspace: &'a Workspace<'a>, members: &[ControlPlane]) -> Self {
        let base = Release { members: (0..members.len()).collect(), objects: BTreeMap::new(), shares: true };
        let (management, members) = (workspace.hub.plane.kube(), members.iter().map(ControlPlane::kube).collect());
        let (wanted, unsent) = ([(BUNDLES[0], base)].into(), [BUNDLES[0]].into());
        Self { workspace, management, members, wanted, unsent, names: 0, uids: HashMap::new(), comparisons: 0 }
    }

    pub fn followed(&self) -> (usize, usize) {
        (self.uids.len(), self.comparisons)
    }

    pub fn change(&mut self, dice: &mut Dice) {
        let bundle = BUNDLES[dice.roll(BUNDLES.len())];
        let is_base = bundle == BUNDLES[0];
        self.unsent.insert(bundle);
        if !is_base && dice.roll(12) == 0 && self.wanted.remove(bundle).is_some() {
            return;
        }
        let release = self.wanted.entry(bundle).or_default();
        if release.members.is_empty() || !is_base && dice.roll(10) == 0 {
            let members = [[0, 1], [0, 1], [0, 0], [1, 1]][dice.roll(4)].into();
            release.objects.retain(|_, _| release.members.is_superset(&members));
            release.members = members;
        }
        release.shares = is_base || dice.roll(2) == 0;
        release.objects.retain(|_, _| dice.roll(8) > 0);
        release.objects.values_mut().for_each(|value| *value += usize::from(dice.roll(4) == 0));
        for _ in 0..=dice.roll(4) {
            self.names += 1;
            release.objects.insert(format!("{bundle}-{}", self.names), 0);
        }
    }

    /// Stores the changes, as far as the management cluster takes them now.
    pub async fn ship(&mut self) {
        for bundle in self.unsent.clone() {
            let path = Bundle::collection("default").join(bundle);
            let write = async {
                let Some(release) = self.wanted.get(bundle) else {
                    return self.management.delete(&path, &json!({})).await.ok().map(drop);
                };
                let path = path.query("fieldManager", "chaos").query("force", "true");
                let stored = self.management.patch(&path, APPLY_PATCH, &release.manifest(bundle)).await.ok()?;
                json::parse::<Bundle>(&stored).ok()?.metadata.deletion_timestamp.is_none().then_some(())
            };
            if timeout(PATIENCE, write).await == Ok(Some(())) {
                self.unsent.remove(bundle);
            }
        }
    }

    fn expected(&self, member: usize) -> BTreeMap<String, String> {
        let here = self.wanted.iter().filter(|(_, release)| release.members.contains(&member));
        let own = here.flat_map(|(bundle, release)| release.values(bundle, MEMBERS[member]));
        own.chain([(SHARED.into(), SHARED.into())]).collect()
    }

    /// Compares UIDs on each member that answers, and gives what those hold.
    pub async fn audit(&mut self) -> Vec<Option<BTreeMap<String, String>>> {
        let (path, mut all) =
            (Path::collection("v1", "configmaps", "default").labels("fairlead.dev/managed"), Vec::new());
        for (member, kube) in self.members.iter().enumerate() {
            let Ok(Ok(live)) = timeout(PATIENCE, kube.list::<Value>(&path)).await else {
                all.push(None);
                continue;
            };
            let field = |pointer| -> BTreeMap<String, String> {
                let of =
                    |it: &Value| (text(&it["metadata"]["name"]).into(), text(it.pointer(pointer).unwrap_or(it)).into());
                live.iter().map(of).collect()
            };
            let uids = field("/metadata/uid");
            for name in self.expected(member).into_keys() {
                let (now, place) = (uids.get(&name), (member, name));
                match self.uids.get(&place) {
                    Some(first) => {
                        assert_eq!(Some(first), now, "{} on {} was wanted all along", place.1, MEMBERS[member])
                    }
                    None => self.uids.extend(now.map(|uid| (place, uid.clone()))),
                }
                self.comparisons += 1;
            }
            all.push(Some(field("/data/key")));
        }
        all
    }

    /// Does what a person would have to, and says what is not right yet.
    pub async fn settle(&mut self) -> Result<(), String> {
        self.ship().await;
        let held = self.audit().await;
        let (kube, within) = (&self.management, "default");
        let paths = [Bundle::collection(within), Work::collection(within), Cluster::collection(within)];
        let lists = tokio::try_join!(kube.list(&paths[0]), kube.list(&paths[1]), kube.list(&paths[2]));
        let (bundles, works, clusters): (Vec<Bundle>, Vec<Work>, Vec<Cluster>) = lists.map_err(|it| it.to_string())?;
        for bundle in bundles.iter().filter(|it| it.observed().is_some_and(|status| !status.awaiting.is_empty())) {
            self.workspace.try_hubctl(&["approve", "removal", &bundle.name_any()]).await?;
        }
        for (member, held) in held.into_iter().enumerate() {
            same(MEMBERS[member], held, Some(self.expected(member)))?;
        }
        let said =
            |bundle: &Bundle| Some((bundle.observed()?.conditions[0].reason.clone(), bundle.observed()?.ready.clone()));
        let ready = |release: &Release| Some((READY.into(), format!("{0}/{0}", release.members.len())));
        let wanted = self.wanted.iter().map(|(name, release)| (name.to_string(), ready(release)));
        same("the Bundles", Vec::from_iter(bundles.iter().map(|it| (it.name_any(), said(it)))), wanted.collect())?;
        same("the Works", works.len(), self.wanted.values().map(|release| release.members.len()).sum())?;
        let is_well =
            |it: &&Cluster| it.offline().is_none() && it.status.as_ref().is_some_and(|it| it.orphans.is_empty());
        same("the clusters that are well", clusters.iter().filter(is_well).count(), MEMBERS.len())?;
        same("the changes that are not stored", self.unsent.len(), 0)
    }
}

fn same<T: PartialEq + std::fmt::Debug>(what: &str, found: T, wanted: T) -> Result<(), String> {
    if found == wanted { Ok(()) } else { Err(format!("{what}:\n found {found:?}\nwanted {wanted:?}")) }
}

impl Release {
    fn values(&self, bundle: &str, cluster: &str) -> impl Iterator<Item = (String, String)> + use<'_> {
        let suffix = if bundle == "templated" { format!(" on {cluster}") } else { String::new() };
        self.objects.iter().map(move |(name, value)| (name.clone(), format!("v{value}{suffix}")))
    }

    fn manifest(&self, bundle: &str) -> Value {
        let map = |(name, value)| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}});
        let shared = self.shares.then(|| (SHARED.to_owned(), SHARED.to_owned()));
        let resources: Vec<_> = self.values(bundle, "${{ cluster.name }}").chain(shared).map(map).collect();
        let mut spec = json!({
            "targets": Vec::from_iter(self.members.iter().map(|member| json!({"clusterName": MEMBERS[*member]}))),
            "components": [{"name": "main", "template": bundle == "templated", "resources": resources}],
        });
        if bundle == "staged" {
            spec["rollout"] = json!({"maxUnavailable": 1});
        }
        json!({"apiVersion": "fairlead.dev/v1alpha1", "kind": "Bundle", "metadata": {"name": bundle}, "spec": spec})
    }
}
