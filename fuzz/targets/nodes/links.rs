//! The greetings and frames of replication and call links. Each has one form, so it is written as it was read.

use ringmill_cluster::BrokerEpoch;
use ringmill_cluster::calls::{self, Call, Reply};
use ringmill_cluster::replication::{self, Answer, Report};
use ringmill_wire::{BrokerId, ClusterId, Uuid};

pub fn check(input: &[u8]) {
    if let Some((greeting, length)) = replication::Greeting::peek(input) {
        assert!(length <= input.len());
        assert_eq!(replication::Greeting::peek(&greeting.encode()).map(|(again, _)| again), Some(greeting));
    }
    if let Some((greeting, length)) = calls::Greeting::peek(input) {
        assert!(length <= input.len());
        assert_eq!(calls::Greeting::peek(&greeting.encode()).map(|(again, _)| again), Some(greeting));
    }

    let mut out = Vec::new();
    if let Ok((reports, length)) = replication::decode_frame::<Report>(input) {
        replication::encode_frame(&reports, 0, &mut out);
        assert_eq!(out[4..], input[..length]);
    }
    if let Ok((answers, length)) = replication::decode_frame::<Answer>(input) {
        replication::encode_frame(&answers, 0, &mut out);
        assert_eq!(out[4..], input[..length]);
    }
    if let Ok((number, call)) = calls::decode_frame::<Call>(input) {
        out.clear();
        calls::encode_frame(number, &call, &mut out);
        assert_eq!(out[4..], *input);
    }
    if let Ok((number, reply)) = calls::decode_frame::<Reply>(input) {
        out.clear();
        calls::encode_frame(number, &reply, &mut out);
        assert_eq!(calls::decode_frame(&out[4..]), Ok((number, reply)));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (cluster, node, epoch) = (ClusterId(Uuid::nil()), BrokerId(1), BrokerEpoch(1));
    let of_calls = calls::Greeting { cluster, caller: node, callee: node, callee_epoch: epoch, callee_shard: 0 };
    let of_replication = replication::Greeting {
        cluster,
        follower: node,
        follower_epoch: epoch,
        follower_shard: 0,
        leader: node,
        leader_epoch: epoch,
        leader_shard: 0,
    };
    // Zeros are a valid value of every field. A call must fill its frame, so each length is tried.
    let list_of_one = [&[0, 0, 0, 0, 1][..], &[0; 100]].concat();
    let enrolment = [&[0; 33][..], &[1], &[0; 100]].concat();
    let whole_call = |bytes: &[u8]| {
        let call =
            (0..bytes.len()).map(|length| &bytes[..length]).find(|call| calls::decode_frame::<Call>(call).is_ok());
        call.expect("some length is that of a call").to_vec()
    };
    vec![of_calls.encode(), of_replication.encode(), list_of_one, whole_call(&[0; 100]), whole_call(&enrolment)]
}
