//! Which layer imports which, and the circles among them.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;

use super::source::{Crate, Mention};

/// The layer of the code in the parent's own file.
const PARENT: &str = "(parent)";

pub struct Graph<'a> {
    /// For an importing layer and an imported one, the paths that join them.
    edges: BTreeMap<(&'a str, &'a str), Vec<&'a Mention>>,
}

impl<'a> Graph<'a> {
    /// The imports among the children of `parent`.
    pub fn of(krate: &'a Crate, parent: &[String]) -> Self {
        let layer = |module: &'a [String]| {
            Some(module.strip_prefix(parent)?.first().map_or(PARENT, String::as_str))
        };
        let mut edges = BTreeMap::<_, Vec<_>>::new();
        for (here, module) in &krate.modules {
            let Some(from) = layer(here) else { continue };
            // The parent's `use` may be a re-export, so it counts only where the name is used.
            for mention in module.mentions.iter().filter(|it| from != PARENT || !it.is_use) {
                let Some(route) = krate.route(here, &mention.path) else { continue };
                // A lone word is a variable, whatever modules have its name.
                if mention.path.len() == 1 && !route.ends_at_an_item {
                    continue;
                }
                let layers = || route.modules.iter().map(|module| layer(module));
                // What the first child on the way re-exports is that child's import.
                let child = layers().flatten().find(|&to| to != PARENT && to != from);
                let own = layers().next_back().flatten().filter(|_| route.ends_at_an_item);
                if let Some(to) = child.or(own).filter(|&to| to != from) {
                    edges.entry((from, to)).or_default().push(mention);
                }
            }
        }
        Self { edges }
    }

    /// Describes circles, the shortest first, until cutting each at its first edge would leave none.
    /// That edge is the one with the fewest mentions.
    pub fn circles(mut self) -> String {
        let mut text = String::new();
        while let Some(mut circle) = self.shortest_circle() {
            let weakest = (0..circle.len()).min_by_key(|&at| self.edges[&circle[at]].len());
            circle.rotate_left(weakest.unwrap_or(0));
            let layers: Vec<_> = circle.iter().chain(&circle[..1]).map(|edge| edge.0).collect();
            let _ = writeln!(text, "error: modules import each other: {}", layers.join(" -> "));
            for edge @ (from, to) in &circle {
                let Mention { path, file, line, .. } = self.edges[edge][0];
                let (file, path) = (file.display(), path.join("::"));
                let _ = writeln!(text, "  {file}:{line}: {from} imports {to} ({path})");
            }
            self.edges.remove(&circle[0]);
        }
        text
    }

    fn shortest_circle(&self) -> Option<Vec<(&'a str, &'a str)>> {
        self.edges.keys().filter_map(|&edge| self.circle_through(edge)).min_by_key(Vec::len)
    }

    /// A breadth-first search from the end of `first` back to its start.
    fn circle_through(&self, first: (&'a str, &'a str)) -> Option<Vec<(&'a str, &'a str)>> {
        let (mut trails, mut seen) = (VecDeque::from([vec![first]]), vec![first.1]);
        while let Some(trail) = trails.pop_front() {
            let end = trail.last()?.1;
            if end == first.0 {
                return Some(trail);
            }
            for &edge in self.edges.keys().filter(|edge| edge.0 == end) {
                if !seen.contains(&edge.1) {
                    seen.push(edge.1);
                    trails.push_back([&trail[..], &[edge]].concat());
                }
            }
        }
        None
    }
}
