use super::Stop::{Clean, Crash, Wipe};
use super::*;

/// Three replicas, of which 3 fell out of sync before 2 and then 1 crashed. All are back.
fn after_an_outage() -> Cluster {
    let mut cluster = Cluster::holding(&[1, 2, 3], 2);
    cluster.fence(3).fence(2).fence(1).shows("no leader, elr [1, 2]");
    cluster.start(3, Clean).start(1, Crash).shows("no leader, elr [2], last known [1]");
    cluster.start(2, Crash).shows("no leader, last known [1, 2]");
    cluster
}

#[test]
fn the_leader_is_the_first_assigned_replica_that_is_alive_and_in_sync() {
    let mut cluster = Cluster::holding(&[3, 1, 4, 2], 1);
    cluster.fence(3).shows("leader 1, isr [1, 2, 4]").fence(1).shows("leader 4, isr [2, 4]");
    cluster.start(1, Crash).start(3, Crash).propose(&[4, 2, 1, 3]).shows("leader 4, isr [1, 2, 3, 4]");
    cluster.fence(4).shows("leader 3, isr [1, 2, 3]");
    assert_eq!(cluster.partition().leader_epoch.0, 3);
}

#[test]
fn a_lone_replica_comes_back_by_itself_in_a_new_epoch_however_it_stopped() {
    let mut cluster = Cluster::holding(&[1], 2);
    let id = cluster.id();
    cluster.start(1, Clean).shows("leader 1, isr [1]").start(1, Crash).shows("leader 1, isr [1]");
    cluster.boot(1, Crash).boot(1, Crash).activate_with(1, vec![id], vec![]).shows("leader 1, isr [1]");
    cluster.fence(1).start(1, Wipe).shows("leader 1, isr [1]");
    cluster.fail_log(1).shows("no leader, last known [1], offline [1]").start(1, Crash).shows("leader 1, isr [1]");
    assert_eq!((cluster.partition().leader_epoch.0, cluster.notices.len()), (10, 0));
}

#[test]
fn a_broker_that_was_wrongly_taken_for_dead_leads_again_and_no_stale_replica_does() {
    let mut cluster = Cluster::holding(&[1, 2], 1);
    cluster.propose(&[1]).fence(1).shows("no leader, elr [1]").activate(1).shows("leader 1, isr [1]");
}

#[test]
fn the_last_replica_standing_is_not_trusted_after_a_crash() {
    let mut cluster = Cluster::holding(&[1, 2, 3], 2);
    cluster.propose(&[1, 2]).propose(&[1]).shows("leader 1, isr [1], elr [2]");
    cluster.start(1, Crash).shows("leader 2, isr [2], last known [1]");
    cluster.propose(&[2, 3]).shows("leader 2, isr [2, 3]");
    assert!(cluster.notices.is_empty());
}

#[test]
fn only_a_marker_of_the_last_epoch_on_all_the_same_disks_keeps_a_replica_eligible() {
    let stopped = || {
        let mut cluster = Cluster::holding(&[1, 2], 2);
        cluster.start_with(2, Clean, |it| it.directories.push(DirectoryId::from_random(99))).propose(&[1, 2]).fence(2);
        cluster
    };
    stopped().start(2, Clean).shows("leader 1, isr [1], elr [2]");
    stopped().start(2, Crash).shows("leader 1, isr [1], last known [2]");
    stopped()
        .start_with(2, Clean, |it| it.clean_epoch = Some(BrokerEpoch(2)))
        .shows("leader 1, isr [1], last known [2]");
    stopped().start_with(2, Clean, |it| it.directories.truncate(1)).shows("leader 1, isr [1], last known [2]");
    stopped().start(2, Wipe).shows("leader 1, isr [1]");
}

#[test]
fn a_doubtful_log_is_not_elected_though_its_broker_stopped_cleanly() {
    let mut cluster = Cluster::holding(&[1, 2], 2);
    let id = cluster.id();
    cluster.fence(2).fence(1).boot(1, Clean).activate_with(1, vec![id], vec![]);
    cluster.shows("no leader, elr [2], last known [1]").activate(2).propose(&[2, 1]);
    cluster.activate_with(1, vec![id], vec![]).shows("leader 2, isr [1, 2]");
}

#[test]
fn after_an_outage_the_longest_of_the_last_known_leads_once_all_have_reported() {
    let mut cluster = after_an_outage();
    cluster.tell_log(1, 0, 90).tell_log(3, 0, 200).shows("no leader, last known [1, 2]");
    cluster.tell_log(2, 0, 100).shows("leader 2, isr [2], last known [1]");
    assert!(cluster.notices[0].ends_with("t-0 (broker 2)"), "{:?}", cluster.notices);
}

#[test]
fn a_later_epoch_beats_a_longer_log_and_a_tie_goes_to_a_replica_that_is_alive() {
    after_an_outage().tell_log(1, 0, 900).tell_log(2, 1, 100).shows("leader 2, isr [2], last known [1]");
    after_an_outage().tell_log(2, 0, 100).tell_log(1, 0, 100).shows("leader 1, isr [1], last known [2]");
    after_an_outage().tell_log(1, 0, 100).fence(1).tell_log(2, 0, 100).shows("leader 2, isr [2], last known [1]");
}

#[test]
fn a_log_that_retention_has_emptied_beats_one_that_ends_below_it() {
    after_an_outage().tell_log(1, 0, 90).tell_log(2, -1, 100).shows("leader 2, isr [2], last known [1]");
    after_an_outage().tell_log(1, -1, 100).tell_log(2, 0, 100).shows("leader 2, isr [2], last known [1]");
}

#[test]
fn the_longest_log_is_waited_for() {
    let mut cluster = after_an_outage();
    cluster.tell_log(1, 0, 100).fence(1).tell_log(2, 0, 90).shows("no leader, last known [1, 2]");
    cluster.activate(1).shows("leader 1, isr [1], last known [2]");
}

#[test]
fn a_report_lasts_only_as_long_as_its_broker_its_controller_and_its_outage() {
    after_an_outage().tell_log(1, 0, 100).start(1, Crash).tell_log(2, 0, 90).shows("no leader, last known [1, 2]");

    let mut cluster = after_an_outage();
    let delayed = cluster.log_report(2, 0, 90);
    cluster.tell_log(1, 0, 100).restart_controller(SETTINGS);
    cluster.tell_log(2, 0, 90).shows("no leader, last known [1, 2]");
    cluster.tell_log(1, 0, 100).shows("leader 1, isr [1], last known [2]");

    cluster.start(1, Crash).ask(delayed);
    cluster.tell_log(1, 0, 95).shows("no leader, last known [1, 2]");
    cluster.tell_log(2, 0, 100).shows("leader 2, isr [2], last known [1]");
}

#[test]
fn a_failed_log_is_waited_for_only_if_it_is_the_longest() {
    let mut cluster = after_an_outage();
    cluster.fail_log(1).tell_log(2, 0, 90).shows("no leader, last known [1, 2], offline [1]");
    cluster.tell_log(1, 0, 90).shows("leader 2, isr [2], last known [1], offline [1]");

    let mut cluster = after_an_outage();
    cluster.fail_log(1).tell_log(1, 0, 100).tell_log(2, 0, 90).shows("no leader, last known [1, 2], offline [1]");
    cluster.start(1, Crash).tell_log(1, 0, 100).shows("leader 1, isr [1], last known [2]");
}

#[test]
fn a_replaced_disk_is_not_waited_for() {
    after_an_outage().fence(1).boot(1, Wipe).shows("leader 2, isr [2]");
}

#[test]
fn when_the_only_complete_copy_is_lost_the_best_of_the_others_leads() {
    let alone = || {
        let mut cluster = Cluster::holding(&[1, 2, 3], 1);
        cluster.propose(&[1]).fence(1);
        cluster
    };
    let mut wiped = alone();
    wiped.start(1, Wipe).shows("no leader, last known [1, 2, 3]");
    wiped.tell_log(1, -1, 0).tell_log(2, 0, 50).tell_log(3, 0, 70).shows("leader 3, isr [3]");

    let mut damaged = alone();
    let id = damaged.id();
    damaged.boot(1, Clean).activate_with(1, vec![id], vec![]).shows("no leader, last known [1, 2, 3]");
    alone().start(1, Crash).shows("leader 1, isr [1]");
}

#[test]
fn a_failed_log_gives_up_the_lead_and_rejoins_only_once_restored() {
    let mut cluster = Cluster::holding(&[1, 2, 3], 2);
    cluster.fail_log(1).shows("leader 2, isr [2, 3], offline [1]");
    cluster.propose(&[2, 3, 1]).shows("leader 2, isr [2, 3], offline [1]");
    cluster.restore_log(1).shows("leader 2, isr [2, 3]").propose(&[2, 3, 1]).shows("leader 2, isr [1, 2, 3]");
}

#[test]
fn a_restored_log_is_empty_and_so_is_not_elected_over_one_that_may_return() {
    let mut cluster = Cluster::holding(&[1, 2], 2);
    cluster.fail_log(1).fail_log(2).restore_log(1).shows("no leader, last known [2], offline [2]");
    cluster.restore_log(2).tell_log(1, 0, 7).tell_log(2, -1, 0).shows("leader 1, isr [1], last known [2]");
}

#[test]
fn a_restored_log_leads_if_there_is_no_other() {
    Cluster::holding(&[1], 1).fail_log(1).restore_log(1).shows("leader 1, isr [1]");
}

#[test]
fn a_log_that_does_not_open_is_never_elected() {
    let mut cluster = Cluster::holding(&[1, 2], 1);
    let id = cluster.id();
    cluster.propose(&[1]).boot(1, Clean).activate_with(1, vec![], vec![id]);
    cluster.shows("no leader, last known [1], offline [1]");
}

#[test]
fn a_resigned_broker_keeps_only_what_nobody_else_can_take() {
    let mut cluster = Cluster::holding(&[1, 2, 3], 1);
    cluster.resign(3).shows("leader 1, isr [1, 2]").resign(1).shows("leader 2, isr [2]");
    cluster.resign(2).shows("leader 2, isr [2]").propose(&[2, 1]).shows("leader 2, isr [2]");
    cluster.activate(1).shows("leader 2, isr [2]").propose(&[2, 1]).shows("leader 1, isr [1]");
}

#[test]
fn a_resigned_leader_gives_way_to_an_eligible_replica_that_returns() {
    let mut cluster = Cluster::holding(&[1, 2], 2);
    cluster.fence(2).resign(1).shows("leader 1, isr [1], elr [2]").activate(2).shows("leader 2, isr [2], elr [1]");
}

#[test]
fn unclean_election_is_a_last_resort_and_starts_when_it_is_switched_on() {
    let enable = |cluster: &mut Cluster| _ = cluster.configure(named("t"), "unclean.leader.election.enable", "true");
    let mut cluster = Cluster::holding(&[3, 2, 1], 2);
    cluster.propose(&[3, 1]).fence(3).fence(1).shows("no leader, elr [1, 3]");
    enable(&mut cluster);
    cluster.shows("leader 2, isr [2]");
    assert!(cluster.notices[0].starts_with("by unclean.leader.election.enable"), "{:?}", cluster.notices);

    let mut cluster = after_an_outage();
    enable(&mut cluster);
    cluster.tell_log(1, 0, 5).shows("no leader, last known [1, 2]").fence(2).shows("leader 1, isr [1]");
}

#[test]
fn many_risky_elections_make_one_notice() {
    let mut cluster = Cluster::of(2);
    cluster.create(NewTopic { replication_factor: 2, ..topic("t", 150) }).unwrap();
    cluster.fence(2).start(1, Crash);
    assert!(matches!(&cluster.notices[..], [notice] if notice.ends_with("t-99 (broker 1) and 50 more")));
}
