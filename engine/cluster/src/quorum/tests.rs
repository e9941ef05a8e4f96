use ringmill_wire::{ProducerId, TopicId, Uuid};

use super::*;

const CLUSTER: ClusterId = ClusterId(Uuid::from_u128(0xc));
const VOTER: Voter = Voter { node: BrokerId(1), directory: DirectoryId(Uuid::from_u128(0xd)) };

/// A voter, and what it has synced.
struct Node {
    quorum: Quorum,
    checkpoint: Vec<u8>,
    appends: Vec<Vec<u8>>,
}

impl Node {
    fn start(checkpoint: Vec<u8>, appends: Vec<Vec<u8>>) -> Self {
        Self { quorum: Quorum::restore(VOTER, &checkpoint, &appends).unwrap(), checkpoint, appends }
    }

    fn founded() -> Self {
        Self::start(Quorum::found(CLUSTER, VOTER), Vec::new()).settled()
    }

    fn restarted(self) -> Self {
        Self::start(self.checkpoint, self.appends)
    }

    fn settled(mut self) -> Self {
        while let Some(progress) = self.quorum.poll().unwrap() {
            progress.append.into_iter().for_each(|append| self.sync(append));
        }
        self
    }

    fn creating(mut self, name: char) -> Self {
        self.quorum.propose(&[Record::Topic(TopicId(Uuid::from_u128(name.into())), name.into())]);
        self
    }

    fn next_append(&mut self) -> Append {
        self.quorum.poll().unwrap().unwrap().append.unwrap()
    }

    fn sync(&mut self, append: Append) {
        self.appends.push(append.bytes().to_vec());
        self.quorum.handle_synced(append);
    }

    fn compact(&mut self) {
        self.checkpoint = self.quorum.compact();
        self.appends.clear();
    }

    fn topics(&self) -> String {
        self.quorum.image().topics().map(|topic| topic.name()).collect()
    }
}

#[test]
fn a_founder_becomes_controller_with_one_sync_and_then_has_nothing_to_do() {
    let mut node = Node::founded();
    assert!(node.quorum.is_controller());
    assert_eq!(node.quorum.image().cluster_id(), CLUSTER);
    assert_eq!(node.appends.len(), 1);
    assert!(node.quorum.poll().unwrap().is_none());
}

#[test]
fn a_new_leader_is_not_controller_until_it_has_applied_an_entry_of_its_term() {
    let mut node = Node::founded().creating('a').settled().restarted();
    let first_of_term = node.next_append();
    assert!(!node.quorum.is_controller());
    assert_eq!(node.topics(), "");

    node.sync(first_of_term);
    let node = node.settled();
    assert!(node.quorum.is_controller());
    assert_eq!(node.topics(), "a");
}

#[test]
fn proposals_share_one_append_and_commit_only_once_it_is_synced() {
    let mut node = Node::founded().creating('a').creating('b');
    let refusal = node.quorum.propose(&[]);
    let append = node.next_append();
    assert!(node.quorum.poll().unwrap().is_none());
    assert!(node.quorum.applied() < refusal);

    node.sync(append);
    let progress = node.quorum.poll().unwrap().unwrap();
    assert_eq!(progress.delta.unwrap().changed.len(), 2);
    assert!(progress.append.is_none());
    assert_eq!(node.quorum.applied(), refusal);
}

#[test]
fn what_was_never_synced_is_gone_after_a_restart() {
    let mut node = Node::founded().creating('a').settled().creating('b');
    node.next_append();
    assert_eq!(node.restarted().settled().topics(), "a");
}

#[test]
fn a_checkpoint_stands_for_all_that_came_before() {
    let mut node = Node::founded().creating('a').settled();
    node.compact();
    let node = node.creating('b').settled();
    let (image, term) = (node.quorum.image().clone(), node.quorum.applied.term);

    let node = node.restarted().settled();
    assert_eq!(node.quorum.image(), &image);
    assert_eq!(node.quorum.applied.term, term + 1);
}

#[test]
fn a_checkpoint_keeps_entries_that_are_synced_but_not_yet_applied() {
    let mut node = Node::founded().creating('a').settled().creating('b');
    let append = node.next_append();
    node.sync(append);
    node.compact();

    let node = node.settled();
    assert_eq!(node.topics(), "ab");
    assert_eq!(node.restarted().settled().topics(), "ab");
}

#[test]
fn a_checkpoint_does_not_grow_with_history() {
    let mut node = Node::founded();
    node.compact();
    let size = node.checkpoint.len();
    for next in 1..100 {
        node.quorum.propose(&[Record::ProducerIds(ProducerId(next))]);
        node = node.settled();
    }
    node.compact();
    assert_eq!(node.checkpoint.len(), size);
}

#[test]
fn proposals_pause_while_too_much_waits_for_the_disk() {
    let mut node = Node::founded();
    node.quorum.propose(&[Record::Topic(TopicId::from_random(1), "a".repeat(MAX_WAITING_BYTES))]);
    assert!(!node.quorum.accepts_proposals());
    assert!(node.settled().quorum.accepts_proposals());
}

#[test]
fn another_voters_state_is_refused() {
    let node = Node::founded();
    for local in [Voter { node: BrokerId(2), ..VOTER }, Voter { directory: DirectoryId::from_random(7), ..VOTER }] {
        let refusal = Quorum::restore(local, &node.checkpoint, &node.appends).err();
        assert_eq!(refusal, Some(QuorumError::OtherVoter { owner: VOTER, local }));
    }
}

#[test]
fn a_gap_in_the_log_is_refused() {
    let mut node = Node::founded().creating('a').settled().creating('b').settled();
    node.appends.remove(1);
    assert_eq!(Quorum::restore(VOTER, &node.checkpoint, &node.appends).err(), Some(QuorumError::Disordered));
}

#[test]
fn checkpoints_and_appends_keep_their_bytes() {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let node = Node::founded().creating('a').settled();
    let [zero, one, two, three, vote] = [0, 1, 2, 3, 0xd].map(|number| format!("{number:016x}"));
    let [cluster, directory, topic] = [0xc, 0xd, 0x61].map(|id| format!("{id:032x}"));

    let checkpoint =
        format!("00 {one} {one} 00000001 00000001 {directory} 00000001 0100 {cluster} 00 {one} {zero} 00000000");
    let append = format!("00 {two} {vote} 00000001 {three} {two} 0000001b 00000001 0300 {topic} 00000001 61");
    assert_eq!(hex(&node.checkpoint), checkpoint.replace(' ', ""));
    assert_eq!(hex(&node.appends[1]), append.replace(' ', ""));
}
