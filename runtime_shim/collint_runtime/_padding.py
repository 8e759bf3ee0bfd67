"""Tidy sequences that were decoded past their end."""

from collections.abc import Sequence

import torch

TokenIds = int | Sequence[int] | torch.Tensor | None


def pad_after_eos(
    sequences: torch.Tensor, prompt_length: int, eos_token_id: TokenIds, pad_token_id: int | None
) -> torch.Tensor:
    """Return a copy of `sequences` in which all that follows each row's first EOS is padding.

    An EOS among the first `prompt_length` tokens does not count. `eos_token_id` may be several
    ids, and the first of them pads if `pad_token_id` is None. The shape stays the same.
    """
    if not isinstance(sequences, torch.Tensor):
        raise TypeError(f"sequences must be a tensor of token ids, not {type(sequences).__name__}")
    if sequences.ndim == 0:
        raise ValueError("sequences must have a dimension of tokens, but it is a scalar")
    if not 0 <= prompt_length <= sequences.shape[-1]:
        raise ValueError(
            f"prompt_length is {prompt_length}, but sequences has {sequences.shape[-1]} tokens"
        )
    result = sequences.clone()
    if eos := id_list(eos_token_id):
        generated = result[..., prompt_length:]
        generated[after_eos(generated, eos)] = eos[0] if pad_token_id is None else pad_token_id
    return result


def id_list(ids: TokenIds) -> list[int]:
    return [] if ids is None else torch.as_tensor(ids).flatten().tolist()


def after_eos(tokens: torch.Tensor, eos: list[int]) -> torch.Tensor:
    """Mark the positions that have an EOS somewhere before them."""
    is_eos = torch.isin(tokens, tokens.new_tensor(eos)).long()
    return is_eos.cumsum(-1) > is_eos
