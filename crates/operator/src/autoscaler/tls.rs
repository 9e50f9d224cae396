//! Mutual TLS, from files that may be replaced at any time.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

use crate::{lock, note};

/// Three PEM files.
#[derive(Debug, Clone)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// A client must show a certificate from one of these authorities.
    pub client_authority: PathBuf,
}

/// What was read from the files, or why they could not be.
type Contents = Result<[Vec<u8>; 3], String>;

/// The last good configuration.
pub struct Tls {
    files: TlsFiles,
    current: Mutex<(Contents, Option<Arc<ServerConfig>>)>,
}

impl Tls {
    /// Reads the files. The error says which is wrong, and holds nothing from them.
    pub fn load(files: TlsFiles) -> Result<Tls, String> {
        let contents = files.read();
        let config = files.configure(&contents)?;
        Ok(Tls {
            files,
            current: Mutex::new((contents, Some(config))),
        })
    }

    /// For files that may not exist yet. Until they do, nobody can connect.
    pub fn awaiting(files: TlsFiles) -> Tls {
        Tls {
            files,
            current: Mutex::new((Err(String::new()), None)),
        }
    }

    /// For a new connection. Those are rare, so the files are read for each.
    pub(super) fn config(&self) -> Option<Arc<ServerConfig>> {
        let contents = self.files.read();
        let mut current = lock(&self.current);
        if contents != current.0 {
            match self.files.configure(&contents) {
                Ok(config) => {
                    note("New certificates are in use");
                    current.1 = Some(config);
                }
                Err(why) if current.1.is_none() => {
                    note(format!("No autoscaler can connect yet: {why}"))
                }
                Err(why) => note(format!("The earlier certificates stay in use: {why}")),
            }
            current.0 = contents;
        }
        current.1.clone()
    }
}

impl TlsFiles {
    fn read(&self) -> Contents {
        let read = |path: &Path| {
            let bytes = std::fs::read(path)
                .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            let text = remuda_objects::text::decode(&bytes)
                .map_err(|_| format!("{} is not text; it must be PEM", path.display()))?;
            Ok::<_, String>(text.as_bytes().to_vec())
        };
        Ok([
            read(&self.certificate)?,
            read(&self.key)?,
            read(&self.client_authority)?,
        ])
    }

    fn configure(&self, contents: &Contents) -> Result<Arc<ServerConfig>, String> {
        let [chain, key, authorities] = contents.as_ref().map_err(String::clone)?;
        let chain = certificates(&self.certificate, chain)?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| {
            format!(
                "{} holds no private key; it must be PEM, with no password",
                self.key.display()
            )
        })?;
        let unusable =
            |error: &dyn std::fmt::Display| format!("{}: {error}", self.client_authority.display());
        let mut roots = RootCertStore::empty();
        for authority in certificates(&self.client_authority, authorities)? {
            roots.add(authority).map_err(|error| unusable(&error))?;
        }

        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier =
            WebPkiClientVerifier::builder_with_provider(Arc::new(roots), Arc::clone(&provider));
        let verifier = verifier.build().map_err(|error| unusable(&error))?;
        let mut config = (ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions())
        .and_then(|builder| {
            builder
                .with_client_cert_verifier(verifier)
                .with_single_cert(chain, key)
        })
        .map_err(|error| {
            format!(
                "{} is not the key of {} ({error})",
                self.key.display(),
                self.certificate.display()
            )
        })?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Arc::new(config))
    }
}

fn certificates(path: &Path, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|found| !found.is_empty());
    found.ok_or_else(|| format!("{} holds no certificate; it must be PEM", path.display()))
}
