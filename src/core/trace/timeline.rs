//! Writes events as CSV, and as a timeline that Perfetto opens: a process for each launch, and a track
//! for each block. Both stream, so a process that is killed leaves files that can be read.

use crate::code::source;
use crate::model::{AccessKind, Address, Op, Site, SiteGraph};
use crate::shadow::layout::*;
use serde_json::json;
use std::collections::HashSet;
use std::io::{self, Write};

/// Perfetto loads a JSON trace into memory, so past these the events go to the CSV alone.
const MOST_TIMELINE_ACCESSES: u64 = 500_000;
const MOST_TIMELINE_EVENTS: u64 = 2_000_000;

const COLUMNS: [&str; 16] = [
    "launch",
    "kernel",
    "time_ns",
    "block",
    "thread",
    "event",
    "instruction",
    "scope",
    "order",
    "address",
    "bytes",
    "coordinates",
    "file",
    "line",
    "site",
    "class",
];

struct SiteText {
    access: &'static str,
    instruction: String,
    scope: String,
    order: String,
    file: String,
    line: String,
}

/// A kernel's names, made once for all its events.
pub struct TracedKernel {
    name: String,
    sites: Vec<SiteText>,
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|it| it.to_string()).unwrap_or_default()
}

fn site_text(site: &Site) -> SiteText {
    let frame = source::user_frame(&site.origin.frames);
    let semantics = site.op.semantics();
    SiteText {
        access: match &site.op {
            Op::Access(access) if access.kind == AccessKind::Load => "load",
            Op::Access(access) if access.kind == AccessKind::Store => "store",
            Op::Access(_) => "atomic",
            _ => "fence",
        },
        instruction: site.origin.instruction.to_string(),
        scope: or_empty(semantics.map(|it| it.scope)),
        order: or_empty(semantics.map(|it| it.order)),
        file: or_empty(frame.map(|it| &it.file)),
        line: or_empty(frame.map(|it| it.line)),
    }
}

impl TracedKernel {
    pub fn new(name: &str, graph: &SiteGraph) -> TracedKernel {
        TracedKernel {
            name: source::demangle_short(name),
            sites: graph.sites.iter().map(site_text).collect(),
        }
    }
}

/// A spreadsheet would run a cell that starts like a formula.
fn as_text(cell: &str) -> std::borrow::Cow<'_, str> {
    match cell.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        true => format!("'{cell}").into(),
        false => cell.into(),
    }
}

pub struct Timeline<W: Write> {
    csv: csv::Writer<W>,
    perfetto: W,
    launch: u64,
    origin_ns: Option<u64>,
    named_blocks: HashSet<u32>,
    drawn: u64,
    /// Events that are only in the CSV.
    pub not_drawn: u64,
}

impl<W: Write> Timeline<W> {
    pub fn new(csv: W, mut perfetto: W) -> io::Result<Timeline<W>> {
        let mut csv = csv::Writer::from_writer(csv);
        csv.write_record(COLUMNS)?;
        let first =
            json!({"ph": "M", "name": "process_name", "pid": 0, "args": {"name": "scope-advice"}});
        write!(perfetto, "[{first}")?;
        Ok(Timeline {
            csv,
            perfetto,
            launch: 0,
            origin_ns: None,
            named_blocks: HashSet::new(),
            drawn: 0,
            not_drawn: 0,
        })
    }

    fn draw(&mut self, event: serde_json::Value) -> io::Result<()> {
        self.drawn += 1;
        write!(self.perfetto, ",\n{event}")
    }

    pub fn write(&mut self, kernel: &TracedKernel, event: &SaEvent) -> io::Result<()> {
        let time_ns = event
            .time_ns
            .saturating_sub(*self.origin_ns.get_or_insert(event.time_ns));
        let kind = u32::from(event.kind);
        if kind == SA_EVENT_BEGIN {
            self.launch += 1;
            self.named_blocks.clear();
            if self.drawn >= MOST_TIMELINE_EVENTS {
                return Ok(());
            }
            let name = format!("launch {}: {}", self.launch, kernel.name);
            return self.draw(json!({"ph": "M", "name": "process_name", "pid": self.launch, "args": {"name": name}}));
        }
        let Some(site) = kernel
            .sites
            .get(event.site as usize)
            .filter(|_| !matches!(kind, SA_EVENT_END | SA_EVENT_LANE_FENCE))
        else {
            return Ok(());
        };
        let name = match kind {
            SA_EVENT_TENSOR => format!("tma-{}", site.access),
            SA_EVENT_ROW => "tma-row".to_owned(),
            // A scoped access to global memory also has an event for each lane, with its address.
            SA_EVENT_SYNC if site.access != "fence" => format!("warp-{}", site.access),
            _ => site.access.to_owned(),
        };
        let has_address = kind != SA_EVENT_SYNC;
        let synchronizes = matches!(kind, SA_EVENT_SYNC | SA_EVENT_TENSOR);
        let address = or_empty(has_address.then_some(Address(event.address)));
        let class = or_empty(has_address.then_some(event.slot));
        let bytes = or_empty((!synchronizes).then_some(event.bytes));
        let coordinates = match (kind, event.bytes as usize) {
            (SA_EVENT_TENSOR, rank @ 1..) => {
                let each = event.coordinates.iter().take(rank).map(i32::to_string);
                format!("({})", Vec::from_iter(each).join(" "))
            }
            _ => String::new(),
        };
        self.csv.write_record::<_, &str>([
            &*self.launch.to_string(),
            &as_text(&kernel.name),
            &time_ns.to_string(),
            &event.block.to_string(),
            &event.thread.to_string(),
            &name,
            &as_text(&site.instruction),
            &site.scope,
            &site.order,
            &address,
            &bytes,
            &coordinates,
            &as_text(&site.file),
            &site.line,
            &event.site.to_string(),
            &class,
        ])?;

        let most = match synchronizes {
            true => MOST_TIMELINE_EVENTS,
            false => MOST_TIMELINE_ACCESSES,
        };
        if self.drawn >= most {
            self.not_drawn += 1;
            return Ok(());
        }
        // Perfetto keeps thread 0 for an idle processor.
        let (pid, tid) = (self.launch, u64::from(event.block) + 1);
        if self.named_blocks.insert(event.block) {
            let name = format!("block {}", event.block);
            self.draw(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}))?;
        }
        self.draw(json!({
            "ph": "i", "s": "t", "name": site.instruction, "cat": name, "pid": pid, "tid": tid,
            "ts": time_ns as f64 / 1000.0,
            "args": {
                "thread": event.thread, "scope": site.scope, "order": site.order, "address": address,
                "bytes": bytes, "coordinates": coordinates, "file": site.file, "line": site.line,
            },
        }))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.csv.flush()?;
        self.perfetto.flush()
    }

    pub fn close(&mut self) -> io::Result<()> {
        self.perfetto.write_all(b"]\n")?;
        self.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::*;

    #[test]
    fn a_copy_keeps_its_coordinates_and_names_stay_text() {
        let frames = vec![Location {
            file: "=cmd|\"a,b\".cu".into(),
            line: 7,
            column: 0,
        }];
        let access = Access {
            class: Some(ClassId(0)),
            asynchronous: true,
            ..Access::new(AccessKind::Load, Space::Global, Strength::Plain)
        };
        let site = Site {
            op: Op::Access(access),
            next: vec![],
            origin: Origin {
                frames,
                ..Origin::default()
            },
        };
        let kernel = TracedKernel::new("copy", &SiteGraph::new(vec![site], 1));
        let (mut csv, mut perfetto) = (Vec::new(), Vec::new());
        let mut timeline = Timeline::new(&mut csv, &mut perfetto).unwrap();
        for (kind, time_ns) in [
            (SA_EVENT_BEGIN, 1000),
            (SA_EVENT_TENSOR, 3500),
            (SA_EVENT_END, 4000),
        ] {
            let coordinates = [-8, 64, 9, 9, 9];
            let event = SaEvent {
                kind: kind as u16,
                time_ns,
                block: 3,
                bytes: 2,
                coordinates,
                ..SaEvent::default()
            };
            timeline.write(&kernel, &event).unwrap();
        }
        timeline.close().unwrap();
        drop(timeline);

        let rows: Vec<_> = csv::Reader::from_reader(&csv[..])
            .into_records()
            .map(Result::unwrap)
            .collect();
        assert_eq!(rows.len(), 1);
        assert_eq!(
            (&rows[0][5], &rows[0][11], &rows[0][12]),
            ("tma-load", "(-8 64)", "'=cmd|\"a,b\".cu")
        );
        let events: Vec<serde_json::Value> = serde_json::from_slice(&perfetto).unwrap();
        assert_eq!(events[2]["args"]["name"], "block 3");
        assert_eq!(
            (&events[3]["tid"], &events[3]["ts"]),
            (&events[2]["tid"], &json!(2.5))
        );
    }
}
