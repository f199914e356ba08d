//! The half of a stream that comes from the agent. It can speak only of its own cluster's Works.

use std::time::Duration;

use fairlead_proto::{AgentMessage, agent_message::Body};
use fairlead_shared::{
    api::{Report, State},
    json,
    name::BundleName,
};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::Notify;
use tonic::{Status, Streaming};

use super::{
    pace::{Allowance, cost_of_bytes},
    session::{Answer, Member, Session},
};
use crate::{app::Hub, index::WorkKey};

/// Each change of the member's state writes its Cluster's status.
const MEMBER_COST: Duration = Duration::from_secs(1);

/// The latest state of the member, until it is that state's turn to count.
#[derive(Default)]
struct PendingMember {
    latest: Mutex<Option<Member>>,
    changed: Notify,
}

/// Returns why the stream ended.
pub async fn receive(hub: &Hub, session: &Session, inbox: Streaming<AgentMessage>) -> Status {
    let pending = PendingMember::default();
    // Apart from the reading, so that the member's changes hold up no report, and only the latest of them waits.
    let publish = async {
        let allowance = Allowance::default();
        loop {
            pending.changed.notified().await;
            allowance.take(MEMBER_COST, Duration::MAX).await;
            let Some(member) = pending.latest.lock().take() else { continue };
            session.set_member(member);
            hub.index.cluster_queue.add(session.cluster.clone());
        }
    };
    tokio::select! { end = read_messages(hub, session, inbox, &pending) => end, never = publish => never }
}

async fn read_messages(
    hub: &Hub,
    session: &Session,
    mut inbox: Streaming<AgentMessage>,
    pending: &PendingMember,
) -> Status {
    let own = |bundle: &str| {
        let bundle: BundleName = bundle.parse().ok()?;
        hub.index.fleet().work(&session.cluster, &bundle).map(|_| bundle)
    };
    let allowance = Allowance::default();
    loop {
        let message = match inbox.message().await {
            Ok(Some(message)) => message,
            Ok(None) => return Status::cancelled("the agent closed its stream"),
            Err(status) => return status,
        };
        let cost =
            Duration::from_secs(1) / hub.config().agent_messages_per_second + cost_of_bytes(message.encoded_len());
        let mut is_free = false;
        match message.body {
            Some(Body::Member(member)) => {
                *pending.latest.lock() = Some(member.into());
                pending.changed.notify_one();
            }
            Some(Body::Report(report)) => {
                if let Some(bundle) = own(&report.bundle) {
                    let answer =
                        Answer { ordered_at: report.ordered_at, report: read(&report.status), removed: report.removed };
                    session.set_answer(bundle.clone(), Some(answer));
                    hub.index.work_queue.add(WorkKey { cluster: session.cluster.clone(), bundle });
                }
            }
            Some(Body::Resend(resend)) => own(&resend.bundle).into_iter().for_each(|bundle| session.wake(bundle, true)),
            Some(Body::Answer(answer)) => is_free = session.reads.answered(answer),
            Some(Body::Hello(_)) => return Status::invalid_argument("a stream has one hello"),
            // Something that a newer agent may say, and that we may ignore.
            None => {}
        }
        // An agent that has to wait sends its latest state afterwards, so nothing is lost.
        if !is_free {
            allowance.take(cost, Duration::MAX).await;
        }
    }
}

fn read(status: &[u8]) -> Report {
    let report = json::parse::<Report>(status).ok().filter(|report| report.state != State::Offline);
    let unreadable =
        || Report::new(State::Failed, "ReportUnreadable", "the hub cannot read the agent's report: upgrade it");
    report.map_or_else(unreadable, Report::bounded)
}
