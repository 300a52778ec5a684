// The hooks that send every event to the host.
#include "events.cuh"
#include "shadow.cuh"

struct Recorder {
  Shadow shadow;
  uint32_t site;

  SA_INLINE Recorder(Shadow shadow, uint32_t site) : shadow(shadow), site(site) {}

  SA_INLINE SaArena *arena() const { return (SaArena *)shadow.arena; }
  SA_INLINE bool mode(uint32_t flag) const { return arena()->setup.trace_mode & flag; }

  SA_INLINE void emit(uint16_t kind, uint64_t address, uint32_t bytes, uint32_t owner,
                      Coordinates at = {0, 0, 0, 0, 0}) const {
    uint16_t thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    send(arena(),
         {0,
          kind,
          thread,
          site,
          shadow.slot,
          now_ns(),
          address,
          bytes,
          block_number(),
          owner,
          {at.x, at.y, at.z, at.w, at.v}},
         mode(SA_TRACE_DROP));
  }

  // Sampling takes or leaves a warp's execution whole.
  SA_INLINE bool left_out() const {
    if (!mode(SA_TRACE_SAMPLE)) return false;
    uint32_t active = __activemask();
    uint32_t draw = scramble(uint64_t(clock()) << 32 | (shadow.owner * 1024 + threadIdx.x)) >> 32;
    return __shfl_sync(active, draw, __ffs(active) - 1) % SA_SAMPLE_PERIOD != 0;
  }

  SA_INLINE void access(uint64_t address, uint32_t width, bool look_first) const {
    if (mode(SA_TRACE_AND_SHADOW)) shadow.access(address, width, look_first);
    if (!left_out()) emit(SA_EVENT_ACCESS, address, width, shadow.owner);
  }

  SA_INLINE void range(uint64_t address, uint32_t bytes) const {
    if (mode(SA_TRACE_AND_SHADOW)) shadow.range(address, bytes);
    if (!left_out() && bytes != 0) emit(SA_EVENT_ACCESS, address, bytes, shadow.owner);
  }

  SA_INLINE void tensor(TensorMap map, Coordinates corner, uint32_t flags) const {
    emit(SA_EVENT_TENSOR, map.base(), map.rank(), shadow.owner, corner);
    shadow.resolve(map, corner, flags, {0, 1}, [&](uint64_t address, uint32_t bytes, uint32_t by) {
      if (mode(SA_TRACE_AND_SHADOW)) shadow.as(by).range(address, bytes);
      emit(SA_EVENT_ROW, address, bytes, by);
    });
  }

  // The counters say what ran even where the trace is sampled or drops.
  SA_INLINE void count() const {
    shadow.count();
    uint32_t active = __activemask(), leader = __ffs(active) - 1;
    bool follows = shadow.slot == __shfl_sync(active, shadow.slot, leader) && lane_id() != leader;
    if (!left_out() && !follows) emit(SA_EVENT_SYNC, 0, 0, shadow.owner);
    rejoin(active);
  }

  // A lane can run ahead of its leader, so only an event of its own has a sure place among its accesses.
  // Sampling leaves none out, or those accesses would be taken for another fence's.
  SA_INLINE void fence() const { emit(SA_EVENT_LANE_FENCE, 0, 0, shadow.owner); }

  SA_INLINE void quiet() const { shadow.quiet(); }
};

#include "hooks.cuh"
