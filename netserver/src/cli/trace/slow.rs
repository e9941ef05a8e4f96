//! `ringmill trace slow`.

use clap::builder::PossibleValuesParser;
use jiff::Timestamp;
use ringmill_observe::Stage;

use super::Window;
use crate::cli::Failure;
use crate::cli::figures::{bytes, shortened, time};
use crate::cli::remote::{Output, listed, or_dash};
use crate::cli::terminal::{Table, plain, remark};
use crate::cli::web::Target;
use crate::http::model::{Event, Slow, SlowRequest};

const ROUTE: &str = "/api/slow";
const NAME_CHARACTERS: usize = 32;
const BAR_CELLS: f64 = 30.0;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// Only requests of this API, such as Produce.
    #[arg(long, value_name = "NAME")]
    api: Option<String>,
    /// Only requests about this topic.
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// Only requests with this client id.
    #[arg(long, value_name = "ID")]
    client: Option<String>,
    /// Only requests that spent more time in this stage than in any other.
    #[arg(long, value_parser = stages())]
    stage: Option<String>,
    /// How many to show.
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 20)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: u16,
    #[command(flatten)]
    window: Window,
    /// Shows every stage of each request, who sent it, and the five longest events that overlap it.
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

fn stages() -> PossibleValuesParser {
    PossibleValuesParser::new(Stage::ALL.into_iter().filter(|stage| *stage != Stage::Wait).map(Stage::name))
}

pub(super) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let Arguments { api, topic, client, stage, limit, window, verbose, output, target } = arguments;
    let mut query = window.query();
    let filters = [("api", api), ("topic", topic), ("client", client), ("stage", stage)];
    query.extend(filters.into_iter().filter_map(|(name, value)| Some((name, value.clone()?))));
    let is_filtered = !query.is_empty();
    query.push(("limit", limit.to_string()));

    let web = target.open();
    let body = web.get_bytes(ROUTE, &query)?;
    let slow: Slow = web.parse(ROUTE, &body)?;
    if !slow.stale_shards.is_empty() {
        let shards = listed(&slow.stale_shards);
        remark(format_args!("warning: these shards did not answer, so their latest requests are missing: {shards}"));
    }
    let text = match &slow.requests[..] {
        [] if is_filtered => "No kept request matches.".to_owned(),
        [] => "No request has been kept.".to_owned(),
        requests if *verbose => Vec::from_iter(requests.iter().map(details)).join("\n\n") + &footer(&slow),
        _ => table(&slow).to_string() + &footer(&slow),
    };
    output.show(&web.parse(ROUTE, &body)?, text)
}

fn footer(slow: &Slow) -> String {
    let (shown, total) = (slow.requests.len(), slow.total);
    if shown < total { format!("\n\nThe worst {shown} of {total}. --limit shows more.") } else { String::new() }
}

fn table(slow: &Slow) -> Table {
    let mut table =
        Table::new(&["LATENCY", "MOSTLY", "WAIT", "API", "ABOUT", "CLIENT", "SHARD", "AGO", "ERROR", "DURING"]);
    for request in &slow.requests {
        let dominant = request.stages.iter().find(|it| it.stage == request.dominant).map_or(0.0, |it| it.seconds);
        let percent = share(request, dominant) * 100.0;
        let others = request.during.len().saturating_sub(1);
        let more = if others > 0 { format!(" (+{others})") } else { String::new() };
        table.row(&[
            &time(request.latency_seconds),
            &format!("{} {percent:.0}%{}", request.dominant, culprit(request, &request.dominant)),
            &or_dash((request.wait_seconds > 0.0).then(|| time(request.wait_seconds))),
            &request.api,
            &or_dash(subject(request, NAME_CHARACTERS)),
            &or_dash((!request.client.is_empty()).then(|| shortened(&request.client, NAME_CHARACTERS))),
            &request.shard,
            &time((slow.now_unix_ms - request.start_unix_ms) / 1e3),
            &or_dash(request.error.as_ref()),
            &or_dash(request.during.first().map(|longest| event(longest) + &more)),
        ]);
    }
    table
}

fn details(request: &SlowRequest) -> String {
    let SlowRequest { api, version, shard, client, principal, peer, .. } = request;
    let start = Timestamp::from_microsecond((request.start_unix_ms * 1e3) as i64).unwrap_or_default();
    let about = subject(request, usize::MAX).map_or_else(String::new, |subject| format!(" of {subject}"));
    let mut lines = vec![
        format!("{}  {api} v{version}{about}, on shard {shard} at {start:.3}", time(request.latency_seconds)),
        format!("  client {client:?} as {principal} from {peer}, {}", bytes(request.bytes as f64)),
    ];
    lines.extend(request.error.iter().map(|error| format!("  failed with {error}")));
    for spent in &request.stages {
        let share = share(request, spent.seconds);
        let bar = "#".repeat((share * BAR_CELLS).round() as usize) + &culprit(request, &spent.stage);
        lines.push(format!("  {:<10}{:>7} {:>4.0}%  {bar}", spent.stage, time(spent.seconds), share * 100.0));
    }
    if request.wait_seconds > 0.0 {
        lines.push(format!("  {:<10}{:>7}  asked for, and no part of the latency", "wait", time(request.wait_seconds)));
    }
    for during in &request.during {
        let separator = if during.detail.is_empty() { "" } else { ": " };
        lines.push(format!("  during {}{separator}{}", event(during), during.detail));
    }
    Vec::from_iter(lines.iter().map(|line| plain(line.trim_end()))).join("\n")
}

fn share(request: &SlowRequest, seconds: f64) -> f64 {
    if request.latency_seconds > 0.0 { (seconds / request.latency_seconds).clamp(0.0, 1.0) } else { 0.0 }
}

/// Who a stage waited for, if that is not the request's own shard.
fn culprit(request: &SlowRequest, stage: &str) -> String {
    let is_at_owner = [Stage::Hop, Stage::Append, Stage::Fsync].iter().any(|it| it.name() == stage);
    match (request.follower, request.owner_shard) {
        (Some(broker), _) if stage == Stage::Follower.name() => format!(" (broker {broker})"),
        (_, Some(shard)) if is_at_owner && shard != request.shard => format!(" (shard {shard})"),
        _ => String::new(),
    }
}

fn subject(request: &SlowRequest, most_characters: usize) -> Option<String> {
    let partition = request.partition.map_or_else(String::new, |partition| format!("-{partition}"));
    let topic = request.topic.iter().map(|topic| shortened(topic, most_characters) + &partition);
    let group = request.group.iter().map(|group| format!("group {}", shortened(group, most_characters)));
    topic.chain(group).reduce(|topic, group| format!("{topic}, {group}"))
}

fn event(event: &Event) -> String {
    let length = if event.seconds > 0.0 { format!(" {}", time(event.seconds)) } else { String::new() };
    let place = event.shard.map_or_else(String::new, |shard| format!(" on shard {shard}"));
    format!("{}{length}{place}", event.kind)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::model::StageTime;

    fn slow(dominant: &str) -> Slow {
        let stage = |stage: &str, seconds| StageTime { stage: stage.into(), seconds };
        let stall = Event { kind: "stall".into(), shard: Some(2), seconds: 0.15, ..Event::default() };
        let request = SlowRequest {
            api: "Produce".into(),
            latency_seconds: 0.2,
            wait_seconds: 0.5,
            dominant: dominant.into(),
            stages: vec![stage("read", 0.02), stage(dominant, 0.18)],
            client: "<script>\"'\n\u{1b}".into(),
            principal: "User:a\nb".into(),
            topic: Some("orders".into()),
            partition: Some(4),
            follower: Some(3),
            owner_shard: Some(2),
            during: vec![stall, Event { kind: "election".into(), detail: "orders-4\n".into(), ..Event::default() }],
            ..SlowRequest::default()
        };
        Slow { now_unix_ms: 12_000.0, total: 1, requests: vec![request], ..Slow::default() }
    }

    #[test]
    fn a_row_names_the_stage_and_who_was_waited_for() {
        for (stage, mostly) in [("follower", "follower 90% (broker 3)"), ("hop", "hop 90% (shard 2)")] {
            let text = table(&slow(stage)).to_string();
            let row = text.split_once('\n').unwrap().1;
            let cells = Vec::from_iter(row.split("  ").map(str::trim).filter(|cell| !cell.is_empty()));
            let (client, during) = (r#"<script>"'\n\u{1b}"#, "stall 150ms on shard 2 (+1)");
            assert_eq!(cells, ["200ms", mostly, "500ms", "Produce", "orders-4", client, "0", "12.0s", "-", during]);
        }
    }

    #[test]
    fn the_verbose_form_has_a_line_for_each_stage_and_event_and_no_more() {
        let text = details(&slow("fsync").requests[0]);
        let starts = Vec::from_iter(text.lines().map(|line| line.split_whitespace().next().unwrap()));
        assert_eq!(starts, ["200ms", "client", "read", "fsync", "wait", "during", "during"], "{text}");
        assert!(text.contains("  read       20.0ms   10%  ###\n") && !text.contains('\u{1b}'), "{text}");
    }
}
