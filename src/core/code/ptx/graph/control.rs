//! Program order: a draft with a node for every label and call, and then without the idle ones.

use super::node::{Node, Role};
use crate::code::ptx::dataflow::{Point, Reach, Traces};
use crate::code::ptx::isa::{Effect, Extent, Step, Touch};
use crate::model::{Access, Op, Site, SiteId};
use crate::reachability::{reachable_sparse, resolve};
use std::collections::HashMap;

struct Draft<'a> {
    traces: &'a Traces<'a>,
    used: Vec<bool>,
    nodes: Vec<Node>,
    /// Edges to frames and labels, which may have no node yet.
    jumps: Vec<(usize, Place)>,
    /// Edges back from recursive calls.
    returns: Vec<(Place, usize)>,
    places: HashMap<Place, usize>,
    /// The nodes from which control falls into the next statement.
    open: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Start(usize),
    Label(Point),
    End(usize),
}

pub fn draft(traces: &Traces) -> Vec<Node> {
    let mut draft = Draft {
        traces,
        used: traces.def_use.used(traces.program),
        nodes: Vec::new(),
        jumps: Vec::new(),
        returns: Vec::new(),
        places: HashMap::new(),
        open: Vec::new(),
    };
    draft.add_frame(0);
    let end = draft.nodes.len() - 1;
    draft.nodes[end].op = Op::Exit;
    for (place, to) in draft.returns {
        draft.nodes[draft.places[&place]].next.push(to);
    }
    for (from, place) in draft.jumps {
        draft.nodes[from].next.extend(draft.places.get(&place));
    }
    draft.nodes
}

impl Draft<'_> {
    fn append(&mut self, op: Op, point: Point, role: Role) -> usize {
        let index = self.nodes.len();
        for from in std::mem::replace(&mut self.open, vec![index]) {
            self.nodes[from].next.push(index);
        }
        self.nodes.push(Node {
            op,
            next: Vec::new(),
            point,
            role,
            touch: None,
        });
        index
    }

    fn flow(&mut self, point: Point) -> usize {
        self.append(Op::Flow, point, Role::Ordinary)
    }

    fn mark(&mut self, place: Place, point: Point) {
        let node = self.flow(point);
        self.places.insert(place, node);
    }

    fn jump(&mut self, point: Point, places: impl IntoIterator<Item = Place>) {
        let from = self.flow(point);
        self.jumps
            .extend(places.into_iter().map(|place| (from, place)));
        self.open.clear();
    }

    /// A callee's sites stand where it is called, so that sites are numbered in reading order.
    fn add_frame(&mut self, frame: usize) {
        let program = self.traces.program;
        let at = |statement| Point { frame, statement };
        self.mark(Place::Start(frame), at(0));
        let reach = &program.frames[frame].reach;
        for (statement, &reach) in reach.iter().enumerate().filter(|(_, reach)| reach.runs()) {
            if program.body(frame).is_target[statement] {
                self.mark(Place::Label(at(statement)), at(statement));
            } else if !matches!(program.effect(at(statement)), Effect::Steps(steps) if steps.is_empty())
            {
                let bypass = (reach == Reach::Guarded).then(|| self.flow(at(statement)));
                self.add_instruction(at(statement));
                self.open.extend(bypass);
            }
        }
        self.mark(Place::End(frame), at(reach.len()));
    }

    fn add_instruction(&mut self, point: Point) {
        let frame = point.frame;
        match self.traces.program.effect(point) {
            Effect::Steps(steps) => steps.iter().for_each(|step| self.add_step(point, step)),
            Effect::Branch(targets) => {
                let label = |&statement| Place::Label(Point { frame, statement });
                self.jump(point, targets.iter().map(label));
            }
            Effect::Return if frame > 0 => self.jump(point, [Place::End(frame)]),
            Effect::Return | Effect::Exit => {
                self.append(Op::Exit, point, Role::Ordinary);
                self.open.clear();
            }
            Effect::Trap => self.jump(point, []),
            Effect::Call { .. } => match self.traces.program.called_frame(point) {
                Some(callee) if callee > frame => self.add_frame(callee),
                Some(outer) => {
                    self.jump(point, [Place::Start(outer)]);
                    let resume = self.flow(point);
                    self.returns.push((Place::End(outer), resume));
                }
                _ => {}
            },
        }
    }

    fn add_step(&mut self, point: Point, step: &Step) {
        match step {
            Step::Other(op) => _ = self.append(op.clone(), point, Role::Ordinary),
            Step::Await(completion) => _ = self.append(Op::Flow, point, Role::Await(*completion)),
            Step::Touch(touch) => self.add_access(point, touch),
        }
    }

    fn add_access(&mut self, point: Point, touch: &Touch) {
        let Some(space) = self.traces.space(point, touch) else {
            return;
        };
        let instruction = self.traces.program.instruction(point);
        let is_used = |&symbol| self.used[self.traces.def_use.node(point.frame, symbol)];
        let value_used = match instruction.and_then(|own| own.destination()) {
            Some(result) if touch.extent != Extent::Unaddressed => {
                result.symbols.iter().any(is_used)
            }
            _ => true,
        };
        let access = Access {
            width: touch.extent.width(),
            value_used: touch.kind.reads() && value_used,
            asynchronous: touch.completion.is_some(),
            ..Access::new(touch.kind, space, touch.strength)
        };
        let role = touch.completion.map_or(Role::Ordinary, Role::Issue);
        let node = self.append(Op::Access(access), point, role);
        self.nodes[node].touch = Some(*touch);
    }
}

/// Enough for any nest of branches that compilers make. Stopping early only leaves idle nodes.
const MOST_PASSES: usize = 16;

/// Drops each flow node that has one way on, each warp collective that directly precedes another,
/// and all that the entry does not reach. No edge is added.
pub fn without_trivial_flow(mut nodes: Vec<Node>) -> Vec<Node> {
    let mut replaced_by: Vec<usize> = (0..nodes.len()).collect();
    for pass in 0..=MOST_PASSES {
        let mut changed = false;
        for index in (0..nodes.len()).rev() {
            if replaced_by[index] != index {
                continue;
            }
            let mut next = std::mem::take(&mut nodes[index].next);
            next.iter_mut()
                .for_each(|next| *next = resolve(&mut replaced_by, *next));
            next.sort_unstable();
            next.dedup();
            let is_idle = nodes[index].op == Op::Flow && nodes[index].role == Role::Ordinary;
            next.retain(|&next| !is_idle || next != index);
            if let [only] = next[..]
                && index > 0
                && only != index
                && pass < MOST_PASSES
                && (is_idle
                    || (nodes[index].op == Op::WARP_BARRIER && nodes[only].op == Op::WARP_BARRIER))
            {
                replaced_by[index] = only;
                changed = true;
            }
            nodes[index].next = next;
        }
        if !changed {
            break;
        }
    }
    reachable(nodes)
}

fn reachable(nodes: Vec<Node>) -> Vec<Node> {
    let reached = reachable_sparse(&[0], |it| &nodes[it].next);
    let (mut kept, mut renumbered) = (Vec::new(), Vec::new());
    for (index, node) in nodes.into_iter().enumerate() {
        renumbered.push(kept.len());
        kept.extend(reached.contains(&index).then_some(node));
    }
    for next in kept.iter_mut().flat_map(|node| &mut node.next) {
        *next = renumbered[*next];
    }
    kept
}

/// For each site: the next one, if there is no branch or join between them.
pub fn straight_on(sites: &[Site]) -> Vec<Option<SiteId>> {
    let mut ways_in = vec![0; sites.len()];
    let ways = sites.iter().flat_map(|site| &site.next);
    for to in ways.chain([&SiteId::ENTRY]) {
        ways_in[to.index()] += 1;
    }
    let next = |site: &Site| match site.next[..] {
        [next] if ways_in[next.index()] == 1 => Some(next),
        _ => None,
    };
    sites.iter().map(next).collect()
}
