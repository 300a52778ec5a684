//! From Triton's cache to a patch, with no GPU.

use crate::support::*;
use serde_json::Value;

const SCRIPT: &str = r#"import sys, triton
import triton.language as tl

@triton.jit
def sums(data, flag):
    lanes = tl.arange(0, 256)
    tl.atomic_add(data + lanes, tl.load(data + 256 + lanes))  # relax
    tl.atomic_add(  # relax
        data, tl.sum(tl.load(data + lanes)))

@triton.jit
def last_block(data, flag):
    tl.atomic_add(data, 1.0)
    if tl.atomic_add(flag, 1) == 7:
        tl.store(data + 1, tl.load(data))

@triton.jit
def signal(data, flag):
    tl.store(data, 1.0)
    tl.atomic_add(flag, 1, sem="release")

for name in sys.argv[1:]:
    source = triton.compiler.ASTSource(globals()[name], {"data": "*fp32", "flag": "*i32"})
    triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", 90, 32))
"#;

fn compile(lab: &Lab, kernels: &str) {
    let mut python = lab.command_of("python3".as_ref(), &format!("ops.py {kernels}"));
    let inherited = ["HOME", "PYTHONPATH"].map(|name| Some((name, std::env::var_os(name)?)));
    python.envs(inherited.into_iter().flatten());
    finish(python.env("TRITON_CACHE_DIR", "triton")).exits(0);
}

#[test]
fn a_cache_feeds_explain_baseline_and_patch_and_its_old_builds_are_passed_over() {
    let lab = Lab::new();
    lab.write("ops.py", SCRIPT);
    compile(&lab, "sums last_block signal");
    lab.run("inspect triton --record cache.sarec --fail-on safe --json first.json")
        .exits(0)
        .says("read 3 kernels for sm_90 in 3 files");
    let report = lab.run("report cache.sarec --format json --fail-on review");
    let report: Value = serde_json::from_str(&report.exits(1).stdout).unwrap();
    assert_eq!(report, lab.json("first.json"));
    assert_eq!(report["summary"]["review"], 2);
    assert_eq!(report["summary"]["needed"], 3);

    (lab.run("explain cache.sarec ops.py:7").exits(0)).prints("check: no other kernel");
    (lab.run("explain cache.sarec ops.py:20").exits(0)).prints("it releases data");
    lab.run("baseline cache.sarec --out known.json").exits(0);
    (lab.run("inspect triton --baseline known.json --fail-on review")).exits(0);

    assert_eq!(lab.run("patch cache.sarec").exits(0).stdout, "");
    (lab.run("patch cache.sarec --include review --apply")).exits(0);
    let relaxed = SCRIPT
        .replace("lanes))  #", "lanes), sem=\"relaxed\")  #")
        .replace("lanes)))", "lanes)), sem=\"relaxed\")");
    assert_eq!(lab.read("ops.py"), relaxed);

    lab.run("inspect triton").prints("and has changed");
    compile(&lab, "sums");
    lab.run("inspect triton --fail-on review")
        .exits(0)
        .says("passed over 1 build from before the source was edited")
        .prints("5 synchronizing operations in 3 kernels");
}
