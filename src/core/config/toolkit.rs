//! Where NVIDIA's Compute Sanitizer library may be. Nothing here loads it or runs a program.

use super::variable;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const LIBRARY: &str = "libsanitizer-public.so";

/// Under a toolkit, a conda environment, `/usr`, or a wheel's folder.
const IN_PREFIX: &[&str] = &[
    "compute-sanitizer",
    "lib",
    "lib64",
    "lib/nvidia-cuda-toolkit/compute-sanitizer",
    "lib/x86_64-linux-gnu",
    "lib/aarch64-linux-gnu",
];

/// The first `libsanitizer-public.so` in: `SCOPE_ADVICE_SANITIZER` (the file or its folder, and
/// then nowhere else), `LD_LIBRARY_PATH`, the toolkit, and NVIDIA's Python wheels.
pub fn sanitizer_library() -> Option<PathBuf> {
    let system = ["/usr/local/cuda", "/opt/cuda", "/usr/local", "/usr"];
    find(&|name| std::env::var_os(name), &system)
}

fn find(lookup: &dyn Fn(&str) -> Option<OsString>, system: &[&str]) -> Option<PathBuf> {
    let path = |name| lookup(name).filter(|v| !v.is_empty()).map(PathBuf::from);
    let list = |name| -> Vec<PathBuf> {
        std::env::split_paths(&lookup(name).unwrap_or_default())
            .filter(|folder| folder.is_absolute())
            .collect()
    };
    if let Some(chosen) = path(variable::SANITIZER) {
        return [chosen.join(LIBRARY), chosen]
            .into_iter()
            .find(|file| file.is_file());
    }

    let mut prefixes: Vec<PathBuf> = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"]
        .into_iter()
        .filter_map(path)
        .collect();
    for folder in list("PATH") {
        let nvcc = folder.join("nvcc").canonicalize().ok();
        prefixes.extend(folder.parent().map(Path::to_owned));
        prefixes.extend(nvcc.and_then(|nvcc| Some(nvcc.parent()?.parent()?.to_owned())));
    }
    prefixes.extend(path("HOME").map(|home| home.join(".local")));
    prefixes.extend(system.iter().map(PathBuf::from));

    let wheels = (prefixes.iter().flat_map(|prefix| python_packages(prefix)))
        .chain(list("PYTHONPATH"))
        .flat_map(|packages| children(&packages.join("nvidia"), ""));
    let installed = (prefixes.iter().cloned().chain(wheels))
        .flat_map(|prefix| IN_PREFIX.iter().map(move |folder| prefix.join(folder)));
    (list("LD_LIBRARY_PATH").into_iter().chain(installed))
        .map(|folder| folder.join(LIBRARY))
        .find(|file| file.is_file())
}

fn python_packages(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    children(&prefix.join("lib"), "python3")
        .into_iter()
        .flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name)))
}

fn children(folder: &Path, starting_with: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries
        .filter(|entry| (entry.file_name().to_string_lossy()).starts_with(starting_with))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}
