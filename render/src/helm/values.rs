//! Values that come from Secrets and ConfigMaps.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_shared::{
    api::{Side, ValuesFrom},
    json::text,
    kube::Path,
    object::ObjectId,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::yaml;

/// One key of a Secret or ConfigMap.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ValuesRef {
    /// With no namespace if it is on the hub.
    pub object: ObjectId,
    pub(crate) key: String,
}

/// What such a key held.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Supplied {
    pub values: Value,
    /// The object's UID, if it is a Secret.
    pub secret: Option<String>,
}

impl ValuesRef {
    pub(crate) fn of(from: &ValuesFrom, namespace: &str) -> Result<Self, String> {
        let (kind, reference) = match (&from.secret_key_ref, &from.config_map_key_ref) {
            (Some(secret), None) => ("Secret", secret),
            (None, Some(map)) => ("ConfigMap", map),
            _ => return Err("each of `valuesFrom` has either secretKeyRef or configMapKeyRef".into()),
        };
        let namespace = match (from.from, &reference.namespace) {
            (Side::Hub, Some(_)) => return Err("values on the hub come from the Bundle's own namespace".into()),
            (Side::Hub, None) => "",
            (Side::Member, given) => [given.as_deref().unwrap_or_default(), namespace, "default"]
                .into_iter()
                .find(|it| !it.is_empty())
                .unwrap_or_default(),
        };
        crate::manifest::check_identity("v1", kind, namespace, &reference.name)?;
        Ok(Self {
            object: ObjectId::new("v1", kind, namespace, &reference.name),
            key: reference.key.clone().unwrap_or("values.yaml".into()),
        })
    }

    pub fn is_on_hub(&self) -> bool {
        self.object.namespace.is_empty()
    }

    /// The collection that the object is in. `workspace` is where those on the hub are.
    pub fn collection(&self, workspace: &str) -> Path {
        let namespace = if self.is_on_hub() { workspace } else { &self.object.namespace };
        Path::collection("v1", &format!("{}s", self.object.kind.to_lowercase()), namespace)
    }

    /// Errors never quote the text.
    pub fn supply(&self, object: Option<&Value>) -> Result<Supplied, String> {
        let object = object.ok_or_else(|| format!("there is no {}", self.object))?;
        let stored =
            object["data"][&self.key].as_str().ok_or_else(|| format!("{} has no key {}", self.object, self.key))?;
        let is_secret = self.object.kind == "Secret";
        let bytes = if is_secret { BASE64_STANDARD.decode(stored).unwrap_or_default() } else { stored.into() };
        let values = yaml::read(&self.to_string(), &bytes)
            .map_err(|fault| format!("{}: this is not valid YAML", fault.origin))?;
        match values.unwrap_or_else(|| Value::Object(Default::default())) {
            values @ Value::Object(_) => {
                Ok(Supplied { values, secret: is_secret.then(|| text(&object["metadata"]["uid"]).into()) })
            }
            _ => Err(format!("{self}: values are a map")),
        }
    }
}

impl fmt::Display for ValuesRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, key {}", self.object, self.key)
    }
}
