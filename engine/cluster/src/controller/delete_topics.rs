//! DeleteTopics.

use std::collections::BTreeSet;

use ringmill_wire::{ApiError, BrokerId, ErrorCode, TopicId};

use super::{
    Controller, DeletedTopic, MAX_PARTITIONS_PER_OPERATION, TopicToDelete, distinct, duplicate_name,
    oversized_operation,
};
use crate::{Record, Topic};

impl Controller {
    pub(super) fn delete_topics(&mut self, requests: &[TopicToDelete]) -> Vec<DeletedTopic> {
        let requests = distinct(requests, |request| request);
        let refuse_all = |error: ApiError| requests.iter().map(|(request, _)| request.refused(error.clone())).collect();
        if !self.settings.delete_topic_enable {
            return refuse_all(ApiError::new(ErrorCode::TopicDeletionDisabled, "Topic deletion is disabled."));
        }
        let results = self.resolve(&requests);
        let doomed: Vec<TopicId> = results.iter().filter(|topic| topic.result.is_ok()).map(|topic| topic.id).collect();
        if doomed.len() > MAX_PARTITIONS_PER_OPERATION {
            return refuse_all(oversized_operation());
        }
        doomed.into_iter().for_each(|id| self.emit(Record::TopicRemoval(id)));
        results
    }

    /// The deleted topic is remembered until the last of its brokers has said this.
    pub(super) fn note_deletion(&mut self, broker: BrokerId, topic: TopicId) {
        if self.image.deleted_topic(topic).is_some_and(|left| left.brokers.contains(&broker)) {
            self.emit(Record::ReplicasDeleted(topic, broker));
        }
    }

    /// A topic that is named once by name and once by id is spared, and has one result.
    fn resolve(&self, requests: &[(&TopicToDelete, bool)]) -> Vec<DeletedTopic> {
        let found: Vec<_> =
            requests.iter().map(|&(request, repeated)| (request, self.find(request, repeated))).collect();
        let by_id: BTreeSet<TopicId> =
            requests.iter().filter(|(request, _)| request.name.is_none()).map(|(request, _)| request.id).collect();
        let by_name: BTreeSet<TopicId> = found
            .iter()
            .filter(|(request, _)| request.name.is_some())
            .filter_map(|(_, topic)| Some(topic.as_ref().ok()?.id()))
            .collect();

        let outcome = |(request, topic): (&TopicToDelete, Result<&Topic, ApiError>)| {
            let topic = match topic {
                Ok(topic) => topic,
                Err(error) => return Some(request.refused(error)),
            };
            let result = match request.name {
                None if by_name.contains(&topic.id()) => return None,
                Some(_) if by_id.contains(&topic.id()) => {
                    Err(invalid("The provided topic name maps to an ID that was already supplied."))
                }
                _ => Ok(()),
            };
            Some(DeletedTopic { name: Some(topic.name().to_owned()), id: topic.id(), result })
        };
        found.into_iter().filter_map(outcome).collect()
    }

    fn find(&self, request: &TopicToDelete, repeated: bool) -> Result<&Topic, ApiError> {
        request.check_form()?;
        match (&request.name, request.id) {
            (None, _) if repeated => Err(invalid("Duplicate topic id.")),
            (None, id) => self.image.topic_by_id(id).ok_or(ErrorCode::UnknownTopicId.into()),
            (Some(_), _) if repeated => Err(duplicate_name()),
            (Some(name), _) => self.image.topic(name).ok_or(ErrorCode::UnknownTopicOrPartition.into()),
        }
    }
}

impl TopicToDelete {
    /// It must have a name or an id, and not both.
    pub fn check_form(&self) -> Result<(), ApiError> {
        match (&self.name, self.id) {
            (None, TopicId::ZERO) => Err(invalid("Neither topic name nor id were specified.")),
            (None, _) | (_, TopicId::ZERO) => Ok(()),
            _ => Err(invalid("You may not specify both topic name and topic id.")),
        }
    }
}

fn invalid(message: &str) -> ApiError {
    ApiError::new(ErrorCode::InvalidRequest, message)
}
