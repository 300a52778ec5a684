//! A recording, or the JSON inside one, through the rules and every report.
#![no_main]

use scope_advice_core::config::{Format, Reporting};
use scope_advice_core::recording;
use scope_advice_core::report::Report;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let version = recording::FORMAT_VERSION.to_le_bytes();
    let packed = zstd::bulk::compress(bytes, 1).unwrap();
    let packed = [&b"SCOPEADVICE\n"[..], &version, &packed].concat();
    let Ok(recording) = recording::decode(bytes).or_else(|_| recording::decode(&packed[..])) else {
        return;
    };
    let options = Reporting {
        paper: true,
        ..Reporting::default()
    };
    let report = Report::new(&recording, &options).unwrap();
    for format in [
        Format::Text,
        Format::Json,
        Format::Sarif,
        Format::Html,
        Format::Classic,
    ] {
        report.render(format, false);
    }
});
