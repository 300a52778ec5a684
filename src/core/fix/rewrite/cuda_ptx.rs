//! libcu++'s wrappers of single instructions: `cuda::ptx::mbarrier_arrive` and its kin.

use super::call::{Call, Context};
use super::code::Code;
use super::fix::Fix;
use super::operation::{Operation, Via};
use super::text_edit::TextEdit;
use super::{fence, statement};
use crate::fix::shortfall::Shortfall;
use crate::model::{Edit, Order, ProxySpace, Rework, Scope, SiteKind};
use std::ops::Range;

const LIBRARY: &str = "::cuda::ptx::";

pub struct Wrapper {
    tokens: Range<usize>,
    name: usize,
    kind: SiteKind,
    arguments: Vec<Range<usize>>,
}

impl Wrapper {
    pub fn at(code: &Code, name: usize) -> Option<Wrapper> {
        let kind = match code.word(name) {
            "mbarrier_arrive" | "mbarrier_arrive_expect_tx" => SiteKind::MbarrierArrive,
            "mbarrier_test_wait"
            | "mbarrier_test_wait_parity"
            | "mbarrier_try_wait"
            | "mbarrier_try_wait_parity" => SiteKind::MbarrierWait,
            "barrier_cluster_arrive" => SiteKind::ClusterArrive,
            "fence_proxy_async" | "fence_proxy_async_shared_cta" => SiteKind::ProxyFence,
            _ => return None,
        };
        let first = code.path_start(name);
        (!code.is_member(first)).then_some(Wrapper {
            arguments: code.arguments(name + 1)?,
            tokens: first..code.partner(name + 1)? + 1,
            name,
            kind,
        })
    }

    /// Makes this argument the tag of that name. The call may lack it, if it has none at all.
    fn set(&self, code: &Code, index: usize, tag: &str) -> Result<TextEdit, Shortfall> {
        let family = &tag[..=tag.find('_').unwrap_or_default()];
        let Some(argument) = self.arguments.get(index) else {
            let path = &code.text[code.span(self.tokens.start).start..code.span(self.name).start];
            let path = if path.is_empty() { LIBRARY } else { path };
            let after_bracket = code.span(self.name + 1).end;
            return Ok(TextEdit::insert(after_bracket, format!("{path}{tag}")));
        };
        code.plain_name(argument)
            .filter(|it| it.starts_with(family))
            .ok_or(Shortfall::NoCall)?;
        let path = if argument.len() > 1 { "" } else { LIBRARY };
        Ok(TextEdit::new(
            code.span(argument.end - 1),
            format!("{path}{tag}"),
        ))
    }
}

impl Call for Wrapper {
    fn tokens(&self) -> &Range<usize> {
        &self.tokens
    }

    fn emits(&self, operation: &Operation) -> bool {
        operation.kind == self.kind && matches!(operation.via, Via::Library(_) | Via::Barrier)
    }

    /// Two such calls on a line may differ in their tags.
    fn may_be_lookalike(&self) -> bool {
        true
    }

    fn rewrite(&self, code: &Code, own: &[&Operation], _: &Context) -> Result<Fix, Shortfall> {
        let has_space = |name| (self.arguments.iter()).any(|it| code.plain_name(it) == Some(name));
        let edit = match (own[0].edit, self.kind) {
            (Edit::Remove, _) => statement::remove(code, &self.tokens)?,
            (Edit::Rework(_, Rework::Space(space)), _) => {
                let tag = match space {
                    ProxySpace::SharedCta => "space_shared",
                    ProxySpace::Global => "space_global",
                    _ => "space_cluster",
                };
                self.set(code, 0, tag)?
            }
            (Edit::Set(to), _) if to.scope == Scope::Block && has_space("space_cluster") => {
                return Err(Shortfall::RemoteForm);
            }
            (Edit::Set(to), _) if to.scope == Scope::Block => self.set(code, 1, "scope_cta")?,
            _ if own[0].target().order == Order::Relaxed => self.set(code, 0, "sem_relaxed")?,
            _ => return Err(Shortfall::UnexpectedOperations),
        };
        let mut fix = Fix::of(edit);
        if own[0].edit.rework() == Some(Rework::BlockFenceBefore) {
            let edits = fence::put_before(code, &self.tokens, fence::BLOCK_FENCE);
            fix.edits.extend(edits);
        }
        Ok(fix)
    }
}
