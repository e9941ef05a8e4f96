//! What is kept.

use ringmill_wire::{LeaderEpoch, ProducerId};

use super::Machine;
use super::kafka::{
    CLUSTER, FAR, Fields, KRAFT_SEGMENT, Kafka, NEXT_PRODUCER_ID, broker, config, partition, records, topic, topic_id,
};
use crate::migration::Mode;

fn adopted(kafka: &Kafka) -> Machine {
    let machine = Machine::with(kafka, 0);
    machine.migrate();
    machine
}

fn topic_names(machine: &Machine) -> Vec<String> {
    machine.image().topics().map(|topic| topic.name().to_owned()).collect()
}

#[test]
fn ids_configs_epochs_and_the_producer_id_counter_are_kept() {
    let mut kafka = Kafka::lived_in();
    kafka.log([
        config(4, "1", "log.cleaner.threads", "2"),
        config(32, "readers", "consumer.session.timeout.ms", "50000"),
    ]);
    let image = adopted(&kafka).image();
    assert_eq!((image.cluster_name(), image.next_producer_id()), (CLUSTER.into(), ProducerId(NEXT_PRODUCER_ID)));
    let events = image.topic("events").unwrap();
    assert_eq!((events.id(), events.partition(0).unwrap().leader_epoch), (topic_id("events"), LeaderEpoch(6)));
    assert_eq!(image.topic("profiles").unwrap().configs()["cleanup.policy"], "compact");
    assert_eq!(image.broker_configs(None)["log.retention.ms"], "-1");
    assert_eq!(image.broker_configs(Some(ringmill_wire::BrokerId(1)))["log.cleaner.threads"], "2");
    assert_eq!(image.group_configs("readers")["consumer.session.timeout.ms"], "50000");
}

#[test]
fn records_keep_their_offsets_across_gaps_swaps_deletions_and_a_torn_tail() {
    let machine = adopted(&Kafka::lived_in());
    assert_eq!(machine.offsets("events"), [3, 4, 5]);
    assert_eq!(machine.offsets("profiles"), [4, 9, 20, FAR]);
    let leftovers = [".swap", ".cleaned", ".deleted", "-future/"];
    assert_eq!(machine.files().into_keys().find(|name| leftovers.iter().any(|part| name.contains(part))), None);
    assert!(machine.files().keys().any(|name| name.starts_with("data/unknown-0.") && name.contains("-stray/")));
}

#[test]
fn an_open_transaction_is_fenced_and_only_a_hanging_one_gets_its_marker_at_once() {
    let machine = Machine::with(&Kafka::lived_in(), 0);
    let adopted = machine.migrate().adopted.unwrap();
    assert_eq!(adopted.aborted_transactions, 1);
    assert_eq!(adopted.notes.iter().filter(|note| note.contains("hanging transaction of producer 13")).count(), 1);
    assert_eq!(machine.contents("payments")[8..], [(8, "Abort".into()), (9, "End".into())]);
    assert_eq!(machine.offsets("__transaction_state"), [0, 1, 2]);
}

#[test]
fn a_dry_run_and_a_second_run_change_nothing() {
    let kafka = Kafka::lived_in();
    let machine = Machine::with(&kafka, 0);
    let foreseen = machine.try_migrate(Mode::DryRun).unwrap().unwrap();
    assert!(machine.files() == kafka.files && !machine.lets_ringmill_start());
    assert_eq!(machine.migrate(), foreseen);

    let files = machine.files();
    assert_eq!(machine.migrate().adopted, None);
    assert!(machine.files() == files && machine.lets_ringmill_start());
}

#[test]
fn only_a_metadata_transaction_that_ended_counts() {
    let (mut kafka, step) = (Kafka::new(&["data"]), |kind| Fields::metadata(kind, 0).raw([0]));
    kafka.log([step(23)]);
    kafka.add_topic("data", "ended", &[]);
    kafka.log([step(24), step(23), topic("aborted"), step(25), step(23), topic("open"), partition("open", 0)]);
    assert_eq!(topic_names(&adopted(&kafka)), ["ended"]);
}

#[test]
fn the_newest_snapshot_stands_for_the_log_before_it() {
    let mut snapshot = Kafka::new(&["data"]);
    snapshot.add_topic("data", "kept", &[]);
    let mut kafka = Kafka::new(&["data"]);
    kafka.log([broker(2, &[])]);
    kafka.add_topic("data", "later", &[]);
    kafka.put("data/kept-0/00000000000000000000.log", records(&[0]));
    kafka.put("data/__cluster_metadata-0/00000000000000000001-0000000001.checkpoint", "outdated");
    kafka.put(
        "data/__cluster_metadata-0/00000000000000000003-0000000001.checkpoint",
        &snapshot.files[KRAFT_SEGMENT][..],
    );
    kafka.files.get_mut(KRAFT_SEGMENT).unwrap().extend(&records(&[5])[..30]);
    assert_eq!(topic_names(&adopted(&kafka)), ["kept", "later"]);
}

#[test]
fn a_separate_metadata_directory_gets_nothing_of_ringmills() {
    let mut kafka = Kafka::new(&["data", "logs"]);
    kafka.log([broker(1, &["logs"])]);
    kafka.files.remove("data/recovery-point-offset-checkpoint");
    kafka.add_topic("logs", "events", &[(0, records(&[0]))]);
    let mut machine = adopted(&kafka);
    assert!(machine.files().keys().all(|name| !name.starts_with("data/") || name.contains(".kafka")));
    assert_eq!(machine.migrate().adopted, None);
    machine.directories.remove(0);
    assert!(machine.lets_ringmill_start());
    assert_eq!(machine.offsets("events"), [0]);
}

#[test]
fn no_offset_is_used_again_whatever_the_last_segment_lacks() {
    let mut kafka = Kafka::new(&["data"]);
    kafka.add_topic("data", "emptied", &[(0, records(&[0])), (7, Vec::new())]);
    kafka.add_topic("data", "overtaken", &[(0, records(&[0, 1]))]);
    kafka.add_topic("data", "sparse", &[(0, records(&[2, 6]))]);
    kafka.put("data/log-start-offset-checkpoint", "0\r\n1\r\novertaken 0 7\r\n");
    let machine = adopted(&kafka);
    for (name, offsets) in [("emptied", &[0][..]), ("overtaken", &[]), ("sparse", &[2, 6])] {
        assert_eq!(machine.offsets(name), offsets);
        assert_eq!(machine.contents(name).pop().unwrap().0, 7);
    }
}

#[test]
fn a_finished_move_between_disks_whose_original_has_gone_is_taken() {
    let mut kafka = Kafka::new(&["data"]);
    kafka.log([topic("moved"), partition("moved", 0)]);
    kafka.put("data/moved-0.0123456789abcdef0123456789abcdef-future/00000000000000000000.log", records(&[0, 1]));
    assert_eq!(adopted(&kafka).offsets("moved"), [0, 1]);
}

#[test]
fn a_recovery_point_from_before_a_return_to_kafka_is_not_believed() {
    let mut kafka = Kafka::new(&["data"]);
    kafka.add_topic("data", "events", &[(0, records(&[0, 1, 2]))]);
    let outdated = adopted(&kafka).files().remove("data/events-0/recovery-point").unwrap();
    kafka.put("data/events-0/recovery-point", outdated);
    kafka.put("data/events-0/00000000000000000000.log", records(&[2]));
    assert_eq!(adopted(&kafka).offsets("events"), [2]);
}
