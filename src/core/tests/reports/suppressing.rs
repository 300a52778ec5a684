//! Comments and baselines.

use super::project::Project;
use super::sample::{FILE, PLAIN, Sample, TEXT, line, source_file, word};
use scope_advice_core::config::{FailOn, Format};
use scope_advice_core::report::{Report, baseline, patch};
use std::path::Path;

/// Advice for every line with a fence, and a race between the lines with `racy`.
fn sample(file: &str, text: &str) -> Sample {
    let mut sample = Sample::empty(&PLAIN);
    (sample.recording.sources).insert(file.into(), source_file(text.as_bytes()));
    let lines_with = |wanted| {
        let found = (1..)
            .zip(text.lines())
            .filter(move |one| one.1.contains(wanted));
        found.map(|one| line(file, one.0))
    };
    for place in lines_with("__threadfence") {
        sample.add_wide_fence(place);
    }
    if let [write, read] = &Vec::from_iter(lines_with("racy"))[..] {
        sample.add_race(write.clone(), read.clone(), word(0, "data"));
    }
    sample
}

/// The lines whose advice stands, and how many races do.
fn standing(sample: &Sample) -> (Vec<u64>, usize) {
    let json = sample.json(Format::Json);
    let sites = json["sites"].as_array().unwrap().iter();
    let open = sites.filter(|site| site["advice"][0]["suppressed"].is_null());
    let lines = open.map(|site| site["line"].as_u64().unwrap());
    (lines.collect(), sample.report().findings().races.len())
}

#[test]
fn a_comment_suppresses_its_own_line_or_the_next() {
    let text = "\
__threadfence(); // scope-advice: ignore
__threadfence();
// scope-advice: ignore (the other input
// shares this)
__threadfence();
/* scope-advice:ignore */ __threadfence();
// scope-advice: ignore

__threadfence();
__threadfence(); puts(\"// scope-advice: ignore\");
__threadfence(); // scope-advice: ignore-race
__threadfence(); // scope-advice: ignored
";
    for text in [text, &text.replace('\n', "\r\n")] {
        assert_eq!(standing(&sample(FILE, text)).0, [2, 9, 10, 11, 12]);
    }
    let python = "__threadfence()  # scope-advice: ignore\n__threadfence()\n";
    assert_eq!(standing(&sample("a.py", python)).0, [2]);
}

#[test]
fn a_race_needs_a_word_of_its_own() {
    for (word, races) in [("ignore", 1), ("ignore-race", 0)] {
        let text = format!("racy = 1;\nuse(racy); // scope-advice: {word}\n");
        assert_eq!(standing(&sample(FILE, &text)).1, races);
    }
}

#[test]
fn what_is_suppressed_is_counted_but_not_shown_patched_or_failed_on() {
    let text = "{\n__threadfence(); // scope-advice: ignore\n}\n";
    let project = Project::new();
    project.write("sum.cu", text);
    let mut sample = sample(FILE, text);
    sample.options.all = true;
    let shown = sample.render(Format::Text);
    assert!(
        shown.contains("1 finding suppressed") && !shown.contains("advice["),
        "{shown}"
    );
    assert!(!sample.render(Format::Classic).contains("Fence@"));
    let result = &sample.json(Format::Sarif)["runs"][0]["results"][0];
    assert_eq!(result["suppressions"][0]["kind"], "inSource");
    assert!(
        patch::make(&sample.report(), true, &project.root)
            .diff
            .is_empty()
    );
    assert!(!sample.report().fails(FailOn::Review));
    assert!(sample.report().findings().verdicts[0].advice.is_empty());
    sample.options.all = false;
    assert!(sample.json(Format::Sarif)["runs"][0]["results"][0].is_null());
}

fn standing_after(before: &str, file: &str, after: &str) -> (Vec<u64>, usize) {
    let project = Project::new();
    let known = baseline(&sample(FILE, before).report());
    let mut later = sample(file, after);
    later.options.baseline = Some(project.write("known.json", known));
    standing(&later)
}

#[test]
fn a_baseline_follows_its_lines_and_hides_nothing_new() {
    let old = "racy = 1;\n__threadfence();\na();\nb();\n__threadfence();\nuse(racy);\n";
    let same = |text: &str| standing_after(old, FILE, text);
    assert_eq!(same(old), (vec![], 0));
    assert_eq!(
        same(&format!("// new\n\n{}", old.replace('\n', "\r\n\n\t"))),
        (vec![], 0)
    );
    assert_eq!(
        standing_after(old, "/another/checkout/sum.cu", old),
        (vec![], 0)
    );
    assert_eq!(
        standing_after(old, "/src/app/other.cu", old),
        (vec![2, 5], 1)
    );
    assert_eq!(
        same(&format!("x();\n__threadfence();\ny();\n{old}")),
        (vec![2], 0)
    );
    assert_eq!(
        same(&old.replace("b();", "__threadfence();\nb();")),
        (vec![4], 0)
    );
    assert_eq!(same(&old.replace("use(racy)", "other(racy)")), (vec![], 1));
    assert_eq!(same("x();\n__threadfence();\ny();\n"), (vec![2], 0));
}

#[test]
fn a_baseline_holds_findings_without_source_too() {
    let project = Project::new();
    let mut sample = Sample::full(&PLAIN);
    let known = baseline(&sample.report());
    let saved = format!("\u{feff}{}", known.replace('\n', "\r\n"));
    sample.options.baseline = Some(project.write("known.json", saved));
    assert!(!sample.report().fails(FailOn::Review));
    assert_eq!(baseline(&sample.report()), known);
    sample.edit(|_| TEXT.replace("__threadfence(); //", "__threadfence(); // new"));
    assert!(sample.report().fails(FailOn::Safe));
}

#[test]
fn a_bad_baseline_is_an_error_that_says_why() {
    let project = Project::new();
    let problem = |path: &Path| {
        let mut sample = Sample::empty(&PLAIN);
        sample.options.baseline = Some(path.into());
        let report = Report::new(&sample.recording, &sample.options);
        report.err().unwrap().to_string()
    };
    assert!(problem(&project.root.join("gone.json")).contains("gone.json: No such file"));
    assert!(problem("/dev/zero".as_ref()).contains("larger than 64 MiB"));
    for (text, cause) in [
        ("", "not JSON"),
        (r#"{"format": 1, "sites": []}"#, "some other file"),
        (r#"{"scope_advice_baseline": 2}"#, "format 2"),
        (
            r#"{"scope_advice_baseline": 1, "advise": []}"#,
            "unknown field `advise`",
        ),
    ] {
        let problem = problem(&project.write("a.json", text));
        assert!(problem.contains(cause), "{problem}");
    }
}
