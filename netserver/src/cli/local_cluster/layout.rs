//! The ports, directories and settings of a local cluster's nodes.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use ringmill_config::BrokerConfig;

use crate::cli::Failure;

const CONTROLLER_PORTS: u16 = 100;
const HTTP_PORTS: u16 = 200;

/// What tells the nodes apart and ties them together, so that one value for all would break the cluster.
const RESERVED_KEYS: [&str; 10] = [
    "node.id",
    "broker.id",
    "process.roles",
    "listeners",
    "advertised.listeners",
    "controller.listener.names",
    "controller.quorum.voters",
    "controller.quorum.bootstrap.servers",
    "log.dirs",
    "log.dir",
];

pub(super) struct Layout {
    /// Absolute, so that a node's file works from any directory.
    dir: PathBuf,
    nodes: u16,
    first_port: u16,
}

impl Layout {
    pub(super) fn new(dir: &Path, nodes: u16, first_port: u16) -> Result<Self, Failure> {
        Ok(Self { dir: std::path::absolute(dir).map_err(|error| unusable(dir, error))?, nodes, first_port })
    }

    pub(super) fn ids(&self) -> RangeInclusive<u16> {
        1..=self.nodes
    }

    /// Where clients reach the node.
    pub(super) fn address(&self, id: u16) -> String {
        self.address_in(0, id)
    }

    pub(super) fn http_address(&self, id: u16) -> String {
        self.address_in(HTTP_PORTS, id)
    }

    pub(super) fn file(&self, id: u16) -> PathBuf {
        self.dir.join(format!("node-{id}.properties"))
    }

    /// Writes every node's file, unless one of them would not start.
    pub(super) fn write_files(&self, overrides: &[String]) -> Result<(), Failure> {
        let texts = self.ids().map(|id| self.text(id, overrides)).collect::<Result<Vec<_>, _>>()?;
        std::fs::create_dir_all(&self.dir).map_err(|error| unusable(&self.dir, error))?;
        let write = |(id, text)| std::fs::write(self.file(id), text).map_err(|error| unusable(&self.file(id), error));
        self.ids().zip(texts).try_for_each(write)
    }

    fn text(&self, id: u16, overrides: &[String]) -> Result<String, Failure> {
        let mut settings = self.settings(id);
        let plain = BrokerConfig::load(Some(properties(&settings).as_bytes()), &[]);
        if !plain.is_ok_and(|loaded| loaded.config.log_dirs == [self.data(id)]) {
            return Err(unusable(&self.dir, "`log.dirs` would misread a character of that path"));
        }
        let file = properties(&settings);
        for (key, value) in overrides.iter().filter_map(|text| text.split_once('=')) {
            let key = key.trim().to_lowercase();
            if RESERVED_KEYS.contains(&key.as_str()) {
                let help =
                    "use --nodes, --dir and --port, or give each node a file of its own and use `ringmill start`";
                return Err(Failure::new(format_args!("--override {key}: this command sets it for each node"), help));
            }
            settings.insert(key, value.to_owned());
        }
        BrokerConfig::load(Some(file.as_bytes()), overrides).map_err(|error| Failure::new(&error, error.help()))?;
        Ok(format!("# Written anew by each `ringmill cluster local`.\n{}", properties(&settings)))
    }

    fn settings(&self, id: u16) -> BTreeMap<String, String> {
        let (voters, replicas) = (if self.nodes >= 3 { 3 } else { 1 }, self.nodes.min(3));
        let quorum: Vec<_> = (1..=voters).map(|id| format!("{id}@{}", self.address_in(CONTROLLER_PORTS, id))).collect();
        let (mut roles, mut listeners) = ("broker", format!("PLAINTEXT://{}", self.address(id)));
        if id <= voters {
            roles = "broker,controller";
            listeners += &format!(",CONTROLLER://{}", self.address_in(CONTROLLER_PORTS, id));
        }
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let settings = [
            ("node.id", id.to_string()),
            ("process.roles", roles.to_owned()),
            ("listeners", listeners),
            ("controller.listener.names", "CONTROLLER".to_owned()),
            ("controller.quorum.voters", quorum.join(",")),
            ("log.dirs", self.data(id).display().to_string()),
            ("default.replication.factor", replicas.to_string()),
            ("offsets.topic.replication.factor", replicas.to_string()),
            ("min.insync.replicas", (replicas - 1).max(1).to_string()),
            ("ringmill.cpus", "none".to_owned()),
            ("ringmill.shards", (cpus / usize::from(self.nodes)).max(1).to_string()),
            ("ringmill.http.listener", self.http_address(id)),
        ];
        settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }

    fn address_in(&self, range: u16, id: u16) -> String {
        format!("127.0.0.1:{}", self.first_port + range + id - 1)
    }

    fn data(&self, id: u16) -> PathBuf {
        self.dir.join(format!("node-{id}"))
    }
}

fn properties(settings: &BTreeMap<String, String>) -> String {
    let escape = |text: &str| text.replace('\\', "\\\\").replace('\n', "\\n").replace('\r', "\\r");
    settings.iter().map(|(key, value)| format!("{}={}\n", escape(key), escape(value))).collect()
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Failure {
    Failure::new(format_args!("cannot use {}: {cause}", path.display()), "name another directory with --dir")
}
