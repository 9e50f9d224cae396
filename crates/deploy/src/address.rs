//! Where an autoscaler finds its provider.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use crate::{NAMESPACE, operator};

/// A host and a port. The default is the operator's Service.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    /// A DNS name or an IP address, which the provider's certificate must hold.
    pub(crate) host: String,
    port: u16,
}

impl Address {
    pub(crate) fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }
}

impl Default for Address {
    fn default() -> Address {
        Address {
            host: format!("{}.{NAMESPACE}.svc", operator::NAME),
            port: operator::AUTOSCALER_PORT,
        }
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Address, Self::Err> {
        let is_label = |label: &str| {
            !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        let numeric = text.parse::<SocketAddr>().ok().map(|socket| Address {
            host: socket.ip().to_string(),
            port: socket.port(),
        });
        let named = || {
            let (host, port) = text
                .split_once(':')
                .filter(|(host, _)| host.split('.').all(is_label))?;
            Some(Address {
                host: host.to_owned(),
                port: port.parse().ok()?,
            })
        };
        (numeric.or_else(named).filter(|address| address.port != 0))
            .ok_or("write a host and a port with no scheme, such as remuda.kube-system.svc:8086")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip() {
            Some(ip) => SocketAddr::new(ip, self.port).fmt(f),
            None => write!(f, "{}:{}", self.host, self.port),
        }
    }
}
