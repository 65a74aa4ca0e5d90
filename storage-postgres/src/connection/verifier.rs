//! Verifying the server's certificate against the given roots and no others.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

pub(super) type Certificates = Vec<CertificateDer<'static>>;

#[derive(Debug)]
pub(super) struct RootVerifier {
    roots: Certificates,
    root_store: RootCertStore,
    checks_host_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl RootVerifier {
    /// Returns `None` if none of `roots` is usable.
    pub(super) fn new(roots: Certificates, checks_host_name: bool, provider: &CryptoProvider) -> Option<Self> {
        let mut root_store = RootCertStore::empty();
        let (usable_count, _) = root_store.add_parsable_certificates(roots.iter().cloned());
        let algorithms = provider.signature_verification_algorithms;
        (usable_count > 0).then_some(Self { roots, root_store, checks_host_name, algorithms })
    }
}

impl ServerCertVerifier for RootVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let certificate = ParsedCertificate::try_from(end_entity)?;
        let Self { root_store, algorithms, .. } = self;
        match verify_server_cert_signed_by_trust_anchor(&certificate, root_store, intermediates, now, algorithms.all) {
            // `openssl req -x509` marks a self-signed certificate as a CA. libpq accepts one that is itself a root, but
            // webpki rejects it with `Other`. The validity period is checked before that, and has its own errors.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if self.roots.contains(end_entity) => {}
            result => result?,
        }
        if self.checks_host_name {
            verify_server_name(&certificate, server_name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
