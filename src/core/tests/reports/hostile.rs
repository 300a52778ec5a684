//! Names and source text stay text. The page's own test is in `browser`.

use super::project::{Project, output_of};
use super::sample::{HOSTILE, PLAIN, Sample};
use scope_advice_core::config::Format;
use scope_advice_core::report::{baseline, explain, patch};
use std::process::Command;

fn explained(sample: &Sample, file: &str, line: u32, dot: bool) -> String {
    explain(&sample.report(), &format!("{file}:{line}"), dot).unwrap()
}

#[test]
fn nothing_can_steer_a_terminal_or_forge_a_line() {
    let mut sample = Sample::full(&HOSTILE);
    sample.options.all = true;
    sample.recording.runs[0].label = Some(HOSTILE.suffix.into());
    let report = sample.report();
    let formats = Format::WORDS.iter().map(|word| word.parse().unwrap());
    let mut outputs: Vec<_> = formats.map(|format| sample.render(format)).collect();
    outputs.extend([false, true].map(|dot| explained(&sample, HOSTILE.file, 3, dot)));
    outputs.push(
        explain(&report, HOSTILE.suffix, false)
            .unwrap_err()
            .to_string(),
    );
    outputs.push(report.left_unsaid(Format::Classic, false));
    outputs.push(baseline(&report));
    let left_alone = patch::make(&report, true, &Project::new().root).left_alone;
    outputs.extend(left_alone.iter().map(ToString::to_string));
    for output in outputs {
        assert!(
            output.contains("FORGED") || output.contains("queue.h"),
            "{output}"
        );
        assert!(!output.contains("\nFORGED"), "{output}");
        assert!(
            !output.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']),
            "{output}"
        );
    }
}

#[test]
fn json_gives_names_back_as_they_were() {
    let report = Sample::full(&HOSTILE).json(Format::Json);
    assert_eq!(report["sites"][0]["file"], HOSTILE.file);
    assert_eq!(report["kernels"][0]["symbol"], HOSTILE.kernel);
}

#[test]
fn a_sarif_message_gets_no_link_and_no_placeholder() {
    let log = Sample::full(&HOSTILE).json(Format::Sarif);
    let race = &log["runs"][0]["results"][0];
    let message = race["message"]["text"].as_str().unwrap();
    assert!(
        message.contains("{{0}}") && !message.contains("]("),
        "{message}"
    );
    let uri = &race["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
    assert!(
        uri.as_str().unwrap().starts_with("%3Cb%3E%22%23%3F"),
        "{uri}"
    );
}

#[test]
fn graphviz_draws_the_same_graph_whatever_the_names() {
    let drawn = [&PLAIN, &HOSTILE].map(|names| {
        let project = Project::new();
        let graph = project.write(
            "a.dot",
            explained(&Sample::full(names), names.file, 3, true),
        );
        output_of(Command::new("dot").arg("-Tsvg").arg(graph))
    });
    for svg in &drawn {
        let count = |class| svg.matches(&format!("class=\"{class}\"")).count();
        assert_eq!(["node", "edge", "cluster"].map(count), [5, 4, 1], "{svg}");
    }
    assert!(
        drawn[1].contains(r"&quot;]; x &#45;&gt; y; \N &amp;lt;"),
        "{}",
        drawn[1]
    );
}
