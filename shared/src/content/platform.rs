//! What a member's API server is and serves, which a chart may ask about. Equal clusters share one copy.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Blob, FormatError, read_versioned};
use crate::json;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Platform {
    format: u32,
    /// Such as `v1.34.3`.
    pub version: String,
    pub apis: BTreeSet<Api>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Api {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Platform {
    pub fn new(version: String, apis: BTreeSet<Api>) -> Self {
        Self { format: FORMAT, version, apis }
    }

    pub fn encode(&self) -> Blob {
        Blob::new(json::bytes(self))
    }

    pub fn decode(blob: &Blob) -> Result<Self, FormatError> {
        read_versioned(blob.bytes(), FORMAT)
    }
}
