//! Tells the files of a toolkit, a system or an installed package from the user's own.
//!
//! The answer rests on the path alone, so it is the same wherever a recording is read. In doubt a
//! file is the user's: that shows a finding rather than folding it away.

use crate::model::{Location, Origin};

/// Folders that hold installed code, wherever they stand.
const PACKAGE_FOLDERS: &[&str] = &["site-packages", "dist-packages", "libcudacxx"];

const SYSTEM_PREFIXES: &[&[&str]] = &[
    &["usr", "include"],
    &["usr", "lib"],
    &["usr", "lib64"],
    &["usr", "local", "include"],
];

/// A folder, and the entries in it that give it away as NVIDIA's or the C++ library's.
const KNOWN_TREES: &[(&str, &[&str])] = &[
    ("include", &["cccl", "cub", "thrust", "crt", "c++"]),
    ("cooperative_groups", &["details"]),
    (
        "cuda",
        &["std", "atomic", "barrier", "latch", "pipeline", "semaphore"],
    ),
    (
        "cub",
        &[
            "agent", "block", "detail", "device", "grid", "iterator", "thread", "warp",
        ],
    ),
    ("thrust", &["detail", "iterator", "system"]),
];

/// The toolkit's top-level headers that hold code, without `.h` or `.hpp`.
const TOOLKIT_HEADERS: &[&str] = &[
    "__nv_nvrtc_builtin_header",
    "cooperative_groups",
    "cuda_awbarrier",
    "cuda_awbarrier_helpers",
    "cuda_awbarrier_primitives",
    "cuda_bf16",
    "cuda_device_runtime_api",
    "cuda_fp16",
    "cuda_fp4",
    "cuda_fp6",
    "cuda_fp8",
    "cuda_pipeline",
    "cuda_pipeline_helpers",
    "cuda_pipeline_primitives",
    "cuda_runtime",
    "curand_kernel",
    "device_atomic_functions",
    "surface_indirect_functions",
    "texture_indirect_functions",
    "vector_functions",
];

/// Whether `path` names a system, toolkit or package file, which the user cannot change.
pub fn is_library(path: &str) -> bool {
    let parts = components(path);
    let Some((name, folders)) = parts.split_last() else {
        return false;
    };
    let is_system = SYSTEM_PREFIXES.iter().any(|it| folders.starts_with(it));
    (path.starts_with('/') && is_system)
        || folders.iter().any(|it| PACKAGE_FOLDERS.contains(it))
        || parts.windows(2).any(|pair| is_known_tree(pair[0], pair[1]))
        || is_in_toolkit(folders)
        || is_toolkit_header(name)
}

/// Whether the file defines `atomicAdd`, `__threadfence` or their kin.
pub fn is_intrinsic_header(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.ends_with("_atomic_functions.hpp")
        || matches!(
            name,
            "sm_90_rt.hpp" | "device_functions.hpp" | "__nv_nvrtc_builtin_header.h"
        )
}

/// Whether the file is part of libcu++'s `atomic` and `atomic_ref`.
pub fn is_atomic_header(path: &str) -> bool {
    path.contains("cuda/") && (path.ends_with("/atomic") || path.contains("/__atomic/"))
}

pub fn is_semaphore_header(path: &str) -> bool {
    path.contains("cuda/") && (path.ends_with("/semaphore") || path.contains("/__semaphore/"))
}

pub fn is_barrier_header(path: &str) -> bool {
    path.contains("cuda/") && path.contains("/__barrier/")
}

/// The innermost frame that is not in a library, else the outermost.
pub fn user_frame(frames: &[Location]) -> Option<&Location> {
    first_own(frames).or(frames.last())
}

/// The innermost frame that is not in a library.
pub fn first_own(frames: &[Location]) -> Option<&Location> {
    frames.iter().find(|frame| !is_library(&frame.file))
}

/// The user's line, with no column, and the calls that lead to it. Unrolled copies have the same.
pub fn call_path(frames: &[Location]) -> Vec<Location> {
    let own = user_frame(frames);
    let mut path = Vec::from_iter(frames.iter().skip_while(|&it| Some(it) != own).cloned());
    if let Some(line) = path.first_mut() {
        line.column = 0;
    }
    path
}

/// The user's line that an edit of this site would change, or each that it could be.
pub fn user_lines(origin: &Origin) -> Vec<&Location> {
    let callers = origin.possible_callers.iter();
    match first_own(&origin.frames) {
        Some(line) => vec![line],
        None => callers.filter_map(|frames| first_own(frames)).collect(),
    }
}

/// The frames that may lead to a site, innermost first: one chain, or one for each possible caller.
pub fn call_chains(origin: &Origin) -> impl Iterator<Item = Vec<&Location>> {
    let certain = origin.possible_callers.is_empty().then_some(&[][..]);
    let callers = origin.possible_callers.iter().map(Vec::as_slice);
    (callers.chain(certain)).map(|rest| origin.frames.iter().chain(rest).collect())
}

/// The folders and the name of a path, with `.` and `..` worked out.
pub fn components(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts
}

fn is_known_tree(folder: &str, entry: &str) -> bool {
    (folder == "cuda" && entry.starts_with("__"))
        || (folder == "cub" && entry.starts_with("util_"))
        || KNOWN_TREES
            .iter()
            .any(|(name, entries)| *name == folder && entries.contains(&entry))
}

/// `targets/x86_64-linux/include`, `cuda-12.4/include`, `local/cuda/include` and `nvidia/cu13/include`.
fn is_in_toolkit(folders: &[&str]) -> bool {
    let is_version =
        |text: &str| !text.is_empty() && text.chars().all(|c| matches!(c, '0'..='9' | '.'));
    folders.windows(3).any(|window| match *window {
        ["targets", target, "include"] => target.ends_with("-linux"),
        ["local" | "opt", "cuda", "include"] => true,
        ["nvidia", package, "include"] => package.starts_with("cu"),
        [_, toolkit, "include"] => toolkit.strip_prefix("cuda-").is_some_and(is_version),
        _ => false,
    })
}

fn is_toolkit_header(name: &str) -> bool {
    let Some(stem) = name.strip_suffix(".hpp").or(name.strip_suffix(".h")) else {
        return name.ends_with(".stub.c");
    };
    let after_arch = stem
        .strip_prefix("sm_")
        .map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_digit()));
    TOOLKIT_HEADERS.contains(&stem)
        || matches!(
            after_arch,
            Some("_atomic_functions" | "_intrinsics" | "_rt")
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn installed_code_is_library() {
        for path in [
            "/usr/local/cuda/bin/../targets/x86_64-linux/include/mma.h",
            "/usr/local/cuda-11.8/include/cuda/std/detail/libcxx/include/atomic",
            "/home/a/kit/bin/..//include/cccl/cuda/std/__atomic/functions/cuda_ptx_generated.h",
            "/home/a/kit/include/sm_60_atomic_functions.hpp",
            "/home/a/kit/include/device_atomic_functions.hpp",
            "/home/a/kit/include/crt/device_functions.hpp",
            "/home/a/kit/include/cooperative_groups/details/sync.h",
            "/home/a/project/build/_deps/cccl-src/cub/cub/agent/single_pass_scan_operators.cuh",
            "/home/a/.venv/lib/python3.12/site-packages/triton/language/standard.py",
            "/usr/local/lib/python3.12/dist-packages/torch/include/ATen/cuda/Atomic.cuh",
            "/opt/conda/envs/x/lib/gcc/x86_64-conda-linux-gnu/13/include/c++/bits/stl_algo.h",
            "/usr/include/stdlib.h",
            "/tmp/tmpxft_00000a1b_00000000-6_app.cudafe1.stub.c",
            "cuda/__barrier/barrier_block_scope.h",
            "__nv_nvrtc_builtin_header.h",
        ] {
            assert!(is_library(path), "{path}");
        }
    }

    #[test]
    fn projects_in_ordinary_folders_are_the_users() {
        for path in [
            "/tmp/lock.cu",
            "/usr/src/app/kernel.cu",
            "/usr/local/src/app/include/queue.cuh",
            "/opt/project/include/cuda/lock.cuh",
            "/home/a/cuda/include/lock.cuh",
            "/home/a/cuda-samples/include/helper.h",
            "/home/a/project/src/cuda/atomic.cu",
            "/home/a/project/bin/../include/device_functions.cuh",
            "/home/a/cub/main.cu",
            "/usr/include/../src/app.cu",
            "usr/include/mine.h",
            "/tmp/torchinductor_a/xy/cxyz.py",
            "",
        ] {
            assert!(!is_library(path), "{path}");
        }
    }

    #[test]
    fn the_user_frame_is_the_innermost_of_the_users() {
        let at = |file: &str| Location {
            file: file.into(),
            line: 1,
            column: 0,
        };
        let frames = [at("/usr/include/a.h"), at("/p/lock.cuh"), at("/p/main.cu")];
        assert_eq!(user_frame(&frames), Some(&frames[1]));
        let frames = [at("/usr/include/a.h"), at("/usr/include/b.h")];
        assert_eq!(user_frame(&frames), Some(&frames[1]));
        assert_eq!(user_frame(&[]), None);
    }
}
