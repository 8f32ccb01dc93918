// launch: --arch sm_80 --grid 1 --block 32 --arg 0.25 --arg 2
// bugs: 1=trap
#include <cassert>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
template <class T> __device__ void near(T a, T b, double error) { assert(fabs(double(a - b)) <= error * (1 + fabs(double(b)))); }
template <class T> __device__ void identities(T x, double error) {
  near<T>(sin(x * 1e6f) * sin(x * 1e6f) + cos(x * 1e6f) * cos(x * 1e6f), 1, error);
  near<T>(exp(log(x)), x + (BUG == 1), error);
  near<T>(pow(cbrt(x), T(3)), x, error);
  near<T>(tan(atan(x)), x, error * 10);
  near<T>(erf(x) + erfc(x), 1, error);
  near<T>(rsqrt(x) * sqrt(x), 1, error);
  near<T>(tanh(x), sinh(x) / cosh(x), error);
  near<T>(fmod(x * 8, T(3)) + 3 * floor(x * 8 / 3), x * 8, error);
}
__global__ void identities(float step, __half two) {
  const unsigned t = threadIdx.x;
  const float x = step * (t + 1);
  identities<float>(x, 1e-5);
  identities<double>(x, 1e-13);
  near(__low2float(__hfma2(__float2half2_rn(x), __half2half2(two), h2exp2(__half2half2(two)))), 2 * x + 4, 1e-2);
  near(float(__nv_bfloat16(x) * __nv_bfloat16(x) / __nv_bfloat16(2.0f)), x * x / 2, 1e-2);
  near(float(__nv_fp8_e4m3(x)), x, 0.07);
  const unsigned __int128 wide = (unsigned __int128)(~0ull - t) * (t + 3);
  assert(wide / (t + 3) == ~0ull - t);
  assert(__vaddus4(0xff01ff01 + t, 0x01010101) == 0xff02ff02 + t && __vabsdiffu4(t, 0x0540) == 0x0540 - t);
  assert(__vsadu4(t, 0x0540) == 0x45 - t && __vmaxs2(t, 0xffff0010) == max(t, 16u) && __vcmpeq4(t, 3) == (t == 3 ? ~0u : ~255u));
  assert(__ffs(1 << t) == t + 1 && __byte_perm(t, 0, 0x0444) == t << 24 && __hadd(int(t), 2) == t / 2 + 1);
}
