//! What a scan tells of a kernel that is not read, and of its module.

use crate::toolchain::Compiled;
use scope_advice_core::code::image::Cubin;
use scope_advice_core::code::ptx::Module;
use scope_advice_core::code::sass;

fn module(variables: &str, body: &str) -> String {
    format!(
        ".version 8.6\n.target sm_90\n.address_size 64\n{variables}\n.visible .entry k(.param .u64 p) {{\n\
         .reg .b64 %p; .reg .b32 %v; .shared .u32 s; ld.param.u64 %p, [p]; mov.u32 %v, 1;\n{body}\n\
         st.global.u32 [%p+4], %v; ret; }}"
    )
}

#[test]
fn ptx_and_machine_code_agree_on_what_a_kernel_can_do_to_its_neighbours() {
    // Whether it may poll, has a strong access, triggers its dependents, and may overtake.
    for (body, wanted) in [
        ("ld.global.u32 %v, [%p];", [false, false, false, true]),
        (
            "ld.volatile.shared.u32 %v, [s];",
            [false, false, false, true],
        ),
        (
            "ld.volatile.global.u32 %v, [%p];",
            [true, true, false, true],
        ),
        (
            "st.volatile.global.u32 [%p], %v;",
            [false, true, false, true],
        ),
        (
            "griddepcontrol.launch_dependents;",
            [false, false, true, true],
        ),
        ("griddepcontrol.wait;", [false, false, false, false]),
    ] {
        let ptx = module("", body);
        let it = Module::parse(&ptx).unwrap().traits("k");
        assert_eq!(
            [
                it.may_poll,
                it.has_strong_access,
                it.triggers_dependents,
                it.may_overtake
            ],
            wanted,
            "{body}"
        );
        assert_eq!(
            sass::traits(&Compiled::from_ptx(&ptx, "90").cubin(""), "k").unwrap(),
            it,
            "{body}"
        );
    }
}

#[test]
fn only_the_compilers_own_constants_leave_a_module_free_to_be_copied() {
    for (variable, load, wanted) in [
        ("", "", false),
        (".global .u32 $str = 7;", "ld.global.u32 %v, [$str];", false),
        (".global .u32 total;", "ld.global.u32 %v, [total];", true),
        (".global .u8 ready;", "ld.global.u8 %v, [ready];", true),
        (
            ".global .u32 first = 7;",
            "ld.global.u32 %v, [first];",
            true,
        ),
        (".const .u32 scale;", "ld.const.u32 %v, [scale];", true),
    ] {
        let cubin = Compiled::from_ptx(&module(variable, load), "90").cubin("");
        assert_eq!(
            Cubin::parse(&cubin).unwrap().has_variables(),
            wanted,
            "{variable}"
        );
    }
}
