//! Checks that this driver lays a tensor map out as `device/tensor.h` reads it.

use super::{Error, Result, since};
use cudarc::driver::sys::{self, CUtensorMapDataType::*, CUtensorMapInterleave::*};

/// Bytes in an element, a nibble for each of the map's own type codes.
const NIBBLE_PER_TYPE: u64 = 0x0004_4284_4288_4421;
const SIZES: [u64; 5] = [1024, 3, 300, 5, 7];
const STRIDES: [u64; 4] = [1 << 13, 3 << 13, 1 << 37, 5 << 37];
const BOX: [u32; 5] = [32, 2, 200, 1, 2];
const STEPS: [u32; 5] = [1, 2, 8, 1, 2];

#[repr(C, align(128))]
#[derive(Default)]
struct Words([u32; 32]);

fn encode(
    base: u64,
    element: sys::CUtensorMapDataType,
    interleave: sys::CUtensorMapInterleave,
) -> Result<[u32; 32]> {
    since(12000, "cuTensorMapEncodeTiled")?;
    let map = query!(cuTensorMapEncodeTiled(
        element, 5, base as _, SIZES.as_ptr(), STRIDES.as_ptr(), BOX.as_ptr(), STEPS.as_ptr(), interleave,
        sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
        sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
        sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE
    ) -> Words)?;
    Ok(map.0)
}

/// Whether a tensor map's rows, and those of its box, start and end on 128-byte lines.
pub fn boxes_are_whole_lines(map: &[u8]) -> bool {
    let words = map.as_chunks().0.iter().take(15);
    let words = Vec::from_iter(words.map(|bytes| u64::from(u32::from_le_bytes(*bytes))));
    let [
        base,
        _,
        kind,
        strides @ ..,
        _,
        size,
        _,
        _,
        _,
        _,
        box_size,
        _,
    ] = &words[..]
    else {
        return false;
    };
    let element_bytes = NIBBLE_PER_TYPE >> (4 * (kind >> 7 & 15)) & 15;
    let rows = [size + 1, (box_size >> 24) + 1].map(|elements| elements * element_bytes);
    let strides = strides.iter().take((kind >> 4 & 7) as usize);
    let mut all = strides.map(|stride| stride * 16).chain(rows).chain([*base]);
    all.all(|bytes| bytes % 128 == 0)
}

fn reads_as(words: [u32; 32], base: u64, element_bytes: u64) -> bool {
    let word = |index: usize| u64::from(words[index]);
    let stride = |index: usize| (word(3 + index) | (word(7) >> (4 * index) & 15) << 32) * 16;
    let boxes = word(13) >> 24 | word(14) << 8;
    word(0) | word(1) << 32 == base
        && (word(2) >> 4 & 7, word(2) >> 11 & 3) == (4, 0)
        && NIBBLE_PER_TYPE >> (4 * (word(2) >> 7 & 15)) & 15 == element_bytes
        && (0..4).all(|index| stride(index) == STRIDES[index])
        && (0..5).all(|index| {
            word(8 + index) + 1 == SIZES[index]
                && (word(13) >> (3 * index) & 7) + 1 == u64::from(STEPS[index])
                && (boxes >> (8 * index) & 255) + 1 == u64::from(BOX[index])
        })
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum TensorMapError {
    #[error(transparent)]
    Driver(#[from] Error),
    #[error("{0:?} is encoded as {1:x?}")]
    Element(sys::CUtensorMapDataType, Vec<u32>),
    #[error("an interleaved map is encoded as {0:x?}")]
    Interleaved(Vec<u32>),
}

/// `base` is any aligned device address; nothing is read there.
pub fn check_tensor_maps(base: u64) -> std::result::Result<(), TensorMapError> {
    for (element, bytes) in [
        (CU_TENSOR_MAP_DATA_TYPE_UINT8, 1),
        (CU_TENSOR_MAP_DATA_TYPE_UINT16, 2),
        (CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2),
        (CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2),
        (CU_TENSOR_MAP_DATA_TYPE_UINT32, 4),
        (CU_TENSOR_MAP_DATA_TYPE_INT32, 4),
        (CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 4),
        (CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ, 4),
        (CU_TENSOR_MAP_DATA_TYPE_TFLOAT32, 4),
        (CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ, 4),
        (CU_TENSOR_MAP_DATA_TYPE_UINT64, 8),
        (CU_TENSOR_MAP_DATA_TYPE_INT64, 8),
        (CU_TENSOR_MAP_DATA_TYPE_FLOAT64, 8),
    ] {
        let words = encode(base, element, CU_TENSOR_MAP_INTERLEAVE_NONE)?;
        if !reads_as(words, base, bytes) {
            return Err(TensorMapError::Element(element, words[..15].into()));
        }
    }
    let element = CU_TENSOR_MAP_DATA_TYPE_UINT8;
    match encode(base, element, CU_TENSOR_MAP_INTERLEAVE_16B)? {
        words if words[2] >> 11 & 3 != 0 => Ok(()),
        words => Err(TensorMapError::Interleaved(words[..15].into())),
    }
}
