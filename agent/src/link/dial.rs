//! A connection to the hub: TLS 1.3, the hub known by its CA's pin and the agent by its own key.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use fairlead_proto::{KEEPALIVE, gateway_client::GatewayClient};
use fairlead_shared::{
    content::Digest,
    trust::{self, Address},
};
use hyper_util::rt::TokioIo;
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

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);

pub async fn dial(hub: &Address, pin: Digest, key: &KeyPair) -> anyhow::Result<GatewayClient<Channel>> {
    // The certificate only carries the key. The hub reads nothing else of it, so it never needs renewing.
    let certificate = CertificateParams::default().self_signed(key)?;
    let mut config = ClientConfig::builder_with_provider(trust::provider())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Pinned(pin)))
        .with_client_auth_cert(vec![certificate.into()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
    config.alpn_protocols = vec![b"h2".into()];

    let (connector, name) = (TlsConnector::from(Arc::new(config)), ServerName::try_from(hub.host().to_owned())?);
    let address = (hub.host().to_owned(), hub.port());
    let connect = tower::service_fn(move |_| {
        let (connector, name, address) = (connector.clone(), name.clone(), address.clone());
        async move {
            let connection = TcpStream::connect(address).await?;
            connection.set_nodelay(true)?;
            connector.connect(name, connection).await.map(TokioIo::new)
        }
    });
    // With https here the library would add a TLS layer of its own, which cannot pin.
    let endpoint = Endpoint::from_shared(format!("http://{hub}"))?
        .origin(format!("https://{hub}").parse()?)
        .connect_timeout(CONNECT_DEADLINE)
        .timeout(CONNECT_DEADLINE * 3)
        .http2_keep_alive_interval(KEEPALIVE)
        .keep_alive_timeout(KEEPALIVE)
        .keep_alive_while_idle(true);
    let channel = endpoint.connect_with_connector(connect).await.with_context(|| format!("cannot reach {hub}"))?;
    Ok(GatewayClient::new(channel))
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

    fairlead_shared::verify_signatures!();
}
