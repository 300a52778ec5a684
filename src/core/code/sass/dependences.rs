//! Which branches depend on each read, and what each address is computed from.
//!
//! It may find a dependence that is not there. Past its limits the kernel is not read at all.

use super::stretches::Point;
use super::values::{Kind, Value, Values};
use super::{Error, MAX_DEPENDENCES};
use crate::model::{Access, Op, Site, SiteId, Space};
use petgraph::algo::kosaraju_scc;

/// The most word operations in one search.
const MAX_STEPS: usize = 1 << 31;

/// Fills in [`Access::steers`], [`Access::address_from`] and [`Access::surplus_words`].
pub fn fill(
    values: &Values,
    accesses: &[(SiteId, Point)],
    branches: &[(SiteId, Point)],
    sites: &mut [Site],
) -> Result<(), Error> {
    let cycles = Cycles::new(values);
    let (mut reads, mut flags, mut addresses) = (Vec::new(), Vec::new(), Vec::new());
    for &(id, point) in accesses {
        let (Op::Access(access), own) = (&mut sites[id.index()].op, &values.at[&point]) else {
            continue;
        };
        let is_strong = access.is_strong();
        if access.value_used && (is_strong || access.space != Space::Shared) {
            reads.push((id, own.result));
        }
        let has_one_address = matches!(values.graph[own.result], Kind::Load(_))
            && cycles.of(own.address).varies == Varies::Never;
        if access.value_used && (is_strong || has_one_address) {
            flags.push((id, own.result));
        }
        if matches!(access.space, Space::Global | Space::Generic) {
            let address = cycles.of(own.address);
            access.address_from.data = address.is_data;
            access.address_from.unseen_condition =
                cycles.of(own.control).is_unseen || cycles.of(own.condition).is_unseen;
            access.address_from.follows_block = address.varies == Varies::WithBlock;
            access.surplus_words = own.surplus_words;
            addresses.push((id, own.address));
        }
    }
    let conditions = branches
        .iter()
        .map(|(id, at)| (*id, values.at[at].condition));
    let mut edit = |id: SiteId, change: &dyn Fn(&mut Access)| {
        if let Op::Access(access) = &mut sites[id.index()].op {
            change(access);
        }
    };
    for (branch, read) in cycles.dependences(conditions.collect(), &reads)? {
        edit(read, &|access| access.steers.push(branch));
    }
    for (user, flag) in cycles.dependences(addresses, &flags)? {
        edit(user, &|access| access.address_from.flags.push(flag));
    }
    Ok(())
}

/// How a value can differ between threads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Varies {
    Never,
    WithThread,
    /// By sums and products of the block's index alone.
    WithBlock,
    Otherwise,
}

impl Varies {
    fn and(self, other: Varies) -> Varies {
        match (self.min(other), self.max(other)) {
            (Varies::WithThread, Varies::WithBlock) => Varies::Otherwise,
            (_, wider) => wider,
        }
    }
}

#[derive(Clone, Copy)]
struct Traits {
    varies: Varies,
    /// It may be computed from loaded data, other than a pointer for the whole grid.
    is_data: bool,
    /// It may be computed from something that no site reads.
    is_unseen: bool,
}

/// The values' strongly connected components. Sources have lower numbers than their users.
struct Cycles {
    number: Vec<usize>,
    /// From a user to a source, sorted.
    edges: Vec<(usize, usize)>,
    traits: Vec<Traits>,
}

impl Cycles {
    fn new(values: &Values) -> Cycles {
        let graph = &values.graph;
        let members = kosaraju_scc(graph);
        let mut number = vec![0; graph.node_count()];
        let (mut edges, mut traits) = (Vec::new(), Vec::<Traits>::new());
        for (own, members) in members.iter().enumerate() {
            members.iter().for_each(|value| number[value.index()] = own);
            let sources = members.iter().flat_map(|&value| graph.neighbors(value));
            let sources = sources.map(|source| number[source.index()]);
            let mut sources = Vec::from_iter(sources.filter(|&source| source != own));
            sources.sort_unstable();
            sources.dedup();
            let inherited = sources.iter().map(|&source| traits[source].varies);
            let inherited = inherited.fold(Varies::Never, Varies::and);
            let varies = |&value: &Value| match graph[value] {
                // Threads may take different branches, and go round a loop different numbers of times.
                Kind::Choice if graph.neighbors(value).nth(1).is_some() => Varies::Otherwise,
                Kind::Special | Kind::SharedWindow | Kind::Flag | Kind::Data => Varies::Otherwise,
                Kind::ThreadIndex => Varies::WithThread,
                Kind::BlockIndex => Varies::WithBlock,
                Kind::Load(_) | Kind::Constant(_) if inherited > Varies::Never => Varies::Otherwise,
                Kind::Other if inherited == Varies::WithBlock => Varies::Otherwise,
                _ => inherited,
            };
            let varies = members.iter().map(varies).max().unwrap_or(inherited);
            let loads_data = |&value: &Value| match graph[value] {
                Kind::Load(address) | Kind::Constant(address) => {
                    let address = traits.get(number[address.index()]);
                    address.is_none_or(|it| it.varies > Varies::Never)
                }
                ref kind => matches!(kind, Kind::Data | Kind::Number),
            };
            let is_data =
                members.iter().any(loads_data) || sources.iter().any(|&it| traits[it].is_data);
            let has_no_site =
                |&value: &Value| matches!(graph[value], Kind::Constant(_) | Kind::Data);
            let is_unseen =
                members.iter().any(has_no_site) || sources.iter().any(|&it| traits[it].is_unseen);
            traits.push(Traits {
                varies,
                is_data,
                is_unseen,
            });
            edges.extend(sources.into_iter().map(|source| (own, source)));
        }
        Cycles {
            number,
            edges,
            traits,
        }
    }

    fn of(&self, value: Value) -> Traits {
        self.traits[self.number[value.index()]]
    }

    /// Each pair of a user and a source that it may be computed from.
    fn dependences(
        &self,
        mut users: Vec<(SiteId, Value)>,
        sources: &[(SiteId, Value)],
    ) -> Result<Vec<(SiteId, SiteId)>, Error> {
        let mut is_reached = vec![false; self.traits.len()];
        for &(_, value) in sources {
            is_reached[self.number[value.index()]] = true;
        }
        let mut edges = self.edges.clone();
        edges.retain(|&(user, source)| {
            is_reached[user] |= is_reached[source];
            is_reached[source]
        });
        users.retain(|&(_, value)| is_reached[self.number[value.index()]]);
        let batches = users.chunks(u64::BITS as usize);
        if batches.len() * (edges.len() + is_reached.len()) > MAX_STEPS {
            return Err(Error::TooManyDependences);
        }
        let mut pairs = Vec::new();
        for batch in batches {
            // For each component, a bit for each user of the batch that depends on it.
            let mut bits = vec![0_u64; is_reached.len()];
            for (bit, &(_, value)) in batch.iter().enumerate() {
                bits[self.number[value.index()]] |= 1 << bit;
            }
            for &(user, source) in edges.iter().rev() {
                bits[source] |= bits[user];
            }
            for &(source, value) in sources {
                let mut left = bits[self.number[value.index()]];
                while left != 0 {
                    pairs.push((batch[left.trailing_zeros() as usize].0, source));
                    left &= left - 1;
                }
                if pairs.len() > MAX_DEPENDENCES {
                    return Err(Error::TooManyDependences);
                }
            }
        }
        Ok(pairs)
    }
}
