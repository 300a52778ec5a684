//! A `seq_cst` access compiles to a fence and an access, which get a verdict each. The user wrote one
//! call, so a finding speaks of that.

use super::data::Report;
use crate::fix::rewrite::{self, Operation, Via};
use crate::model::{Confidence, Edit, Order, Place, Semantics, SiteKind, Verdict};

pub struct SeqCst<'r> {
    pub fence: &'r Verdict,
    pub access: &'r Verdict,
    /// The access can release in the fence's place.
    can_release: bool,
}

impl<'r> SeqCst<'r> {
    /// The call at this place, if it is all that synchronizes there.
    pub fn at(report: &'r Report, place: &Place) -> Option<Self> {
        place.line()?;
        let mut both = Vec::from_iter(at_place(report, place));
        both.sort_by_key(|verdict| verdict.kind != SiteKind::Fence);
        let [fence, access] = both[..] else {
            return None;
        };
        if (fence.kind, fence.semantics.order) != (SiteKind::Fence, Order::Sc)
            || access.kind == SiteKind::Fence
            || access.kind.is_hoppers()
        {
            return None;
        }
        let release = Semantics {
            order: Order::Release,
            ..fence.semantics
        };
        let operations = [(fence, release), (access, access.semantics)]
            .map(|(verdict, to)| Operation::new(report.recording, verdict, Edit::Set(to)));
        let calls = operations.each_ref().map(|operation| {
            let (code, line) = report.sources.code_at(place)?;
            rewrite::locate(code, line, std::slice::from_ref(operation))
        });
        // An operator, such as `c++`, is not found as a call.
        let is_libcu = operations.iter().all(|it| it.via == Via::Libcu);
        (calls[0] == calls[1] && (calls[0].is_some() || is_libcu)).then(|| SeqCst {
            fence,
            access,
            can_release: operations[0].serves_own_line && access.kind != SiteKind::Load,
        })
    }

    /// `seq_cst atomic at sys scope`
    pub fn describe(&self) -> String {
        let (kind, scope) = (self.access.kind, self.fence.semantics.scope);
        format!("seq_cst {kind} at {scope} scope")
    }

    /// What this set of advice leaves of the call: `gpu scope and acq_rel order`.
    pub fn needs(&self, set: Confidence) -> Option<String> {
        let access = self.access.edit_in(set).semantics()?;
        let alone = format!("{} scope and {} order", access.scope, access.order);
        let Some(fence) = self.fence.edit_in(set).semantics() else {
            return Some(alone);
        };
        let is_access_kept =
            (access.scope, access.order) == (fence.scope, self.access.semantics.order);
        let can_release = self.can_release && fence.scope >= access.scope;
        Some(match fence.order {
            Order::Sc if is_access_kept => format!("{} scope", fence.scope),
            Order::Release if can_release => {
                let order = Order::from_halves(access.order.acquires(), true);
                format!("{} scope and {order} order", fence.scope)
            }
            order => format!("{alone}, after a {}-scope {order} fence", fence.scope),
        })
    }
}

/// Whether the verdict is of a fence that the user did not write, as part of a `seq_cst` access.
pub fn is_implied(report: &Report, verdict: &Verdict) -> bool {
    let is_from_libcu = |text: &str| {
        let mut copies = verdict.copies.iter();
        !text.contains("fence")
            && copies.all(|&at| Via::of(report.recording, &verdict.place, at) == Via::Libcu)
            && at_place(report, &verdict.place).any(|other| other.kind != SiteKind::Fence)
    };
    (verdict.kind, verdict.semantics.order) == (SiteKind::Fence, Order::Sc)
        && (SeqCst::at(report, &verdict.place).is_some()
            || report
                .sources
                .text_at(&verdict.place)
                .is_some_and(is_from_libcu))
}

pub fn at_place<'r>(report: &'r Report, place: &Place) -> impl Iterator<Item = &'r Verdict> {
    let verdicts = &report.analyzed.verdicts;
    let first = report
        .by_place
        .partition_point(|&it| verdicts[it].place < *place);
    let rest = report.by_place[first..].iter().map(|&it| &verdicts[it]);
    rest.take_while(move |verdict| verdict.place == *place)
}

/// What the user would call the operation.
pub fn noun(report: &Report, verdict: &Verdict) -> String {
    match SeqCst::at(report, &verdict.place) {
        Some(call) => call.access.kind.to_string(),
        None => part(report, verdict),
    }
}

/// The same, but telling apart the two parts of a `seq_cst` access.
pub fn part(report: &Report, verdict: &Verdict) -> String {
    match is_implied(report, verdict) {
        true => "seq_cst ordering".into(),
        false => verdict.kind.to_string(),
    }
}
