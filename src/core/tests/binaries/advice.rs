//! Both readers' graphs of each case, judged on the same made-up facts.

use crate::toolchain::{Compiled, cases, read_ptx, read_sass, user_line};
use scope_advice_core::analysis;
use scope_advice_core::code::image::Code;
use scope_advice_core::model::*;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

const SEEDS: u64 = 24;
const WORDS: usize = 3;

/// The line and the class of each access that may be global.
fn classes(graph: &SiteGraph) -> impl Iterator<Item = (u32, ClassId)> {
    graph.sites.iter().filter_map(|site| match &site.op {
        Op::Access(access) => Some((user_line(site), access.class?)),
        _ => None,
    })
}

/// One launch in which everything ran, and each of the `global` lines touched one word. The seed
/// gives the words and their levels.
fn facts(graph: &SiteGraph, global: &BTreeSet<u32>, seed: u64) -> Facts {
    let mut random = fastrand::Rng::with_seed(seed);
    let levels = [Scope::Block, Scope::Block, Scope::Cluster, Scope::Gpu];
    let levels = [(); WORDS].map(|()| random.choice(levels).unwrap());
    let word_of_line = [(); 64].map(|()| random.usize(..WORDS));
    let (mut by_word, mut quiet) = ([(); WORDS].map(|()| BTreeSet::new()), BTreeSet::new());
    for (line, class) in classes(graph) {
        match global.contains(&line) {
            true => by_word[word_of_line[line as usize % 64]].insert(class),
            false => quiet.insert(class),
        };
    }
    let groups = (0..)
        .zip(levels)
        .zip(by_word)
        .map(|((word, level), classes)| Group {
            level,
            classes: classes.into_iter().collect(),
            memory: MemoryKind::Device,
            words: 1,
            address: Address(0x1000 * word),
            allocation: None,
        });
    let judged = graph
        .iter()
        .filter(|(_, site)| site.op.semantics().is_some());
    Facts {
        blocks_per_cluster: if levels.contains(&Scope::Cluster) {
            2
        } else {
            1
        },
        groups: groups.filter(|group| !group.classes.is_empty()).collect(),
        quiet,
        executions: judged.map(|(id, _)| (id, 100)).collect(),
        ..Facts::of_launch(8, 128)
    }
}

fn judge(kernels: &[Kernel], global: &BTreeSet<u32>, seed: u64) -> Findings {
    let mut recording = Recording {
        runs: vec![Run::default()],
        kernels: kernels.to_vec(),
        ..Recording::default()
    };
    for kernel in &mut recording.kernels {
        kernel.facts.push(facts(&kernel.graph, global, seed));
        // Only the PTX reader traces addresses to arguments, which lets it advise more.
        for site in &mut kernel.graph.sites {
            if let Op::Access(access) = &mut site.op {
                access.address_from.bases = 0;
            }
        }
    }
    analysis::analyze(&recording, &analysis::Options::default())
}

/// The scope that safe advice leaves to each operation.
fn scopes(findings: &Findings) -> BTreeMap<(u32, SiteKind), Option<Scope>> {
    let scope = |verdict: &Verdict| {
        let Place::Line { line, .. } = verdict.place else {
            panic!("{verdict:?} has no line");
        };
        let safe = verdict
            .advice
            .iter()
            .find(|advice| advice.confidence == Confidence::Safe);
        (
            (line, verdict.kind),
            safe.map_or(Some(verdict.semantics.scope), |advice| advice.scope),
        )
    };
    let verdicts = findings.verdicts.iter();
    verdicts
        .filter(|verdict| !verdict.kind.is_hoppers())
        .map(scope)
        .collect()
}

/// Each case, with its kernels from PTX and from machine code.
fn readings() -> Vec<(PathBuf, [Vec<Kernel>; 2])> {
    let mut readings = Vec::new();
    for (unit, compiled) in Compiled::together(&cases(), "90a") {
        let cubin = compiled.cubin("-lineinfo");
        // The cubin's own PTX, in which code that nvcc gave no line has the same one as in the cubin.
        let mut from_ptx = read_ptx(&Code::select(&cubin, 90).unwrap().ptx()[0]);
        // Only PTX shows spins, locks and constants.
        for site in from_ptx.iter_mut().flat_map(|it| &mut it.graph.sites) {
            if let Op::Access(access) = &mut site.op {
                (access.idiom, access.operands) = Default::default();
            }
        }
        let from_sass = read_sass(&cubin, &from_ptx);
        for (index, case) in unit.sources.iter().enumerate() {
            let is_own = |kernel: &&Kernel| unit.source_of(&kernel.name) == index;
            let own = |all: &Vec<Kernel>| all.iter().filter(is_own).cloned().collect();
            readings.push((case.clone(), [&from_ptx, &from_sass].map(own)));
        }
    }
    readings
}

#[test]
fn every_case_gets_the_same_scopes_from_its_machine_code() {
    let (mut faults, mut advised) = (Vec::new(), BTreeSet::new());
    let (mut hidden_races, mut wider) = (0, 0);
    for (case, [from_ptx, from_sass]) in readings() {
        let global: BTreeSet<_> = from_ptx
            .iter()
            .flat_map(|kernel| classes(&kernel.graph))
            .map(|(line, _)| line)
            .collect();
        for seed in 0..SEEDS {
            let [ptx, sass] = [&from_ptx, &from_sass].map(|kernels| judge(kernels, &global, seed));
            // In machine code any two barriers of one number may meet, which can hide a race.
            if sass.races.is_empty() && !ptx.races.is_empty() {
                hidden_races += 1;
                continue;
            }
            let (expected, found) = (scopes(&ptx), scopes(&sass));
            // The paths through such meetings can also put another fence next to a conflict.
            let keeps_more = found.keys().eq(expected.keys())
                && found.values().zip(expected.values()).all(|(a, b)| a >= b);
            wider += u64::from(keeps_more && found != expected);
            if !keeps_more {
                faults.push(format!(
                    "{case:?}, seed {seed}: {found:?}, not {expected:?}"
                ));
            }
            advised.extend(found.into_values());
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(hidden_races < SEEDS, "{hidden_races}");
    assert!(wider <= 2, "machine code got less advice {wider} times");
    assert_eq!(advised.len(), 1 + Scope::ALL.len());
}
