//! The special registers that tell a thread its place in the grid.

use super::arithmetic::Value;

/// Each has an `.x`, a `.y` and a `.z`.
const VECTORS: [&str; 8] = [
    "%tid",
    "%ntid",
    "%ctaid",
    "%nctaid",
    "%cluster_ctaid",
    "%cluster_nctaid",
    "%clusterid",
    "%nclusterid",
];
const SCALARS: [&str; 3] = ["%laneid", "%cluster_ctarank", "%cluster_nctarank"];
const FIRST_OF_CLUSTERS: usize = 3 * 4;
/// The place of `%laneid` among the registers.
pub const LANE: usize = 3 * VECTORS.len();
pub const REGISTERS: usize = LANE + SCALARS.len();

pub fn register(name: &str) -> Option<usize> {
    let Some((vector, axis)) = name.split_once('.') else {
        return Some(LANE + SCALARS.iter().position(|it| *it == name)?);
    };
    let axis = ["x", "y", "z"].iter().position(|it| *it == axis)?;
    Some(3 * VECTORS.iter().position(|it| *it == vector)? + axis)
}

#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    /// `None` if it is not known.
    pub cluster: Option<[u32; 3]>,
}

pub fn volume(shape: [u32; 3]) -> u64 {
    (shape.map(u64::from).into_iter()).fold(1, u64::saturating_mul)
}

fn coordinates(number: u64, [x, y, _]: [u64; 3]) -> [u64; 3] {
    [number % x, number / x % y, number / x / y]
}

impl Grid {
    /// For the thread with this number, which the grid must have.
    pub fn set_registers(&self, thread: u64, registers: &mut [Value]) {
        let [blocks, threads] = [self.blocks, self.threads].map(|it| it.map(u64::from));
        let (size, cluster) = (volume(self.threads), self.cluster.unwrap_or([1; 3]));
        let block = coordinates(thread / size, blocks);
        let shape = cluster.map(|it| u64::from(it.max(1)));
        let own = [0, 1, 2].map(|it| block[it] % shape[it]);
        let in_clusters = |all: [u64; 3]| [0, 1, 2].map(|it| all[it] / shape[it]);
        let rank = own[0] + shape[0] * (own[1] + shape[1] * own[2]);
        let values = [
            coordinates(thread % size, threads),
            threads,
            block,
            blocks,
            own,
            shape,
            in_clusters(block),
            in_clusters(blocks),
            [thread % size % 32, rank, volume(cluster)],
        ];
        for (place, &value) in values.as_flattened().iter().enumerate() {
            let is_known = self.cluster.is_some() || place < FIRST_OF_CLUSTERS || place == LANE;
            registers[place] = match is_known {
                true => Value::Known(value),
                false => Value::Unknown,
            };
        }
    }
}
