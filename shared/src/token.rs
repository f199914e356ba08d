//! Join tokens: the text that an administrator hands to an agent, and the grant that the hub stores for it.
//!
//! The hub keeps only the hash of a token's secret, in a Secret of the workspace that the token joins.

use std::{collections::BTreeMap, str::FromStr};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::{
    content::Digest,
    json,
    kube::{Path, Typed, datum, labelled},
    name::{ClusterName, Workspace},
};

const PREFIX: &str = "fairlead1";
const SECRET_TYPE: &str = "fairlead.dev/token";
const GRANT_KEY: &str = "grant.json";
const FORMAT: u32 = 1;
const ID_DIGITS: usize = 16;

/// `fairlead1.<pin of the hub's CA>.<secret>.<workspace>`
#[derive(Clone, Debug)]
pub struct Token {
    pub workspace: Workspace,
    pub pin: Digest,
    secret: SecretString,
}

#[derive(Debug, thiserror::Error)]
#[error("this is not a join token: make one with `hubctl token create`, and pass all of it")]
pub struct MalformedToken;

impl Token {
    pub fn generate(workspace: Workspace, pin: Digest) -> Self {
        Self { workspace, pin, secret: BASE64.encode(crate::random::bytes::<24>()).into() }
    }

    /// The token's text. It is a credential, which is why this is not `Display`.
    pub fn reveal(&self) -> String {
        format!("{PREFIX}.{}.{}.{}", BASE64.encode(self.pin.bytes()), self.secret.expose_secret(), self.workspace)
    }

    pub fn hash(&self) -> Digest {
        Digest::of(self.secret.expose_secret().as_bytes())
    }

    /// Names it to people, and gives nothing away.
    pub fn id(&self) -> String {
        self.hash().short(ID_DIGITS)
    }

    pub fn secret_name(&self) -> String {
        Grant::secret_name(&self.id())
    }
}

impl FromStr for Token {
    type Err = MalformedToken;

    fn from_str(text: &str) -> Result<Self, MalformedToken> {
        // A token that went through a file or a Secret usually gains a line end.
        let parts: Vec<_> = text.trim().splitn(4, '.').collect();
        let [PREFIX, pin, secret, workspace] = parts[..] else { return Err(MalformedToken) };
        let pin: [u8; 32] = BASE64.decode(pin).ok().and_then(|pin| pin.try_into().ok()).ok_or(MalformedToken)?;
        Ok(Self { workspace: workspace.parse().map_err(|_| MalformedToken)?, pin: pin.into(), secret: secret.into() })
    }
}

/// What a token allows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Grant {
    format: u32,
    hash: Digest,
    pub expires: Timestamp,
    pub uses_left: u32,
    /// The labels that a joining cluster gets.
    pub labels: BTreeMap<String, String>,
    /// The only name that may join. Such a token may also claim a Cluster that exists.
    pub cluster: Option<ClusterName>,
    /// Joins that have taken a use and may not have stored their Cluster yet, with the hash of their key.
    pub begun: BTreeMap<ClusterName, Digest>,
}

impl Grant {
    pub fn new(token: &Token, expires: Timestamp, uses: u32) -> Self {
        let (labels, begun) = Default::default();
        Self { format: FORMAT, hash: token.hash(), expires, uses_left: uses, labels, cluster: None, begun }
    }

    /// The Secrets of the grants in one workspace, or in all if it is empty.
    pub fn secrets(workspace: &str) -> Path {
        Secret::collection(workspace).labels(SECRET_TYPE)
    }

    pub fn secret_name(id: &str) -> String {
        format!("fairlead-token-{id}")
    }

    pub fn id(&self) -> String {
        self.hash.short(ID_DIGITS)
    }

    pub fn of(secret: &Secret) -> Option<Self> {
        json::parse(datum(secret, GRANT_KEY)?).ok().filter(|grant: &Self| grant.format == FORMAT)
    }

    /// The grant in `secret`, if it is the one for `token`.
    pub fn read(secret: &Secret, token: &Token) -> Option<Self> {
        Self::of(secret).filter(|grant| grant.hash == token.hash())
    }

    pub fn to_secret(&self, token: &Token) -> Secret {
        Secret {
            metadata: labelled(&token.workspace, &token.secret_name(), [(SECRET_TYPE, "true")]),
            type_: Some(SECRET_TYPE.into()),
            data: Some([(GRANT_KEY.into(), ByteString(json::bytes(self)))].into()),
            ..Default::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token() -> Token {
        Token::generate("team-a".parse().unwrap(), Digest::of(b"ca"))
    }

    #[test]
    fn a_token_survives_its_text_and_a_trailing_line_end() {
        let token = token();
        let read: Token = format!("{}\r\n", token.reveal()).parse().unwrap();
        assert_eq!((&read.workspace, read.pin, read.hash()), (&token.workspace, token.pin, token.hash()));
    }

    #[test]
    fn neither_the_stored_grant_nor_debug_output_holds_the_secret() {
        let token = token();
        let secret = Grant::new(&token, Timestamp::MAX, 1).to_secret(&token);
        let stored = String::from_utf8(secret.data.as_ref().unwrap()[GRANT_KEY].0.clone()).unwrap();
        assert!(!format!("{stored} {token:?}").contains(token.secret.expose_secret()));
        assert!(Grant::read(&secret, &token).is_some());
        assert!(Grant::read(&secret, &self::token()).is_none());
    }
}
