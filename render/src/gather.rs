//! What a revision reads from its workspace: values, and the credentials for its charts.

use std::collections::BTreeMap;

use fairlead_shared::{
    api::{BundleSpec, Helm},
    credentials::Credentials,
    json,
    kube::{ApiError, Kube},
};
use serde_json::Value;

use crate::{Fault, Keyring, Supplied, Wants};

/// The outer error may pass. The inner one is in the objects.
pub async fn values(
    kube: &Kube,
    workspace: &str,
    wants: &Wants,
) -> Result<Result<BTreeMap<String, Supplied>, Fault>, ApiError> {
    let mut values = Vec::new();
    for reference in &wants.values {
        let object = kube.read(&reference.collection(workspace).join(&reference.object.name)).await?;
        let supplied = reference.supply(object.and_then(|object| json::parse::<Value>(&object).ok()).as_ref());
        values.push(supplied.map(|it| (reference.to_string(), it)).map_err(|cause| Fault::at("valuesFrom", cause)));
    }
    Ok(values.into_iter().collect())
}

/// It always has an entry for any URL, if only an empty one.
pub async fn keyring(
    kube: &Kube,
    workspace: &str,
    spec: &BundleSpec,
    (field, helm): (&str, &Helm),
) -> Result<Keyring, Fault> {
    let own = Credentials::load(kube, workspace, helm.secret_ref.as_ref()).await;
    let mut keyring = Keyring(vec![(None, own.map_err(|cause| Fault::at(format!("{field}.secretRef"), cause))?)]);
    for (index, entry) in spec.helm_credentials.iter().enumerate().filter(|_| helm.secret_ref.is_none()) {
        let credentials = Credentials::load(kube, workspace, Some(&entry.secret_ref)).await;
        let credentials = credentials.map_err(|cause| Fault::at(format!("spec.helmCredentials[{index}]"), cause))?;
        keyring.0.push((Some(entry.prefix.clone()), credentials));
    }
    Ok(keyring)
}
