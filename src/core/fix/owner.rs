//! Tells a library's kernels from the user's own.
//!
//! In doubt a kernel is the user's, such as one without source lines in their executable: that shows
//! a finding rather than folding it away.

use crate::code::source;
use crate::model::Kernel;

/// How the names of NVIDIA's libraries start after `lib`, as do those of many of their kernels.
const VENDORS: [(&str, &str); 6] = [
    ("cublas", "cuBLAS"),
    ("cudnn", "cuDNN"),
    ("cufft", "cuFFT"),
    ("cusolver", "cuSOLVER"),
    ("cusparse", "cuSPARSE"),
    ("nccl", "NCCL"),
];
/// More of NVIDIA's libraries. Only their files tell, as a user's kernel may well be called `curand_setup`.
const VENDOR_FILES: [&str; 7] = [
    "cudss", "curand", "cutensor", "npp", "nvinfer", "nvjpeg", "nvshmem",
];
/// In the names of the matrix kernels of cuBLAS and cuDNN. CUTLASS itself puts no target there.
const MATRIX_KERNELS: [&str; 4] = ["_xmma_", "nvjet_", "<cutlass_75_", "<cutlass_80_"];
/// How frameworks name the kernels that they generate: the start, and a later part.
const GENERATED: [(&str, &str, &str); 5] = [
    ("cupy_", "", "CuPy"),
    ("input_", "_fusion", "XLA"),
    ("loop_", "_fusion", "XLA"),
    ("gemm_fusion_", "", "XLA"),
    ("wrapped_", "scatter", "XLA"),
];

/// The name of the library that the kernel belongs to. `None` for the user's own.
pub fn library_of(kernel: &Kernel) -> Option<String> {
    let frames = || kernel.graph.sites.iter().map(|site| &site.origin.frames);
    if frames().flatten().any(|it| !source::is_library(&it.file)) {
        return None;
    }
    let file = kernel.module.as_deref().and_then(installed_file);
    // A Triton kernel's file is in a cache, so only its source shows whose it is.
    let package = || frames().find_map(|it| python_package(&it.last()?.file));
    (file.or_else(package).map(String::from)).or_else(|| by_name(kernel))
}

fn installed_file(path: &str) -> Option<&str> {
    let name = path.rsplit('/').next()?;
    let is_nvidias = name.strip_prefix("lib").is_some_and(|rest| {
        vendor(rest).is_some() || VENDOR_FILES.iter().any(|it| rest.starts_with(it))
    });
    (is_nvidias || source::is_library(path)).then_some(name)
}

fn python_package(file: &str) -> Option<&str> {
    let (_, inside) = file.strip_suffix(".py")?.rsplit_once("-packages/")?;
    inside.split('/').next()
}

fn vendor(name: &str) -> Option<&'static str> {
    let found = VENDORS.iter().find(|it| name.starts_with(it.0));
    found.map(|it| it.1)
}

/// A library may be linked statically, load its code from memory, or compile it at run time.
fn by_name(kernel: &Kernel) -> Option<String> {
    let name = source::demangle_short(&kernel.name);
    let is_matrix = MATRIX_KERNELS.iter().any(|part| name.contains(part));
    let vendor = vendor(&name).or(is_matrix.then_some("cuBLAS or cuDNN"));
    if kernel.module.is_some() {
        return vendor.map(|vendor| format!("{vendor} (linked in)"));
    }
    let mut generated = GENERATED.iter();
    let framework = generated.find(|it| name.starts_with(it.0) && name.contains(it.1));
    let maker = vendor.or(framework.map(|it| it.2))?;
    Some(format!("{maker} (run-time code)"))
}
