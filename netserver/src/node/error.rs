//! Why a node did not start, or did not stop cleanly.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use ringmill_config::ConfigError;
use ringmill_rt::StartError;
use ringmill_shard::{DataDirError, SupervisorError};

/// Why a node did not start, or did not stop cleanly.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum NodeError {
    #[error("cannot start {name}: {source}")]
    Thread { name: String, source: StartError },
    #[error("cannot resolve {host:?}, of listener {listener}: {source}")]
    Resolve { listener: String, host: String, source: io::Error },
    #[error("cannot listen on {address}: {source}")]
    Bind { key: &'static str, address: SocketAddr, source: io::Error },
    #[error("{shards} shards need at least {needed} open files, and the limit is {limit}")]
    OpenFiles { shards: usize, needed: usize, limit: usize },
    #[error(transparent)]
    Security(#[from] ConfigError),
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Supervisor(#[from] SupervisorError),
}

impl NodeError {
    /// The cure.
    pub fn help(&self) -> String {
        match self {
            Self::Thread { source: StartError::Cpu { .. }, .. } => {
                "list only those in ringmill.cpus, or set it to none".into()
            }
            Self::Thread { source, .. } => source.help().into(),
            Self::Resolve { .. } => "give `listeners` a name or an address of this machine".into(),
            Self::Bind { key, source, .. } => match source.kind() {
                ErrorKind::AddrInUse => format!("stop the program that has the port, or choose another in `{key}`"),
                ErrorKind::PermissionDenied => format!("choose a port from 1024 up in `{key}`"),
                _ => format!("give `{key}` an address of this machine"),
            },
            Self::OpenFiles { .. } => {
                "run `ulimit -n 100000`, set LimitNOFILE=100000 in the systemd unit, or lower ringmill.shards".into()
            }
            Self::Security(error) => error.help().into(),
            Self::DataDir(error) => error.help(),
            Self::Supervisor(error) => error.help(),
        }
    }
}
