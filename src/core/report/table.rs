//! Tables that fit the terminal.

use super::words::printable;
use std::ops::Range;
use tabled::builder::Builder;
use tabled::settings::formatting::{AlignmentStrategy, TrimStrategy};
use tabled::settings::object::Columns;
use tabled::settings::peaker::Priority;
use tabled::settings::{Alignment, Style, Width};

/// The first row is the header, and the columns of `numbers` are aligned right. To fit `width`, the
/// widest cells go on over several lines; nothing is cut off.
pub fn table(rows: &[Vec<String>], numbers: Range<usize>, width: Option<usize>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let cell = |text: &String| printable(text).replace('\t', " ");
    let mut table = Builder::from_iter(rows.iter().map(|row| row.iter().map(cell))).build();
    table.with(Style::sharp());
    table.with(TrimStrategy::Horizontal);
    table.with(AlignmentStrategy::PerLine);
    table.modify(Columns::new(numbers), Alignment::right());
    if let Some(width) = width {
        let wrap = Width::wrap(width).keep_words(true);
        table.with(wrap.priority(Priority::max(false)));
    }
    format!("{table}\n")
}

/// A count, or a dash for none.
pub fn cell(count: u64, format: fn(u64) -> String) -> String {
    if count == 0 {
        "-".into()
    } else {
        format(count)
    }
}

#[test]
fn no_line_of_a_wrapped_cell_starts_with_a_space() {
    let rows = ["operation", "seq_cst atomic at sys scope"].map(|cell| vec![cell.to_owned()]);
    for width in 12..32 {
        let text = table(&rows, 0..0, Some(width));
        assert!(!text.contains("│  "), "{text}");
    }
}
