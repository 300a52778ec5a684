//! SARIF against its schema, and its fixes against the patch.

use super::project::{Project, lossy};
use super::sample::{HOSTILE, PLAIN, Sample, TEXT};
use scope_advice_core::config::Format;
use scope_advice_core::model::Location;
use scope_advice_core::report::patch;
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

/// The OASIS schema, from the sources of the crate `serde-sarif`.
fn published_schema() -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--locked", "--format-version=1"]);
    let output = cargo
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let package = packages.find(|it| it["name"] == "serde-sarif").unwrap();
    let manifest = Path::new(package["manifest_path"].as_str().unwrap());
    std::fs::read_to_string(manifest.with_file_name("src/schema.json")).unwrap()
}

pub fn validate(log: &Value) -> Result<(), String> {
    static SCHEMA: LazyLock<(boon::Schemas, boon::SchemaIndex)> = LazyLock::new(|| {
        let schema = serde_json::from_str(&published_schema());
        let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
        compiler.enable_format_assertions();
        compiler.add_resource("urn:sarif", schema.unwrap()).unwrap();
        let index = compiler.compile("urn:sarif", &mut schemas).unwrap();
        (schemas, index)
    });
    (SCHEMA.0.validate(log, SCHEMA.1)).map_err(|error| format!("{error:#}"))
}

#[test]
fn every_log_fits_the_schema() {
    let mut suppressing = Sample::full(&PLAIN);
    suppressing.edit(|text| text.replace("for the tile", "scope-advice: ignore"));
    suppressing.options.all = true;
    let mut nothing = Sample::empty(&PLAIN);
    nothing.recording.kernels.clear();
    for sample in [
        Sample::full(&PLAIN),
        Sample::full(&HOSTILE),
        suppressing,
        nothing,
    ] {
        let mut log = sample.json(Format::Sarif);
        validate(&log).unwrap();
        log["runs"][0]["columnKind"] = json!("bytes");
        validate(&log).unwrap_err();
    }
}

#[test]
fn results_come_in_the_order_of_the_text_report() {
    let log = Sample::full(&PLAIN).json(Format::Sarif);
    let brief = |result: &Value| {
        let at = &result["locations"][0]["physicalLocation"];
        let (uri, line) = (&at["artifactLocation"]["uri"], &at["region"]["startLine"]);
        json!([result["ruleId"], result["level"], uri, line])
    };
    assert_eq!(
        Vec::from_iter(
            log["runs"][0]["results"]
                .as_array()
                .unwrap()
                .iter()
                .map(brief)
        ),
        [
            json!(["race", "error", "sum.cu", 2]),
            json!(["review", "note", "sum.cu", 8]),
            json!(["safe", "warning", "sum.cu", 6]),
            json!(["unknown", "note", "sum.cu", 10]),
        ]
    );
}

#[test]
fn a_finding_without_a_line_stands_on_its_launch_or_is_a_notification() {
    let mut sample = Sample::full(&PLAIN);
    for (host, wanted) in [
        (None, (0, 1)),
        (
            Some(Location {
                file: super::sample::FILE.into(),
                line: 77,
                column: 0,
            }),
            (1, 0),
        ),
    ] {
        (sample.recording.kernels.iter_mut()).for_each(|it| it.launched_from = host.clone());
        let log = sample.json(Format::Sarif);
        validate(&log).unwrap();
        let (run, without_line) = (&log["runs"][0], |it: &&Value| {
            it["locations"][0]["logicalLocations"].is_array()
        });
        let results = run["results"].as_array().unwrap();
        let line =
            |it: &Value| it["locations"][0]["physicalLocation"]["region"]["startLine"].as_u64();
        assert!(results.iter().all(|it| line(it).is_some()));
        assert!(
            results
                .iter()
                .filter(without_line)
                .all(|it| line(it) == Some(77))
        );
        let general = run["invocations"][0]["toolExecutionNotifications"]
            .as_array()
            .unwrap();
        let count = |list: &[Value]| list.iter().filter(without_line).count();
        assert_eq!((count(results), count(general)), wanted);
    }
}

#[test]
fn the_fixes_make_the_same_file_as_the_patch() {
    let mut sample = Sample::full(&PLAIN);
    let wide = |text: &str| text.replace("  atomicAdd(tile", "  /* 😀 */ atomicAdd(tile");
    sample.edit(wide);
    sample.options.all = true;
    let project = Project::new();
    let file = project.write("sum.cu", wide(TEXT));
    project.apply(&patch::make(&sample.report(), true, &project.root));

    let log = sample.json(Format::Sarif);
    let results = log["runs"][0]["results"].as_array().unwrap().iter();
    let changes = results.map(|result| &result["fixes"][0]["artifactChanges"][0]);
    let mut replacements: Vec<_> = changes
        .flat_map(|change| change["replacements"].as_array().into_iter().flatten())
        .collect();
    let position = |replacement: &Value, side: &str| {
        let number = |unit| replacement["deletedRegion"][format!("{side}{unit}")].as_u64();
        let [line, column] = ["Line", "Column"].map(|unit| number(unit).unwrap() as usize - 1);
        let text = wide(TEXT);
        let above = text.split_inclusive('\n').take(line);
        above.flat_map(str::chars).count() + column
    };
    replacements.sort_by_key(|one| position(one, "start"));
    let mut fixed: Vec<char> = wide(TEXT).chars().collect();
    for one in replacements.into_iter().rev() {
        let inserted = one["insertedContent"]["text"].as_str().unwrap();
        fixed.splice(
            position(one, "start")..position(one, "end"),
            inserted.chars(),
        );
    }
    let fixed = String::from_iter(fixed);
    assert_ne!(fixed, wide(TEXT));
    assert_eq!(fixed, std::fs::read_to_string(file).unwrap());
}
