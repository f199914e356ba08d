//! Values that come from Secrets and ConfigMaps.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_shared::{
    api::{Side, ValuesFrom},
    json::{self, text},
    kube::Path,
    object::ObjectId,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{secrecy::decoy, yaml};

/// One key of a Secret or ConfigMap.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ValuesRef {
    /// With no namespace if it is on the hub.
    pub object: ObjectId,
    pub(crate) key: String,
    /// Whether it may be missing or empty.
    is_optional: bool,
}

/// What such a key held.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Supplied {
    pub values: Value,
    /// The object's UID, if it is a Secret.
    pub secret: Option<String>,
}

/// A chart's values, with three kinds of content for those that come from Secrets.
pub struct Values {
    pub real: Value,
    pub decoy: Value,
    /// Without any of them.
    pub public: Value,
}

impl From<Value> for Values {
    fn from(public: Value) -> Self {
        Self { real: public.clone(), decoy: public.clone(), public }
    }
}

impl Values {
    pub fn add(&mut self, supplied: Supplied) {
        if supplied.secret.is_some() {
            json::merge(&mut self.decoy, decoy::values("", &supplied.values));
        } else {
            json::merge(&mut self.decoy, supplied.values.clone());
            json::merge(&mut self.public, supplied.values.clone());
        }
        json::merge(&mut self.real, supplied.values);
    }

    pub fn has_secrets(&self) -> bool {
        self.real != self.decoy
    }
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
            is_optional: from.optional || reference.optional,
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

    /// Errors never quote the text. A key with nothing in it is as bad as a missing one: the chart's defaults would apply,
    /// and prune whatever the values had turned on.
    pub fn supply(&self, object: Option<&Value>) -> Result<Supplied, String> {
        let Some(object) = object else { return self.lacking(format!("there is no {}", self.object)) };
        let Some(stored) = object["data"][&self.key].as_str() else {
            return self.lacking(format!("{} has no key {}", self.object, self.key));
        };
        let is_secret = self.object.kind == "Secret";
        let bytes = if is_secret { BASE64_STANDARD.decode(stored).unwrap_or_default() } else { stored.into() };
        let values = yaml::read(&self.to_string(), &bytes)
            .map_err(|fault| format!("{}: this is not valid YAML: {}", fault.origin, fault.cause))?;
        match values {
            None => self.lacking(format!("{self} is empty: write `{{}}` in it for no values, or mark it `optional`")),
            Some(values @ Value::Object(_)) => {
                Ok(Supplied { values, secret: is_secret.then(|| text(&object["metadata"]["uid"]).into()) })
            }
            Some(_) => Err(format!("{self}: values are a map")),
        }
    }

    fn lacking(&self, error: String) -> Result<Supplied, String> {
        if self.is_optional {
            Ok(Supplied { values: Value::Object(Default::default()), secret: None })
        } else {
            Err(error)
        }
    }
}

impl fmt::Display for ValuesRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, key {}", self.object, self.key)
    }
}
