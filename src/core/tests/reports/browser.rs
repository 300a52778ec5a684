//! The page as Chromium lays it out.

use super::project::{Project, output_of};
use super::sample::{HOSTILE, PLAIN, Sample, TEXT, line, source_file};
use scope_advice_core::config::{self, Format};
use scope_advice_core::model::{Kernel, Place};
use serde_json::{Value, json};
use std::os::unix::fs::MetadataExt;
use std::process::Command;

/// The report allows no script, so a page around it does the measuring.
const PROBE: &str = include_str!("probe.html");

/// Each page in a window of its width.
fn measure<const N: usize>(pages: [(&Sample, u32); N]) -> [Value; N] {
    let project = Project::new();
    let mut probe = PROBE.to_owned();
    for (index, (sample, width)) in pages.into_iter().enumerate() {
        project.write(&format!("{index}.html"), sample.render(Format::Html));
        probe += &format!(r#"<iframe src="{index}.html" width="{width}" height="800"></iframe>"#);
    }
    let probe = project.write("probe.html", probe);
    let found = config::toolkit_program("chromium-browser");
    let mut chromium = Command::new(found.unwrap_or("chromium".into()));
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
        "--dump-dom",
    ]);
    // Chromium does not start as root with its sandbox on.
    if probe.metadata().unwrap().uid() == 0 {
        chromium.arg("--no-sandbox");
    }
    chromium.arg(format!(
        "--user-data-dir={}/profile",
        project.root.display()
    ));
    let dom = output_of(chromium.arg(&probe));
    let encoded = dom
        .split_once("<pre>")
        .unwrap()
        .1
        .split_once('<')
        .unwrap()
        .0;
    let all: Vec<Value> = serde_json::from_str(encoded).expect(encoded);
    all.try_into().unwrap()
}

/// 400 kernels, each with a finding: 300 in 30 files, and 100 with no source. Later ones gain more.
fn job() -> Sample {
    let mut job = Sample::empty(&PLAIN);
    let text = format!("{TEXT}{}", "// a comment\n".repeat(29)).repeat(10);
    for number in 0..400 {
        let (name, file) = (format!("k{number}"), format!("/src/app/{}.cu", number / 10));
        job.recording.kernels.push(Kernel {
            name: name.clone(),
            ..Sample::empty(&PLAIN).recording.kernels.remove(0)
        });
        let place = if number % 40 < 30 {
            (job.recording.sources).insert(file.clone(), source_file(text.as_bytes()));
            line(&file, number % 10 * 40 + 6)
        } else {
            Place::Code {
                kernel: name.as_str().into(),
                function: name.into(),
                offset: 0xa0,
            }
        };
        job.add_wide_fence(place).advice[0].gain_cycles = 12_000 * u64::from(number + 1);
    }
    job
}

#[test]
fn findings_stand_at_their_lines_and_hostile_names_change_only_the_text() {
    let [plain, hostile] = [PLAIN, HOSTILE].map(|names| Sample::full(&names));
    let [mut plain, mut hostile, job] = measure([(&plain, 420), (&hostile, 420), (&job(), 1400)]);
    for page in [&plain, &hostile, &job] {
        for (key, wanted) in [
            ("scrollsSideways", json!(false)),
            ("deadLinks", json!(0)),
            ("sharedIds", json!(0)),
            ("hiddenAfterClick", json!(0)),
            ("spills", json!(0)),
            ("collisions", json!(0)),
            ("loaded", json!(0)),
        ] {
            assert_eq!(page[key], wanted, "{key}");
        }
    }

    let text = |page: &mut Value| page["text"].take().as_str().unwrap().to_owned();
    assert!(text(&mut hostile).contains("</pre><img src=x onerror=alert(1)>"));
    assert!(text(&mut plain).contains("__threadfence_block();"));
    assert_eq!(plain, hostile);
    // The kind, and the line, the executions and the gain of the row above it.
    let findings = [
        "race|2||",
        "review|8|1,200|2.5M cycles",
        "safe|6|1,200|1.1M cycles",
        "safe|0xa0|1,200|900 cycles",
    ];
    assert_eq!(plain["findings"], json!(findings));
    assert_eq!(plain["notices"], json!(["unknown", "warning"]));
    assert_eq!(plain["witnesses"], json!([["3", "2", "3", "4", "4", "5"]]));
    assert_eq!(plain["colours"], 6);

    assert_eq!(job["lists"], json!([400, 30, 100]));
    assert_eq!(job["listsInView"], 3);
    assert_eq!(job["findings"][0], "safe|0xa0|1,200|4.8M cycles");
    assert_eq!(job["findings"][399], "safe|6|1,200|12.0k cycles");
    assert_eq!(job["followedByNext"], 400);
    // Whole files, of which only the lines near a finding show at first.
    assert_eq!(job["rows"], 30 * 400 + 100);
    assert_eq!(job["openRows"], 30 * (10 * 13 - 1) + 100);
}
