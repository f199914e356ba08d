//! The agent's key, and what it has joined, in one Secret of its namespace.
//!
//! The key is stored before it is first used, so a join that is cut short can simply be repeated.

use anyhow::Context;
use fairlead_shared::{
    content::{Digest, read_versioned},
    json,
    kube::{ApiError, Kube, datum, labelled},
    name::{ClusterName, Workspace},
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use rcgen::KeyPair;
use serde::{Deserialize, Serialize};

pub const SECRET: &str = "fairlead-identity";
const KEY: &str = "key.pem";
const MEMBERSHIP: &str = "membership.json";
pub(super) const FORMAT: u32 = 1;

pub struct Identity {
    pub key: KeyPair,
    pub membership: Option<Membership>,
    secret: Secret,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Membership {
    pub format: u32,
    pub workspace: Workspace,
    pub cluster: ClusterName,
    pub id: String,
    /// Of the hub's CA.
    pub pin: Digest,
    /// The hash of the token that was used. It is never used again, so a cluster that was deleted stays out.
    pub token: Digest,
}

impl Identity {
    /// The outer error may pass. The inner one needs a person.
    pub async fn load(kube: &Kube, namespace: &str) -> Result<anyhow::Result<Self>, ApiError> {
        let key = match KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256) {
            Ok(key) => key,
            Err(error) => return Ok(Err(error).context("cannot make a key")),
        };
        let fresh = Secret {
            metadata: labelled(namespace, SECRET, []),
            type_: Some("fairlead.dev/identity".into()),
            data: Some([(KEY.into(), ByteString(key.serialize_pem().into()))].into()),
            ..Default::default()
        };
        let secret = kube.get_or_create(&fresh).await?;
        Ok(Self::read(secret).with_context(|| format!("cannot read Secret {namespace}/{SECRET}")))
    }

    fn read(secret: Secret) -> anyhow::Result<Self> {
        let field = |name: &str| datum(&secret, name);
        let key = KeyPair::from_pem(str::from_utf8(field(KEY).unwrap_or_default())?).context(KEY)?;
        let membership = field(MEMBERSHIP).map(|json| read_versioned(json, FORMAT)).transpose().context(MEMBERSHIP)?;
        Ok(Self { key, membership, secret })
    }

    pub fn has_joined(&self) -> bool {
        self.membership.is_some()
    }

    pub(super) async fn store(&mut self, kube: &Kube, membership: Membership) -> Result<(), ApiError> {
        let mut secret = Secret { metadata: Default::default(), ..self.secret.clone() };
        let (namespace, name) = fairlead_shared::kube::place(&self.secret.metadata);
        secret.metadata = labelled(namespace, name, []);
        secret.data.get_or_insert_default().insert(MEMBERSHIP.into(), ByteString(json::bytes(&membership)));
        kube.put(&secret).await?;
        self.membership = Some(membership);
        Ok(())
    }
}
