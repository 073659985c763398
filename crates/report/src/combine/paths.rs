//! The paths of regions, numbered in order of first appearance.

use std::collections::HashMap;

use crate::format::Region;

/// Stands for the path with no names.
pub const ROOT: usize = 0;

/// The paths of regions, numbered in order of first appearance. [`RegionSums`](super::RegionSums)
/// has an example.
pub struct Paths(Vec<Path>);

#[derive(Default)]
struct Path {
    name: String,
    children: Vec<usize>,
    by_name: HashMap<String, usize>,
}

impl Default for Paths {
    fn default() -> Self {
        Self(vec![Path::default()])
    }
}

impl Paths {
    /// The number of the path that is `parent` and then `name`.
    pub fn number(&mut self, parent: usize, name: &str) -> usize {
        if let Some(&known) = self.0[parent].by_name.get(name) {
            return known;
        }
        let number = self.0.len();
        self.0.push(Path { name: name.to_owned(), ..Path::default() });
        self.0[parent].children.push(number);
        self.0[parent].by_name.insert(name.to_owned(), number);
        number
    }

    /// The last name of a path.
    pub fn name(&self, path: usize) -> &str {
        &self.0[path].name
    }

    /// The trees under `parent`, of those paths for which `values` has a region.
    pub fn trees(
        &self,
        parent: usize,
        values: &mut impl FnMut(usize) -> Option<Region>,
    ) -> Vec<Region> {
        let tree = |&path: &usize| {
            let region = values(path)?;
            Some(Region {
                name: self.name(path).into(),
                children: self.trees(path, values),
                ..region
            })
        };
        self.0[parent].children.iter().filter_map(tree).collect()
    }
}
