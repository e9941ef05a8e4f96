//! AlterConfigs and IncrementalAlterConfigs.

use std::collections::BTreeMap;

use ringmill_config::{BrokerScope, ConfigEdit, alter_broker_configs, alter_group_configs, alter_topic_configs};
use ringmill_wire::topic::validate_name;
use ringmill_wire::{ApiError, BrokerId, ErrorCode};

use super::{ConfigResource, Controller, MAX_CONFIG_BYTES, MAX_PARTITIONS_PER_OPERATION, oversized_operation, policy};
use crate::{DynamicConfigs, Record, Topic};

impl Controller {
    pub(super) fn alter_configs(
        &mut self,
        edits: &[(ConfigResource, ConfigEdit)],
        validate_only: bool,
    ) -> Vec<Result<(), ApiError>> {
        // A record repeats all of its resource's configs, so a small request can come to a large entry.
        let mut bytes = 0;
        let alter = |(resource, edit): &(ConfigResource, ConfigEdit)| {
            if edits.len() > MAX_PARTITIONS_PER_OPERATION || bytes > MAX_CONFIG_BYTES {
                return Err(oversized_operation());
            }
            let record = match resource {
                ConfigResource::Topic(name) => self.altered_topic(name, edit, &mut bytes)?,
                ConfigResource::Broker(id) => self.altered_broker(*id, edit, &mut bytes)?,
                ConfigResource::Group(name) => self.altered_group(name, edit, &mut bytes)?,
            };
            if let Some(record) = record.filter(|_| !validate_only) {
                self.emit_configs(record);
            }
            Ok(())
        };
        edits.iter().map(alter).collect()
    }

    /// Emits new configs, and with them the new minimum ISRs and the elections that they allow.
    fn emit_configs(&mut self, record: Record) {
        let (topic, before, after) = match &record {
            Record::TopicConfigs(id, configs) => (Some(*id), self.image.topic_by_id(*id).map(Topic::configs), configs),
            Record::BrokerConfigs(id, configs) => (None, Some(self.image.broker_configs(*id)), &configs.0),
            Record::GroupConfigs(_, configs) => (None, None, configs),
            _ => unreachable!("the record holds no configs"),
        };
        let changes_policy = before.is_some_and(|before| policy::differs(before, after));
        self.emit(record);
        match topic {
            _ if !changes_policy => {}
            Some(topic) => self.revise_topic(topic),
            None => self.revise_every_topic(),
        }
    }

    /// The record, unless the edit changes nothing.
    fn altered_topic(&self, name: &str, edit: &ConfigEdit, bytes: &mut usize) -> Result<Option<Record>, ApiError> {
        if name.is_empty() {
            return Err(ApiError::new(ErrorCode::InvalidRequest, "Default topic resources are not allowed."));
        }
        validate_name(name).map_err(|reason| ApiError::new(ErrorCode::InvalidTopicException, reason.message(name)))?;
        let Some(topic) = self.image.topic(name) else {
            alter_topic_configs(&BTreeMap::new(), edit)?;
            let message = format!("The topic '{name}' does not exist.");
            return Err(ApiError::new(ErrorCode::UnknownTopicOrPartition, message));
        };
        *bytes += size(topic.configs());
        let configs = alter_topic_configs(topic.configs(), edit)?;
        *bytes += size(&configs).saturating_sub(size(topic.configs()));
        Ok((configs != *topic.configs()).then(|| Record::TopicConfigs(topic.id(), configs)))
    }

    fn altered_broker(
        &self,
        id: Option<BrokerId>,
        edit: &ConfigEdit,
        bytes: &mut usize,
    ) -> Result<Option<Record>, ApiError> {
        if let Some(id) = id.filter(|id| self.image.broker(*id).is_none()) {
            return Err(ApiError::new(ErrorCode::BrokerIdNotRegistered, format!("No node with id {id} found.")));
        }
        let current = self.image.broker_configs(id);
        *bytes += size(current);
        let configs = alter_broker_configs(current, edit, id.map_or(BrokerScope::Cluster, |_| BrokerScope::Broker))?;
        *bytes += size(&configs).saturating_sub(size(current));
        Ok((configs != *current).then_some(Record::BrokerConfigs(id, DynamicConfigs(configs))))
    }

    fn altered_group(&self, name: &str, edit: &ConfigEdit, bytes: &mut usize) -> Result<Option<Record>, ApiError> {
        let current = self.image.group_configs(name);
        *bytes += name.len() + size(current);
        let configs = alter_group_configs(current, edit)?;
        *bytes += size(&configs).saturating_sub(size(current));
        Ok((configs != *current).then(|| Record::GroupConfigs(name.to_owned(), configs)))
    }
}

fn size(configs: &BTreeMap<String, String>) -> usize {
    configs.iter().map(|(name, value)| name.len() + value.len()).sum()
}
