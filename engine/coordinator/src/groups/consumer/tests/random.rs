//! Seeded runs of members that come, go and die, over a lossy network and a coordinator that restarts.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;

const TOPICS: [&str; 4] = ["t", "u", "log-1", "log-2"];

struct Run {
    scenario: Scenario,
    /// Each with whether it has to send every field, as after a lost response.
    clients: Vec<(Client, bool)>,
    joins: usize,
    random: TestRng,
}

impl Run {
    fn below(&mut self, limit: usize) -> usize {
        self.random.next_u32() as usize % limit
    }

    fn subscribe(&mut self, client: &mut Client) {
        client.topics = TOPICS.into_iter().filter(|_| self.below(2) == 0).collect();
        client.regex = ["", "", "log-.*", ".*"][self.below(4)];
    }

    fn step(&mut self) {
        let topic = TOPICS[self.below(TOPICS.len())];
        match self.below(40) {
            0..3 if self.clients.len() < 6 => {
                self.joins += 1;
                let mut client = Client::new(&format!("m{}", self.joins), &[]);
                client.instance = [None, None, Some("i".into()), Some("j".into())][self.below(4)].clone();
                client.assignor = (self.below(8) == 0).then_some("range");
                self.subscribe(&mut client);
                self.clients.push((client, true));
            }
            3 => self.scenario.add_partitions(topic, 2),
            4 if self.below(3) == 0 => self.scenario.delete_topic(topic),
            5 => {
                let seconds = self.below(20) as u64;
                self.scenario.advance(seconds);
            }
            6 => {
                let (length, keep_tombstones) = (self.below(self.scenario.log.len() + 1), self.below(2) == 0);
                self.scenario.compact(length, keep_tombstones);
                self.assert_replay_gives_the_live_state();
                self.scenario.reload();
            }
            _ if !self.clients.is_empty() => {
                let chosen = self.below(self.clients.len());
                let (client, is_unsure) = self.clients.swap_remove(chosen);
                let survivor = self.act(client, is_unsure);
                self.clients.extend(survivor);
            }
            _ => {}
        }
    }

    fn act(&mut self, mut client: Client, mut is_unsure: bool) -> Option<(Client, bool)> {
        match self.below(40) {
            0 => return None,
            1 | 2 => {
                let epoch = if client.instance.is_some() && self.below(4) > 0 { -2 } else { -1 };
                self.send(client.brief_request().with_member_epoch(epoch));
                return None;
            }
            3 | 4 => {
                self.subscribe(&mut client);
                is_unsure = true;
            }
            5..25 if client.owned != client.assigned => {
                client.revoke();
                is_unsure = true;
            }
            _ => {}
        }
        let request = if is_unsure { client.request() } else { client.brief_request() };
        let Some(response) = self.send(request) else { return Some((client, true)) };
        let is_accepted = hear_or_start_over(&mut client, &response);
        Some((client, !is_accepted))
    }

    /// The response may be lost, by itself or in a crash that keeps only the first of the records.
    fn send(&mut self, request: Request) -> Option<Response> {
        let before = self.scenario.log.len();
        let response = self.scenario.send(request);
        match self.below(12) {
            0 => None,
            1 => {
                let kept = self.below(self.scenario.log.len() - before + 1);
                self.scenario.log.truncate(before + kept);
                self.scenario.reload();
                None
            }
            _ => Some(response),
        }
    }

    fn assert_replay_gives_the_live_state(&self) {
        let replayed = self.scenario.replayed();
        let [live, replayed] =
            [&self.scenario.groups, &replayed].map(|groups| consumer_group(groups).map(|group| &group.state));
        let never_joined = state::State::default();
        assert_eq!(live.unwrap_or(&never_joined), replayed.unwrap_or(&never_joined));
    }

    /// A client that has been removed for its silence or its slowness is beyond the coordinator's control.
    fn assert_one_owner_at_most(&self) {
        let Some(group) = consumer_group(&self.scenario.groups) else { return };
        assert!(group.state.held.counts().values().all(|&holders| holders == 1));
        for (client, _) in self.clients.iter().filter(|(client, _)| group.state.members.contains_key(&client.id)) {
            let held = group.state.assignment(&client.id);
            assert!(client.owned.iter().all(|&partition| held.held_since(partition).is_some()), "{client:?} {held:?}");
        }
    }

    /// With no more faults, every partition that is wanted ends up with a client that wants it.
    fn assert_convergence(&mut self) {
        for _ in 0..12 {
            for (client, _) in &mut self.clients {
                hear_or_start_over(client, &self.scenario.send(client.request()));
                client.revoke();
            }
            self.scenario.advance(9);
        }
        let members: Vec<_> = self.clients.iter().map(|(client, _)| client).filter(|client| client.epoch > 0).collect();
        let mut wanted = 0;
        for topic in self.scenario.image.topics() {
            let name = topic.name();
            let wants = |client: &&&Client| {
                client.topics.contains(&name)
                    || client.regex.strip_suffix(".*").is_some_and(|start| name.starts_with(start))
            };
            let subscribers: Vec<_> = members.iter().filter(wants).collect();
            for (index, _) in topic.partitions().filter(|_| !subscribers.is_empty()) {
                assert!(
                    subscribers.iter().any(|client| client.owned.contains(&PartitionId { topic: topic.id(), index }))
                );
                wanted += 1;
            }
        }
        assert_eq!(members.iter().map(|client| client.owned.len()).sum::<usize>(), wanted);
        assert_eq!(self.scenario.group().state_name(), if members.is_empty() { "Empty" } else { "Stable" });
    }
}

/// Returns whether the heartbeat was accepted.
fn hear_or_start_over(client: &mut Client, response: &Response) -> bool {
    use ErrorCode::*;
    match ErrorCode::from_code(response.error_code) {
        None => client.hear(response),
        UnknownMemberId | FencedMemberEpoch | FencedInstanceId | UnreleasedInstanceId => {
            (client.epoch, client.assigned, client.owned) = Default::default();
        }
        error => panic!("{error}"),
    }
    response.error_code == 0
}

#[test]
fn whatever_happens_no_partition_has_two_owners_and_the_group_converges() {
    for seed in 0..100 {
        println!("seed {seed}");
        let mut run = Run {
            scenario: Scenario::with_topics(&[("t", 5), ("log-1", 3)]),
            clients: Vec::new(),
            joins: 0,
            random: TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]),
        };
        for _ in 0..3 {
            for _ in 0..200 {
                run.step();
                run.assert_one_owner_at_most();
            }
            run.assert_convergence();
            run.assert_replay_gives_the_live_state();
        }
    }
}
