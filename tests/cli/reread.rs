//! The recorded cases, with their kernels compiled and read again today. A recording holds the site
//! graphs of the day it was made, so by itself it cannot show a fault in a reader.

use crate::support::*;
use scope_advice_core::code::image::Code;
use scope_advice_core::model::*;
use scope_advice_core::{code::ptx, code::source, recording};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each variant of the fixtures, and the file that the recorder would read its kernels from.
const VARIANTS: [(&str, &str); 2] = [("default", "ptx"), ("cubin", "cubin")];

fn tests_folder() -> PathBuf {
    Path::new(REPOSITORY).join("tests")
}

fn fixture(variant: &str, case: &Path) -> PathBuf {
    let name = case.file_stem().unwrap().display();
    tests_folder().join(format!("fixtures/cases/{variant}/{name}.sarec"))
}

fn recorded_cases() -> Vec<PathBuf> {
    let folders = ["cases", "cases/trust", "cases/protocols", "cases/races"]
        .map(|name| fs::read_dir(tests_folder().join(name)).unwrap());
    let mut cases = Vec::from_iter(
        folders
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path()),
    );
    cases.retain(|path| {
        path.extension().is_some_and(|it| it == "cu") && fixture("default", path).exists()
    });
    cases.sort();
    assert!(cases.len() > 20);
    cases
}

/// Leaves `case.ptx`, and `case.cubin` if that was recorded too.
fn compile(lab: &Lab, case: &Path) {
    let mut nvcc = lab.command_of(
        "nvcc".as_ref(),
        "-std=c++17 -O3 -arch=compute_90a -lineinfo -ptx -o case.ptx",
    );
    for folder in ["cases", "cases/trust/common"] {
        nvcc.arg("-I").arg(tests_folder().join(folder));
    }
    finish(nvcc.arg(case)).exits(0);
    if fixture("cubin", case).exists() {
        let words = "-arch=sm_90a -lineinfo case.ptx -o case.cubin";
        finish(&mut lab.command_of("ptxas".as_ref(), words)).exits(0);
    }
}

/// Puts today's graphs into the recording, and gives how many. Other units' kernels stay as they are.
fn read_again(recording: &mut Recording, image: &[u8]) -> usize {
    let code = Code::select(image, 90).unwrap();
    let module = ptx::Module::parse(&code.ptx()[0]).unwrap();
    let mut count = 0;
    for kernel in &mut recording.kernels {
        if kernel.code == CodeKind::Ptx && module.kernel_names().any(|name| name == kernel.name) {
            let mut today = module.read_kernel(&kernel.name).unwrap().to_kernel();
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

/// The compiler is pinned, so an instruction is where it was, whatever numbers its site and class now have.
fn renumber(facts: &mut Facts, old: &SiteGraph, new: &SiteGraph) {
    let operations = |graph: &SiteGraph| {
        let mut all: BTreeMap<_, Vec<(SiteId, Option<ClassId>)>> = BTreeMap::new();
        for (id, Site { op, origin, .. }) in graph.iter() {
            let (kind, class) = match op {
                Op::Access(access) => (Some(access.kind), access.class),
                Op::Fence(_) => (None, None),
                _ => continue,
            };
            let place = (
                origin.function.clone(),
                origin.offset,
                origin.instruction.clone(),
                kind,
            );
            all.entry(place).or_default().push((id, class));
        }
        all
    };
    let (old, new) = (operations(old), operations(new));
    assert!(
        old.keys().eq(new.keys()),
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

/// Gives how many kernels were read again.
fn grade(case: &Path) -> usize {
    let (lab, mut count) = (Lab::new(), 0);
    compile(&lab, case);
    for (variant, extension) in VARIANTS {
        if !fixture(variant, case).exists() {
            continue;
        }
        let mut recording = recording::read(&fixture(variant, case)).unwrap();
        count += read_again(
            &mut recording,
            &fs::read(lab.path(&format!("case.{extension}"))).unwrap(),
        );
        lab.save("today.sarec", &recording);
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
        let mut grader = lab.command_of("python3".as_ref(), "");
        grader.arg(tests_folder().join("cases/grade.py"));
        finish(grader.args(["--reports", "."]).arg(case))
            .exits(0)
            .prints("1 of 1 cases hold");
    }
    count
}

#[test]
fn the_labels_hold_with_todays_reading_of_the_code() {
    let cases = recorded_cases();
    let kernels: usize = std::thread::scope(|scope| {
        let halves = cases.chunks(cases.len().div_ceil(2));
        let workers =
            halves.map(|half| scope.spawn(|| half.iter().map(|case| grade(case)).sum::<usize>()));
        Vec::from_iter(workers)
            .into_iter()
            .map(|worker| worker.join().unwrap())
            .sum()
    });
    assert!(
        kernels > cases.len(),
        "only {kernels} kernels were read again"
    );
}
