//! The hooks of one instruction: its operands are saved before it runs, and recorded then or later.

use super::direct::{self, Cover, Marking};
use super::hooks::Hook;
use super::offsets::{FARTHEST, Offsets};
use super::parameter;
use super::placement::Placement;
use super::table::{ABSENT, Table};
use super::template::OWNER;
use crate::code::ptx::dataflow::Exact;
use crate::code::ptx::isa::{Extent, Touch};
use crate::code::ptx::syntax::{Body, Instruction, StateSpace, SymbolId, SymbolKind, text};
use crate::model::{AccessKind, Strength};
use crate::shadow::layout::{SA_TENSOR_WHOLE, SA_TENSOR_WRITES};

/// Each has one number for every frame of the function, [`ABSENT`] where it has no such site.
pub struct Numbers {
    pub sites: Vec<u32>,
    pub slots: Vec<u32>,
}

impl Numbers {
    /// Calls `write` with the arguments that all hooks take. What it writes may leave by `$sa_next`.
    pub fn splice(
        &self,
        table: &mut Table,
        out: &mut String,
        write: impl FnOnce(&[&str], &mut String),
    ) {
        *out += "{\n";
        let site = table.select(&self.sites, "%sa_site", out);
        let slot = table.select(&self.slots, "%sa_slot", out);
        if self.slots.contains(&ABSENT) {
            *out += &format!("setp.eq.u32 %sa_test, {slot}, {ABSENT};\n@%sa_test bra $sa_next;\n");
        }
        write(&["%sa_arena", "%sa_geometry", OWNER, &site, &slot], out);
        *out += "$sa_next:\n}\n";
    }
}

pub struct Probe {
    /// Which set of saved registers is this probe's.
    pub index: usize,
    pub is_guarded: bool,
    pub access: Option<(Touch, Numbers)>,
    pub count: Option<Numbers>,
    pub is_gpu_fence: bool,
    /// The set of roots in whose range the access need not be recorded.
    pub read_only: Option<usize>,
    pub series: Option<Series>,
    pub in_direct_ranges: Option<InDirectRanges>,
}

/// Where an access is tried before its general hook.
pub struct InDirectRanges {
    /// In the added parameter.
    pub offsets: Vec<usize>,
    pub scattered: bool,
    pub lane_stride: Exact,
}

impl InDirectRanges {
    fn cover(&self, width: u32, rows: i64, stride: i64) -> Cover {
        let is_one_piece = rows > 1 && direct::is_one_piece(width, rows, stride);
        match self.lane_stride {
            _ if !self.scattered => Cover::OnlyLines,
            Exact::Is(apart) if apart == i64::from(width) => Cover::Lines,
            Exact::Is(apart) if !is_one_piece || apart != rows * stride => Cover::Words,
            _ if is_one_piece => Cover::LinesTogether,
            _ => Cover::Lines,
        }
    }
}

/// A plain store is seldom repeated, so a look at its cell would only make it wait.
fn looks_first(touch: &Touch) -> bool {
    touch.kind != AccessKind::Store || touch.strength != Strength::Plain
}

/// Plain accesses or atomic sums at equal distances from one register, which one probe stands for.
#[derive(Clone, Copy)]
pub struct Series {
    /// `None` once the register has been overwritten.
    pub base: Option<SymbolId>,
    first: i64,
    stride: i64,
    length: i64,
}

/// Longer series are left alone, so that their span cannot overflow.
const LONGEST_SERIES: i64 = 1 << 10;

impl Series {
    /// The series of this access alone, if it can be part of one.
    pub fn of(
        body: &Body,
        instruction: &Instruction,
        touch: &Touch,
        offsets: &Offsets,
    ) -> Option<Series> {
        let operand = instruction.operands.get(touch.address)?;
        let first = operand.address()?.offset;
        let fits = instruction.guard.is_none()
            && (touch.strength == Strength::Plain || instruction.has("add"))
            && touch.space == Some(StateSpace::Global)
            && matches!(touch.extent, Extent::Bytes(_))
            && body.kind_of(operand) == Some(SymbolKind::Register { bits: 64 })
            && first.unsigned_abs() <= FARTHEST;
        let (base, offset) = fits.then(|| offsets.base_of(operand.symbols[0]))?;
        Some(Series {
            base: Some(base),
            first: first + offset,
            stride: 0,
            length: 1,
        })
    }

    /// From the first address to the last.
    fn span(&self) -> i64 {
        self.stride * (self.length - 1)
    }
}

impl Probe {
    /// Takes on a later access of the same class, if it is the next in this probe's series.
    pub fn absorb(&mut self, later: &Probe) -> bool {
        let (Some(series), Some(next)) = (&mut self.series, later.series) else {
            return false;
        };
        let (Some((touch, numbers)), Some((later_touch, later_numbers))) =
            (&self.access, &later.access)
        else {
            return false;
        };
        let step = next.first - (series.first + series.span());
        let continues = series.base == next.base
            && (touch, &numbers.slots) == (later_touch, &later_numbers.slots)
            && self.read_only == later.read_only
            && later.count.is_none()
            && (series.length == 1 || step == series.stride)
            && series.length < LONGEST_SERIES;
        if continues {
            (series.stride, series.length) = (step, series.length + 1);
        }
        continues
    }

    /// Copies what the hooks need, as the instruction or a later one may overwrite it.
    pub fn save(&mut self, body: &Body, instruction: &Instruction, out: &mut String) {
        let index = self.index;
        if let Some(guard) = &instruction.guard {
            *out += &guard.copy_to(&format!("%sa_runs{index}"));
            self.is_guarded = true;
        }
        let Some((touch, _)) = &self.access else {
            return;
        };
        let operand = |at: usize| instruction.operands[at].text.as_str();
        let named = instruction.operands.get(touch.address);
        let named = named.filter(|_| touch.extent != Extent::Unaddressed);
        let Some((named, address)) = named.and_then(|it| Some((it, it.address()?))) else {
            return;
        };
        let copy = match body.kind_of(named) {
            Some(SymbolKind::Register { bits: 32 }) => "cvt.u64.u32",
            _ => "mov.u64",
        };
        let (saved, offset) = (format!("%sa_address{index}"), address.offset);
        *out += &format!("{copy} {saved}, {};\n", address.base);
        if offset != 0 {
            *out += &format!("add.s64 {saved}, {saved}, {offset};\n");
        }
        match touch.extent {
            Extent::BytesUnless { ignore, .. } => {
                let (copy, predicate) = match operand(ignore).strip_prefix('!') {
                    Some(predicate) => ("mov", predicate),
                    None => ("not", operand(ignore)),
                };
                *out += &format!("{copy}.pred %sa_test, {predicate};\n");
                *out += &match std::mem::replace(&mut self.is_guarded, true) {
                    true => format!("and.pred %sa_runs{index}, %sa_runs{index}, %sa_test;\n"),
                    false => format!("mov.pred %sa_runs{index}, %sa_test;\n"),
                };
            }
            Extent::Sized { size, .. }
            | Extent::Rows {
                stride: Some(size), ..
            } => {
                *out += &format!("mov.b32 %sa_size{index}, {};\n", operand(size));
            }
            // A tensor copy is recorded at once, so one set of coordinates is enough.
            Extent::Tensor { .. } => {
                let given = text::elements(address.coordinates.unwrap_or_default());
                for axis in 0..5 {
                    let coordinate = given.get(axis).unwrap_or(&"0");
                    *out += &format!("mov.b32 %sa_axis{axis}, {coordinate};\n");
                }
            }
            _ => {}
        }
    }

    /// Sets `%sa_test` if the access ran and some address of it is outside its read-only range.
    pub fn test_needed(&self, out: &mut String) {
        let (index, span) = (self.index, self.series.map_or(0, |series| series.span()));
        let range = parameter::read_only_range(self.read_only.unwrap_or_default());
        parameter::offset_in_range(range, &format!("%sa_address{index}"), span, out);
        *out += "setp.ge.u64 %sa_test, %sa_wide, %sa_length;\n";
        if self.is_guarded {
            *out += &format!("and.pred %sa_test, %sa_test, %sa_runs{index};\n");
        }
    }

    /// Sets `%sa_test` if [`Probe::try_direct_ranges`] left something for the general hook.
    pub fn test_missed(&self, out: &mut String) {
        *out += &format!("mov.pred %sa_test, %sa_missed{};\n", self.index);
    }

    pub fn try_direct_ranges(&self, out: &mut String) {
        let (Some(direct_ranges), Some((touch, classes))) = (&self.in_direct_ranges, &self.access)
        else {
            return;
        };
        let (index, width) = (self.index, touch.extent.width().unwrap_or_default());
        let (missed, mut address) = (format!("%sa_missed{index}"), format!("%sa_address{index}"));
        *out += "{\n";
        if self.is_guarded {
            *out += &format!("mov.pred {missed}, 0;\n@!%sa_runs{index} bra $sa_tried;\n");
        }
        if touch.space.is_none() {
            *out += &format!(
                "isspacep.global %sa_test, {address};\nnot.pred {missed}, %sa_test;\n@{missed} bra $sa_tried;\n\
                 .reg .b64 %sa_global;\ncvta.to.global.u64 %sa_global, {address};\n"
            );
            address = "%sa_global".into();
        }
        let series = self.series.filter(|series| series.span() != 0);
        let (rows, stride) = series.map_or((1, 0), |series| (series.length, series.stride));
        let marking = Marking {
            address: &address,
            missed: &missed,
            direct_ranges: &direct_ranges.offsets,
            class: classes.slots[0],
            width,
            rows,
            stride,
            cover: direct_ranges.cover(width, rows, stride),
            looks_first: looks_first(touch),
        };
        marking.write(out);
        *out += "$sa_tried:\n}\n";
    }

    /// The general hook of the access, where it is needed. A skippable load tries its direct ranges here.
    pub fn record(&self, placement: &mut Placement, table: &mut Table, out: &mut String) {
        let Some((touch, classes)) = &self.access else {
            return;
        };
        *out += "{\n";
        if self.read_only.is_some() {
            self.test_needed(out);
            *out += "@!%sa_test bra $sa_recorded;\n";
            self.try_direct_ranges(out);
        }
        if self.in_direct_ranges.is_some() {
            *out += &format!("@!%sa_missed{} bra $sa_recorded;\n", self.index);
        } else if self.is_guarded {
            *out += &format!("@!%sa_runs{} bra $sa_recorded;\n", self.index);
        }
        classes.splice(table, out, |common, out| {
            self.record_access(placement, touch, common, out)
        });
        *out += "$sa_recorded:\n}\n";
    }

    pub fn count(&self, placement: &mut Placement, table: &mut Table, out: &mut String) {
        let Some(counters) = &self.count else { return };
        counters.splice(table, out, |common, out| {
            if self.is_guarded {
                *out += &format!("@!%sa_runs{} bra $sa_next;\n", self.index);
            }
            let is_gpu_fence = if self.is_gpu_fence { "1" } else { "0" };
            placement.write(Hook::Count, &[common, &[is_gpu_fence]].concat(), out)
        });
    }

    fn record_access(
        &self,
        placement: &mut Placement,
        touch: &Touch,
        common: &[&str],
        out: &mut String,
    ) {
        let address = format!("%sa_address{}", self.index);
        let size = format!("%sa_size{}", self.index);
        if touch.space.is_none() {
            *out += &format!("isspacep.global %sa_test, {address};\n@%sa_test bra $sa_global;\n");
            placement.write(Hook::Quiet, common, out);
            *out +=
                &format!("bra $sa_next;\n$sa_global:\ncvta.to.global.u64 {address}, {address};\n");
        }
        let (hook, own) = match touch.extent {
            Extent::Bytes(bytes) | Extent::BytesUnless { bytes, .. } => {
                let looks_first = u32::from(looks_first(touch));
                let mut own = vec![address, bytes.to_string(), looks_first.to_string()];
                match self.series.filter(|series| series.span() != 0) {
                    Some(series) => {
                        own.extend([series.length, series.stride].map(|n| n.to_string()));
                        (Hook::for_series(bytes, series.stride), own)
                    }
                    None => (Hook::Access, own),
                }
            }
            Extent::Sized { .. } => (Hook::Range, vec![address, size]),
            Extent::Line => (Hook::Range, vec![address, Extent::LINE_BYTES.to_string()]),
            Extent::Rows {
                rows,
                row_bytes,
                element_bits,
                stride,
            } => {
                *out += &match stride {
                    Some(_) => format!(
                        "mul.wide.s32 %sa_wide, {size}, {element_bits};\nshr.s64 %sa_wide, %sa_wide, 3;\n"
                    ),
                    None => format!("mov.u64 %sa_wide, {row_bytes};\n"),
                };
                let (row_bytes, rows) = (row_bytes.to_string(), rows.to_string());
                let own = vec![address, row_bytes, rows, "%sa_wide".into()];
                (Hook::Rows, own)
            }
            Extent::Tensor { whole } => {
                let axes = (0..5).map(|axis| format!("%sa_axis{axis}"));
                let flags = u32::from(whole) * SA_TENSOR_WHOLE
                    + u32::from(touch.kind.writes()) * SA_TENSOR_WRITES;
                let own = [address].into_iter().chain(axes).chain([flags.to_string()]);
                (Hook::Tensor, own.collect())
            }
            Extent::Unaddressed => (Hook::Quiet, Vec::new()),
        };
        let arguments = common.iter().copied().chain(own.iter().map(String::as_str));
        let arguments = Vec::from_iter(arguments);
        match self.read_only {
            Some(_) => placement.write_rare(hook, &arguments, out),
            None => placement.write(hook, &arguments, out),
        }
    }
}
