//! A connection to the hub: TLS 1.3, the hub known by its CA's pin and the caller by its own key.

use std::{sync::Arc, time::Duration};

use fairlead_proto::{KEEPALIVE, LARGEST_ANSWER, gateway_client::GatewayClient};
use http::Uri;
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, proxy::Tunnel},
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use rcgen::{CertificateParams, KeyPair};
use rustls::{
    ClientConfig, RootCertStore,
    client::{
        danger::{ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint};
use tower::{BoxError, ServiceExt};

use crate::{address::Address, content::Digest, text::causes, trust};

/// In every replica's certificate, since the addresses that replicas have among themselves change.
pub const REPLICA_NAME: &str = "replica.fairlead.invalid";
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// Longer than a Read may take.
const CALL_DEADLINE: Duration = Duration::from_secs(50);

pub type Client = GatewayClient<Channel>;

#[derive(Debug, thiserror::Error)]
#[error("cannot reach {0}: {1}")]
pub struct DialError(Address, String);

/// As an agent does: by an advertised address, and through `HTTPS_PROXY` unless `NO_PROXY` names it.
pub async fn dial(hub: &Address, pin: Digest, key: &KeyPair) -> Result<Client, DialError> {
    let connected = connect(hub, hub.host(), Matcher::from_env(), pin, key).await;
    connected.map_err(|error| DialError(hub.clone(), causes(&*error)))
}

/// As one replica dials another.
pub async fn dial_replica(replica: &Address, pin: Digest, key: &KeyPair) -> Result<Client, DialError> {
    let connected = connect(replica, REPLICA_NAME, Matcher::builder().build_lossy(), pin, key).await;
    connected.map_err(|error| DialError(replica.clone(), causes(&*error)))
}

async fn connect(hub: &Address, name: &str, proxies: Matcher, pin: Digest, key: &KeyPair) -> Result<Client, BoxError> {
    // The certificate only carries the key. The hub reads nothing else of it, so it never needs renewing.
    let certificate = CertificateParams::default().self_signed(key)?;
    let mut config = ClientConfig::builder_with_provider(trust::provider())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Pinned(pin)))
        .with_client_auth_cert(vec![certificate.into()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
    config.alpn_protocols = vec![b"h2".into()];

    let (connector, name) = (TlsConnector::from(Arc::new(config)), ServerName::try_from(name.to_owned())?);
    let origin: Uri = format!("https://{hub}").parse()?;
    let (proxy, target) = (proxies.intercept(&origin), origin.clone());
    let connect = tower::service_fn(move |_| {
        let (connector, name, proxy, target) = (connector.clone(), name.clone(), proxy.clone(), target.clone());
        async move { Ok::<_, BoxError>(TokioIo::new(connector.connect(name, open(target, proxy).await?).await?)) }
    });
    // With https here the library would add a TLS layer of its own, which cannot pin.
    let endpoint = Endpoint::from_shared(format!("http://{hub}"))?
        .origin(origin)
        .connect_timeout(CONNECT_DEADLINE)
        .timeout(CALL_DEADLINE)
        .http2_keep_alive_interval(KEEPALIVE)
        .keep_alive_timeout(KEEPALIVE)
        .keep_alive_while_idle(true);
    Ok(GatewayClient::new(endpoint.connect_with_connector(connect).await?)
        .max_decoding_message_size(2 * LARGEST_ANSWER))
}

async fn open(target: Uri, proxy: Option<Intercept>) -> Result<TcpStream, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let Some(proxy) = proxy else { return Ok(tcp.oneshot(target).await?.into_inner()) };
    if proxy.uri().scheme_str() != Some("http") {
        return Err("HTTPS_PROXY must be an http:// URL: the link is encrypted inside its tunnel".into());
    }
    let tunnel = proxy.basic_auth().cloned().into_iter().fold(Tunnel::new(proxy.uri().clone(), tcp), Tunnel::with_auth);
    let opened = tunnel.oneshot(target).await;
    Ok(opened.map_err(|error| format!("the proxy {}: {}", proxy.uri(), causes(&error)))?.into_inner())
}

/// Verifies a server as usual, with the certificate in its chain that has the pinned key as the only root.
#[derive(Debug)]
struct Pinned(Digest);

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let authority = chain.iter().find(|certificate| trust::public_key(certificate).map(Digest::of) == Some(self.0));
        let other_hub =
            || rustls::Error::General("this is not the hub that the token was made for: its CA differs".into());
        let mut roots = RootCertStore::empty();
        roots.add(authority.ok_or_else(other_hub)?.clone())?;
        let (leaf, algorithms) =
            (ParsedCertificate::try_from(leaf)?, trust::provider().signature_verification_algorithms);
        verify_server_cert_signed_by_trust_anchor(&leaf, &roots, &[], now, algorithms.all)?;
        verify_server_name(&leaf, name)?;
        Ok(ServerCertVerified::assertion())
    }

    crate::verify_signatures!();
}
