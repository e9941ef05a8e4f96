//! Appends, syncs, reads and the calls of `Disk`.

use std::io::{self, ErrorKind};

use bytes::{Bytes, BytesMut};
use ringmill_rt::{AppendPath, BytePosition, Entry, HostOptions, OpenMode};

use crate::both::{on_both, on_both_with, pattern};

const APPEND_PATHS: [AppendPath; 3] = [AppendPath::Auto, AppendPath::Ring, AppendPath::Inline];

fn kind<T>(result: io::Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

#[test]
fn every_append_path_writes_its_buffers_end_to_end() {
    for append_path in APPEND_PATHS {
        on_both_with(HostOptions { append_path, ..HostOptions::default() }, |rt, site| async move {
            let (file, whole) = (site.file(&rt, Vec::new()).await, Bytes::from(pattern(700_000)));
            let mut rest = whole.clone();
            // The last two pass the kernel's limit on buffers, one of them with nothing in the first 1024.
            let appends = [
                vec![],
                vec![5],
                vec![0, 100, 0, 4096],
                vec![600_000],
                vec![7; 3000],
                [vec![0; 1500], vec![9]].concat(),
            ];
            for lengths in appends {
                let position = BytePosition((whole.len() - rest.len()) as u64);
                let mut buffers: Vec<_> = lengths.into_iter().map(|length| rest.split_to(length)).collect();
                rt.append(&file, position, &mut buffers).await.unwrap();
            }
            rt.start_writeback(&file, BytePosition(0), 8192);
            rt.sync(&file).await.unwrap();
            let found = site.on_disk(&rt, |disk, dir| disk.read_file(&dir.join("data"))).await.unwrap();
            assert!(found.unwrap() == whole[..whole.len() - rest.len()]);
        });
    }
}

#[test]
fn every_append_path_reports_an_error() {
    for append_path in APPEND_PATHS {
        on_both_with(HostOptions { append_path, ..HostOptions::default() }, |rt, site| async move {
            site.file(&rt, Vec::new()).await;
            let read_only = site.on_disk(&rt, |disk, dir| disk.open(&dir.join("data"), OpenMode::Read)).await.unwrap();
            let error = rt.append(&read_only, BytePosition(0), &mut [Bytes::from("x")]).await.unwrap_err();
            assert_eq!(error.raw_os_error(), Some(nix::libc::EBADF));
        });
    }
}

#[test]
fn more_syncs_than_the_ring_holds_all_complete() {
    on_both(|rt, site| async move {
        let file = site.file(&rt, pattern(10)).await;
        let syncs: Vec<_> = (0..1500).map(|_| rt.sync(&file)).collect();
        for sync in syncs {
            assert_eq!(kind(sync.await), None);
        }
    });
}

#[test]
fn a_read_appends_exactly_its_range_whether_warm_or_cold() {
    on_both(|rt, site| async move {
        let whole = pattern(300_000);
        let file = site.file(&rt, whole.clone()).await;
        for cold in [false, true] {
            for (start, length) in [(0, 1), (4000, 200), (123, 250_000), (299_999, 1), (17, 0)] {
                if cold {
                    site.make_cold(&rt, &file).await;
                }
                let mut bytes = BytesMut::from("kept");
                rt.read(&file, BytePosition(start as u64), length, &mut bytes).await.unwrap();
                assert!(bytes == [b"kept", &whole[start..start + length]].concat());
            }
            let mut bytes = BytesMut::new();
            let past_the_end = rt.read(&file, BytePosition(299_990), 11, &mut bytes).await;
            assert_eq!((kind(past_the_end), bytes.len()), (Some(ErrorKind::UnexpectedEof), 0));
        }
    });
}

#[test]
fn only_create_makes_a_file_and_it_keeps_what_is_there() {
    on_both(|rt, site| async move {
        site.on_disk(&rt, |disk, dir| {
            let path = dir.join("file");
            assert_eq!(kind(disk.open(&path, OpenMode::Read)), Some(ErrorKind::NotFound));
            assert_eq!(kind(disk.open(&path, OpenMode::Write)), Some(ErrorKind::NotFound));
            assert_eq!(kind(disk.open(&dir.join("no/file"), OpenMode::Create)), Some(ErrorKind::NotFound));
            assert_eq!(kind(disk.open(&dir, OpenMode::Write)), Some(ErrorKind::IsADirectory));
            assert_eq!(kind(disk.open(&dir.join("x".repeat(256)), OpenMode::Create)), Some(ErrorKind::InvalidFilename));
            assert_eq!(disk.read_file(&path).unwrap(), None);

            disk.write_all(&disk.open(&path, OpenMode::Create).unwrap(), BytePosition(0), b"abc").unwrap();
            assert_eq!(disk.length(&disk.open(&path, OpenMode::Create).unwrap()).unwrap(), 3);
            assert_eq!(kind(disk.open(&path.join("below"), OpenMode::Create)), Some(ErrorKind::NotADirectory));
        })
        .await;
    });
}

#[test]
fn holes_read_as_zeros_and_preallocating_leaves_the_length() {
    on_both(|rt, site| async move {
        site.on_disk(&rt, |disk, dir| {
            let file = disk.open(&dir.join("file"), OpenMode::Create).unwrap();
            disk.preallocate(&file, 100_000).unwrap();
            assert_eq!(disk.length(&file).unwrap(), 0);
            disk.write_all(&file, BytePosition(2), b"abcd").unwrap();
            disk.truncate(&file, 4).unwrap();
            disk.truncate(&file, 5).unwrap();
            disk.sync(&file).unwrap();
            assert_eq!(disk.read_exact(&file, BytePosition(0), 5).unwrap(), b"\0\0ab\0");
            assert_eq!(kind(disk.read_exact(&file, BytePosition(3), 3)), Some(ErrorKind::UnexpectedEof));
        })
        .await;
    });
}

#[test]
fn an_open_file_outlives_its_name() {
    on_both(|rt, site| async move {
        site.on_disk(&rt, |disk, dir| {
            let path = dir.join("file");
            disk.replace_file(&path, b"old").unwrap();
            let old = disk.open(&path, OpenMode::Read).unwrap();
            disk.replace_file(&path, b"newer").unwrap();
            let new = disk.open(&path, OpenMode::Read).unwrap();
            disk.remove_file(&path).unwrap();
            disk.remove_file(&path).unwrap();

            assert_eq!(disk.list(&dir).unwrap(), []);
            assert_eq!(disk.read_exact(&old, BytePosition(0), 3).unwrap(), b"old");
            assert_eq!(disk.read_exact(&new, BytePosition(0), 5).unwrap(), b"newer");
        })
        .await;
    });
}

#[test]
fn directories_are_created_listed_renamed_and_removed() {
    on_both(|rt, site| async move {
        site.on_disk(&rt, |disk, dir| {
            disk.create_dir(&dir.join("a/b/c")).unwrap();
            disk.create_dir(&dir.join("a/b/c")).unwrap();
            disk.replace_file(&dir.join("a/b/c/file"), b"12").unwrap();
            disk.replace_file(&dir.join("a/z"), b"123").unwrap();
            disk.rename(&dir.join("a/b/c"), &dir.join("a/moved")).unwrap();
            disk.sync_dir(&dir.join("a")).unwrap();
            let entry = |name: &str, is_dir, length| Entry { name: name.into(), is_dir, length };
            let listed = disk.list(&dir.join("a")).unwrap();
            assert_eq!(listed, [entry("b", true, 0), entry("moved", true, 0), entry("z", false, 3)]);
            assert_eq!(disk.list(&dir.join("a/moved")).unwrap(), [entry("file", false, 2)]);

            let rename = |from, to| kind(disk.rename(&dir.join(from), &dir.join(to)));
            assert_eq!(rename("a/none", "a/other"), Some(ErrorKind::NotFound));
            assert_eq!(rename("a/b", "a/moved"), Some(ErrorKind::DirectoryNotEmpty));
            assert_eq!(rename("a/z", "a/b"), Some(ErrorKind::IsADirectory));
            assert_eq!(rename("a/b", "a/z"), Some(ErrorKind::NotADirectory));
            assert_eq!(rename("a", "a/b/inside"), Some(ErrorKind::InvalidInput));
            assert_eq!(kind(disk.remove_file(&dir.join("a/b"))), Some(ErrorKind::IsADirectory));

            disk.remove_dir(&dir.join("a/moved")).unwrap();
            assert_eq!(kind(disk.list(&dir.join("a/moved"))), Some(ErrorKind::NotFound));
            assert_eq!(kind(disk.sync_dir(&dir.join("a/moved"))), Some(ErrorKind::NotFound));
        })
        .await;
    });
}

#[test]
fn a_lock_has_one_holder_at_a_time() {
    on_both(|rt, site| async move {
        site.on_disk(&rt, |disk, dir| {
            let path = dir.join(".lock");
            let held = disk.lock(&path).unwrap();
            for _ in 0..2 {
                assert_eq!(kind(disk.lock(&path)), Some(ErrorKind::WouldBlock));
            }
            drop(held);
            assert_eq!(kind(disk.lock(&path)), None);
        })
        .await;
    });
}
