//! Which way of a branch its guard selects.

use super::control;
use super::node::Node;
use crate::code::ptx::dataflow::{Point, Traces};
use crate::model::{Op, SiteId};
use std::collections::{HashMap, HashSet};

/// For each branch of two ways where that is clear: its instruction, and the way for a true guard.
pub type Branches = HashMap<SiteId, (Point, SiteId)>;

pub fn find(traces: &Traces, nodes: &[Node]) -> Branches {
    let draft = Draft::new(traces);
    let branches = (0..)
        .map(SiteId)
        .zip(nodes)
        .filter(|(_, it)| it.op == Op::Flow && it.next.len() == 2);
    (branches.filter_map(|(site, node)| Some((site, (node.point, draft.if_true(node, nodes)?)))))
        .collect()
}

/// The finished graph sorts a branch's ways. The draft still has the guarded one first.
struct Draft {
    nodes: Vec<Node>,
    guards: HashMap<Point, [usize; 2]>,
}

impl Draft {
    fn new(traces: &Traces) -> Draft {
        let nodes = control::draft(traces);
        let mut guards = HashMap::new();
        for node in nodes.iter().filter(|node| node.op == Op::Flow) {
            if let [first, second] = node.next[..] {
                guards.entry(node.point).or_insert([first, second]);
            }
        }
        Draft { nodes, guards }
    }

    fn if_true(&self, branch: &Node, nodes: &[Node]) -> Option<SiteId> {
        let leads_to = |start: usize| {
            let (mut pending, mut seen) = (vec![start], HashSet::new());
            while let Some(at) = pending.pop() {
                let node = &self.nodes[at];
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
        };
        let [if_true, if_false] = self.guards.get(&branch.point)?.map(leads_to);
        (branch.next.len() == 2 && if_true? != if_false?).then_some(if_true?)
    }
}
