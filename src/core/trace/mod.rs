//! Traces: the events that the GPU streams to the host, folded into facts or written as timelines.

mod fold;
mod threads;
mod timeline;

pub use fold::{Fold, Touch};
pub use threads::{FencedWords, Roles, Threads};
pub use timeline::{Timeline, TracedKernel};

use crate::shadow::layout::{self, SaEvent};

impl Touch {
    pub fn of(event: &SaEvent) -> Option<Touch> {
        let touches = matches!(
            u32::from(event.kind),
            layout::SA_EVENT_ACCESS | layout::SA_EVENT_ROW
        );
        touches.then_some(Touch {
            address: event.address,
            bytes: event.bytes,
            class: event.slot,
            owner: event.owner,
        })
    }
}
