//! A frame as rows of text, as many as there is room for.

use std::fmt::Display;

use unicode_width::UnicodeWidthChar;

use super::frame::{Frame, ShardRates};
use crate::cli::figures::{bytes, count, shortened, time};
use crate::cli::remote::or_dash;
use crate::cli::terminal::{Table, plain};
use crate::http::model::{BrokerState, Health};

const BAR_CELLS: usize = 16;
const NAME_CHARACTERS: usize = 28;
/// Of any one table but that of the shards, however much room there is.
const MOST_ROWS: usize = 200;
/// A blank row, and the headings.
const ROWS_ABOVE_A_TABLE: usize = 2;

/// Makes a table of so many rows, with a tone for each. The text goes after its first heading.
type Tabulate = fn(&Frame, usize, &str) -> (Table, Vec<Tone>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tone {
    Plain,
    Heading,
    Good,
    Warning,
    Bad,
}

#[derive(Clone, Debug)]
pub(super) struct Row {
    pub(super) tone: Tone,
    pub(super) text: String,
}

impl Row {
    pub(super) fn new(tone: Tone, text: impl Display) -> Self {
        Self { tone, text: plain(&text.to_string()) }
    }

    pub(super) fn within(&self, columns: usize) -> &str {
        let mut used = 0;
        let mut characters = self.text.char_indices();
        let excess = characters.find(|(_, character)| {
            used += character.width().unwrap_or(0);
            used > columns
        });
        &self.text[..excess.map_or(self.text.len(), |(end, _)| end)]
    }
}

pub(super) fn rows(frame: &Frame, height: usize) -> Vec<Row> {
    let mut rows = summary(frame);
    let totals = [frame.shards.len(), frame.apis.len(), frame.topics.len(), frame.total_groups];
    let listed = [totals[0], totals[1], totals[2].min(MOST_ROWS), frame.groups.len().min(MOST_ROWS)];
    let room = share_out(height.saturating_sub(rows.len()), listed);
    let tables: [Tabulate; 4] = [shards, apis, topics, groups];
    for ((table, shown), total) in tables.into_iter().zip(room).zip(totals).filter(|((_, shown), _)| *shown > 0) {
        let part = if shown < total { format!(" {shown}/{total}") } else { String::new() };
        let (table, tones) = table(frame, shown, &part);
        let (text, tones) = (table.to_string(), [Tone::Heading].into_iter().chain(tones));
        rows.push(Row::new(Tone::Plain, ""));
        rows.extend(tones.zip(text.lines()).map(|(tone, line)| Row::new(tone, line)));
    }
    rows.truncate(height);
    rows
}

/// Deals the rows out in turn, so that no long table crowds out another.
fn share_out(mut room: usize, wanted: [usize; 4]) -> [usize; 4] {
    let mut given = [0; 4];
    for turn in 0..wanted.into_iter().max().unwrap_or(0) {
        let cost = if turn == 0 { ROWS_ABOVE_A_TABLE + 1 } else { 1 };
        for (given, wanted) in given.iter_mut().zip(wanted) {
            if *given == turn && turn < wanted && room >= cost {
                (*given, room) = (turn + 1, room - cost);
            }
        }
    }
    given
}

fn summary(frame: &Frame) -> Vec<Row> {
    let Frame { node_id, version, cluster, .. } = frame;
    let minutes = frame.uptime_seconds as u64 / 60;
    let uptime = match minutes {
        ..60 => time(frame.uptime_seconds),
        60..1440 => format!("{}h{:02}m", minutes / 60, minutes % 60),
        _ => format!("{}d{:02}h", minutes / 1440, minutes / 60 % 24),
    };
    let sum = |figure: fn(&ShardRates) -> f64| frame.shards.iter().map(figure).fold(0.0, |sum, it| sum + it);
    let requests = count(sum(|shard| shard.requests_per_second));
    let (taken, served) = (bytes(sum(|it| it.bytes_in_per_second)), bytes(sum(|it| it.bytes_out_per_second)));
    let (tone, health) = match cluster.health {
        Health::Healthy => (Tone::Good, "healthy"),
        Health::Degraded => (Tone::Warning, "degraded"),
        Health::Unavailable => (Tone::Bad, "unavailable"),
    };
    let up = cluster.brokers.iter().filter(|broker| broker.state == BrokerState::Up).count();
    let (brokers, controller, partitions) = (cluster.brokers.len(), or_dash(cluster.controller_id), cluster.partitions);
    let node =
        format!("Node {node_id}, Ringmill {version}, up {uptime}: {requests} req/s, {taken}/s in, {served}/s out");
    let state =
        format!("Cluster {health}: {up} of {brokers} brokers up, controller {controller}, {partitions} partitions");
    let mut rows = vec![Row::new(Tone::Plain, node), Row::new(tone, state)];
    for (tone, list) in [(tone, &cluster.problems), (Tone::Warning, &frame.warnings)] {
        rows.extend((!list.is_empty()).then(|| Row::new(tone, format_args!("  {}", list.join("; ")))));
    }
    rows
}

fn shards(frame: &Frame, shown: usize, part: &str) -> (Table, Vec<Tone>) {
    let mut shards = Vec::from_iter(&frame.shards);
    if shown < shards.len() {
        let trouble = |shard: &ShardRates| shard.busy.unwrap_or(f64::INFINITY);
        shards.sort_by(|one, other| trouble(other).total_cmp(&trouble(one)));
    }
    let mut table =
        Table::new(&[&format!("SHARD{part}"), "BUSY", "STALLS", "REQ/S", "IN/S", "OUT/S", "CONNS", "PARTS"]);
    let tones = Vec::from_iter(shards.into_iter().take(shown).map(|shard| {
        let bar = |busy: f64| {
            format!("[{:<BAR_CELLS$}]{:>4.0}%", "#".repeat((busy * BAR_CELLS as f64).round() as usize), busy * 100.0)
        };
        let new_stalls = if shard.new_stalls > 0 { format!(" +{}", shard.new_stalls) } else { String::new() };
        table.row(&[
            &shard.id,
            &shard.busy.map_or_else(|| "no answer".to_owned(), bar),
            &format!("{}{new_stalls}", shard.stalls),
            &count(shard.requests_per_second),
            &bytes(shard.bytes_in_per_second),
            &bytes(shard.bytes_out_per_second),
            &shard.connections,
            &shard.partitions,
        ]);
        tone(shard.busy.is_none(), shard.new_stalls > 0 || shard.busy > Some(0.9))
    }));
    (table, tones)
}

fn apis(frame: &Frame, shown: usize, part: &str) -> (Table, Vec<Tone>) {
    let mut table = Table::new(&[&format!("API{part}"), "REQ/S", "ERRORS/S", "P50", "P99"]);
    let tones = Vec::from_iter(frame.apis.iter().take(shown).map(|api| {
        let [p50, p99] = [api.p50_seconds, api.p99_seconds].map(|seconds| or_dash(seconds.map(time)));
        table.row(&[&api.api, &count(api.requests_per_second), &count(api.errors_per_second), &p50, &p99]);
        tone(false, api.errors_per_second > 0.0)
    }));
    (table, tones)
}

fn topics(frame: &Frame, shown: usize, part: &str) -> (Table, Vec<Tone>) {
    let mut table = Table::new(&[&format!("TOPIC{part}"), "IN/S", "OUT/S", "RECORDS/S", "PARTS", "TROUBLE"]);
    let tones = Vec::from_iter(frame.topics.iter().take(shown).map(|topic| {
        let troubles = [(topic.offline, "offline"), (topic.under_replicated, "under-replicated")];
        table.row(&[
            &shortened(&topic.name, NAME_CHARACTERS),
            &bytes(topic.bytes_in_per_second),
            &bytes(topic.bytes_out_per_second),
            &count(topic.records_in_per_second),
            &topic.partitions,
            &or_dash(troubles.iter().find(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"))),
        ]);
        tone(topic.offline > 0, topic.under_replicated > 0)
    }));
    (table, tones)
}

fn groups(frame: &Frame, shown: usize, part: &str) -> (Table, Vec<Tone>) {
    let mut table = Table::new(&[&format!("GROUP{part}"), "LAG", "MEMBERS", "PARTS", "STATE"]);
    for group in frame.groups.iter().take(shown) {
        let id = shortened(&group.id, NAME_CHARACTERS);
        table.row(&[&id, &or_dash(group.lag), &group.members, &group.partitions, &group.state]);
    }
    (table, vec![Tone::Plain; shown])
}

fn tone(is_bad: bool, is_worrying: bool) -> Tone {
    match (is_bad, is_worrying) {
        (true, _) => Tone::Bad,
        (false, true) => Tone::Warning,
        (false, false) => Tone::Plain,
    }
}

#[cfg(test)]
mod tests {
    use super::super::frame::TopicRates;
    use super::*;
    use crate::http::model::Group;

    fn crowded() -> Frame {
        let shard = |id| ShardRates { id, busy: (id != 40).then_some(id as f64 / 126.0), ..ShardRates::default() };
        let topic = |number| TopicRates { name: format!("topic-{number}"), ..TopicRates::default() };
        Frame {
            shards: (0..64).map(shard).collect(),
            topics: (0..10_000).map(topic).collect(),
            groups: vec![Group { id: "<script>\"'\n\u{1b}".into(), lag: Some(42), ..Group::default() }],
            total_groups: 1,
            ..Frame::default()
        }
    }

    #[test]
    fn a_frame_fills_a_terminal_of_any_height_and_never_overflows_it() {
        let frame = crowded();
        for height in 0..100 {
            let used = rows(&frame, height).len();
            assert!(used <= height && used + ROWS_ABOVE_A_TABLE >= height, "{used} rows of {height}");
        }
    }

    #[test]
    fn a_small_terminal_shows_the_worst_shards_and_some_of_every_table() {
        let rows = rows(&crowded(), 13);
        let words = |row: &Row| Vec::from_iter(row.text.split_whitespace().take(2)).join(" ");
        let starts = Vec::from_iter(rows[3..].iter().map(words));
        let group = r#"<script>"'\n\u{1b} 42"#;
        let expected = [
            "SHARD 2/64",
            "40 no",
            "63 [########",
            "",
            "TOPIC 2/10000",
            "topic-0 0B",
            "topic-1 0B",
            "",
            "GROUP LAG",
            group,
        ];
        assert_eq!((starts, rows[4].tone), (expected.map(str::to_owned).to_vec(), Tone::Bad));
    }

    #[test]
    fn a_row_is_cut_by_the_columns_that_it_takes() {
        let row = Row::new(Tone::Plain, "a注文b");
        assert_eq!([0, 2, 3, 6].map(|columns| row.within(columns)), ["", "a", "a注", "a注文b"]);
    }
}
