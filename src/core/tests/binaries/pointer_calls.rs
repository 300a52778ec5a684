//! A kernel that calls through pointers is recorded by numbers, and read with what it called.

use crate::toolchain::{Compiled, nvcc, read, read_ptx, sample};
use scope_advice_core::code::copies::{self, Unit};
use scope_advice_core::code::image::Cubin;
use scope_advice_core::code::sass::{Disassembler, Numbering};
use scope_advice_core::model::*;
use scope_advice_core::shadow::Entry;
use std::collections::BTreeSet;

/// A launch in which these instructions ran once, and each access touched a word of its own.
fn launch(numbering: &Numbering, ran: &[Entry]) -> Facts {
    let counters = numbering
        .table
        .place((0, 1 << 20), |_| Some((1 << 20, 1 << 20)));
    let count = |site| {
        (
            site,
            ran.iter().filter(|it| it.counted == Some(site)).count() as u64,
        )
    };
    let group = |class| Group {
        level: Scope::Gpu,
        classes: vec![class],
        memory: MemoryKind::Device,
        words: 1,
        address: Address(0),
        allocation: None,
    };
    Facts {
        groups: ran.iter().filter_map(|it| it.class).map(group).collect(),
        executions: counters.counters.into_iter().map(count).collect(),
        ..Facts::of_launch(2, 1)
    }
}

fn fences(graph: &SiteGraph) -> Vec<Scope> {
    let scope = |site: &Site| match site.op {
        Op::Fence(it) => Some(it.scope),
        _ => None,
    };
    graph.sites.iter().filter_map(scope).collect()
}

fn callees_are_followed(options: &str, is_target_seen: bool) {
    let cubin = read(&nvcc(
        &format!("-cubin -arch=sm_90 {options}"),
        &sample("pointers.cu"),
        "cubin",
    ));
    let (parsed, disassembler) = (Cubin::parse(&cubin).unwrap(), Disassembler::find().unwrap());
    assert!(Numbering::suits(
        &disassembler.read_kernel(&cubin, "play").unwrap().graph
    ));
    let numbering = Numbering::new(&cubin, "play").unwrap();
    let entry = |function: &str, offset| *numbering.table.entry(function, offset).unwrap();

    let all = numbering.with_callable(&numbering.called(&[]));
    assert_eq!(BTreeSet::from_iter(all), parsed.callees().collect());

    let mut seen = Vec::new();
    for callee in parsed.callees() {
        let function = parsed
            .functions()
            .find(|it| it.section == callee.section)
            .unwrap();
        let start = Entry {
            class: None,
            ..entry(function.name, callee.offset)
        };
        let called = BTreeSet::from_iter(numbering.called(&[launch(&numbering, &[start])]));
        assert_eq!(
            called,
            parsed
                .callees()
                .filter(|it| *it == callee || !is_target_seen)
                .collect()
        );
        let graph = disassembler
            .read_with_callees(&cubin, "play", &[callee])
            .unwrap()
            .graph;
        assert!(graph.is_understood());

        let accesses = graph
            .sites
            .iter()
            .filter_map(|it| Some((it, it.op.access()?.class?)));
        let (ran, mut classes): (Vec<_>, Vec<_>) = accesses
            .map(|(site, class)| {
                (
                    entry(&site.origin.function, site.origin.offset),
                    vec![class],
                )
            })
            .unzip();
        classes.sort();
        classes.dedup();
        let facts = numbering
            .renumber(&graph, &launch(&numbering, &ran))
            .unwrap();
        assert_eq!(
            Vec::from_iter(facts.groups.into_iter().map(|it| it.classes)),
            classes
        );
        assert!(!facts.coarse && facts.executions.values().all(|&count| count == 1));
        seen.push((fences(&graph), graph, ran));
    }
    seen.sort_by_key(|it| it.0.clone());
    let [(of_publish, _, ran), (of_only_fence, other_graph, _)] = &seen[..] else {
        panic!("{} callees", seen.len());
    };
    assert_eq!(
        [&of_publish[..], of_only_fence],
        [[Scope::Gpu], [Scope::Sys]]
    );
    assert_eq!(
        numbering.renumber(other_graph, &launch(&numbering, ran)),
        None
    );
}

#[test]
fn subroutines_of_the_kernel_are_followed() {
    callees_are_followed("", false);
}

#[test]
fn functions_of_a_linked_program_are_followed() {
    callees_are_followed("-rdc=true", true);
}

#[test]
fn callees_that_call_each_other_are_read_once_each_and_a_destructor_costs_nothing() {
    let cubin = read(&nvcc(
        "-cubin -arch=sm_90",
        &sample("syntax_tree.cu"),
        "cubin",
    ));
    let callees = Numbering::new(&cubin, "evaluate").unwrap().called(&[]);
    let read = Disassembler::find()
        .unwrap()
        .read_with_callees(&cubin, "evaluate", &callees);
    let graph = read.unwrap().graph;
    assert!(graph.is_understood());
    assert_eq!(graph.scoped_sites().count(), 12);
}

#[test]
fn a_callee_without_lines_may_hold_another_kernels_line_until_it_is_read() {
    let cubin = read(&nvcc("-cubin -arch=sm_90", &sample("pointers.cu"), "cubin"));
    let unit = Unit::open(&cubin, 90, Some("app")).unwrap().unwrap();
    let mut kernels = read_ptx(&Compiled::optimised(&sample("adjacent.cu"), "90").ptx());
    kernels.push(
        Disassembler::find()
            .unwrap()
            .read_kernel(&cubin, "play")
            .unwrap(),
    );
    kernels
        .iter_mut()
        .for_each(|it| it.module = Some("app".into()));
    let mut recording = Recording {
        kernels,
        ..Recording::default()
    };
    copies::account(&mut recording, Vec::new(), &unit.code_without_lines());
    let hidden = recording.sources.values().flat_map(|it| &it.hidden_copies);
    let holders = Vec::from_iter(hidden.map(|it| &it.holder));
    assert_eq!(
        holders,
        ["the unit of `play`, which was built without `-lineinfo`"]
    );
}
