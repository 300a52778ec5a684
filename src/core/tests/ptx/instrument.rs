//! What an instrumented kernel keeps of its module and its kernel's header.

use crate::support::{
    SHADOW, TRACE, assert_assembles, hooks_in, module, module_for, options, ptxas, read,
};
use scope_advice_core::code::ptx::instrument::{self, Hooks, Options};
use scope_advice_core::code::ptx::{Parameter, Replacement};

fn with_directives(directives: &str, body: &str) -> String {
    module("", body).replace("second)\n", &format!("second)\n{directives}\n"))
}

fn registers(ptx: &str) -> u32 {
    let (_, messages) = ptxas(ptx, &["-v"]).unwrap();
    assert!(!messages.contains("ignored"), "{messages}");
    let count = messages
        .split_once("Used ")
        .unwrap()
        .1
        .split_once(' ')
        .unwrap()
        .0;
    count.parse().unwrap()
}

fn variables(replacement: &Replacement) -> Vec<(&str, bool)> {
    replacement
        .variables
        .iter()
        .map(|own| (own.name.as_str(), own.can_be_copied))
        .collect()
}

const VARIABLES: &str = "
    .global .u32 counter = 5;
    .global .u64 pointer = generic(counter);
    .global .attribute(.managed) .u32 managed;
    .const .u32 scale[2] = {1, 2};
    .global .u32 squares[3] = {0, 1, 4};
    .global .u32 unused;
    .global .b8 $str[2] = {104, 0};
    .shared .align 8 .b8 fixed[64];
    .extern .shared .align 1024 .b8 dynamic[];";
const USES: &str =
    "atom.global.add.u32 x, [counter], 1; ld.global.u64 c, [pointer]; st.u32 [managed], x;
    ld.const.u32 y, [scale+4]; mov.u64 d, squares; ld.global.u32 z, [d]; cvta.global.u64 d, $str;
    st.shared.u32 [fixed], y; st.shared.u64 [dynamic], d;";

#[test]
fn variables_stay_the_originals_but_literals_and_shared_memory_are_declared_again() {
    let replacement = read(&module(VARIABLES, USES)).replacement(&SHADOW).unwrap();
    let bound = [
        ("counter", false),
        ("pointer", false),
        ("managed", false),
        ("scale", true),
        ("squares", true),
    ];
    assert_eq!(variables(&replacement), bound);
    let words = replacement
        .ptx
        .split(|c: char| !c.is_alphanumeric() && c != '_');
    assert!(
        !words
            .into_iter()
            .any(|word| word == "unused" || bound.iter().any(|own| own.0 == word))
    );
    for kept in [
        "$str[2] = {104, 0};",
        ".shared .align 8 .b8 fixed[64];",
        ".extern .shared .align 1024 .b8 dynamic[];",
    ] {
        assert!(replacement.ptx.contains(kept), "{kept}");
    }
    let constant = "ld.const.u64 %sa_variable0, [sa_variables+24];\nadd.s64 %sa_variable0, %sa_variable0, 4;\n\
        ld.global.nc.u32 y, [%sa_variable0];";
    assert!(replacement.ptx.contains(constant));
    assert_assembles(&replacement.ptx, "the instrumented kernel");
}

#[test]
fn a_variable_that_the_driver_does_not_know_is_copied_with_its_data() {
    let kernel = read(&module(VARIABLES, USES));
    let own_variables = &["scale".to_owned(), "squares".to_owned()];
    let options = Options {
        own_variables,
        ..options(&SHADOW)
    };
    let replacement = instrument::build(&kernel.module, &kernel.code, &options).unwrap();
    assert_eq!(replacement.variables.len(), 3);
    assert!(replacement.ptx.contains(".global .u32 scale[2] = {1, 2};"));
    assert_assembles(&replacement.ptx, "the instrumented kernel");
}

#[test]
fn a_table_that_another_kernel_names_cannot_be_copied() {
    let text = module(VARIABLES, "ld.global.u32 x, [squares];")
        + ".entry other() { st.global.u32 [squares], 1; }";
    assert_eq!(
        variables(&read(&text).replacement(&SHADOW).unwrap()),
        [("squares", false)]
    );
}

#[test]
fn a_kernel_that_would_behave_differently_gets_no_replacement() {
    let narrow = module("", "").replace(".address_size 64", ".address_size 32");
    for (text, reason) in [
        (narrow, "32-bit addresses"),
        (
            module(".global .texref image;", "txq.width.b32 x, [image];"),
            "reference image",
        ),
        (
            module(VARIABLES, "cvta.const.u64 c, scale; isspacep.const p, c;"),
            "constant memory",
        ),
        (
            module(VARIABLES, "mov.u32 x, scale; ld.const.u32 y, [x];"),
            "32-bit address",
        ),
    ] {
        let error = read(&text).replacement(&SHADOW).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn the_added_parameter_follows_the_kernels_own() {
    let text = ".version 7.0\n.target sm_75\n.address_size 64
        .entry k(.param .u8 flag, .param .align 16 .b8 big[4060], .param .u64 .ptr .global .align 256 data) {
        .reg .b64 a; ld.param.u64 a, [data]; red.global.add.u32 [a], 1; }";
    let kernel = read(text);
    let replacement = kernel.replacement(&SHADOW).unwrap();
    assert_eq!(
        Vec::from_iter(kernel.code.parameters.iter().map(|own| own.offset)),
        [0, 16, 4080]
    );
    assert_eq!(
        replacement.added_parameter,
        Some(Parameter {
            size: 64,
            offset: 4088
        })
    );
    assert_assembles(
        &replacement.ptx,
        "an instrumented kernel with over 4 KB of parameters",
    );
}

#[test]
fn launch_bounds_stay_and_a_register_limit_only_tightens() {
    let body =
        "ld.global.u32 x, [a]; atom.global.add.u32 y, [b], x; st.global.u32 [a], y;".repeat(3);
    for (directives, limit, most) in [
        (".reqntid 1024", Some(24), 24),
        (".maxntid 1024, 1, 1 .minnctapersm 2", None, 32),
        (
            ".maxnreg 24 .explicitcluster .reqnctapercluster 2, 1, 1",
            Some(64),
            24,
        ),
    ] {
        let kernel = read(&with_directives(directives, &body));
        let options = Options {
            max_registers: limit,
            ..options(&SHADOW)
        };
        let replacement = instrument::build(&kernel.module, &kernel.code, &options).unwrap();
        assert!(
            directives
                .split(' ')
                .all(|word| replacement.ptx.contains(word)),
            "{directives}"
        );
        assert!(registers(&replacement.ptx) <= most, "{directives}");
    }
}

#[test]
fn a_kernel_that_trades_registers_starts_with_as_many_as_before() {
    let body = "mov.u32 x, %tid.x; setp.lt.u32 p, x, 128; @p bra producer;
        setmaxnreg.inc.sync.aligned.u32 240; ld.global.u32 x, [a]; red.global.add.u32 [b], x; ret;
        producer: setmaxnreg.dec.sync.aligned.u32 24;
        cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [a, {x, y}], [s];";
    let text = with_directives(".maxntid 384 .minnctapersm 1", body);
    let kernel = read(&text);
    for hooks in [&SHADOW, &TRACE] {
        let options = Options {
            max_registers: Some(32),
            ..options(hooks)
        };
        let replacement = instrument::build(&kernel.module, &kernel.code, &options).unwrap();
        assert_eq!(registers(&replacement.ptx), registers(&text));
    }
}

#[test]
fn code_that_may_rely_on_lockstep_keeps_its_target() {
    let text = module_for(
        "sm_52",
        "",
        "shfl.down.b32 x, y, 1, 31; st.global.u32 [a], x; membar.gl;",
    );
    let kernel = read(&text.replace(".version 8.8", ".version 6.0"));
    for hooks in [&SHADOW, &TRACE] {
        let replacement = kernel.replacement(hooks).unwrap();
        assert!(replacement.ptx.contains(".target sm_52\n"));
        assert_assembles(&replacement.ptx, "the instrumented kernel");
    }
}

#[test]
fn the_rows_of_a_tile_share_a_hook_except_in_a_trace() {
    let stores = (0..20).map(|row| format!("st.global.u32 [a+{}], x;", 128 * row));
    let kernel = read(&module("", &String::from_iter(stores)));
    let replacement = kernel.replacement(&SHADOW).unwrap();
    assert_eq!(hooks_in(&replacement), ["strided"]);
    assert_eq!(
        hooks_in(&kernel.replacement(&TRACE).unwrap()),
        ["access"; 20]
    );
}

#[test]
fn sums_whose_addresses_are_worked_out_beforehand_share_a_hook() {
    let sums =
        (0..20).map(|row| format!("add.s64 c, a, {}; red.global.add.u32 [c], x;", 128 * row));
    let kernel = read(&module(
        ".file 1 \"sum.cu\"",
        &format!(".loc 1 3 0\n{}", String::from_iter(sums)),
    ));
    assert_eq!(
        hooks_in(&kernel.replacement(&SHADOW).unwrap()),
        ["strided", "count"]
    );
}

#[test]
fn operations_that_always_run_together_share_a_counter_except_in_a_trace() {
    let body =
        "membar.gl; bar.sync 0; red.shared.add.u32 [s], 1; @p membar.cta; membar.sys; membar.sys;";
    let kernel = read(&module("", body));
    assert_eq!(
        hooks_in(&kernel.replacement(&SHADOW).unwrap()),
        ["count"; 3]
    );
    assert_eq!(hooks_in(&kernel.replacement(&TRACE).unwrap()), ["count"; 5]);
}

#[test]
fn no_hook_runs_while_a_lock_is_held_over_straight_code() {
    let body = "again: atom.global.cas.b32 x, [a], 0, 1; setp.ne.u32 p, x, 0; @p bra again; membar.gl;
        ld.volatile.global.u32 y, [b]; st.global.u32 [b], y; membar.gl; atom.global.exch.b32 z, [a], 0;";
    let replacement = read(&module("", body)).replacement(&SHADOW).unwrap();
    let held = replacement.ptx.split_once("x, [a], 0, 1;").unwrap().1;
    let (held, after) = held.split_once("z, [a], 0;").unwrap();
    assert_eq!(
        (
            held.matches("// sa_").count(),
            after.matches("// sa_").count()
        ),
        (0, 7),
        "three accesses in direct ranges and in the tables, and a count"
    );
}

#[test]
fn a_replacement_wants_a_direct_range_for_each_root_and_bank_and_tries_those_of_its_own_code() {
    let wanted = |declarations: &str, body: &str, hooks| {
        let replacement = read(&module(declarations, body)).replacement(hooks);
        let targets = replacement.unwrap().direct_ranges;
        (Vec::from_iter(targets.wanted), targets.tried.len())
    };
    let either = "selp.b64 c, a, b, p; st.global.u32 [c], x;";
    assert_eq!(wanted("", either, &SHADOW), (vec![(0, 0), (1, 0)], 2));
    assert_eq!(wanted("", either, &TRACE), (vec![(0, 0), (1, 0)], 0));
    let copy = "st.global.u32 [a], x; cp.async.bulk.global.shared::cta.bulk_group [b], [s], x;";
    assert_eq!(wanted("", copy, &SHADOW), (vec![(0, 0), (1, 0)], 1));
    let callee = ".func f(.reg .b64 to) { st.global.u32 [to], 1; ret; }";
    assert_eq!(wanted(callee, "call f, (a);", &SHADOW), (vec![(0, 0)], 0));
    let many_classes = "st.global.u32 [a], x; membar.gl;".repeat(130);
    let banks = Vec::from_iter((0..5).map(|bank| (0, bank)));
    assert_eq!(wanted("", &many_classes, &SHADOW), (banks, 3));
}

#[test]
fn a_launch_shows_which_of_many_parameters_is_the_pointer() {
    let sum = (0..5).map(|at| format!("ld.param.u64 b, [all+{}]; add.s64 a, a, b;", 8 * at));
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.entry k(.param .align 8 .b8 all[40]) {{
        .reg .b64 a, b; mov.u64 a, 0; {} st.global.u32 [a], 1; membar.gl; }}",
        String::from_iter(sum)
    );
    let tried = read(&text)
        .replacement(&SHADOW)
        .unwrap()
        .direct_ranges
        .tried;
    let allocations = [None, None, None, Some(4096), None];
    let found = Vec::from_iter(tried.iter().map(|it| it.allocation(&allocations)));
    assert_eq!(found, [Some(4096), None]);
}

#[test]
fn a_search_through_read_only_memory_has_no_atomic_in_its_loop() {
    let body = "again: ld.global.u8 x, [a]; add.s64 a, a, 1; setp.ne.u32 p, x, 0; @p bra again;";
    let replacement = read(&module("", body)).replacement(&SHADOW).unwrap();
    let search = replacement.ptx.split_once("again:").unwrap().1;
    assert!(search.contains("call $sa_access") && !search.contains("atom."));
}

#[test]
fn a_hook_gets_the_operands_of_its_copy_or_matrix() {
    for (instruction, expected) in [
        (
            "cp.async.bulk.global.shared::cta.bulk_group [a+16], [s], x",
            &["%sa_address0, 16;", "%sa_size0, x;"][..],
        ),
        (
            "@p cp.async.ca.shared.global [s], [a], 4, !p",
            &["mov.pred %sa_test, p;", "%sa_address0, 4, 1)"],
        ),
        (
            "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [a, {x, -3}], [s]",
            &["axis0, x;", "axis1, -3;", "axis2, 0;", "axis4, 2)"],
        ),
        (
            "cp.async.bulk.tensor.3d.global.shared::cta.im2col_no_offs.bulk_group [a, {x, y, z}], [s]",
            &["axis4, 3)"],
        ),
        (
            "wmma.load.b.sync.aligned.row.m32n8k16.global.s8 {x}, [a], y",
            &[
                "%sa_size0, y;",
                "%sa_size0, 8;",
                "%sa_address0, 8, 16, %sa_wide)",
            ],
        ),
        (
            "wmma.load.b.sync.aligned.col.m32n8k16.global.s8 {x}, [a]",
            &["%sa_wide, 16;", "%sa_address0, 16, 8, %sa_wide)"],
        ),
    ] {
        let replacement = read(&module("", &format!("{instruction};")))
            .replacement(&SHADOW)
            .unwrap();
        assert!(
            expected.iter().all(|text| replacement.ptx.contains(text)),
            "{instruction}"
        );
    }
}

#[test]
fn hooks_that_cannot_be_spliced_are_refused() {
    let good = crate::support::text_of("device/generated/shadow_hooks.ptx");
    let global = good
        .replacen(".visible", ".global .u32 outside;\n.visible", 1)
        .replace("%laneid", "outside");
    for (text, reason) in [
        (good.replace("sa_rows", "sa_lines"), "sa_rows is missing"),
        (global, "it uses outside"),
    ] {
        let error = Hooks::parse(&text).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn ptx_of_a_newer_toolkit_is_marked_with_the_version_that_the_driver_loads() {
    let text = module("", "st.global.u32 [a], x; membar.gl;");
    let kernel = read(&text.replace(".version 8.8", ".version 9.5"));
    for hooks in [&SHADOW, &TRACE] {
        let options = Options {
            newest_version: 90,
            ..options(hooks)
        };
        let replacement = instrument::build(&kernel.module, &kernel.code, &options).unwrap();
        assert_assembles(&replacement.ptx, "an instrumented kernel");
    }
    let baseline = scope_advice_core::code::ptx::rewrite::build(
        &kernel.module,
        &kernel.code,
        &[],
        &[],
        90,
        None,
    );
    assert_assembles(&baseline.unwrap().ptx, "a baseline");
}
