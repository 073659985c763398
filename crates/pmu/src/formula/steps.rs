//! A formula in the order in which it is worked out. Unlike the tree, it lies in one piece of memory.

use alloc::{boxed::Box, vec::Vec};

use super::{MAX_TERMS, Node, Operator};

/// Nearly every formula needs no more values at once.
const SHALLOW: usize = 8;

#[derive(Clone, Debug)]
pub(super) struct Steps {
    all: Box<[Step]>,
    depth: usize,
}

/// Each works on a stack, as the [`Node`] of its name does on its children.
#[derive(Clone, Copy, Debug)]
enum Step {
    Number(f64),
    Input(usize),
    Negate,
    Count,
    Binary(Operator),
    If,
}

impl Steps {
    pub fn of(root: &Node) -> Self {
        let mut all = Vec::new();
        let depth = append(root, &mut all);
        Self { all: all.into(), depth }
    }

    /// Division by zero gives NaN.
    #[inline(always)]
    pub fn value(&self, input: &mut impl FnMut(usize) -> f64) -> f64 {
        if self.depth <= SHALLOW {
            self.run(&mut [0.0; SHALLOW], input)
        } else {
            self.run_deep(input)
        }
    }

    #[cold]
    fn run_deep(&self, mut input: &mut dyn FnMut(usize) -> f64) -> f64 {
        self.run(&mut [0.0; MAX_TERMS], &mut input)
    }

    #[inline(always)]
    fn run(&self, below: &mut [f64], input: &mut impl FnMut(usize) -> f64) -> f64 {
        let (mut top, mut height) = (0.0, 0);
        for step in &self.all {
            top = match *step {
                Step::Number(number) => {
                    (below[height], height) = (top, height + 1);
                    number
                }
                Step::Input(index) => {
                    (below[height], height) = (top, height + 1);
                    input(index)
                }
                Step::Binary(operator) => {
                    height -= 1;
                    operator.apply(below[height], top)
                }
                Step::Negate => -top,
                // From 2^52 on every float is whole.
                Step::Count if top < (1_u64 << 52) as f64 => (top + 0.5) as u64 as f64,
                Step::Count => top,
                Step::If => {
                    height -= 2;
                    match below[height] {
                        condition if condition.is_nan() => condition,
                        0.0 => top,
                        _ => below[height + 1],
                    }
                }
            };
        }
        top
    }
}

/// Returns how many values `node` has on the stack at most.
fn append(node: &Node, steps: &mut Vec<Step>) -> usize {
    let children = node.children().iter().enumerate();
    let depth = children.map(|(before, child)| before + append(child, steps)).max();
    steps.push(match *node {
        Node::Number(number) => Step::Number(number),
        Node::Input(index) => Step::Input(index),
        Node::Negate(_) => Step::Negate,
        Node::Count(_) => Step::Count,
        Node::Binary(operator, _) => Step::Binary(operator),
        Node::If(_) => Step::If,
    });
    depth.unwrap_or(1)
}

impl Operator {
    /// Every operator passes a NaN on.
    #[inline(always)]
    fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide if b == 0.0 => f64::NAN,
            Self::Divide => a / b,
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Less => (a < b).into(),
            Self::AtMost => (a <= b).into(),
            Self::Greater => (a > b).into(),
            Self::AtLeast => (a >= b).into(),
            Self::Equal => (a == b).into(),
            Self::Unequal => (a != b).into(),
        }
    }
}
