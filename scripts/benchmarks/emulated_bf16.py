"""The `warpseg` command, with bf16's arithmetic at nearly float32's speed, for a CPU that lacks it.

As in hardware, a product's bf16 factors are summed in float32, and the result is rounded to bf16.
torch's own fallback takes ten times as long, and other threads than the main one still use it.
"""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from warpseg.cli.main import main

_PRODUCTS = (torch.ops.aten.mm.default, torch.ops.aten.addmm.default, torch.ops.aten.bmm.default)


class WideProducts(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _PRODUCTS and args[0].dtype == torch.bfloat16:
            return func(*(one.float() for one in args), **kwargs or {}).bfloat16()
        return func(*args, **kwargs or {})


if __name__ == "__main__":
    with WideProducts():
        main()
