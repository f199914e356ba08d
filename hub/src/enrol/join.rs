//! Binding an agent's key to a Cluster, on the strength of a token.
//!
//! A use is taken from the token before the Cluster is stored, and noted as begun. So no failure lets a token be used
//! too often, and a join that was cut short can be finished by the same key.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use fairlead_shared::{
    api::{Cluster, ClusterSpec},
    content::Digest,
    kube::{ApiError, labelled},
    name::ClusterName,
    random,
    token::{Grant, Token},
};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{app::Hub, audit::audit, index::ClusterKey};

const CONFLICT_TRIES: usize = 8;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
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

#[derive(Clone, Debug, thiserror::Error)]
pub enum JoinError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("an earlier cluster of this name is still leaving: the agent will try again")]
    Leaving,
    #[error("the hub cannot store the cluster: {0}")]
    Api(#[from] ApiError),
}

/// Joins that share a token would only conflict, so whoever has its turn stores the changes of all who wait.
#[derive(Default)]
pub struct Joins(Mutex<HashMap<String, Weak<Counter>>>);

#[derive(Default)]
struct Counter {
    turn: tokio::sync::Mutex<()>,
    waiting: Mutex<Vec<(Change, Reply)>>,
}

type Reply = oneshot::Sender<Result<Grant, JoinError>>;
type Change = Box<dyn Fn(&mut Grant) -> Result<(), Refusal> + Send + Sync>;

impl Joins {
    /// Returns the Cluster's id. It must be run to its end: others may wait for its turn, and it has a note to take back.
    pub async fn join(&self, hub: &Hub, token: &Token, name: &ClusterName, key: &[u8]) -> Result<String, JoinError> {
        let counter = self.counter(token);
        let cluster: Option<Cluster> = hub.kube.get(&token.workspace, name).await?;
        // Its Works would take the new cluster for one that is no longer a target, and have its workloads removed.
        let at = ClusterKey { workspace: token.workspace.clone(), name: name.clone() };
        let has_works = || hub.index.fleet().works_on(&at).next().is_some();
        if cluster.as_ref().map_or_else(has_works, |cluster| cluster.metadata.deletion_timestamp.is_some()) {
            return Err(JoinError::Leaving);
        }
        let has_key = |spec: &&ClusterSpec| spec.public_key.as_ref().is_some_and(|stored| stored.0 == key);
        let known = cluster.as_ref().map(|cluster| &cluster.spec).filter(has_key).and_then(|spec| spec.id.clone());
        let (own, own_key, exists) = (name.clone(), key.to_vec(), cluster.is_some());
        let take_use = move |grant: &mut Grant| begin(grant, &own, &own_key, exists, Timestamp::now());
        let id = match (counter.change(hub, token, Box::new(take_use)).await, known) {
            (Err(JoinError::Refused(_)), Some(id)) => id,
            (grant, _) => store(hub, token, name, key, &grant?, cluster).await?,
        };
        let own = name.clone();
        match counter.change(hub, token, Box::new(move |grant| Ok(_ = grant.begun.remove(&own)))).await {
            Err(error @ JoinError::Api(_)) => Err(error),
            // A token that has been revoked meanwhile has nothing left to note.
            _ => Ok(id),
        }
    }

    /// By the whole token, so that nobody shares a turn without knowing it.
    fn counter(&self, token: &Token) -> Arc<Counter> {
        let mut counters = self.0.lock();
        counters.retain(|_, counter| counter.strong_count() > 0);
        let entry = counters.entry(token.reveal()).or_default();
        let counter = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&counter);
        counter
    }
}

impl Counter {
    /// Returns the grant without its list of begun joins.
    async fn change(&self, hub: &Hub, token: &Token, change: Change) -> Result<Grant, JoinError> {
        let (reply, mut answer) = oneshot::channel();
        self.waiting.lock().push((change, reply));
        let _turn = self.turn.lock().await;
        if answer.is_empty() {
            let (changes, replies): (Vec<_>, Vec<_>) = std::mem::take(&mut *self.waiting.lock()).into_iter().unzip();
            let stored = store_changes(hub, token, &changes).await;
            for (index, reply) in replies.into_iter().enumerate() {
                let _ =
                    reply.send(stored.as_ref().map_err(Clone::clone).and_then(|results| Ok(results[index].clone()?)));
            }
        }
        answer.try_recv().unwrap_or(Err(ApiError::Timeout.into()))
    }
}

async fn store_changes(hub: &Hub, token: &Token, changes: &[Change]) -> Result<Vec<Result<Grant, Refusal>>, JoinError> {
    let mut tries = 0;
    loop {
        let secret: Secret = hub.kube.get(&token.workspace, &token.secret_name()).await?.ok_or(Refusal::Unknown)?;
        let before = Grant::read(&secret, token).ok_or(Refusal::Unknown)?;
        let (mut grant, mut terms) = (before.clone(), before.clone());
        terms.begun.clear();
        let results = changes.iter().map(|change| change(&mut grant).map(|()| terms.clone())).collect();
        if grant == before {
            return Ok(results);
        }
        tries += 1;
        match hub.kube.replace(&Secret { data: grant.to_secret(token).data, ..secret }).await {
            Err(error) if error.is_conflict() && tries < CONFLICT_TRIES => {}
            written => return Ok(written.map(|_| results)?),
        }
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
    let id = cluster.spec.id.get_or_insert_with(random::unique).clone();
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
