// The one owner of every layout that the GPU and the host share. The Rust side is generated from it.
#pragma once
#include <stdint.h>

// A cell is 64 bits: 32 classes above a 32-bit owner. Further classes go to further banks of cells.
#define SA_CLASSES_PER_BANK 32
#define SA_MAX_BANKS 256

// An owner is a Berger code: a number, then the count of its zero bits.
// Without clusters: block:27 zeros:5. With them: cluster:20 zeros:5 rank:4 zeros:3.
#define SA_BLOCK_BITS 27
#define SA_CLUSTER_BITS 20
#define SA_RANK_BITS 4
#define SA_ZEROS_BITS 5
#define SA_RANK_ZEROS_BITS 3
// Matches no count, so it reads as "several clusters".
#define SA_EVERY_OWNER 0xffffffff

#define SA_LEVEL_BLOCK 0
#define SA_LEVEL_CLUSTER 1
#define SA_LEVEL_GPU 2

// Cells come in chunks. A line chunk has a cell for each 128 bytes, a word chunk for each 4.
#define SA_CHUNK_CELLS 512
#define SA_CHUNK_BYTES 4096
#define SA_LINE_SHIFT 7
#define SA_WORD_SHIFT 2
#define SA_CHUNK_SHIFT 9
#define SA_MAX_PROBES 96

// A geometry is 64 bits: word chunks:32, log2 of the counters' stride:4, line chunks:28.
#define SA_LINE_CHUNK_BITS 28

// Only the first banks have direct ranges.
#define SA_MAX_DIRECT_RANGES 16
#define SA_DIRECT_BANKS 4

#define SA_COUNTER_CELLS 32768
#define SA_COUNTER_STRIPES 32
#define SA_MAX_GROUPS 8192
#define SA_CLASS_WORDS 65536
#define SA_MAX_REGIONS 32
// Memory outside all regions is grouped by page: one page holds one kind of memory.
#define SA_PAGE_SHIFT 21
#define SA_TENSOR_CLAIMS 64
// Of shared memory, for each warp of the sweep and each bank of the tables or the direct ranges.
#define SA_LAYER_BYTES 16

// Flags of a TMA copy. It is no plain box, or it writes to the tensor.
#define SA_TENSOR_WHOLE 1
#define SA_TENSOR_WRITES 2

// What went wrong in a launch.
#define SA_WORDS_FULL 1
#define SA_LINES_FULL 2
#define SA_GROUPS_FULL 4
#define SA_WHOLE_TENSOR 8
#define SA_UNKNOWN_TENSOR 16
#define SA_UNKNOWN_CODE 32
#define SA_LANES_SPLIT 64
// No trouble: the Sanitizer's patches had this arena, though they may have found nothing to mark.
#define SA_PATCHES_RAN 128

// Trace modes.
#define SA_TRACE_DROP 1
#define SA_TRACE_SAMPLE 2
#define SA_TRACE_AND_SHADOW 4
#define SA_SAMPLE_PERIOD 15

// Kinds of trace event.
#define SA_EVENT_BEGIN 0
#define SA_EVENT_END 1
#define SA_EVENT_ACCESS 2
#define SA_EVENT_SYNC 3
#define SA_EVENT_TENSOR 4
#define SA_EVENT_ROW 5
// SA_EVENT_SYNC stands for a warp. A fence of gpu scope or wider also sends this, from each lane.
#define SA_EVENT_LANE_FENCE 6

#define SA_NONE 0xffffffff

typedef struct SaEvent {
  // The event's position in the stream plus one, modulo 2^32. Written last.
  uint32_t sequence;
  uint16_t kind;
  uint16_t thread;
  uint32_t site;
  // A class, or for SA_EVENT_SYNC and SA_EVENT_LANE_FENCE a counter.
  uint32_t slot;
  uint64_t time_ns;
  // For SA_EVENT_BEGIN and SA_EVENT_END, the launch's ticket.
  uint64_t address;
  uint32_t bytes;
  uint32_t block;
  uint32_t owner;
  int32_t coordinates[5];
} SaEvent;

// A ring in host memory. Its first 64 bytes hold the host's position, and the entries follow.
typedef struct SaRing {
  uint64_t host_address;
  uint64_t capacity;
  uint64_t head;
  // The host's position when the GPU last looked: reading the real one crosses the bus.
  uint64_t seen_tail;
} SaRing;
#define SA_RING_HEADER_BYTES 64

// What one SASS instruction is, for the Compute Sanitizer's callbacks. Either may be SA_ABSENT.
typedef struct SaInstruction {
  uint16_t class_id;
  uint16_t counter;
} SaInstruction;
#define SA_ABSENT 0xffff
#define SA_INSTRUCTION_BYTES 16

// A TMA copy that waits to be resolved after its launch. The log of them follows the chunks.
typedef struct SaCopy {
  uint32_t map[16];
  int32_t coordinates[5];
  uint32_t class_id;
  uint32_t owner;
  uint32_t flags;
} SaCopy;

// Memory whose cells lie in a row, so that an address gives its cell with no search. It is made of what
// whole line chunks cover, and overlaps no other direct range of its bank. Unused entries have no bytes.
//
// The direct ranges' chunks follow the log, and their cells are numbered from the first. A word chunk's tag
// is set to anything but zero when it is touched. The tables may have further cells for the same memory.
typedef struct SaDirectRange {
  uint64_t base;
  uint64_t bytes;
  // Modulo 2^32, a word at `address` has the cell address / 4 + word_bias, unless that is SA_NONE. Its
  // line has the cell (address / 4 + line_bias) / 32.
  uint32_t line_bias;
  uint32_t word_bias;
  uint32_t bank;
  uint32_t line_chunks;
} SaDirectRange;

// What one dimension adds to 16 * cluster + rank, modulo 2^32: a factor for the block's index, and one for
// its cluster's. That is the block's times `reciprocal`, over 2^31.
typedef struct SaAxis {
  uint32_t reciprocal;
  uint32_t per_block;
  uint32_t per_cluster;
  uint32_t unused;
} SaAxis;

// What is known of a launch before it runs. What each SASS callback reads is side by side.
typedef struct SaSetup {
  // For SASS: where the code is, and an SaInstruction for each instruction.
  uint64_t code_address;
  uint32_t code_bytes;
  // Classes of the first bank that mark the whole line of each word that they touch.
  uint32_t line_classes;
  uint64_t instructions;
  uint32_t first_direct_chunk;
  // As in the geometry.
  uint16_t counter_shift;
  uint16_t has_clusters;
  SaDirectRange direct_ranges[SA_MAX_DIRECT_RANGES];
  SaAxis axes[3];
  uint64_t ticket;
  uint64_t geometry;
  uint32_t banks;
  uint32_t direct_banks;
  uint64_t direct_chunks;
  uint32_t counters;
  uint32_t trace_mode;
  uint64_t log_capacity;
  // Addresses of an SaRing: the launches' results, and this arena's events (0 unless tracing).
  uint64_t results;
  uint64_t events;
} SaSetup;

typedef struct SaRegion {
  uint64_t base;
  uint64_t bytes;
} SaRegion;

// Allocations whose words the sweep keeps apart. Unused entries have no bytes.
typedef struct SaRegions {
  SaRegion regions[SA_MAX_REGIONS];
} SaRegions;

typedef struct SaGroup {
  uint64_t key;
  uint64_t words;
  // Inverted, so that zeroed memory is the start of a minimum.
  uint64_t inverted_address;
  // Just past its last word.
  uint64_t end;
  uint32_t level;
  uint32_t unused;
} SaGroup;

// The head of an arena, on a multiple of a chunk's bytes. The chunks follow it, and their tags lie below it,
// the first one last.
// All of an arena is zero between launches, so that it can be divided in another way for the next.
typedef struct SaArena {
  SaSetup setup;
  uint64_t begin_ns;
  uint64_t sweep_ns;
  uint64_t dropped_events;
  // Counts past the log's capacity.
  uint64_t logged_copies;
  uint32_t trouble;
  uint32_t group_count;
  // Of `sa_publish`: where its result starts in the ring, its length, and how many blocks have finished.
  uint64_t result_at;
  uint32_t result_length;
  uint32_t published_blocks;
  uint64_t tensor_claims[SA_TENSOR_CLAIMS];
  uint32_t quiet[SA_MAX_BANKS];
  uint64_t counters[SA_COUNTER_CELLS];
  SaGroup groups[SA_MAX_GROUPS];
  uint32_t group_slots[SA_MAX_GROUPS];
  uint32_t class_words[SA_CLASS_WORDS];
} SaArena;
#define SA_TROUBLE_OFFSET 688
#define SA_CHUNKS_OFFSET 0xe0000

// A result is 64-bit words: this header, the counters, a word of quiet classes for each bank, and
// for each group its level, word count, address, end, and a word of classes for each bank.
#define SA_RESULT_LENGTH 0
#define SA_RESULT_TICKET 1
#define SA_RESULT_TROUBLE 2
#define SA_RESULT_GROUPS 3
#define SA_RESULT_KERNEL_NS 4
#define SA_RESULT_SWEEP_NS 5
#define SA_RESULT_DROPPED 6
#define SA_RESULT_HEADER 7
#define SA_GROUP_HEADER 4
