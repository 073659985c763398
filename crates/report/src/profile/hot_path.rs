//! The few call paths that matter, as a tree that fits a screen.
//!
//! The whole tree is too deep to read. So frames that tell nothing are passed over, and their callees
//! are joined under the nearest frame that is shown: recursion, folds, library code that was inlined or
//! that leads back to the user's (start-up, callbacks, interpreters), and the middle of long chains.
//! Of the rest the costliest are shown, the user's before a library's insides.

use super::parts::Sums;
use super::{Cost, FunctionId, Measure, Profile, RECURSION, Tree};

/// A path with less of the total than this is never shown.
const NOTABLE: f64 = 0.01;
/// A frame is a link in a chain if one callee has so much of it.
const LINK: f64 = 0.9;
/// A function under a script is part of the interpreter if so much of all its work leads on to more.
const INTERPRETING: f64 = 0.25;
/// So many of the user's own links are shown at the end of a chain.
const LAST_LINKS: usize = 6;
/// What each step further into a library leaves of a path's claim to be shown.
const INTO_LIBRARY: f64 = 0.15;

/// A row of [`Profile::hot_path`].
#[derive(Clone, Debug)]
pub struct Step {
    /// How many of the rows before it are its callers.
    pub depth: usize,
    /// The function.
    pub function: FunctionId,
    /// Whether it was always inlined.
    pub is_inlined: bool,
    /// Whether frames between it and the row of its caller are passed over.
    pub is_indirect: bool,
    /// Its inclusive counts under that caller, and its calls with the recursive ones.
    pub cost: Cost,
}

struct Branch {
    step: Step,
    parent: Option<usize>,
    /// The paths that it joins.
    nodes: Vec<usize>,
    /// What is left of a claim here: 1 in the user's code.
    interest: f64,
}

struct Pruner<'a> {
    profile: &'a Profile,
    tree: Tree,
    /// By function.
    is_own: Vec<bool>,
    is_interpreter: Vec<bool>,
    /// By node.
    facts: Vec<Facts>,
    /// Whether most of the counts are under the user's code or a script.
    has_own: bool,
}

#[derive(Clone, Copy, Default)]
struct Facts {
    weight: f64,
    /// How much of the weight has the user's code or a script further in.
    leads_on: f64,
    /// The weight of the costliest script that it leads to next.
    next_script: f64,
    is_link: bool,
    /// The user's links in the chain from here on.
    own_links: usize,
}

impl Profile {
    /// At most `rows` of the costliest paths by `measure`, each before its callees.
    ///
    /// ```
    /// let stacks = [("_start;main;fib;fib;fib", 70), ("_start;main;parse", 30)];
    /// let profile = hwtally_report::Profile::of_stacks(&stacks);
    /// let path = profile.hot_path(&profile.measures()[0], 20);
    /// let rows: Vec<_> = path.iter().map(|step| (step.depth, profile.name(step.function))).collect();
    /// assert_eq!(rows, [(0, "main"), (1, "fib"), (1, "parse")]);
    /// ```
    pub fn hot_path(&self, measure: &Measure, rows: usize) -> Vec<Step> {
        let pruner = Pruner::new(self, measure);
        let least = NOTABLE * measure.weight(&self.total());
        let weight = |branch: &Branch| measure.weight(&branch.step.cost);
        let claim = |branch: &Branch| weight(branch) * branch.interest;
        let mut shown = Vec::new();
        let mut waiting = pruner.branches(&mut shown, None);
        while shown.len() < rows {
            waiting.retain(|branch| claim(branch) >= least && weight(branch) > 0.0);
            waiting.sort_by(|a, b| claim(a).total_cmp(&claim(b)));
            let Some(best) = waiting.pop() else { break };
            let index = shown.len();
            shown.push(best);
            waiting.extend(pruner.branches(&mut shown, Some(index)));
        }

        let children = |parent| {
            let mut all: Vec<_> =
                (0..shown.len()).filter(|&at| shown[at].parent == parent).collect();
            all.sort_by(|&a, &b| weight(&shown[a]).total_cmp(&weight(&shown[b])).then(b.cmp(&a)));
            all
        };
        let (mut steps, mut pending) = (Vec::new(), children(None));
        while let Some(at) = pending.pop() {
            steps.push(shown[at].step.clone());
            pending.extend(children(Some(at)));
        }
        steps
    }
}

impl<'a> Pruner<'a> {
    fn new(profile: &'a Profile, measure: &Measure) -> Self {
        let (tree, is_own) = (profile.tree(), profile.own_functions());
        let scripts: Vec<_> = profile.functions().map(|f| profile.script(f)).collect();
        let mut facts = vec![Facts::default(); tree.nodes.len()];
        let mut surplus = vec![0.0; scripts.len()];
        for (at, node) in tree.nodes.iter().enumerate().rev() {
            let weight = measure.weight(&node.inclusive);
            let onward = |&child: &usize| {
                let function = tree.nodes[child].function.index();
                let is_goal = is_own[function] || scripts[function].is_some();
                if is_goal { facts[child].weight } else { facts[child].leads_on }
            };
            let leads_on = node.children.iter().map(onward).sum();
            let next = node.children.iter().find(|&&child| facts[child].weight > LINK * weight);
            let own = usize::from(is_own[node.function.index()]);
            let own_links = next.map_or(0, |&next| facts[next].own_links + own);
            let script = |&child: &usize| match scripts[tree.nodes[child].function.index()] {
                Some(_) => facts[child].weight,
                None => facts[child].next_script,
            };
            let next_script = node.children.iter().map(script).fold(0.0, f64::max);
            facts[at] = Facts { weight, leads_on, next_script, is_link: next.is_some(), own_links };
            surplus[node.function.index()] += leads_on - INTERPRETING * weight;
        }
        let is_interpreter = surplus.into_iter().map(|surplus| surplus > 0.0).collect();
        let of_roots =
            |part: fn(&Facts) -> f64| tree.roots.iter().map(|&at| part(&facts[at])).sum::<f64>();
        let has_own = of_roots(|facts| facts.leads_on) > of_roots(|facts| facts.weight) / 2.0;
        Self { profile, tree, is_own, is_interpreter, facts, has_own }
    }

    /// What may be shown under `shown[parent]`, to which this adds its recursive calls.
    fn branches(&self, shown: &mut [Branch], parent: Option<usize>) -> Vec<Branch> {
        let Self { profile, tree, is_own, is_interpreter, facts, has_own } = self;
        let callers = std::iter::successors(parent, |&at| shown[at].parent);
        let callers: Vec<_> = callers.map(|at| shown[at].step.function).collect();
        let is_in_own = callers.first().is_some_and(|caller| is_own[caller.index()]);
        // Under a script, the first native function is only the interpreter.
        let shows_entry = is_in_own && profile.script(callers[0]).is_none();
        let is_under_script = callers.iter().any(|&caller| profile.script(caller).is_some());
        let is_passed_over = |at: usize, function: FunctionId| {
            let (name, facts) = (profile.name(function), facts[at]);
            if callers.contains(&function) || name == RECURSION {
                true
            } else if profile.is_marker(function) {
                profile.is_fold(function)
                    && (parent.is_some() || facts.leads_on > facts.weight / 2.0)
            } else if is_own[function.index()] {
                parent.is_some() && facts.own_links > LAST_LINKS
            } else if profile.script(function).is_some() {
                !is_in_own && facts.next_script > LINK * facts.weight
            } else {
                tree.nodes[at].is_inlined
                    || is_under_script && is_interpreter[function.index()]
                    || facts.leads_on > facts.weight / 2.0
                    || !shows_entry && facts.is_link && name != "main"
            }
        };

        let firsts = match parent {
            Some(at) => shown[at].nodes.iter().flat_map(|&at| &tree.nodes[at].children).collect(),
            None => Vec::from_iter(&tree.roots),
        };
        let mut pending: Vec<_> = firsts.into_iter().map(|&at| (at, false)).collect();
        let (mut costs, mut joined) = (Sums::default(), Vec::<(Vec<_>, bool)>::new());
        while let Some((at, is_indirect)) = pending.pop() {
            let (node, function) = (&tree.nodes[at], tree.nodes[at].function);
            if is_passed_over(at, function) {
                let is_recursion = callers.first() == Some(&function);
                if let Some(parent) = parent.filter(|_| is_recursion) {
                    shown[parent].step.cost.add_calls(&node.own);
                }
                pending.extend(node.children.iter().map(|&child| (child, !is_recursion)));
                continue;
            }
            let number = costs.number(function);
            costs.list[number].1 += &node.inclusive;
            joined.resize_with(costs.list.len(), Default::default);
            joined[number].0.push(at);
            joined[number].1 |= is_indirect;
        }

        let is_under_own = callers.iter().any(|caller| is_own[caller.index()]);
        // Scripts that the user's code has not called, as those of an installed tool, are the program.
        let is_library = |function: FunctionId| {
            !is_own[function.index()]
                && (is_under_own || *has_own && profile.script(function).is_none())
        };
        let branch =
            |((function, cost), (nodes, is_indirect)): ((FunctionId, _), (Vec<usize>, _))| {
                let interest = match parent {
                    Some(at) if !is_in_own && is_library(function) => {
                        shown[at].interest * INTO_LIBRARY
                    }
                    _ => 1.0,
                };
                let is_inlined = nodes.iter().all(|&at| tree.nodes[at].is_inlined);
                let step = Step { depth: callers.len(), function, is_inlined, is_indirect, cost };
                Branch { step, parent, nodes, interest }
            };
        costs.list.into_iter().zip(joined).map(branch).collect()
    }
}
