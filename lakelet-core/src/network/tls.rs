//! Whom a catalog's client trusts, and the certificate that it shows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore,
    SignatureScheme,
};

use crate::config::CatalogOptions;
use crate::{Context, Error, ErrorKind, Result};

/// The options `tls_ca`, `tls_cert` and `tls_key`, which name PEM files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tls {
    /// Trusted beside the system's authorities.
    pub authorities: Option<PathBuf>,
    certificate_and_key: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    /// It reads no file yet.
    pub fn of(options: &CatalogOptions) -> Result<Self> {
        let [authorities, certificate, key] =
            ["tls_ca", "tls_cert", "tls_key"].map(|key| options.given(key).map(PathBuf::from));
        if certificate.is_some() != key.is_some() {
            return Err(Error::config("`tls_cert` and `tls_key` go together"));
        }
        Ok(Self {
            authorities,
            certificate_and_key: certificate.zip(key),
        })
    }

    /// Reads the files, and the system's authorities.
    pub fn load(&self) -> Result<ClientConfig> {
        let named = self.authorities.as_deref().map(certificates_in).transpose();
        let named = named.context(|| "bad option `tls_ca`")?.unwrap_or_default();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots.add_parsable_certificates(named.clone());
        #[allow(deprecated, reason = "the clients of stores use `ring` too")]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let usual =
            WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(&crypto)).build();
        let usual = usual.map_err(|_| {
            Error::config("this machine trusts no authority").with_help(HOW_TO_TRUST)
        })?;

        let builder =
            ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions();
        let builder = builder.map_err(Error::internal)?.dangerous();
        let builder = builder.with_custom_certificate_verifier(Arc::new(Trust { usual, named }));
        let Some((certificate, key)) = &self.certificate_and_key else {
            return Ok(builder.with_no_client_auth());
        };
        let chain = certificates_in(certificate).context(|| "bad option `tls_cert`")?;
        let key = PrivateKeyDer::from_pem_file(key).map_err(Error::config);
        let config = key.and_then(|key| {
            builder
                .with_client_auth_cert(chain, key)
                .map_err(Error::config)
        });
        config.context(|| "bad option `tls_key`")
    }

    /// The cause and its remedy, if a failure is one of TLS.
    pub fn diagnose(error: &(dyn std::error::Error + 'static)) -> Option<Error> {
        use AlertDescription::{BadCertificate, CertificateRequired, HandshakeFailure, UnknownCA};
        use CertificateError::*;

        let Some(failure) = error.downcast_ref::<rustls::Error>() else {
            // An `io::Error` passes over what it wraps when it is asked for its source.
            let wrapped = error
                .downcast_ref::<std::io::Error>()
                .and_then(|error| error.get_ref());
            return Self::diagnose(wrapped.map(|inner| inner as _).or(error.source())?);
        };
        let (problem, help) = match failure {
            rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => (
                "its certificate is for another host",
                "address it by a name that the certificate has",
            ),
            rustls::Error::InvalidCertificate(
                Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
            ) => (
                "its certificate is not valid now",
                "check this machine's clock, or have the certificate renewed",
            ),
            rustls::Error::InvalidCertificate(_) => {
                ("its certificate is not trusted", HOW_TO_TRUST)
            }
            rustls::Error::AlertReceived(
                BadCertificate | CertificateRequired | HandshakeFailure | UnknownCA,
            ) => (
                "it refused the TLS handshake",
                "if it wants a client's certificate, set `tls_cert` and `tls_key`",
            ),
            _ => (
                "it does not speak TLS",
                "check the port, and whether it uses TLS",
            ),
        };
        Some(
            Error::new(ErrorKind::Denied, failure)
                .context(problem)
                .with_help(help),
        )
    }
}

const HOW_TO_TRUST: &str =
    "set the catalog's `tls_ca` to a PEM file with the certificate, or with that of its authority";

fn certificates_in(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let cannot_read = || format!("cannot read {}", file.display());
    let found =
        CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.map_err(Error::config).context(cannot_read)?;
    if found.is_empty() {
        return Err(Error::config("it has no certificate in PEM")
            .context(cannot_read())
            .with_help("`keytool -list -rfc -keystore FILE` prints those of a Java store so"));
    }
    Ok(found)
}

/// Also takes the very certificate that the user has named. One that signs itself often breaks the usual rules.
#[derive(Debug)]
struct Trust {
    usual: Arc<WebPkiServerVerifier>,
    named: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.named.contains(own) {
            return Ok(ServerCertVerified::assertion());
        }
        self.usual.verify_server_cert(own, chain, host, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual
            .verify_tls12_signature(message, signer, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual
            .verify_tls13_signature(message, signer, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
