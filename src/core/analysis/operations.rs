//! The things that get a verdict: each synchronizing operation of each source line, with its copies.

use crate::model::{
    AccessKind, Kernel, Op, Order, Origin, Place, Recording, Semantics, SiteId, SiteKind, SiteRef,
};
use crate::source;
use std::collections::BTreeMap;

pub struct Operation {
    pub place: Place,
    pub kind: SiteKind,
    pub semantics: Semantics,
    /// By kernel.
    pub copies: BTreeMap<usize, Vec<SiteId>>,
}

impl Operation {
    pub fn sites(&self) -> impl Iterator<Item = SiteRef> {
        let by_kernel = self.copies.iter();
        by_kernel
            .flat_map(|(&kernel, sites)| sites.iter().map(move |&site| SiteRef { kernel, site }))
    }
}

/// All operations of a recording, in source order.
pub struct Operations {
    pub list: Vec<Operation>,
    /// For each operation, a number that those of one source line share.
    lines: Vec<usize>,
    /// By kernel and site: an index into `list`.
    by_site: Vec<Vec<Option<u32>>>,
}

/// The program with some advice applied: what is left of each operation. `None` if it is removed.
pub type Edited = [Option<Semantics>];

impl Operations {
    pub fn new(recording: &Recording) -> Self {
        let mut found: BTreeMap<_, BTreeMap<usize, Vec<SiteId>>> = BTreeMap::new();
        for (index, kernel) in recording.kernels.iter().enumerate() {
            for (id, site) in kernel.graph.iter() {
                if let Some((kind, semantics)) = kind_and_semantics(&site.op) {
                    let key = (place(kernel, &site.origin), kind, semantics);
                    let copies = found.entry(key).or_default();
                    copies.entry(index).or_default().push(id);
                }
            }
        }
        let sizes = recording.kernels.iter().map(|it| it.graph.sites.len());
        let mut all = Operations {
            list: Vec::new(),
            lines: Vec::new(),
            by_site: sizes.map(|size| vec![None; size]).collect(),
        };
        for (index, ((place, kind, semantics), copies)) in found.into_iter().enumerate() {
            let is_same_line = all.list.last().is_some_and(|last| last.place == place);
            (all.lines).push(if is_same_line {
                all.lines[index - 1]
            } else {
                index
            });
            let operation = Operation {
                place,
                kind,
                semantics,
                copies,
            };
            for at in operation.sites() {
                all.by_site[at.kernel][at.site.index()] = Some(index as u32);
            }
            all.list.push(operation);
        }
        all
    }

    pub fn at(&self, kernel: usize, site: SiteId) -> Option<usize> {
        self.by_site[kernel][site.index()].map(|index| index as usize)
    }

    pub fn share_a_line(&self, a: usize, b: usize) -> bool {
        self.lines[a] == self.lines[b]
    }

    pub fn unedited(&self) -> Vec<Option<Semantics>> {
        self.list.iter().map(|it| Some(it.semantics)).collect()
    }
}

fn kind_and_semantics(op: &Op) -> Option<(SiteKind, Semantics)> {
    let kind = match op {
        &Op::ProxyFence(scope) => {
            let order = Order::AcqRel;
            return Some((SiteKind::ProxyFence, Semantics { scope, order }));
        }
        Op::Access(access) => match access.kind {
            AccessKind::Load => SiteKind::Load,
            AccessKind::Store => SiteKind::Store,
            AccessKind::Atomic | AccessKind::Reduction => SiteKind::Atomic,
        },
        _ => SiteKind::Fence,
    };
    Some((kind, op.semantics()?))
}

/// Where the user would look for a site.
pub fn place_of(recording: &Recording, at: SiteRef) -> Place {
    let kernel = &recording.kernels[at.kernel];
    place(kernel, &kernel.graph.site(at.site).origin)
}

pub fn place(kernel: &Kernel, origin: &Origin) -> Place {
    match source::user_frame(&origin.frames) {
        Some(frame) => Place::Line {
            file: frame.file.clone(),
            line: frame.line,
        },
        None => Place::Code {
            kernel: kernel.name.as_str().into(),
            function: origin.function.clone(),
            offset: origin.offset,
        },
    }
}
