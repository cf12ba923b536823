"""ReCOGS (Wu, Manning and Potts, 2023)."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from cgjax.data import cogs
from cgjax.data.benchmark import Example, Splits
from cgjax.data.downloads import Download, ReleaseSettings, local_copy
from cgjax.data.parse_cache import cached_splits
from cgjax.data.recogs_recipe import build, convert
from cgjax.data.sem import semantic_match
from cgjax.errors import InputError

URL = "https://raw.githubusercontent.com/frankaging/ReCOGS/1b6eca8ff4dca5fd2fb284a7d470998af5083beb"
FOLDERS = {"positional": "recogs_positional_index", "v1": "recogs_v1", "v2": "recogs_v2"}
DIGESTS = {
    "positional": {
        "train": "943b4d5ccde4d6d6e421f34a117a8a543b77acfbacf835c5a775eb6e7329f624",
        "dev": "fb863a167667eff33c141241ceff546b78f2f8a4171a6902570a1817bfa63842",
        "test": "4eed77fbe78b2e786b34fcabf71a84021988a60e1c5528864e0a5999b20c919c",
        "gen": "9cf742934e13833faccf7de8d2634eb640d3e98062ba39e35d6d2c39ad59056a",
    },
    "v1": {
        "train": "10310c9979147932da155ae59ffde952d8859fd9",
        "dev": "078fe7053e3aa3e8671eed9c96f593c33dc4476437238347a0ef5896c14253be",
        "test": "e62d4c3686a91c1cf1870f424428a19b6a4aeef4e9c4d02a946e523d3e870abc",
        "gen": "97891090f40c8c97dcf47b4dde82b18ac9a59190",
    },
    "v2": {
        "train": "00f417bd1b842c39af407aec3d5c4af38dd85513",
        "dev": "f76713e75bb9bd9489b6a5df3a513b05c7e5cdac480aee0c2d75a3ed11f566bd",
        "test": "56192fcbfec55490759368335cbd158697aa176f6ee1470858e0f1d578312b9a",
        "gen": "55ba4299dfb120816b3598e4e8e186c05df323f8",
    },
}


class RecogsSettings(ReleaseSettings, cogs.RoleSettings):
    defining_keys: ClassVar[tuple[str, ...]] = ("variant", "pairs")

    variant: Literal["positional", "v1", "v2"] = "positional"
    """Variables are word positions in the first, and random in the others."""


class Recogs(cogs.Cogs):
    name = "recogs"
    Settings = RecogsSettings
    settings: RecogsSettings

    def __init__(self, variant: str = "positional", **keys: Any) -> None:
        super().__init__(variant=variant, **keys)
        self.notation = variant

    def splits(self) -> Splits:
        folder = FOLDERS[self.notation]
        files = {
            split: Download(f"recogs/{folder}/{split}.tsv", f"{URL}/{folder}/{split}.tsv", digest)
            for split, digest in DIGESTS[self.notation].items()
        }
        official = self.settings.official
        if official is None:
            # A folder of data that can stand in for a download is used, as its machine may have no network.
            can_build = bool(os.environ.get("CGJAX_DATA")) and _are_present(cogs.FILES)
            official = _are_present(files) or not can_build
        if not official:
            self.note = "built from COGS, not the official release"
            return cached_splits(["recogs", self.notation], lambda: build(cogs.Cogs().splits(), self.notation))
        try:
            return {split: cogs.read(file) for split, file in files.items()}
        except InputError as error:
            raise InputError(f"{error} Or set data.official = false to build ReCOGS from COGS.") from None

    def in_own_notation(self, examples: Sequence[Example], key: int) -> list[Example]:
        return convert(examples, self.notation, key)

    def matches(self, prediction: str, example: Example) -> Mapping[str, bool]:
        """SEM ignores spaces, but an output with more words than the gold never matches."""
        fits = len(prediction.split()) <= len(example.target.split())
        return {"sem": fits and semantic_match(prediction, example.target)}


def _are_present(files: Mapping[str, Download]) -> bool:
    return all(local_copy(file.name) for file in files.values())
