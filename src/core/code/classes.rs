//! Sorts the accesses that may touch global memory into classes.
//!
//! Any grouping is sound: a coarser one only makes words look more shared. Strong accesses are grouped
//! by their source line, and plain ones by the synchronizing operations that they lie between.

use super::source;
use crate::model::{Access, Barrier, ClassId, CodeKind, Location, Op, Site, Space, Strength};
use crate::reachability::reversed;
use std::collections::HashMap;
use std::hash::Hash;

/// Past this many steps, regions are split no further.
const MOST_STEPS: usize = 20_000_000;
/// If machine code has more strong sites without a line, as in an unrolled loop of atomics, they are
/// grouped like plain ones.
const MOST_WITHOUT_LINES: usize = 96;

#[derive(PartialEq, Eq, Hash)]
enum Place<'a> {
    Line(&'a str, u32),
    CallPath(Vec<Location>),
    Site(usize),
    Region(usize),
}

/// Gives the number of classes. Sites for which `completion` differs get different ones.
pub fn assign<K: Eq + Hash>(
    sites: &mut [Site],
    code: CodeKind,
    completion: impl Fn(usize) -> K,
) -> u32 {
    let is_strong = |site: &Site| global_access(site).is_some_and(Access::is_strong);
    let without_lines = (sites.iter()).filter(|it| is_strong(it) && it.origin.frames.is_empty());
    let is_coarse = code == CodeKind::Sass && without_lines.count() > MOST_WITHOUT_LINES;
    let is_boundary = |site: &Site| match (&site.op, code) {
        (Op::Flow | Op::Exit, _) => false,
        (Op::Access(access), CodeKind::Ptx) => access.is_strong(),
        (Op::Access(_), CodeKind::Sass) => is_strong(site) && !is_coarse,
        // ptxas adds many of these that the source does not have.
        (Op::Barrier(Barrier::Warp(_)) | Op::ProxyFence(_) | Op::Opaque(_), CodeKind::Sass) => {
            false
        }
        _ => true,
    };
    let regions = regions(sites, is_boundary, code == CodeKind::Ptx);

    let (mut by_key, mut by_instruction) = (HashMap::new(), HashMap::new());
    let classes = Vec::from_iter(sites.iter().enumerate().map(|(index, site)| {
        let (access, origin) = (global_access(site)?, &site.origin);
        let frames = &origin.frames;
        let place = match (access.strength, code) {
            (Strength::Plain, _) => Place::Region(regions[index]),
            _ if frames.is_empty() && is_coarse => Place::Region(regions[index]),
            _ if frames.is_empty() => Place::Site(index),
            (_, CodeKind::Sass) => Place::CallPath(frames.clone()),
            // A volatile access has no counter, so only its class tells which calls of its line ran.
            (Strength::Volatile, _) => Place::CallPath(source::call_path(frames)),
            (Strength::Scoped(_), _) => source::user_frame(frames)
                .map_or(Place::Site(index), |at| Place::Line(&at.file, at.line)),
        };
        let (kind, strength) = (access.kind, access.strength);
        let key = (
            kind,
            strength,
            access.asynchronous,
            completion(index),
            place,
        );
        let fresh = ClassId(by_key.len() as u32);
        // A callback on machine code knows only its instruction, so its sites must share a class.
        let instruction = (code == CodeKind::Sass).then_some((&origin.function, origin.offset));
        let class = by_instruction.entry(instruction.ok_or(index));
        Some(*class.or_insert_with(|| *by_key.entry(key).or_insert(fresh)))
    }));
    let count = by_key.len() as u32;
    for (site, class) in sites.iter_mut().zip(classes) {
        if let Op::Access(access) = &mut site.op {
            access.class = class;
        }
    }
    count
}

fn global_access(site: &Site) -> Option<&Access> {
    (site.op.access()).filter(|access| matches!(access.space, Space::Global | Space::Generic))
}

/// A number for each site. It is the same for those that have the same nearest boundaries, before
/// them and after them.
fn regions(sites: &[Site], is_boundary: impl Fn(&Site) -> bool, from_entry: bool) -> Vec<usize> {
    let is_boundary = Vec::from_iter(sites.iter().map(is_boundary));
    let next = |site: &Site| site.next.iter().map(|to| to.index()).collect();
    let after = sites.iter().map(next).collect();
    let before = reversed(&after);
    let mut region = vec![0; sites.len()];
    let (mut count, mut steps) = (1, 0);
    for start in (0..sites.len()).filter(|&it| is_boundary[it] || (it == 0 && from_entry)) {
        for edges in [&after, &before] {
            // What this search reaches leaves its region. A new number marks it as seen.
            let first_new = count;
            let mut split = HashMap::new();
            let mut pending = edges[start].clone();
            while let Some(index) = pending.pop() {
                if region[index] < first_new && !is_boundary[index] {
                    region[index] = *split.entry(region[index]).or_insert_with(|| {
                        count += 1;
                        count - 1
                    });
                    pending.extend(&edges[index]);
                    steps += 1;
                }
            }
        }
        if steps > MOST_STEPS {
            break;
        }
    }
    region
}
