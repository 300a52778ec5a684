//! What each value is made from: through registers and calls, through a shared or local variable
//! that it is stored in, and through the branches that choose between its writes. Values are not
//! followed through global memory.

use super::blocks::Blocks;
use crate::code::ptx::dataflow::{Base, Point, Traces, def_use};
use crate::code::ptx::isa::Touch;
use crate::code::ptx::syntax::StateSpace;
use crate::code::ptx::{Error, limits};
use crate::model::SiteId;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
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
            if !program.effect(definition.point).steps().is_empty() {
                receivers.entry(definition.point).or_default().push(vertex);
                let read = variables(traces, definition.point, true);
                edges.extend(read.into_iter().map(|own| (vertex, vertex_of(own))));
            }
        }
        let mut blocks = HashMap::new();
        for (point, instruction) in program.live() {
            let touches = program.effect(point).touches();
            blocks.extend(touches.map(|_| (point, block(point))));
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
        let component = condense(count + numbers.len(), &mut edges);
        Dependences {
            component,
            edges,
            receivers,
            blocks,
        }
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
    pub fn to_sources(&self, seeds: Vec<(Vertex, u64)>) -> Marks<'_> {
        self.spread(seeds, self.edges.iter().copied())
    }

    /// Marks all that is made from the seeds.
    pub fn to_users(&self, seeds: Vec<(Vertex, u64)>) -> Marks<'_> {
        let edges = self.edges.iter().rev();
        self.spread(seeds, edges.map(|&(user, source)| (source, user)))
    }

    fn spread(
        &self,
        seeds: Vec<(Vertex, u64)>,
        edges: impl Iterator<Item = (usize, usize)>,
    ) -> Marks<'_> {
        let component = &self.component;
        let mut bits = vec![0; component.len()];
        (seeds.into_iter()).for_each(|(vertex, marks)| bits[component[vertex]] |= marks);
        edges.for_each(|(from, to)| bits[to] |= bits[from]);
        Marks { component, bits }
    }

    /// Calls `found` for each target with each start that `spread` leads to it from, in the order of `starts`.
    pub fn relate(
        &self,
        starts: &[(SiteId, Vec<Vertex>)],
        spread: fn(&Self, Vec<(Vertex, u64)>) -> Marks<'_>,
        targets: &[(usize, Vec<Vertex>)],
        mut found: impl FnMut(usize, SiteId),
    ) -> Result<(), Error> {
        let batches = starts.chunks(u64::BITS as usize);
        let mut steps = batches.len() * (self.edges.len() + self.component.len());
        limits::DEPENDENCES.check(steps)?;
        for batch in batches {
            let seeds = batch.iter().enumerate();
            let seeds = seeds.flat_map(|(bit, (_, all))| all.iter().map(move |&it| (it, 1 << bit)));
            let marks = spread(self, seeds.collect());
            for (target, vertices) in targets {
                if let bits @ 1.. = marks.on(vertices.iter().copied()) {
                    let own = (0..batch.len()).filter(|bit| bits >> bit & 1 == 1);
                    own.for_each(|bit| found(*target, batch[bit].0));
                    steps += bits.count_ones() as usize;
                }
            }
            limits::DEPENDENCES.check(steps)?;
        }
        Ok(())
    }
}

/// Gives each vertex its component, and leaves the edges between components.
fn condense(count: usize, edges: &mut Vec<(Vertex, Vertex)>) -> Vec<usize> {
    let mut graph = DiGraph::<(), ()>::with_capacity(count, edges.len());
    (0..count).for_each(|_| _ = graph.add_node(()));
    graph.extend_with_edges(edges.iter().map(|&(from, to)| (from as u32, to as u32)));
    let mut component = vec![0; count];
    for (number, members) in kosaraju_scc(&graph).iter().rev().enumerate() {
        members.iter().for_each(|it| component[it.index()] = number);
    }
    for (user, source) in edges.iter_mut() {
        (*user, *source) = (component[*user], component[*source]);
    }
    edges.sort_unstable();
    edges.dedup();
    component
}

/// The values that decide which way a branch goes, or whether an instruction runs.
pub fn conditions(traces: &Traces, point: Point) -> Vec<def_use::Node> {
    let Some(instruction) = traces.program.instruction(point) else {
        return Vec::new();
    };
    let is_indexed = instruction.name() == "brx";
    let index = instruction.operands.first().filter(|_| is_indexed);
    (instruction.predicate().into_iter().chain(index))
        .flat_map(|operand| traces.def_use.nodes(point.frame, &operand.symbols))
        .collect()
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
        Base::ModuleVariable(index) => traces.module.variables[*index].space == StateSpace::Shared,
        _ => false,
    };
    let is_chosen = |touch: &&Touch| match reads {
        true => touch.kind.reads(),
        false => touch.kind.writes(),
    };
    let mut found = Vec::new();
    for touch in traces.program.effect(point).touches().filter(is_chosen) {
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
