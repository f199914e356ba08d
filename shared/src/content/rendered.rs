//! What one cluster gets of one revision: manifests in their components, and the rules for keeping them.
//!
//! The format is JSON. A reader refuses a field that it does not know, so an old agent never acts on half an order.
//! A writer therefore leaves out every field that is at its default.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{Blob, FormatError, read_versioned};
use crate::{
    api::{Amendment, HealthRule, Labels, Period, Policy, ServiceAccountRef, is_default},
    json,
    name::ComponentName,
    object::{ObjectId, SECRET},
    redact::Redactor,
};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rendered {
    format: u32,
    /// The Bundle's own policy, which governs what is left of a component that no longer exists.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: Policy,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_account: Option<ServiceAccountRef>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub health: Vec<HealthRule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore_conditions: Vec<Labels>,
    pub components: Vec<Component>,
    /// Values from Secrets, and those made from them, that are somewhere in the manifests, and must be in nothing that the agent says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sensitive: Vec<String>,
    /// The UIDs of those Secrets. Without them, whoever sees this content's digest could try guesses against it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub salt: Vec<String>,
    /// What `valuesFrom` read on the member.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readings: Vec<Reading>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Component {
    pub name: ComponentName,
    /// The namespace to create if an object needs it and it is missing.
    pub namespace: String,
    /// With the Bundle's policy merged in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: Policy,
    pub timeout: Period,
    pub manifests: Vec<Manifest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub amend: Vec<Amendment>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub existing_namespace: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
}

/// What makes a component a Helm release. Its namespace is the component's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub name: String,
    /// In the order that they run in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    pub events: Vec<HookEvent>,
    pub deletions: Vec<HookDeletion>,
    pub manifest: Manifest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookEvent {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreDelete,
    PostDelete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookDeletion {
    BeforeHookCreation,
    HookSucceeded,
    HookFailed,
}

/// A Secret or ConfigMap of the member, at the resourceVersion that was read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reading {
    pub object: ObjectId,
    pub version: String,
    pub key: String,
    /// Of the key's value as the object stores it.
    pub value: super::Digest,
}

/// One object, kept as compact JSON with sorted keys: a tenth of the memory of a parsed tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub origin: Origin,
    object: Arc<RawValue>,
}

/// Where a user wrote something: a file and line, or a field of the Bundle.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Origin(String);

impl Rendered {
    pub fn new(components: Vec<Component>) -> Self {
        let (policy, service_account, health, ignore_conditions, sensitive, salt, readings) = Default::default();
        Self {
            format: FORMAT,
            policy,
            service_account,
            health,
            ignore_conditions,
            components,
            sensitive,
            salt,
            readings,
        }
    }

    pub fn encode(&self) -> Blob {
        Blob::new(json::bytes(self))
    }

    pub fn decode(blob: &Blob) -> Result<Self, FormatError> {
        read_versioned(blob.bytes(), FORMAT)
    }

    /// Hides every value that is known to come from a Secret.
    pub fn teach(&self, redactor: &mut Redactor) {
        self.sensitive.iter().for_each(|value| redactor.learn_derived(value));
        for component in &self.components {
            let secrets =
                component.with_hooks().filter(|it| it.text().contains(r#""kind":"Secret""#)).map(Manifest::object);
            secrets.filter(|it| ObjectId::of(it).is(SECRET)).for_each(|secret| redactor.learn_secret(&secret));
            let amended = component.amend.iter().filter(|amendment| amendment.target.kind == SECRET.1);
            amended.for_each(|amendment| redactor.learn_secret(&Value::Object(amendment.set.0.clone())));
        }
    }

    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.components.iter().flat_map(|component| &component.manifests)
    }
}

impl Component {
    pub fn with_hooks(&self) -> impl Iterator<Item = &Manifest> {
        self.manifests.iter().chain(self.hooks().iter().map(|hook| &hook.manifest))
    }

    pub fn hooks(&self) -> &[Hook] {
        self.release.as_ref().map_or(&[], |release| &release.hooks)
    }
}

impl Manifest {
    pub fn new(origin: Origin, object: &Value) -> Self {
        Self { origin, object: serde_json::value::to_raw_value(object).expect("a value is valid JSON").into() }
    }

    pub fn text(&self) -> &str {
        self.object.get()
    }

    /// Its object's identity and API version. This costs less than [`Manifest::object`], since it builds no tree.
    pub fn identity(&self) -> (ObjectId, String) {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Identity {
            api_version: String,
            kind: String,
            metadata: crate::kube::watch::Head,
        }
        let Identity { api_version, kind, metadata } = serde_json::from_str(self.text()).unwrap_or_default();
        (ObjectId::new(&api_version, &kind, &metadata.namespace, &metadata.name), api_version)
    }

    pub fn object(&self) -> Value {
        json::parse(self.text().as_bytes()).unwrap_or_default()
    }
}

impl PartialEq for Manifest {
    fn eq(&self, other: &Self) -> bool {
        self.origin == other.origin && self.text() == other.text()
    }
}

impl Origin {
    /// A whole file, or a field of the Bundle.
    pub fn at(place: impl Into<String>) -> Self {
        Self(place.into())
    }

    pub fn line(file: &str, line: usize) -> Self {
        Self(format!("{file}:{line}"))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = concat!(
        r#"{"format":1,"components":[{"name":"main","namespace":"shop","policy":{"onRemove":"Keep"},"timeout":"5m","#,
        r#""manifests":[{"origin":"a.yaml:1","object":{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"a"}}}]}]}"#
    );

    fn decode(text: &str) -> Result<Rendered, FormatError> {
        Rendered::decode(&Blob::new(text.into()))
    }

    #[test]
    fn the_format_is_stable() {
        assert_eq!(decode(STORED).unwrap().encode().bytes(), STORED);
    }

    #[test]
    fn what_is_not_fully_understood_is_refused() {
        assert!(matches!(decode(&STORED.replace(":1,", ":2,")), Err(FormatError::Newer(2))));
        assert!(matches!(decode(&STORED.replace("onRemove", "onFuture")), Err(FormatError::Unknown(_))));
        assert!(matches!(decode(&STORED.replace("Keep", "Shred")), Err(FormatError::Unknown(_))));
    }
}
