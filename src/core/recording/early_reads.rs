//! What dependent launches read too early, and the code that a report needs to name the lines.

use crate::code::source;
use crate::model::{
    Access, EarlyRead, Kernel, KernelAccess, Location, Op, Place, Site, SiteGraph, Strength,
};
use std::collections::btree_map::{BTreeMap, Entry};

#[derive(Clone, Default)]
pub struct EarlyReads {
    /// One for each pair of lines.
    found: BTreeMap<[Place; 2], (EarlyRead, [Kernel; 2])>,
}

/// The kernel with this access alone, which leaves nothing to judge, and the line of that.
fn excerpt(kernel: &Kernel, access: &KernelAccess) -> Option<(Kernel, Place)> {
    let (_, Site { op, origin, .. }) = access.find_in(kernel)?;
    let own = op.access()?;
    let site = |op, origin| Site {
        op,
        next: Vec::new(),
        origin,
    };
    let plain = Op::Access(Access::new(own.kind, own.space, Strength::Plain));
    let sites = vec![
        site(Op::Flow, Default::default()),
        site(plain, origin.clone()),
    ];
    let place = source::user_frame(&origin.frames).map_or_else(
        // Without lines, one pair of instructions stands for the two kernels.
        || Place::Code {
            kernel: kernel.name.as_str().into(),
            function: origin.function.clone(),
            offset: 0,
        },
        Location::place,
    );
    let excerpt = Kernel {
        name: kernel.name.clone(),
        module: kernel.module.clone(),
        build: kernel.build.clone(),
        graph: SiteGraph::new(sites, 0),
        launched_from: None,
        facts: Vec::new(),
        gaps: Vec::new(),
        ..*kernel
    };
    Some((excerpt, place))
}

impl EarlyReads {
    /// With the kernels that write and read. Returns their excerpts, if these lines are new.
    pub fn add(&mut self, found: EarlyRead, [writer, reader]: [&Kernel; 2]) -> Option<&[Kernel]> {
        let (write, written_at) = excerpt(writer, &found.write)?;
        let (read, read_at) = excerpt(reader, &found.read)?;
        match self.found.entry([written_at, read_at]) {
            Entry::Vacant(new) => Some(&new.insert((found, [write, read])).1),
            Entry::Occupied(_) => None,
        }
    }

    /// Adds an excerpt of each kernel that is not among the `kernels`.
    pub fn settle(self, kernels: &mut Vec<Kernel>) -> Vec<EarlyRead> {
        let (whole, mut all) = (kernels.len(), Vec::new());
        for (found, excerpts) in self.found.into_values() {
            for (access, excerpt) in [&found.write, &found.read].into_iter().zip(excerpts) {
                if kernels.iter().any(|it| access.find_in(it).is_some()) {
                    continue;
                }
                let is_same =
                    |it: &&mut Kernel| (&it.name, &it.build) == (&access.kernel, &access.build);
                match kernels[whole..].iter_mut().find(is_same) {
                    Some(known) => known.graph.sites.push(excerpt.graph.sites[1].clone()),
                    None => kernels.push(excerpt),
                }
            }
            all.push(found);
        }
        all
    }
}
