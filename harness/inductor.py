"""Inductor up to its post-grad graphs, with no code generation, which costs a C++ build for each graph on a CPU."""

import torch
from functorch.compile import make_boxed_func
from torch._inductor import compile_fx
from torch._inductor.fx_passes.post_grad import view_to_reshape
from torch._inductor.virtualized import V

import warptune

EVERY_REGION = {"warptune.regions": "all", "warptune.emulate": True}


def partitioned(finish, **settings):
    """A backend for which `finish(module, inputs, is_inference, is_backward)` gives each graph's function."""

    def inner(module, inputs, is_inference=False, is_backward=False, **others):
        return make_boxed_func(finish(module, inputs, is_inference, is_backward))

    def backend(module, inputs):
        with torch._functorch.config.patch(enable_autograd_cache=False):
            return compile_fx.compile_fx(module, inputs, inner_compile=inner, config_patches=settings or None)

    return backend


def run_post_grad(module, inputs, is_inference, custom_pass):
    """What Inductor does to a graph before it lowers it. Returns the graph's fake mode."""
    view_to_reshape(module)
    with torch.no_grad():
        mode = compile_fx.fake_tensor_prop(module, inputs)
    compile_fx._recursive_record_original_output_strides(module)
    with V.set_fake_mode(mode), torch._inductor.config.patch(post_grad_custom_post_pass=custom_pass):
        compile_fx._recursive_post_grad_passes(module, is_inference)
    return mode


def compile_lightly(function, options=EVERY_REGION, graphs=None, settings=None, **keywords):
    """With our pass. What it leaves runs eagerly, and `graphs` gets each graph."""
    ours = warptune.inductor_pass(**options)

    def finish(module, inputs, is_inference, is_backward):
        run_post_grad(module, inputs, is_inference, ours)
        if graphs is not None:
            graphs.append(module)
        return module.forward

    return torch.compile(function, backend=partitioned(finish, **settings or {}), **keywords)
