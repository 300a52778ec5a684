//! The program's allocations, and who besides their own device can reach them.

use super::layout::{SA_MAX_REGIONS, SA_PAGE_SHIFT};
use crate::model::{Address, Allocation, MemoryKind};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    Own,
    /// From a memory pool, which can be shared as a whole.
    Pool,
    /// A mapping of physical memory. Neighbours are one allocation to the program.
    Mapping,
    /// A module variable, which the program did not allocate.
    Variable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub base: u64,
    pub bytes: u64,
    pub kind: MemoryKind,
    pub device: u32,
    pub backing: Backing,
    pub name: Arc<str>,
}

impl Region {
    pub fn span(&self) -> Range<u64> {
        self.base..self.base.saturating_add(self.bytes)
    }

    pub fn allocation(&self) -> Allocation {
        Allocation {
            base: Address(self.base),
            bytes: self.bytes,
            name: self.name.to_string(),
        }
    }

    fn continues(&self, earlier: &Region) -> bool {
        let alike = |region: &Region| (region.backing, region.kind, region.device);
        self.backing == Backing::Mapping
            && alike(self) == alike(earlier)
            && earlier.span().end == self.base
    }

    fn held_bytes(&self) -> u64 {
        let on_device = self.kind != MemoryKind::Host && self.backing != Backing::Variable;
        if on_device { self.bytes } else { 0 }
    }
}

#[derive(Default)]
pub struct Allocations {
    /// They never overlap.
    by_base: BTreeMap<u64, Region>,
    largest: Option<Vec<Region>>,
    /// Pools and mappings are shared by handles that we do not follow, so one stands for all.
    shared_handles: Option<MemoryKind>,
    open_devices: BTreeSet<u32>,
    /// Where each handle and offset was last mapped.
    mapped_at: BTreeMap<(u64, u64), u64>,
    made: u64,
    bytes: u64,
    open_count: u64,
    held_bytes: u64,
    peak_bytes: u64,
}

impl Allocations {
    /// For people, as "allocation 3 (cuMemAlloc)".
    pub fn next_name(&mut self, made_by: &str) -> Arc<str> {
        self.made += 1;
        format!("allocation {} ({made_by})", self.made).into()
    }

    pub fn all(&self) -> impl Iterator<Item = &Region> {
        self.by_base.values()
    }

    pub fn count(&self) -> u64 {
        self.by_base.len() as u64
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The most device memory that the program held.
    pub fn peak_bytes(&self) -> u64 {
        self.peak_bytes
    }

    fn overlapping(&self, span: Range<u64>) -> impl Iterator<Item = &Region> {
        let before_end = self
            .by_base
            .range(..span.end)
            .rev()
            .map(|(_, region)| region);
        before_end.take_while(move |region| region.span().end > span.start)
    }

    pub fn holding(&self, address: u64) -> Option<&Region> {
        self.overlapping(address..address.saturating_add(1)).next()
    }

    fn put(&mut self, region: Region) {
        self.bytes += region.bytes;
        self.open_count += u64::from(region.kind != MemoryKind::Device);
        self.held_bytes += region.held_bytes();
        self.peak_bytes = self.peak_bytes.max(self.held_bytes);
        self.largest = None;
        self.by_base.insert(region.base, region);
    }

    /// Removes the allocation that starts here.
    pub fn take(&mut self, base: u64) -> Option<Region> {
        let region = self.by_base.remove(&base)?;
        self.bytes -= region.bytes;
        self.open_count -= u64::from(region.kind != MemoryKind::Device);
        self.held_bytes -= region.held_bytes();
        self.largest = None;
        Some(region)
    }

    pub fn insert(&mut self, mut region: Region) {
        if region.bytes == 0 {
            return;
        }
        self.remove(region.span());
        if let Some(earlier) = self.holding(region.base.wrapping_sub(1))
            && region.continues(earlier)
            && let Some(earlier) = self.take(earlier.base)
        {
            let bytes = earlier.bytes + region.bytes;
            region = Region { bytes, ..earlier };
        }
        if let Some(later) = self.holding(region.span().end)
            && later.continues(&region)
            && let Some(later) = self.take(later.base)
        {
            region.bytes += later.bytes;
        }
        self.put(region);
    }

    /// Only a mapping can go in part.
    pub fn remove(&mut self, span: Range<u64>) {
        for region in Vec::from_iter(self.overlapping(span.clone()).cloned()) {
            if region.backing == Backing::Mapping {
                self.mapped_at.retain(|_, base| !span.contains(base));
            }
            self.take(region.base);
            for rest in [region.base..span.start, span.end..region.span().end] {
                if region.backing == Backing::Mapping && !rest.is_empty() {
                    self.put(Region {
                        base: rest.start,
                        bytes: rest.end - rest.start,
                        ..region.clone()
                    });
                }
            }
        }
    }

    /// Others can now reach the allocation that holds `address`. Returns whether there is one.
    pub fn share(&mut self, address: u64, kind: MemoryKind) -> bool {
        let base = self.holding(address).map(|region| region.base);
        let Some(region) = base.and_then(|base| self.take(base)) else {
            return false;
        };
        self.put(Region {
            kind: region.kind.max(kind),
            ..region
        });
        true
    }

    /// Notes a new mapping of a handle and offset, and returns whether they are mapped elsewhere too.
    pub fn is_alias(&mut self, base: u64, memory: (u64, u64)) -> bool {
        self.mapped_at.insert(memory, base).is_some()
    }

    pub fn has_peers(&self) -> bool {
        !self.open_devices.is_empty()
    }

    pub fn share_handles(&mut self, kind: MemoryKind) {
        self.shared_handles = self.shared_handles.max(Some(kind));
    }

    pub fn open_to_peers(&mut self, device: u32) {
        self.open_devices.insert(device);
    }

    /// Whether each is its own device's alone.
    pub fn are_private(&self) -> bool {
        self.open_count == 0 && self.shared_handles.is_none() && self.open_devices.is_empty()
    }

    /// What the region is to a kernel on `device`.
    pub fn kind(&self, region: &Region, device: u32) -> MemoryKind {
        let by_handle = matches!(region.backing, Backing::Pool | Backing::Mapping);
        match (region.kind, self.shared_handles) {
            (MemoryKind::Device, Some(kind)) if by_handle => kind,
            (MemoryKind::Device, _)
                if region.device != device || self.open_devices.contains(&device) =>
            {
                MemoryKind::Peer
            }
            (kind, _) => kind,
        }
    }

    /// The most open kind among the allocations of one page, whose words the sweep does not keep apart.
    pub fn kind_of_page(&self, address: u64, device: u32) -> Option<MemoryKind> {
        let start = address >> SA_PAGE_SHIFT << SA_PAGE_SHIFT;
        let page = self.overlapping(start..start.saturating_add(1 << SA_PAGE_SHIFT));
        page.map(|region| self.kind(region, device)).max()
    }

    /// As many as a sweep can keep apart.
    pub fn largest(&mut self) -> &[Region] {
        self.largest.get_or_insert_with(|| {
            let mut regions = Vec::from_iter(self.by_base.values());
            regions.sort_by_key(|region| Reverse(region.bytes));
            regions.truncate(SA_MAX_REGIONS as usize);
            regions.into_iter().cloned().collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(backing: Backing, spans: &[Range<u64>]) -> Allocations {
        let mut all = Allocations::default();
        for span in spans {
            let (base, bytes, name) = (span.start, span.end - span.start, all.next_name("test"));
            all.insert(Region {
                base,
                bytes,
                kind: MemoryKind::Device,
                device: 0,
                backing,
                name,
            });
        }
        all
    }

    fn span_at(all: &Allocations, address: u64) -> Option<Range<u64>> {
        all.holding(address).map(Region::span)
    }

    #[test]
    fn mappings_join_and_split() {
        let mut all = with(Backing::Mapping, &[100..200, 300..400, 200..300]);
        assert_eq!(span_at(&all, 250), Some(100..400));
        all.remove(200..300);
        assert_eq!(
            [199, 200, 300].map(|at| span_at(&all, at)),
            [Some(100..200), None, Some(300..400)]
        );
        assert_eq!((all.bytes(), all.peak_bytes()), (200, 300));
    }

    #[test]
    fn only_a_live_mapping_has_aliases() {
        let mut all = with(Backing::Mapping, &[100..200, 300..400]);
        assert!(!all.is_alias(100, (7, 0)));
        all.remove(100..200);
        assert_eq!(
            [all.is_alias(300, (7, 0)), all.is_alias(500, (7, 0))],
            [false, true]
        );
    }

    #[test]
    fn reused_addresses_replace_their_old_allocation() {
        let all = with(Backing::Pool, &[100..200, 200..300, 150..180]);
        assert_eq!(
            [100, 150, 200].map(|at| span_at(&all, at)),
            [None, Some(150..180), Some(200..300)]
        );
    }

    #[test]
    fn sharing_changes_the_kind() {
        let mut all = with(Backing::Own, &[512..1024, 1024..2048]);
        let kind =
            |all: &Allocations, address, device| all.kind(all.holding(address).unwrap(), device);
        assert_eq!(
            [kind(&all, 512, 0), kind(&all, 512, 1)],
            [MemoryKind::Device, MemoryKind::Peer]
        );
        assert!(all.are_private());
        all.share(1500, MemoryKind::Exported);
        assert!(!all.are_private());
        all.share_handles(MemoryKind::Multicast);
        assert_eq!(
            [kind(&all, 512, 0), kind(&all, 1024, 0)],
            [MemoryKind::Device, MemoryKind::Exported]
        );
        assert_eq!(all.kind_of_page(512, 0), Some(MemoryKind::Exported));
        all.open_to_peers(0);
        assert_eq!(kind(&all, 512, 0), MemoryKind::Peer);
    }
}
