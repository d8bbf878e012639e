"""Write Meta's own release of DINOv2-small (Apache 2.0) under timm's names, as a local file for `--backbone`.

python3 scripts/run.py python scripts/results/dinov2_weights.py runs/vit_small_patch14_dinov2.safetensors
"""

import re
import sys
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

RENAMED = {
    r"embeddings\.cls_token": "cls_token",
    r"embeddings\.position_embeddings": "pos_embed",
    r"embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"encoder\.layer": "blocks",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention\.query": "attn.qkv",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"^layernorm": "norm",
}


def for_timm(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    convert = {}
    for name, tensor in weights.items():
        if re.search(r"mask_token|\.key\.|\.value\.", name):
            continue
        if ".query." in name:
            tensor = torch.cat([weights[name.replace("query", part)] for part in ("query", "key", "value")])
        for old, new in RENAMED.items():
            name = re.sub(old, new, name)
        convert[name] = tensor
    return convert


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).parent.mkdir(parents=True, exist_ok=True)
    save_file(for_timm(load_file(hf_hub_download("facebook/dinov2-small", "model.safetensors"))), sys.argv[1])
