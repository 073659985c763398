//! From a formula to text, with no more parentheses than it needs.

use alloc::{format, string::String, vec::Vec};
use core::fmt;

use super::parse::bare_name;
use super::{Formula, INFIX, Input, Node, Operator};

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&text(&self.root, &self.inputs))
    }
}

/// An infix operator's level of [`INFIX`], and its sign.
fn infix(node: &Node) -> Option<(usize, &'static str)> {
    let Node::Binary(operator, _) = node else { return None };
    let sign = |row: &[(&'static str, Operator)]| Some(row.iter().find(|o| o.1 == *operator)?.0);
    INFIX.iter().enumerate().find_map(|(level, row)| Some((level, sign(row)?)))
}

pub(super) fn text(node: &Node, inputs: &[Input]) -> String {
    let operand = |node: &Node, least_level| match infix(node) {
        Some((level, _)) if level < least_level => format!("({})", text(node, inputs)),
        _ => text(node, inputs),
    };
    if let (Some((level, sign)), [a, b]) = (infix(node), node.children()) {
        return format!("{} {sign} {}", operand(a, level), operand(b, level + 1));
    }
    let function = match node {
        Node::Number(plain) if *plain == 0.0 || (1e-4..1e6).contains(plain) => {
            return format!("{plain}");
        }
        Node::Number(number) => return format!("{number:e}"),
        Node::Input(index) => return quoted(&inputs[*index].name),
        Node::Negate(inner) => return format!("-{}", operand(inner, INFIX.len())),
        Node::Count(_) => "count",
        Node::If(_) => "if",
        Node::Binary(Operator::Min, _) => "min",
        Node::Binary(Operator::Ratio, _) => "d_ratio",
        Node::Binary(..) => "max",
    };
    let arguments: Vec<_> = arguments(node).into_iter().map(|own| text(own, inputs)).collect();
    format!("{function}({})", arguments.join(", "))
}

/// `min(a, b, c)` is held as `min(min(a, b), c)`, and a long one would nest past the limit.
fn arguments(node: &Node) -> Vec<&Node> {
    match (node, node.children()) {
        (Node::Binary(outer, _), [first @ Node::Binary(inner, _), last])
            if inner == outer && *outer != Operator::Ratio =>
        {
            let mut all = arguments(first);
            all.push(last);
            all
        }
        (_, children) => children.iter().collect(),
    }
}

fn quoted(name: &str) -> String {
    if !name.is_empty() && bare_name(name) == name.len() {
        return name.into();
    }
    format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""))
}
