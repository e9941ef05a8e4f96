//! The quorum, as its leader sees it. Only this names the true controller: Metadata names any broker in its place.

use ringmill_net::client::requests::topic_name;
use ringmill_wire::messages::DescribeQuorumRequest;
use ringmill_wire::messages::describe_quorum_request::{PartitionData, TopicData};
use ringmill_wire::messages::describe_quorum_response::ReplicaState;
use ringmill_wire::topic::CLUSTER_METADATA;
use ringmill_wire::{BrokerId, DirectoryId};
use serde_json::{Value, json};

use crate::cli::remote::{Fault, Remote, To, check, only, or_dash};
use crate::cli::terminal::Table;

/// A voter that runs is heard from several times a second.
const LONGEST_SILENCE_MS: i64 = 5000;

pub(super) struct Quorum {
    pub(super) leader: BrokerId,
    pub(super) epoch: i32,
    high_watermark: i64,
    voters: Vec<Member>,
    observers: Vec<Member>,
}

/// What the leader has never heard of is `None`.
struct Member {
    id: BrokerId,
    directory: Option<DirectoryId>,
    log_end: Option<i64>,
    /// How many entries it has fewer than the leader.
    lag: Option<i64>,
    silence_ms: Option<i64>,
}

impl Quorum {
    /// One attempt.
    pub(super) fn describe(remote: &mut Remote) -> Result<Self, Fault> {
        let log = TopicData::default().with_topic_name(topic_name(CLUSTER_METADATA));
        let request =
            DescribeQuorumRequest::default().with_topics(vec![log.with_partitions(vec![PartitionData::default()])]);
        let response = remote.call(To::Any, &request)?;
        check(response.error_code, response.error_message.as_deref())?;
        let log = only(only(response.topics)?.partitions)?;
        check(log.error_code, log.error_message.as_deref())?;
        // Ages go by the leader's clock, which need not agree with ours.
        let all = || log.current_voters.iter().chain(&log.observers);
        let now_ms = all().map(|state| state.last_fetch_timestamp).max().unwrap_or(0);
        let leader_end = all().map(|state| state.log_end_offset).max().unwrap_or(0);
        let member = |state: &ReplicaState| {
            let log_end = Some(state.log_end_offset).filter(|end| *end >= 0);
            let heard_ms = Some(state.last_fetch_timestamp).filter(|heard| *heard >= 0);
            Member {
                id: BrokerId(state.replica_id.0),
                directory: Some(DirectoryId(state.replica_directory_id)).filter(|id| *id != DirectoryId::ZERO),
                log_end,
                lag: log_end.map(|end| leader_end - end),
                silence_ms: heard_ms.map(|heard| now_ms - heard),
            }
        };
        let [voters, observers] = [&log.current_voters, &log.observers].map(|states| {
            let mut members: Vec<_> = states.iter().map(member).collect();
            members.sort_by_key(|member| member.id);
            members
        });
        let (leader, epoch) = (BrokerId(log.leader_id.0), log.leader_epoch);
        Ok(Self { leader, epoch, high_watermark: log.high_watermark, voters, observers })
    }

    /// Whether every voter is in touch.
    pub(super) fn is_whole(&self) -> bool {
        self.voters.iter().all(|voter| voter.silence_ms.is_some_and(|silence| silence <= LONGEST_SILENCE_MS))
    }

    pub(super) fn table(&self) -> Table {
        let mut table = Table::new(&["NODE", "ROLE", "DIRECTORY", "LOG END", "LAG", "LAST HEARD"]);
        let voters = self.voters.iter().map(|voter| (if voter.id == self.leader { "leader" } else { "voter" }, voter));
        for (role, member) in voters.chain(self.observers.iter().map(|observer| ("observer", observer))) {
            let Member { id, directory, log_end, lag, silence_ms } = member;
            let heard = silence_ms.map(|ms| format!("{:.1} s ago", ms as f64 / 1000.0));
            table.row(&[id, &role, &or_dash(*directory), &or_dash(*log_end), &or_dash(*lag), &or_dash(heard)]);
        }
        table
    }

    pub(super) fn json(&self) -> Value {
        let member = |member: &Member| {
            json!({
                "id": member.id.0, "directory_id": member.directory.map(|id| id.to_string()),
                "log_end_offset": member.log_end, "lag": member.lag, "last_heard_ms_ago": member.silence_ms,
            })
        };
        let [voters, observers] = [&self.voters, &self.observers].map(|all| all.iter().map(member).collect::<Value>());
        json!({ "high_watermark": self.high_watermark, "voters": voters, "observers": observers })
    }
}
