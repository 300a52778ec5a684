//! Tells from machine code that it was compiled with `-dlcm` or `-dscm`, where no note says so.

use super::{INSTRUCTION_BYTES, parse};
use crate::code::image::PtxasOptions;
use crate::model::{AccessKind, Op, Site, SiteGraph, Space, Strength};

const LDG: u128 = 0x181;
const STG: u128 = 0x186;
const CACHE_OPERATORS: [&str; 8] = ["ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc"];

/// Whether the kernel's PTX, read into `graph`, has global loads or stores that name no cache operator,
/// and yet all those of its machine code are strong.
pub fn hides_cache_option(cubin: &[u8], kernel: &str, graph: &SiteGraph) -> bool {
    let Some(cubin) = parse(cubin)
        .ok()
        .filter(|it| PtxasOptions::noted_in(it).is_empty())
    else {
        return false;
    };
    let Ok(kernel) = cubin.kernel(kernel) else {
        return false;
    };
    let (functions, arch) = (cubin.with_callees([kernel]), cubin.arch().number);
    [(AccessKind::Load, LDG), (AccessKind::Store, STG)]
        .into_iter()
        .any(|(kind, opcode)| {
            let code = functions
                .iter()
                .flat_map(|function| function.code.as_chunks::<INSTRUCTION_BYTES>().0);
            let accesses = code
                .map(|bytes| u128::from_le_bytes(*bytes))
                .filter(|bits| bits & 0x1ff == opcode);
            let strengths = Vec::from_iter(accesses.map(|bits| super::scan::is_strong(bits, arch)));
            !strengths.is_empty()
                && !strengths.contains(&false)
                && graph.sites.iter().any(|site| takes_default(site, kind))
        })
}

fn takes_default(site: &Site, kind: AccessKind) -> bool {
    let opcode = site
        .origin
        .instruction
        .split_whitespace()
        .find(|word| !word.starts_with('@'));
    let mut parts = opcode.unwrap_or_default().split('.');
    matches!(&site.op, Op::Access(it) if (it.kind, it.space, it.strength) == (kind, Space::Global, Strength::Plain))
        && matches!(parts.next(), Some("ld" | "st"))
        && !parts.any(|part| CACHE_OPERATORS.contains(&part))
}
