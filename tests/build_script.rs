//! `build.rs` builds the preload library and embeds it. `tests/run` hands it one that is already built, so
//! here it runs in a workspace of the same shape whose crates have no dependencies.

use std::fs;
use std::path::Path;
use std::process::Command;

const MANIFEST: &str = r#"
package = { name = "scope-advice", edition = "2024" }
workspace.members = ["src/core", "src/preload"]
profile.release.panic = "abort"
"#;
const CORE_MANIFEST: &str = r#"
package = { name = "scope-advice-core", edition = "2024" }
lib.path = "lib.rs"
"#;
const PRELOAD_MANIFEST: &str = r#"
package = { name = "scope-advice-preload", edition = "2024" }
lib = { path = "lib.rs", crate-type = ["cdylib"] }
dependencies.scope-advice-core.path = "../core"
"#;
const PRELOAD: &str = r#"
#[cfg(not(panic = "unwind"))]
compile_error!("the library must be able to catch its panics");
#[unsafe(no_mangle)]
pub extern "C" fn text() -> *const u8 { scope_advice_core::TEXT.as_ptr() }
"#;
const COMMAND: &str = r#"
fn main() {
    let library = include_bytes!(concat!(env!("OUT_DIR"), "/scope-advice.so"));
    print!("{} {}", env!("PRELOAD_HASH"), String::from_utf8_lossy(library));
}
"#;

fn cargo(root: &Path, words: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(words.split(' ')).current_dir(root);
    cargo.env("CARGO_TARGET_DIR", root.join("target"));
    for name in [
        "SCOPE_ADVICE_PREBUILT_PRELOAD",
        "CLIPPY_ARGS",
        "RUSTC_WORKSPACE_WRAPPER",
    ] {
        cargo.env_remove(name);
    }
    let output = cargo.output().unwrap();
    let messages = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{messages}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_embedded_library_follows_its_sources() {
    let root = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    write("build.rs", include_str!("../build.rs"));
    write("Cargo.toml", MANIFEST);
    write("src/main.rs", COMMAND);
    write("src/core/Cargo.toml", CORE_MANIFEST);
    write("src/preload/Cargo.toml", PRELOAD_MANIFEST);
    write("src/preload/lib.rs", PRELOAD);
    let [first, second] = ["the first text", "the second text"].map(|text| {
        let core = format!("pub const TEXT: &str = {text:?};");
        write("src/core/lib.rs", &core);
        let printed = cargo(root.path(), "run --offline --release");
        let (hash, library) = printed.split_once(' ').unwrap();
        assert!(library.starts_with("\x7fELF") && library.contains(text));
        hash.to_owned()
    });
    assert_ne!(first, second);
}
