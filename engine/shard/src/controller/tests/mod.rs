//! The controller shard on a simulated machine.

mod damage;
mod faults;
mod serving;

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use futures_lite::future;
use ringmill_cluster::{ControllerRequest, NewTopic, Registration};
use ringmill_rt::sim::{Sim, SimMachine};
use ringmill_rt::{HostOptions, Signal};

use super::*;

const DIR: &str = "/data/ringmill.metadata";
const LOG: &str = "/data/ringmill.metadata/log";

struct Node {
    sim: Sim,
    machine: SimMachine,
    options: ControllerOptions,
    /// The last image that the rest of the broker was shown.
    published: Rc<RefCell<Image>>,
    answers: Rc<RefCell<Vec<ControllerResponse>>>,
}

impl Node {
    fn new(seed: u64) -> Self {
        let sim = Sim::new(seed);
        let machine = sim.machine("node", [10, 0, 0, 1], HostOptions::default());
        machine.host().disk().create_dir(Path::new("/data")).unwrap();
        let options = ControllerOptions {
            dir: DIR.into(),
            config: Arc::new(BrokerConfig::load(None, &[]).unwrap().config),
            directory_id: DirectoryId::from_random(1),
            found_as: None,
        };
        Self { sim, machine, options, published: Rc::default(), answers: Rc::default() }
    }

    /// A node that has created these topics, each with its own sync, and has stopped.
    fn with_topics(seed: u64, names: &[&str]) -> Self {
        let node = Self::new(seed);
        node.run(names.iter().map(|name| create(name)).collect()).unwrap().unwrap();
        node
    }

    /// As at a real start, each attempt would found a different cluster.
    fn options(&self) -> ControllerOptions {
        let found_as = Some(ClusterId::from_random(self.sim.random_u64().into()));
        ControllerOptions { found_as, ..self.options.clone() }
    }

    fn register(&self) -> ControllerRequest {
        let (id, directories) = (self.options.config.node_id, vec![self.options.directory_id]);
        ControllerRequest::RegisterBroker(Registration { id, directories, rack: None, endpoints: Default::default() })
    }

    /// Starts, registers, submits each request once the last is answered, and stops. `None` if the machine died.
    fn run(&self, requests: Vec<ControllerRequest>) -> Option<Result<(), ControllerError>> {
        let (options, published, answers) = (self.options(), self.published.clone(), self.answers.clone());
        let requests = [self.register()].into_iter().chain(requests);
        self.sim.block_on(&self.machine, |rt| async move {
            let shard = ControllerShard::open(&rt, options).await?;
            published.replace(shard.image().clone());
            let queue = shard.queue();
            let client = async {
                for request in requests {
                    let (answered, answers) = (Rc::new(Signal::default()), answers.clone());
                    let signal = answered.clone();
                    queue.submit(request, move |response| {
                        answers.borrow_mut().push(response);
                        signal.notify();
                    });
                    answered.wait().await;
                }
                queue.stop();
                future::pending().await
            };
            future::or(client, shard.run(|delta| drop(published.replace(delta.image)))).await
        })
    }

    /// Starts, and goes no further: the image, and whether the start founded the cluster.
    fn open_with(&self, options: ControllerOptions) -> Option<Result<(Image, bool), ControllerError>> {
        self.sim.block_on(&self.machine, |rt| async move {
            ControllerShard::open(&rt, options).await.map(|shard| (shard.image().clone(), shard.founded()))
        })
    }

    fn open(&self) -> Result<(Image, bool), ControllerError> {
        self.open_with(self.options()).unwrap()
    }

    fn log(&self) -> Option<Vec<u8>> {
        self.machine.host().disk().read_file(Path::new(LOG)).unwrap()
    }
}

fn create(name: &str) -> ControllerRequest {
    ControllerRequest::CreateTopics { topics: vec![NewTopic::with_defaults(name)], validate_only: false }
}

/// A request whose records make a checkpoint due.
fn create_bulky() -> ControllerRequest {
    let value = "0".repeat(32_000);
    let topic = |n| NewTopic {
        configs: vec![("retention.ms".into(), Some(value.clone()))],
        ..NewTopic::with_defaults(format!("bulky-{n}"))
    };
    let topics = (0..=store::MIN_APPENDED_BYTES / value.len()).map(topic).collect();
    ControllerRequest::CreateTopics { topics, validate_only: false }
}
