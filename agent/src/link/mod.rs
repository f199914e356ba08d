//! The agent's side of the link: join once, then hold one stream to the hub for ever.

mod identity;
mod inbox;
mod reads;

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::{anyhow, bail, ensure};
use fairlead_proto::{AgentMessage, Greeting, Hello, JoinRequest, Resend, agent_message::Body};
use fairlead_shared::{
    address::Address,
    content::Blob,
    dial::dial,
    kube::Kube,
    name::{BundleName, ClusterName, Workspace},
    random,
    retry::Retry,
    server::Admin,
    text,
    token::Token,
};
use tokio::{sync::mpsc, time::Instant};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status};

pub(crate) use self::identity::SECRET as IDENTITY_SECRET;
pub use self::{
    identity::{Identity, Membership},
    inbox::{Action, Inbox, Incoming, Order},
};
use crate::{member::Member, work::Works};

const LONGEST_WAIT: Duration = Duration::from_secs(8);
/// A stream that lasted this long worked, so the next failure starts from a short wait again.
const STEADY: Duration = Duration::from_secs(10);

static INSTANCE: LazyLock<String> = LazyLock::new(random::unique);

pub(crate) struct Link {
    hub: Address,
    cluster: ClusterName,
    /// A token that has not been used or refused yet.
    token: Option<Token>,
    identity: Identity,
    admin: Admin,
}

impl Link {
    pub fn new(
        hub: Address,
        cluster: ClusterName,
        token: Option<Token>,
        identity: Identity,
        admin: Admin,
    ) -> anyhow::Result<Self> {
        let joined = identity.membership.as_ref();
        let token = token.filter(|token| joined.is_none_or(|joined| joined.token != token.hash()));
        match joined.filter(|_| token.is_none()) {
            Some(joined) => ensure!(
                joined.cluster == cluster,
                "this agent has joined as {}: run it with that --cluster, or give it a new token",
                joined.cluster
            ),
            None => {
                ensure!(token.is_some(), "this agent has not joined: set FAIRLEAD_TOKEN from `hubctl token create`")
            }
        }
        Ok(Self { hub, cluster, token, identity, admin })
    }

    /// The one that the agent has joined, if it has.
    pub fn workspace(&self) -> Option<Workspace> {
        self.identity.membership.as_ref().map(|membership| membership.workspace.clone())
    }

    /// Returns only if the agent has never joined and its token is refused.
    pub async fn run(mut self, member: &Arc<Member>, works: &Works) -> anyhow::Result<()> {
        let mut holdings = works.holdings();
        let mut retry = patience();
        loop {
            self.use_token(&member.kube).await?;
            member.workspaces.lock().current = self.workspace();
            if let Some(membership) = &self.identity.membership {
                let started = Instant::now();
                let Err(error) = self.converse(membership, member, works, &mut holdings).await;
                member.metrics.connected.set(0);
                tracing::warn!(error = text::causes(&*error), "no link to the hub");
                if started.elapsed() > STEADY {
                    retry.reset();
                }
            }
            retry.wait().await;
        }
    }

    /// Returns once the hub has taken this agent's word for who it is, and so would take its stream.
    pub async fn qualify(&mut self, kube: &Kube) -> anyhow::Result<()> {
        let mut retry = patience();
        loop {
            self.use_token(kube).await?;
            if let Some(membership) = self.identity.membership.as_ref().filter(|_| self.token.is_none()) {
                let check = async {
                    let mut hub = dial(&self.hub, membership.pin, &self.identity.key).await?;
                    hub.check(membership.hello(&HashMap::new())).await.map_err(plain)
                };
                match check.await {
                    Ok(_) => return Ok(()),
                    Err(error) => tracing::warn!(error = text::causes(&*error), "not ready to take over"),
                }
            }
            retry.wait().await;
        }
    }

    /// One try, if there is a token. It fails if the agent has never joined and the token is refused.
    async fn use_token(&mut self, kube: &Kube) -> anyhow::Result<()> {
        let Some(token) = self.token.clone() else { return Ok(()) };
        match self.join(kube, &token).await {
            Ok(Ok(())) => self.token = None,
            Ok(Err(refusal)) if !self.identity.has_joined() => bail!("the hub refused to join: {refusal}"),
            Ok(Err(refusal)) => {
                tracing::warn!(refusal, "the hub refused the new token, so the agent stays what it was");
                self.token = None;
            }
            Err(error) => tracing::warn!(error = text::causes(&*error), "cannot join"),
        }
        Ok(())
    }

    /// The inner error is the hub's refusal, which trying again would not change.
    async fn join(&mut self, kube: &Kube, token: &Token) -> anyhow::Result<Result<(), String>> {
        let mut hub = dial(&self.hub, token.pin, &self.identity.key).await?;
        let id = match hub.join(JoinRequest { token: token.reveal(), cluster: self.cluster.to_string() }).await {
            Ok(joined) => joined.into_inner().id,
            Err(status) if status.code() == Code::PermissionDenied => return Ok(Err(status.message().into())),
            Err(status) => return Err(plain(status)),
        };
        let (workspace, cluster) = (token.workspace.clone(), self.cluster.clone());
        tracing::info!(%workspace, %cluster, "joined");
        let membership =
            Membership { format: identity::FORMAT, workspace, cluster, id, pin: token.pin, token: token.hash() };
        self.identity.store(kube, membership).await?;
        Ok(Ok(()))
    }

    async fn converse(
        &self,
        membership: &Membership,
        member: &Arc<Member>,
        works: &Works,
        holdings: &mut HashMap<BundleName, Blob>,
    ) -> anyhow::Result<Infallible> {
        let mut hub = dial(&self.hub, membership.pin, &self.identity.key).await?;
        let (outbox, outgoing) = mpsc::channel::<AgentMessage>(4);
        let mut told = works.member();
        outbox.send(Body::Hello(Hello { member: Some(told.clone()), ..membership.hello(holdings) }).into()).await?;
        let stream = hub.link(ReceiverStream::new(outgoing)).await.map_err(plain)?.into_inner();
        let mut inbox = Inbox::new(stream, holdings);

        let receive = async {
            loop {
                match inbox.next().await? {
                    Incoming::Welcome(bundles) => {
                        tracing::info!(hub = %self.hub, "connected");
                        member.metrics.connected.set(1);
                        self.admin.set_ready(true);
                        works.forget_all_but(&bundles);
                    }
                    Incoming::Order(bundle, order) => works.order(bundle, order),
                    Incoming::Forget(bundle) => works.forget(&bundle),
                    Incoming::Read(read) => {
                        let (member, outbox) = (member.clone(), outbox.clone());
                        tokio::spawn(async move {
                            for answer in reads::answer(&member, read).await {
                                let _ = outbox.send(Body::Answer(answer).into()).await;
                            }
                        });
                    }
                    Incoming::Incomplete(bundle) => {
                        outbox.send(Body::Resend(Resend { bundle: bundle.to_string() }).into()).await?;
                    }
                }
            }
        };
        // Only the receiving half can say why a stream ended, so this half never ends it.
        let send = async {
            loop {
                let mut news: Vec<_> = works.news().await.into_iter().map(Body::Report).collect();
                let member = works.member();
                if member != told {
                    news.push(Body::Member(member.clone()));
                    told = member;
                }
                for body in news {
                    let _ = outbox.send(body.into()).await;
                }
            }
        };
        tokio::select! { ended = receive => ended, never = send => never }
    }
}

impl Membership {
    pub fn hello(&self, holdings: &HashMap<BundleName, Blob>) -> Hello {
        Hello {
            greeting: Some(Greeting::ours()),
            workspace: self.workspace.to_string(),
            cluster: self.cluster.to_string(),
            id: self.id.clone(),
            holdings: holdings.iter().map(|(bundle, content)| (bundle.to_string(), content.digest().into())).collect(),
            member: None,
            instance: INSTANCE.clone(),
        }
    }
}

/// The waits between attempts to reach the hub.
pub fn patience() -> Retry {
    Retry::between(Duration::from_millis(100), LONGEST_WAIT)
}

/// A status prints as a dump of its fields.
fn plain(status: Status) -> anyhow::Error {
    anyhow!("{}", status.message())
}
