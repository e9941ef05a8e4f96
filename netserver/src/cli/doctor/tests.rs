use std::io::ErrorKind;

use ringmill_rt::StartError;

use super::facts::{Directory, DirtyPages, Facts, Mount, parse_mounts};
use super::judgement::{Grade, judge};
use crate::NodeError;

const GIB: u64 = 1 << 30;

fn directory(path: &str, device: &str) -> Directory {
    let options = vec!["rw".into(), "noatime".into()];
    let mount = Some(Mount { point: path.into(), device: device.into(), kind: "xfs".into(), options });
    Directory {
        path: path.into(),
        existing: path.into(),
        access: Ok(()),
        has_identity: false,
        mount,
        space: Some((60 * GIB, 100 * GIB)),
    }
}

fn tuned() -> Facts {
    Facts {
        kernel_release: "6.1.0-18-amd64".into(),
        trial: Ok(()),
        io_uring_disabled: Some(0),
        locked_bytes_limit: None,
        open_file_limit: 1_048_576,
        max_connections: Ok(524_000),
        governors: (0..4).map(|cpu| (cpu, "performance".into())).collect(),
        directories: vec![directory("/a", "8:1"), directory("/b", "8:17")],
        reserve_bytes: None,
        dirty_pages: Some(DirtyPages { background_bytes: GIB, limit_bytes: 8 * GIB }),
    }
}

fn mount(facts: &mut Facts) -> &mut Mount {
    facts.directories[1].mount.as_mut().unwrap()
}

/// The change leaves one check that wants a cure, and that one says `words`.
#[track_caller]
fn assert_advice(grade: Grade, subject: &str, words: &str, change: impl FnOnce(&mut Facts)) {
    let mut facts = tuned();
    change(&mut facts);
    let checks = judge(&facts);
    let wanting: Vec<_> = checks.iter().filter(|check| check.cure.is_some()).collect();
    let [check] = wanting[..] else { panic!("{wanting:#?}") };
    assert_eq!((check.grade, check.subject), (grade, subject));
    assert!(format!("{} {}", check.finding, check.cure.as_ref().unwrap()).contains(words), "{check:?}");
}

#[test]
fn a_tuned_machine_gets_no_advice() {
    assert!(judge(&tuned()).iter().all(|check| check.grade == Grade::Ok && check.cure.is_none()));
}

#[test]
fn what_would_stop_a_start_fails_with_the_cure_for_its_cause() {
    let denied = || Err(StartError::NoIoUring(ErrorKind::PermissionDenied.into()));
    assert_advice(Grade::Fail, "io_uring", "seccomp", |facts| facts.trial = denied());
    assert_advice(Grade::Fail, "io_uring", "forbidden by kernel.io_uring_disabled=2", |facts| {
        (facts.trial, facts.io_uring_disabled) = (denied(), Some(2));
    });
    assert_advice(Grade::Fail, "memlock", "LimitMEMLOCK", |facts| {
        facts.trial = Err(StartError::LockedMemory { needed_bytes: 512 << 10, limit_bytes: 64 << 10 });
    });
    assert_advice(Grade::Fail, "open_files", "at least 192", |facts| {
        facts.max_connections = Err(NodeError::OpenFiles { shards: 3, needed: 192, limit: 100 });
    });
    assert_advice(Grade::Fail, "pinning", "ringmill.cpus", |facts| {
        facts.trial = Err(StartError::Cpu { cpu: 9, allowed: vec![0, 1] });
    });
    for (kind, cure) in [(ErrorKind::PermissionDenied, "chown"), (ErrorKind::ReadOnlyFilesystem, "read-write")] {
        assert_advice(Grade::Fail, "directory", cure, |facts| facts.directories[0].access = Err(kind.into()));
    }
}

#[test]
fn what_only_slows_or_endangers_a_broker_is_a_warning() {
    assert_advice(Grade::Warn, "kernel", "5.15", |facts| facts.kernel_release = "5.9.16".into());
    assert_advice(Grade::Warn, "memlock", "ulimit -l", |facts| facts.locked_bytes_limit = Some(1 << 20));
    assert_advice(Grade::Warn, "open_files", "LimitNOFILE", |facts| facts.open_file_limit = 4096);
    assert_advice(Grade::Warn, "cpu_governor", "cpupower --cpu 1,3 ", |facts| {
        (facts.governors[1].1, facts.governors[3].1) = ("powersave".into(), "schedutil".into());
    });
    assert_advice(Grade::Warn, "file_system", "reboot", |facts| mount(facts).kind = "tmpfs".into());
    assert_advice(Grade::Warn, "file_system", "another machine", |facts| mount(facts).kind = "fuse.sshfs".into());
    assert_advice(Grade::Warn, "file_system", "as /a is", |facts| mount(facts).device = "8:1".into());
    assert_advice(Grade::Warn, "mount_options", "mount /b with barrier", |facts| {
        mount(facts).options.push("nobarrier".into())
    });
    assert_advice(Grade::Warn, "mount_options", "with noatime", |facts| mount(facts).options.truncate(1));
    assert_advice(Grade::Warn, "directory", "/a is unusable", |facts| {
        facts.directories[0].access = Err(ErrorKind::ReadOnlyFilesystem.into());
        facts.directories[1].has_identity = true;
    });
    assert_advice(Grade::Warn, "free_space", "produce is refused", |facts| {
        (facts.reserve_bytes, facts.directories[1].space) = (Some(50 * GIB), Some((40 * GIB, 100 * GIB)));
    });
    assert_advice(Grade::Warn, "free_space", "/b has 0 B free", |facts| facts.directories[1].space = Some((0, GIB)));
    assert_advice(Grade::Warn, "dirty_pages", "vm.dirty_bytes=", |facts| {
        facts.dirty_pages = Some(DirtyPages { background_bytes: 16 << 20, limit_bytes: 48 << 20 });
    });
    assert_advice(Grade::Warn, "dirty_pages", "vm.dirty_background_bytes=", |facts| {
        facts.dirty_pages = Some(DirtyPages { background_bytes: 25 * GIB, limit_bytes: 50 * GIB });
    });
}

#[test]
fn what_the_machine_does_not_tell_is_neither_praised_nor_blamed() {
    let mut facts = Facts { kernel_release: "custom".into(), governors: Vec::new(), dirty_pages: None, ..tuned() };
    (facts.directories[0].mount, facts.directories[0].space) = (None, None);
    let checks = judge(&facts);
    let others = checks.iter().filter(|check| check.grade != Grade::Ok).map(|check| (check.subject, check.grade));
    let unknown = ["kernel", "cpu_governor", "file_system", "free_space", "dirty_pages"];
    assert_eq!(others.collect::<Vec<_>>(), unknown.map(|subject| (subject, Grade::Unknown)));
}

#[test]
fn the_mount_table_is_read_with_its_optional_fields_and_escapes() {
    let table = b"36 35 98:0 / /mnt/my\\040disk rw,noatime master:1 shared:2 - ext4 /dev/sda rw,discard\nshort\n";
    let options = ["rw", "noatime", "rw", "discard"].map(String::from).into();
    let expected = Mount { point: "/mnt/my disk".into(), device: "98:0".into(), kind: "ext4".into(), options };
    assert_eq!(parse_mounts(table), [expected]);
}
