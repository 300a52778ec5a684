//! Instructions in `asm` statements.

use super::call::{Call, Context};
use super::code::Code;
use super::fix::Fix;
use super::operation::{Operation, Via};
use super::text_edit::TextEdit;
use super::{fence, names, statement};
use crate::code::ptx::{order_named, rewrite as ptx, scope_named};
use crate::fix::shortfall::Shortfall;
use crate::model::{Edit, Order, ProxySpace, Rework, Scope, Semantics, SiteKind};
use std::ops::Range;

pub struct Instruction {
    /// The tokens of the whole `asm (...)`.
    statement: Range<usize>,
    /// The bytes of the opcode and its qualifiers.
    opcode: Range<usize>,
    kind: SiteKind,
    semantics: Semantics,
    /// The statement holds nothing else.
    is_alone: bool,
}

/// The synchronizing instructions of the `asm` statement that starts at this token.
pub fn instructions(code: &Code, keyword: usize) -> Vec<Instruction> {
    if !matches!(code.word(keyword), "asm" | "__asm" | "__asm__") {
        return Vec::new();
    }
    let open = keyword + 1 + usize::from(code.word(keyword + 1).contains("volatile"));
    let Some(close) = code.close_of(open) else {
        return Vec::new();
    };
    let template = (open + 1..close).take_while(|&at| !code.word(at).starts_with(':'));
    if template.clone().any(|at| code.follows_directive(at)) {
        return Vec::new();
    }
    let is_plain = code.arguments(open).is_some();
    let words: Vec<_> = template.flat_map(|at| words(code, at)).collect();
    let instruction = |opcode: &Range<usize>| {
        // An opcode that the string's end cuts off goes on in a macro or in the next string.
        let is_whole = code.text[opcode.end..].starts_with([' ', '\t', ';', '\\', '\n', '\r']);
        let (kind, semantics) = parse(&code.text[opcode.clone()])
            .filter(|it| is_whole && (is_plain || it.0.is_hoppers()))?;
        Some(Instruction {
            statement: keyword..close + 1,
            opcode: opcode.clone(),
            kind,
            semantics,
            is_alone: words.len() == 1 && is_plain,
        })
    };
    words.iter().filter_map(instruction).collect()
}

/// The bytes of each dotted word in a token.
fn words(code: &Code, token: usize) -> Vec<Range<usize>> {
    let span = code.span(token);
    let mut words: Vec<Range<usize>> = Vec::new();
    let mut escaped = false;
    for (at, byte) in span.clone().zip(code.text[span].bytes()) {
        if !escaped && (byte.is_ascii_alphanumeric() || b"_.:".contains(&byte)) {
            match words.last_mut() {
                Some(word) if word.end == at => word.end += 1,
                _ => words.push(at..at + 1),
            }
        }
        escaped = !escaped && byte == b'\\';
    }
    words
}

fn parse(opcode: &str) -> Option<(SiteKind, Semantics)> {
    let (name, rest) = opcode.split_once('.')?;
    let qualifiers = || rest.split('.');
    let order = qualifiers().find_map(order_named);
    let scope = qualifiers().find_map(scope_named);
    let only_those = qualifiers().count() == usize::from(order.is_some()) + 1;
    let special = qualifiers().any(|word| matches!(word, "async" | "mmio"));
    let has = |stem: &str| qualifiers().any(|word| word.starts_with(stem));
    let by_default = |kind, usual_order, usual_scope| {
        let order = order.unwrap_or(usual_order);
        (kind, order, scope.unwrap_or(usual_scope))
    };
    let (kind, order, scope) = match name {
        "fence" | "membar" if has("proxy") => {
            let scope = match ProxySpace::of_opcode(opcode)? {
                ProxySpace::SharedCta => Scope::Block,
                ProxySpace::SharedCluster => Scope::Cluster,
                _ => Scope::Gpu,
            };
            (SiteKind::ProxyFence, Order::AcqRel, scope)
        }
        "barrier" if rest.starts_with("cluster.arrive") => {
            let order = order.unwrap_or(Order::Release);
            (SiteKind::ClusterArrive, order, Scope::Cluster)
        }
        "mbarrier" if has("arrive") => {
            by_default(SiteKind::MbarrierArrive, Order::Release, Scope::Block)
        }
        "mbarrier" if has("try_wait") || has("test_wait") => {
            by_default(SiteKind::MbarrierWait, Order::Acquire, Scope::Block)
        }
        "membar" if only_those => (SiteKind::Fence, Order::Sc, scope?),
        "fence" if only_those => (SiteKind::Fence, order.unwrap_or(Order::AcqRel), scope?),
        "atom" | "red" if !special => by_default(SiteKind::Atomic, Order::Relaxed, Scope::Gpu),
        "ld" if !special => (SiteKind::Load, order?, scope?),
        "st" if !special => (SiteKind::Store, order?, scope?),
        _ => return None,
    };
    Some((kind, Semantics { scope, order }))
}

/// The opcode with these qualifiers, where it had its old ones or else straight after its name.
fn requalified(opcode: &str, to: Semantics) -> String {
    let mut words: Vec<_> = opcode.split('.').collect();
    let is_old = |word: &&str| order_named(word).is_some() || scope_named(word).is_some();
    let at = words.iter().position(is_old).unwrap_or(1);
    words.retain(|word| !is_old(word));
    let new = names::qualifiers(to);
    words.insert(at, new.trim_start_matches('.'));
    words.join(".")
}

impl Instruction {
    fn is_guarded(&self, code: &Code) -> bool {
        let before = code.text[..self.opcode.start].trim_end_matches([' ', '"']);
        let line = before.rsplit(';').next().unwrap_or_default();
        let template = code.span(self.statement.start).start;
        line.contains('@') && code.text[template..self.opcode.start].contains('@')
    }
}

impl Call for Instruction {
    fn tokens(&self) -> &Range<usize> {
        &self.statement
    }

    fn emits(&self, operation: &Operation) -> bool {
        operation.via == Via::Direct
            && (operation.kind, operation.from) == (self.kind, self.semantics)
    }

    fn rewrite(&self, code: &Code, own: &[&Operation], _: &Context) -> Result<Fix, Shortfall> {
        let opcode = &code.text[self.opcode.clone()];
        let (mut fix, mut span) = (Fix::default(), self.opcode.clone());
        let text = match own[0].edit {
            Edit::Remove if self.is_alone => {
                return statement::remove(code, &self.statement).map(Fix::of);
            }
            Edit::Remove if !self.is_guarded(code) && code.text[span.end..].starts_with(';') => {
                span.end += 1;
                String::new()
            }
            Edit::Rework(_, Rework::Space(space)) => {
                format!("fence.proxy.async{}", space.qualifier())
            }
            Edit::Rework(_, Rework::BlockFenceBefore) if !self.is_guarded(code) => {
                "fence.acq_rel.cta; ".to_owned() + &ptx::relaxed_cluster_arrival(opcode)
            }
            Edit::Remove | Edit::Rework(..) => return Err(Shortfall::Predicated),
            Edit::Set(_) if self.kind == SiteKind::ClusterArrive => {
                ptx::relaxed_cluster_arrival(opcode)
            }
            Edit::Set(mut to) if self.kind == SiteKind::Fence => {
                (to, fix) = fence::available(code, self.span(code), own[0], to);
                if to == self.semantics {
                    return Ok(fix);
                }
                format!("fence{}", names::qualifiers(to))
            }
            Edit::Set(to) => {
                fix.requires = fence::needs(to.scope);
                requalified(opcode, to)
            }
        };
        fix.edits.push(TextEdit::new(span, text));
        Ok(fix)
    }
}
