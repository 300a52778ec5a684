"""Three steps of five operations of Liger-Kernel. `embedding`'s backward kernel sums by atomics."""

import torch
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.experimental.embedding import LigerEmbeddingFunction
from liger_kernel.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction

STEPS, TOKENS, WIDTH, WORDS = 3, 8192, 2048, 32000


def weights(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device="cuda", requires_grad=True)


torch.manual_seed(0)
table, rows = weights(WORDS, WIDTH), weights(TOKENS, WIDTH)
scale, bias = weights(WIDTH), weights(WIDTH)
gradient = torch.randn(TOKENS, WIDTH, device="cuda")
words = torch.randint(WORDS, (TOKENS,), device="cuda")
# Some of these work in place, so they get copies.
for _ in range(STEPS):
    LigerEmbeddingFunction.apply(table, words).backward(gradient)
    LigerRMSNormFunction.apply(rows, scale, 1e-6).backward(gradient.clone())
    LigerLayerNormFunction.apply(rows, scale, bias, 1e-6).backward(gradient)
    LigerSiLUMulFunction.apply(rows.clone(), rows * 2).backward(gradient)
    LigerCrossEntropyFunction.apply(rows.clone(), words % WIDTH, None)[0].backward()
wanted = torch.zeros_like(table).index_add_(0, words, gradient) * STEPS
assert torch.allclose(table.grad, wanted, atol=1e-3 * STEPS)
print("ok")
