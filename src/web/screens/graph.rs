//! Draws the paths from groups through scopes and skills to hosts.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use crate::{
    config::graph::{Edge, Node, NodeKind},
    domain::{names::Name, text::clip},
};

const COLUMNS: [(NodeKind, &str); 4] = [
    (NodeKind::Group, "Groups"),
    (NodeKind::Scope, "Scopes"),
    (NodeKind::Skill, "Skills"),
    (NodeKind::Host, "Hosts"),
];

const NODE_WIDTH: usize = 176;
const NODE_HEIGHT: usize = 32;
const COLUMN_STEP: usize = 248;
const ROW_STEP: usize = 48;
const TOP: usize = 32;

/// Room for the outline of the first and the last column.
const MARGIN: usize = 1;

/// Where a label's baseline starts, from the corner of its node.
const LABEL_X: usize = 12;
const LABEL_Y: usize = 21;
const MAX_LABEL_BYTES: usize = 22;

/// With more, only the chosen group's paths are drawn.
const MAX_EDGES: usize = 80;

/// A wide screen shows a picture with the group's paths picked out, and a narrow one shows a tree of
/// them.
pub fn draw(edges: &[Edge], group: &Name) -> Markup {
    let start = Node::new(NodeKind::Group, group);
    let reached = reached_from(edges, &start);
    let is_drawn = |edge: &&Edge| edges.len() <= MAX_EDGES || reached.contains(&edge.from);
    let drawn: Vec<_> = edges.iter().filter(is_drawn).collect();
    html! {
        div .card {
            (picture(&drawn, &reached))
            ul .tree { (tree(edges, &start)) }
        }
    }
}

fn reached_from<'a>(edges: &'a [Edge], start: &'a Node) -> BTreeSet<&'a Node> {
    let mut reached = BTreeSet::from([start]);
    // The edges are sorted by the column that they start in, and lead only to later columns.
    for edge in edges {
        if reached.contains(&edge.from) {
            reached.insert(&edge.to);
        }
    }
    reached
}

fn picture(edges: &[&Edge], reached: &BTreeSet<&Node>) -> Markup {
    let ends = edges.iter().flat_map(|edge| [&edge.from, &edge.to]);
    let nodes: BTreeSet<_> = ends.chain(reached.iter().copied()).collect();
    let mut corners = BTreeMap::new();
    for (column, (kind, _)) in COLUMNS.iter().enumerate() {
        for (row, node) in nodes.iter().filter(|node| node.kind == *kind).enumerate() {
            corners.insert(*node, (MARGIN + column * COLUMN_STEP, TOP + row * ROW_STEP));
        }
    }
    let width = 2 * MARGIN + (COLUMNS.len() - 1) * COLUMN_STEP + NODE_WIDTH;
    let height = corners
        .values()
        .map(|(_, y)| y + ROW_STEP)
        .max()
        .unwrap_or(TOP);
    html! {
        svg .graph viewBox=(format!("0 0 {width} {height}")) aria-hidden="true" {
            @for (column, (_, title)) in COLUMNS.iter().enumerate() {
                text .title x=(MARGIN + column * COLUMN_STEP) y="16" { (title) }
            }
            @for edge in edges {
                path .chosen[reached.contains(&edge.from)] d=(curve(corners[&edge.from], corners[&edge.to])) {}
            }
            @for (node, (x, y)) in &corners {
                g .chosen[reached.contains(node)] {
                    title { (node.name) }
                    rect x=(x) y=(y) width=(NODE_WIDTH) height=(NODE_HEIGHT) rx="8" {}
                    text x=(x + LABEL_X) y=(y + LABEL_Y) { (clip(&node.name, MAX_LABEL_BYTES)) }
                }
            }
        }
    }
}

/// An edge that skips a column runs between its rows, so that it seems to touch no node there.
fn curve((from_x, from_y): (usize, usize), (to_x, to_y): (usize, usize)) -> String {
    let bend = |x: usize, y: usize, next_x: usize, next_y: usize| {
        let middle = x.midpoint(next_x);
        format!("C{middle} {y} {middle} {next_y} {next_x} {next_y}")
    };
    let mut x = from_x + NODE_WIDTH;
    let mut y = from_y + NODE_HEIGHT / 2;
    let mut path = format!("M{x} {y}");
    if to_x > from_x + COLUMN_STEP {
        let lane = from_y + NODE_HEIGHT.midpoint(ROW_STEP);
        path += &bend(x, y, from_x + COLUMN_STEP, lane);
        x = to_x - COLUMN_STEP + NODE_WIDTH;
        y = lane;
        path += &format!("H{x}");
    }
    path + &bend(x, y, to_x, to_y + NODE_HEIGHT / 2)
}

fn tree(edges: &[Edge], node: &Node) -> Markup {
    let children: Vec<_> = edges.iter().filter(|edge| edge.from == *node).collect();
    html! {
        li {
            span .node { span .muted { (node.kind.to_string()) } " " (node.name) }
            @if !children.is_empty() { ul { @for edge in children { (tree(edges, &edge.to)) } } }
        }
    }
}
