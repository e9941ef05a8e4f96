//! Seeded runs in which members of both protocols come, go and die, and the coordinator restarts.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::classic_client::*;
use super::*;

const PARTITIONS: usize = 7;

enum Reader {
    Classic(ClassicClient),
    Modern(Client),
}

impl Reader {
    fn step(&mut self, scenario: &mut Scenario) {
        match self {
            Self::Classic(client) => client.step(scenario),
            Self::Modern(client) if client.owned != client.assigned => client.revoke(),
            Self::Modern(client) => {
                let response = scenario.send(client.request());
                // It waits for the session of an instance that has died.
                if response.error_code != ErrorCode::UnreleasedInstanceId.code() {
                    assert_eq!(response.error_code, 0, "{response:?}");
                    client.hear(&response);
                }
            }
        }
    }

    fn leave(self, scenario: &mut Scenario) {
        match self {
            Self::Classic(client) => _ = client.leave(scenario),
            Self::Modern(client) => {
                _ = scenario.send(client.brief_request().with_member_epoch(if client.instance.is_some() {
                    -2
                } else {
                    -1
                }))
            }
        }
    }

    fn owned(&self) -> &BTreeSet<PartitionId> {
        match self {
            Self::Classic(client) => &client.owned,
            Self::Modern(client) => &client.owned,
        }
    }
}

struct Run {
    scenario: Scenario,
    /// The first two places are those of static members.
    readers: [Option<Reader>; 4],
    starts: usize,
    random: TestRng,
}

impl Run {
    fn below(&mut self, limit: usize) -> usize {
        self.random.next_u32() as usize % limit
    }

    fn step(&mut self) {
        let place = self.below(self.readers.len());
        self.readers[place] = match (self.readers[place].take(), self.below(60)) {
            (None, 0..10) => Some(self.start(place)),
            (None, _) | (Some(_), 0) => None,
            (Some(reader), 1..4) => {
                reader.leave(&mut self.scenario);
                None
            }
            (Some(mut reader), _) => {
                reader.step(&mut self.scenario);
                Some(reader)
            }
        };
        self.scenario.advance(0);
        if self.below(50) == 0 {
            self.restart();
        }
    }

    fn start(&mut self, place: usize) -> Reader {
        self.starts += 1;
        let instance = (place < 2).then(|| format!("instance-{place}"));
        match self.below(4) {
            0 => Reader::Modern(Client { instance, ..Client::new(&format!("m{}", self.starts), &["t"]) }),
            kind => Reader::Classic(ClassicClient { instance, is_cooperative: kind > 1, ..ClassicClient::default() }),
        }
    }

    fn restart(&mut self) {
        let (length, keep_tombstones) = (self.below(self.scenario.log.len() + 1), self.below(2) == 0);
        self.scenario.compact(length, keep_tombstones);
        let replayed = self.scenario.replayed();
        let [live, replayed] =
            [&self.scenario.groups, &replayed].map(|groups| consumer_group(groups).map(|group| &group.state));
        assert_eq!(live, replayed);
        self.scenario.reload();
        self.scenario.mail.clear();
        for reader in self.readers.iter_mut().flatten() {
            if let Reader::Classic(ClassicClient { phase: phase @ Phase::Waiting(_), .. }) = reader {
                *phase = Phase::MustJoin;
            }
        }
    }

    fn count_owned(&self) -> usize {
        count_owned(self.readers.iter().flatten().map(Reader::owned))
    }

    /// Time passes only here, where every reader takes its turns, so that none is removed while it reads.
    fn assert_convergence(&mut self) {
        for _ in 0..16 {
            for turn in 0..8 * self.readers.len() {
                self.readers[turn % 4].iter_mut().for_each(|reader| reader.step(&mut self.scenario));
                self.count_owned();
            }
            self.scenario.advance(SESSION_SECONDS - 1);
        }
        if self.readers.iter().any(Option::is_some) {
            let is_modern = self.readers.iter().any(|reader| matches!(reader, Some(Reader::Modern(_))));
            assert_eq!(self.scenario.listing(), [if is_modern { "consumer Stable" } else { "classic Stable" }]);
            assert_eq!(self.count_owned(), PARTITIONS);
        }
    }
}

#[test]
fn through_any_changes_of_protocol_no_partition_has_two_owners_and_the_group_converges() {
    let mut changes = 0;
    for seed in 0..100 {
        println!("seed {seed}");
        let mut scenario = Scenario::for_migration();
        scenario.add_partitions("t", PARTITIONS as i32 - 4);
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let mut run = Run { scenario, readers: Default::default(), starts: 0, random };
        for _ in 0..4 {
            for _ in 0..250 {
                let kind =
                    |run: &Run| run.scenario.groups.groups.get(GROUP).filter(|it| !it.is_empty()).map(Group::type_name);
                let before = kind(&run);
                run.step();
                run.count_owned();
                changes += usize::from(before.zip(kind(&run)).is_some_and(|(before, after)| before != after));
            }
            run.assert_convergence();
        }
    }
    assert!(changes > 300, "only {changes} groups with members changed protocol");
}
