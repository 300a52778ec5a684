//! The things that get a verdict: each synchronizing operation of each source line, with its copies.

use crate::code::source;
use crate::model::{
    Barrier, Edit, Kernel, Location, Op, Origin, Place, Recording, Semantics, SiteGraph, SiteId,
    SiteKind, SiteRef,
};
use std::collections::{BTreeMap, BTreeSet};

pub struct Operation {
    pub place: Place,
    pub kind: SiteKind,
    pub semantics: Semantics,
    /// By kernel. With the sites that may be copies, where the line information leaves that open.
    pub copies: BTreeMap<usize, Vec<SiteId>>,
    /// Those that are sure to be.
    pub sites: Vec<SiteRef>,
}

/// All operations of a recording, in source order.
pub struct Operations {
    pub list: Vec<Operation>,
    /// Lines that may hold an operation of a kind that they are not seen to have.
    pub may_hold_more: BTreeSet<Place>,
    /// For each operation, a number that those of one source line share.
    lines: Vec<usize>,
    /// By kernel and site: an index into `list`. `None` also for a site whose line is in doubt.
    by_site: Vec<Vec<Option<u32>>>,
}

/// The program with some advice applied: what is left of each operation.
pub type Edited = [Edit];

impl Operations {
    pub fn new(recording: &Recording) -> Self {
        let mut found: BTreeMap<_, (Vec<SiteRef>, Vec<SiteRef>)> = BTreeMap::new();
        let (mut in_doubt, mut unjudged) = (Vec::new(), BTreeSet::new());
        for (kernel, code) in recording.kernels.iter().enumerate() {
            for (site, own) in code.graph.iter() {
                if let Some((kind, semantics)) = kind_and_semantics(&code.graph, site) {
                    let at = SiteRef { kernel, site };
                    let key = (place_of(recording, at), kind, semantics);
                    let lines = source::user_lines(&own.origin).into_iter().map(line);
                    let lines = Vec::from_iter(lines.filter(|line| *line != key.0));
                    match lines.is_empty() {
                        true => found.entry(key).or_default().0.push(at),
                        false => in_doubt.push((key, lines, at)),
                    }
                } else if code.graph.shared_variables.is_none()
                    && matches!(
                        own.op,
                        Op::Barrier(Barrier::Mbarrier { .. } | Barrier::Cluster { .. })
                    )
                {
                    unjudged.extend(source::user_lines(&own.origin).into_iter().map(line));
                }
            }
        }
        let kinds =
            BTreeSet::from_iter(found.keys().map(|(place, kind, _)| (place.clone(), *kind)));
        let barriers = kinds
            .iter()
            .filter(|it| it.1.is_hoppers() && unjudged.contains(&it.0));
        let mut may_hold_more = BTreeSet::from_iter(barriers.map(|it| it.0.clone()));
        for (key, mut lines, at) in in_doubt {
            let is_new = |line: &&Place| !kinds.contains(&((*line).clone(), key.1));
            may_hold_more.extend(lines.iter().filter(is_new).cloned());
            lines.retain(|line| found.contains_key(&(line.clone(), key.1, key.2)));
            for line in &lines {
                let key = (line.clone(), key.1, key.2);
                found.entry(key).or_default().1.push(at);
            }
            if lines.is_empty() {
                found.entry(key).or_default().0.push(at);
            }
        }
        let sizes = recording.kernels.iter().map(|it| it.graph.sites.len());
        let mut all = Operations {
            list: Vec::new(),
            may_hold_more,
            lines: Vec::new(),
            by_site: sizes.map(|size| vec![None; size]).collect(),
        };
        for (index, ((place, kind, semantics), (sites, possible))) in found.into_iter().enumerate()
        {
            all.lines.push(match all.list.last() {
                Some(last) if last.place == place => all.lines[index - 1],
                _ => index,
            });
            let mut copies: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for at in sites.iter().chain(&possible) {
                copies.entry(at.kernel).or_default().push(at.site);
            }
            for at in &sites {
                all.by_site[at.kernel][at.site.index()] = Some(index as u32);
            }
            all.list.push(Operation {
                place,
                kind,
                semantics,
                copies,
                sites,
            });
        }
        all
    }

    pub fn at(&self, kernel: usize, site: SiteId) -> Option<usize> {
        self.by_site[kernel][site.index()].map(|index| index as usize)
    }

    pub fn share_a_line(&self, a: usize, b: usize) -> bool {
        self.lines[a] == self.lines[b]
    }

    pub fn unedited(&self) -> Vec<Edit> {
        self.list.iter().map(|it| Edit::Set(it.semantics)).collect()
    }
}

/// A barrier's operation gets a verdict only where it can be judged. A proxy fence is always listed.
fn kind_and_semantics(code: &SiteGraph, site: SiteId) -> Option<(SiteKind, Semantics)> {
    let op = code.op(site);
    op.as_written()
        .filter(|_| code.is_scoped(site) || matches!(op, Op::ProxyFence(_)))
}

/// Where the user would look for a site.
pub fn place_of(recording: &Recording, at: SiteRef) -> Place {
    let kernel = &recording.kernels[at.kernel];
    let site = kernel.graph.site(at.site);
    let is_hoppers = site.op.as_written().is_some_and(|it| it.0.is_hoppers());
    match is_hoppers && kernel.graph.shared_variables.is_some() {
        true => inner_place_of(recording, at),
        false => place(kernel, &site.origin),
    }
}

/// The same, but the innermost line if none is the user's. In CUTLASS, the outermost is that of all sites.
pub fn inner_place_of(recording: &Recording, at: SiteRef) -> Place {
    let origin = at.origin(recording);
    match &origin.frames[..] {
        all @ [innermost, ..] if all.iter().all(|it| source::is_library(&it.file)) => {
            line(innermost)
        }
        _ => place(&recording.kernels[at.kernel], origin),
    }
}

pub fn line(at: &Location) -> Place {
    Place::Line {
        file: at.file.clone(),
        line: at.line,
    }
}

pub fn place(kernel: &Kernel, origin: &Origin) -> Place {
    match source::user_frame(&origin.frames) {
        Some(frame) => line(frame),
        None => Place::Code {
            kernel: kernel.name.as_str().into(),
            function: origin.function.clone(),
            offset: origin.offset,
        },
    }
}
