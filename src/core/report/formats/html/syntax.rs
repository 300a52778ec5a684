//! Syntax colour, from the tokens that the source rewriter reads.

use crate::fix::rewrite::{Language, Source, is_among};
use crate::report::words::printable;
use maud::{Markup, html};
use std::ops::Range;

const CPP_KEYWORDS: &str = "__constant__ __device__ __forceinline__ __global__ __host__ __launch_bounds__ \
    __managed__ __noinline__ __restrict__ __shared__ alignas asm auto bool break case catch char class const \
    const_cast constexpr continue decltype default delete do double else enum explicit extern false float for \
    friend goto if inline int long namespace new noexcept nullptr operator private protected public \
    reinterpret_cast return short signed sizeof static static_assert static_cast struct switch template this \
    throw true try typedef typename union unsigned using virtual void volatile while";
const PYTHON_KEYWORDS: &str = "False None True and as assert async await break class continue def del elif \
    else except finally for from global if import in is lambda nonlocal not or pass raise return try while \
    with yield";
const BUILTINS: &str = "blockDim blockIdx gridDim num_programs program_id threadIdx warpSize";
const SYNCHRONIZING: [&str; 6] = [
    "__nv_atomic",
    "__sync",
    "__threadfence",
    "atomic",
    "debug_barrier",
    "fetch_",
];

/// Each of these lines, which follow one another in their file.
pub fn lines(lines: &[&str], language: Language) -> Vec<Markup> {
    let code = Source::new(lines.join("\n"), language);
    let spans = spans(&code);
    let text = |range: Range<usize>| printable(&code.text[range]);
    let mut start = 0;
    let line = |line: &&str| {
        let (mut at, end) = (start, start + line.len());
        start = end + 1;
        let own = &spans[spans.partition_point(|(span, _)| span.end <= at)..];
        let mut pieces = Vec::new();
        for (span, class) in own.iter().take_while(|(span, _)| span.start < end) {
            let span = span.start.max(at)..span.end.min(end);
            pieces.push((at..span.start, class, span.clone()));
            at = span.end;
        }
        html! {
            @for (before, class, span) in pieces { (text(before)) span class=(class) { (text(span)) } }
            (text(at..end))
        }
    };
    lines.iter().map(line).collect()
}

/// The bytes that get a colour, in order, each with its class in the style sheet.
fn spans(code: &Source) -> Vec<(Range<usize>, &'static str)> {
    let comments = code.comments.iter().map(|it| (it.clone(), "comment"));
    let directives = code.directives.iter().map(|it| (it.clone(), "builtin"));
    let tokens = (code.tokens()).filter_map(|at| Some((code.span(at), class(code, at)?)));
    let mut spans = Vec::from_iter(comments.chain(directives).chain(tokens));
    spans.sort_by_key(|(span, _)| span.start);
    spans
}

fn class(code: &Source, token: usize) -> Option<&'static str> {
    let word = code.word(token);
    let keywords = match code.language {
        Language::Cpp => CPP_KEYWORDS,
        Language::Python => PYTHON_KEYWORDS,
    };
    Some(if word.starts_with(|c: char| c.is_ascii_digit()) {
        "number"
    } else if word.contains(['"', '\'']) {
        "string"
    } else if !code.is_name(token) {
        return None;
    } else if is_among(keywords, word) {
        "keyword"
    } else if is_among(BUILTINS, word) {
        "builtin"
    } else if SYNCHRONIZING.iter().any(|it| word.starts_with(it)) {
        "sync"
    } else {
        return None;
    })
}

#[test]
fn a_comment_or_a_string_keeps_its_colour_over_several_lines() {
    let shown = |text: &[&str], language| {
        let all = lines(text, language).into_iter().map(Markup::into_string);
        let all = Vec::from_iter(all).join("|").replace("</span>", "]");
        all.replace("<span class=\"", "[").replace("\">", " ")
    };
    assert_eq!(
        shown(&["if /* é", "", "if */ a<1'000", "#if b"], Language::Cpp),
        "[keyword if] [comment /* é]|[comment ]|[comment if */] a&lt;[number 1'000]|[builtin #if b]"
    );
    assert_eq!(
        shown(
            &["'''a", "# b''' # c", "tl.atomic_or(int)"],
            Language::Python
        ),
        "[string '''a]|[string # b'''] [comment # c]|tl.[sync atomic_or](int)"
    );
}
