//! A TCP proxy on loopback that can fail as networks do.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Default)]
struct Shared {
    cut: bool,
    ended: bool,
    sockets: Vec<TcpStream>,
    /// Set to make the present connections swallow all that they are sent.
    silent: Arc<AtomicBool>,
}

pub(crate) struct Proxy {
    address: SocketAddr,
    shared: Arc<Mutex<Shared>>,
}

impl Proxy {
    pub(crate) fn to(url: &str) -> Proxy {
        let target: SocketAddr = url.trim_start_matches("https://").parse().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Proxy {
            address: listener.local_addr().unwrap(),
            shared: Arc::default(),
        };
        let shared = Arc::clone(&proxy.shared);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut shared = shared.lock().unwrap();
                if shared.ended {
                    return;
                }
                if let (false, Ok(server)) = (shared.cut, TcpStream::connect(target)) {
                    pipe(&client, &server, &shared.silent);
                    pipe(&server, &client, &shared.silent);
                    shared.sockets.extend([client, server]);
                }
            }
        });
        proxy
    }

    pub(crate) fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// Closes all connections, and new ones too.
    pub(crate) fn cut(&self) {
        let mut shared = self.shared.lock().unwrap();
        shared.cut = true;
        shared
            .sockets
            .drain(..)
            .for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }

    /// Lets new connections through again.
    pub(crate) fn restore(&self) {
        self.shared.lock().unwrap().cut = false;
    }

    /// Leaves the present connections open but dead, as a NAT that forgets them does, and closes new ones.
    pub(crate) fn silence(&self) {
        let mut shared = self.shared.lock().unwrap();
        shared.cut = true;
        std::mem::take(&mut shared.silent).store(true, SeqCst);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
        self.shared.lock().unwrap().ended = true;
        _ = TcpStream::connect(self.address);
    }
}

fn pipe(from: &TcpStream, to: &TcpStream, silent: &Arc<AtomicBool>) {
    let mut from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    let silent = Arc::clone(silent);
    _ = to.set_nodelay(true);
    thread::spawn(move || {
        let mut buffer = [0; 16384];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if !silent.load(SeqCst) && to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        if !silent.load(SeqCst) {
            _ = to.shutdown(Shutdown::Both);
        }
    });
}
