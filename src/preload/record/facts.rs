//! Turns a launch's result into facts, or into the gap that its trouble calls for.

use super::machine_code;
use super::plan::Plan;
use super::regions;
use super::tracer::Folded;
use crate::journal::{Journal, Tracing};
use scope_advice_core::config::Level;
use scope_advice_core::model::*;
use scope_advice_core::recording::GapReason;
use scope_advice_core::shadow::layout::*;
use scope_advice_core::shadow::{
    Demand, LaunchResult, RawGroup, Region, StrongWords, merge_groups,
};
use scope_advice_core::{code::ptx, code::source};
use std::sync::atomic::Ordering::Relaxed;

/// Returns the launch's strong words, if it left facts.
pub fn add(
    journal: &Journal,
    device: u32,
    plan: &Plan,
    mut result: LaunchResult,
    folded: Option<Folded>,
) -> Option<StrongWords> {
    let name = || source::demangle_short(&plan.kernel.name);
    let blocks_per_cluster = plan.grid.blocks_per_cluster();
    let mut run = journal.run.lock();
    run.costs.kernel_ms += result.kernel_ns as f64 / 1e6;
    run.costs.detection_ms +=
        (result.sweep_ns + folded.as_ref().map_or(0, |folded| folded.took_ns)) as f64 / 1e6;
    drop(run);

    if result.trouble & SA_LANES_SPLIT != 0 {
        journal.note(format!(
            "Under the recorder, a warp of {} stayed split after a __syncwarp(). If the kernel relies on lockstep, its results may differ in this run. `--recorder sass` runs its own machine code.",
            name()
        ));
    }
    if let Some(why) = missing_accesses(plan, &result) {
        journal.add_gap(plan.kernel.id, &why, 1, blocks_per_cluster);
        return None;
    }
    let words = result.groups.iter().map(|group| group.words);
    let bytes = words.fold(0, u64::saturating_add).saturating_mul(4);
    plan.kernel.learned.last_bytes.store(bytes, Relaxed);
    plan.kernel.learned.has_facts.store(true, Relaxed);
    if result.trouble & SA_WORDS_FULL != 0 {
        journal.note(format!(
            "The shadow ran out of word cells in {}, so its words may look more shared than they are. A larger budget may give more advice.",
            name()
        ));
    }
    if result.trouble & SA_WHOLE_TENSOR != 0 {
        journal.note(format!("An im2col or interleaved TMA copy of {} counts as touching its whole tensor, from every block.", name()));
    }
    let mut facts = Facts {
        device,
        blocks_per_cluster,
        coarse: result.trouble & (SA_WORDS_FULL | SA_WHOLE_TENSOR) != 0,
        quiet: result.quiet.iter().chain(&plan.skipped).copied().collect(),
        ..Facts::of_launch(plan.grid.block_count(), plan.grid.threads_per_block())
    };
    let by_site = |counters: Vec<u64>| plan.counters.iter().copied().zip(counters).collect();
    if plan.kernel.numbering.is_some() {
        let groups = result.groups.into_iter();
        facts.groups = merge_groups(groups.map(|group| locate(journal, device, plan, group)));
        facts.executions = by_site(result.counters);
        (journal.builder.lock()).add_numbered_facts(plan.kernel.id, facts);
        return None;
    }
    // Some versions of the Sanitizer do report TMA loads.
    let mut unseen = plan.unseen.clone();
    unseen.retain(|class| !result.groups.iter().any(|it| it.classes.contains(class)));
    let locate = |groups: Vec<RawGroup>| {
        let ends = Vec::from_iter(groups.iter().map(|it| it.end));
        let groups =
            Vec::from_iter((groups.into_iter()).map(|group| locate(journal, device, plan, group)));
        let reached = plan.footprint.strongly_reached.as_deref();
        let words = (plan.kernel.strong).words(
            groups.iter().zip(ends),
            &unseen,
            plan.grid.block_count(),
            reached,
        );
        (groups, words)
    };
    let (groups, mut words) = locate(std::mem::take(&mut result.groups));
    if plan.machine_code.is_some() {
        let readers = &plan.kernel.learned.readers;
        facts.coarse |= readers.learn(&plan.kernel.graph, &groups) & plan.line_classes != 0;
    }
    facts.groups = merge_groups(groups);
    if let Some((folded, tracing)) = folded.zip(journal.mode.tracing()) {
        // Where a fence was dropped, its accesses would be taken for another's.
        facts.kept_by_threads = (folded.kept_by_threads).filter(|_| result.dropped_events == 0);
        let (traced, traced_words) = locate(folded.groups);
        let of_shadow = std::mem::replace(&mut facts.groups, merge_groups(traced));
        let groups = &facts.groups;
        let shadows_words = std::mem::replace(&mut words, traced_words);
        if tracing.cross_check {
            journal.note(match (&of_shadow, shadows_words.outline()) == (groups, words.outline()) {
                true => "trace and shadow agree on a launch.".into(),
                false => format!(
                    "trace and shadow differ in {}: {groups:?} {words:?} against {of_shadow:?} {shadows_words:?}",
                    name()
                ),
            });
        }
        if let Some(why) = left_out(tracing, &result) {
            journal.add_gap(plan.kernel.id, &why, 0, blocks_per_cluster);
            (facts.coarse, words.is_partial) = (true, true);
        }
    }
    let graph = &plan.kernel.graph;
    facts.unseen = unseen;
    facts.single_stores =
        ptx::instrument::single_stores(graph, &mut result.counters, &facts.groups);
    facts.executions = by_site(result.counters);
    match plan.machine_code {
        Some(_) => {
            machine_code::complete(journal, (plan.kernel.id, graph), &plan.skipped, &mut facts)
        }
        None => facts.executions = ptx::instrument::executions(graph, &facts.executions),
    }
    journal.builder.lock().add_facts(plan.kernel.id, facts);
    Some(words)
}

/// Why accesses are missing from the result, if any are. Later launches learn from it.
fn missing_accesses(plan: &Plan, result: &LaunchResult) -> Option<GapReason> {
    let learned = &plan.kernel.learned;
    let has = |trouble: u32| result.trouble & trouble != 0;
    let grown =
        |before: u32, trouble| (before + u32::from(has(trouble))).min(Demand::MOST_OVERFLOWS);
    let (lines, words) = plan.footprint.overflows;
    learned
        .line_overflows
        .fetch_max(grown(lines, SA_LINES_FULL), Relaxed);
    learned
        .word_overflows
        .fetch_max(grown(words, SA_WORDS_FULL), Relaxed);
    let budget = |reason| GapReason::worst_case(plan.footprint.reach, GapCause::Budget, reason);
    let code = |reason| GapReason::worst_case(Scope::Sys, GapCause::Code, reason);
    Some(if has(SA_LINES_FULL) {
        budget("the shadow ran out of memory within its budget")
    } else if has(SA_GROUPS_FULL) {
        budget("it shares memory in more ways than the sweep can list")
    } else if has(SA_UNKNOWN_TENSOR) {
        code("one of its tensor maps is of a kind that is not understood")
    } else if has(SA_UNKNOWN_CODE) {
        code("code outside the kernel's own section touched global memory")
    } else if has(SA_LANES_SPLIT) {
        code(
            "a warp stayed split after a __syncwarp(), so it may not have run as it does without hooks",
        )
    } else if plan.machine_code.is_some()
        && !has(SA_PATCHES_RAN)
        && result.groups.is_empty()
        && result.counters.iter().all(|&count| count == 0)
    {
        GapReason::unknown("the Compute Sanitizer's patches reported nothing")
    } else if writes_read_only(plan, &result.groups) {
        learned.wrote_read_only.store(true, Relaxed);
        let reason = "it wrote to an allocation whose loads were not recorded";
        GapReason::worst_case(Scope::Sys, GapCause::Launch, reason)
    } else {
        return None;
    })
}

fn writes_read_only(plan: &Plan, groups: &[RawGroup]) -> bool {
    let (footprint, sites) = (&plan.footprint, &plan.kernel.graph.sites);
    let is_inside = |group: &&RawGroup| {
        let mut places = footprint.read_only.iter().flatten();
        places.any(|&place| footprint.regions[place].span().contains(&group.address.0))
    };
    let is_written = |group: &RawGroup| {
        let mut accesses = sites.iter().filter_map(|site| site.op.access());
        accesses
            .any(|it| it.kind.writes() && it.class.is_some_and(|it| group.classes.contains(&it)))
    };
    !plan.skipped.is_empty() && groups.iter().filter(is_inside).any(is_written)
}

fn left_out(tracing: &Tracing, result: &LaunchResult) -> Option<GapReason> {
    let reason = if result.dropped_events > 0 {
        tracing.files.count_drops(result.dropped_events);
        "the trace dropped events when its buffer was full"
    } else if tracing.level == Level::Sampling {
        "only a sample of its accesses was recorded"
    } else {
        return None;
    };
    Some(GapReason::new(
        GapEffect::Untypical,
        GapCause::Sampled,
        reason,
    ))
}

fn locate(journal: &Journal, device: u32, plan: &Plan, group: RawGroup) -> Group {
    let address = group.address.0;
    let planned = plan
        .footprint
        .place_of(address)
        .map(|place| &plan.footprint.regions[place]);
    let now = journal.allocations.lock().holding(address).cloned();
    let region = planned
        .cloned()
        .or_else(|| now.clone())
        .or_else(|| regions::described(address))
        .or_else(|| regions::of_driver(address, device));
    let all = journal.allocations.lock();
    let kind = |region: &Region| all.kind(region, device);
    // It may have been shared since the launch, and outside the plan's regions a group spans a page.
    let widest = match planned {
        Some(_) => now.as_ref().map(kind),
        None => all.kind_of_page(address, device),
    };
    let own = region.as_ref().map_or(MemoryKind::Unknown, kind);
    Group {
        level: group.level,
        classes: group.classes,
        memory: widest.map_or(own, |widest| widest.max(own)),
        words: group.words,
        address: group.address,
        allocation: region.as_ref().map(Region::allocation),
    }
}
