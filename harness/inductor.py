"""Inductor up to its post-grad graphs, with no code generation, which costs a C++ build for each graph on a CPU."""

import torch
from functorch.compile import make_boxed_func
from torch._inductor import compile_fx
from torch._inductor.fx_passes.post_grad import view_to_reshape
from torch._inductor.virtualized import V

import warptune

EVERY_REGION = {"warptune.regions": "all", "warptune.emulate": True}


def after_post_grad(finish, **settings):
    """A backend for `torch.compile` that runs what `finish(module, inputs, is_inference, is_backward)` returns."""

    def inner(module, inputs, is_inference=False, is_backward=False, **others):
        view_to_reshape(module)
        with torch.no_grad():
            mode = compile_fx.fake_tensor_prop(module, inputs)
        compile_fx._recursive_record_original_output_strides(module)
        with V.set_fake_mode(mode):
            compile_fx._recursive_post_grad_passes(module, is_inference)
            return make_boxed_func(finish(module, inputs, is_inference, is_backward))

    def backend(module, inputs):
        with torch._functorch.config.patch(enable_autograd_cache=False):
            return compile_fx.compile_fx(module, inputs, inner_compile=inner, config_patches=settings or None)

    return backend


def compile_lightly(function, options=EVERY_REGION, graphs=None, settings=None, **keywords):
    """With our pass. What it leaves runs eagerly, and `graphs` gets each graph."""

    def finish(module, *others):
        if graphs is not None:
            graphs.append(module)
        return module.forward

    backend = after_post_grad(finish, post_grad_custom_post_pass=warptune.inductor_pass(**options), **settings or {})
    return torch.compile(function, backend=backend, **keywords)
