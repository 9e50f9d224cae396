//! Why there is no connection, in words that never quote a credential.

use std::error::Error;

use kube::client::AuthError;
use kube::config::{KubeconfigError, LoadDataError};

use crate::failure::{RequestError, one_line, root_cause};

/// Why a cluster could not be opened: one sentence with the cause and the fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    /// The kubeconfig is missing, unreadable or incomplete, or lacks the context.
    #[error("{0}")]
    Config(String),
    /// No API server answered.
    #[error("{0}")]
    Unreachable(String),
    /// The server's certificate is not trusted.
    #[error("{0}")]
    Certificate(String),
    /// The server rejected the credentials, or the plugin that makes them failed.
    #[error("{0}")]
    Credentials(String),
}

impl OpenError {
    /// Whether the input is at fault (exit 2), rather than the attempt (exit 1).
    pub fn is_usage(&self) -> bool {
        matches!(self, OpenError::Config(_))
    }

    pub(crate) fn config(text: String) -> OpenError {
        OpenError::Config(one_line(&text))
    }

    /// The chosen context cannot be turned into settings.
    pub(crate) fn of_context(context: &str, error: &KubeconfigError) -> OpenError {
        let data = |what: &str, error: &LoadDataError| match error {
            LoadDataError::DecodeBase64(_) => format!("its {what} is not base64"),
            LoadDataError::ReadFile(error, path) => {
                format!(
                    "its {what} {} cannot be read ({})",
                    path.display(),
                    error.kind()
                )
            }
            LoadDataError::NoBase64DataOrFile => format!("its {what} is missing"),
        };
        let cause = match error {
            KubeconfigError::LoadClusterOfContext(name) => {
                format!("its cluster {name:?} is not defined")
            }
            KubeconfigError::MissingClusterUrl => "its cluster has no server".to_owned(),
            KubeconfigError::ParseClusterUrl(_) => "its server is not a URL".to_owned(),
            KubeconfigError::ParseProxyUrl(_) => {
                "its proxy-url, or HTTPS_PROXY, is not a URL".to_owned()
            }
            KubeconfigError::ParseNoProxy(_) => {
                "it has a proxy, and NO_PROXY is malformed".to_owned()
            }
            KubeconfigError::LoadCertificateAuthority(error) => {
                data("certificate authority", error)
            }
            KubeconfigError::LoadClientCertificate(error) => data("client certificate", error),
            KubeconfigError::LoadClientKey(error) => data("client key", error),
            KubeconfigError::ParseCertificates(_) => {
                "its certificate authority is not PEM".to_owned()
            }
            _ => "it is incomplete".to_owned(),
        };
        OpenError::unusable(context, &cause)
    }

    pub(crate) fn unusable(context: &str, cause: &str) -> OpenError {
        OpenError::config(format!(
            "cannot use context {context:?}: {cause}; correct the kubeconfig"
        ))
    }

    /// No client can be built from the settings. `plugin` is the exec plugin's command, if there is one.
    pub(crate) fn of_client(context: &str, plugin: Option<&str>, error: &kube::Error) -> OpenError {
        let cause = match (error, plugin) {
            (kube::Error::Auth(AuthError::ReadTokenFile(error, path)), _) => {
                format!(
                    "its token file {} cannot be read ({})",
                    path.display(),
                    error.kind()
                )
            }
            (kube::Error::Auth(error), Some(plugin)) => return OpenError::of_plugin(plugin, error),
            (kube::Error::Auth(_), None) => {
                "its user has neither a token nor an exec command that works".to_owned()
            }
            (kube::Error::InferKubeconfig(error), _) => {
                return OpenError::of_context(context, error);
            }
            (kube::Error::RustlsTls(_), _) => {
                "a certificate, key or TLS server name is not valid".to_owned()
            }
            (
                kube::Error::ProxyProtocolUnsupported { .. }
                | kube::Error::ProxyProtocolDisabled { .. },
                _,
            ) => "only HTTP and HTTPS proxies are supported".to_owned(),
            _ => "its user is not valid".to_owned(),
        };
        OpenError::unusable(context, &cause)
    }

    /// Neither the plugin's arguments nor its output are quoted: both can hold a token.
    fn of_plugin(plugin: &str, error: &AuthError) -> OpenError {
        let what = match error {
            AuthError::AuthExecStart(error) => {
                format!("cannot be started ({}); install it", error.kind())
            }
            AuthError::AuthExecRun { out, .. } => {
                format!(
                    "failed ({}); log in again, or run it by hand to see why",
                    out.status
                )
            }
            _ => "printed no valid ExecCredential; run it by hand to see why".to_owned(),
        };
        OpenError::Credentials(one_line(&format!(
            "the credential plugin {plugin:?} {what}"
        )))
    }

    /// The first request failed.
    pub(crate) fn of_request(context: &str, server: &str, failure: &RequestError) -> OpenError {
        let rejected = || {
            OpenError::Credentials(format!(
                "{server} rejected the credentials of context {context:?}; log in again or renew the kubeconfig"
            ))
        };
        match failure {
            RequestError::Status {
                code: 401 | 403, ..
            }
            | RequestError::Credentials
            | RequestError::Tls(TlsFault::Ours) => rejected(),
            RequestError::Tls(TlsFault::Theirs(cause)) => OpenError::Certificate(format!(
                "the certificate of {server} {cause}; check the server and certificate authority of context {context:?}"
            )),
            other => OpenError::Unreachable(format!(
                "cannot reach the cluster at {server}: {other}; check the network, and that context {context:?} is the \
                 one you mean"
            )),
        }
    }
}

/// Whose certificate ended a TLS handshake.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum TlsFault {
    Ours,
    Theirs(&'static str),
}

impl TlsFault {
    pub(crate) fn find(error: &(dyn Error + 'static)) -> Option<TlsFault> {
        use rustls::AlertDescription as Alert;
        use rustls::CertificateError as Bad;
        match root_cause(error).downcast_ref()? {
            rustls::Error::InvalidCertificate(why) => Some(TlsFault::Theirs(match why {
                Bad::Expired | Bad::ExpiredContext { .. } => "has expired",
                Bad::NotValidYet | Bad::NotValidYetContext { .. } => "is not valid yet",
                Bad::NotValidForName | Bad::NotValidForNameContext { .. } => "is for another name",
                _ => "is not signed by a trusted authority",
            })),
            rustls::Error::AlertReceived(
                Alert::BadCertificate
                | Alert::CertificateExpired
                | Alert::CertificateRequired
                | Alert::UnknownCA,
            ) => Some(TlsFault::Ours),
            _ => None,
        }
    }
}
