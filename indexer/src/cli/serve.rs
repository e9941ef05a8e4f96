//! `ringmill-indexer serve`.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Failure, logging};
use crate::http;
use crate::pauses::Pauses;
use crate::supervisor::{Registry, Store, StoreError};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Where tables and specs are kept. It is created if need be.
    #[arg(long, value_name = "DIR")]
    root: PathBuf,
    /// The address of the HTTP API, which has no login.
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8090", value_parser = address)]
    listen: SocketAddr,
    /// Where tests ask for pauses.
    #[arg(long, hide = true)]
    pause_dir: Option<PathBuf>,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let mut found = text.trim().to_socket_addrs().map_err(|cause| format!("{cause}; write it like 127.0.0.1:8090"))?;
    found.next().ok_or_else(|| "that name has no address".to_owned())
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    logging::install();
    // Every spilled run is an open file. If the limit stays low, the task that meets it says so.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let store = Store::open(&arguments.root).map_err(refusal)?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = runtime.map_err(|cause| Failure::new(format_args!("cannot start: {cause}"), "check `ulimit -a`"))?;
    let outcome = runtime.block_on(serve(store, arguments));
    // A cancelled task may be stuck for good.
    runtime.shutdown_background();
    outcome
}

fn refusal(error: StoreError) -> Failure {
    let help = match error {
        StoreError::Locked { .. } => "stop that process, or give this one another --root",
        StoreError::Io { .. } => "give --root a directory that this user can write, on a disk with room",
        StoreError::Newer { .. } => "run the version of ringmill-indexer that wrote it",
        StoreError::Damaged { .. } => {
            "repair the file, or move it away and post the spec again; its table is not harmed"
        }
    };
    Failure::new(error, help)
}

async fn serve(store: Store, Arguments { listen, pause_dir, .. }: Arguments) -> Result<(), Failure> {
    let mut signals = Signals::new()
        .map_err(|cause| Failure::new(format_args!("cannot watch for signals: {cause}"), "check `ulimit -a`"))?;
    let cannot_listen = |cause| {
        Failure::new(format_args!("cannot listen on {listen}: {cause}"), "choose another address with --listen")
    };
    let listener = TcpListener::bind(listen).await.map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    let registry = Arc::new(Registry::start(store, Pauses::new(pause_dir)).map_err(refusal)?);

    tracing::info!("listening on http://{address}");
    let is_loopback = address.ip().to_canonical().is_loopback();
    if !is_loopback {
        tracing::warn!("{address} is beyond loopback, and there is no login: whoever reaches it controls the indexer");
    }
    tokio::spawn(http::serve(listener, is_loopback, registry.clone()));

    signals.next().await;
    tracing::info!("publishing, then stopping; a second signal stops at once");
    tokio::select! {
        () = registry.stop() => Ok(()),
        () = signals.next() => Err(Failure::new(
            "stopped before every task had published",
            "start again: the rows that were not published are read again",
        )),
    }
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn new() -> io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
