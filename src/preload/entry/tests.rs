//! Holds the hooks to the headers of the newest toolkit.

use super::list::HOOKS;
use crate::sys::symbols::{base_name, called_unknown_function, watch};
use std::collections::BTreeMap;
use std::ffi::CString;
use std::process::Command;

/// From CUDA 3.2 on, a function that takes an address or a size is a `_v2`. The first forms have 32 bits.
const WIDE_ADDRESSES: i32 = 3020;

/// Without comments, and with every version of every function under its own symbol.
fn header(name: &str) -> String {
    let folder = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../.tools/cuda-newest/include"
    );
    let mut compiler = Command::new("cc");
    compiler.args(["-E", "-P", "-D__CUDA_API_VERSION_INTERNAL", "-I", folder]);
    let done = compiler.arg(format!("{folder}/{name}")).output().unwrap();
    assert!(
        done.status.success(),
        "no {name} in {folder}: use tests/run"
    );
    String::from_utf8(done.stdout).unwrap()
}

/// Each function of `cuda.h`, with its parameters.
fn functions() -> BTreeMap<CString, Vec<String>> {
    let declaration = |statement: &str| {
        let (name, parameters) = statement.trim().strip_prefix("CUresult")?.split_once('(')?;
        let parameters = parameters.split(',').filter(|it| it.trim() != "void)");
        Some((
            CString::new(name.trim()).ok()?,
            parameters.map(String::from).collect(),
        ))
    };
    let functions = BTreeMap::from_iter(
        (header("cuda.h") + &header("cudaProfiler.h"))
            .split([';', '{', '}'])
            .filter_map(declaration),
    );
    assert!(functions.len() > 650, "only {} were found", functions.len());
    functions
}

#[test]
fn every_driver_function_is_hooked_or_harmless() {
    let has_32_bits = |name: &CString| {
        let successor = [name.to_bytes(), b"_v2"].concat();
        (HOOKS.0.iter())
            .any(|hook| hook.symbol.to_bytes() == successor && hook.version == WIDE_ADDRESSES)
    };
    let mut unclassified = Vec::from_iter(functions().into_keys());
    unclassified.retain(|name| HOOKS.is_unknown(name) && !has_32_bits(name));
    assert!(
        unclassified.is_empty(),
        "add these to list.rs or harmless.rs: {unclassified:?}"
    );
}

#[test]
fn every_hook_takes_the_arguments_of_its_function() {
    let functions = functions();
    for hook in HOOKS.0 {
        let parameters = functions
            .get(hook.symbol)
            .unwrap_or_else(|| panic!("no {:?}", hook.symbol));
        assert_eq!(hook.arguments.len(), parameters.len(), "{:?}", hook.symbol);
        for (argument, parameter) in hook.arguments.iter().zip(parameters) {
            let is_stream = parameter.trim().starts_with("CUstream ");
            assert!(*argument != "stream" || is_stream, "{:?}", hook.symbol);
        }
    }
}

#[test]
fn every_hook_has_the_version_by_which_its_signature_is_looked_up() {
    let types = header("cudaTypedefs.h") + &header("cudaProfilerTypedefs.h");
    for hook in HOOKS.0.iter().filter(|hook| !hook.per_thread) {
        let name = String::from_utf8_lossy(base_name(hook.symbol));
        let pointer = format!("PFN_{name}_v{})", hook.version);
        assert!(types.contains(&pointer), "{:?}: no {pointer}", hook.symbol);
    }
}

#[test]
fn a_stub_passes_on_arguments_in_registers_and_on_the_stack() {
    type Function = extern "C" fn(f64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> f64;
    extern "C" fn digits(
        x: f64,
        a: u64,
        b: u64,
        c: u64,
        d: u64,
        e: u64,
        f: u64,
        g: u64,
        h: u64,
        i: u64,
    ) -> f64 {
        x + [a, b, c, d, e, f, g, h, i]
            .iter()
            .fold(0, |sum, digit| sum * 10 + digit) as f64
    }
    let address = watch(c"cuSomeday", digits as Function as usize);
    assert!(!called_unknown_function());
    // SAFETY: the stub has the signature of the function behind it.
    let stub = unsafe { std::mem::transmute::<usize, Function>(address) };
    assert_eq!(stub(0.5, 1, 2, 3, 4, 5, 6, 7, 8, 9), 123_456_789.5);
    assert!(called_unknown_function());
    assert_eq!(watch(c"cuSomeday", address), address);
}
