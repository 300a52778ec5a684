//! What a scan tells of a kernel that is not read, and of its module.

use crate::toolchain::{Compiled, build, read, sample};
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
fn an_atomic_with_no_scope_needs_no_disassembly_and_still_counts_as_strong() {
    let ptx = module("", "atom.global.exch.b32 %v, [%p], %v;");
    let mut cubin = Compiled::from_ptx(&ptx, "90").cubin("");
    assert!(sass::may_synchronize(&cubin, "k").unwrap());
    let code = Cubin::parse(&cubin)
        .unwrap()
        .section(".text.k")
        .unwrap()
        .as_ptr_range();
    let code = [code.start, code.end].map(|it| it as usize - cubin.as_ptr() as usize);
    for instruction in cubin[code[0]..code[1]].as_chunks_mut().0 {
        let bits = u128::from_le_bytes(*instruction);
        if bits & 0x1ff == 0x1a8 {
            *instruction = (bits & !(0xf << 77)).to_le_bytes();
        }
    }
    let kernel = sass::Disassembler::find().unwrap().read_kernel(&cubin, "k");
    assert!(!kernel.unwrap().graph.has_scoped_sites());
    assert!(!sass::may_synchronize(&cubin, "k").unwrap());
    assert!(sass::traits(&cubin, "k").unwrap().has_strong_access);
}

#[test]
fn a_parent_is_known_by_its_linked_code() {
    let options = "-arch=sm_90 -rdc=true -dlink -cubin -lcudadevrt";
    let bytes = read(&build("nvcc", options, &[&sample("parent.cu")], "cubin"));
    let launches = ["parent", "child"].map(|it| sass::traits(&bytes, it).unwrap().may_launch);
    assert_eq!(launches, [true, false]);
    let children = Cubin::parse(&bytes).unwrap().kernels_with_address_taken();
    assert!(children.contains(&"child") && !children.contains(&"parent"));
}

#[test]
fn a_copy_of_a_module_has_the_originals_addresses() {
    let variables = ".global .u32 $str = 7; .global .u32 total; .global .u32 first = 7;";
    let body = "ld.global.u32 %v, [$str]; st.global.u32 [total], %v; st.global.u32 [first], %v;";
    let bytes = Compiled::from_ptx(&module(variables, body), "90").cubin("");
    let original = Cubin::parse(&bytes).unwrap();
    let address_of = |name: &str| Some(0x7f00_0000_0000 + name.as_bytes()[0] as u64);
    let copy = original.sharing_variables(address_of).unwrap();
    let copy = Cubin::parse(&copy).unwrap();
    assert_eq!(Vec::from_iter(copy.address_table().into_values()), ["$str"]);
    let (table, named) = (
        copy.section(".nv.constant4").unwrap(),
        original.address_table(),
    );
    assert_eq!(named.len(), 3);
    for (offset, name) in named.into_iter().filter(|it| it.1 != "$str") {
        assert_eq!(
            table[offset as usize..][..8],
            address_of(name).unwrap().to_le_bytes()
        );
    }
    assert_eq!(original.sharing_variables(|_| None), None);
}

#[test]
fn each_way_to_read_constant_memory_is_found() {
    for arch in ["75", "90"] {
        for (body, wanted) in [
            ("", false),
            ("ld.const.u32 %v, [scale];", true),
            (
                ".reg .b32 %c; ld.const.u32 %c, [scale]; ld.global.u32 %v, [%p]; mad.lo.u32 %v, %v, %v, %c;",
                true,
            ),
            (
                ".reg .b64 %a, %i; ld.global.u64 %i, [%p]; mov.u64 %a, scale; add.u64 %a, %a, %i; ld.const.u32 %v, [%a];",
                true,
            ),
        ] {
            let ptx = module(".const .u32 scale[64];", body).replace("sm_90", "sm_75");
            let cubin = Compiled::from_ptx(&ptx, arch).cubin("");
            assert_eq!(
                sass::reads_constants(&cubin, "k").unwrap(),
                wanted,
                "{arch}: {body}"
            );
        }
    }
}
