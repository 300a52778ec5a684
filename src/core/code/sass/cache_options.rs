//! Tells from machine code that it was compiled with `-dlcm` or `-dscm`, where no note says so.

use super::{parse, scan};
use crate::code::image::{Function, PtxasOptions};
use crate::model::{AccessKind, Op, Site, SiteGraph, Space, Strength};

const LDG: u128 = 0x181;
const STG: u128 = 0x186;
const CACHE_OPERATORS: [&str; 8] = ["ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc"];

/// Whether the kernel's PTX, read into `graph`, has global loads or stores that name no cache operator,
/// and yet all those of its machine code are strong.
pub fn hides_cache_option(cubin: &[u8], kernel: &str, graph: &SiteGraph) -> bool {
    let Ok(cubin) = parse(cubin) else {
        return false;
    };
    let Ok(kernel) = cubin.kernel(kernel) else {
        return false;
    };
    let (functions, arch) = (cubin.with_callees([kernel]), cubin.arch().number);
    let is_hidden = |kind, opcode| {
        let code = functions.iter().flat_map(Function::encodings);
        let mut accesses = code.filter(|bits| bits & 0x1ff == opcode).peekable();
        accesses.peek().is_some()
            && accesses.all(|bits| scan::is_strong(bits, arch))
            && graph.sites.iter().any(|site| takes_default(site, kind))
    };
    PtxasOptions::noted_in(&cubin).is_empty()
        && (is_hidden(AccessKind::Load, LDG) || is_hidden(AccessKind::Store, STG))
}

fn takes_default(site: &Site, kind: AccessKind) -> bool {
    let mut parts = site.origin.instruction.split('.');
    matches!(&site.op, Op::Access(it) if (it.kind, it.space, it.strength) == (kind, Space::Global, Strength::Plain))
        && matches!(parts.next(), Some("ld" | "st"))
        && !parts.any(|part| CACHE_OPERATORS.contains(&part))
}
