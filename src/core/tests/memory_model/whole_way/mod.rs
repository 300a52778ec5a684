//! Safe advice keeps a program's outcomes on the whole way: source, nvcc, reader, analysis, patch,
//! and nvcc again. docs/proof.md describes the method.

mod batch;
mod build;
mod calls;
mod facts;
mod helpers;
mod machine;
mod paths;
mod ptx;
mod source;

use crate::proof::setting;
use batch::{Route, Trial};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;

/// This many programs share their translation units.
const BATCH: u64 = 40;

/// The batches take these in turn.
const ROUTES: [Route; 4] = [Route::Ptx, Route::Cubin, Route::PtxForSm100, Route::Ptx];

const MOST_SHOWN_FAILURES: usize = 3;

/// A seed is in the same batch wherever the run starts, and so takes the same route.
fn batches() -> impl Iterator<Item = (Range<u64>, Route)> + Send {
    let first = setting("SCOPE_ADVICE_PROOF_SEED", 0);
    let end = first + setting("SCOPE_ADVICE_PROOF_SOURCES", 3 * BATCH);
    (first / BATCH..end.div_ceil(BATCH)).map(move |batch| {
        let seeds = first.max(batch * BATCH)..end.min((batch + 1) * BATCH);
        (seeds, ROUTES[batch as usize % ROUTES.len()])
    })
}

fn run_on_all_cores() -> Vec<Trial> {
    let (batches, trials) = (Mutex::new(batches()), Mutex::new(Vec::new()));
    let next = || batches.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some((seeds, route)) = next() {
                    let done = batch::run(seeds, route);
                    trials.lock().unwrap().extend(done);
                }
            });
        }
    });
    let mut trials = trials.into_inner().unwrap();
    trials.sort_by_key(|trial| trial.seed);
    trials
}

#[test]
fn a_patched_source_keeps_its_outcomes() {
    let trials = run_on_all_cores();
    let sum = |count: fn(&Trial) -> usize| trials.iter().map(count).sum::<usize>();
    let (left_out, changed) = (
        sum(|trial| trial.is_left_out.into()),
        sum(|trial| trial.has_changed.into()),
    );
    println!(
        "programs checked: {}, and {left_out} left out",
        trials.len() - left_out
    );
    println!("programs whose PTX the patch changed: {changed}");
    println!("lines edited: {}", sum(|trial| trial.edited_lines));
    println!(
        "operations: {}, and {} have no one line",
        sum(|trial| trial.operations),
        sum(|trial| trial.operations_in_doubt)
    );

    let mut failures = String::new();
    let failed = trials
        .iter()
        .filter_map(|trial| Some((trial, trial.harm.as_ref().or(trial.misread.as_ref())?)));
    for (number, (trial, failure)) in failed.enumerate() {
        failures += &format!("\nseed {}: {failure}\n", trial.seed);
        if number < MOST_SHOWN_FAILURES {
            failures += &trial.text;
        }
    }
    assert!(failures.is_empty(), "{failures}");
    assert!(
        trials.len() < BATCH as usize || changed * 3 >= trials.len(),
        "too few patches to prove anything"
    );
}

/// Writes out the whole chain of each `.loc`, taking `inlined_at` to mean the latest call that fits.
/// ptxas reads it so.
fn with_latest_callers(ptx: &str) -> String {
    let mut chains: HashMap<String, String> = HashMap::new();
    let coordinates = |text: &str| {
        Vec::from_iter(
            text.split([' ', '\t', ','])
                .filter(|it| !it.is_empty())
                .take(3),
        )
        .join(" ")
    };
    let lines = ptx.lines().map(|line| {
        let Some(directive) = line.trim_start().strip_prefix(".loc\t") else {
            return format!("{line}\n");
        };
        let call = directive
            .split_once("inlined_at")
            .map(|(_, call)| coordinates(call));
        let chain = format!("{}{line}\n", call.map_or("", |call| &chains[&call]));
        chains.insert(coordinates(directive), chain.clone());
        chain
    });
    lines.collect()
}

#[test]
fn guessing_the_callers_of_unrolled_calls_is_caught() {
    // Any batches would do, but the first has no such program.
    let batches = (1..10).map(|batch| batch * BATCH..(batch + 1) * BATCH);
    let mut trials =
        batches.flat_map(|seeds| batch::run(seeds, Route::Altered(with_latest_callers)));
    let broken = trials.find(|trial| trial.harm.is_some() && trial.misread.is_some());
    let broken = broken.expect("a program that the wrong lines break");
    println!("seed {}: {}", broken.seed, broken.harm.unwrap_or_default());

    let unaltered = batch::run(broken.seed..broken.seed + 1, Route::Ptx).remove(0);
    assert_eq!((unaltered.harm, unaltered.misread), (None, None));
}
