//! Who may do what: Kafka's ACL model, applied to a connection.
//!
//! Each handler asks what Kafka's does, and asks before it looks anything up or waits for it. So neither an answer nor
//! its timing tells a denied client whether a topic of some name exists.

mod authorizer;
mod grants;

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;

use ringmill_cluster::Image;
use ringmill_cluster::acl::{CLUSTER_NAME, Operation, ResourceType};
use ringmill_coordinator::groups::Sight;
use ringmill_shard::Route;
use ringmill_wire::{ErrorCode, Principal, TopicRef};

pub(crate) use self::authorizer::Authorizer;
use self::grants::Grants;
use crate::server::Server;

/// What one connection may do. It goes by the newest ACLs that its shard knows, so a change counts from the next request.
pub(crate) struct Access<'a> {
    server: &'a Server,
    principal: Principal,
    host: IpAddr,
    /// There is no authorizer, or it is a super user.
    is_unrestricted: bool,
    grants: RefCell<Grants>,
}

impl<'a> Access<'a> {
    pub(crate) fn new(server: &'a Server, principal: Principal, host: IpAddr) -> Self {
        let is_unrestricted = server.authorizer.exempts(&principal);
        Self { server, principal, host: host.to_canonical(), is_unrestricted, grants: RefCell::default() }
    }

    pub(crate) fn principal(&self) -> &Principal {
        &self.principal
    }

    pub(crate) fn host(&self) -> IpAddr {
        self.host
    }

    pub(crate) fn has_authorizer(&self) -> bool {
        self.server.shard.static_config().access.has_authorizer
    }

    /// Whether no check can fail, so that the work of preparing one may be spared.
    pub(crate) fn is_unrestricted(&self) -> bool {
        self.is_unrestricted
    }

    /// For what the client has asked for by name. A denial is logged.
    pub(crate) fn allows(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        let authorizer = &self.server.authorizer;
        self.is_unrestricted || authorizer.allows(&self.image(), &self.principal, self.host, operation, kind, name)
    }

    /// For filtering a list, or where another right would do as well. Nothing is logged.
    pub(crate) fn would_allow(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        let authorizer = &self.server.authorizer;
        self.is_unrestricted || authorizer.would_allow(&self.image(), &self.principal, self.host, operation, kind, name)
    }

    pub(crate) fn allows_on_cluster(&self, operation: Operation) -> bool {
        self.allows(operation, ResourceType::Cluster, CLUSTER_NAME)
    }

    pub(crate) fn would_allow_on_cluster(&self, operation: Operation) -> bool {
        self.would_allow(operation, ResourceType::Cluster, CLUSTER_NAME)
    }

    /// Whether there could be a topic on which it is allowed. Nothing is logged.
    pub(crate) fn would_allow_on_some_topic(&self, operation: Operation) -> bool {
        // No ACL names the empty string, so it stands for the topics that only a wildcard or the default covers.
        self.would_allow(operation, ResourceType::Topic, "")
            || self.image().acls().allows_any(&self.principal, self.host, operation, ResourceType::Topic)
    }

    /// [`Access::allows`], with Kafka's code for a denial on that type of resource.
    pub(crate) fn check(&self, operation: Operation, kind: ResourceType, name: &str) -> Result<(), ErrorCode> {
        match kind {
            _ if self.allows(operation, kind, name) => Ok(()),
            ResourceType::Topic => Err(ErrorCode::TopicAuthorizationFailed),
            ResourceType::Group => Err(ErrorCode::GroupAuthorizationFailed),
            ResourceType::TransactionalId => Err(ErrorCode::TransactionalIdAuthorizationFailed),
            _ => Err(ErrorCode::ClusterAuthorizationFailed),
        }
    }

    pub(crate) fn check_cluster(&self, operation: Operation) -> Result<(), ErrorCode> {
        self.check(operation, ResourceType::Cluster, CLUSTER_NAME)
    }

    /// What a producer needs in order to act under a transactional id.
    pub(crate) fn check_transactional_id(&self, id: &str) -> Result<(), ErrorCode> {
        if self.is_unrestricted {
            return Ok(());
        }
        let check = || self.check(Operation::Write, ResourceType::TransactionalId, id);
        self.grants.borrow_mut().under(self.image().acls()).transactional_id(id, check)
    }

    /// The way to a topic, if the client has the right on it that it `needs`. A name is judged whether or not a topic
    /// has it. An unknown id has no name to be judged by, and is reported as unknown.
    #[inline]
    pub(crate) fn route(&self, needs: Option<Operation>, topic: &TopicRef) -> Result<Rc<Route>, ErrorCode> {
        let route = self.server.shard.route(topic);
        match needs {
            Some(operation) if !self.is_unrestricted => self.check_route(operation, topic, &route).and(route),
            _ => route,
        }
    }

    fn check_route(
        &self,
        operation: Operation,
        topic: &TopicRef,
        route: &Result<Rc<Route>, ErrorCode>,
    ) -> Result<(), ErrorCode> {
        let check = |name: &str| self.check(operation, ResourceType::Topic, name);
        match (route, topic) {
            (Ok(route), _) => {
                self.grants.borrow_mut().under(self.image().acls()).topic(operation, route.id, || check(&route.name))
            }
            (Err(_), TopicRef::Name(name)) => check(name),
            (Err(_), TopicRef::Id(_)) => Ok(()),
        }
    }

    /// Parts the topics of a request into those on which the operation is allowed, and the others, which are logged.
    pub(crate) async fn part_topics<T>(
        &self,
        operation: Operation,
        topics: Vec<T>,
        name: impl Fn(&T) -> &str,
    ) -> (Vec<T>, Vec<T>) {
        if self.is_unrestricted {
            return (topics, Vec::new());
        }
        let (mut allowed, mut denied) = (Vec::new(), Vec::new());
        for topic in topics {
            let is_allowed = self.allows(operation, ResourceType::Topic, name(&topic));
            if is_allowed { &mut allowed } else { &mut denied }.push(topic);
            self.server.rt().yield_if_needed().await;
        }
        (allowed, denied)
    }

    /// Leaves in a listing only what the client may describe.
    pub(crate) async fn describable<T>(&self, kind: ResourceType, listed: Vec<T>, name: impl Fn(&T) -> &str) -> Vec<T> {
        if self.is_unrestricted {
            return listed;
        }
        let mut shown = Vec::new();
        for item in listed {
            if self.would_allow(Operation::Describe, kind, name(&item)) {
                shown.push(item);
            }
            self.server.rt().yield_if_needed().await;
        }
        shown
    }

    /// Kafka's "authorized operations" on a resource.
    pub(crate) fn operations(&self, kind: ResourceType, name: &str) -> i32 {
        self.server.authorizer.operations(&self.image(), &self.principal, self.host, kind, name)
    }

    /// For the group coordinator, which matches regular expressions on the client's behalf.
    pub(crate) fn sight(&self) -> Sight {
        if self.is_unrestricted {
            return Sight::Unlimited;
        }
        let sees_unguarded = self.server.shard.static_config().access.allows_everyone_without_acl;
        Sight::Limited { principal: self.principal.clone(), host: self.host, sees_unguarded }
    }

    fn image(&self) -> Rc<Image> {
        self.server.shard.latest_image()
    }
}
