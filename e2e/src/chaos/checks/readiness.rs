//! Nothing is falsely Ready: by the time that a status says so, the member has had every object that it speaks of.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use fairlead_shared::{
    api::{Bundle, READY, ROLLED_OUT, State, Work},
    content::{Digest, Keeper, Rendered, Store},
    json::text,
    kube::Kube,
};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    findings::Findings,
    member::{Member, Name},
};
use crate::{
    chaos::{NAMESPACE, chart, releases::Release, shipping::Shipper},
    control_plane::Change,
};

const PATIENCE: Duration = Duration::from_secs(1);

pub struct Claims {
    store: Store,
    /// The objects of each order's content, with their data.
    contents: HashMap<Digest, Vec<(Name, Value)>>,
    unverified_works: VecDeque<Work>,
    unverified_bundles: Vec<BundleClaim>,
    pub ready_works: usize,
    pub rolled_out_bundles: usize,
}

/// A status that says RolledOut or Ready.
struct BundleClaim {
    release: Release,
    /// On how many of the release's members that must be true.
    members: usize,
}

impl Claims {
    pub fn new(management: Kube) -> Self {
        Self {
            store: Store::new(management, NAMESPACE, Keeper::Hub),
            contents: HashMap::new(),
            unverified_works: VecDeque::new(),
            unverified_bundles: Vec::new(),
            ready_works: 0,
            rolled_out_bundles: 0,
        }
    }

    /// Takes note of a write to the management cluster, if it claims anything.
    pub fn note(&mut self, change: &Change, shipper: &Shipper) {
        let Some(object) = &change.object else { return };
        if change.key.starts_with("fairlead.dev/works/") {
            let work: Work = serde_json::from_str(object).expect("a Work");
            if is_ready(&work) {
                self.unverified_works.push_back(work);
            }
        } else if change.key.starts_with("fairlead.dev/bundles/") {
            self.unverified_bundles.extend(BundleClaim::of(object, shipper));
        }
    }

    /// The members' histories must have been read after the last [`Claims::note`].
    pub async fn verify(&mut self, members: &[Member], findings: &mut Findings) -> Result<(), String> {
        for BundleClaim { release, members: claimed } in self.unverified_bundles.drain(..) {
            self.rolled_out_bundles += 1;
            let has_had_it = |member: &&Member| {
                let mut objects = release.objects(member.cluster()).into_iter();
                objects.all(|(name, data)| member.has_had(&Name::ConfigMap(name), &data))
            };
            let real = release.members.iter().map(|index| &members[*index]).filter(has_had_it).count();
            if real < claimed {
                let Release { bundle, serial, .. } = release;
                findings
                    .add(format!("{bundle} said that release {serial} was on {claimed} members, and {real} had it"));
            }
        }
        while let Some(work) = self.unverified_works.front() {
            let spec = work.spec.clone();
            let member = members.iter().find(|member| *spec.cluster == *member.cluster()).expect("one of the members");
            for (name, data) in self.objects(spec.content).await? {
                if !member.has_had(name, data) {
                    let order = format!("revision {} of {} on {}", spec.revision, spec.bundle, spec.cluster);
                    findings.add(format!("{order} was Ready before the member had its {name:?}"));
                }
            }
            self.ready_works += 1;
            self.unverified_works.pop_front();
        }
        Ok(())
    }

    pub async fn objects(&mut self, content: Digest) -> Result<&[(Name, Value)], String> {
        if !self.contents.contains_key(&content) {
            let stored = timeout(PATIENCE, self.store.get(content)).await.map_err(|_| "the store does not answer")?;
            let rendered = Rendered::decode(&stored.map_err(|error| error.to_string())?.blob).expect("a render");
            self.contents.insert(content, rendered.manifests().map(|it| name_and_data(it.object())).collect());
        }
        Ok(&self.contents[&content])
    }
}

/// Whether it says that its present order, to deploy, has been carried out.
pub fn is_ready(work: &Work) -> bool {
    work.spec.removal.is_none() && work.answer().is_some_and(|report| report.state == State::Ready)
}

fn name_and_data(mut manifest: Value) -> (Name, Value) {
    let name = text(&manifest["metadata"]["name"]).to_owned();
    let name = if manifest["kind"] == "Secret" { Name::Secret(name) } else { Name::ConfigMap(name) };
    (name, manifest["data"].take())
}

impl BundleClaim {
    fn of(stored: &str, shipper: &Shipper) -> Option<Self> {
        let object: Value = serde_json::from_str(stored).expect("objects are stored as JSON");
        let bundle: Bundle = serde_json::from_str(stored).expect("a Bundle");
        let status = bundle.observed()?;
        let holds = |kind: &str| status.conditions.iter().any(|it| it.type_ == kind && it.status == "True");
        if !holds(ROLLED_OUT) && !holds(READY) {
            return None;
        }
        let Some(release) = shipper.release_of(&object) else {
            panic!("a Bundle that is no release, as {} is when it is uploaded, has rolled out: {stored}", chart::BUNDLE)
        };
        // RolledOut may leave out the clusters that are offline, but never all.
        let excused = if holds(READY) { 0 } else { status.clusters.offline as usize };
        let members = release.members.len().saturating_sub(excused).max(1);
        Some(Self { release: release.clone(), members })
    }
}
