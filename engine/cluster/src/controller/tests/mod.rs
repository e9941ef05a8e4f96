//! Scenarios in which every decision commits at once.

mod access;
mod alter_configs;
mod brokers;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod elections;
mod histories;
mod isr;
mod moves;
mod placement;
mod policy;
mod slots;
mod story;

use ringmill_config::{ConfigEdit, ConfigOperation};
use ringmill_wire::{BrokerId, ClusterId, DirectoryId};

use self::story::Stop;
use super::*;
use crate::{BrokerEpoch, BrokerState, Partition, Registration, Topic};

const SETTINGS: ControllerSettings = ControllerSettings {
    num_partitions: 3,
    default_replication_factor: 1,
    delete_topic_enable: true,
    unclean_election: false,
};

struct Cluster {
    controller: Controller,
    /// Built from the decisions' records alone.
    committed: Image,
    random: u128,
    notices: Vec<String>,
    /// How many records the last decision had.
    written: usize,
}

impl Cluster {
    fn of(brokers: i32) -> Self {
        let mut committed = Image::default();
        committed.apply(&Record::Founding(ClusterId::from_random(0))).unwrap();
        let controller = Controller::new(SETTINGS, committed.clone());
        let mut cluster = Self { controller, committed, random: 0, notices: Vec::new(), written: 0 };
        (1..=brokers).for_each(|id| _ = cluster.start(id, Stop::Crash));
        cluster
    }

    fn restart_controller(&mut self, settings: ControllerSettings) {
        self.controller = Controller::new(settings, self.committed.clone());
    }

    fn ask(&mut self, request: ControllerRequest) -> ControllerResponse {
        assert_eq!(ControllerRequest::decode(&request.encode()).as_ref(), Ok(&request));
        let decision = self.controller.handle(request, || {
            self.random += 1;
            self.random
        });
        assert_eq!(ControllerResponse::decode(&decision.response.encode()).as_ref(), Ok(&decision.response));
        decision.records.iter().for_each(|record| self.committed.apply(record).unwrap());
        self.notices.extend(decision.notices);
        self.written = decision.records.len();
        decision.response
    }

    fn alter(&mut self, edits: Vec<(ConfigResource, ConfigEdit)>, validate_only: bool) -> Vec<ErrorCode> {
        let request = ControllerRequest::AlterConfigs { edits, validate_only };
        let ControllerResponse::AlterConfigs(results) = self.ask(request) else {
            panic!("the answer is to another request")
        };
        codes(&results)
    }

    fn create_all(&mut self, topics: Vec<NewTopic>, validate_only: bool) -> Vec<Result<CreatedTopic, ApiError>> {
        let request = ControllerRequest::CreateTopics { topics, validate_only };
        let ControllerResponse::CreateTopics(rows) = self.ask(request) else {
            panic!("the answer is to another request")
        };
        rows.into_iter().map(|row| row.result).collect()
    }

    fn create(&mut self, topic: NewTopic) -> Result<CreatedTopic, ApiError> {
        self.create_all(vec![topic], false).remove(0)
    }

    fn grow_all(&mut self, topics: Vec<NewPartitions>, validate_only: bool) -> Vec<Result<(), ApiError>> {
        let request = ControllerRequest::CreatePartitions { topics, validate_only };
        let ControllerResponse::CreatePartitions(rows) = self.ask(request) else {
            panic!("the answer is to another request")
        };
        rows.into_iter().map(|row| row.result).collect()
    }

    fn grow(&mut self, topic: NewPartitions) -> Result<(), ApiError> {
        self.grow_all(vec![topic], false).remove(0)
    }

    fn delete(&mut self, topics: Vec<TopicToDelete>) -> Vec<DeletedTopic> {
        let ControllerResponse::DeleteTopics(rows) = self.ask(ControllerRequest::DeleteTopics(topics)) else {
            panic!("the answer is to another request")
        };
        rows
    }

    fn topic(&self, name: &str) -> &Topic {
        self.committed.topic(name).unwrap()
    }

    fn names(&self) -> Vec<&str> {
        self.committed.topics().map(Topic::name).collect()
    }

    fn replicas(&self, name: &str) -> Vec<Vec<BrokerId>> {
        self.topic(name).partitions().map(|(_, partition)| partition.replicas.clone()).collect()
    }
}

fn topic(name: &str, partitions: i32) -> NewTopic {
    NewTopic { partitions, ..NewTopic::with_defaults(name) }
}

fn to(name: &str, count: i32) -> NewPartitions {
    NewPartitions { name: name.into(), count, assignments: None }
}

fn set(resource: ConfigResource, configs: &[(&str, &str)]) -> (ConfigResource, ConfigEdit) {
    let operations = configs.iter().map(|(name, value)| (name.to_string(), ConfigOperation::Set(value.to_string())));
    (resource, ConfigEdit { replace: false, operations: operations.collect() })
}

fn named(name: &str) -> ConfigResource {
    ConfigResource::Topic(name.into())
}

fn by_name(name: &str) -> TopicToDelete {
    TopicToDelete { name: Some(name.into()), id: TopicId::ZERO }
}

fn ids(brokers: &[i32]) -> Vec<BrokerId> {
    brokers.iter().copied().map(BrokerId).collect()
}

fn codes<T>(results: &[Result<T, ApiError>]) -> Vec<ErrorCode> {
    results.iter().map(|result| result.as_ref().map_or_else(|error| error.code, |_| ErrorCode::None)).collect()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, ApiError>, code: ErrorCode, words: &str) {
    let error = result.unwrap_err();
    assert!(error.code == code && error.message_or_default().contains(words), "{error}");
}
