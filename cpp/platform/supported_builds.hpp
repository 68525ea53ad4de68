// Detects the instruction sets of this processor, for the build and for the import.
#pragma once

#include <vector>

namespace bmakit {

// The builds that this processor can run, from the slowest to the fastest.
inline std::vector<const char*> get_supported_builds() {
  std::vector<const char*> builds{"portable"};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    builds.push_back("avx2");
    if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw")) {
      builds.push_back("avx512");
    }
  }
#endif
  return builds;
}

}  // namespace bmakit
