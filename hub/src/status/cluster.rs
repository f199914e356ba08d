//! A Cluster's status.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use fairlead_shared::{
    api::{
        Cluster, ClusterStatus, Conditions, Counts, DUPLICATED, Listing, NEVER_CONNECTED, ONLINE, READY, Work,
        status_time,
    },
    kube::ApiError,
    lease,
    name::BundleName,
};
use jiff::Timestamp;

use crate::{app::Hub, gateway::Session, index::ClusterKey, schedule::leaving};

/// While the hub is behind with Works, a change in nothing but a Cluster's counts waits. Most pass by themselves.
const BEHIND: Duration = Duration::from_millis(100);
const COUNT_AGAIN: Duration = Duration::from_secs(3);
const LONGEST_UNCOUNTED: Duration = Duration::from_secs(60);

pub async fn reconcile(hub: &Hub, key: &ClusterKey) -> Result<(), ApiError> {
    let (cluster, works) = {
        let fleet = hub.index.fleet();
        (fleet.cluster(key), fleet.works_on(key).cloned().collect::<Vec<_>>())
    };
    if cluster.is_none() {
        hub.platforms.forget(key);
    }
    // A failure here, or with the platform below, must not keep the status from being written.
    let attended = leaving::attend(hub, key, cluster.as_deref(), &works).await;
    match cluster.filter(|_| !matches!(attended, Ok(true))) {
        Some(cluster) => update(hub, key, &cluster, &works).await.and(attended.map(drop)),
        None => attended.map(drop),
    }
}

async fn update(hub: &Hub, key: &ClusterKey, cluster: &Cluster, works: &[Arc<Work>]) -> Result<(), ApiError> {
    let mut platform_stored = Ok(());
    let now = Timestamp::now();
    let mut status = cluster.status.clone().unwrap_or_default();
    let session = hub.sessions.get(key);
    let mut last_seen = now;
    let offline = match (&session, &status.connection) {
        (Some(session), Some(stored)) if session.is_superseded_by(stored) => {
            session.end("another stream has connected for this cluster");
            return Ok(());
        }
        (Some(session), _) => {
            let member = session.member();
            match hub.platforms.take(hub, session, &member, status.platform).await {
                Ok(platform) => status.platform = platform,
                Err(error) => platform_stored = Err(error),
            }
            status.connection = Some(session.connection.clone());
            status.agent_version = session.agent_version.clone();
            status.kubernetes_version = member.kubernetes_version;
            status.orphans = member.orphans;
            member.unreachable.map(|why| ("MemberUnreachable", format!("the agent cannot use its own cluster: {why}")))
        }
        (None, Some(stored)) if stored.replica == hub.replicas.own => {
            status.connection = None;
            Some(("Disconnected", "the agent's stream has closed".into()))
        }
        (None, Some(stored)) if hub.replicas.has_lapsed(&stored.replica) && hub.is_leading() => {
            (status.connection, last_seen) = (None, now - lease::DURATION);
            Some(("Disconnected", "the agent has not come back since its hub replica stopped".into()))
        }
        (None, None) if hub.is_leading() => {
            let (reason, message) = cluster.offline().unwrap_or(NEVER_CONNECTED);
            Some((reason, message.into()))
        }
        (None, _) => return Ok(()),
    };
    if offline.is_none() {
        status.last_seen = None;
    } else if cluster.offline().is_none() {
        status.last_seen = Some(status_time(last_seen));
    }

    status.observed_generation = cluster.metadata.generation.unwrap_or_default();
    let earlier = std::mem::take(&mut status.conditions);
    let conditions = Conditions { earlier: &earlier, generation: status.observed_generation, now };
    let (reason, message) = offline.as_ref().map_or(("Connected", "the agent is connected"), |(a, b)| (a, b));
    status.conditions.push(conditions.make(ONLINE, offline.is_none(), reason, message));

    let (strays, works): (Vec<_>, Vec<_>) = {
        let fleet = hub.index.fleet();
        works
            .iter()
            .partition(|work| work.spec.removal.is_none() && fleet.bundle(&key.beside(&work.spec.bundle)).is_none())
    };
    status.orphans = orphans(&status.orphans, &strays, &works);
    let mut updated = Cluster { status: Some(status), ..cluster.clone() };
    let counts: Counts = works.iter().map(|work| work.placement(&updated).state).collect();
    let status = updated.status.get_or_insert_default();
    status.conditions.push(match (offline.is_none(), counts.ready == counts.targeted) {
        (true, true) => conditions.make(READY, true, READY, "every Bundle is Ready"),
        (true, false) => conditions.make(READY, false, "BundlesNotReady", &format!("{} Ready", counts.fraction())),
        (false, _) => conditions.make(READY, false, reason, message),
    });
    if let Some((address, left)) = session.as_ref().and_then(|session| session.rival()) {
        let message = format!("a second agent presents this identity from {address}, and is refused");
        status.conditions.push(conditions.make(DUPLICATED, true, "SecondAgent", &message));
        hub.index.cluster_queue.add_after(key.clone(), left);
    }
    (status.ready, status.bundles) = (counts.fraction(), counts);
    let is_busy = hub.is_ordering() || hub.index.work_queue.delay() > BEHIND;
    let may_wait = |session: &Session| session.is_recorded() && session.uncounted_for() < LONGEST_UNCOUNTED;
    let is_only_counts = updated.status != cluster.status && uncounted(&updated) == uncounted(cluster);
    if is_busy && is_only_counts && session.as_deref().is_some_and(may_wait) {
        hub.index.cluster_queue.add_after(key.clone(), COUNT_AGAIN);
        return platform_stored;
    }
    if updated.status != cluster.status {
        hub.learn(hub.kube.replace_status(&updated).await?);
    }
    session.inspect(|session| session.set_recorded());
    platform_stored
}

/// The orphans that were `listed`, and the `strays`: Works that have lost their Bundle. The `others` are none.
fn orphans(listed: &Listing<BundleName>, strays: &[&Arc<Work>], others: &[&Arc<Work>]) -> Listing<BundleName> {
    let mut names: BTreeSet<_> = listed.first.iter().chain(strays.iter().map(|work| &work.spec.bundle)).collect();
    for work in others {
        names.remove(&work.spec.bundle);
    }
    Listing { total: names.len() as u32 + listed.rest().unwrap_or(0), first: names.into_iter().cloned().collect() }
}

/// Its status, without what follows from its Works unless that is a failure.
fn uncounted(cluster: &Cluster) -> Option<ClusterStatus> {
    let mut status = ClusterStatus { ready: String::new(), ..cluster.status.clone()? };
    status.bundles = Counts { failed: status.bundles.failed, ..Counts::default() };
    status.conditions.retain(|condition| condition.type_ != READY);
    Some(status)
}
