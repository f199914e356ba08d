//! The hub's own CA, and the TLS configuration that it backs.
//!
//! The first replica to start makes the CA and stores it in a Secret. Each replica signs its own serving certificate,
//! keeps it in memory only, and replaces it long before it expires. The CA's own certificate is renewed with the same
//! key, so no pin ever changes.

use std::sync::Arc;

use fairlead_shared::{
    content::Digest,
    kube::{ApiError, Kube, labelled},
    published::Published,
    retry::patiently,
    trust,
};
use jiff::{SignedDuration, Timestamp, tz::Offset};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData,
};
use rustls::{
    DistinguishedName, ServerConfig,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{
        ClientHello, ResolvesServerCert,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
};
use tokio::sync::{Notify, watch};

const SECRET: &str = "fairlead-ca";
const DAY: SignedDuration = SignedDuration::from_hours(24);
const CA_DAYS: i32 = 3650;
const SERVING_DAYS: i32 = 30;
const RENEW_AFTER_DAYS: i32 = 10;

#[derive(Debug, thiserror::Error)]
pub enum AuthorityError {
    #[error("Secret {SECRET} does not hold a CA in tls.crt and tls.key: restore it, since every agent trusts its key")]
    Unreadable,
    #[error("cannot make a certificate")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS")]
    Tls(#[from] rustls::Error),
}

#[derive(Debug)]
pub struct Authority {
    hosts: Vec<String>,
    current: watch::Sender<Option<Arc<Keys>>>,
    renewed: Notify,
}

#[derive(Debug)]
pub struct Keys {
    pub key: Arc<KeyPair>,
    pub pin: Digest,
    /// The CA's, in PEM.
    certificate: String,
    serving: Arc<CertifiedKey>,
    issued: Timestamp,
}

impl Authority {
    pub fn new(hosts: Vec<String>) -> Self {
        Self { hosts, current: watch::Sender::default(), renewed: Notify::new() }
    }

    /// Waits until the CA has been loaded.
    pub async fn keys(&self) -> Arc<Keys> {
        let mut current = self.current.subscribe();
        current.wait_for(Option::is_some).await.ok().and_then(|keys| keys.clone()).expect("we hold the sender")
    }

    /// Keeps the Secret and this replica in step, and publishes the pin. Returns only if there is no CA to start with.
    pub async fn run(&self, kube: &Kube, namespace: &str, published: impl Fn(Digest) -> Published) -> AuthorityError {
        let (sender, mut stored) = watch::channel(None::<Secret>);
        let keep = async {
            patiently("create its namespace", async || kube.ensure_own_namespace(namespace).await).await;
            loop {
                let is_renewed = tokio::select! { _ = stored.changed() => false, () = self.renewed.notified() => true };
                let (secret, known) = (stored.borrow_and_update().clone(), self.current.borrow().clone());
                let keys = match (&secret, known.clone()) {
                    // A Secret that has been deleted is put back, since the next start would make another key.
                    (_, Some(known)) if is_renewed || secret.is_none() => Ok(known),
                    (Some(secret), _) => Keys::read(secret, &self.hosts).map(Arc::new),
                    (None, _) => Keys::generate(&self.hosts).map(Arc::new),
                };
                let keys = match keys {
                    Ok(keys) => keys,
                    Err(error) if known.is_none() => return error,
                    Err(error) => {
                        tracing::error!(%error, "the CA stays as it was");
                        continue;
                    }
                };
                if patiently("store the CA", async || keys.store(kube, namespace, secret.clone()).await).await {
                    let map = published(keys.pin).to_config_map(namespace);
                    patiently("publish the CA's pin", async || kube.put(&map).await).await;
                    self.current.send_replace(Some(keys));
                }
            }
        };
        tokio::select! { error = keep => error, () = kube.follow_one(namespace, SECRET, &sender) => unreachable!() }
    }

    pub fn server_config(self: Arc<Self>) -> Result<ServerConfig, AuthorityError> {
        let mut config = ServerConfig::builder_with_provider(trust::provider())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(Arc::new(AnyProvenKey))
            .with_cert_resolver(self);
        config.alpn_protocols = vec![b"h2".into()];
        config.send_tls13_tickets = 0;
        Ok(config)
    }

    /// By the wall clock at each handshake, which also holds after a machine has been suspended.
    fn serving_at(&self, now: Timestamp) -> Option<Arc<CertifiedKey>> {
        let keys = self.current.borrow().clone()?;
        if now.duration_since(keys.issued).abs() > DAY * RENEW_AFTER_DAYS {
            match Keys::issue(keys.key.clone(), Some(&keys.certificate), &self.hosts, now) {
                Ok(renewed) => _ = self.current.send_replace(Some(renewed.into())),
                Err(error) => tracing::error!(%error, "cannot renew the serving certificate"),
            }
            self.renewed.notify_one();
        }
        Some(self.current.borrow().as_ref()?.serving.clone())
    }
}

impl ResolvesServerCert for Authority {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.serving_at(Timestamp::now())
    }
}

impl Keys {
    fn generate(hosts: &[String]) -> Result<Self, AuthorityError> {
        Self::issue(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?.into(), None, hosts, Timestamp::now())
    }

    fn read(secret: &Secret, hosts: &[String]) -> Result<Self, AuthorityError> {
        let text = |key| str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok();
        let key = text("tls.key").and_then(|key| KeyPair::from_pem(key).ok()).ok_or(AuthorityError::Unreadable)?;
        Self::issue(key.into(), text("tls.crt"), hosts, Timestamp::now())
    }

    /// The CA's certificate stands until the last tenth of its life.
    fn issue(
        key: Arc<KeyPair>,
        earlier: Option<&str>,
        hosts: &[String],
        now: Timestamp,
    ) -> Result<Self, AuthorityError> {
        let (parse, public) =
            (|pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).ok(), key.subject_public_key_info());
        let stands = |certificate: CertificateDer| {
            let is_young = |(from, to)| now.as_second() < to - (to - from) / 10;
            trust::public_key(&certificate) == Some(&public) && trust::validity(&certificate).is_some_and(is_young)
        };
        let certificate = match earlier.filter(|pem| parse(pem).is_some_and(stands)) {
            Some(earlier) => earlier.to_owned(),
            None => {
                let mut params = params("Fairlead CA", &[], now, CA_DAYS)?;
                params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
                params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
                params.self_signed(&*key)?.pem()
            }
        };
        let authority = parse(&certificate).ok_or(AuthorityError::Unreadable)?;
        let own = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let mut params = params("Fairlead hub", hosts, now, SERVING_DAYS)?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // The agent holds only the CA's pin, so the chain carries its certificate.
        let chain = vec![params.signed_by(&own, &Issuer::from_ca_cert_der(&authority, &*key)?)?.into(), authority];
        let serving = Arc::new(CertifiedKey::from_der(chain, own.into(), &trust::provider())?);
        Ok(Self { pin: Digest::of(&public), key, certificate, serving, issued: now })
    }

    /// False if another replica has been quicker, whose Secret the watch will bring.
    async fn store(&self, kube: &Kube, namespace: &str, stored: Option<Secret>) -> Result<bool, ApiError> {
        let pem = |text: &str| ByteString(text.into());
        let written = match stored {
            Some(mut secret) => {
                let earlier = secret.data.get_or_insert_default().insert("tls.crt".into(), pem(&self.certificate));
                if earlier == Some(pem(&self.certificate)) { Ok(secret) } else { kube.replace(&secret).await }
            }
            None => {
                let data =
                    [("tls.crt".into(), pem(&self.certificate)), ("tls.key".into(), pem(&self.key.serialize_pem()))];
                let (metadata, type_) = (labelled(namespace, SECRET, []), Some("kubernetes.io/tls".into()));
                kube.create(&Secret { metadata, type_, data: Some(data.into()), ..Default::default() }).await
            }
        };
        written
            .map(|_| true)
            .or_else(|error| if error.is_conflict() || error.is_not_found() { Ok(false) } else { Err(error) })
    }
}

fn params(name: &str, hosts: &[String], now: Timestamp, days: i32) -> Result<CertificateParams, rcgen::Error> {
    let midnight = |time: Timestamp| {
        let date = Offset::UTC.to_datetime(time);
        rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8)
    };
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    // From yesterday, for an agent whose clock is behind.
    (params.not_before, params.not_after) = (midnight(now - DAY), midnight(now + DAY * days));
    Ok(params)
}

/// Requires a client certificate and proof of its key, and nothing of its signer or dates.
///
/// The key is the identity. The gateway compares it with the one in the Cluster, which is stricter than a signature:
/// it stops working the moment the Cluster is deleted, and does not expire while a cluster is switched off.
#[derive(Debug)]
struct AnyProvenKey;

impl ClientCertVerifier for AnyProvenKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fairlead_shared::verify_signatures!();
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustls::{RootCertStore, client::verify_server_cert_signed_by_trust_anchor, server::ParsedCertificate};
    use std::time::Duration;

    #[test]
    fn the_serving_certificate_is_valid_on_any_day_even_to_a_clock_that_is_hours_off() {
        let (authority, start) = (Authority::new(vec!["hub.example.com".into()]), Timestamp::now());
        let first = Keys::generate(&authority.hosts).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(first.serving.cert[1].clone()).unwrap();
        authority.current.send_replace(Some(first.into()));
        for (day, skew) in [0, 9, 31, 400, 2 * CA_DAYS].into_iter().flat_map(|day| [(day, -12), (day, 12)]) {
            let now = start + DAY * day;
            let served = authority.serving_at(now).unwrap();
            assert!(trust::validity(&served.cert[1]).unwrap().1 > (now + DAY * 300).as_second());
            let clock = UnixTime::since_unix_epoch(Duration::from_secs((now.as_second() + skew * 3600) as u64));
            let algorithms = trust::provider().signature_verification_algorithms.all;
            let leaf = ParsedCertificate::try_from(&served.cert[0]).unwrap();
            verify_server_cert_signed_by_trust_anchor(&leaf, &roots, &[], clock, algorithms).unwrap();
        }
    }
}
