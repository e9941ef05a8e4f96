//! One node's directory, ports, settings and process. The last comes and goes, and the rest stay.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nix::sys::signal::Signal;
use ringmill_net::client::Topic;
use tempfile::TempDir;

use super::wait::wait_within;
use super::{Client, DEADLINE, Process, eventually, is_kafka, kafka};

/// Unlike `/tmp`, this is nearly always on a real disk.
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");
const HTTP_LISTENER: &str = "ringmill.http.listener";

/// Keeps the tests of other processes from running nodes, for as long as any copy exists.
#[derive(Clone)]
pub(super) struct MachineLock {
    _file: Arc<File>,
}

impl MachineLock {
    pub(super) fn take() -> Self {
        fs::create_dir_all(SCRATCH).unwrap();
        let file = File::create(Path::new(SCRATCH).join("broker.lock")).unwrap();
        wait_within(15 * DEADLINE, "the broker of another test process ends", || file.try_lock().ok());
        Self { _file: Arc::new(file) }
    }
}

/// A node, which is a cluster of one until its settings say otherwise.
pub struct Node {
    /// Where clients connect.
    pub address: SocketAddr,
    pub controller_address: SocketAddr,
    pub http_address: SocketAddr,
    settings: BTreeMap<String, String>,
    /// The settings that the tests which share it asked for.
    pub(super) shared_for: &'static [(&'static str, &'static str)],
    // These are dropped in order: nothing writes to the directory while it goes, and the next broker waits for both.
    undertaker: Option<Undertaker>,
    process: Option<Process>,
    directory: TempDir,
    _machine_lock: MachineLock,
}

impl Node {
    pub(super) fn new(lock: MachineLock) -> Self {
        let mut node = Self {
            address: Self::free_address(),
            controller_address: Self::free_address(),
            http_address: Self::free_address(),
            settings: BTreeMap::new(),
            shared_for: &[],
            undertaker: None,
            process: None,
            directory: tempfile::Builder::new().prefix("broker-").tempdir_in(SCRATCH).unwrap(),
            _machine_lock: lock,
        };
        node.set("node.id", 1).set("process.roles", "broker,controller").set("controller.listener.names", "CONTROLLER");
        node.set("ringmill.shards", 4).set("ringmill.cpus", "none");
        // Some tests date their records in 1970.
        node.set("log.retention.ms", -1);
        let (address, http_address, data) = (node.address, node.http_address, node.data());
        node.listen_on(address).set(HTTP_LISTENER, http_address).set("log.dirs", data.display());
        node
    }

    /// A free port on loopback. It is below the ephemeral range, or a client might take it during a restart.
    pub fn free_address() -> SocketAddr {
        static TAKEN: AtomicU32 = AtomicU32::new(0);
        const PORTS: u32 = 10_000;
        let next = |_| 10_000 + (std::process::id() * 499 + TAKEN.fetch_add(1, Ordering::Relaxed)) % PORTS;
        let mut addresses = (0..PORTS).map(next).map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port as u16)));
        addresses.find(|address| TcpListener::bind(address).is_ok()).unwrap()
    }

    /// Sets a key for the next start.
    pub fn set(&mut self, key: &str, value: impl ToString) -> &mut Self {
        self.settings.insert(key.to_owned(), value.to_string());
        self
    }

    pub fn set_all(&mut self, settings: &[(&str, &str)]) -> &mut Self {
        settings.iter().fold(self, |node, (key, value)| node.set(key, value))
    }

    /// Leaves a key at the broker's own default from the next start.
    pub fn unset(&mut self, key: &str) -> &mut Self {
        self.settings.remove(key);
        self
    }

    /// Moves the listeners of the next start: the clients' to `address`, and the controller's to a new port.
    pub fn listen_on(&mut self, address: SocketAddr) -> &mut Self {
        let controller = Self::free_address();
        self.controller_address = controller;
        let voter = format!("{}@{controller}", self.settings["node.id"]);
        self.set("listeners", format!("PLAINTEXT://{address},CONTROLLER://{controller}"))
            .set("advertised.listeners", format!("PLAINTEXT://{address}"))
            .set("controller.quorum.voters", voter)
    }

    /// Gives the next start one more listener for clients.
    pub fn add_listener(&mut self, name: &str, protocol: &str) -> SocketAddr {
        const PROTOCOLS: &str = "listener.security.protocol.map";
        let address = Self::free_address();
        self.settings.entry(PROTOCOLS.into()).or_insert("PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT".into());
        let (listener, protocol) = (format!(",{name}://{address}"), format!(",{name}:{protocol}"));
        for (key, item) in [("listeners", &listener), ("advertised.listeners", &listener), (PROTOCOLS, &protocol)] {
            self.settings.get_mut(key).into_iter().for_each(|list| list.push_str(item));
        }
        address
    }

    /// Puts a file into the working directory in one step, and gives its path.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let (draft, path) = (self.directory().join("draft"), self.directory().join(name));
        fs::write(&draft, contents).unwrap();
        fs::rename(&draft, &path).unwrap();
        path.display().to_string()
    }

    /// The working directory, which holds the data directory.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn data(&self) -> PathBuf {
        self.directory().join("data")
    }

    pub fn partition_directory(&self, topic: &Topic, partition: i32) -> PathBuf {
        self.data().join(format!("{}-{partition}", topic.name))
    }

    /// Writes the settings to a file.
    pub fn properties(&self) -> PathBuf {
        let path = self.directory().join("server.properties");
        let lines: String = self.settings.iter().map(|(key, value)| format!("{key}={value}\n")).collect();
        fs::write(&path, lines).unwrap();
        path
    }

    /// Ringmill's binary, with these arguments alone.
    pub fn ringmill(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ringmill"));
        command.args(arguments).current_dir(self.directory());
        command
    }

    /// The command that starts the broker with its settings.
    pub fn command(&self) -> Command {
        let properties = self.properties();
        if is_kafka() {
            kafka::start_command(&properties, &self.data())
        } else {
            self.ringmill(&["start", properties.to_str().unwrap()])
        }
    }

    /// As [`Node::command`], under both a soft and a hard limit, such as `-n 4096`.
    pub fn command_under_ulimit(&self, limit: &str) -> Command {
        let (broker, mut shell) = (self.command(), Command::new("sh"));
        shell.args(["-c", &format!("ulimit {limit} && exec \"$@\""), "sh"]);
        shell.arg(broker.get_program()).args(broker.get_args()).current_dir(self.directory());
        shell
    }

    /// Runs a command that is not to become the node's broker.
    pub fn spawn(&self, command: Command) -> Process {
        Process::spawn(command, self.directory())
    }

    /// Starts the broker, and waits until it serves.
    #[track_caller]
    pub fn boot(&mut self) {
        self.boot_with(self.command());
    }

    #[track_caller]
    pub fn boot_with(&mut self, command: Command) {
        self.launch(command);
        self.wait_until_ready();
    }

    /// Starts the broker, and does not wait for it.
    #[track_caller]
    pub fn launch(&mut self, command: Command) {
        assert!(self.process.is_none(), "the broker is running already");
        self.process = Some(self.spawn(command));
    }

    #[track_caller]
    pub fn wait_until_ready(&mut self) {
        let process = self.process.as_mut().expect("the broker is running");
        eventually("the broker is ready", || {
            process.assert_running();
            // Kafka answers nothing before it serves.
            if is_kafka() { Client::try_open(self.address).is_ok() } else { process.said_ready() }
        });
        if is_kafka() {
            self.client().wait_until_all_served();
        } else if self.settings.get(HTTP_LISTENER) == Some(&self.http_address.to_string()) {
            eventually("/ready gives 200", || self.http_status("/ready") == 200);
        }
    }

    /// Stops the broker cleanly.
    #[track_caller]
    pub fn stop(&mut self) {
        let status = self.end_with(Signal::SIGTERM);
        assert_eq!(status.code(), Some(if is_kafka() { 143 } else { 0 }), "SIGTERM gave {status}");
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(&mut self) {
        self.end_with(Signal::SIGKILL);
    }

    #[track_caller]
    pub fn restart(&mut self) {
        self.stop();
        self.boot();
    }

    #[track_caller]
    pub fn end_with(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.take_process().wait()
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        self.process.as_mut().expect("the broker is running").signal(signal);
    }

    /// Gives up the process, which is expected to end.
    #[track_caller]
    pub fn take_process(&mut self) -> Process {
        self.process.take().expect("the broker is running")
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("the broker is running")
    }

    /// What the broker has logged since it last started.
    pub fn log(&self) -> String {
        self.process().log()
    }

    /// Whether one line of that log holds all of `parts`.
    pub fn logged(&self, parts: &[&str]) -> bool {
        self.log().lines().any(|line| parts.iter().all(|part| line.contains(part)))
    }

    /// A new connection that knows the broker's versions.
    #[track_caller]
    pub fn client(&self) -> Client {
        Client::try_open(self.address).unwrap()
    }

    /// A new connection that has not asked for them.
    #[track_caller]
    pub fn silent_client(&self) -> Client {
        Client::connect(self.address).unwrap()
    }

    /// A bare socket to the broker.
    #[track_caller]
    pub fn socket(&self) -> TcpStream {
        let socket = TcpStream::connect_timeout(&self.address, DEADLINE).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        socket.set_write_timeout(Some(DEADLINE)).unwrap();
        socket
    }

    pub fn http_status(&self, path: &str) -> u16 {
        let credentials = self.settings.get("ringmill.http.credentials");
        self.http_status_as(path, credentials.map(String::as_str))
    }

    pub fn http_status_as(&self, path: &str, credentials: Option<&str>) -> u16 {
        let basic = credentials.map(|text| format!("Authorization: Basic {}", BASE64_STANDARD.encode(text)));
        self.http_request("GET", path, &Vec::from_iter(["Host: localhost"].into_iter().chain(basic.as_deref()))).status
    }

    /// Fails if the broker should be running, and has died.
    pub(super) fn assert_not_dead(&mut self) {
        self.process.iter_mut().for_each(Process::assert_running);
    }

    /// Lets the running node be kept in a static, which is never dropped.
    pub(super) fn end_with_the_test_process(&mut self) {
        let mut shell = Command::new("sh");
        shell.args(["-c", "read _; kill -9 $0; sleep 1; rm -r \"$1\""]);
        shell.arg(self.process().id().to_string()).arg(self.directory());
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        self.undertaker = Some(Undertaker(shell.spawn().unwrap()));
    }
}

/// A shell that clears a node away when its input ends, as it does when this process exits. Dropping it calls that off.
struct Undertaker(Child);

impl Drop for Undertaker {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
