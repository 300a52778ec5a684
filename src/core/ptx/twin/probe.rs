//! The hooks of one instruction: its operands are saved before it runs, and recorded then or later.

use super::hooks::{Hook, Hooks, OWNER};
use super::table::{ABSENT, Table};
use super::{LAUNCH, RANGES_OFFSET};
use crate::model::{AccessKind, Strength};
use crate::ptx::body::Body;
use crate::ptx::effect::{Extent, Touch};
use crate::ptx::instruction::{Address, Instruction};
use crate::ptx::symbols::SymbolKind;
use crate::ptx::text;

/// Each has one number for every frame of the function, [`ABSENT`] where it has no such site.
pub struct Numbers {
    pub sites: Vec<u32>,
    pub slots: Vec<u32>,
}

pub struct Probe {
    /// Which set of saved registers is this probe's.
    pub index: usize,
    pub is_guarded: bool,
    pub access: Option<(Touch, Numbers)>,
    pub count: Option<Numbers>,
    /// The root in whose range the access need not be recorded.
    pub read_only: Option<usize>,
}

impl Probe {
    /// Copies what the hooks need, as the instruction or a later one may overwrite it.
    pub fn save(&mut self, body: &Body, instruction: &Instruction, out: &mut String) {
        let index = self.index;
        if let Some(guard) = &instruction.guard {
            let copy = if guard.negated { "not" } else { "mov" };
            *out += &format!("{copy}.pred %sa_runs{index}, {};\n", guard.predicate.text);
            self.is_guarded = true;
        }
        let Some((touch, _)) = &self.access else {
            return;
        };
        let operand = |at: usize| instruction.operands[at].text.as_str();
        let address = instruction
            .operands
            .get(touch.address)
            .filter(|_| touch.extent != Extent::Unaddressed);
        let Some((named, address)) =
            address.and_then(|own| Some((own, Address::parse(&own.text)?)))
        else {
            return;
        };
        let copy = match body.kind_of(named) {
            Some(SymbolKind::Register { bits: 32 }) => "cvt.u64.u32",
            _ => "mov.u64",
        };
        *out += &format!("{copy} %sa_address{index}, {};\n", address.base);
        if address.offset != 0 {
            *out += &format!(
                "add.s64 %sa_address{index}, %sa_address{index}, {};\n",
                address.offset
            );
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
                    *out += &format!(
                        "mov.b32 %sa_axis{axis}, {};\n",
                        given.get(axis).unwrap_or(&"0")
                    );
                }
            }
            _ => {}
        }
    }

    /// Sets `%sa_test` if the access ran and is outside its read-only range.
    pub fn test_needed(&self, root: usize, out: &mut String) {
        let (index, range) = (self.index, RANGES_OFFSET + 16 * root);
        *out += &format!(
            "ld.param.u64 %sa_wide, [{LAUNCH}+{range}];\nsub.s64 %sa_wide, %sa_address{index}, %sa_wide;\n\
             ld.param.u64 %sa_length, [{LAUNCH}+{}];\nsetp.ge.u64 %sa_test, %sa_wide, %sa_length;\n",
            range + 8
        );
        if self.is_guarded {
            *out += &format!("and.pred %sa_test, %sa_test, %sa_runs{index};\n");
        }
    }

    pub fn record(&self, hooks: &Hooks, table: &mut Table, out: &mut String) {
        *out += "{\n";
        if let Some(root) = self.read_only {
            self.test_needed(root, out);
            *out += "@!%sa_test bra $sa_recorded;\n";
        } else if self.is_guarded {
            *out += &format!("@!%sa_runs{} bra $sa_recorded;\n", self.index);
        }
        let mut splice = |numbers: &Numbers, write: &dyn Fn(&[&str], &mut String)| {
            *out += "{\n";
            let site = table.select(&numbers.sites, "%sa_site", out);
            let slot = table.select(&numbers.slots, "%sa_slot", out);
            if numbers.slots.contains(&ABSENT) {
                *out +=
                    &format!("setp.eq.u32 %sa_test, {slot}, {ABSENT};\n@%sa_test bra $sa_next;\n");
            }
            write(&["%sa_arena", "%sa_geometry", OWNER, &site, &slot], out);
            *out += "$sa_next:\n}\n";
        };
        if let Some((touch, numbers)) = &self.access {
            splice(numbers, &|common, out| {
                self.record_access(hooks, touch, common, out)
            });
        }
        if let Some(numbers) = &self.count {
            splice(numbers, &|common, out| {
                hooks.splice(Hook::Count, common, out)
            });
        }
        *out += "$sa_recorded:\n}\n";
    }

    fn record_access(&self, hooks: &Hooks, touch: &Touch, common: &[&str], out: &mut String) {
        let address = format!("%sa_address{}", self.index);
        let size = format!("%sa_size{}", self.index);
        if touch.space.is_none() {
            *out += &format!("isspacep.global %sa_test, {address};\n@%sa_test bra $sa_global;\n");
            hooks.splice(Hook::Quiet, common, out);
            *out +=
                &format!("bra $sa_next;\n$sa_global:\ncvta.to.global.u64 {address}, {address};\n");
        }
        let (hook, own) = match touch.extent {
            Extent::Bytes(bytes) | Extent::BytesUnless { bytes, .. } => {
                let is_plain_store =
                    touch.kind == AccessKind::Store && touch.strength == Strength::Plain;
                (
                    Hook::Access,
                    vec![
                        address,
                        bytes.to_string(),
                        u32::from(!is_plain_store).to_string(),
                    ],
                )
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
                (
                    Hook::Rows,
                    vec![
                        address,
                        row_bytes.to_string(),
                        rows.to_string(),
                        "%sa_wide".into(),
                    ],
                )
            }
            Extent::Tensor { whole } => {
                let axes = (0..5).map(|axis| format!("%sa_axis{axis}"));
                let own = [address]
                    .into_iter()
                    .chain(axes)
                    .chain([u32::from(whole).to_string()]);
                (Hook::Tensor, own.collect())
            }
            Extent::Unaddressed => (Hook::Quiet, Vec::new()),
        };
        let arguments = common.iter().copied().chain(own.iter().map(String::as_str));
        hooks.splice(hook, &Vec::from_iter(arguments), out);
    }
}
