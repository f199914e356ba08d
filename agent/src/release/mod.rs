//! What a Helm release has beyond its objects: whether it is installed, and its hooks.
//!
//! A *run* is one install, upgrade or uninstall. It has hooks before the component's objects and hooks after them. The
//! record says how far the run has come, so no hook runs twice for one run, whatever is restarted.

mod hooks;
mod marked;
mod readings;

use std::collections::{BTreeSet, HashSet};

use fairlead_shared::{
    api::Takeover,
    content::{Component, Hook, HookEvent},
    kube::{ApiError, Kube, Path},
    name::BundleName,
    random,
};
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::{
    hooks::{Hooks, Runner},
    readings::Readings,
};
use crate::{
    apply::{Failure, Item, Pass},
    record::{Hash, Ledger, Standing},
};

/// A release in a record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Released {
    pub standing: Standing,
    pub namespace: String,
    pub name: String,
    /// Of the manifests and hooks that the latest run is for.
    pub hash: Hash,
    /// A run of ours has come as far as the release's objects. As with Helm, the next is then an upgrade, however this ends.
    pub installed: bool,
    /// Helm installed it, so its CRDs are ours to upgrade although nothing on them says so.
    pub inherited: bool,
    pub run: Run,
    /// The hooks for its uninstall, by when the content may no longer have them.
    pub farewell: Vec<Hook>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Run {
    /// On each hook's object, to tell it from that of an earlier run.
    id: String,
    kind: RunKind,
    /// The hooks before the objects, and those after them.
    phases: [Phase; 2],
    /// Why a hook failed. That ends an install or upgrade, and only another revision or a retry starts the next.
    failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RunKind {
    Install,
    Upgrade,
    Uninstall,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Phase {
    /// How many hooks have been created, and how many of those have finished.
    created: usize,
    finished: usize,
    over: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum When {
    Before,
    After,
}

impl Released {
    /// If its run has failed, makes the next pass start another.
    pub fn forgive(&mut self) {
        if self.run.failure.is_some() && !self.run.is_uninstall() {
            self.hash = Hash::of(b"");
        }
    }
}

impl Run {
    pub fn new(kind: RunKind) -> Self {
        Self { id: random::unique(), kind, phases: Default::default(), failure: None }
    }

    /// An upgrade with no hook left to run.
    fn done() -> Self {
        Self { phases: [Phase { over: true, ..Phase::default() }; 2], ..Self::new(RunKind::Upgrade) }
    }

    pub fn is_uninstall(&self) -> bool {
        self.kind == RunKind::Uninstall
    }

    fn event(&self, when: When) -> HookEvent {
        use HookEvent::{PostDelete, PostInstall, PostUpgrade, PreDelete, PreInstall, PreUpgrade};
        [[PreInstall, PostInstall], [PreUpgrade, PostUpgrade], [PreDelete, PostDelete]][self.kind as usize]
            [when as usize]
    }
}

pub fn key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

/// The key of a component's release in the record.
pub fn key_of(component: &Component) -> Option<String> {
    component.release.as_ref().map(|release| key(&component.namespace, &release.name))
}

/// Notes that objects of a release live on under another name. Its delete hooks could harm them, and will not run.
pub fn outlive(key: &str, ledger: &mut Ledger) {
    if ledger.releases.get(key).is_some_and(|released| !released.farewell.is_empty()) {
        ledger.edit().releases.entry(key.into()).and_modify(|released| released.farewell.clear());
    }
}

/// Starts a run in the record, if the component's release is not what the last was for.
pub async fn begin(
    pass: &Pass<'_>,
    component: &Component,
    standing: Standing,
    items: &[Item],
    ledger: &mut Ledger,
) -> Result<(), Failure> {
    let (Some(release), Some(key)) = (&component.release, key_of(component)) else { return Ok(()) };
    let texts: Vec<_> = release.hooks.iter().map(|hook| hook.manifest.text()).collect();
    let hash = Hash::of_json(&(items.iter().map(|item| item.hash).collect::<Vec<_>>(), texts));
    let known = ledger.releases.get(&key);
    if known.is_some_and(|known| known.hash == hash && !known.run.is_uninstall()) {
        if known.is_some_and(|known| known.standing != standing) {
            ledger.edit().releases.entry(key).and_modify(|known| known.standing = standing);
        }
        return Ok(());
    }
    let (mut installed, mut inherited) = known
        .map_or((false, false), |it| (it.installed && !(it.run.is_uninstall() && it.run.phases[0].over), it.inherited));
    let mut run = pass.terms.rollback.then(Run::done);
    if known.is_none() {
        let unknown = |error| Failure::passing(format!("cannot tell whether it is installed: {error}"));
        let mut collections = HashSet::new();
        for item in items {
            let resource = pass.member.discovery.find(&item.api_version, &item.id.kind, pass.began).await;
            collections.extend(
                resource.ok().flatten().filter(|_| !item.id.holds_data()).map(|it| it.collection(&item.id.namespace)),
            );
        }
        let by_helm = pass.member.releases.has_helm_installed(&component.namespace, &release.name, collections).await;
        inherited = by_helm.map_err(unknown)?;
        // An agent that has lost its records still finds its marks. Data does not count, since an uninstall leaves it.
        let mut marks = Vec::new();
        for item in items.iter().filter(|item| !item.id.holds_data()) {
            marks.push((
                item.hash,
                item.marks().await.filter(|marks| marks.holder.as_ref() == Some(pass.bundle) && marks.keep.is_none()),
            ));
        }
        let is_ours = marks.iter().filter(|(_, marks)| marks.is_some()).count() * 2 > marks.len();
        if is_ours && marks.iter().all(|(hash, marks)| marks.as_ref().is_some_and(|marks| marks.applied == Some(*hash)))
        {
            run = Some(Run::done());
        }
        installed = is_ours;
        if inherited && !is_ours && component.policy.takeover == Some(Takeover::Never) {
            return Err(Failure::lasting(format!("Helm has installed release {key}, and policy.takeover is Never")));
        }
    }
    let is_upgrade = installed || inherited || pass.member.releases.is_others(&key, pass.bundle);
    let is_farewell =
        |hook: &&Hook| hook.events.iter().any(|event| [HookEvent::PreDelete, HookEvent::PostDelete].contains(event));
    let released = Released {
        run: run.unwrap_or_else(|| Run::new(if is_upgrade { RunKind::Upgrade } else { RunKind::Install })),
        farewell: release.hooks.iter().filter(is_farewell).cloned().collect(),
        namespace: component.namespace.clone(),
        name: release.name.clone(),
        standing,
        hash,
        installed,
        inherited,
    };
    ledger.edit().releases.insert(key, released);
    Ok(())
}

/// Which releases the member has, from Works or from Helm itself.
pub struct Releases {
    kube: Kube,
    /// Each key with each Bundle that has installed it. A release that is moving to another Bundle has two.
    ours: Mutex<BTreeSet<(String, BundleName)>>,
}

impl Releases {
    pub fn new(kube: Kube) -> Self {
        Self { kube, ours: Mutex::default() }
    }

    pub fn set(&self, key: &str, bundle: &BundleName, is_installed: bool) {
        let (mut ours, entry) = (self.ours.lock(), (key.to_owned(), bundle.clone()));
        if is_installed {
            ours.insert(entry)
        } else {
            ours.remove(&entry)
        };
    }

    pub fn is_others(&self, key: &str, bundle: &BundleName) -> bool {
        self.ours.lock().iter().any(|(of, user)| of == key && user != bundle)
    }

    pub async fn is_installed(&self, namespace: &str, name: &str) -> Result<bool, ApiError> {
        let is_ours = self.ours.lock().iter().any(|(of, _)| *of == key(namespace, name));
        Ok(is_ours || self.has_helm_installed(namespace, name, HashSet::new()).await?)
    }

    /// By Helm's records, or else by its marks on objects of the usual kinds and of those in `collections`.
    async fn has_helm_installed(
        &self,
        namespace: &str,
        name: &str,
        collections: HashSet<Path>,
    ) -> Result<bool, ApiError> {
        Ok(!self.helm_records(namespace, name).await?.is_empty()
            || marked::has_objects(&self.kube, namespace, name, collections).await?)
    }

    /// The Secrets in which Helm keeps a release that it has installed.
    pub async fn helm_records(&self, namespace: &str, name: &str) -> Result<Vec<ObjectMeta>, ApiError> {
        let secrets = Path::collection("v1", "secrets", namespace);
        let settled = "owner=helm,status in (deployed,superseded,failed,uninstalled)";
        let mut records = self.kube.list_metadata(&secrets.labels(settled)).await?;
        let label = |record: &ObjectMeta, key: &str| record.labels.as_ref().and_then(|all| all.get(key)).cloned();
        records.retain(|record| label(record, "name").is_some_and(|it| it == name));
        // `helm uninstall --keep-history` leaves them all.
        let newest = records.iter().max_by_key(|record| label(record, "version")?.parse::<u64>().ok());
        if newest.and_then(|record| label(record, "status")).is_some_and(|status| status == "uninstalled") {
            records.clear();
        }
        Ok(records)
    }
}
