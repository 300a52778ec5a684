//! Times the analysis of large made-up kernels: `cargo bench -p scope-advice-core`.

use scope_advice_core::analysis::{self, Options};
use scope_advice_core::code::ptx;
use scope_advice_core::model::{Address, MemoryKind, Scope};
use scope_advice_core::model::{ClassId, Facts, Group, Kernel, Op, Recording, Run, Status};
use std::time::Instant;

/// Each is repeated, on lines of its own, until the kernel is large enough.
const SHAPES: [(&str, &str); 3] = [
    (
        "a lock in each stage",
        "{ SPIN: atom.global.cas.b32 %r1, [%rd1], 0, 1; setp.ne.s32 %p1, %r1, 0; @%p1 bra SPIN; }
         membar.gl;
         ld.global.u32 %r2, [%rd1+4]; st.global.u32 [%rd1+4], %r2;
         membar.gl;
         atom.global.exch.b32 %r3, [%rd1], 0;
         bar.sync 0;",
    ),
    (
        "fenced stages between one wait and one signal",
        "ld.global.u32 %r2, [%rd1+4]; st.shared.u32 [%r2], %r2;
         membar.gl;
         bar.sync 0;
         ld.shared.u32 %r2, [%r2]; st.global.u32 [%rd1+4], %r2;",
    ),
    (
        "ordered atomics and warp barriers",
        "ld.global.u32 %r2, [%rd1+4];
         atom.global.acq_rel.gpu.add.u32 %r1, [%rd1], %r2;
         bar.warp.sync -1;
         st.global.u32 [%rd1+4], %r1;",
    ),
];

fn kernel(stage: &str, stages: usize) -> Kernel {
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64
        .visible .entry large(.param .u64 words) {{
        .reg .b32 %r<4>; .reg .b64 %rd1; .reg .pred %p1;
        ld.param.u64 %rd1, [words];
        START: atom.global.add.u32 %r1, [%rd1], 0; setp.eq.s32 %p1, %r1, 0; @%p1 bra START;
        membar.gl;
        {}
        membar.gl; red.global.add.u32 [%rd1], 1; ret; }}",
        stage.repeat(stages)
    );
    let module = ptx::Module::parse(&text).expect("the text is PTX");
    module
        .read_kernel("large")
        .expect("within the limits")
        .to_kernel()
}

/// One launch in which all blocks share one word with the atomics, and others with the rest.
fn facts(kernel: &Kernel) -> Facts {
    let group = |strong: bool| {
        let mut classes: Vec<ClassId> = (kernel.graph.sites.iter())
            .filter_map(|site| match &site.op {
                Op::Access(access) if site.op.semantics().is_some() == strong => access.class,
                _ => None,
            })
            .collect();
        classes.sort_unstable();
        classes.dedup();
        Group {
            level: Scope::Gpu,
            classes,
            memory: MemoryKind::Device,
            words: 1,
            address: Address(if strong { 0 } else { 4 }),
            allocation: None,
        }
    };
    let scoped_sites = kernel.graph.scoped_sites();
    Facts {
        groups: vec![group(true), group(false)],
        executions: scoped_sites.map(|(site, _)| (site, 528)).collect(),
        ..Facts::of_launch(132, 128)
    }
}

fn main() {
    println!("| kernel | sites | operations | unknown | seconds |\n|---|---|---|---|---|");
    for (name, stage) in SHAPES {
        let sites_of = |stages| kernel(stage, stages).graph.sites.len();
        for sites in [5_000_usize, 25_000] {
            let mut kernel = kernel(stage, sites.div_ceil(sites_of(2) - sites_of(1)));
            kernel.facts.push(facts(&kernel));
            let sites = kernel.graph.sites.len();
            let recording = Recording {
                runs: vec![Run::default()],
                kernels: vec![kernel],
                ..Recording::default()
            };
            let start = Instant::now();
            let verdicts = analysis::analyze(&recording, &Options::default()).verdicts;
            let seconds = start.elapsed().as_secs_f64();
            let unknown = verdicts.iter().filter(|it| it.status == Status::Unknown);
            println!(
                "| {name} | {sites} | {} | {} | {seconds:.2} |",
                verdicts.len(),
                unknown.count()
            );
        }
    }
}
