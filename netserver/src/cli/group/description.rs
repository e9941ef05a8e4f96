//! A group of either protocol, as its coordinator tells of it.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Buf;
use ringmill_net::client::requests::text;
use ringmill_wire::messages::offset_fetch_request::OffsetFetchRequestGroup;
use ringmill_wire::messages::{ConsumerGroupDescribeRequest, DescribeGroupsRequest, GroupId, OffsetFetchRequest};
use ringmill_wire::topic::CONSUMER_OFFSETS;
use ringmill_wire::{ErrorCode, Offset};

use crate::cli::Failure;
use crate::cli::remote::{Fault, Place, Remote, To, check, counted, only};
use crate::cli::terminal::plain;

pub(super) struct Group {
    pub(super) id: String,
    /// `classic` or `consumer`.
    pub(super) kind: &'static str,
    pub(super) state: String,
    pub(super) assignor: Option<String>,
    pub(super) members: Vec<Member>,
    pub(super) committed: BTreeMap<Place, Offset>,
}

pub(super) struct Member {
    pub(super) id: String,
    pub(super) instance_id: Option<String>,
    pub(super) client_id: String,
    pub(super) host: String,
    pub(super) partitions: BTreeSet<Place>,
}

impl Group {
    pub(super) fn find(remote: &mut Remote, id: &str) -> Result<Option<Self>, Failure> {
        let found = remote.persist(|remote| {
            // To ask for a coordinator would create this topic, and with too few brokers would wait for it in vain.
            if remote.topics(Some(&[CONSUMER_OFFSETS])).is_ok_and(|topics| topics.is_empty()) {
                return Ok(None);
            }
            let described = match describe_consumer_group(remote, id) {
                Err(fault) if is_of_another_kind(&fault) => describe_classic_group(remote, id),
                described => described,
            };
            let mut group = match described {
                Err(fault) if fault.code() == Some(ErrorCode::GroupIdNotFound) => return Ok(None),
                described => described?,
            };
            group.members.sort_by(|a, b| a.id.cmp(&b.id));
            Ok(Some(Self { committed: committed_offsets(remote, id)?, ..group }))
        });
        found.map_err(|fault| fault.during(format_args!("describe group '{id}'")))
    }

    /// A group that must exist.
    pub(super) fn get(remote: &mut Remote, id: &str) -> Result<Self, Failure> {
        Self::find(remote, id)?.ok_or_else(|| {
            Failure::new(format_args!("there is no group '{}'", plain(id)), "`ringmill group list` lists the groups")
        })
    }

    /// Members would commit over a change, and the coordinator refuses it.
    pub(super) fn check_inactive(&self) -> Result<(), Failure> {
        let Some(member) = self.members.first() else { return Ok(()) };
        let (members, client, host) = (counted(self.members.len(), "member"), &member.client_id, &member.host);
        let message = format!("group '{}' is active, with {members}, such as client '{client}' on {host}", self.id);
        Err(Failure::new(plain(&message), "stop its consumers, and wait until `ringmill group describe` says Empty"))
    }
}

fn is_of_another_kind(fault: &Fault) -> bool {
    matches!(fault, Fault::Unsupported(_))
        || matches!(fault.code(), Some(ErrorCode::GroupIdNotFound | ErrorCode::UnsupportedVersion))
}

fn describe_consumer_group(remote: &mut Remote, id: &str) -> Result<Group, Fault> {
    let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![GroupId(text(id))]);
    let group = only(remote.call(To::Coordinator(id), &request)?.groups)?;
    check(group.error_code, group.error_message.as_deref())?;
    let members = group.members.iter().map(|member| {
        let topics = member.assignment.topic_partitions.iter();
        let places =
            topics.flat_map(|topic| topic.partitions.iter().map(|index| (topic.topic_name.to_string(), *index)));
        Member {
            id: member.member_id.to_string(),
            instance_id: member.instance_id.as_deref().map(str::to_owned),
            client_id: member.client_id.to_string(),
            host: member.client_host.to_string(),
            partitions: places.collect(),
        }
    });
    Ok(Group {
        id: id.to_owned(),
        kind: "consumer",
        state: group.group_state.to_string(),
        assignor: (!group.assignor_name.is_empty()).then(|| group.assignor_name.to_string()),
        members: members.collect(),
        committed: BTreeMap::new(),
    })
}

fn describe_classic_group(remote: &mut Remote, id: &str) -> Result<Group, Fault> {
    let request = DescribeGroupsRequest::default().with_groups(vec![GroupId(text(id))]);
    let group = only(remote.call(To::Coordinator(id), &request)?.groups)?;
    check(group.error_code, group.error_message.as_deref())?;
    // That is how versions before 6 say that there is no such group.
    if group.group_state.as_str() == "Dead" {
        return Err(ErrorCode::GroupIdNotFound.into());
    }
    let is_of_consumers = group.protocol_type.as_str() == "consumer";
    let members = group.members.iter().map(|member| Member {
        id: member.member_id.to_string(),
        instance_id: member.group_instance_id.as_deref().map(str::to_owned),
        client_id: member.client_id.to_string(),
        host: member.client_host.to_string(),
        partitions: is_of_consumers.then(|| assigned(&member.member_assignment)).flatten().unwrap_or_default(),
    });
    Ok(Group {
        id: id.to_owned(),
        kind: "classic",
        state: group.group_state.to_string(),
        assignor: (!group.protocol_data.is_empty()).then(|| group.protocol_data.to_string()),
        members: members.collect(),
        committed: BTreeMap::new(),
    })
}

/// The partitions in what a classic group's leader gave a member. No broker checks those bytes.
fn assigned(mut bytes: &[u8]) -> Option<BTreeSet<Place>> {
    let (_version, mut places) = (bytes.try_get_i16().ok()?, BTreeSet::new());
    for _ in 0..bytes.try_get_i32().ok()? {
        let length = usize::from(bytes.try_get_u16().ok()?);
        let topic = str::from_utf8(bytes.split_off(..length)?).ok()?;
        ringmill_wire::topic::validate_name(topic).ok()?;
        for _ in 0..bytes.try_get_i32().ok()? {
            places.insert((topic.to_owned(), bytes.try_get_i32().ok()?));
        }
    }
    Some(places)
}

fn committed_offsets(remote: &mut Remote, id: &str) -> Result<BTreeMap<Place, Offset>, Fault> {
    let asked = OffsetFetchRequestGroup::default().with_group_id(GroupId(text(id))).with_topics(None);
    let group =
        only(remote.call(To::Coordinator(id), &OffsetFetchRequest::default().with_groups(vec![asked]))?.groups)?;
    check(group.error_code, None)?;
    let mut committed = BTreeMap::new();
    for topic in &group.topics {
        for partition in &topic.partitions {
            check(partition.error_code, None)?;
            let (place, offset) = ((topic.name.to_string(), partition.partition_index), partition.committed_offset);
            committed.extend((offset >= 0).then_some((place, Offset(offset))));
        }
    }
    Ok(committed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_assignment_that_is_cut_short_or_claims_too_much_gives_no_partitions() {
        let whole = b"\0\x03\0\0\0\x01\0\x01t\0\0\0\x02\0\0\0\x04\0\0\0\x07";
        assert_eq!(assigned(whole), Some([("t".to_owned(), 4), ("t".to_owned(), 7)].into()));
        assert!((0..whole.len()).all(|length| assigned(&whole[..length]).is_none()));
        assert_eq!(assigned(b"\0\0\x7f\xff\xff\xff\0\x01t\x7f\xff\xff\xff"), None);
    }
}
