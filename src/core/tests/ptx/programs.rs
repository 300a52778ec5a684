//! `ptxas` accepts the instrumented kernels of what real compilers make.

use crate::compilers;
use crate::support::{
    SHADOW, TRACE, assert_assembles, in_parallel, in_repository, optimised, ptxas, read, text_of,
};
use crate::units::units;
use scope_advice_core::code::image::Code;
use scope_advice_core::code::ptx::instrument::{self, Hooks};
use scope_advice_core::code::ptx::{Module, rewrite};
use scope_advice_core::model::{Op, SiteGraph};
use std::path::PathBuf;

/// Between them: locks, libcu++, cooperative groups, module variables, TMA and clusters.
const VARIED_CASES: [&str; 6] = [
    "nested_locks",
    "default_atomic_ref",
    "fence_before_grid_sync",
    "managed_counter",
    "tma_neighbour_tile",
    "cluster_mailbox",
];

fn case(name: &str) -> PathBuf {
    compilers::cases_folder().join(format!("{name}.cu"))
}

/// Checks each kernel that would be recorded, and gives their graphs.
fn check_replacements(text: &str, all_hooks: &[&Hooks]) -> Vec<SiteGraph> {
    check_kernels(&Module::parse(text).unwrap(), |_| true, all_hooks)
}

fn check_kernels(
    module: &Module,
    is_chosen: impl Fn(&str) -> bool,
    all_hooks: &[&Hooks],
) -> Vec<SiteGraph> {
    let mut graphs = Vec::new();
    for name in module.kernel_names().filter(|it| is_chosen(it)) {
        let code = module.read_kernel(name).unwrap();
        if !code.graph.has_scoped_sites() {
            continue;
        }
        assert!(module.may_synchronize(name), "{name}");
        let is_opaque = |op: &&Op| matches!(op, Op::Opaque(_));
        assert_eq!(
            code.graph.sites.iter().map(|site| &site.op).find(is_opaque),
            None,
            "{name}"
        );
        for hooks in all_hooks {
            let replacement =
                instrument::build(module, &code, &crate::support::options(hooks)).unwrap();
            assert_assembles(&replacement.ptx, name);
        }
        let baseline = rewrite::build(module, &code, &[], &[], u32::MAX, None).unwrap();
        let judged = |graph: &SiteGraph| {
            Vec::from_iter(graph.sites.iter().flat_map(|site| site.op.semantics()))
        };
        assert_eq!(
            judged(&read(&baseline.ptx).code.graph),
            judged(&code.graph),
            "{name}"
        );
        graphs.push(code.graph);
    }
    assert!(!graphs.is_empty());
    graphs
}

/// The fences and atomics, each with its outermost line.
fn scoped_lines(graphs: &[SiteGraph]) -> Vec<(String, Option<u32>)> {
    let sites = graphs.iter().flat_map(|graph| &graph.sites);
    let judged = sites.filter(|site| site.op.semantics().is_some());
    judged
        .map(|site| {
            (
                site.origin.instruction.to_string(),
                site.origin.frames.last().map(|at| at.line),
            )
        })
        .collect()
}

#[test]
fn every_case_has_a_replacement_and_its_cubin_carries_the_same_code() {
    let all = units(&compilers::cases(), &compilers::cache_folder());
    in_parallel(all, |unit| {
        let text = optimised(&unit.file);
        let (cubin, _) = ptxas(&text, &["-lineinfo"]).unwrap();
        let embedded = Code::select(&cubin, 90).unwrap();
        let [real, embedded] = [&text, &embedded.ptx()[0]].map(|it| Module::parse(it).unwrap());
        for (index, source) in unit.sources.iter().enumerate() {
            let is_own = |kernel: &str| unit.source_of(kernel) == index;
            let graphs = check_kernels(&real, is_own, &[&SHADOW, &TRACE]);
            let is_varied = VARIED_CASES.iter().any(|name| case(name) == *source);
            let hooks = Vec::from_iter(is_varied.then_some(&*SHADOW));
            let from_cubin = check_kernels(&embedded, is_own, &hooks);
            assert_eq!(
                scoped_lines(&from_cubin),
                scoped_lines(&graphs),
                "{source:?}"
            );
        }
    });
}

#[test]
fn debug_builds_and_other_targets_have_replacements() {
    let debug = VARIED_CASES.map(|name| (name, "-G -ptx -arch=compute_90a"));
    let older = VARIED_CASES[..4]
        .iter()
        .map(|&name| (name, "-O3 -ptx -arch=compute_75"));
    let portable = [("cluster_mailbox", "-rdc=true -ptx -arch=compute_90")];
    in_parallel(
        debug.into_iter().chain(older).chain(portable),
        |(name, flags)| {
            let ptx = compilers::nvcc(flags, &case(name), "ptx");
            check_replacements(&std::fs::read_to_string(ptx).unwrap(), &[&SHADOW, &TRACE]);
        },
    );
}

#[test]
fn cubs_scan_and_radix_sort_have_replacements() {
    let text = optimised(&in_repository("tests/gpu/programs/cub.cu"));
    assert_eq!(check_replacements(&text, &[&SHADOW, &TRACE]).len(), 3);
}

#[test]
fn variables_printf_and_each_way_to_load_have_replacements() {
    in_parallel(["module_data", "loads"], |name| {
        let source = in_repository(&format!("tests/gpu/programs/accesses/{name}.cu"));
        check_replacements(&optimised(&source), &[&SHADOW]);
    });
}

fn triton(name: &str) -> String {
    text_of(&format!("src/core/tests/ptx/inputs/triton_{name}.ptx"))
}

#[test]
fn tritons_atomics_are_on_their_python_lines() {
    let source = text_of("src/core/tests/ptx/inputs/triton_kernels.py");
    let calls = scoped_lines(&check_replacements(
        &triton("locked_sum"),
        &[&SHADOW, &TRACE],
    ));
    let expected = [
        ("relaxed.add", "tl.atomic_add"),
        ("cas", "tl.atomic_cas"),
        ("release.exch", "tl.atomic_xchg"),
    ];
    assert_eq!(calls.len(), expected.len());
    for ((opcode, line), (operation, call)) in calls.iter().zip(expected) {
        assert!(opcode.contains(operation), "{opcode}");
        assert!(
            source
                .lines()
                .nth(line.unwrap() as usize - 1)
                .unwrap()
                .contains(call)
        );
    }
}

#[test]
fn tritons_tensor_maps_and_specialised_warps_have_replacements() {
    // Triton 3.6 cannot specialise a kernel that has an atomic, so this one is given a fence.
    let specialised = triton("specialised").replacen("ret;", "fence.acq_rel.gpu; ret;", 1);
    assert!(read(&specialised).code.uses_setmaxnreg);
    in_parallel([triton("built_maps"), specialised], |text| {
        check_replacements(&text, &[&SHADOW, &TRACE]);
        let code = read(&text).code;
        assert!(
            !code.roots.untraced_accesses,
            "each map leads to a parameter"
        );
    });
}

#[test]
fn tritons_product_for_blackwell_is_understood_and_has_a_replacement() {
    let graphs = check_replacements(&triton("in_tensor_memory"), &[&SHADOW]);
    let mut opcodes = graphs[0].sites.iter().map(|it| &it.origin.instruction);
    assert!(opcodes.any(|it| it.starts_with("tcgen05.mma")));
}
