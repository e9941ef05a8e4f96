//! Reading and changing the configs of topics, brokers and groups.

use std::collections::BTreeMap;
use std::fmt;

use ringmill_config::ConfigSource;
use ringmill_net::client::requests::text;
use ringmill_wire::messages::describe_configs_request::DescribeConfigsResource;
use ringmill_wire::messages::describe_configs_response::DescribeConfigsResult;
use ringmill_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use ringmill_wire::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};
use ringmill_wire::{BrokerId, ErrorCode, StrBytes};

use super::{Fault, Remote, To, check, only};

const SET: i8 = 0;
const DELETE: i8 = 1;
/// Keeps a request and its answer well within a broker's limits.
const TOPICS_PER_REQUEST: usize = 1000;

/// Something that has configs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::cli) enum Resource {
    Topic(String),
    /// Only the broker itself reads and changes these, so it must be up.
    Broker(BrokerId),
    /// What holds for every broker that has no value of its own.
    BrokerDefaults,
    Group(String),
}

/// One key's value in force.
#[derive(Clone, Debug)]
pub(in crate::cli) struct Setting {
    /// `None` if there is none, or if it is a secret.
    pub(crate) value: Option<String>,
    pub(crate) source: ConfigSource,
    /// Whether it was set on this very resource, and so can be removed from it.
    pub(crate) is_own: bool,
    pub(crate) is_read_only: bool,
    pub(crate) is_sensitive: bool,
}

impl Resource {
    /// Its type and name in the protocol, and the source of the values that are set on it.
    fn identity(&self) -> (i8, StrBytes, ConfigSource) {
        match self {
            Self::Topic(name) => (2, text(name), ConfigSource::DynamicTopic),
            Self::Broker(id) => (4, text(&id.to_string()), ConfigSource::DynamicBroker),
            Self::BrokerDefaults => (4, text(""), ConfigSource::DynamicDefaultBroker),
            Self::Group(id) => (32, text(id), ConfigSource::DynamicGroup),
        }
    }

    fn keeper(&self) -> To<'static> {
        if let Self::Broker(id) = self { To::Broker(*id) } else { To::Any }
    }

    fn question(&self, keys: &[&str]) -> DescribeConfigsResource {
        let (kind, name, _) = self.identity();
        let keys = (!keys.is_empty()).then(|| keys.iter().copied().map(text).collect());
        DescribeConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(name)
            .with_configuration_keys(keys)
    }

    fn read(&self, result: &DescribeConfigsResult) -> Result<BTreeMap<String, Setting>, Fault> {
        use ConfigSource::{DynamicBroker, DynamicDefaultBroker, DynamicGroup, DynamicTopic, StaticBroker};
        check(result.error_code, result.error_message.as_deref())?;
        let (_, _, own) = self.identity();
        let settings = result.configs.iter().map(|config| {
            let mut sources =
                [DynamicTopic, DynamicBroker, DynamicDefaultBroker, StaticBroker, DynamicGroup].into_iter();
            let source = sources.find(|source| source.code() == config.config_source).unwrap_or(ConfigSource::Default);
            let (value, is_own) = (config.value.as_deref().map(str::to_owned), source == own);
            let (is_read_only, is_sensitive) = (config.read_only, config.is_sensitive);
            (config.name.to_string(), Setting { value, source, is_own, is_read_only, is_sensitive })
        });
        Ok(settings.collect())
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic(name) => write!(out, "topic {name}"),
            Self::Broker(id) => write!(out, "broker {id}"),
            Self::BrokerDefaults => out.write_str("all brokers"),
            Self::Group(id) => write!(out, "group {id}"),
        }
    }
}

impl Remote {
    /// The values of these keys, or of all keys if none is named.
    pub(crate) fn configs(&mut self, resource: &Resource, keys: &[&str]) -> Result<BTreeMap<String, Setting>, Fault> {
        let request = DescribeConfigsRequest::default().with_resources(vec![resource.question(keys)]);
        self.ask(resource.keeper(), &request, |response| resource.read(&only(response.results)?))
    }

    /// The same for many topics, by name. One that has just been deleted is left out.
    pub(crate) fn topic_configs(
        &mut self,
        topics: &[&str],
        keys: &[&str],
    ) -> Result<BTreeMap<String, BTreeMap<String, Setting>>, Fault> {
        let mut described = BTreeMap::new();
        for topics in topics.chunks(TOPICS_PER_REQUEST) {
            let questions = topics.iter().map(|name| Resource::Topic((*name).to_owned()).question(keys));
            self.ask(To::Any, &DescribeConfigsRequest::default().with_resources(questions.collect()), |response| {
                for result in &response.results {
                    let name = result.resource_name.to_string();
                    if result.error_code != ErrorCode::UnknownTopicOrPartition.code() {
                        described.insert(name.clone(), Resource::Topic(name).read(result)?);
                    }
                }
                Ok(())
            })?;
        }
        Ok(described)
    }

    /// Sets each key that has a value, and removes each that has none. All change, or none does.
    pub(crate) fn alter_configs(&mut self, resource: &Resource, changes: &[(&str, Option<&str>)]) -> Result<(), Fault> {
        self.propose_configs(resource, changes, false)
    }

    /// Whether [`Self::alter_configs`] would accept this.
    pub(crate) fn validate_configs(
        &mut self,
        resource: &Resource,
        changes: &[(&str, Option<&str>)],
    ) -> Result<(), Fault> {
        self.propose_configs(resource, changes, true)
    }

    fn propose_configs(
        &mut self,
        resource: &Resource,
        changes: &[(&str, Option<&str>)],
        validate_only: bool,
    ) -> Result<(), Fault> {
        let change = |(key, value): &(&str, Option<&str>)| {
            let config = AlterableConfig::default().with_name(text(key)).with_value(value.map(text));
            config.with_config_operation(if value.is_some() { SET } else { DELETE })
        };
        let (kind, name, _) = resource.identity();
        let edit = AlterConfigsResource::default().with_resource_type(kind).with_resource_name(name);
        let edit = edit.with_configs(changes.iter().map(change).collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![edit]);
        self.ask(resource.keeper(), &request.with_validate_only(validate_only), |response| {
            let answer = only(response.responses)?;
            check(answer.error_code, answer.error_message.as_deref())
        })
    }
}
