//! Druid's supervisor and query routes. `docs/indexer-api.md` has every answer.

mod bodies;
mod guard;
mod refusal;
mod route;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::refusal::Refusal;
use self::route::{Route, Verb};
use crate::query::{QueryError, Timeseries};
use crate::spec::Spec;
use crate::supervisor::{CommandError, Registry, blocking};

const MAX_BODY_BYTES: usize = 4 << 20;
const MAX_CONNECTIONS: usize = 512;
const RUNNING_QUERIES: usize = 4;
const WAITING_QUERIES: usize = 64;
/// How long a request's head, or its body, may take to come.
const PATIENCE: Duration = Duration::from_secs(30);

type Answer = Result<(StatusCode, Value), Refusal>;

struct Api {
    registry: Arc<Registry>,
    is_loopback: bool,
    admitted_queries: Semaphore,
    running_queries: Arc<Semaphore>,
}

/// Answers requests for as long as the runtime lives.
pub async fn serve(listener: TcpListener, is_loopback: bool, registry: Arc<Registry>) {
    let admitted_queries = Semaphore::new(RUNNING_QUERIES + WAITING_QUERIES);
    let running_queries = Arc::new(Semaphore::new(RUNNING_QUERIES));
    let api = Arc::new(Api { registry, is_loopback, admitted_queries, running_queries });
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // Without it, answers are only later.
        let _ = stream.set_nodelay(true);
        let api = api.clone();
        let service = service_fn(move |request| api.clone().respond(request));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
        let connection = http.serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            // However it ends, it is the client's affair.
            let _ = connection.await;
            drop(place);
        });
    }
}

fn has_flag(query: &str, name: &str) -> bool {
    url::form_urlencoded::parse(query.as_bytes()).any(|(key, value)| key == name && value != "false")
}

async fn read_body(request: Request<Incoming>) -> Result<Vec<u8>, Refusal> {
    let too_long = || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 4 MiB");
    let headers = request.headers();
    if headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "send the body uncompressed, with no Content-Encoding"));
    }
    // A client that is still sending when the connection closes never sees the refusal, so some more is read.
    let most_read = 16 * MAX_BODY_BYTES;
    let declared = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    if declared.is_some_and(|length| length > most_read) {
        return Err(too_long());
    }
    let mut chunks = Body::new(request.into_body()).into_data_stream();
    let (mut body, mut length) = (Vec::new(), 0);
    let read = async {
        while let Some(chunk) = chunks.next().await.filter(|_| length <= most_read) {
            let chunk = chunk?;
            length += chunk.len();
            if length <= MAX_BODY_BYTES {
                body.extend_from_slice(&chunk);
            }
        }
        Ok::<_, axum::Error>(())
    };
    match timeout(PATIENCE, read).await {
        _ if length > MAX_BODY_BYTES => Err(too_long()),
        Ok(Ok(())) => Ok(body),
        Ok(Err(cause)) => Err(Refusal::new(StatusCode::BAD_REQUEST, format!("the body cannot be read: {cause}"))),
        Err(_) => Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body took over 30 seconds")),
    }
}

impl Api {
    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Result<Response, Infallible> {
        let query = request.uri().query().unwrap_or_default().to_owned();
        let (status, body) =
            self.answer(request, &query).await.unwrap_or_else(|refusal| (refusal.status, refusal.body));
        let text = if has_flag(&query, "pretty") { format!("{body:#}\n") } else { body.to_string() };
        Ok((status, [(CONTENT_TYPE, "application/json"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], text).into_response())
    }

    async fn answer(&self, request: Request<Incoming>, query: &str) -> Answer {
        guard::check(request.headers(), self.is_loopback)?;
        let route = Route::find(request.method(), request.uri().path());
        let body = read_body(request).await?;
        let registry = self.registry.clone();
        let success = json!({"status": "success"});
        let value = match route? {
            Route::One(id, verb) => return self.answer_for(id, verb, body).await,
            Route::Health => json!(true),
            Route::Query => self.query(body).await?,
            Route::List => registry.list(has_flag(query, "state"), has_flag(query, "full")),
            Route::Histories => blocking(move || registry.histories()).await,
            Route::SuspendAll(suspended) => blocking(move || registry.suspend_all(suspended).map(|()| success)).await?,
            Route::TerminateAll => blocking(move || registry.terminate_all().map(|()| success)).await?,
            Route::Submit => {
                let spec = blocking(move || Spec::parse(&body)).await?;
                let (id, warnings) = (spec.data_source.clone(), spec.warnings.clone());
                let restarted = blocking(move || registry.submit(spec)).await?;
                json!({"id": id, "restarted": restarted, "warnings": warnings})
            }
        };
        Ok((StatusCode::OK, value))
    }

    async fn answer_for(&self, id: String, verb: Verb, body: Vec<u8>) -> Answer {
        let supervisor = self.registry.get(&id).ok_or_else(|| CommandError::Unknown(id.clone()))?;
        let named = json!({"id": id});
        let value = match verb {
            Verb::Spec => supervisor.spec()?.shown(),
            Verb::Status => supervisor.status()?,
            Verb::Stats => supervisor.stats()?,
            Verb::History => blocking(move || supervisor.history()).await,
            Verb::Files => blocking(move || supervisor.files()).await?,
            Verb::Suspend(suspended) => blocking(move || supervisor.suspend(suspended)).await?.shown(),
            Verb::Terminate => blocking(move || supervisor.terminate().map(|()| named)).await?,
            Verb::Compact => supervisor.compact().await?,
            Verb::Reset => supervisor.reset().await.map(|()| named)?,
            Verb::ResetOffsets => {
                let offsets = bodies::new_offsets(&body, supervisor.spec()?.io.topics.as_str())?;
                supervisor.reset_offsets(offsets).await.map(|()| named)?
            }
            Verb::Handoff => {
                supervisor.spec()?;
                supervisor.hand_off(&bodies::task_groups(&body)?)?;
                return Ok((StatusCode::ACCEPTED, named));
            }
            Verb::Health => {
                let healthy = supervisor.is_healthy()?;
                let status = if healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
                return Ok((status, json!({"healthy": healthy})));
            }
        };
        Ok((StatusCode::OK, value))
    }

    async fn query(&self, body: Vec<u8>) -> Result<Value, Refusal> {
        let busy = || Refusal::new(StatusCode::TOO_MANY_REQUESTS, "too many queries are waiting; try again later");
        let _admitted = self.admitted_queries.try_acquire().map_err(|_| busy())?;
        let running = self.running_queries.clone().acquire_owned().await.map_err(|_| busy())?;
        let registry = self.registry.clone();
        blocking(move || {
            // The place is held until the work ends, even if the client has left.
            let _running = running;
            let query = Timeseries::parse(&body)?;
            let Some(supervisor) = registry.get(query.data_source()) else { return Ok(json!([])) };
            let table = supervisor.table()?;
            let run = || {
                // In this order, rows that are published in between are in the snapshot.
                let live = supervisor.live();
                query.run(live, &table.snapshot())
            };
            match run() {
                // Another Delta writer may have merged the files and removed the old ones.
                Err(QueryError::Read(_)) if table.refresh().is_ok() => Ok(run()?),
                answer => Ok(answer?),
            }
        })
        .await
    }
}
