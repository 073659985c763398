//! Folded stacks, from which flame graphs are drawn.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::{Export, count};

impl Export<'_> {
    /// Writes a row `outermost;...;innermost COUNT` for each call path that has a count of its own,
    /// in the order of the names.
    ///
    /// # Errors
    /// Those of `to`.
    pub fn write_folded(&self, to: &mut dyn Write) -> io::Result<()> {
        let names: Vec<_> = self.profile.functions().map(|own| escaped(&self.name(own))).collect();
        let tree = self.profile.tree();
        // Each entry has the length of its callers' text, a name, and the nodes that have that name.
        let mut pending = Vec::new();
        let entries = |length: usize, siblings: Vec<usize>| {
            let mut by_name = BTreeMap::<&str, Vec<usize>>::new();
            for at in siblings {
                by_name.entry(&names[tree.nodes[at].function.index()]).or_default().push(at);
            }
            by_name.into_iter().rev().map(move |(name, nodes)| (length, name, nodes))
        };
        pending.extend(entries(0, tree.roots.clone()));
        let mut path = String::new();
        while let Some((length, name, nodes)) = pending.pop() {
            path.truncate(length);
            path.push_str(name);
            let nodes = nodes.iter().map(|&at| &tree.nodes[at]);
            let own = nodes.clone().map(|node| count(&self.events[0], &node.own));
            if let own @ 1.. = own.fold(0, u64::saturating_add) {
                writeln!(to, "{path} {own}")?;
            }
            path.push(';');
            let children = nodes.flat_map(|node| &node.children).copied().collect();
            pending.extend(entries(path.len(), children));
        }
        Ok(())
    }
}

/// A semicolon would end the frame, and a last word that is a number would be read as a count.
fn escaped(name: &str) -> String {
    let name = name.trim().replace(';', ":");
    match name.rsplit_once(' ') {
        Some((start, last)) if last.chars().all(|c| c.is_ascii_digit() || c == '.') => {
            format!("{start}_{last}")
        }
        _ => name,
    }
}
