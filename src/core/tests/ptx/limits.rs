//! Truncated, corrupt and oversized PTX gives an error or a sound result, never a panic.

use crate::support::{SHADOW, in_parallel, module, text_of, try_read};
use scope_advice_core::code::ptx::{Error, rewrite};

const SAMPLES: [&str; 3] = [
    "src/cli/demo/example.ptx",
    "src/core/tests/ptx/inputs/triton_built_maps.ptx",
    "src/core/tests/ptx/inputs/triton_locked_sum.ptx",
];
/// `SCOPE_ADVICE_PTX_ROUNDS` sets another number.
const ROUNDS: u64 = 1500;
const INSERTS: [&str; 24] = [
    "{",
    "}",
    "(",
    ")",
    "[",
    "]",
    ";",
    ",",
    "\"",
    "/*",
    "@",
    ".",
    ":",
    "é",
    "<99999999>",
    "-",
    "+9223372036854775807",
    "call k;",
    "_",
    ".param",
    ".v8",
    ".b128",
    "bra",
    "{}",
];

/// Does all that the product does with a text.
fn use_fully(text: &str) -> Result<usize, Error> {
    let kernel = try_read(text)?;
    let graph = &kernel.code.graph;
    assert!(
        graph
            .sites
            .iter()
            .flat_map(|site| &site.next)
            .all(|next| next.index() < graph.sites.len())
    );
    assert!(kernel.module.may_synchronize(&kernel.code.name) || !graph.has_scoped_sites());
    rewrite::build(&kernel.module, &kernel.code, &[], &[], u32::MAX, None)?;
    kernel.replacement(&SHADOW)?;
    Ok(graph.sites.len())
}

#[test]
fn a_truncated_kernel_is_an_error() {
    for text in SAMPLES.map(text_of) {
        let whole = use_fully(&text).unwrap();
        for end in (0..text.len()).step_by(13) {
            // The cut may fall among the file names and debug sections after the kernel.
            assert_eq!(use_fully(&text[..end]).unwrap_or(whole), whole, "at {end}");
        }
        assert!(use_fully(&text[..text.len() / 2]).is_err());
    }
}

fn corrupt(text: &str, seed: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    let ends_token = |c: char| " \t\n.,;[]".contains(c);
    let mut tokens = Vec::from_iter(text.split_inclusive(ends_token));
    for _ in 0..rng.usize(1..4) {
        let (at, other) = (rng.usize(..tokens.len()), rng.usize(..tokens.len()));
        match rng.u8(..5) {
            0 => drop(tokens.drain(at..tokens.len().min(at + rng.usize(1..4)))),
            1 => tokens.swap(at, other),
            2 => tokens[at] = tokens[other],
            3 => tokens.insert(at, tokens[other]),
            _ => tokens.insert(at, INSERTS[rng.usize(..INSERTS.len())]),
        }
    }
    tokens.concat()
}

#[test]
fn corrupt_text_never_panics() {
    let page = text_of("docs/instructions.md");
    let examples = page
        .lines()
        .filter_map(|row| row.split(" | `").nth(1)?.split_once("` |"));
    let examples = examples.map(|(example, _)| module("", &format!("{example};").repeat(4)));
    let examples = Vec::from_iter(examples);
    let samples = SAMPLES.map(text_of);
    let rounds =
        std::env::var("SCOPE_ADVICE_PTX_ROUNDS").map_or(ROUNDS, |own| own.parse().unwrap());
    let accepted = std::sync::Mutex::new(0);
    in_parallel(0..rounds, |seed| {
        let texts = if seed % 4 == 0 {
            &samples[..]
        } else {
            &examples
        };
        let text = corrupt(&texts[seed as usize / 4 % texts.len()], seed);
        let outcome = std::panic::catch_unwind(|| use_fully(&text).is_ok());
        *accepted.lock().unwrap() += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}")));
    });
    let accepted = accepted.into_inner().unwrap();
    assert!(
        rounds / 10 < accepted && accepted < rounds * 9 / 10,
        "{accepted} were accepted"
    );
}

/// Functions `f0` to `f{depth}`, each of which calls the next `width` times.
fn call_tree(depth: usize, width: usize, leaf: &str) -> String {
    let calls = |level: usize| format!("call f{};", level + 1).repeat(width);
    let callers = (0..depth).map(|level| format!(".func f{level}() {{ {} }}\n", calls(level)));
    module(
        &format!(
            ".func f{depth}() {{ {leaf} }}\n{}",
            String::from_iter(callers)
        ),
        "call f0;",
    )
}

#[test]
fn each_limit_is_named_when_it_is_passed() {
    let inlined = (1..3000).map(|line| {
        format!(
            ".loc 1 {} 0, function_name f, inlined_at 1 {line} 0\n",
            line + 1
        )
    });
    let labels = String::from_iter((0..3000).map(|n| format!("L{n}: ")));
    let table =
        format!("list: .branchtargets L<3000>; {labels}") + &"brx.idx x, list;".repeat(3000);
    let chain = (0..20_000).map(|n| {
        format!(
            "add.u32 r{}, r{n}, 1; setp.eq.u32 p, r{n}, 0; @p membar.gl; @p membar.cta;",
            n + 1
        )
    });
    let wide = Vec::from_iter((0..9000).map(|n| format!("r{n}"))).join(",");
    let copy = "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [a, {x}], [s];";
    let cases = [
        (
            module("", &("{".repeat(100_000) + &"}".repeat(100_000))),
            "nested scopes",
        ),
        (call_tree(10_000, 1, ""), "depth of calls"),
        (
            call_tree(60, 2, "").replace(
                "() {",
                &format!("() {{ {}", "ret_later: ".to_owned() + &"{}".repeat(500)),
            ),
            "statements and names",
        ),
        (call_tree(9, 2, &" ".repeat(1 << 20)), "size of a kernel"),
        (module("", &table), "statements and names"),
        (
            call_tree(8, 2, &"membar.gl;".repeat(800)),
            "number of sites",
        ),
        (
            module(
                "",
                &(String::from_iter(inlined) + &"membar.gl;".repeat(3000)),
            ),
            "source locations",
        ),
        (
            module(
                "",
                &format!(".reg .b32 r<20001>; {}", String::from_iter(chain)),
            ),
            "dependences",
        ),
        (
            module(
                "",
                &format!(".reg .b32 r<9000>; mystery {{{wide}}}, {wide};"),
            ),
            "dependences",
        ),
        (
            module("", "").replace(".u64 second", ".b8 second[32757]"),
            "parameters",
        ),
        (
            module(
                "",
                &format!("wgmma.fence.sync.aligned; {}", copy.repeat(8000)),
            ),
            "size of the instrumented kernel",
        ),
    ];
    in_parallel(cases, |(text, limit)| match use_fully(&text) {
        Err(Error::Limit { what, .. }) if what.contains(limit) => {}
        other => panic!("{limit}: {other:?}"),
    });
}

/// Quadratic work or recursion on any of these would never end or overflow the stack.
#[test]
fn long_code_within_the_limits_is_read() {
    let count = 50_000;
    let each = |line: &dyn Fn(usize) -> String| String::from_iter((0..count).map(line));
    let backwards = each(&|n| format!("add.s64 r{n}, r{}, 4;\n", n + 1));
    let cases = [
        module(
            "",
            &format!(
                ".reg .b64 r<{}>; {backwards} mov.u64 r{count}, a; st.u32 [r0], x;",
                count + 1
            ),
        ),
        module("", &each(&|n| format!("bra L{n}; L{n}:\n"))),
        module(
            &each(&|n| format!(".file {n} \"a.cu\", 99999999999, 1\n")),
            "",
        ),
        module(
            &each(&|n| format!(".global .u32 v{n} = 1;\n")),
            &each(&|n| format!("mov.u64 c, v{n};\n")),
        ),
        module("", "membar.gl;") + &each(&|n| format!(".entry k{n}() {{ membar.gl; }}\n")),
        module(
            "",
            &format!("mov.u32 x, {}1{};", "(".repeat(count), ")".repeat(count)),
        ),
    ];
    in_parallel(cases, |text| assert!(use_fully(&text).unwrap() >= 2));
}
