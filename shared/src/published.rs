//! What a hub tells those who join clusters to it, in a ConfigMap, so that they need no access to its key.

use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{content::Digest, kube::labelled};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Published {
    pub pin: Digest,
    /// The first that it advertises.
    pub address: String,
    pub version: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_image: Option<String>,
}

impl Published {
    pub const NAME: &str = "fairlead-hub";

    pub fn read(map: &ConfigMap) -> Option<Self> {
        serde_json::from_value(json!(map.data)).ok()
    }

    pub fn to_config_map(&self, namespace: &str) -> ConfigMap {
        let data = serde_json::from_value(json!(self)).ok();
        ConfigMap { metadata: labelled(namespace, Self::NAME, []), data, ..Default::default() }
    }
}
