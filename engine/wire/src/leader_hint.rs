//! Where a refused client should go instead (KIP-951). Produce and Fetch responses say it the same way.

use bytes::{BufMut, BytesMut};

use crate::writer::Writer;
use crate::{BrokerId, LeaderEpoch, StrBytes};

/// Who leads a partition, as far as the answering broker knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CurrentLeader {
    /// The leader.
    pub id: BrokerId,
    /// Its epoch.
    pub epoch: LeaderEpoch,
}

/// The address of a broker that a [`CurrentLeader`] names, on the listener that the client came by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeEndpoint {
    /// The broker.
    pub id: BrokerId,
    /// Its advertised host.
    pub host: StrBytes,
    /// Its advertised port.
    pub port: u16,
    /// Its rack.
    pub rack: Option<StrBytes>,
}

impl CurrentLeader {
    pub(crate) fn write_tagged(self, writer: &mut Writer<'_>, tag: u8) {
        writer.tag(tag, 4 + 4 + 1);
        writer.out.put_i32(self.id.0);
        writer.out.put_i32(self.epoch.0);
        writer.tag_count(0);
    }
}

/// Ends a response, whose only tagged field is the list of endpoints.
#[inline]
pub(crate) fn write_endpoints(writer: &mut Writer<'_>, endpoints: &[NodeEndpoint]) {
    if endpoints.is_empty() {
        return writer.tag_count(0);
    }
    // The size comes first, and this is rare enough to learn it by writing the list aside.
    let mut list = Writer { out: &mut BytesMut::new(), flexible: true };
    list.length(endpoints.len());
    for endpoint in endpoints {
        list.out.put_i32(endpoint.id.0);
        list.string(&endpoint.host);
        list.out.put_i32(endpoint.port.into());
        list.nullable_string(endpoint.rack.as_deref());
        list.tag_count(0);
    }
    writer.tag_count(1);
    writer.tag(0, list.out.len());
    writer.out.put_slice(list.out);
}
