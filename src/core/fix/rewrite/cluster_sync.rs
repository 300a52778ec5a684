//! The cluster barrier of cooperative groups and of the intrinsics: `cluster.sync()` and its kin.

use super::call::{Call, Context};
use super::code::Code;
use super::declaration::Declaration;
use super::fix::Fix;
use super::operation::{Operation, Via};
use super::statement::{self, Position};
use super::text_edit::TextEdit;
use crate::fix::shortfall::Shortfall;
use crate::model::{Order, Rework, SiteKind};
use std::ops::Range;

const RELAXED: &str = "__cluster_barrier_arrive_relaxed()";

pub struct ClusterSync {
    tokens: Range<usize>,
    /// The tokens of the group, if the call also waits.
    waits_with: Option<Range<usize>>,
    /// The call's value is an arrival token.
    has_value: bool,
}

impl ClusterSync {
    pub fn at(code: &Code, name: usize) -> Option<ClusterSync> {
        let word = code.word(name);
        if !matches!(word, "sync" | "barrier_arrive" | "__cluster_barrier_arrive") {
            return None;
        }
        let (arguments, end) = (code.arguments(name + 1)?, code.partner(name + 1)? + 1);
        let (first, group) = match (word, code.word_before(name), &arguments[..]) {
            ("__cluster_barrier_arrive", _, []) => (name, None),
            (_, ".", []) => {
                let last = match code.word(name - 2) {
                    ")" => code.partner(name - 2)?.checked_sub(1)?,
                    _ => name - 2,
                };
                let first = code.path_start(last);
                (first, Some(first..name - 1))
            }
            ("sync", _, [group]) => (code.path_start(name), Some(group.clone())),
            _ => return None,
        };
        let is_whole = !code.is_member(first);
        (is_whole && group.as_ref().is_none_or(|it| is_cluster(code, it))).then_some(ClusterSync {
            tokens: first..end,
            waits_with: group.filter(|_| word == "sync"),
            has_value: word == "barrier_arrive",
        })
    }
}

/// Whether the group is a cluster in every instance of a template.
fn is_cluster(code: &Code, group: &Range<usize>) -> bool {
    let last = group.end - 1;
    let is_named = |at: usize| code.word(at) == "this_cluster" && code.word(at + 2) == ")";
    if group.len() > 1 {
        return is_named(last.wrapping_sub(2)) && code.path_start(last - 2) == group.start;
    }
    Declaration::of(code, last).is_some_and(|declared| {
        let name = declared.name;
        let has_type = (name.saturating_sub(3)..name).any(|at| code.word(at) == "cluster_group");
        let mut value = (name + 2..name + 8).take_while(|&at| code.word(at) != ";");
        let is_value =
            |at| is_named(at) && code.path_start(at) == name + 2 && code.word(at + 3) == ";";
        has_type || (code.word(name + 1) == "=" && value.any(is_value))
    })
}

impl Call for ClusterSync {
    fn tokens(&self) -> &Range<usize> {
        &self.tokens
    }

    fn emits(&self, operation: &Operation) -> bool {
        (operation.kind, operation.from.order) == (SiteKind::ClusterArrive, Order::Release)
            && operation.via != Via::Direct
    }

    fn rewrite(&self, code: &Code, own: &[&Operation], _: &Context) -> Result<Fix, Shortfall> {
        let position = statement::position(code, &self.tokens);
        if self.has_value && position == Position::Expression {
            return Err(Shortfall::TokenInUse);
        }
        let fence = (own[0].edit.rework() == Some(Rework::BlockFenceBefore))
            .then(|| "__threadfence_block()".to_owned());
        let wait = (self.waits_with.as_ref())
            .map(|it| format!("{}.barrier_wait()", &code.text[code.span_of(it)]));
        let calls = Vec::from_iter(fence.into_iter().chain([RELAXED.into()]).chain(wait));
        let text = match position {
            Position::InBlock => calls.join("; "),
            _ => format!("({})", calls.join(", ")),
        };
        Ok(Fix::of(TextEdit::new(self.span(code), text)))
    }
}
