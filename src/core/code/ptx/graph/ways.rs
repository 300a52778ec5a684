//! Which way of a branch its guard selects.

use super::control;
use super::node::Node;
use crate::code::ptx::dataflow::{Point, Traces};
use crate::model::{Op, SiteId};
use std::collections::{HashMap, HashSet};

/// For each branch of two ways where that is clear: its instruction, and the way for a true guard.
pub type Branches = HashMap<SiteId, (Point, SiteId)>;

pub fn find(traces: &Traces, nodes: &[Node]) -> Branches {
    // The finished graph sorts a branch's ways. The draft still has the guarded one first.
    let draft = control::draft(traces);
    let mut guards = HashMap::new();
    for node in draft.iter().filter(|node| node.op == Op::Flow) {
        if let [first, second] = node.next[..] {
            guards.entry(node.point).or_insert([first, second]);
        }
    }
    let two_ways = |(site, branch): (SiteId, &Node)| {
        if branch.op != Op::Flow || branch.next.len() != 2 {
            return None;
        }
        let ways = guards.get(&branch.point)?;
        let [if_true, if_false] = ways.map(|start| way_from(&draft, start, branch, nodes));
        (if_true? != if_false?).then_some((site, (branch.point, if_true?)))
    };
    (0..).map(SiteId).zip(nodes).filter_map(two_ways).collect()
}

/// The way of a branch among `nodes` that a node of the draft leads to.
fn way_from(draft: &[Node], start: usize, branch: &Node, nodes: &[Node]) -> Option<SiteId> {
    let (mut pending, mut seen) = (vec![start], HashSet::new());
    while let Some(at) = pending.pop() {
        let node = &draft[at];
        let is_it = |way: &&usize| nodes[**way].point == node.point;
        if let Some(&way) = branch.next.iter().find(is_it) {
            return Some(SiteId(way as u32));
        }
        // Only nodes that do nothing were dropped, and warp collectives in a row.
        if node.op == Op::Flow || node.op == Op::WARP_BARRIER {
            pending.extend(node.next.iter().filter(|&&next| seen.insert(next)));
        }
    }
    None
}
