//! The hub's own CA, and the TLS configuration that it backs.
//!
//! The first replica to start makes the CA and stores it in a Secret. Each replica signs its own serving certificate,
//! keeps it in memory only, and replaces it long before it expires.

use std::sync::Arc;

use fairlead_shared::{
    content::Digest,
    kube::{ApiError, Kube, labelled},
    trust,
};
use jiff::{SignedDuration, Timestamp, tz::Offset};
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};
use parking_lot::Mutex;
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

const SECRET: &str = "fairlead-ca";
const DAY: SignedDuration = SignedDuration::from_hours(24);
/// Agents pin the CA's key and ignore its certificate's dates, which matter only to other TLS clients.
const CA_DAYS: i32 = 3650;
const SERVING_DAYS: i32 = 30;
const RENEW_AFTER_DAYS: i32 = 10;

#[derive(Debug, thiserror::Error)]
pub enum AuthorityError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("Secret {SECRET} does not hold a CA in tls.crt and tls.key: restore it, since every agent trusts its key")]
    Unreadable,
    #[error("cannot make a certificate")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS")]
    Tls(#[from] rustls::Error),
}

#[derive(Debug)]
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: CertificateDer<'static>,
}

impl Authority {
    /// Loads the CA, making it if there is none, and publishes its pin for `hubctl token create`.
    pub async fn load(kube: &Kube, namespace: &str) -> Result<Self, AuthorityError> {
        kube.ensure_own_namespace(namespace).await?;
        let secret = kube.get_or_create(&generate(namespace)?).await?;
        let authority = Self::read(&secret).ok_or(AuthorityError::Unreadable)?;
        let pin = Digest::of(&authority.issuer.key().subject_public_key_info());
        let published = ConfigMap {
            metadata: labelled(namespace, trust::PUBLISHED_CA, []),
            data: Some([(trust::PUBLISHED_PIN_KEY.into(), pin.to_string())].into()),
            ..Default::default()
        };
        if kube.get_or_create(&published).await?.data != published.data {
            kube.replace(&published).await?;
        }
        Ok(authority)
    }

    fn read(secret: &Secret) -> Option<Self> {
        let data = secret.data.as_ref()?;
        let certificate = CertificateDer::from_pem_slice(&data.get("tls.crt")?.0).ok()?;
        let key = KeyPair::from_pem(str::from_utf8(&data.get("tls.key")?.0).ok()?).ok()?;
        Some(Self { issuer: Issuer::from_ca_cert_der(&certificate, key).ok()?, certificate })
    }

    pub fn server_config(self, hosts: Vec<String>) -> Result<ServerConfig, AuthorityError> {
        let now = Timestamp::now();
        let current = Mutex::new((self.issue(&hosts, now)?, now));
        let mut config = ServerConfig::builder_with_provider(trust::provider())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(Arc::new(AnyProvenKey))
            .with_cert_resolver(Arc::new(Serving { authority: self, hosts, current }));
        config.alpn_protocols = vec![b"h2".into()];
        config.send_tls13_tickets = 0;
        Ok(config)
    }

    fn issue(&self, hosts: &[String], now: Timestamp) -> Result<Arc<CertifiedKey>, AuthorityError> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let mut params = params("Fairlead hub", hosts, now, SERVING_DAYS)?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // The agent holds only the CA's pin, so the chain carries its certificate.
        let chain = vec![params.signed_by(&key, &self.issuer)?.into(), self.certificate.clone()];
        Ok(Arc::new(CertifiedKey::from_der(chain, key.into(), &trust::provider())?))
    }
}

fn generate(namespace: &str) -> Result<Secret, rcgen::Error> {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let mut params = params("Fairlead CA", &[], Timestamp::now(), CA_DAYS)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let data = [("tls.crt", params.self_signed(&key)?.pem()), ("tls.key", key.serialize_pem())];
    Ok(Secret {
        metadata: labelled(namespace, SECRET, []),
        type_: Some("kubernetes.io/tls".into()),
        data: Some(data.map(|(name, pem)| (name.into(), ByteString(pem.into()))).into()),
        ..Default::default()
    })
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

#[derive(Debug)]
struct Serving {
    authority: Authority,
    hosts: Vec<String>,
    current: Mutex<(Arc<CertifiedKey>, Timestamp)>,
}

impl Serving {
    fn at(&self, now: Timestamp) -> Arc<CertifiedKey> {
        let mut current = self.current.lock();
        if now.duration_since(current.1).abs() > DAY * RENEW_AFTER_DAYS {
            match self.authority.issue(&self.hosts, now) {
                Ok(renewed) => *current = (renewed, now),
                Err(error) => tracing::error!(%error, "cannot renew the serving certificate"),
            }
        }
        current.0.clone()
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.at(Timestamp::now()))
    }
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
        let (authority, start) = (Authority::read(&generate("hub").unwrap()).unwrap(), Timestamp::now());
        let mut roots = RootCertStore::empty();
        roots.add(authority.certificate.clone()).unwrap();
        let hosts = vec!["hub.example.com".to_owned()];
        let serving =
            Serving { current: Mutex::new((authority.issue(&hosts, start).unwrap(), start)), authority, hosts };
        for (day, skew) in [0, 9, 31, 400, 2 * CA_DAYS].into_iter().flat_map(|day| [(day, -12), (day, 12)]) {
            let now = start + DAY * day;
            let served = serving.at(now);
            let clock = UnixTime::since_unix_epoch(Duration::from_secs((now.as_second() + skew * 3600) as u64));
            let algorithms = trust::provider().signature_verification_algorithms.all;
            let leaf = ParsedCertificate::try_from(&served.cert[0]).unwrap();
            verify_server_cert_signed_by_trust_anchor(&leaf, &roots, &[], clock, algorithms).unwrap();
        }
    }
}
