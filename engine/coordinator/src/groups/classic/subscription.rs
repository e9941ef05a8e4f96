//! The one thing that is read of a member's metadata: the topics that a consumer subscribes to.

use std::collections::BTreeSet;

use crate::codec::Reader;
use crate::groups::Name;

/// The protocol type whose metadata is a subscription.
pub(super) const CONSUMER_PROTOCOL_TYPE: &str = "consumer";

/// The topics that any of the subscriptions names, or `None` if one cannot be read.
pub(super) fn subscribed_topics<'a>(subscriptions: impl Iterator<Item = &'a [u8]>) -> Option<BTreeSet<Name>> {
    let mut topics = BTreeSet::new();
    for subscription in subscriptions {
        let mut reader = Reader::new(subscription, false);
        // Every version begins with the topics.
        let _version = reader.i16().ok()?;
        let read = reader.array::<(), ()>(|reader| {
            let topic = reader.string()?;
            if !topics.contains(topic) {
                topics.insert(Name::from(topic));
            }
            Ok(())
        });
        read.ok()?;
    }
    Some(topics)
}
