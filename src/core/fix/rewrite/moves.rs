//! Moves a fence out of its loop, or into the `if` that sets the flag. It makes both halves of a move, or none.

use super::call::Call;
use super::code::Code;
use super::declaration::Definitions;
use super::fix::Fix;
use super::guard::Target;
use super::host::{self, CompiledFor};
use super::operation::{Operation, Route};
use super::statement::{self, Position};
use super::text_edit::TextEdit;
use super::{directive, fence};
use crate::fix::shortfall::Shortfall::{self, Unmovable};
use crate::model::{Order, Rework};
use std::ops::Range;

/// Where the fence goes.
enum Spot {
    /// After this token, which ends a statement or opens a block.
    After(usize),
    /// Before or after this statement, which needs braces for that.
    Beside(Range<usize>, bool),
}

pub fn rewrite(
    code: &Code,
    call: &dyn Call,
    operation: &Operation,
    defined: &Definitions,
) -> Result<Fix, Shortfall> {
    let (tokens, span) = (call.tokens(), call.span(code));
    let route = (operation.route.as_ref()).ok_or(Unmovable("its flag is in another function"))?;
    if host::compiled_for(code, tokens.start, defined) != CompiledFor::Gpu {
        return Err(Shortfall::MaybeHostCode);
    }
    let is_shared = code.text[span.clone()].matches(';').count() > 1;
    if is_shared || statement::position(code, tokens) == Position::Expression {
        return Err(Unmovable("it is no statement of its own"));
    }
    let (spot, leaves_block_fence) = match operation.edit.rework() {
        Some(Rework::ToSignal {
            leaves_block_fence, ..
        }) => {
            let why = Unmovable("no plain `if` after it holds the flag's write");
            (
                at_signal(code, tokens, route).ok_or(why)?,
                leaves_block_fence,
            )
        }
        _ => {
            let why =
                Unmovable("its loop does other work too, is in a macro, or is left by a `return`");
            (after_loop(code, tokens, route).ok_or(why)?, false)
        }
    };
    let ends = match &spot {
        Spot::After(token) => [*token; 2],
        Spot::Beside(around, _) => [around.start, around.end - 1],
    };
    let arms = directive::open_arms(code, span.start);
    let is_always_there = |at| arms.starts_with(&directive::open_arms(code, code.span(at).start));
    if !ends.into_iter().all(is_always_there) {
        return Err(Unmovable("an `#if` could leave out its new place"));
    }
    let mut fix = Fix::of(match leaves_block_fence {
        true => TextEdit::new(span, fence::source_text(fence::BLOCK_FENCE, true)),
        false => statement::remove(code, tokens)?,
    });
    let lines = new_fence(code, operation, code.span(ends[0]).start, &mut fix);
    fix.edits.extend(insert(code, &spot, &lines));
    Ok(fix)
}

/// Its lines. Targets that lack the new form get the old one. The old text may need names that its new place lacks.
fn new_fence(code: &Code, operation: &Operation, at: usize, fix: &mut Fix) -> Vec<String> {
    let mut to = operation.target();
    if !operation.has_one_way_fences && !to.order.includes(Order::AcqRel) && to != operation.from {
        to.order = Order::AcqRel;
    }
    let [old, new] = [operation.from, to].map(|it| format!("{};", fence::source_text(it, true)));
    if to == operation.from {
        return vec![old];
    }
    fix.requires = match to.order.includes(Order::AcqRel) {
        true => fence::needs(to.scope),
        false => Some(fence::SM_90_AND_CUDA_12_8),
    };
    if fix.requires.is_none() || directive::least_arch(code, at) >= Target::Sm90 as u32 {
        return vec![new];
    }
    let lines = [Target::Sm90.directive(), &new, "#else", &old, "#endif"];
    lines.map(String::from).to_vec()
}

fn insert(code: &Code, spot: &Spot, lines: &[String]) -> Vec<TextEdit> {
    let eol = code.line_ending();
    let indent_of = |token: usize| {
        let line = &code.text[code.line_span(code.line_of(token))];
        &line[..line.len() - line.trim_start().len()]
    };
    let block = |indent: &str| {
        let line =
            |it: &String| format!("{}{it}{eol}", if it.starts_with('#') { "" } else { indent });
        String::from_iter(lines.iter().map(line))
    };
    let after = |token: usize, close: &str| {
        let indent = indent_of(token + usize::from(code.word(token) == "{"));
        let (end, line) = (code.span(token).end, code.line_span(code.line_of(token)));
        let rest = code.text[end..line.end].trim();
        let ends_line = rest.is_empty() || (rest.starts_with("//") && !rest.ends_with('\\'));
        if ends_line && close.is_empty() {
            return TextEdit::insert(line.end, block(indent));
        }
        let text = match lines {
            [one] => format!(" {one}{close}"),
            _ => format!("{eol}{}{indent}{}", block(indent), close.trim()),
        };
        TextEdit::insert(end, text)
    };
    let (around, is_before) = match spot {
        Spot::After(token) => return vec![after(*token, "")],
        Spot::Beside(around, is_before) => (around, *is_before),
    };
    let (span, indent) = (code.span_of(around), indent_of(around.start));
    let (open, close) = match (is_before, lines) {
        (false, _) => ("{ ".into(), after(around.end - 1, " }")),
        (true, [one]) => (format!("{{ {one} "), TextEdit::insert(span.end, " }")),
        (true, _) => {
            let inner = format!("{indent}  ");
            let open = format!("{{{eol}{}{inner}", block(&inner));
            (open, TextEdit::insert(span.end, format!("{eol}{indent}}}")))
        }
    };
    vec![TextEdit::insert(span.start, open), close]
}

/// The last token of a block, or of a statement that holds no other.
fn statement_end(code: &Code, start: usize) -> Option<usize> {
    if code.word(start) == "{" {
        return code.partner(start);
    }
    let mut at = start;
    loop {
        match code.word(at) {
            ";" => return Some(at),
            "" | "{" | "}" | "if" | "else" | "for" | "while" | "do" | "switch" | "case"
            | "default" => return None,
            "(" | "[" => at = code.partner(at)? + 1,
            _ => at += 1,
        }
    }
}

fn follows_statement(code: &Code, token: usize) -> bool {
    matches!(code.word_before(token), ";" | "{" | "}")
}

fn after_loop(code: &Code, fence: &Range<usize>, route: &Route) -> Option<Spot> {
    let loop_of = |body: usize| {
        let end = statement_end(code, body)?;
        if code.word_before(body) == "do" {
            return Some(body - 1..code.partner(end + 2)? + 2);
        }
        if code.word_before(body) != ")" {
            return None;
        }
        let keyword = code.partner(body - 1)?.checked_sub(1)?;
        matches!(code.word(keyword), "for" | "while").then_some(keyword..end + 1)
    };
    let mut blocks = statement::blocks_around(code, fence.start);
    let tokens = loop_of(fence.start).or_else(|| blocks.find_map(loop_of))?;
    let lines = code.line_of(tokens.start)..=code.line_of(tokens.end - 1);
    // The compiled code keeps only one of a warp's barrier and a vote beside it.
    let is_in_the_way = |word: &str| matches!(word, "return" | "goto" | "__syncwarp" | "sync");
    let is_obstacle = |at| directive::may_expand_to(code, code.word(at), &is_in_the_way);
    let only_polls = route.work.range(lines.clone()).next().is_none();
    let holds_polls = route.flags.iter().all(|it| lines.contains(&it.0));
    if !holds_polls || !only_polls || tokens.clone().any(is_obstacle) {
        return None;
    }
    match follows_statement(code, tokens.start) {
        true => Some(Spot::After(tokens.end - 1)),
        false => (!code.follows_directive(tokens.start)).then_some(Spot::Beside(tokens, false)),
    }
}

fn at_signal(code: &Code, fence: &Range<usize>, route: &Route) -> Option<Spot> {
    if !follows_statement(code, fence.start) {
        return None;
    }
    let mut keyword = fence.end + 1;
    while code.word(keyword) != "if" {
        keyword = statement_end(code, keyword).filter(|_| code.word(keyword) != "{")? + 1;
    }
    let body = code.close_of(keyword + 1)? + 1;
    let end = statement_end(code, body)?;
    let [if_line, end_line] = [keyword, end].map(|it| code.line_of(it));
    let (&first, &(last, _)) = route.flags.first().zip(route.flags.last())?;
    if route.barriers.iter().any(|&line| line >= if_line) {
        return None;
    }
    let first_word = code.word(body + usize::from(code.word(body) == "{"));
    let has_else = code.word(end + 1) == "else";
    if matches!(first_word, "return" | "continue") {
        let block = code.partner(code.parent(keyword)?)?;
        return (first.0 > end_line && last <= code.line_of(block) && !has_else)
            .then_some(Spot::After(end));
    }
    // A macro or an operator in the test could write the flag.
    let test_line = code.line_of(body - 1);
    let test_column = code.span(body - 1).end - code.line_span(test_line).start;
    let is_after_test = first > (test_line, test_column as u32);
    let is_before_end = last < end_line || (last == end_line && code.line_of(end + 1) > end_line);
    if !is_after_test || !is_before_end {
        return None;
    }
    match code.word(body) {
        "{" => Some(Spot::After(body)),
        _ => (!(body..end).any(|at| may_be_several_statements(code, at, at == body)))
            .then_some(Spot::Beside(body..end + 1, true)),
    }
}

/// Braces round such a macro would put all of it under the `if`.
fn may_be_several_statements(code: &Code, token: usize, is_first: bool) -> bool {
    let has_end = |name: &str| (directive::bodies(code, name).iter()).any(|it| it.contains(';'));
    let name = code.word(token);
    let is_foreign_macro = !directive::is_macro(code, name)
        && code.is_name(token)
        && !name.contains(char::is_lowercase)
        && (code.word(token + 1) == "(" || (is_first && code.word(token + 1) == ";"));
    is_foreign_macro || directive::may_expand_to(code, name, &has_end)
}
