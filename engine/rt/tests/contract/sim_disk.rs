//! The simulated disk loses what a real one may, and nothing else.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::{Bytes, BytesMut};
use nix::libc::{EIO, EMFILE};
use ringmill_rt::sim::{DiskCall, DiskCounts, Sim, SimMachine};
use ringmill_rt::{AppendPath, BytePosition, Disk, File, HostOptions, Lane, ListenOptions, OpenMode};

use crate::both::{any_port, ms, pattern};

const START: BytePosition = BytePosition(0);

fn one_machine(seed: u64) -> (Sim, SimMachine, Disk) {
    let sim = Sim::new(seed);
    let machine = sim.machine("a", [10, 0, 0, 1], HostOptions::default());
    let disk = machine.host().disk();
    (sim, machine, disk)
}

fn durable_file(disk: &Disk, path: &str, bytes: &[u8]) -> File {
    let file = disk.open(path.as_ref(), OpenMode::Create).unwrap();
    disk.write_all(&file, START, bytes).unwrap();
    disk.sync(&file).unwrap();
    disk.sync_dir(Path::new(path).parent().unwrap()).unwrap();
    file
}

fn content(machine: &SimMachine, path: &str) -> Option<Vec<u8>> {
    machine.host().disk().read_file(path.as_ref()).unwrap()
}

/// Every outcome over many seeds.
fn outcomes<T: Ord>(run: impl Fn(&Sim, &SimMachine, &Disk) -> T) -> Vec<T> {
    let all = (0..300).map(one_machine).map(|(sim, machine, disk)| run(&sim, &machine, &disk));
    all.collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn a_crash_keeps_the_page_cache_frees_locks_and_shuts_out_the_old_process() {
    let (_sim, machine, disk) = one_machine(1);
    let (file, lock) = (disk.open("/f".as_ref(), OpenMode::Create).unwrap(), disk.lock("/lock".as_ref()).unwrap());
    disk.write_all(&file, START, b"unsynced").unwrap();
    machine.crash();

    assert!(disk.write_all(&file, START, b"too late").is_err() && disk.remove_file("/f".as_ref()).is_err());
    assert_eq!(content(&machine, "/f").unwrap(), b"unsynced");
    let _new_lock = machine.host().disk().lock("/lock".as_ref()).unwrap();
    drop((file, lock));
    assert!(machine.host().disk().lock("/lock".as_ref()).is_err());
    assert_eq!(machine.open_files(), 1);
}

#[test]
fn power_loss_tears_an_unsynced_append_in_every_way_and_spares_the_synced_bytes_of_its_sector() {
    let whole = pattern(4000);
    let seen = outcomes(|_, machine, disk| {
        let file = durable_file(disk, "/f", &whole[..700]);
        disk.write_all(&file, BytePosition(700), &whole[700..]).unwrap();
        machine.power_loss();
        let found = content(machine, "/f").unwrap();
        assert_eq!(found[..700], whole[..700]);
        let sector = |number: usize| number * 512..(number + 1) * 512;
        match found.len() {
            700 => "old length",
            701..4000 => "length in between",
            _ if found == whole => "whole",
            _ if found[sector(2)] != whole[sector(2)] && found[sector(5)] == whole[sector(5)] => "data after a hole",
            _ if found[sector(2)] == [0; 512] => "zeros",
            _ if found[sector(2)] != whole[sector(2)] => "garbage",
            _ => "whole",
        }
    });
    assert_eq!(seen, ["data after a hole", "garbage", "length in between", "old length", "whole", "zeros"]);
}

#[test]
fn a_truncated_tail_can_return_unless_the_cut_was_synced() {
    let lengths = |synced| {
        outcomes(|_, machine, disk| {
            let file = durable_file(disk, "/f", b"abc");
            disk.truncate(&file, 1).unwrap();
            if synced {
                disk.sync(&file).unwrap();
            }
            machine.power_loss();
            content(machine, "/f").unwrap()
        })
    };
    assert_eq!(lengths(false), [&b"a"[..], b"ab", b"abc"]);
    assert_eq!(lengths(true), [b"a"]);
}

#[test]
fn unsynced_names_survive_independently_even_if_their_files_are_synced() {
    let seen = outcomes(|_, machine, disk| {
        durable_file(disk, "/removed", b"x");
        disk.sync(&disk.open("/created".as_ref(), OpenMode::Create).unwrap()).unwrap();
        disk.remove_file("/removed".as_ref()).unwrap();
        machine.power_loss();
        (content(machine, "/created").is_some(), content(machine, "/removed").is_some())
    });
    assert_eq!(seen, [(false, false), (false, true), (true, false), (true, true)]);
}

#[test]
fn a_renamed_directory_has_exactly_one_name_after_power_loss() {
    let seen = outcomes(|_, machine, disk| {
        disk.create_dir("/a".as_ref()).unwrap();
        disk.create_dir("/elsewhere".as_ref()).unwrap();
        durable_file(disk, "/a/f", b"x");
        disk.rename("/a".as_ref(), "/b".as_ref()).unwrap();
        disk.rename("/b".as_ref(), "/elsewhere/c".as_ref()).unwrap();
        machine.power_loss();
        ["/a/f", "/b/f", "/elsewhere/c/f"].map(|path| u8::from(content(machine, path).is_some()))
    });
    assert_eq!(seen, [[0, 0, 1], [0, 1, 0], [1, 0, 0]]);
}

#[test]
fn syncing_one_directory_does_nothing_for_another() {
    let seen = outcomes(|_, machine, disk| {
        disk.create_dir("/a".as_ref()).unwrap();
        disk.replace_file("/a/f".as_ref(), b"x").unwrap();
        durable_file(disk, "/g", b"x");
        machine.power_loss();
        (content(machine, "/a/f").is_some(), content(machine, "/g").is_some())
    });
    assert_eq!(seen, [(false, true), (true, true)]);
}

#[test]
fn a_sync_covers_only_the_writes_that_completed_before_it_was_issued() {
    let seen = outcomes(|sim, machine, disk| {
        let file = durable_file(disk, "/f", b"");
        sim.block_on(machine, |rt| async move {
            rt.append(&file, START, &mut [Bytes::from("before")]).await.unwrap();
            let sync = rt.sync(&file);
            rt.append(&file, BytePosition(6), &mut [Bytes::from("after")]).await.unwrap();
            sync.await.unwrap();
        });
        machine.power_loss();
        let found = content(machine, "/f").unwrap();
        (found.starts_with(b"before"), found.ends_with(b"after"))
    });
    assert_eq!(seen, [(true, false), (true, true)]);
}

#[test]
fn a_failed_sync_loses_pages_that_read_correctly_until_they_leave_the_cache() {
    let ways_out: [fn(&SimMachine, &Disk, &File); 3] = [
        |_, disk, file| disk.drop_cache(file, START).unwrap(),
        |machine, _, _| machine.evict_cache(),
        |machine, _, _| machine.power_loss(),
    ];
    for leave_the_cache in ways_out {
        let (_sim, machine, disk) = one_machine(1);
        let file = durable_file(&disk, "/f", b"safe");
        disk.write_all(&file, BytePosition(4), b"lost").unwrap();
        machine.fail_operation(1);
        assert_eq!(disk.sync(&file).unwrap_err().raw_os_error(), Some(EIO));
        disk.write_all(&file, BytePosition(8), b"next").unwrap();
        disk.sync(&file).unwrap();
        assert_eq!(content(&machine, "/f").unwrap(), b"safelostnext");

        leave_the_cache(&machine, &disk, &file);
        assert_eq!(content(&machine, "/f").unwrap(), b"safe\0\0\0\0next");
    }
}

#[test]
fn a_cut_at_any_operation_stops_the_task_there_and_keeps_what_was_acknowledged() {
    let cuts = [SimMachine::cut_power_at_operation, SimMachine::crash_at_operation];
    for (seed, append_path) in (0..20).zip([AppendPath::Inline, AppendPath::Ring].into_iter().cycle()) {
        for (cut, n) in cuts.into_iter().flat_map(|cut| (1..=12).map(move |n| (cut, n))) {
            let sim = Sim::new(seed);
            let machine = sim.machine("a", [10, 0, 0, 1], HostOptions { append_path, ..HostOptions::default() });
            let (file, acknowledged) = (durable_file(&machine.host().disk(), "/f", b""), Arc::new(AtomicUsize::new(0)));
            let (before, counter) = (machine.file_operations(), acknowledged.clone());
            cut(&machine, n);
            let finished = sim.block_on(&machine, |rt| async move {
                for (index, chunk) in pattern(900).chunks(300).enumerate() {
                    rt.append(&file, START + index * 300, &mut [Bytes::copy_from_slice(chunk)]).await.unwrap();
                    rt.sync(&file).await.unwrap();
                    counter.fetch_add(300, Ordering::Relaxed);
                    rt.blocking(Lane::Files, |disk| disk.replace_file("/mark".as_ref(), b"mark").unwrap()).await;
                }
            });
            sim.run_for(ms(100));

            assert_eq!((finished, machine.deaths(), machine.file_operations() - before), (None, 1, n));
            assert!(content(&machine, "/f").unwrap().starts_with(&pattern(acknowledged.load(Ordering::Relaxed))));
            assert!(content(&machine, "/mark").is_none_or(|mark| mark == b"mark"));
        }
    }
}

#[test]
fn a_destructor_reaches_the_disk_at_a_threads_end_but_not_after_a_crash() {
    struct MarksOnDrop(Disk);

    impl Drop for MarksOnDrop {
        fn drop(&mut self) {
            let _ = self.0.replace_file("/clean".as_ref(), b"");
        }
    }

    for crash in [false, true] {
        let (sim, machine, disk) = one_machine(1);
        let own = machine.clone();
        let finished = sim.block_on(&machine, move |_| async move {
            let _guard = MarksOnDrop(disk);
            if crash {
                own.crash();
            }
        });
        assert_eq!((finished.is_none(), content(&machine, "/clean").is_none()), (crash, crash));
    }
}

#[test]
fn a_full_disk_takes_part_of_a_write_and_has_room_once_an_unlinked_file_is_closed() {
    let (_sim, machine, disk) = one_machine(1);
    machine.set_disk_capacity(Some(1000));
    let (big, file) = (durable_file(&disk, "/big", &pattern(900)), durable_file(&disk, "/f", b""));
    assert_eq!(disk.preallocate(&file, 101).unwrap_err().kind(), ErrorKind::StorageFull);
    disk.remove_file("/big".as_ref()).unwrap();
    assert_eq!(disk.write_all(&file, START, &pattern(300)).unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!(disk.length(&file).unwrap(), 100);

    drop(big);
    disk.write_all(&file, START, &pattern(300)).unwrap();
    assert_eq!(machine.disk_used_bytes(), 300);
}

#[test]
fn lasting_errors_strike_one_kind_of_call_on_matching_paths_until_cleared() {
    let (sim, machine, disk) = one_machine(1);
    let file = durable_file(&disk, "/bad", b"x");
    durable_file(&disk, "/good", b"x");
    machine.fail_calls(DiskCall::Read, |path| path.ends_with("bad"));
    disk.sync(&file).unwrap();
    let read = sim.block_on(&machine, |rt| async move { rt.read(&file, START, 1, &mut BytesMut::new()).await });
    assert_eq!(read.unwrap().unwrap_err().raw_os_error(), Some(EIO));
    assert!(content(&machine, "/good").is_some());
    machine.clear_faults();
    assert!(content(&machine, "/bad").is_some());
}

#[test]
fn flipped_bits_misdirected_writes_and_lost_files_are_durable_damage() {
    let (_sim, machine, disk) = one_machine(1);
    durable_file(&disk, "/flipped", b"aa");
    machine.flip_bit("/flipped", BytePosition(1), 1);
    durable_file(&disk, "/lost", b"x");
    machine.lose_file("/lost");
    let file = durable_file(&disk, "/misdirected", b"abc");
    machine.misdirect_next_write();
    disk.write_all(&file, BytePosition(3), b"d").unwrap();
    disk.sync(&file).unwrap();
    assert_eq!(content(&machine, "/misdirected").unwrap(), b"abcd");

    machine.power_loss();
    assert_eq!(content(&machine, "/flipped").unwrap(), b"ac");
    assert_eq!(content(&machine, "/lost"), None);
    assert_eq!(content(&machine, "/misdirected").unwrap(), b"dbc\0");
}

#[test]
fn only_a_cold_read_waits_for_the_reads_lane_and_one_on_an_executor_is_counted() {
    let (sim, machine, disk) = one_machine(1);
    let file = durable_file(&disk, "/f", &pattern(10_000));
    machine.set_lane_latency(Lane::Reads, ms(10_000)..=ms(10_000));
    let seconds_to_read = || {
        let (file, start) = (file.clone(), sim.now());
        sim.block_on(&machine, |rt| async move { rt.read(&file, START, 10, &mut BytesMut::new()).await.unwrap() });
        (sim.now() - start).as_secs()
    };
    assert_eq!(seconds_to_read(), 0);
    machine.evict_cache();
    assert_eq!([seconds_to_read(), seconds_to_read(), machine.cold_reads_on_executors()], [10, 0, 0]);

    sim.block_on(&machine, |_| async move { disk.read_exact(&file, BytePosition(9000), 1).unwrap() });
    assert_eq!(machine.cold_reads_on_executors(), 1);
}

#[test]
fn a_stalled_disk_holds_up_syncs_and_a_thread_that_writes_inline() {
    let (sim, machine, disk) = one_machine(1);
    let file = durable_file(&disk, "/f", b"");
    for inline in [false, true] {
        let (file, start) = (file.clone(), sim.now());
        machine.stall_disk(ms(5000));
        sim.block_on(&machine, move |rt| async move {
            if inline { rt.append(&file, START, &mut [Bytes::from("x")]).await } else { rt.sync(&file).await }.unwrap();
            rt.sleep(ms(1)).await;
        });
        assert_eq!((sim.now() - start).as_secs(), 5);
    }
}

#[test]
fn files_and_sockets_share_the_open_file_limit() {
    let (_sim, machine, disk) = one_machine(1);
    machine.set_open_file_limit(2);
    let open = || disk.open("/f".as_ref(), OpenMode::Create);
    let held = (open().unwrap(), machine.host().bind(any_port(), ListenOptions::default()).unwrap());
    assert_eq!(open().err().unwrap().raw_os_error(), Some(EMFILE));
    drop(held);
    assert!(open().is_ok());
    assert_eq!((machine.open_files(), machine.peak_open_files(), machine.host().open_file_limit()), (0, 2, 2));
}

#[test]
fn counts_are_kept_by_path() {
    let (_sim, machine, disk) = one_machine(1);
    durable_file(&disk, "/a.log", b"x");
    durable_file(&disk, "/a.index", &pattern(50));
    let logs = || machine.disk_counts(|path| path.extension().is_some_and(|suffix| suffix == "log"));
    assert_eq!(logs(), DiskCounts { operations: 3, syncs: 1, opens: 1, bytes_read: 0, bytes_written: 1 });
    machine.reset_counts();
    content(&machine, "/a.index");
    assert_eq!((logs(), machine.disk_counts(|_| true).bytes_read), (DiskCounts::default(), 50));
}
