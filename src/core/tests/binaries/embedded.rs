//! The PTX that a cubin carries, against the PTX that it was compiled from.

use crate::toolchain::{
    Compiled, build, cases, cases_folder, in_repository, linked_program, read, read_ptx, sample,
    user_line,
};
use scope_advice_core::code::image::{self, Code};
use scope_advice_core::model::{Access, Op, Site};

fn restored(cubin: &[u8]) -> String {
    let code = Code::select(cubin, 90).unwrap();
    assert_eq!(code.ptx().len(), 1);
    code.ptx()[0].clone()
}

fn has_line(site: &Site) -> bool {
    site.op.semantics().is_some() || matches!(site.op, Op::Access(Access { class: Some(_), .. }))
}

/// For each fence, atomic and global access: its real line, and the restored one.
fn line_pairs(compiled: &Compiled, options: &str) -> Vec<(u32, u32)> {
    let sites = |text: &str| {
        let sites = read_ptx(text)
            .into_iter()
            .flat_map(|kernel| kernel.graph.sites);
        sites.filter(has_line).collect::<Vec<_>>()
    };
    let (real, restored) = (
        sites(&compiled.ptx()),
        sites(&restored(&compiled.cubin(options))),
    );
    assert_eq!(real.len(), restored.len());
    let pairs = real
        .iter()
        .zip(&restored)
        .inspect(|(real, restored)| assert_eq!(real.op.semantics(), restored.op.semantics()));
    // Code that nvcc merged from several lines has none, and ptxas gives it that of its neighbour.
    let pairs = pairs.filter(|(real, _)| user_line(real) != 0 || real.op.semantics().is_some());
    pairs
        .map(|(real, restored)| (user_line(real), user_line(restored)))
        .collect()
}

#[test]
fn every_site_of_every_case_gets_its_own_line() {
    for (unit, compiled) in Compiled::together(&cases(), "90a") {
        let mut kernels = read_ptx(&compiled.ptx());
        kernels.retain(|it| {
            it.graph
                .sites
                .iter()
                .any(|site| has_line(site) && user_line(site) != 0)
        });
        for (index, case) in unit.sources.iter().enumerate() {
            assert!(
                kernels.iter().any(|it| unit.source_of(&it.name) == index),
                "{case:?}"
            );
        }
        let (case, pairs) = (unit.sources, line_pairs(&compiled, "-lineinfo"));
        assert!(
            !pairs.is_empty() && pairs.iter().all(|(real, restored)| real == restored),
            "{case:?}: {pairs:?}"
        );
    }
}

#[test]
fn a_debug_build_gets_its_lines() {
    for name in ["two_fences_one_job.cu", "default_atomic_ref.cu"] {
        let pairs = line_pairs(&Compiled::new(&cases_folder().join(name), "90", "-G"), "-g");
        assert!(
            !pairs.is_empty() && pairs.iter().all(|(real, restored)| real == restored),
            "{name}: {pairs:?}"
        );
    }
}

#[test]
fn adjoining_inlined_calls_keep_their_own_lines() {
    let pairs = line_pairs(
        &Compiled::optimised(&sample("adjacent.cu"), "90"),
        "-lineinfo",
    );
    assert_eq!(pairs, Vec::from_iter((5..=11).map(|line| (line, line))));
}

#[test]
fn library_code_gets_no_wrong_line() {
    let cub = in_repository("tests/gpu/programs/cub.cu");
    let pairs = line_pairs(&Compiled::optimised(&cub, "90a"), "-lineinfo");
    assert!(
        pairs
            .iter()
            .all(|(real, restored)| real == restored || *restored == 0)
    );
    assert!(pairs.iter().filter(|(_, restored)| *restored != 0).count() > pairs.len() * 3 / 4);
}

#[test]
fn the_restored_text_compiles() {
    let folder = tempfile::tempdir().unwrap();
    let case = cases_folder().join("default_atomic_ref.cu");
    for (nvcc_options, ptxas_options) in [("-O3 -lineinfo", "-lineinfo"), ("-G", "-g")] {
        let path = folder.path().join("restored.ptx");
        let text = restored(&Compiled::new(&case, "90", nvcc_options).cubin(ptxas_options));
        assert_eq!(text.contains(".target sm_90, debug"), nvcc_options == "-G");
        std::fs::write(&path, text.replace(", debug", "")).unwrap();
        let cubin = build("ptxas", "-arch=sm_90 -lineinfo", &[&path], "cubin");
        assert!(Code::select(&read(&cubin), 90).unwrap().ptx()[0].contains("fence.sc.sys"));
        std::fs::remove_file(cubin).unwrap();
    }
}

#[test]
fn a_device_link_gives_a_text_for_each_translation_unit() {
    let program = read(&linked_program("-lineinfo"));
    let code = Code::select(image::fatbins_in(&program).unwrap()[0], 90).unwrap();
    let callee = code
        .ptx()
        .iter()
        .find(|text| text.contains("membar.gl"))
        .unwrap();
    assert_eq!(code.ptx().len(), 2);
    assert!(
        callee.contains(".loc 1 3 0\nmembar.gl;") && callee.contains("linked_callee.cu\""),
        "{callee}"
    );
}
