//! A cluster that joins and speaks over the agent's real link code, and has no member behind it.

use std::collections::HashMap;

use fairlead_agent::link::{Action, Inbox, Incoming, Membership};
use fairlead_proto::{AgentMessage, Hello, HubMessage, JoinRequest, agent_message::Body};
use fairlead_shared::{
    api::Report,
    dial::{Client, dial},
    json,
    token::Token,
    trust::Address,
};
use rcgen::KeyPair;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::Hub;

pub struct Caller {
    hub: Address,
    key: KeyPair,
    membership: Membership,
}

impl Caller {
    pub async fn join(hub: &Hub, token: &str, cluster: &str) -> Self {
        let parsed: Token = token.parse().expect("a token");
        let (pin, workspace, cluster) = (parsed.pin, parsed.workspace.clone(), cluster.parse().expect("a name"));
        let mut caller = Self {
            hub: hub.listen.to_string().parse().expect("an address"),
            key: KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("a key"),
            membership: Membership { format: 1, workspace, cluster, id: String::new(), pin, token: parsed.hash() },
        };
        caller.membership.id = caller.join_again(token).await;
        caller
    }

    /// Returns the Cluster's id.
    pub async fn join_again(&self, token: &str) -> String {
        let mut client = self.dial().await;
        let request = JoinRequest { token: token.into(), cluster: self.membership.cluster.to_string() };
        client.join(request).await.expect("join").into_inner().id
    }

    pub async fn dial(&self) -> Client {
        dial(&self.hub, self.membership.pin, &self.key).await.expect("dial the hub")
    }

    /// Answers every order with this report, for as long as the stream lasts.
    pub async fn simulate(self, report: Report) {
        let (sender, stream) = self.open(self.hello()).await.expect("a stream");
        let mut holdings = HashMap::new();
        let mut inbox = Inbox::new(stream, &mut holdings);
        while let Ok(incoming) = inbox.next().await {
            let Incoming::Order(bundle, order) = incoming else { continue };
            let (revision, removed) = match order.action {
                Action::Deploy { revision, .. } => (Some(revision), false),
                action => (None, matches!(action, Action::Remove)),
            };
            let status = Report { revision, ..report.clone() };
            let (bundle, ordered_at, status) = (bundle.to_string(), order.ordered_at, json::bytes(&status).into());
            let _ =
                sender.send(Body::Report(fairlead_proto::Report { bundle, ordered_at, status, removed }).into()).await;
        }
    }

    pub fn hello(&self) -> Hello {
        self.membership.hello(&HashMap::new())
    }

    pub async fn open(&self, hello: Hello) -> Result<(mpsc::Sender<AgentMessage>, Streaming<HubMessage>), Status> {
        let mut client = self.dial().await;
        let (sender, receiver) = mpsc::channel(8);
        sender.send(Body::Hello(hello).into()).await.expect("the receiver is here");
        Ok((sender, client.link(ReceiverStream::new(receiver)).await?.into_inner()))
    }
}
