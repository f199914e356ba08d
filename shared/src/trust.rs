//! What both ends of the link need in order to recognise a key.

use std::sync::Arc;

use rustls::{crypto::CryptoProvider, pki_types::CertificateDer};
use x509_parser::{certificate::X509Certificate, prelude::FromDer};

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
