//! The gRPC server that agents dial. A caller is whoever holds the key that its handshake proved.

mod downgrade;
mod orders;
mod pace;
mod reads;
mod reports;
mod session;
mod strangers;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use fairlead_proto::{
    AgentMessage, Answer, Greeting, Hello, HubMessage, JoinRequest, JoinResponse, KEEPALIVE, RelayedRead,
    agent_message::Body, gateway_server,
};
use fairlead_shared::{api::Cluster, content::Digest, token::Token, trust};
use futures::{StreamExt, stream};
use tokio::{net::TcpListener, sync::mpsc, time::timeout};
use tokio_rustls::TlsAcceptor;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Request, Response, Status, Streaming, transport::server::TlsConnectInfo};

use self::{
    pace::Door,
    strangers::{KnownCall, Peer, Strangers},
};
pub use self::{
    reads::{Line, Reader},
    session::{CUT_OFF, Member, Session, Sessions},
    strangers::serve_http,
};
use crate::{
    app::Hub,
    enrol::{JoinError, Joins},
    index::ClusterKey,
};

const GREETING_DEADLINE: Duration = Duration::from_secs(10);
const MOST_STRANGERS: usize = 5120;

/// A slow agent makes its sender wait, and is then sent the latest state and not a backlog.
const OUTBOX: usize = 2;

/// Boxed, since a channel makes room for 32 whatever its bound.
type Outgoing = Box<Result<HubMessage, Status>>;
type Outbox = mpsc::Sender<Outgoing>;

pub async fn serve(
    hub: Arc<Hub>,
    listener: TcpListener,
    tls: rustls::ServerConfig,
) -> Result<(), tonic::transport::Error> {
    let acceptor = TlsAcceptor::from(Arc::new(tls));
    let (handshaken, secured) = mpsc::channel(1);
    let shake_hands = move |connection| {
        let (handshake, handshaken) = (acceptor.accept(connection), handshaken.clone());
        async move {
            match handshake.await {
                Ok(connection) => _ = handshaken.send(connection).await,
                Err(error) => tracing::debug!(%error, "TLS handshake failed"),
            }
        }
    };
    let strangers = Strangers::new(MOST_STRANGERS, hub.metrics.refusals("stranger"));
    let _accepting = AbortOnDropHandle::new(tokio::spawn(strangers.run(listener, shake_hands)));
    let secured = ReceiverStream::new(secured).map(Ok::<_, std::io::Error>);
    let gateway = Arc::new(Gateway { hub, joins: Arc::default(), door: Door::default() });
    let service = gateway_server::GatewayServer::from_arc(gateway.clone());
    let server = tonic::transport::Server::builder()
        .http2_keepalive_interval(Some(KEEPALIVE))
        .http2_keepalive_timeout(Some(KEEPALIVE))
        .max_concurrent_streams(4)
        .serve_with_incoming(service.max_decoding_message_size(fairlead_proto::LARGEST_AGENT_MESSAGE), secured);
    tokio::select! { failed = server => failed, () = gateway.door.run(&gateway.hub.kube) => Ok(()) }
}

struct Gateway {
    hub: Arc<Hub>,
    joins: Arc<Joins>,
    door: Door,
}

#[tonic::async_trait]
impl gateway_server::Gateway for Gateway {
    type LinkStream = stream::BoxStream<'static, Result<HubMessage, Status>>;

    async fn join(&self, request: Request<JoinRequest>) -> Result<Response<JoinResponse>, Status> {
        let (key, peer) = (proven_key(&request)?, peer(&request)?);
        let JoinRequest { token, cluster } = request.into_inner();
        let (token, name): (Token, _) = (token.parse().map_err(invalid)?, cluster.parse().map_err(invalid)?);
        // A token's allowance bounds how many of these there are.
        let _known = self.door.knows(&token).then(|| peer.known_call());
        if !self.door.lets_join(&token, self.hub.config().joins_per_second).await {
            self.hub.metrics.refused("join_rate");
            return Err(Status::resource_exhausted("too many attempts to join: the agent will try again"));
        }
        let (hub, joins, asked) = (self.hub.clone(), self.joins.clone(), (token.clone(), Clone::clone(&name)));
        // In a task of its own, which goes on if the caller hangs up.
        let joining = tokio::spawn(async move { joins.join(&hub, &asked.0, &asked.1, &key).await });
        let joined = joining.await.map_err(|_| Status::unavailable("the hub is stopping"))?;
        self.hub.metrics.joined(joined.is_ok());
        joined.map(|id| Response::new(JoinResponse { id })).map_err(|error| {
            tracing::warn!(workspace = %token.workspace, cluster = %name, from = %peer.address, %error, "join failed");
            match error {
                JoinError::Refused(_) => Status::permission_denied(error.to_string()),
                JoinError::Leaving | JoinError::Api(_) => Status::unavailable(error.to_string()),
            }
        })
    }

    async fn link(&self, request: Request<Streaming<AgentMessage>>) -> Result<Response<Self::LinkStream>, Status> {
        let (key, peer) = (proven_key(&request)?, peer(&request)?);
        let mut inbox = request.into_inner();
        let first = timeout(GREETING_DEADLINE, inbox.message()).await.map_err(|_| invalid("no hello in time"))??;
        let Some(Body::Hello(hello)) = first.and_then(|message| message.body) else {
            return Err(invalid("a stream starts with a hello"));
        };
        let (outbox, stream) = mpsc::channel(OUTBOX);
        let session = self.admit(&hello, key, peer.address, &outbox).await?;
        tokio::spawn(converse(self.hub.clone(), session, hello, inbox, outbox, peer.known_call()));
        Ok(Response::new(ReceiverStream::new(stream).map(|outgoing| *outgoing).boxed()))
    }

    async fn check(&self, request: Request<Hello>) -> Result<Response<Greeting>, Status> {
        self.recognise(request.get_ref(), &proven_key(&request)?).await?;
        Ok(Response::new(Greeting::ours()))
    }

    async fn relay(&self, request: Request<RelayedRead>) -> Result<Response<Answer>, Status> {
        if Digest::of(&proven_key(&request)?) != self.hub.authority.keys().await.pin {
            return Err(Status::permission_denied("only a hub may ask that"));
        }
        peer(&request)?.trust_for_good();
        let RelayedRead { workspace, cluster, read, rival } = request.into_inner();
        let (cluster, has_rival) = (cluster_key(&workspace, &cluster)?, rival.is_some());
        let session = self.hub.sessions.get(&cluster).ok_or_else(|| Status::unavailable(reads::SILENT))?;
        let outcome =
            session.ask(read.unwrap_or_default(), rival).await.ok_or_else(|| Status::unavailable(reads::SILENT))?;
        if has_rival {
            self.hub.index.cluster_queue.add(cluster);
        }
        Ok(Response::new(Answer { outcome, ..Answer::default() }))
    }
}

impl Gateway {
    /// The Cluster whose identity the caller has.
    async fn recognise(&self, hello: &Hello, key: &[u8]) -> Result<(ClusterKey, Arc<Cluster>), Status> {
        let hub = &*self.hub;
        hello.greeting.clone().unwrap_or_default().check().map_err(Status::failed_precondition)?;
        if !hub.replicas.is_in_touch() {
            return Err(Status::unavailable(session::CUT_OFF));
        }
        let name = cluster_key(&hello.workspace, &hello.cluster)?;
        let known = || hub.index.fleet().cluster(&name).filter(|cluster| cluster.has_identity(&hello.id, key));
        // It may have joined through another replica a moment ago.
        if known().is_none() && self.door.lets_stranger(hub.config().joins_per_second).await {
            let stored = hub.kube.get::<Cluster>(&name.workspace, &name.name).await;
            stored.map_err(|error| Status::unavailable(error.to_string()))?.into_iter().for_each(|it| hub.learn(it));
        }
        let cluster = known().ok_or_else(|| {
            hub.metrics.refused("unknown");
            Status::unauthenticated(session::UNKNOWN)
        })?;
        Ok((name, cluster))
    }

    async fn admit(
        &self,
        hello: &Hello,
        key: Vec<u8>,
        from: SocketAddr,
        outbox: &Outbox,
    ) -> Result<Arc<Session>, Status> {
        let (hub, (name, cluster)) = (&*self.hub, self.recognise(hello, &key).await?);
        if !hub.sessions.lets_open(&name).await {
            hub.metrics.refused("link_rate");
            return Err(Status::resource_exhausted("this cluster connects too often: the agent will try again"));
        }
        // Its turn may have taken a while, in which another stream may have been recorded.
        let cluster = hub.index.fleet().cluster(&name).unwrap_or(cluster);
        // An earlier stream may be dead without anyone knowing yet, so its agent is asked.
        let earlier = hub.sessions.get(&name).map(|it| it.connection.clone()).or(cluster.connection().cloned());
        let line = earlier.filter(|it| it.agent != hello.instance).and_then(|_| Line::to(hub, &name, &cluster));
        let rival = from.ip().to_canonical().to_string();
        if let Some(line) = line
            && line.is_alive(rival).await
        {
            tracing::warn!(cluster = %name, %from, "refused a second agent with one identity");
            hub.metrics.refused("duplicate");
            hub.index.cluster_queue.add(name);
            return Err(Status::already_exists(session::DUPLICATE));
        }
        let session =
            Arc::new(Session::new(name.clone(), hello, key, (&hub.replicas.own, cluster.connection()), outbox));
        // Under the index's lock, so that the Cluster cannot be deleted between the check and the entry.
        let fleet = hub.index.fleet();
        if !session.belongs_to(fleet.cluster(&name).as_deref()) {
            return Err(Status::unauthenticated(session::UNKNOWN));
        }
        hub.sessions.enter(session.clone());
        Ok(session)
    }
}

fn cluster_key(workspace: &str, name: &str) -> Result<ClusterKey, Status> {
    Ok(ClusterKey { workspace: workspace.parse().map_err(invalid)?, name: name.parse().map_err(invalid)? })
}

async fn converse(
    hub: Arc<Hub>,
    session: Arc<Session>,
    hello: Hello,
    inbox: Streaming<AgentMessage>,
    outbox: Outbox,
    _known: KnownCall,
) {
    tracing::info!(cluster = %session.cluster, "agent connected");
    hub.metrics.agents.inc();
    hub.index.cluster_queue.add(session.cluster.clone());
    let end = tokio::select! {
        biased;
        why = session.ended() => Status::aborted(why),
        end = reports::receive(&hub, &session, inbox) => end,
        () = orders::send(&hub, &session, hello, &outbox) => Status::cancelled("the agent stopped reading"),
    };
    session.end("the stream has ended");
    hub.sessions.leave(&session);
    hub.metrics.agents.dec();
    hub.index.cluster_queue.add(session.cluster.clone());
    tracing::info!(cluster = %session.cluster, why = end.message(), "agent disconnected");
    let _ = outbox.try_send(Box::new(Err(end)));
}

fn peer<T>(request: &Request<T>) -> Result<Peer, Status> {
    let connection = request.extensions().get::<TlsConnectInfo<Peer>>();
    connection.map(|it| it.get_ref().clone()).ok_or_else(|| Status::internal("the call came over no connection"))
}

fn proven_key<T>(request: &Request<T>) -> Result<Vec<u8>, Status> {
    let chain = request.extensions().get::<TlsConnectInfo<Peer>>().and_then(TlsConnectInfo::peer_certs);
    let key = chain.and_then(|chain| Some(trust::public_key(chain.first()?)?.to_vec()));
    key.ok_or_else(|| Status::unauthenticated("a client certificate is required"))
}

fn invalid(error: impl ToString) -> Status {
    Status::invalid_argument(error.to_string())
}
