//! Each language's words for the scopes and orders.

use super::code::{Code, Language};
use super::directive;
use crate::model::{Order, Rework, Scope, Semantics, SiteKind};
use std::ops::Range;

/// One language's words for a set of values. The first word for a value is the one that is written.
pub struct Names<T: 'static>(&'static [(T, &'static str)]);

impl<T: Copy + PartialEq> Names<T> {
    pub fn parse(&self, word: &str) -> Option<T> {
        self.0.iter().find(|it| it.1 == word).map(|it| it.0)
    }

    /// The value of an argument that is nothing but one of the words, which may be qualified.
    pub fn read(&self, code: &Code, argument: &Range<usize>) -> Option<T> {
        self.parse(code.plain_name(argument)?)
    }

    /// The word for a value that the language has; else that for its strongest.
    pub fn name(&self, value: T) -> &'static str {
        let entry = self.0.iter().find(|entry| entry.0 == value);
        entry.unwrap_or(&self.0[self.0.len() - 1]).1
    }
}

/// For the languages that have no word for a cluster.
pub fn without_cluster(scope: Scope) -> Scope {
    match scope {
        Scope::Cluster => Scope::Gpu,
        _ => scope,
    }
}

/// Also Triton's. In both, an order has the name that it is printed with.
pub const PTX_SCOPES: Names<Scope> = Names(&[
    (Scope::Block, "cta"),
    (Scope::Cluster, "cluster"),
    (Scope::Gpu, "gpu"),
    (Scope::Sys, "sys"),
]);

pub const THREADFENCES: Names<Scope> = Names(&[
    (Scope::Block, "__threadfence_block"),
    (Scope::Cluster, "__threadfence_cluster"),
    (Scope::Gpu, "__threadfence"),
    (Scope::Sys, "__threadfence_system"),
]);

pub const INTRINSIC_SUFFIXES: Names<Scope> = Names(&[
    (Scope::Block, "_block"),
    (Scope::Gpu, ""),
    (Scope::Sys, "_system"),
]);

pub const LIBCU_SCOPES: Names<Scope> = Names(&[
    (Scope::Block, "thread_scope_block"),
    (Scope::Gpu, "thread_scope_device"),
    (Scope::Sys, "thread_scope_system"),
]);

pub const LIBCU_ORDERS: Names<Order> = Names(&[
    (Order::Relaxed, "memory_order_relaxed"),
    (Order::Acquire, "memory_order_acquire"),
    (Order::Acquire, "memory_order_consume"),
    (Order::Release, "memory_order_release"),
    (Order::AcqRel, "memory_order_acq_rel"),
    (Order::Sc, "memory_order_seq_cst"),
]);

pub const BUILTIN_SCOPES: Names<Scope> = Names(&[
    (Scope::Block, "__NV_THREAD_SCOPE_BLOCK"),
    (Scope::Cluster, "__NV_THREAD_SCOPE_CLUSTER"),
    (Scope::Gpu, "__NV_THREAD_SCOPE_DEVICE"),
    (Scope::Sys, "__NV_THREAD_SCOPE_SYSTEM"),
]);

pub const BUILTIN_ORDERS: Names<Order> = Names(&[
    (Order::Relaxed, "__NV_ATOMIC_RELAXED"),
    (Order::Acquire, "__NV_ATOMIC_ACQUIRE"),
    (Order::Acquire, "__NV_ATOMIC_CONSUME"),
    (Order::Release, "__NV_ATOMIC_RELEASE"),
    (Order::AcqRel, "__NV_ATOMIC_ACQ_REL"),
    (Order::Sc, "__NV_ATOMIC_SEQ_CST"),
]);

/// `__threadfence`, `atomicAdd` and their kin.
pub fn is_intrinsic(word: &str) -> bool {
    let operation = word.strip_prefix("atomic");
    THREADFENCES.parse(word).is_some()
        || operation.is_some_and(|it| it.starts_with(char::is_uppercase))
}

/// libcu++'s namespace. A file that has a `cuda` of its own, or starts from `::`, needs the full name.
pub fn libcu_namespace(code: &Code) -> &'static str {
    let is_ambiguous = |at: usize| {
        let first = code.path_start(at);
        code.word(first) == "::"
            || code.word_before(first) == "namespace" && code.word(first.wrapping_sub(2)) != "using"
    };
    match code.mentions("cuda").any(is_ambiguous) {
        true => "::cuda",
        false => "cuda",
    }
}

/// Whether a name is qualified by libcu++'s namespace. One from a `using` has no siblings in scope.
pub fn is_from_libcu(code: &Code, name: usize) -> bool {
    (code.path_start(name)..name).any(|at| code.word(at) == "cuda")
}

/// `cuda::memory_order_release`, in a namespace that the file's headers have.
pub fn libcu_order(code: &Code, order: Order) -> String {
    let (cuda, word) = (libcu_namespace(code), LIBCU_ORDERS.name(order));
    match directive::include_of(code, "cuda/atomic") {
        Some(_) => format!("{cuda}::{word}"),
        None => format!("{cuda}::std::{word}"),
    }
}

/// `.release.gpu`
pub fn qualifiers(semantics: Semantics) -> String {
    format!(".{}.{}", semantics.order, PTX_SCOPES.name(semantics.scope))
}

/// What to write where the source cannot be edited. `language` is `None` for code without source.
pub fn hint(
    kind: SiteKind,
    to: Semantics,
    how: Option<Rework>,
    language: Option<Language>,
) -> String {
    let plain = plain_hint(kind, to, language);
    match how {
        None => plain,
        Some(Rework::Space(space)) => format!("`fence.proxy.async{}`", space.qualifier()),
        Some(Rework::BlockFenceBefore) => format!("`fence.acq_rel.cta` and then {plain}"),
        Some(Rework::AfterLoop) => {
            format!("{plain} where the loop's read has succeeded, and remove this fence")
        }
        Some(Rework::ToSignal {
            leaves_block_fence, ..
        }) => {
            let old = match leaves_block_fence {
                true => "give this fence block scope",
                false => "remove this fence",
            };
            format!("{plain} first in the branch that writes the flag, and {old}")
        }
    }
}

fn plain_hint(kind: SiteKind, to: Semantics, language: Option<Language>) -> String {
    let opcode = match kind {
        SiteKind::Fence | SiteKind::ProxyFence => "fence",
        SiteKind::Atomic => "atom",
        SiteKind::Load => "ld",
        SiteKind::Store => "st",
        SiteKind::MbarrierArrive => "mbarrier.arrive",
        SiteKind::MbarrierWait => "mbarrier.try_wait",
        SiteKind::ClusterArrive => return format!("`barrier.cluster.arrive.{}`", to.order),
    };
    let ptx = format!("`{opcode}{}`", qualifiers(to));
    match language {
        _ if kind.is_hoppers() => ptx,
        Some(Language::Python) if kind != SiteKind::Fence => format!(
            "`sem=\"{}\", scope=\"{}\"`",
            to.order,
            PTX_SCOPES.name(without_cluster(to.scope))
        ),
        Some(Language::Cpp) | None if to.order == Order::Sc => {
            format!("`{}()` (in PTX, {ptx})", THREADFENCES.name(to.scope))
        }
        _ => format!("what compiles to {ptx}"),
    }
}
