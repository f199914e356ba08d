//! Binding an agent's key to a Cluster, on the strength of a token.
//!
//! A use is taken from the token before the Cluster is stored, and noted as begun. So no failure lets a token be used
//! too often, and a join that was cut short can be finished by the same key.

use fairlead_shared::{
    api::{Cluster, ClusterSpec},
    content::Digest,
    kube::{ApiError, labelled},
    name::ClusterName,
    token::{Grant, Token},
    trust,
};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::ResourceExt;
use tokio::sync::Mutex;

use crate::{app::Hub, audit::audit};

const CONFLICT_TRIES: usize = 8;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the hub does not know this token")]
    Unknown,
    #[error("the token expired at {0:.0}")]
    Expired(Timestamp),
    #[error("the token has been used up")]
    Spent,
    #[error("the token is for cluster {0}")]
    OtherName(ClusterName),
    #[error("cluster {0} exists already, and only a token made with `--cluster {0}` can claim it")]
    Taken(ClusterName),
}

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the hub cannot store the cluster: {0}")]
    Api(#[from] ApiError),
}

/// Joins change their tokens one at a time, since a fleet that shares a token would otherwise only conflict.
#[derive(Default)]
pub struct Joins(Mutex<()>);

impl Joins {
    /// Returns the Cluster's id.
    pub async fn join(&self, hub: &Hub, token: &Token, name: &ClusterName, key: &[u8]) -> Result<String, JoinError> {
        // Outside the lock, so that strangers cannot hold up those who have a token.
        Held::read(hub, token).await?;
        let cluster: Option<Cluster> = hub.kube.get(&token.workspace, name).await?;
        let has_key = |spec: &&ClusterSpec| spec.public_key.as_ref().is_some_and(|stored| stored.0 == key);
        let id = match cluster.as_ref().map(|cluster| &cluster.spec).filter(has_key).and_then(|spec| spec.id.clone()) {
            Some(id) => id,
            None => {
                let take_use = |grant: &mut Grant| begin(grant, name, key, cluster.is_some(), Timestamp::now());
                let grant = self.change(hub, token, take_use).await?;
                store(hub, token, name, key, &grant, cluster).await?
            }
        };
        self.change(hub, token, |grant| Ok(_ = grant.begun.remove(name))).await?;
        Ok(id)
    }

    async fn change(
        &self,
        hub: &Hub,
        token: &Token,
        change: impl Fn(&mut Grant) -> Result<(), Refusal>,
    ) -> Result<Grant, JoinError> {
        let _turn = self.0.lock().await;
        let mut tries = 0;
        loop {
            let Held { secret, grant: before } = Held::read(hub, token).await?;
            let mut grant = before.clone();
            change(&mut grant)?;
            if grant == before {
                return Ok(grant);
            }
            tries += 1;
            match hub.kube.replace(&Secret { data: grant.to_secret(token).data, ..secret }).await {
                Err(error) if error.is_conflict() && tries < CONFLICT_TRIES => {}
                written => return Ok(written.map(|_| grant)?),
            }
        }
    }
}

struct Held {
    secret: Secret,
    grant: Grant,
}

impl Held {
    async fn read(hub: &Hub, token: &Token) -> Result<Self, JoinError> {
        let secret: Secret = hub.kube.get(&token.workspace, &token.secret_name()).await?.ok_or(Refusal::Unknown)?;
        Ok(Self { grant: Grant::read(&secret, token).ok_or(Refusal::Unknown)?, secret })
    }
}

fn begin(grant: &mut Grant, name: &ClusterName, key: &[u8], exists: bool, now: Timestamp) -> Result<(), Refusal> {
    let is_repeat = grant.begun.get(name) == Some(&Digest::of(key));
    match &grant.cluster {
        _ if now >= grant.expires => Err(Refusal::Expired(grant.expires)),
        _ if grant.uses_left == 0 && !is_repeat => Err(Refusal::Spent),
        Some(only) if only != name => Err(Refusal::OtherName(only.clone())),
        None if exists => Err(Refusal::Taken(name.clone())),
        _ => {
            grant.uses_left -= u32::from(!is_repeat);
            grant.begun.insert(name.clone(), Digest::of(key));
            Ok(())
        }
    }
}

async fn store(
    hub: &Hub,
    token: &Token,
    name: &ClusterName,
    key: &[u8],
    grant: &Grant,
    existing: Option<Cluster>,
) -> Result<String, ApiError> {
    let is_new = existing.is_none();
    let metadata = labelled(&token.workspace, name, []);
    let mut cluster = existing.unwrap_or(Cluster { metadata, spec: ClusterSpec::default(), status: None });
    cluster.labels_mut().extend(grant.labels.clone());
    cluster.spec.purge = false;
    cluster.spec.public_key = Some(ByteString(key.into()));
    let id = cluster.spec.id.get_or_insert_with(trust::unique).clone();
    hub.learn(if is_new { hub.kube.create(&cluster).await? } else { hub.kube.replace(&cluster).await? });
    audit!("join", token.workspace, cluster = %name, "joined");
    Ok(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_key_and_name_can_finish_a_join_that_took_the_last_use() {
        let token = Token::generate("team".parse().unwrap(), Digest::of(b"ca"));
        let mut grant = Grant::new(&token, Timestamp::MAX, 1);
        let mut join = |name: &str, key| begin(&mut grant, &name.parse().unwrap(), key, false, Timestamp::UNIX_EPOCH);
        assert_eq!(join("a", b"one"), Ok(()));
        assert_eq!(join("a", b"two"), Err(Refusal::Spent));
        assert_eq!(join("b", b"one"), Err(Refusal::Spent));
        assert_eq!(join("a", b"one"), Ok(()));
    }
}
