use super::*;

const MIN_ISR: &str = "min.insync.replicas";
const UNCLEAN: &str = "unclean.leader.election.enable";
const CLUSTER: ConfigResource = ConfigResource::Broker(None);

/// Topic `t` on three brokers, with no configs of its own.
fn plain() -> Cluster {
    let mut cluster = Cluster::of(3);
    cluster.create(NewTopic { replication_factor: 3, ..topic("t", 1) }).unwrap();
    cluster
}

fn leaderless() -> Cluster {
    let mut cluster = plain();
    cluster.propose(&[1]).fence(1).shows("no leader, elr [1]");
    cluster
}

#[test]
fn the_minimum_isr_is_the_topics_or_the_clusters_or_the_highest_in_a_replicas_file() {
    let mut cluster = plain();
    assert_eq!(cluster.partition().min_isr, 1);
    assert_eq!(cluster.start_with(3, Stop::Clean, |it| it.defaults.min_isr = 2).partition().min_isr, 2);
    assert_eq!(cluster.configure(CLUSTER, MIN_ISR, "1").partition().min_isr, 1);
    assert_eq!(cluster.configure(named("t"), MIN_ISR, " 2 ").partition().min_isr, 2);
    assert_eq!(cluster.configure(CLUSTER, MIN_ISR, "3").written, 1);
    assert_eq!(cluster.configure(named("t"), MIN_ISR, "9").partition().min_isr, 3);
}

#[test]
fn a_lower_minimum_empties_the_elr_in_the_change_that_lets_the_leader_commit() {
    let mut cluster = Cluster::holding(&[1, 2, 3], 3);
    cluster.propose(&[1]).configure(named("t"), MIN_ISR, "2").shows("leader 1, isr [1], elr [2, 3]");
    cluster.configure(named("t"), MIN_ISR, "1").shows("leader 1, isr [1]");
    cluster.configure(named("t"), MIN_ISR, "3").shows("leader 1, isr [1]");
}

#[test]
fn a_new_minimum_ends_a_proposal_that_was_made_under_the_old() {
    let mut cluster = Cluster::holding(&[1, 2], 1);
    let proposal = cluster.proposal(&[1]);
    cluster.configure(named("t"), MIN_ISR, "2").ask(proposal);
    cluster.shows("leader 1, isr [1, 2]");
}

#[test]
fn unclean_election_can_be_the_clusters_default_unless_the_topic_forbids_it() {
    leaderless().configure(CLUSTER, UNCLEAN, "TRUE").shows("leader 2, isr [2]");
    leaderless()
        .configure(named("t"), UNCLEAN, "false")
        .configure(CLUSTER, UNCLEAN, "true")
        .shows("no leader, elr [1]");
}

#[test]
fn unclean_election_in_a_file_counts_from_the_controller_or_from_every_replica() {
    let mut cluster = leaderless();
    cluster.restart_controller(ControllerSettings { unclean_election: true, ..SETTINGS });
    cluster.ask(ControllerRequest::Sync);
    cluster.shows("leader 2, isr [2]");

    let mut cluster = plain();
    let allow = |registration: &mut Registration| registration.defaults.unclean_election = true;
    cluster.start_with(1, Stop::Clean, allow).start_with(2, Stop::Clean, allow).fence(3).shows("no leader, elr [3]");
    let mut last = cluster.registration(3, Stop::Clean);
    allow(&mut last);
    cluster.register(last).unwrap();
    cluster.shows("leader 1, isr [1]");
}
