//! A process's tree of calling contexts.
//!
//! Its threads share it, so that a coroutine keeps its stack when it moves from one to another. A
//! node is a call from one site to one target, in its parent's context. The tree only grows, and in
//! two ways stays small:
//!
//! - A *recursive* node stands for a call that is on its path already, and for all calls of that
//!   kind that lie between. So the set of calls on a path is always right, and with it every inclusive count.
//! - Once there are many nodes, a new context is its parent's *folded* child, in which all deeper ones
//!   stay. Only one that proves *busy* there gets a node, from then on; and so does a call into or
//!   out of generated code, since a runtime has used up the nodes before its user's program starts.

use crate::counts::annex::{FOLDED, ROOT};
use crate::fixed::List;
use crate::locator::Moment;
use crate::recorder::Way;

/// A folded node takes no memory.
const NODES: usize = FOLDED as usize;
/// So many nodes are given for the asking; and as many again within the wanted functions.
const FREE_NODES: usize = 40_000;
/// So many more go to the calls of generated code.
const GENERATED_NODES: usize = 40_000;
/// The rest are kept for the calls that lead into wanted functions.
const MOST_NODES: usize = NODES - NODES / 8;
/// With so many more busy nodes, it takes one more sign to get another.
const BUSY_NODES_PER_SIGN: usize = 32;
/// A recursion is followed call by call while the tree is this small, and this shallow.
const FEW_NODES: usize = 8 << 10;
const SHALLOW: u16 = 128;
/// An interpreter may jump from each of its functions to any other. After so many indirect jumps in
/// a row, the next takes the place of the last.
const JUMPS_IN_A_ROW: usize = 4;

/// What tells a node from its siblings.
#[derive(Clone, Copy, PartialEq)]
pub struct Edge {
    /// The last byte of the call or jump, or the instruction that a signal has interrupted.
    pub site: u64,
    pub target: u64,
    /// A hash of the target's code if that is generated, as other code may come to that address.
    pub version: u32,
    pub way: Way,
    pub is_recursive: bool,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub edge: Edge,
    pub parent: u32,
    /// The next in its bucket, or the root.
    next: u32,
    /// When it was first entered, if its site or target is generated code.
    pub moment: Moment,
    depth: u16,
    /// It lies within a function that is wanted.
    is_wanted: bool,
}

/// Why a call may get a node when none is given for the asking.
#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    None,
    Generated,
    Busy,
}

/// What must be known of an edge to add it.
#[derive(Clone, Copy, Default)]
pub struct Novelty {
    pub moment: Moment,
    pub is_wanted: bool,
}

/// Zeroed memory is valid, once it has been [started](Tree::start).
pub struct Tree {
    wants_all: bool,
    /// A call into a wanted function has found no room.
    pub has_overflowed: bool,
    /// The nodes that were given for the asking, outside and within the wanted functions.
    free_nodes: [usize; 2],
    generated_nodes: usize,
    busy_nodes: usize,
    /// Those that folded code has given of being busy, since it last got nodes.
    signs: usize,
    buckets: List<u32, NODES>,
    nodes: List<Node, NODES>,
}

/// The parent of a folded node.
pub fn unfolded(node: u32) -> Option<u32> {
    node.checked_sub(FOLDED)
}

impl Tree {
    pub fn start(&mut self, wants_all: bool) {
        let edge = Edge { site: 0, target: 0, version: 0, way: Way::Call, is_recursive: false };
        let (moment, is_wanted) = (Moment::default(), wants_all);
        self.nodes.push(Node { edge, parent: ROOT, next: ROOT, moment, depth: 0, is_wanted });
        self.wants_all = wants_all;
        self.rehash();
    }

    pub fn note_program(&mut self, address: u64) {
        self.nodes[ROOT as usize].edge =
            Edge { site: address, target: address, ..self.node(ROOT).edge };
    }

    pub fn wants_all(&self) -> bool {
        self.wants_all
    }

    /// For a folded node, its parent.
    #[inline]
    pub fn node(&self, node: u32) -> &Node {
        self.nodes.get((node % FOLDED) as usize).unwrap_or(&self.nodes[ROOT as usize])
    }

    /// `node` and its ancestors, but for the root and any that are folded.
    fn path(&self, node: u32) -> impl Iterator<Item = &Node> {
        let path = std::iter::successors(Some(node), |&node| Some(self.node(node).parent));
        path.take_while(|node| node % FOLDED != ROOT).map(|node| self.node(node))
    }

    /// The start of that path, up to the first fold.
    fn whole_path(&self, node: u32) -> impl Iterator<Item = &Node> {
        let path = std::iter::successors(Some(node), |&node| Some(self.node(node).parent));
        path.take_while(|&node| node != ROOT && node < FOLDED).map(|node| self.node(node))
    }

    /// The child of the root that `node` is, or lies below.
    pub fn top_of(&self, node: u32) -> u32 {
        let path = std::iter::successors(Some(node % FOLDED), |&node| {
            Some(self.node(node).parent % FOLDED)
        });
        path.take_while(|&node| node != ROOT).last().unwrap_or(node)
    }

    /// The node of the benchmark with this `key`, if there is room. A new one has nodes for the asking again.
    pub fn benchmark(&mut self, key: u64) -> Option<u32> {
        let edge =
            Edge { site: key, target: key, version: 0, way: Way::Benchmark, is_recursive: false };
        self.find(ROOT, &edge).or_else(|| {
            (self.free_nodes, self.generated_nodes) = ([0; 2], 0);
            (self.nodes.room() > 0).then(|| self.push(ROOT, edge, Moment::default(), true))
        })
    }

    /// Folded code has given a sign of being busy. Returns whether it is to get nodes now.
    pub fn is_busy_enough(&mut self) -> bool {
        self.signs += 1;
        let is_due =
            self.signs > self.busy_nodes / BUSY_NODES_PER_SIGN && self.nodes.len() < MOST_NODES;
        self.signs *= usize::from(!is_due);
        is_due
    }

    /// Whether `node` may have come from a call of `caller`'s, by tail calls.
    pub fn is_beyond(&self, node: u32, caller: u32) -> bool {
        let rank = |node| (self.node(node).is_wanted, self.node(node).depth);
        rank(node) > rank(caller)
    }

    /// The node to which `edge` leads from `parent`.
    pub fn child(
        &mut self,
        mut parent: u32,
        mut edge: Edge,
        claim: Claim,
        describe: impl FnOnce() -> Novelty,
    ) -> u32 {
        let is_folded = unfolded(parent).is_some();
        if is_folded && claim == Claim::None && self.node(parent).is_wanted {
            return parent;
        }
        let jumps =
            || self.whole_path(parent).take_while(|node| node.edge.way == Way::Jump).count();
        if edge.way == Way::Jump && jumps() >= JUMPS_IN_A_ROW {
            (edge.site, parent) = (self.node(parent).edge.site, self.node(parent).parent);
        }
        if let Some(child) = self.find(parent, &edge) {
            return child;
        }
        let above = self.node(parent);
        let is_cheap = self.nodes.len() < FEW_NODES && above.depth < SHALLOW && !edge.way.is_tail();
        let may_recur = !is_folded || claim == Claim::Generated;
        if may_recur && !is_cheap && self.path(parent).any(|node| node.edge == edge) {
            parent = if above.edge.is_recursive { above.parent } else { parent };
            edge.is_recursive = true;
            if let Some(child) = self.find(parent, &edge) {
                return child;
            }
        }
        self.add(parent, edge, claim, describe)
    }

    fn add(
        &mut self,
        mut parent: u32,
        edge: Edge,
        claim: Claim,
        describe: impl FnOnce() -> Novelty,
    ) -> u32 {
        let (is_inside, is_crowded) = (self.node(parent).is_wanted, self.nodes.len() >= MOST_NODES);
        let is_free = self.free_nodes[usize::from(is_inside)] < FREE_NODES;
        let is_busy = claim == Claim::Busy;
        let is_generated =
            claim == Claim::Generated && !is_free && self.generated_nodes < GENERATED_NODES;
        let has_room = (is_free || is_busy || is_generated) && !is_crowded;
        if is_inside && !has_room {
            return parent | FOLDED;
        }
        let Novelty { moment, is_wanted } = describe();
        if !has_room && !is_wanted {
            return parent | FOLDED;
        }
        if is_crowded {
            parent = ROOT | FOLDED;
            if let Some(child) = self.find(parent, &edge) {
                return child;
            }
        }
        self.free_nodes[usize::from(is_inside)] += usize::from(is_free);
        self.generated_nodes += usize::from(is_generated);
        self.busy_nodes += usize::from(is_busy);
        if self.nodes.room() == 0 {
            self.has_overflowed = true;
            return parent;
        }
        self.push(parent, edge, moment, is_wanted || is_inside)
    }

    fn push(&mut self, parent: u32, edge: Edge, moment: Moment, is_wanted: bool) -> u32 {
        let depth = self.node(parent).depth.saturating_add(1);
        let child = self.nodes.len() as u32;
        self.nodes.push(Node { edge, parent, next: ROOT, moment, depth, is_wanted });
        match self.nodes.len() > self.buckets.len() {
            true => self.rehash(),
            false => self.hash(child),
        }
        child
    }

    fn bucket(&self, parent: u32, edge: &Edge) -> usize {
        let key = edge.site ^ edge.target.rotate_left(21) ^ u64::from(parent) << 40;
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - self.buckets.len().ilog2())) as usize
    }

    fn find(&self, parent: u32, edge: &Edge) -> Option<u32> {
        let first = self.buckets[self.bucket(parent, edge)];
        std::iter::successors(Some(first), |&node| Some(self.node(node).next))
            .take_while(|&node| node != ROOT)
            .find(|&node| self.node(node).parent == parent && self.node(node).edge == *edge)
    }

    fn hash(&mut self, node: u32) {
        let bucket = self.bucket(self.node(node).parent, &self.node(node).edge);
        self.nodes[node as usize].next = std::mem::replace(&mut self.buckets[bucket], node);
    }

    fn rehash(&mut self) {
        self.buckets.clear();
        self.buckets.fill_to((4 * self.nodes.len()).next_power_of_two().max(1024), ROOT);
        (1..self.nodes.len() as u32).for_each(|node| self.hash(node));
    }

    /// The node that has made the latest call on the path of `node` that returns to `pc`.
    pub fn caller(&self, node: u32, pc: u64) -> Option<u32> {
        let returns =
            |call: &&Node| call.edge.way == Way::Call && pc == call.edge.site.wrapping_add(1);
        self.path(node).find(returns).map(|call| call.parent)
    }
}
