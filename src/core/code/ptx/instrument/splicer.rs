//! Decides where each instruction's hooks go, and passes the hooks' state down through calls.
//!
//! Hooks wait until a straight run of accesses and fences ends. So its loads are in flight together as
//! they were in the original, and a lock is released or a flag set before any of them is recorded.

use super::converge::Convergence;
use super::counters;
use super::hooks::{Hook, Hooks};
use super::offsets::Offsets;
use super::parameter::{self, CLUSTER_SHAPE, GEOMETRY, LAUNCH};
use super::placement::Placement;
use super::probe::{InDirectRanges, Numbers, Probe, Series};
use super::stores;
use super::table::{ABSENT, Table};
use super::template::OWNER;
use super::waits::{Wait, wait_of};
use crate::code::ptx::Error;
use crate::code::ptx::dataflow::{Point, Routine};
use crate::code::ptx::extract::{Editor, Header, joined};
use crate::code::ptx::isa::{Effect, Extent, Step};
use crate::code::ptx::kernel::{KernelCode, Parameter};
use crate::code::ptx::replacement::Targets;
use crate::code::ptx::syntax::{Instruction, Module, Operand, text};
use crate::model::{ClassId, Op, SiteId, Strength};
use crate::shadow::layout::SA_CLASSES_PER_BANK;
use std::collections::BTreeSet;

/// The most accesses whose hooks wait. Each holds its address in two registers meanwhile.
const LONGEST_RUN: usize = 8;

/// In a kernel with more, each site that tries its direct ranges takes `ptxas` 40 ms, three times as long as a call.
const MANY_REGISTERS: u32 = 168;

/// Where hooks leave `ptxas` unsure that a warp is converged, it gives a straight run of votes a
/// predicate register each, and fails if there are too few. A trap that is never taken ends the run.
const MOST_VOTES_IN_A_ROW: usize = 4;
const NEVER_TAKEN: &str = "setp.eq.u64 %sa_test, %sa_arena, 0;\n@%sa_test trap;\n";

/// The hooks use 64-bit atomics that older targets lack. Any other target stays as it is: code for
/// one before `sm_70` may rely on its warps running in lockstep, and `ptxas` then sees to that.
const OLDEST_ARCH: u32 = 50;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub hooks: &'a Hooks,
    /// Of the kernel as the program runs it.
    pub original_registers: u32,
    /// Ignored for a kernel that uses `setmaxnreg`, whose count must stay as it is.
    pub max_registers: Option<u32>,
    /// Lets plain loads skip their hooks inside the read-only range of their roots.
    pub skip_read_only: bool,
    /// Module variables of which the instrumented kernel keeps a copy.
    pub own_variables: &'a [String],
    /// The newest `.version` that the driver loads, as major * 10 + minor.
    pub newest_version: u32,
}

pub struct Splicer<'a> {
    module: &'a Module,
    code: &'a KernelCode,
    options: &'a Options<'a>,
    /// The hooks tell the sites of a class apart.
    is_trace: bool,
    table: Table,
    placement: Placement<'a>,
    waiting: Vec<Probe>,
    offsets: Offsets,
    votes_in_a_row: usize,
    convergence: Convergence,
    /// Ascending.
    pub counters: Vec<SiteId>,
    pub watched: Vec<SiteId>,
    pub skippable: BTreeSet<(usize, ClassId)>,
    pub targets: Targets,
}

impl<'a> Splicer<'a> {
    pub fn new(module: &'a Module, code: &'a KernelCode, options: &'a Options) -> Splicer<'a> {
        let placement = Placement::new(options.hooks, code);
        let is_trace = options.hooks.name_sites();
        // The hooks of a trace spin for room in its ring.
        let spins = is_trace || wait_of(code) != Wait::None;
        Splicer {
            convergence: Convergence::new(module.arch, spins, placement.may_call),
            module,
            code,
            options,
            is_trace,
            table: Table::default(),
            placement,
            waiting: Vec::new(),
            offsets: Offsets::default(),
            votes_in_a_row: 0,
            counters: counters::choose(&code.graph, is_trace),
            watched: stores::watched(&code.graph),
            skippable: BTreeSet::new(),
            targets: Targets::default(),
        }
    }

    fn added_bytes(&self) -> usize {
        parameter::direct_range(
            self.code.roots.read_only_sets.len(),
            self.targets.tried.len(),
        )
    }

    pub fn added_parameter(&self) -> Result<Parameter, Error> {
        Parameter::after(&self.code.parameters, self.added_bytes() as u64, 8)
    }

    /// For each frame, the statement's first site that has a slot. `None` if no frame has one.
    fn numbers(
        &self,
        routine: &Routine,
        statement: usize,
        slot: impl Fn(SiteId, &Op) -> Option<u32>,
    ) -> Option<Numbers> {
        let in_frame = |&frame: &usize| {
            let mut sites = self.code.sites(Point { frame, statement });
            let found = sites.find_map(|(id, op)| Some((id.0, slot(id, op)?)));
            found.unwrap_or((ABSENT, ABSENT))
        };
        let (sites, slots): (Vec<u32>, Vec<u32>) = routine.frames.iter().map(in_frame).unzip();
        let has_site = sites.iter().any(|site| *site != ABSENT);
        has_site.then_some(Numbers { sites, slots })
    }

    fn probe(
        &mut self,
        index: usize,
        statement: usize,
        instruction: &Instruction,
    ) -> Option<Probe> {
        let routine = &self.code.program.routines[index];
        let effect = &routine.effects[statement];
        let touch = effect.global_touch().copied();
        let classes = self.numbers(routine, statement, |_, op| Some(op.access()?.class?.0));
        let counter = |id, _: &Op| Some(self.counters.binary_search(&id).ok()? as u32);
        let count = self.numbers(routine, statement, counter);
        let may_skip = index == 0 && self.options.skip_read_only;
        let read_only = self
            .code
            .roots
            .read_only
            .get(&statement)
            .copied()
            .filter(|_| may_skip);
        self.skippable
            .extend(read_only.zip(classes.as_ref().map(|own| ClassId(own.slots[0]))));
        let series = (touch.filter(|_| !self.is_trace))
            .and_then(|touch| Series::of(&routine.body, instruction, &touch, &self.offsets));
        let access = touch.zip(classes);
        (access.is_some() || count.is_some()).then_some(Probe {
            index: self.waiting.len(),
            is_guarded: false,
            access,
            count,
            is_gpu_fence: (effect.steps().iter())
                .any(|it| matches!(it, Step::Other(op) if op.is_gpu_fence())),
            read_only,
            series,
            in_direct_ranges: None,
        })
    }

    /// Looks at the word that a watched store overwrites, and gives the store's counters.
    fn watch(
        &self,
        routine: &Routine,
        statement: usize,
        store: &Instruction,
        out: &mut String,
    ) -> Option<Numbers> {
        let slot =
            |id, _: &Op| Some((self.counters.len() + self.watched.binary_search(&id).ok()?) as u32);
        let counters = self.numbers(routine, statement, slot)?;
        let [Step::Touch(touch)] = routine.effects[statement].steps() else {
            return None;
        };
        stores::look(store, touch.address, touch.extent.width()?, out);
        Some(counters)
    }

    fn count_store(&mut self, counters: &Numbers, store: &Instruction, out: &mut String) {
        counters.splice(&mut self.table, out, |common, out| {
            if let Some(guard) = &store.guard {
                *out += &format!("{}bra $sa_next;\n", guard.prefix(false));
            }
            stores::amount(out);
            self.placement
                .write(Hook::Add, &[common, &["%sa_stored"]].concat(), out);
        });
    }

    /// The direct ranges to try for the probe's access. Only the kernel's own code can read where they are.
    fn direct_ranges_for(
        &mut self,
        index: usize,
        statement: usize,
        probe: &Probe,
    ) -> Option<InDirectRanges> {
        let (touch, classes) = probe.access.as_ref()?;
        let code = self.code;
        let reach = |frame| code.roots.reaches.get(&Point { frame, statement });
        let frames = code.program.routines[index].frames.iter();
        for (&frame, &class) in frames.zip(&classes.slots).filter(|it| *it.1 != ABSENT) {
            let roots = reach(frame).into_iter().flat_map(|it| &it.roots);
            let bank = class / SA_CLASSES_PER_BANK;
            self.targets.wanted.extend(roots.map(|&root| (root, bank)));
        }
        let is_own = matches!(touch.extent, Extent::Bytes(_) | Extent::BytesUnless { .. });
        let pays = !self.is_trace && self.options.original_registers <= MANY_REGISTERS;
        let reach = reach(0).filter(|_| index == 0 && is_own && pays)?;
        let offsets = self.targets.try_for(
            &reach.roots,
            classes.slots[0] / SA_CLASSES_PER_BANK,
            code.roots.read_only_sets.len(),
            probe.read_only.is_some(),
        );
        (!offsets.is_empty()).then_some(InDirectRanges {
            offsets,
            scattered: reach.scattered,
            lane_stride: reach.lane_stride,
        })
    }

    /// A hook after the swap that takes a lock would make its holder slower. A trace also has each
    /// strong read before all that follows from it.
    fn records_first(
        &self,
        routine: &Routine,
        statement: usize,
        instruction: &Instruction,
    ) -> bool {
        let is_swap = instruction.has_any(&["cas", "exch"]);
        let mut ops =
            (routine.frames.iter()).flat_map(|&frame| self.code.sites(Point { frame, statement }));
        (is_swap || self.is_trace)
            && ops.any(|(_, op)| {
                op.access()
                    .is_some_and(|it| it.is_strong() && it.value_used)
            })
    }

    /// Whether the hooks of earlier accesses may wait past this step. In a trace they stay on their
    /// side of all synchronization.
    fn continues_run(&self, step: &Step) -> bool {
        match step {
            Step::Touch(touch) => {
                touch.extent.width().is_some()
                    && (!self.is_trace || touch.strength == Strength::Plain)
            }
            Step::Other(Op::Fence(_) | Op::ProxyFence(_)) => !self.is_trace,
            _ => false,
        }
    }

    /// Records probes that seldom have anything to do, behind one branch for them all.
    fn unless_all_pass(
        &mut self,
        probes: &[&Probe],
        test: fn(&Probe, &mut String),
        out: &mut String,
    ) {
        let is_batch = probes.len() > 1;
        if is_batch {
            *out += "{\nmov.pred %sa_any, 0;\n";
            for probe in probes {
                test(probe, out);
                *out += "or.pred %sa_any, %sa_any, %sa_test;\n";
            }
            *out += "@!%sa_any bra $sa_skipped;\n";
        }
        for probe in probes {
            probe.record(&mut self.placement, &mut self.table, out);
        }
        if is_batch {
            *out += "$sa_skipped:\n}\n";
        }
    }

    fn pass_state(
        &mut self,
        routine: &Routine,
        statement: usize,
        callee: usize,
        call: &mut Instruction,
        out: &mut String,
    ) {
        let program = &self.code.program;
        let ordinal = |&frame: &usize| {
            let callee = program.called_frame(Point { frame, statement })?;
            Some(program.frames[callee].ordinal as u32)
        };
        let Some(any) = routine.frames.iter().find_map(ordinal) else {
            return;
        };
        let ordinals = Vec::from_iter(routine.frames.iter().map(|it| ordinal(it).unwrap_or(any)));
        let frame = self.table.select(&ordinals, "%sa_slot", out);
        let at = callee + 1;
        let list = call.operands.get(at).filter(|it| it.text.starts_with('('));
        let own = list.map(|own| text::elements(&own.text).join(", "));
        let state = format!("%sa_arena, %sa_geometry, {OWNER}, {frame}");
        let replaced = at..at + usize::from(own.is_some());
        let arguments = format!("({})", joined(&state, &own.unwrap_or_default()));
        call.operands.splice(replaced, [Operand::new(arguments)]);
    }
}

impl Editor for Splicer<'_> {
    const CALLEE_PARAMETERS: &'static str = ".param .b64 $sa_arena, .param .b64 $sa_geometry, .param .b32 $sa_owner, .param .b32 $sa_frame";

    fn instruction(
        &mut self,
        index: usize,
        statement: usize,
        mut instruction: Instruction,
        out: &mut String,
    ) {
        let routine = &self.code.program.routines[index];
        let steps = match &routine.effects[statement] {
            Effect::Steps(steps) => steps,
            effect => {
                self.boundary(out);
                self.votes_in_a_row = 0;
                if let Effect::Call { callee } = effect {
                    self.pass_state(routine, statement, *callee, &mut instruction, out);
                }
                *out += &format!("{instruction}\n");
                return;
            }
        };
        // A call's arguments are stored right before it, with no branch between.
        let may_wait =
            steps.iter().all(|step| self.continues_run(step)) && !instruction.moves_parameter("st");
        if !may_wait {
            self.boundary(out);
        }
        if let Some(mut probe) = self.probe(index, statement, &instruction)
            && !self.waiting.iter_mut().any(|it| it.absorb(&probe))
        {
            probe.in_direct_ranges = self.direct_ranges_for(index, statement, &probe);
            probe.save(&routine.body, &instruction, out);
            self.waiting.push(probe);
            if self.records_first(routine, statement, &instruction) {
                self.boundary(out);
            }
        }
        let watch = self.watch(routine, statement, &instruction, out);
        (self.convergence).write(&instruction, routine.frames.len(), &mut self.table, out);
        if let Some(counters) = watch {
            self.count_store(&counters, &instruction, out);
        }
        self.votes_in_a_row += usize::from(instruction.name() == "vote");
        if self.votes_in_a_row == MOST_VOTES_IN_A_ROW {
            self.votes_in_a_row = 0;
            *out += NEVER_TAKEN;
        }
        self.offsets.follow(&instruction);
        let written = instruction.targets();
        for series in self.waiting.iter_mut().flat_map(|probe| &mut probe.series) {
            series.base.take_if(|base| written.contains(base));
        }
        if !may_wait || self.waiting.len() == LONGEST_RUN {
            self.boundary(out);
        }
    }

    fn boundary(&mut self, out: &mut String) {
        self.offsets = Offsets::default();
        let waiting = std::mem::take(&mut self.waiting);
        let (skippable, others): (Vec<_>, Vec<_>) =
            waiting.iter().partition(|it| it.read_only.is_some());
        others.iter().for_each(|probe| probe.try_direct_ranges(out));
        let (tried, untried): (Vec<&Probe>, Vec<_>) =
            others.iter().partition(|it| it.in_direct_ranges.is_some());
        for probe in untried {
            probe.record(&mut self.placement, &mut self.table, out);
        }
        self.unless_all_pass(&tried, Probe::test_missed, out);
        for probe in &others {
            probe.count(&mut self.placement, &mut self.table, out);
        }
        self.unless_all_pass(&skippable, Probe::test_needed, out);
    }

    fn prologue(&mut self, routine: usize) -> String {
        let mut out = format!(
            ".reg .pred %sa_test, %sa_any, %sa_runs<{LONGEST_RUN}>, %sa_missed<{LONGEST_RUN}>;\n\
             .reg .b32 {OWNER}, %sa_frame, %sa_site, %sa_slot, %sa_axis<5>, %sa_size<{LONGEST_RUN}>;\n\
             .reg .b64 %sa_arena, %sa_geometry, %sa_wide, %sa_length, %sa_address<{LONGEST_RUN}>;\n"
        );
        if !self.watched.is_empty() {
            out += ".reg .b64 %sa_stored;\n";
        }
        if routine == 0 {
            out += &format!(
                "ld.param.u64 %sa_arena, [{LAUNCH}];\nld.param.u64 %sa_geometry, [{LAUNCH}+{GEOMETRY}];\n\
                 ld.param.u32 %sa_slot, [{LAUNCH}+{CLUSTER_SHAPE}];\n"
            );
            self.options
                .hooks
                .get(Hook::Owner)
                .splice(&["%sa_slot"], &mut out);
        } else {
            out += &format!(
                "ld.param.b64 %sa_arena, [$sa_arena];\nld.param.b64 %sa_geometry, [$sa_geometry];\n\
                 ld.param.b32 {OWNER}, [$sa_owner];\nld.param.b32 %sa_frame, [$sa_frame];\n"
            );
        }
        out
    }

    fn header(&self, header: &mut Header) {
        // PTX 8.1 raised the limit on parameters from 4 KB.
        let is_small = self
            .added_parameter()
            .is_ok_and(|it| it.offset + it.size <= 4096);
        header.version = header.version.max(if is_small { 70 } else { 81 });
        if self.module.arch < OLDEST_ARCH {
            header.target[0] = format!("sm_{OLDEST_ARCH}");
        }
        header.declarations += &self.table.declaration();
        header.declarations += &self.placement.functions;
        header.declarations += &self.convergence.declaration();
        let added = format!(".param .align 8 .b8 {LAUNCH}[{}]", self.added_bytes());
        header.kernel_parameters = joined(&header.kernel_parameters, &added);
    }
}
