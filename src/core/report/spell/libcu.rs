//! The members of libcu++'s `atomic` and `atomic_ref`.
//!
//! The order is an argument, but the scope is part of the type. It is changed for a temporary
//! `atomic_ref`, and for a local one all of whose uses were judged. Any other type may be shared
//! with code that was not seen.

use super::names::{self, LIBCU_ORDERS, LIBCU_SCOPES};
use super::{Call, Code, Edit, Fix, Operation, Operations, Via, fence, ordered, statement};
use crate::model::{Order, Scope, SiteKind};
use std::ops::Range;

pub struct Member {
    /// From the start of the receiver.
    tokens: Range<usize>,
    name: usize,
    kind: SiteKind,
    order: Order,
    /// The tokens of the order arguments; empty if they are left out.
    orders: Range<usize>,
}

impl Member {
    pub fn at(code: &Code, name: usize) -> Option<Member> {
        let (kind, operands) = match code.word(name) {
            "load" => (SiteKind::Load, 0),
            "store" => (SiteKind::Store, 1),
            "compare_exchange_strong" | "compare_exchange_weak" => (SiteKind::Atomic, 2),
            word if word == "exchange" || word.starts_with("fetch_") => (SiteKind::Atomic, 1),
            _ => return None,
        };
        if !matches!(code.word_before(name), "." | "->") {
            return None;
        }
        let arguments = code.arguments(name + 1)?;
        let close = code.partner(name + 1)?;
        let orders = arguments.get(operands..)?;
        let parse = |argument| LIBCU_ORDERS.parse(code.plain_name(argument)?);
        let order = match orders.iter().map(parse).collect::<Option<Vec<_>>>()?[..] {
            [] | [Order::Sc, _] | [_, Order::Sc] => Order::Sc,
            [order] => order,
            [success, failure] => {
                Order::from_halves(success.acquires() || failure.acquires(), success.releases())
            }
            _ => return None,
        };
        Some(Member {
            tokens: receiver_start(code, name - 1)?..close + 1,
            name,
            kind,
            order,
            orders: orders.first().map_or(close, |first| first.start)..close,
        })
    }

    fn order_edit(&self, code: &Code, order: Order) -> Edit {
        let word = LIBCU_ORDERS.name(order);
        if !self.orders.is_empty() {
            let name =
                (self.orders.clone()).find(|&at| LIBCU_ORDERS.parse(code.word(at)).is_some());
            let names = name.unwrap_or(self.orders.start)..self.orders.end;
            return Edit::new(code.span_of(&names), word);
        }
        let comma = if self.kind == SiteKind::Load {
            ""
        } else {
            ", "
        };
        let namespace = match statement::include_of(code, "cuda/atomic") {
            Some(_) => "cuda",
            None => "cuda::std",
        };
        let end = code.span(self.orders.start - 1).end;
        Edit::insert(end, format!("{comma}{namespace}::{word}"))
    }

    /// The `atomic_ref` type that holds the call's scope, and the widest scope that its uses need.
    fn scoped_type(&self, code: &Code, own: Scope, file: &Operations) -> Option<(RefType, Scope)> {
        let receiver = self.tokens.start..self.name - 1;
        if receiver.len() > 1 {
            let temporary = RefType::starting_at(code, receiver.start)?;
            let is_whole = code.partner(temporary.close + 1) == Some(receiver.end - 1);
            return is_whole.then_some((temporary, own));
        }
        let variable = code.word(receiver.start);
        let mentions = |range: Range<usize>| range.filter(move |&at| code.word(at) == variable);
        let (block, declared, declaration) = code.parents(self.name).find_map(|block| {
            let own_level = |&at: &usize| code.parents(at).next() == Some(block);
            let first = mentions(block..receiver.start).find(own_level)?;
            Some((block, first, RefType::declaring(code, first)?))
        })?;
        // A member of a class can be used from anywhere.
        let is_local = code
            .parents(declared)
            .any(|open| code.word_before(open) == ")");
        let mut widest = Scope::Block;
        for mention in mentions(declared + 1..code.partner(block).filter(|_| is_local)?) {
            let call = Member::at(code, mention + 2).filter(|call| call.tokens.start == mention)?;
            let operations = file.get(&code.line_of(mention))?;
            operations.iter().find(|operation| call.emits(operation))?;
            let libcu = operations
                .iter()
                .filter(|operation| operation.via == Via::Libcu);
            widest = libcu
                .filter_map(|operation| operation.to)
                .fold(widest, |a, b| a.max(b.scope));
        }
        Some((declaration, widest))
    }
}

impl Call for Member {
    fn span(&self, code: &Code) -> Range<usize> {
        code.span_of(&self.tokens)
    }

    fn emits(&self, operation: &Operation) -> bool {
        operation.via == Via::Libcu && ordered::emits(self.kind, self.order, operation)
    }

    fn may_be_lookalike(&self) -> bool {
        true
    }

    fn rewrite(&self, code: &Code, own: &[&Operation], file: &Operations) -> Result<Fix, String> {
        if statement::may_run_on_host(code, self.name) {
            return Err(fence::HOST_TOO.into());
        }
        let (to, mut fix) = ordered::plan(code, &self.tokens, self.name + 1, self.order, own)?;
        if to.order != self.order {
            fix.edits.push(self.order_edit(code, to.order));
        }
        let had = own[0].from.scope;
        if to.scope == had {
            return Ok(fix);
        }
        if to.scope == Scope::Cluster {
            fix.shortfalls.push("libcu++ has no cluster scope".into());
        }
        // Some members loop on a load and a compare-and-swap, and the type gives both their scope.
        let on_line = file
            .get(&code.line_of(self.tokens.start))
            .into_iter()
            .flatten();
        let others = on_line.filter(|other| other.via == Via::Libcu && !self.emits(other));
        let wanted = others.fold(to.scope, |scope, other| scope.max(other.target().scope));
        let (given, edits) = match self.scoped_type(code, wanted, file) {
            Some((holder, needed)) if names::without_cluster(needed) < had => {
                let given = names::without_cluster(needed);
                holder
                    .with_scope(code, given)
                    .map_or((had, Vec::new()), |edits| (given, edits))
            }
            _ => (had, Vec::new()),
        };
        fix.edits.extend(edits);
        if given > names::without_cluster(to.scope) {
            fix.shortfalls.push(format!(
                "the scope is part of the atomic's type: give it `cuda::{}` if all its uses allow that",
                LIBCU_SCOPES.name(names::without_cluster(to.scope))
            ));
        }
        Ok(fix)
    }
}

/// The first token of the postfix expression that ends before the `.` or `->` at `dot`.
fn receiver_start(code: &Code, dot: usize) -> Option<usize> {
    let is_operand = |at: usize| {
        let keyword = [
            "if",
            "while",
            "for",
            "return",
            "else",
            "do",
            "switch",
            "constexpr",
        ];
        code.is_name(at) && !keyword.contains(&code.word(at))
    };
    let mut last = dot.checked_sub(1)?;
    loop {
        if matches!(code.word(last), ")" | "]" | "}") {
            let open = code.partner(last)?;
            let before = open.checked_sub(1)?;
            last = match code.word(before) {
                ">" => match template_open(code, before) {
                    Some(angle) => angle - 1,
                    None => return Some(open),
                },
                "]" => before,
                _ if is_operand(before) => before,
                _ => return Some(open),
            };
        } else {
            let first = is_operand(last).then(|| code.path_start(last))?;
            if !matches!(code.word_before(first), "." | "->") {
                return Some(first);
            }
            last = first.checked_sub(2)?;
        }
    }
}

/// The `<` that the `>` at `close` ends, if what lies between could be template arguments.
fn template_open(code: &Code, close: usize) -> Option<usize> {
    let mut depth = 0;
    for at in (1..=close).rev() {
        match code.word(at) {
            ">" => depth += 1,
            "<" if depth == 1 => return Some(at),
            "<" => depth -= 1,
            ";" | "{" | "}" | "=" | "?" | "|" | "&" => return None,
            _ => {}
        }
    }
    None
}

/// `cuda::atomic_ref<T>` or `cuda::atomic_ref<T, SCOPE>`.
struct RefType {
    name: usize,
    close: usize,
}

impl RefType {
    fn starting_at(code: &Code, first: usize) -> Option<RefType> {
        let is_name = |&at: &usize| code.word(at) == "atomic_ref" && code.path_start(at) == first;
        let name = (first..first + 6).find(is_name)?;
        let mut rest = (name + 2..).take_while(|&at| !matches!(code.word(at), "" | ";" | "{"));
        let close =
            rest.find(|&at| code.word(at) == ">" && template_open(code, at) == Some(name + 1))?;
        Some(RefType { name, close })
    }

    /// The type in `TYPE variable(word);` or `auto variable = TYPE(word);`.
    fn declaring(code: &Code, variable: usize) -> Option<RefType> {
        let (found, open) =
            if (code.word_before(variable), code.word(variable + 1)) == ("auto", "=") {
                let found = RefType::starting_at(code, variable + 2)?;
                let open = found.close + 1;
                (found, open)
            } else {
                let close = variable.checked_sub(1).filter(|&at| code.word(at) == ">")?;
                let first = code.path_start(template_open(code, close)? - 1);
                (RefType::starting_at(code, first)?, variable + 1)
            };
        (code.word(code.partner(open)? + 1) == ";").then_some(found)
    }

    fn with_scope(&self, code: &Code, scope: Scope) -> Option<Vec<Edit>> {
        let word = LIBCU_SCOPES.name(scope);
        let last = self.close - 1;
        if LIBCU_SCOPES.parse(code.word(last)).is_some() {
            return Some(vec![Edit::new(code.span(last), word)]);
        }
        let has_comma = (self.name..self.close).any(|at| code.word(at) == ",");
        if has_comma || statement::in_macro_arguments(code, self.name) {
            return None;
        }
        let mut edits = vec![Edit::insert(code.span(last).end, format!(", cuda::{word}"))];
        match code.word(self.name.checked_sub(2)?) {
            "cuda" => {}
            "std" => {
                edits.push(Edit::new(code.span_of(&(self.name - 2..self.name)), ""));
                if statement::include_of(code, "cuda/atomic").is_none() {
                    let beside = statement::include_of(code, "cuda/std/atomic")?;
                    let ending = code.line_ending();
                    edits.push(Edit::insert(
                        beside.start,
                        format!("#include <cuda/atomic>{ending}"),
                    ));
                }
            }
            _ => return None,
        }
        Some(edits)
    }
}
