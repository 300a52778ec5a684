//! Runs `checks.cpp`: the parts of the device code that also compile for the host.

use std::process::Command;

#[test]
fn owner_codes_and_tensor_boxes_agree_with_their_references() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("checks");
    let mut build = cc::Build::new();
    build
        .cpp(true)
        .std("c++17")
        .opt_level(1)
        .debug(false)
        .cargo_metadata(false);
    let target = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let mut compiler = build
        .host(&target)
        .target(&target)
        .get_compiler()
        .to_command();
    compiler.args([
        "-Wno-unknown-pragmas",
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/device/checks.cpp"),
        "-o",
    ]);
    assert!(compiler.arg(&program).status().unwrap().success());
    let output = Command::new(program).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "ok\n");
}
