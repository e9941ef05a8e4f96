//! `ringmill cluster local`: a cluster on this machine, each node a child process.

mod child;
mod layout;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use ringmill_rt::process::StopSignals;

use self::child::Child;
use self::layout::Layout;
use super::Failure;

/// How long the nodes have to stop by themselves.
const STOP_LIMIT: Duration = Duration::from_secs(60);
/// A repeat within this time is the same request, sent to both the process and its group.
const SIGNAL_ECHO: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// How many nodes. From three on, the first three are also the controllers.
    #[arg(long, default_value_t = 3, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=32))]
    nodes: u16,
    /// Where the nodes' files and data go. They stay, and the next run goes on from them.
    #[arg(long, default_value = "./ringmill-cluster")]
    dir: PathBuf,
    /// The first node's port for clients; the others follow it. Controllers listen 100 higher, and HTTP 200 higher.
    #[arg(long, default_value_t = 9092, value_parser = clap::value_parser!(u16).range(1..=65_300))]
    port: u16,
    /// Sets a key on every node.
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

enum Event {
    Ready(u16),
    /// The node's output has ended, as it does when the process exits.
    Ended(u16),
    Signal(&'static str),
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let layout = Layout::new(&arguments.dir, arguments.nodes, arguments.port)?;
    layout.write_files(&arguments.overrides)?;

    let out_of_resources = |error| Failure::new(error, "raise `ulimit -u`");
    let signals = StopSignals::block_with_terminal().map_err(out_of_resources)?;
    let (sender, events) = mpsc::channel();
    let to_main = sender.clone();
    let forward = move || while signals.wait().is_ok_and(|signal| to_main.send(Event::Signal(signal)).is_ok()) {};
    std::thread::Builder::new().name("signals".into()).spawn(forward).map_err(out_of_resources)?;

    let children = layout.ids().map(|id| Child::start(id, &layout.file(id), sender.clone()));
    let children = children.collect::<io::Result<_>>();
    let children =
        children.map_err(|error| out_of_resources(io::Error::other(format!("cannot start a node: {error}"))))?;
    let mut cluster = Cluster { layout, children, events };
    let watched = cluster.watch();
    let stopped = cluster.stop();
    watched.and(stopped)
}

struct Cluster {
    layout: Layout,
    /// Those that have not ended.
    children: Vec<Child>,
    events: Receiver<Event>,
}

impl Cluster {
    /// Returns when it is time to stop.
    fn watch(&mut self) -> Result<(), Failure> {
        let mut starting: Vec<_> = self.layout.ids().collect();
        while let Ok(event) = self.events.recv() {
            match event {
                Event::Ready(id) => {
                    starting.retain(|other| *other != id);
                    if starting.is_empty() {
                        // Without a reader, the cluster still serves.
                        let _ = self.announce(&mut io::stdout().lock());
                    }
                }
                Event::Ended(id) => {
                    let ending = self.reap(id).describe();
                    if !starting.is_empty() {
                        let help = format!("see the lines that start with [node {id}], above");
                        return Err(Failure::new(format_args!("node {id} {ending} before the cluster was up"), help));
                    }
                    if self.children.is_empty() {
                        let message = format_args!("node {id} {ending}, and it was the last");
                        return Err(Failure::new(message, "run the same command again: the data is kept"));
                    }
                    let file = self.layout.file(id);
                    say(format_args!(
                        "node {id} {ending}; the others go on. To bring it back: ringmill start {}",
                        file.display()
                    ));
                }
                Event::Signal(signal) => {
                    say(format_args!("stopping on {signal}"));
                    break;
                }
            }
        }
        Ok(())
    }

    fn announce(&self, out: &mut impl Write) -> io::Result<()> {
        let mut text = String::from("The cluster is ready. Ctrl-C stops it.\n");
        for child in &self.children {
            let (id, pid) = (child.id(), child.pid());
            let (address, http, file) = (self.layout.address(id), self.layout.http_address(id), self.layout.file(id));
            text += &format!("node {id}: pid {pid}, {address}, console at http://{http}, {}\n", file.display());
        }
        let addresses: Vec<_> = self.layout.ids().map(|id| self.layout.address(id)).collect();
        writeln!(out, "{text}bootstrap.servers={}", addresses.join(","))
    }

    fn stop(mut self) -> Result<(), Failure> {
        let (began, mut outcome) = (Instant::now(), Ok(()));
        self.children.iter_mut().for_each(Child::ask_to_stop);
        while let Some(id) = self.children.first().map(Child::id) {
            match self.events.recv_timeout(STOP_LIMIT.saturating_sub(began.elapsed())) {
                Ok(Event::Ready(_)) => {}
                Ok(Event::Signal(_)) if began.elapsed() < SIGNAL_ECHO => {}
                Ok(Event::Ended(id)) => {
                    let ending = self.reap(id);
                    if !ending.is_clean() {
                        let help = format!("see the lines that start with [node {id}], above");
                        outcome = Err(Failure::new(format_args!("node {id} {}", ending.describe()), help));
                    }
                }
                Ok(Event::Signal(_)) | Err(_) => {
                    let message = format_args!("node {id} had not stopped, so all that still ran are killed");
                    return Err(Failure::new(message, "start the cluster again, and they recover their logs"));
                }
            }
        }
        outcome
    }

    fn reap(&mut self, id: u16) -> child::Ending {
        let index = self.children.iter().position(|child| child.id() == id).expect("a child ends once");
        self.children.remove(index).wait()
    }
}

fn say(message: impl Display) {
    // With nowhere to write it, the nodes must still be looked after.
    let _ = io::stderr().write_all(format!("[cluster] {message}\n").as_bytes());
}
