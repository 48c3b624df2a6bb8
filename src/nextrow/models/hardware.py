"""What the processor can do."""

from llvmlite import binding


def cpu_has_bfloat16() -> bool:
    """Without such instructions, bfloat16 is slower than float32."""
    features = binding.get_host_cpu_features()
    return bool(features.get("avx512bf16") or features.get("amx-bf16"))


def mkl_is_half_speed() -> bool:
    """On AMD's processors, MKL leaves AVX-512 unused."""
    is_amd = binding.get_host_cpu_name().startswith("znver")
    return is_amd and bool(binding.get_host_cpu_features().get("avx512f"))
