//! Kafka's `GroupMetadataKey` and `GroupMetadataValue`.

use bytes::Bytes;

use crate::codec::{Reader, Writer};
use crate::groups::Name;
use crate::{Record, RecordError};

pub(in crate::groups) const RECORD_TYPE: i16 = 2;

/// A group that is `Stable`, or `Empty` if it has no members.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(in crate::groups) struct StoredGroup {
    /// Empty until a member has joined.
    pub protocol_type: Name,
    pub generation: i32,
    pub protocol: Option<Name>,
    pub leader: Option<Name>,
    /// When it came to this state. Versions 0 and 1 do not say.
    pub state_unix_ms: Option<i64>,
    pub members: Vec<StoredMember>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::groups) struct StoredMember {
    pub id: Name,
    pub profile: Profile,
    /// Its metadata for the group's protocol.
    pub subscription: Bytes,
    pub assignment: Bytes,
}

/// What a member says of itself on joining.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::groups) struct Profile {
    /// Set for a static member.
    pub instance_id: Option<Name>,
    pub client_id: Name,
    pub client_host: Name,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
}

/// The rebalance timeout in force. The first versions of the request and of the record have none, which reads as -1.
pub(super) fn rebalance_timeout_ms(given_ms: i32, session_timeout_ms: i32) -> i32 {
    if given_ms == -1 { session_timeout_ms } else { given_ms }
}

pub(in crate::groups) fn encode_record(id: &str, stored: Option<&StoredGroup>) -> Record {
    Record { key: Writer::key(RECORD_TYPE).string(id).finish(), value: stored.map(StoredGroup::encode) }
}

impl StoredGroup {
    pub fn decode(value: &[u8]) -> Result<Self, RecordError> {
        let (version, mut value) = Reader::value(value, 4, 4)?;
        let group = Self {
            protocol_type: value.string()?.into(),
            generation: value.i32()?,
            protocol: value.nullable_string()?.map(Name::from),
            leader: value.nullable_string()?.map(Name::from),
            state_unix_ms: if version >= 2 { Some(value.i64()?).filter(|&time| time != -1) } else { None },
            members: value.array(|member| StoredMember::decode(member, version))?,
        };
        value.skip_tags()?;
        if group.protocol.is_none() && !group.members.is_empty() {
            return Err(RecordError("its group has members and no protocol".to_owned()));
        }
        Ok(group)
    }

    fn encode(&self) -> Bytes {
        Writer::value(3, false)
            .string(&self.protocol_type)
            .i32(self.generation)
            .nullable_string(self.protocol.as_deref())
            .nullable_string(self.leader.as_deref())
            .i64(self.state_unix_ms.unwrap_or(-1))
            .array(&self.members, |value, member| {
                value
                    .string(&member.id)
                    .nullable_string(member.profile.instance_id.as_deref())
                    .string(&member.profile.client_id)
                    .string(&member.profile.client_host)
                    .i32(member.profile.rebalance_timeout_ms)
                    .i32(member.profile.session_timeout_ms)
                    .bytes(&member.subscription)
                    .bytes(&member.assignment);
            })
            .finish()
    }
}

impl StoredMember {
    fn decode(value: &mut Reader<'_>, version: i16) -> Result<Self, RecordError> {
        let id = value.string()?.into();
        let mut profile = Profile {
            instance_id: if version >= 3 { value.nullable_string()?.map(Name::from) } else { None },
            client_id: value.string()?.into(),
            client_host: value.string()?.into(),
            rebalance_timeout_ms: if version >= 1 { value.i32()? } else { -1 },
            session_timeout_ms: value.i32()?,
        };
        profile.rebalance_timeout_ms = rebalance_timeout_ms(profile.rebalance_timeout_ms, profile.session_timeout_ms);
        let subscription = Bytes::copy_from_slice(value.bytes()?);
        let assignment = Bytes::copy_from_slice(value.bytes()?);
        value.skip_tags()?;
        Ok(Self { id, profile, subscription, assignment })
    }
}
