//! One process's kernels, facts and gaps so far. Its size does not grow with the number of launches.

use super::alike::add_to;
use super::early_reads::EarlyReads;
use super::partners::{KernelId, Partners};
use crate::code::copies::{self, Suspect};
use crate::model::*;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

/// Why a launch has no facts, or not enough.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GapReason {
    pub effect: GapEffect,
    pub cause: GapCause,
    pub reason: String,
}

impl GapReason {
    pub fn new(effect: GapEffect, cause: GapCause, reason: impl Into<String>) -> GapReason {
        GapReason {
            effect,
            cause,
            reason: reason.into(),
        }
    }

    /// The kernel is analysed without facts, for parties within `reach`.
    pub fn worst_case(reach: Scope, cause: GapCause, reason: impl Into<String>) -> GapReason {
        GapReason::new(GapEffect::WorstCase(reach), cause, reason)
    }

    /// The kernel's code cannot be followed, so it gets no verdict.
    pub fn unknown(reason: impl Into<String>) -> GapReason {
        GapReason::new(GapEffect::Unknown, GapCause::Code, reason)
    }

    pub fn unfinished() -> GapReason {
        let reason = "the launch was not seen to end";
        GapReason::new(GapEffect::Untypical, GapCause::Lost, reason)
    }
}

#[derive(Clone)]
struct Entry {
    kernel: Kernel,
    numbered_facts: Vec<Facts>,
    launches: u64,
    /// The user did not ask about it. It matters only where it shares a line with a kernel that does.
    is_incidental: bool,
    /// Another entry has the same kernel, read from its machine code.
    superseded: bool,
    /// The user's files that hold its lines.
    files: BTreeSet<Arc<str>>,
    /// The program's other code has been searched for copies of those lines.
    was_searched: bool,
}

#[derive(Clone, Default)]
pub struct RecordingBuilder {
    entries: Vec<Entry>,
    by_build: HashMap<(String, String), KernelId>,
    sources: BTreeMap<String, SourceFile>,
    suspects: Vec<Suspect>,
    pub partners: Partners,
    early_reads: EarlyReads,
    /// Counts what would change the advice; more launches of a known kind do not.
    revision: u64,
}

/// What a search for copies must look for.
#[derive(Default)]
pub struct Wanted {
    /// The user's files that hold something to advise on.
    pub files: BTreeSet<Arc<str>>,
    /// The executables and libraries of those kernels.
    pub binaries: BTreeSet<String>,
    pub kernels: Vec<KernelId>,
}

fn files_of(kernel: &Kernel) -> BTreeSet<Arc<str>> {
    let lines = copies::lines(&kernel.graph).into_iter();
    lines.map(|(file, _)| file).collect()
}

impl RecordingBuilder {
    pub fn revision(&self) -> u64 {
        self.revision + self.partners.revision
    }

    /// The same build, loaded again or in another context, keeps its entry.
    pub fn register(
        &mut self,
        kernel: Kernel,
        sources: BTreeMap<String, SourceFile>,
        is_incidental: bool,
    ) -> KernelId {
        let build = (kernel.name.clone(), kernel.build.clone());
        if let Some(&id) = self.by_build.get(&build) {
            self.entries[id.0].is_incidental &= is_incidental;
            return id;
        }
        self.add_sources(sources);
        let id = KernelId(self.entries.len());
        self.by_build.insert(build, id);
        self.entries.push(Entry {
            files: files_of(&kernel),
            numbered_facts: Vec::new(),
            was_searched: false,
            kernel,
            launches: 0,
            is_incidental,
            superseded: false,
        });
        self.revision += 1;
        id
    }

    pub fn add_sources(&mut self, sources: BTreeMap<String, SourceFile>) {
        for (path, file) in sources {
            let known = self.sources.entry(path).or_insert_with(|| file.clone());
            if known.sha256 == file.sha256 {
                known.lines.extend(file.lines);
            }
            self.revision += 1;
        }
    }

    /// With the kernels that write and read. Returns the parts of them whose sources are wanted.
    pub fn add_early_read(&mut self, found: EarlyRead, kernels: [&Kernel; 2]) -> Vec<Kernel> {
        let excerpts = self.early_reads.add(found, kernels).unwrap_or_default();
        self.revision += excerpts.len() as u64;
        excerpts.to_vec()
    }

    pub fn wanted(&self) -> Wanted {
        let mut wanted = Wanted::default();
        for (index, entry) in self.entries.iter().enumerate() {
            if !entry.is_incidental && !entry.files.is_empty() {
                wanted.files.extend(entry.files.iter().cloned());
                wanted.binaries.extend(entry.kernel.module.clone());
                wanted.kernels.push(KernelId(index));
            }
        }
        wanted
    }

    pub fn add_suspects(&mut self, suspects: Vec<Suspect>) {
        self.suspects.extend(suspects);
    }

    /// All copies of these kernels' lines are now among the kernels or the suspects.
    pub fn note_search(&mut self, kernels: Vec<KernelId>) {
        for id in kernels {
            let was_known = std::mem::replace(&mut self.entries[id.0].was_searched, true);
            self.revision += u64::from(!was_known);
        }
    }

    /// Launches go to `new` from now on. `old` stays only for the facts and gaps that it has.
    pub fn supersede(&mut self, old: KernelId, new: KernelId) {
        self.entries[old.0].superseded = true;
        self.entries[new.0].launches += std::mem::take(&mut self.entries[old.0].launches);
    }

    pub fn set_launched_from(&mut self, id: KernelId, line: Location) {
        self.entries[id.0].kernel.launched_from.get_or_insert(line);
    }

    /// Returns the launch's number, from 1.
    pub fn count_launch(&mut self, id: KernelId) -> u64 {
        self.entries[id.0].launches += 1;
        self.entries[id.0].launches
    }

    /// `facts.groups` must be sorted, as [`crate::shadow::merge_groups`] leaves them.
    pub fn add_facts(&mut self, id: KernelId, facts: Facts) {
        self.revision += u64::from(add_to(&mut self.entries[id.0].kernel.facts, facts));
    }

    /// For facts in the terms of a [`crate::code::sass::Numbering`], which no recording holds.
    pub fn add_numbered_facts(&mut self, id: KernelId, facts: Facts) {
        add_to(&mut self.entries[id.0].numbered_facts, facts);
    }

    pub fn numbered_facts(&self, id: KernelId) -> Vec<Facts> {
        self.entries[id.0].numbered_facts.clone()
    }

    /// Gives a kernel the code of `read`, and with it no facts. Its gaps stay, but for `outdated`.
    pub fn replace_code(&mut self, id: KernelId, read: Kernel, outdated: &GapReason) {
        let entry = &mut self.entries[id.0];
        (entry.files, entry.was_searched) = (files_of(&read), false);
        (entry.kernel.build, entry.kernel.graph) = (read.build, read.graph);
        entry.kernel.facts.clear();
        entry
            .kernel
            .gaps
            .retain(|gap| gap.reason != outdated.reason);
        self.revision += 1;
    }

    pub fn add_gap(
        &mut self,
        id: KernelId,
        why: &GapReason,
        launches: u64,
        blocks_per_cluster: u32,
    ) {
        let gaps = &mut self.entries[id.0].kernel.gaps;
        let same = |gap: &&mut Gap| {
            (gap.effect, gap.cause, &gap.reason) == (why.effect, why.cause, &why.reason)
        };
        if let Some(gap) = gaps.iter_mut().find(same) {
            gap.launches += launches;
            self.revision += u64::from(blocks_per_cluster > gap.blocks_per_cluster);
            gap.blocks_per_cluster = gap.blocks_per_cluster.max(blocks_per_cluster);
            return;
        }
        let GapReason {
            effect,
            cause,
            reason,
        } = why.clone();
        gaps.push(Gap {
            run: RunId(0),
            effect,
            cause,
            reason,
            launches,
            blocks_per_cluster,
        });
        self.revision += 1;
    }

    /// For trouble that may have hidden a launch of any kernel.
    pub fn add_gap_to_all(&mut self, why: &GapReason) {
        for index in 0..self.entries.len() {
            if self.entries[index].launches > 0 {
                self.add_gap(KernelId(index), why, 0, 1);
            }
        }
    }

    /// Tells each kernel's facts of their partners. Call it once, when all launches are in.
    ///
    /// Across memory synchronization domains, gpu scope does not order two kernels.
    pub fn settle_overlaps(&mut self, has_domains: bool) {
        let least = if has_domains { Scope::Sys } else { Scope::Gpu };
        let kernels = Vec::from_iter(self.entries.iter().map(|it| &it.kernel));
        for (index, mut partners) in self.partners.by_kernel(&kernels).into_iter().enumerate() {
            let (id, kernel) = (KernelId(index), &mut self.entries[index].kernel);
            partners
                .iter_mut()
                .for_each(|it| it.scope = it.scope.max(least));
            (kernel.facts.iter_mut()).for_each(|facts| facts.partners.clone_from(&partners));
            // Which words a numbered launch uses strongly is known too late to compare them.
            let lacks_facts = kernel.facts.is_empty()
                || kernel.worst_case_gaps().next().is_some()
                || kernel.calls_through_pointers();
            let cluster = kernel.gaps.iter().map(|gap| gap.blocks_per_cluster).max();
            for gap in &mut kernel.gaps {
                if gap.cause == GapCause::Overlap {
                    gap.effect = gap.effect.max(GapEffect::WorstCase(least));
                }
            }
            if let Some(scope) = self.partners.overlap(id).filter(|_| lacks_facts) {
                let reason = match scope {
                    Scope::Sys => "a copy or a stream memory operation could run beside it",
                    _ => "another kernel could run beside it",
                };
                let why = GapReason::worst_case(scope.max(least), GapCause::Overlap, reason);
                self.add_gap(id, &why, 0, cluster.unwrap_or(1));
            }
        }
    }

    /// The kernels of these names get a gap, also those that are not launched.
    pub fn add_gap_by_name(&mut self, names: &BTreeSet<String>, why: &GapReason) {
        for index in 0..self.entries.len() {
            if names.contains(&self.entries[index].kernel.name) {
                self.add_gap(KernelId(index), why, 0, 1);
            }
        }
    }

    /// The user has asked about it after all.
    pub fn select(&mut self, id: KernelId) {
        self.entries[id.0].is_incidental = false;
    }

    /// Facts go by addresses, so a word that has several looks less shared than it is.
    fn allow_for_aliases(&mut self, id: KernelId) {
        let Kernel { graph, facts, .. } = &self.entries[id.0].kernel;
        let cluster = facts.iter().map(|it| it.blocks_per_cluster).max();
        if let Some(cluster) = cluster.filter(|_| graph.sites.iter().any(Site::uses_alias)) {
            let reason =
                "it uses `multimem` or an alias fence, so a word may have several addresses";
            let why = GapReason::worst_case(Scope::Sys, GapCause::Code, reason);
            self.add_gap(id, &why, 0, cluster);
        }
    }

    pub fn into_recording(mut self, mut run: Run) -> Recording {
        let is_blank = |it: &Entry| it.kernel.facts.is_empty() && it.kernel.gaps.is_empty();
        self.entries
            .retain(|it| !(it.superseded && it.launches == 0 && is_blank(it)));
        // A kernel with neither facts nor gaps would read as one that was only inspected.
        for index in 0..self.entries.len() {
            let entry = &mut self.entries[index];
            if is_blank(entry) {
                let launches = entry.launches;
                entry.is_incidental |= launches == 0;
                let why = match launches {
                    0 => GapReason::new(
                        GapEffect::Untypical,
                        GapCause::NeverLaunched,
                        "it was never launched",
                    ),
                    _ => GapReason::unfinished(),
                };
                self.add_gap(KernelId(index), &why, launches, 1);
            }
            self.allow_for_aliases(KernelId(index));
        }
        let (others, asked_about): (Vec<_>, Vec<_>) =
            (self.entries.into_iter()).partition(|entry| entry.is_incidental);
        let unsearched = asked_about.iter().filter(|entry| !entry.was_searched);
        (self.suspects).extend(unsearched.map(|entry| Suspect::not_sought(&entry.kernel)));
        let kernels = |entries: Vec<Entry>| entries.into_iter().map(|it| it.kernel).collect();
        let mut asked_about = kernels(asked_about);
        run.early_reads = self.early_reads.settle(&mut asked_about);
        let mut recording = Recording {
            runs: vec![run],
            kernels: asked_about,
            sources: self.sources,
        };
        copies::account(&mut recording, kernels(others), &self.suspects);
        recording
    }
}

#[cfg(test)]
mod tests {
    use super::super::alike::MOST_SHAPES;
    use super::*;

    fn kernel(name: &str, line: u32) -> Kernel {
        let frames = vec![Location {
            file: "/src/a.cu".into(),
            line,
            column: 0,
        }];
        let op = Op::Fence(Semantics {
            scope: Scope::Gpu,
            order: Order::Sc,
        });
        let site = Site {
            op,
            next: vec![],
            origin: Origin {
                frames,
                ..Origin::default()
            },
        };
        Kernel {
            name: name.into(),
            module: None,
            build: "b".into(),
            code: CodeKind::Ptx,
            arch: 90,
            ptx_version: None,
            graph: SiteGraph::new(vec![site], 1000),
            launched_from: None,
            facts: vec![],
            gaps: vec![],
        }
    }

    fn facts(class: u32, level: Scope, words: u64) -> Facts {
        let classes = vec![ClassId(class)];
        let group = Group {
            level,
            classes,
            memory: MemoryKind::Device,
            words,
            address: Address(0),
            allocation: None,
        };
        Facts {
            groups: vec![group],
            executions: BTreeMap::from([(SiteId(0), 3)]),
            ..Facts::of_launch(2, 32)
        }
    }

    fn record(launches: impl IntoIterator<Item = Facts>) -> Vec<Facts> {
        let mut builder = RecordingBuilder::default();
        let id = builder.register(kernel("k", 1), BTreeMap::new(), false);
        launches
            .into_iter()
            .for_each(|facts| builder.add_facts(id, facts));
        builder
            .into_recording(Run::default())
            .kernels
            .remove(0)
            .facts
    }

    #[test]
    fn like_launches_share_one_entry() {
        let kept = record((0..10_000).map(|launch| facts(0, Scope::Block, 100 + launch)));
        assert_eq!(kept.len(), 1);
        assert_eq!(
            (kept[0].launches, kept[0].executions[&SiteId(0)]),
            (10_000, 30_000)
        );
        assert_eq!(kept[0].groups[0].words, 10_099);
    }

    #[test]
    fn kept_fences_add_up_only_while_every_launch_was_followed() {
        let keeping = |site: Option<u32>| Facts {
            kept_by_threads: site.map(|site| [SiteId(site)].into()),
            ..facts(0, Scope::Gpu, 1)
        };
        let merged = |sites: [_; 3]| record(sites.map(keeping)).remove(0).kept_by_threads;
        let both = [SiteId(1), SiteId(2)].into();
        assert_eq!(merged([Some(1), Some(2), Some(1)]), Some(both));
        assert_eq!(merged([Some(1), None, Some(2)]), None);
    }

    #[test]
    fn a_store_is_single_and_finds_zero_only_if_it_is_so_in_every_launch() {
        let finding = |found: Option<Overwrote>| Facts {
            single_stores: found.map(|it| (ClassId(0), it)).into_iter().collect(),
            ..facts(0, Scope::Gpu, 1)
        };
        let merged = |all: [_; 3]| {
            record(all.map(finding))[0]
                .single_stores
                .get(&ClassId(0))
                .copied()
        };
        let (zero, anything) = (Some(Overwrote::Zero), Some(Overwrote::Anything));
        assert_eq!(merged([zero; 3]), zero);
        assert_eq!(merged([zero, anything, zero]), anything);
        assert_eq!(merged([zero, None, zero]), None);
    }

    #[test]
    fn one_flag_is_kept_apart_from_two_and_private_from_shared() {
        let kept = record([
            facts(0, Scope::Gpu, 1),
            facts(0, Scope::Gpu, 2),
            facts(0, Scope::Block, 1),
        ]);
        assert_eq!(kept.len(), 3);
    }

    #[test]
    fn endless_shapes_are_merged_without_losing_a_group() {
        let kept = record((0..500).map(|class| facts(class, Scope::Gpu, 1)));
        assert_eq!(kept.len(), MOST_SHAPES);
        assert_eq!(
            kept.iter().map(|facts| facts.groups.len()).sum::<usize>(),
            500
        );
        assert!(kept[MOST_SHAPES - 1].coarse);
    }

    #[test]
    fn an_incidental_kernel_stays_only_if_it_shares_a_line() {
        let mut builder = RecordingBuilder::default();
        let why = GapReason::new(GapEffect::Untypical, GapCause::Filtered, "filtered");
        for (name, line, is_incidental) in
            [("asked", 1, false), ("shares", 1, true), ("apart", 2, true)]
        {
            let id = builder.register(kernel(name, line), BTreeMap::new(), is_incidental);
            builder.add_gap(id, &why, 1, 1);
        }
        let kernels = builder.into_recording(Run::default()).kernels;
        assert_eq!(
            kernels
                .iter()
                .map(|kernel| &kernel.name)
                .collect::<Vec<_>>(),
            ["asked", "shares"]
        );
    }
}
