//! The HTTP listener, on a thread of its own. It asks the node's threads for copies of their figures, and no thread
//! ever waits for it.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "this thread stands outside the node")]

mod api;
mod census;
mod console;
mod guard;
mod latest;
mod metrics;
pub(crate) mod model;
mod parameters;
mod refusal;
mod source;

use std::io::{self, ErrorKind};
use std::net::TcpListener;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware;
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use ringmill_config::HttpListener;
use ringmill_wire::BrokerId;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::refusal::Refusal;
use self::source::Source;
use crate::{Node, NodeError};

/// They come out of the node's fixed reserve of descriptors. More wait to be accepted.
const MAX_CONNECTIONS: usize = 32;
/// With fewer places free, a new connection gets one answer. So open consoles cannot shut out a scrape or a probe.
const SPARE_CONNECTIONS: usize = 12;
const IDLE_LIMIT: Duration = Duration::from_secs(5);
/// After this, a connection ends with the answer that is under way.
const CONNECTION_LIMIT: Duration = Duration::from_secs(120);
/// Frees the place of a client that never reads that answer.
const LAST_ANSWER_LIMIT: Duration = Duration::from_secs(60);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// The bound port, and the `user:password` that its requests must show.
pub(crate) struct Bound {
    listener: TcpListener,
    credentials: Option<Arc<str>>,
}

/// `None` if the default address is taken, as it is for every node on a machine but the first.
pub(crate) fn bind(listener: &HttpListener) -> Result<Option<Bound>, NodeError> {
    let credentials = listener.credentials.as_ref().map(|(user, password)| format!("{user}:{password}").into());
    match TcpListener::bind(listener.address) {
        Ok(listener) => Ok(Some(Bound { listener, credentials })),
        Err(error) if listener.is_default && error.kind() == ErrorKind::AddrInUse => {
            tracing::warn!("{} is taken, so there is no HTTP listener; set ringmill.http.listener", listener.address);
            Ok(None)
        }
        Err(source) => Err(NodeError::Bind { key: "ringmill.http.listener", address: listener.address, source }),
    }
}

/// Serves until the process ends.
pub(crate) fn serve(Bound { listener, credentials }: Bound, node_id: BrokerId, node: &Node) -> io::Result<()> {
    let address = listener.local_addr()?;
    tracing::info!("HTTP is on http://{address}");
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let routes = routes(Source::new(node_id, node.readiness(), node.observer()));
    let routes = match credentials {
        Some(credentials) => routes.layer(middleware::from_fn_with_state(credentials, guard::authenticate)),
        None if address.ip().is_loopback() => routes.layer(middleware::from_fn(guard::refuse_other_names)),
        None => routes,
    };
    let routes = routes.layer(middleware::map_response(guard::add_headers));
    let listener = {
        let _context = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    std::thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(accept(listener, routes)))?;
    Ok(())
}

fn routes(source: Source) -> Router {
    api::routes()
        .route("/ready", get(ready))
        .route("/metrics", get(metrics::scrape))
        .with_state(Arc::new(source))
        .merge(console::routes())
        .method_not_allowed_fallback(wrong_method)
        .fallback(unknown_route)
}

async fn accept(listener: tokio::net::TcpListener, routes: Router) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        // Without it, answers are only later.
        let _ = stream.set_nodelay(true);
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_LIMIT);
        http.keep_alive(places.available_permits() >= SPARE_CONNECTIONS);
        let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        tokio::spawn(async move {
            let mut connection = pin!(connection);
            if timeout(CONNECTION_LIMIT, connection.as_mut()).await.is_err() {
                connection.as_mut().graceful_shutdown();
                // However it ends, it is the client's affair.
                let _ = timeout(LAST_ANSWER_LIMIT, connection).await;
            }
            drop(place);
        });
    }
}

async fn ready(State(source): State<Arc<Source>>) -> (StatusCode, &'static str) {
    let is_ready = source.readiness.is_ready();
    if is_ready { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}

async fn wrong_method(method: Method, uri: Uri) -> Refusal {
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} takes GET, not {method}", uri.path()))
}

async fn unknown_route(uri: Uri) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, format!("there is no route {}", uri.path()))
}
