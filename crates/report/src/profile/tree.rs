//! A profile from the top down: its stacks joined by function, whatever their lines.

use rustc_hash::FxHashMap;

use super::{Cost, Folding, FunctionId, Profile};

/// Every call path of a profile.
///
/// ```
/// let profile = hwtally_report::Profile::of_stacks(&[("main;parse", 10), ("main;run", 30)]);
/// let tree = profile.tree();
/// let main = &tree.nodes[tree.roots[0]];
/// assert_eq!((profile.measures()[0].weight(&main.inclusive), main.children.len()), (40.0, 2));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Tree {
    /// The paths, each after its parent.
    pub nodes: Vec<Node>,
    /// The indices of those that have no parent.
    pub roots: Vec<usize>,
}

/// A function, as reached by one path.
#[derive(Clone, Debug)]
pub struct Node {
    /// The function.
    pub function: FunctionId,
    /// Whether it was always inlined there.
    pub is_inlined: bool,
    /// The index of its caller in [`Tree::nodes`].
    pub parent: Option<usize>,
    /// Those of its callees.
    pub children: Vec<usize>,
    /// Its own counts, and its calls.
    pub own: Cost,
    /// The same with the counts of its children.
    pub inclusive: Cost,
}

impl Profile {
    /// The number of each stack's path, in order of first appearance, and how many there are.
    pub(super) fn paths(&self) -> (Vec<usize>, usize) {
        let mut numbers = FxHashMap::default();
        let paths = self.inherited(|parent: Option<usize>, stack| {
            let next = numbers.len();
            *numbers.entry((parent, self.frame(stack).function)).or_insert(next)
        });
        (paths, numbers.len())
    }

    /// The top-down tree.
    pub fn tree(&self) -> Tree {
        let (paths, count) = self.paths();
        let (mut nodes, mut roots) = (Vec::<Node>::with_capacity(count), Vec::new());
        for (stack, &path) in self.stacks().zip(&paths) {
            let frame = self.frame(stack);
            if path == nodes.len() {
                let parent = self.parent(stack).map(|parent| paths[parent.index()]);
                parent.map_or(&mut roots, |parent| &mut nodes[parent].children).push(path);
                let (children, own, inclusive) = Default::default();
                let function = frame.function;
                nodes.push(Node { function, is_inlined: true, parent, children, own, inclusive });
            }
            nodes[path].is_inlined &= frame.is_inlined;
        }
        self.rows().for_each(|row| self.add_to(&mut nodes[paths[row.stack.index()]].own, row));
        for path in (0..count).rev() {
            let (outer, [node, ..]) = nodes.split_at_mut(path) else { continue };
            node.inclusive += &node.own;
            node.parent.inspect(|&parent| outer[parent].inclusive.include(&node.inclusive));
        }
        if self.folding == Some(Folding::Anywhere) {
            self.mark_beside_folds(&mut nodes, &roots);
        }
        if self.is_notably_cut() {
            let functions = nodes.iter_mut().filter(|node| !self.is_marker(node.function));
            functions.for_each(|node| node.inclusive.may_be_short = true);
        }
        Tree { nodes, roots }
    }

    /// A fold may hide more of any path that goes on from its parent.
    fn mark_beside_folds(&self, nodes: &mut [Node], roots: &[usize]) {
        let mut pending = vec![(roots.to_vec(), false)];
        while let Some((siblings, is_short)) = pending.pop() {
            let is_short = is_short || siblings.iter().any(|&at| self.is_fold(nodes[at].function));
            for at in siblings {
                (nodes[at].own.may_be_short, nodes[at].inclusive.may_be_short) =
                    (is_short, is_short);
                pending.push((nodes[at].children.clone(), is_short));
            }
        }
    }
}
