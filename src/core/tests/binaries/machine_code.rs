//! The graphs read from machine code, against the PTX reader's graphs of the same source.

use crate::toolchain::{
    Compiled, StandIn, build, cases, cases_folder, linked_program, read, read_ptx, read_sass,
    sample, user_line,
};
use scope_advice_core::code::image::{self, Code};
use scope_advice_core::code::sass;
use scope_advice_core::model::{Barrier, Kernel, Op, Order, Scope, Site, SiteGraph, Space};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// What a site that matters to the rules is, in words that do not depend on the reader.
fn describe(site: &Site) -> Option<String> {
    let what = match &site.op {
        Op::Access(access) if access.class.is_some() || site.op.semantics().is_some() => {
            format!("{:?} {:?}", access.kind, access.strength)
        }
        // Machine code does not say whether it is `.aligned`.
        Op::Barrier(Barrier::Block {
            id,
            whole_block,
            waits,
            ..
        }) => format!("barrier {:?}", (id, whole_block, waits)),
        Op::Fence(_) | Op::Opaque(_) | Op::Barrier(Barrier::Cluster { .. }) => {
            format!("{:?}", site.op)
        }
        _ => return None,
    };
    Some(match site.op.semantics() {
        Some(_) => format!("{what} on line {}", user_line(site)),
        None => what,
    })
}

/// Each pair of sites of which the second can follow the first, where one of them is judged.
fn order(graph: &SiteGraph) -> BTreeSet<(String, String)> {
    let mut pairs = BTreeSet::new();
    for first in &graph.sites {
        let Some(name) = describe(first) else {
            continue;
        };
        let (mut seen, mut pending) = (BTreeSet::new(), first.next.clone());
        while let Some(id) = pending.pop() {
            let second = graph.site(id);
            if seen.insert(id) {
                pending.extend(&second.next);
                let is_scoped = first.op.semantics().or(second.op.semantics()).is_some();
                pairs.extend(
                    describe(second)
                        .filter(|_| is_scoped)
                        .map(|second| (name.clone(), second)),
                );
            }
        }
    }
    pairs
}

fn described(kernel: &Kernel, is_wanted: fn(&Op) -> bool) -> BTreeSet<String> {
    let sites = kernel.graph.sites.iter().filter(|site| is_wanted(&site.op));
    sites.filter_map(describe).collect()
}

fn proxy_lines(kernel: &Kernel) -> BTreeSet<u32> {
    let sites = kernel
        .graph
        .sites
        .iter()
        .filter(|site| matches!(site.op, Op::ProxyFence(_)));
    sites.map(user_line).collect()
}

/// As it must be, if the kernel or its caller calls through a pointer.
fn assert_numbered(cubin: &[u8], kernel: &Kernel) {
    let numbering = sass::Numbering::new(cubin, &kernel.name).unwrap();
    for Site { op, origin, .. } in &kernel.graph.sites {
        let entry = numbering.table.entry(&origin.function, origin.offset);
        if op.access().is_some_and(|it| it.class.is_some()) {
            assert!(entry.is_some_and(|it| it.class.is_some()), "{origin:?}");
        } else if matches!(op, Op::Barrier(Barrier::Block { .. })) {
            assert!(entry.is_some(), "{origin:?}");
        }
    }
}

fn assert_same_graphs(compiled: &Compiled, options: &str) {
    let (from_ptx, cubin) = (read_ptx(&compiled.ptx()), compiled.cubin(options));
    for (ptx, sass) in from_ptx.iter().zip(read_sass(&cubin, &from_ptx)) {
        let kernel = (compiled, &ptx.name);
        assert!(
            sass::may_synchronize(&cubin, &sass.name).unwrap(),
            "{kernel:?}"
        );
        assert_eq!(
            described(&sass, |_| true),
            described(ptx, |_| true),
            "{kernel:?}"
        );
        assert_numbered(&cubin, &sass);
        assert_eq!(proxy_lines(&sass), proxy_lines(ptx), "{kernel:?}");
        let (expected, found) = (order(&ptx.graph), order(&sass.graph));
        // The PTX reader can tell that a generic address is in shared memory.
        let is_generic =
            |site: &Site| matches!(&site.op, Op::Access(access) if access.space == Space::Generic);
        let may_have_more = sass.graph.sites.iter().any(is_generic);
        let mut more = Vec::from_iter(found.difference(&expected));
        more.retain(|(first, second)| {
            !(may_have_more && (first.ends_with("Plain") || second.ends_with("Plain")))
        });
        let differences: Vec<_> = expected.difference(&found).chain(more).collect();
        assert!(differences.is_empty(), "{kernel:?}: {differences:#?}");
    }
}

/// The cases that need nothing newer than sm_75.
fn portable_cases() -> Vec<PathBuf> {
    let is_portable = |case: &PathBuf| {
        let text = String::from_utf8(read(case)).unwrap();
        !text.contains("tma.cuh") && !text.contains("__cluster_dims__")
    };
    cases().into_iter().filter(is_portable).collect()
}

#[test]
fn every_case_reads_as_its_ptx_on_sm_75() {
    for (_, compiled) in Compiled::together(&portable_cases(), "75") {
        assert_same_graphs(&compiled, "-lineinfo");
    }
}

#[test]
fn every_case_reads_as_its_ptx_on_sm_86() {
    for (_, compiled) in Compiled::together(&portable_cases(), "75") {
        assert_same_graphs(&compiled.for_arch("86"), "-lineinfo");
    }
}

#[test]
fn every_case_reads_as_its_ptx_on_sm_90() {
    for (_, compiled) in Compiled::together(&cases(), "90a") {
        assert_same_graphs(&compiled, "-lineinfo");
    }
}

#[test]
fn calls_and_jump_tables_are_followed() {
    let compiled = Compiled::optimised(&sample("jumps.cu"), "90");
    assert!(compiled.ptx().contains("call.uni"));
    assert_same_graphs(&compiled, "-lineinfo");
    let debug_build = Compiled::new(&cases_folder().join("one_line_two_kernels.cu"), "90", "-G");
    assert_same_graphs(&debug_build, "-g");
}

#[test]
fn without_lines_every_case_has_the_same_fences() {
    let fences = |kernel: &Kernel| -> BTreeSet<_> {
        let fences = described(kernel, |op| match op {
            // An acquire load can be read as this fence.
            Op::Fence(semantics) => semantics.order != Order::Acquire,
            _ => matches!(op, Op::Opaque(_)),
        });
        fences
            .iter()
            .map(|text| text.split(" on line").next().map(String::from))
            .collect()
    };
    for (_, compiled) in Compiled::together(&cases(), "90a") {
        let compiled = compiled.without_lines();
        let from_ptx = read_ptx(&compiled.ptx());
        for (ptx, sass) in from_ptx
            .iter()
            .zip(read_sass(&compiled.cubin(""), &from_ptx))
        {
            assert_eq!(fences(&sass), fences(ptx), "{}", ptx.name);
            assert!(
                sass.graph
                    .sites
                    .iter()
                    .all(|site| site.origin.frames.is_empty())
            );
        }
    }
}

#[test]
fn a_fence_in_another_translation_unit_has_a_site_for_each_call() {
    let program = read(&linked_program("-lineinfo"));
    let code = Code::select(image::fatbins_in(&program).unwrap()[0], 90).unwrap();
    let cubin = code.cubin().unwrap();
    let names = sass::synchronizing_kernels(cubin).unwrap();
    assert_eq!(names, ["_Z7producePiS_i"]);
    let kernel = sass::Disassembler::find()
        .unwrap()
        .read_kernel(cubin, names[0])
        .unwrap();
    let fences = kernel
        .graph
        .sites
        .iter()
        .filter(|site| matches!(site.op, Op::Fence(_) | Op::Opaque(_)));
    let lines: Vec<Vec<_>> = fences
        .map(|site| site.origin.frames.iter().map(|frame| frame.line).collect())
        .collect();
    // The `printf` on line 9 is opaque.
    assert_eq!(lines, [vec![9], vec![3, 11], vec![3, 13]]);
}

#[test]
fn local_functions_of_one_name_are_told_apart() {
    let compile = |options| build("nvcc", options, &[&sample("namesakes.cu")], "o");
    let units = ["-arch=sm_90 -dc -DFIRST", "-arch=sm_90 -dc"].map(compile);
    let cubin = read(&build(
        "nvcc",
        "-arch=sm_90 -dlink -cubin",
        &[&units[0], &units[1]],
        "cubin",
    ));
    let scopes = |kernel: Result<Kernel, _>| {
        let sites = kernel.unwrap().graph.sites.into_iter();
        assert!(!sites.clone().any(|it| matches!(it.op, Op::Opaque(_))));
        Vec::from_iter(sites.filter_map(|it| Some(it.op.semantics()?.scope)))
    };
    let disassembler = sass::Disassembler::find().unwrap();
    let together = disassembler
        .read_kernels(&cubin, &["both", "second"])
        .unwrap();
    let wanted = [vec![Scope::Block, Scope::Sys], vec![Scope::Sys]];
    assert_eq!(Vec::from_iter(together.into_iter().map(scopes)), wanted);
    assert_eq!(
        scopes(disassembler.read_kernel(&cubin, "second")),
        wanted[1]
    );
}

#[test]
fn a_condition_among_the_operands_is_a_branch_like_a_guard() {
    let graphs = |case: &str, from: &str, spellings: [&str; 2]| {
        let stand_in = StandIn::new(&Compiled::optimised(&cases_folder().join(case), "90a"));
        let listing = stand_in.listing.split(' ').filter(|word| !word.is_empty());
        let listing = Vec::from_iter(listing).join(" ");
        assert!(listing.contains(from), "{listing}");
        spellings.map(|to| stand_in.read(&listing.replace(from, to)).unwrap().graph)
    };
    let [guarded, operand] = graphs("last_block_reduce.cu", "@P0 EXIT", ["@P0 EXIT", "EXIT P0"]);
    assert_eq!(operand, guarded);
    for (from, spellings) in [
        (
            "CALL.REL.NOINC",
            ["@P5 CALL.REL.NOINC", "CALL.REL.NOINC P5,"],
        ),
        (
            "RET.REL.NODEC",
            ["@!P5 RET.REL.NODEC", "RET.REL.NODEC !P5,"],
        ),
    ] {
        let [guarded, operand] = graphs("one_line_two_kernels.cu", from, spellings);
        assert_eq!(operand, guarded, "{from}");
    }
}
