//! Finds the modules that a path leads through.

use super::source::Crate;

/// Imports followed for one name, at most: `use log::log` and globs can lead back to themselves.
const MOST_IMPORTS: u32 = 5;

impl Crate {
    /// The modules that `path`, written in `here`, leads through after it, re-exports included.
    /// `None` if it starts with a local name, or with another crate's.
    pub fn route<'a>(&'a self, here: &'a [String], path: &[String]) -> Option<Route<'a>> {
        self.follow(here, path, MOST_IMPORTS)
    }

    fn follow<'a>(&'a self, here: &'a [String], path: &[String], left: u32) -> Option<Route<'a>> {
        let Some((name, rest)) = path.split_first() else {
            return Some(Route::default());
        };
        let next = match name.as_str() {
            "crate" => Some(&here[..0]),
            "super" => Some(here.split_last()?.1),
            "self" => Some(here),
            _ => self.modules.get_key_value(&[here, &path[..1]].concat()).map(|it| &it.0[..]),
        };
        if let Some(next) = next {
            // A name that is not found there may be a macro's work, or another crate's.
            let mut route = self.follow(next, rest, left).unwrap_or_default();
            route.modules.insert(0, next);
            return Some(route);
        }
        let module = &self.modules[here];
        if module.items.contains(name) {
            return Some(Route { modules: Vec::new(), ends_at_an_item: true });
        }
        let left = left.checked_sub(1)?;
        let imports = |name| module.imports.iter().filter(move |it| it.0 == name).map(|it| &it.1);
        if let Some(import) = imports(name.as_str()).next() {
            return self.follow(here, &[import, rest].concat(), left);
        }
        imports("*").find_map(|glob| {
            let to_glob = self.follow(here, glob, left).filter(|route| !route.ends_at_an_item)?;
            let beyond = self.follow(to_glob.modules.last()?, path, left)?;
            Some(Route { modules: [to_glob.modules, beyond.modules].concat(), ..beyond })
        })
    }
}

#[derive(Default)]
pub struct Route<'a> {
    pub modules: Vec<&'a [String]>,
    /// Whether the last module defines what is named.
    pub ends_at_an_item: bool,
}
