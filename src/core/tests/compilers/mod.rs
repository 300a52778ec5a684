//! Runs NVIDIA's compilers, and keeps their output for other tests and later runs.

use scope_advice_core::code::source::sha256_hex;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

pub fn cases_folder() -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cases");
    folder.canonicalize().unwrap()
}

fn files(extension: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(cases_folder()).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    paths
}

pub fn cases() -> Vec<PathBuf> {
    let cases = files("cu");
    assert!(cases.len() > 20);
    cases
}

pub fn read(path: &Path) -> Vec<u8> {
    std::fs::read(path).unwrap()
}

pub fn run(command: &mut Command) -> Result<Vec<u8>, String> {
    let program = command.get_program().to_owned();
    let output = command.output().unwrap_or_else(|cause| {
        panic!("{program:?} must be on PATH, as tests/run arranges: {cause}")
    });
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
    }
}

pub fn cache_folder() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("binaries");
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// The path of what `program OPTIONS INPUTS -o PATH` writes.
pub fn build(program: &str, options: &str, inputs: &[&Path], extension: &str) -> PathBuf {
    static SHARED: OnceLock<Vec<u8>> = OnceLock::new();
    let shared = SHARED.get_or_init(|| {
        let mut key = run(Command::new("nvcc").arg("--version")).unwrap();
        key.extend(files("cuh").iter().flat_map(|header| read(header)));
        key
    });
    let mut key = [shared, format!("{program} {options} {inputs:?}").as_bytes()].concat();
    key.extend(inputs.iter().flat_map(|input| read(input)));

    let folder = cache_folder();
    let stem = inputs[0].file_stem().unwrap().to_str().unwrap();
    let name = format!(
        "{}-{}.{extension}",
        stem.split('-').next().unwrap(),
        &sha256_hex(&key)[..12]
    );
    let path = folder.join(&name);
    // Tests that run side by side often want the same file at the same time.
    static TURNS: Mutex<BTreeMap<String, Arc<Mutex<()>>>> = Mutex::new(BTreeMap::new());
    let turn = Arc::clone(TURNS.lock().unwrap().entry(name.clone()).or_default());
    let _turn = turn.lock();
    if !path.exists() {
        let scratch = tempfile::tempdir_in(&folder).unwrap();
        let output = scratch.path().join(name);
        let mut command = Command::new(program);
        command
            .args(options.split_whitespace())
            .args(inputs)
            .arg("-o")
            .arg(&output);
        run(&mut command).unwrap_or_else(|error| panic!("{command:?}: {error}"));
        std::fs::rename(output, &path).unwrap();
    }
    path
}

pub fn nvcc(options: &str, source: &Path, extension: &str) -> PathBuf {
    build(
        "nvcc",
        &format!("-std=c++17 {options}"),
        &[source],
        extension,
    )
}
