//! What Kubernetes would delete along with an object: what it owns, or what lies in a Namespace or under a CRD.
//!
//! Nothing on an owner names its dependents, so every kind has to be listed. This looks with the agent's own rights,
//! since it only ever prevents a deletion.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use fairlead_shared::{
    json::text,
    kube::{ApiError, Kube, Path, place},
    object::{CLAIM, CRD, Kind, NAMESPACE, ObjectId, VOLUME, group_of},
};
use k8s_openapi::{api::core::v1::PersistentVolume, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde_json::Value;
use tokio::{sync::Mutex, time::timeout};

use super::{Dependent, Stake};
use crate::{
    apply::{Failure, marks::Marks},
    member::{Served, for_each},
};

/// Kinds that own nothing, and are many.
const PASSED_OVER: [Kind; 2] = [("", "Event"), ("events.k8s.io", "Event")];
const REVISIONS: [Kind; 2] = [("apps", "ReplicaSet"), ("apps", "ControllerRevision")];
const POD: Kind = ("", "Pod");
/// For a kind that Kubernetes does not serve itself, and whose server or conversion webhook may hang.
const PATIENCE: Duration = Duration::from_secs(10);
/// On a token's Secret, which goes with its ServiceAccount.
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

/// The objects of one namespace, or of the whole cluster, that must not be deleted by accident.
pub struct Census {
    protected: Vec<Protected>,
    /// The positions in `protected`, by the UID of each direct or indirect owner.
    by_owner: HashMap<String, Vec<usize>>,
    gaps: Vec<Gap>,
}

/// Something in a group that could not be listed.
struct Gap {
    group: String,
    error: String,
    /// The agent's role does not reach it, which will not pass.
    is_forbidden: bool,
}

struct Protected {
    id: ObjectId,
    uid: String,
    is_claim: bool,
    /// It is annotated to be kept, or a Bundle has it or has left it in place.
    is_kept: bool,
    owners: Vec<Owner>,
}

#[derive(Clone)]
struct Owner {
    uid: String,
    group: String,
    kind: String,
}

/// The censuses of one pass, by namespace.
#[derive(Default)]
pub struct Censuses(Mutex<HashMap<String, Result<Arc<Census>, Failure>>>);

fn unknown(error: impl std::fmt::Display) -> Failure {
    Failure::passing(format!("cannot tell what would be deleted with it: {error}"))
}

impl Censuses {
    /// The census that has all of this object's dependents.
    pub async fn around(&self, kube: &Kube, id: &ObjectId) -> Result<Arc<Census>, Failure> {
        let mut taken = self.0.lock().await;
        let namespace = Census::scope(id);
        if !taken.contains_key(namespace) {
            let census = Box::pin(Census::take(kube, namespace)).await;
            taken.insert(namespace.into(), census.map(Arc::new).map_err(unknown));
        }
        taken[namespace].clone()
    }

    /// For when objects have been deleted since.
    pub async fn discard(&self) {
        self.0.lock().await.clear();
    }
}

impl Census {
    /// The namespace that an object's dependents are in. Empty if they may be anywhere.
    pub fn scope(id: &ObjectId) -> &str {
        if id.is(NAMESPACE) { &id.name } else { &id.namespace }
    }

    async fn take(kube: &Kube, namespace: &str) -> Result<Self, ApiError> {
        let served = Served::discover_all(kube).await?;
        let mut gaps: Vec<_> = served
            .unavailable
            .iter()
            .map(|it| Gap { group: group_of(it).into(), error: format!("{it} is down"), is_forbidden: false })
            .collect();
        let mut kinds = served.stored_kinds();
        kinds.retain(|api| {
            let kind = (group_of(&api.api_version), api.kind.as_str());
            // A pod cannot outlive its workload, so only a look into one namespace takes pods in.
            let is_in_scope = if namespace.is_empty() { kind != POD } else { api.namespaced };
            is_in_scope && !PASSED_OVER.contains(&kind) && kind != VOLUME
        });
        let lists = for_each(kinds, |api| async move {
            let path = Path::collection(&api.api_version, &api.plural, namespace);
            let listed = match is_built_in(group_of(&api.api_version)) {
                true => kube.list_metadata(&path).await,
                false => timeout(PATIENCE, kube.list_metadata(&path)).await.unwrap_or(Err(ApiError::Timeout)),
            };
            let note = |metadata: &ObjectMeta| Noted::of(&api.api_version, &api.kind, metadata);
            (api, listed.map(|objects| objects.iter().filter_map(note).collect::<Vec<_>>()))
        });
        let mut noted = Vec::new();
        for (api, listed) in lists.await {
            let group = group_of(&api.api_version);
            match listed {
                Ok(objects) => noted.extend(objects),
                Err(error) if error.is_not_found() => {}
                Err(error) if (group, api.kind.as_str()) == CLAIM => return Err(error),
                Err(error) if is_throttled(&error) => return Err(error),
                Err(error) if is_built_in(group) && error.code() != Some(403) => return Err(error),
                Err(error) => gaps.push(Gap {
                    group: group.into(),
                    error: format!("cannot list {}: {error}", api.plural),
                    is_forbidden: error.code() == Some(403),
                }),
            }
        }
        if namespace.is_empty() || noted.iter().any(|object| object.id.is(CLAIM)) {
            match kube.list::<PersistentVolume>(&Path::collection("v1", "persistentvolumes", "")).await {
                Ok(volumes) => noted.extend(volumes.iter().filter_map(Noted::of_volume)),
                Err(error) if error.code() == Some(403) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Self::of(&noted, gaps))
    }

    fn of(noted: &[Noted], gaps: Vec<Gap>) -> Self {
        let by_uid: HashMap<_, _> = noted.iter().map(|object| (object.uid.as_str(), object)).collect();
        let mut census = Self { protected: Vec::new(), by_owner: HashMap::new(), gaps };
        for object in noted.iter().filter(|object| object.is_claim || object.is_kept) {
            let (mut owners, mut seen) = (Vec::new(), HashSet::new());
            let mut pending: Vec<_> = object.owners.iter().collect();
            while let Some(owner) = pending.pop() {
                if seen.insert(&owner.uid) {
                    pending.extend(by_uid.get(owner.uid.as_str()).into_iter().flat_map(|it| &it.owners));
                    census.by_owner.entry(owner.uid.clone()).or_default().push(census.protected.len());
                    owners.push(owner.clone());
                }
            }
            let Noted { id, uid, is_claim, is_kept, .. } = object;
            census.protected.push(Protected {
                id: id.clone(),
                uid: uid.clone(),
                is_claim: *is_claim,
                is_kept: *is_kept,
                owners,
            });
        }
        census
    }

    /// The dependents of a live object that matter, each with its UID.
    ///
    /// One broken API must not stop all pruning on a cluster, so a gap counts only if the object is a Namespace, or if
    /// it is in one of the `required` groups. An agent with a narrow role is required to see only what it may.
    pub fn dependents(
        &self,
        id: &ObjectId,
        object: &Value,
        required: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, Dependent)>, Failure> {
        let defined = id.is(CRD).then(|| (text(&object["spec"]["group"]), text(&object["spec"]["names"]["kind"])));
        let matters = |gap: &&Gap| {
            let is_inside = id.is(NAMESPACE) || defined.is_some_and(|it| it.0 == gap.group);
            is_inside || required(&gap.group) && !gap.is_forbidden
        };
        if let Some(gap) = self.gaps.iter().find(matters) {
            return Err(unknown(&gap.error));
        }
        let owned = self.by_owner.get(text(&object["metadata"]["uid"])).into_iter().flatten();
        let mut found: Vec<_> = owned.map(|index| &self.protected[*index]).collect();
        if id.is(NAMESPACE) {
            let claims: HashSet<_> = self.protected.iter().filter(|it| it.is_claim).map(|it| &it.uid).collect();
            let is_inside =
                |it: &&Protected| it.id.namespace == id.name || it.owners.iter().any(|it| claims.contains(&it.uid));
            found.extend(self.protected.iter().filter(is_inside));
        } else if let Some(kind) = defined {
            let is_under =
                |it: &&Protected| it.id.is(kind) || it.owners.iter().any(|it| (&*it.group, &*it.kind) == kind);
            found.extend(self.protected.iter().filter(is_under));
        }
        let mut dependents = Vec::new();
        for Protected { id, uid, is_claim, is_kept, .. } in found {
            let stakes = [is_claim.then_some(Stake::Data), is_kept.then_some(Stake::Kept)].into_iter().flatten();
            dependents.extend(stakes.map(|stake| (uid.clone(), Dependent { id: id.clone(), stake })));
        }
        Ok(dependents)
    }
}

/// A busy server says nothing about the kind. The same code is given for one whose objects it cannot convert.
fn is_throttled(error: &ApiError) -> bool {
    error.code() == Some(429) && !error.to_string().contains("storage is (re)initializing")
}

/// Whether the API server itself serves a group. A CRD's group always has a dot, and these are the rest.
fn is_built_in(group: &str) -> bool {
    !group.contains('.') || ["networking.k8s.io", "rbac.authorization.k8s.io", "storage.k8s.io"].contains(&group)
}

/// A live object that is protected, or that may lie between a protected one and an owner.
struct Noted {
    id: ObjectId,
    uid: String,
    is_claim: bool,
    is_kept: bool,
    owners: Vec<Owner>,
}

impl Noted {
    fn of(api_version: &str, kind: &str, metadata: &ObjectMeta) -> Option<Self> {
        let (namespace, name) = place(metadata);
        let id = ObjectId::new(api_version, kind, namespace, name);
        let none = Default::default();
        let annotations = metadata.annotations.as_ref().unwrap_or(&none);
        let marks = Marks::of_annotations(&id, annotations);
        let references = metadata.owner_references.iter().flatten();
        let mut owners: Vec<_> = references
            .map(|it| Owner { uid: it.uid.clone(), group: group_of(&it.api_version).into(), kind: it.kind.clone() })
            .collect();
        let account = annotations.get(ACCOUNT_UID);
        owners.extend(account.map(|uid| Owner {
            uid: uid.clone(),
            group: String::new(),
            kind: "ServiceAccount".into(),
        }));

        let is_staying = metadata.deletion_timestamp.is_none();
        // A pod's claim is scratch space that goes with the pod.
        let is_claim = is_staying && id.is(CLAIM) && !owners.iter().any(|owner| owner.kind == POD.1);
        // Kubernetes copies a workload's annotations to its revisions, where they stay after the workload has lost them.
        let is_copy = marks.is_alias && !owners.is_empty() && REVISIONS.iter().any(|kind| id.is(*kind));
        let is_kept = is_staying && (marks.holder.is_some() || marks.keep.is_some() && !is_copy);
        let uid = metadata.uid.clone()?;
        (is_claim || is_kept || !owners.is_empty()).then_some(Self { id, uid, is_claim, is_kept, owners })
    }

    /// A volume with the reclaim policy `Delete` goes with its claim.
    fn of_volume(volume: &PersistentVolume) -> Option<Self> {
        let mut noted = Self::of("v1", VOLUME.1, &volume.metadata)?;
        let spec = volume.spec.as_ref().filter(|it| it.persistent_volume_reclaim_policy.as_deref() == Some("Delete"));
        let claim = spec.and_then(|spec| spec.claim_ref.as_ref()?.uid.clone());
        noted.owners.extend(claim.map(|uid| Owner { uid, group: String::new(), kind: CLAIM.1.into() }));
        Some(noted)
    }
}
