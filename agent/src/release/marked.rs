//! Finding a Helm release whose records have gone, as after Rancher Fleet has let go of it with `keepResources`.

use std::collections::HashSet;

use fairlead_shared::{
    kube::{ApiError, Kube, Path},
    object::keep_mark,
};
use kube::api::ObjectMeta;

use crate::{apply::marks::MANAGED, member::for_each};

/// Where to look before the chart has been rendered. Nearly every chart has one of these.
const USUAL: [(&str, &str); 8] = [
    ("v1", "configmaps"),
    ("v1", "secrets"),
    ("v1", "serviceaccounts"),
    ("v1", "services"),
    ("apps/v1", "daemonsets"),
    ("apps/v1", "deployments"),
    ("apps/v1", "statefulsets"),
    ("batch/v1", "cronjobs"),
];

/// Whether Helm has marked an object as this release's that neither its uninstall nor a Bundle would have left there.
pub async fn has_objects(
    kube: &Kube,
    namespace: &str,
    name: &str,
    mut collections: HashSet<Path>,
) -> Result<bool, ApiError> {
    collections.extend(USUAL.map(|(api_version, plural)| Path::collection(api_version, plural, namespace)));
    let selector = &format!("app.kubernetes.io/managed-by=Helm,!{MANAGED}");
    let lists =
        for_each(Vec::from_iter(collections), |path| async move { kube.list_metadata(&path.labels(selector)).await });
    let is_released = |object: &ObjectMeta| {
        let annotation =
            |key: &str| object.annotations.as_ref().and_then(|all| all.get(key)).map_or("", String::as_str);
        annotation("meta.helm.sh/release-name") == name
            && annotation("meta.helm.sh/release-namespace") == namespace
            && keep_mark(annotation).is_none()
            && object.deletion_timestamp.is_none()
            && object.owner_references.is_none()
    };
    for listed in lists.await {
        match listed {
            Ok(objects) if objects.iter().any(is_released) => return Ok(true),
            Ok(_) => {}
            // An agent with a narrower role cannot deliver that kind either.
            Err(error) if matches!(error.code(), Some(403 | 404)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(false)
}
