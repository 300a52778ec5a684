//! The qualifiers of memory instructions. One from a later ISA could change what an access covers or
//! orders, so it makes the instruction opaque.

use super::sync::is_scope_or_order;
use crate::code::ptx::syntax::{Instruction, StateSpace, type_bits, vector_length};

const OPERATIONS: &str = "add inc dec min max and or xor cas exch noftz";
const COMPLETES_TX: &str = "mbarrier::complete_tx::bytes";
const ACCESS: &str = "weak volatile mmio nc ca cg cs lu cv wb wt async bulk proxy::readonly";
const MULTIMEM: &str = "ld_reduce st red weak acc::f32 acc::f16";
const COPY: &str = "async bulk reduce tensor commit_group wait_group wait_all read mbarrier \
    arrive noinc ca cg bulk_group multicast::cluster cp_mask cta_group::1 cta_group::2 1d 2d 3d 4d 5d \
    tile tile::gather4 tile::scatter4 im2col im2col::w im2col::w::128 im2col_no_offs im2col_no_offs::w L2 \
    multicast::cluster::16b multicast::cluster::32b ignore_oob sync_restrict::proxy::async";
const MBARRIER: &str = "init inval arrive arrive_drop expect_tx complete_tx noComplete test_wait \
    try_wait parity pending_count check_layout layout::v0 layout::v1 phase_type::primary \
    phase_type::conditional multicast::cluster::32b";

pub fn are_known(instruction: &Instruction) -> bool {
    let (lists, takes_order): (&[&str], bool) = match instruction.name() {
        "ld" | "ldu" | "st" => (&[ACCESS, COMPLETES_TX], true),
        "atom" | "red" => (&[OPERATIONS, "async", COMPLETES_TX], true),
        "multimem" => (&[OPERATIONS, MULTIMEM], true),
        "cp" if instruction.has("prefetch") => return true,
        "cp" => (&[COPY, COMPLETES_TX, OPERATIONS], false),
        "mbarrier" => (&[MBARRIER], true),
        _ => return true,
    };
    instruction.qualifiers().all(|own| {
        type_bits(own).is_some()
            || StateSpace::named(own).is_some()
            || vector_length(own).is_some()
            || (takes_order && is_scope_or_order(own))
            || own.starts_with("L1::")
            || own.starts_with("L2::")
            || own.starts_with("mbarrier::report::validity::")
            || lists.iter().any(|it| it.split(' ').any(|name| name == own))
    })
}
