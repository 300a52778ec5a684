//! What the newest toolkit makes, beside what the pinned one makes of the same source.

use crate::toolchain::{build, cases_folder, nvcc, read, read_ptx, run, sample, user_line};
use scope_advice_core::code::image::{self, Code};
use scope_advice_core::model::{Kernel, Op, Site};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

const NEWEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools/cuda-newest/bin");

fn newest_nvcc(options: &str, source: &Path) -> Vec<u8> {
    let program = format!("{NEWEST}/nvcc");
    let options = format!("-std=c++17 {options}");
    read(&build(&program, &options, &[source], "fatbin"))
}

#[test]
fn a_concatenated_fatbin_holds_the_same_code() {
    let targets = [
        "80,code=[sm_80,compute_80]",
        "90a,code=[sm_90a,compute_90a]",
        "100,code=[sm_100,sm_103]",
    ];
    let targets = targets
        .map(|it| format!("-gencode arch=compute_{it}"))
        .join(" ");
    for options in ["--compress-mode=speed", "-lineinfo -Xptxas -dlcm=cg"] {
        let [apart, together] = ["", "-concat"].map(|concat| {
            newest_nvcc(
                &format!("-fatbin {targets} {options} {concat}"),
                &sample("idle.cu"),
            )
        });
        assert!(apart != together);
        assert_eq!(image::archs_in(&together).unwrap().len(), 4);
        for device in [80, 90, 103, 120] {
            let [apart, together] = [&apart, &together].map(|it| Code::select(it, device).unwrap());
            let kernel = "_Z4idlePi";
            assert!(together.cubin_of(kernel).is_some() || together.ptx()[0].contains(kernel));
            assert_eq!(
                (together.arch(), together.ptx()),
                (apart.arch(), apart.ptx())
            );
            assert_eq!(
                together.cubin().map(<[u8]>::len),
                apart.cubin().map(<[u8]>::len)
            );
            assert!(
                together.ptxas_options("_Z4idlePi", "") == apart.ptxas_options("_Z4idlePi", "")
            );
        }
        // Damage to its headers gives an error or other code, and no panic.
        for at in 0..1024 {
            let mut damaged = together.clone();
            damaged[at] ^= 0x55;
            let _ = Code::select(&damaged, 90).map(|code| code.ptx().len());
        }
    }
}

/// Each kind of fence and each unknown site, with its line. Compilers differ in the number of copies.
fn fences(image: &[u8]) -> BTreeSet<(u32, String)> {
    let code = Code::select(image, 90).unwrap();
    let kernels: Vec<Kernel> = code.ptx().iter().flat_map(|text| read_ptx(text)).collect();
    let sites = kernels.iter().flat_map(|kernel| &kernel.graph.sites);
    let sites =
        sites.filter(|site| matches!(site.op, Op::Fence(_) | Op::ProxyFence(_) | Op::Opaque(_)));
    // They also differ in which line of a long `asm` they name.
    let line = |site: &Site| match site.op {
        Op::Fence(_) => user_line(site),
        _ => site.origin.frames.last().map_or(0, |frame| frame.line),
    };
    sites
        .map(|site| (line(site), format!("{:?}", site.op)))
        .collect()
}

#[test]
fn its_ptx_and_its_cubins_give_the_fences_of_the_pinned_toolkit() {
    for name in [
        "default_atomic_ref.cu",
        "cluster_mailbox.cu",
        "tma_own_tile.cu",
    ] {
        let source = cases_folder().join(name);
        let options = |code| format!("-O3 -lineinfo -fatbin -gencode arch=compute_90a,code={code}");
        let wanted = fences(&read(&nvcc(&options("compute_90a"), &source, "fatbin")));
        assert!(!wanted.is_empty(), "{name}");
        for code in ["compute_90a", "sm_90a"] {
            assert_eq!(
                fences(&newest_nvcc(&options(code), &source)),
                wanted,
                "{name} as {code}"
            );
        }
    }
}

/// The number of sites of a kernel with these statements, or `None` if one is unknown. `ptxas` must take it.
fn sites(target: &str, statements: &str, after: &str) -> Option<usize> {
    let text = format!(
        ".version 9.5\n.target {target}\n.address_size 64\n.file 1 \"a.py\"\n.file 2 \"a.ir\"
        .visible .entry k() {{ .reg .b64 a; .reg .b32 s, x; .reg .b8 v; .reg .pred p, q;\n{statements};\n}}\n{after}\n"
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &text).unwrap();
    let mut ptxas = Command::new(format!("{NEWEST}/ptxas"));
    run(ptxas
        .arg(file.path())
        .args(["-arch", target, "-o", "/dev/null"]))
    .unwrap_or_else(|error| panic!("{statements}: {error}"));
    let sites = read_ptx(&text).remove(0).graph.sites;
    (!sites.iter().any(|site| matches!(site.op, Op::Opaque(_)))).then_some(sites.len())
}

#[test]
fn the_directives_of_ptx_9_5_are_read_past() {
    let source =
        ".nv_intermediate_source_section {\n.code_block {\n.ir_name: \"TileIR\"\n.sourceFileName: 2
        .source_begin\nany text: } \" /* membar.gl;\n.source_end\n}\n}";
    let metadata = ".metadata_section {\n.metadata_domain 1\n.metadata 0 { \"name\", \"}\" }\n}";
    let wanted = sites("sm_107f", "membar.gl", "");
    assert!(wanted.is_some());
    assert_eq!(
        sites(
            "sm_107f",
            ".loc 1 2 3\n.loc_intermediate 2 5 1\nmembar.gl",
            source
        ),
        wanted
    );
    assert_eq!(sites("sm_107f", "membar.gl", metadata), wanted);
}

#[test]
fn the_qualifiers_of_ptx_9_5_are_known_unless_they_move_an_access() {
    let load = "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes";
    let wide =
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster";
    for (new, old) in [
        (
            "mbarrier.init.layout::v1.shared.b64 [s], 1",
            "mbarrier.init.shared.b64 [s], 1",
        ),
        (
            "mbarrier.check_layout.layout::v1.shared::cta.b64 p, [s]",
            "ret",
        ),
        (
            "mbarrier.try_wait.parity.phase_type::primary.acquire.cta.shared::cta.b64 p|q, [s], 0",
            "mbarrier.try_wait.parity.shared.b64 p, [s], 0",
        ),
        (
            "mbarrier.arrive.release.cluster.shared::cluster.multicast::cluster::32b.b64 _, [s], 1, x",
            "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [s]",
        ),
        (
            &format!("{load}.ignore_oob [s], [a], 64, x, x, [s]"),
            &format!("{load} [s], [a], 64, [s]"),
        ),
        (
            &format!("{wide}::32b [s], [a], 64, [s], x"),
            &format!("{wide} [s], [a], 64, [s], 3"),
        ),
        (
            &format!(
                "{wide}::32b.mbarrier::report::validity::per_element::ff [s], [a], 64, [s], x"
            ),
            &format!("{wide} [s], [a], 64, [s], 3"),
        ),
        (
            "cp.async.bulk.prefetch.tensor.1d.L2.global.tile.L2::evict_last.override::global_address [a, a, {x}]",
            "ret",
        ),
        (
            "cp.async.bulk.wait_group.sync_restrict::proxy::async 0",
            "ret",
        ),
        (
            "ld.global.proxy::readonly.u32 x, [a]",
            "ld.global.u32 x, [a]",
        ),
    ] {
        let [new_sites, old_sites] = [new, old].map(|it| sites("sm_107a", it, ""));
        assert!(new_sites.is_some() && new_sites == old_sites, "{new}");
    }
    for unknown in [
        "cp.async.bulk.tensor.1d.global.shared::cta.tile.bulk_group.override::global_address [a, a, {x}], [s]",
        "mbarrier.try_wait.parity.phase_type::primary.acquire.cta.shared::cta.b64 p|q, v, [s], 0",
        "fence.alias.sync_restrict::read.release.sys",
        "fabric.submit",
    ] {
        assert_eq!(sites("sm_107a", unknown, ""), None, "{unknown}");
    }
}
