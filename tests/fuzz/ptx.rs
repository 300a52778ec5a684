//! PTX text, through the reader, the instrumented kernel and the rules.
#![no_main]

use scope_advice_core::analysis;
use scope_advice_core::code::ptx::{Module, instrument};
use scope_advice_core::model::Recording;
use std::sync::LazyLock;

static HOOKS: LazyLock<instrument::Hooks> = LazyLock::new(|| {
    instrument::Hooks::parse(include_str!("../../device/generated/shadow_hooks.ptx")).unwrap()
});

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let Ok(module) = Module::parse(&String::from_utf8_lossy(text)) else {
        return;
    };
    let options = instrument::Options {
        original_registers: 32,
        hooks: &HOOKS,
        max_registers: None,
        newest_version: u32::MAX,
        skip_read_only: true,
        own_variables: &[],
    };
    let mut recording = Recording::default();
    for name in module.kernel_names() {
        if let Ok(code) = module.read_kernel(name) {
            assert!(module.may_synchronize(name) || !code.graph.has_scoped_sites());
            let _ = instrument::build(&module, &code, &options);
            recording.kernels.push(code.to_kernel());
        }
    }
    analysis::analyze(&recording, &analysis::Options::default());
});
