//! Where the optional pieces of NVIDIA's toolkit may be. Nothing here loads or runs them.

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

const SYSTEM_PREFIXES: &[&str] = &["/usr/local/cuda", "/opt/cuda", "/usr/local", "/usr"];

/// The first `libsanitizer-public.so` in: `SCOPE_ADVICE_SANITIZER` (the file or its folder, and
/// then nowhere else), `SCOPE_ADVICE_TOOLKIT`, `LD_LIBRARY_PATH`, the toolkit, and NVIDIA's Python wheels.
pub fn sanitizer_library() -> Option<PathBuf> {
    Machine::THIS.sanitizer_library()
}

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{} is from before CUDA 12.9: run `pip install nvidia-cuda-sanitizer-api`, and set {} to its folder",
    .0.display(),
    variable::SANITIZER
)]
pub struct OldSanitizer(PathBuf);

/// Refuses a library from before CUDA 12.9, which takes a patch for bulk stores and never places it.
/// None tells its version, but each knows the driver's calls of its own day by their numbers.
pub fn check_sanitizer(
    library: &Path,
    knows_call: impl FnOnce(u32) -> bool,
) -> Result<(), OldSanitizer> {
    const CU_GREEN_CTX_GET_ID: u32 = 782;
    match knows_call(CU_GREEN_CTX_GET_ID) {
        true => Ok(()),
        false => Err(OldSanitizer(library.into())),
    }
}

/// A program such as `nvdisasm`: in `SCOPE_ADVICE_TOOLKIT`, on `PATH`, in the toolkit, or in NVIDIA's Python wheels.
pub fn toolkit_program(name: &str) -> Option<PathBuf> {
    Machine::THIS.program(name)
}

/// The folder of NVIDIA's wheels, if `pip` installed them together with this command.
pub fn wheels_beside(command: &Path) -> Option<PathBuf> {
    let prefix = command.parent()?.parent()?;
    // `pip install --target` puts the packages beside `bin`.
    let packages = python_packages(prefix).chain([prefix.to_owned()]);
    packages
        .filter(|folder| !children(folder, "scope_advice-").is_empty())
        .map(|folder| folder.join("nvidia/cu13"))
        .find(|folder| folder.is_dir())
}

struct Machine<'a> {
    variables: &'a dyn Fn(&str) -> Option<OsString>,
    system_prefixes: &'a [&'a str],
}

impl Machine<'_> {
    const THIS: Machine<'static> = Machine {
        variables: &|name| std::env::var_os(name),
        system_prefixes: SYSTEM_PREFIXES,
    };

    fn sanitizer_library(&self) -> Option<PathBuf> {
        match self.path(variable::SANITIZER) {
            Some(file) if file.is_file() => return Some(file),
            Some(folder) => return first_file([folder], LIBRARY),
            None => {}
        }
        let inside = |prefix: PathBuf| IN_PREFIX.iter().map(move |folder| prefix.join(folder));
        let chosen = self.path(variable::TOOLKIT).into_iter().flat_map(inside);
        let installed = self.prefixes().into_iter().flat_map(inside);
        let folders = chosen.chain(self.list("LD_LIBRARY_PATH")).chain(installed);
        first_file(folders, LIBRARY)
    }

    fn program(&self, name: &str) -> Option<PathBuf> {
        let installed = || self.prefixes().into_iter().map(|prefix| prefix.join("bin"));
        let chosen = self.path(variable::TOOLKIT).map(|it| it.join("bin"));
        let first = chosen.into_iter().chain(self.list("PATH"));
        first_file(first, name).or_else(|| first_file(installed(), name))
    }

    /// Folders that may hold a toolkit's `bin` and `lib`, the likeliest first.
    fn prefixes(&self) -> Vec<PathBuf> {
        let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"];
        let mut prefixes = Vec::from_iter(named.into_iter().filter_map(|name| self.path(name)));
        for folder in self.list("PATH") {
            let nvcc = folder.join("nvcc").canonicalize().ok();
            prefixes.extend(nvcc.and_then(|nvcc| Some(nvcc.parent()?.parent()?.to_owned())));
            prefixes.extend(folder.parent().map(Path::to_owned));
        }
        prefixes.extend(self.path("HOME").map(|home| home.join(".local")));
        prefixes.extend(self.system_prefixes.iter().map(PathBuf::from));
        let wheels: Vec<_> = (prefixes.iter().flat_map(|prefix| python_packages(prefix)))
            .chain(self.list("PYTHONPATH"))
            .flat_map(|packages| children(&packages.join("nvidia"), ""))
            .collect();
        [prefixes, wheels].concat()
    }

    fn path(&self, variable: &str) -> Option<PathBuf> {
        let value = (self.variables)(variable).filter(|value| !value.is_empty());
        value.map(PathBuf::from)
    }

    /// Relative entries are left out: they would load code from wherever the program happens to run.
    fn list(&self, variable: &str) -> Vec<PathBuf> {
        std::env::split_paths(&(self.variables)(variable).unwrap_or_default())
            .filter(|folder| folder.is_absolute())
            .collect()
    }
}

fn first_file(folders: impl IntoIterator<Item = PathBuf>, name: &str) -> Option<PathBuf> {
    let mut files = folders.into_iter().map(|folder| folder.join(name));
    files.find(|file| file.is_file())
}

fn python_packages(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    // Red Hat's Python keeps compiled packages under `lib64`.
    (["lib", "lib64"].map(|lib| children(&prefix.join(lib), "python3")))
        .into_iter()
        .flatten()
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Where `file` is found with this one variable set to `folder`; all under a new folder.
    fn found(variable: &str, folder: &str, file: &str) -> bool {
        let root = tempfile::tempdir().unwrap();
        let file = root.path().join(file);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(&file, "").unwrap();
        let machine = Machine {
            variables: &|name| (name == variable).then(|| root.path().join(folder).into()),
            system_prefixes: &[],
        };
        machine.sanitizer_library().or(machine.program("nvdisasm")) == Some(file)
    }

    #[test]
    fn each_way_of_installing_is_found() {
        let wheel = "env/lib/python3.12/site-packages/nvidia/cu13";
        for (variable, folder, holder) in [
            ("CUDA_HOME", "cuda", "cuda/compute-sanitizer"),
            ("PATH", "cuda/bin", "cuda/compute-sanitizer"),
            ("PATH", "cuda/bin", "cuda/lib"),
            ("PATH", "env/bin", &format!("{wheel}/lib")),
            ("VIRTUAL_ENV", "env", &format!("{wheel}/lib")),
            (variable::TOOLKIT, "cuda", "cuda/compute-sanitizer"),
            ("LD_LIBRARY_PATH", "any", "any"),
            (variable::SANITIZER, "any", "any"),
            (variable::SANITIZER, "any/libsanitizer-public.so", "any"),
        ] {
            let file = format!("{holder}/{LIBRARY}");
            assert!(found(variable, folder, &file), "{variable} {file}");
        }
        assert!(found("PATH", "any", "any/nvdisasm"));
        assert!(found("CUDA_HOME", "cuda", "cuda/bin/nvdisasm"));
        assert!(found("PATH", "env/bin", &format!("{wheel}/bin/nvdisasm")));
        assert!(!found("CUDA_HOME", "cuda", "other/bin/nvdisasm"));
    }
}
