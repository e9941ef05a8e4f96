//! All of a cluster's ACLs, arranged so that a decision looks only at those of its resource and its principal.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use imbl::OrdMap;
use ringmill_wire::Principal;

use super::{Acl, AclFilter, EVERY_USER, Host, Operation, PatternType, Permission, ResourceType, WILDCARD};

/// What the ACLs say of one operation on one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// One allows it, and none denies it.
    Allowed,
    /// One denies it, or the resource has ACLs and none of them allows it.
    Denied,
    /// No ACL covers the resource, for any principal.
    NoAcl,
}

/// All of a cluster's ACLs. A clone costs one reference count, and does not see later changes.
#[derive(Clone, Default)]
pub struct Acls(Arc<BTreeMap<ResourceType, Patterns>>);

/// Those of one type of resource.
#[derive(Clone, Default)]
struct Patterns {
    literal: OrdMap<Arc<str>, Rules>,
    prefixed: OrdMap<Arc<str>, Rules>,
    /// How many prefixes there are of each length, so that a name is looked up only where one could end.
    prefix_lengths: BTreeMap<usize, usize>,
}

/// Those of one pattern, in order. There is at least one.
#[derive(Clone, Default)]
struct Rules(Arc<Vec<Arc<Rule>>>);

struct Rule {
    host: Host,
    acl: Acl,
}

/// Who asks, from a canonical address.
#[derive(Clone, Copy)]
struct Asker<'a> {
    principal: &'a str,
    address: IpAddr,
}

impl Acls {
    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one is a clone of the other, with no change since. Equal ACLs that were built apart are not the same.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Every one. Those of one pattern are adjacent.
    pub fn iter(&self) -> impl Iterator<Item = &Acl> {
        self.0.values().flat_map(Patterns::all).flat_map(Rules::acls)
    }

    /// Those that a filter picks. Those of one pattern are adjacent.
    pub fn matching<'a>(&'a self, filter: &'a AclFilter) -> impl Iterator<Item = &'a Acl> {
        self.candidates(filter).filter(|acl| filter.matches(acl))
    }

    /// Those that have to be held against a filter.
    pub(crate) fn candidates<'a>(&'a self, filter: &'a AclFilter) -> impl Iterator<Item = &'a Acl> {
        let types = self.0.iter().filter(|(found, _)| filter.resource_type.is_none_or(|wanted| wanted == **found));
        let patterns = types.flat_map(|(_, patterns)| {
            let named = filter.name.as_deref().map(|name| patterns.covering(name));
            let all = named.is_none().then(|| patterns.all());
            named.into_iter().flatten().chain(all.into_iter().flatten())
        });
        patterns.flat_map(Rules::acls)
    }

    /// Whether this one is among them.
    pub fn contains(&self, acl: &Acl) -> bool {
        let rules = self.0.get(&acl.resource_type).and_then(|it| it.table(acl.pattern_type).get(acl.name.as_str()));
        rules.is_some_and(|rules| rules.place_of(acl).is_ok())
    }

    /// What they say of a principal that would do something to the resource of this name. It allocates nothing.
    pub fn decide(
        &self,
        principal: &Principal,
        host: IpAddr,
        operation: Operation,
        resource_type: ResourceType,
        name: &str,
    ) -> Decision {
        let asker = Asker { principal: principal.as_str(), address: host.to_canonical() };
        let mut decision = Decision::NoAcl;
        for rules in self.0.get(&resource_type).into_iter().flat_map(|patterns| patterns.covering(name)) {
            if decision == Decision::NoAcl {
                decision = Decision::Denied;
            }
            for acl in rules.of(asker) {
                match acl.permission {
                    Permission::Deny if acl.operation.includes(operation) => return Decision::Denied,
                    Permission::Allow if acl.operation.includes(operation) || acl.operation.implies(operation) => {
                        decision = Decision::Allowed;
                    }
                    _ => {}
                }
            }
        }
        decision
    }

    /// Whether the principal is allowed the operation by some pattern of this type that no denial covers whole.
    ///
    /// As in Kafka, no operation implies another here. It may look at every pattern of the type.
    pub fn allows_any(
        &self,
        principal: &Principal,
        host: IpAddr,
        operation: Operation,
        resource_type: ResourceType,
    ) -> bool {
        let Some(patterns) = self.0.get(&resource_type) else { return false };
        let asker = Asker { principal: principal.as_str(), address: host.to_canonical() };
        let says = |rules: &Rules, permission| {
            rules.of(asker).any(|acl| acl.permission == permission && acl.operation.includes(operation))
        };
        let denies = |rules: &Rules| says(rules, Permission::Deny);
        let is_open = |(name, rules): (&Arc<str>, &Rules)| {
            says(rules, Permission::Allow) && !denies(rules) && !patterns.prefixes_of(name).any(denies)
        };
        match patterns.literal.get(WILDCARD) {
            Some(wildcard) if denies(wildcard) => false,
            Some(wildcard) if says(wildcard, Permission::Allow) => true,
            _ => patterns.literal.iter().chain(&patterns.prefixed).any(is_open),
        }
    }

    pub(crate) fn add(&mut self, acl: &Acl) -> Result<(), &'static str> {
        if self.contains(acl) {
            return Err("the ACL exists already");
        }
        let patterns = Arc::make_mut(&mut self.0).entry(acl.resource_type).or_default();
        let rules = patterns.table_mut(acl.pattern_type).entry(acl.name.as_str().into()).or_default();
        let (Ok(place) | Err(place)) = rules.place_of(acl);
        Arc::make_mut(&mut rules.0).insert(place, Arc::new(Rule { host: Host::of(&acl.host), acl: acl.clone() }));
        if rules.0.len() == 1 && acl.pattern_type == PatternType::Prefixed {
            *patterns.prefix_lengths.entry(acl.name.len()).or_default() += 1;
        }
        Ok(())
    }

    pub(crate) fn remove(&mut self, acl: &Acl) -> Result<(), &'static str> {
        const MISSING: &str = "the ACL does not exist";
        let types = Arc::make_mut(&mut self.0);
        let patterns = types.get_mut(&acl.resource_type).ok_or(MISSING)?;
        let rules = patterns.table_mut(acl.pattern_type).get_mut(acl.name.as_str()).ok_or(MISSING)?;
        let place = rules.place_of(acl).map_err(|_| MISSING)?;
        Arc::make_mut(&mut rules.0).remove(place);
        if rules.0.is_empty() {
            patterns.forget(acl.pattern_type, &acl.name);
        }
        if patterns.literal.is_empty() && patterns.prefixed.is_empty() {
            types.remove(&acl.resource_type);
        }
        Ok(())
    }
}

impl PartialEq for Acls {
    fn eq(&self, other: &Self) -> bool {
        self.is_same(other) || self.iter().eq(other.iter())
    }
}

impl Eq for Acls {}

impl fmt::Debug for Acls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

impl Patterns {
    fn table(&self, pattern_type: PatternType) -> &OrdMap<Arc<str>, Rules> {
        match pattern_type {
            PatternType::Literal => &self.literal,
            PatternType::Prefixed => &self.prefixed,
        }
    }

    fn table_mut(&mut self, pattern_type: PatternType) -> &mut OrdMap<Arc<str>, Rules> {
        match pattern_type {
            PatternType::Literal => &mut self.literal,
            PatternType::Prefixed => &mut self.prefixed,
        }
    }

    fn all(&self) -> impl Iterator<Item = &Rules> {
        self.literal.values().chain(self.prefixed.values())
    }

    /// The patterns that cover the resource of this name, each once.
    fn covering<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Rules> {
        let wildcard = self.literal.get(WILDCARD).filter(|_| name != WILDCARD);
        self.literal.get(name).into_iter().chain(wildcard).chain(self.prefixes_of(name))
    }

    fn prefixes_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Rules> {
        self.prefix_lengths.range(..=name.len()).filter_map(move |(length, _)| self.prefixed.get(name.get(..*length)?))
    }

    fn forget(&mut self, pattern_type: PatternType, name: &str) {
        self.table_mut(pattern_type).remove(name);
        if pattern_type == PatternType::Prefixed {
            match self.prefix_lengths.get_mut(&name.len()) {
                Some(count) if *count > 1 => *count -= 1,
                _ => _ = self.prefix_lengths.remove(&name.len()),
            }
        }
    }
}

impl Rules {
    fn acls(&self) -> impl Iterator<Item = &Acl> {
        self.0.iter().map(|rule| &rule.acl)
    }

    fn place_of(&self, acl: &Acl) -> Result<usize, usize> {
        let wanted = (&acl.principal, Host::of(&acl.host), acl);
        self.0.binary_search_by(|rule| (&rule.acl.principal, rule.host, &rule.acl).cmp(&wanted))
    }

    /// Those whose principal and host take in the asker.
    fn of<'a>(&'a self, Asker { principal, address }: Asker<'a>) -> impl Iterator<Item = &'a Acl> {
        [principal, EVERY_USER].into_iter().flat_map(move |principal| {
            let from = move |host: Host| {
                let start = self.0.partition_point(|rule| (rule.acl.principal.as_str(), rule.host) < (principal, host));
                self.0[start..].iter().take_while(move |rule| rule.acl.principal == principal)
            };
            let wide = from(Host::Anywhere).take_while(|rule| matches!(rule.host, Host::Anywhere | Host::Network(_)));
            let wide = wide.filter(move |rule| !matches!(rule.host, Host::Network(it) if !it.contains(address)));
            let exact = from(Host::Address(address)).take_while(move |rule| rule.host == Host::Address(address));
            wide.chain(exact).map(|rule| &rule.acl)
        })
    }
}
