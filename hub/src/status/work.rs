//! A Work's status: its agent's report, or the fact that there can be none.

use fairlead_shared::{
    api::{Conditions, READY, Report, State, Work, WorkStatus},
    kube::ApiError,
};
use jiff::Timestamp;

use crate::{app::Hub, index::WorkKey};

const GIVING_WAY: std::time::Duration = std::time::Duration::from_millis(200);

pub async fn reconcile(hub: &Hub, key: &WorkKey) -> Result<(), ApiError> {
    // Under load, orders go first: a cluster waits for its order, and nothing waits for this.
    if hub.is_ordering() {
        tokio::time::sleep(GIVING_WAY).await;
    }
    let (work, cluster) = {
        let fleet = hub.index.fleet();
        (fleet.work(&key.cluster, &key.bundle), fleet.cluster(&key.cluster))
    };
    let (Some(work), Some(cluster)) = (work, cluster) else { return Ok(()) };
    let session = hub.sessions.get(&key.cluster).filter(|session| session.member().unreachable.is_none());
    let Some(session) = session else {
        if cluster.offline().is_none() || !hub.is_leading() {
            return Ok(());
        }
        // What the agent last said of its objects stays, for whoever wonders what is running there.
        let (placement, earlier) = (work.placement(&cluster), work.status.as_ref());
        let last = earlier.map_or_else(|| Report::new(State::Offline, "", ""), |status| status.report.clone());
        let report = Report { state: placement.state, reason: placement.reason, message: placement.message, ..last };
        return write(hub, &work, report, earlier.map_or(0, |status| status.observed_generation)).await;
    };

    let answer =
        session.answer(&key.bundle).filter(|answer| answer.ordered_at == work.spec.ordered_at.0.as_microsecond());
    // Until its Cluster is known to be online, the leader would only write that it is not.
    let Some(answer) = answer.filter(|_| cluster.offline().is_none()) else { return Ok(()) };
    let generation = work.metadata.generation.unwrap_or_default();
    let is_done = answer.removed && work.spec.removal.is_some();
    // What a removal kept is stored before the Work goes, so that `hubctl delete` can show it.
    let is_told = answer.report.kept.is_empty() || work.answer() == Some(&answer.report);
    if !is_done || !is_told {
        let is_rewrite = work.answer().is_some_and(|stored| *stored != answer.report);
        if is_rewrite && let Err(wait) = session.count_rewrite(&key.bundle) {
            hub.index.work_queue.add_after(key.clone(), wait);
            return Ok(());
        }
        return write(hub, &work, answer.report, generation).await;
    }
    if hub.kube.delete_unchanged::<Work>(&work.metadata).await? {
        tracing::info!(work = %key, kept = answer.report.kept.total, "removed");
    }
    Ok(())
}

async fn write(hub: &Hub, work: &Work, report: Report, generation: i64) -> Result<(), ApiError> {
    let earlier = work.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let conditions = Conditions { earlier, generation, now: Timestamp::now() };
    let ready = conditions.make(READY, report.state == State::Ready, &report.reason, &report.message);
    let status = Some(WorkStatus { observed_generation: generation, report, conditions: vec![ready] });
    if status != work.status {
        hub.learn(hub.kube.replace_status(&Work { status, ..work.clone() }).await?);
    }
    Ok(())
}
