//! Writes `docs/configuration.md` from the declarations, and fails when the page is stale.

#![allow(clippy::disallowed_methods, reason = "this keeps a file of the source tree, and runs in no node")]

use std::collections::BTreeSet;

use ringmill_config::{
    BROKER_FAMILIES, BUILT_IN_SETTINGS, Bounds, Condition, Family, IGNORED_PREFIXES, Key, Status, TOPIC_FAMILIES,
    UpdateMode, broker_keys, topic_keys,
};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md");

#[test]
fn the_configuration_page_matches_the_declarations() {
    let page = page();
    if std::env::var_os("RINGMILL_REGENERATE").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(PAGE).is_ok_and(|stored| stored == page),
        "docs/configuration.md is stale: run `RINGMILL_REGENERATE=1 cargo test -p ringmill-config documentation`"
    );
}

fn page() -> String {
    let built_in = BUILT_IN_SETTINGS.iter().map(|(key, value)| format!("{key}={value}\n"));
    let critical = broker_keys().filter(|key| key.critical).map(|key| format!("- `{}`\n", key.name));
    let prefixes = IGNORED_PREFIXES.iter().map(|(prefix, reason)| vec![format!("`{prefix}*`"), capitalize(reason)]);
    let (applied, ignored): (Vec<_>, Vec<_>) =
        BROKER_FAMILIES.iter().partition(|family| family.keys[0].status == Status::Applied);
    let sections = [
        include_str!("introduction.md").to_owned(),
        format!("## With no file\n\nThese stand in for it:\n\n```properties\n{}```\n", built_in.collect::<String>()),
        "## Applied broker keys\n".to_owned(),
        families(applied),
        "## Topic keys\n\nA topic takes each value from its own overrides, else from the first of the broker keys \
         that is set, else from the default. Overrides are given when the topic is created, or \
         [later](#dynamic-configs). An unknown key or an \
         invalid value gets `INVALID_CONFIG`, and letter case matters.\n"
            .to_owned(),
        families(TOPIC_FAMILIES),
        "## Refused settings\n\nThese stop the start:\n".to_owned(),
        table(&["Key", "When", "Why"], broker_keys().filter_map(refusal)),
        "These topic overrides get `INVALID_CONFIG`:\n".to_owned(),
        table(&["Key", "When", "Message"], topic_keys().filter_map(refusal)),
        "## Critical keys\n\nAn unknown key stops the start if it is within two letters of one of these (one letter, \
         for a short name), or is the topic key or the environment variable for one:\n"
            .to_owned(),
        critical.collect(),
        "## Ignored broker keys\n".to_owned(),
        table(&["Prefix", "Why it has no effect"], prefixes),
        families(ignored),
    ];
    sections.join("\n")
}

fn families<'a>(families: impl IntoIterator<Item = &'a Family>) -> String {
    families.into_iter().map(family).collect::<Vec<_>>().join("\n")
}

/// A heading and a table, less the columns that no key of the family fills.
fn family(family: &Family) -> String {
    const COLUMNS: [&str; 7] = ["Key", "Type", "Default", "Valid values", "Dynamic", "Broker keys", "Meaning"];
    let rows: Vec<_> = family.keys.iter().map(row).collect();
    let filled: Vec<_> = (0..COLUMNS.len()).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
    let head: Vec<_> = filled.iter().map(|&column| COLUMNS[column]).collect();
    let rows = rows.iter().map(|row| filled.iter().map(|&column| row[column].clone()).collect());
    let reason = match family.keys[0].status {
        Status::Applied => String::new(),
        Status::Ignored(reason) => format!("A key here has no effect: {reason}.\n\n"),
    };
    format!("### {}\n\n{reason}{}", family.title, table(&head, rows))
}

fn row(key: &Key) -> [String; 7] {
    let code = |text: &str| format!("`{text}`");
    let bounds = match key.bounds {
        Bounds::OneOf(words) => words.iter().copied().map(code).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    };
    let dynamic = match key.update_mode {
        UpdateMode::ReadOnly => "",
        UpdateMode::PerBroker if key.is_about_stores() => "per listener",
        // The listeners and their other settings, which take a restart here.
        UpdateMode::PerBroker if key.status == Status::Applied => "",
        UpdateMode::PerBroker => "per broker",
        UpdateMode::ClusterWide => "cluster-wide",
    };
    [
        code(key.name),
        key.config_type.name().to_owned(),
        key.default.filter(|default| !default.is_empty()).map(code).unwrap_or_default(),
        bounds,
        dynamic.to_owned(),
        key.synonyms.iter().map(|synonym| code(synonym.name)).collect::<Vec<_>>().join(", "),
        key.description.to_owned(),
    ]
}

fn refusal(key: &Key) -> Option<Vec<String>> {
    let refusal = key.refusal?;
    let when = match (refusal.when, key.default) {
        (Condition::NoneOf(known), _) => {
            let short = known
                .iter()
                .map(|class| class.rsplit_once('.').filter(|_| class.len() > 8).map_or(*class, |(_, name)| name));
            let names: BTreeSet<_> = short.map(|name| format!("`{name}`")).collect();
            &format!("It is not Kafka's or Java's {}", Vec::from_iter(names).join(" or "))
        }
        (Condition::Changed, None | Some("")) => "It is set",
        (Condition::Changed, Some("false")) => "It is `true`",
        (Condition::Changed, Some(_)) => "It is not the default",
    };
    Some(vec![format!("`{}`", key.name), when.to_owned(), capitalize(refusal.reason)])
}

fn table(head: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: String = rows.map(|row| format!("| {} |\n", row.join(" | "))).collect();
    format!("| {} |\n{}|\n{rows}", head.join(" | "), "|---".repeat(head.len()))
}

fn capitalize(text: &str) -> String {
    text[..1].to_uppercase() + &text[1..]
}
