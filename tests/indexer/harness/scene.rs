//! One topic, one spec and one indexer, with a record of what was written.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;

use ringmill_net::client::Topic;
use serde_json::{Value, json};

use super::events::{self, Event, HOUR, Hours, MONDAY, millis};
use super::http::{Reply, SUPERVISORS};
use super::table::{Table, contents};
use super::{Broker, Client, Indexer, fresh_name, persist};

pub struct Scene {
    pub indexer: Indexer,
    pub client: Client,
    pub topic: Topic,
    pub partitions: i32,
    /// Of the data source `wiki`, in the flat form. It publishes only when told to.
    pub spec: Value,
    /// What must be indexed, each once.
    pub expected: Vec<Event>,
    next_id: i64,
    pub broker: Arc<Broker>,
}

impl Scene {
    pub fn new(partitions: i32) -> Self {
        let broker = Broker::shared();
        Self::on(Client::connect(&broker.address), broker, partitions, &[])
    }

    pub fn on(mut client: Client, broker: Arc<Broker>, partitions: i32, configs: &[(&str, &str)]) -> Self {
        let topic = client.create_topic(&fresh_name(), partitions, configs);
        let spec = json!({
            "type": "kafka",
            "dataSchema": {
                "dataSource": "wiki",
                "timestampSpec": {"column": "time", "format": "auto"},
                "dimensionsSpec": {"dimensions": [{"name": "id", "type": "long"}, "page"]},
                "metricsSpec": [
                    {"type": "count", "name": "count"},
                    {"type": "longSum", "name": "added", "fieldName": "added"},
                ],
                "granularitySpec": {"segmentGranularity": "HOUR", "queryGranularity": "NONE", "rollup": true},
            },
            "ioConfig": {
                "topic": topic.name,
                "inputFormat": {"type": "json"},
                "consumerProperties": {"bootstrap.servers": broker.address},
                "useEarliestOffset": true,
                "period": "PT0.1S",
                "startDelay": "PT0S",
            },
            "tuningConfig": {"type": "kafka", "intermediateHandoffPeriod": "PT1H"},
        });
        Self { indexer: Indexer::start(), client, topic, partitions, spec, expected: Vec::new(), next_id: 0, broker }
    }

    /// New events, spread over three hours, and not yet written or expected.
    pub fn invent(&mut self, count: i64) -> Vec<Event> {
        self.next_id += count;
        (self.next_id - count..self.next_id).map(|id| Event { id, time: MONDAY + id % 3 * HOUR + id * 7 }).collect()
    }

    /// Writes `count` new events to each partition.
    pub fn write(&mut self, count: i64) {
        for partition in 0..self.partitions {
            let events = self.invent(count);
            self.write_to(partition, &events);
        }
    }

    pub fn write_to(&mut self, partition: i32, events: &[Event]) {
        self.client.produce(&self.topic, partition, &events::texts(events));
        self.expected.extend(events);
    }

    /// Writes records to partition 0, and expects nothing of them.
    pub fn write_raw(&mut self, values: &[impl AsRef<[u8]>]) {
        self.client.produce(&self.topic, 0, values);
    }

    #[track_caller]
    pub fn submit(&self) -> Value {
        self.indexer.http.post(SUPERVISORS, &self.spec).ok()
    }

    /// `route` follows the supervisor's own path.
    #[track_caller]
    pub fn get(&self, route: &str) -> Reply {
        self.indexer.http.get(&format!("{SUPERVISORS}/wiki{route}"))
    }

    #[track_caller]
    pub fn post(&self, route: &str, body: Value) -> Reply {
        self.indexer.http.post(&format!("{SUPERVISORS}/wiki{route}"), &body)
    }

    #[track_caller]
    pub fn order(&self, route: &str) -> Value {
        self.post(route, Value::Null).ok()
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.get("/status").ok()["payload"].take()
    }

    #[track_caller]
    pub fn wait_for_status(&self, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        persist(what, || match self.status() {
            status if condition(&status) => Ok(status),
            status => Err(status.to_string()),
        })
    }

    #[track_caller]
    pub fn wait_for_state(&self, state: &str) -> Value {
        self.wait_for_status(state, |status| status["detailedState"] == state)
    }

    /// Waits until just `count` tasks are reading.
    #[track_caller]
    pub fn wait_for_tasks(&self, count: usize) -> Vec<Value> {
        let status = self.wait_for_status(&format!("{count} tasks read"), |status| {
            status["state"] == "RUNNING" && list(&status["activeTasks"]).len() == count
        });
        list(&status["activeTasks"]).to_vec()
    }

    pub fn end_offsets(&mut self) -> Value {
        let end = |partition: i32| (partition.to_string(), self.client.end_offset(&self.topic, partition));
        (0..self.partitions).map(end).collect()
    }

    /// Tells each group that has a reading task to publish.
    #[track_caller]
    pub fn hand_off(&self) {
        let status = self.status();
        let mut groups: Vec<_> = list(&status["activeTasks"]).iter().map(|task| &task["groupId"]).collect();
        groups.dedup();
        if !groups.is_empty() {
            self.post("/taskGroups/handoff", json!({"taskGroupIds": groups})).ok();
        }
    }

    /// Has all of the topic published.
    #[track_caller]
    pub fn publish(&mut self) {
        let mut told = Vec::new();
        persist("the topic is published", || {
            let ends = self.end_offsets();
            self.try_publishing_to(&ends, &mut told)
        });
    }

    #[track_caller]
    pub fn publish_to(&self, offsets: Value) {
        let mut told = Vec::new();
        persist("the offsets are published", || self.try_publishing_to(&offsets, &mut told));
    }

    /// Tells each task once, when it has read to `offsets`: a handoff too many would publish the test's next rows.
    #[track_caller]
    fn try_publishing_to(&self, offsets: &Value, told: &mut Vec<[Value; 3]>) -> Result<(), String> {
        let status = self.status();
        if status["publishedOffsets"] == *offsets && list(&status["publishingTasks"]).is_empty() {
            return Ok(());
        }
        for task in list(&status["activeTasks"]) {
            let state = ["id", "startingOffsets", "currentOffsets"].map(|field| task[field].clone());
            let [_, start, current] = &state;
            let has_all = current.as_object().unwrap().iter().all(|(partition, offset)| offsets[partition] == *offset);
            if has_all && current != start && !told.contains(&state) {
                self.post("/taskGroups/handoff", json!({"taskGroupIds": [task["groupId"]]})).ok();
                told.push(state);
            }
        }
        Err(format!("wanted {offsets}, of {status}"))
    }

    /// A `timeseries` of all time.
    #[track_caller]
    pub fn query(&self, granularity: &str, aggregations: Value) -> Vec<Value> {
        let query = json!({
            "queryType": "timeseries",
            "dataSource": "wiki",
            "intervals": ["2000-01-01/2100-01-01"],
            "granularity": granularity,
            "aggregations": aggregations,
            "context": {"skipEmptyBuckets": true},
        });
        list(&self.indexer.http.post("/druid/v2", &query).ok()).to_vec()
    }

    #[track_caller]
    pub fn queried(&self) -> Hours {
        let sum = |name| json!({"type": "longSum", "name": name, "fieldName": name});
        let buckets = self.query("hour", json!([sum("count"), sum("added")]));
        let total = |bucket: &Value, name| bucket["result"][name].as_i64().unwrap();
        let hour = |bucket: &Value| (millis(&bucket["timestamp"]), (total(bucket, "count"), total(bucket, "added")));
        buckets.iter().map(hour).collect()
    }

    /// Waits until a query finds every expected event. No query on the way may find more.
    #[track_caller]
    pub fn wait_until_queryable(&self) {
        let expected = events::hours(&self.expected);
        persist("a query finds every event", || {
            let found = self.queried();
            let is_within =
                |(hour, (count, _)): (_, &(i64, i64))| expected.get(hour).is_some_and(|all| *count <= all.0);
            assert!(found.iter().all(is_within), "found {found:?}, of {expected:?}");
            if found == expected { Ok(()) } else { Err((found, expected.clone())) }
        });
    }

    pub fn table(&self) -> Table {
        Table::read(&self.indexer.root().join("wiki"))
    }

    /// The Parquet files in the table's directories that its log has never listed.
    pub fn orphans(&self) -> Vec<PathBuf> {
        let (files, table) = (contents(&self.indexer.root().join("wiki")), self.table());
        let is_data =
            |path: &PathBuf| path.extension() == Some(OsStr::new("parquet")) && !path.starts_with("_delta_log");
        files.into_keys().filter(is_data).filter(|path| !table.has_listed(path.to_str().unwrap())).collect()
    }

    #[track_caller]
    pub fn assert_table_holds(&self, events: &[Event]) {
        let row = |event: &Event| json!({"__time": event.time, "id": event.id, "page": event.page(), "count": 1, "added": event.added()});
        let mut events = events.to_vec();
        events.sort_by_key(|event| event.time);
        let mut rows = self.table().rows();
        // A column that only some specs add.
        rows.iter_mut().for_each(|row| _ = row.as_object_mut().unwrap().remove("user"));
        let ids: Vec<_> = rows.iter().map(|row| row["id"].as_i64().unwrap()).collect();
        assert_eq!(ids, events.iter().map(|event| event.id).collect::<Vec<_>>());
        assert_eq!(rows, events.iter().map(row).collect::<Vec<_>>());
    }

    /// The table and a query both have each expected event once, and no other.
    #[track_caller]
    pub fn assert_exact(&self) {
        self.assert_table_holds(&self.expected);
        assert_eq!(self.queried(), events::hours(&self.expected));
    }

    #[track_caller]
    pub fn publish_exactly(&mut self) {
        self.publish();
        self.assert_exact();
    }
}

#[track_caller]
pub fn list(array: &Value) -> &[Value] {
    array.as_array().unwrap_or_else(|| panic!("no list: {array}"))
}
