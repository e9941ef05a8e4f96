//! The few Kafka requests that the controller listener takes, for tools that are given `--bootstrap-controller`.
//!
//! They are served on the controller's thread, which must stay free for heartbeats. So connections are few, requests
//! are small, and each waits its turn.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures_lite::future;
use ringmill_cluster::acl::{CLUSTER_NAME, Operation, ResourceType};
use ringmill_cluster::{QuorumRequest, QuorumResponse};
use ringmill_config::{BrokerConfig, ClusterConfig};
use ringmill_net::server::{Admitted, Budget, Doorkeeper, Frame, Identity, Inbound};
use ringmill_net::{Helpers, Transport};
use ringmill_rt::{Lane, Queue, Rt};
use ringmill_shard::controller::{ControllerHandle, ForeignService};
use ringmill_shard::{Keyring, Stopping, accounts};
use ringmill_wire::{Api, ApiKey, ClusterId, RequestHeader, decode_request, encode_response};

use crate::access::Authorizer;
use crate::api::api_versions::CONTROLLER;
use crate::api::quorum::{self, QuorumAccess};
use crate::api::{describe_controllers, sasl};

const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_BYTES: usize = 16 * 1024;
const MEMORY_BYTES: usize = 1 << 20;
/// How long a client may take to send a request, or to take its answer.
const PATIENCE: Duration = Duration::from_secs(30);

/// What the connections share. Each holds a reference, which counts it.
struct Listener {
    rt: Rt,
    config: Arc<BrokerConfig>,
    keyring: Arc<Keyring>,
    authorizer: Authorizer,
    budget: Budget,
}

struct Connection {
    listener: Rc<Listener>,
    handle: ControllerHandle,
    stream: Transport,
    identity: Identity,
}

pub(crate) fn service(rt: &Rt, config: Arc<BrokerConfig>, keyring: Arc<Keyring>) -> ForeignService {
    let (authorizer, budget) = (Authorizer::new(&config.access), Budget::new(MEMORY_BYTES));
    let listener = Rc::new(Listener { rt: rt.clone(), config, keyring, authorizer, budget });
    let serve = move |handle: ControllerHandle, Admitted { transport: stream, identity, unread }| {
        // Before the founding there is not even a cluster id to tell.
        if Rc::strong_count(&listener) <= MAX_CONNECTIONS && handle.image().cluster_id() != ClusterId::ZERO {
            let connection = Connection { listener: listener.clone(), handle, stream, identity };
            listener.rt.spawn(Queue::Background, async move { _ = connection.serve(unread).await });
        }
    };
    ForeignService { answer_versions, serve: Box::new(serve) }
}

fn answer_versions(header: &RequestHeader, body: BytesMut, out: &mut BytesMut) -> Option<()> {
    CONTROLLER.answer_frame(header, body, out)
}

impl Connection {
    /// Ends when the client goes or idles, or sends what is not served. As in Kafka, that closes the connection.
    async fn serve(mut self, unread: Vec<u8>) -> Option<()> {
        let rt = self.listener.rt.clone();
        let mut inbound = Inbound::new(&rt, &self.listener.budget, MAX_REQUEST_BYTES, &unread);
        loop {
            let frame = rt.timeout(PATIENCE, inbound.read_frame(&self.stream)).await?.ok()?;
            if self.identity.is_renewed_by(&frame) {
                self.identity = self.renew(&mut inbound, frame).await?;
            } else if self.identity.has_expired(&rt) {
                return None;
            } else {
                let answer = self.answer(frame.bytes).await?;
                rt.timeout(PATIENCE, self.stream.write_all(&answer)).await?.ok()?;
            }
            future::yield_now().await;
        }
    }

    async fn renew(&self, inbound: &mut Inbound, first: Frame) -> Option<Identity> {
        let keeper = Doorkeeper {
            gate: &self.listener.keyring.gate(&self.config().controller_listener),
            helpers: Helpers(&self.listener.rt, Lane::Handshakes),
            accounts: &|| accounts(&self.handle.image()),
            answer_versions,
        };
        keeper.readmit(&self.stream, inbound, first, &self.identity).await.ok()
    }

    async fn answer(&self, mut body: BytesMut) -> Option<BytesMut> {
        let header = &RequestHeader::split_from(&mut body).ok()?;
        match (header.api_key, CONTROLLER.serves(header.api_key, header.api_version)) {
            (ApiKey::ApiVersions, _) => {
                let mut out = BytesMut::new();
                answer_versions(header, body, &mut out).map(|()| out)
            }
            (ApiKey::DescribeCluster, true) => {
                let (image, active) = (self.handle.image(), self.handle.controller());
                let describe = async |this: &Self, request, version| {
                    Ok(describe_controllers(&request, version, &image, active, this))
                };
                self.call(header, body, describe).await
            }
            (ApiKey::DescribeQuorum, true) => self.call(header, body, quorum::describe).await,
            (ApiKey::AddRaftVoter, true) => self.call(header, body, quorum::add_voter).await,
            (ApiKey::RemoveRaftVoter, true) => self.call(header, body, quorum::remove_voter).await,
            (ApiKey::SaslHandshake, true) => self.call(header, body, sasl::handshake).await,
            (ApiKey::SaslAuthenticate, true) => self.call(header, body, sasl::authenticate).await,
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

    fn host(&self) -> IpAddr {
        self.stream.peer().ip().to_canonical()
    }
}

impl QuorumAccess for Connection {
    fn config(&self) -> &ClusterConfig {
        &self.listener.config.cluster
    }

    fn cluster_name(&self) -> String {
        self.handle.image().cluster_name()
    }

    fn allows_on_cluster(&self, operation: Operation) -> bool {
        let (image, principal) = (self.handle.image(), &self.identity.principal);
        self.listener.authorizer.allows(&image, principal, self.host(), operation, ResourceType::Cluster, CLUSTER_NAME)
    }

    fn operations_on_cluster(&self) -> i32 {
        let (image, principal) = (self.handle.image(), &self.identity.principal);
        self.listener.authorizer.operations(&image, principal, self.host(), ResourceType::Cluster, CLUSTER_NAME)
    }

    async fn ask(&self, request: QuorumRequest, timeout: Duration) -> Result<Option<QuorumResponse>, Stopping> {
        let answer = self.listener.rt.timeout(timeout, self.handle.ask_quorum(request)).await;
        answer.map(|answer| answer.ok_or(Stopping)).transpose()
    }
}
