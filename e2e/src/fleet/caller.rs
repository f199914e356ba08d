//! A cluster that joins and speaks over the agent's real link code, and has no member behind it.

use std::collections::HashMap;

use fairlead_agent::link::{self, Action, Inbox, Incoming, Membership};
use fairlead_proto::{AgentMessage, Answer, Hello, HubMessage, JoinRequest, Member, agent_message::Body};
use fairlead_shared::{
    address::Address,
    api::Report,
    content::{Blob, Platform},
    dial::{Client, dial},
    json,
    name::BundleName,
    token::Token,
};
use rcgen::KeyPair;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::Hub;

type Link = (mpsc::Sender<AgentMessage>, Streaming<HubMessage>);

pub struct Caller {
    hub: Address,
    key: KeyPair,
    membership: Membership,
}

impl Caller {
    pub async fn join(hub: &Hub, token: &str, cluster: &str) -> Self {
        Self::try_join(hub, token, cluster).await.expect("join")
    }

    pub async fn try_join(hub: &Hub, token: &str, cluster: &str) -> Result<Self, Status> {
        let parsed: Token = token.parse().expect("a token");
        let (pin, workspace, cluster) = (parsed.pin, parsed.workspace.clone(), cluster.parse().expect("a name"));
        let mut caller = Self {
            hub: hub.listen.to_string().parse().expect("an address"),
            key: KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("a key"),
            membership: Membership { format: 1, workspace, cluster, id: String::new(), pin, token: parsed.hash() },
        };
        caller.membership.id = caller.ask_to_join(token).await?;
        Ok(caller)
    }

    /// Returns the Cluster's id.
    pub async fn join_again(&self, token: &str) -> String {
        self.ask_to_join(token).await.expect("join")
    }

    async fn ask_to_join(&self, token: &str) -> Result<String, Status> {
        let mut client = self.dial().await;
        let request = JoinRequest { token: token.into(), cluster: self.membership.cluster.to_string() };
        Ok(client.join(request).await?.into_inner().id)
    }

    pub async fn dial(&self) -> Client {
        dial(&self.hub, self.membership.pin, &self.key).await.expect("dial the hub")
    }

    /// Answers every order with this report, for as long as the stream lasts.
    pub async fn simulate(self, report: Report) {
        let link = self.open(self.hello()).await.expect("a stream");
        answer(link, &mut HashMap::new(), &report, || ()).await;
    }

    /// As [`Caller::simulate`], on a member with this platform and nothing in it, and dialling again as an agent does.
    pub fn persist(
        self,
        report: Report,
        platform: &Platform,
        welcomes: watch::Sender<usize>,
    ) -> impl Future<Output = ()> + use<> {
        let blob = platform.encode();
        let (kubernetes_version, platform) = (platform.version.clone(), blob.pack(None).into());
        let member =
            Some(Member { kubernetes_version, platform, platform_digest: blob.digest().into(), ..Member::default() });
        async move {
            let (mut holdings, mut retry) = (HashMap::new(), link::patience());
            loop {
                if let Ok(link) = self.open(Hello { member: member.clone(), ..self.membership.hello(&holdings) }).await
                {
                    answer(link, &mut holdings, &report, || welcomes.send_modify(|count| *count += 1)).await;
                    retry.reset();
                }
                retry.wait().await;
            }
        }
    }

    pub fn hello(&self) -> Hello {
        self.membership.hello(&HashMap::new())
    }

    pub async fn open(&self, hello: Hello) -> Result<Link, Status> {
        let mut client = dial(&self.hub, self.membership.pin, &self.key)
            .await
            .map_err(|error| Status::unavailable(error.to_string()))?;
        let (sender, receiver) = mpsc::channel(8);
        sender.send(Body::Hello(hello).into()).await.expect("the receiver is here");
        Ok((sender, client.link(ReceiverStream::new(receiver)).await?.into_inner()))
    }
}

async fn answer(
    (sender, stream): Link,
    holdings: &mut HashMap<BundleName, Blob>,
    report: &Report,
    welcomed: impl Fn(),
) {
    let mut inbox = Inbox::new(stream, holdings);
    while let Ok(incoming) = inbox.next().await {
        let body = match incoming {
            Incoming::Order(bundle, order) => {
                let (revision, removed) = match order.action {
                    Action::Deploy { revision, .. } => (Some(revision), false),
                    action => (None, matches!(action, Action::Remove)),
                };
                let status = json::bytes(&Report { revision, ..report.clone() }).into();
                Body::Report(fairlead_proto::Report {
                    bundle: bundle.to_string(),
                    ordered_at: order.ordered_at,
                    status,
                    removed,
                })
            }
            Incoming::Read(read) => Body::Answer(Answer { id: read.id, ..Answer::default() }),
            Incoming::Welcome(_) => {
                welcomed();
                continue;
            }
            Incoming::Forget(_) | Incoming::Incomplete(_) => continue,
        };
        let _ = sender.send(body.into()).await;
    }
}
