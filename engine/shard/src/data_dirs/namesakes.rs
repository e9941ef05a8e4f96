//! Decides, before the node registers, which directory counts when a partition may be in more than one.

use std::path::PathBuf;

use ringmill_cluster::Image;
use ringmill_log::directory;
use ringmill_rt::Disk;

use super::{DataDirError, DataDirs, Place};

impl DataDirs {
    /// Gives up each copy that is known to be behind another, and refuses two of which neither is. Those of other
    /// topics than the metadata's are left to [`DataDirs::reconcile`].
    ///
    /// `image` must be from before this start's registration. Calling this again is harmless.
    pub(crate) fn settle_namesakes(&self, disk: &Disk, image: &Image) -> Result<(), DataDirError> {
        let last_run = image.broker(self.dirs[0].identity.node).map(|broker| &broker.directories);
        for (name, places) in &self.namesakes {
            let directory::Kind::Partition { topic, .. } = directory::kind(name) else { continue };
            let Some(topic) = image.topic(topic) else { continue };
            let path = |place: &Place| self.path(*place).join(name);
            let is_rival = |place: &Place| {
                disk.list(&path(place)).is_ok()
                    && directory::topic_id(disk, &path(place)).ok().flatten().is_none_or(|id| id == topic.id())
            };
            // The lowest counts: a move's original, else one that the last run had, else one that has ever been used.
            let rank = |place: &Place| {
                let was_away = last_run.is_some_and(|ids| !ids.contains(&self.dirs[place.0].identity.directory));
                (directory::is_arriving(disk, &path(place)), was_away, directory::is_unused(disk, &path(place)))
            };
            let mut rivals: Vec<_> = places.iter().copied().filter(is_rival).map(|it| (rank(&it), it)).collect();
            rivals.sort_by_key(|(rank, _)| *rank);
            let Some(((best, kept), others)) = rivals.split_first() else { continue };
            if let Some((_, twin)) = others.iter().find(|(rank @ (.., is_unused), _)| rank == best && !is_unused) {
                return Err(DataDirError::Twice(path(kept), path(twin)));
            }
            for ((is_arriving, _, is_unused), place) in others {
                self.give_up(disk, path(place), *is_arriving || *is_unused)?;
            }
            self.record(name, Some(*kept));
        }
        Ok(())
    }

    fn give_up(&self, disk: &Disk, dir: PathBuf, is_worthless: bool) -> Result<(), DataDirError> {
        if is_worthless {
            let marked = directory::discard(disk, &dir, self.stray_tag)?;
            self.places().doomed.push(marked);
        } else {
            let aside = directory::set_aside(disk, &dir, self.stray_tag)?;
            tracing::warn!("{dir:?} was away while its replica was begun afresh, and is set aside as {aside:?}");
        }
        self.places().given_up.insert(dir);
        Ok(())
    }

    /// Whether this is a move's copy whose original may be in a directory that cannot be used now, and may have gone on
    /// since. It is left as it is, and its replica stays offline.
    pub(super) fn is_unconfirmed(&self, disk: &Disk, dir: &std::path::Path) -> bool {
        !self.unusable.is_empty() && directory::is_arriving(disk, dir)
    }
}
