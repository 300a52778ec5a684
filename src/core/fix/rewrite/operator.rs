//! The operators of libcu++'s atomics: `++`, `+=` and their kin, assignment, and the implicit load.
//!
//! All are `seq_cst`. For another order each becomes the member call that it stands for, with the
//! same value, and with its operands evaluated once and in the same order.

use super::atomics::{Atomics, Expression, Form, Template, Use, only_operator};
use super::call::{Call, Context};
use super::code::Code;
use super::declaration::{Declaration, is_number_type};
use super::expression::{self, has_effects};
use super::fix::Fix;
use super::operation::{Operation, Via};
use super::statement::{self, Position};
use super::text_edit::TextEdit;
use super::{names, operands, scope_in_type, seq_cst};
use crate::fix::shortfall::Shortfall;
use crate::model::{Order, SiteKind};
use std::ops::Range;

/// The parameter of the lambda that holds an operand's value.
const OPERAND: &str = "operand";

pub struct Operator {
    expression: Expression,
    kind: SiteKind,
    /// `None` if the object's type was not found.
    used: Option<Use>,
}

/// What goes before the object, between it and the operand, and after the operand.
type Pieces = [String; 3];

impl Operator {
    pub fn of(code: &Code, atomics: &Atomics, used: &Use) -> Option<Operator> {
        let is_certain = atomics.via(used.spelling) == Via::Libcu
            && !atomics.ambiguous.contains(code.word(used.mention));
        Operator::new(code, used.expression.clone(), Some(used)).filter(|_| is_certain)
    }

    /// That behind the line's one `seq_cst` access, where no object on the line has a known type.
    pub fn by_elimination(code: &Code, line: u32, file: &Context) -> Option<Operator> {
        let all = file.operations_on(line).iter();
        let accesses = all.filter(|it| it.via == Via::Libcu && it.kind != SiteKind::Fence);
        let [access] = Vec::from_iter(accesses)[..] else {
            return None;
        };
        if file.atomics.uses_on(line).next().is_some() {
            return None;
        }
        let expression = only_operator(code, line, access.kind, file.program.defined)?;
        Operator::new(code, expression, None)
    }

    fn new(code: &Code, expression: Expression, used: Option<&Use>) -> Option<Operator> {
        let mut later = expression.tokens.clone().skip(1);
        let is_plain = !matches!(expression.form, Form::Member(_))
            && !later.any(|at| code.follows_directive(at));
        is_plain.then(|| Operator {
            kind: expression.form.kind(code),
            expression,
            used: used.cloned(),
        })
    }

    fn operand(&self) -> Option<Range<usize>> {
        match &self.expression.form {
            Form::Compound(operand) | Form::Assignment(operand) => Some(operand.clone()),
            _ => None,
        }
    }

    fn has_pure_operands(&self, code: &Code, atomics: &Atomics) -> bool {
        let object = self.expression.object.clone();
        let mut spelling = self.used.iter().map(|it| &atomics.spellings[it.spelling]);
        let is_atomic = spelling.any(|it| it.template == Template::Atomic);
        ((object.len() == 1 && is_atomic) || operands::is_pure_receiver(code, object))
            && (self.operand()).is_none_or(|it| operands::is_pure(code, it, true))
    }

    fn is_value_used(&self, code: &Code) -> bool {
        let tokens = self.tokens();
        let parent = code.parent(tokens.start);
        // The last statement of `({ ... })` is its value.
        statement::position(code, tokens) == Position::Expression
            || parent.is_some_and(|open| code.word_before(open) == "(")
    }

    /// An assignment evaluates its right side first, and a member call its object.
    fn may_depend_on_order(&self, code: &Code, operand: &Range<usize>) -> bool {
        let object = self.expression.object.clone();
        let is_fixed = |at: usize| code.is_name(at) || matches!(code.word(at), "." | "::");
        let is_constant = |at: usize| {
            !code.is_name(at) || operands::is_index(code.word(at)) || code.word_before(at) == "."
        };
        !object.clone().all(is_fixed)
            && !operand.clone().all(is_constant)
            && (has_effects(code, object) || has_effects(code, operand.clone()))
    }

    /// The atomic's `T`, if it means the same everywhere in the file.
    fn value_type<'c>(&self, code: &'c Code, atomics: &Atomics) -> Result<&'c str, Shortfall> {
        let is_global_alias = |name: usize| {
            let is_alias = |at: usize| {
                code.word_before(at) == "using"
                    || Declaration::of(code, at)
                        .is_some_and(|it| it.name == at && it.has("typedef"))
            };
            let namesakes = code.mentions(code.word(name));
            let is_parameter = |at: usize| matches!(code.word_before(at), "class" | "typename");
            let declared = Vec::from_iter(namesakes.filter(|&at| is_alias(at) || is_parameter(at)));
            matches!(declared[..], [at] if is_alias(at) && code.parent(at).is_none()
                && !statement::header_has(code, at, "*")
                && !(at..expression::operand_end(code, at)).any(|it| code.word(it) == "*"))
        };
        let is_plain = |at: usize| {
            let word = code.word(at);
            is_number_type(word) || matches!(word, "cuda" | "std" | "::") || is_global_alias(at)
        };
        let used = self.used.as_ref().ok_or(Shortfall::ValueOfOperator)?;
        let mut texts = atomics.family(used.spelling).map(|it| {
            (!it.value.is_empty() && it.value.clone().all(is_plain))
                .then(|| &code.text[code.span_of(&it.value)])
        });
        let first = texts.next().flatten();
        (first.filter(|_| texts.all(|it| it == first))).ok_or(Shortfall::ValueOfOperator)
    }

    fn pieces(&self, code: &Code, atomics: &Atomics, order: &str) -> Result<Pieces, Shortfall> {
        let used = &self.expression;
        let sign = match used.form {
            Form::Prefix => code.word(used.tokens.start),
            _ => code.word(used.object.end),
        };
        let member = match sign {
            "+" => "fetch_add",
            "-" => "fetch_sub",
            "&" => "fetch_and",
            "|" => "fetch_or",
            "^" => "fetch_xor",
            _ => "store",
        };
        let after_object = |text: String| Ok([String::new(), text, String::new()]);
        let is_used = self.is_value_used(code);
        let Some(operand) = self.operand() else {
            let call = format!(".{member}(1, {order})");
            return match used.form {
                Form::Conversion => after_object(format!(".load({order})")),
                Form::Prefix if is_used => {
                    let open = conversion_to(self.value_type(code, atomics)?);
                    Ok([open, format!("{call} {sign} 1)"), String::new()])
                }
                _ => after_object(call),
            };
        };
        if !is_used && !self.may_depend_on_order(code, &operand) {
            return Ok([String::new(), format!(".{member}("), format!(", {order})")]);
        }
        let value = self.value_type(code, atomics)?;
        let text = &code.text[code.span_of(&operand)];
        if self.kind == SiteKind::Atomic && text.parse::<i32>().is_ok() {
            let last = format!(", {order}) {sign} {text})");
            return Ok([conversion_to(value), format!(".{member}("), last]);
        }
        // C++17 lets no lambda capture a structured binding, whose type is not written.
        let is_out_of_reach = |at: usize| {
            let declared = code.is_name(at).then(|| Declaration::of(code, at));
            let parent = declared.flatten().and_then(|it| code.parent(it.name));
            code.word(at) == OPERAND || parent.is_some_and(|open| code.word(open) == "[")
        };
        if used.object.clone().any(is_out_of_reach) {
            return Err(Shortfall::ValueOfOperator);
        }
        let call = format!(".{member}({OPERAND}, {order})");
        let (start, end) = match (is_used, self.kind) {
            (false, _) => ("{ ".into(), format!("{call}; }}(")),
            (_, SiteKind::Store) => ("{ ".into(), format!("{call}; return {OPERAND}; }}(")),
            _ => (
                format!("-> {value} {{ return "),
                format!("{call} {sign} {OPERAND}; }}("),
            ),
        };
        Ok([format!("([&]({value} {OPERAND}) {start}"), end, "))".into()])
    }

    /// That at the start of the expression, and the others.
    fn edits(&self, code: &Code, pieces: Pieces) -> (TextEdit, Vec<TextEdit>) {
        let [mut first, mut middle, last] = pieces;
        let (whole, object) = (self.span(code), code.span_of(&self.expression.object));
        if code.word(self.expression.object.start) == "*" {
            first.push('(');
            middle.insert(0, ')');
        }
        // The spaces around the operator go with it. Comments and line breaks stay.
        let mut sign = match (&self.expression.form, self.operand()) {
            (_, Some(operand)) => code.span_of(&(self.expression.object.end..operand.start)),
            (Form::Postfix, _) => code.span(self.expression.object.end).start..whole.end,
            _ => object.end..object.end,
        };
        if code.text[..sign.start].trim_end_matches(' ').len() == object.end {
            sign.start = object.end;
        }
        let mut rest = vec![TextEdit::new(sign.clone(), middle)];
        if self.operand().is_some() {
            let after = &code.text[sign.end..];
            rest[0].span.end += after.len() - after.trim_start_matches(' ').len();
            rest.push(TextEdit::insert(whole.end, last));
        }
        let prefix = match self.expression.form {
            Form::Prefix => whole.start..whole.start + "++".len(),
            _ => whole.start..whole.start,
        };
        (TextEdit::new(prefix, first), rest)
    }
}

/// What opens a sum of this type. Arithmetic turns a narrower one into `int`.
fn conversion_to(value: &str) -> String {
    let is_wide = |word| matches!(word, "int" | "unsigned" | "long" | "float" | "double");
    match value.split(' ').all(is_wide) {
        true => "(".into(),
        false => format!("static_cast<{value}>("),
    }
}

impl Call for Operator {
    fn tokens(&self) -> &Range<usize> {
        &self.expression.tokens
    }

    fn emits(&self, operation: &Operation) -> bool {
        operation.via == Via::Libcu && seq_cst::emits(self.kind, Order::Sc, operation)
    }

    fn may_be_lookalike(&self) -> bool {
        true
    }

    fn is_portable(&self) -> bool {
        true
    }

    fn object(&self, _: &Atomics) -> Option<usize> {
        self.used.as_ref().map(|it| it.mention)
    }

    fn rewrite(&self, code: &Code, own: &[&Operation], file: &Context) -> Result<Fix, Shortfall> {
        let is_pure = self.has_pure_operands(code, file.atomics);
        let (to, mut fix) = seq_cst::plan(code, self.tokens(), is_pure, Order::Sc, own)?;
        if to.order != Order::Sc {
            let pieces = self.pieces(code, file.atomics, &names::libcu_order(code, to.order))?;
            let (first, rest) = self.edits(code, pieces);
            // Insertions at one byte keep their order, and those of a fence go outside.
            fix.edits.splice(0..0, rest);
            fix.edits.push(first);
        }
        let (used, had) = (self.used.as_ref(), own[0].from.scope);
        fix.merge(scope_in_type::narrow(code, file, used, had, to.scope));
        Ok(fix)
    }
}
