//! A job in which most kernels are libraries': the user's own come first, and the rest is summed up.

use super::sample::{FILE, HOSTILE, PLAIN, Sample, line, word};
use super::{advise, at};
use scope_advice_core::config::{FailOn, Format};
use scope_advice_core::model::*;
use scope_advice_core::report::patch;
use serde_json::json;

const CUDNN: &str = "/venv/site-packages/nvidia/cudnn/lib/libcudnn_engines.so.9";
const TORCH: &str = "/venv/site-packages/torch/lib/libtorch_cuda.so";
const OVERLAP: (GapEffect, GapCause) = (GapEffect::WorstCase(Scope::Gpu), GapCause::Overlap);

fn gap((effect, cause): (GapEffect, GapCause), reason: &str) -> Gap {
    Gap {
        run: RunId(0),
        effect,
        cause,
        reason: reason.into(),
        launches: 2,
        blocks_per_cluster: 1,
    }
}

fn code(kernel: &str, offset: u32) -> Place {
    Place::Code {
        kernel: kernel.into(),
        function: kernel.into(),
        offset,
    }
}

/// Adds a kernel with one `__threadfence()` that needs only block scope.
fn add<'s>(job: &'s mut Sample, name: &str, module: Option<&str>) -> &'s mut Kernel {
    add_at(job, name, module, code(name, 0))
}

fn add_at<'s>(job: &'s mut Sample, name: &str, module: Option<&str>, at: Place) -> &'s mut Kernel {
    job.recording.kernels.push(Kernel {
        name: name.into(),
        module: module.map(String::from),
        code: CodeKind::Sass,
        ..Sample::empty(&PLAIN).recording.kernels.remove(0)
    });
    job.add_wide_fence(at);
    job.recording.kernels.last_mut().unwrap()
}

fn one_launch() -> Facts {
    let facts = json!({
        "run": 0, "device": 0, "launches": 1, "blocks": 2, "threads_per_block": 32, "blocks_per_cluster": 1,
        "coarse": false, "groups": [], "quiet": [], "executions": {},
    });
    serde_json::from_value(facts).unwrap()
}

fn job() -> Sample {
    let mut job = Sample::empty(&PLAIN);
    job.edit(str::to_owned);
    job.add_wide_fence(line(FILE, 6));
    job.recording.kernels[0].facts.push(one_launch());
    let fence = at(Order::Sc, Scope::Gpu);
    for number in 0..100 {
        let (name, reason) = (
            format!("conv_{number:02}"),
            format!("`fill_{number:02}` could run beside it"),
        );
        add(&mut job, &name, Some(CUDNN)).gaps = vec![gap(OVERLAP, &reason)];
        for (offset, kind) in [(16, SiteKind::Atomic), (32, SiteKind::ProxyFence)] {
            let unknown = job.add(code(&name, offset), kind, fence);
            unknown.status = Status::Unknown;
            unknown.caveats = vec![format!("all memory counts as shared, because {reason}")];
        }
    }
    let bounded = (GapEffect::Untypical, GapCause::Filtered);
    let reduce = add(&mut job, "reduce", Some(TORCH));
    reduce.facts.push(one_launch());
    reduce.gaps = vec![gap(
        bounded,
        "the SASS recorder takes 4 launches of each shape",
    )];
    let unread = Kernel {
        name: "ncclDevKernel".into(),
        module: Some("/opt/libnccl.so.2".into()),
        gaps: vec![gap(
            (GapEffect::Unknown, GapCause::Code),
            "it cannot be read",
        )],
        ..Sample::empty(&PLAIN).recording.kernels.remove(0)
    };
    job.recording.kernels.push(unread);
    job
}

#[test]
fn each_library_takes_one_row() {
    insta::assert_snapshot!(job().render(Format::Text));
}

#[test]
fn the_page_sums_up_the_same() {
    let page = job().render(Format::Html);
    assert!(page.contains("<td>libcudnn_engines.so.9</td><td>100</td>"));
    assert!(page.contains("no verdict on 100 operations and 1 whole kernel"));
    assert!(!page.contains("conv_"), "{page}");
}

#[test]
fn a_narrow_terminal_keeps_the_names_whole() {
    let text = (job().report().within(Some(50))).render(Format::Text, false);
    assert!(
        text.contains("│ libcudnn_engines.so.9 │ 100 kernels"),
        "{text}"
    );
    let mut rows = text.lines().filter(|line| line.starts_with('│'));
    assert!(rows.all(|row| row.chars().count() <= 50), "{text}");
}

#[test]
fn json_lists_every_site_and_counts_by_library() {
    let report = job().json(Format::Json);
    assert_eq!(report["sites"].as_array().unwrap().len(), 302);
    assert_eq!(report["summary"]["unknown"], 200);
    let whole = json!({
        "kernels": 103, "recorded_kernels": 2, "unread_kernels": 1,
        "operations": 202, "unknown": 100, "findings": 102,
    });
    assert_eq!(report["coverage"], whole);
    let cudnn = json!({
        "name": "libcudnn_engines.so.9", "kernels": 100, "recorded_kernels": 0, "unread_kernels": 0,
        "operations": 200, "unknown": 100, "findings": 100,
    });
    assert_eq!(report["libraries"][0], cudnn);
}

#[test]
fn a_kernel_that_was_never_launched_is_not_counted_as_missed() {
    let mut job = job();
    let never = (GapEffect::Untypical, GapCause::NeverLaunched);
    add(&mut job, "other", None).gaps = vec![gap(never, "it was never launched")];
    assert_eq!(job.json(Format::Json)["coverage"]["kernels"], 103);
}

#[test]
fn a_kernel_is_the_users_unless_its_file_or_its_name_says_otherwise() {
    let cublas = "_ZN7cutlass7Kernel2I21cutlass_80_simt_sgemmEEvv";
    let liger = "/venv/site-packages/liger/ops/norm.py";
    for (name, module, file, library) in [
        ("solve", Some("/src/app/solver"), None, None),
        ("solve", Some("/src/app/libsolver.so"), None, None),
        ("my_fusion", None, None, None),
        ("solve", Some(TORCH), Some(FILE), None),
        ("cupy_own", Some("/src/app/solver"), None, None),
        ("solve", Some(TORCH), None, Some("libtorch_cuda.so")),
        ("solve", Some("/cache/1.cubin"), Some(liger), Some("liger")),
        (
            "ncclKernel",
            Some("/src/app/a"),
            None,
            Some("NCCL (linked in)"),
        ),
        (cublas, None, None, Some("cuBLAS or cuDNN (run-time code)")),
        ("cupy_scatter_add", None, None, Some("CuPy (run-time code)")),
        (
            "input_scatter_fusion_1",
            None,
            None,
            Some("XLA (run-time code)"),
        ),
    ] {
        let mut job = Sample::empty(&PLAIN);
        let place = file.map_or(code(name, 0), |file| line(file, 6));
        add_at(&mut job, name, module, place);
        assert_eq!(
            job.json(Format::Json)["kernels"][1]["library"],
            json!(library)
        );
        let is_shown = job.render(Format::Text).contains("advice[safe]");
        assert_eq!(is_shown, library.is_none(), "{name} in {module:?}");
        assert_eq!(job.report().fails(FailOn::Safe), is_shown);
    }
}

#[test]
fn all_and_kernel_show_the_details() {
    let mut job = job();
    let findings = |job: &Sample| job.render(Format::Text).matches("advice[safe]").count();
    job.options.kernels = vec!["conv_07".into()];
    assert_eq!(findings(&job), 2);
    job.options.only_those_kernels = true;
    assert_eq!(findings(&job), 1);
    let text = job.render(Format::Text);
    assert!(
        text.contains("libcudnn_engines.so.9: conv_07+0x10"),
        "{text}"
    );
    assert!(text.contains("no verdict on 1 operation\n"), "{text}");
    assert!(
        !text.contains("libtorch") && !text.contains("nccl"),
        "{text}"
    );
    job.options = Default::default();
    job.options.all = true;
    assert_eq!(findings(&job), 102);
    assert!(!job.render(Format::Text).contains("proxy fence at"));
}

#[test]
fn a_race_in_a_library_takes_one_warning_and_still_fails() {
    let mut job = Sample::empty(&PLAIN);
    add(&mut job, "reduce", Some(TORCH));
    for offset in [16, 48] {
        let (write, read) = (code("reduce", offset), code("reduce", offset + 16));
        job.add_race(write, read, word(0x7f00, "data"));
    }
    for format in [Format::Text, Format::Html] {
        let text = job.render(format);
        assert!(
            text.contains("2 possible races in libtorch_cuda.so"),
            "{text}"
        );
        assert!(!text.contains("reduce+0x"), "{text}");
    }
    assert!(job.report().fails(FailOn::Race));
}

#[test]
fn a_patch_only_counts_the_advice_in_libraries() {
    let patch = patch::make(&job().report(), false, "/src/app".as_ref());
    assert_eq!(patch.in_libraries, 101);
    assert!(patch.left_alone.iter().all(|it| it.place.file().is_some()));
}

#[test]
fn alike_reasons_are_said_once_with_what_to_do() {
    let mut job = Sample::empty(&PLAIN);
    let reasons = [
        "`a` could run beside it",
        "`b<1, 2>` could run beside it",
        "`c` could run beside it",
        "a copy to allocation 3 (cuMemAlloc) could run beside it",
        "a copy to allocation 12 (cuMemAlloc) could run beside it",
        "a stray ` stays as it is",
    ];
    let own = job.add(line(FILE, 6), SiteKind::Fence, at(Order::Sc, Scope::Gpu));
    advise(own, Confidence::Review, None, 1);
    own.caveats = reasons.map(String::from).into();
    let gaps = &mut job.recording.kernels[0].gaps;
    gaps.extend(reasons.map(|reason| gap(OVERLAP, reason)));
    gaps.push(gap((OVERLAP.0, GapCause::Budget), "the shadow is full"));
    let text = job.render(Format::Text);
    for (said, times) in [
        ("`a`, `b<1, 2>` or 1 more could run beside it", 2),
        ("a copy to allocation 12 or 3 (cuMemAlloc) could", 2),
        ("a stray ` stays as it is", 2),
        ("help: if the overlapping work", 1),
        ("raise `--budget`", 1),
    ] {
        assert_eq!(text.matches(said).count(), times, "{said}: {text}");
    }
    job.options.all = true;
    assert!(job.render(Format::Text).contains("why: `c` could run"));
}

#[test]
fn a_librarys_name_stays_text() {
    let mut job = Sample::empty(&PLAIN);
    let module = format!("/usr/lib/lib{}", HOSTILE.suffix.replace('/', ""));
    add(&mut job, "gemm", Some(&module)).gaps = vec![gap(OVERLAP, HOSTILE.suffix)];
    let [text, page] = [Format::Text, Format::Html].map(|format| job.render(format));
    assert!(text.contains("lib\\nFORGED") && page.contains("lib\\nFORGED"));
    assert!(!text.contains(['\x1b', '\r']) && !page.contains("<img"));
}

#[test]
fn the_page_shows_a_speed_up_only_if_one_was_measured() {
    let job = job();
    let ratio = |speedup| {
        Some(Ratio {
            speedup,
            low: 1.0,
            high: 3.0,
        })
    };
    for (alone, kept, shown) in [
        (ratio(1.4), ratio(2.0), "<b>1.40x</b>"),
        (None, ratio(2.0), "<b>2.00x</b>"),
        (None, None, ">1.1M cycles<"),
    ] {
        let mut report = job.report();
        let own = report
            .suggestions
            .iter_mut()
            .find(|it| it.folded.is_none())
            .unwrap();
        own.measured = Some(Measured {
            place: own.place.clone(),
            confidence: own.confidence,
            edits: String::new(),
            share: 0.5,
            alone,
            kept,
            remark: None,
        });
        let page = report.render(Format::Html, false);
        assert!(page.contains(shown), "{shown}: {page}");
    }
}
