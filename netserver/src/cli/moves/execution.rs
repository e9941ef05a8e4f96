//! Carrying out a plan: check, preview, ask, throttle, move, wait, elect, and lift the throttles.

use std::collections::BTreeMap;

use ringmill_wire::BrokerId;
use serde_json::{Value, json};

use super::journal::StateDirectory;
use super::preview::Preview;
use super::requests::{self, DirectoryMoves};
use super::standing::{Standing, Standings, blockages};
use super::survey::Survey;
use super::throttles::{self, DEFAULT_BYTES_PER_SECOND, Needs, When};
use super::watch::{Until, watch};
use super::{Key, Plan, words};
use crate::cli::Failure;
use crate::cli::rate::Rate;
use crate::cli::remote::{Remote, Target};
use crate::cli::terminal::{Consent, remark, say_json};

/// The flags of every command that moves replicas.
#[derive(clap::Args)]
pub(super) struct Options {
    /// Bytes a second that each broker may send, and receive, for moves: such as 50MB or 10MiB, or `none`
    /// [default: the rate that a broker has already, or else 50MB].
    #[arg(long, value_name = "RATE", value_parser = Rate::parse)]
    throttle: Option<Rate>,
    /// Starts the moves and returns. Run the command again to finish up.
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    consent: Consent,
    /// Prints the result as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: StateDirectory,
    #[command(flatten)]
    pub(super) target: Target,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Planned,
    Started,
    Finished,
}

/// A plan that has been checked against a cluster.
pub(super) struct Execution<'a> {
    options: &'a Options,
    survey: &'a Survey,
    plan: &'a Plan,
    /// The part of the plan that is not done.
    pub(super) moves: Plan,
}

impl<'a> Execution<'a> {
    /// Refuses a plan with any new move that could not be made.
    pub(super) fn check(options: &'a Options, survey: &'a Survey, plan: &'a Plan) -> Result<Self, Failure> {
        let undone = plan.iter().filter(|(key, placement)| survey.standing(key, placement) != Standing::Done);
        let moves = undone.map(|(key, placement)| (key.clone(), placement.clone())).collect();
        let execution = Self { options, survey, plan, moves };

        let (mut blocked, mut incoming) = (Standings::new(), BTreeMap::<BrokerId, u64>::new());
        for (key, replicas) in execution.reassignments() {
            if let Some(obstacle) = survey.obstacle(key, replicas) {
                blocked.entry(Standing::Blocked(obstacle)).or_default().push(key);
            }
            replicas.iter().for_each(|id| *incoming.entry(*id).or_default() += survey.bytes_to_fill(key, *id));
        }
        if let Some((obstacle, blockage)) = blockages(&blocked).next() {
            return Err(Failure::new(blockage, obstacle.cure()));
        }
        let is_dead = |replicas: &[BrokerId]| !replicas.iter().any(|id| survey.is_up(*id));
        if let Some((key, replicas)) = execution.reassignments().find(|(_, replicas)| is_dead(replicas)) {
            let (name, ids) = (words::name(key), words::ids(replicas));
            let message = format!("{name} would be left only on brokers that are down: {ids}");
            return Err(Failure::new(message, "start one of them, or keep a replica on a live broker"));
        }
        for (id, bytes) in incoming {
            if let Some(free) = survey.disks.get(&id).and_then(|disks| disks.free_bytes()).filter(|free| *free < bytes)
            {
                let message =
                    format!("broker {id} would get {}, and has {} free", words::size(bytes), words::size(free));
                return Err(Failure::new(message, "make room there, or move fewer topics at a time"));
            }
        }
        Ok(execution)
    }

    /// `afterwards` is what the caller will go on to do, if that too needs consent. It then lifts the throttles again.
    pub(super) fn run(&self, remote: &mut Remote, afterwards: Option<&str>) -> Result<Stage, Failure> {
        let Options { consent, no_wait, .. } = self.options;
        let cluster_id = &self.survey.cluster.id;
        let is_idle = self.moves.is_empty() && self.misled(self.survey).is_empty() && afterwards.is_none();
        if is_idle {
            self.options.tell("Nothing needs to move.")?;
        } else {
            self.show(afterwards)?;
        }
        if consent.dry_run || !(is_idle || consent.ask("Go ahead?")?) {
            return Ok(Stage::Planned);
        }
        let is_throttled =
            self.options.throttle != Some(Rate::Unlimited) && !Needs::of(self.survey, &self.moves).is_empty();
        let again =
            format!("Run this again to wait for them{}.", if is_throttled { " and to lift the throttles" } else { "" });
        if *no_wait && !self.moves.is_empty() {
            let started = self.start(remote).and_then(|pending| watch(remote, &self.moves, pending, Until::Started));
            started.inspect_err(|_| _ = self.options.lift_throttles(remote, cluster_id))?;
            self.options.tell(&format!("The moves are under way. {again}"))?;
            return Ok(Stage::Started);
        }
        if !is_idle {
            let ended = self.start(remote).and_then(|pending| {
                if !self.moves.is_empty() {
                    self.options.tell(&format!("Ctrl-C stops only the waiting, not the moves. {again}"))?;
                }
                watch(remote, &self.moves, pending, Until::Finished)
            });
            let elected = ended.and_then(|survey| self.elect(remote, &survey));
            elected.inspect_err(|_| _ = self.options.lift_throttles(remote, cluster_id))?;
            self.options.tell(&match self.moves.len() {
                0 => "No replica was moved.".to_owned(),
                count => format!("Finished {}.", words::counted(count, "move")),
            })?;
        }
        let when = if afterwards.is_some() { When::IdleQuietly } else { When::Idle };
        throttles::lift(remote, &self.options.state, cluster_id, when)?;
        Ok(Stage::Finished)
    }

    /// Prints the JSON, if that was asked for, with any fields of the caller's own.
    pub(super) fn report(&self, stage: Stage, fields: &[(&str, Value)]) -> Result<(), Failure> {
        if !self.options.json {
            return Ok(());
        }
        let mut report = self.preview().json();
        report["stage"] = json!(match stage {
            Stage::Planned => "planned",
            Stage::Started => "started",
            Stage::Finished => "finished",
        });
        fields.iter().for_each(|(name, value)| report[name] = value.clone());
        say_json(&report)
    }

    fn preview(&self) -> Preview<'_> {
        Preview { survey: self.survey, moves: &self.moves }
    }

    fn show(&self, afterwards: Option<&str>) -> Result<(), Failure> {
        let (preview, mut lines) = (self.preview(), Vec::new());
        if !self.moves.is_empty() {
            let pace = match self.options.throttle {
                _ if Needs::of(self.survey, &self.moves).is_empty() => String::new(),
                Some(Rate::Unlimited) => ", with no throttle".to_owned(),
                Some(Rate::BytesPerSecond(rate)) => format!(", at up to {}/s for each broker", words::size(rate)),
                None => {
                    let rate = words::size(DEFAULT_BYTES_PER_SECOND);
                    format!(", at up to {rate}/s for each broker that has no throttle yet")
                }
            };
            let (count, bytes) = (words::counted(self.moves.len(), "partition"), words::size(preview.bytes_left()));
            lines.extend([preview.text(), format!("{count} to change and {bytes} to copy{pace}.")]);
        }
        if let misled @ 1.. = self.misled(self.survey).len() {
            lines.push(format!("The preferred leader will take over {}.", words::counted(misled, "partition")));
        }
        lines.extend(afterwards.map(str::to_owned));
        self.options.tell(&lines.join("\n"))?;
        preview.warnings().into_iter().for_each(remark);
        Ok(())
    }

    /// Those that the controller has yet to hear of.
    fn reassignments(&self) -> impl Iterator<Item = (&Key, &[BrokerId])> {
        let lists = self.moves.iter().map(|(key, placement)| (key, placement.replicas.as_slice()));
        lists.filter(|(key, replicas)| self.survey.destination(key) != *replicas)
    }

    /// Returns the moves between directories that have yet to be accepted.
    fn start(&self, remote: &mut Remote) -> Result<DirectoryMoves<'_>, Failure> {
        let (state, cluster_id) = (&self.options.state, &self.survey.cluster.id);
        // A rate left by an earlier run would be kept, as if the operator had set it.
        throttles::lift(remote, state, cluster_id, When::IdleQuietly)?;
        let needs = Needs::of(self.survey, &self.moves);
        // It stays locked until the moves have begun, or another run might take their throttles for leftovers.
        let mut journal = None;
        match self.options.throttle {
            Some(Rate::Unlimited) => throttles::lift(remote, state, cluster_id, When::Now)?,
            _ if needs.is_empty() => {}
            rate => {
                let rate = if let Some(Rate::BytesPerSecond(rate)) = rate { Some(rate) } else { None };
                throttles::impose(remote, journal.insert(state.open(cluster_id)?), &needs, rate)?;
            }
        }
        let mut directories = DirectoryMoves::new();
        for (key, placement) in &self.moves {
            placement.log_dirs.iter().for_each(|(id, path)| directories.entry((*id, path)).or_default().push(key));
        }
        // First, so that a new replica is created in its directory rather than moved there.
        let pending = requests::move_between_directories(remote, &directories)?;
        requests::reassign(remote, &Vec::from_iter(self.reassignments().map(|(key, list)| (key, Some(list)))))?;
        Ok(pending)
    }

    /// The partitions whose preferred leader could lead, or will once it is filled, and does not.
    fn misled(&self, survey: &Survey) -> Vec<&Key> {
        let misled = self.plan.iter().filter(|(key, placement)| {
            let (Some(partition), Some(first)) = (survey.partition(key), placement.replicas.first()) else {
                return false;
            };
            let is_ready = partition.isr.contains(first) || !survey.origin(key).contains(first);
            is_ready && partition.leader.is_some_and(|leader| leader != *first)
        });
        misled.map(|(key, _)| key).collect()
    }

    fn elect(&self, remote: &mut Remote, survey: &Survey) -> Result<(), Failure> {
        let refusals = requests::elect_preferred_leaders(remote, &self.misled(survey))?;
        if let Some(fault) = refusals.values().next() {
            let names = words::names(&Vec::from_iter(refusals.keys()));
            remark(format_args!("warning: the preferred leader did not take over {names}: {fault}"));
        }
        Ok(())
    }
}

impl Options {
    pub(super) fn lift_throttles(&self, remote: &mut Remote, cluster_id: &str) -> Result<(), Failure> {
        throttles::lift(remote, &self.state, cluster_id, When::Idle)
    }

    pub(super) fn tell(&self, text: &str) -> Result<(), Failure> {
        words::tell(text, self.json)
    }
}
