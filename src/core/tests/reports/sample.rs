//! A recording and findings with one of everything, for the tests of the formats.

use super::{advise, at, needed};
use scope_advice_core::code::source;
use scope_advice_core::config::{Format, Reporting};
use scope_advice_core::model::Order::{AcqRel, Acquire, Relaxed, Sc};
use scope_advice_core::model::Scope::{Block, Gpu};
use scope_advice_core::model::*;
use scope_advice_core::report::Report;
use std::collections::BTreeMap;

pub const FILE: &str = "/src/app/sum.cu";
pub const HEADER: &str = "/usr/include/queue.h";
pub const TEXT: &str = "\
__global__ void sum(int *data, int *flag, int *tile, int *tally) {
  data[blockIdx.x] = 1;
  __threadfence();
  if (atomicAdd(flag, 1) != gridDim.x - 1) return;
  tile[threadIdx.x] = data[0];
  __threadfence(); // for the tile
  atomicAdd(tile, 1);
  __threadfence();
  if (*tally < 0) __threadfence_system();
  asm volatile(\"fence.acq_rel.gpu;\");
}
";

pub struct Sample {
    pub recording: Recording,
    pub findings: Findings,
    pub options: Reporting,
}

/// The strings that a program or its user chooses.
pub struct Names<'a> {
    pub file: &'a str,
    pub kernel: &'a str,
    /// Stands at the end of each source line, and of each other string.
    pub suffix: &'a str,
}

pub const PLAIN: Names = Names {
    file: FILE,
    kernel: "_Z3sumPiS_S_S_",
    suffix: "",
};

macro_rules! hostile {
    ($start:literal) => {
        concat!(
            $start,
            "\nFORGED\x1b[2J\x07\r\u{9b}\u{202e}</pre><img src=x onerror=alert(1)>",
            "\"]; x -> y; \\N &lt; [a](b) {0}"
        )
    };
}

pub const HOSTILE: Names = Names {
    file: hostile!("/src/app/<b>\"#?"),
    kernel: hostile!("'><script>"),
    suffix: hostile!(""),
};

pub fn source_file(bytes: &[u8]) -> SourceFile {
    let text = source::decode(bytes);
    let lines = text.lines();
    SourceFile {
        library: false,
        sha256: Some(source::sha256_hex(bytes)),
        lines: (1..).zip(lines.map(String::from)).collect(),
        ..SourceFile::default()
    }
}

pub fn line(file: &str, line: u32) -> Place {
    let file = file.into();
    Place::Line { file, line }
}

impl Sample {
    /// One run of one kernel, which has no sites yet.
    pub fn empty(names: &Names) -> Sample {
        let suffix = names.suffix;
        let run = Run {
            command: vec![format!("./sum{suffix}")],
            launches: 3,
            devices: vec![Device {
                ordinal: 0,
                name: format!("Test GPU{suffix}"),
                arch: 90,
                multiprocessors: 4,
            }],
            costs: Costs {
                kernel_ms: 2.079,
                application_bytes: 1 << 19,
                tool_bytes: 5 << 19,
                ..Costs::default()
            },
            ..Run::default()
        };
        let kernel = Kernel {
            name: names.kernel.into(),
            module: Some(format!("/src/app/sum{suffix}")),
            build: "0123".into(),
            code: CodeKind::Ptx,
            arch: 90,
            ptx_version: Some(90),
            graph: SiteGraph::default(),
            launched_from: None,
            facts: Vec::new(),
            gaps: Vec::new(),
        };
        Sample {
            recording: Recording {
                runs: vec![run],
                kernels: vec![kernel],
                sources: BTreeMap::new(),
            },
            findings: Findings::default(),
            options: Reporting::default(),
        }
    }

    /// In the newest kernel.
    fn site(&mut self, place: &Place, op: Op, instruction: &str) -> SiteRef {
        let kernel = self.recording.kernels.len() - 1;
        let sites = &mut self.recording.kernels[kernel].graph.sites;
        let mut origin = Origin {
            offset: 16 * sites.len() as u32,
            instruction: instruction.into(),
            ..Origin::default()
        };
        if let Place::Line { file, line } = place.clone() {
            let column = 0;
            origin.frames.push(Location { file, line, column });
        }
        let (site, next) = (SiteId(sites.len() as u32), Vec::new());
        sites.push(Site { op, next, origin });
        SiteRef { kernel, site }
    }

    pub fn add(&mut self, place: Place, kind: SiteKind, semantics: Semantics) -> &mut Verdict {
        let copy = match kind {
            SiteKind::Fence => self.site(&place, Op::Fence(semantics), "fence"),
            _ => self.site(&place, Op::Flow, "atom.global.add.u32"),
        };
        self.findings.verdicts.push(Verdict {
            copies: vec![copy],
            evidence: Evidence {
                launches: 3,
                unrecorded_launches: 0,
                inputs: 1,
                executions: 1200,
            },
            ..needed(place, kind, semantics)
        });
        self.findings.verdicts.last_mut().unwrap()
    }

    /// A `__threadfence()` that needs only block scope.
    pub fn add_wide_fence(&mut self, place: Place) -> &mut Verdict {
        let verdict = self.add(place, SiteKind::Fence, at(Sc, Gpu));
        advise(verdict, Confidence::Safe, Some(at(Sc, Block)), 1_100_000);
        verdict
    }

    pub fn add_race(&mut self, write: Place, read: Place, word: Word) {
        let accesses = [(write, true), (read, false)].map(|(place, writes)| RacingAccess {
            site: self.site(&place, Op::Flow, "ld.global.u32"),
            place,
            writes,
        });
        self.findings.races.push(Race {
            kind: Default::default(),
            level: Gpu,
            accesses: accesses.into(),
            why: "The reader has no acquire after it reads the flag.".into(),
            related: Vec::new(),
            word,
            run: RunId(0),
        });
    }

    pub fn full(names: &Names) -> Sample {
        let (mut sample, suffix) = (Sample::empty(names), names.suffix);
        let own = |number| line(names.file, number);
        let comment = if suffix.is_empty() { "" } else { " // " };
        let text = TEXT.replace('\n', &format!("{comment}{}\n", suffix.replace('\n', "")));
        let header = SourceFile {
            library: true,
            sha256: None,
            lines: [(40, "  __threadfence();".into())].into(),
            ..SourceFile::default()
        };
        sample.recording.sources = [
            (names.file.into(), source_file(text.as_bytes())),
            (HEADER.into(), header),
        ]
        .into();

        sample.add_race(own(2), own(5), word(0x7f00, &format!("data{suffix}")));
        let step = |(role, party, number)| Step {
            role,
            party,
            site: sample.findings.races[0].accesses[0].site,
            place: own(number),
        };
        let steps = [
            (Role::PayloadWrite, 0, 2),
            (Role::Fence, 0, 3),
            (Role::Signal, 0, 4),
            (Role::Wait, 1, 4),
            (Role::PayloadRead, 1, 5),
        ];
        let witness = Witness {
            duty: Duty::Release,
            level: Gpu,
            run: Some(RunId(0)),
            only_in_some_runs: false,
            steps: steps.map(step).into(),
            payload: Some(word(0x7f00, &format!("data{suffix}"))),
            flag: Some(word(0x8f00, &format!("flag{suffix}"))),
            partner: None,
        };
        sample.add(own(3), SiteKind::Fence, at(Sc, Gpu)).witnesses = vec![witness];
        sample.add(own(4), SiteKind::Atomic, at(Relaxed, Gpu));
        sample.add_wide_fence(own(6)).advice[0].variant = Some(3);
        let atomic = sample.add(own(7), SiteKind::Atomic, at(Relaxed, Gpu));
        advise(atomic, Confidence::Safe, Some(at(Relaxed, Block)), 0);
        let fence = sample.add(own(8), SiteKind::Fence, at(Sc, Gpu));
        advise(fence, Confidence::Review, Some(at(Acquire, Gpu)), 2_500_000);
        fence.advice[0].assumptions.push(Assumption {
            text: format!("The flag is an ordinary lock{suffix}."),
            places: vec![own(4)],
        });
        let unreached = sample.add(own(9), SiteKind::Fence, at(Sc, Scope::Sys));
        (unreached.status, unreached.evidence.executions) = (Status::Unreached, 0);
        let unknown = sample.add(own(10), SiteKind::Fence, at(AcqRel, Gpu));
        unknown.status = Status::Unknown;
        unknown.caveats = vec![format!("a call{suffix} cannot be followed")];
        sample.add_wide_fence(line(HEADER, 40)).in_library = true;
        let bare = sample.add_wide_fence(Place::Code {
            kernel: names.kernel.into(),
            function: names.kernel.into(),
            offset: 0xa0,
        });
        bare.advice[0].gain_cycles = 900;
        sample.recording.runs[0].notes = vec![format!("A graph{suffix} was not recorded.")];
        sample
    }

    /// Changes the text of [`FILE`]. The findings keep their line numbers.
    pub fn edit(&mut self, change: impl Fn(&str) -> String) {
        let file = source_file(change(TEXT).as_bytes());
        self.recording.sources.insert(FILE.into(), file);
    }

    pub fn report(&self) -> Report<'_> {
        let report = Report::of(&self.recording, self.findings.clone(), &self.options);
        let mut report = report.unwrap();
        report.sources.folder = Some("/src/app".into());
        report
    }

    pub fn render(&self, format: Format) -> String {
        self.report().render(format, false)
    }

    pub fn json(&self, format: Format) -> serde_json::Value {
        serde_json::from_str(&self.render(format)).unwrap()
    }
}

pub fn word(base: u64, name: &str) -> Word {
    Word {
        address: Address(base + 16),
        memory: MemoryKind::Device,
        allocation: Some(Allocation {
            base: Address(base),
            bytes: 256,
            name: name.into(),
        }),
    }
}
