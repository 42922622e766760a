"""Run SAM 2.1: embed a picture once, and then decode prompts on the whole embedding or on windows of it.

Positions are (row, column) in the pixels of the resized picture, with the picture's corner at (0, 0).
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from napari_mmseg.features.pretrained import Checkpoint, standardised

SIDE = 1024  # SAM was trained on squares of this many pixels.
TOKEN = 16  # A token of the embedding covers this many pixels along each side.
CELL = 4  # A logit of a mask covers this many pixels along each side.
# These are SAM's codes for the kinds of point. A box is given as its two corners.
OUTSIDE, INSIDE, TOP_LEFT, BOTTOM_RIGHT = range(4)
CHECKPOINT = Checkpoint(
    repository="facebook/sam2.1-hiera-tiny",
    revision="de431c4043854a71d8101e17995dfe596bf101a5",
    architecture="Sam2Model",
    variable="MMSEG_SAM_WEIGHTS",
    needed_by="Outlining with SAM needs",
    fits=lambda config: config.prompt_encoder_config.image_size == SIDE,
)


class Masks(NamedTuple):
    """Four masks for each of N prompts. The first is meant for clear prompts, and the others for ambiguous ones."""

    logits: np.ndarray  # (N, 4, rows, columns), in cells; positive inside the mask
    scores: np.ndarray  # (N, 4); SAM's estimate of each mask's intersection over union

    @property
    def stabilities(self) -> np.ndarray:
        """The (N, 4) ratios of each mask's areas at the logits 1 and −1, which are near 1 where the edge is sharp."""
        return (self.logits > 1).sum(axis=(2, 3)) / np.maximum((self.logits > -1).sum(axis=(2, 3)), 1)


class Embedding:
    """What SAM's encoder makes of a (3, Y, X) picture between 0 and 1, after resizing it to `shape`.

    The sides of `shape` must be multiples of 32, up to `SIDE`.
    """

    def __init__(self, picture: np.ndarray, shape: tuple[int, int] = (SIDE, SIDE)) -> None:
        self.shape = shape
        self._network = CHECKPOINT.network()
        # The levels are kept in main memory, so that they outlive a GPU that fails.
        self._levels = self._network.run(partial(_encode, picture, shape))

    def decode(
        self,
        points: np.ndarray,
        kinds: np.ndarray,
        corners: np.ndarray | None = None,
        window: tuple[int, int] | None = None,
        previous: np.ndarray | None = None,
    ) -> Masks:
        """Return the masks of N prompts, each of which has P points.

        Parameters
        ----------
        points : (N, P, 2) array
            The points' positions in the resized picture.
        kinds : (P,) array
            The kind of each point, such as `INSIDE`.
        corners : (N, 2) array, optional
            The first token of each prompt's window. The cost of a prompt is nearly proportional to its window's area.
        window : tuple of int, optional
            The windows' shape in tokens. By default a window is the whole embedding.
        previous : (N, rows, columns) array, optional
            The logits of earlier masks in the same windows, which SAM then corrects.
        """
        corners = np.zeros((len(points), 2), int) if corners is None else corners
        window = window or (self.shape[0] // TOKEN, self.shape[1] // TOKEN)
        return self._network.run(partial(self._decode, points, kinds, corners, window, previous))

    def _decode(
        self,
        points: np.ndarray,
        kinds: np.ndarray,
        corners: np.ndarray,
        window: tuple[int, int],
        previous: np.ndarray | None,
        model: Any,
    ) -> Masks:
        import torch

        tensor = partial(torch.tensor, dtype=torch.float32, device=model.device)
        fine, middle, tokens, positions = (
            _windows(level, corners * step, np.multiply(window, step)).to(model.device)
            for level, step in zip(self._levels, (4, 2, 1, 1), strict=True)
        )
        # SAM takes x before y, and counts from the centre of the first pixel. Bfloat16 would round the positions.
        xy = tensor(points[:, None, :, ::-1] - 0.5)
        codes = tensor(kinds).long().expand(len(points), 1, -1)
        sparse, _ = model.prompt_encoder(xy, codes, None, None)
        with _precision(model.device):
            if previous is None:
                dense = model.prompt_encoder.no_mask_embed.weight.reshape(1, -1, 1, 1)
            else:
                dense = model.prompt_encoder.mask_embed(tensor(previous[:, None]))
            logits, scores = _all_masks(model.mask_decoder, tokens + dense.to(tokens), positions, sparse, middle, fine)
        return Masks(logits.float().cpu().numpy(), scores.float().cpu().numpy())


def _encode(picture: np.ndarray, shape: tuple[int, int], model: Any) -> list[Any]:
    """Return the features at 4, 8 and 16 pixels and the positional encoding, each as (rows, columns, values)."""
    import torch

    pixels = standardised(picture, model.device)
    pixels = torch.nn.functional.interpolate(pixels, shape, mode="bicubic", antialias=True)
    with _precision(model.device):
        fine, middle, tokens = model.vision_encoder(pixels).fpn_hidden_states
        fine, middle = model.mask_decoder.conv_s0(fine), model.mask_decoder.conv_s1(middle)
    tokens = tokens + model.no_memory_embedding.reshape(1, -1, 1, 1)
    # A picture smaller than SAM's square takes the positions of the square's top left part.
    positions = model.get_image_wide_positional_embeddings()[..., : tokens.shape[2], : tokens.shape[3]]
    levels = fine, middle, tokens, positions
    return [level[0].permute(1, 2, 0).to(fine.dtype).contiguous().cpu() for level in levels]


def _all_masks(decoder: Any, tokens: Any, positions: Any, sparse: Any, middle: Any, fine: Any) -> tuple[Any, Any]:
    """Run the mask decoder. Its own `forward` computes all four masks too, but returns either one or three."""
    import torch

    outputs = torch.cat([decoder.obj_score_token.weight, decoder.iou_token.weight, decoder.mask_tokens.weight])
    queries = torch.cat([outputs.expand(len(sparse), 1, -1, -1), sparse], dim=2)
    queries, keys = decoder.transformer(queries, tokens, positions, None)
    keys = keys.transpose(2, 3).reshape(tokens.shape)
    features = decoder.activation(decoder.upscale_layer_norm(decoder.upscale_conv1(keys) + middle))
    features = decoder.activation(decoder.upscale_conv2(features) + fine)
    heads = decoder.output_hypernetworks_mlps
    weights = torch.stack([head(queries[:, 0, 2 + number]) for number, head in enumerate(heads)], dim=1)
    logits = (weights @ features.flatten(2)).unflatten(2, features.shape[2:])
    return logits, decoder.iou_prediction_head(queries[:, 0, 1])


def _windows(level: Any, corners: np.ndarray, shape: np.ndarray) -> Any:
    """Cut windows from a (rows, columns, values) tensor, and return them as (N, values, rows, columns)."""
    import torch

    parts = [level[top : top + shape[0], left : left + shape[1]] for top, left in corners.tolist()]
    return torch.stack(parts).permute(0, 3, 1, 2)


def _precision(device: Any) -> Any:
    """Return a context that computes in bfloat16 on a CPU with instructions for it, where that is twice as fast."""
    import torch

    is_native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.autocast("cpu", torch.bfloat16, enabled=device.type == "cpu" and is_native)
