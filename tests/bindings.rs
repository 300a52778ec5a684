//! The committed Rust bindings are what bindgen makes of the headers. They are committed so that building
//! the tool needs no libclang and no toolkit. Set `UPDATE_BINDINGS=1` to rewrite them.

use std::path::{Path, PathBuf};

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn check(builder: bindgen::Builder, path: &str) {
    let generated = builder
        .raw_line("// Made by bindgen in tests/bindings.rs.")
        .disable_header_comment()
        .generate_comments(false)
        .layout_tests(false)
        .derive_default(true)
        .prepend_enum_name(false)
        .generate()
        .expect("bindgen needs libclang and the headers")
        .to_string();
    if std::env::var_os("UPDATE_BINDINGS").is_some() {
        std::fs::write(repository(path), &generated).unwrap();
    }
    let committed = std::fs::read_to_string(repository(path)).unwrap();
    assert!(
        committed == generated,
        "{path} is stale: run this test with UPDATE_BINDINGS=1"
    );
}

#[test]
fn rust_and_cuda_agree_on_the_shadow() {
    let header = repository("device/layout.h");
    let builder = bindgen::builder().header(header.to_str().unwrap());
    let builder = builder
        .allowlist_item("SA_.*|Sa.*")
        .blocklist_type("SaArena|SaGroup");
    check(builder, "src/core/shadow/layout.rs");
}

#[test]
fn the_sanitizer_bindings_match_the_vendor_headers() {
    let nvcc = which::which("nvcc").expect("nvcc is not on PATH: use tests/run");
    let toolkit = nvcc
        .canonicalize()
        .unwrap()
        .ancestors()
        .nth(2)
        .unwrap()
        .to_owned();
    let folders = ["include", "compute-sanitizer/include"];
    let builder = bindgen::builder()
        .header_contents("wrapper.h", "#include <sanitizer.h>")
        .clang_args(folders.map(|folder| format!("-I{}", toolkit.join(folder).display())))
        .allowlist_type("Sanitizer_(LaunchData|InstructionId|CallbackIdLaunch)")
        .allowlist_function(
            "sanitizer(Subscribe|GetCallbackState|EnableCallback|AddPatches|PatchInstructions|GetResultString)",
        )
        .allowlist_function(
            "sanitizer(PatchModule|UnpatchModule|SetCallbackData|SetLaunchCallbackData|GetFunctionPcAndSize)",
        )
        .dynamic_library_name("Api")
        .dynamic_link_require_all(true)
        .wrap_unsafe_ops(true);
    check(builder, "src/preload/sanitizer/bindings.rs");
}
