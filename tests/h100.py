"""Compiles the plans for a GPU as an H100 would get them, with no device, and counts the launches in a sweep.

It runs as a process of its own, with JAX's CUDA plugin on its path. It prints JSON.
"""

import json
import re
import sys
from functools import partial

import jax
import numpy as np
from jax.experimental import topologies

import isaxc
from isaxc.kernels.common.compiling import xla_options
from isaxc.kernels.sampling.conditionals import Temperature
from isaxc.runtime.program import own_module, shared_module

H100 = """
gpu_device_info {
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: 84942979072 memory_bandwidth: 3352320000000 l2_cache_size: 52428800
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
}
platform_name: "CUDA" dnn_version_info { major: 9 minor: 10 } device_description_str: "NVIDIA H100 80GB HBM3"
"""
LAUNCH = re.compile(r"[\]})] (fusion|copy|custom-call|sort|dot)\(")


def launches(computations, name):
    """A loop of unknown length counts once, and a conditional counts as its dearest branch."""
    total = 0
    for line in computations[name].splitlines():
        if loop := re.search(r" while\(.*body=%([\w.-]+)", line):
            turns = re.search(r'known_trip_count":\{"n":"(\d+)', line)
            total += (int(turns[1]) if turns else 1) * launches(computations, loop[1])
        elif branches := re.search(r" conditional\(.*?\), (.*?), metadata", line):
            total += 1 + max(launches(computations, each) for each in re.findall(r"%([\w.-]+)", branches[1]))
        elif called := re.search(r" call\(.*to_apply=%([\w.-]+)", line):
            total += launches(computations, called[1])
        else:
            total += bool(LAUNCH.search(line))
    return total


def sweeps_and_arguments(compilation):
    program, inputs, key = shared_module(compilation.emitted.logic), compilation.emitted.inputs, np.zeros(2, "uint32")
    state = jax.eval_shape(partial(program.init, chains=compilation.options.chains or 32), key, inputs)
    temperature = [Temperature(*np.ones(2, "float32"))] * (compilation.task == "optimize")

    def sweeps(state, key, tables, count):
        return jax.lax.fori_loop(0, count, lambda k, old: program.cycle(key, k, old, tables, *temperature), state)

    return sweeps, (state, key, jax.eval_shape(program.prepare, inputs), np.array(0))


def lowered(compilation, sharding):
    """A sampler's or an annealer's sweeps, or else a contraction's marginals in float32, as a caller may ask."""
    is_exact = compilation.method.name == "exact"
    with jax.enable_x64(not is_exact):
        if is_exact:
            module = own_module(compilation.emitted)
            function, arguments = module.marginals, jax.eval_shape(lambda: (module.default_params(),))
        else:
            function, arguments = sweeps_and_arguments(compilation)
        shapes = jax.tree.map(lambda each: jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=sharding), arguments)
        return jax.jit(function, donate_argnums=() if is_exact else 0, compiler_options=xla_options()).lower(*shapes)


def figures(text, task, options, sharding):
    compilation = isaxc.loads(text).compilations(task, options)[0]("gpu")
    source = lowered(compilation, sharding)
    compiled = source.compile().as_text()
    computations = dict(re.findall(r"^%([\w.-]+) [^\n]*\{\n(.*?)^\}", compiled, re.M | re.S))
    loop = re.search(r"^ENTRY .*? while\(.*?body=%([\w.-]+)", compiled, re.M | re.S)
    products = re.findall(r"dot_general.*-> tensor<[\dx]*f32>", source.as_text())
    return {
        "launches": loop and launches(computations, loop[1]),
        "rough products": sum("HIGHEST" not in product for product in products),
    }


def main(models):
    (device,) = topologies.get_topology_desc(platform="cuda", target_config=H100, topology="1x1x1").devices
    jax.default_backend = lambda: "gpu"  # which the kernels ask as they are traced
    sharding = jax.sharding.make_single_device_sharding(device)
    print(json.dumps({name: figures(*model, sharding) for name, model in models.items()}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
