//! Witnesses as a graph for Graphviz.

use crate::model::{Place, Verdict};
use crate::report::data::Report;
use crate::report::words::{self, printable};
use crate::report::{diagnostic, summary, witness};

pub fn render(report: &Report, verdicts: &[&Verdict]) -> String {
    let mut lines = vec!["  fontname=monospace; node [shape=box, fontname=monospace];".to_owned()];
    let node = |place: &Place, heading: String| {
        let source = report.sources.text_at(place);
        let source = source.map(|text| words::shorten(text.trim(), 80));
        let lines = [heading, report.short_name_of(place)];
        label(lines.into_iter().chain(source))
    };
    for (v, verdict) in verdicts.iter().enumerate() {
        let operation = diagnostic::describe(report, verdict);
        if verdict.witnesses.is_empty() {
            let heading = format!("{operation}: {}", summary::verdict_text(report, verdict));
            lines.push(format!("  v{v} [label={}];", node(&verdict.place, heading)));
        }
        for (w, witness) in witness::worth_showing(verdict).into_iter().enumerate() {
            let title = witness::title(report, verdict, witness);
            let facts = witness::facts(report, witness).into_iter();
            let facts = facts.map(|fact| fact.to_string());
            let caption = label([title].into_iter().chain(facts));
            lines.push(format!(
                "  subgraph cluster_{v}_{w} {{\n    label={caption};"
            ));
            let steps = witness::steps(witness);
            if steps.is_empty() {
                let label = node(&verdict.place, operation.clone());
                lines.push(format!("    v{v}w{w} [label={label}];"));
            }
            for (s, &(party, step)) in steps.iter().enumerate() {
                let label = node(&step.place, witness::sentence(report, witness, party, step));
                let style = match witness::is_own(verdict, step) {
                    true => ", style=bold, color=blue",
                    false => "",
                };
                lines.push(format!("    v{v}w{w}s{s} [label={label}{style}];"));
                if let Some(previous) = s.checked_sub(1) {
                    let style = match steps[previous].0 == party {
                        true => "",
                        false => " [style=dashed, label=\" then\"]",
                    };
                    lines.push(format!("    v{v}w{w}s{previous} -> v{v}w{w}s{s}{style};"));
                }
            }
            lines.push("  }".into());
        }
    }
    format!("digraph witness {{\n{}\n}}\n", lines.join("\n"))
}

/// A quoted DOT string of left-aligned lines, in which nothing is an escape or an entity.
fn label(lines: impl Iterator<Item = String>) -> String {
    let line = |line: String| {
        let text = printable(&line).replace('\\', "\\\\").replace('"', "\\\"");
        text.replace('&', "&amp;") + "\\l"
    };
    format!("\"{}\"", String::from_iter(lines.map(line)))
}
