//! A member of the quorum, and all that another node says to it. It may hang up or halt, and must not panic.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ringmill_cluster::acl::{Acl, AclFilter, Operation, PatternType, Permission, ResourceType};
use ringmill_cluster::quota::Rate;
use ringmill_cluster::{BrokerDefaults, BrokerEpoch, ConfigResource, ControllerRequest, ControllerSettings, Election};
use ringmill_cluster::{CredentialChange, QuotaChange};
use ringmill_cluster::{Endpoint, LinkId, Member, MemberOptions, NewPartitions, NewTopic, Question, QuorumEffect};
use ringmill_cluster::{QuorumEvent, QuorumRequest, Registration, TopicToDelete, Write};
use ringmill_config::{BrokerConfig, ConfigEdit, ConfigOperation};
use ringmill_fuzz::{SEPARATOR, pieces};
use ringmill_wire::{BrokerId, DirectoryId, PartitionId, ScramCredential, ScramMechanism, TopicId, Uuid};

const TICK: Duration = Duration::from_millis(100);
/// Nodes 1 and 2 of a cluster that node 1 alone founds, and of one that both do. No address is ever dialled.
static CONFIGS: LazyLock<[Arc<BrokerConfig>; 4]> = LazyLock::new(|| {
    [(1, "1@node1:1"), (2, "1@node1:1"), (1, "1@node1:1,2@node2:1"), (2, "1@node1:1,2@node2:1")].map(
        |(node, voters)| {
            let file = format!(
                "node.id={node}\ncontroller.quorum.voters={voters}\nprocess.roles={}\n\
             controller.listener.names=CONTROLLER\nlisteners=PLAINTEXT://node{node}:2{}",
                if voters.contains(&format!("{node}@")) { "broker,controller" } else { "broker" },
                if voters.contains(&format!("{node}@")) {
                    format!(",CONTROLLER://node{node}:1")
                } else {
                    String::new()
                },
            );
            Arc::new(BrokerConfig::load(Some(file.as_bytes()), &[]).expect("the file is valid").config)
        },
    )
});

/// A member that knows one other node.
pub struct Node {
    member: Member,
    now: Duration,
    draws: u128,
    /// The one that it dialled, and the one that it accepted.
    links: [Option<LinkId>; 2],
    /// Frames, each with the place of its link.
    sent: Vec<(usize, Vec<u8>)>,
    /// Its last checkpoint, and the appends since.
    pub stored: Vec<Vec<u8>>,
}

pub fn options(place: usize) -> MemberOptions {
    let config = CONFIGS[place].clone();
    let node = config.node_id.0 as u128;
    let settings = ControllerSettings {
        num_partitions: 1,
        default_replication_factor: 1,
        delete_topic_enable: true,
        unclean_election: false,
    };
    let endpoint = (place != 1).then(|| Endpoint { host: format!("node{node}"), port: 1 });
    let directory = DirectoryId(Uuid::from_u128(node << 70));
    MemberOptions { config, settings, directory, incarnation: node, cluster: None, endpoint }
}

impl Node {
    pub fn new(member: Member) -> Self {
        let (links, sent, stored) = Default::default();
        let mut node = Self { member, now: Duration::ZERO, draws: 1, links, sent, stored };
        node.settle();
        node
    }

    fn at(place: usize) -> Self {
        Self::new(Member::new(Duration::ZERO, options(place)))
    }

    fn settle(&mut self) {
        let mut random = || {
            self.draws = self.draws.wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645).wrapping_add(1);
            self.draws
        };
        while let Ok(effects) = self.member.poll(self.now, 0, &mut random) {
            for effect in effects {
                match effect {
                    QuorumEffect::Dial(link, _) => self.links[0] = Some(link),
                    QuorumEffect::Send(link, frame) => {
                        self.sent.push((usize::from(self.links[0] != Some(link)), frame))
                    }
                    _ => {}
                }
            }
            match self.member.next_write(false) {
                Some(Write::Checkpoint(checkpoint)) => self.stored = vec![checkpoint],
                Some(Write::Append(append)) => self.stored.push(append),
                None => return,
            }
            self.member.handle(self.now, QuorumEvent::Synced);
        }
    }

    pub fn tick(&mut self) {
        self.now += TICK;
        self.settle();
    }

    /// A step is empty for a tick. Otherwise it is the place of a link, and a message that gets a right header, or
    /// with a place of 2 or 3 bytes that are taken as they are.
    fn take(&mut self, step: &[u8]) {
        let [place, bytes @ ..] = step else { return self.tick() };
        let header = [bytes.len() as u32, crc32c::crc32c(bytes)].map(u32::to_be_bytes).concat();
        let frame = if place & 2 == 0 { [&header, bytes].concat() } else { bytes.to_vec() };
        let link = match place & 1 {
            0 => self.links[0],
            _ => Some(*self.links[1].get_or_insert_with(|| self.member.accept(self.now, "peer".to_owned()))),
        };
        if let Some(link) = link {
            self.member.handle(self.now, QuorumEvent::Received(link, &frame));
        }
        self.settle();
    }
}

pub fn check(input: &[u8]) {
    let [place, steps @ ..] = input else { return };
    let mut node = Node::at(usize::from(place & 3));
    pieces(steps, SEPARATOR).take(200).for_each(|step| node.take(step));
    node.tick();
}

/// Runs two nodes, of which the second asks the questions. It gives them, and the steps that each took.
pub fn converse(first_place: usize, questions: &[Question]) -> [(Node, Vec<Vec<u8>>); 2] {
    let mut pair = [first_place, first_place + 1].map(|place| (Node::at(place), Vec::new()));
    let mut questions = questions.iter();
    for _ in 0..100 {
        if pair[1].0.member.status().controller.is_some() {
            let Some(question) = questions.next() else { return pair };
            pair[1].0.member.ask(question.clone());
            pair[1].0.settle();
        } else {
            for (node, steps) in &mut pair {
                node.tick();
                steps.push(Vec::new());
            }
        }
        while let Some(sender) = pair.iter().position(|(node, _)| !node.sent.is_empty()) {
            let (place, frame) = pair[sender].0.sent.remove(0);
            let (receiver, steps) = &mut pair[1 - sender];
            steps.push([&[1 - place as u8], &frame[8..]].concat());
            receiver.take(&steps[steps.len() - 1]);
        }
    }
    panic!("the two nodes found no controller");
}

/// Three that make a topic on a live broker, and then one of each other kind.
pub fn questions() -> Vec<Question> {
    let (broker, epoch, validate_only) = (BrokerId(2), BrokerEpoch(1), false);
    let partition = PartitionId { topic: TopicId::ZERO, index: 0 };
    let registration = Registration {
        id: broker,
        incarnation: 2,
        directories: vec![options(1).directory],
        rack: None,
        endpoints: [("PLAINTEXT".to_owned(), Endpoint { host: "node2".to_owned(), port: 2 })].into(),
        peer_listener: "PLAINTEXT".to_owned(),
        shards: 1,
        defaults: BrokerDefaults { min_isr: 1, unclean_election: false },
        clean_epoch: None,
        replaces: None,
    };
    let operations = [("retention.ms".to_owned(), ConfigOperation::Set("1".to_owned()))].into();
    let edit = ConfigEdit { replace: false, operations };
    let grown = NewPartitions { name: "t".to_owned(), count: 2, assignments: None };
    let acl = Acl {
        resource_type: ResourceType::Topic,
        pattern_type: PatternType::Prefixed,
        name: "t".to_owned(),
        principal: "User:u".to_owned(),
        host: "10.0.0.0/8".to_owned(),
        operation: Operation::Read,
        permission: Permission::Allow,
    };
    let (stored_key, server_key) = (vec![1; 32], vec![2; 32]);
    let credential = Some(ScramCredential { salt: vec![3], stored_key, server_key, iterations: 4096 });
    let credential = CredentialChange { user: "u".to_owned(), mechanism: Some(ScramMechanism::Sha256), credential };
    let quota = QuotaChange {
        entity: [("user".to_owned(), Some("u".to_owned()))].into(),
        values: vec![("producer_byte_rate".to_owned(), Some(Rate::new(1.0)))],
    };
    let requests = [
        ControllerRequest::RegisterBroker(registration),
        ControllerRequest::ActivateBroker { broker, epoch, doubtful: Vec::new(), offline: Vec::new() },
        ControllerRequest::CreateTopics { topics: vec![NewTopic::with_defaults("t")], validate_only },
        ControllerRequest::CreatePartitions { topics: vec![grown], validate_only },
        ControllerRequest::AlterConfigs { edits: vec![(ConfigResource::Topic("t".to_owned()), edit)], validate_only },
        ControllerRequest::CreateAcls(vec![acl]),
        ControllerRequest::AlterCredentials(vec![credential]),
        ControllerRequest::AlterQuotas { changes: vec![quota], validate_only },
        ControllerRequest::AllocateProducerIds { broker, epoch },
        ControllerRequest::Reassign { moves: vec![(partition, Some(vec![broker]))], keeps_factor: false },
        ControllerRequest::ElectLeaders { partitions: vec![partition], election: Election::Preferred },
        ControllerRequest::ReportReplicas { broker, epoch, report: Default::default() },
        ControllerRequest::AlterIsr { broker, epoch, proposals: Vec::new() },
        ControllerRequest::DeleteTopics(vec![TopicToDelete { name: Some("t".to_owned()), id: TopicId::ZERO }]),
        ControllerRequest::DeleteAcls(vec![AclFilter::default()]),
        ControllerRequest::ResignBroker { broker, epoch },
        ControllerRequest::UnregisterBroker(broker),
    ];
    requests.into_iter().map(Question::Controller).chain([Question::Quorum(QuorumRequest::Describe)]).collect()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let questions = questions();
    let (first, others) = questions.split_at(3);
    let observed = others.iter().map(|other| (0, [first, std::slice::from_ref(other)].concat()));
    let seeds_of = |(first_place, questions): (usize, Vec<Question>)| {
        let pair = (first_place as u8..).zip(converse(first_place, &questions));
        pair.map(|(place, (_, steps))| [vec![place], steps.join(SEPARATOR)].concat())
    };
    observed.chain([(0, Vec::new()), (2, first[..1].to_vec())]).flat_map(seeds_of).collect()
}
