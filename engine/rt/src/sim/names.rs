//! The directory tree: the names that calls see, those on the disk, and the changes in between.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Component, Path};

use nix::errno::Errno;

use super::inode::Inode;
use super::timeline::Timeline;
use super::world::Shared;
use crate::Entry;

const ROOT: DirectoryId = 0;
const NAME_MAX_BYTES: usize = 255;

type DirectoryId = u64;
type Place = (DirectoryId, OsString);

#[derive(Clone)]
pub(super) enum Node {
    File(Shared<Inode>),
    Directory(DirectoryId),
}

#[derive(Default)]
struct Directory {
    visible: BTreeMap<OsString, Node>,
    durable: BTreeMap<OsString, Node>,
    /// Keys into `Names::unsynced`, in order.
    unsynced: VecDeque<u64>,
}

/// Reaches the disk whole or not at all.
struct Change {
    edits: Vec<(Place, Option<Node>)>,
    removed_directory: Option<DirectoryId>,
}

pub(super) struct Names {
    directories: BTreeMap<DirectoryId, Directory>,
    unsynced: BTreeMap<u64, Change>,
    last_id: u64,
}

impl Default for Names {
    fn default() -> Self {
        Self { directories: BTreeMap::from([(ROOT, Directory::default())]), unsynced: BTreeMap::new(), last_id: ROOT }
    }
}

/// The working directory is the root.
fn components(path: &Path) -> Vec<&OsStr> {
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name),
            Component::ParentDir => drop(names.pop()),
            _ => {}
        }
    }
    names
}

impl Names {
    fn walk(&self, names: &[&OsStr]) -> io::Result<Node> {
        names.iter().try_fold(Node::Directory(ROOT), |node, name| match node {
            Node::File(_) => Err(Errno::ENOTDIR.into()),
            Node::Directory(_) if name.len() > NAME_MAX_BYTES => Err(Errno::ENAMETOOLONG.into()),
            Node::Directory(id) => self.directories[&id].visible.get(*name).cloned().ok_or(Errno::ENOENT.into()),
        })
    }

    pub(super) fn file(&self, path: &Path) -> io::Result<Shared<Inode>> {
        match self.walk(&components(path))? {
            Node::File(inode) => Ok(inode),
            Node::Directory(_) => Err(Errno::EISDIR.into()),
        }
    }

    fn directory(&self, names: &[&OsStr]) -> io::Result<DirectoryId> {
        match self.walk(names)? {
            Node::File(_) => Err(Errno::ENOTDIR.into()),
            Node::Directory(id) => Ok(id),
        }
    }

    pub(super) fn check_directory(&self, path: &Path) -> io::Result<()> {
        self.directory(&components(path)).map(drop)
    }

    /// Where a path's last name belongs, and what is there.
    fn place(&self, path: &Path) -> io::Result<(Place, Option<Node>)> {
        let names = components(path);
        let (&name, parents) = names.split_last().ok_or(Errno::EEXIST)?;
        let parent = self.directory(parents)?;
        if name.len() > NAME_MAX_BYTES {
            return Err(Errno::ENAMETOOLONG.into());
        }
        Ok(((parent, name.into()), self.directories[&parent].visible.get(name).cloned()))
    }

    pub(super) fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let entry = |(name, node): (&OsString, &Node)| match node {
            Node::File(inode) => Entry { name: name.clone(), is_dir: false, length: inode.lock().bytes().len() as u64 },
            Node::Directory(_) => Entry { name: name.clone(), is_dir: true, length: 0 },
        };
        Ok(self.directories[&self.directory(&components(path))?].visible.iter().map(entry).collect())
    }

    /// Every file that has a name.
    pub(super) fn files(&self) -> impl Iterator<Item = &Shared<Inode>> {
        self.directories.values().flat_map(|directory| directory.visible.values()).filter_map(|node| match node {
            Node::File(inode) => Some(inode),
            Node::Directory(_) => None,
        })
    }

    pub(super) fn create_file(&mut self, path: &Path) -> io::Result<Shared<Inode>> {
        let (place, None) = self.place(path)? else { return Err(Errno::EEXIST.into()) };
        let inode = Shared::<Inode>::default();
        self.change(vec![(place, Some(Node::File(inode.clone())))], None);
        Ok(inode)
    }

    pub(super) fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        let (place, None) = self.place(path)? else { return Err(Errno::EEXIST.into()) };
        self.last_id += 1;
        self.directories.insert(self.last_id, Directory::default());
        self.change(vec![(place, Some(Node::Directory(self.last_id)))], None);
        Ok(())
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let ((source, node), (target, replaced)) = (self.place(from)?, self.place(to)?);
        let removed_directory = match (node.as_ref().ok_or(Errno::ENOENT)?, replaced) {
            _ if source == target => return Ok(()),
            _ if components(to).starts_with(&components(from)) => return Err(Errno::EINVAL.into()),
            (Node::File(_), Some(Node::Directory(_))) => return Err(Errno::EISDIR.into()),
            (Node::Directory(_), Some(Node::File(_))) => return Err(Errno::ENOTDIR.into()),
            (Node::Directory(_), Some(Node::Directory(id))) => Some(self.if_empty(id)?),
            _ => None,
        };
        self.change(vec![(source, None), (target, node)], removed_directory);
        Ok(())
    }

    pub(super) fn remove_file(&mut self, path: &Path) -> io::Result<()> {
        self.file(path)?;
        self.change(vec![(self.place(path)?.0, None)], None);
        Ok(())
    }

    pub(super) fn remove_dir(&mut self, path: &Path) -> io::Result<()> {
        let id = self.if_empty(self.directory(&components(path))?)?;
        self.change(vec![(self.place(path)?.0, None)], Some(id));
        Ok(())
    }

    /// Removes a file's name for good, and makes no other name durable.
    pub(super) fn lose_file(&mut self, path: &Path) -> io::Result<()> {
        self.file(path)?;
        let (place, _) = self.place(path)?;
        let edits = self.unsynced.values_mut().flat_map(|change| &mut change.edits);
        edits.filter(|(edited, _)| *edited == place).for_each(|(_, node)| *node = None);
        let directory = self.directories.get_mut(&place.0).expect("the file was found in it");
        directory.visible.remove(&place.1);
        directory.durable.remove(&place.1);
        Ok(())
    }

    fn if_empty(&self, id: DirectoryId) -> io::Result<DirectoryId> {
        if self.directories[&id].visible.is_empty() { Ok(id) } else { Err(Errno::ENOTEMPTY.into()) }
    }

    fn change(&mut self, edits: Vec<(Place, Option<Node>)>, removed_directory: Option<DirectoryId>) {
        self.last_id += 1;
        for ((id, name), node) in &edits {
            let directory = self.directories.get_mut(id).expect("the place was just looked up");
            edit(&mut directory.visible, name.clone(), node.clone());
            directory.unsynced.push_back(self.last_id);
        }
        self.unsynced.insert(self.last_id, Change { edits, removed_directory });
    }

    pub(super) fn sync_dir(&mut self, path: &Path) -> io::Result<()> {
        self.sync_before(self.directory(&components(path))?, u64::MAX);
        Ok(())
    }

    fn sync_before(&mut self, id: DirectoryId, end: u64) {
        while let Some(directory) = self.directories.get_mut(&id)
            && let Some(&key) = directory.unsynced.front().filter(|&&key| key < end)
        {
            directory.unsynced.pop_front();
            let Some(change) = self.unsynced.remove(&key) else { continue };
            // A rename between directories cannot overtake what came before it in the other one.
            for other in change.edits.iter().map(|((other, _), _)| *other).chain(change.removed_directory) {
                self.sync_before(other, key);
            }
            self.make_durable(change);
        }
    }

    fn make_durable(&mut self, change: Change) {
        for ((id, name), node) in change.edits {
            let directory = self.directories.get_mut(&id).expect("a directory's removal follows its changes");
            edit(&mut directory.durable, name, node);
        }
        if let Some(id) = change.removed_directory {
            self.directories.remove(&id);
        }
    }

    /// Each change survives or not by itself, except that it cannot outlive an earlier one to the same name.
    pub(super) fn lose_power(&mut self, timeline: &mut Timeline) {
        let kept_in_four = [0, 2, 3, 4][timeline.pick(0..4usize)];
        let (mut lost, mut lost_directories) = (BTreeSet::<Place>::new(), BTreeSet::new());
        for change in std::mem::take(&mut self.unsynced).into_values() {
            let follows_a_loss = change.edits.iter().any(|(place, _)| lost.contains(place))
                || change.removed_directory.is_some_and(|id| lost_directories.contains(&id));
            if !follows_a_loss && timeline.pick(0..4) < kept_in_four {
                self.make_durable(change);
            } else {
                lost_directories.extend(change.edits.iter().map(|((id, _), _)| *id));
                lost.extend(change.edits.into_iter().map(|(place, _)| place));
            }
        }
        let (mut old, mut reached) = (std::mem::take(&mut self.directories), vec![ROOT]);
        while let Some(id) = reached.pop() {
            let durable = old.remove(&id).expect("a directory has one name").durable;
            reached.extend(durable.values().filter_map(|node| match node {
                Node::Directory(id) => Some(*id),
                Node::File(_) => None,
            }));
            self.directories.insert(id, Directory { visible: durable.clone(), durable, unsynced: VecDeque::new() });
        }
    }
}

fn edit(entries: &mut BTreeMap<OsString, Node>, name: OsString, node: Option<Node>) {
    match node {
        Some(node) => entries.insert(name, node),
        None => entries.remove(&name),
    };
}
