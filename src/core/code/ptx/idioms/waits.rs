//! Finds spins that act as one blocking operation: a failed try leads only to another try or to a
//! trap, and nothing that follows can tell how many tries there were.

use super::ssa::{Item, Ssa};
use super::values::{Id, Operation, Substitution, Value, sign_extend, zero_extend};
use super::walk::{End, Path, to_next_effect};
use crate::model::{Access, AccessKind, Until};
use crate::reachability::reachable_sparse;
use std::collections::BTreeSet;

/// libcu++ unrolls its polling loop to about twenty.
const MOST_TRIES: usize = 40;

pub struct Spin {
    /// Accesses, by their index. The compiler may have peeled or unrolled the loop.
    pub tries: Vec<usize>,
    /// Loads that only decide when to try again.
    pub peeks: Vec<usize>,
    pub until: Until,
    /// What the value is compared with.
    pub bound: Id,
    /// That comparison, for each try.
    pub tests: Vec<Id>,
    pub is_value_used: bool,
}

/// What one access does with the value that it reads.
struct Try {
    access: usize,
    until: Until,
    bound: Id,
    test: Id,
    /// The value of `test` that ends the spin.
    passes_if: bool,
    failed: Vec<(Path, End)>,
    /// It can fail over to another access, and its own value then stays where it is.
    is_peeled: bool,
}

/// The spin that this access is a try of. `ops` has the operation of each access.
pub fn find(ssa: &mut Ssa, ops: &[Access], first: usize) -> Option<Spin> {
    let (mut tries, mut peeks) = (Vec::<Try>::new(), Vec::new());
    let (mut members, mut retries) = (vec![first], Vec::new());
    let mut next = 0;
    while let Some(&access) = members.get(next) {
        (next < MOST_TRIES && ops[access].kind.reads()).then_some(())?;
        next += 1;
        let paths = to_next_effect(ssa, Path::after(ssa, access))?;
        let failed = if paths.iter().all(|it| goes_round(ssa, access, it)) {
            (ops[access].kind == AccessKind::Load).then_some(())?;
            peeks.push(access);
            paths
        } else {
            let found = as_try(ssa, &ops[access], access, &paths)?;
            tries.push(found);
            std::mem::take(&mut tries.last_mut()?.failed)
        };
        for (path, end) in failed {
            if let End::At(Item::Access(again)) = end
                && !members.contains(&again)
            {
                members.push(again);
            }
            retries.push((path, end));
        }
    }
    let model = tries.first()?;
    let (until, bound, op) = (model.until, model.bound, &ops[model.access]);
    let is_alike = |it: &Try| {
        let own = &ops[it.access];
        // The compiler writes `>= 32` also as `> 31`.
        (it.until, own.kind, own.operation) == (until, op.kind, op.operation)
            && (it.bound == bound || matches!(until, Until::AtLeast(Some(_))))
            && own.operands == op.operands
    };
    let is_one_width = members.iter().all(|&it| ops[it].width == op.width);
    (is_one_width && tries.iter().all(is_alike)).then_some(())?;
    for (path, end) in &retries {
        (*end == End::Trap || ssa.values.substitute(bound, &path.changed) == bound).then_some(())?;
    }
    for &peek in &peeks {
        let Until::Equals(Some(free)) = until else {
            return None;
        };
        leads_to_a_try(ssa, peek, sign_extend(free as i64, op.width? * 8), &peeks)?;
    }
    let is_value_used = check_traces(ssa, &tries, &peeks, &retries)?;
    Some(Spin {
        tests: tries.iter().map(|it| it.test).collect(),
        tries: tries.iter().map(|it| it.access).collect(),
        is_value_used: is_value_used && !matches!(until, Until::Equals(_)),
        peeks,
        until,
        bound,
    })
}

/// Whether the path ends in a trap, or in another access to the same word.
fn goes_round(ssa: &mut Ssa, access: usize, (path, end): &(Path, End)) -> bool {
    match *end {
        End::At(Item::Access(again)) => {
            let (later, address) = (ssa.accesses[again], ssa.accesses[access].address);
            later.result.is_some() && ssa.values.substitute(later.address, &path.changed) == address
        }
        end => end == End::Trap,
    }
}

fn as_try(ssa: &mut Ssa, op: &Access, access: usize, paths: &[(Path, End)]) -> Option<Try> {
    let (value, bits) = (ssa.accesses[access].result?, op.width? * 8);
    let mut tests = BTreeSet::new();
    for (_, condition, _) in paths.iter().flat_map(|(path, _)| &path.choices) {
        comparisons(ssa, *condition, &mut tests);
    }
    let mut ways = tests.into_iter().flat_map(|it| [(it, true), (it, false)]);
    ways.find_map(|(test, passes_if)| {
        let (until, bound) = until(ssa, test, passes_if, value, bits)?;
        let start = assuming(ssa, access, test, !passes_if);
        let failed = to_next_effect(ssa, start)?;
        let retries = failed.iter().any(|it| it.1 != End::Trap);
        (retries && failed.iter().all(|it| goes_round(ssa, access, it))).then_some(())?;
        let start = assuming(ssa, access, test, passes_if);
        let passed = to_next_effect(ssa, start)?;
        let goes_on = passed
            .iter()
            .all(|it| it.1 == End::Trap || !goes_round(ssa, access, it));
        let own = End::At(Item::Access(access));
        let is_peeled = failed.iter().any(|it| it.1 != End::Trap && it.1 != own);
        goes_on.then_some(Try {
            is_peeled,
            access,
            until,
            bound,
            test,
            passes_if,
            failed,
        })
    })
}

fn comparisons(ssa: &Ssa, condition: Id, found: &mut BTreeSet<Id>) {
    match ssa.values.get(condition) {
        Value::Apply(Operation::Equal | Operation::Less { .. }, _) => _ = found.insert(condition),
        Value::Apply(Operation::Not | Operation::And | Operation::Or, inputs) => {
            inputs.iter().for_each(|&it| comparisons(ssa, it, found));
        }
        _ => {}
    }
}

/// The path from an access whose test came out so.
fn assuming(ssa: &mut Ssa, access: usize, test: Id, holds: bool) -> Path {
    let mut path = Path::after(ssa, access);
    learn(ssa, &mut path.known, test, holds);
    path
}

fn learn(ssa: &mut Ssa, known: &mut Substitution, test: Id, holds: bool) {
    ssa.values.assume(known, test, holds);
    if let (Value::Apply(Operation::Equal, inputs), true) = (ssa.values.get(test), holds)
        && ssa.values.as_constant(inputs[1]).is_some()
    {
        known.insert(inputs[0], inputs[1]);
    }
}

/// Whether this is the loaded value, or a conversion or mask that keeps all its bits.
fn is_loaded(ssa: &Ssa, id: Id, value: Id, bits: u32) -> bool {
    match ssa.values.get(id) {
        Value::Apply(Operation::Convert(it), inputs) => {
            it.from.min(it.to) >= bits && is_loaded(ssa, inputs[0], value, bits)
        }
        Value::Apply(Operation::And, inputs) => {
            let mask = ssa.values.as_constant(inputs[1]).unwrap_or(0);
            zero_extend(!mask, bits) == 0 && is_loaded(ssa, inputs[0], value, bits)
        }
        _ => id == value,
    }
}

fn until(ssa: &Ssa, test: Id, passes_if: bool, value: Id, bits: u32) -> Option<(Until, Id)> {
    let Value::Apply(operation, inputs) = ssa.values.get(test) else {
        return None;
    };
    let side = (0..2).find(|&side| is_loaded(ssa, inputs[side], value, bits))?;
    let bound = inputs[1 - side];
    (!ssa.values.leaves(bound).contains(&value)).then_some(())?;
    let constant = ssa.values.as_constant(bound);
    let is_small = constant.is_none_or(|it| (0..=i8::MAX.into()).contains(&it));
    (is_small || (bits >= 32 && inputs[side] == value)).then_some(())?;
    let constant = constant.map(|it| zero_extend(it, bits));
    let least = constant.filter(|_| is_small);
    let until = match (operation, side, passes_if) {
        (Operation::Equal, _, true) => Until::Equals(constant),
        (Operation::Equal, _, false) => Until::Differs(constant?),
        (_, 0, false) => Until::AtLeast(least),
        (_, 1, true) => Until::AtLeast(least.map(|it| it + 1)),
        _ => return None,
    };
    Some((until, bound))
}

/// A peek that reads the value of a free lock must not keep the thread from taking it.
fn leads_to_a_try(ssa: &mut Ssa, peek: usize, free: i64, peeks: &[usize]) -> Option<()> {
    let mut start = Path::after(ssa, peek);
    (start.known).insert(ssa.accesses[peek].result?, ssa.values.constant(free));
    let others = Vec::from_iter(peeks.iter().copied().filter(|&it| it != peek));
    for (_, end) in to_next_effect(ssa, start)? {
        match end {
            End::At(Item::Access(next)) if others.contains(&next) => {
                leads_to_a_try(ssa, next, free, &others)?
            }
            End::At(Item::Access(next)) if ssa.accesses[next].stored.is_some() => {}
            _ => return None,
        }
    }
    Some(())
}

/// `None` if failed tries can leave a trace. Else whether the value of the last try is used.
fn check_traces(
    ssa: &mut Ssa,
    tries: &[Try],
    peeks: &[usize],
    retries: &[(Path, End)],
) -> Option<bool> {
    let mut traces = Vec::from_iter(peeks.iter().filter_map(|&it| ssa.accesses[it].result));
    for (path, _) in retries.iter().filter(|it| it.1 != End::Trap) {
        let changed = live_phis(ssa, path).into_iter();
        traces.extend(changed.filter(|(phi, value)| phi != value).map(|it| it.0));
    }
    // With one name for the last value, every try must go on alike.
    let (last, mut known) = (ssa.values.leaf(), Substitution::new());
    for own in tries {
        let renamed = Substitution::from([(ssa.accesses[own.access].result?, last)]);
        let test = ssa.values.substitute(own.test, &renamed);
        learn(ssa, &mut known, test, own.passes_if);
    }
    let (mut first, mut joins) = (None::<Vec<(Path, End)>>, Vec::new());
    for own in tries {
        let mut start = Path::after(ssa, own.access);
        (start.changed).insert(ssa.accesses[own.access].result?, last);
        start.known = known.clone();
        let passed = to_next_effect(ssa, start)?;
        let model = first.get_or_insert_with(|| passed.clone());
        (model.len() == passed.len()).then_some(())?;
        for ((path, end), (model, model_end)) in passed.iter().zip(&*model) {
            (end == model_end && path.choices == model.choices).then_some(())?;
            let [own, others] = [path, model].map(|it| live_phis(ssa, it));
            let phis = own.keys().chain(others.keys());
            traces.extend(phis.filter(|phi| own.get(phi) != others.get(phi)));
            joins.extend(own.keys());
        }
    }
    let passed = first?;
    let accesses = tries.iter().map(|it| &it.access).chain(peeks);
    let spinning = Vec::from_iter(accesses.map(|&it| ssa.accesses[it].block));
    // The blocks that a thread can reach after the spin, up to where it spins again.
    let ends = Vec::from_iter(passed.iter().map(|(path, _)| path.block));
    let after = reachable_sparse(&ends, |it| match spinning.contains(&it) {
        true => &[][..],
        false => &ssa.blocks[it].next,
    });
    let mut inside = BTreeSet::from_iter(retries.iter().flat_map(|(path, _)| &path.branched));
    inside.retain(|it| spinning.contains(it) || !after.contains(it));
    for (path, _) in &passed {
        path.choices.iter().for_each(|it| _ = inside.remove(&it.0));
    }
    let matters = |seeds: Vec<Id>, ends: &[Id]| {
        ssa.made_from(seeds, ends).into_iter().any(|id| {
            let mut branches = ssa.branches.get(&id).into_iter().flatten();
            ssa.takers.contains_key(&id) || branches.any(|it| !inside.contains(it))
        })
    };
    let peeled = tries.iter().filter(|it| it.is_peeled);
    let peeled = peeled.filter_map(|it| ssa.accesses[it.access].result);
    (!matters(traces, &[]) && !matters(peeled.collect(), &joins)).then_some(())?;
    let values = tries.iter().filter_map(|it| ssa.accesses[it.access].result);
    let tests = Vec::from_iter(tries.iter().map(|it| it.test));
    Some(matters(values.collect(), &tests))
}

/// The phis that got a value on the path and may be read after its end.
fn live_phis(ssa: &mut Ssa, path: &Path) -> Substitution {
    let blocks = ssa.dominators(path.block);
    let phis = blocks.flat_map(|it| &ssa.blocks[it].phis).map(|it| it.0);
    let phis = Vec::from_iter(phis.filter(|it| path.changed.contains_key(it)));
    phis.iter().map(|&it| (it, path.value(ssa, it))).collect()
}
