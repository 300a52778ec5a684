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
    /// By kernel and site: an index into `list`. `None` also for a site whose line is in doubt.
    by_site: Vec<Vec<Option<usize>>>,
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
                    let lines =
                        Vec::from_iter(user_lines(&own.origin).filter(|line| *line != key.0));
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
                    unjudged.extend(user_lines(&own.origin));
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
            by_site: sizes.map(|size| vec![None; size]).collect(),
        };
        for (index, ((place, kind, semantics), (sites, possible))) in found.into_iter().enumerate()
        {
            let mut copies: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for at in sites.iter().chain(&possible) {
                copies.entry(at.kernel).or_default().push(at.site);
            }
            for at in &sites {
                all.by_site[at.kernel][at.site.index()] = Some(index);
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
        self.by_site[kernel][site.index()]
    }

    pub fn share_a_line(&self, a: usize, b: usize) -> bool {
        self.list[a].place == self.list[b].place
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
            innermost.place()
        }
        _ => place(&recording.kernels[at.kernel], origin),
    }
}

/// The user's line that an edit of the site would change, or each that it could be.
pub fn user_lines(origin: &Origin) -> impl Iterator<Item = Place> {
    source::user_lines(origin).into_iter().map(Location::place)
}

pub fn place(kernel: &Kernel, origin: &Origin) -> Place {
    match source::user_frame(&origin.frames) {
        Some(frame) => frame.place(),
        None => Place::Code {
            kernel: kernel.name.as_str().into(),
            function: origin.function.clone(),
            offset: origin.offset,
        },
    }
}
