//! The recorder's hooks: those read from compiled PTX, and two that are made of them.

use super::strided;
use super::template::Template;
use crate::code::ptx::Error;
use crate::code::ptx::isa::Extent;
use crate::code::ptx::syntax::Module;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hook {
    Owner,
    Access,
    Range,
    Rows,
    Tensor,
    Quiet,
    Count,
    Add,
    /// These two are made of `Access` and `Rows`: see [`super::strided`].
    InTurn,
    Strided,
}

impl Hook {
    /// The hook for accesses of this width at this distance.
    pub fn for_series(width: u32, stride: i64) -> Hook {
        match width >= 4 && stride % i64::from(Extent::LINE_BYTES) == 0 {
            true => Hook::Strided,
            false => Hook::InTurn,
        }
    }
}

/// Arena, geometry, owner, site and slot: what all hooks but `sa_owner` take first.
pub const COMMON: [u32; 5] = [64, 64, 32, 32, 32];
const SITE: usize = 3;

/// In the order of [`Hook`]: the name, and the bits of the further parameters.
const SIGNATURES: [(&str, &[u32]); 8] = [
    ("sa_owner", &[32]),
    ("sa_access", &[64, 32, 32]),
    ("sa_range", &[64, 32]),
    ("sa_rows", &[64, 32, 32, 64]),
    ("sa_tensor", &[64, 32, 32, 32, 32, 32, 32]),
    ("sa_quiet", &[]),
    ("sa_count", &[32]),
    ("sa_add", &[64]),
];

#[derive(Debug)]
pub struct Hooks {
    templates: Vec<Template>,
}

impl Hooks {
    pub fn parse(hooks_ptx: &str) -> Result<Hooks, Error> {
        let module = Module::parse(hooks_ptx)?;
        let template = |&(name, own): &(&'static str, &[u32])| {
            let common = if name == "sa_owner" { &[][..] } else { &COMMON };
            Template::read(&module, name, &[common, own].concat())
        };
        let mut templates: Vec<_> = SIGNATURES.iter().map(template).collect::<Result<_, _>>()?;
        let [access, rows] = [Hook::Access, Hook::Rows].map(|hook| &templates[hook as usize]);
        let composed = [
            ("sa_in_turn", strided::in_turn(access)),
            ("sa_strided", strided::by_rows(access, rows)),
        ];
        let signature = [COMMON, strided::PARAMETERS].concat();
        templates.extend(composed.map(|(name, text)| Template::from_text(name, &signature, text)));
        Ok(Hooks { templates })
    }

    /// Whether the hooks tell the sites of a class apart, so that each site needs its own.
    pub(super) fn name_sites(&self) -> bool {
        self.get(Hook::Access).parameters[SITE].is_some()
    }

    pub(super) fn get(&self, hook: Hook) -> &Template {
        &self.templates[hook as usize]
    }
}
