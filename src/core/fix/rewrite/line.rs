//! Matches a line's operations with its calls, and rewrites those that match for certain.

use super::atomics::Use;
use super::call::{Call, Context};
use super::code::Language;
use super::find::calls_on;
use super::fix::Fix;
use super::guard::Target;
use super::host::{self, CompiledFor};
use super::operation::{Operation, Operations, Via};
use super::operator::Operator;
use super::source::{Program, Source};
use super::text_edit::{in_order, overlap};
use super::{directive, fence, moves, names, presence, scope_in_type, statement};
use crate::fix::shortfall::Shortfall;
use crate::model::{Edit, Order, Rework, Scope, SiteKind};
use std::collections::BTreeSet;

/// The edits that give each operation of `line` its new scope and order.
pub fn fix(code: &Source, line: u32, file: &Operations, program: &Program) -> Fix {
    if directive::renumbers_lines(code) {
        return Fix::refused(Shortfall::LineDirective);
    }
    let matching_calls = |line, operation: &Operation| {
        let calls = calls_on(code, line);
        let own = calls.iter().filter(|call| call.emits(operation));
        BTreeSet::from_iter(own.map(|call| call.tokens().start)).len()
    };
    let context = &Context {
        operations: file,
        atomics: code.atomics(),
        program,
        matching_calls: &matching_calls,
    };
    let operations = context.operations_on(line);
    let mut calls = calls_on(code, line);
    let operator = Operator::by_elimination(code, line, context);
    calls.extend(operator.map(|it| Box::new(it) as Box<dyn Call>));
    let mut fix = Fix::default();
    let mut rewritten = Vec::new();
    for call in &calls {
        let own: Vec<_> = operations.iter().filter(|op| call.emits(op)).collect();
        if !own.iter().any(|operation| operation.changes()) {
            continue;
        }
        let alike = |kind| own.iter().filter(|other| other.kind == kind).count();
        let lines = code.lines_at(&call.span(code));
        let mut other_lines = file.range(lines).filter(|other| *other.0 != line);
        // Of two calls, one may not have been compiled, and so was not analyzed.
        let is_one_of_several = |operation: &&Operation| {
            matching_calls(line, operation) > 1
                && (call.may_be_lookalike() || statement::branches(code, line))
        };
        let is_ambiguous = other_lines.any(|(_, all)| all.iter().any(|other| call.emits(other)))
            || own.iter().any(is_one_of_several);
        let differs = own.iter().any(|operation| alike(operation.kind) > 1);
        let is_in_type =
            call.object(context.atomics).is_some() && own.iter().all(|it| it.keeps_order());
        fix.merge(if (is_ambiguous || differs) && is_in_type {
            Fix::default()
        } else if is_ambiguous {
            Fix::refused(Shortfall::SharedLine)
        } else if differs {
            Fix::refused(Shortfall::DiffersByKernel)
        } else {
            let own = rewrite(code, &**call, &own, context);
            if !matches!(
                own,
                Err(Shortfall::ValueOfOperator | Shortfall::UnexpectedOperations)
            ) {
                rewritten.extend(call.object(context.atomics));
            }
            own.unwrap_or_else(Fix::refused)
        });
    }
    fix.merge(narrow_other_types(code, line, &rewritten, context));
    for operation in operations.iter().filter(|operation| operation.changes()) {
        if !calls.iter().any(|call| call.emits(operation))
            || presence::is_in_macro_too(code, line, operation)
        {
            let undone = without_call(code, line, operation, context);
            fix.merge(undone.map_or_else(Fix::default, Fix::refused));
        }
    }
    fix.edits
        .retain(|edit| code.text[edit.span.clone()] != edit.text);
    fix.edits = in_order(fix.edits);
    if overlap(&fix.edits) {
        return Fix::refused(Shortfall::Nested);
    }
    fix
}

/// Narrows the types of the line's objects that no rewritten call has seen to. A type can change
/// where its call cannot: that of a semaphore, say, or one whose order is not a literal.
fn narrow_other_types(code: &Source, line: u32, rewritten: &[usize], file: &Context) -> Fix {
    let mut fix = Fix::default();
    let operations = file.operations_on(line);
    for used in (file.atomics.uses_on(line)).filter(|it| !rewritten.contains(&it.mention)) {
        let mut accesses = operations.iter();
        let Some(own) = accesses.find(|it| file.atomics.may_emit(code, used, it)) else {
            continue;
        };
        let had = own.from.scope;
        let alike = (operations.iter()).filter(|it| it.via == own.via && it.from.scope == had);
        let mut scopes = alike.filter_map(|it| it.edit.scope());
        let wanted = scopes.clone().max().unwrap_or(had);
        fix.merge(scope_in_type::narrow(code, file, Some(used), had, wanted));
        if scopes.any(|scope| scope < wanted) {
            fix.merge(Fix::refused(Shortfall::OneScopeForAll));
        }
    }
    fix
}

/// What is left undone for an operation whose call was not found, if anything is.
fn without_call(
    code: &Source,
    line: u32,
    operation: &Operation,
    file: &Context,
) -> Option<Shortfall> {
    let atomics = file.atomics;
    // Beside its own access, a use may compile to a fence or a load.
    let is_behind = |it: &Use| {
        file.operations_on(line).iter().any(|own| {
            (&own.via, own.from.scope) == (&operation.via, operation.from.scope)
                && atomics.may_emit(code, it, own)
        })
    };
    let has_type = atomics.uses_on(line).any(is_behind);
    let keeps_order = operation.keeps_order();
    let scope = names::without_cluster(operation.target().scope);
    Some(match &operation.via {
        _ if has_type && keeps_order && !operation.kind.is_hoppers() => return None,
        Via::Barrier if operation.kind.is_hoppers() || !keeps_order => Shortfall::BarrierOrder,
        Via::Semaphore | Via::Barrier if keeps_order => {
            Shortfall::ScopeInType(names::LIBCU_SCOPES.name(scope))
        }
        Via::Semaphore => Shortfall::SemaphoreOrder,
        Via::Library(file) => Shortfall::InCallee(file.clone()),
        _ if operation.kind.is_hoppers() && code.language == Language::Python => {
            Shortfall::MadeByTriton
        }
        _ => Shortfall::NoCall,
    })
}

/// The call's edits, with a guard if the CPU or an older GPU must not get them.
fn rewrite(
    code: &Source,
    call: &dyn Call,
    own: &[&Operation],
    file: &Context,
) -> Result<Fix, Shortfall> {
    let defined = file.program.defined;
    if code.language == Language::Python {
        return call.rewrite(code, own, file);
    }
    if let Some(reason) = call.shadowed(code, own[0], defined) {
        return Err(reason);
    }
    if own[0].kind.is_hoppers() {
        // Only a GPU that has these operations compiles them, so they need no guard.
        let requires = hopper_needs(own[0])?;
        return (call.rewrite(code, own, file)).map(|fix| Fix { requires, ..fix });
    }
    if let Some(how) = own[0].edit.rework().filter(|it| it.moves()) {
        return moves::rewrite(code, call, own[0], defined).or_else(|why| {
            let in_place = match how {
                Rework::ToSignal { in_place, .. } => in_place,
                _ => own[0].target(),
            };
            let stays = Operation {
                edit: Edit::Set(in_place),
                ..own[0].clone()
            };
            let mut fix = rewrite(code, call, &[&stays], file)?;
            fix.shortfalls.push(why);
            Ok(fix)
        });
    }
    let only_for = |target| Fix::only_for(target, code, call.span(code));
    let mut fix = match host::compiled_for(code, call.tokens().start, defined) {
        CompiledFor::Gpu => Fix::default(),
        CompiledFor::Both => return Err(Shortfall::HostCode),
        CompiledFor::Unknown => (only_for(Target::AnyGpu).filter(|_| !call.is_portable()))
            .ok_or(Shortfall::MaybeHostCode)?,
    };
    let mut own = Vec::from_iter(own.iter().copied().cloned());
    let mut cluster_guard = None;
    for operation in own.iter_mut().filter(|it| it.from.scope > Scope::Cluster) {
        if let Edit::Set(to) = &mut operation.edit
            && to.scope == Scope::Cluster
        {
            cluster_guard = only_for(Target::Sm90).filter(|_| operation.has_clusters);
            if cluster_guard.is_none() {
                to.scope = Scope::Gpu;
                fix.merge(Fix::refused(match operation.has_clusters {
                    true => Shortfall::ClusterGuard,
                    false => Shortfall::ClusterTarget,
                }));
            }
        }
    }
    if own.iter().any(Operation::changes) {
        fix.merge(call.rewrite(code, &Vec::from_iter(&own), file)?);
    }
    if let Some(guard) = cluster_guard.filter(|_| fix.requires.is_some()) {
        fix.merge(guard);
    }
    let is_taken = |word: &&str| names::is_intrinsic(word) && defined.has(word);
    let mut edits = fix.edits.iter();
    match edits.find_map(|edit| directive::words(&edit.text).find(is_taken)) {
        Some(word) => Err(Shortfall::Redefined(word.into())),
        None => Ok(fix),
    }
}

fn hopper_needs(operation: &Operation) -> Result<Option<&'static str>, Shortfall> {
    let relaxes = [SiteKind::MbarrierArrive, SiteKind::MbarrierWait].contains(&operation.kind)
        && operation.target().order == Order::Relaxed
        && !operation.keeps_order();
    // The same release of PTX brought both.
    if relaxes && !operation.has_one_way_fences {
        return Err(Shortfall::RelaxedMbarrier);
    }
    Ok(relaxes.then_some(fence::SM_90_AND_CUDA_12_8))
}
