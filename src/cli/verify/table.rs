//! The results as text.

use super::results::{Compared, Measured, Outcome, Results};
use crate::console::counted;
use scope_advice_core::report::{self, printable};
use scope_advice_core::verify::{CONFIDENCE_PERCENT, Verdict};

const CHANGES_SHOWN: usize = 12;

pub fn render(results: &Results) -> String {
    let mut lines = Vec::new();
    for outcome in &results.experiments {
        lines.push(outcome.title.clone());
        let changes = outcome.changes.iter().filter(|it| **it != outcome.title);
        lines.extend(changes.take(CHANGES_SHOWN).map(|it| format!("  {it}")));
        if let Some(more @ 1..) = outcome.changes.len().checked_sub(CHANGES_SHOWN) {
            lines.push(format!("  and {more} more"));
        }
        if !outcome.kernels.is_empty() {
            lines.push(table(outcome));
            lines.push(behaviour(outcome, &results.compared));
        }
        lines.push(String::new());
    }
    lines.extend((results.left_out.iter()).map(|advice| format!("Not tried: {advice}.")));
    if results.rounds > 0 {
        lines.push(format!(
            "Times are of one launch on the GPU, from {} of each version in turn, both compiled from PTX.",
            counted(results.rounds, "run")
        ));
        lines.push(
            "Equal output is no proof of safety: a missing fence can pass millions of runs.".into(),
        );
    }
    let text = lines.join("\n");
    (text.trim_end().lines())
        .map(|line| printable(line) + "\n")
        .collect()
}

fn behaviour(outcome: &Outcome, compared: &Compared) -> String {
    if let Some(mismatch) = &outcome.mismatch {
        let help = match outcome.only_stdout_differs {
            true => "\nIf the program prints its own timings, use --check.",
            false => "",
        };
        return format!("DIFFERENT: {mismatch}{help}");
    }
    let &Compared::Stdout {
        lines,
        varying_lines,
    } = compared
    else {
        return "Same exit status, and the check passed, in every run.".into();
    };
    match (lines, varying_lines) {
        (0, 0) => {
            "Same exit status in every run. Nothing is printed on stdout: use --check.".into()
        }
        (_, 0) => "Same exit status and stdout in every run.".into(),
        _ => format!(
            "Same exit status in every run. On stdout: {} the same, and {} not compared, varying \
             even without the advice. Use --check for those.",
            counted(lines, "line"),
            counted(varying_lines, "line")
        ),
    }
}

fn table(outcome: &Outcome) -> String {
    let interval = format!("{CONFIDENCE_PERCENT}% interval");
    let header = [
        "kernel", "launches", "before", "after", "speed-up", &interval, "result",
    ];
    let mut rows = vec![header.map(String::from).to_vec()];
    let builds = outcome.kernels.iter().map(|it| (&*it.symbol, &*it.build));
    let names = report::distinct_names(&Vec::from_iter(builds));
    for (kernel, name) in outcome.kernels.iter().zip(names) {
        let mut row = vec![name, kernel.launches.to_string()];
        match &kernel.measured {
            Measured::Yes(found) => row.extend([
                time(found.before_ms),
                time(found.after_ms),
                format!("{:.2}x", found.speedup),
                format!("{:.2} to {:.2}", found.low, found.high),
                String::from(match found.verdict {
                    Verdict::Faster => "faster",
                    Verdict::Slower => "slower",
                    Verdict::NoChange => "no measurable change",
                }),
            ]),
            Measured::No { reason, .. } => {
                row.extend(["-"; 4].map(String::from));
                row.push(format!("not measured: {reason}"));
            }
        }
        rows.push(row);
    }
    let table = report::table(&rows, 1..6, report::terminal_width(std::io::stdout()));
    table.trim_end().to_owned()
}

fn time(milliseconds: f64) -> String {
    match milliseconds < 1.0 {
        true => format!("{:.1} us", milliseconds * 1e3),
        false => format!("{milliseconds:.3} ms"),
    }
}
