//! `ringmill start`.

mod logging;
mod systemd;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ringmill_config::{BrokerConfig, LogLevel, Logging, NoticeKind};
use ringmill_rt::Host;
use ringmill_rt::process::{self, StopSignals};

use self::logging::Log;
use self::systemd::Notifier;
use super::{Failure, properties_file};
use crate::{Node, NodeError, host_options, http};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Kafka's server.properties. Without one: a node on 127.0.0.1:9092, with its data in ./ringmill-data.
    file: Option<PathBuf>,
    /// Sets a key, over what the file says.
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
    /// Also stops when standard input ends, which is how `cluster local` holds its nodes.
    #[arg(long, hide = true)]
    stop_with_stdin: bool,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let help = "name a server.properties file, or none to start with the defaults";
    let file = arguments.file.as_deref().map(|file| properties_file::read(file, help)).transpose();
    let mut logging = Logging::read(file.as_ref().ok().and_then(Option::as_deref), &arguments.overrides);
    // `cluster local` learns from a node's log that it is ready.
    if arguments.stop_with_stdin && logging.level != LogLevel::Debug {
        logging.level = LogLevel::Info;
    }
    // The log's thread is the first, and starts before the host does.
    process::prepare_for_threads();
    let signals = StopSignals::block().map_err(out_of_resources)?;
    let log = Log::install(logging).map_err(out_of_resources)?;
    process::abort_on_panic();
    let config = file.and_then(|file| load(&arguments, file.as_deref()));
    log.finish(config.and_then(|config| serve(&arguments, config, signals, log.clone())))
}

fn out_of_resources(error: std::io::Error) -> Failure {
    Failure::new(error, "raise `ulimit -u`")
}

fn serve(arguments: &Arguments, config: BrokerConfig, signals: StopSignals, log: Log) -> Result<(), Failure> {
    let host = Host::uring(host_options(&config)).map_err(|error| Failure::new(&error, error.help()))?;
    let http_listener = config.http_listener.as_ref().map(http::bind).transpose()?.flatten();
    let node_id = config.node_id;
    let (node, stopper) = Node::start(&host, config)?;
    if let Some(listener) = http_listener {
        http::serve(listener, node_id, &node).map_err(out_of_resources)?;
    }
    let notifier = Notifier::start(node.readiness()).map_err(out_of_resources)?;
    let stopper = Arc::new(Mutex::new(Some(stopper)));
    let stop_on = move |cause: &str| {
        if let Some(stopper) = stopper.lock().ok().and_then(|mut stopper| stopper.take()) {
            tracing::info!("stopping on {cause}");
            notifier.stopping();
            stopper.stop();
        }
    };
    if arguments.stop_with_stdin {
        let stop_on = stop_on.clone();
        let wait_for_end = move || {
            // An error ends the input too.
            let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            stop_on("the end of standard input");
        };
        std::thread::Builder::new().name("stdin".into()).spawn(wait_for_end).map_err(out_of_resources)?;
    }
    let wait_for_signal = move || {
        stop_on(signals.wait().unwrap_or("a signal"));
        // A long recovery or a slow disk can hold a stop up, and being killed loses nothing. A repeat within a moment
        // is the same request come by two ways, as when `timeout` signals both the process and its group.
        let first = Instant::now();
        while let Ok(signal) = signals.wait() {
            if first.elapsed() > Duration::from_secs(1) {
                tracing::warn!("exiting at once on a second {signal}");
                log.flush_in_haste();
                std::process::exit(1);
            }
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(wait_for_signal).map_err(out_of_resources)?;
    node.join()?;
    tracing::info!("stopped cleanly");
    Ok(())
}

fn load(arguments: &Arguments, bytes: Option<&[u8]>) -> Result<BrokerConfig, Failure> {
    let source = arguments.file.as_ref().map_or_else(String::new, |file| format!("{}: ", file.display()));
    let loaded = BrokerConfig::load(bytes, &arguments.overrides);
    let loaded = loaded.map_err(|error| Failure::new(format_args!("{source}{error}"), error.help()))?;
    for notice in &loaded.notices {
        match notice.kind {
            NoticeKind::Ignored => tracing::info!("{source}{notice}"),
            NoticeKind::Unknown | NoticeKind::Duplicate | NoticeKind::Caution => tracing::warn!("{source}{notice}"),
        }
    }
    if let Some(caution) = loaded.config.caution_about_defaults() {
        tracing::info!("{source}{caution}");
    }
    Ok(loaded.config)
}

impl From<NodeError> for Failure {
    fn from(error: NodeError) -> Self {
        Self::new(&error, error.help())
    }
}
