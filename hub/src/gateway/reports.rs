//! The half of a stream that comes from the agent. It can speak only of its own cluster's Works.

use fairlead_proto::{AgentMessage, agent_message::Body};
use fairlead_shared::{
    api::{Report, State},
    json,
    name::BundleName,
};
use tonic::{Status, Streaming};

use super::session::{Answer, Session};
use crate::{app::Hub, index::WorkKey};

/// Returns why the stream ended.
pub async fn receive(hub: &Hub, session: &Session, mut inbox: Streaming<AgentMessage>) -> Status {
    let own = |bundle: &str| {
        let bundle: BundleName = bundle.parse().ok()?;
        hub.index.fleet().work(&session.cluster, &bundle).map(|_| bundle)
    };
    loop {
        let body = match inbox.message().await {
            Ok(Some(message)) => message.body,
            Ok(None) => return Status::cancelled("the agent closed its stream"),
            Err(status) => return status,
        };
        match body {
            Some(Body::Member(member)) => {
                session.set_member(member.into());
                hub.index.cluster_queue.add(session.cluster.clone());
            }
            Some(Body::Report(report)) => {
                let Some(bundle) = own(&report.bundle) else { continue };
                let answer =
                    Answer { ordered_at: report.ordered_at, report: read(&report.status), removed: report.removed };
                session.set_answer(bundle.clone(), Some(answer));
                hub.index.work_queue.add(WorkKey { cluster: session.cluster.clone(), bundle });
            }
            Some(Body::Resend(resend)) => own(&resend.bundle).into_iter().for_each(|bundle| session.wake(bundle, true)),
            Some(Body::Answer(answer)) => session.reads.answered(answer),
            Some(Body::Hello(_)) => return Status::invalid_argument("a stream has one hello"),
            // Something that a newer agent may say, and that we may ignore.
            None => {}
        }
    }
}

fn read(status: &[u8]) -> Report {
    let report = json::parse::<Report>(status).ok().filter(|report| report.state != State::Offline);
    let unreadable =
        || Report::new(State::Failed, "ReportUnreadable", "the hub cannot read the agent's report: upgrade it");
    report.map_or_else(unreadable, Report::bounded)
}
