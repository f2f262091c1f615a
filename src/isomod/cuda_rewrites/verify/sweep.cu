// Runs `before` and `after` on the same inputs, and prints the first one on which their bits differ.
// The includer defines both, with their types `Source` and `Target`.

#include <cstdio>

constexpr int kWords = (sizeof(Source) + 3) / 4;
constexpr unsigned long long kPatterns = 1ull << (sizeof(Source) < 4 ? 8 * sizeof(Source) : 32);
constexpr int kPasses = kWords == 1 ? 1 : 3;
constexpr unsigned long long kNone = ~0ull;

struct Sample {
  unsigned input[kWords];
  unsigned char was[sizeof(Target)];
  unsigned char now[sizeof(Target)];
};

__device__ unsigned long long first = kNone;
__device__ unsigned long long compared = 0;
__device__ Sample shown;

// The last word takes every pattern. By pass, the others are a permutation of it, equal to it, or
// zero, which gives a double's infinities.
__device__ Sample sample(unsigned long long index) {
  const unsigned pattern = index % kPatterns, pass = index / kPatterns;
  Sample result;
  unsigned mixed = pattern;
  for (int word = 0; word < kWords - 1; ++word) {
    mixed = (mixed ^ (mixed >> 15)) * 0x2c1b3c6du + 1;
    result.input[word] = pass == 0 ? mixed : pass == 1 ? pattern : 0;
  }
  result.input[kWords - 1] = pattern;
  Source x;
  memcpy(&x, result.input, sizeof(Source));
  const Target was = before(x), now = after(x);
  memcpy(result.was, &was, sizeof(Target));
  memcpy(result.now, &now, sizeof(Target));
  return result;
}

__global__ void sweep() {
  const unsigned long long stride = 1ull * gridDim.x * blockDim.x;
  unsigned long long count = 0, own = kNone;
  for (auto i = 1ull * blockIdx.x * blockDim.x + threadIdx.x; i < kPatterns * kPasses; i += stride) {
    const Sample found = sample(i);
    for (unsigned byte = 0; byte < sizeof(Target); ++byte) {
      if (found.was[byte] != found.now[byte] && own == kNone) own = i;
    }
    ++count;
  }
  atomicMin(&first, own);
  atomicAdd(&compared, count);
}

__global__ void show() { shown = sample(first); }

void print_bits(const void* value, int bytes) {
  printf(" 0x");
  while (bytes--) printf("%02x", static_cast<const unsigned char*>(value)[bytes]);
}

int main() {
  unsigned long long index = kNone, count = 0;
  Sample found;
  sweep<<<1024, 256>>>();
  show<<<1, 1>>>();
  cudaMemcpyFromSymbol(&index, first, sizeof(index));
  cudaMemcpyFromSymbol(&count, compared, sizeof(count));
  cudaMemcpyFromSymbol(&found, shown, sizeof(found));
  if (const cudaError_t error = cudaGetLastError(); error || count != kPatterns * kPasses) {
    printf("error: %s\n", cudaGetErrorString(error));
    return 1;
  }
  printf("compared %llu", count);
  if (index != kNone) {
    print_bits(found.input, sizeof(Source));
    print_bits(found.was, sizeof(Target));
    print_bits(found.now, sizeof(Target));
  }
  printf("\n");
}
