//! Makes the recording that the recorder would make of a program.
//!
//! The facts hold all that any execution touches, so every execution "shares no more than the
//! recorded ones".

use super::idioms;
use super::program::{self, Action, Home, Hopper, Knowledge, Program, Spot, Usage, Variable};
use crate::checker::{Seat, Update};
use scope_advice_core::code::{classes, ptx::instrument};
use scope_advice_core::model::*;
use scope_advice_core::recording::{KernelId, Partners, Party, Side};
use scope_advice_core::shadow::{StrongCode, StrongWords, merge_groups};
use std::collections::{BTreeMap, BTreeSet};

pub struct Lowered {
    pub recording: Recording,
    pub sites: BTreeMap<Spot, SiteRef>,
    /// The first site of each statement, where `sites` has the last.
    pub firsts: BTreeMap<Spot, SiteId>,
}

/// The waits on the `overtaken` variables are not told to the analysis, as they break its premise.
pub fn lower(program: &Program, reached: &BTreeSet<Spot>, overtaken: &[Variable]) -> Lowered {
    let has_streams = matches!(
        program.knowledge,
        Knowledge::Streams | Knowledge::FirstStream
    );
    let mut words = Vec::new();
    let mut launches = BTreeMap::<_, Vec<usize>>::new();
    for (id, thread) in program.threads.iter().enumerate() {
        let stream = has_streams.then_some(thread.seat.cluster);
        launches
            .entry((thread.seat.gpu, stream))
            .or_default()
            .push(id);
    }
    let mut lowered = Lowered {
        recording: Recording::default(),
        sites: BTreeMap::new(),
        firsts: BTreeMap::new(),
    };
    for (index, threads) in launches.values().enumerate() {
        let mut launch = Launch::new(program, threads);
        launch
            .graph
            .sites
            .iter_mut()
            .for_each(Site::read_qualifiers);
        idioms::fill(program, &launch.sites, overtaken, &mut launch.graph);
        let (facts, gaps, own_words) = launch.evidence(reached, index);
        words.push(own_words);
        let first = |(&spot, &last)| (spot, launch.halves.get(&spot).map_or(last, |it| it[0].0));
        lowered.firsts.extend(launch.sites.iter().map(first));
        let sites = launch.sites.iter();
        lowered.sites.extend(sites.map(|(&spot, &site)| {
            (
                spot,
                SiteRef {
                    kernel: index,
                    site,
                },
            )
        }));
        lowered.recording.kernels.push(Kernel {
            name: format!("kernel{index}"),
            module: None,
            build: index.to_string(),
            code: CodeKind::Ptx,
            arch: 90,
            ptx_version: Some(88),
            graph: std::mem::take(&mut launch.graph),
            launched_from: None,
            facts,
            gaps,
        });
    }
    if has_streams {
        overlap(&mut lowered.recording.kernels, &words);
    }
    if program.knowledge != Knowledge::Inspected {
        let device = |ordinal| Device {
            ordinal,
            name: "H100".to_owned(),
            arch: 90,
            multiprocessors: 132,
        };
        lowered.recording.runs.push(Run {
            devices: vec![device(0), device(1)],
            launches: launches.len() as u64,
            ..Run::default()
        });
    }
    lowered
}

/// Each launch could run beside all others.
fn overlap(kernels: &mut [Kernel], words: &[StrongWords]) {
    let parties = Vec::from_iter((0..kernels.len()).map(|it| Party::Kernel(KernelId(it))));
    let side = |index: usize| Side {
        party: &parties[index],
        words: &words[index],
        is_awaited: false,
    };
    let mut partners = Partners::default();
    for index in 0..kernels.len() {
        partners.note_overlap(KernelId(index), Scope::Gpu);
        partners.note_work(side(index));
        (0..index).for_each(|other| partners.note_pair([side(other), side(index)], true));
    }
    let found = partners.by_kernel(&Vec::from_iter(kernels.iter()));
    for (kernel, partners) in kernels.iter_mut().zip(found) {
        (kernel.facts.iter_mut()).for_each(|facts| facts.partners.clone_from(&partners));
    }
}

/// One kernel, whose entry branches to the code of each thread.
struct Launch<'a> {
    program: &'a Program,
    threads: &'a [usize],
    graph: SiteGraph,
    /// The last site of each statement.
    sites: BTreeMap<Spot, SiteId>,
    /// Those before it: the halves of a copy, where it starts and where it may be waited for. Each has its variable.
    halves: BTreeMap<Spot, Vec<(SiteId, Variable)>>,
}

impl<'a> Launch<'a> {
    fn new(program: &'a Program, threads: &'a [usize]) -> Launch<'a> {
        let mut launch = Launch {
            program,
            threads,
            graph: SiteGraph::default(),
            sites: BTreeMap::new(),
            halves: BTreeMap::new(),
        };
        launch.add_site(Op::Flow, None);
        for &thread in threads {
            launch.add_statements(thread);
        }
        for &thread in threads {
            launch.add_control_flow(thread);
        }
        launch.assign_classes();
        launch.graph.shared_variables = Some(Vec::from_iter(('a'..='z').map(String::from)));
        launch.add_forks();
        launch
    }

    /// A copy's sites at its waits have the classes of those at its start.
    fn assign_classes(&mut self) {
        let is_echo = |site: &Site| site.op.access().is_some_and(|it| it.awaited.is_some());
        let mut sites = self.graph.sites.clone();
        sites
            .iter_mut()
            .filter(|it| is_echo(it))
            .for_each(|it| it.op = Op::Flow);
        self.graph.class_count = classes::assign(&mut sites, CodeKind::Ptx, |_| ());
        let variables = BTreeMap::from_iter(self.halves.values().flatten().copied());
        for (id, site) in (0..).map(SiteId).zip(&mut self.graph.sites) {
            let kind = site.op.access().map(|it| it.kind);
            let is_start = |it: &&SiteId| {
                let start = &sites[it.index()];
                start.origin.frames == site.origin.frames
                    && start.op.access().map(|it| it.kind) == kind
                    && variables[it] == variables[&id]
            };
            let start = if is_echo(site) {
                variables.keys().find(is_start)
            } else {
                Some(&id)
            };
            if let Op::Access(access) = &mut site.op {
                access.class = start.and_then(|it| sites[it.index()].op.access()?.class);
            }
        }
    }

    fn add_forks(&mut self) {
        let mut branches = BTreeMap::new();
        for (&spot, &site) in &self.sites {
            if let (Action::Hopper(Hopper::Fork), &[if_true, _]) = (
                self.program.at(spot).action,
                &self.graph.site(site).next[..],
            ) {
                branches.insert(
                    site,
                    ThreadBranch {
                        site,
                        condition: 2,
                        if_true,
                    },
                );
            }
        }
        if !branches.is_empty() {
            self.graph.selection.terms = vec![
                Term::Thread(0),
                Term::Number(0),
                Term::Apply(Operator::Equal, 0, 1),
            ];
            self.graph.selection.branches = branches.into_values().collect();
        }
    }

    /// The halves of the copy that a statement starts, or of those that it may wait for.
    fn add_halves(&mut self, spot: Spot) {
        let program = self.program;
        let is_mbarrier_wait = program
            .at(spot)
            .action
            .access()
            .is_some_and(|it| it.variable.is_mbarrier() && it.kind.reads());
        for other in program
            .spots()
            .into_iter()
            .filter(|it| self.threads.contains(&it.0))
        {
            let Action::Hopper(Hopper::Copy { to, from, barrier }) = program.at(other).action
            else {
                continue;
            };
            let awaited = match program.at(spot).action {
                _ if other == spot => None,
                Action::Hopper(Hopper::WaitForCopies { source_only })
                    if barrier.is_none() && other.0 == spot.0 && other < spot =>
                {
                    Some(source_only)
                }
                _ if is_mbarrier_wait && barrier.is_some() => Some(false),
                _ => continue,
            };
            for (kind, variable) in [(AccessKind::Load, from), (AccessKind::Store, to)] {
                let access = Access {
                    asynchronous: true,
                    awaited: awaited.map(|it| {
                        if it && kind.writes() {
                            Awaited::SourceOnly
                        } else {
                            Awaited::Whole
                        }
                    }),
                    shared: self.address(other.0, variable),
                    ..Access::new(kind, self.space(other.0, variable), Strength::Plain)
                };
                let site = self.add_site(Op::Access(access), Some(program.line(other)));
                self.graph.sites[site.index()].origin.instruction = "cp.async.bulk".into();
                self.halves.entry(spot).or_default().push((site, variable));
            }
        }
    }

    fn address(&self, thread: usize, variable: Variable) -> SharedAddress {
        let (seat, number) = (
            self.seat(thread),
            u32::from(variable.0.to_ascii_lowercase()) - u32::from('a'),
        );
        match variable.is_global() || (self.program.generic && !variable.is_mbarrier()) {
            true => SharedAddress::default(),
            false => SharedAddress {
                is_own: variable.instance(seat).1 == seat,
                variable: Some(number),
                offsets: Some([0, 0]),
                bytes: Some(4),
                anchor: Some(Anchor {
                    variable: number,
                    offset: 0,
                }),
            },
        }
    }

    fn space(&self, thread: usize, variable: Variable) -> Space {
        match variable.is_global() {
            true => Space::Global,
            false if variable.instance(self.seat(thread)).1 == self.seat(thread) => Space::Shared,
            false => Space::ClusterShared,
        }
    }

    fn mbarrier(&self, thread: usize, variable: Variable, waits: bool, semantics: Semantics) -> Op {
        let shared = self.address(thread, variable);
        Op::Barrier(Barrier::Mbarrier {
            waits,
            semantics,
            for_copy: false,
            is_implicit: false,
            shared,
        })
    }

    fn add_site(&mut self, op: Op, line: Option<u32>) -> SiteId {
        let offset = self.graph.sites.len() as u32;
        let frame = line.map(|line| Location {
            file: "program.cu".into(),
            line,
            column: 0,
        });
        let frames = frame.into_iter().collect();
        let origin = Origin {
            frames,
            offset,
            ..Origin::default()
        };
        self.graph.sites.push(Site {
            op,
            next: Vec::new(),
            origin,
        });
        SiteId(offset)
    }

    fn link(&mut self, from: SiteId, to: SiteId) {
        let next = &mut self.graph.sites[from.index()].next;
        if !next.contains(&to) {
            next.push(to);
        }
    }

    fn add_statements(&mut self, thread: usize) {
        let program = self.program;
        let mut own = Vec::new();
        for index in 0..program.threads[thread].statements.len() {
            let spot = (thread, index);
            let (op, line) = (self.op(spot), program.line(spot));
            let instruction = instruction(program, program.at(spot).action);
            self.add_halves(spot);
            let shared = self.sites.iter().find(|&(&other, site)| {
                program.shared_code
                    && !self.halves.contains_key(&spot)
                    && !self.halves.contains_key(&other)
                    && !own.contains(site)
                    && program.line(other) == line
                    && self.graph.site(*site).op == op
                    && *self.graph.site(*site).origin.instruction == instruction
            });
            let site = match shared {
                Some((_, &site)) => site,
                None => self.add_site(op, Some(line)),
            };
            self.graph.sites[site.index()].origin.instruction = instruction.into();
            own.push(site);
            self.sites.insert(spot, site);
        }
    }

    fn add_control_flow(&mut self, thread: usize) {
        let code = &self.program.threads[thread];
        let mut sites: Vec<_> = (0..code.statements.len())
            .map(|index| self.sites[&(thread, index)])
            .collect();
        sites.push(self.add_site(Op::Exit, None));
        let lasts = sites.clone();
        for (index, first) in sites.iter_mut().enumerate() {
            for (half, _) in self
                .halves
                .get(&(thread, index))
                .cloned()
                .into_iter()
                .flatten()
                .rev()
            {
                self.link(half, std::mem::replace(first, half));
            }
        }
        self.link(SiteId::ENTRY, sites[0]);
        for (index, pair) in lasts
            .iter()
            .zip(&sites[1..])
            .map(|(&a, &b)| [a, b])
            .enumerate()
        {
            let spins =
                (code.statements[index].action.access()).is_some_and(|it| it.usage.spins_openly());
            let targets = code
                .branch(index)
                .map(|it| it.1)
                .into_iter()
                .chain(spins.then_some(index));
            let targets = Vec::from_iter(targets);
            if targets.is_empty() {
                self.link(pair[0], pair[1]);
                continue;
            }
            let branch = self.add_site(Op::Flow, None);
            self.link(pair[0], branch);
            self.link(branch, pair[1]);
            targets
                .into_iter()
                .for_each(|it| self.link(branch, sites[it]));
            if let Op::Access(access) = &mut self.graph.sites[pair[0].index()].op {
                access.steers.push(branch);
            }
        }
    }

    fn seat(&self, thread: usize) -> Seat {
        self.program.threads[thread].seat
    }

    fn op(&self, spot: Spot) -> Op {
        let access = match self.program.at(spot).action {
            Action::Access(access) => access,
            Action::Fence(semantics) => return Op::Fence(semantics),
            Action::Barrier(barrier) => return Op::Barrier(lower_barrier(barrier)),
            Action::Hopper(Hopper::ProxyFence(space)) => {
                return Op::proxy_fence(match space {
                    ProxySpace::SharedCta => Scope::Block,
                    ProxySpace::SharedCluster => Scope::Cluster,
                    _ => Scope::Gpu,
                });
            }
            Action::Hopper(Hopper::Copy {
                barrier: Some(barrier),
                ..
            }) => {
                let is_own = self.space(spot.0, barrier) == Space::Shared;
                let scope = if is_own { Scope::Block } else { Scope::Cluster };
                return self.mbarrier(
                    spot.0,
                    barrier,
                    false,
                    Semantics {
                        scope,
                        order: Order::Relaxed,
                    },
                );
            }
            Action::Hopper(_) => return Op::Flow,
        };
        if let (true, Strength::Scoped(semantics)) =
            (access.variable.is_mbarrier(), access.strength)
        {
            return self.mbarrier(spot.0, access.variable, access.kind.reads(), semantics);
        }
        let home = access.variable.home();
        let space = if self.program.generic {
            Space::Generic
        } else {
            self.space(spot.0, access.variable)
        };
        Op::Access(Access {
            width: Some(if home == Home::GlobalHalf { 2 } else { 4 }),
            value_used: access.usage != Usage::Unused,
            shared: self.address(spot.0, access.variable),
            ..Access::new(access.kind, space, access.strength)
        })
    }

    fn evidence(
        &self,
        reached: &BTreeSet<Spot>,
        index: usize,
    ) -> (Vec<Facts>, Vec<Gap>, StrongWords) {
        let (facts, cells) = self.facts(reached);
        let cells = cells.iter().map(|it| (it, it.address.0 + 4));
        let words = StrongCode::of(&self.graph).words(cells, &facts.unseen, facts.blocks, None);
        let overlap = Gap {
            run: RunId(0),
            effect: GapEffect::WorstCase(Scope::Gpu),
            cause: GapCause::Overlap,
            reason: "another stream could run a kernel beside it".to_owned(),
            launches: 1,
            blocks_per_cluster: facts.blocks_per_cluster,
        };
        match self.program.knowledge {
            Knowledge::Inspected => (Vec::new(), Vec::new(), words),
            Knowledge::FirstStream if index > 0 => {
                (Vec::new(), vec![overlap], StrongWords::unknown())
            }
            _ => (vec![facts], Vec::new(), words),
        }
    }

    /// With a group for each word.
    fn facts(&self, reached: &BTreeSet<Spot>) -> (Facts, Vec<Group>) {
        let ranks = self
            .threads
            .iter()
            .map(|&thread| u32::from(self.seat(thread).block));
        let blocks_per_cluster = ranks.max().unwrap_or(0) + 1;
        let mut facts = Facts {
            device: self.seat(self.threads[0]).gpu.into(),
            // Even for one block's threads, as a launch of one block draws no safe advice.
            blocks_per_cluster,
            coarse: self.program.knowledge == Knowledge::Coarse,
            single_stores: self.single_stores(reached),
            ..Facts::of_launch(u64::from(blocks_per_cluster) * 4, 128)
        };
        let mut cells = BTreeMap::<_, Vec<(ClassId, Seat)>>::new();
        for (spot, &site) in self.sites.iter().filter(|(spot, _)| reached.contains(spot)) {
            let op = &self.graph.site(site).op;
            if self.graph.is_scoped(site) {
                // Uneven counts, so that lines are decided in all kinds of order.
                let count =
                    1 + u64::from(self.program.line(*spot) * 7 + self.sites.len() as u32) % 5;
                *facts.executions.entry(site).or_default() += count;
            }
            let access = self.program.at(*spot).action.access();
            if let (
                Op::Access(Access {
                    class: Some(class), ..
                }),
                Some(access),
            ) = (op, access)
            {
                let is_unseen = self.program.knowledge == Knowledge::UnseenCopies
                    && access.strength == Strength::Plain
                    && class.0 % 2 == 0;
                facts.unseen.extend(is_unseen.then_some(*class));
                if access.variable.is_global() && !is_unseen {
                    let cell = cells.entry(self.cell(access.variable)).or_default();
                    cell.push((*class, self.seat(spot.0)));
                } else {
                    facts.quiet.insert(*class);
                }
            }
        }
        for (spot, halves) in self.halves.iter().filter(|it| reached.contains(it.0)) {
            for &(site, variable) in halves {
                let access = self
                    .graph
                    .site(site)
                    .op
                    .access()
                    .filter(|it| it.awaited.is_none());
                if let Some(class) = access.and_then(|it| it.class) {
                    cells
                        .entry(self.cell(variable))
                        .or_default()
                        .push((class, self.seat(spot.0)));
                }
            }
        }
        let mut single = Vec::new();
        for ((address, memory), touches) in cells {
            let classes: BTreeSet<_> = touches.iter().map(|&(class, _)| class).collect();
            let classes = Vec::from_iter(classes);
            let levels = touches
                .iter()
                .map(|(_, seat)| seat.level_with(touches[0].1));
            let level = levels.fold(Scope::Block, Scope::max);
            single.push(Group {
                level,
                classes,
                memory,
                words: 1,
                address,
                allocation: self.program.allocations.then(|| Allocation {
                    base: address,
                    bytes: 4,
                    name: "an allocation".into(),
                }),
            });
        }
        facts.groups = merge_groups(single.clone());
        (facts, single)
    }

    /// As the luckiest run would find them: no other thread's store comes first.
    fn single_stores(&self, reached: &BTreeSet<Spot>) -> BTreeMap<ClassId, Overwrote> {
        let variable = |spot: Spot| Some(self.program.at(spot).action.access()?.variable);
        let (mut stored, mut classes) = (BTreeSet::new(), BTreeMap::new());
        let watched = instrument::watched(&self.graph);
        for (&spot, site) in self
            .sites
            .iter()
            .filter(|it| watched.contains(it.1) && reached.contains(it.0))
        {
            let class = self.graph.site(*site).op.access().and_then(|it| it.class);
            let (Some(class), Some(own)) = (class, variable(spot)) else {
                continue;
            };
            let thread = &self.program.threads[spot.0];
            let repeats = (spot.1..thread.statements.len())
                .any(|it| thread.branch(it).is_some_and(|it| it.1 <= spot.1));
            let is_first =
                own.first_value() == 0 && (0..spot.1).all(|it| variable((spot.0, it)) != Some(own));
            let found = if is_first {
                Overwrote::Zero
            } else {
                Overwrote::Anything
            };
            let is_single = stored.insert((class, own)) && !repeats;
            let so_far = classes.entry(class).or_insert(Some(found));
            *so_far = so_far.filter(|_| is_single).map(|it| it.max(found));
        }
        classes
            .into_iter()
            .filter_map(|(class, found)| Some((class, found?)))
            .collect()
    }

    /// The shadow's cell for a variable. A word that a second device names is open to peers.
    fn cell(&self, variable: Variable) -> (Address, MemoryKind) {
        let mut users = self.program.threads.iter().filter(|thread| {
            thread
                .statements
                .iter()
                .any(|statement| match statement.action {
                    Action::Access(access) => word(access.variable) == word(variable),
                    Action::Hopper(Hopper::Copy { to, from, .. }) => {
                        to == variable || from == variable
                    }
                    _ => false,
                })
        });
        let own_gpu = self.seat(self.threads[0]).gpu;
        let (base, memory) = if users.any(|thread| thread.seat.gpu != own_gpu) {
            (0x2000, MemoryKind::Peer)
        } else {
            (0x1000, MemoryKind::Device)
        };
        let cells = if self.program.knowledge == Knowledge::Coarse {
            2
        } else {
            u64::MAX
        };
        (Address(base + word(variable) % cells * 4), memory)
    }
}

fn word(variable: Variable) -> u64 {
    match variable.home() {
        Home::GlobalHalf => 0,
        _ => variable.0.into(),
    }
}

/// Whether threads that share a `syncthreads` site pass the same ones, as an aligned barrier demands.
fn barriers_are_aligned(program: &Program) -> bool {
    let is_barrier =
        |&spot: &Spot| program.at(spot).action == Action::Barrier(program::Barrier::Block);
    let passed = program.threads.iter().enumerate().map(|(id, thread)| {
        let indices = 0..thread.statements.len();
        let is_straight = indices.clone().all(|index| thread.branch(index).is_none());
        let barriers = indices.map(|index| (id, index)).filter(is_barrier);
        is_straight.then(|| barriers.map(|spot| program.line(spot)).collect::<Vec<_>>())
    });
    let passed: BTreeSet<_> = passed.collect();
    !program.shared_code || (passed.len() == 1 && !passed.contains(&None))
}

/// As much of the opcode as the model takes from it.
fn instruction(program: &Program, action: Action) -> String {
    if action == Action::Barrier(program::Barrier::Block) && barriers_are_aligned(program) {
        return "bar.sync".to_owned();
    }
    match action {
        Action::Hopper(Hopper::ProxyFence(space)) => {
            return format!("fence.proxy.async{}", space.qualifier());
        }
        Action::Hopper(Hopper::Copy { .. }) => return "cp.async.bulk".to_owned(),
        Action::Access(it) if it.variable.is_mbarrier() => {
            return format!(
                "mbarrier.{}",
                if it.kind.reads() {
                    "try_wait"
                } else {
                    "arrive"
                }
            );
        }
        _ => {}
    }
    let (opcode, update) = match action.access() {
        Some(access) if access.kind == AccessKind::Atomic => ("atom", access.update),
        Some(access) if access.kind == AccessKind::Reduction => ("red", access.update),
        _ => return String::new(),
    };
    match update {
        Update::Add | Update::Subtract => format!("{opcode}.add.u32"),
        Update::Exchange => format!("{opcode}.exch.b32"),
        Update::SwapIf(_) => format!("{opcode}.cas.b32"),
    }
}

fn lower_barrier(barrier: program::Barrier) -> Barrier {
    match barrier {
        program::Barrier::Block => Barrier::Block {
            id: Some(0),
            whole_block: true,
            waits: true,
            joins: Joins::AnyInstruction,
        },
        program::Barrier::Named { id, waits } => Barrier::Block {
            id: Some(id),
            whole_block: false,
            waits,
            joins: Joins::AnyInstruction,
        },
        program::Barrier::Warp => Barrier::Warp(Joins::AnyInstruction),
        program::Barrier::ClusterArrive { releases } => Barrier::Cluster {
            waits: false,
            order: Order::from_halves(false, releases),
        },
        program::Barrier::ClusterWait => Barrier::Cluster {
            waits: true,
            order: Order::Acquire,
        },
    }
}
