// Made by bindgen in tests/bindings.rs.

pub const SA_CLASSES_PER_BANK: u32 = 32;
pub const SA_MAX_BANKS: u32 = 256;
pub const SA_BLOCK_BITS: u32 = 27;
pub const SA_CLUSTER_BITS: u32 = 20;
pub const SA_RANK_BITS: u32 = 4;
pub const SA_ZEROS_BITS: u32 = 5;
pub const SA_RANK_ZEROS_BITS: u32 = 3;
pub const SA_EVERY_OWNER: u32 = 4294967295;
pub const SA_LEVEL_BLOCK: u32 = 0;
pub const SA_LEVEL_CLUSTER: u32 = 1;
pub const SA_LEVEL_GPU: u32 = 2;
pub const SA_CHUNK_CELLS: u32 = 512;
pub const SA_CHUNK_BYTES: u32 = 4096;
pub const SA_LINE_SHIFT: u32 = 7;
pub const SA_WORD_SHIFT: u32 = 2;
pub const SA_CHUNK_SHIFT: u32 = 9;
pub const SA_MAX_PROBES: u32 = 96;
pub const SA_LINE_CHUNK_BITS: u32 = 28;
pub const SA_MAX_DIRECT_RANGES: u32 = 16;
pub const SA_DIRECT_BANKS: u32 = 4;
pub const SA_COUNTER_CELLS: u32 = 32768;
pub const SA_COUNTER_STRIPES: u32 = 32;
pub const SA_MAX_GROUPS: u32 = 8192;
pub const SA_CLASS_WORDS: u32 = 65536;
pub const SA_MAX_REGIONS: u32 = 32;
pub const SA_PAGE_SHIFT: u32 = 21;
pub const SA_TENSOR_CLAIMS: u32 = 64;
pub const SA_LAYER_BYTES: u32 = 16;
pub const SA_TENSOR_WHOLE: u32 = 1;
pub const SA_TENSOR_WRITES: u32 = 2;
pub const SA_WORDS_FULL: u32 = 1;
pub const SA_LINES_FULL: u32 = 2;
pub const SA_GROUPS_FULL: u32 = 4;
pub const SA_WHOLE_TENSOR: u32 = 8;
pub const SA_UNKNOWN_TENSOR: u32 = 16;
pub const SA_UNKNOWN_CODE: u32 = 32;
pub const SA_LANES_SPLIT: u32 = 64;
pub const SA_PATCHES_RAN: u32 = 128;
pub const SA_TRACE_DROP: u32 = 1;
pub const SA_TRACE_SAMPLE: u32 = 2;
pub const SA_TRACE_AND_SHADOW: u32 = 4;
pub const SA_SAMPLE_PERIOD: u32 = 15;
pub const SA_EVENT_BEGIN: u32 = 0;
pub const SA_EVENT_END: u32 = 1;
pub const SA_EVENT_ACCESS: u32 = 2;
pub const SA_EVENT_SYNC: u32 = 3;
pub const SA_EVENT_TENSOR: u32 = 4;
pub const SA_EVENT_ROW: u32 = 5;
pub const SA_EVENT_LANE_FENCE: u32 = 6;
pub const SA_NONE: u32 = 4294967295;
pub const SA_RING_HEADER_BYTES: u32 = 64;
pub const SA_ABSENT: u32 = 65535;
pub const SA_INSTRUCTION_BYTES: u32 = 16;
pub const SA_TROUBLE_OFFSET: u32 = 688;
pub const SA_CHUNKS_OFFSET: u32 = 917504;
pub const SA_RESULT_LENGTH: u32 = 0;
pub const SA_RESULT_TICKET: u32 = 1;
pub const SA_RESULT_TROUBLE: u32 = 2;
pub const SA_RESULT_GROUPS: u32 = 3;
pub const SA_RESULT_KERNEL_NS: u32 = 4;
pub const SA_RESULT_SWEEP_NS: u32 = 5;
pub const SA_RESULT_DROPPED: u32 = 6;
pub const SA_RESULT_HEADER: u32 = 7;
pub const SA_GROUP_HEADER: u32 = 4;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct SaEvent {
    pub sequence: u32,
    pub kind: u16,
    pub thread: u16,
    pub site: u32,
    pub slot: u32,
    pub time_ns: u64,
    pub address: u64,
    pub bytes: u32,
    pub block: u32,
    pub owner: u32,
    pub coordinates: [i32; 5usize],
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct SaRing {
    pub host_address: u64,
    pub capacity: u64,
    pub head: u64,
    pub seen_tail: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct SaInstruction {
    pub class_id: u16,
    pub counter: u16,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct SaCopy {
    pub map: [u32; 16usize],
    pub coordinates: [i32; 5usize],
    pub class_id: u32,
    pub owner: u32,
    pub flags: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct SaDirectRange {
    pub base: u64,
    pub bytes: u64,
    pub line_bias: u32,
    pub word_bias: u32,
    pub bank: u32,
    pub line_chunks: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct SaAxis {
    pub reciprocal: u32,
    pub per_block: u32,
    pub per_cluster: u32,
    pub unused: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct SaSetup {
    pub code_address: u64,
    pub code_bytes: u32,
    pub line_classes: u32,
    pub instructions: u64,
    pub first_direct_chunk: u32,
    pub counter_shift: u16,
    pub has_clusters: u16,
    pub direct_ranges: [SaDirectRange; 16usize],
    pub axes: [SaAxis; 3usize],
    pub ticket: u64,
    pub geometry: u64,
    pub banks: u32,
    pub direct_banks: u32,
    pub direct_chunks: u64,
    pub counters: u32,
    pub trace_mode: u32,
    pub log_capacity: u64,
    pub results: u64,
    pub events: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct SaRegion {
    pub base: u64,
    pub bytes: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct SaRegions {
    pub regions: [SaRegion; 32usize],
}
