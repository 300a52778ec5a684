//! Program order: a draft with a node for every label and call, and then without the idle ones.

use super::node::{Node, Role};
use crate::code::ptx::dataflow::{Callee, Point, Reach, Traces};
use crate::code::ptx::isa::{Effect, Extent, Step};
use crate::model::{Access, Op};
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
            if program.routine(frame).body.is_target[statement] {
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
            Effect::Call { .. } => match self.traces.program.frames[frame]
                .callees
                .get(&point.statement)
            {
                Some(&Callee::Frame(callee)) if callee > frame => self.add_frame(callee),
                Some(&Callee::Frame(outer)) => {
                    self.jump(point, [Place::Start(outer)]);
                    let resume = self.flow(point);
                    self.returns.push((Place::End(outer), resume));
                }
                _ => {}
            },
        }
    }

    fn add_step(&mut self, point: Point, step: &Step) {
        let (op, role) = match step {
            Step::Other(op) => (op.clone(), Role::Ordinary),
            Step::Await(completion) => (Op::Flow, Role::Await(*completion)),
            Step::Touch(touch) => {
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
                (
                    Op::Access(access),
                    touch.completion.map_or(Role::Ordinary, Role::Issue),
                )
            }
        };
        let node = self.append(op, point, role);
        if let Step::Touch(touch) = step {
            self.nodes[node].touch = Some(*touch);
        }
    }
}

/// Enough for any nest of branches that compilers make. Stopping early only leaves idle nodes.
const MOST_PASSES: usize = 16;

/// Drops each flow node that has one way on, each warp collective that directly precedes another,
/// and all that the entry does not reach. No edge is added.
pub fn without_trivial_flow(mut nodes: Vec<Node>) -> Vec<Node> {
    let mut stand_in: Vec<usize> = (0..nodes.len()).collect();
    for pass in 0..=MOST_PASSES {
        let mut changed = false;
        for index in (0..nodes.len()).rev() {
            if stand_in[index] != index {
                continue;
            }
            let mut next = std::mem::take(&mut nodes[index].next);
            next.iter_mut()
                .for_each(|next| *next = resolve(&mut stand_in, *next));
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
                stand_in[index] = only;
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

fn resolve(stand_in: &mut [usize], mut node: usize) -> usize {
    while stand_in[node] != node {
        stand_in[node] = stand_in[stand_in[node]];
        node = stand_in[node];
    }
    node
}

fn reachable(mut nodes: Vec<Node>) -> Vec<Node> {
    let mut is_reached = vec![false; nodes.len()];
    let mut pending = vec![0];
    while let Some(index) = pending.pop() {
        if !std::mem::replace(&mut is_reached[index], true) {
            pending.extend(&nodes[index].next);
        }
    }
    let mut renumbered = Vec::with_capacity(nodes.len());
    is_reached.iter().fold(0, |count, &kept| {
        renumbered.push(count);
        count + usize::from(kept)
    });
    let mut is_reached = is_reached.into_iter();
    nodes.retain(|_| is_reached.next() == Some(true));
    for next in nodes.iter_mut().flat_map(|node| &mut node.next) {
        *next = renumbered[*next];
    }
    nodes
}
