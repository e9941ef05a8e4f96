//! The console's files, built into the binary.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::IntoResponse;
use axum::routing::get;

/// Nothing inline and nothing from elsewhere. With no trusted type, a browser also refuses to parse any string as HTML.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const JAVASCRIPT: &str = "text/javascript; charset=utf-8";
const SVG: &str = "image/svg+xml";

struct Asset {
    route: &'static str,
    content_type: &'static str,
    text: &'static str,
}

macro_rules! assets {
    ($($content_type:ident: $($file:literal),+;)+) => {
        &[$($(Asset {
            route: concat!("/console/", $file),
            content_type: $content_type,
            text: include_str!(concat!("../../console/", $file)),
        }),+),+]
    };
}

const PAGE: Asset = Asset { route: "/", content_type: HTML, text: include_str!("../../console/index.html") };

const ASSETS: &[Asset] = assets! {
    SVG: "icon.svg";
    CSS: "theme.css", "frame.css", "parts.css", "views.css";
    JAVASCRIPT: "api.js", "chart.js", "controls.js", "dom.js", "format.js", "frame.js", "history.js", "main.js",
        "parts.js", "poll.js", "route.js", "stages.js", "table.js", "theme.js";
    JAVASCRIPT: "views/groups.js", "views/overview.js", "views/partitions.js", "views/shards.js", "views/slow.js",
        "views/topics.js";
};

/// The page at `/`, and what it loads from under `/console/`.
pub(super) fn routes() -> Router {
    ASSETS.iter().chain([&PAGE]).fold(Router::new(), |routes, asset| {
        routes.route(asset.route, get(move || std::future::ready(respond(asset.content_type, asset.text))))
    })
}

fn respond(content_type: &'static str, text: &'static str) -> impl IntoResponse {
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        // After an upgrade, no old module may meet a new one.
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, text)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The quoted strings that follow `before` in `text`.
    fn quoted<'a>(text: &'a str, before: &'a str) -> impl Iterator<Item = &'a str> {
        text.split(before).skip(1).filter_map(|rest| rest.split('"').next())
    }

    #[test]
    fn every_file_that_the_console_loads_is_built_in() {
        let mut wanted: Vec<_> = quoted(PAGE.text, "\"console/").map(|file| format!("/console/{file}")).collect();
        for asset in ASSETS {
            let (folder, _) = asset.route.rsplit_once('/').unwrap();
            let files = |before| quoted(asset.text, before).filter(|file| *file != "model.js");
            wanted.extend(files(" from \"./").map(|file| format!("{folder}/{file}")));
            wanted.extend(files(" from \"../").map(|file| format!("/console/{file}")));
        }
        wanted.sort();
        wanted.dedup();
        let mut built_in: Vec<_> = ASSETS.iter().map(|asset| asset.route).collect();
        built_in.sort_unstable();
        assert_eq!(wanted, built_in);
    }
}
