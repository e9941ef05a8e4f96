//! Everyday operations on one broker, each with the broker's error code as its error. None retries.

use bytes::Bytes;
use ringmill_wire::messages::fetch_response::PartitionData;
use ringmill_wire::messages::{DeleteTopicsRequest, MetadataResponse};
use ringmill_wire::{ApiError, ErrorCode, Offset, ProducerId, StrBytes, TopicId};

use super::requests::{self, EARLIEST, LATEST, Topic};
use super::{ByteStream, ClientError, Connection, FetchedRecord, unpack};

/// What an idempotent producer puts in its batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    /// Its id.
    pub id: ProducerId,
    /// Its epoch.
    pub epoch: i16,
}

impl<S: ByteStream> Connection<S> {
    /// The brokers, and the named topics or all of them. It creates none. Each topic has an error code of its own.
    pub async fn metadata(&mut self, names: Option<&[&str]>) -> Result<MetadataResponse, ClientError> {
        let response = self.call(&requests::metadata(names)).await?;
        check(response.error_code, None)?;
        Ok(response)
    }

    /// The topic that has this name.
    pub async fn topic(&mut self, name: &str) -> Result<Topic, ClientError> {
        let topic = only(self.metadata(Some(&[name])).await?.topics)?;
        check(topic.error_code, None)?;
        Ok(Topic { name: name.to_owned(), id: TopicId(topic.topic_id) })
    }

    /// Creates a topic. A count of -1 leaves the choice to the broker. Its leaders may need a moment more.
    pub async fn create_topic(
        &mut self,
        name: &str,
        partitions: i32,
        replicas: i16,
        configs: &[(&str, &str)],
    ) -> Result<Topic, ClientError> {
        let topic = only(self.call(&requests::create_topic(name, partitions, replicas, configs)).await?.topics)?;
        check(topic.error_code, topic.error_message)?;
        Ok(Topic { name: name.to_owned(), id: TopicId(topic.topic_id) })
    }

    /// Deletes a topic.
    pub async fn delete_topic(&mut self, name: &str) -> Result<(), ClientError> {
        let request = requests::delete_topic(name, self.version::<DeleteTopicsRequest>()?);
        let topic = only(self.call(&request).await?.responses)?;
        check(topic.error_code, topic.error_message)
    }

    /// A new idempotent producer.
    pub async fn init_producer_id(&mut self) -> Result<Producer, ClientError> {
        let response = self.call(&requests::init_producer_id()).await?;
        check(response.error_code, None)?;
        Ok(Producer { id: ProducerId(response.producer_id.0), epoch: response.producer_epoch })
    }

    /// Appends a batch with acks=all, and returns the offset of its first record.
    pub async fn produce(&mut self, topic: &Topic, partition: i32, batch: Bytes) -> Result<Offset, ClientError> {
        let response = self.call(&requests::produce(topic, [(partition, batch)])).await?;
        let answer = only(only(response.responses)?.partition_responses)?;
        check(answer.error_code, answer.error_message)?;
        Ok(Offset(answer.base_offset))
    }

    /// The batches from the one that holds `offset` on, about 1 MiB of them, with no wait. See [`unpack`].
    pub async fn fetch(&mut self, topic: &Topic, partition: i32, offset: Offset) -> Result<PartitionData, ClientError> {
        let response = self.call(&requests::fetch(topic, [(partition, offset)])).await?;
        check(response.error_code, None)?;
        let answer = only(only(response.responses)?.partitions)?;
        check(answer.error_code, None)?;
        Ok(answer)
    }

    /// The offset and timestamp of the first record dated `time` or later, if there is one.
    pub async fn offset_for_time(
        &mut self,
        topic: &Topic,
        partition: i32,
        time: i64,
    ) -> Result<Option<(Offset, i64)>, ClientError> {
        let response = self.call(&requests::list_offsets(topic, [(partition, time)])).await?;
        let answer = only(only(response.topics)?.partitions)?;
        check(answer.error_code, None)?;
        Ok((answer.offset >= 0).then_some((Offset(answer.offset), answer.timestamp)))
    }

    /// The log start offset.
    pub async fn start_offset(&mut self, topic: &Topic, partition: i32) -> Result<Offset, ClientError> {
        self.bound(topic, partition, EARLIEST).await
    }

    /// The high watermark.
    pub async fn end_offset(&mut self, topic: &Topic, partition: i32) -> Result<Offset, ClientError> {
        self.bound(topic, partition, LATEST).await
    }

    /// All of a partition, in memory, at least as far as it reached when the call began. Aborted records are included.
    pub async fn read_partition(&mut self, topic: &Topic, partition: i32) -> Result<Vec<FetchedRecord>, ClientError> {
        let mut offset = self.start_offset(topic, partition).await?;
        let end = self.end_offset(topic, partition).await?;
        let mut records = Vec::new();
        while offset < end {
            let batches = self.fetch(topic, partition, offset).await?.records.unwrap_or_default();
            let next = unpack(&batches, offset, &mut records)?;
            if next == offset {
                return Err(ClientError::Unexpected("a fetch below the high watermark gave no whole batch"));
            }
            offset = next;
        }
        Ok(records)
    }

    async fn bound(&mut self, topic: &Topic, partition: i32, which: i64) -> Result<Offset, ClientError> {
        let found = self.offset_for_time(topic, partition, which).await?;
        found.map(|(offset, _)| offset).ok_or(ClientError::Unexpected("a partition has no start or no end"))
    }
}

fn only<T>(answers: Vec<T>) -> Result<T, ClientError> {
    let [answer] = answers.try_into().map_err(|_| ClientError::Unexpected("one question got no answer, or several"))?;
    Ok(answer)
}

fn check(code: i16, message: Option<StrBytes>) -> Result<(), ClientError> {
    match ErrorCode::from_code(code) {
        ErrorCode::None => Ok(()),
        code => {
            let message = message.filter(|message| !message.is_empty()).map(|message| message.to_string());
            Err(ApiError { code, message }.into())
        }
    }
}
