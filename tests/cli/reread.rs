//! The recorded cases, with their kernels compiled and read again today. A recording holds the site
//! graphs of the day it was made, so by itself it cannot show a fault in a reader.

#[path = "../../src/core/tests/compilers/mod.rs"]
mod compilers;
#[path = "../../src/core/tests/compilers/units.rs"]
mod units;

use crate::support::*;
use compilers::in_repository;
use scope_advice_core::code::image::Code;
use scope_advice_core::model::*;
use scope_advice_core::{code::ptx, code::source, recording};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

fn fixture(variant: &str, case: &Path) -> PathBuf {
    let name = case.file_stem().unwrap().display();
    in_repository(&format!("tests/fixtures/cases/{variant}/{name}.sarec"))
}

fn recorded_cases(variant: &str) -> Vec<PathBuf> {
    let mut cases = compilers::cases();
    for folder in ["trust", "protocols", "races", "hopper"] {
        cases.extend(compilers::files(
            &compilers::cases_folder().join(folder),
            "cu",
        ));
    }
    // The recording of a dependent launch has only the accesses that race.
    cases.retain(|case| {
        fixture(variant, case).exists() && !case.to_string_lossy().contains("/dependent_")
    });
    assert!(cases.len() > 20);
    cases
}

fn own_name(mangled: &str) -> String {
    units::without_namespace(&source::demangle(mangled))
}

/// Puts today's graphs into the recording, and gives how many. Other units' kernels stay as they are.
fn read_again(recording: &mut Recording, module: &ptx::Module, names: &[&str]) -> usize {
    let mut count = 0;
    for kernel in recording
        .kernels
        .iter_mut()
        .filter(|it| it.code == CodeKind::Ptx)
    {
        if let Some(name) = names
            .iter()
            .find(|it| own_name(it) == own_name(&kernel.name))
        {
            let mut today = module.read_kernel(name).unwrap().to_kernel();
            adopt_paths(&mut today, &mut recording.sources);
            for facts in &mut kernel.facts {
                renumber(facts, &kernel.graph, &today.graph);
            }
            kernel.graph = today.graph;
            count += 1;
        }
    }
    count
}

/// The recording was made on another machine. A file with the same text takes the path that it had there.
fn adopt_paths(kernel: &mut Kernel, recorded: &mut BTreeMap<String, SourceFile>) {
    let mut paths = BTreeMap::new();
    for (path, file) in source::collect(std::slice::from_ref(kernel)) {
        let known = recorded
            .iter()
            .find(|(_, known)| known.sha256 == file.sha256);
        let known = known.map_or_else(|| path.clone(), |(known, _)| known.clone());
        recorded.entry(known.clone()).or_insert(file);
        paths.insert(path, known);
    }
    for Site { origin, .. } in &mut kernel.graph.sites {
        for frame in (origin.frames.iter_mut()).chain(origin.possible_callers.iter_mut().flatten())
        {
            frame.file = paths[&*frame.file].as_str().into();
        }
    }
}

/// The compiler is pinned, so the instructions are in the same order, whatever numbers their sites and classes now have.
fn renumber(facts: &mut Facts, old: &SiteGraph, new: &SiteGraph) {
    let operations = |graph: &SiteGraph| {
        let mut all: BTreeMap<_, Vec<(SiteId, Option<ClassId>)>> = BTreeMap::new();
        for (id, Site { op, origin, .. }) in graph.iter() {
            let (kind, class) = match op {
                Op::Access(access) => (Some(access.kind), access.class),
                Op::Fence(_) => (None, None),
                _ if op.as_written().is_some() => (None, None),
                _ => continue,
            };
            let place = (
                own_name(&origin.function),
                origin.offset,
                origin.instruction.clone(),
                kind,
                origin.frames.first().map(|it| it.line),
            );
            all.entry(place).or_default().push((id, class));
        }
        all
    };
    let (old, new) = (operations(old), operations(new));
    assert_eq!(
        Vec::from_iter(old.keys().map(|it| (&it.0, &it.2, it.3, it.4))),
        Vec::from_iter(new.keys().map(|it| (&it.0, &it.2, it.3, it.4))),
        "other instructions have sites now; if that is right, run tests/gpu/run cases --update-fixtures"
    );
    let (mut sites, mut classes) = (BTreeMap::new(), BTreeSet::new());
    for (old, new) in old.values().flatten().zip(new.values().flatten()) {
        sites.insert(old.0, new.0);
        classes.extend(old.1.zip(new.1));
    }
    let today = |old: &[ClassId]| -> BTreeSet<_> {
        let pairs = classes.iter().filter(|(class, _)| old.contains(class));
        pairs.map(|&(_, class)| class).collect()
    };
    for group in &mut facts.groups {
        group.classes = today(&group.classes).into_iter().collect();
    }
    facts.quiet = today(&Vec::from_iter(facts.quiet.iter().copied()));
    facts.executions = (facts.executions.iter())
        .map(|(site, &count)| (sites[site], count))
        .collect();
}

/// The units that hold the cases of any variant. The cases at the top have those that other tests want too.
fn all_units() -> Vec<units::Unit> {
    let is_at_top = |case: &PathBuf| case.parent() == Some(&compilers::cases_folder());
    let (top, rest): (Vec<_>, _) = recorded_cases("default").into_iter().partition(is_at_top);
    let of = |cases: &Vec<_>| units::units(cases, &compilers::cache_folder());
    [top, rest].iter().flat_map(of).collect()
}

fn write_report(lab: &Lab, case: &Path, recording: &Recording) {
    lab.save("today.sarec", recording);
    let name = case.file_stem().unwrap().display();
    let text = fs::read_to_string(case).unwrap();
    let mut labels = text.lines().filter_map(|line| line.split_once("~ "));
    let rules = if labels.any(|(_, labels)| labels.contains("paper")) {
        "--rules paper"
    } else {
        ""
    };
    lab.run(&format!("report today.sarec --json {name}.json {rules}"))
        .exits(0);
}

/// `compile` gives the file that the recorder would read the kernels of this variant from.
fn grade(variant: &str, mut units: Vec<units::Unit>, compile: fn(&Path) -> PathBuf) {
    let cases = &recorded_cases(variant);
    let (lab, mut kernels) = (Lab::new(), 0);
    units.retain(|unit| unit.sources.iter().any(|it| cases.contains(it)));
    for unit in units {
        let code = Code::select(&compilers::read(&compile(&unit.file)), 90).unwrap();
        let module = ptx::Module::parse(&code.ptx()[0]).unwrap();
        let sources = unit.sources.iter().enumerate();
        for (index, case) in sources.filter(|it| cases.contains(it.1)) {
            let is_own = |name: &&str| unit.source_of(name) == index;
            let names = Vec::from_iter(module.kernel_names().filter(is_own));
            let mut recording = recording::read(&fixture(variant, case)).unwrap();
            kernels += read_again(&mut recording, &module, &names);
            write_report(&lab, case, &recording);
        }
    }
    let mut grader = lab.command_of("python3".as_ref(), "");
    grader.arg(in_repository("tests/cases/grade.py"));
    finish(grader.args(["--reports", "."]).args(cases))
        .exits(0)
        .prints(&format!("{0} of {0} cases hold", cases.len()));
    assert!(
        kernels > cases.len(),
        "only {kernels} kernels were read again"
    );
}

#[test]
fn the_labels_hold_with_todays_reading_of_the_ptx() {
    grade("default", all_units(), |case| {
        compilers::optimised_ptx(case, "90a")
    });
}

#[test]
fn the_labels_hold_with_todays_reading_of_the_cubin() {
    // In the same order, this test would only wait for the PTX that the other is compiling.
    let mut units = all_units();
    units.reverse();
    grade("cubin", units, |case| {
        let ptx = compilers::optimised_ptx(case, "90a");
        compilers::build("ptxas", "-arch=sm_90a -lineinfo", &[&ptx], "cubin")
    });
}
