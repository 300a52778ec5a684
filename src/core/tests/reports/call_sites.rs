//! A finding names the line that writes its operation, and the user's calls that lead there.

use super::advise;
use super::project::{Project, verdicts};
use scope_advice_core::config::{Format, Reporting};
use scope_advice_core::model::{Confidence, Findings};
use scope_advice_core::report::Report;
use serde_json::{Value, json};

#[test]
fn every_format_names_the_librarys_line_and_the_users_calls() {
    let project = Project::new();
    let library = project.write(
        "site-packages/sync.cuh",
        "__device__ inline void publish() {\n  __threadfence();\n}\n",
    );
    let file = project.write(
        "a.cu",
        "#include \"site-packages/sync.cuh\"\n__device__ void finish() { publish(); }\n\
        __global__ void k(int *p) {\n  finish();\n  atomicAdd(p, 1);\n  finish();\n}\n",
    );
    let recording = project.compile(&file, "90", false);
    let mut findings = Findings {
        verdicts: verdicts(&recording),
        ..Findings::default()
    };
    advise(&mut findings.verdicts[0], Confidence::Safe, None, 1);
    let options = Reporting {
        all: true,
        ..Reporting::default()
    };
    let report = Report::of(&recording, findings, &options).unwrap();

    let text = report.render(Format::Text, false);
    for said in [
        "= written at: sync.cuh:2\n",
        "= called from: a.cu:4 and 6\n",
    ] {
        assert!(text.contains(said), "{said}: {text}");
    }
    let html = report.render(Format::Html, false);
    assert!(html.contains(
        "<dt>written at</dt><dd>sync.cuh:2</dd><dt>called from</dt><dd>a.cu:4 and 6</dd>"
    ));

    let parsed = |format| serde_json::from_str::<Value>(&report.render(format, false)).unwrap();
    let sites = parsed(Format::Json)["sites"].take();
    let lines = |site: &Value| json!([site["line"], site["written_at"], site["called_from"]]);
    let calls = [4, 6].map(|line| json!({ "file": file, "line": line }));
    assert_eq!(
        lines(&sites[0]),
        json!([2, [{ "file": library, "line": 2 }], calls])
    );
    assert_eq!(lines(&sites[1]), json!([5, [], []]));

    let related = parsed(Format::Sarif)["runs"][0]["results"][0]["relatedLocations"].take();
    let line = |it: &Value| it["physicalLocation"]["region"]["startLine"].clone();
    assert_eq!(
        Vec::from_iter(related.as_array().unwrap().iter().map(line)),
        [2, 4, 6]
    );
}
