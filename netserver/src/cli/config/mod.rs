//! `ringmill config`.

mod check;
mod edit;
mod get;
mod loss;
mod set;

use ringmill_wire::BrokerId;

pub(super) use self::edit::{Edit, parse_assignment};
pub(super) use self::get::{settings_json, settings_table};
use super::remote::{Remote, Resource, listed};
use super::{Failure, properties_file};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the configs of a topic, a broker, all brokers or a group.
    Get(get::Arguments),
    /// Set or remove configs, with no restart.
    Set(set::Arguments),
    /// Say which keys of a server.properties are applied, ignored or refused.
    Check(check::Arguments),
}

pub(super) fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Get(arguments) => get::run(arguments),
        Command::Set(arguments) => set::run(arguments),
        Command::Check(arguments) => check::run(arguments),
    }
}

/// Whose configs.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Owner {
    /// Those of this topic.
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// Those of this broker, which must be up.
    #[arg(long, value_name = "ID")]
    broker: Option<i32>,
    /// Those that hold for every broker with no value of its own.
    #[arg(long)]
    all_brokers: bool,
    /// Those of this group, which need not exist yet.
    #[arg(long, value_name = "ID")]
    group: Option<String>,
}

impl Owner {
    /// Fails at once for a topic or a broker that is not there.
    fn find(self, remote: &mut Remote) -> Result<Resource, Failure> {
        if let Some(name) = self.topic {
            return Ok(Resource::Topic(remote.topic(&name)?.name));
        }
        let Some(id) = self.broker.map(BrokerId) else {
            return Ok(self.group.map_or(Resource::BrokerDefaults, Resource::Group));
        };
        let brokers = remote.brokers()?;
        match brokers.get(&id) {
            Some(broker) if broker.is_fenced => Err(Failure::new(
                format_args!("broker {id} is fenced, and only a live broker reads or changes its configs"),
                "start it, or use --all-brokers",
            )),
            Some(_) => Ok(Resource::Broker(id)),
            None => Err(Failure::new(
                format_args!("there is no broker {id}"),
                format_args!("choose one of {}", listed(brokers.keys())),
            )),
        }
    }
}
