//! What each value is made from: through registers and calls, through a shared or local variable
//! that it is stored in, and through the branches that choose between its writes. Values are not
//! followed through global memory.

use super::blocks::Blocks;
use crate::code::ptx::dataflow::{Base, Point, Traces, def_use};
use crate::code::ptx::isa::{Step, Touch};
use crate::code::ptx::syntax::StateSpace;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use std::collections::HashMap;

/// A value, whose number is its [`def_use::Node`], or else a definition, a basic block or a variable.
pub type Vertex = usize;

pub struct Dependences {
    /// For each vertex, its strongly connected component. Users have lower numbers than their sources.
    component: Vec<usize>,
    /// Between components, from a user to a source, sorted.
    edges: Vec<(usize, usize)>,
    /// For each access: the vertices that get what it reads.
    receivers: HashMap<Point, Vec<Vertex>>,
    /// For each access: the vertex of its basic block.
    blocks: HashMap<Point, Vertex>,
}

/// Up to 64 marks on each vertex.
pub struct Marks<'a> {
    component: &'a [usize],
    bits: Vec<u64>,
}

impl Marks<'_> {
    pub fn on(&self, vertices: impl IntoIterator<Item = Vertex>) -> u64 {
        let each = vertices.into_iter().map(|it| self.bits[self.component[it]]);
        each.fold(0, |all, one| all | one)
    }
}

impl Dependences {
    pub fn new(traces: &Traces, blocks: &[Blocks]) -> Dependences {
        let (def_use, program) = (&traces.def_use, traces.program);
        let blocks_of = |frame: usize| &blocks[program.frames[frame].routine];
        let mut count = def_use.writers.len() + def_use.definitions.len();
        let first_block = Vec::from_iter((0..program.frames.len()).map(|frame| {
            count += blocks_of(frame).count();
            count - blocks_of(frame).count()
        }));
        let block = |at: Point| first_block[at.frame] + blocks_of(at.frame).of(at.statement);
        let mut numbers = HashMap::new();
        let mut vertex_of = |variable: Variable| {
            let next = count + numbers.len();
            *numbers.entry(variable).or_insert(next)
        };

        let mut edges = Vec::new();
        for (frame, &first) in first_block.iter().enumerate() {
            for own in 0..blocks_of(frame).count() {
                let branches = blocks_of(frame).branches_to(own);
                let branches = branches.map(|statement| Point { frame, statement });
                for decider in branches.chain(program.frames[frame].caller) {
                    let sources = conditions(traces, decider).into_iter();
                    edges.extend(sources.chain([block(decider)]).map(|it| (first + own, it)));
                }
            }
        }
        let mut receivers: HashMap<Point, Vec<Vertex>> = HashMap::new();
        for (vertex, definition) in (def_use.writers.len()..).zip(&def_use.definitions) {
            edges.extend(definition.targets.iter().map(|&target| (target, vertex)));
            edges.extend(definition.sources.iter().map(|&source| (vertex, source)));
            if (definition.targets.iter()).any(|&target| def_use.writers[target].len() > 1) {
                edges.push((vertex, block(definition.point)));
            }
            if !program.steps(definition.point).is_empty() {
                receivers.entry(definition.point).or_default().push(vertex);
                let read = variables(traces, definition.point, true);
                edges.extend(read.into_iter().map(|own| (vertex, vertex_of(own))));
            }
        }
        let mut blocks = HashMap::new();
        for (point, instruction) in program.live() {
            blocks.extend(touches(traces, point).map(|_| (point, block(point))));
            for variable in variables(traces, point, false) {
                let variable = vertex_of(variable);
                let sources = def_use.nodes(point.frame, &Vec::from_iter(instruction.sources()));
                let sources = sources.into_iter().chain([block(point)]);
                edges.extend(sources.map(|source| (variable, source)));
                if instruction.name() == "cp" {
                    receivers.entry(point).or_default().push(variable);
                }
            }
        }
        Dependences::condense(count + numbers.len(), edges, receivers, blocks)
    }

    fn condense(
        count: usize,
        mut edges: Vec<(Vertex, Vertex)>,
        receivers: HashMap<Point, Vec<Vertex>>,
        blocks: HashMap<Point, Vertex>,
    ) -> Dependences {
        let mut graph = DiGraph::<(), ()>::with_capacity(count, edges.len());
        (0..count).for_each(|_| _ = graph.add_node(()));
        let index = |&(user, source)| (NodeIndex::new(user), NodeIndex::new(source));
        graph.extend_with_edges(edges.iter().map(index));
        let mut component = vec![0; count];
        for (number, members) in kosaraju_scc(&graph).iter().rev().enumerate() {
            members
                .iter()
                .for_each(|own| component[own.index()] = number);
        }
        for (user, source) in &mut edges {
            (*user, *source) = (component[*user], component[*source]);
        }
        edges.sort_unstable();
        edges.dedup();
        Dependences {
            component,
            edges,
            receivers,
            blocks,
        }
    }

    /// The steps that one spreading of marks takes.
    pub fn size(&self) -> usize {
        self.edges.len() + self.component.len()
    }

    pub fn receivers(&self, access: Point) -> impl Iterator<Item = Vertex> {
        self.receivers.get(&access).into_iter().flatten().copied()
    }

    /// The vertices of these reads.
    pub fn results(&self, reads: &[Point]) -> Vec<Vertex> {
        reads.iter().flat_map(|&it| self.receivers(it)).collect()
    }

    /// What decides whether an access runs.
    pub fn deciders(&self, traces: &Traces, access: Point) -> impl Iterator<Item = Vertex> {
        (conditions(traces, access).into_iter()).chain(self.blocks.get(&access).copied())
    }

    /// Marks all that the seeds are made from.
    pub fn to_sources(&self, seeds: impl IntoIterator<Item = (Vertex, u64)>) -> Marks<'_> {
        self.spread(seeds, self.edges.iter().copied())
    }

    /// Marks all that is made from the seeds.
    pub fn to_users(&self, seeds: impl IntoIterator<Item = (Vertex, u64)>) -> Marks<'_> {
        let edges = self.edges.iter().rev();
        self.spread(seeds, edges.map(|&(user, source)| (source, user)))
    }

    fn spread(
        &self,
        seeds: impl IntoIterator<Item = (Vertex, u64)>,
        edges: impl Iterator<Item = (usize, usize)>,
    ) -> Marks<'_> {
        let component = &self.component;
        let mut bits = vec![0; component.len()];
        (seeds.into_iter()).for_each(|(vertex, marks)| bits[component[vertex]] |= marks);
        edges.for_each(|(from, to)| bits[to] |= bits[from]);
        Marks { component, bits }
    }
}

/// The values that decide which way a branch goes, or whether an instruction runs.
pub fn conditions(traces: &Traces, point: Point) -> Vec<def_use::Node> {
    let Some(instruction) = traces.program.instruction(point) else {
        return Vec::new();
    };
    let guard = instruction.guard.iter().map(|guard| &guard.predicate);
    let index = instruction
        .operands
        .first()
        .filter(|_| instruction.name() == "brx");
    (guard.chain(index))
        .flat_map(|operand| traces.def_use.nodes(point.frame, &operand.symbols))
        .collect()
}

pub fn touches<'a>(traces: &'a Traces, point: Point) -> impl Iterator<Item = &'a Touch> {
    (traces.program.steps(point).iter()).filter_map(|step| match step {
        Step::Touch(touch) => Some(touch),
        _ => None,
    })
}

/// What values can be stored in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Variable {
    Traced(Base),
    /// Stands for the writes whose address is not traced, as `-G` code has many. Every read sees it.
    Unknown,
    /// Stands for all writes. A read whose address is not traced sees it.
    All,
}

/// The shared and local variables that an instruction reads, or else those that it writes.
fn variables(traces: &Traces, point: Point, reads: bool) -> Vec<Variable> {
    let is_own = |base: &Base| match base {
        Base::Variable(..) => true,
        Base::ModuleVariable(index) => {
            traces.module.variables[*index].declaration.space == StateSpace::Shared
        }
        _ => false,
    };
    let is_chosen = |touch: &&Touch| match reads {
        true => touch.kind.reads(),
        false => touch.kind.writes(),
    };
    let mut found = Vec::new();
    for touch in touches(traces, point).filter(is_chosen) {
        let bases = traces.operand(point, touch.address).bases();
        let own = Vec::from_iter(bases.iter().copied().filter(is_own).map(Variable::Traced));
        let is_untraced = match touch.space {
            None => bases.contains(&Base::Untraced),
            Some(StateSpace::Shared | StateSpace::ClusterShared | StateSpace::Local) => {
                own.is_empty()
            }
            Some(_) => false,
        };
        if is_untraced {
            found.extend([Variable::Unknown, Variable::All]);
        } else if !own.is_empty() {
            found.push(match reads {
                true => Variable::Unknown,
                false => Variable::All,
            });
        }
        found.extend(own);
    }
    found
}
