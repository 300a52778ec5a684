//! The results as text.

use crate::console::counted;
use scope_advice_core::model::{Confidence, Measurements};
use scope_advice_core::report::{self, Report, percent};
use scope_advice_core::verify::CONFIDENCE_PERCENT;
use std::collections::BTreeSet;

/// Besides those that are kept.
const ROWS_SHOWN: usize = 30;

/// `report` has the measurements.
pub fn rows(report: &Report, set: Confidence) -> String {
    let interval = format!("{CONFIDENCE_PERCENT}% interval");
    let header = [
        "finding", "kernel", "share", "speed-up", &interval, "result",
    ];
    let mut rows = vec![header.map(String::from).to_vec()];
    let mut hidden = 0;
    for finding in report.to_try(set) {
        let Some(measured) = &finding.measured else {
            continue;
        };
        if measured.kept.is_none() && rows.len() > ROWS_SHOWN {
            hidden += 1;
            continue;
        }
        let changes = report.changes(finding);
        let copies = changes.iter().flat_map(|it| &it.verdict.copies);
        let kernels =
            BTreeSet::from_iter(copies.map(|it| &report.recording().kernels[it.kernel].name));
        let mut place = report.name_of(&finding.place);
        let mut result = measured.verdict().to_owned();
        if finding.confidence == Confidence::Review {
            place += " [review]";
        }
        if let Some(kept) = measured.kept.filter(|it| Some(*it) != measured.alone) {
            result += &format!("; together {:.2}x", kept.speedup);
        }
        if let Some(remark) = &measured.remark {
            result += &format!(": {remark}");
        }
        let alone = measured.alone;
        rows.push(vec![
            place,
            match kernels.first().filter(|_| kernels.len() == 1) {
                Some(name) => report::distinct_names(&[(name, "")]).concat(),
                None => counted(kernels.len(), "kernel"),
            },
            percent(measured.share),
            alone.map_or("-".into(), |it| format!("{:.2}x", it.speedup)),
            alone.map_or("-".into(), |it| format!("{:.2} to {:.2}", it.low, it.high)),
            result,
        ]);
    }
    let mut text = report::table(&rows, 2..5, report::terminal_width(std::io::stdout()));
    if hidden > 0 {
        text += &format!("The reports have {}.\n", counted(hidden, "more finding"));
    }
    text
}

pub fn whole_program(measurements: &Measurements) -> String {
    let kept = measurements.findings.iter().filter(|it| it.kept.is_some());
    let mut time = format!("{:.2} ms of GPU time", measurements.gpu_ms);
    if measurements.untimed_launches > 0 {
        let untimed = counted(measurements.untimed_launches, "launch");
        time += &format!(" (without {untimed} that could not be timed)");
    }
    let kept = counted(kept.count(), "finding");
    match measurements.program {
        Some(gain) => format!("Whole program: {gain} on its {time}, with {kept}.\n"),
        None => format!("Whole program: no gain was measured on its {time}.\n"),
    }
}
