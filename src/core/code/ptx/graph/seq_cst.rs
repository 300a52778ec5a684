//! libcu++ makes a `seq_cst` access from a fence and the access itself, with nothing between. So where
//! the line information leaves the access's caller in doubt, the fence settles it.

use super::control::straight_on;
use crate::model::Site;

pub fn place_accesses(sites: &mut [Site]) {
    for (index, next) in straight_on(sites).into_iter().enumerate() {
        let fence = &sites[index];
        let Some(next) = next.filter(|_| fence.op.is_sc_fence()) else {
            continue;
        };
        let (access, frames) = (&sites[next.index()], &fence.origin.frames);
        let is_pair = access.op.is_strong() && access.op.semantics().is_some();
        // The last frame that is certain must be one of the fence's too, or they are not of one call.
        let same_call = access.origin.possible_callers.iter().find(|callers| {
            let inner = frames.strip_suffix(&callers[..]).and_then(<[_]>::last);
            inner.is_some() && inner == access.origin.frames.last()
        });
        if let Some(callers) = same_call.filter(|_| is_pair).cloned() {
            let origin = &mut sites[next.index()].origin;
            origin.frames.extend(callers);
            origin.possible_callers.clear();
        }
    }
}
