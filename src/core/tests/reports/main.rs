//! The tests give the reports their findings, so they hold whatever the rules say. Only `cases`
//! goes through the analysis.

mod browser;
mod call_sites;
mod cases;
mod cuda;
mod formats;
mod hostile;
mod jobs;
mod machine_code;
mod operators;
mod project;

mod ordinary;
mod patching;
mod sample;
mod sarif;
mod stale;
mod suppressing;
mod triton;
mod types;

use scope_advice_core::model::{
    Advice, Confidence, Edit, Evidence, Order, Place, Scope, Semantics,
};
use scope_advice_core::model::{SiteKind, Status, Verdict};

const fn at(order: Order, scope: Scope) -> Semantics {
    Semantics { scope, order }
}

fn needed(place: Place, kind: SiteKind, semantics: Semantics) -> Verdict {
    Verdict {
        place,
        kind,
        semantics,
        copies: Vec::new(),
        status: Status::Needed,
        in_library: false,
        advice: Vec::new(),
        caveats: Vec::new(),
        witnesses: Vec::new(),
        evidence: Evidence::default(),
    }
}

/// `None` advises to remove the operation.
fn advise(verdict: &mut Verdict, confidence: Confidence, to: Option<Semantics>, gain_cycles: u64) {
    verdict.status = Status::Advice;
    let edit = to.map_or(Edit::Remove, Edit::Set);
    verdict.advice.push(Advice {
        why: "Nothing needs more.".into(),
        gain_cycles,
        ..Advice::new(confidence, verdict.semantics, edit)
    });
}
