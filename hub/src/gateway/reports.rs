//! The half of a stream that comes from the agent. It can speak only of its own cluster's Works.

use std::time::Duration;

use fairlead_proto::{AgentMessage, agent_message::Body};
use fairlead_shared::{
    api::{Report, State},
    json,
    name::BundleName,
};
use prost::Message;
use tonic::{Status, Streaming};

use super::{
    pace::Allowance,
    session::{Answer, Session},
};
use crate::{app::Hub, index::WorkKey};

const BYTES_PER_SECOND: f64 = (1 << 20) as f64;

/// Returns why the stream ended.
pub async fn receive(hub: &Hub, session: &Session, mut inbox: Streaming<AgentMessage>) -> Status {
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
        let cost = Duration::from_secs(1) / hub.config().agent_messages_per_second
            + Duration::from_secs_f64(message.encoded_len() as f64 / BYTES_PER_SECOND);
        let mut is_free = false;
        match message.body {
            Some(Body::Member(member)) => {
                session.set_member(member.into());
                hub.index.cluster_queue.add(session.cluster.clone());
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
