//! The server's two ports. They are checked and bound before anything is changed.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use remuda_operator::autoscaler::{self, Records, Tls, TlsFiles};
use remuda_operator::{Listeners, SharedState, monitor, note};

use crate::args::ServeArgs;
use crate::exit::{CommandError, Result};

pub(super) struct Sockets {
    autoscaler: Option<TcpListener>,
    tls: Option<Tls>,
    monitor: Option<TcpListener>,
}

fn tls(args: &ServeArgs) -> Result<Option<Tls>> {
    let (Some(certificate), Some(key), Some(client_authority)) = (
        args.tls_cert.clone(),
        args.tls_key.clone(),
        args.tls_client_ca.clone(),
    ) else {
        return Ok(None);
    };
    let files = TlsFiles {
        certificate,
        key,
        client_authority,
    };
    if args.tls_wait {
        Ok(Some(Tls::awaiting(files)))
    } else {
        Tls::load(files).map(Some).map_err(CommandError::invalid)
    }
}

fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address)
        .map_err(|error| CommandError::failed(format!("cannot listen on {address}: {error}")))
}

impl Sockets {
    pub(super) fn bind(args: &ServeArgs) -> Result<Sockets> {
        let tls = tls(args)?;
        if let Some(address) = args
            .autoscaler_listen
            .filter(|address| !address.ip().to_canonical().is_loopback())
            && tls.is_none()
            && !args.allow_plaintext
        {
            return Err(CommandError::invalid(format!(
                "whoever reaches {address} could delete machines; pass --tls-cert, --tls-key and --tls-client-ca, \
                 listen on 127.0.0.1, or pass --allow-plaintext"
            )));
        }
        let [autoscaler, monitor] = [args.autoscaler_listen, args.metrics_listen]
            .map(|address| address.map(bind).transpose());
        Ok(Sockets {
            autoscaler: autoscaler?,
            tls,
            monitor: monitor?,
        })
    }

    /// Answers on them for as long as the result lives.
    pub(super) fn serve(
        self,
        shared: &Arc<SharedState>,
        records: Arc<dyn Records>,
    ) -> Result<Listeners> {
        let start = || {
            let listeners = Listeners::start()?;
            if let Some(socket) = self.autoscaler {
                let how = if self.tls.is_some() {
                    "with mutual TLS"
                } else {
                    "in plaintext"
                };
                note(format!(
                    "Serving Cluster Autoscaler on {} {how}",
                    socket.local_addr()?
                ));
                autoscaler::serve(&listeners, socket, self.tls, (Arc::clone(shared), records))?;
            }
            if let Some(socket) = self.monitor {
                note(format!(
                    "Serving metrics and probes on {}",
                    socket.local_addr()?
                ));
                monitor::serve(&listeners, socket, Arc::clone(shared))?;
            }
            Ok(listeners)
        };
        start().map_err(|error: std::io::Error| {
            CommandError::failed(format!("cannot start to listen: {error}"))
        })
    }
}
