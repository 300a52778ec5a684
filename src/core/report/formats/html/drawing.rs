//! A witness as SVG: a lane for each thread, and an arrow for each step of happens-before.

use super::outline::Outline;
use crate::model::{Step, Verdict, Witness};
use crate::report::data::Report;
use crate::report::witness;
use crate::report::words::{self, printable};
use maud::{Markup, html};

const BOX_WIDTH: usize = 400;
const BOX_HEIGHT: usize = 48;
const LANE_GAP: usize = 40;
const ROW_GAP: usize = 22;
const TOP: usize = 30;
/// What fits in a box, in characters of its font.
const COLUMNS: usize = 52;

/// The top left of a box.
type Corner = (usize, usize);

pub fn render(outline: &Outline, verdict: &Verdict, witness: &Witness) -> Markup {
    let report = outline.report;
    let steps = witness::steps(witness);
    let lanes = steps.iter().map(|step| step.0 + 1).max().unwrap_or(1);
    let left = |lane: usize| 2 + lane * (BOX_WIDTH + LANE_GAP);
    // A step into the next lane stays in its row, which keeps the drawing low.
    let mut tops = vec![TOP];
    for (index, pair) in steps.windows(2).enumerate() {
        let is_new_lane = steps[..=index].iter().all(|earlier| earlier.0 != pair[1].0);
        let stays_in_row = is_new_lane && pair[1].0 == pair[0].0 + 1;
        let next_row = tops[index] + BOX_HEIGHT + ROW_GAP;
        tops.push(if stays_in_row { tops[index] } else { next_row });
    }
    let width = left(lanes) - LANE_GAP + 2;
    let height = tops[tops.len() - 1] + BOX_HEIGHT + 4;
    html! {
        svg role="group" width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) } {
            title { (printable(&witness::in_one_line(report, witness))) }
            @for lane in 0..lanes { text.lane x=(left(lane)) y="18" { (witness::party(witness, lane)) } }
            @for (index, &(lane, step)) in steps.iter().enumerate() {
                @let is_own = witness::is_own(verdict, step);
                a href=[outline.id(&step.place).map(|id| format!("#{id}"))] {
                    (step_box(report, witness, step, is_own, (left(lane), tops[index])))
                }
                @if let Some(previous) = index.checked_sub(1) {
                    (arrow((left(steps[previous].0), tops[previous]), (left(lane), tops[index])))
                }
            }
        }
    }
}

fn step_box(
    report: &Report,
    witness: &Witness,
    step: &Step,
    is_own: bool,
    (x, y): Corner,
) -> Markup {
    let origin = step.site.origin(report.recording);
    let code = report
        .sources
        .text_at(&step.place)
        .unwrap_or(&origin.instruction);
    let action = witness::action(report, witness, step);
    let place = words::cut_middle(&printable(&report.short_name_of(&step.place)), 26);
    html! {
        rect.own[is_own] x=(x) y=(y) width=(BOX_WIDTH) height=(BOX_HEIGHT) rx="6" {}
        text.action x=(x + 10) y=(y + 19) { (action) }
        text.where x=(x + BOX_WIDTH - 10) y=(y + 19) { (place) }
        text.code x=(x + 10) y=(y + 38) { (words::shorten(&printable(code.trim()), COLUMNS)) }
    }
}

/// From one box to the next.
fn arrow(from: Corner, (x, y): Corner) -> Markup {
    let crosses = from.0 != x;
    let (path, head) = if from.1 == y {
        let (start, y) = (from.0 + BOX_WIDTH, y + BOX_HEIGHT / 2);
        (format!("M{start} {y}H{x}"), format!("M{x} {y}l-9 -5v10z"))
    } else {
        let (start, end) = (from.0 + BOX_WIDTH / 2, x + BOX_WIDTH / 2);
        let path = format!("M{start} {}v8H{end}V{y}", from.1 + BOX_HEIGHT);
        (path, format!("M{end} {y}l-5 -9h10z"))
    };
    html! {
        path.edge.crosses[crosses] d=(path) {}
        path.head d=(head) {}
    }
}
