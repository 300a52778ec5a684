//! Runs NVIDIA's compilers, and keeps their output for other tests and later runs.

use scope_advice_core::code::source::sha256_hex;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

/// The folders that programs include from, besides their own.
const INCLUDED: [&str; 3] = [
    "tests/cases",
    "tests/cases/trust/common",
    "tests/gpu/programs",
];

/// Tests of several packages get the same path, and so share what is compiled.
pub fn in_repository(path: &str) -> PathBuf {
    let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let root = folders.find(|folder| folder.join("Cargo.lock").exists());
    root.unwrap().canonicalize().unwrap().join(path)
}

pub fn cases_folder() -> PathBuf {
    in_repository("tests/cases")
}

pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    paths
}

pub fn cases() -> Vec<PathBuf> {
    let cases = files(&cases_folder(), "cu");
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

/// All that decides what the command writes.
fn key(command: &Command, inputs: &[&Path]) -> String {
    let mut key = run(Command::new(command.get_program()).arg("--version")).unwrap();
    key.extend(format!("{command:?} {:?}", std::env::var_os("NVCC_APPEND_FLAGS")).bytes());
    let own = inputs.iter().map(|input| input.with_file_name(""));
    for folder in own.chain(INCLUDED.map(in_repository)) {
        key.extend(files(&folder, "cuh").iter().flat_map(|header| read(header)));
    }
    key.extend(inputs.iter().flat_map(|input| read(input)));
    sha256_hex(&key)
}

/// The path of what `program OPTIONS INPUTS -o PATH` writes.
pub fn build(program: &str, options: &str, inputs: &[&Path], extension: &str) -> PathBuf {
    let mut command = Command::new(program);
    command.args(options.split_whitespace()).args(inputs);
    if program.ends_with("nvcc") {
        for folder in INCLUDED {
            command.arg("-I").arg(in_repository(folder));
        }
    }

    let folder = cache_folder();
    let stem = inputs[0].file_stem().unwrap().to_str().unwrap();
    let name = format!(
        "{}-{}.{extension}",
        stem.split('-').next().unwrap(),
        &key(&command, inputs)[..12]
    );
    let path = folder.join(&name);
    // Tests that run side by side often want the same file at the same time.
    static TURNS: Mutex<BTreeMap<String, Arc<Mutex<()>>>> = Mutex::new(BTreeMap::new());
    let turn = Arc::clone(TURNS.lock().unwrap().entry(name.clone()).or_default());
    let _turn = turn.lock();
    if !path.exists() {
        let scratch = tempfile::tempdir_in(&folder).unwrap();
        let output = scratch.path().join(name);
        command.arg("-o").arg(&output);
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

/// The PTX of an optimised build with lines, which is what most tests ask for.
pub fn optimised_ptx(source: &Path, arch: &str) -> PathBuf {
    nvcc(
        &format!("-O3 -lineinfo -ptx -arch=compute_{arch}"),
        source,
        "ptx",
    )
}
