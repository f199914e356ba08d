//! What both ends of the link need in order to recognise a key.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use rustls::{crypto::CryptoProvider, pki_types::CertificateDer};
use serde::{Deserialize, Serialize};
use serde_json::json;
use x509_parser::{certificate::X509Certificate, prelude::FromDer};

use crate::{content::Digest, kube::labelled};

/// What a hub tells those who join clusters to it, in a ConfigMap, so that they need no access to its key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Published {
    pub pin: Digest,
    /// The first that it advertises.
    pub address: String,
    pub version: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_image: Option<String>,
}

impl Published {
    pub const NAME: &str = "fairlead-hub";

    pub fn read(map: &ConfigMap) -> Option<Self> {
        serde_json::from_value(json!(map.data)).ok()
    }

    pub fn to_config_map(&self, namespace: &str) -> ConfigMap {
        let data = serde_json::from_value(json!(self)).ok();
        ConfigMap { metadata: labelled(namespace, Self::NAME, []), data, ..Default::default() }
    }
}

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

/// A certificate's SubjectPublicKeyInfo, in DER. A pin is the digest of this, so it outlives any one certificate.
pub fn public_key<'a>(certificate: &'a CertificateDer<'_>) -> Option<&'a [u8]> {
    X509Certificate::from_der(certificate).ok().map(|(_, parsed)| parsed.tbs_certificate.subject_pki.raw)
}

/// When a certificate begins and ends, in seconds since 1970.
pub fn validity(certificate: &CertificateDer<'_>) -> Option<(i64, i64)> {
    let validity = X509Certificate::from_der(certificate).ok()?.1.tbs_certificate.validity;
    Some((validity.not_before.timestamp(), validity.not_after.timestamp()))
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// Sixteen hexadecimal digits that nothing else has.
pub fn unique() -> String {
    hex::encode(random::<8>())
}

/// The methods that both of our certificate verifiers share: the peer must prove that it holds its certificate's key.
#[macro_export]
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &rustls::pki_types::CertificateDer<'_>,
            _: &rustls::DigitallySignedStruct,
        ) -> Result<rustls::client::danger::HandshakeSignatureValid, rustls::Error> {
            Err(rustls::PeerIncompatible::Tls12NotOfferedOrEnabled.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &rustls::pki_types::CertificateDer<'_>,
            signature: &rustls::DigitallySignedStruct,
        ) -> Result<rustls::client::danger::HandshakeSignatureValid, rustls::Error> {
            let algorithms = $crate::trust::provider().signature_verification_algorithms;
            rustls::crypto::verify_tls13_signature(message, certificate, signature, &algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
            $crate::trust::provider().signature_verification_algorithms.supported_schemes()
        }
    };
}

/// `HOST:PORT`: where agents dial a hub.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    host: String,
    port: u16,
}

impl Address {
    /// A name or an IP address, without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }
}

impl std::str::FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.rsplit_once(':').and_then(|(host, port)| {
            let host = host.trim_matches(['[', ']']);
            rustls::pki_types::ServerName::try_from(host).ok()?;
            Some(Self { host: host.into(), port: port.parse().ok()? })
        });
        parsed.ok_or("give a host and a port with no scheme, such as hub.example.com:8443")
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self { host, port } => write!(f, "{host}:{port}"),
        }
    }
}
