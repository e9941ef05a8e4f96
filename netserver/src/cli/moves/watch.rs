//! Waiting for moves to end, with a progress bar and the reason for any halt.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use super::requests::{DirectoryMoves, move_between_directories};
use super::standing::{Obstacle, Standing, Standings, blockages};
use super::survey::Survey;
use super::{Plan, words};
use crate::cli::Failure;
use crate::cli::remote::Remote;
use crate::cli::terminal::{progress_bar, remark};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a broker may take to hear of a change that the controller has accepted.
const NEWS_DELAY: Duration = Duration::from_secs(5);
const REPORT_INTERVAL: Duration = Duration::from_secs(60);
const RESUME: &str = "run this again to go on waiting, or `ringmill partition reassign cancel` to give up";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    /// Every broker has accepted its moves between directories, which it can only once it has the replica.
    Started,
    Finished,
}

/// Fails once nothing has been able to move for as long as `--timeout` says.
pub(super) fn watch<'a>(
    remote: &mut Remote,
    moves: &'a Plan,
    mut pending: DirectoryMoves<'a>,
    until: Until,
) -> Result<Survey, Failure> {
    let start = Instant::now();
    let mut progress = Progress { bar: progress_bar(0), told: BTreeSet::new(), last_report: None };
    let mut last_moving = start;
    loop {
        let asked = Instant::now();
        pending = move_between_directories(remote, &pending)?;
        let survey = Survey::take(remote).map_err(|failure| Failure::new(failure.message, RESUME))?;
        let mut standings = survey.standings(moves);
        standings.retain(|standing, _| ![Standing::Done, Standing::Deleted].contains(standing));
        if standings.is_empty() || (until == Until::Started && pending.is_empty()) {
            return Ok(survey);
        }
        progress.show(&survey, moves, &standings);

        if standings.contains_key(&Standing::Moving) {
            last_moving = Instant::now();
        } else if let Some((obstacle, blockage)) = blockages(&standings).next() {
            if last_moving.elapsed() >= remote.timeout() {
                return Err(Failure::new(blockage, format_args!("{}; then {RESUME}", obstacle.cure())));
            }
        } else if last_moving.elapsed() >= if pending.is_empty() { NEWS_DELAY } else { remote.timeout() } {
            let strays = words::names(&standings[&Standing::Elsewhere]);
            let help = "run this again if nobody meant that, and look at the brokers' logs if it recurs";
            return Err(Failure::new(
                format_args!("the move of {strays} was cancelled, replaced or lost in a restart"),
                help,
            ));
        }
        // A large cluster is slow to survey, and should not spend its time on that.
        std::thread::sleep((start.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).max(asked.elapsed() * 2));
    }
}

struct Progress {
    bar: ProgressBar,
    told: BTreeSet<Obstacle>,
    /// When, and the bytes that were left then.
    last_report: Option<(Instant, u64)>,
}

impl Progress {
    fn show(&mut self, survey: &Survey, moves: &Plan, standings: &Standings) {
        let keys = || standings.values().flatten();
        let bytes_left: u64 = keys().map(|key| survey.bytes_left(key, &moves[*key])).sum();
        let partitions = words::counted(keys().count(), "partition");
        let total_bytes = bytes_left.max(self.bar.length().unwrap_or(0));
        self.bar.set_length(total_bytes);
        self.bar.set_position(total_bytes - bytes_left);
        self.bar.set_message(format!("{partitions} to go"));

        for (obstacle, blockage) in blockages(standings) {
            if self.told.insert(obstacle) {
                self.bar.suspend(|| remark(format_args!("waiting: {blockage}")));
            }
        }
        let (then, bytes_then) = *self.last_report.get_or_insert((Instant::now(), bytes_left));
        if then.elapsed() >= REPORT_INTERVAL {
            self.last_report = None;
            let left = format!("{} left in {partitions}", words::size(bytes_left));
            if bytes_left >= bytes_then {
                let advice = "if producers write faster than the throttle, run this again with a higher --throttle";
                self.bar.suspend(|| remark(format_args!("warning: {left}, no less than a minute ago: {advice}")));
            } else if self.bar.is_hidden() {
                remark(left);
            }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
