//! The few Kafka requests that the controller listener takes, for tools that are given `--bootstrap-controller`.
//!
//! They are served on the controller's thread, which must stay free for heartbeats. So connections are few, requests
//! are small, and each waits its turn.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use futures_lite::future;
use ringmill_cluster::{Image, QuorumRequest, QuorumResponse};
use ringmill_config::{BrokerConfig, ClusterConfig};
use ringmill_rt::{Queue, Rt, Stream};
use ringmill_shard::Stopping;
use ringmill_shard::controller::ControllerHandle;
use ringmill_wire::{Api, ApiKey, ClusterId, RequestHeader, decode_request, encode_response};

use crate::api::api_versions::CONTROLLER;
use crate::api::describe_controllers;
use crate::api::quorum::{self, QuorumAccess};

const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_BYTES: usize = 8 * 1024;
const LENGTH_BYTES: usize = 4;
/// How long a client may take to send a request, or to take its answer.
const PATIENCE: Duration = Duration::from_secs(30);

/// What the connections share. Each holds a reference, which counts it.
struct Listener {
    rt: Rt,
    config: Arc<BrokerConfig>,
    image: Box<dyn Fn() -> Image>,
}

struct Connection {
    listener: Rc<Listener>,
    handle: ControllerHandle,
    stream: Stream,
}

/// Makes the function that serves a connection, given the bytes that have been read from it. `image` gives the latest
/// metadata.
pub(crate) fn server(
    rt: &Rt,
    config: Arc<BrokerConfig>,
    image: impl Fn() -> Image + 'static,
) -> Box<dyn Fn(ControllerHandle, Stream, BytesMut)> {
    let listener = Rc::new(Listener { rt: rt.clone(), config, image: Box::new(image) });
    Box::new(move |handle, stream, unread| {
        // Before the founding there is not even a cluster id to tell.
        if Rc::strong_count(&listener) <= MAX_CONNECTIONS && (listener.image)().cluster_id() != ClusterId::ZERO {
            let connection = Connection { listener: listener.clone(), handle, stream };
            listener.rt.spawn(Queue::Background, async move { _ = connection.serve(unread).await });
        }
    })
}

impl Connection {
    /// Ends when the client goes or idles, or sends what is not served. As in Kafka, that closes the connection.
    async fn serve(&self, mut unread: BytesMut) -> Option<()> {
        let rt = &self.listener.rt;
        loop {
            let frame = rt.timeout(PATIENCE, self.read_frame(&mut unread)).await??;
            let answer = self.answer(frame).await?;
            rt.timeout(PATIENCE, self.stream.write_all(&answer)).await?.ok()?;
            future::yield_now().await;
        }
    }

    async fn read_frame(&self, unread: &mut BytesMut) -> Option<BytesMut> {
        loop {
            if let Some(claimed) = unread.first_chunk().copied().map(i32::from_be_bytes) {
                let length = usize::try_from(claimed).ok().filter(|length| *length <= MAX_REQUEST_BYTES)?;
                if unread.len() >= LENGTH_BYTES + length {
                    unread.advance(LENGTH_BYTES);
                    return Some(unread.split_to(length));
                }
            }
            self.stream.read(unread, MAX_REQUEST_BYTES).await.ok().filter(|read| *read > 0)?;
        }
    }

    async fn answer(&self, mut body: BytesMut) -> Option<BytesMut> {
        let header = &RequestHeader::split_from(&mut body).ok()?;
        match (header.api_key, CONTROLLER.serves(header.api_key, header.api_version)) {
            (ApiKey::ApiVersions, false) => {
                let mut out = BytesMut::new();
                encode_response(&mut out, header.correlation_id, 0, &CONTROLLER.unsupported()).ok().map(|()| out)
            }
            (ApiKey::ApiVersions, true) => {
                self.call(header, body, async |_, request, version| Ok(CONTROLLER.answer(&request, version))).await
            }
            (ApiKey::DescribeCluster, true) => {
                let (image, active) = ((self.listener.image)(), self.handle.controller());
                let describe =
                    async |_: &Self, request, version| Ok(describe_controllers(&request, version, &image, active));
                self.call(header, body, describe).await
            }
            (ApiKey::DescribeQuorum, true) => self.call(header, body, quorum::describe).await,
            (ApiKey::AddRaftVoter, true) => self.call(header, body, quorum::add_voter).await,
            (ApiKey::RemoveRaftVoter, true) => self.call(header, body, quorum::remove_voter).await,
            _ => None,
        }
    }

    async fn call<R: Api>(
        &self,
        header: &RequestHeader,
        body: BytesMut,
        handle: impl AsyncFnOnce(&Self, R, i16) -> Result<R::Response, Stopping>,
    ) -> Option<BytesMut> {
        let request = decode_request::<R>(body.freeze(), header.api_version).ok()?;
        let response = handle(self, request, header.api_version).await.ok()?;
        let mut out = BytesMut::new();
        encode_response(&mut out, header.correlation_id, header.api_version, &response).ok().map(|()| out)
    }
}

impl QuorumAccess for Connection {
    fn config(&self) -> &ClusterConfig {
        &self.listener.config.cluster
    }

    fn cluster_name(&self) -> String {
        (self.listener.image)().cluster_name()
    }

    async fn ask(&self, request: QuorumRequest, timeout: Duration) -> Result<Option<QuorumResponse>, Stopping> {
        let answer = self.listener.rt.timeout(timeout, self.handle.ask_quorum(request)).await;
        answer.map(|answer| answer.ok_or(Stopping)).transpose()
    }
}
