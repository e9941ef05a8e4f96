//! A migration that is cut short at each of its file operations, and run again.

use ringmill_rt::sim::SimMachine;

use super::kafka::Kafka;
use super::{Contents, Machine};
use crate::migration::Mode;

fn every_log(machine: &Machine) -> Vec<Contents> {
    machine.image().topics().map(|topic| machine.contents(topic.name())).collect()
}

fn interrupt_everywhere(interrupt: fn(&SimMachine, u64)) {
    let kafka = Kafka::lived_in();
    let undisturbed = Machine::with(&kafka, 0);
    let before = undisturbed.machine.file_operations();
    undisturbed.migrate();
    let operations = undisturbed.machine.file_operations() - before;
    let expected = (undisturbed.image(), every_log(&undisturbed));

    let mut stages_seen = [0; 3];
    // One more, so that the last run is not interrupted at all.
    for operation in 1..=operations + 1 {
        let machine = Machine::with(&kafka, operation);
        interrupt(&machine.machine, operation);
        let has_finished = machine.try_migrate(Mode::Adopt).is_some_and(|outcome| outcome.is_ok());
        machine.machine.clear_faults();

        let files = machine.files();
        if files.contains_key("data/meta.properties") {
            assert!(files == kafka.files && !has_finished, "Kafka's files have changed by operation {operation}");
            stages_seen[0] += 1;
        } else if machine.lets_ringmill_start() {
            assert_eq!((machine.image(), every_log(&machine)), expected, "at operation {operation}");
            stages_seen[2] += 1;
        } else {
            assert!(!has_finished);
            stages_seen[1] += 1;
        }

        // What the first run left unsynced must not be lost under what the second does.
        machine.machine.cut_power_at_operation(1 + machine.sim.random_u64() % operations);
        machine.try_migrate(Mode::Adopt);
        machine.machine.clear_faults();
        let last = machine.try_migrate(Mode::Adopt).unwrap();
        assert!(last.is_ok(), "after operation {operation}: {last:?}");
        machine.machine.power_loss();
        assert!(machine.lets_ringmill_start());
        assert_eq!((machine.image(), every_log(&machine)), expected, "after operation {operation}");
    }
    assert!(stages_seen.iter().all(|count| *count > 0), "{stages_seen:?}");
}

#[test]
fn a_migration_that_is_killed_anywhere_ends_the_same_when_it_is_run_again() {
    interrupt_everywhere(SimMachine::crash_at_operation);
}

#[test]
fn a_migration_that_loses_power_anywhere_ends_the_same_when_it_is_run_again() {
    interrupt_everywhere(SimMachine::cut_power_at_operation);
}

#[test]
fn a_migration_whose_disk_fails_once_anywhere_ends_the_same_when_it_is_run_again() {
    interrupt_everywhere(SimMachine::fail_operation);
}

#[test]
fn a_migration_that_fills_the_disk_ends_the_same_once_there_is_room() {
    let kafka = Kafka::lived_in();
    let undisturbed = Machine::with(&kafka, 0);
    let before = undisturbed.machine.disk_used_bytes();
    undisturbed.migrate();
    let (needed, expected) = (undisturbed.machine.disk_used_bytes() - before, every_log(&undisturbed));
    for room in (0..needed).step_by(97) {
        let machine = Machine::with(&kafka, room);
        machine.machine.set_disk_capacity(Some(before + room));
        assert!(machine.try_migrate(Mode::Adopt).unwrap().is_err() && !machine.lets_ringmill_start());
        machine.machine.set_disk_capacity(None);
        machine.migrate();
        assert_eq!(every_log(&machine), expected, "with room for {room} bytes");
    }
}
