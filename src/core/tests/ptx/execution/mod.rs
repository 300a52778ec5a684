//! Runs random kernels and their instrumented kernels on a model of one warp, with hooks that only log.

mod generate;
mod launch;
mod machine;

use crate::support::{SHADOW, assert_assembles, in_parallel, read};
use launch::Launch;
use machine::{Event, Machine};
use scope_advice_core::code::ptx::instrument::{self, Hooks};
use scope_advice_core::model::{ClassId, Op, SiteGraph, SiteId};
use std::collections::{BTreeMap, BTreeSet, HashMap};

const SEEDS: u64 = 160;
const HOOK_EVENTS: [&str; 3] = ["record", "count", "quiet"];

/// With `name_sites`, as the trace hooks do, each access keeps a hook of its own.
fn logging_hooks(name_sites: bool) -> Hooks {
    let site = if name_sites {
        "ld.param.u32 x, [site];\n"
    } else {
        ""
    };
    let hook = |name: &str, own: &str, body: &str| {
        format!(
            ".func sa_{name}(.param .b64 arena, .param .b64 geometry, .param .b32 owner, .param .b32 site, \
             .param .b32 slot{own}) {{\n.reg .b64 a, b, c;\n.reg .b32 s, w, x, y;\n.reg .pred p;\n\
             ld.param.u32 s, [slot];\n{site}{body}\n}}\n"
        )
    };
    let span = ", .param .b64 at, .param .b32 bytes";
    let record = "ld.param.u64 a, [at]; ld.param.u32 w, [bytes];";
    let rows = "ld.param.u32 y, [rows]; ld.param.u64 b, [stride]; mov.u32 x, 0;
        again: setp.ge.u32 p, x, y; @p ret; record a, w, s; add.s64 a, a, b; add.u32 x, x, 1; bra again;";
    let axes: String = (0..6)
        .map(|axis| format!(", .param .b32 axis{axis}"))
        .collect();
    let text = [
        ".version 7.1\n.target sm_75\n.func (.param .b32 code) sa_owner(.param .b32 shape) { st.param.b32 [code], 1; }\n".into(),
        hook("access", &format!("{span}, .param .b32 looks"), &format!("{record} record a, w, s;")),
        hook("range", span, "trap;"),
        hook("rows", &format!("{span}, .param .b32 rows, .param .b64 stride"), &format!("{record} {rows}")),
        hook("tensor", &format!(", .param .b64 map{axes}"), "trap;"),
        hook("quiet", "", "quiet s;"),
        hook("count", ", .param .b32 fence", "count s;"),
        hook("add", ", .param .b64 amount", "trap;"),
    ];
    Hooks::parse(&text.concat()).unwrap()
}

/// The site of each event, by its lines.
fn sites_by_lines(graph: &SiteGraph) -> HashMap<Vec<u32>, SiteId> {
    let sites = graph
        .iter()
        .filter(|(_, site)| !matches!(site.op, Op::Flow | Op::Exit));
    let lines = |id| {
        graph
            .site(id)
            .origin
            .frames
            .iter()
            .map(|frame| frame.line)
            .collect()
    };
    sites.map(|(id, _)| (lines(id), id)).collect()
}

fn width(event: &Event) -> u64 {
    let (_, bits) = event.opcode.rsplit_once(['u', 'b']).unwrap();
    bits.parse::<u64>().unwrap() / 8
}

fn words(at: u64, bytes: u64) -> impl Iterator<Item = u64> {
    (at / 4 * 4..at + bytes).step_by(4)
}

/// How many words were recorded, touched, marked in the direct ranges' lines, and in their words.
fn check_replacement(seed: u64, hooks: &Hooks) -> [usize; 4] {
    let text = generate::program(seed);
    let kernel = read(&text);
    let (graph, replacement) = (&kernel.code.graph, kernel.replacement(hooks).unwrap());
    let launch = Launch::new(&kernel.code, &replacement.direct_ranges, seed);
    let sites = sites_by_lines(graph);
    let original = Machine::load(&text).run(&launch.parameters);
    let instrumented = Machine::load(&replacement.ptx).run(&launch.parameters);

    let (mut touched, mut recorded) = (BTreeSet::new(), BTreeSet::new());
    for (expected, events) in original.iter().zip(&instrumented) {
        let (hooked, own): (Vec<_>, Vec<_>) = events.iter().partition(|event| {
            HOOK_EVENTS.contains(&&*event.opcode) || Launch::is_in_direct_ranges(event)
        });
        let effect = |event: &Event| (event.opcode.clone(), event.values.clone());
        let is_same = own.into_iter().map(effect).eq(expected.iter().map(effect));
        assert!(
            is_same,
            "seed {seed}: the instrumented kernel does something else"
        );

        let (mut executed, mut elsewhere) = (BTreeMap::new(), BTreeSet::new());
        for event in expected {
            let site = sites[&event.lines];
            let op = &graph.site(site).op;
            if op.semantics().is_some() {
                *executed.entry(site).or_insert(0) += 1;
            }
            if let Op::Access(access) = op
                && !event.opcode.contains("shared")
            {
                let class = access.class.unwrap();
                match event.global_address() {
                    Some(at) => touched.extend(words(at, width(event)).map(|word| (word, class))),
                    None => drop(elsewhere.insert(class)),
                }
            }
        }
        let mut counted = BTreeMap::from_iter(replacement.counters.iter().map(|&site| (site, 0)));
        let mut quiet = BTreeSet::new();
        for event in hooked
            .into_iter()
            .filter(|event| !Launch::is_in_direct_ranges(event))
        {
            match (event.opcode.as_str(), &event.values[..]) {
                ("record", &[at, bytes, class]) => {
                    recorded.extend(words(at, bytes).map(|word| (word, ClassId(class as u32))));
                }
                ("count", &[counter]) => {
                    *counted
                        .get_mut(&replacement.counters[counter as usize])
                        .unwrap() += 1
                }
                (_, values) => drop(quiet.insert(ClassId(values[0] as u32))),
            }
        }
        assert_eq!(
            instrument::executions(graph, &counted),
            executed,
            "seed {seed}"
        );
        assert_eq!(quiet, elsewhere, "seed {seed}");
    }
    let [in_lines, in_words] = launch.marked(instrumented.iter().flatten());
    let in_direct_ranges = [in_lines.len(), in_words.len()];
    recorded.extend(in_lines.into_iter().chain(in_words));
    assert_eq!(
        recorded.difference(&touched).next(),
        None,
        "seed {seed}: never touched"
    );
    for (word, class) in touched.difference(&recorded) {
        let mut skippable = replacement.skippable.iter();
        let may_skip =
            skippable.any(|(set, own)| own == class && launch.read_only[*set].contains(word));
        assert!(
            may_skip,
            "seed {seed}: {word:#x} of {class:?} is not recorded"
        );
    }
    [
        recorded.len(),
        touched.len(),
        in_direct_ranges[0],
        in_direct_ranges[1],
    ]
}

#[test]
fn a_replacement_does_the_same_and_records_exactly_what_it_touches() {
    let totals = std::sync::Mutex::new([0; 4]);
    let hooks = [logging_hooks(false), logging_hooks(true)];
    in_parallel(0..SEEDS, |seed| {
        let counts = check_replacement(seed, &hooks[usize::from(seed % 4 == 0)]);
        let mut totals = totals.lock().unwrap();
        *totals = std::array::from_fn(|at| totals[at] + counts[at]);
    });
    let [recorded, touched, in_lines, in_words] = totals.into_inner().unwrap();
    assert!(in_lines > 0 && in_words > 0 && in_lines + in_words < recorded);
    assert!(
        0 < recorded && recorded < touched,
        "some loads are skipped, not all"
    );
}

/// The sites that may come next after one, with only control flow between.
fn followers(graph: &SiteGraph, site: SiteId) -> BTreeSet<SiteId> {
    let mut reached = BTreeSet::new();
    let mut pending = graph.site(site).next.clone();
    while let Some(next) = pending.pop() {
        if reached.insert(next) && graph.site(next).op == Op::Flow {
            pending.extend(&graph.site(next).next);
        }
    }
    reached
}

#[test]
fn every_path_that_a_thread_takes_is_in_the_graph() {
    in_parallel(0..SEEDS, |seed| {
        let text = generate::program(seed);
        let code = read(&text).code;
        let (graph, sites) = (&code.graph, sites_by_lines(&code.graph));
        for events in
            Machine::load(&text).run(&Launch::new(&code, &Default::default(), seed).parameters)
        {
            let mut at = SiteId::ENTRY;
            for site in events.iter().map(|event| sites[&event.lines]) {
                assert!(
                    followers(graph, at).contains(&site),
                    "seed {seed}: {at:?} to {site:?}"
                );
                at = site;
            }
            let ends = followers(graph, at)
                .iter()
                .any(|&last| graph.site(last).op == Op::Exit);
            assert!(ends, "seed {seed}: no exit after {at:?}");
        }
    });
}

#[test]
fn the_random_kernels_and_their_replacements_are_valid_ptx() {
    in_parallel(0..4, |seed| {
        let text = generate::program(seed);
        assert_assembles(&text, "a random kernel");
        assert_assembles(
            &read(&text).replacement(&SHADOW).unwrap().ptx,
            "its instrumented kernel",
        );
    });
}
