//! How some accesses use a word, and whether that makes it a flag.

use super::{Access, SiteGraph, SiteId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct WordUse {
    pub to_write: bool,
    pub strongly: bool,
    /// A strong access reads a value that something uses.
    pub to_read: bool,
    /// A strong access depends on the order of the writes, or leaves a value that does.
    in_order: bool,
    /// One bit for each kind of update that commutes with itself.
    updates: u8,
}

impl WordUse {
    pub fn of(code: &SiteGraph, sites: &[SiteId]) -> WordUse {
        let accesses = sites.iter().filter_map(|&site| code.access(site));
        accesses
            .map(WordUse::by)
            .fold(WordUse::default(), WordUse::and)
    }

    pub fn by(access: &Access) -> WordUse {
        let (strongly, commuting) = (
            access.is_strong(),
            access.operation.filter(|it| it.commutes()),
        );
        let updates = commuting.map_or(0, |it| 1 << it as u8);
        WordUse {
            to_write: access.kind.writes(),
            strongly,
            to_read: strongly && access.value_used,
            in_order: strongly && (access.value_used || updates == 0),
            updates,
        }
    }

    /// A copy, a fill or a stream memory operation.
    pub fn by_transfer(to_write: bool) -> WordUse {
        WordUse {
            to_write,
            strongly: true,
            to_read: !to_write,
            in_order: true,
            updates: 0,
        }
    }

    pub fn and(self, other: WordUse) -> WordUse {
        WordUse {
            to_write: self.to_write || other.to_write,
            strongly: self.strongly || other.strongly,
            to_read: self.to_read || other.to_read,
            in_order: self.in_order || other.in_order,
            updates: self.updates | other.updates,
        }
    }

    /// A reduction, whose updates commute and return nothing that is used, tells no thread anything.
    pub fn is_flag(self) -> bool {
        self.in_order || self.updates.count_ones() > 1
    }
}
