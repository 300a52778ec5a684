//! Possible races in compiled kernels. The facts are made up: blocks share all of each array.

use crate::support::{in_repository, optimised, text_of};
use scope_advice_core::analysis::{Options, analyze};
use scope_advice_core::code::{ptx::Module, source};
use scope_advice_core::model::*;
use std::collections::BTreeSet;

const SOURCE: &str = "src/core/tests/ptx/inputs/races.cu";
const BLOCKS: u64 = 64;

/// By the start of a kernel's name: the race of its broken form.
const EXPECTED: [(&str, RaceKind, &str); 13] = [
    ("early_", RaceKind::DataRace, "releases before its block"),
    ("late_", RaceKind::DataRace, "Not every thread"),
    ("acquire_", RaceKind::DataRace, "An acquire is missing"),
    ("release_", RaceKind::DataRace, "A release is missing"),
    ("narrow_", RaceKind::DataRace, "need gpu scope"),
    ("weak_", RaceKind::DataRace, "must be taken and freed"),
    ("outside_", RaceKind::DataRace, "without the lock"),
    ("unchecked_", RaceKind::DataRace, "neither a release"),
    (
        "lost_without",
        RaceKind::LostUpdate,
        "An acquire is missing",
    ),
    ("lost_by_two", RaceKind::LostUpdate, "precedes the unlock"),
    ("lost_by_block", RaceKind::LostUpdate, "taking of the lock"),
    ("lost_outside", RaceKind::LostUpdate, "without the lock"),
    ("stale_", RaceKind::StaleRead, "need gpu scope"),
];

fn facts(graph: &SiteGraph, words: u64, lines: &[&str]) -> Facts {
    let is_own = |site: &Site, access: &Access| {
        let at = source::user_frame(&site.origin.frames).filter(|at| at.file.ends_with("races.cu"));
        access.kind.writes() && at.is_some_and(|at| lines[at.line as usize - 1].contains("out["))
    };
    let accesses = || (graph.sites.iter()).filter_map(|site| Some((site, site.op.access()?)));
    let own = accesses().filter(|(site, access)| is_own(site, access));
    let own = own.fold(0, |all, (_, access)| all | access.address_from.bases);
    let group = |array: u64| {
        let users = accesses().filter(|(_, it)| (it.address_from.bases & !own) >> array & 1 == 1);
        let classes = BTreeSet::from_iter(users.filter_map(|(_, it)| it.class));
        (!classes.is_empty()).then(|| Group {
            level: Scope::Gpu,
            classes: Vec::from_iter(classes),
            memory: MemoryKind::Device,
            words,
            address: Address(array << 20),
            allocation: None,
        })
    };
    Facts {
        groups: (0..64).filter_map(group).collect(),
        executions: graph.scoped_sites().map(|(site, _)| (site, 1)).collect(),
        ..Facts::of_launch(BLOCKS, 128)
    }
}

#[test]
fn a_broken_kernel_has_its_race_and_a_mended_one_has_none() {
    let module = Module::parse(&optimised(&in_repository(SOURCE))).unwrap();
    let text = text_of(SOURCE);
    let lines = Vec::from_iter(text.lines());
    let kernels = lines.iter().filter(|it| it.starts_with("KERNEL(")).count();
    assert_eq!(module.kernel_names().count(), 2 * kernels);

    let mut wrong = Vec::new();
    for mangled in module.kernel_names() {
        let name = source::demangle(mangled);
        let name = name.trim_start_matches("void ");

        let mut kernel = module.read_kernel(mangled).unwrap().to_kernel();
        let words = if name.starts_with("edge_") { 1 } else { 128 };
        kernel.facts = vec![facts(&kernel.graph, BLOCKS * words, &lines)];
        let recording = Recording {
            runs: vec![Run::default()],
            kernels: vec![kernel],
            ..Recording::default()
        };
        let races = analyze(&recording, &Options::default()).races;
        let is_broken = mangled.contains("ILb0E");
        let expected = EXPECTED
            .iter()
            .find(|it| is_broken && name.starts_with(it.0));
        let is_right = match (expected, &races[..]) {
            (Some((_, kind, why)), [race]) => race.kind == *kind && race.why.contains(why),
            (expected, found) => expected.is_none() && found.is_empty(),
        };
        if !is_right {
            let found = Vec::from_iter(races.iter().map(|race| (race.kind, &race.why)));
            wrong.push(format!("{name}: {found:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
