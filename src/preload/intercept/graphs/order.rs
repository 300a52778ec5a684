//! Which of a graph's nodes can run at once, and how each can be recorded without holding up another.

use crate::journal::Pairs;
use crate::journal::clock::{Clock, Moment};
use crate::state::clocks::{Role, StreamClocks, Work};
use petgraph::Direction::{Incoming, Outgoing};
use petgraph::algo::toposort;
use petgraph::graphmap::DiGraphMap;
use rustc_hash::FxHashMap;
use scope_advice_core::model::Scope;

/// Into which the arena is split, for nodes that can run at once.
pub const MOST_PARTS: usize = 16;
/// Past these, the pieces that can run beside each other are not told apart.
const MOST_PAIRS: usize = 1 << 14;
const MOST_PAIRED: usize = 1 << 12;

/// Between a graph's nodes. An edge is `true` if its end may start before its start has ended.
type Edges = DiGraphMap<usize, bool>;

#[derive(Clone, Copy)]
pub struct Spin {
    pub triggers_dependents: bool,
    /// It may wait for another kernel, and leaves that little room.
    pub crowds_the_gpu: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Vertex {
    pub work: Work,
    pub spin: Option<Spin>,
    pub is_recorded: bool,
    /// Its place among the graph's pieces.
    pub piece: Option<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Placement {
    /// The scope that it needs to talk to the nodes that can run beside it.
    pub overlap: Option<Scope>,
    /// Of the arena. `None` if it cannot be recorded.
    pub part: Option<usize>,
    /// Our kernels go before and after the whole graph, as they could hold up a node that spins.
    pub stands_apart: bool,
}

pub struct Order {
    pub placements: Vec<Placement>,
    pub pairs: Pairs,
}

#[derive(Default)]
struct Played {
    overlap: Option<Scope>,
    /// What is over when it starts.
    start: Clock,
    end: Moment,
}

/// `nodes` are in an order in which they can run.
///
/// Each node is played as a stream that waits for its neighbours: forwards, which finds what overlaps it
/// among the earlier nodes, and then backwards.
fn play(edges: &Edges, nodes: &[(usize, Work)]) -> FxHashMap<usize, Played> {
    let mut played = FxHashMap::<usize, Played>::default();
    for direction in [Incoming, Outgoing] {
        let mut clocks = StreamClocks::default();
        // What is over when a node starts, and when it ends.
        let mut over: FxHashMap<usize, [Clock; 2]> = FxHashMap::default();
        let mut play_one = |&(node, work): &(usize, Work)| {
            let stream = clocks.add_stream(0, 0, Role::NonBlocking);
            let mut early = Vec::new();
            for other in edges.neighbors_directed(node, direction) {
                let [start, end] = &over[&other];
                match direction {
                    Incoming if edges[(other, node)] => clocks.wait_for(stream, start),
                    Outgoing if edges[(node, other)] => early.push(end),
                    _ => clocks.wait_for(stream, end),
                }
            }
            let own = played.entry(node).or_default();
            own.overlap = own.overlap.max(clocks.overlap(stream, work));
            // They can overlap this node, but not those that end before it starts.
            early.iter().for_each(|end| clocks.wait_for(stream, end));
            let start = clocks.mark(stream);
            clocks.issue(stream, work, &[]);
            if direction == Incoming {
                (own.start, own.end) = (start.clone(), clocks.last_work(stream));
            }
            over.insert(node, [start, clocks.mark(stream)]);
        };
        match direction {
            Incoming => nodes.iter().for_each(&mut play_one),
            Outgoing => nodes.iter().rev().for_each(&mut play_one),
        }
    }
    played
}

impl Order {
    /// `shares_queues` says that work in other streams may queue behind the graph's.
    pub fn of(vertices: &[Vertex], list: &[(usize, usize, bool)], shares_queues: bool) -> Order {
        let edges = |is_early: &dyn Fn(usize) -> bool| {
            let edge = |&(from, to, early)| (from, to, early && is_early(from));
            let mut edges = Edges::from_edges(list.iter().map(edge));
            (0..vertices.len()).for_each(|node| _ = edges.add_node(node));
            edges
        };
        let all = edges(&|_| true);
        // The driver refuses to instantiate a graph with a cycle.
        let nodes = toposort(&all, None).unwrap_or_default();
        let with = |work: &dyn Fn(&Vertex) -> Work| {
            Vec::from_iter(nodes.iter().map(|&it| (it, work(&vertices[it]))))
        };
        let played = play(&all, &with(&|it| it.work));

        // Played again with the nodes that spin as copies, sys scope tells what can run beside those.
        let as_hazard = |it: &Vertex| match it.spin {
            Some(_) => Work::COPY,
            None if it.work == Work::WAIT => Work::WAIT,
            None => Work::KERNEL,
        };
        let can_await_dependent =
            |node: usize| vertices[node].spin.is_some_and(|it| it.triggers_dependents);
        let hazards = play(&edges(&can_await_dependent), &with(&as_hazard));
        let crowds = |node: usize| {
            let spin = vertices[node].spin;
            hazards[&node].overlap.is_some() && spin.is_some_and(|it| it.crowds_the_gpu)
        };
        let crowding = nodes.iter().filter(|&&it| crowds(it)).count();
        let mut is_followed = vec![false; vertices.len()];
        for &node in nodes.iter().rev() {
            is_followed[node] = (all.neighbors(node))
                .any(|next| is_followed[next] || vertices[next].work != Work::WAIT);
        }

        let mut placements = vec![Placement::default(); vertices.len()];
        // When each part is free again. `None` if it never is.
        let mut parts: Vec<Option<Moment>> = Vec::new();
        for &node in nodes.iter().filter(|&&it| vertices[it].is_recorded) {
            let (own, spins) = (&hazards[&node], vertices[node].spin.is_some());
            let is_beside_spin = own.overlap == Some(Scope::Sys);
            let stands_apart = is_beside_spin
                || (spins && (own.overlap.is_some() || (shares_queues && !is_followed[node])));
            let is_free =
                |part: &Option<Moment>| !stands_apart && part.is_some_and(|it| own.start.knows(it));
            let part = parts.iter().position(is_free).unwrap_or(parts.len());
            let fits = !is_beside_spin || crowding == usize::from(crowds(node));
            let part = (fits && part < MOST_PARTS).then_some(part);
            if let Some(part) = part {
                parts.resize(parts.len().max(part + 1), None);
                parts[part] = (!stands_apart).then_some(own.end);
            }
            placements[node] = Placement {
                overlap: played[&node].overlap,
                part,
                stands_apart,
            };
        }
        let paired = nodes
            .iter()
            .filter_map(|node| Some((vertices[*node].piece?, &played[node])));
        Order {
            placements,
            pairs: pairs(&Vec::from_iter(paired.filter(|it| it.1.overlap.is_some()))),
        }
    }
}

fn pairs(pieces: &[(usize, &Played)]) -> Pairs {
    if pieces.len() > MOST_PAIRED {
        return None;
    }
    let all = pieces
        .iter()
        .enumerate()
        .flat_map(|(index, &(piece, own))| {
            let earlier = pieces[..index].iter();
            let beside = earlier.filter(|it| !own.start.knows(it.1.end));
            beside.map(move |&(other, _)| [other, piece])
        });
    let pairs = Vec::from_iter(all.take(MOST_PAIRS + 1));
    (pairs.len() <= MOST_PAIRS).then(|| pairs.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::clocks::tests::{assert_linear, dice};

    /// The nodes are numbered in an order in which they can run.
    fn scopes(work: &[Work], list: &[(usize, usize, bool)]) -> Vec<Option<Scope>> {
        let found = play(
            &Edges::from_edges(list),
            &Vec::from_iter(work.iter().copied().enumerate()),
        );
        Vec::from_iter((0..work.len()).map(|node| found[&node].overlap))
    }

    const GPU: Option<Scope> = Some(Scope::Gpu);

    #[test]
    fn branches_are_not_ordered_with_each_other() {
        let diamond = [(0, 1, false), (0, 2, false), (1, 3, false), (2, 3, false)];
        let work = [Work::KERNEL, Work::KERNEL, Work::COPY, Work::KERNEL];
        assert_eq!(scopes(&work, &diamond), [None, Some(Scope::Sys), GPU, None]);
    }

    #[test]
    fn a_programmatic_edge_orders_all_but_its_own_start() {
        let chain = [(0, 1, false), (1, 2, true), (2, 3, false)];
        assert_eq!(scopes(&[Work::KERNEL; 4], &chain), [None, GPU, GPU, GPU]);
    }

    #[test]
    fn random_graphs_have_exactly_the_overlaps_that_their_paths_give() {
        const NODES: usize = 24;
        for seed in 0..300 {
            let mut roll = dice(seed);
            let kinds = [Work::KERNEL, Work::KERNEL, Work::WAIT, Work::COPY];
            let work: [Work; NODES] = std::array::from_fn(|_| kinds[roll(kinds.len())]);
            // For each node, a bit for each that is over when it starts.
            let (mut list, mut over) = (Vec::new(), [0u32; NODES]);
            for to in 0..NODES {
                for from in to.saturating_sub(4)..to {
                    let (is_edge, is_early) = (roll(4) > 0, roll(8) == 0);
                    if is_edge {
                        list.push((from, to, is_early));
                        over[to] |= over[from] | u32::from(!is_early) << from;
                    }
                }
            }
            let scope = |a: usize| {
                let beside =
                    (0..NODES).filter(|&b| a != b && (over[a] >> b | over[b] >> a) & 1 == 0);
                beside.filter_map(|b| work[b].scope()).max()
            };
            assert_eq!(
                scopes(&work, &list),
                Vec::from_iter((0..NODES).map(scope)),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn a_node_costs_the_same_in_a_large_graph() {
        type Shape = fn(usize, usize) -> Vec<usize>;
        let shapes: [(&str, Shape); 4] = [
            ("a chain", |node, _| vec![node - 1]),
            ("a fan", |_, _| vec![0]),
            ("a ladder", |node, _| {
                vec![node.saturating_sub(2), node.saturating_sub(3)]
            }),
            ("fans in turn", |node, wave| match node % wave {
                0 => Vec::from_iter(node + 1 - wave..node),
                place => vec![node - place],
            }),
        ];
        for (name, before) in shapes {
            assert_linear(name, |size| {
                let into = |to| {
                    before(to, size / 4)
                        .into_iter()
                        .map(move |from| (from, to, false))
                };
                let found = scopes(
                    &vec![Work::KERNEL; size],
                    &Vec::from_iter((1..size).flat_map(into)),
                );
                assert_eq!(found.contains(&GPU), name != "a chain");
            });
        }
    }

    const SPINS: Option<Spin> = Some(Spin {
        triggers_dependents: false,
        crowds_the_gpu: false,
    });

    fn recorded(
        spins: &[Option<Spin>],
        list: &[(usize, usize, bool)],
        shares_queues: bool,
    ) -> Order {
        let vertex = |&spin: &Option<Spin>| Vertex {
            work: Work::KERNEL,
            spin,
            is_recorded: true,
            piece: None,
        };
        let numbered = spins.iter().map(vertex).enumerate();
        let vertices = Vec::from_iter(numbered.map(|(place, it)| Vertex {
            piece: Some(place),
            ..it
        }));
        Order::of(&vertices, list, shares_queues)
    }

    fn parts(order: &Order) -> Vec<Option<(usize, bool)>> {
        Vec::from_iter(
            order
                .placements
                .iter()
                .map(|it| it.part.map(|part| (part, it.stands_apart))),
        )
    }

    const DIAMOND: [(usize, usize, bool); 4] =
        [(0, 1, false), (0, 2, false), (1, 3, false), (2, 3, false)];

    #[test]
    fn branches_get_parts_of_their_own_and_are_paired() {
        let order = recorded(&[None; 4], &DIAMOND, false);
        let used = Vec::from_iter(parts(&order).into_iter().flatten());
        assert!(
            used[1] != used[2] && used[0] == used[3] && used.iter().all(|it| it.0 < 2 && !it.1)
        );
        let mut pairs = order.pairs.unwrap().concat();
        pairs.sort();
        assert_eq!(pairs, [1, 2]);
    }

    #[test]
    fn nothing_is_put_between_the_nodes_where_one_may_wait_for_another() {
        let apart = |order| Vec::from_iter(parts(&order).into_iter().map(|it| it.map(|it| it.1)));
        let (no, yes) = (Some(false), Some(true));
        assert_eq!(
            apart(recorded(&[SPINS, SPINS, None, SPINS], &DIAMOND, false)),
            [no, yes, yes, no]
        );
        assert_eq!(
            apart(recorded(&[SPINS, None, None, SPINS], &DIAMOND, true)),
            [no, no, no, yes]
        );
        let large = SPINS.map(|it| Spin {
            crowds_the_gpu: true,
            ..it
        });
        assert_eq!(
            apart(recorded(&[large, large, None, None], &DIAMOND, false)),
            [no, yes, None, no]
        );
        let triggers = SPINS.map(|it| Spin {
            triggers_dependents: true,
            ..it
        });
        assert_eq!(
            apart(recorded(&[SPINS, None], &[(0, 1, true)], false)),
            [no, no]
        );
        assert_eq!(
            apart(recorded(&[triggers, None], &[(0, 1, true)], false)),
            [yes, yes]
        );
    }

    #[test]
    fn a_wide_graph_is_recorded_as_far_as_the_parts_go() {
        let order = recorded(&[None; 600], &[], false);
        assert_eq!(parts(&order).into_iter().flatten().count(), MOST_PARTS);
        assert!(order.pairs.is_none());
    }
}
