//! What else would go if an object were deleted. These look with the agent's own rights, since they only ever
//! prevent a deletion.

use std::collections::HashSet;

use fairlead_shared::{
    kube::{ApiError, Path, place},
    object::{CRD, NAMESPACE, ObjectId},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde_json::Value;

use crate::{
    apply::{Failure, Pass, marks::Marks},
    member::Resource,
};

fn unknown(error: ApiError) -> Failure {
    Failure::passing(format!("cannot tell what would be deleted with it: {error}"))
}

/// The UIDs of all that own a volume claim in `namespace`, directly or through others. With no namespace, in any.
pub async fn claim_owners(pass: &Pass<'_>, namespace: &str) -> Result<HashSet<String>, Failure> {
    #[derive(serde::Deserialize)]
    struct Object {
        metadata: ObjectMeta,
    }
    let (kube, discovery) = (&pass.member.kube, &pass.member.discovery);
    let mut owned =
        kube.list_metadata(&Path::collection("v1", "persistentvolumeclaims", namespace)).await.map_err(unknown)?;
    let mut owners = HashSet::new();
    while let Some(object) = owned.pop() {
        // A pod's claim is scratch space that goes with the pod.
        let is_new = |owner: &&OwnerReference| owner.kind != "Pod" && owners.insert(owner.uid.clone());
        for owner in object.owner_references.iter().flatten().filter(is_new).collect::<Vec<_>>() {
            let resource =
                discovery.find_in_group(&owner.api_version, &owner.kind, pass.began).await.map_err(unknown)?;
            let Some(path) = resource.map(|resource| resource.collection(place(&object).0).join(&owner.name)) else {
                continue;
            };
            if let Some(found) = kube.read_object(&path).await.map_err(unknown)? {
                owned.extend(serde_json::from_slice::<Object>(&found).map(|found| found.metadata));
            }
        }
    }
    Ok(owners)
}

/// Why a Namespace or a CRD has to stay: something in it is marked to be kept, or is some Bundle's.
pub async fn occupant(pass: &Pass<'_>, id: &ObjectId, object: &Value) -> Result<Option<String>, Failure> {
    let collections = if id.is(NAMESPACE) {
        if id.name == pass.member.rights.namespace {
            return Ok(Some("it is the agent's own".into()));
        }
        let resources = pass.member.discovery.namespaced().await.map_err(unknown)?;
        resources.iter().map(|it| (it.api_version.clone(), it.kind.clone(), it.collection(&id.name))).collect()
    } else if id.is(CRD) {
        Vec::from_iter(Resource::of_crd(object).map(|it| (it.api_version.clone(), it.kind.clone(), it.collection(""))))
    } else {
        Vec::new()
    };
    for (api_version, kind, path) in collections {
        for inner in pass.member.kube.list_metadata(&path).await.map_err(unknown)? {
            let (namespace, name) = place(&inner);
            let inner_id = ObjectId::new(&api_version, &kind, namespace, name);
            let marks = Marks::of_annotations(&inner_id, inner.annotations.as_ref().unwrap_or(&Default::default()));
            if inner.deletion_timestamp.is_none() && (marks.keep.is_some() || marks.holder.is_some()) {
                return Ok(Some(format!("deleting it would delete {inner_id}")));
            }
        }
    }
    Ok(None)
}
