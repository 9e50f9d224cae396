//! The server's sockets.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};

/// After a failed accept, such as for want of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The threads that answer on sockets. Dropping it closes them.
#[derive(Debug)]
pub struct Listeners {
    runtime: Runtime,
}

impl Listeners {
    /// Starts the threads.
    pub fn start() -> io::Result<Listeners> {
        Ok(Listeners {
            runtime: Builder::new_multi_thread()
                .worker_threads(2)
                .enable_all()
                .build()?,
        })
    }

    /// Hands each connection to `serve`, in a task of its own.
    pub(crate) fn accept<F>(
        &self,
        socket: TcpListener,
        serve: impl Fn(TcpStream, SocketAddr) -> F + Send + 'static,
    ) -> io::Result<()>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        socket.set_nonblocking(true)?;
        let _context = self.runtime.enter();
        let socket = tokio::net::TcpListener::from_std(socket)?;
        self.runtime.spawn(async move {
            loop {
                match socket.accept().await {
                    Ok((stream, peer)) => {
                        // Replies are small, and an autoscaler waits for each before its next call.
                        _ = stream.set_nodelay(true);
                        tokio::spawn(serve(stream, peer));
                    }
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
            }
        });
        Ok(())
    }
}
