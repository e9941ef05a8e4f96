//! ACLs at work. The client on trial is `User:ANONYMOUS`, and an administrator logs in on a listener of its own.

mod every_api;
mod log;
mod model;
mod topics;

use ringmill_cluster::acl::{CLUSTER_NAME, Operation, PatternType, Permission, ResourceType};
use ringmill_net::client::Topic;
use ringmill_net::client::requests::text;
use ringmill_wire::messages::create_acls_request::AclCreation;
use ringmill_wire::messages::delete_acls_request::DeleteAclsFilter;
use ringmill_wire::messages::{CreateAclsRequest, DeleteAclsRequest};
use ringmill_wire::{ErrorCode, TopicId};

use crate::harness::batches::batch;
use crate::harness::{Broker, Client, login};

const DENIED: ErrorCode = ErrorCode::TopicAuthorizationFailed;

/// A broker with an authorizer, and a connection of each kind.
struct Guarded {
    broker: Broker,
    admin: Client,
    client: Client,
}

impl Guarded {
    fn start(settings: &[(&str, &str)]) -> Self {
        let mut broker = Broker::stopped();
        let address = broker.add_listener("ADMIN", "SASL_PLAINTEXT");
        let accounts = "org.apache.kafka.common.security.plain.PlainLoginModule required user_admin=\"made-up\";";
        broker
            .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
            .set("super.users", "User:other;User:admin")
            .set("listener.name.admin.sasl.enabled.mechanisms", "PLAIN")
            .set("listener.name.admin.plain.sasl.jaas.config", accounts)
            .set_all(settings)
            .boot();
        let admin = Client::open_as(address, &login("PLAIN", "admin", "made-up")).unwrap();
        Self { client: broker.client(), admin, broker }
    }

    /// Every shard of the broker goes by it from then on.
    #[track_caller]
    fn add(&mut self, acl: AclCreation) {
        let results = self.admin.call(&CreateAclsRequest::default().with_creations(vec![acl])).results;
        assert_eq!(results[0].error_code, 0, "{results:?}");
    }

    #[track_caller]
    fn remove(&mut self, acl: AclCreation) {
        let filter = DeleteAclsFilter::default()
            .with_resource_type_filter(acl.resource_type)
            .with_resource_name_filter(Some(acl.resource_name))
            .with_pattern_type_filter(acl.resource_pattern_type)
            .with_principal_filter(Some(acl.principal))
            .with_host_filter(Some(acl.host))
            .with_operation(acl.operation)
            .with_permission_type(acl.permission_type);
        let results = self.admin.call(&DeleteAclsRequest::default().with_filters(vec![filter])).filter_results;
        assert_eq!(results[0].matching_acls.len(), 1, "{results:?}");
    }

    fn topic(&mut self, name: &str) -> Topic {
        self.admin.create_topic(name, 1, &[])
    }

    fn write(&mut self, topic: &Topic) -> Result<(), ErrorCode> {
        self.client.try_produce(topic, 0, batch(&["a"])).map(drop)
    }

    fn read(&mut self, topic: &Topic) -> Result<(), ErrorCode> {
        self.client.try_fetch(topic, 0, 0).map(drop)
    }
}

fn missing(name: &str) -> Topic {
    Topic { name: name.to_owned(), id: TopicId::from_random(7) }
}

/// For the client on trial, from any host.
fn allow_on(kind: ResourceType, operation: Operation, name: &str) -> AclCreation {
    AclCreation::default()
        .with_resource_type(kind.code())
        .with_resource_name(text(name))
        .with_resource_pattern_type(PatternType::Literal.code())
        .with_principal(text("User:ANONYMOUS"))
        .with_host(text("*"))
        .with_operation(operation.code())
        .with_permission_type(Permission::Allow.code())
}

fn allow(operation: Operation, topic: &str) -> AclCreation {
    allow_on(ResourceType::Topic, operation, topic)
}

fn allow_on_cluster(operation: Operation) -> AclCreation {
    allow_on(ResourceType::Cluster, operation, CLUSTER_NAME)
}

fn deny(operation: Operation, topic: &str) -> AclCreation {
    allow(operation, topic).with_permission_type(Permission::Deny.code())
}
