//! Evens out how many items each broker holds, at the least cost. An item is a partition's replicas, or its leadership.
//!
//! This is a minimum-cost flow, solved by successive shortest paths over the brokers. An edge is an item that one
//! broker may hand to another. A path of several edges matters where racks, or the replicas that a broker has already,
//! forbid the direct one. For a given number of brokers, the time is linear in the items.

use std::cmp::Reverse;

use smallvec::SmallVec;

/// Brokers, by their places in the planner's list.
pub(super) type Places = SmallVec<[usize; 4]>;

pub(super) struct Item {
    /// Where it costs nothing. Each other holder costs 1.
    pub(super) home: Places,
    /// At the start, as cheap a choice as the item allows.
    pub(super) held: Places,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cli::moves) enum Effort {
    /// Only what adds no cost.
    Free,
    /// Whatever it takes.
    Full,
}

/// What a handover can change the cost by, the cheapest first.
const PRICES: [i32; 3] = [-1, 0, 1];

/// `loads` has an entry for each broker that takes part, and those come first among the places. `allows(item, holders,
/// from, to)` says whether an item may change hands. Earlier items are handed over first.
pub(super) fn level(
    items: &mut [Item],
    loads: &mut [usize],
    effort: Effort,
    allows: impl Fn(usize, &[usize], usize, usize) -> bool,
) {
    let brokers = loads.len();
    let (offers, cursors) = (vec![Vec::new(); brokers], vec![[0; PRICES.len()]; brokers * brokers]);
    let mut market = Market { items, loads, effort, allows, offers, cursors };
    (0..market.items.len()).for_each(|item| market.offer(item));
    loop {
        let mut givers = Vec::from_iter(0..brokers);
        givers.sort_by_key(|giver| Reverse((market.loads[*giver], *giver)));
        if givers.into_iter().filter(|giver| market.unload(*giver)).count() == 0 {
            return;
        }
    }
}

struct Market<'a, Allows> {
    items: &'a mut [Item],
    loads: &'a mut [usize],
    effort: Effort,
    allows: Allows,
    /// What each broker holds or has held. An item is listed again whenever it changes, so no cursor need go back.
    offers: Vec<Vec<usize>>,
    /// For each giver, taker and price: how many of the giver's offers are known not to suit.
    cursors: Vec<[usize; PRICES.len()]>,
}

/// The cheapest way from a giver to some broker.
#[derive(Clone, Copy)]
struct Route {
    cost: i32,
    hops: usize,
    previous: usize,
}

impl<Allows: Fn(usize, &[usize], usize, usize) -> bool> Market<'_, Allows> {
    /// Hands over what one search for routes can place, and says whether that was anything.
    fn unload(&mut self, giver: usize) -> bool {
        if self.loads.iter().all(|load| *load >= self.loads[giver]) {
            return false;
        }
        let routes = self.routes_from(giver);
        let is_affordable = |route: &Route| self.effort == Effort::Full || route.cost <= 0;
        let reached = routes.iter().enumerate().filter_map(|(to, route)| Some((to, route.filter(is_affordable)?.cost)));
        let mut takers: Vec<_> = reached.collect();
        // Going below the mean would only have to be undone.
        let mean = takers.iter().map(|(taker, _)| self.loads[*taker]).sum::<usize>().div_ceil(takers.len());
        let mut has_given = false;
        while let Some(&(taker, cost)) = takers.iter().min_by_key(|(taker, cost)| (self.loads[*taker], *cost)) {
            let gap = self.loads[giver].saturating_sub(self.loads[taker]);
            if gap == 0 || (gap == 1 && cost >= 0) || (has_given && self.loads[giver] <= mean) {
                break;
            }
            if self.hand_along(&routes, giver, taker) {
                has_given = true;
            } else {
                takers.retain(|(other, _)| *other != taker);
            }
        }
        has_given
    }

    /// Bellman-Ford. Items only ever move along cheapest routes, so no cycle has a negative cost.
    fn routes_from(&mut self, giver: usize) -> Vec<Option<Route>> {
        let mut routes = vec![None; self.loads.len()];
        routes[giver] = Some(Route { cost: 0, hops: 0, previous: giver });
        let mut improved = vec![giver];
        while !improved.is_empty() {
            for from in std::mem::take(&mut improved) {
                let here: Route = routes[from].expect("it was reached");
                assert!(here.hops < routes.len(), "a cycle has a negative cost");
                for (to, best) in routes.iter_mut().enumerate().filter(|(to, _)| *to != from) {
                    let extend = |price| Route { cost: here.cost + price, hops: here.hops + 1, previous: from };
                    let is_better = |new: &Route| best.is_none_or(|old| (new.cost, new.hops) < (old.cost, old.hops));
                    let mut candidates = PRICES.into_iter().map(extend).take_while(is_better);
                    if let Some(route) = candidates.find(|route| self.find(from, to, route.cost - here.cost).is_some())
                    {
                        *best = Some(route);
                        improved.push(to);
                    }
                }
            }
            improved.sort_unstable();
            improved.dedup();
        }
        routes
    }

    /// One item along each edge of a route, or none at all if an edge has run dry.
    fn hand_along(&mut self, routes: &[Option<Route>], giver: usize, taker: usize) -> bool {
        let route = |broker: usize| routes[broker].expect("it was reached");
        let (mut handed, mut to) = (SmallVec::<[_; 4]>::new(), taker);
        while to != giver {
            let from = route(to).previous;
            let Some(item) = self.find(from, to, route(to).cost - route(from).cost) else {
                handed.into_iter().rev().for_each(|(item, from, to)| self.hand(item, to, from));
                return false;
            };
            self.hand(item, from, to);
            handed.push((item, from, to));
            to = from;
        }
        true
    }

    fn find(&mut self, from: usize, to: usize, price: i32) -> Option<usize> {
        let cursor = &mut self.cursors[from * self.loads.len() + to][(price - PRICES[0]) as usize];
        while let Some(&item) = self.offers[from].get(*cursor) {
            let Item { home, held } = &self.items[item];
            if i32::from(home.contains(&from)) - i32::from(home.contains(&to)) == price
                && held.contains(&from)
                && !held.contains(&to)
                && (self.allows)(item, held, from, to)
            {
                return Some(item);
            }
            *cursor += 1;
        }
        None
    }

    fn hand(&mut self, item: usize, from: usize, to: usize) {
        *self.items[item].held.iter_mut().find(|holder| **holder == from).expect("it holds the item") = to;
        self.loads[from] -= 1;
        self.loads[to] += 1;
        self.offer(item);
    }

    fn offer(&mut self, item: usize) {
        for holder in &self.items[item].held {
            if let Some(offers) = self.offers.get_mut(*holder) {
                offers.push(item);
            }
        }
    }
}
